//! Blocks, groups and messages. Each use is checked separately, since its context decides what it may print.

use std::rc::Rc;

use super::Checker;
use super::bodies::dialect_of;
use super::frames::frame_settings;
use super::names::Namespace;
use super::pass::{PassMode, cycle_error};
use super::scope::{LocalBinding, Scope};
use super::tools::OfferedTools;
use super::trust::TrustContext;
use crate::compiler::diagnostic::{Code, RawDiagnostic, Span};
use crate::compiler::syntax::settings::{self as s, Setting};
use crate::compiler::syntax::{Element, ElementKind, Text};
use crate::plan::{
    Dialect, EscapePolicy, Lifetime, Limit, Node, NodeId, Section, SectionKind, Speaker, TemplateId, Type,
    Unit, from_serde_name,
};
use crate::runtime::suggest;
use crate::runtime::wording::quoted;

pub(super) static LIMITS: [(&Setting, Unit); 3] =
    [(&s::MAX_BYTES, Unit::Bytes), (&s::MAX_CHARS, Unit::Chars), (&s::MAX_TOKENS, Unit::Tokens)];

/// The context that a section, a tool or a mark inherits from the nodes around its use.
#[derive(Clone, Default)]
pub(super) struct UseSite<'a> {
    pub parent: ParentKind,
    pub scope: Scope,
    pub trust: TrustContext,
    /// The items and params of the enclosing groups, which implicitly bind params of the same name.
    pub inherited: Vec<Rc<LocalBinding>>,
    /// The enclosing groups, outermost first.
    pub groups: Vec<&'a str>,
    pub repeated: bool,
    /// Whether an enclosing `when` or `each` may leave this node out.
    pub conditional: bool,
    /// The span of an enclosing size limit or priority.
    pub cuttable_at: Option<Span>,
    /// The span of an enclosing `otherwise`.
    pub fallback_at: Option<Span>,
    /// The span of an enclosing `update`.
    pub frozen_at: Option<Span>,
    pub durable: bool,
}

