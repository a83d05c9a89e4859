//! Fits a prompt to its budget, by cutting sections and histories in order of priority, lowest first.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};

use super::block_reports::describe;
use super::history::{HistoryReplay, SentHistory, Trim, Trimmer};
use super::layout::{Layout, LayoutPiece, TextProducer};
use super::measure::{greatest, tool_size};
use super::tree::{SectionInstance, TreeItem, visit};
use super::usage_scale::UsageScale;
use super::writer::MessageWriter;
use super::{AssemblyJob, SummarySlot};
use crate::plan::{Counter, Limit, Unit};
use crate::runtime::assembly::BudgetReport;
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::providers;

/// A prompt's layout after the budget's cuts.
pub(super) struct FittedPrompt<'t, 'a> {
    pub pieces: Vec<LayoutPiece<'t, 'a>>,
    pub histories: Vec<&'t HistoryReplay<'a>>,
    pub budget: Option<Budget>,
    /// The size of all but the histories.
    own_size: usize,
    /// The trim of each history. One that the budget has cut is at its smallest, until [`Self::trims`] restores it.
    trims: Vec<Trim>,
    /// The cuts that were made, in order.
    made: Vec<BudgetCut>,
    /// By instance, how many times it was cut.
    cuts: Vec<usize>,
    /// The ids of the instances that were cut, by the budget or by a size limit.
    incomplete: OnceCell<HashSet<usize>>,
}

#[derive(Clone, Copy)]
pub(super) struct Budget {
    declared: Limit,
    pub scale: UsageScale,
    /// The most that the request may measure, for its corrected size to be within the declared limit.
    pub room: Limit,
    /// The size of the request for a typed answer. A provider reads the schema, even where it is not given in words.
    pub output_size: usize,
    /// The size of the instructions that an agent framework sends ahead of ours.
    pub instructions_size: usize,
    /// The history that is cut before any block, if one is.
    first_to_cut: Option<usize>,
}

/// The trims that fit the histories to the budget.
pub(super) enum HistoryFit {
    /// With a warning, if a summary was wanted and cannot be had.
    Trims(Vec<Trim>, Option<String>),
    NeedsSummary(SummaryNeed),
}

pub(super) struct SummaryNeed {
    pub history: usize,
    /// The number of messages to summarize.
    pub end: usize,
    /// The room that the budget leaves the history.
    pub room: Limit,
}

impl Budget {
    pub fn report(
        &self,
        job: AssemblyJob<'_>,
        size: usize,
        histories: &[SentHistory<'_, '_>],
    ) -> BudgetReport {
        let counter = (self.room.unit == Unit::Tokens).then_some(&job.prompt.counter);
        BudgetReport {
            unit: self.room.unit.name().to_owned(),
            limit: self.declared.most,
            used: self.scale.corrected(size),
            counter: counter.map(|counter| counter.name().to_owned()),
            estimated: counter == Some(&Counter::Estimate),
            dropped_messages: histories.iter().map(|sent| sent.missing_before(sent.replay.len())).sum(),
        }
    }
}

impl FittedPrompt<'_, '_> {
    /// Whether the instance and everything inside it are uncut.
    pub fn is_whole(&self, instance: &SectionInstance<'_>) -> bool {
        let cut = self.incomplete.get_or_init(|| {
            let cut = |piece: &LayoutPiece<'_, '_>| match piece {
                LayoutPiece::Status(instance, status, _) if status.is_cut() => Some(instance.id),
                _ => None,
            };
            self.pieces.iter().filter_map(cut).collect()
        });
        let mut is_whole = !cut.contains(&instance.id);
        visit(&instance.items, &mut |item| {
            is_whole &= !matches!(item, TreeItem::Section(inner) if cut.contains(&inner.id))
        });
        is_whole
    }

    pub fn has_cut(&self, instance: &SectionInstance<'_>) -> bool {
        self.cuts.get(instance.id).is_some_and(|cuts| *cuts > 0)
    }

