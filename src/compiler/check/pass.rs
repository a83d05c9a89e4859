//! One pass over a value or a prompt: its mode, its state, and its additions to the plan.

use super::Checker;
use super::cache_marks::CacheMarks;
use super::debug_info::PieceSpans;
use super::held_text::HeldText;
use super::tools::OfferedTools;
use crate::compiler::diagnostic::{Code, RawDiagnostic, Span};
use crate::compiler::limits::{EXPANSIONS, NESTING};
use crate::compiler::syntax::settings::{ABOUT, REASON};
use crate::compiler::syntax::{Element, ElementKind, Literal, Scalar, Text};
use crate::plan::{Level, Node, NodeId, Template, TemplateId};
use crate::runtime::suggest;
use crate::runtime::wording::quoted;

/// The effects that a pass has, from most to fewest.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum PassMode {
    /// Reports problems, adds to the plan, and computes the digest behind a source's fingerprint.
    #[default]
    EmitAndDigest,
    /// Leaves the costly parts out of the digest, for a prompt that no source asks.
    Emit,
    /// Only reports problems, for an unused declaration.
    ReportOnly,
    /// Only collects reads and levels. Another pass reports the problems.
    DryRun,
    /// A dry run that skips messages and histories, which hold no tools.
    FindTools,
}

impl PassMode {
    pub fn reports(self) -> bool {
        self.emits() || self == Self::ReportOnly
    }

    pub fn emits(self) -> bool {
        matches!(self, Self::EmitAndDigest | Self::Emit)
    }
}

#[derive(Default)]
pub(super) struct CheckPass {
    pub mode: PassMode,
    /// Every read of a declared value or of the clock, in order.
    pub reads: Vec<ValueRead>,
    /// The warnings that the enclosing declarations `allow`.
    pub allowed: Vec<Code>,
    /// The least trusted level of the text printed so far.
    pub lowest: Level,
    pub held: HeldText,
    /// A hash of everything that defines the source or the prompt.
    pub digest: blake3::Hasher,
    pub marks: CacheMarks,
    pub offers: OfferedTools,
    pub messages: usize,
    /// The name in the prompt's `summarize`.
    pub summarize: Option<Text>,
    /// The piece spans of the templates whose node has not been added yet.
    pub pieces: PieceSpans,
}

impl CheckPass {
    pub fn hash(&mut self, value: &impl serde::Serialize) {
        if self.mode == PassMode::EmitAndDigest {
            self.digest.update(&serde_json::to_vec(value).unwrap_or_default());
        }
    }

    /// Marks the reads from index `start` on as unable to invalidate the prompt's cached prefix.
    pub fn clear_volatility_from(&mut self, start: usize) {
        self.reads.iter_mut().skip(start).for_each(|read| read.volatile = None);
    }
}

#[derive(Clone)]
pub(super) struct ValueRead {
    pub name: String,
    pub span: Span,
    /// The reason that the value changes with each request, unless `allow volatile-prefix` covers this read.
    pub volatile: Option<String>,
}

impl<'a> Checker<'a> {
    /// Runs `check` in a new pass, and returns the finished pass too.
    pub(super) fn run_pass<T>(
        &mut self,
        mode: PassMode,
        check: impl FnOnce(&mut Self) -> T,
    ) -> (T, CheckPass) {
        let outer = std::mem::replace(&mut self.pass, CheckPass { mode, ..CheckPass::default() });
        let result = check(self);
        (result, std::mem::replace(&mut self.pass, outer))
    }

    /// Runs `check` with the `allow`s of `element` in force, and adds the element to the digest.
    pub(super) fn in_declaration<T>(&mut self, element: &Element, check: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.pass.allowed.len();
        let allowed = self.allowances(element);
        self.pass.allowed.extend(allowed);
        if self.pass.mode == PassMode::EmitAndDigest {
            digest(element, &mut self.pass.digest);
        }
        let result = check(self);
        self.pass.allowed.truncate(outer);
        result
    }

    fn allowances(&mut self, element: &Element) -> Vec<Code> {
        let mut allowed = Vec::new();
        for allow in element.all(ElementKind::Allow) {
            let name = allow.name();
            match Code::warnings().find(|code| code.name() == name.as_str()) {
                Some(code) => allowed.push(code),
                None => {
                    let message =
                        format!("{} is not a warning, so it cannot be allowed", quoted(name.as_str()));
                    let help = suggest::help(name.as_str(), "warnings", Code::warnings().map(Code::name));
                    self.error_with_help(Code::InvalidValue, name.span(), message, help);
                }
            }
            self.required_reason(allow, allow.keyword.span(), "`allow`");
        }
        allowed
    }

