//! Says whether a text is KDL 2, by the grammar in its specification. It shares no code with our scan.
//!
//! The `kdl` crate cannot be the judge: it refuses `/-a 1;`, accepts control characters in comments, and takes
//! exponential time on some mistakes. Each rule here takes the text ahead, and gives what is left after a match.

type Rest<'a> = Option<&'a str>;

pub fn accepts(text: &str) -> bool {
    !text.contains(is_disallowed) && nodes(text) == Some("")
}

fn is_disallowed(c: char) -> bool {
    matches!(u32::from(c), 0..=8 | 0xE..=0x1F | 0x7F | 0x200E | 0x200F | 0x202A..=0x202E | 0x2066..=0x2069 | 0xFEFF)
}

fn is_newline(c: char) -> bool {
    "\n\u{B}\u{C}\r\u{85}\u{2028}\u{2029}".contains(c)
}

fn is_space(c: char) -> bool {
    c.is_whitespace() && !is_newline(c)
}

fn many<'a>(mut text: &'a str, rule: impl Fn(&'a str) -> Rest<'a>) -> &'a str {
    while let Some(rest) = rule(text) {
        text = rest;
    }
    text
}

fn newline(text: &str) -> Rest<'_> {
    text.strip_prefix("\r\n").or(text.strip_prefix(is_newline))
}

/// A line break, with the comment before it, or a comment that ends the text.
fn line_end(text: &str) -> Rest<'_> {
    let Some(comment) = text.strip_prefix("//") else { return newline(text) };
    newline(comment.trim_start_matches(|c| !is_newline(c))).or(Some(""))
}

fn block_comment(text: &str) -> Rest<'_> {
    let mut rest = text.strip_prefix("/*")?;
    while !rest.starts_with("*/") {
        rest = if rest.starts_with("/*") { block_comment(rest)? } else { rest.strip_prefix(|_| true)? };
    }
    rest.strip_prefix("*/")
}

fn white_space(text: &str) -> Rest<'_> {
    text.strip_prefix(is_space).or_else(|| block_comment(text))
}

fn node_space(text: &str) -> Rest<'_> {
    white_space(text).or_else(|| match many(text.strip_prefix('\\')?, white_space) {
        "" => Some(""),
        rest => line_end(rest),
    })
}

fn line_space(text: &str) -> Rest<'_> {
    node_space(text).or_else(|| line_end(text))
}

fn slashdash(text: &str) -> Rest<'_> {
    Some(many(text.strip_prefix("/-")?, line_space))
}

/// Stops at the end of the text or at a `}`.
fn nodes(mut text: &str) -> Rest<'_> {
    loop {
        text = many(text, line_space);
        if text.is_empty() || text.starts_with('}') {
            return Some(text);
        }
        text = node(text)?;
        if !text.is_empty() && !text.starts_with('}') {
            text = line_end(text).or(text.strip_prefix(';'))?;
        }
    }
}

fn node(text: &str) -> Rest<'_> {
    let mut rest = string(untyped(slashdash(text).unwrap_or(text)))?;
    rest = many(rest, |text| {
        let spaced = many(text, node_space);
        entry(slashdash(spaced).or((spaced != text).then_some(spaced))?)
    });
    let mut has_children = false;
    loop {
        rest = many(rest, node_space);
        let block = match slashdash(rest) {
            Some(block) => block,
            None if rest.starts_with('{') && !std::mem::replace(&mut has_children, true) => rest,
            None => return Some(rest),
        };
        rest = nodes(block.strip_prefix('{')?)?.strip_prefix('}')?;
    }
}

fn entry(text: &str) -> Rest<'_> {
    let after_key = string(text).and_then(|rest| many(rest, node_space).strip_prefix('='));
    let value = untyped(after_key.map_or(text, |rest| many(rest, node_space)));
    string(value).or_else(|| number(value)).or_else(|| keyword(value))
}

fn untyped(text: &str) -> &str {
    let annotation =
        || many(string(many(text.strip_prefix('(')?, node_space))?, node_space).strip_prefix(')');
    annotation().map_or(text, |rest| many(rest, node_space))
}

fn word(text: &str) -> (&str, &str) {
    text.split_at(
        text.find(|c: char| c.is_whitespace() || "\\/(){};[]\"#=".contains(c)).unwrap_or(text.len()),
    )
}

fn keyword(text: &str) -> Rest<'_> {
    let (word, rest) = word(text.strip_prefix('#')?);
    ["true", "false", "null", "inf", "-inf", "nan"].contains(&word).then_some(rest)
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn digits(text: &str, radix: u32) -> Rest<'_> {
    Some(
        text.strip_prefix(|c: char| c.is_digit(radix))?
            .trim_start_matches(|c: char| c.is_digit(radix) || c == '_'),
    )
}

fn number(text: &str) -> Rest<'_> {
    let text = unsigned(text);
    let prefixed = |(prefix, radix)| digits(text.strip_prefix(prefix)?, radix);
    [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().find_map(prefixed).or_else(|| {
        let rest = digits(text, 10)?;
        let rest = rest.strip_prefix('.').map_or(Some(rest), |fraction| digits(fraction, 10))?;
        rest.strip_prefix(['e', 'E']).map_or(Some(rest), |exponent| digits(unsigned(exponent), 10))
    })
}

fn string(text: &str) -> Rest<'_> {
    let (hashes, quoted) = text.split_at(text.len() - text.trim_start_matches('#').len());
    if let Some(body) = quoted.strip_prefix("\"\"\"") {
        let (body, rest) = until(newline(body)?, "\"\"\"", hashes)?;
        let margin = body.rsplit(is_newline).next().filter(|last| last.chars().all(is_space))?;
        body.split(is_newline)
            .all(|line| line.starts_with(margin) || line.chars().all(is_space))
            .then_some(rest)
    } else if let Some(body) = quoted.strip_prefix('"') {
        until(body, "\"", hashes).filter(|(body, _)| !body.contains(is_newline)).map(|(_, rest)| rest)
    } else {
        let (word, rest) = word(text);
        let is_numeric = digits(unsigned(word).strip_prefix('.').unwrap_or(unsigned(word)), 10).is_some();
        (!word.is_empty() && !is_numeric && keyword(&format!("#{word}")).is_none()).then_some(rest)
    }
}

/// A string's body, without escaped white space and with `x` for any other escape, and what follows the string.
fn until<'a>(mut text: &'a str, quotes: &str, hashes: &str) -> Option<(String, &'a str)> {
    let mut body = String::new();
    loop {
        if let Some(rest) = text.strip_prefix(quotes).and_then(|rest| rest.strip_prefix(hashes)) {
            return Some((body, rest));
        }
        let c = text.chars().next()?;
        text = &text[c.len_utf8()..];
        if c != '\\' || !hashes.is_empty() {
            body.push(c);
        } else if text.starts_with(char::is_whitespace) {
            text = text.trim_start();
        } else {
            text =
                text.strip_prefix(['"', '\\', 'b', 'f', 'n', 'r', 't', 's']).or_else(|| code_point(text))?;
            body.push('x');
        }
    }
}

fn code_point(text: &str) -> Rest<'_> {
    let (hex, rest) = text.strip_prefix("u{")?.split_once('}')?;
    let is_hex = hex.len() <= 6 && hex.chars().all(|c| c.is_ascii_hexdigit());
    char::from_u32(u32::from_str_radix(hex, 16).ok()?).filter(|_| is_hex).map(|_| rest)
}
