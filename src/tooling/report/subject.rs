//! The input of a report: a plan, and the declarations that it was compiled from.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::compiler;
use crate::compiler::check::DebugInfo;
use crate::compiler::syntax::settings::{ABOUT, TEMPLATE, TEXT};
use crate::compiler::syntax::{Declarations, Element, ElementKind};
use crate::disk;
use crate::engine::PlanOrigin;
use crate::plan::{Node, NodeId, Plan};
use crate::runtime::error::{Error, ErrorKind};

#[derive(Default)]
pub(crate) struct ReportSubject {
    pub plan: Plan,
    /// The files and folders that were read.
    pub consulted: BTreeSet<PathBuf>,
    /// The declarations, sorted by name, for settings that a plan omits, such as `about`. A built plan has none.
    pub(super) declarations: Declarations,
    debug_info: DebugInfo,
}

impl ReportSubject {
    /// Compiles a project or reads a built plan.
    pub fn load(path: &Path) -> Result<ReportSubject, Error> {
        if PlanOrigin::is_project(path) {
            let compiled = compiler::compile(path);
            let plan = compiled.plan.ok_or_else(|| Error::compile(compiled.diagnostics))?;
            let mut declarations = compiled.declarations;
            declarations.elements.sort_by(|a, b| a.name().as_str().cmp(b.name().as_str()));
            let debug_info = compiled.debug_info;
            return Ok(Self { plan, consulted: compiled.consulted, declarations, debug_info });
        }
        let loaded = PlanOrigin::Path(path.to_owned()).load();
        let plan = loaded.program?.plan;
        if shares_nodes(&plan) {
            let message =
                format!("`{}` is damaged: a node has two places; build it again", disk::display_path(path));
            return Err(Error::new(ErrorKind::Plan, message));
        }
        Ok(Self { plan, consulted: loaded.consulted, ..Self::default() })
    }

    /// The child of `parent` that declares `node`, which is a message or a history.
    pub(super) fn child_for<'a>(&self, node: NodeId, parent: Option<&'a Element>) -> Option<&'a Element> {
        let span = self.debug_info.node_span(node)?;
        parent?.children.iter().find(|child| child.keyword.span() == span)
    }

    pub(super) fn is_built(&self) -> bool {
        self.declarations.elements.is_empty()
    }

    /// The source text of a block's or a message's template.
    pub(super) fn body<'a>(&'a self, element: &'a Element) -> Option<&'a str> {
        element.str(&TEXT).or_else(|| self.debug_info.file_named_at(element.text(&TEMPLATE)?.span()))
    }

    pub(super) fn declaration(&self, kind: ElementKind, name: &str) -> Option<&Element> {
        let start = self.declarations.elements.partition_point(|element| element.name().as_str() < name);
        let named = self.declarations.elements.get(start..)?.iter().map(|element| &**element);
        named.take_while(|element| element.name().as_str() == name).find(|element| element.kind == kind)
    }

    pub(super) fn about(&self, kind: ElementKind, name: &str) -> Option<&str> {
        self.declaration(kind, name)?.str(&ABOUT)
    }
}

/// Whether a node has two parents. The compiler never shares nodes, and sharing could grow a report exponentially.
fn shares_nodes(plan: &Plan) -> bool {
    let roots = plan.prompts.values().flat_map(|prompt| prompt.items.iter().copied());
    let mut seen = BTreeSet::new();
    roots.chain(plan.nodes.iter().flat_map(Node::children)).any(|id| !seen.insert(id.0))
}