    /// The size of the whole request, or any number past `cap` if it is larger than that.
    pub fn size(&self, trims: &[Trim], unit: Unit, cap: usize) -> Result<usize, Error> {
        let add = |total: usize, (replay, trim): (&&HistoryReplay<'_>, _)| {
            Ok(total + replay.size(trim, unit, cap.saturating_sub(total))?)
        };
        self.histories.iter().zip(trims).try_fold(self.own_size, add)
    }

    /// The history to cut if clearing leaves a request of `size` so little room that it would soon break again.
    pub fn cramped_history(&self, size: usize) -> Option<usize> {
        let Budget { room, first_to_cut, .. } = self.budget?;
        first_to_cut.filter(|_| size > room.most - room.most.saturating_sub(self.own_size) / 8)
    }

    /// Gives each history that the budget has cut as much back as fits. Only the last cut brings old turns back, so
    /// that none outlasts text of a higher priority. `is_outgrown` means that a conversation has reached its budget.
    pub fn trims(&self, job: AssemblyJob<'_>, is_outgrown: bool) -> Result<HistoryFit, Error> {
        let mut trims = self.trims.clone();
        let mut warning = None;
        let mut made = self.made.clone();
        if let Some(Budget { room, .. }) = self.budget.filter(|_| is_outgrown) {
            let cramped = self.cramped_history(self.size(&trims, room.unit, usize::MAX)?);
            made.extend(cramped.map(BudgetCut::History).filter(|cut| !self.made.contains(cut)));
        }
        for (later_cuts, cut) in made.iter().rev().enumerate() {
            let (BudgetCut::History(number), Some(Budget { room, .. })) = (*cut, self.budget) else {
                continue;
            };
            let spare = room.most.saturating_sub(self.size(&trims, room.unit, usize::MAX)?);
            let Some((replay, trim)) = self.histories.get(number).zip(trims.get_mut(number)) else {
                continue;
            };
            let room = Limit { most: spare + replay.size(trim, room.unit, usize::MAX)?, ..room };
            let plain = Trimmer::new(replay, replay.clearable(true));
            let summarized = plain.clone().with_summary()?;
            if replay.spec.rules.summarize.is_some()
                && later_cuts == 0
                && let Some(end) = summarized.summary_end(room)?
            {
                match job.summary {
                    SummarySlot::Open => {
                        return Ok(HistoryFit::NeedsSummary(SummaryNeed { history: number, end, room }));
                    }
                    SummarySlot::Unavailable(why) => {
                        warning = Some(format!("`{}` is cut, and not summarized: {why}", replay.name))
                    }
                    SummarySlot::Given(..) => {}
                }
            }
            let mut fitted = summarized.fit(room, later_cuts == 0)?;
            if fitted.is_none() && replay.summary().is_some() {
                fitted = plain.fit(room, later_cuts == 0)?;
            }
            if let Some(fitted) = fitted {
                *trim = fitted;
            }
        }
        Ok(HistoryFit::Trims(trims, warning))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum BudgetCut {
    /// The history with this number loses all that its `clear` rules allow.
    Clearing(usize),
    /// The instance with this id takes its next shorter form, or is dropped.
    Instance(usize),
    /// The history with this number is made as small as it can be.
    History(usize),
}

struct BudgetFitter<'t, 'a> {
    job: AssemblyJob<'a>,
    items: &'t [TreeItem<'a>],
    instances: usize,
    histories: Vec<&'t HistoryReplay<'a>>,
    budget: Option<Budget>,
    cuts: Vec<BudgetCut>,
    /// Memoised token counts. Most text is the same in each layout tried, and a lookup is far cheaper.
    tokens: RefCell<HashMap<String, usize>>,
}

pub(super) fn fit<'t, 'a>(
    job: AssemblyJob<'a>,
    items: &'t [TreeItem<'a>],
    (instances, history_count): (usize, usize),
) -> Result<FittedPrompt<'t, 'a>, Error> {
    let mut histories = Vec::new();
    if history_count > 0 {
        visit(items, &mut |item| histories.extend(item.as_history()));
    }
    let mut fitter = BudgetFitter {
        job,
        items,
        instances,
        histories,
        budget: None,
        cuts: Vec::new(),
        tokens: RefCell::default(),
    };
    let Some(declared) = job.prompt.budget else { return fitter.with_cuts(0) };
    let scale = UsageScale::of(job, &fitter.histories)?;
    let room = Limit { most: scale.uncorrected(declared.most), ..declared };
    let output_size =
        job.output.map_or(Ok(0), |schema| job.size(room.unit, &providers::schema_in_words(schema)))?;
    let instructions = job.framework.iter().flat_map(|framework| &framework.step.instructions);
    let instructions_size = instructions.map(|text| job.size(room.unit, text)).sum::<Result<_, _>>()?;
    fitter.cuts = cuts_in_order(items);
    let first_to_cut = match fitter.cuts.iter().find(|cut| !matches!(cut, BudgetCut::Clearing(_))) {
        Some(BudgetCut::History(number)) => Some(*number),
        _ => None,
    };
    let budget = Budget { declared, scale, room, output_size, instructions_size, first_to_cut };
    fitter.budget = Some(budget);
    let is_over = |count| {
        let fitted = fitter.with_cuts(count)?;
        Ok(fitted.size(&fitted.trims, room.unit, room.most)? > room.most)
    };
    let count = greatest(fitter.cuts.len(), is_over)?.map_or(0, |too_few| too_few + 1);
    let fitted = fitter.with_cuts(count)?;
    if count > fitter.cuts.len() {
        return Err(fitter.over_budget(&fitted, budget)?);
    }
    Ok(fitted)
}

