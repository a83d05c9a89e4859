//! Turns the author's templates and expressions into one template of the plan.

use std::ops::Range;
use std::rc::Rc;

use super::Checker;
use super::expr::Typed;
use super::scope::{Fact, Local, Scope};
use super::taint::Taint;
use crate::compiler::diagnostic::{Code, FileId, Problem, Span};
use crate::compiler::limits::TEMPLATE_DEPTH;
use crate::compiler::syntax::{Literal, Scalar, Text};
use crate::compiler::template::ast::{Expr, ExprKind};
use crate::compiler::template::{self, TemplateError};
use crate::plan::{Constant, EscapePolicy, Expression, Piece, Print, Statement, Step, Template, TemplateId};

pub(super) struct Lowering<'c, 'a> {
    pub checker: &'c mut Checker<'a>,
    pub scope: Scope,
    /// The text that ranges refer to.
    pub text: Text,
    pub draft: TemplateDraft,
    /// What the place of the text being added asks of its values.
    pub placement: &'static [Step],
    /// How many loops are around this place.
    pub loops: usize,
    /// Names from outside a loop that it has set again, which changes them only inside it.
    pub set_in_loops: Vec<Rc<Local>>,
    /// The includes being written out, outermost first.
    pub includes: Vec<Include>,
}

pub(super) struct Include {
    pub file: FileId,
    pub path: String,
    pub span: Span,
}

/// A template whose prints still wait for their treatment.
#[derive(Default)]
pub(super) struct TemplateDraft {
    /// While a block of statements is being lowered, its `body` holds that block alone.
    pub template: Template,
    /// Where each piece is written.
    pub spans: Vec<Span>,
    pub prints: Vec<Printed>,
    /// The author's text between the prints, for finding keys.
    pub fixed: Vec<String>,
    pub has_logic: bool,
    /// How many pieces come before its first value or statement.
    opening_pieces: usize,
    /// Some of it did not parse or load, and is missing.
    pub has_gaps: bool,
}

impl TemplateDraft {
    /// Whether it always gives the same text.
    pub fn is_fixed(&self) -> bool {
        self.prints.is_empty() && !self.has_logic
    }

    /// The text that it always starts with.
    pub fn opening(&self) -> String {
        self.sketch(self.opening_pieces, "")
    }

    /// Its text up to piece `end`, with `filler` for each value.
    pub fn sketch(&self, end: usize, filler: &str) -> String {
        let pieces = self.template.pieces.iter().take(end);
        pieces.map(|piece| if let Piece::Text(text) = piece { text.as_str() } else { filler }).collect()
    }
}

/// Text on its way into a prompt or a driver.
#[derive(Clone)]
pub(super) struct Printed {
    pub piece: usize,
    pub label: Taint,
    /// Its expression, if it is a number, whose label says nothing.
    pub number: Option<Expression>,
    pub source: String,
    pub span: Span,
    /// The includes that lead to it.
    pub includes: Vec<Span>,
}

/// A checked expression.
pub(super) struct Checked {
    pub value: Typed,
    pub span: Span,
    pub source: String,
    pub reads: Vec<String>,
}

impl Checked {
    pub fn printed(&self, label: Taint) -> Printed {
        Printed {
            piece: 0,
            label,
            number: None,
            source: self.source.clone(),
            span: self.span,
            includes: Vec::new(),
        }
    }
}

impl<'c, 'a> Lowering<'c, 'a> {
    pub fn new(checker: &'c mut Checker<'a>, scope: &Scope, text: &Text) -> Self {
        Lowering {
            checker,
            scope: scope.clone(),
            text: text.clone(),
            draft: TemplateDraft { fixed: vec![String::new()], ..TemplateDraft::default() },
            placement: &[],
            loops: 0,
            set_in_loops: Vec::new(),
            includes: Vec::new(),
        }
    }

    pub fn span(&self, at: &Range<usize>) -> Span {
        self.text.span_of(at.clone())
    }

    /// The text at `at`, on one line and short enough for a message.
    pub fn source(&self, at: &Range<usize>) -> String {
        let words = self.text.as_str().get(at.clone()).unwrap_or_default().split_whitespace();
        words
            .flat_map(|word| word.chars().chain([' ']))
            .take(Print::SOURCE_CHARS)
            .collect::<String>()
            .trim_end()
            .to_owned()
    }

    pub fn error(&mut self, code: Code, at: &Range<usize>, message: impl Into<String>, help: Option<String>) {
        let problem = Problem { help, ..Problem::new(code, self.span(at), message) };
        self.checker.report(problem);
    }

    pub fn report_mistakes(&mut self, mistakes: &[TemplateError]) {
        self.draft.has_gaps |= !mistakes.is_empty();
        for TemplateError { code, at, message, help } in mistakes {
            self.error(*code, at, message, help.clone());
        }
    }

    pub fn read(&mut self, name: &str) {
        if !self.draft.template.reads.iter().any(|read| read == name) {
            self.draft.template.reads.push(name.to_owned());
        }
    }

    /// Runs `check` where `facts` hold.
    pub fn assuming<T>(&mut self, facts: &[Fact], check: impl FnOnce(&mut Self) -> T) -> T {
        let known = self.scope.facts.len();
        self.scope.facts.extend_from_slice(facts);
        let result = check(self);
        self.scope.facts.truncate(known);
        result
    }

    /// Adds text that stands for the whole of what is being lowered: a file, or the edge of a frame.
    pub fn push_text(&mut self, text: &str) {
        self.push_text_at(text, self.text.span());
    }

