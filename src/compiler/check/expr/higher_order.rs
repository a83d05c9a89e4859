//! The filters whose arguments name a field, a test, another filter or a format.

use super::Typed;
use super::calls::Args;
use crate::compiler::check::lowering::Lowering;
use crate::compiler::check::scope::Fact;
use crate::compiler::check::signatures::{Signature, Takes};
use crate::compiler::check::taint::Taint;
use crate::compiler::check::ty::Ty;
use crate::compiler::diagnostic::Code;
use crate::compiler::template::ast::Name;
use crate::plan::{Builtin, Expression};
use crate::runtime::suggest::quoted;
use crate::runtime::template::filters::format_conversions;

/// Stands for the item in facts. No author can write this name, and it never reaches a plan.
fn placeholder_item() -> Expression {
    Expression::read("(item)")
}

/// The call's arguments, and its result.
type Lowered = Option<(Vec<Expression>, Typed)>;

fn lowered(subject: &Typed, filter: Builtin, args: Vec<Expression>, ty: Ty) -> Lowered {
    let call = subject.expr.call(filter, args.iter().cloned());
    Some((args, Typed::new(call, ty)))
}

impl Lowering<'_, '_> {
    /// An item of the list `subject`, or the field of it that the literal `path` names.
    pub(super) fn item_field(&mut self, subject: &Typed, path: Option<&Typed>) -> Option<Typed> {
        let ty = self.required(subject)?;
        let Some(item) = self.checker.item(&ty) else {
            self.mismatch(subject, "a list");
            return None;
        };
        let at = path.unwrap_or(subject).at.clone();
        let mut value = Typed { at: at.clone(), ..Typed::new(placeholder_item(), item) };
        // A step through a none gives none, so that a path needs no check on the way.
        let mut may_be_none = false;
        for name in path.and_then(Typed::literal).into_iter().flat_map(|path| path.split('.')) {
            may_be_none |= matches!(value.ty, Ty::Optional(_) | Ty::None);
            value.ty = value.ty.present();
            let position = name.parse::<usize>().ok();
            value.ty = match (&value.ty, position) {
                (Ty::Tuple(items), Some(index)) if index < items.len() => items.get(index)?.clone(),
                _ => {
                    let within = self.text.as_str().get(at.clone()).and_then(|literal| literal.rfind(name));
                    let at =
                        within.map_or(at.clone(), |start| at.start + start..at.start + start + name.len());
                    self.field_of(&value, name, &at).ty
                }
            };
        }
        Some(Typed { ty: if may_be_none { value.ty.clone().optional() } else { value.ty.clone() }, ..value })
    }

    /// Takes the first argument as a name. It must be a literal, so that the checker knows what is called.
    fn named_by(&mut self, args: &mut Args) -> Option<Typed> {
        let (keyword, first) = args.remove(0);
        if let Some(keyword) = keyword {
            let message = format!("{} cannot name this argument", quoted(&keyword.text));
            self.error(Code::Arguments, &keyword.at, message, Some("give it by position".to_owned()));
            return None;
        }
        self.argument(first, Takes::Field)
    }

    /// Applies the filter or test that the first argument names to `item`. Returns it and its own arguments.
    fn apply_named(&mut self, is_test: bool, item: &Typed, mut args: Args) -> Lowered {
        let literal = self.named_by(&mut args)?;
        let name = Name { text: literal.literal()?.to_owned(), at: literal.at.clone() };
        let applied = self.apply(is_test, item, &name, args, &literal.at)?;
        Some(([vec![Expression::Function(applied.builtin)], applied.args].concat(), applied.result))
    }

