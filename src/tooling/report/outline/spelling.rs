//! A plan's templates as text.

use super::printer::Printer;
use super::rule_name;
use super::scope::Scope;
use crate::plan::{Expression, LocalId, Piece, Print, Statement, Template, TemplateId};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::tooling::report) enum Spelling {
    /// Printed expressions as the author wrote them.
    Plain,
    /// One way to write each expression, with each param as what it was given.
    Normal,
    /// The same, with each print's escaping.
    Detailed,
    /// For comparing: layout and local names do not show, and all else does.
    Exact,
}

/// Spells one template.
struct Speller<'s, 'a> {
    scope: &'s Scope<'a>,
    template: &'a Template,
    spelling: Spelling,
}

impl Scope<'_> {
    pub fn text(&self, id: TemplateId, spelling: Spelling) -> String {
        let Some(template) = self.plan.templates.get(id.0) else { return String::new() };
        Speller { scope: self, template, spelling }.block(&template.body)
    }

    pub fn expression(&self, id: TemplateId, spelling: Spelling) -> String {
        let Some(template) = self.plan.templates.get(id.0) else { return String::new() };
        let speller = Speller { scope: self, template, spelling };
        template.prints().map(|(print, value)| speller.print(print, value)).collect()
    }

    /// One expression of a template, spelt [`Spelling::Exact`].
    pub(super) fn exact(&self, template: &Template, value: &Expression) -> String {
        Speller { scope: self, template, spelling: Spelling::Exact }
            .with_printer(|printer| printer.expression(value))
    }
}

impl Speller<'_, '_> {
    fn with_printer(&self, print: impl FnOnce(&Printer<'_>) -> String) -> String {
        let read = |name: &str| match (self.spelling, self.template.slot_names.get(name)) {
            (Spelling::Exact, _) => self.scope.stable_name(name).to_owned(),
            (Spelling::Plain, Some(written)) => written.clone(),
            _ => self.scope.meaning(name).unwrap_or_else(|| name.to_owned()),
        };
        let local = |LocalId(index)| match self.template.locals.get(index) {
            Some(name) if self.spelling != Spelling::Exact => name.clone(),
            _ => format!("_t{}", index + 1),
        };
        print(&Printer { read: &read, local: &local, is_exact: self.spelling == Spelling::Exact })
    }

    fn block(&self, statements: &[Statement]) -> String {
        statements
            .iter()
            .map(|statement| self.with_printer(|printer| self.statement(statement, printer)))
            .collect()
    }

    fn statement(&self, statement: &Statement, printer: &Printer<'_>) -> String {
        let names =
            |targets: &[LocalId]| targets.iter().copied().map(printer.local).collect::<Vec<_>>().join(", ");
        let else_block = |body| match self.block(body) {
            text if text.is_empty() => text,
            text => format!("{{% else %}}{text}"),
        };
        match statement {
            Statement::Text(piece) | Statement::Print(piece, _) => match self.template.pieces.get(*piece) {
                Some(Piece::Text(text)) => text.clone(),
                Some(Piece::Print(print)) => statement
                    .expressions()
                    .iter()
                    .map(|value| format!("{{{{ {} }}}}", self.print(print, value)))
                    .collect(),
                None => String::new(),
            },
            Statement::If { branches, otherwise } => {
                let keywords = ["if"].into_iter().chain(std::iter::repeat("elif"));
                let branches = keywords.zip(branches).map(|(keyword, branch)| {
                    format!(
                        "{{% {keyword} {} %}}{}",
                        printer.expression(&branch.condition),
                        self.block(&branch.body)
                    )
                });
                format!("{}{}{{% endif %}}", branches.collect::<String>(), else_block(otherwise))
            }
            Statement::For(each) => {
                let filter: String =
                    each.filter.iter().map(|filter| format!(" if {}", printer.operand(filter))).collect();
                let head = format!("{} in {}{filter}", names(&each.targets), printer.operand(&each.items));
                format!(
                    "{{% for {head} %}}{}{}{{% endfor %}}",
                    self.block(&each.body),
                    else_block(&each.otherwise)
                )
            }
            Statement::Set(targets, value) => match (names(targets), printer.expression(value)) {
                // The compiler adds these, to carry a name out of a branch.
                (target, value) if target == value => String::new(),
                (target, value) => format!("{{% set {target} = {value} %}}"),
            },
            Statement::Break => "{% break %}".to_owned(),
            Statement::Continue => "{% continue %}".to_owned(),
        }
    }

    fn print(&self, print: &Print, value: &Expression) -> String {
        let expression = match self.spelling {
            Spelling::Plain if print.has_whole_source() => return print.source.clone(),
            Spelling::Plain | Spelling::Normal => {
                return self.with_printer(|printer| printer.in_form(value, print.form));
            }
            Spelling::Detailed | Spelling::Exact => {
                self.with_printer(|printer| printer.in_form(value, print.form))
            }
        };
        let rules = print.escape_policy.rules.iter().chain(&print.placement).map(rule_name);
        let steps = rules.chain(print.escape_policy.is_guarded().then(|| "guard".to_owned()));
        steps.fold(expression, |all, step| format!("{all} → {step}"))
    }
}
