//! The checker's rules for the Jinja2 dialect. `runtime/template/filters/jinja2.rs` has the runtime's.
//!
//! Invariant: what cannot be rendered as Jinja2 renders it is refused here. Every function does nothing in our own
//! dialect.

use std::collections::HashSet;
use std::rc::Rc;

use super::TypedExpr;
use crate::compiler::check::lowering::TemplateLowering;
use crate::compiler::check::signatures::{ArgKind, CallParam, CallTyping, Signature, SpecialRule};
use crate::compiler::check::taint::Taint;
use crate::compiler::check::ty::Ty;
use crate::compiler::diagnostic::Code;
use crate::compiler::template::ast::{Expr, Name};
use crate::plan::{Builtin, Constant, Expression, LocalId};
use crate::runtime::wording::quoted;

/// Jinja2 finds these on a dict before it looks for a key of that name.
const DICT_METHODS: [&str; 11] =
    ["clear", "copy", "fromkeys", "get", "items", "keys", "pop", "popitem", "setdefault", "update", "values"];

/// What is known of a template's names, beyond their types.
#[derive(Default)]
pub(in crate::compiler::check) struct Jinja2Names {
    /// The names that have been set to markup, and those that may have been set to none.
    markup: HashSet<String>,
    none: HashSet<String>,
    /// The values that have been read only inside a loop or a `with`.
    read_only_inside: HashSet<String>,
}

/// Jinja2's undefined value, as the lookup of a key that is absent.
pub(super) fn undefined() -> TypedExpr {
    let lookup = Expression::Map([].into()).call(Builtin::Lookup, [Expression::string("")]);
    TypedExpr::new(lookup, Ty::Json(Taint::default()))
}

fn outermost_call(value: &TypedExpr) -> Option<Builtin> {
    if let Expression::Call(builtin, _) = value.expr { Some(builtin) } else { None }
}

/// Whether a value of this type has all that its data had. A record keeps only its declared fields, and a time loses
/// its offset.
fn is_as_given(ty: &Ty) -> bool {
    !matches!(ty, Ty::Record(..) | Ty::Timestamp | Ty::Duration | Ty::Media(_) | Ty::Messages(_) | Ty::Mixed)
        && ty.parts().into_iter().all(is_as_given)
}

fn has_tuple(ty: &Ty) -> bool {
    matches!(ty, Ty::Tuple(_)) || ty.parts().into_iter().any(has_tuple)
}

impl TemplateLowering<'_, '_> {
    /// Whether a value of this type may be used as any kind of value, and is checked when the template runs.
    pub fn is_dynamic(&self, ty: &Ty) -> bool {
        self.is_jinja2() && matches!(ty, Ty::Json(_))
    }

    /// The value as the string that Python's `str` makes of it, if it is one that we hold as Python does.
    pub fn as_printed(&mut self, value: TypedExpr) -> TypedExpr {
        use Builtin::{List, Sort, Split, Splitlines};
        if !self.is_jinja2() || value.ty.is_string() || value.ty.fits_anywhere() {
            return value;
        }
        let is_exact = match &value.ty {
            Ty::Optional(_) => false,
            Ty::Timestamp | Ty::Duration => return self.refuse_time(&value),
            // Python prints ranges, tuples and a dict's keys in other ways than a list.
            Ty::List(_) | Ty::Map(..) | Ty::Fields(_) | Ty::Tuple(_) | Ty::Record(..) => {
                let is_list = matches!(outermost_call(&value), Some(List | Sort | Split | Splitlines));
                let is_literal = matches!(value.expr, Expression::List(_) | Expression::Map(_));
                (value.is_validated || is_list || is_literal)
                    && is_as_given(&value.ty)
                    && !has_tuple(&value.ty)
                    && !self.may_be_markup(&value)
            }
            other => is_as_given(other),
        };
        if !is_exact {
            return value;
        }
        let text = Ty::String(self.checker.taint_of(&value.ty));
        TypedExpr { at: value.at, ..TypedExpr::new(value.expr.call(Builtin::String, []), text) }
    }

    fn refuse_time(&mut self, value: &TypedExpr) -> TypedExpr {
        let message = format!(
            "{} would not print as in Jinja2, which keeps a time's offset",
            quoted(&self.snippet(&value.at))
        );
        self.fail(
            Code::Unprintable,
            &value.at,
            message,
            Some("declare it as a `string`, or format it with `date`".into()),
        )
    }

