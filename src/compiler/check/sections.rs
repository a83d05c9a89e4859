//! Blocks, groups and messages. Each use is checked anew, since its place decides what it may print.

use std::rc::Rc;

use super::Checker;
use super::frames::frame_keys;
use super::names::Namespace;
use super::scope::{Local, Scope};
use super::trust::TrustContext;
use super::walk::cycle;
use crate::compiler::diagnostic::{Code, Problem, Span};
use crate::compiler::syntax::settings::{self as s, Setting};
use crate::compiler::syntax::{Element, Kind, Text};
use crate::plan::{
    EscapePolicy, Lifetime, Limit, Node, NodeId, Overflow, Section, SectionKind, Speaker, TemplateId, Type,
    Unit,
};
use crate::runtime::suggest::{self, quoted};

pub(super) static LIMITS: [(&Setting, Unit); 3] =
    [(&s::MAX_BYTES, Unit::Bytes), (&s::MAX_CHARS, Unit::Chars), (&s::MAX_TOKENS, Unit::Tokens)];

/// Where something is used.
#[derive(Clone, Default)]
pub(super) struct Place<'a> {
    pub within: Within,
    pub scope: Scope,
    pub around: TrustContext,
    /// The items and the params of the groups around it, which bind params of the same name.
    pub items: Vec<Rc<Local>>,
    /// The groups around it, outermost first.
    pub groups: Vec<&'a str>,
    pub repeated: bool,
    /// Whether a condition may leave it out.
    pub conditional: bool,
    /// Where a size or a priority around it is set.
    pub cuttable: Option<Span>,
    /// Where an `otherwise` around it is written.
    pub fallback: Option<Span>,
    /// Where an `update` around it is set.
    pub held: Option<Span>,
    pub durable: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Within {
    #[default]
    Prompt,
    Message(Speaker),
    /// It is not used anywhere, and is checked as if its place were right for it.
    Unknown,
}

impl<'a> Checker<'a> {
    /// The nodes for all that `element` holds.
    pub(super) fn contents(&mut self, element: &'a Element, place: &Place<'a>) -> Vec<NodeId> {
        let mut nodes = Vec::new();
        for child in &element.children {
            if !self.belongs(child, place) {
                continue;
            }
            match child.kind {
                Kind::System | Kind::User | Kind::Assistant | Kind::History if self.walk.only_tools => {}
                Kind::System
                | Kind::User
                | Kind::Assistant
                | Kind::Cache
                | Kind::Attach
                | Kind::History
                | Kind::Tools
                    if !self.may_expand(child.keyword.span(), 0, 0) =>
                {
                    self.walk.messages += 1
                }
                Kind::Use => nodes.extend(self.uses(child, place)),
                Kind::Otherwise => {
                    let fallback =
                        self.uses(child, &Place { fallback: Some(child.keyword.span()), ..place.clone() });
                    nodes.push(self.add_node(Node::Otherwise(fallback), child.keyword.span()));
                }
                Kind::System => nodes.push(self.message(child, Speaker::System, place)),
                Kind::User => nodes.push(self.message(child, Speaker::User, place)),
                Kind::Assistant => nodes.push(self.message(child, Speaker::Assistant, place)),
                Kind::Cache => nodes.extend(self.mark(child, place)),
                Kind::Attach => nodes.extend(self.attachment(child, place)),
                Kind::History => nodes.extend(self.history(child, place)),
                Kind::Tools => nodes.extend(self.tools(child, place)),
                _ => {}
            }
        }
        nodes
    }

    fn belongs(&mut self, child: &Element, place: &Place<'a>) -> bool {
        let rule = match (child.kind, place.within) {
            (
                Kind::System | Kind::User | Kind::Assistant | Kind::History | Kind::Tools,
                Within::Message(_),
            ) => "cannot be inside a message",
            (Kind::Attach, Within::Prompt | Within::Message(Speaker::System | Speaker::Assistant)) => {
                "must be inside a `user` message"
            }
            (Kind::Use | Kind::Otherwise | Kind::Param | Kind::Each | Kind::Frame | Kind::Allow, _) => {
                return true;
            }
            _ if place.held.is_some() => "cannot be inside a group with `update`, which keeps only text",
            _ => return true,
        };
        let mut problem = Problem::new(
            Code::Conflict,
            child.keyword.span(),
            format!("`{}` {rule}", child.kind.spec().name),
        );
        problem.notes.extend(place.around.used_at.map(|at| (at, "its group is used here".to_owned())));
        self.report(problem);
        false
    }

