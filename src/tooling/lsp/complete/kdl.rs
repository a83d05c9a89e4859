//! Completion of KDL nodes, settings and their values.

use gen_lsp_types::CompletionItemKind as ItemKind;

use super::{Candidate, Completions, EditContext, declared, template};
use crate::compiler::check::{COUNTERS, METHODS, Namespace};
use crate::compiler::diagnostic::Code;
use crate::compiler::syntax::nodes::{CustomNames, DECLARATIONS};
use crate::compiler::syntax::settings::{self as s, Arity, Setting, Shape};
use crate::compiler::syntax::tokens::{RawToken, TokenKind, to_kdl_string};
use crate::compiler::syntax::{Element, ElementKind};
use crate::plan::{Definition, Type};
use crate::tooling::lsp::checked::CheckedProject;
use crate::tooling::lsp::hover::{self, HoverCard};
use crate::tooling::lsp::outline::{KdlOutline, NodeRole, OutlineNode, ValueSlot};

const DURATIONS: [&str; 4] = ["30s", "5m", "1h", "1d"];
/// Inserted at the cursor, so that there is always a word to complete.
const PLACEHOLDER: &str = "_";

pub(super) fn complete(context: &mut EditContext<'_>, text: &str, offset: usize) -> Option<Completions> {
    let text = format!("{}{PLACEHOLDER}{}", text.get(..offset)?, text.get(offset..)?);
    let outline = KdlOutline::of(&text);
    let node = outline.nodes.iter().rfind(|node| node.name.start <= offset)?;
    let has_cursor = |token: &RawToken<'_>| token.range().contains(&offset);
    let mut cursor = KdlCursor { context, outline: &outline, node, offset };
    if has_cursor(&node.name) {
        return Some((node.name.start..offset, cursor.node_names()));
    }
    let (entry, slot) =
        node.slots().find(|(entry, _)| entry.key.iter().chain(&entry.value).any(has_cursor))?;
    let Some(value) = entry.value.filter(has_cursor) else {
        return Some((entry.key?.start..offset, cursor.keys("")));
    };
    let values = slot.and_then(|slot| cursor.values(value, slot));
    let (range, mut candidates) = values.unwrap_or((value.start..offset, Vec::new()));
    let required = match node.role {
        NodeRole::Node(kind) => kind.spec().args.len(),
        NodeRole::Setting(_) => 1,
        NodeRole::Other => 0,
    };
    let is_optional = slot.is_none_or(|slot| slot.position.is_some_and(|position| position >= required));
    if value.kind == TokenKind::Word && is_optional && range.start == value.start {
        candidates.extend(cursor.keys("="));
    }
    Some((range, candidates))
}

struct KdlCursor<'a, 'w> {
    context: &'a mut EditContext<'w>,
    outline: &'a KdlOutline<'a>,
    node: &'a OutlineNode<'a>,
    offset: usize,
}

