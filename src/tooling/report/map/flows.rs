//! The map's account of tool flow: what each tool does, and where private text, untrusted text and a way out meet.

use std::collections::BTreeSet;

use serde::Serialize;

use super::markup::{code, codes, lines, prose, table};
use crate::plan::{Effect, Plan, PromptFlow, is_default, serde_name};

const INTRODUCTION: &str = "Untrusted text can steer a model into sending private text. That takes a prompt which holds \
    both and has a way out: a tool that sends, with no `chosen-by` or `one-of` param. Once a conversation has held \
    untrusted text, a review asks about each call, unless its tool reads or trusted text names its chosen values.";

#[derive(Serialize)]
pub(super) struct MappedFlows<'a> {
    prompts: Vec<MappedFlow<'a>>,
    tools: BTreeSet<MappedEffect<'a>>,
    /// The declarations with `private=#true`, apart from results.
    private: Vec<String>,
    refuse_private: Vec<String>,
}

#[derive(Serialize)]
struct MappedFlow<'a> {
    prompt: &'a str,
    untrusted: &'a BTreeSet<String>,
    private: &'a BTreeSet<String>,
    sends: Vec<&'a String>,
    ways_out: Vec<&'a String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct MappedEffect<'a> {
    name: &'a str,
    effect: Option<Effect>,
    /// Whether the effect is a locked server's hint.
    is_hinted: bool,
    result_trust: &'a str,
    is_result_private: bool,
    /// Each param with its level.
    chosen_by: Vec<(&'a str, &'a str)>,
}

impl<'a> MappedFlows<'a> {
    /// None for a project that declares none of this.
    pub fn of(plan: &'a Plan) -> Option<Self> {
        let flow = Some(&plan.flow).filter(|flow| !is_default(*flow))?;
        let offered = flow.prompts.values().flat_map(|prompt| &prompt.effects);
        let relevant =
            flow.prompts.iter().filter(|(_, own)| !own.effects.is_empty() || !own.private.is_empty());
        Some(MappedFlows {
            prompts: relevant.map(|(prompt, own)| mapped_flow(prompt, own)).collect(),
            tools: offered.map(|(name, effect)| mapped_effect(plan, name, *effect)).collect(),
            private: flow.private.iter().map(ToString::to_string).collect(),
            refuse_private: flow.refusers.iter().map(ToString::to_string).collect(),
        })
    }

    pub fn markdown(&self) -> Vec<String> {
        let sentences = |all: &BTreeSet<String>| lines(all.iter().map(|origin| prose(origin)));
        let prompts = self.prompts.iter().map(|flow| {
            let ways_out = if flow.ways_out.is_empty() {
                "none".to_owned()
            } else {
                format!("**{}**", codes(&flow.ways_out))
            };
            [
                code(flow.prompt),
                sentences(flow.untrusted),
                sentences(flow.private),
                codes(&flow.sends),
                ways_out,
            ]
        });
        let tools = self.tools.iter().map(|tool| {
            let effect = tool.effect.map_or("not stated".to_owned(), |effect| serde_name(&effect));
            let hinted = if tool.is_hinted { ", by its server's hint" } else { "" };
            let private = if tool.is_result_private { ", private" } else { "" };
            let chosen =
                tool.chosen_by.iter().map(|(param, level)| format!("{} by {}", code(param), prose(level)));
            [code(tool.name), effect + hinted, prose(tool.result_trust) + private, lines(chosen)]
        });
        let listed = |lead: &str, all: &[String]| match all {
            [] => String::new(),
            all => format!("{lead} {}.", prose(&all.join(", "))),
        };
        vec![
            INTRODUCTION.to_owned(),
            table(["Prompt", "Untrusted text", "Private text", "Tools that send", "Ways out"], prompts),
            table(["Tool", "Effect", "Result", "Chosen"], tools),
            listed("Declared private:", &self.private),
            listed("Private text is refused by", &self.refuse_private),
        ]
    }
}

fn mapped_flow<'a>(prompt: &'a str, flow: &'a PromptFlow) -> MappedFlow<'a> {
    let sending = flow.effects.iter().filter(|(_, effect)| **effect == Some(Effect::Sends));
    MappedFlow {
        prompt,
        untrusted: &flow.untrusted,
        private: &flow.private,
        sends: sending.map(|(tool, _)| tool).collect(),
        ways_out: flow.ways_out().collect(),
    }
}

fn mapped_effect<'a>(plan: &'a Plan, name: &'a str, effect: Option<Effect>) -> MappedEffect<'a> {
    let policy = plan.flow.tools.get(name);
    let chosen_by = policy.into_iter().flat_map(|policy| &policy.chosen_by);
    MappedEffect {
        name,
        effect,
        is_hinted: effect != policy.and_then(|policy| policy.effect),
        result_trust: policy
            .and_then(|policy| policy.result_level)
            .map_or("untrusted", |level| plan.level_name(level)),
        is_result_private: policy.is_some_and(|policy| policy.is_result_private),
        chosen_by: chosen_by.map(|(param, level)| (param.as_str(), plan.level_name(*level))).collect(),
    }
}
