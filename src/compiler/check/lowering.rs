//! Lowers the author's templates and expressions to templates of the plan.

use std::ops::Range;
use std::rc::Rc;

use super::Checker;
use super::expr::{Jinja2Names, TypedExpr};
use super::includes::{Inheritance, OpenInclude};
use super::scope::{LocalBinding, NarrowingFact, Scope};
use super::taint::Taint;
use super::ty::Ty;
use crate::compiler::diagnostic::{Code, RawDiagnostic, Severity, Span};
use crate::compiler::limits::TEMPLATE_DEPTH;
use crate::compiler::syntax::{Literal, Scalar, Text};
use crate::compiler::template::ast::ExprKind;
use crate::compiler::template::{self, Syntax, TemplateError};
use crate::plan::{
    Constant, Dialect, EscapePolicy, EscapeStep, Expression, Piece, Print, Statement, Template, TemplateId,
};
use crate::runtime::suggest::Help;

/// The state of checking and lowering one template.
pub(super) struct TemplateLowering<'c, 'a> {
    pub checker: &'c mut Checker<'a>,
    pub scope: Scope,
    /// The text that ranges refer to.
    pub text: Text,
    pub draft: TemplateDraft,
    /// The escaping steps that the current position needs, as inside an XML attribute.
    pub placement: &'static [EscapeStep],
    pub syntax: Syntax,
    /// The folder that paths start from, if that is not the folder of the file that they are in.
    pub include_root: Option<String>,
    pub jinja2_names: Jinja2Names,
    /// The item type of each enclosing loop, outermost first.
    pub loop_items: Vec<Ty>,
    /// Outer names that a `set` inside a loop has shadowed. The new value ends with the iteration.
    pub set_in_loops: Vec<Rc<LocalBinding>>,
    /// The includes being inlined, outermost first.
    pub includes: Vec<OpenInclude>,
    pub inheritance: Inheritance,
}

/// A template whose prints have no escape policy yet.
#[derive(Default)]
pub(super) struct TemplateDraft {
    /// While a nested block is being lowered, `template.body` holds only that block.
    pub template: Template,
    /// The span of each piece.
    pub spans: Vec<Span>,
    pub prints: Vec<PrintSite>,
    /// The author's text between the prints, which is searched for delimiter keys.
    pub fixed: Vec<String>,
    pub has_logic: bool,
    /// The number of pieces before the first print or statement.
    opening_pieces: usize,
    /// Whether a part is missing because it failed to parse or load.
    pub has_gaps: bool,
}

impl TemplateDraft {
    /// Whether the template always renders the same text.
    pub fn is_fixed(&self) -> bool {
        self.prints.is_empty() && !self.has_logic
    }

    /// The fixed text that every render starts with.
    pub fn opening(&self) -> String {
        self.sketch(self.opening_pieces, "")
    }

    /// The text of the pieces before index `end`, with `filler` in place of each print.
    pub fn sketch(&self, end: usize, filler: &str) -> String {
        let pieces = self.template.pieces.iter().take(end);
        pieces.map(|piece| if let Piece::Text(text) = piece { text.as_str() } else { filler }).collect()
    }
}

/// A value that is printed into a prompt or a driver, with the context for trust checks.
pub(super) struct PrintSite {
    pub piece: usize,
    pub taint: Taint,
    /// The printed expression if it is a number, which carries no taint.
    pub number: Option<Expression>,
    pub source: String,
    pub span: Span,
    /// The includes that lead to this print.
    pub includes: Vec<Span>,
}

/// A type-checked expression that is a whole KDL value, such as a `when`.
pub(super) struct SettingExpr {
    pub value: TypedExpr,
    pub span: Span,
    pub source: String,
    pub reads: Vec<String>,
}

impl SettingExpr {
    /// An expression that the checker supplies for the bare name `name`.
    pub fn named(name: &str, value: TypedExpr, span: Span, reads: Vec<String>) -> Self {
        Self { value, span, source: name.to_owned(), reads }
    }

    pub fn printed(&self, taint: Taint) -> PrintSite {
        let source = self.source.clone();
        PrintSite { piece: 0, taint, number: None, source, span: self.span, includes: Vec::new() }
    }
}

