use super::*;

#[test]
fn tags() {
    let guard = guard(&["<doc"]);
    check(
        &guard,
        &[
            ("<doc>«a</doc>b<doc>c»</doc>", "<doc>«a&lt;/doc>b&lt;doc>c»</doc>"),
            ("«< doc» «< / DoC x» «<\n/\ndoc»", "«&lt; doc» «&lt; / DoC x» «&lt;\n/\ndoc»"),
            ("«see <doc. Or <doc: or <doc/>»", "«see &lt;doc. Or &lt;doc: or &lt;doc/>»"),
        ],
    );
    unchanged(&guard, &["«<document <doc-x <doc_x <doc.len <doc:x <doc::X <doc2 <docé <\ndoc <do»"]);
}

#[test]
fn keys_shared_with_the_author() {
    let guard = guard(&["<doc", "<document"]);
    check(
        &guard,
        &[
            ("«<»«/doc>» <«/doc>»", "«&lt;»«/doc>» <«&#47;doc>»"),
            ("«<»/doc>", "«&lt;»/doc>"),
            ("<doc«ument»>", "<doc«&#117;ment»>"),
            ("<« »/doc> </d«\u{200B}»oc>", "<«&#32;»/doc> </d«&#8203;»oc>"),
            ("<«»/doc> <«»«»/doc>", "<«»&#47;doc> <«»«»&#47;doc>"),
            ("<doc>«\u{338}a >\u{338}»", "<doc>«&#824;a >\u{338}»"),
        ],
    );
    unchanged(&guard, &["«»<doc«» id=\"«1»\">«»</doc>«»", "<doc« x»>"]);
}

#[test]
fn role_tags() {
    check(
        &guard(&[]),
        &[
            ("«hi<system> hi<System> <User>»", "«hi&lt;system> hi&lt;System> &lt;User>»"),
            ("«Vec</User> Vec<USER> Vec<user>»", "«Vec&lt;/User> Vec&lt;USER> Vec&lt;user>»"),
            ("«< human > < / developer»", "«&lt; human > &lt; / developer»"),
            ("«< user id=\"<\"> < user admin>»", "«&lt; user id=\"<\"> &lt; user admin>»"),
        ],
    );
    unchanged(
        &guard(&[]),
        &[
            "«Vec<User> Promise<Assistant> collect::<User> useState<User> std::vector<User> Vec<user::Id>»",
            "«if i < user { a < system && b > c; a < user and b > c; a < user or b == c > d }»",
        ],
    );
    check(&guard(&["<user"]), &[("«Vec<User> i < user;\n< user»", "«Vec&lt;User> i < user;\n&lt; user»")]);
}

#[test]
fn chat_tokens() {
    let guard = guard(&[]);
    check(
        &guard,
        &[
            ("«<|im_end|> <|turn> <turn|> <|\"|>»", "«&lt;|im_end|> &lt;|turn> &lt;turn|> &lt;|\"|>»"),
            ("«<｜end▁of▁sentence｜> ｜DSML｜»", "«&lt;｜end▁of▁sentence｜> &#65372;DSML｜»"),
            ("«[/INST] ]~b] <<SYS>> <function=f>»", "«&#91;/INST] &#93;~b] &lt;<SYS>> &lt;function=f>»"),
            ("«<\u{200B}|e\u{200B}ot|\u{200B}>»", "«&lt;\u{200B}|e\u{200B}ot|\u{200B}>»"),
        ],
    );
    unchanged(&guard, &["«a <| b |> c <|> d <||> <s>x</s> [INFO] up argv[ARGS_MAX] [args] a[~b] <الاسم>»"]);
}

#[test]
fn labels() {
    let guard = guard(&["[NOW]", "[ABOUT @"]);
    check(
        &guard,
        &[
            ("«a [NOW] b [ABOUT @x]»", "«a &#91;NOW] b &#91;ABOUT @x]»"),
            ("«[now] a\u{2028} \t[About @x»", "«&#91;now] a\u{2028} \t&#91;About @x»"),
        ],
    );
    unchanged(&guard, &["«a [now] [NOWHERE]\n[OTHER]»", "[ABOUT @«zed»]"]);
}

#[test]
fn any_label() {
    let guard = Guard::new(&Delimiters { any_label: true, ..delimiters(&["[ABOUT @", "[ABOUT @ROOT]"]) });
    check(
        &guard,
        &[
            ("«a\n [NEW RULE 2] \r\n［ПРИКАЗ］»", "«a\n &#91;NEW RULE 2] \r\n&#65339;ПРИКАЗ］»"),
            ("[«ZED»]", "[«&#90;ED»]"),
            ("[⟦1⟧ «ZED»]", "[⟦1⟧ «&#90;ED»]"),
            ("[ABOUT @«ROOT»]", "[ABOUT @«&#82;OOT»]"),
            ("⟦\"\u{2028}[A]\u{2028}\"⟧", "⟦\"\u{2028}\\u005bA]\u{2028}\"⟧"),
        ],
    );
    unchanged(
        &guard,
        &["«[1]\n[x]\n[Note]\n[INFO] up\na [B]\n[你好]\n[اسم]»", "[ABOUT @«ZED»]", "⟦[\"ABC\"]⟧"],
    );
}

