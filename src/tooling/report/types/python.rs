//! The contract as a Python module that needs only the standard library.

use std::collections::BTreeSet;

use super::Direction::{FromHost, ToHost};
use super::names::NameRole::{Args, Data, Declared, Like, Object, Received, Source};
use super::names::{TypeNames, is_identifier};
use super::{
    Direction, EnumType, HostContract, HostFunction, NOTICE, PromptData, RecordType, SOURCES_DOC, TypedField,
    literal,
};
use crate::plan::{TOOLS, Type};
use crate::runtime::wording::one_line;
use crate::tooling::report::ReportSubject;

const KEYWORDS: &str = "False None True and as assert async await break class continue def del elif else except \
    finally for from global if import in is lambda nonlocal not or pass raise return try while with yield";
const BUILT_IN: &str = "bool bytes dict float int list object property str";
const OWN: &str = "Sources PartialSources MediaDict HostTool Items";
const IMPORTS: [(&str, &str); 3] = [
    ("collections.abc", "Awaitable Iterator Mapping Sequence"),
    ("datetime", "datetime timedelta"),
    ("typing", "Any Literal NotRequired Protocol TypeAlias TypedDict TypeVar Unpack"),
];

/// Definitions that are written only if something uses them, each with the imports that it needs.
const HELPERS: [(&str, &str, &str); 3] = [
    (
        "Items",
        "Any Iterator Protocol TypeVar",
        r#"_Item = TypeVar("_Item", covariant=True)


class Items(Protocol[_Item]):
    """A list or a tuple. Unlike `Sequence`, it does not take a `str` for a list of them."""

    def __iter__(self) -> Iterator[_Item]: ...
    def __contains__(self, value: object, /) -> bool: ...
    def count(self, value: Any, /) -> int: ..."#,
    ),
    (
        "MediaDict",
        "TypedDict",
        r#"class MediaDict(TypedDict, total=False):
    """An image or a document: one of `url`, `data` (bytes or base64, with a `media_type`) and `text`."""

    url: str
    data: str | bytes
    text: str
    media_type: str
    name: str"#,
    ),
    (
        "HostTool",
        "Mapping TypedDict",
        r#"class HostTool(TypedDict):
    """The contract of a tool that the project declares by name alone."""

    name: str
    description: str
    schema: Mapping[str, object]"#,
    ),
];

pub(crate) fn python(subject: &ReportSubject) -> String {
    let contract = HostContract::of(subject);
    let reserved: Vec<_> =
        [KEYWORDS, BUILT_IN, OWN].into_iter().chain(IMPORTS.map(|(_, names)| names)).collect();
    let roles = [Data, Source, Args, Received, Object, Like];
    let names = TypeNames::new(&contract, &reserved, &roles);
    let mut module = PythonModule { names, used: BTreeSet::new(), definitions: Vec::new() };
    contract.enums.iter().for_each(|declared| module.enumeration(declared));
    contract.records.iter().for_each(|record| module.record(record));
    contract.prompts.iter().for_each(|data| module.data(data));
    contract.functions.iter().for_each(|function| module.function(function));
    module.sources(&contract.functions);
    module.finish()
}

struct PythonModule<'a> {
    names: TypeNames<'a>,
    /// The imports and helpers that the definitions need.
    used: BTreeSet<&'static str>,
    definitions: Vec<String>,
}

/// One key of a `TypedDict`.
struct DictKey<'a> {
    name: &'a str,
    annotation: String,
    about: Option<&'a str>,
}

/// A docstring on one line, since tools take a line that starts with `#` for a directive, even inside a string.
fn docstring(indent: &str, about: Option<&str>) -> String {
    about.map(|about| format!("\n{indent}\"\"{}\"\"", literal(&one_line(about)))).unwrap_or_default()
}

/// Whether `name` can be an attribute or a parameter. A class mangles names that start with `__`.
fn is_attribute_name(name: &str) -> bool {
    is_identifier(name) && !name.starts_with("__") && !KEYWORDS.split_whitespace().any(|word| word == name)
}

fn class(head: &str, about: Option<&str>, members: &[String]) -> String {
    let gap = if about.is_some() && !members.is_empty() { "\n" } else { "" };
    let body: String = members.iter().map(|member| format!("\n    {member}")).collect();
    let empty = if about.is_none() && members.is_empty() { "\n    pass" } else { "" };
    format!("class {head}:{}{gap}{body}{empty}", docstring("    ", about))
}

