//! The contract as a TypeScript module of types alone.

use super::Direction::{FromHost, ToHost};
use super::names::NameRole::{Args, Data, Declared, Received, Source};
use super::names::{NameRole, TypeNames, is_identifier};
use super::{Direction, HostContract, HostFunction, NOTICE, PromptData, SOURCES_DOC, TypedField, literal};
use crate::plan::{TOOLS, Type};
use crate::runtime::wording::one_line;
use crate::tooling::report::ReportSubject;

const KEYWORDS: &str = "abstract any arguments as asserts await bigint boolean break case catch class const \
    continue debugger declare default delete do else enum eval export extends false finally for function \
    globalThis if implements import in infer instanceof interface intrinsic keyof let never new null number \
    object package private protected public readonly return static string super switch symbol this throw true \
    try type typeof undefined unique unknown var void while with yield";
const FIXED: &str = "AbortSignal Array Date PromiseLike ReadonlyArray ReadonlyMap Uint8Array MapOf Prompts Sources MediaObject HostTool";

const MAP: &str = "export type MapOf<T> = { readonly [key: string]: T } | ReadonlyMap<string, T>;";
const MEDIA: &str = "/** An image or a document. `data` is bytes or base64. */
export type MediaObject = { name?: string } & (
  | { url: string; media_type?: string }
  | { data: Uint8Array | string; media_type: string }
  | { text: string; media_type?: string }
);";
const HOST_TOOL: &str = "/** The contract of a tool that the project declares by name alone. */
export type HostTool = { name: string; description: string; schema: object };";

pub(crate) fn typescript(subject: &ReportSubject) -> String {
    let contract = HostContract::of(subject);
    let names = TypeNames::new(&contract, &[KEYWORDS, FIXED], &[Data, Source, Args, Received]);
    let mut module = TypeScriptModule { names, has_media: false, has_map: false, definitions: Vec::new() };
    for declared in &contract.enums {
        let variants: Vec<_> = declared.variants.iter().map(|variant| literal(variant)).collect();
        module.define(&module.names.of(Declared, declared.name), declared.about, &variants.join(" | "));
    }
    for record in &contract.records {
        for (role, direction) in [(Declared, FromHost), (Received, ToHost)] {
            let Some(name) = module.names.get(role, record.name) else { continue };
            // A record may have more fields than it declares, so an empty record is any object.
            let members = module.members(&record.fields, direction);
            let ty = if members.is_empty() { "object".into() } else { object(&members) };
            module.define(&name, record.about, &ty);
        }
    }
    contract.prompts.iter().for_each(|data| module.data(data));
    contract.functions.iter().for_each(|function| module.function(function));
    let prompts = contract.prompts.iter().map(|data| data.name);
    module.index("Prompts", "The data of each prompt.", Data, prompts);
    let functions = contract.functions.iter().map(|function| function.name);
    module.index("Sources", SOURCES_DOC, Source, functions);

    let takes_tools = contract.prompts.iter().any(|data| data.takes_tools);
    let head = [
        Some(format!("// {NOTICE}")),
        module.has_map.then(|| MAP.into()),
        module.has_media.then(|| MEDIA.into()),
        takes_tools.then(|| HOST_TOOL.into()),
    ];
    head.into_iter().flatten().chain(module.definitions).collect::<Vec<_>>().join("\n\n") + "\n"
}

struct TypeScriptModule<'a> {
    names: TypeNames<'a>,
    has_media: bool,
    has_map: bool,
    definitions: Vec<String>,
}

/// A doc comment, escaped so that the text can neither end it nor be a directive such as `@ts-ignore`.
fn comment(indent: &str, about: Option<&str>) -> String {
    let Some(about) = about else { return String::new() };
    let text = one_line(about).replace("*/", "*\\/").replace('@', "\\@");
    format!("{indent}/** {text} */\n")
}

fn key(name: &str) -> String {
    if is_identifier(name) { name.to_owned() } else { literal(name) }
}

/// An object type. An empty one is spelt out, since `{}` would accept anything.
fn object(members: &str) -> String {
    if members.is_empty() { "{ [key: string]: never }".to_owned() } else { format!("{{\n{members}}}") }
}

impl TypeScriptModule<'_> {
    fn define(&mut self, name: &str, about: Option<&str>, ty: &str) {
        self.definitions.push(format!("{}export type {name} = {ty};", comment("", about)));
    }

    fn type_text(&mut self, ty: &Type, direction: Direction) -> String {
        self.has_media |= *ty == Type::Media;
        let text = match (ty, direction) {
            (Type::String | Type::Duration, _) | (Type::Timestamp, ToHost) => "string",
            (Type::Int, FromHost) => "number | bigint",
            (Type::Int | Type::Float, _) => "number",
            (Type::Bool, _) => "boolean",
            (Type::Timestamp, FromHost) => "Date | string",
            (Type::Json, _) => "unknown",
            (Type::Media, FromHost) => "MediaObject | string",
            (Type::Media, ToHost) => "MediaObject",
            (Type::Messages, FromHost) => "ReadonlyArray<object>",
            (Type::Messages, ToHost) => "Array<{ role: string; content: Array<{ [key: string]: unknown }> }>",
            (Type::List(item), FromHost) => &format!("ReadonlyArray<{}>", self.type_text(item, direction)),
            (Type::List(item), ToHost) => &format!("Array<{}>", self.type_text(item, direction)),
            (Type::Map(value), FromHost) => {
                self.has_map = true;
                &format!("MapOf<{}>", self.type_text(value, direction))
            }
            (Type::Map(value), ToHost) => {
                &format!("{{ [key: string]: {} }}", self.type_text(value, direction))
            }
            (Type::Optional(inner), FromHost) => &(self.type_text(inner, direction) + " | null | undefined"),
            (Type::Optional(inner), ToHost) => &(self.type_text(inner, direction) + " | null"),
            (Type::Named(name), FromHost) => &self.names.of(Declared, name),
            (Type::Named(name), ToHost) => &self.names.of(Received, name),
        };
        text.to_owned()
    }

    fn members(&mut self, fields: &[TypedField<'_>], direction: Direction) -> String {
        let member = |field: &TypedField<'_>| {
            let mark = if field.may_be_absent(direction) { "?" } else { "" };
            let ty = self.type_text(&field.ty, direction);
            format!("{}  {}{mark}: {ty};\n", comment("  ", field.about), key(field.name))
        };
        fields.iter().map(member).collect()
    }

    fn data(&mut self, data: &PromptData<'_>) {
        let mut members = self.members(&data.fields, FromHost);
        if data.takes_tools {
            members += &format!("  {TOOLS}?: ReadonlyArray<HostTool> | null | undefined;\n");
        }
        self.define(&self.names.of(Data, data.name), data.about, &object(&members));
    }

    fn function(&mut self, function: &HostFunction<'_>) {
        let args = self.names.of(Args, function.name);
        let members = self.members(&function.args, ToHost);
        self.define(&args, None, &object(&members));
        let result = self.type_text(function.result, FromHost);
        let signature = format!(
            "(\n  args: {args},\n  context: {{ signal: AbortSignal }},\n) => {result} | PromiseLike<{result}>"
        );
        self.define(&self.names.of(Source, function.name), function.about, &signature);
    }

    /// Defines a type with one member for each of `owners`.
    fn index<'o>(&mut self, name: &str, about: &str, role: NameRole, owners: impl Iterator<Item = &'o str>) {
        let members: String =
            owners.map(|owner| format!("  {}: {};\n", key(owner), self.names.of(role, owner))).collect();
        self.define(name, Some(about), &object(&members));
    }
}
