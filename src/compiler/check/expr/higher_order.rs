//! The filters whose arguments name a field, a test, another filter or a format.

use super::TypedExpr;
use super::calls::{LoweredCall, TypedArgs};
use crate::compiler::check::lowering::TemplateLowering;
use crate::compiler::check::scope::NarrowingFact;
use crate::compiler::check::signatures::ArgKind;
use crate::compiler::check::taint::Taint;
use crate::compiler::check::ty::Ty;
use crate::compiler::diagnostic::Code;
use crate::compiler::template::ast::{Expr, ExprKind, Name};
use crate::plan::{Builtin, Expression};
use crate::runtime::template::filters::format_conversions;
use crate::runtime::wording::quoted;

/// The placeholder for a list's item in narrowing facts. No author can write it, and no plan holds it.
fn placeholder_item() -> Expression {
    Expression::read("(item)")
}

fn lowered(subject: &TypedExpr, filter: Builtin, args: Vec<Expression>, ty: Ty) -> LoweredCall {
    let call = subject.expr.call(filter, args.iter().cloned());
    Some((args, TypedExpr::new(call, ty)))
}

impl TemplateLowering<'_, '_> {
    /// An item of the list `subject`, or the item's field that the literal `path` names.
    pub(super) fn item_field(&mut self, subject: &TypedExpr, path: Option<&TypedExpr>) -> Option<TypedExpr> {
        let ty = self.require_present(subject)?;
        let Some(item) = self.checker.item_type(&ty) else {
            self.mismatch(subject, &[ArgKind::LIST]);
            return None;
        };
        let at = path.unwrap_or(subject).at.clone();
        let mut value = TypedExpr { at: at.clone(), ..TypedExpr::new(placeholder_item(), item) };
        // A step through none gives none, so a path needs no check on the way.
        let mut may_be_none = false;
        for name in path.and_then(TypedExpr::literal).into_iter().flat_map(|path| path.split('.')) {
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
        Some(if may_be_none { TypedExpr { ty: value.ty.optional(), ..value } } else { value })
    }

    /// Takes the first argument as a name. It must be a literal, so that the checker knows what is called.
    fn take_name_argument(&mut self, args: &mut TypedArgs) -> Option<TypedExpr> {
        let (keyword, first) = args.remove(0);
        if let Some(keyword) = keyword {
            let message = format!("{} cannot name this argument", quoted(&keyword.text));
            self.error(Code::Arguments, &keyword.at, message, Some("give it by position".into()));
            return None;
        }
        self.check_argument(first, ArgKind::Field)
    }

    /// Applies the filter or test that the first argument names to `item`. That function leads the result.
    fn apply_named(&mut self, is_test: bool, item: &TypedExpr, mut args: TypedArgs) -> LoweredCall {
        let literal = self.take_name_argument(&mut args)?;
        let name = Name { text: literal.literal()?.to_owned(), at: literal.at.clone() };
        let filter = self.find_signature(is_test, &name)?;
        if self.is_jinja2() && name.text == "undefined" {
            let help = "turn it around, with `defined`";
            self.error(Code::Unsupported, &name.at, "`undefined` cannot be named here", Some(help.into()));
        }
        let (args, result) = self.apply(filter, item, &name, args, &literal.at)?;
        Some(([vec![Expression::Function(self.builtin_for(filter.builtin, item))], args].concat(), result))
    }

    pub(super) fn map_filter(&mut self, subject: &TypedExpr, name: &Name, args: TypedArgs) -> LoweredCall {
        let keyword = |wanted: &str| {
            args.iter().find(|(keyword, _)| keyword.as_ref().is_some_and(|keyword| keyword.text == wanted))
        };
        let fallback = keyword("default").cloned();
        match (keyword("attribute").cloned(), args.first()) {
            (Some((_, path)), _) if args.len() == 1 + usize::from(fallback.is_some()) => {
                let path = self.check_argument(path, ArgKind::Field)?;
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
                let help = "write `map(attribute='field')` or `map('filter')`";
                self.error(Code::Arguments, &name.at, "`map` cannot take these arguments", Some(help.into()));
                None
            }
        }
    }

    /// Checks `select`, `reject`, `selectattr` or `rejectattr`. The last two take a field first.
    pub(super) fn select_filter(
        &mut self,
        filter: Builtin,
        subject: &TypedExpr,
        name: &Name,
        mut args: TypedArgs,
    ) -> LoweredCall {
        let by_field = matches!(filter, Builtin::Selectattr | Builtin::Rejectattr);
        if by_field && args.is_empty() {
            let message = format!("`{}` lacks the name of a field", name.text);
            self.error(Code::Arguments, &name.at, message, None);
            return None;
        }
        let path = if by_field { Some(self.take_name_argument(&mut args)?) } else { None };
        let tested = self.item_field(subject, path.as_ref())?;
        let (call, verdict) =
            if args.is_empty() { (Vec::new(), tested) } else { self.apply_named(true, &tested, args)? };
        let item = self.item_field(subject, None)?.ty;
        let facts = verdict.facts_if(matches!(filter, Builtin::Select | Builtin::Selectattr));
        let item = match path.as_ref().and_then(TypedExpr::literal) {
            Some(field) => self.with_field_narrowed(item, field, &facts),
            None => self.assuming(&facts, |this| this.scope.narrow(&placeholder_item(), item)),
        };
        let path = path.map_or(Expression::NONE, |path| path.expr);
        lowered(subject, filter, [vec![path], call].concat(), Ty::list(item))
    }

    /// The item type after `selectattr`, with `field` marked as present if `facts` show that it is.
    fn with_field_narrowed(&self, item: Ty, field: &str, facts: &[NarrowingFact]) -> Ty {
        match item {
            Ty::Record(name, taint, present) if facts.iter().any(|fact| fact.expr == placeholder_item()) => {
                Ty::Record(name, taint, present.iter().cloned().chain([field.to_owned()]).collect())
            }
            other => other,
        }
    }

    /// Checks `'…' % value` or `'…' % (a, b)`.
    pub(super) fn percent_format(&mut self, format: &Expr, args: &Expr) -> TypedExpr {
        let subject = self.expression(format);
        let name = Name { text: "%".to_owned(), at: format.at.clone() };
        let args = if let ExprKind::Tuple(items) = &args.kind {
            items.as_slice()
        } else {
            std::slice::from_ref(args)
        };
        let args = args.iter().map(|arg| (None, self.expression(arg))).collect();
        self.format_filter(&subject, &name, args).map_or_else(TypedExpr::unknown, |(_, result)| result)
    }

    pub(super) fn format_filter(&mut self, subject: &TypedExpr, name: &Name, args: TypedArgs) -> LoweredCall {
        let format = self.check_argument(subject.clone(), ArgKind::Field)?;
        let wanted = format_conversions(format.literal()?);
        let wanted = wanted.map_err(|cause| self.error(Code::InvalidValue, &subject.at, cause, None)).ok()?;
        if wanted.len() != args.len() || args.iter().any(|(keyword, _)| keyword.is_some()) {
            let message = format!("this format takes {} arguments, by position", wanted.len());
            self.error(Code::Arguments, &name.at, message, None);
            return None;
        }
        let mut operands = Vec::new();
        let mut taint = Taint::default();
        for ((_, arg), conversion) in args.into_iter().zip(wanted) {
            let kind = match conversion {
                's' => ArgKind::Scalar,
                'd' | 'i' | 'x' | 'X' | 'o' => ArgKind::Int,
                _ => ArgKind::Number,
            };
            let arg = if conversion == 's' { self.as_printed(arg) } else { arg };
            let arg = self.check_argument(arg, kind)?;
            taint = taint.join(&arg.ty.scalar_taint());
            operands.push(arg.expr);
        }
        lowered(subject, Builtin::Format, operands, Ty::String(taint))
    }
}