impl PythonModule<'_> {
    /// Records that the imports or helpers in a space-separated list are needed.
    fn uses(&mut self, names: &'static str) {
        self.used.extend(names.split_whitespace());
    }

    fn type_text(&mut self, ty: &Type, direction: Direction) -> String {
        let (text, needs) = match (ty, direction) {
            (Type::String, _) => ("str", ""),
            (Type::Int, _) => ("int", ""),
            (Type::Float, _) => ("float", ""),
            (Type::Bool, _) => ("bool", ""),
            (Type::Timestamp, FromHost) => ("datetime | str", "datetime"),
            (Type::Timestamp, ToHost) => ("datetime", "datetime"),
            (Type::Duration, FromHost) => ("timedelta | str", "timedelta"),
            (Type::Duration, ToHost) => ("timedelta", "timedelta"),
            (Type::Json, FromHost) => ("object", ""),
            (Type::Json, ToHost) => ("Any", "Any"),
            (Type::Media, FromHost) => ("MediaDict | str", "MediaDict"),
            (Type::Media, ToHost) => ("MediaDict", "MediaDict"),
            (Type::Messages, FromHost) => ("Items[object]", "Items"),
            (Type::Messages, ToHost) => ("list[dict[str, Any]]", "Any"),
            (Type::List(item), FromHost) if takes_str(item) => {
                return self.generic("Items", "", item, direction);
            }
            (Type::List(item), FromHost) => return self.generic("Sequence", "", item, direction),
            (Type::List(item), ToHost) => return self.generic("list", "", item, direction),
            (Type::Map(value), FromHost) => {
                return self.generic("Mapping", "str, ", value, direction);
            }
            (Type::Map(value), ToHost) => return self.generic("dict", "str, ", value, direction),
            (Type::Optional(inner), _) => return self.type_text(inner, direction) + " | None",
            (Type::Named(name), FromHost) => return self.names.of(Like, name),
            (Type::Named(name), ToHost) => return self.names.of(Received, name),
        };
        self.uses(needs);
        text.to_owned()
    }

    fn generic(&mut self, outer: &'static str, key: &str, inner: &Type, direction: Direction) -> String {
        self.uses(outer);
        format!("{outer}[{key}{}]", self.type_text(inner, direction))
    }

    /// A type annotation, quoted if it names a declared type, which may come later in the file.
    fn annotation(&mut self, ty: &Type, direction: Direction) -> String {
        let text = self.type_text(ty, direction);
        if is_declared(ty) { literal(&text) } else { text }
    }

    fn keys<'f>(&mut self, fields: &[TypedField<'f>], direction: Direction) -> Vec<DictKey<'f>> {
        let key = |field: &TypedField<'f>| {
            let mut annotation = self.annotation(&field.ty, direction);
            if field.may_be_absent(direction) {
                self.uses("NotRequired");
                annotation = format!("NotRequired[{annotation}]");
            }
            DictKey { name: field.name, annotation, about: field.about }
        };
        fields.iter().map(key).collect()
    }

    fn typed_dict(&mut self, name: &str, about: Option<&str>, keys: &[DictKey<'_>], options: &str) {
        self.uses("TypedDict");
        // In a class, a key such as `list` would hide the type of that name.
        let definition = if keys
            .iter()
            .all(|key| is_attribute_name(key.name) && !self.names.is_taken(key.name))
        {
            let member = |key: &DictKey<'_>| {
                format!("{}: {}{}", key.name, key.annotation, docstring("    ", key.about))
            };
            class(&format!("{name}(TypedDict{options})"), about, &keys.iter().map(member).collect::<Vec<_>>())
        } else {
            let entry = |key: &DictKey<'_>| format!("    {}: {},\n", literal(key.name), key.annotation);
            let entries: String = keys.iter().map(entry).collect();
            format!("{name} = TypedDict(\"{name}\", {{\n{entries}}}{options}){}", docstring("", about))
        };
        self.definitions.push(definition);
    }

    fn alias(&mut self, name: &str, ty: &str, about: Option<&str>) {
        self.uses("TypeAlias");
        self.definitions.push(format!("{name}: TypeAlias = {ty}{}", docstring("", about)));
    }

    fn enumeration(&mut self, declared: &EnumType<'_>) {
        self.uses("Literal");
        let variants: Vec<_> = declared.variants.iter().map(|variant| literal(variant)).collect();
        let name = self.names.of(Declared, declared.name);
        self.alias(&name, &format!("Literal[{}]", variants.join(", ")), declared.about);
    }

    fn record(&mut self, record: &RecordType<'_>) {
        let mut forms = Vec::new();
        for (role, direction) in [(Declared, FromHost), (Received, ToHost)] {
            let Some(name) = self.names.get(role, record.name) else { continue };
            let keys = self.keys(&record.fields, direction);
            self.typed_dict(&name, record.about, &keys, "");
            forms.push(name);
        }
        forms.extend(self.object(record));
        self.alias(&self.names.of(Like, record.name), &forms.join(" | "), None);
    }

    /// Defines the protocol that lets a dataclass or a pydantic model stand for the record, if its fields allow one.
    fn object(&mut self, record: &RecordType<'_>) -> Option<String> {
        let (mut fields, others): (Vec<_>, Vec<_>) =
            record.fields.iter().partition(|field| is_attribute_name(field.name));
        if fields.is_empty() || others.iter().any(|field| field.is_required) {
            return None;
        }
        // A property shadows its name: the `property` decorator from there on, and a type throughout the class.
        fields.sort_by_key(|field| field.name == "property");
        let hides_a_type = fields.iter().any(|field| self.names.is_taken(field.name));
        let name = self.names.of(Object, record.name);
        let mut members = Vec::new();
        for field in fields {
            let mut annotation = self.annotation(&field.ty, FromHost);
            if hides_a_type {
                let alias = self.names.claim(format!("_{name}_{}", field.name));
                self.alias(&alias, &annotation, None);
                annotation = alias;
            }
            members.push(format!("@property\n    def {}(self) -> {annotation}: ...", field.name));
        }
        self.uses("Protocol");
        self.definitions.push(class(&format!("{name}(Protocol)"), None, &members));
        Some(name)
    }

    fn data(&mut self, data: &PromptData<'_>) {
        let mut keys = self.keys(&data.fields, FromHost);
        if data.takes_tools {
            self.uses("NotRequired Sequence HostTool");
            let annotation = "NotRequired[Sequence[HostTool] | None]".to_owned();
            keys.push(DictKey { name: TOOLS, annotation, about: None });
        }
        self.typed_dict(&self.names.of(Data, data.name), data.about, &keys, "");
    }

    fn function(&mut self, function: &HostFunction<'_>) {
        let keys = self.keys(&function.args, ToHost);
        let parameters = if keys.is_empty() {
            String::new()
        } else if keys.iter().all(|key| is_attribute_name(key.name)) {
            keys.iter().fold(", *".to_owned(), |all, key| format!("{all}, {}: {}", key.name, key.annotation))
        } else {
            // Only `**` can take an argument such as `from`.
            let args = self.names.of(Args, function.name);
            self.typed_dict(&args, None, &keys, "");
            self.uses("Unpack");
            format!(", **_args: Unpack[{args}]")
        };
        self.uses("Awaitable Protocol");
        let result = self.type_text(function.result, FromHost);
        let call = format!("def __call__(self{parameters}) -> {result} | Awaitable[{result}]: ...");
        let head = format!("{}(Protocol)", self.names.of(Source, function.name));
        self.definitions.push(class(&head, function.about, &[call]));
    }

    fn sources(&mut self, functions: &[HostFunction<'_>]) {
        let annotation = |name| self.names.of(Source, name);
        let key = |name| DictKey { name, annotation: annotation(name), about: None };
        let keys: Vec<_> = functions.iter().map(|function| key(function.name)).collect();
        self.typed_dict("Sources", Some(SOURCES_DOC), &keys, "");
        let partial = "The same, for a host that gives some of those values in the data.";
        self.typed_dict("PartialSources", Some(partial), &keys, ", total=False");
    }

    fn finish(mut self) -> String {
        let helpers: Vec<_> = HELPERS.into_iter().filter(|(name, ..)| self.used.contains(name)).collect();
        helpers.iter().for_each(|(_, needs, _)| self.uses(needs));
        let mut head = format!("# {NOTICE}\n# fmt: off\n# ruff: noqa\n");
        for (module, names) in IMPORTS {
            let names: Vec<_> = names.split_whitespace().filter(|name| self.used.contains(name)).collect();
            if !names.is_empty() {
                head += &format!("\nfrom {module} import {}", names.join(", "));
            }
        }
        let helpers = helpers.into_iter().map(|(.., text)| text.to_owned());
        [head].into_iter().chain(helpers).chain(self.definitions).collect::<Vec<_>>().join("\n\n\n") + "\n"
    }
}

fn takes_str(ty: &Type) -> bool {
    matches!(ty.required(), Type::String | Type::Timestamp | Type::Duration | Type::Json | Type::Media)
}

fn is_declared(ty: &Type) -> bool {
    match ty {
        Type::List(inner) | Type::Map(inner) | Type::Optional(inner) => is_declared(inner),
        other => matches!(other, Type::Named(_)),
    }
}
