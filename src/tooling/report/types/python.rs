//! The contract as a Python module that needs only the standard library.

use std::collections::BTreeSet;

use super::names::{Names, Role, is_identifier};
use super::{Contract, Data, Enum, Field, Function, NOTICE, Record, Way, literal};
use crate::plan::{TOOLS, Type};
use crate::runtime::suggest::one_line;
use crate::tooling::report::Subject;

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

pub(crate) fn python(subject: &Subject) -> String {
    let contract = Contract::of(subject);
    let reserved: Vec<_> =
        [KEYWORDS, BUILT_IN, OWN].into_iter().chain(IMPORTS.map(|(_, names)| names)).collect();
    let roles = [Role::Data, Role::Source, Role::Args, Role::Received, Role::Object, Role::Like];
    let names = Names::new(&contract, &reserved, &roles);
    let mut module = Module { names, used: BTreeSet::new(), definitions: Vec::new() };
    contract.enums.iter().for_each(|declared| module.enumeration(declared));
    contract.records.iter().for_each(|record| module.record(record));
    contract.prompts.iter().for_each(|data| module.data(data));
    contract.functions.iter().for_each(|function| module.function(function));
    module.sources(&contract.functions);
    module.finish()
}

struct Module<'a> {
    names: Names<'a>,
    /// The imports and helpers that it needs.
    used: BTreeSet<&'static str>,
    definitions: Vec<String>,
}

/// One key of a `TypedDict`.
struct Key<'a> {
    name: &'a str,
    annotation: String,
    about: Option<&'a str>,
}

/// A docstring is one line, since tools take a line that starts with `#` for an order, even inside a string.
fn docstring(indent: &str, about: Option<&str>) -> String {
    about.map(|about| format!("\n{indent}\"\"{}\"\"", literal(&one_line(about)))).unwrap_or_default()
}

/// Whether `name` can be an attribute or a parameter. Inside a class, one that starts with `__` is renamed.
fn is_spellable(name: &str) -> bool {
    is_identifier(name) && !name.starts_with("__") && !KEYWORDS.split_whitespace().any(|word| word == name)
}

fn class(head: &str, about: Option<&str>, members: &[String]) -> String {
    let gap = if about.is_some() && !members.is_empty() { "\n" } else { "" };
    let body: String = members.iter().map(|member| format!("\n    {member}")).collect();
    let empty = if about.is_none() && members.is_empty() { "\n    pass" } else { "" };
    format!("class {head}:{}{gap}{body}{empty}", docstring("    ", about))
}

