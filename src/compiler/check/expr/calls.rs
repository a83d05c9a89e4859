//! Calls of filters and tests, typed by their signatures.

use std::ops::Range;
use std::rc::Rc;

use super::TypedExpr;
use crate::compiler::check::lowering::TemplateLowering;
use crate::compiler::check::scope::FactKind;
use crate::compiler::check::signatures::{
    ArgKind, CallTyping, FILTERS, JINJA2_ESCAPE, ResultKind, Signature, SpecialRule, TESTS,
};
use crate::compiler::check::taint::Taint;
use crate::compiler::check::ty::Ty;
use crate::compiler::diagnostic::Code;
use crate::compiler::template::ast::{Call, Expr, Name};
use crate::plan::{Builtin, Constant, Expression, PrintForm};
use crate::runtime::suggest;
use crate::runtime::template::filters;
use crate::runtime::wording::quoted;

/// The Jinja filters that are left out, each with the help to show.
const OMITTED_FILTERS: [(&[&str], &str); 5] = [
    (
        &["safe"],
        "no filter can switch the guard off; a waiver is declared in KDL, as `escape=none reason=\"…\"`",
    ),
    (&["e", "escape", "forceescape"], "escaping is declared in KDL, as in `escape=xml`"),
    (&["strip"], "use `trim`, or the method `.strip()`"),
    (&["groupby"], "use `group_by('field')`, which gives a map"),
    (&["pprint", "json", "to_json"], "use `tojson`"),
];

pub(super) type TypedArgs = Vec<(Option<Name>, TypedExpr)>;

/// A call's lowered arguments, without the subject, and its result. None after an error.
pub(super) type LoweredCall = Option<(Vec<Expression>, TypedExpr)>;

impl TemplateLowering<'_, '_> {
    pub(super) fn filter_or_test(
        &mut self,
        is_test: bool,
        subject: &Expr,
        call: &Call,
        at: &Range<usize>,
    ) -> TypedExpr {
        let reads_items = !is_test && !matches!(call.name.text.as_str(), "default" | "d" | "string");
        let subject = if reads_items { self.iterable(subject) } else { self.expression(subject) };
        let args = self.arguments(call);
        let filter = self.find_signature(is_test, &call.name);
        match filter.and_then(|filter| self.apply(filter, &subject, &call.name, args, at)) {
            Some((_, result)) => result,
            None if is_test => TypedExpr::new(Expression::NONE, Ty::Bool),
            None => TypedExpr::unknown(),
        }
    }

    pub(super) fn arguments(&mut self, call: &Call) -> TypedArgs {
        call.args.iter().map(|(name, value)| (name.clone(), self.expression(value))).collect()
    }

    pub(super) fn apply(
        &mut self,
        filter: &Signature,
        subject: &TypedExpr,
        name: &Name,
        args: TypedArgs,
        at: &Range<usize>,
    ) -> LoweredCall {
        let subject = &self.as_subject_of(filter, subject);
        match filter.typing {
            CallTyping::Special(SpecialRule::Map, _) => self.map_filter(subject, name, args),
            CallTyping::Special(SpecialRule::Select, _) => {
                self.select_filter(filter.builtin, subject, name, args)
            }
            CallTyping::Special(SpecialRule::Format, _) => self.format_filter(subject, name, args),
            typing => {
                let args = self.bind_args(filter, subject, name, args)?;
                let result = match (typing, args.as_slice()) {
                    (CallTyping::Overloads(overloads), _) => {
                        self.resolve_overload(filter, overloads, subject, &args, at)?
                    }
                    (CallTyping::Special(SpecialRule::Operator(symbol), _), [other]) => {
                        self.binary(subject, symbol, other, at)
                    }
                    _ => self.default_filter(subject, &args),
                };
                Some((args.into_iter().map(|arg| arg.expr).collect(), result))
            }
        }
    }