impl KdlCursor<'_, '_> {
    fn parent_of(&self, node: &OutlineNode<'_>) -> Option<&OutlineNode<'_>> {
        self.outline.nodes.get(node.parent?)
    }

    fn projects(&mut self) -> Vec<CheckedProject> {
        self.context.check_with_text(self.outline.to_valid_kdl(None, ""))
    }

    /// The settings that can still be added to `node`.
    fn available_settings(&self, node: &OutlineNode<'_>) -> Vec<&'static Setting> {
        let is_child =
            |child: &&OutlineNode<'_>| self.parent_of(child).is_some_and(|parent| std::ptr::eq(parent, node));
        let children = self.outline.nodes.iter().filter(is_child).map(|child| child.name.written);
        let given: Vec<_> =
            node.entries.iter().filter_map(|entry| Some(entry.key?.written)).chain(children).collect();
        let is_available = |setting: &&Setting| {
            matches!(setting.arity, Arity::Repeated | Arity::Named) || !given.contains(&setting.name)
        };
        node.kind().into_iter().flat_map(|kind| kind.spec().settings()).filter(is_available).collect()
    }

    fn node_names(&mut self) -> Vec<Candidate> {
        let nodes = |kinds: &[ElementKind]| {
            let candidate = |kind: &ElementKind| {
                Candidate::new(kind.spec().name, ItemKind::Keyword).with_card(hover::of_kind(*kind))
            };
            kinds.iter().map(candidate).collect::<Vec<_>>()
        };
        let Some(parent) = self.node.parent.and_then(|parent| self.outline.nodes.get(parent)) else {
            return nodes(DECLARATIONS);
        };
        match parent.kind().map(ElementKind::spec) {
            Some(spec) if spec.custom_names == CustomNames::Fields => Vec::new(),
            Some(spec) if spec.custom_names != CustomNames::Data => {
                let settings = self.available_settings(parent).into_iter().map(setting_candidate);
                nodes(spec.children).into_iter().chain(settings).collect()
            }
            _ => self.fields(parent),
        }
    }

    /// The keys that could come before an `=`, each followed by `ending`.
    fn keys(&mut self, ending: &str) -> Vec<Candidate> {
        let settings =
            self.available_settings(self.node).into_iter().filter(|setting| setting.arity != Arity::Named);
        let mut keys: Vec<_> = settings.map(setting_candidate).collect();
        match self.node.role {
            NodeRole::Node(ElementKind::Use | ElementKind::Otherwise) => keys.extend(self.params()),
            NodeRole::Node(ElementKind::Ask) => {
                keys.extend(declared(&self.projects(), |value| value.kind == ElementKind::Input))
            }
            NodeRole::Setting(_) => {
                keys.extend(self.node.role.setting(s::REASON.name).map(setting_candidate))
            }
            NodeRole::Other => keys.extend(self.fields(self.node)),
            NodeRole::Node(_) => {}
        }
        keys.retain(|key| {
            self.node.entries.iter().all(|entry| entry.key.is_none_or(|given| given.written != key.label))
        });
        keys.into_iter()
            .map(|key| Candidate { text: Some(to_kdl_string(&key.label) + ending), ..key })
            .collect()
    }

    /// The params of the blocks that a `use` names.
    fn params(&mut self) -> Vec<Candidate> {
        let used: Vec<_> = self.node.arguments().map(|name| name.text()).collect();
        let is_used = |element: &&Element| used.iter().any(|name| name.as_str() == element.name().as_str());
        let mut candidates = Vec::new();
        for checked in &self.projects() {
            let params =
                checked.elements().filter(is_used).flat_map(|element| element.all(ElementKind::Param));
            candidates.extend(params.map(|param| Candidate::declared(checked, param)));
        }
        candidates
    }

    /// The type of the literal value in `node`, which is a const, a `set`, or nested in either.
    fn data_type(&self, checked: &CheckedProject, node: &OutlineNode<'_>) -> Option<Type> {
        if node.kind() == Some(ElementKind::Set) {
            let plan = &checked.analysis.plan;
            let name = node.argument(0)?;
            let source = || plan.sources.get(name.as_str()).map(|source| source.visible_type());
            return plan.inputs.get(name.as_str()).map(|input| input.ty.clone()).or_else(source);
        }
        if node.kind().is_some() {
            return node.argument(1)?.as_str().parse().ok();
        }
        inner_type(checked, &self.data_type(checked, self.parent_of(node)?)?, node.name.text().as_str())
    }

    fn fields(&mut self, node: &OutlineNode<'_>) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        for checked in &self.projects() {
            if let Some(Definition::Record(fields)) =
                self.data_type(checked, node).and_then(|ty| definition(checked, &ty))
            {
                let field = |(name, ty): (&String, &Type)| {
                    Candidate::new(name, ItemKind::Field)
                        .with_card(HoverCard::new(format!("{name}: {ty}"), ""))
                };
                candidates.extend(fields.iter().map(field));
            }
        }
        candidates
    }

    fn values(&mut self, value: RawToken<'_>, slot: ValueSlot) -> Option<Completions> {
        let text = value.text();
        let cursor = text.offset_of(self.offset);
        let typed = text.as_str().get(..cursor)?;
        let (range, mut candidates) = match slot.shape {
            Shape::Template | Shape::Expression => {
                let check = |context: &mut EditContext<'_>, stub: String| {
                    Some(context.check_with_text(self.outline.to_valid_kdl(Some(value.start), &stub)))
                };
                template::complete(self.context, typed, slot.shape == Shape::Expression, check)?
            }
            Shape::Path => {
                let (len, paths) = self.context.paths(typed);
                (cursor - len..cursor, paths)
            }
            Shape::Type => (typed.rfind('<').map_or(0, |at| at + 1)..cursor, self.types()),
            _ => (0..cursor, self.words(value, slot)),
        };
        if value.kind == TokenKind::Word && range.start == 0 && slot.shape != Shape::Bool {
            candidates
                .iter_mut()
                .for_each(|candidate| candidate.text = Some(to_kdl_string(&candidate.label)));
        }
        Some((text.span_of(range.start..range.start).start..self.offset, candidates))
    }

    fn types(&mut self) -> Vec<Candidate> {
        let built_in = Type::BUILT_IN.map(|(name, _)| name).into_iter().chain(["list", "map"]);
        let own = declared(&self.projects(), |element| Namespace::of(element.kind) == Some(Namespace::Type));
        Candidate::words(built_in, ItemKind::Keyword).into_iter().chain(own).collect()
    }

