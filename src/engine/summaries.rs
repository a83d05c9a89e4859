//! Has a model summarize the start of a history, when a conversation's budget needs that.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use indexmap::IndexMap;
use parking_lot::Mutex;

use super::assemble::RequestData;
use super::sources::GivenValues;
use super::{AssembleOptions, Run};
use crate::engine::limits::REMEMBERED_SUMMARY_BYTES;
use crate::runtime::assemble::origins::OriginMap;
use crate::runtime::assemble::{AssemblyJob, AssemblyStop, SummaryRequest, SummarySlot};
use crate::runtime::assembly::Assembly;
use crate::runtime::conversation::Summary;
use crate::runtime::error::Error;

/// The latest summaries, by a hash of their requests. A retry with the old state then gets the same text, unpaid.
#[derive(Default)]
pub(super) struct RecentSummaries(Mutex<IndexMap<blake3::Hash, String>>);

impl RecentSummaries {
    fn get(&self, request: &blake3::Hash) -> Option<String> {
        self.0.lock().get(request).cloned()
    }

    fn insert(&self, request: blake3::Hash, text: &str) {
        let mut summaries = self.0.lock();
        summaries.insert(request, text.to_owned());
        while summaries.values().map(|text| text.len() + blake3::OUT_LEN).sum::<usize>()
            > REMEMBERED_SUMMARY_BYTES
        {
            summaries.shift_remove_index(0);
        }
    }
}

impl Run {
    /// Gets the summary that `job` has asked for, and assembles it again. A failure leaves the budget to cut.
    pub(super) fn assemble_with_summary<'a>(
        &'a self,
        job: AssemblyJob<'a>,
        request: &'a SummaryRequest,
        given: GivenValues,
        options: AssembleOptions<'a>,
    ) -> BoxFuture<'a, Result<(Assembly, OriginMap), AssemblyStop>> {
        async move {
            let mut warnings = Vec::new();
            let summary = self.summarize(job, request, given, options, &mut warnings).await;
            let summary = summary.map_err(|error| format!("prompt `{}` failed: {error}", request.prompt));
            let slot = match &summary {
                Ok(summary) => SummarySlot::Given(request.history, summary),
                Err(cause) => SummarySlot::Unavailable(cause),
            };
            let (mut assembly, origins) = AssemblyJob { summary: slot, ..job }.assemble()?;
            assembly
                .warnings
                .extend(warnings.iter().map(|warning| format!("prompt `{}`: {warning}", request.prompt)));
            assembly.warnings.extend(request.warning.clone().filter(|_| summary.is_ok()));
            Ok((assembly, origins))
        }
        .boxed()
    }

    async fn summarize(
        &self,
        job: AssemblyJob<'_>,
        request: &SummaryRequest,
        given: GivenValues,
        options: AssembleOptions<'_>,
        warnings: &mut Vec<String>,
    ) -> Result<Summary, Error> {
        let own = AssembleOptions { summarized: Some(request), ..AssembleOptions::default() };
        let assembly = self.assemble_checked(&request.prompt, RequestData::new(given), own).await?;
        let trust = assembly.trust.clone();
        if let Some(summarizer) = options.summarizer {
            return request.summary(job, &summarizer(&assembly), &trust);
        }
        let recent = &self.state.core.summaries;
        let hash = self.request_hash(&assembly)?;
        if let Some(text) = recent.get(&hash) {
            return request.summary(job, &text, &trust);
        }
        let output = job.program.prompt(&request.prompt)?.output.as_ref();
        let answer = self.complete_answer(assembly, output).await?;
        *warnings = answer.warnings;
        request.summary(job, &answer.text, &trust).inspect(|summary| recent.insert(hash, &summary.text))
    }
}