    fn uses(&mut self, usage: &'a Element, place: &Place<'a>) -> Vec<NodeId> {
        let found: Vec<_> = usage.words().map(|name| (name, self.find(Namespace::Section, name))).collect();
        if found.iter().all(|(_, element)| element.is_some_and(|element| !element.damaged)) {
            let params =
                found.iter().filter_map(|(_, element)| *element).flat_map(|element| element.all(Kind::Param));
            let params: Vec<_> = params.map(|param| param.name().as_str()).collect();
            for (key, _) in usage.pairs.iter().filter(|(key, _)| !params.contains(&key.as_str())) {
                let help = suggest::help(key.as_str(), "params", params.iter().copied());
                let message = format!("nothing used here has a param {}", quoted(key.as_str()));
                self.error_with_help(Code::UnknownName, key.span(), message, help);
            }
        }
        // An unknown name may have been meant to hold the messages.
        self.walk.messages += found.iter().filter(|(_, element)| element.is_none()).count();
        found.into_iter().filter_map(|(name, element)| self.use_one(element?, (usage, name), place)).collect()
    }

    fn use_one(
        &mut self,
        element: &'a Element,
        usage: (&Element, &Text),
        from: &Place<'a>,
    ) -> Option<NodeId> {
        let (name, at) = (element.name().as_str(), usage.1.span());
        if element.kind == Kind::Block && from.within == Within::Prompt {
            let help = format!("write `user {{ use {name} }}` or `system {{ use {name} }}`");
            self.error_with_help(
                Code::Conflict,
                at,
                format!("the block `{name}` must be inside a message"),
                help,
            );
            self.walk.messages += 1;
            return None;
        }
        if let Some(start) = from.groups.iter().position(|group| *group == name) {
            // The same circle is met from each of its members, so it is told from its least name.
            let mut chain: Vec<_> = from.groups.iter().skip(start).copied().collect();
            let least = chain.iter().enumerate().min_by_key(|(_, name)| **name).map_or(0, |(index, _)| index);
            chain.rotate_left(least);
            let first = chain.first().and_then(|first| self.names.get(Namespace::Section, first))?;
            self.report(cycle(chain, first.name().span()));
            self.walk.messages += 1;
            return None;
        }
        if !self.may_expand(at, from.groups.len(), 0) {
            self.walk.messages += 1;
            return None;
        }
        let mut place = from.clone();
        place.scope.locals.clear();
        place.around.used_at = Some(at);
        Some(self.inside(element, |this| {
            let params = this.bind_params(element, usage, from, &mut place.scope);
            this.declared_section(element, place, params)
        }))
    }

    /// A block or a group, whose params are bound in `place` already.
    pub(super) fn declared_section(
        &mut self,
        element: &'a Element,
        mut place: Place<'a>,
        params: Vec<(String, TemplateId)>,
    ) -> NodeId {
        let name = element.name();
        self.used.insert(name.span());
        if place.durable {
            self.durable.insert(name.as_str());
        }
        place.groups.push(name.as_str());
        place.items.extend(place.scope.locals.iter().cloned());
        let kind = if element.kind == Kind::Block { SectionKind::Block } else { SectionKind::Group };
        self.section(
            element,
            Section { name: name.as_str().to_owned(), kind, params, ..Section::default() },
            place,
        )
    }

    fn message(&mut self, element: &'a Element, role: Speaker, from: &Place<'a>) -> NodeId {
        self.walk.messages += 1;
        let durable = element.flag(&s::DURABLE) == Some(true);
        let mut place = Place { within: Within::Message(role), durable, ..from.clone() };
        place.around.used_at = None;
        let kind = SectionKind::Message { role, durable };
        let section = Section { name: element.kind.spec().name.to_owned(), kind, ..Section::default() };
        self.inside(element, |this| this.section(element, section, place))
    }

    fn section(&mut self, element: &'a Element, mut section: Section, mut place: Place<'a>) -> NodeId {
        let reads = self.walk.reads.len();
        // `tools` is worked out by evaluating the groups that hold tools, so their conditions cannot read it.
        let offers = place.scope.offers.take_if(|offers| offers.groups.contains(&section.name));
        let repetition = self.repetition(element, &mut place.scope);
        place.scope.offers = place.scope.offers.take().or(offers);
        place.items.extend(repetition.item);
        (section.when, section.each) = (repetition.when, repetition.each);
        self.check_section_effects(element, place.within);
        read_settings(element, &mut section);
        let copied = section.about.iter().chain(&section.separator).chain([&section.name]).map(String::len);
        self.may_expand(element.name().span(), 0, copied.sum::<usize>() + 1);
        section.floor = element.str(&s::MIN_TRUST).and_then(|name| self.level_named(name));
        self.surround(element, &section, &mut place);
        self.protect_keys_in(section.separator.as_slice());

        section.frame = self.frame(element, &place.scope, &place.around);
        section.body = self.body(element, &place);
        section.shorter =
            element.texts(&s::SHORTER).map(|text| self.prose(text, &place.scope, &place.around)).collect();
        section.receipt = self.receipt(element, &place.scope);
        section.items = self.nested(|this| this.contents(element, &place));
        if section.update.is_some() {
            self.walk.steady_reads_from(reads);
        }
        self.add_node(Node::Section(Box::new(section)), element.name().span())
    }

