//! Prints a plan's templates in template syntax.

use super::scope::SlotScope;
use crate::plan::{
    EscapePolicy, EscapeStep, Expression, LocalId, Piece, Print, Statement, Template, TemplateId, serde_name,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::tooling::report) enum Notation {
    /// Each printed expression in the author's own spelling.
    AsWritten,
    /// A canonical spelling, with each param replaced by its argument.
    Normalized,
    /// The canonical spelling, followed by each print's escaping.
    WithEscaping,
    /// A spelling for comparisons, which hides layout and local names and shows all else.
    Exact,
}

pub(super) struct TemplatePrinter<'s, 'a> {
    pub scope: &'s SlotScope<'a>,
    pub template: &'a Template,
    pub notation: Notation,
}

impl SlotScope<'_> {
    pub fn text(&self, id: TemplateId, notation: Notation) -> String {
        let Some(template) = self.plan.templates.get(id.0) else { return String::new() };
        TemplatePrinter { scope: self, template, notation }.block(&template.body)
    }

    pub fn expression(&self, id: TemplateId, notation: Notation) -> String {
        let Some(template) = self.plan.templates.get(id.0) else { return String::new() };
        let printer = TemplatePrinter { scope: self, template, notation };
        template.prints().map(|(print, value)| printer.printed_value(print, value)).collect()
    }
}

impl TemplatePrinter<'_, '_> {
    pub fn read_name(&self, name: &str) -> String {
        match (self.notation, self.template.slot_names.get(name)) {
            (Notation::Exact, _) => self.scope.stable_name(name).to_owned(),
            (Notation::AsWritten, Some(written)) => written.clone(),
            _ => self.scope.display_name(name).unwrap_or_else(|| name.to_owned()),
        }
    }

    pub fn local_name(&self, LocalId(index): LocalId) -> String {
        match self.template.locals.get(index) {
            Some(name) if self.notation != Notation::Exact => name.clone(),
            _ => format!("_t{}", index + 1),
        }
    }

    pub fn block(&self, statements: &[Statement]) -> String {
        statements.iter().map(|statement| self.statement(statement)).collect()
    }

    fn statement(&self, statement: &Statement) -> String {
        let names = |targets: &[LocalId]| {
            targets.iter().map(|id| self.local_name(*id)).collect::<Vec<_>>().join(", ")
        };
        let else_block = |body| match self.block(body) {
            text if text.is_empty() => text,
            text => format!("{{% else %}}{text}"),
        };
        let pieces = &self.template.pieces;
        match statement {
            Statement::Text(index) if let Some(Piece::Text(text)) = pieces.get(*index) => match self.notation
            {
                // Text from a `raw` block must not compare equal to the tag that it spells.
                Notation::Exact => text.replace('{', "{'"),
                _ => text.clone(),
            },
            Statement::Print(index, value) if let Some(Piece::Print(print)) = pieces.get(*index) => {
                format!("{{{{ {} }}}}", self.printed_value(print, value))
            }
            // Only a damaged plan lacks the piece.
            Statement::Text(_) | Statement::Print(..) => String::new(),
            Statement::If { branches, otherwise } => {
                let keywords = ["if"].into_iter().chain(std::iter::repeat("elif"));
                let branches = keywords.zip(branches).map(|(keyword, branch)| {
                    let condition = self.expression(&branch.condition);
                    format!("{{% {keyword} {condition} %}}{}", self.block(&branch.body))
                });
                format!("{}{}{{% endif %}}", branches.collect::<String>(), else_block(otherwise))
            }
            Statement::For(each) => {
                let filter: String =
                    each.filter.iter().map(|filter| format!(" if {}", self.operand(filter))).collect();
                let head = format!("{} in {}{filter}", names(&each.targets), self.operand(&each.items));
                let body = self.block(&each.body) + &else_block(&each.otherwise);
                format!("{{% for {head} %}}{body}{{% endfor %}}")
            }
            Statement::Set(targets, value) => match (names(targets), self.expression(value)) {
                // The compiler adds `set x = x` to carry a name out of a branch.
                (target, value) if target == value => String::new(),
                (target, value) => format!("{{% set {target} = {value} %}}"),
            },
            Statement::Break => "{% break %}".to_owned(),
            Statement::Continue => "{% continue %}".to_owned(),
        }
    }

    fn printed_value(&self, print: &Print, value: &Expression) -> String {
        match self.notation {
            Notation::AsWritten if print.has_whole_source() => print.source.clone(),
            Notation::AsWritten | Notation::Normalized => self.in_form(value, print.form),
            Notation::WithEscaping | Notation::Exact => {
                with_escaping(self.in_form(value, print.form), &print.escape_policy, &print.placement)
            }
        }
    }
}

/// Appends each escaping step to `text`, as in `title → line → guard`.
pub(in crate::tooling::report) fn with_escaping(
    text: String,
    policy: &EscapePolicy,
    placement: &[EscapeStep],
) -> String {
    let rules = policy.rules.iter().chain(placement).map(rule_name);
    let steps = rules.chain(policy.is_guarded().then(|| "guard".to_owned()));
    steps.fold(text, |all, step| format!("{all} → {step}"))
}

pub(in crate::tooling::report) fn rule_name(step: &EscapeStep) -> String {
    match step {
        EscapeStep::Replace { from, to } => format!("replace {from:?} {to:?}"),
        _ => serde_name(step),
    }
}