impl UseSite<'_> {
    /// The top level of a prompt that offers these tools.
    pub fn offering(offers: Rc<OfferedTools>) -> Self {
        Self {
            scope: Scope { offers: Some(offers), is_in_prompt: true, ..Scope::default() },
            ..Self::default()
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum ParentKind {
    #[default]
    Prompt,
    Message(Speaker),
    /// The declaration is unused, and is checked as if its parent were of the right kind.
    Unknown,
}

impl<'a> Checker<'a> {
    pub(super) fn check_children(&mut self, element: &'a Element, site: &UseSite<'a>) -> Vec<NodeId> {
        let mut nodes = Vec::new();
        for child in &element.children {
            let is_message = matches!(
                child.kind,
                ElementKind::System | ElementKind::User | ElementKind::Assistant | ElementKind::History
            );
            // These nodes are allowed only in some places, and count towards the expansion limit.
            let is_structure = is_message
                || matches!(child.kind, ElementKind::Cache | ElementKind::Attach | ElementKind::Tools);
            match child.kind {
                _ if is_structure && !self.check_parent(child, site) => {}
                _ if is_message && self.pass.mode == PassMode::FindTools => {}
                _ if is_structure && !self.try_expand(child.keyword.span(), 0, 0) => self.pass.messages += 1,
                ElementKind::Use => nodes.extend(self.check_use(child, site)),
                ElementKind::Otherwise => {
                    let at = child.keyword.span();
                    let fallback = self.check_use(child, &UseSite { fallback_at: Some(at), ..site.clone() });
                    nodes.push(self.add_node(Node::Otherwise(fallback), at));
                }
                ElementKind::System => nodes.push(self.check_message(child, Speaker::System, site)),
                ElementKind::User => nodes.push(self.check_message(child, Speaker::User, site)),
                ElementKind::Assistant => nodes.push(self.check_message(child, Speaker::Assistant, site)),
                ElementKind::Cache => nodes.extend(self.cache_mark(child, site)),
                ElementKind::Attach => nodes.extend(self.attachment(child, site)),
                ElementKind::History => nodes.extend(self.check_history(child, site)),
                ElementKind::Tools => nodes.extend(self.check_tools(child, site)),
                _ => {}
            }
        }
        nodes
    }

    /// Whether a message, a history, `tools`, a mark or an attachment may stand at `site`. Reports an error if not.
    fn check_parent(&mut self, child: &Element, site: &UseSite<'a>) -> bool {
        let goes_in_message = matches!(child.kind, ElementKind::Cache | ElementKind::Attach);
        let rule = match (child.kind, site.parent) {
            (_, ParentKind::Message(_)) if !goes_in_message => "cannot be inside a message",
            (
                ElementKind::Attach,
                ParentKind::Prompt | ParentKind::Message(Speaker::System | Speaker::Assistant),
            ) => "must be inside a `user` message",
            _ if site.frozen_at.is_some() => "cannot be inside a group with `update`, which keeps only text",
            _ => return true,
        };
        let message = format!("`{}` {rule}", child.kind.spec().name);
        let mut diagnostic = RawDiagnostic::new(Code::Conflict, child.keyword.span(), message);
        diagnostic.notes.extend(site.trust.used_at.map(|at| (at, "its group is used here".to_owned())));
        self.report(diagnostic);
        false
    }

    fn check_use(&mut self, usage: &'a Element, site: &UseSite<'a>) -> Vec<NodeId> {
        let found: Vec<_> =
            usage.words().map(|name| (name, self.resolve_name(Namespace::Section, name))).collect();
        if found.iter().all(|(_, element)| element.is_some_and(|element| !element.has_errors)) {
            let elements = found.iter().filter_map(|(_, element)| *element);
            let params = elements.flat_map(|element| element.all(ElementKind::Param));
            let params: Vec<_> = params.map(|param| param.name().as_str()).collect();
            for (key, _) in usage.pairs.iter().filter(|(key, _)| !params.contains(&key.as_str())) {
                let message = format!("nothing used here has a param {}", quoted(key.as_str()));
                let help = suggest::help(key.as_str(), "params", params.clone());
                self.error_with_help(Code::UnknownName, key.span(), message, help);
            }
        }
        let expand = |&(name, element): &(_, Option<_>)| self.expand_use(element?, (usage, name), site);
        let nodes: Vec<_> = found.iter().filter_map(expand).collect();
        // An unknown or refused name may have been meant to hold the messages.
        self.pass.messages += found.len() - nodes.len();
        nodes
    }

    fn expand_use(
        &mut self,
        element: &'a Element,
        usage: (&Element, &Text),
        from: &UseSite<'a>,
    ) -> Option<NodeId> {
        let name = element.name().as_str();
        let at = usage.1.span();
        if element.kind == ElementKind::Block && from.parent == ParentKind::Prompt {
            let help = format!("write `user {{ use {name} }}` or `system {{ use {name} }}`");
            let message = format!("the block `{name}` must be inside a message");
            self.error_with_help(Code::Conflict, at, message, help);
            return None;
        }
        if let Some(start) = from.groups.iter().position(|group| *group == name) {
            // Each member meets the same cycle, so it is reported from the name that sorts first.
            let mut chain: Vec<_> = from.groups.iter().skip(start).copied().collect();
            let least = chain.iter().enumerate().min_by_key(|(_, name)| **name).map_or(0, |(index, _)| index);
            chain.rotate_left(least);
            let first = chain.first().and_then(|first| self.names.get(Namespace::Section, first))?;
            self.report(cycle_error(chain, first.name().span()));
            return None;
        }
        if !self.try_expand(at, from.groups.len(), 0) {
            return None;
        }
        let mut site = from.clone();
        site.scope.locals.clear();
        site.trust.used_at = Some(at);
        Some(self.in_declaration(element, |this| {
            let params = this.bind_params(element, usage, from, &mut site.scope);
            this.declared_section(element, site, params)
        }))
    }

    /// Checks a block or a group whose params are already bound in `site`.
    pub(super) fn declared_section(
        &mut self,
        element: &'a Element,
        mut site: UseSite<'a>,
        params: Vec<(String, TemplateId)>,
    ) -> NodeId {
        let name = element.name();
        self.used.insert(name.span());
        if site.durable {
            self.durable.insert(name.as_str());
        }
        site.groups.push(name.as_str());
        site.inherited.extend(site.scope.locals.iter().cloned());
        let kind = if element.kind == ElementKind::Block { SectionKind::Block } else { SectionKind::Group };
        let section = Section { name: name.as_str().to_owned(), kind, params, ..Section::default() };
        self.check_section(element, section, site)
    }

    fn check_message(&mut self, element: &'a Element, role: Speaker, from: &UseSite<'a>) -> NodeId {
        self.pass.messages += 1;
        let durable = element.flag(&s::DURABLE) == Some(true);
        let mut site = UseSite { parent: ParentKind::Message(role), durable, ..from.clone() };
        site.trust.used_at = None;
        let kind = SectionKind::Message { role, durable };
        let section = Section { name: element.kind.spec().name.to_owned(), kind, ..Section::default() };
        self.in_declaration(element, |this| this.check_section(element, section, site))
    }

    fn check_section(&mut self, element: &'a Element, mut section: Section, mut site: UseSite<'a>) -> NodeId {
        let reads = self.pass.reads.len();
        // `tools` is worked out by evaluating the groups that hold tools, so their conditions cannot read it.
        let offers = site.scope.offers.take_if(|offers| offers.groups.contains(&section.name));
        let repetition = self.when_and_each(element, &mut site.scope);
        site.scope.offers = site.scope.offers.take().or(offers);
        site.inherited.extend(repetition.item);
        section.when = repetition.when;
        section.each = repetition.each;
        self.check_section_effects(element, site.parent);
        read_settings(element, &mut section);
        let copied = section.about.iter().chain(&section.separator).chain([&section.name]).map(String::len);
        self.try_expand(element.name().span(), 0, copied.sum::<usize>() + 1);
        section.floor = element.str(&s::MIN_TRUST).and_then(|name| self.level_named(name));
        self.enter_section(element, &section, &mut site);
        self.protect_keys_in(section.separator.as_slice());

        section.frame = self.check_frame(element, &site.scope, &site.trust);
        section.body = self.check_body(element, &site);
        let shorter = element.texts(&s::SHORTER);
        section.shorter = shorter.map(|text| self.add_prompt_text(text, &site.scope, &site.trust)).collect();
        section.receipt = self.receipt(element, &site.scope);
        section.items = self.with_own_pieces(|this| this.check_children(element, &site));
        if section.update.is_some() {
            self.pass.clear_volatility_from(reads);
        }
        self.add_node(Node::Section(Box::new(section)), element.name().span())
    }

    /// Updates `site` with the settings of `element` that its children inherit.
    fn enter_section(&mut self, element: &Element, section: &Section, site: &mut UseSite<'a>) {
        let frames = frame_settings(element);
        if site.parent == ParentKind::Prompt {
            for at in frames.iter().copied().chain(element.key(&s::SHORTER)) {
                let help = "set it on the messages inside";
                self.error_with_help(Code::Conflict, at, "a group of messages has no text of its own", help);
            }
        }
        // The lost part of a damaged element may have been a frame.
        site.trust.framed |= !frames.is_empty() || element.has_errors;
        self.raise_floor(element, &mut site.trust);
        let own = self.trust_settings(element);
        let escaping = &mut site.trust.escaping;
        escaping.rules.splice(0..0, own.rules);
        escaping.waiver = own.waiver.or(escaping.waiver.take());

        let cut_at =
            LIMITS.iter().map(|(setting, _)| *setting).chain([&s::PRIORITY]).find_map(|s| element.key(s));
        site.cuttable_at = cut_at.or(site.cuttable_at);
        if let Some((at, outer)) = element.key(&s::UPDATE).zip(site.frozen_at) {
            let message = "this is inside a group that has an `update` of its own";
            let diagnostic = RawDiagnostic::new(Code::Conflict, at, message);
            self.report(diagnostic.note(outer, "the group's text is kept as a whole"));
        }
        site.frozen_at = site.frozen_at.or(element.key(&s::UPDATE));
        site.repeated |= section.each.is_some();
        site.conditional |= section.when.is_some() || section.each.is_some();
    }

    pub(super) fn raise_floor(&mut self, element: &Element, trust: &mut TrustContext) {
        let own = element.text(&s::MIN_TRUST).and_then(|name| Some((self.resolve_level(name)?, name.span())));
        trust.floor = trust.floor.into_iter().chain(own).min();
    }

    fn receipt(&mut self, element: &Element, scope: &Scope) -> Option<TemplateId> {
        // A receipt is not prompt text, so its reads cannot invalidate the cached prefix.
        let start = self.pass.reads.len();
        let checked = self.check_expr(element.value(&s::RECEIPT)?, scope);
        self.pass.clear_volatility_from(start);
        self.coerce(&checked, &Type::List(Box::new(Type::Json)), "a receipt");
        Some(self.add_expression(&checked, EscapePolicy::default()))
    }

    fn attachment(&mut self, element: &Element, site: &UseSite<'a>) -> Option<NodeId> {
        let checked = self.check_expr(element.args.first()?, &site.scope);
        let single = Type::Media.optional();
        let is_list = self.item_type(&checked.value.ty.present()).is_some();
        let wanted = if is_list { Type::List(Box::new(single)).optional() } else { single };
        let media = self.coerce(&checked, &wanted, "an attachment");
        // Media is a separate part of the message, which no text can imitate, so it counts as framed.
        let trust = TrustContext { framed: true, ..site.trust.clone() };
        let expression = self.add_prompt_data(&checked, self.taint_of(&media), &trust);
        self.pass.marks.content += 1;
        Some(self.add_node(Node::Attach(expression), element.keyword.span()))
    }
}

fn read_settings(element: &Element, section: &mut Section) {
    section.about = element.str(&s::ABOUT).map(str::to_owned);
    section.separator = element.str(&s::SEPARATOR).map(str::to_owned);
    // Jinja2 trims nothing.
    section.untrimmed = !element.flag(&s::TRIM).unwrap_or(dialect_of(element) != Dialect::Jinja2);
    section.update = match element.str(&s::UPDATE) {
        Some("never") => Some(Lifetime::Forever),
        _ => element.millis(&s::UPDATE).map(Lifetime::Millis),
    };
    section.priority = element.number(&s::PRIORITY);
    section.limits = LIMITS
        .iter()
        .filter_map(|(setting, unit)| Some(Limit { unit: *unit, most: element.number(setting)? }))
        .collect();
    section.overflow = element.str(&s::OVERFLOW).and_then(from_serde_name).unwrap_or_default();
}