    pub(super) fn find_signature(&mut self, is_test: bool, name: &Name) -> Option<&'static Signature> {
        let (table, noun, plural) =
            if is_test { (TESTS, "test", "tests") } else { (FILTERS, "filter", "filters") };
        let word = match name.text.as_str() {
            "iterable" if is_test && self.is_jinja2() => "sequence",
            "e" | "escape" if !is_test && self.is_jinja2() => return Some(&JINJA2_ESCAPE),
            word => word,
        };
        let found = table.iter().find(|filter| filter.names.contains(&word));
        if found.is_none() {
            let known = table.iter().flat_map(|filter| filter.names).copied();
            let help = match OMITTED_FILTERS.iter().find(|(names, _)| !is_test && names.contains(&word)) {
                Some((_, why)) => (*why).into(),
                None => suggest::help(word, plural, known),
            };
            self.error(Code::UnknownFilter, &name.at, format!("unknown {noun} {}", quoted(word)), Some(help));
        }
        found
    }

    /// Puts the arguments in the order of the parameters, and fills in the defaults.
    fn bind_args(
        &mut self,
        filter: &Signature,
        subject: &TypedExpr,
        name: &Name,
        args: TypedArgs,
    ) -> Option<Vec<TypedExpr>> {
        let params: Vec<_> = filter.params.iter().filter(|param| param.kind != ArgKind::Clock).collect();
        let mut slots: Vec<Option<TypedExpr>> = vec![None; params.len()];
        for (position, (keyword, value)) in args.into_iter().enumerate() {
            let index = match &keyword {
                Some(keyword) => params.iter().position(|param| param.name == keyword.text),
                None => Some(position),
            };
            let at = keyword.as_ref().map_or(value.at.clone(), |keyword| keyword.at.clone());
            let Some(slot @ None) = index.and_then(|index| slots.get_mut(index)) else {
                let word = keyword.as_ref().map_or("", |keyword| &keyword.text);
                let help = suggest::help(word, "arguments", params.iter().map(|param| param.name));
                let message = format!("`{}` cannot take this argument", name.text);
                self.error(Code::Arguments, &at, message, Some(help));
                return None;
            };
            *slot = Some(value);
        }
        let mut slots = slots.into_iter();
        let mut bound = Vec::new();
        for param in filter.params {
            bound.push(match (param.kind, self.default_argument(filter.builtin, param)) {
                // The age of a duration does not depend on the clock.
                (ArgKind::Clock, _) if matches!(subject.ty, Ty::Duration) => {
                    TypedExpr::constant(Constant::None, 0..0)
                }
                (ArgKind::Clock, _) => TypedExpr::new(self.clock(&name.at), Ty::Timestamp),
                (kind, default) => match (slots.next().flatten(), default) {
                    // As in Python's `text.split(None, 1)`.
                    (Some(given), Some(Constant::None)) if matches!(given.ty, Ty::None) => {
                        TypedExpr::new(Constant::None.into(), Ty::Never)
                    }
                    (Some(given), _) => self.check_argument(given, kind)?,
                    (None, Some(default)) => TypedExpr::new(default.into(), Ty::Never),
                    (None, None) => {
                        let message = format!("`{}` lacks its argument `{}`", name.text, param.name);
                        self.error(Code::Arguments, &name.at, message, None);
                        return None;
                    }
                },
            });
        }
        Some(bound)
    }

    pub(super) fn check_argument(&mut self, value: TypedExpr, kind: ArgKind) -> Option<TypedExpr> {
        if kind == ArgKind::Any {
            return Some(value);
        }
        let value = if matches!(kind, ArgKind::String | ArgKind::Scalar) {
            self.json_as_string(value)
        } else {
            value
        };
        let ty = self.require_present(&value)?;
        if !self.accepts(kind, &ty) || (kind == ArgKind::Field && value.literal().is_none()) {
            self.mismatch(&value, &[kind]);
            return None;
        }
        let checked = match (kind, value.literal()) {
            (ArgKind::DateFormat, Some(format)) => filters::check_date_format(format),
            (ArgKind::Zone, Some(zone)) => filters::check_zone(zone),
            (ArgKind::Word(words), Some(word)) if !words.contains(&word) => Err((
                format!("unknown word {}", quoted(word)),
                suggest::help(word, "words", words.iter().copied()),
            )),
            _ => Ok(()),
        };
        if let Err((message, help)) = checked {
            self.error(Code::InvalidValue, &value.at, message, Some(help));
        }
        Some(value)
    }

    fn accepts(&self, kind: ArgKind, ty: &Ty) -> bool {
        match kind {
            _ if ty.fits_anywhere() => true,
            ArgKind::Int | ArgKind::Number | ArgKind::Bool | ArgKind::Scalar | ArgKind::Ordered
                if self.is_dynamic(ty) =>
            {
                true
            }
            ArgKind::String | ArgKind::Word(_) | ArgKind::Field | ArgKind::DateFormat | ArgKind::Zone => {
                ty.is_string()
            }
            ArgKind::Int => matches!(ty, Ty::Int),
            ArgKind::Number => ty.is_number(),
            ArgKind::Bool => matches!(ty, Ty::Bool),
            ArgKind::Timestamp | ArgKind::Clock => matches!(ty, Ty::Timestamp),
            ArgKind::Duration => matches!(ty, Ty::Duration),
            ArgKind::Scalar => ty.is_scalar(),
            ArgKind::Ordered => ty.is_scalar() && !matches!(ty, Ty::Scalar(_)),
            ArgKind::Key => ty.is_key(),
            ArgKind::Data => ty.is_data(),
            ArgKind::Any => true,
            ArgKind::List(_) => self.checker.item_type(ty).is_some(),
            ArgKind::Map => self.checker.entry_types(ty).is_some(),
        }
    }

    fn resolve_overload(
        &mut self,
        filter: &Signature,
        overloads: &[(ArgKind, ResultKind)],
        subject: &TypedExpr,
        args: &[TypedExpr],
        at: &Range<usize>,
    ) -> Option<TypedExpr> {
        let lenient = overloads.iter().all(|(kind, _)| matches!(kind, ArgKind::Any | ArgKind::Data));
        let ty = if lenient { subject.ty.clone() } else { self.require_present(subject)? };
        let Some((kind, returns)) = overloads.iter().find(|(kind, _)| self.accepts(*kind, &ty)) else {
            let wanted: Vec<_> = overloads.iter().map(|(kind, _)| *kind).collect();
            self.mismatch(subject, &wanted);
            return None;
        };
        let field = filter.params.iter().zip(args).find(|(param, _)| param.kind == ArgKind::Field);
        let field = field.map(|(_, arg)| arg).filter(|arg| arg.literal().is_some());
        let key = match kind {
            ArgKind::List(wanted) => Some(self.item_key_type(subject, **wanted, field)?),
            _ => None,
        };

        let operand = if lenient { subject.lenient() } else { subject.expr.clone() };
        let builtin = self.builtin_for(filter.builtin, subject);
        self.refuse_inexact(builtin, key.as_ref().unwrap_or(&ty), subject);
        let call = operand.call(builtin, args.iter().map(|arg| arg.expr.clone()));
        let result = self.result_type(*returns, &ty, key.as_ref(), args);
        let mut typed = match returns {
            ResultKind::Item => TypedExpr::unless_absent(call, result, &self.snippet(at)),
            _ => TypedExpr::new(call, result),
        };
        // Jinja2 prints all but strings in its own way, and takes strings and maps for sequences.
        if !self.is_jinja2() || key.is_some_and(|item| item.is_string()) {
            typed.last_filter = printed_form(builtin, operand, args, field);
        }
        if !self.is_jinja2() || builtin != Builtin::IsSequence {
            add_test_facts(&mut typed, builtin, subject);
        }
        Some(typed)
    }

    /// The type that a filter over a list works on: that of the items, or of their `field`.
    fn item_key_type(&mut self, list: &TypedExpr, wanted: ArgKind, field: Option<&TypedExpr>) -> Option<Ty> {
        let key = self.item_field(list, field)?;
        if self.accepts(wanted, &key.ty) {
            return Some(key.ty);
        }
        let help = match &key.ty {
            Ty::Optional(_) if field.is_some() => Some("leave out those with none first, with `selectattr`"),
            Ty::Optional(_) => Some("leave out the nones first, with `select`"),
            Ty::Record(..) | Ty::Fields(_) if matches!(wanted, ArgKind::List(_)) => {
                Some("pick a field first, with `map(attribute='name')`")
            }
            Ty::Record(..) | Ty::Fields(_) => Some("name a field, as in `attribute='name'`"),
            _ => None,
        };
        let message = format!("these items have type `{}`, where {} is needed", key.ty, wanted.describe());
        self.error(Code::TypeMismatch, &key.at, message, help.map(Into::into));
        None
    }

    fn result_type(&self, returns: ResultKind, subject: &Ty, key: Option<&Ty>, args: &[TypedExpr]) -> Ty {
        let item = || self.checker.item_type(subject).unwrap_or(Ty::Unknown);
        let (keys, values) = self.checker.entry_types(subject).unwrap_or((Taint::default(), Ty::Unknown));
        let of_subject = || self.checker.taint_of(key.unwrap_or(subject));
        let text = || args.iter().fold(of_subject(), |all, arg| all.join(&arg.ty.scalar_taint()));
        match returns {
            ResultKind::String => Ty::String(text()),
            ResultKind::Strings => Ty::list(Ty::String(text())),
            ResultKind::Int => Ty::Int,
            ResultKind::Float => Ty::Float,
            ResultKind::Bool => Ty::Bool,
            ResultKind::Timestamp => Ty::Timestamp,
            ResultKind::Same => subject.clone(),
            ResultKind::Items => Ty::list(item()),
            ResultKind::Item => item(),
            ResultKind::Total => key.filter(|key| !matches!(key, Ty::Never)).cloned().unwrap_or(Ty::Int),
            ResultKind::Batches => Ty::list(Ty::list(item())),
            ResultKind::InnerItems => Ty::list(self.checker.item_type(&item()).unwrap_or_else(item)),
            ResultKind::Groups => {
                Ty::Map(key.map(Ty::scalar_taint).unwrap_or_default(), Rc::new(Ty::list(item())))
            }
            ResultKind::Keys => Ty::list(Ty::String(keys)),
            ResultKind::Values => Ty::list(values),
            ResultKind::Pairs => Ty::list(Ty::Tuple(Rc::new([Ty::String(keys), values]))),
        }
    }

    fn default_filter(&mut self, subject: &TypedExpr, args: &[TypedExpr]) -> TypedExpr {
        let fallback = match args.first() {
            Some(given) if given.expr != Expression::string("") => given.ty.clone(),
            _ => Ty::String(Taint::default()),
        };
        self.refuse_inexact(Builtin::Default, &subject.ty, subject);
        let ty = self.checker.unify(&subject.ty.present(), &fallback);
        TypedExpr::new(
            subject
                .lenient()
                .call(self.builtin_for(Builtin::Default, subject), args.iter().map(|arg| arg.expr.clone())),
            ty,
        )
    }
}