    pub(super) fn json_as_string(&mut self, value: TypedExpr) -> TypedExpr {
        if self.is_dynamic(&value.ty) { self.as_printed(value) } else { value }
    }

    /// JSON's items: a list's own, a map's keys or a string's chars.
    fn json_as_list(&self, value: TypedExpr) -> TypedExpr {
        if !self.is_dynamic(&value.ty) {
            return value;
        }
        TypedExpr { at: value.at, ..TypedExpr::new(value.expr.call(Builtin::List, []), Ty::list(value.ty)) }
    }

    pub fn loop_items_of(&mut self, items: &Expr) -> TypedExpr {
        let items = self.iterable(items);
        self.json_as_list(items)
    }

    /// Gives JSON the type that `filter` takes. The filter converts it when it runs, so `map` can apply it too.
    pub(super) fn as_subject_of(&mut self, filter: &Signature, subject: &TypedExpr) -> TypedExpr {
        let Ty::Json(taint) = &subject.ty else { return subject.clone() };
        let ty = match filter.typing {
            _ if !self.is_jinja2() => return subject.clone(),
            CallTyping::Overloads([(ArgKind::String, _), ..]) => Ty::String(taint.clone()),
            CallTyping::Overloads([(ArgKind::Map, _), ..]) => {
                Ty::Map(taint.clone(), Rc::new(subject.ty.clone()))
            }
            CallTyping::Overloads([(ArgKind::List(_), _), ..])
            | CallTyping::Special(SpecialRule::Map | SpecialRule::Select, _) => Ty::list(subject.ty.clone()),
            _ => return subject.clone(),
        };
        TypedExpr { ty, ..subject.clone() }
    }

    /// Gives JSON the type of the other operand.
    pub(super) fn as_operands(&mut self, left: &TypedExpr, op: &str, right: &TypedExpr) -> [TypedExpr; 2] {
        [(left, right), (right, left)].map(|(side, other)| match op {
            "==" | "!=" if self.is_jinja2() && has_tuple(&side.ty) && !has_tuple(&other.ty) => self.fail(
                Code::Unsupported,
                &side.at,
                "in Jinja2, a tuple equals no list",
                Some("write `[…]`".into()),
            ),
            "+" if side.ty.is_string() => {
                self.refuse_markup(side);
                side.clone()
            }
            _ if !self.is_dynamic(&side.ty) => side.clone(),
            "+" if other.ty.is_string() => self.as_printed(side.clone()),
            "*" if other.ty.is_string() => TypedExpr { ty: Ty::Int, ..side.clone() },
            "+" | "*" | "%" if !other.ty.is_number() => side.clone(),
            "+" | "-" | "*" | "/" | "//" | "%" | "**" => TypedExpr { ty: Ty::Float, ..side.clone() },
            _ => side.clone(),
        })
    }

    /// Only JSON tells a null from a key that is absent.
    pub(super) fn builtin_for(&self, builtin: Builtin, subject: &TypedExpr) -> Builtin {
        match builtin {
            Builtin::IsDefined if self.is_dynamic(&subject.ty) => Builtin::IsBound,
            Builtin::Default if self.is_dynamic(&subject.ty) => Builtin::DefaultIfUnbound,
            other => other,
        }
    }

    pub(super) fn default_argument(&self, builtin: Builtin, param: &CallParam) -> Option<Constant> {
        match (builtin, param.name) {
            _ if !self.is_jinja2() => param.default_value(),
            (_, "case_sensitive") => Some(Constant::Bool(false)),
            (Builtin::Int, "default") => Some(Constant::Int(0)),
            (Builtin::Float, "default") => Some(Constant::Float(0.0)),
            (Builtin::Tojson, "indent") => Some(Constant::None),
            _ => param.default_value(),
        }
    }

    /// Refuses a call that would read a part of a value which we do not keep. `ty` is the subject's, or its items'.
    pub(super) fn refuse_inexact(&mut self, builtin: Builtin, ty: &Ty, subject: &TypedExpr) {
        let (message, help) = match builtin {
            _ if !self.is_jinja2() => return,
            Builtin::Escape if is_as_given(ty) => return self.refuse_markup(subject),
            Builtin::Escape | Builtin::Tojson | Builtin::String | Builtin::Join if !is_as_given(ty) => (
                format!(
                    "`{ty}` would not be written as in Jinja2, which has all of the data as it was given"
                ),
                "declare the value as `json`",
            ),
            Builtin::Default | Builtin::IsDefined
                if !self.is_dynamic(ty) && self.may_be_none(&subject.expr) =>
            {
                ("in Jinja2, none is defined".to_owned(), "test it with `is none`")
            }
            _ => return,
        };
        self.error(Code::Unsupported, &subject.at, message, Some(help.into()));
    }

