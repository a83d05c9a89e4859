//! Effects, private text and the review of calls.

mod check;
mod conversations;
mod hosts;
mod properties;
mod reports;
mod review;

use promptplan::{Assembly, Verdict};
use serde_json::{Value, json};

/// The tools and inputs of a mail agent, to which each test adds a prompt `p`.
const MAIL: &str = r##"
input contacts list<string> trust=operator private=#true default=#"["lee@a.example"]"#
input page string default=""
input conversation messages trust=user default="[]"
tool inbox effect=reads description="Read." { result private=#true }
tool lookup effect=reads description="Find." { param name string; result trust=user }
tool mail effect=sends description="Send." {
    param to string chosen-by=user
    param cc list<string>? chosen-by=user
    param body string?
}
tool erase effect=writes description="Erase."
tool other description="Anything."
group all { tools inbox lookup mail erase other }
"##;

const TURN: &str = r#"
prompt p {
    use all
    system text="Contacts: {{ contacts | join(', ') }}. Escalate to boss@a.example.<page>{{ page }}</page>"
    history conversation
}"#;

fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

fn assistant(text: &str) -> Value {
    json!({"role": "assistant", "content": text})
}

/// A call and its result.
fn step(id: &str, tool: &str, arguments: Value, result: &str) -> [Value; 2] {
    [
        json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": tool, "input": arguments}]}),
        json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": result}]}),
    ]
}

fn mail_to(assembly: &Assembly, to: &str) -> Verdict {
    assembly.review("mail", &json!({"to": to})).verdict
}
