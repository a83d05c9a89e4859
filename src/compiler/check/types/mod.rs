//! Declared types, and the fields, items and taint of a value of each type.

mod relate;

use std::collections::HashSet;
use std::rc::Rc;

use super::Checker;
use super::names::Namespace;
use super::servers::{MCP_TOOL, MCP_TOOL_FIELDS};
use super::taint::{Taint, TaintStage, TrustSettings};
use super::ty::Ty;
use crate::compiler::diagnostic::{Code, Span};
use crate::compiler::syntax::{Element, ElementKind, Text};
use crate::plan::{Definition, Type};
use crate::runtime::suggest::{Help, nearest};
use crate::runtime::wording::quoted;

/// Type names of other languages, each with the type to suggest.
const FOREIGN_NAMES: [(&str, &str); 14] = [
    ("str", "string"),
    ("text", "string"),
    ("integer", "int"),
    ("number", "float"),
    ("boolean", "bool"),
    ("datetime", "timestamp"),
    ("date", "timestamp"),
    ("any", "json"),
    ("object", "json"),
    ("image", "media"),
    ("list", "list<string>"),
    ("array", "list<string>"),
    ("map", "map<string>"),
    ("dict", "map<string>"),
];

pub(super) struct RecordField {
    pub name: Text,
    /// None if the written type is invalid.
    pub ty: Option<Type>,
    settings: TrustSettings,
}

impl RecordField {
    fn taint(&self, record: &Taint) -> Taint {
        if self.settings.is_empty() {
            return record.clone();
        }
        let what = format!("field `{}`", self.name.as_str());
        let taint = record.through(&what, self.name.span(), self.settings.level);
        let private = self.settings.private_path(&what, self.name.span());
        taint.made_private(private).escaped(TaintStage::Field, &self.settings)
    }
}

/// The type inside all lists, maps and optionals, and whether any of those is a map.
fn innermost(ty: &Type) -> (&Type, bool) {
    match ty {
        Type::List(inner) | Type::Optional(inner) => innermost(inner),
        Type::Map(inner) => (innermost(inner).0, true),
        other => (other, false),
    }
}