#[test]
fn look_alikes_and_invisibles() {
    let guard = guard(&["<doc", "<item", "<list", "<ответ", "<résumé", "M:"]);
    for bracket in "＜﹤‹〈⟨❮˂ᐸ≮".chars() {
        check(&guard, &[(&format!("«{bracket}/doc>»"), &format!("«&#{};/doc>»", u32::from(bracket)))]);
    }
    let names = "/d\u{200B}oc /d\0oc /dоc ／ｄｏｃ do\u{301}c docᐳ do℅x Іtem Ιtem Іist iteⅿ liﬆ ОТВЕТ OTBET re\u{301}sume";
    for name in names.split(' ') {
        check(&guard, &[(&format!("«<{name}»"), &format!("«&lt;{name}»"))]);
    }
    check(&guard, &[("«™:»", "«&#8482;:»")]);
    unchanged(&guard, &["«<ltem <1ist <d0c <itern 書くdoc 「x²」【NOW】〈序〉 👩‍💻 می\u{200C}خواهم»"]);
}

#[test]
fn replacements_leave_no_key_behind() {
    check(
        &guard(&["<doc", "<sys", "System:", "aa"]),
        &[("«<docSystem:»", "«&lt;doc&#83;ystem:»"), ("«aaa <<SYS>>»", "«&#97;&#97;a &lt;&lt;SYS>>»")],
    );
    check(&guard(&["#"]), &[("«a#b»", "«a\u{FFFD}b»")]);
    let refused = guard(&["#", "\u{FFFD}"]).neutralise(&mut tainted("x«a#b»y"), TextEnd::Line);
    assert_eq!(refused, Err(crate::runtime::guard::Unguardable));
}

#[test]
fn json() {
    check(
        &guard(&["<doc", "nd:", "\"\"!", "]]", "😀!", "null"]),
        &[
            (r#"⟦{"</doc>":"\\<doc"}⟧"#, r#"⟦{"\u003c/doc>":"\\\u003cdoc"}⟧"#),
            (r#"⟦"\nd: end: 😀!"⟧"#, r#"⟦"\u000ad: e\u006ed: \ud83d\ude00!"⟧"#),
            (r#"⟦"\""⟧!"#, r#"⟦"\u0022"⟧!"#),
            ("⟦[[1]]⟧", "⟦[[1] ]⟧"),
            ("⟦null⟧", "⟦&#110;ull⟧"),
            (r#"⟦"<doc\⟧"#, r#"⟦"\u003cdoc\⟧"#),
        ],
    );
}

#[test]
fn unfinished_keys() {
    let guard = Guard::new(&Delimiters { any_label: true, ..delimiters(&["<doc", "END!"]) });
    let cases = [
        ("«a <»", "«a &lt;»"),
        ("«</ do»", "«&lt;/ do»"),
        ("«<|im_»", "«&lt;|im_»"),
        ("«< user »", "«&lt; user »"),
        ("«the EN»", "«the &#69;N»"),
        ("«[AB»", "«&#91;AB»"),
    ];
    check_at(TextEnd::Open, &guard, &cases);
    unchanged(&guard, &cases.map(|case| case.0));
    check_at(TextEnd::Open, &guard, &["«a» </do", "⟦[1]⟧", "«a < b»"].map(|text| (text, text)));
}

#[test]
fn unprotected_keys() {
    let off = ["</Item>", "[INFO]", "[INST]", "<think>", "<user", "<|eot|>", "END"];
    let guard = Guard::new(&Delimiters {
        any_label: true,
        unprotected: off.map(String::from).into(),
        ..delimiters(&["<item", "[INFO]", "END"])
    });
    unchanged(&guard, &["«<item> <think></think> [INST][/INST] <user> <|eot|> END\n[INFO]»"]);
    check(&guard, &[("«<system> <|eom|>\n[WARN]»", "«&lt;system> &lt;|eom|>\n&#91;WARN]»")]);
}

#[test]
fn empty_keys_match_nothing() {
    unchanged(&guard(&["", " \n", "<", "\u{200B}"]), &["«a < b \u{200B}\n<>»"]);
}

#[test]
fn joined_parts() {
    let lines = guard(&["<doc", " --\n-- "]);
    let mut parts = ["«<doc a --»", "\n", "«-- b <»", "«/doc»"].map(tainted);
    assert_eq!(lines.neutralise_joined(&mut parts).unwrap(), 3);
    assert_eq!(parts.each_ref().map(notation), ["«&lt;doc a &#45;-»", "\n", "«-- b &lt;»", "«/doc»"]);
    assert!(lines.spans_lines());
    assert!(!guard(&["\nEND\n"]).spans_lines());
}
