//! Nodes, settings and their values.

use gen_lsp_types::CompletionItemKind as ItemKind;

use super::{Choice, Choices, Typing, declared, template};
use crate::compiler::check::{COUNTERS, METHODS, Namespace};
use crate::compiler::diagnostic::Code;
use crate::compiler::syntax::Kind;
use crate::compiler::syntax::nodes::{DECLARATIONS, Own};
use crate::compiler::syntax::settings::{self as s, Extent, Setting, Shape};
use crate::compiler::syntax::tokens::{Token, TokenKind, spell};
use crate::plan::{Definition, Type};
use crate::tooling::lsp::checked::Checked;
use crate::tooling::lsp::hover::{self, Card};
use crate::tooling::lsp::outline::{Node, Outline, Role, Slot};

const DURATIONS: [&str; 4] = ["30s", "5m", "1h", "1d"];
/// Stands for the word at the cursor, so that there always is one.
const STAND_IN: &str = "_";

pub(super) fn complete(typing: &mut Typing<'_>, text: &str, offset: usize) -> Option<Choices> {
    let text = format!("{}{STAND_IN}{}", text.get(..offset)?, text.get(offset..)?);
    let outline = Outline::of(&text);
    let node = outline.nodes.iter().rfind(|node| node.name.start <= offset)?;
    let holds = |token: &Token<'_>| token.range().contains(&offset);
    let mut cursor = Cursor { typing, outline: &outline, node, offset };
    if holds(&node.name) {
        return Some((node.name.start..offset, cursor.node_names()));
    }
    let (entry, slot) = node.slots().find(|(entry, _)| entry.key.iter().chain(&entry.value).any(holds))?;
    let Some(value) = entry.value.filter(holds) else {
        return Some((entry.key?.start..offset, cursor.keys("")));
    };
    let (range, mut choices) = match slot {
        Some(slot) => cursor.values(value, slot).unwrap_or((value.start..offset, Vec::new())),
        None => (value.start..offset, Vec::new()),
    };
    let required = match node.role {
        Role::Node(kind) => kind.spec().args.len(),
        Role::Setting(_) => 1,
        Role::Other => 0,
    };
    let is_optional = slot.is_none_or(|slot| slot.position.is_some_and(|position| position >= required));
    if value.kind == TokenKind::Word && is_optional && range.start == value.start {
        choices.extend(cursor.keys("="));
    }
    Some((range, choices))
}

struct Cursor<'a, 'w> {
    typing: &'a mut Typing<'w>,
    outline: &'a Outline<'a>,
    node: &'a Node<'a>,
    offset: usize,
}

