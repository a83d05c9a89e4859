//! A loaded plan, with everything that can be computed before the first request.

use std::sync::Arc;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::{IndexMap, IndexSet};

use super::history::PreparedCache;
use super::render_cache::RenderCache;
use super::version::Versions;
use crate::plan::{Expression, Model, Node, NodeId, Plan, Prompt, Source, Template, TemplateId, json_schema};
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::guard::Guard;
use crate::runtime::providers::ModelProfile;
use crate::runtime::review::ReviewRules;
use crate::runtime::suggest;
use crate::runtime::template::tape::TapeValue;
use crate::runtime::template::{self, DecodeCache, Validator, Value, validate_input};
use crate::runtime::wording::quoted;

pub(crate) struct Program {
    pub plan: Plan,
    pub hash: String,
    pub guard: Guard,
    pub review_rules: Arc<ReviewRules>,
    /// The inputs (`None`) and the sources. A request keeps its state for each under the same index.
    pub live: IndexMap<String, Option<LiveSource>, RandomState>,
    consts: HashMap<String, Value>,
    /// By node, the names that a section's own templates read, each once.
    reads: Vec<Vec<String>>,
    /// By prompt, the reachable values when the caller gives no source.
    reaches: HashMap<String, Arc<ReachableValues>>,
    /// By prompt, the JSON Schema of a typed answer.
    outputs: HashMap<String, serde_json::Value>,
    profiles: HashMap<String, ModelProfile>,
    /// The profile for a prompt that names no model.
    no_model: ModelProfile,
    pub(super) versions: Versions,
    /// By prompt, the cache of rendered sections. Its content never changes a result.
    pub(super) render_caches: HashMap<String, RenderCache>,
    /// The caches of histories' messages, which never change a result either.
    decoded_messages: DecodeCache,
    pub(super) prepared_messages: PreparedCache,
}

pub(crate) struct LiveSource {
    pub source: Source,
    /// A hash of the source's whole definition.
    pub digest: blake3::Hash,
    /// Whether another source reads this source, directly or through an `ask` prompt.
    pub has_readers: bool,
}

/// The inputs and the sources that some names depend on, transitively. Each list is sorted.
pub(crate) struct ReachableValues {
    pub inputs: Vec<String>,
    pub sources: Vec<String>,
    /// The sources that read other values.
    readers: Vec<String>,
}

impl ReachableValues {
    pub fn new<'a>(
        plan: &'a Plan,
        names: impl IntoIterator<Item = &'a String>,
        given: impl Fn(&str) -> bool,
    ) -> ReachableValues {
        let reached = plan.reach(names, given).into_iter().map(String::from);
        let (inputs, sources): (_, Vec<_>) = reached.partition(|name| plan.inputs.contains_key(name));
        let reads = |name: &&String| plan.sources.get(*name).is_some_and(|source| !source.reads.is_empty());
        ReachableValues { inputs, readers: sources.iter().filter(reads).cloned().collect(), sources }
    }
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Plan, format!("the plan is damaged: {cause}"))
}

impl Program {
    /// Loads the text of a built plan.
    pub fn from_json(text: &str) -> Result<Program, Error> {
        let (plan, hash) =
            Plan::from_json(text).map_err(|error| Error::new(ErrorKind::Plan, error.to_string()))?;
        Program::new(plan, hash)
    }

