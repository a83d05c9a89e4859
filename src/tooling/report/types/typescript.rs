//! The contract as a TypeScript module of types alone.

use super::names::{Names, Role, is_identifier};
use super::{Contract, Data, Field, Function, NOTICE, Way, literal};
use crate::plan::{TOOLS, Type};
use crate::runtime::suggest::one_line;
use crate::tooling::report::{Subject, is_hidden};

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

pub(crate) fn typescript(subject: &Subject) -> String {
    let contract = Contract::of(subject);
    let names =
        Names::new(&contract, &[KEYWORDS, FIXED], &[Role::Data, Role::Source, Role::Args, Role::Received]);
    let mut module = Module { names, has_media: false, has_map: false, definitions: Vec::new() };
    for declared in &contract.enums {
        let variants: Vec<_> = declared.variants.iter().map(|variant| literal(variant)).collect();
        module.define(&module.names.of(Role::Declared, declared.name), declared.about, &variants.join(" | "));
    }
    for record in &contract.records {
        for (role, way) in [(Role::Declared, Way::Given), (Role::Received, Way::Received)] {
            let Some(name) = module.names.get(role, record.name) else { continue };
            // A record may have more fields than it declares, so one with none is any object.
            let members = module.members(&record.fields, way);
            module.define(
                &name,
                record.about,
                &if members.is_empty() { "object".into() } else { object(&members) },
            );
        }
    }
    contract.prompts.iter().for_each(|data| module.data(data));
    contract.functions.iter().for_each(|function| module.function(function));
    let prompts = contract.prompts.iter().map(|data| data.name);
    module.index("Prompts", "The data of each prompt.", Role::Data, prompts);
    let functions = contract.functions.iter().map(|function| function.name);
    module.index(
        "Sources",
        "The host's function for each source that has no driver.",
        Role::Source,
        functions,
    );

    let takes_tools = contract.prompts.iter().any(|data| data.takes_tools);
    let head = [
        Some(format!("// {NOTICE}")),
        module.has_map.then(|| MAP.into()),
        module.has_media.then(|| MEDIA.into()),
        takes_tools.then(|| HOST_TOOL.into()),
    ];
    head.into_iter().flatten().chain(module.definitions).collect::<Vec<_>>().join("\n\n") + "\n"
}

struct Module<'a> {
    names: Names<'a>,
    has_media: bool,
    has_map: bool,
    definitions: Vec<String>,
}

/// The text can neither end the comment nor be an order such as `@ts-ignore`.
fn comment(indent: &str, about: Option<&str>) -> String {
    let Some(about) = about else { return String::new() };
    let text = one_line(about).replace(is_hidden, "").replace("*/", "*\\/").replace('@', "\\@");
    format!("{indent}/** {text} */\n")
}

fn key(name: &str) -> String {
    if is_identifier(name) { name.to_owned() } else { literal(name) }
}

/// `{}` would take anything.
fn object(members: &str) -> String {
    if members.is_empty() { "{ [key: string]: never }".to_owned() } else { format!("{{\n{members}}}") }
}

impl Module<'_> {
    fn define(&mut self, name: &str, about: Option<&str>, ty: &str) {
        self.definitions.push(format!("{}export type {name} = {ty};", comment("", about)));
    }

    fn spell(&mut self, ty: &Type, way: Way) -> String {
        self.has_media |= *ty == Type::Media;
        let text = match (ty, way) {
            (Type::String | Type::Duration, _) | (Type::Timestamp, Way::Received) => "string",
            (Type::Int, Way::Given) => "number | bigint",
            (Type::Int | Type::Float, _) => "number",
            (Type::Bool, _) => "boolean",
            (Type::Timestamp, Way::Given) => "Date | string",
            (Type::Json, _) => "unknown",
            (Type::Media, Way::Given) => "MediaObject | string",
            (Type::Media, Way::Received) => "MediaObject",
            (Type::Messages, Way::Given) => "ReadonlyArray<object>",
            (Type::Messages, Way::Received) => {
                "Array<{ role: string; content: Array<{ [key: string]: unknown }> }>"
            }
            (Type::List(item), Way::Given) => &format!("ReadonlyArray<{}>", self.spell(item, way)),
            (Type::List(item), Way::Received) => &format!("Array<{}>", self.spell(item, way)),
            (Type::Map(value), Way::Given) => {
                self.has_map = true;
                &format!("MapOf<{}>", self.spell(value, way))
            }
            (Type::Map(value), Way::Received) => &format!("{{ [key: string]: {} }}", self.spell(value, way)),
            (Type::Optional(inner), Way::Given) => &(self.spell(inner, way) + " | null | undefined"),
            (Type::Optional(inner), Way::Received) => &(self.spell(inner, way) + " | null"),
            (Type::Named(name), Way::Given) => &self.names.of(Role::Declared, name),
            (Type::Named(name), Way::Received) => &self.names.of(Role::Received, name),
        };
        text.to_owned()
    }

    fn members(&mut self, fields: &[Field<'_>], way: Way) -> String {
        let member = |field: &Field<'_>| {
            let (mark, ty) = (if field.may_be_absent(way) { "?" } else { "" }, self.spell(&field.ty, way));
            format!("{}  {}{mark}: {ty};\n", comment("  ", field.about), key(field.name))
        };
        fields.iter().map(member).collect()
    }

    fn data(&mut self, data: &Data<'_>) {
        let mut members = self.members(&data.fields, Way::Given);
        if data.takes_tools {
            members += &format!("  {TOOLS}?: ReadonlyArray<HostTool> | null | undefined;\n");
        }
        self.define(&self.names.of(Role::Data, data.name), data.about, &object(&members));
    }

    fn function(&mut self, function: &Function<'_>) {
        let (args, members) =
            (self.names.of(Role::Args, function.name), self.members(&function.args, Way::Received));
        self.define(&args, None, &object(&members));
        let result = self.spell(function.result, Way::Given);
        let signature = format!(
            "(\n  args: {args},\n  context: {{ signal: AbortSignal }},\n) => {result} | PromiseLike<{result}>"
        );
        self.define(&self.names.of(Role::Source, function.name), function.about, &signature);
    }

    /// A type with one member for each of `owners`.
    fn index<'o>(&mut self, name: &str, about: &str, role: Role, owners: impl Iterator<Item = &'o str>) {
        let members: String =
            owners.map(|owner| format!("  {}: {};\n", key(owner), self.names.of(role, owner))).collect();
        self.define(name, Some(about), &object(&members));
    }
}