    /// Adds what `element` says about all inside it to `place`.
    fn surround(&mut self, element: &Element, section: &Section, place: &mut Place<'a>) {
        let frames = frame_keys(element);
        if place.within == Within::Prompt {
            for at in frames.iter().copied().chain(element.key(&s::SHORTER)) {
                let help = "set it on the messages inside";
                self.error_with_help(Code::Conflict, at, "a group of messages has no text of its own", help);
            }
        }
        // A part that was left out may have been a frame.
        place.around.framed |= !frames.is_empty() || element.damaged;
        self.raise_floor(element, &mut place.around);
        let own = self.protection(element);
        let escaping = &mut place.around.escaping;
        escaping.rules.splice(0..0, own.rules);
        escaping.waiver = own.waiver.or(escaping.waiver.take());

        let cut_at =
            LIMITS.iter().map(|(setting, _)| *setting).chain([&s::PRIORITY]).find_map(|s| element.key(s));
        place.cuttable = cut_at.or(place.cuttable);
        if let Some((at, outer)) = element.key(&s::UPDATE).zip(place.held) {
            let problem =
                Problem::new(Code::Conflict, at, "this is inside a group that has an `update` of its own");
            self.report(problem.note(outer, "the group's text is kept as a whole"));
        }
        place.held = place.held.or(element.key(&s::UPDATE));
        place.repeated |= section.each.is_some();
        place.conditional |= section.when.is_some() || section.each.is_some();
    }

    pub(super) fn raise_floor(&mut self, element: &Element, around: &mut TrustContext) {
        let own = element.text(&s::MIN_TRUST).and_then(|name| Some((self.level(name)?, name.span())));
        around.floor = around.floor.into_iter().chain(own).min();
    }

    fn receipt(&mut self, element: &Element, scope: &Scope) -> Option<TemplateId> {
        // A receipt is not text of the prompt, so what it reads cannot move the prefix.
        let start = self.walk.reads.len();
        let checked = self.expression(element.value(&s::RECEIPT)?, scope);
        self.walk.steady_reads_from(start);
        self.assign(&checked, &Type::List(Box::new(Type::Json)), "a receipt");
        Some(self.add_expression(&checked, EscapePolicy::default()))
    }

    fn attachment(&mut self, element: &Element, place: &Place<'a>) -> Option<NodeId> {
        let checked = self.expression(element.args.first()?, &place.scope);
        let one = Type::Media.optional();
        let is_list = self.item(&checked.value.ty.present()).is_some();
        let wanted = if is_list { Type::List(Box::new(one)).optional() } else { one };
        let media = self.assign(&checked, &wanted, "an attachment");
        // Media is a part of its own, which no text can pass for.
        let around = TrustContext { framed: true, ..place.around.clone() };
        let escape_policy = self.treat(&checked.printed(self.label(&media)), &around);
        let expression = self.add_expression(&checked, escape_policy);
        self.walk.marks.content += 1;
        Some(self.add_node(Node::Attach(expression), element.keyword.span()))
    }
}

fn read_settings(element: &Element, section: &mut Section) {
    section.about = element.str(&s::ABOUT).map(str::to_owned);
    section.separator = element.str(&s::SEPARATOR).map(str::to_owned);
    section.untrimmed = element.flag(&s::TRIM) == Some(false);
    section.update = match element.str(&s::UPDATE) {
        Some("never") => Some(Lifetime::Forever),
        _ => element.millis(&s::UPDATE).map(Lifetime::Millis),
    };
    section.priority = element.number(&s::PRIORITY);
    section.limits = LIMITS
        .iter()
        .filter_map(|(setting, unit)| Some(Limit { unit: *unit, most: element.number(setting)? }))
        .collect();
    section.overflow = match element.str(&s::OVERFLOW) {
        Some("drop") => Overflow::Drop,
        Some("fail") => Overflow::Fail,
        _ => Overflow::Clip,
    };
}
