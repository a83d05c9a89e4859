//! Values written in KDL: consts, defaults and provider parameters.

use serde_json::Value as Json;

use super::Checker;
use crate::compiler::diagnostic::{Code, Span};
use crate::compiler::syntax::settings::DEFAULT;
use crate::compiler::syntax::{Element, Literal, Node, Scalar, Text};
use crate::plan::Type;
use crate::runtime::suggest;
use crate::runtime::template::validate_input;
use crate::runtime::wording::quoted;

/// A node's arguments, pairs and children, which spell out one value.
#[derive(Clone, Copy)]
pub(super) struct KdlValue<'a> {
    pub name: &'a Text,
    pub args: &'a [Scalar],
    pub pairs: &'a [(Text, Scalar)],
    pub children: &'a [Node],
}

impl<'a> From<&'a Node> for KdlValue<'a> {
    fn from(node: &'a Node) -> Self {
        KdlValue { name: &node.name, args: &node.args, pairs: &node.props, children: &node.children }
    }
}

impl Checker<'_> {
    /// The `default=` of an input or a param.
    pub(super) fn default_value(&mut self, element: &Element, ty: &Type) -> Option<Json> {
        self.decode_scalar(element.name().as_str(), element.value(&DEFAULT)?, ty)
    }

    /// Decodes a scalar as type `ty`. For a container type, a string holds JSON text.
    fn decode_scalar(&mut self, name: &str, scalar: &Scalar, ty: &Type) -> Option<Json> {
        let json = match (&scalar.value, self.is_container(ty), ty.required()) {
            (Literal::String(text), true, _) => serde_json::from_str(text.as_str()).map_err(|error| {
                format!("a value of type `{ty}` is written as JSON text, and this is not: {error}")
            }),
            (Literal::String(text), _, Type::Json) => {
                serde_json::from_str(text.as_str()).or(scalar_to_json(scalar))
            }
            _ => scalar_to_json(scalar),
        };
        self.validate(name, json, ty, scalar.span)
    }

    fn validate(&mut self, name: &str, json: Result<Json, String>, ty: &Type, at: Span) -> Option<Json> {
        let checked = json.and_then(|json| validate_input(name, &json, ty, &self.plan.types).map(|_| json));
        checked.map_err(|cause| self.error(Code::TypeMismatch, at, cause)).ok()
    }

    fn is_container(&self, ty: &Type) -> bool {
        match ty.required() {
            Type::Named(name) => self.records.contains_key(name),
            other => matches!(other, Type::List(_) | Type::Map(_) | Type::Messages),
        }
    }

    /// The value of a `const`. A `json` string is parsed only at the top level, not when nested.
    pub(super) fn decode_const(&mut self, written: KdlValue<'_>, ty: &Type) -> Option<Json> {
        match (written.args, ty.required()) {
            ([only], Type::Json) if written.children.is_empty() => {
                self.decode_scalar(written.name.as_str(), only, ty)
            }
            _ => self.decode_value(written, ty),
        }
    }

    pub(super) fn decode_value(&mut self, written: KdlValue<'_>, ty: &Type) -> Option<Json> {
        let KdlValue { name, args, pairs, children } = written;
        let nested = !pairs.is_empty() || !children.is_empty();
        let dashes = pairs.is_empty() && children.iter().all(|child| child.name.as_str() == "-");
        let is_json_list = |only: &Scalar| {
            only.text().map_or(matches!(only.value, Literal::Null) && ty.is_optional(), |text| {
                serde_json::from_str::<Vec<Json>>(text.as_str()).is_ok()
            })
        };
        let json = match (args, ty.required()) {
            ([first, ..], _) if nested => {
                return self.shape_error(first.span, name, "has both a value and entries");
            }
            ([only], Type::Json) => scalar_to_json(only),
            ([only], Type::List(_)) if is_json_list(only) => {
                return self.decode_scalar(name.as_str(), only, ty);
            }
            (_, Type::List(item)) if dashes => Ok(self.decode_list(written, item)?),
            (_, Type::List(_)) => {
                return self.shape_error(name.span(), name, "is a list: write each item as `- value`");
            }
            (_, Type::Json) if dashes && (nested || !args.is_empty()) => Ok(self.decode_list(written, ty)?),
            ([only], _) => return self.decode_scalar(name.as_str(), only, ty),
            ([_, extra, ..], _) => return self.shape_error(extra.span, name, "takes one value"),
            ([], required) if self.is_container(ty) || *required == Type::Json || nested => {
                Ok(self.decode_object(written, required)?)
            }
            ([], _) => return self.shape_error(name.span(), name, "lacks its value"),
        };
        self.validate(name.as_str(), json, ty, name.span())
    }

    fn shape_error(&mut self, at: Span, name: &Text, fault: &str) -> Option<Json> {
        self.error(Code::InvalidValue, at, format!("{} {fault}", quoted(name.as_str())));
        None
    }

    fn decode_list(&mut self, written: KdlValue<'_>, item: &Type) -> Option<Json> {
        let from_arg = |arg| KdlValue { args: std::slice::from_ref(arg), ..written };
        let items = written.args.iter().map(from_arg).chain(written.children.iter().map(KdlValue::from));
        let items: Vec<_> = items.map(|written| self.decode_value(written, item)).collect();
        items.into_iter().collect()
    }

    fn decode_object(&mut self, written: KdlValue<'_>, ty: &Type) -> Option<Json> {
        let pairs = written.pairs.iter().map(|(name, value)| KdlValue {
            name,
            args: std::slice::from_ref(value),
            pairs: &[],
            children: &[],
        });
        let entries = pairs.chain(written.children.iter().map(KdlValue::from));
        let mut values = Vec::new();
        for entry in self.dedup_names(entries, |entry| entry.name) {
            let value = self.entry_type(ty, entry.name).and_then(|ty| self.decode_value(entry, &ty));
            values.push(value.map(|value| (entry.name.as_str().to_owned(), value)));
        }
        values.into_iter().collect::<Option<_>>().map(Json::Object)
    }

    fn entry_type(&mut self, ty: &Type, key: &Text) -> Option<Type> {
        if let Type::Named(record) = ty {
            self.mention_field(record, key.as_str(), key.inner());
        }
        let fields = match ty {
            Type::Map(values) => return Some((**values).clone()),
            Type::Named(name) if self.is_container(ty) => self.fields(name),
            _ => return Some(Type::Json),
        };
        if let Some(field) = fields.iter().find(|field| field.name.as_str() == key.as_str()) {
            return field.ty.clone();
        }
        let help = suggest::help(key.as_str(), "fields", fields.iter().map(|field| field.name.as_str()));
        let message = format!("`{ty}` has no field {}", quoted(key.as_str()));
        self.error_with_help(Code::UnknownField, key.span(), message, help);
        None
    }
}

fn scalar_to_json(scalar: &Scalar) -> Result<Json, String> {
    let number = match &scalar.value {
        Literal::String(text) => return Ok(text.as_str().into()),
        Literal::Bool(flag) => return Ok((*flag).into()),
        Literal::Null => return Ok(Json::Null),
        Literal::Int(number) => serde_json::Number::from_i128(*number),
        Literal::Float(number) => serde_json::Number::from_f64(*number),
    };
    number.map(Json::Number).ok_or_else(|| "this number is not finite, or does not fit in 64 bits".to_owned())
}