impl Checker<'_> {
    pub(super) fn declare_types(&mut self) {
        for element in self.names.all(Namespace::Type) {
            let name = element.name();
            let is_own = |ty: Type| ty == Type::Named(name.as_str().to_owned());
            if !name.as_str().parse().is_ok_and(is_own) || ["list", "map"].contains(&name.as_str()) {
                let message = format!("{} cannot name a type", quoted(name.as_str()));
                let help = "use letters, digits, `_` and `-`, and no built-in type's name";
                self.error_with_help(Code::InvalidName, name.span(), message, help);
            }
            let definition = match element.kind {
                ElementKind::Enum => {
                    let variants = self.dedup_names(element.words().skip(1), |variant| variant);
                    variants.iter().for_each(|variant| self.check_punctuation(variant));
                    Definition::Enum(variants.iter().map(|variant| variant.as_str().to_owned()).collect())
                }
                _ => self.declare_record(element),
            };
            self.plan.types.insert(name.as_str().to_owned(), definition);
        }
    }

    /// Refuses a bare word such as `todo,` or `note?`, where KDL has taken punctuation as part of the name.
    fn check_punctuation(&mut self, name: &Text) {
        let is_bare = name.span().end - name.span().start == name.as_str().len();
        if is_bare && name.as_str().ends_with([',', ':', '?']) {
            let help =
                "KDL has no commas or colons, and `?` goes after a type; quote the name if it is meant";
            let message = format!("{} ends in punctuation", quoted(name.as_str()));
            self.error_with_help(Code::InvalidName, name.span(), message, help);
        }
    }

    fn declare_record(&mut self, element: &Element) -> Definition {
        let mut fields = Vec::new();
        for field in self.dedup_names(&element.children, |field| &field.keyword) {
            self.check_punctuation(&field.keyword);
            self.mention(field.keyword.inner(), field.keyword.inner());
            let ty = self.parse_type(field.name());
            let settings = self.trust_settings(field);
            fields.push(RecordField { name: field.keyword.clone(), ty, settings });
        }
        let written =
            |field: &RecordField| (field.name.as_str().to_owned(), field.ty.clone().unwrap_or(Type::Json));
        let definition = Definition::Record(fields.iter().map(written).collect());
        self.records.insert(element.name().as_str().to_owned(), fields.into());
        definition
    }

    pub(super) fn parse_type(&mut self, text: &Text) -> Option<Type> {
        let ty = text.as_str().parse::<Type>().map_err(|cause| {
            let message = format!("{} is not a type", quoted(text.as_str()));
            self.error_with_help(Code::UnknownType, text.span(), message, cause);
        });
        let ty = ty.ok()?;
        let (Type::Named(name), _) = innermost(&ty) else { return Some(ty) };
        let start = text.as_str().rfind(name.as_str()).unwrap_or(0);
        let span = text.span_of(start..start + name.len());
        if self.names.get(Namespace::Type, name).is_some() {
            self.mention_of(Namespace::Type, name, span);
            return Some(ty);
        }
        if name == MCP_TOOL {
            self.declare_mcp_tool(span);
            return Some(ty);
        }
        match FOREIGN_NAMES.iter().find(|(foreign, _)| foreign == name) {
            Some((_, ours)) => {
                let message = format!("unknown type `{name}`");
                self.error_with_help(Code::UnknownType, span, message, Help::did_you_mean(ours));
            }
            None if nearest(name, [MCP_TOOL]).is_some() => {
                self.report_unknown(Namespace::Type, name, span, &[MCP_TOOL])
            }
            None => self.report_unknown(Namespace::Type, name, span, &Type::BUILT_IN.map(|(name, _)| name)),
        }
        None
    }

    /// Declares `McpTool` where it is first used, so that no other plan holds it.
    fn declare_mcp_tool(&mut self, at: Span) {
        let types = MCP_TOOL_FIELDS.map(|(name, ty)| (name, ty.parse().unwrap_or(Type::Json)));
        let fields = types.clone().map(|(name, ty)| RecordField {
            name: Text::built_in(name, at),
            ty: Some(ty),
            settings: TrustSettings::default(),
        });
        self.records.entry(MCP_TOOL.to_owned()).or_insert(fields.into());
        let definition = Definition::Record(types.map(|(name, ty)| (name.to_owned(), ty)).into());
        self.plan.types.insert(MCP_TOOL.to_owned(), definition);
    }

    /// The type of an `input`, a `source`, a `const` or a `param`.
    pub(super) fn declared_type(&mut self, element: &Element) -> Option<Type> {
        self.parse_type(element.word(1)?)
    }

    pub(super) fn untainted(&self, ty: &Type) -> Ty {
        self.with_taint(ty, &Taint::default())
    }

    /// The checker's type for `ty`, with `taint` on all its text.
    pub(super) fn with_taint(&self, ty: &Type, taint: &Taint) -> Ty {
        match ty {
            Type::String => Ty::String(taint.clone()),
            Type::Int => Ty::Int,
            Type::Float => Ty::Float,
            Type::Bool => Ty::Bool,
            Type::Timestamp => Ty::Timestamp,
            Type::Duration => Ty::Duration,
            Type::Json => Ty::Json(taint.clone()),
            Type::Media => Ty::Media(taint.clone()),
            Type::Messages => Ty::Messages(taint.clone()),
            Type::List(item) => Ty::list(self.with_taint(item, taint)),
            Type::Map(values) => Ty::Map(taint.clone(), Rc::new(self.with_taint(values, taint))),
            Type::Optional(inner) => self.with_taint(inner, taint).optional(),
            Type::Named(name) => match self.plan.types.get(name) {
                Some(Definition::Enum(variants)) => {
                    Ty::Enum(name.as_str().into(), variants.as_slice().into())
                }
                _ => Ty::Record(name.as_str().into(), taint.clone(), Rc::default()),
            },
        }
    }

    /// The fields that can be read with a dot.
    pub(super) fn field_names(&self, ty: &Ty) -> Vec<String> {
        match ty {
            Ty::Record(name, ..) => {
                self.fields(name).iter().map(|field| field.name.as_str().to_owned()).collect()
            }
            Ty::Fields(fields) => fields.iter().map(|(name, _)| name.clone()).collect(),
            Ty::Messages(_) => vec!["last_role".to_owned()],
            _ => Vec::new(),
        }
    }

    pub(super) fn field_type(&self, ty: &Ty, name: &str) -> Option<Ty> {
        match ty {
            Ty::Record(record, taint, present) => {
                let Some(field) = self.record_field(record, name) else {
                    return self.names.get(Namespace::Type, record)?.has_errors.then_some(Ty::Unknown);
                };
                let Some(ty) = &field.ty else { return Some(Ty::Unknown) };
                let ty = if present.iter().any(|known| known == name) { ty.required() } else { ty };
                Some(self.with_taint(ty, &field.taint(taint)))
            }
            Ty::Fields(fields) => fields.iter().find(|(field, _)| field == name).map(|(_, ty)| ty.clone()),
            Ty::Messages(_) if name == "last_role" => Some(Ty::role().optional()),
            _ => None,
        }
    }

    pub(super) fn fields(&self, record: &str) -> &[RecordField] {
        self.records.get(record).map_or(&[], |fields| fields)
    }

    pub(super) fn record_field(&self, record: &str, name: &str) -> Option<&RecordField> {
        self.fields(record).iter().find(|field| field.name.as_str() == name)
    }

    /// The type of the items, if `ty` is list-like.
    pub(super) fn item_type(&self, ty: &Ty) -> Option<Ty> {
        match ty {
            Ty::Unknown | Ty::Never => Some(ty.clone()),
            Ty::List(item) => Some((**item).clone()),
            Ty::Tuple(items) => Some(items.iter().fold(Ty::Never, |all, item| self.unify(&all, item))),
            Ty::Messages(taint) => {
                let text = Ty::String(self.message_taint(taint));
                Some(Ty::Fields(Rc::new([("role".to_owned(), Ty::role()), ("text".to_owned(), text)])))
            }
            _ => None,
        }
    }

    /// The taint of a message's text. A history may hold untrusted tool results, whoever supplied it.
    fn message_taint(&self, history: &Taint) -> Taint {
        let Some(origin) = history.lowest() else { return Taint::default() };
        history.through("its tool results", origin.last_hop.span, Some(self.untrusted()))
    }

    /// The joined taint of all the text in a value.
    pub(super) fn taint_of(&self, ty: &Ty) -> Taint {
        let own = match ty {
            Ty::Messages(taint) => self.message_taint(taint),
            Ty::Record(name, taint, _) => self.record_taint(name, taint),
            _ => ty.own_taint().cloned().unwrap_or_default(),
        };
        ty.parts().into_iter().fold(own, |all, part| all.join(&self.taint_of(part)))
    }

    /// The joined taint of a record's text. Each nested record is visited once: levels and rules accumulate,
    /// so the taint of a field that holds a record stands for everything inside that record.
    fn record_taint(&self, record: &str, taint: &Taint) -> Taint {
        let mut all = Taint::default();
        let mut seen = HashSet::new();
        let mut pending = vec![(record, None::<Rc<str>>)];
        while let Some((record, waiver)) = pending.pop() {
            let waived = TrustSettings { waiver: waiver.clone(), ..TrustSettings::default() };
            let outer = taint.escaped(TaintStage::Field, &waived);
            for field in self.fields(record) {
                let Some((inner, has_keys)) = field.ty.as_ref().map(innermost) else { continue };
                let own = field.taint(&outer);
                match inner {
                    Type::Named(name) if self.records.contains_key(name) => {
                        let waiver = waiver.clone().or(field.settings.waiver.clone());
                        if seen.insert((name, waiver.is_some())) {
                            pending.push((name, waiver));
                        }
                        if !field.settings.is_empty() {
                            all = all.join(&own);
                        }
                    }
                    _ => all = all.join(&self.taint_of(&self.with_taint(inner, &own))),
                }
                if has_keys {
                    all = all.join(&own);
                }
            }
        }
        all
    }

    /// Adds the definitions behind `ty` to the digest.
    pub(super) fn digest_type(&mut self, ty: &Type) {
        let mut pending = vec![ty];
        let mut seen = HashSet::new();
        while let Some(ty) = pending.pop() {
            if let (Type::Named(name), _) = innermost(ty)
                && let Some(definition) = self.plan.types.get(name).filter(|_| seen.insert(name))
            {
                self.pass.hash(definition);
                if let Definition::Record(fields) = definition {
                    pending.extend(fields.values());
                }
            }
        }
    }
}