impl Cursor<'_, '_> {
    fn parent_of(&self, node: &Node<'_>) -> Option<&Node<'_>> {
        self.outline.nodes.get(node.parent?)
    }

    fn projects(&mut self) -> Vec<Checked> {
        self.typing.check_as(self.outline.mended(None, ""))
    }

    /// The settings that `node` may still be given.
    fn open_settings(&self, node: &Node<'_>) -> Vec<&'static Setting> {
        let is_child =
            |child: &&Node<'_>| self.parent_of(child).is_some_and(|parent| std::ptr::eq(parent, node));
        let children = self.outline.nodes.iter().filter(is_child).map(|child| child.name.written);
        let given: Vec<_> =
            node.entries.iter().filter_map(|entry| Some(entry.key?.written)).chain(children).collect();
        let is_open = |setting: &&Setting| {
            matches!(setting.extent, Extent::Repeated | Extent::Named) || !given.contains(&setting.name)
        };
        node.kind().into_iter().flat_map(|kind| kind.spec().settings()).filter(is_open).collect()
    }

    fn node_names(&mut self) -> Vec<Choice> {
        let nodes = |kinds: &[Kind]| {
            let choice =
                |kind: &Kind| Choice::new(kind.spec().name, ItemKind::Keyword).about(hover::of_kind(*kind));
            kinds.iter().map(choice).collect::<Vec<_>>()
        };
        let Some(parent) = self.node.parent.and_then(|parent| self.outline.nodes.get(parent)) else {
            return nodes(DECLARATIONS);
        };
        match parent.kind().map(Kind::spec) {
            Some(spec) if spec.own == Own::Fields => Vec::new(),
            Some(spec) if spec.own != Own::Data => nodes(spec.children)
                .into_iter()
                .chain(self.open_settings(parent).into_iter().map(setting))
                .collect(),
            _ => self.fields(parent),
        }
    }

    /// The names that could come before an `=`, each with `ending`.
    fn keys(&mut self, ending: &str) -> Vec<Choice> {
        let settings =
            self.open_settings(self.node).into_iter().filter(|setting| setting.extent != Extent::Named);
        let mut keys: Vec<_> = settings.map(setting).collect();
        match self.node.role {
            Role::Node(Kind::Use | Kind::Otherwise) => keys.extend(self.params()),
            Role::Node(Kind::Ask) => {
                keys.extend(declared(&self.projects(), |value| value.kind == Kind::Input))
            }
            Role::Setting(_) => keys.extend(self.node.role.setting(s::REASON.name).map(setting)),
            Role::Other => keys.extend(self.fields(self.node)),
            Role::Node(_) => {}
        }
        keys.retain(|key| {
            self.node.entries.iter().all(|entry| entry.key.is_none_or(|given| given.written != key.label))
        });
        keys.into_iter().map(|key| Choice { text: Some(spell(&key.label) + ending), ..key }).collect()
    }

    /// The params of what a `use` names.
    fn params(&mut self) -> Vec<Choice> {
        let used: Vec<_> = self.node.arguments().map(|name| name.text()).collect();
        let mut params = Vec::new();
        for checked in &self.projects() {
            let named = checked
                .elements()
                .filter(|element| used.iter().any(|name| name.as_str() == element.name().as_str()));
            params.extend(
                named
                    .flat_map(|element| element.all(Kind::Param))
                    .map(|param| Choice::declared(checked, param)),
            );
        }
        params
    }

    /// The type of the value that `node` spells out, as a const, a `set` or a part of one does.
    fn data_type(&self, checked: &Checked, node: &Node<'_>) -> Option<Type> {
        if node.kind() == Some(Kind::Set) {
            let (plan, name) = (&checked.analysis.plan, node.argument(0)?);
            let source = || plan.sources.get(name.as_str()).map(|source| source.visible_type());
            return plan.inputs.get(name.as_str()).map(|input| input.ty.clone()).or_else(source);
        }
        if node.kind().is_some() {
            return node.argument(1)?.as_str().parse().ok();
        }
        inner_type(checked, &self.data_type(checked, self.parent_of(node)?)?, node.name.text().as_str())
    }

    fn fields(&mut self, node: &Node<'_>) -> Vec<Choice> {
        let mut choices = Vec::new();
        for checked in &self.projects() {
            if let Some(Definition::Record(fields)) =
                self.data_type(checked, node).and_then(|ty| definition(checked, &ty))
            {
                let field = |(name, ty): (&String, &Type)| {
                    Choice::new(name, ItemKind::Field).about(Card::new(format!("{name}: {ty}"), ""))
                };
                choices.extend(fields.iter().map(field));
            }
        }
        choices
    }

    fn values(&mut self, value: Token<'_>, slot: Slot) -> Option<Choices> {
        let text = value.text();
        let cursor = text.offset_of(self.offset);
        let typed = text.as_str().get(..cursor)?;
        let (range, mut choices) = match slot.shape {
            Shape::Template | Shape::Expression => {
                let check = |typing: &mut Typing<'_>, probe: String| {
                    Some(typing.check_as(self.outline.mended(Some(value.start), &probe)))
                };
                template::complete(self.typing, typed, slot.shape == Shape::Expression, check)?
            }
            Shape::Path => {
                let (len, paths) = self.typing.paths(typed);
                (cursor - len..cursor, paths)
            }
            Shape::Type => (typed.rfind('<').map_or(0, |at| at + 1)..cursor, self.types()),
            _ => (0..cursor, self.words(value, slot)),
        };
        if value.kind == TokenKind::Word && range.start == 0 && slot.shape != Shape::Bool {
            choices.iter_mut().for_each(|choice| choice.text = Some(spell(&choice.label)));
        }
        Some((text.span_of(range.start..range.start).start..self.offset, choices))
    }

    fn types(&mut self) -> Vec<Choice> {
        let built_in = Type::BUILT_IN.map(|(name, _)| name).into_iter().chain(["list", "map"]);
        let own = declared(&self.projects(), |element| Namespace::of(element.kind) == Some(Namespace::Type));
        Choice::words(built_in, ItemKind::Keyword).into_iter().chain(own).collect()
    }

    fn words(&mut self, value: Token<'_>, slot: Slot) -> Vec<Choice> {
        let words = |words: Vec<&str>| Choice::words(words, ItemKind::EnumMember);
        match (slot.shape, slot.setting) {
            (Shape::Word(known), _) => words(known.to_vec()),
            (Shape::Duration(known), _) => words([known, &DURATIONS].concat()),
            (Shape::Bool, _) => words(vec!["#true", "#false"]),
            (_, Some(setting)) if *setting == s::METHOD => words(METHODS.to_vec()),
            (_, Some(setting)) if *setting == s::TOKENIZER => {
                words(COUNTERS.iter().map(|counter| counter.name()).collect())
            }
            (Shape::Name, None) if self.node.kind() == Some(Kind::Allow) => {
                words(Code::warnings().map(Code::name).collect())
            }
            (Shape::Name, _) => {
                // An event that is being typed would otherwise be among those that are known.
                let mut names = names(&self.projects(), self.node.role, slot);
                names.retain(|name| name.label != value.text().as_str());
                names
            }
            (Shape::Any, _) => self.variants(value),
            _ => Vec::new(),
        }
    }

    /// The words of the enum that a default or a part of a const must be.
    fn variants(&mut self, value: Token<'_>) -> Vec<Choice> {
        let key =
            self.node.entries.iter().find(|entry| entry.value == Some(value)).and_then(|entry| entry.key);
        let mut choices = Vec::new();
        for checked in &self.projects() {
            let ty = match (self.node.role, key) {
                (Role::Setting(_), _) => {
                    self.parent_of(self.node).and_then(|owner| self.data_type(checked, owner))
                }
                (Role::Other, Some(key)) => {
                    self.data_type(checked, self.node).and_then(|ty| inner_type(checked, &ty, key.written))
                }
                _ => self.data_type(checked, self.node),
            };
            if let Some(Definition::Enum(variants)) = ty.and_then(|ty| definition(checked, &ty)) {
                choices.extend(Choice::words(variants, ItemKind::EnumMember));
            }
        }
        choices
    }
}

fn setting(setting: &Setting) -> Choice {
    Choice::new(setting.name, ItemKind::Property).about(hover::of_setting(setting))
}

fn definition<'a>(checked: &'a Checked, ty: &Type) -> Option<&'a Definition> {
    let Type::Named(name) = ty.required() else { return None };
    checked.analysis.plan.types.get(name)
}

