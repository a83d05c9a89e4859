//! The state of checking one source or prompt, and what it adds to the plan.

use super::Checker;
use super::debug_info::Pieces;
use super::marks::Marks;
use super::tools::Offers;
use crate::compiler::diagnostic::{Code, Problem, Span};
use crate::compiler::limits::{EXPANSIONS, NESTING};
use crate::compiler::syntax::settings::{ABOUT, REASON};
use crate::compiler::syntax::{Element, Kind, Literal, Scalar, Text};
use crate::plan::{Level, Node, NodeId, Template, TemplateId};
use crate::runtime::suggest::{self, quoted};

#[derive(Default)]
pub(super) struct CheckPass {
    /// Every read of a declared value or of the clock, in order.
    pub reads: Vec<Read>,
    /// The warnings that the declarations around this place allow.
    pub allowed: Vec<Code>,
    /// The lowest level of the text that has been printed.
    pub lowest: Level,
    /// A hash of all that defines it.
    pub digest: blake3::Hasher,
    /// Nobody will read the digest, so the costly parts are left out of it.
    pub skips_digest: bool,
    pub marks: Marks,
    pub offers: Offers,
    pub messages: usize,
    /// The templates that wait for their node.
    pub pieces: Pieces,
    /// Nothing is added to the plan.
    pub scratch: bool,
    /// Nothing is reported, as a later pass will.
    pub quiet: bool,
    /// It looks for tools, which no message or history holds.
    pub only_tools: bool,
}

impl CheckPass {
    /// A walk that only finds something out: it adds nothing to the plan and reports nothing.
    pub fn trial() -> CheckPass {
        CheckPass { scratch: true, quiet: true, skips_digest: true, ..CheckPass::default() }
    }

    pub fn hash(&mut self, value: &impl serde::Serialize) {
        if !self.skips_digest {
            self.digest.update(&serde_json::to_vec(value).unwrap_or_default());
        }
    }

    /// Says that the reads from `start` on cannot move the prompt's prefix.
    pub fn steady_reads_from(&mut self, start: usize) {
        self.reads.iter_mut().skip(start).for_each(|read| read.volatile = None);
    }
}

#[derive(Clone)]
pub(super) struct Read {
    pub name: String,
    pub span: Span,
    /// Why it changes with each request, unless that is allowed where it is read.
    pub volatile: Option<String>,
}

impl<'a> Checker<'a> {
    /// Runs `check` with a walk of its own, and returns that walk too.
    pub(super) fn walking<T>(
        &mut self,
        walk: CheckPass,
        check: impl FnOnce(&mut Self) -> T,
    ) -> (T, CheckPass) {
        let outer = std::mem::replace(&mut self.walk, walk);
        let result = check(self);
        (result, std::mem::replace(&mut self.walk, outer))
    }

    /// Runs `check` inside a declaration, whose `allow`s hold and whose text is part of the digest.
    pub(super) fn inside<T>(&mut self, element: &Element, check: impl FnOnce(&mut Self) -> T) -> T {
        let (outer, allowed) = (self.walk.allowed.len(), self.allowances(element));
        self.walk.allowed.extend(allowed);
        if !self.walk.skips_digest {
            digest(element, &mut self.walk.digest);
        }
        let result = check(self);
        self.walk.allowed.truncate(outer);
        result
    }

    fn allowances(&mut self, element: &Element) -> Vec<Code> {
        let mut allowed = Vec::new();
        for allow in element.all(Kind::Allow) {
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
            self.reason(allow, allow.keyword.span(), "`allow`");
        }
        allowed
    }

    /// The `reason` that must stand beside `what`.
    pub(super) fn reason(&mut self, element: &Element, at: Span, what: &str) -> String {
        let reason = element.str(&REASON).unwrap_or_default().trim();
        if reason.is_empty() && !element.damaged {
            let help = "add `reason=\"…\"` beside it, for whoever reviews this";
            self.error_with_help(Code::Missing, at, format!("{what} needs a reason"), help);
        }
        reason.to_owned()
    }

    /// Enters a source or a prompt that is named at `from`, unless that would be a cycle or too deep.
    pub(super) fn resolve<T>(
        &mut self,
        element: &'a Element,
        from: Span,
        check: impl FnOnce(&mut Self) -> T,
    ) -> Option<T> {
        if let Some(start) = self.resolving.iter().position(|open| std::ptr::eq(*open, element)) {
            let chain = self.resolving.iter().skip(start).map(|open| open.name().as_str());
            self.problems.push(cycle(chain, from));
            return None;
        }
        if self.resolving.len() > 2 * NESTING {
            self.problems.push(too_long_a_chain(from));
            return None;
        }
        self.resolving.push(element);
        let result = check(self);
        self.resolving.pop();
        Some(result)
    }

    /// Counts one more use of a block, a group or an include, which can multiply at each level.
    pub(super) fn may_expand(&mut self, at: Span, depth: usize, bytes: usize) -> bool {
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
            self.problems.push(Problem::new(Code::Limit, at, message));
        }
        self.expansions <= EXPANSIONS
    }

    pub(super) fn add_template(&mut self, template: Template, spans: Vec<Span>) -> TemplateId {
        self.walk.hash(&template);
        if self.walk.scratch {
            return TemplateId(0);
        }
        let id = *self.interned.entry(template).or_insert_with_key(|template| {
            self.plan.templates.push(template.clone());
            TemplateId(self.plan.templates.len() - 1)
        });
        self.walk.pieces.push((id, spans));
        id
    }

    pub(super) fn add_node(&mut self, node: Node, at: Span) -> NodeId {
        let id = NodeId(self.plan.nodes.len());
        if !self.walk.scratch {
            self.plan.nodes.push(node);
            self.debug_info.nodes.push((at, std::mem::take(&mut self.walk.pieces)));
        }
        id
    }
}

/// Reports that the first of `chain` is named again at `at`.
pub(super) fn cycle<'a>(chain: impl IntoIterator<Item = &'a str>, at: Span) -> Problem {
    let names: Vec<_> = chain.into_iter().map(quoted).collect();
    let first = names.first().cloned().unwrap_or_default();
    Problem::new(Code::Cycle, at, format!("{first} depends on itself: {} → {first}", names.join(" → ")))
}

pub(super) fn too_long_a_chain(at: Span) -> Problem {
    Problem::new(
        Code::Limit,
        at,
        format!("sources read each other in a chain longer than the limit of {NESTING}"),
    )
}

/// Hashes what an element says, but not how it is laid out or what its `about` is.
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