impl<'c, 'a> TemplateLowering<'c, 'a> {
    pub fn new(checker: &'c mut Checker<'a>, scope: &Scope, text: &Text) -> Self {
        TemplateLowering {
            checker,
            scope: scope.clone(),
            text: text.clone(),
            draft: TemplateDraft { fixed: vec![String::new()], ..TemplateDraft::default() },
            placement: &[],
            syntax: Syntax::PROMPTPLAN,
            include_root: None,
            jinja2_names: Jinja2Names::default(),
            loop_items: Vec::new(),
            inheritance: Inheritance::default(),
            set_in_loops: Vec::new(),
            includes: Vec::new(),
        }
    }

    pub fn is_jinja2(&self) -> bool {
        self.syntax.dialect == Dialect::Jinja2
    }

    pub fn span(&self, at: &Range<usize>) -> Span {
        self.text.span_of(at.clone())
    }

    /// The text at `at`, on one line and short enough for a message.
    pub fn snippet(&self, at: &Range<usize>) -> String {
        let text = self.text.as_str().get(at.clone());
        debug_assert!(text.is_some() || self.draft.has_gaps, "only error recovery can misplace a range");
        let chars = text.unwrap_or_default().split_whitespace().flat_map(|word| word.chars().chain([' ']));
        chars.take(Print::SOURCE_CHARS).collect::<String>().trim_end().to_owned()
    }

    pub fn error(&mut self, code: Code, at: &Range<usize>, message: impl Into<String>, help: Option<Help>) {
        let diagnostic = RawDiagnostic { help, ..RawDiagnostic::new(code, self.span(at), message) };
        self.checker.report(diagnostic);
    }

    pub fn report_syntax_errors(&mut self, errors: &[TemplateError]) {
        self.draft.has_gaps |= errors.iter().any(|error| error.code.severity() == Severity::Error);
        for TemplateError { code, at, message, help } in errors {
            self.error(*code, at, message, help.clone());
        }
    }

    pub fn add_read(&mut self, name: &str) {
        if !self.draft.template.reads.iter().any(|read| read == name) {
            self.draft.template.reads.push(name.to_owned());
        }
    }

    /// Runs `check` with the extra narrowing `facts` in scope.
    pub fn assuming<T>(&mut self, facts: &[NarrowingFact], check: impl FnOnce(&mut Self) -> T) -> T {
        let known = self.scope.facts.len();
        self.scope.facts.extend_from_slice(facts);
        let result = check(self);
        self.scope.facts.truncate(known);
        result
    }

    /// Adds text that has no span of its own, such as a plain file or a frame's delimiter.
    pub fn push_text(&mut self, text: &str) {
        self.push_text_at(text, self.text.span());
    }

    /// Adds the author's text verbatim.
    pub fn push_text_at(&mut self, text: &str, at: Span) {
        if !text.is_empty() {
            self.draft.opening_pieces += usize::from(self.draft.is_fixed());
            self.push_piece(Statement::Text, Piece::Text(text.to_owned()), at);
            if let Some(fixed) = self.draft.fixed.last_mut() {
                fixed.push_str(text);
            }
        }
    }

    /// Adds a piece, and the statement that `emit` builds from the piece's index.
    pub fn push_piece(&mut self, emit: impl FnOnce(usize) -> Statement, piece: Piece, at: Span) {
        let Template { body, pieces, .. } = &mut self.draft.template;
        body.push(emit(pieces.len()));
        pieces.push(piece);
        self.draft.spans.push(at);
    }

    pub fn push_statement(&mut self, statement: Statement) {
        self.draft.has_logic = true;
        self.draft.template.body.push(statement);
    }

    /// Runs `lower`, and returns the statements that it adds as the body of a branch or a loop.
    pub fn lower_block<T>(&mut self, lower: impl FnOnce(&mut Self) -> T) -> (T, Vec<Statement>) {
        self.draft.has_logic = true;
        let outer = std::mem::take(&mut self.draft.template.body);
        let result = lower(self);
        (result, std::mem::replace(&mut self.draft.template.body, outer))
    }
}

/// The bytes that the plan repeats for each print.
fn policy_bytes(escape_policy: &EscapePolicy) -> usize {
    let step = |step: &EscapeStep| match step {
        EscapeStep::Replace { from, to } => size_of::<EscapeStep>() + from.len() + to.len(),
        _ => size_of::<EscapeStep>(),
    };
    escape_policy.waiver.as_ref().map_or(0, String::len) + escape_policy.rules.iter().map(step).sum::<usize>()
}