    pub fn new(plan: Plan, hash: String) -> Result<Program, Error> {
        let mut consts = HashMap::default();
        for (name, constant) in &plan.consts {
            let validated =
                validate_input(name, &constant.value, &constant.ty, &plan.types).map_err(damaged)?;
            consts.insert(name.clone(), validated.value);
        }
        let reads_of = |node: &Node| {
            let Node::Section(section) = node else { return Vec::new() };
            let templates = section.templates().filter_map(|id| plan.templates.get(id.0));
            let names: IndexSet<_> = templates.flat_map(|template| &template.reads).collect();
            names.into_iter().cloned().collect()
        };
        let reads = plan.nodes.iter().map(reads_of).collect();
        let reach = |prompt: &Prompt| Arc::new(ReachableValues::new(&plan, &prompt.reads, |_| false));
        let reaches = plan.prompts.iter().map(|(name, prompt)| (name.clone(), reach(prompt))).collect();
        let mut read_by_sources = HashSet::default();
        for source in plan.sources.values() {
            read_by_sources.extend(&source.reads);
            read_by_sources.extend(source.asked_prompt(&plan).into_iter().flat_map(|prompt| &prompt.reads));
        }
        let sources = plan.sources.iter().map(|(name, source)| {
            let digest = blake3::hash(source.fingerprint.as_bytes());
            let has_readers = read_by_sources.contains(name);
            (name.clone(), Some(LiveSource { source: source.clone(), digest, has_readers }))
        });
        let live = plan.inputs.keys().map(|name| (name.clone(), None)).chain(sources).collect();
        let render_caches = plan.prompts.keys().map(|name| (name.clone(), RenderCache::default())).collect();
        let mut outputs = HashMap::default();
        for (name, ty) in
            plan.prompts.iter().filter_map(|(name, prompt)| Some((name, prompt.output.as_ref()?)))
        {
            outputs.insert(name.clone(), json_schema(ty, &plan.types).map_err(damaged)?);
        }
        let guard = Guard::new(&plan.delimiters);
        Ok(Program {
            profiles: plan
                .models
                .iter()
                .map(|(name, model)| (name.clone(), ModelProfile::of(model)))
                .collect(),
            versions: Versions::new(&plan),
            no_model: ModelProfile::of(&Model::default()),
            review_rules: Arc::new(ReviewRules::new(&plan)),
            plan,
            hash,
            guard,
            live,
            consts,
            reads,
            reaches,
            outputs,
            render_caches,
            decoded_messages: DecodeCache::default(),
            prepared_messages: PreparedCache::default(),
        })
    }

    /// A validator for the values under `root`.
    pub fn validator<'a>(&'a self, root: TapeValue<'a>) -> Validator<'a> {
        Validator::new(&self.plan.types, root).with_cache(&self.decoded_messages)
    }

    pub(super) fn profile(&self, model: Option<&str>) -> &ModelProfile {
        model.and_then(|name| self.profiles.get(name)).unwrap_or(&self.no_model)
    }

    pub fn output(&self, prompt: &str) -> Option<&serde_json::Value> {
        self.outputs.get(prompt)
    }

    /// The values that a prompt can reach, without the dependencies of the sources that are `given`.
    pub fn reach(&self, name: &str, prompt: &Prompt, given: impl Fn(&str) -> bool) -> Arc<ReachableValues> {
        match self.reaches.get(name).filter(|whole| !whole.readers.iter().any(|source| given(source))) {
            Some(whole) => whole.clone(),
            None => Arc::new(ReachableValues::new(&self.plan, &prompt.reads, given)),
        }
    }

    pub(super) fn reads(&self, section: NodeId) -> &[String] {
        self.reads.get(section.0).map_or(&[], Vec::as_slice)
    }

    pub fn prompt(&self, name: &str) -> Result<&Prompt, Error> {
        self.plan.prompts.get(name).ok_or_else(|| {
            let help = suggest::help(name, "prompts", self.plan.prompts.keys().map(String::as_str));
            Error::new(ErrorKind::NotFound, format!("unknown prompt {}; {help}", quoted(name)))
        })
    }

    pub fn source(&self, name: &str) -> Result<&LiveSource, Error> {
        self.live.get(name).and_then(Option::as_ref).ok_or_else(|| damaged("a source is missing"))
    }

    pub fn constant(&self, name: &str) -> Option<&Value> {
        self.consts.get(name)
    }

    pub fn node(&self, id: NodeId) -> Result<&Node, Error> {
        self.plan.nodes.get(id.0).ok_or_else(|| damaged("a node is missing"))
    }

    pub fn template(&self, id: TemplateId) -> Result<&Template, Error> {
        self.plan.templates.get(id.0).ok_or_else(|| damaged("a template is missing"))
    }

    /// The value of an expression, and the steps that it took.
    pub fn evaluate(&self, id: TemplateId, values: &[Value]) -> Result<(Value, u64), Error> {
        template::evaluate(self.template(id)?, values).map_err(Error::render)
    }

    /// Whether an expression is nothing but the one name that it reads.
    pub fn is_bare_name(&self, id: TemplateId) -> bool {
        matches!(self.template(id).map(Template::expression), Ok(Some(Expression::Read(_))))
    }
}
