//! Declared types, and what is inside a value of each type.

mod relate;

use std::collections::HashSet;
use std::rc::Rc;

use super::Checker;
use super::names::Namespace;
use super::taint::{Protection, Taint, TaintStage};
use super::ty::Ty;
use crate::compiler::diagnostic::{Code, Span};
use crate::compiler::syntax::{Element, Kind, Text};
use crate::plan::{Definition, Type};
use crate::runtime::suggest::quoted;

/// What other languages call our types.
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

pub(super) struct Field {
    pub name: Text,
    /// Absent if it is wrong.
    pub ty: Option<Type>,
    protection: Protection,
}

impl Field {
    fn label(&self, record: &Taint) -> Taint {
        if self.protection.is_empty() {
            return record.clone();
        }
        let what = format!("field `{}`", self.name.as_str());
        record
            .through(&what, self.name.span(), self.protection.level)
            .escaped(TaintStage::Field, &self.protection)
    }
}

/// The type at the bottom of lists, maps and optionals, and whether a map's keys come on the way.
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
                Kind::Enum => {
                    let variants = self.distinct(element.words().skip(1), |variant| variant);
                    variants.iter().for_each(|variant| self.check_punctuation(variant));
                    Definition::Enum(variants.iter().map(|variant| variant.as_str().to_owned()).collect())
                }
                _ => self.record(element),
            };
            self.plan.types.insert(name.as_str().to_owned(), definition);
        }
    }

    /// KDL takes the punctuation of other languages, as in `todo,` or `note?`, for part of a bare word.
    fn check_punctuation(&mut self, name: &Text) {
        let is_bare = name.span().end - name.span().start == name.as_str().len();
        if is_bare && name.as_str().ends_with([',', ':', '?']) {
            let help =
                "KDL has no commas or colons, and `?` goes after a type; quote the name if it is meant";
            let message = format!("{} ends in punctuation", quoted(name.as_str()));
            self.error_with_help(Code::InvalidName, name.span(), message, help);
        }
    }

    fn record(&mut self, element: &Element) -> Definition {
        let mut fields = Vec::new();
        for field in self.distinct(&element.children, |field| &field.keyword) {
            self.check_punctuation(&field.keyword);
            self.mention(field.keyword.inner(), field.keyword.inner());
            let (ty, protection) = (self.written_type(field.name()), self.protection(field));
            fields.push(Field { name: field.keyword.clone(), ty, protection });
        }
        let written =
            |field: &Field| (field.name.as_str().to_owned(), field.ty.clone().unwrap_or(Type::Json));
        let definition = Definition::Record(fields.iter().map(written).collect());
        self.records.insert(element.name().as_str().to_owned(), fields.into());
        definition
    }

    /// Reads a type, or reports what is wrong with it.
    pub(super) fn written_type(&mut self, text: &Text) -> Option<Type> {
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
        match FOREIGN_NAMES.iter().find(|(foreign, _)| foreign == name) {
            Some((_, ours)) => {
                let help = format!("did you mean `{ours}`?");
                self.error_with_help(Code::UnknownType, span, format!("unknown type `{name}`"), help);
            }
            None => self.unknown(Namespace::Type, name, span, &Type::BUILT_IN.map(|(name, _)| name)),
        }
        None
    }

    /// The type of an `input`, a `source`, a `const` or a `param`.
    pub(super) fn declared_type(&mut self, element: &Element) -> Option<Type> {
        self.written_type(element.word(1)?)
    }

    /// A value of type `ty` whose text all has this label.
    pub(super) fn labelled(&self, ty: &Type, label: &Taint) -> Ty {
        match ty {
            Type::String => Ty::String(label.clone()),
            Type::Int => Ty::Int,
            Type::Float => Ty::Float,
            Type::Bool => Ty::Bool,
            Type::Timestamp => Ty::Timestamp,
            Type::Duration => Ty::Duration,
            Type::Json => Ty::Json(label.clone()),
            Type::Media => Ty::Media(label.clone()),
            Type::Messages => Ty::Messages(label.clone()),
            Type::List(item) => Ty::list(self.labelled(item, label)),
            Type::Map(values) => Ty::Map(label.clone(), Rc::new(self.labelled(values, label))),
            Type::Optional(inner) => self.labelled(inner, label).optional(),
            Type::Named(name) => match self.plan.types.get(name) {
                Some(Definition::Enum(variants)) => {
                    Ty::Enum(name.as_str().into(), variants.as_slice().into())
                }
                _ => Ty::Record(name.as_str().into(), label.clone(), Rc::default()),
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

    pub(super) fn field(&self, ty: &Ty, name: &str) -> Option<Ty> {
        match ty {
            Ty::Record(record, label, present) => {
                let field = self.fields(record).iter().find(|field| field.name.as_str() == name);
                let damaged =
                    || self.names.get(Namespace::Type, record).is_some_and(|element| element.damaged);
                match field.map(|field| (field, &field.ty)) {
                    Some((field, Some(ty))) => {
                        let ty = if present.iter().any(|known| known == name) { ty.required() } else { ty };
                        Some(self.labelled(ty, &field.label(label)))
                    }
                    None if !damaged() => None,
                    _ => Some(Ty::Unknown),
                }
            }
            Ty::Fields(fields) => fields.iter().find(|(field, _)| field == name).map(|(_, ty)| ty.clone()),
            Ty::Messages(_) if name == "last_role" => Some(Ty::role().optional()),
            _ => None,
        }
    }

    pub(super) fn fields(&self, record: &str) -> &[Field] {
        self.records.get(record).map_or(&[], |fields| fields)
    }

    /// The type of the items, if it is a list of some kind.
    pub(super) fn item(&self, ty: &Ty) -> Option<Ty> {
        match ty {
            Ty::Unknown | Ty::Never => Some(ty.clone()),
            Ty::List(item) => Some((**item).clone()),
            Ty::Tuple(items) => Some(items.iter().fold(Ty::Never, |all, item| self.unify(&all, item))),
            Ty::Messages(label) => {
                let text = Ty::String(self.message_text(label));
                Some(Ty::Fields(Rc::new([("role".to_owned(), Ty::role()), ("text".to_owned(), text)])))
            }
            _ => None,
        }
    }

    /// A history may hold tool results, whoever gave it.
    fn message_text(&self, history: &Taint) -> Taint {
        let at: Option<Span> = history.lowest().map(|origin| origin.trail.span);
        at.map_or_else(Taint::default, |at| history.through("its tool results", at, Some(self.untrusted())))
    }

    /// The label of all the text in a value.
    pub(super) fn label(&self, ty: &Ty) -> Taint {
        let own = match ty {
            Ty::String(label)
            | Ty::Scalar(label)
            | Ty::Json(label)
            | Ty::Media(label)
            | Ty::Map(label, _) => label.clone(),
            Ty::Messages(label) => self.message_text(label),
            Ty::Record(name, label, _) => self.record_label(name, label),
            _ => Taint::default(),
        };
        ty.parts().into_iter().fold(own, |all, part| all.join(&self.label(part)))
    }

    /// Visits each record once. Levels and rules add up, so a field that holds a record stands for all inside it.
    fn record_label(&self, record: &str, label: &Taint) -> Taint {
        let (mut all, mut seen) = (Taint::default(), HashSet::new());
        let mut pending = vec![(record, None::<Rc<str>>)];
        while let Some((record, waiver)) = pending.pop() {
            let outer = label
                .escaped(TaintStage::Field, &Protection { waiver: waiver.clone(), ..Protection::default() });
            for field in self.fields(record) {
                let Some((inner, has_keys)) = field.ty.as_ref().map(innermost) else { continue };
                let own = field.label(&outer);
                match inner {
                    Type::Named(name) if self.records.contains_key(name) => {
                        let waiver = waiver.clone().or(field.protection.waiver.clone());
                        if seen.insert((name, waiver.is_some())) {
                            pending.push((name, waiver));
                        }
                        if !field.protection.is_empty() {
                            all = all.join(&own);
                        }
                    }
                    _ => all = all.join(&self.label(&self.labelled(inner, &own))),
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
        let (mut pending, mut seen) = (vec![ty], HashSet::new());
        while let Some(ty) = pending.pop() {
            if let (Type::Named(name), _) = innermost(ty)
                && let Some(definition) = self.plan.types.get(name).filter(|_| seen.insert(name))
            {
                self.walk.hash(definition);
                if let Definition::Record(fields) = definition {
                    pending.extend(fields.values());
                }
            }
        }
    }
}