impl Checker<'_> {
    pub(super) fn lower_template(&mut self, text: &Text, scope: &Scope) -> TemplateDraft {
        let mut lowering = TemplateLowering::new(self, scope, text);
        lowering.push_template(text, &[]);
        lowering.draft
    }

    /// Adds a draft to the plan. `policy_of` chooses each print's escape policy.
    pub(super) fn finish_template(
        &mut self,
        mut draft: TemplateDraft,
        at: Span,
        mut policy_of: impl FnMut(&mut Self, &PrintSite) -> EscapePolicy,
    ) -> TemplateId {
        for printed in &draft.prints {
            if let Some(Piece::Print(print)) = draft.template.pieces.get_mut(printed.piece) {
                print.escape_policy = policy_of(self, printed);
                if !self.try_expand(at, 0, policy_bytes(&print.escape_policy) + 1) {
                    break;
                }
            }
        }
        if !draft.prints.is_empty() {
            self.mark_steered_prints(&mut draft.template);
        }
        if draft.template.is_too_deep() {
            let message =
                format!("statements and expressions together nest deeper than the limit of {TEMPLATE_DEPTH}");
            self.error(Code::Limit, at, message);
        }
        self.add_template(draft.template, draft.spans)
    }

    /// Checks a KDL value as an expression. Any value but a string is a constant.
    pub(super) fn check_expr(&mut self, written: &Scalar, scope: &Scope) -> SettingExpr {
        // Conversation states name a frozen block by the source of its params, so the brackets must stay.
        let (constant, source) = match &written.value {
            Literal::String(text) => return self.check_expr_text(text, scope),
            Literal::Int(number) => (Constant::Int(*number), format!("({number})")),
            Literal::Float(number) if number.is_finite() => {
                (Constant::Float(*number), format!("({number:?})"))
            }
            Literal::Bool(flag) => (Constant::Bool(*flag), flag.to_string()),
            Literal::Null => (Constant::None, "none".to_owned()),
            Literal::Float(number) => {
                self.error(Code::InvalidValue, written.span, "this number is not finite");
                (Constant::Int(0), format!("({number:?})"))
            }
        };
        let value = TypedExpr::constant(constant, 0..0);
        SettingExpr { value, span: written.span, source, reads: Vec::new() }
    }

    pub(super) fn check_expr_text(&mut self, text: &Text, scope: &Scope) -> SettingExpr {
        // An expression is all code, which costs far more per byte than text does.
        self.try_expand(text.span(), 0, 32 * text.as_str().len() + 1);
        let mut lowering = TemplateLowering::new(self, scope, text);
        let (mut tree, errors) = template::expression(text.as_str());
        lowering.report_syntax_errors(&errors);
        if errors.iter().any(|error| error.code == Code::Limit) {
            tree.kind = ExprKind::Invalid;
        }
        let value = lowering.expression(&tree);
        let span = lowering.span(&tree.at);
        SettingExpr { value, span, source: lowering.snippet(&tree.at), reads: lowering.draft.template.reads }
    }

    /// Adds an expression to the plan, as a template with a single print.
    pub(super) fn add_expression(&mut self, checked: &SettingExpr, policy: EscapePolicy) -> TemplateId {
        let print = Print { source: checked.source.clone(), escape_policy: policy, ..Print::default() };
        let template = Template {
            body: vec![Statement::Print(0, checked.value.expr.clone())],
            pieces: vec![Piece::Print(print)],
            reads: checked.reads.clone(),
            ..Template::default()
        };
        let draft = TemplateDraft { template, spans: vec![checked.span], ..TemplateDraft::default() };
        self.finish_template(draft, checked.span, |_, _| EscapePolicy::default())
    }

    /// Adds a `when` to the plan, and narrows `scope` by the facts that hold when it is true.
    pub(super) fn add_condition(&mut self, written: &Scalar, scope: &mut Scope) -> TemplateId {
        let mut checked = self.check_expr(written, scope);
        checked.value.expr = checked.value.lenient();
        scope.facts.extend(checked.value.facts_if(true));
        self.add_expression(&checked, EscapePolicy::default())
    }
}