    fn words(&mut self, value: RawToken<'_>, slot: ValueSlot) -> Vec<Candidate> {
        let words = |words: Vec<&str>| Candidate::words(words, ItemKind::EnumMember);
        match (slot.shape, slot.setting) {
            (Shape::Word(known), _) => words(known.to_vec()),
            (Shape::Duration(known), _) => words([known, &DURATIONS].concat()),
            (Shape::Bool, _) => words(vec!["#true", "#false"]),
            (_, Some(setting)) if *setting == s::METHOD => words(METHODS.to_vec()),
            (_, Some(setting)) if *setting == s::TOKENIZER => {
                words(COUNTERS.iter().map(|counter| counter.name()).collect())
            }
            (Shape::Name, None) if self.node.kind() == Some(ElementKind::Allow) => {
                words(Code::warnings().map(Code::name).collect())
            }
            (Shape::Name, _) => {
                // Drop the half-typed name, which would otherwise be listed as a known event.
                let mut names = names(&self.projects(), self.node.role, slot);
                names.retain(|name| name.label != value.text().as_str());
                names
            }
            (Shape::Any, _) => self.variants(value),
            _ => Vec::new(),
        }
    }

    /// The variants of the enum that a default, or a part of a const, must belong to.
    fn variants(&mut self, value: RawToken<'_>) -> Vec<Candidate> {
        let key =
            self.node.entries.iter().find(|entry| entry.value == Some(value)).and_then(|entry| entry.key);
        let mut candidates = Vec::new();
        for checked in &self.projects() {
            let ty = match (self.node.role, key) {
                (NodeRole::Setting(_), _) => {
                    self.parent_of(self.node).and_then(|owner| self.data_type(checked, owner))
                }
                (NodeRole::Other, Some(key)) => {
                    self.data_type(checked, self.node).and_then(|ty| inner_type(checked, &ty, key.written))
                }
                _ => self.data_type(checked, self.node),
            };
            if let Some(Definition::Enum(variants)) = ty.and_then(|ty| definition(checked, &ty)) {
                candidates.extend(Candidate::words(variants, ItemKind::EnumMember));
            }
        }
        candidates
    }
}

fn setting_candidate(setting: &Setting) -> Candidate {
    Candidate::new(setting.name, ItemKind::Property).with_card(hover::of_setting(setting))
}

fn definition<'a>(checked: &'a CheckedProject, ty: &Type) -> Option<&'a Definition> {
    let Type::Named(name) = ty.required() else { return None };
    checked.analysis.plan.types.get(name)
}

/// The type of the item, the entry or the field that `key` gives in a value of type `ty`.
fn inner_type(checked: &CheckedProject, ty: &Type, key: &str) -> Option<Type> {
    match (ty.required(), definition(checked, ty)) {
        (Type::List(inner) | Type::Map(inner), _) => Some((**inner).clone()),
        (_, Some(Definition::Record(fields))) => fields.get(key).cloned(),
        _ => None,
    }
}

/// The names that are valid in `slot`.
fn names(projects: &[CheckedProject], role: NodeRole, slot: ValueSlot) -> Vec<Candidate> {
    let of = |kinds: &[ElementKind]| declared(projects, |element| kinds.contains(&element.kind));
    let rules = || projects.iter().flat_map(|checked| &checked.index.rules).map(String::as_str);
    let plans = || projects.iter().map(|checked| &checked.analysis.plan);
    let levels = || plans().flat_map(|plan| plan.levels.iter().skip(1)).map(String::as_str);
    let with = |declared: Vec<Candidate>, words: Vec<&str>| {
        declared.into_iter().chain(Candidate::words(words, ItemKind::EnumMember)).collect()
    };
    match (slot.setting.map(|setting| setting.name), role) {
        (Some("trust" | "min-trust" | "below" | "chosen-by"), _) => {
            with(of(&[ElementKind::Trust]), levels().collect())
        }
        (Some("escape"), _) => with(of(&[ElementKind::Escape]), rules().chain(["none"]).collect()),
        (None, NodeRole::Node(ElementKind::UseRule)) => with(of(&[ElementKind::Escape]), rules().collect()),
        (Some("invalidate-on"), _) => with(Vec::new(), plans().flat_map(|plan| plan.events()).collect()),
        (Some("model"), _) => of(&[ElementKind::Model]),
        (None, NodeRole::Node(ElementKind::Mcp)) => of(&[ElementKind::Server]),
        (Some("unavailable"), _) => of(&[ElementKind::Source]),
        (None, NodeRole::Node(ElementKind::Set)) => of(&[ElementKind::Input, ElementKind::Source]),
        (Some("key"), _) => of(&[ElementKind::Secret]),
        (Some("accept" | "shows" | "hides"), _)
        | (None, NodeRole::Node(ElementKind::Use | ElementKind::Otherwise)) => {
            of(&[ElementKind::Block, ElementKind::Group])
        }
        (Some("offers" | "withholds"), _)
        | (None, NodeRole::Node(ElementKind::Tools | ElementKind::Review)) => of(&[ElementKind::Tool]),
        (Some("prompt"), _) | (None, NodeRole::Node(ElementKind::Ask)) => of(&[ElementKind::Prompt]),
        (None, NodeRole::Node(ElementKind::Args)) => {
            of(&[ElementKind::Const, ElementKind::Input, ElementKind::Source])
        }
        _ => Vec::new(),
    }
}
