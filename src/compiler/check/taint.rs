//! Taint tracking: where the text in a value may come from, and how far it is trusted.

use std::rc::Rc;

use crate::compiler::diagnostic::Span;
use crate::compiler::syntax::Text;
use crate::plan::Level;

/// The origins of some text. The author's own text, and a value that holds no text, have none.
#[derive(Clone, Default)]
pub(super) struct Taint(Rc<[TaintOrigin]>);

#[derive(Clone)]
pub(super) struct TaintOrigin {
    /// The input, source or param where the text entered.
    pub root: Rc<str>,
    pub level: Level,
    pub rules: Vec<(TaintStage, Rc<str>)>,
    pub waiver: Option<Rc<str>>,
    /// The last hop of the text, which links back to the first.
    pub last_hop: Rc<TaintHop>,
    /// The way that the text has come since it became private, if it is.
    pub private: Option<Rc<PrivatePath>>,
}

/// The last declaration that private text has passed through, linked back to the one that made it private.
pub(super) struct PrivatePath {
    /// A description, such as "input `contacts`".
    pub what: String,
    pub span: Span,
    pub before: Option<Rc<PrivatePath>>,
}

impl PrivatePath {
    pub fn new(what: &str, span: Span, before: Option<&Rc<PrivatePath>>) -> Rc<PrivatePath> {
        Rc::new(PrivatePath { what: what.to_owned(), span, before: before.cloned() })
    }

    /// The declarations, first to last.
    pub fn hops(&self) -> Vec<&PrivatePath> {
        let mut hops: Vec<_> = std::iter::successors(Some(self), |hop| hop.before.as_deref()).collect();
        hops.reverse();
        hops
    }

    /// The declaration that made the text private.
    pub fn start(&self) -> &PrivatePath {
        std::iter::successors(Some(self), |hop| hop.before.as_deref()).last().unwrap_or(self)
    }
}

/// The kind of declaration that an escaping rule is written on. Rules apply in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TaintStage {
    Field,
    Input,
    Source,
    Param,
}

/// A declaration that tainted text passes through, kept to explain a trust error.
pub(super) struct TaintHop {
    /// A description, such as "input `post`".
    pub what: String,
    pub span: Span,
    /// The level of the text after this hop.
    pub level: Level,
    pub before: Option<Rc<TaintHop>>,
}

/// The `trust=`, `escape=` and `private=` of a declaration.
#[derive(Clone, Default)]
pub(super) struct TrustSettings {
    pub level: Option<Level>,
    pub rules: Vec<Rc<str>>,
    pub waiver: Option<Rc<str>>,
    pub is_private: bool,
}

impl TrustSettings {
    /// The path of text that the declaration `what` makes private, if it does.
    pub fn private_path(&self, what: &str, span: Span) -> Option<Rc<PrivatePath>> {
        self.is_private.then(|| PrivatePath::new(what, span, None))
    }

    pub fn is_empty(&self) -> bool {
        self.level.is_none() && self.rules.is_empty() && self.waiver.is_none() && !self.is_private
    }
}

impl Taint {
    /// The taint of text that enters at `span`. `before` is the earlier hop that decided its level, if any.
    pub fn entering(
        root: &str,
        what: String,
        span: Span,
        level: Level,
        before: Option<Rc<TaintHop>>,
    ) -> Self {
        let last_hop = Rc::new(TaintHop { what, span, level, before });
        Taint(Rc::new([TaintOrigin {
            root: root.into(),
            level,
            rules: Vec::new(),
            waiver: None,
            last_hop,
            private: None,
        }]))
    }

    pub fn origins(&self) -> &[TaintOrigin] {
        &self.0
    }

    /// The least trusted origin.
    pub fn lowest(&self) -> Option<&TaintOrigin> {
        self.0.iter().rev().max_by_key(|origin| origin.level)
    }

    pub fn level(&self) -> Level {
        self.lowest().map_or(Level::AUTHOR, |origin| origin.level)
    }

    pub fn join(&self, other: &Taint) -> Taint {
        let is_new = |new: &&TaintOrigin| {
            !self.0.iter().any(|old| {
                (&old.root, old.level, &old.rules, &old.waiver, old.private_since())
                    == (&new.root, new.level, &new.rules, &new.waiver, new.private_since())
            })
        };
        Taint(self.0.iter().chain(other.0.iter().filter(is_new)).cloned().collect())
    }

    /// The taint after passing through `what`, which can lower trust but never raise it.
    pub fn through(&self, what: &str, span: Span, level: Option<Level>) -> Taint {
        self.map_origins(|origin| {
            origin.level = origin.level.max(level.unwrap_or_default());
            let before = Some(origin.last_hop.clone());
            origin.last_hop = Rc::new(TaintHop { what: what.to_owned(), span, level: origin.level, before });
            origin.private = origin.private.as_ref().map(|path| PrivatePath::new(what, span, Some(path)));
        })
    }

    /// The taint with `path` on each origin that is not private yet.
    pub fn made_private(&self, path: Option<Rc<PrivatePath>>) -> Taint {
        let Some(path) = path else { return self.clone() };
        self.map_origins(|origin| origin.private = origin.private.take().or(Some(path.clone())))
    }

    /// The path of each private origin.
    pub fn private_paths(&self) -> impl Iterator<Item = &Rc<PrivatePath>> {
        self.0.iter().filter_map(|origin| origin.private.as_ref())
    }

    pub fn is_private(&self) -> bool {
        self.private_paths().next().is_some()
    }

    /// The taint after the declaration `name`. Untainted text enters there, if the declaration has a `level`.
    pub fn declared(&self, name: &Text, what: &str, level: Option<Level>) -> Taint {
        match level.filter(|_| self.0.is_empty()) {
            Some(level) => Taint::entering(name.as_str(), what.to_owned(), name.span(), level, None),
            None => self.through(what, name.span(), level),
        }
    }

    pub fn escaped(&self, stage: TaintStage, settings: &TrustSettings) -> Taint {
        self.map_origins(|origin| {
            for rule in settings.rules.iter().map(|rule| (stage, rule.clone())) {
                if !origin.rules.contains(&rule) {
                    origin.rules.push(rule);
                }
            }
            origin.waiver = origin.waiver.take().or_else(|| settings.waiver.clone());
        })
    }

    fn map_origins(&self, change: impl Fn(&mut TaintOrigin)) -> Taint {
        let mut origins = self.0.to_vec();
        origins.iter_mut().for_each(change);
        Taint(origins.into())
    }
}

impl TaintOrigin {
    fn private_since(&self) -> Option<Span> {
        self.private.as_ref().map(|path| path.start().span)
    }

    /// The hops of the text, first to last.
    pub fn hops(&self) -> Vec<&TaintHop> {
        let mut hops: Vec<_> =
            std::iter::successors(Some(&*self.last_hop), |hop| hop.before.as_deref()).collect();
        hops.reverse();
        hops
    }
}