    /// The `reason` that must stand beside `what`.
    pub(super) fn required_reason(&mut self, element: &Element, at: Span, what: &str) -> String {
        let reason = element.str(&REASON).unwrap_or_default().trim();
        if reason.is_empty() && !element.has_errors {
            let help = "add `reason=\"…\"` beside it, for whoever reviews this";
            self.error_with_help(Code::Missing, at, format!("{what} needs a reason"), help);
        }
        reason.to_owned()
    }

    /// Runs `check` for a source or a prompt named at `from`, unless that forms a cycle or is too deep.
    pub(super) fn with_cycle_check<T>(
        &mut self,
        element: &'a Element,
        from: Span,
        check: impl FnOnce(&mut Self) -> T,
    ) -> Option<T> {
        if let Some(start) = self.resolving.iter().position(|open| std::ptr::eq(*open, element)) {
            let chain = self.resolving.iter().skip(start).map(|open| open.name().as_str());
            self.diagnostics.push(cycle_error(chain, from));
            return None;
        }
        if self.resolving.len() > 2 * NESTING {
            self.diagnostics.push(chain_too_long_error(from));
            return None;
        }
        self.resolving.push(element);
        let result = check(self);
        self.resolving.pop();
        Some(result)
    }

    /// Charges `bytes` of text, or one use if 0, to the expansion limit. Returns whether the limits hold.
    /// Uses of blocks, groups and includes can multiply at each level.
    pub(super) fn try_expand(&mut self, at: Span, depth: usize, bytes: usize) -> bool {
        // A large text counts as many uses, so that the plan's size is bounded as well.
        const BYTES_PER_USE: usize = 2_048;
        if depth >= NESTING {
            self.error(Code::Limit, at, format!("this nests deeper than the limit of {NESTING}"));
            return false;
        }
        let before = self.expansions;
        self.expansions += if bytes == 0 { 1 } else { bytes / BYTES_PER_USE };
        if before <= EXPANSIONS && self.expansions > EXPANSIONS {
            let message =
                format!("written out, the project is past the limit of {EXPANSIONS} blocks and includes");
            self.diagnostics.push(RawDiagnostic::new(Code::Limit, at, message));
        }
        self.expansions <= EXPANSIONS
    }

    pub(super) fn add_template(&mut self, template: Template, spans: Vec<Span>) -> TemplateId {
        self.pass.hash(&template);
        if !self.pass.mode.emits() {
            return TemplateId(0);
        }
        let id = *self.interned.entry(template).or_insert_with_key(|template| {
            self.plan.templates.push(template.clone());
            TemplateId(self.plan.templates.len() - 1)
        });
        self.pass.pieces.push((id, spans));
        id
    }

    pub(super) fn add_node(&mut self, node: Node, at: Span) -> NodeId {
        let id = NodeId(self.plan.nodes.len());
        if self.pass.mode.emits() {
            self.plan.nodes.push(node);
            self.debug_info.nodes.push((at, std::mem::take(&mut self.pass.pieces)));
        }
        id
    }
}

/// The error for a cycle in which the first name of `chain` is referenced again at `at`.
pub(super) fn cycle_error<'a>(chain: impl IntoIterator<Item = &'a str>, at: Span) -> RawDiagnostic {
    let names: Vec<_> = chain.into_iter().map(quoted).collect();
    let first = names.first().cloned().unwrap_or_default();
    RawDiagnostic::new(Code::Cycle, at, format!("{first} depends on itself: {} → {first}", names.join(" → ")))
}

pub(super) fn chain_too_long_error(at: Span) -> RawDiagnostic {
    let message = format!("sources read each other in a chain longer than the limit of {NESTING}");
    RawDiagnostic::new(Code::Limit, at, message)
}

/// Hashes an element's content, ignoring its layout and its `about`.
fn digest(element: &Element, hasher: &mut blake3::Hasher) {
    let spell = |scalar: &Scalar| match &scalar.value {
        Literal::String(text) => serde_json::Value::from(text.as_str()).to_string(),
        Literal::Int(number) => number.to_string(),
        Literal::Float(number) => format!("f{:x}", number.to_bits()),
        Literal::Bool(flag) => flag.to_string(),
        Literal::Null => "null".to_owned(),
    };
    let pair =
        |(key, value): &(Text, Scalar)| format!("{}={}", serde_json::Value::from(key.as_str()), spell(value));
    let mut settings: Vec<_> = element.settings.iter().filter(|given| given.setting != &ABOUT).collect();
    settings.sort_by_key(|given| given.setting.name);

    let mut words = vec![element.keyword.as_str().to_owned()];
    words.extend(element.args.iter().map(spell).chain(element.pairs.iter().map(pair)));
    for given in settings {
        words.push(given.setting.name.to_owned());
        words.extend(given.values.iter().map(spell).chain(given.pairs.iter().map(pair)));
    }
    hasher.update(words.join(" ").as_bytes()).update(b"{");
    element.children.iter().for_each(|child| digest(child, hasher));
    hasher.update(b"}");
}