/// The type of the item, the entry or the field that `key` gives in a value of type `ty`.
fn inner_type(checked: &Checked, ty: &Type, key: &str) -> Option<Type> {
    match (ty.required(), definition(checked, ty)) {
        (Type::List(inner) | Type::Map(inner), _) => Some((**inner).clone()),
        (_, Some(Definition::Record(fields))) => fields.get(key).cloned(),
        _ => None,
    }
}

/// What a name may refer to in this slot.
fn names(projects: &[Checked], role: Role, slot: Slot) -> Vec<Choice> {
    let of = |kinds: &[Kind]| declared(projects, |element| kinds.contains(&element.kind));
    let rules = || projects.iter().flat_map(|checked| &checked.index.rules).map(String::as_str);
    let plans = || projects.iter().map(|checked| &checked.analysis.plan);
    let with = |declared: Vec<Choice>, words: Vec<&str>| {
        declared.into_iter().chain(Choice::words(words, ItemKind::EnumMember)).collect()
    };
    match (slot.setting.map(|setting| setting.name), role) {
        (Some("trust" | "min-trust" | "below"), _) => with(
            of(&[Kind::Trust]),
            plans().flat_map(|plan| plan.levels.iter().skip(1)).map(String::as_str).collect(),
        ),
        (Some("escape"), _) => with(of(&[Kind::Escape]), rules().chain(["none"]).collect()),
        (None, Role::Node(Kind::UseRule)) => with(of(&[Kind::Escape]), rules().collect()),
        (Some("invalidate-on"), _) => with(Vec::new(), plans().flat_map(|plan| plan.events()).collect()),
        (Some("model"), _) => of(&[Kind::Model]),
        (Some("unavailable"), _) => of(&[Kind::Source]),
        (None, Role::Node(Kind::Set)) => of(&[Kind::Input, Kind::Source]),
        (Some("key"), _) => of(&[Kind::Secret]),
        (Some("accept" | "shows" | "hides"), _) | (None, Role::Node(Kind::Use | Kind::Otherwise)) => {
            of(&[Kind::Block, Kind::Group])
        }
        (Some("offers" | "withholds"), _) | (None, Role::Node(Kind::Tools)) => of(&[Kind::Tool]),
        (Some("prompt"), _) | (None, Role::Node(Kind::Ask)) => of(&[Kind::Prompt]),
        (None, Role::Node(Kind::Args)) => of(&[Kind::Const, Kind::Input, Kind::Source]),
        _ => Vec::new(),
    }
}