    /// A generator is always true, has no length, prints as its address, and is empty once it has been read.
    pub(super) fn refuse_generator(&mut self, value: &TypedExpr) {
        use Builtin::{Batch, Map, Reject, Rejectattr, Reverse, Select, Selectattr, Unique};
        let is_lazy = match outermost_call(value) {
            Some(Batch | Map | Reject | Rejectattr | Reverse | Select | Selectattr | Unique) => {
                !value.ty.is_string()
            }
            Some(Builtin::Items) => !self.snippet(&value.at).ends_with(".items()"),
            _ => false,
        };
        if is_lazy && self.is_jinja2() {
            let message = "in Jinja2 this is a generator, which can only be looped over or filtered";
            self.error(Code::Unsupported, &value.at, message, Some("add `| list`".into()));
        }
    }

    /// Whether a value may be made of what Jinja2's `tojson` or `escape` gave.
    fn may_be_markup(&self, value: &TypedExpr) -> bool {
        let is_markup = |(_, part): (usize, &Expression)| match part {
            Expression::Local(local) => self.is_named_in(*local, &self.jinja2_names.markup),
            _ => {
                matches!(part, Expression::Call(builtin, _) | Expression::Function(builtin) if matches!(builtin, Builtin::Tojson | Builtin::Escape))
            }
        };
        self.is_jinja2() && value.expr.walk().any(is_markup)
    }

    /// Whether a value may be Python's `None`, and not merely absent.
    fn may_be_none(&self, value: &Expression) -> bool {
        match value {
            Expression::Local(local) => self.is_named_in(*local, &self.jinja2_names.none),
            Expression::Conditional(parts) => parts.iter().skip(1).any(|part| self.may_be_none(part)),
            other => {
                matches!(other, Expression::Constant(Constant::None) | Expression::Call(Builtin::Get, _))
            }
        }
    }

    fn is_named_in(&self, local: LocalId, names: &HashSet<String>) -> bool {
        self.draft.template.locals.get(local.0).is_some_and(|name| names.contains(name))
    }

    pub(super) fn note_read(&mut self, name: &str) {
        if !self.inheritance.is_in_inner_scope {
            self.jinja2_names.read_only_inside.remove(name);
        } else if self.is_jinja2() && !self.draft.template.reads.iter().any(|read| read == name) {
            self.jinja2_names.read_only_inside.insert(name.to_owned());
        }
    }

    pub fn note_binding(&mut self, names: &[Name], value: &TypedExpr) {
        if !self.is_jinja2() {
            return;
        }
        for name in names {
            if self.may_be_markup(value) {
                self.jinja2_names.markup.insert(name.text.clone());
            }
            if self.may_be_none(&value.expr) {
                self.jinja2_names.none.insert(name.text.clone());
            }
            if !self.inheritance.is_in_inner_scope && self.jinja2_names.read_only_inside.remove(&name.text) {
                let message =
                    format!("in Jinja2, this makes `{}` undefined in the loop before it", name.text);
                self.error(Code::Unsupported, &name.at, message, Some("set another name".into()));
            }
        }
    }

    /// The value of a name that only another branch sets.
    pub fn unset(&self) -> TypedExpr {
        TypedExpr::new(if self.is_jinja2() { undefined().expr } else { Expression::NONE }, Ty::None)
    }

    /// Markup escapes for HTML whatever is added to it, and is not itself escaped again.
    pub(super) fn refuse_markup(&mut self, value: &TypedExpr) {
        if self.may_be_markup(value) {
            let message = "in Jinja2 this is markup, which has rules of its own for escaping";
            self.error(
                Code::Unsupported,
                &value.at,
                message,
                Some("join it with `~`, and escape it once".into()),
            );
        }
    }

    pub(super) fn refuse_method_as_field(&mut self, name: &Name) {
        if self.is_jinja2() && DICT_METHODS.contains(&name.text.as_str()) {
            let message = format!("in Jinja2, `.{}` is a dict's method, and not its key", name.text);
            self.error(
                Code::Unsupported,
                &name.at,
                message,
                Some(format!("write `['{}']`", name.text).into()),
            );
        }
    }
}