/// The print form of `join` or `tojson`, which lets escaping reach the data and spare the separators.
fn printed_form(
    filter: Builtin,
    subject: Expression,
    args: &[TypedExpr],
    field: Option<&TypedExpr>,
) -> Option<(PrintForm, Expression)> {
    let first = args.first()?;
    let items = match field {
        Some(field) => subject.call(Builtin::Map, [field.expr.clone(), Expression::NONE]),
        None => subject,
    };
    let form = match filter {
        Builtin::Join if first.ty.scalar_taint().level().is_guarded() => PrintForm::JoinWithData,
        Builtin::Join => PrintForm::Join,
        Builtin::Tojson => PrintForm::Json,
        _ => return None,
    };
    Some((form, Expression::List([items, first.expr.clone()].into())))
}

fn add_test_facts(test: &mut TypedExpr, builtin: Builtin, subject: &TypedExpr) {
    let kind = match builtin {
        Builtin::IsNone => return test.if_false.push(subject.fact(FactKind::Present)),
        Builtin::IsDefined => FactKind::Present,
        Builtin::IsString => FactKind::String,
        Builtin::IsInteger => FactKind::Int,
        Builtin::IsNumber | Builtin::IsFloat => FactKind::Number,
        Builtin::IsBoolean | Builtin::IsTrue | Builtin::IsFalse => FactKind::Bool,
        Builtin::IsSequence => FactKind::List,
        Builtin::IsMapping => FactKind::Map,
        _ => return,
    };
    test.if_true.push(subject.fact(kind));
}
