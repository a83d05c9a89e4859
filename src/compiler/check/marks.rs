//! Cache marks: how many, in what order, and what comes before them.

use super::Checker;
use super::sections::Place;
use crate::compiler::diagnostic::{Code, Problem, Span};
use crate::compiler::limits::CACHE_MARKS;
use crate::compiler::syntax::Element;
use crate::plan::{Node, NodeId};
use crate::runtime::time::format_lifetime;

#[derive(Default)]
pub(super) struct Marks {
    /// How many things that can hold text have been met. Marks with none between them are one.
    pub content: usize,
    placed: Vec<Mark>,
}

struct Mark {
    seconds: u64,
    span: Span,
    content: usize,
    /// How many reads come before it.
    reads: usize,
    allows_volatile: bool,
}

impl<'a> Checker<'a> {
    pub(super) fn mark(&mut self, element: &Element, place: &Place<'a>) -> Option<NodeId> {
        let written = element.args.first()?;
        let lifetime = written.duration()?;
        let seconds = lifetime.as_secs();
        if seconds == 0 || lifetime.subsec_nanos() > 0 {
            self.error(
                Code::InvalidValue,
                written.span,
                "a cache mark lasts whole seconds, and at least one",
            );
        }
        if place.repeated {
            let help = "move it out of the `each`";
            self.error_with_help(
                Code::CacheMarks,
                element.keyword.span(),
                "a cache mark cannot be repeated",
                help,
            );
        }
        let (reads, allows_volatile) =
            (self.walk.reads.len(), self.walk.allowed.contains(&Code::VolatilePrefix));
        let Marks { content, placed } = &mut self.walk.marks;
        match placed.last_mut().filter(|last| last.content == *content) {
            Some(last) if seconds > last.seconds => (last.seconds, last.span) = (seconds, written.span),
            Some(_) => {}
            None => {
                placed.push(Mark { seconds, span: written.span, content: *content, reads, allows_volatile })
            }
        }
        Some(self.add_node(Node::Mark(seconds), element.keyword.span()))
    }

    /// Checks the marks of the prompt that has just been walked.
    pub(super) fn check_marks(&mut self) {
        let marks = std::mem::take(&mut self.walk.marks.placed);
        if let Some(extra) = marks.get(CACHE_MARKS) {
            let message =
                format!("this prompt has {} cache marks, and providers take four at most", marks.len());
            self.error(Code::CacheMarks, extra.span, message);
        }
        let lifetime = |mark: &Mark| format_lifetime(mark.seconds);
        for (earlier, later) in marks.iter().zip(marks.iter().skip(1)).filter(|(a, b)| b.seconds > a.seconds)
        {
            let message =
                format!("a `{}` cache mark cannot follow a `{}` one", lifetime(later), lifetime(earlier));
            let problem =
                Problem::new(Code::CacheMarks, later.span, message).note(earlier.span, "the shorter one");
            self.report(problem.help("put what lasts longest first"));
        }
        for (index, read) in self.walk.reads.clone().into_iter().enumerate() {
            // Tools come first in every request, wherever they are written.
            let is_tool = self.walk.offers.reads.iter().any(|range| range.contains(&index));
            let mark = marks.iter().find(|mark| (is_tool || index < mark.reads) && !mark.allows_volatile);
            if let (Some(why), Some(mark)) = (read.volatile, mark) {
                let message = format!("this comes before a cache mark, and {why} with each request");
                let help = "move it after the last mark, or write `allow volatile-prefix reason=\"…\"`";
                let problem = Problem::new(Code::VolatilePrefix, read.span, message);
                self.report(problem.note(mark.span, "this mark will miss the provider's cache").help(help));
            }
        }
    }
}
