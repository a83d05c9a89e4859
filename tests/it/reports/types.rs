//! What `types` writes. `.ci/types` gives it to the real type checkers.

use serde_json::{Value, json};

use super::{assert_has, printed};
use crate::support::Project;

const SMALL: &str = r#"
    type Ticket about="A request for help." { subject string; opened timestamp; note string? }
    input customer string trust=operator about="Their id."
    input limit int default=3
    input unread string
    source tickets list<Ticket> { args customer limit }
    prompt reply { user tag=tickets text="{{ tickets | tojson }}" }
"#;

fn types(project: &Project, language: &str) -> String {
    printed(project, &["types", ".", "--lang", language])
}

fn awkward() -> Project {
    Project::new(include_str!("contract/main.kdl"))
}

#[test]
fn python_has_each_prompts_data_and_each_functions_signature() {
    let module = types(&Project::new(SMALL), "python");
    let data = r#"class ReplyData(TypedDict):
    customer: str
    """Their id."""
    limit: NotRequired[int | None]
    tickets: NotRequired["Sequence[TicketLike]"]

"#;
    let call =
        "(self, *, customer: str, limit: int) -> Sequence[TicketLike] | Awaitable[Sequence[TicketLike]]";
    assert_has(
        &module,
        &[data, call, "    tickets: TicketsSource\n", "TicketLike: TypeAlias = Ticket | TicketObject"],
    );
}

#[test]
fn typescript_has_them_too() {
    let module = types(&Project::new(SMALL), "typescript");
    let data = "export type ReplyData = {
  /** Their id. */
  customer: string;
  limit?: number | bigint | null | undefined;
  tickets?: ReadonlyArray<Ticket>;
};";
    let call = "(\n  args: TicketsArgs,\n  context: { signal: AbortSignal },\n) => ReadonlyArray<Ticket> | PromiseLike<";
    assert_has(&module, &[data, call, "  reply: ReplyData;\n", "  tickets: TicketsSource;\n"]);
}

#[test]
fn the_schema_requires_only_what_the_engine_does() {
    let schema: Value = serde_json::from_str(&types(&awkward(), "json-schema")).unwrap();
    let data = &schema["$defs"]["TurnData"];
    assert_eq!(schema["properties"]["prompts"]["properties"]["turn"], json!({"$ref": "#/$defs/TurnData"}));
    assert_eq!(data["required"], json!(["account", "conversation", "posts", "since"]));
    assert_eq!(data["properties"]["limit"]["default"], 10);
    // Only the prompt that `summary` asks reads it.
    assert_eq!(data["properties"]["style"], json!({"type": "string"}));
    assert_eq!(schema["$defs"]["MemoryResult"], json!({"type": "string"}));
    assert_eq!(data["properties"]["memory"]["type"], "object");
}

#[test]
fn names_that_a_language_cannot_take_are_changed_or_quoted() {
    let (python, typescript) = (types(&awkward(), "python"), types(&awkward(), "typescript"));
    assert_has(
        &python,
        &["class class_(", "class T2Fast(", "class Sources_(", "class SummariseData_(", "class Date("],
    );
    assert_has(&python, &["Mail = TypedDict(\"Mail\", {\n    \"from\": str,", "**_args: Unpack[RoutedArgs]"]);
    assert_has(
        &typescript,
        &["type class_ =", "type Date_ =", "\"content-type\"?:", "\"daily-report\": DailyReportData"],
    );
}

#[test]
fn about_stays_a_comment() {
    let python = r#""""Ends */ here? \"\"\" \\N{x} # mypy: ignore-errors @ts-nocheck \\""""#;
    assert_has(&types(&awkward(), "python"), &[python]);
    let typescript = r#"/** Ends *\/ here? """ \N{x} # mypy: ignore-errors \@ts-nocheck \ */"#;
    assert_has(&types(&awkward(), "typescript"), &[typescript]);
}

#[test]
fn a_built_plan_gives_the_same_types() {
    let project = Project::new(
        &SMALL.replace(r#" about="Their id.""#, "").replace(r#" about="A request for help.""#, ""),
    );
    printed(&project, &["build", ".", "-o", "plan.json"]);
    assert_eq!(printed(&project, &["types", "plan.json", "--lang", "python"]), types(&project, "python"));
}

#[test]
fn a_committed_file_is_checked() {
    let project = Project::new(SMALL);
    printed(&project, &["types", ".", "--lang", "typescript", "-o", "host/prompts.ts"]);
    let check = ["types", ".", "--lang", "typescript", "--check", "host/prompts.ts"];
    assert_eq!(printed(&project, &check), "");
    project.write("main.kdl", SMALL.replace("limit int", "limit float"));
    let ran = project.run(&check);
    assert_eq!(ran.status, 1);
    assert_has(&ran.stderr, &["`host/prompts.ts` is stale"]);
}
