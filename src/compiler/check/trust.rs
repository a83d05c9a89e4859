//! Decides how printed text is escaped, and whether it may be printed there at all.

use std::collections::BTreeSet;

use super::Checker;
use super::levels::add_once;
use super::lowering::Printed;
use super::taint::{Origin, Protection, Taint};
use crate::compiler::diagnostic::{Code, Problem, Span};
use crate::plan::{EscapePolicy, Level};
use crate::runtime::suggest::quoted;

/// What the prompt, messages and groups around some text have said about it.
#[derive(Clone, Default)]
pub(super) struct TrustContext {
    pub framed: bool,
    /// The strictest `min-trust`, and where it is written.
    pub floor: Option<(Level, Span)>,
    /// Their `escape=`, from the innermost.
    pub escaping: Protection,
    /// The last `use` on the way here.
    pub used_at: Option<Span>,
}

impl Checker<'_> {
    /// The treatment of text that goes into a prompt.
    pub(super) fn treat(&mut self, printed: &Printed, around: &TrustContext) -> EscapePolicy {
        let (label, escape_policy) = (&printed.label, self.escape_policy(&printed.label, &around.escaping));
        self.walk.lowest = self.walk.lowest.max(escape_policy.level);
        if let (Some((floor, written)), Some(origin)) = (around.floor, label.lowest())
            && origin.level > floor
        {
            let (own, floor) = (self.plan.level_name(origin.level), self.plan.level_name(floor));
            let message =
                format!("{} is `{own}` text, below the `min-trust` of `{floor}`", quoted(&printed.source));
            let fixes =
                "move it to another message, print only what is counted from it, or lower `min-trust`";
            let problem =
                self.explain(Problem::new(Code::MinTrust, printed.span, message), origin, printed, fixes);
            self.report(problem.note(written, "the floor is set here"));
        } else if let Some(origin) = label.origins().iter().find(|origin| self.needs_frame(origin.level))
            && !around.framed
            && escape_policy.waiver.is_none()
        {
            let level = self.plan.level_name(origin.level);
            let message = format!("{} is `{level}` text, printed outside any frame", quoted(&printed.source));
            let fixes = "frame it with `tag=`, `header=` or `fence=`; or state a higher `trust=` where it enters, \
                         if that is true; or waive the guard with `escape=none reason=\"…\"`";
            let mut problem =
                self.explain(Problem::new(Code::Unframed, printed.span, message), origin, printed, fixes);
            problem
                .notes
                .extend(around.used_at.map(|at| (at, "it is used here, with no frame around it".to_owned())));
            self.report(problem);
        }
        escape_policy
    }

    fn needs_frame(&self, level: Level) -> bool {
        self.levels.get(level.0).is_some_and(|rules| rules.framed)
    }

    /// Gathers the rules of all the text in `label`: of fields, values, levels, and then of `block`.
    fn escape_policy(&self, label: &Taint, block: &Protection) -> EscapePolicy {
        let origins = label.origins();
        let of_level = |origin: &Origin| self.levels.get(origin.level.0).map(|rules| &rules.escaping);
        let waiver = |origin: &Origin| origin.waiver.clone().or_else(|| of_level(origin)?.waiver.clone());
        let own_waivers: Option<Vec<_>> = origins.iter().map(waiver).collect();
        let waiver = block.waiver.clone().or(own_waivers.and_then(|all| all.into_iter().next()));

        let level = label.level();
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
        EscapePolicy { level, origins: roots.into_iter().collect(), rules, waiver }
    }

    /// Adds the path of `origin` to a trust error: where it enters, what it passes, and the `fixes`.
    pub(super) fn explain(
        &self,
        mut problem: Problem,
        origin: &Origin,
        printed: &Printed,
        fixes: &str,
    ) -> Problem {
        // A long trail is cut in the middle, since its ends say the most.
        const ENDS: usize = 4;
        let mut stops = origin.stops();
        if stops.len() > 2 * ENDS {
            stops.drain(ENDS..stops.len() - ENDS);
        }
        for stop in &stops {
            let level = self.plan.level_name(stop.level);
            let note = match &stop.before {
                None => format!("the text enters at {}, as `{level}`", stop.what),
                Some(before) if before.level < stop.level => format!("{} can make it `{level}`", stop.what),
                Some(_) => format!("it passes through {}", stop.what),
            };
            problem = problem.note(stop.span, note);
        }
        problem
            .notes
            .extend(printed.includes.iter().map(|at| (*at, "it is printed through this include".to_owned())));
        let path: Vec<_> = stops.iter().map(|stop| stop.what.as_str()).collect();
        problem.help(format!("the text comes from {}; {fixes}", path.join(" → ")))
    }
}