    /// Adds the author's text as it is.
    pub fn push_text_at(&mut self, text: &str, at: Span) {
        if !text.is_empty() {
            self.draft.opening_pieces += usize::from(self.draft.is_fixed());
            self.push_piece(Statement::Text, Piece::Text(text.to_owned()), at);
            if let Some(fixed) = self.draft.fixed.last_mut() {
                fixed.push_str(text);
            }
        }
    }

    /// Adds a piece, and the statement that `emit` makes of its index.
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

    /// Runs `lower`, and takes the statements that it adds for the body of a branch or a loop.
    pub fn block<T>(&mut self, lower: impl FnOnce(&mut Self) -> T) -> (T, Vec<Statement>) {
        self.draft.has_logic = true;
        let outer = std::mem::take(&mut self.draft.template.body);
        let result = lower(self);
        (result, std::mem::replace(&mut self.draft.template.body, outer))
    }
}

/// The bytes that the plan repeats for each print.
fn weight(escape_policy: &EscapePolicy) -> usize {
    let step = |step: &Step| match step {
        Step::Replace { from, to } => size_of::<Step>() + from.len() + to.len(),
        _ => size_of::<Step>(),
    };
    escape_policy.waiver.as_ref().map_or(0, String::len) + escape_policy.rules.iter().map(step).sum::<usize>()
}

impl Checker<'_> {
    /// Checks a template on its own.
    pub(super) fn draft(&mut self, text: &Text, scope: &Scope) -> TemplateDraft {
        let mut lowering = Lowering::new(self, scope, text);
        lowering.push_template(text, &[]);
        lowering.draft
    }

    /// Adds a draft to the plan, with each print treated as `treat` says.
    pub(super) fn finish(
        &mut self,
        mut draft: TemplateDraft,
        at: Span,
        mut treat: impl FnMut(&mut Self, &Printed) -> EscapePolicy,
    ) -> TemplateId {
        for printed in &draft.prints {
            if let Some(Piece::Print(print)) = draft.template.pieces.get_mut(printed.piece) {
                print.escape_policy = treat(self, printed);
                if !self.may_expand(at, 0, weight(&print.escape_policy) + 1) {
                    break;
                }
            }
        }
        if draft.template.is_too_deep() {
            let message =
                format!("statements and expressions together nest deeper than the limit of {TEMPLATE_DEPTH}");
            self.error(Code::Limit, at, message);
        }
        self.add_template(draft.template, draft.spans)
    }

    /// Checks an expression. A KDL value that is not a string stands for itself.
    pub(super) fn expression(&mut self, written: &Scalar, scope: &Scope) -> Checked {
        let constant = match &written.value {
            Literal::String(text) => return self.expression_in(text, scope),
            Literal::Int(number) => Constant::Int(*number),
            Literal::Float(number) if number.is_finite() => Constant::Float(*number),
            Literal::Bool(flag) => Constant::Bool(*flag),
            Literal::Null => Constant::None,
            Literal::Float(_) => {
                self.error(Code::InvalidValue, written.span, "this number is not finite");
                Constant::Int(0)
            }
        };
        // Conversation states name a frozen block by the source of its params, so the brackets must stay.
        let source = match &written.value {
            Literal::Int(number) => format!("({number})"),
            Literal::Float(number) => format!("({number:?})"),
            Literal::Bool(flag) => flag.to_string(),
            _ => "none".to_owned(),
        };
        Checked { source, value: Typed::constant(constant, 0..0), span: written.span, reads: Vec::new() }
    }

    pub(super) fn expression_in(&mut self, text: &Text, scope: &Scope) -> Checked {
        // An expression is all code, which costs far more than text does.
        self.may_expand(text.span(), 0, 32 * text.as_str().len() + 1);
        let mut lowering = Lowering::new(self, scope, text);
        let (mut tree, mistakes) = template::expression(text.as_str());
        lowering.report_mistakes(&mistakes);
        if mistakes.iter().any(|mistake| mistake.code == Code::Limit) {
            tree = Expr { kind: ExprKind::Invalid, at: tree.at };
        }
        let value = lowering.expression(&tree);
        let (span, source) = (lowering.span(&tree.at), lowering.source(&tree.at));
        Checked { value, span, source, reads: lowering.draft.template.reads }
    }

    /// Adds an expression to the plan, as a template that puts out its value.
    pub(super) fn add_expression(&mut self, checked: &Checked, escape_policy: EscapePolicy) -> TemplateId {
        let print = Print { source: checked.source.clone(), escape_policy, ..Print::default() };
        let template = Template {
            body: vec![Statement::Print(0, checked.value.expr.clone())],
            pieces: vec![Piece::Print(print)],
            reads: checked.reads.clone(),
            ..Template::default()
        };
        let draft = TemplateDraft {
            template,
            spans: vec![checked.span],
            has_logic: true,
            ..TemplateDraft::default()
        };
        self.finish(draft, checked.span, |_, _| EscapePolicy::default())
    }

    /// Adds a `when` to the plan, and what it shows to `scope`.
    pub(super) fn condition(&mut self, written: &Scalar, scope: &mut Scope) -> TemplateId {
        let mut checked = self.expression(written, scope);
        checked.value.expr = checked.value.lenient();
        scope.facts.extend(checked.value.facts_if(true));
        self.add_expression(&checked, EscapePolicy::default())
    }
}
