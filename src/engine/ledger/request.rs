//! What the ledger keeps of a request: before its usage has come, and after.
//!
//! A file stores these types as JSON, with all that they hold, so a change to a field is a change of its format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ReportedUsage;
use super::entry::{Cause, Entry, Miss};
use super::prices::Pricing;
use super::shape::{Digest, Shape, Source, digest};
use crate::engine::trace::RunStamp;
use crate::plan::{Api, Model};
use crate::runtime::assembly::Assembly;
use crate::runtime::conversation::{BreakCause, PrefixReport, PrefixStatus};
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::message::Usage;
use crate::runtime::providers::{CACHE_PARAMETERS, Caching};

/// Every provider's longer lifetime is at least this, and its shorter one is less.
const LONG_SECONDS: u64 = 3_600;

/// All that it takes to record a request, with no project at hand.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Request {
    pub(super) stamp: RunStamp,
    pub(super) prompt: String,
    pub(super) plan: String,
    /// Without its address, its headers and the parameters that do not concern the cache.
    pub(super) model: Model,
    /// Of what tells one provider's cache from another: the model, its address and its key's name.
    pub(super) cache: Digest,
    /// Of the parameters and the type of the answer, some of which empty a cache when they change.
    pub(super) settings: Digest,
    /// Whether it came with a new conversation's state.
    pub(super) is_started: bool,
    /// Why its conversation started afresh. What then differs first is only the effect of that.
    pub(super) broke: Option<(Cause, String)>,
    pub(super) shape: Shape,
}

impl Request {
    /// `api` is the format that it is sent in, if that is known better than from its model.
    pub fn new(assembly: &Assembly, api: Option<Api>, keeps_text: bool) -> Result<Request, Error> {
        let trace = assembly.trace().ok_or_else(|| {
            Error::new(ErrorKind::Data, "only an assembly that an engine has made can be recorded")
        })?;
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
            parameters: parameters.map(|(name, value)| (name.clone(), value.clone())).collect(),
            price: declared.price,
            cache_minimum: declared.cache_minimum,
            ..Model::default()
        };
        Ok(Request {
            stamp: trace.stamp.clone(),
            prompt: trace.prompt.clone(),
            plan: assembly.plan.clone(),
            model,
            cache: digest(identity.map(|field| field.unwrap_or_default().as_bytes())),
            settings: digest([settings.as_bytes()]),
            is_started: assembly.prefix.as_ref().is_some_and(|prefix| prefix.status == PrefixStatus::Started),
            broke: assembly.prefix.as_ref().and_then(broke),
            shape: Shape::of(assembly, trace, keeps_text),
        })
    }

    /// Roughly what it takes in memory.
    pub(super) fn weight(&self) -> usize {
        let texts = self.shape.pieces.iter().map(|piece| piece.text.as_ref().map_or(0, String::len));
        1_024 + 160 * self.shape.pieces.len() + 512 * self.shape.makeups.len() + texts.sum::<usize>()
    }
}

fn broke(prefix: &PrefixReport) -> Option<(Cause, String)> {
    let cause = match prefix.cause? {
        BreakCause::Budget => Cause::Budget,
        BreakCause::Tools => Cause::Tools,
        BreakCause::History => Cause::HistoryEdited,
        BreakCause::Model => Cause::Model,
        BreakCause::Delimiter => Cause::Reload,
        BreakCause::Example | BreakCause::Unanswered => Cause::Block,
    };
    Some((cause, format!("the conversation's prefix broke: {}", prefix.reason.as_deref()?)))
}

/// A request that has been answered.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct RecordedRequest {
    pub request: Request,
    pub usage: Usage,
    pub caching: Caching,
    pub tariff: Pricing,
    pub sent: u64,
    pub recorded: u64,
}

/// A place up to which a provider was to cache a request.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    /// How many pieces come before it.
    pub pieces: usize,
    pub seconds: u64,
}

impl RecordedRequest {
    pub fn new(
        request: Request,
        ReportedUsage { usage, api, omits_lifetimes }: ReportedUsage,
        now: u64,
    ) -> RecordedRequest {
        let has_marks = request.shape.pieces.iter().any(|piece| piece.mark.is_some());
        let caching = Caching::of(request.model.api.or(api), &request.model, has_marks);
        let tariff = Pricing::of(&request.model, usage.prompt());
        let mut past =
            RecordedRequest { sent: request.stamp.at, recorded: now, request, usage, caching, tariff };
        let shortest = past.marks().iter().map(|mark| mark.seconds).min();
        if omits_lifetimes && !past.caching.is_automatic && shortest >= Some(LONG_SECONDS) {
            past.usage.cache_write_long = usage.cache_write;
        }
        past
    }

    pub fn shape(&self) -> &Shape {
        &self.request.shape
    }

    /// The digest of all of it.
    pub fn end(&self) -> Digest {
        self.shape().pieces.last().map_or(0, |piece| piece.prefix)
    }

    /// The marks that its provider acts on, in order.
    pub fn marks(&self) -> Vec<Mark> {
        let pieces = &self.shape().pieces;
        let written = pieces.iter().enumerate().filter_map(|(index, piece)| {
            let is_taken = self.caching.marks_tools || !matches!(piece.of, Source::Tool(_));
            Some(Mark {
                pieces: index + 1,
                seconds: self.caching.lifetime(piece.mark.filter(|_| is_taken)?)?,
            })
        });
        written.chain(self.caching.at_end.map(|seconds| Mark { pieces: pieces.len(), seconds })).collect()
    }

    /// How many of its pieces come before its last mark.
    pub fn marked(&self) -> usize {
        self.marks().last().map_or(0, |mark| mark.pieces)
    }

    /// How many tokens the provider's cache held of it once it was answered.
    pub fn held(&self) -> u64 {
        let Usage { cache_read, cache_write, .. } = self.usage;
        match self.caching.is_automatic {
            true if self.tariff.minimum.is_some_and(|minimum| self.usage.prompt() < minimum) => cache_read,
            true => self.usage.prompt(),
            false => cache_read + cache_write,
        }
    }

    /// The tokens in so many of its bytes, going by what the provider counted.
    pub fn tokens(&self, bytes: u64) -> u64 {
        let (tokens, pieces) = match self.held() {
            0 => (self.usage.prompt(), self.shape().pieces.len()),
            held => {
                (held, Some(self.marked()).filter(|marked| *marked > 0).unwrap_or(self.shape().pieces.len()))
            }
        };
        (tokens as f64 * bytes as f64 / self.shape().bytes(pieces).max(1) as f64).round() as u64
    }

    pub fn entry(&self, miss: Option<Miss>) -> Entry {
        let Request { stamp, prompt, plan, model, .. } = &self.request;
        let (cost, cost_without_cache) = self.tariff.bills(self.usage).unzip();
        let at = i64::try_from(self.sent).ok().and_then(|at| Timestamp::from_millisecond(at).ok());
        Entry {
            at: at.unwrap_or(Timestamp::MAX).to_string(),
            run: stamp.run.to_string(),
            trace_id: stamp.trace_id.as_deref().map(str::to_owned),
            prompt: prompt.clone(),
            model: model.id.clone(),
            plan: plan.clone(),
            usage: self.usage,
            cost,
            cost_without_cache,
            miss: miss.map(|miss| Miss { cost: self.tariff.surcharge(miss.tokens, self.usage), ..miss }),
        }
    }
}