    pub(super) fn map_filter(&mut self, subject: &Typed, name: &Name, args: Args) -> Lowered {
        let keyword = |wanted: &str| {
            args.iter().find(|(keyword, _)| keyword.as_ref().is_some_and(|keyword| keyword.text == wanted))
        };
        let (path, fallback) = (keyword("attribute").cloned(), keyword("default").cloned());
        match (path, args.first()) {
            (Some((_, path)), _) if args.len() == 1 + usize::from(fallback.is_some()) => {
                let path = self.argument(path, Takes::Field)?;
                let field = self.item_field(subject, Some(&path))?.ty;
                let (ty, fallback) = match fallback {
                    Some((_, fallback)) => {
                        (self.checker.unify(&field.present(), &fallback.ty), fallback.expr)
                    }
                    None => (field, Expression::NONE),
                };
                lowered(subject, Builtin::Map, vec![path.expr, fallback], Ty::list(ty))
            }
            (_, Some((None, _))) => {
                let item = self.item_field(subject, None)?;
                let (call, result) = self.apply_named(false, &item, args)?;
                let ty = if result.or_none.is_some() { result.ty.optional() } else { result.ty };
                lowered(subject, Builtin::Map, [vec![Expression::NONE], call].concat(), Ty::list(ty))
            }
            _ => {
                let help = "write `map(attribute='field')` or `map('filter')`".to_owned();
                self.error(Code::Arguments, &name.at, "`map` cannot take these arguments", Some(help));
                None
            }
        }
    }

    /// `by_field` is the filter's name, if its first argument is a field.
    pub(super) fn select_filter(
        &mut self,
        filter: &Signature,
        subject: &Typed,
        by_field: Option<&Name>,
        mut args: Args,
    ) -> Lowered {
        let path = match by_field {
            Some(name) if args.is_empty() => {
                self.error(
                    Code::Arguments,
                    &name.at,
                    format!("`{}` lacks the name of a field", name.text),
                    None,
                );
                return None;
            }
            Some(_) => Some(self.named_by(&mut args)?),
            None => None,
        };
        let tested = self.item_field(subject, path.as_ref())?;
        let (call, verdict) =
            if args.is_empty() { (Vec::new(), tested) } else { self.apply_named(true, &tested, args)? };
        let item = self.item_field(subject, None)?.ty;
        let facts = verdict.facts_if(filter.name().starts_with("select"));
        let item = match path.as_ref().and_then(Typed::literal) {
            Some(field) => self.with_field_narrowed(item, field, &facts),
            None => self.assuming(&facts, |this| this.scope.narrow(&placeholder_item(), item)),
        };
        let path = path.map_or(Expression::NONE, |path| path.expr);
        lowered(subject, filter.builtin, [vec![path], call].concat(), Ty::list(item))
    }

    /// The items that `selectattr` keeps, if it has shown that an optional field of theirs is there.
    fn with_field_narrowed(&self, item: Ty, field: &str, facts: &[Fact]) -> Ty {
        match item {
            Ty::Record(name, label, present) if facts.iter().any(|fact| fact.expr == placeholder_item()) => {
                Ty::Record(name, label, present.iter().cloned().chain([field.to_owned()]).collect())
            }
            other => other,
        }
    }

    pub(super) fn format_filter(&mut self, subject: &Typed, name: &Name, args: Args) -> Lowered {
        let format = self.argument(subject.clone(), Takes::Field)?;
        let wanted = format_conversions(format.literal()?).map_err(|cause| {
            self.error(Code::InvalidValue, &subject.at, cause, None);
        });
        let wanted = wanted.ok()?;
        if wanted.len() != args.len() || args.iter().any(|(keyword, _)| keyword.is_some()) {
            let message = format!("this format takes {} arguments, by position", wanted.len());
            self.error(Code::Arguments, &name.at, message, None);
            return None;
        }
        let mut operands = Vec::new();
        let mut label = Taint::default();
        for ((_, arg), conversion) in args.into_iter().zip(wanted) {
            let takes = match conversion {
                's' => Takes::Scalar,
                'd' | 'i' | 'x' | 'X' | 'o' => Takes::Int,
                _ => Takes::Number,
            };
            let arg = self.argument(arg, takes)?;
            label = label.join(&arg.ty.text());
            operands.push(arg.expr);
        }
        lowered(subject, Builtin::Format, operands, Ty::String(label))
    }
}