impl Module<'_> {
    /// Notes that these imports or helpers are needed.
    fn uses(&mut self, names: &'static str) {
        self.used.extend(names.split_whitespace());
    }

    fn spell(&mut self, ty: &Type, way: Way) -> String {
        let (text, needs) = match (ty, way) {
            (Type::String, _) => ("str", ""),
            (Type::Int, _) => ("int", ""),
            (Type::Float, _) => ("float", ""),
            (Type::Bool, _) => ("bool", ""),
            (Type::Timestamp, Way::Given) => ("datetime | str", "datetime"),
            (Type::Timestamp, Way::Received) => ("datetime", "datetime"),
            (Type::Duration, Way::Given) => ("timedelta | str", "timedelta"),
            (Type::Duration, Way::Received) => ("timedelta", "timedelta"),
            (Type::Json, Way::Given) => ("object", ""),
            (Type::Json, Way::Received) => ("Any", "Any"),
            (Type::Media, Way::Given) => ("MediaDict | str", "MediaDict"),
            (Type::Media, Way::Received) => ("MediaDict", "MediaDict"),
            (Type::Messages, Way::Given) => ("Items[object]", "Items"),
            (Type::Messages, Way::Received) => ("list[dict[str, Any]]", "Any"),
            (Type::List(item), Way::Given) if takes_str(item) => return self.generic("Items", "", item, way),
            (Type::List(item), Way::Given) => return self.generic("Sequence", "", item, way),
            (Type::List(item), Way::Received) => return self.generic("list", "", item, way),
            (Type::Map(value), Way::Given) => return self.generic("Mapping", "str, ", value, way),
            (Type::Map(value), Way::Received) => return self.generic("dict", "str, ", value, way),
            (Type::Optional(inner), _) => return self.spell(inner, way) + " | None",
            (Type::Named(name), Way::Given) => return self.names.of(Role::Like, name),
            (Type::Named(name), Way::Received) => return self.names.of(Role::Received, name),
        };
        self.uses(needs);
        text.to_owned()
    }

    fn generic(&mut self, outer: &'static str, key: &str, inner: &Type, way: Way) -> String {
        self.uses(outer);
        format!("{outer}[{key}{}]", self.spell(inner, way))
    }

    /// In quotes if it names a declared type, which may come later in the file.
    fn annotation(&mut self, ty: &Type, way: Way) -> String {
        let text = self.spell(ty, way);
        if is_declared(ty) { literal(&text) } else { text }
    }

    fn keys<'f>(&mut self, fields: &[Field<'f>], way: Way) -> Vec<Key<'f>> {
        let key = |field: &Field<'f>| {
            let mut annotation = self.annotation(&field.ty, way);
            if field.may_be_absent(way) {
                self.uses("NotRequired");
                annotation = format!("NotRequired[{annotation}]");
            }
            Key { name: field.name, annotation, about: field.about }
        };
        fields.iter().map(key).collect()
    }

    fn typed_dict(&mut self, name: &str, about: Option<&str>, keys: &[Key<'_>], options: &str) {
        self.uses("TypedDict");
        // In a class, a key such as `list` would hide the type of that name.
        let definition = if keys.iter().all(|key| is_spellable(key.name) && !self.names.is_taken(key.name)) {
            let member =
                |key: &Key<'_>| format!("{}: {}{}", key.name, key.annotation, docstring("    ", key.about));
            class(&format!("{name}(TypedDict{options})"), about, &keys.iter().map(member).collect::<Vec<_>>())
        } else {
            let entry = |key: &Key<'_>| format!("    {}: {},\n", literal(key.name), key.annotation);
            let entries: String = keys.iter().map(entry).collect();
            format!("{name} = TypedDict(\"{name}\", {{\n{entries}}}{options}){}", docstring("", about))
        };
        self.definitions.push(definition);
    }

    fn alias(&mut self, name: &str, ty: &str, about: Option<&str>) {
        self.uses("TypeAlias");
        self.definitions.push(format!("{name}: TypeAlias = {ty}{}", docstring("", about)));
    }

    fn enumeration(&mut self, declared: &Enum<'_>) {
        self.uses("Literal");
        let variants: Vec<_> = declared.variants.iter().map(|variant| literal(variant)).collect();
        let name = self.names.of(Role::Declared, declared.name);
        self.alias(&name, &format!("Literal[{}]", variants.join(", ")), declared.about);
    }

    fn record(&mut self, record: &Record<'_>) {
        let mut forms = Vec::new();
        for (role, way) in [(Role::Declared, Way::Given), (Role::Received, Way::Received)] {
            let Some(name) = self.names.get(role, record.name) else { continue };
            let keys = self.keys(&record.fields, way);
            self.typed_dict(&name, record.about, &keys, "");
            forms.push(name);
        }
        forms.extend(self.object(record));
        self.alias(&self.names.of(Role::Like, record.name), &forms.join(" | "), None);
    }

    /// What a dataclass or a pydantic model must have to stand for the record, if one can.
    fn object(&mut self, record: &Record<'_>) -> Option<String> {
        let (mut fields, others): (Vec<_>, Vec<_>) =
            record.fields.iter().partition(|it| is_spellable(it.name));
        if fields.is_empty() || others.iter().any(|field| field.is_required) {
            return None;
        }
        // A property hides whatever else has its name: the decorator from there on, and a type throughout.
        fields.sort_by_key(|field| field.name == "property");
        let hides_a_type = fields.iter().any(|field| self.names.is_taken(field.name));
        let (name, mut members) = (self.names.of(Role::Object, record.name), Vec::new());
        for field in fields {
            let mut annotation = self.annotation(&field.ty, Way::Given);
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

    fn data(&mut self, data: &Data<'_>) {
        let mut keys = self.keys(&data.fields, Way::Given);
        if data.takes_tools {
            self.uses("NotRequired Sequence HostTool");
            let annotation = "NotRequired[Sequence[HostTool] | None]".to_owned();
            keys.push(Key { name: TOOLS, annotation, about: None });
        }
        self.typed_dict(&self.names.of(Role::Data, data.name), data.about, &keys, "");
    }

    fn function(&mut self, function: &Function<'_>) {
        let keys = self.keys(&function.args, Way::Received);
        let parameters = if keys.is_empty() {
            String::new()
        } else if keys.iter().all(|key| is_spellable(key.name)) {
            keys.iter().fold(", *".to_owned(), |all, key| format!("{all}, {}: {}", key.name, key.annotation))
        } else {
            // Only `**` can take an argument such as `from`.
            let args = self.names.of(Role::Args, function.name);
            self.typed_dict(&args, None, &keys, "");
            self.uses("Unpack");
            format!(", **_args: Unpack[{args}]")
        };
        self.uses("Awaitable Protocol");
        let result = self.spell(function.result, Way::Given);
        let call = format!("def __call__(self{parameters}) -> {result} | Awaitable[{result}]: ...");
        let head = format!("{}(Protocol)", self.names.of(Role::Source, function.name));
        self.definitions.push(class(&head, function.about, &[call]));
    }

    fn sources(&mut self, functions: &[Function<'_>]) {
        let key = |function: &'_ Function<'_>| self.names.of(Role::Source, function.name);
        let keys: Vec<_> =
            functions.iter().map(|it| Key { name: it.name, annotation: key(it), about: None }).collect();
        self.typed_dict(
            "Sources",
            Some("The host's function for each source that has no driver."),
            &keys,
            "",
        );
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
