//! Cache marks (a provider's cache breakpoints): their number, their order, and volatile reads before them.

use super::Checker;
use super::sections::UseSite;
use crate::compiler::diagnostic::{Code, RawDiagnostic, Span};
use crate::compiler::limits::CACHE_MARKS;
use crate::compiler::syntax::Element;
use crate::plan::{Node, NodeId};
use crate::runtime::time::format_lifetime;

#[derive(Default)]
pub(super) struct CacheMarks {
    /// The number of text-bearing nodes so far. Marks with no content between them merge.
    pub content: usize,
    placed: Vec<CacheMark>,
}

struct CacheMark {
    seconds: u64,
    span: Span,
    content: usize,
    /// The number of reads before this mark.
    reads: usize,
    allows_volatile: bool,
}

impl<'a> Checker<'a> {
    pub(super) fn cache_mark(&mut self, element: &Element, site: &UseSite<'a>) -> Option<NodeId> {
        let written = element.args.first()?;
        let span = written.span;
        let lifetime = written.duration()?;
        let seconds = lifetime.as_secs();
        if seconds == 0 || lifetime.subsec_nanos() > 0 {
            let message = "a cache mark lasts whole seconds, and at least one";
            self.error(Code::InvalidValue, span, message);
        }
        if site.repeated {
            let help = "move it out of the `each`";
            let message = "a cache mark cannot be repeated";
            self.error_with_help(Code::CacheMarks, element.keyword.span(), message, help);
        }
        let reads = self.pass.reads.len();
        let allows_volatile = self.pass.allowed.contains(&Code::VolatilePrefix);
        let CacheMarks { content, placed } = &mut self.pass.marks;
        match placed.last_mut().filter(|last| last.content == *content) {
            Some(last) if seconds > last.seconds => *last = CacheMark { seconds, span, ..*last },
            Some(_) => {}
            None => placed.push(CacheMark { seconds, span, content: *content, reads, allows_volatile }),
        }
        Some(self.add_node(Node::Mark(seconds), element.keyword.span()))
    }

    /// Checks the marks of the prompt that has just been lowered.
    pub(super) fn check_cache_marks(&mut self) {
        let marks = std::mem::take(&mut self.pass.marks.placed);
        if let Some(extra) = marks.get(CACHE_MARKS) {
            let message =
                format!("this prompt has {} cache marks, and providers take four at most", marks.len());
            self.error(Code::CacheMarks, extra.span, message);
        }
        let lifetime = |mark: &CacheMark| format_lifetime(mark.seconds);
        for [earlier, later] in marks.array_windows().filter(|[a, b]| b.seconds > a.seconds) {
            let message =
                format!("a `{}` cache mark cannot follow a `{}` one", lifetime(later), lifetime(earlier));
            let diagnostic = RawDiagnostic::new(Code::CacheMarks, later.span, message)
                .note(earlier.span, "the shorter one");
            self.report(diagnostic.help("put what lasts longest first"));
        }
        for (index, read) in self.pass.reads.clone().into_iter().enumerate() {
            // Tools come first in every request, wherever they are written.
            let is_tool = self.pass.offers.reads.iter().any(|range| range.contains(&index));
            let mark = marks.iter().find(|mark| (is_tool || index < mark.reads) && !mark.allows_volatile);
            if let (Some(why), Some(mark)) = (read.volatile, mark) {
                let message = format!("this comes before a cache mark, and {why} with each request");
                let help = "move it after the last mark, or write `allow volatile-prefix reason=\"…\"`";
                let diagnostic = RawDiagnostic::new(Code::VolatilePrefix, read.span, message)
                    .note(mark.span, "this mark will miss the provider's cache");
                self.report_cause(&why, diagnostic.help(help), "this comes before a cache mark too");
            }
        }
    }
}
