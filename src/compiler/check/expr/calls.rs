//! Filters and tests, typed by their rows in the table.

use std::ops::Range;
use std::rc::Rc;

use super::Typed;
use crate::compiler::check::lowering::Lowering;
use crate::compiler::check::scope::Is;
use crate::compiler::check::signatures::{FILTERS, Gives, Rule, Signature, TESTS, Takes, Typing};
use crate::compiler::check::taint::Taint;
use crate::compiler::check::ty::Ty;
use crate::compiler::diagnostic::Code;
use crate::compiler::template::ast::{Call, Expr, Name};
use crate::plan::{Builtin, Constant, Expression, Form};
use crate::runtime::suggest::{self, quoted};
use crate::runtime::template::filters;

/// Why some of Jinja's filters are not here.
const LEFT_OUT: [(&[&str], &str); 4] = [
    (
        &["safe"],
        "no filter can switch the guard off; a waiver is declared in KDL, as `escape=none reason=\"…\"`",
    ),
    (&["e", "escape", "forceescape"], "escaping is declared in KDL, as in `escape=xml`"),
    (&["groupby"], "use `group_by('field')`, which gives a map"),
    (&["pprint", "json", "to_json"], "use `tojson`"),
];

/// A call's arguments, checked.
pub(super) type Args = Vec<(Option<Name>, Typed)>;

/// A filter or a test, bound to its arguments but not yet to its subject.
pub(super) struct Applied {
    pub builtin: Builtin,
    pub args: Vec<Expression>,
    pub result: Typed,
}

impl Lowering<'_, '_> {
    pub(super) fn filter(&mut self, subject: &Expr, call: &Call, at: &Range<usize>) -> Typed {
        let (subject, args) = (self.expression(subject), self.args(call));
        self.apply(false, &subject, &call.name, args, at).map_or(Typed::unknown(), |applied| applied.result)
    }

    pub(super) fn test(&mut self, subject: &Expr, call: &Call, at: &Range<usize>) -> Typed {
        let (subject, args) = (self.expression(subject), self.args(call));
        let unknown = Typed::new(Expression::NONE, Ty::Bool);
        self.apply(true, &subject, &call.name, args, at).map_or(unknown, |applied| applied.result)
    }

    fn args(&mut self, call: &Call) -> Args {
        call.args.iter().map(|(name, value)| (name.clone(), self.expression(value))).collect()
    }

    pub(super) fn apply(
        &mut self,
        is_test: bool,
        subject: &Typed,
        name: &Name,
        args: Args,
        at: &Range<usize>,
    ) -> Option<Applied> {
        let filter = self.row(is_test, name)?;
        let (args, result) = match filter.typing {
            Typing::Rule(Rule::Map, _) => self.map_filter(subject, name, args)?,
            Typing::Rule(Rule::Select, _) => self.select_filter(filter, subject, None, args)?,
            Typing::Rule(Rule::SelectField, _) => self.select_filter(filter, subject, Some(name), args)?,
            Typing::Rule(Rule::Format, _) => self.format_filter(subject, name, args)?,
            typing => {
                let args = self.bind_args(filter, subject, name, args)?;
                let result = match (typing, args.as_slice()) {
                    (Typing::Forms(forms), _) => self.by_form(filter, forms, subject, &args, at)?,
                    (Typing::Rule(Rule::Operator(symbol), _), [other]) => {
                        self.binary(subject, symbol, other, at)
                    }
                    _ => self.default_filter(subject, &args),
                };
                (args.into_iter().map(|arg| arg.expr).collect(), result)
            }
        };
        Some(Applied { builtin: filter.builtin, args, result })
    }

