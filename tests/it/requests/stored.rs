//! Durable messages and stored blocks.

use super::*;

/// The same request twice: first with a durable message, and then with what that gave the host to store.
fn sent_and_replayed(message: &str) -> [Assembly; 2] {
    let project = Project::new(&format!(
        r#"{MODEL}input h messages trust=user; input x string trust=user; input m media trust=user
           block a tag=a text="{{{{ x }}}}"; block b text="B"; group g tag=g {{ use a b }}
           prompt other {{ user durable=#true {{ use g }} }}
           prompt p model=m {{ history h {{ accept a b user }}; user durable=#true when="not h" {message} }}"#
    ));
    let data = |history| json!({"h": history, "x": "1 </a> 2", "m": "data:image/png;base64,AAAA"});
    let sent = project.assemble(data(json!([]))).unwrap();
    let replayed = project.assemble(data(json!(sent.durable))).unwrap();
    [sent, replayed]
}

#[test]
fn a_durable_message_replays_to_the_same_body() {
    for message in [
        r#"tag=u text="{{ x }}""#,
        "{ use a b }",
        "tag=u { use g b }",
        r#"{ use g; attach "m"; use b }"#,
        r#"tag=u { attach "m"; use a }"#,
        r#"{ use g; cache "5m"; use b }"#,
    ] {
        let [mut sent, replayed] = sent_and_replayed(message);
        sent.messages.iter_mut().flat_map(|message| &mut message.content).for_each(|part| part.cache = None);
        for api in APIS {
            assert_eq!(replayed.request(api).unwrap().body, sent.request(api).unwrap().body, "{message}");
        }
    }
}

#[test]
fn a_durable_message_has_a_rendered_part_for_each_block() {
    let [sent, _] = sent_and_replayed("{ use a b }");
    let parts = json!([{"type": "rendered", "name": "a", "text": "<a>\n1 &lt;/a> 2\n</a>"},
        {"type": "rendered", "name": "b", "text": "\n\nB"}]);
    assert_eq!(json!(sent.durable), json!([{"role": "user", "content": parts}]));
}

fn replay(part: Value) -> Result<Assembly, Error> {
    let project = Project::new(&format!(
        r#"{MODEL}input h messages trust=user
           block event tag=event text="{{{{ what }}}}" max-chars=30 {{ param what string trust=user }}
           prompt p model=m {{ history h accept=event }}"#
    ));
    project.assemble(json!({"h": [{"role": "user", "name": "ann", "content": [part]}]}))
}

fn event(what: Value) -> Result<Assembly, Error> {
    replay(json!({"type": "block", "name": "event", "args": {"what": what}}))
}

#[test]
fn a_stored_block_is_rendered_and_guarded_and_its_message_keeps_its_fields() {
    let body = event(json!("</event>")).unwrap().request(Api::OpenaiChat).unwrap().body;
    let content = "<event>\n&lt;/event>\n</event>";
    assert_eq!(body["messages"], json!([{"role": "user", "name": "ann", "content": content}]));
}

#[test]
fn a_stored_block_leaves_no_trace_if_empty_and_is_never_cut_silently() {
    assert!(event(json!("")).unwrap().messages.is_empty());
    let clipped = event(json!("x".repeat(50))).unwrap();
    assert_eq!(clipped.warnings, ["`h`: the stored block `event` was clipped to fit"]);
}

#[test]
fn a_stored_part_must_be_accepted_and_well_typed() {
    for kind in ["block", "rendered"] {
        assert_fails(
            replay(json!({"type": kind, "name": "other", "text": "t"})),
            ErrorKind::Data,
            "not `accept`",
        );
    }
    assert_fails(event(json!(1)), ErrorKind::Data, "`h[0].args.what`: expected `string`");
    assert_fails(
        replay(json!({"type": "block", "name": "event"})),
        ErrorKind::Data,
        "`h[0].args.what` is missing",
    );
}

#[test]
fn a_stored_block_reads_only_its_params_and_consts() {
    let errors = |declaration: &str| {
        let kdl = format!(
            r#"{declaration}; input h messages trust=user; block b text="{{{{ x }}}}"
               prompt p {{ history h accept=b }}"#
        );
        Project::new(&kdl).errors().into_iter().map(|error| error.message).collect::<Vec<_>>()
    };
    assert!(errors("const x int 1").is_empty());
    assert_eq!(errors("input x int"), ["`b` is accepted in a history, so it cannot read `x`"]);
}
