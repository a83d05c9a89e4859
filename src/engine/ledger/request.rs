//! The ledger's record of a request: before its usage has come, and after.
//!
//! A file stores these types as JSON, with all that they hold, so a change to a field is a change of its format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ReportedUsage;
use super::entry::{Cause, Entry, Miss, rounded};
use super::prices::Pricing;
use super::shape::{Digest, RequestShape, ShapeSegment, digest};
use crate::engine::trace::RunStamp;
use crate::plan::{Api, Model};
use crate::runtime::assembly::Assembly;
use crate::runtime::conversation::{BreakCause, Fingerprint, PrefixStatus};
use crate::runtime::error::Error;
use crate::runtime::message::Usage;
use crate::runtime::providers::{BilledCall, CACHE_PARAMETERS, ModelId, PromptCacheRules};

/// Every provider's longer lifetime is at least this, and its shorter one is less.
pub(super) const LONG_SECONDS: u64 = 3_600;

/// Everything needed to record a request later, with no project at hand.
#[derive(Serialize, Deserialize)]
pub(crate) struct RequestSnapshot {
    pub(super) stamp: RunStamp,
    pub(super) prompt: String,
    pub(super) plan: String,
    pub(super) version: Option<String>,
    /// The model, without its headers and the parameters that do not concern the cache, and with only its address's host.
    pub(super) model: Model,
    /// The digest that identifies a provider's cache: of the model, its address and its key's name.
    pub(super) cache: Digest,
    /// The digest of the parameters and the type of the answer, some of which empty a cache when they change.
    pub(super) settings: Digest,
    /// True if the request came with a new conversation's state.
    pub(super) is_started: bool,
    /// The reason that the conversation started afresh. The first difference is then only an effect.
    #[serde(rename = "broke")]
    pub(super) prefix_break: Option<(Cause, String)>,
    /// The name by which the conversation's next request asks for this one's usage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) request: Option<Fingerprint>,
    pub(super) shape: RequestShape,
}

impl RequestSnapshot {
    /// `api` is the format in which the request is sent, and overrides the model's.
    pub fn new(assembly: &Assembly, api: Option<Api>, keeps_text: bool) -> Result<RequestSnapshot, Error> {
        let trace = assembly
            .trace()
            .ok_or_else(|| Error::data("only an assembly that an engine has made can be recorded"))?;
        let undeclared = Model::default();
        let (name, declared) =
            assembly.model.as_ref().map_or(("", &undeclared), |(name, model)| (name, model));
        let identity =
            [declared.id.as_deref().or(Some(name)), declared.base_url.as_deref(), declared.key.as_deref()];
        let settings =
            serde_json::json!([declared.parameters, declared.headers, assembly.output]).to_string();
        let parameters =
            declared.parameters.iter().filter(|(name, _)| CACHE_PARAMETERS.contains(&name.as_str()));
        let model = Model {
            api: api.or(declared.api),
            id: declared.id.clone(),
            like: declared.like.clone(),
            abilities: declared.abilities.clone(),
            base_url: declared.base_url.as_deref().map(|url| host_of(url).to_owned()),
            parameters: parameters.map(|(name, value)| (name.clone(), value.clone())).collect(),
            price: declared.price,
            cache_minimum: declared.cache_minimum,
            ..Model::default()
        };
        Ok(RequestSnapshot {
            stamp: trace.stamp.clone(),
            prompt: trace.prompt.clone(),
            plan: assembly.plan.clone(),
            version: Some(assembly.version.clone()),
            model,
            cache: digest(identity.map(|field| field.unwrap_or_default().as_bytes())),
            settings: digest([settings.as_bytes()]),
            is_started: assembly.prefix.as_ref().is_some_and(|prefix| prefix.status == PrefixStatus::Started),
            prefix_break: prefix_break(assembly),
            request: assembly
                .state
                .as_ref()
                .and_then(|state| Some(state.0.estimate.as_ref()?.request.clone())),
            shape: RequestShape::new(assembly, trace, keeps_text),
        })
    }

    /// An estimate of the snapshot's size in memory.
    pub(super) fn weight(&self) -> usize {
        let texts = self.shape.segments.iter().map(|segment| segment.text.as_ref().map_or(0, String::len));
        1_024 + 160 * self.shape.segments.len() + 512 * self.shape.dependencies.len() + texts.sum::<usize>()
    }
}

fn host_of(url: &str) -> &str {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    rest.split(['/', '?', '#', ':']).next().unwrap_or_default()
}

fn prefix_break(assembly: &Assembly) -> Option<(Cause, String)> {
    if assembly.delegates_more {
        return Some((Cause::Clearing, "the provider was asked to clear more old results".to_owned()));
    }
    let prefix = assembly.prefix.as_ref()?;
    let cause = match prefix.cause? {
        BreakCause::Budget => Cause::Budget,
        BreakCause::Clearing => Cause::Clearing,
        BreakCause::Summary => Cause::Summary,
        BreakCause::Tools => Cause::Tools,
        BreakCause::History => Cause::HistoryEdited,
        BreakCause::Model => Cause::Model,
        BreakCause::Delimiter => Cause::Reload,
        BreakCause::Example | BreakCause::Unanswered => Cause::Block,
    };
    Some((cause, format!("the conversation's prefix broke: {}", prefix.reason.as_deref()?)))
}

/// A request that has been answered.
#[derive(Serialize, Deserialize)]
pub(super) struct RecordedRequest {
    #[serde(rename = "request")]
    pub snapshot: RequestSnapshot,
    pub usage: Usage,
    pub caching: PromptCacheRules,
    #[serde(rename = "tariff")]
    pub pricing: Pricing,
    pub sent: u64,
    pub recorded: u64,
}

