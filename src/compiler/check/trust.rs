//! Decides how printed text is escaped, and whether it may be printed there at all.

use std::collections::BTreeSet;

use super::Checker;
use super::levels::add_once;
use super::lowering::{PrintSite, SettingExpr};
use super::taint::{Taint, TaintOrigin, TrustSettings};
use crate::compiler::diagnostic::{Code, RawDiagnostic, Span};
use crate::plan::{EscapePolicy, Level, TemplateId};
use crate::runtime::wording::quoted;

/// The trust settings that text inherits from its prompt, message and groups.
#[derive(Clone, Default)]
pub(super) struct TrustContext {
    pub framed: bool,
    /// The strictest `min-trust`, and its span.
    pub floor: Option<(Level, Span)>,
    /// The enclosing `escape=` settings, innermost first.
    pub escaping: TrustSettings,
    /// The span of the innermost enclosing `use`.
    pub used_at: Option<Span>,
}

impl Checker<'_> {
    /// Adds an expression whose value the model reads: an attachment, or a part of a tool's definition.
    pub(super) fn add_prompt_data(
        &mut self,
        checked: &SettingExpr,
        taint: Taint,
        trust: &TrustContext,
    ) -> TemplateId {
        let escape_policy = self.check_print(&checked.printed(taint), trust);
        self.add_expression(checked, escape_policy)
    }

    /// Checks a print against `min-trust` and the framing rule, and returns its escape policy.
    pub(super) fn check_print(&mut self, printed: &PrintSite, trust: &TrustContext) -> EscapePolicy {
        let taint = &printed.taint;
        let escape_policy = self.escape_policy(taint, &trust.escaping);
        self.note_held(printed);
        self.pass.lowest = self.pass.lowest.max(escape_policy.level);
        if let (Some((floor, written)), Some(origin)) = (trust.floor, taint.lowest())
            && origin.level > floor
        {
            let own = self.plan.level_name(origin.level);
            let floor = self.plan.level_name(floor);
            let message =
                format!("{} is `{own}` text, below the `min-trust` of `{floor}`", quoted(&printed.source));
            let fixes =
                "move it to another message, print only what is counted from it, or lower `min-trust`";
            let diagnostic = self.trust_error(Code::MinTrust, message, origin, printed, fixes);
            self.report(diagnostic.note(written, "the floor is set here"));
        } else if let Some(origin) = taint.origins().iter().find(|origin| self.needs_frame(origin.level))
            && !trust.framed
            && escape_policy.waiver.is_none()
        {
            let level = self.plan.level_name(origin.level);
            let message = format!("{} is `{level}` text, printed outside any frame", quoted(&printed.source));
            let fixes = "frame it with `tag=`, `header=`, `fence=` or a tag in the template; or state a higher `trust=` where it enters, \
                         if that is true; or waive the guard with `escape=none reason=\"…\"`";
            let mut diagnostic = self.trust_error(Code::Unframed, message, origin, printed, fixes);
            let note = "it is used here, with no frame around it";
            diagnostic.notes.extend(trust.used_at.map(|at| (at, note.to_owned())));
            self.report(diagnostic);
        }
        escape_policy
    }

    fn needs_frame(&self, level: Level) -> bool {
        self.levels.get(level.0).is_some_and(|rules| rules.framed)
    }

    /// Gathers the escaping rules for `taint`: those of fields, values and levels, and then those of `block`.
    fn escape_policy(&self, taint: &Taint, block: &TrustSettings) -> EscapePolicy {
        let origins = taint.origins();
        let of_level = |origin: &TaintOrigin| self.levels.get(origin.level.0).map(|rules| &rules.escaping);
        let waiver =
            |origin: &TaintOrigin| origin.waiver.clone().or_else(|| of_level(origin)?.waiver.clone());
        let own_waivers: Option<Vec<_>> = origins.iter().map(waiver).collect();
        let waiver = block.waiver.clone().or(own_waivers.and_then(|all| all.into_iter().next()));

        let level = taint.level();
        let mut declared: Vec<_> = origins.iter().flat_map(|origin| &origin.rules).collect();
        declared.sort_by_key(|(stage, _)| *stage);
        let names = declared.into_iter().map(|(_, name)| name);
        let names = names.chain(origins.iter().filter_map(of_level).flat_map(|escaping| &escaping.rules));
        let mut rules = Vec::new();
        for name in
            names.chain(block.rules.iter().filter(|_| level.is_guarded())).filter(|_| waiver.is_none())
        {
            add_once(&mut rules, self.rules.get(&**name).map_or(&[], |steps| steps));
        }
        let roots: BTreeSet<_> = origins.iter().map(|origin| origin.root.to_string()).collect();
        let waiver = waiver.filter(|_| !origins.is_empty()).map(|reason| reason.to_string());
        EscapePolicy {
            level,
            origins: roots.into_iter().collect(),
            rules,
            waiver,
            is_private: taint.is_private(),
        }
    }

    /// An error about `printed`, with the path of `origin` as notes and as help that ends in `fixes`.
    pub(super) fn trust_error(
        &self,
        code: Code,
        message: String,
        origin: &TaintOrigin,
        printed: &PrintSite,
        fixes: &str,
    ) -> RawDiagnostic {
        // A long path is cut in the middle, since its ends say the most.
        const ENDS: usize = 4;
        let mut diagnostic = RawDiagnostic::new(code, printed.span, message);
        let mut hops = origin.hops();
        if hops.len() > 2 * ENDS {
            hops.drain(ENDS..hops.len() - ENDS);
        }
        for hop in &hops {
            let level = self.plan.level_name(hop.level);
            let note = match &hop.before {
                None => format!("the text enters at {}, as `{level}`", hop.what),
                Some(before) if before.level < hop.level => format!("{} can make it `{level}`", hop.what),
                Some(_) => format!("it passes through {}", hop.what),
            };
            diagnostic = diagnostic.note(hop.span, note);
        }
        for at in &printed.includes {
            diagnostic = diagnostic.note(*at, "it is printed through this include");
        }
        let path: Vec<_> = hops.iter().map(|hop| hop.what.as_str()).collect();
        diagnostic.help(format!("the text comes from {}; {fixes}", path.join(" → ")))
    }
}