    fn row(&mut self, is_test: bool, name: &Name) -> Option<&'static Signature> {
        let (table, noun, plural) =
            if is_test { (TESTS, "test", "tests") } else { (FILTERS, "filter", "filters") };
        let word = name.text.as_str();
        let found = table.iter().find(|filter| filter.names.contains(&word));
        if found.is_none() {
            let known = table.iter().flat_map(|filter| filter.names).copied();
            let help = match LEFT_OUT.iter().find(|(names, _)| !is_test && names.contains(&word)) {
                Some((_, why)) => (*why).to_owned(),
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
        subject: &Typed,
        name: &Name,
        args: Args,
    ) -> Option<Vec<Typed>> {
        let params: Vec<_> = filter.params.iter().filter(|param| param.takes != Takes::Clock).collect();
        let mut slots: Vec<Option<Typed>> = vec![None; params.len()];
        for (position, (keyword, value)) in args.into_iter().enumerate() {
            let index = match &keyword {
                Some(keyword) => params.iter().position(|param| param.name == keyword.text),
                None => Some(position),
            };
            let at = keyword.as_ref().map_or(value.at.clone(), |keyword| keyword.at.clone());
            let Some(slot @ None) = index.and_then(|index| slots.get_mut(index)) else {
                let word = keyword.as_ref().map_or("", |keyword| &keyword.text);
                let help = suggest::help(word, "arguments", params.iter().map(|param| param.name));
                self.error(
                    Code::Arguments,
                    &at,
                    format!("`{}` cannot take this argument", name.text),
                    Some(help),
                );
                return None;
            };
            *slot = Some(value);
        }
        let (mut slots, mut bound) = (slots.into_iter(), Vec::new());
        for param in filter.params {
            bound.push(match (param.takes, param.default_value()) {
                // A duration has its age without the clock.
                (Takes::Clock, _) if matches!(subject.ty, Ty::Duration) => {
                    Typed::constant(Constant::None, 0..0)
                }
                (Takes::Clock, _) => Typed::new(self.clock(&name.at), Ty::Timestamp),
                (takes, default) => match (slots.next().flatten(), default) {
                    (Some(given), _) => self.argument(given, takes)?,
                    (None, Some(default)) => Typed::new(default.into(), Ty::Never),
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

    pub(super) fn argument(&mut self, value: Typed, takes: Takes) -> Option<Typed> {
        if takes == Takes::Any {
            return Some(value);
        }
        let ty = self.required(&value)?;
        if !self.takes(takes, &ty) || (takes == Takes::Field && value.literal().is_none()) {
            self.mismatch(&value, takes.describe());
            return None;
        }
        let checked = match (takes, value.literal()) {
            (Takes::DateFormat, Some(format)) => filters::check_date_format(format),
            (Takes::Zone, Some(zone)) => filters::check_zone(zone),
            (Takes::Word(words), Some(word)) if !words.contains(&word) => Err((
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

    pub(super) fn takes(&self, takes: Takes, ty: &Ty) -> bool {
        ty.fits_anywhere()
            || match takes {
                Takes::String | Takes::Word(_) | Takes::Field | Takes::DateFormat | Takes::Zone => {
                    ty.is_string()
                }
                Takes::Int => matches!(ty, Ty::Int),
                Takes::Number => ty.is_number(),
                Takes::Bool => matches!(ty, Ty::Bool),
                Takes::Timestamp | Takes::Clock => matches!(ty, Ty::Timestamp),
                Takes::Duration => matches!(ty, Ty::Duration),
                Takes::Scalar => ty.is_scalar(),
                Takes::Ordered => ty.is_scalar() && !matches!(ty, Ty::Scalar(_)),
                Takes::Key => ty.is_key(),
                Takes::Data => ty.is_data(),
                Takes::Any => true,
                Takes::List(_) => self.checker.item(ty).is_some(),
                Takes::Map => self.checker.entries(ty).is_some(),
            }
    }

    fn by_form(
        &mut self,
        filter: &Signature,
        forms: &[(Takes, Gives)],
        subject: &Typed,
        args: &[Typed],
        at: &Range<usize>,
    ) -> Option<Typed> {
        let lenient = forms.iter().all(|(takes, _)| matches!(takes, Takes::Any | Takes::Data));
        let ty = if lenient { subject.ty.clone() } else { self.required(subject)? };
        let Some((takes, gives)) = forms.iter().find(|(takes, _)| self.takes(*takes, &ty)) else {
            let wanted: Vec<_> = forms.iter().map(|(takes, _)| takes.describe()).collect();
            self.mismatch(subject, &wanted.join(" or "));
            return None;
        };
        let field = filter.params.iter().zip(args).find(|(param, _)| param.takes == Takes::Field);
        let field = field.map(|(_, arg)| arg).filter(|arg| arg.literal().is_some());
        let key = self.key_of(subject, *takes, field)?;

        let operand = if lenient { subject.lenient() } else { subject.expr.clone() };
        let call = operand.call(filter.builtin, args.iter().map(|arg| arg.expr.clone()));
        let result = self.given(*gives, &ty, key.as_ref(), args);
        let mut typed = match gives {
            Gives::Item => Typed::unless_absent(call, result, &self.source(at)),
            _ => Typed::new(call, result),
        };
        typed.last_filter = printed_form(filter.builtin, operand, args, field);
        add_test_facts(&mut typed, filter.builtin, subject);
        Some(typed)
    }

    /// For a filter over a list: the type that it works on, which is the items' or their field's.
    fn key_of(&mut self, subject: &Typed, takes: Takes, field: Option<&Typed>) -> Option<Option<Ty>> {
        let Takes::List(wanted) = takes else { return Some(None) };
        let key = self.item_field(subject, field)?;
        if self.takes(*wanted, &key.ty) {
            return Some(Some(key.ty));
        }
        let help = match &key.ty {
            Ty::Optional(_) if field.is_some() => Some("leave out those with none first, with `selectattr`"),
            Ty::Optional(_) => Some("leave out the nones first, with `select`"),
            Ty::Record(..) | Ty::Fields(_) if matches!(wanted, Takes::List(_)) => {
                Some("pick a field first, with `map(attribute='name')`")
            }
            Ty::Record(..) | Ty::Fields(_) => Some("name a field, as in `attribute='name'`"),
            _ => None,
        };
        let message = format!("these items have type `{}`, where {} is needed", key.ty, wanted.describe());
        self.error(Code::TypeMismatch, &key.at, message, help.map(str::to_owned));
        None
    }

    fn given(&self, gives: Gives, subject: &Ty, key: Option<&Ty>, args: &[Typed]) -> Ty {
        let item = || self.checker.item(subject).unwrap_or(Ty::Unknown);
        let (keys, values) = self.checker.entries(subject).unwrap_or((Taint::default(), Ty::Unknown));
        let text = || {
            args.iter().fold(self.checker.label(key.unwrap_or(subject)), |all, arg| all.join(&arg.ty.text()))
        };
        match gives {
            Gives::String => Ty::String(text()),
            Gives::Strings => Ty::list(Ty::String(text())),
            Gives::Int => Ty::Int,
            Gives::Float => Ty::Float,
            Gives::Bool => Ty::Bool,
            Gives::Same => subject.clone(),
            Gives::Items => Ty::list(item()),
            Gives::Item => item(),
            Gives::Total => key.filter(|key| !matches!(key, Ty::Never)).cloned().unwrap_or(Ty::Int),
            Gives::Batches => Ty::list(Ty::list(item())),
            Gives::InnerItems => Ty::list(self.checker.item(&item()).unwrap_or_else(item)),
            Gives::Groups => Ty::Map(key.map(Ty::text).unwrap_or_default(), Rc::new(Ty::list(item()))),
            Gives::Keys => Ty::list(Ty::String(keys)),
            Gives::Values => Ty::list(values),
            Gives::Pairs => Ty::list(Ty::Tuple(Rc::new([Ty::String(keys), values]))),
        }
    }

    fn default_filter(&mut self, subject: &Typed, args: &[Typed]) -> Typed {
        let fallback = match args.first() {
            Some(given) if given.expr != Expression::string("") => given.ty.clone(),
            _ => Ty::String(Taint::default()),
        };
        let ty = self.checker.unify(&subject.ty.present(), &fallback);
        Typed::new(subject.lenient().call(Builtin::Default, args.iter().map(|arg| arg.expr.clone())), ty)
    }
}

/// How to print a result so that rules reach the strings inside it, and not the author's separators.
fn printed_form(
    filter: Builtin,
    subject: Expression,
    args: &[Typed],
    field: Option<&Typed>,
) -> Option<(Form, Expression)> {
    let first = args.first()?;
    let items = match field {
        Some(field) => subject.call(Builtin::Map, [field.expr.clone(), Expression::NONE]),
        None => subject,
    };
    let form = match filter {
        Builtin::Join if first.ty.text().level().is_guarded() => Form::JoinWithData,
        Builtin::Join => Form::Join,
        Builtin::Tojson => Form::Json,
        _ => return None,
    };
    Some((form, Expression::List([items, first.expr.clone()].into())))
}

fn add_test_facts(test: &mut Typed, builtin: Builtin, subject: &Typed) {
    let is = match builtin {
        Builtin::IsNone => return test.if_false.push(subject.fact(Is::Present)),
        Builtin::IsDefined => Is::Present,
        Builtin::IsString => Is::String,
        Builtin::IsInteger => Is::Int,
        Builtin::IsNumber | Builtin::IsFloat => Is::Number,
        Builtin::IsBoolean | Builtin::IsTrue | Builtin::IsFalse => Is::Bool,
        Builtin::IsSequence => Is::List,
        Builtin::IsMapping => Is::Map,
        _ => return,
    };
    test.if_true.push(subject.fact(is));
}