/// A cache breakpoint: a point up to which the provider was asked to cache a request.
pub(super) struct CacheMark {
    /// The number of segments before the mark.
    pub segments: usize,
    pub seconds: u64,
}

impl RecordedRequest {
    pub fn new(snapshot: RequestSnapshot, reported: &ReportedUsage, now: u64) -> Self {
        let ReportedUsage { usage, api, omits_lifetimes, .. } = *reported;
        let has_marks = snapshot.shape.segments.iter().any(|segment| segment.mark.is_some());
        let caching = PromptCacheRules::of(snapshot.model.api.or(api), &snapshot.model, has_marks);
        let pricing = Pricing::of(&snapshot.model, usage.prompt_tokens(), reported, snapshot.stamp.at);
        let mut request = Self { sent: snapshot.stamp.at, recorded: now, snapshot, usage, caching, pricing };
        let shortest = request.marks().iter().map(|mark| mark.seconds).min();
        if omits_lifetimes && !request.caching.is_automatic && shortest >= Some(LONG_SECONDS) {
            request.usage.cache_write_long = usage.cache_write;
        }
        request
    }

    pub fn shape(&self) -> &RequestShape {
        &self.snapshot.shape
    }

    pub fn segments(&self) -> &[ShapeSegment] {
        &self.snapshot.shape.segments
    }

    /// The digest of the whole request.
    pub fn digest(&self) -> Digest {
        self.segments().last().map_or(0, |segment| segment.prefix)
    }

    /// The marks that the provider acts on, in order.
    pub fn marks(&self) -> Vec<CacheMark> {
        let written = self.segments().iter().enumerate().filter_map(|(index, segment)| {
            let is_taken = self.caching.marks_tools || !segment.is_tool();
            let seconds = self.caching.lifetime(segment.mark.filter(|_| is_taken)?)?;
            Some(CacheMark { segments: index + 1, seconds })
        });
        let at_end =
            self.caching.at_end.map(|seconds| CacheMark { segments: self.segments().len(), seconds });
        written.chain(at_end).collect()
    }

    /// The last segment before each mark.
    pub fn segments_at_marks(&self) -> impl DoubleEndedIterator<Item = &ShapeSegment> {
        self.marks().into_iter().filter_map(|mark| self.segments().get(mark.segments.checked_sub(1)?))
    }

    /// The number of segments before the last mark.
    pub fn marked_len(&self) -> usize {
        self.marks().last().map_or(0, |mark| mark.segments)
    }

    /// The tokens of this request that were in the provider's cache once it was answered.
    pub fn cached_tokens(&self) -> u64 {
        let Usage { cache_read, cache_write, .. } = self.usage;
        match self.caching.is_automatic {
            true if self.pricing.minimum.is_some_and(|minimum| self.usage.prompt_tokens() < minimum) => {
                cache_read
            }
            true => self.usage.prompt_tokens(),
            false => cache_read + cache_write,
        }
    }

    /// Estimates the tokens in `bytes` of this request, from the provider's counts.
    pub fn tokens_in(&self, bytes: u64) -> u64 {
        let cached = self.cached_tokens();
        let marked = self.marked_len();
        let tokens = if cached > 0 { cached } else { self.usage.prompt_tokens() };
        let segments = if cached > 0 && marked > 0 { marked } else { self.segments().len() };
        (tokens as f64 * bytes as f64 / self.shape().bytes(segments).max(1) as f64).round() as u64
    }

    /// Estimates the tokens in the first `count` segments.
    pub fn prefix_tokens(&self, count: usize) -> u64 {
        self.tokens_in(self.shape().bytes(count))
    }

    /// The bill and the bill with no cache, for all the calls that the provider made.
    fn bills(&self, reported: &ReportedUsage) -> Option<(f64, f64)> {
        if reported.calls.is_empty() {
            return self.pricing.bills(self.usage);
        }
        let own = &self.snapshot.model;
        let mut bills = reported.calls.iter().map(|BilledCall { model, usage }| {
            let is_other = |id: &&String| ModelId::parse(id).name != ModelId::parse(own.known_as()).name;
            let other = model.as_ref().filter(is_other).map(|id| Model {
                api: own.api,
                id: Some(id.clone()),
                ..Model::default()
            });
            Pricing::of(other.as_ref().unwrap_or(own), usage.prompt_tokens(), reported, self.sent)
                .bills(*usage)
        });
        bills.try_fold((0.0, 0.0), |sum, bill| {
            bill.map(|bill| (rounded(sum.0 + bill.0), rounded(sum.1 + bill.1)))
        })
    }

    pub fn entry(&self, reported: &ReportedUsage, miss: Option<Miss>) -> Entry {
        let RequestSnapshot { stamp, prompt, plan, version, model, .. } = &self.snapshot;
        let (cost, cost_without_cache) =
            self.bills(reported).filter(|_| reported.uncounted.is_none()).unzip();
        let at = i64::try_from(self.sent).ok().and_then(|at| Timestamp::from_millisecond(at).ok());
        Entry {
            at: at.unwrap_or(Timestamp::MAX).to_string(),
            run: stamp.run.to_string(),
            trace_id: stamp.trace_id.as_deref().map(str::to_owned),
            prompt: prompt.clone(),
            model: model.id.clone(),
            plan: plan.clone(),
            version: version.clone(),
            usage: if reported.calls.is_empty() { self.usage } else { reported.total() },
            cost,
            cost_without_cache,
            note: reported.uncounted.clone().or(reported.other_price.clone().filter(|_| cost.is_none())),
            miss: miss.map(|miss| Miss { cost: self.pricing.surcharge(miss.tokens, self.usage), ..miss }),
        }
    }
}