/// All possible cuts, in order. Among equal priorities the later item goes first, which keeps a longer prefix.
fn cuts_in_order(items: &[TreeItem<'_>]) -> Vec<BudgetCut> {
    let mut clearings = Vec::new();
    let mut cuts = Vec::new();
    visit(items, &mut |item| match item {
        TreeItem::Section(instance) if item.has_content() => {
            let cut = instance.section.priority.map(|priority| (priority, BudgetCut::Instance(instance.id)));
            cuts.extend(std::iter::repeat_n(cut, instance.max_cuts().max(1)).flatten());
        }
        TreeItem::History(replay) => {
            clearings
                .extend((!replay.spec.rules.clears.is_empty()).then_some(BudgetCut::Clearing(replay.number)));
            cuts.extend(
                replay.spec.cut_priority().map(|priority| (priority, BudgetCut::History(replay.number))),
            );
        }
        _ => {}
    });
    cuts.reverse();
    cuts.sort_by_key(|(priority, _)| *priority);
    clearings.into_iter().chain(cuts.into_iter().map(|(_, cut)| cut)).collect()
}

impl<'t, 'a> BudgetFitter<'t, 'a> {
    /// The prompt after its first `count` cuts.
    fn with_cuts(&self, count: usize) -> Result<FittedPrompt<'t, 'a>, Error> {
        let made: Vec<_> = self.cuts.iter().take(count).copied().collect();
        let mut cuts = vec![0; self.instances];
        for cut in &made {
            if let BudgetCut::Instance(id) = cut
                && let Some(times) = cuts.get_mut(*id)
            {
                *times += 1;
            }
        }
        let trim = |replay: &&HistoryReplay<'a>| {
            let trimmer =
                Trimmer::new(replay, replay.clearable(made.contains(&BudgetCut::Clearing(replay.number))));
            match self.budget.filter(|_| made.contains(&BudgetCut::History(replay.number))) {
                Some(budget) => trimmer.smallest(budget.room.unit),
                None => Ok(trimmer.with_summary()?.whole()),
            }
        };
        let trims = self.histories.iter().map(trim).collect::<Result<_, Error>>()?;
        let pieces = Layout { job: self.job, cuts: &cuts }.items(self.items, "")?;
        let own_size = self.budget.map_or(Ok(0), |budget| self.own_size(&pieces, budget))?;
        let histories = self.histories.clone();
        Ok(FittedPrompt {
            pieces,
            histories,
            budget: self.budget,
            own_size,
            trims,
            made,
            cuts,
            incomplete: OnceCell::new(),
        })
    }

    fn text_size(&self, unit: Unit, text: &str) -> Result<usize, Error> {
        if unit != Unit::Tokens {
            return self.job.size(unit, text);
        }
        if let Some(known) = self.tokens.borrow().get(text) {
            return Ok(*known);
        }
        let size = self.job.size(unit, text)?;
        self.tokens.borrow_mut().insert(text.to_owned(), size);
        Ok(size)
    }

    fn own_size(&self, pieces: &[LayoutPiece<'t, 'a>], budget: Budget) -> Result<usize, Error> {
        let unit = budget.room.unit;
        let mut total = budget.output_size + budget.instructions_size;
        let mut own = MessageWriter::default();
        for piece in pieces {
            own.write(piece);
            if let LayoutPiece::Tool(tool, _) = piece {
                total += tool_size(tool, |text| self.text_size(unit, text))?;
            }
        }
        for message in own.messages {
            total += self.job.message_size(unit, &message, |text| self.text_size(unit, text))?;
        }
        Ok(total)
    }

    /// The error for a prompt that is too large with all its cuts made.
    fn over_budget(&self, fitted: &FittedPrompt<'t, 'a>, budget: Budget) -> Result<Error, Error> {
        const MAX_NAMED: usize = 20;
        let unit = budget.room.unit;
        let mut parts = indexmap::IndexMap::<String, usize>::new();
        let fixed = [
            ("the `output` schema", budget.output_size),
            ("the agent's own instructions", budget.instructions_size),
        ];
        parts.extend(
            fixed.into_iter().filter(|(_, size)| *size > 0).map(|(name, size)| (name.to_owned(), size)),
        );
        for piece in &fitted.pieces {
            let (name, size) = match piece {
                LayoutPiece::Text(text, TextProducer::Body(instance)) => {
                    (describe(instance.section), self.job.size(unit, text.text.as_str())?)
                }
                LayoutPiece::Tool(tool, _) => {
                    (format!("tool `{}`", tool.name), tool_size(tool, |text| self.text_size(unit, text))?)
                }
                LayoutPiece::History(replay) if let Some(trim) = fitted.trims.get(replay.number) => {
                    let name = match replay.spec.cut_priority() {
                        Some(_) if !replay.spec.rules.pins.is_empty() => {
                            "the history's last turn and pinned calls"
                        }
                        Some(_) => "the history's last turn",
                        None => "the history, which has no `priority`",
                    };
                    (name.to_owned(), replay.size(trim, unit, usize::MAX)?)
                }
                _ => continue,
            };
            *parts.entry(name).or_default() += size;
        }
        parts.sort_by(|_, a, _, b| b.cmp(a));
        let name = |(name, size): (&String, &usize)| format!("{name} ({})", budget.scale.corrected(*size));
        let named: Vec<_> = parts.iter().take(MAX_NAMED).map(name).collect();
        let size = fitted.size(&fitted.trims, unit, usize::MAX)?;
        let BudgetReport { unit, limit, used, estimated, .. } = budget.report(self.job, size, &[]);
        let estimated = if estimated { "an estimated " } else { "" };
        let message = format!(
            "what cannot be cut takes {estimated}{used} {unit}, more than the budget of {limit}: {}",
            named.join(", ")
        );
        Ok(Error::new(ErrorKind::Budget, message))
    }
}
