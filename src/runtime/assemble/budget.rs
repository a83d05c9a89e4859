//! Fits a prompt to its budget, by cutting sections and histories in order of priority, lowest first.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};

use super::AssemblyJob;
use super::block_reports::describe;
use super::history::HistoryReplay;
use super::layout::{Layout, LayoutPiece, TextProducer};
use super::measure::{greatest, tool_size};
use super::tree::{SectionInstance, TreeItem, visit};
use super::writer::MessageWriter;
use crate::plan::{Counter, Limit, Unit};
use crate::runtime::assembly::BudgetReport;
use crate::runtime::error::{Error, ErrorKind};

/// A prompt's layout after the budget's cuts.
pub(super) struct FittedPrompt<'t, 'a> {
    pub pieces: Vec<LayoutPiece<'t, 'a>>,
    /// For each history that was trimmed, how many turns it lost.
    trims: Vec<(&'t HistoryReplay<'a>, usize)>,
    /// By instance, how many times it was cut.
    cuts: Vec<usize>,
    /// The ids of the instances that were cut, by the budget or by a size limit.
    incomplete: OnceCell<HashSet<usize>>,
    pub report: Option<BudgetReport>,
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

    pub fn dropped_turns(&self, replay: &HistoryReplay<'_>) -> usize {
        let trim = self.trims.iter().find(|(trimmed, _)| std::ptr::addr_eq(*trimmed, replay));
        trim.map_or(0, |(_, turns)| *turns)
    }
}

#[derive(Clone, Copy)]
enum BudgetCut<'t, 'a> {
    /// The instance with this id takes its next shorter form, or is dropped.
    Instance(usize),
    /// A history keeps only its last turn. If this is the last cut needed, the turns that fit are restored.
    History(&'t HistoryReplay<'a>),
}

struct BudgetFitter<'t, 'a> {
    job: AssemblyJob<'a>,
    items: &'t [TreeItem<'a>],
    instances: usize,
    cuts: Vec<BudgetCut<'t, 'a>>,
    /// Memoised token counts. Most text is the same in each layout tried, and a lookup is far cheaper.
    tokens: RefCell<HashMap<String, usize>>,
}

pub(super) fn fit<'t, 'a>(
    job: AssemblyJob<'a>,
    items: &'t [TreeItem<'a>],
    instances: usize,
) -> Result<FittedPrompt<'t, 'a>, Error> {
    let mut fitter = BudgetFitter { job, items, instances, cuts: Vec::new(), tokens: RefCell::default() };
    let Some(budget) = job.prompt.budget else { return fitter.with_cuts(0) };
    fitter.cuts = cuts_in_order(items);
    let is_over = |count| Ok(fitter.size(&fitter.with_cuts(count)?, budget.unit, budget.most)? > budget.most);
    let count = greatest(fitter.cuts.len(), is_over)?.map_or(0, |too_few| too_few + 1);
    let mut fitted = fitter.with_cuts(count)?;
    if count > fitter.cuts.len() {
        return Err(fitter.over_budget(&fitted, budget)?);
    }
    if let Some(BudgetCut::History(replay)) = count.checked_sub(1).and_then(|last| fitter.cuts.get(last)) {
        fitter.restore_turns(&mut fitted, replay, budget)?;
    }
    fitted.report = Some(fitter.report(&fitted, budget)?);
    Ok(fitted)
}

/// All possible cuts, in order. Among equal priorities the later item goes first, which keeps a longer prefix.
fn cuts_in_order<'t, 'a>(items: &'t [TreeItem<'a>]) -> Vec<BudgetCut<'t, 'a>> {
    let mut cuts = Vec::new();
    visit(items, &mut |item| match item {
        TreeItem::Section(instance) if item.has_content() => {
            let cut = instance.section.priority.map(|priority| (priority, BudgetCut::Instance(instance.id)));
            cuts.extend(std::iter::repeat_n(cut, instance.max_cuts().max(1)).flatten());
        }
        TreeItem::History(replay) => {
            cuts.extend(replay.spec.priority.map(|priority| (priority, BudgetCut::History(replay))))
        }
        _ => {}
    });
    cuts.reverse();
    cuts.sort_by_key(|(priority, _)| *priority);
    cuts.into_iter().map(|(_, cut)| cut).collect()
}

impl<'t, 'a> BudgetFitter<'t, 'a> {
    /// The prompt after its first `count` cuts.
    fn with_cuts(&self, count: usize) -> Result<FittedPrompt<'t, 'a>, Error> {
        let mut cuts = vec![0; self.instances];
        let mut trims = Vec::new();
        for cut in self.cuts.iter().take(count) {
            match *cut {
                BudgetCut::Instance(id) => {
                    if let Some(times) = cuts.get_mut(id) {
                        *times += 1;
                    }
                }
                BudgetCut::History(replay) => trims.push((replay, replay.turns().saturating_sub(1))),
            }
        }
        let pieces = Layout { job: self.job, cuts: &cuts }.items(self.items, "")?;
        Ok(FittedPrompt { pieces, trims, cuts, incomplete: OnceCell::new(), report: None })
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

    /// The prompt's size, or any number past `cap` if it is larger than that.
    fn size(&self, fitted: &FittedPrompt<'t, 'a>, unit: Unit, cap: usize) -> Result<usize, Error> {
        let mut total = 0;
        let mut own = MessageWriter::default();
        fitted.pieces.iter().for_each(|piece| own.write(piece));
        for message in own.messages {
            total += self.job.message_size(unit, &message, |text| self.text_size(unit, text))?;
        }
        for piece in &fitted.pieces {
            total += match piece {
                LayoutPiece::Tool(tool, _) => tool_size(tool, |text| self.text_size(unit, text))?,
                LayoutPiece::History(replay) => {
                    replay.size(fitted.dropped_turns(replay), unit, cap.saturating_sub(total))?
                }
                _ => 0,
            };
        }
        Ok(total)
    }

    /// Gives a history back the turns that fit. Turns are dropped in steps counted from the history's start, so the
    /// first kept turn stays the same as the history grows.
    fn restore_turns(
        &self,
        fitted: &mut FittedPrompt<'t, 'a>,
        replay: &HistoryReplay<'a>,
        budget: Limit,
    ) -> Result<(), Error> {
        let most = replay.turns().saturating_sub(1);
        let unit = budget.unit;
        let rest = self.size(fitted, unit, usize::MAX)? - replay.size(most, unit, usize::MAX)?;
        let mut room = budget.most.saturating_sub(rest);
        if self.job.conversation.is_some() {
            // A conversation that filled its budget would break again at its very next turn.
            room -= room / 4;
        }
        let restored =
            greatest(most, |count| Ok(replay.size(most - count, unit, room)? <= room))?.unwrap_or(0);
        let dropped = (most - restored).next_multiple_of(replay.spec.step.max(1)).min(most);
        if let Some((_, turns)) = fitted.trims.last_mut() {
            *turns = dropped;
        }
        Ok(())
    }

    fn report(&self, fitted: &FittedPrompt<'t, 'a>, budget: Limit) -> Result<BudgetReport, Error> {
        let counter = (budget.unit == Unit::Tokens).then_some(&self.job.prompt.counter);
        let dropped = fitted.trims.iter().map(|(replay, turns)| replay.dropped_messages(*turns));
        Ok(BudgetReport {
            unit: budget.unit.name().to_owned(),
            limit: budget.most,
            used: self.size(fitted, budget.unit, usize::MAX)?,
            counter: counter.map(|counter| counter.name().to_owned()),
            estimated: counter == Some(&Counter::Estimate),
            dropped_messages: dropped.sum(),
        })
    }

    /// The error for a prompt that is too large with all its cuts made.
    fn over_budget(&self, fitted: &FittedPrompt<'t, 'a>, budget: Limit) -> Result<Error, Error> {
        const MAX_NAMED: usize = 20;
        let unit = budget.unit;
        let mut parts = indexmap::IndexMap::<String, usize>::new();
        for piece in &fitted.pieces {
            let (name, size) = match piece {
                LayoutPiece::Text(text, TextProducer::Body(instance)) => {
                    (describe(instance.section), self.job.size(unit, text.text.as_str())?)
                }
                LayoutPiece::Tool(tool, _) => {
                    (format!("tool `{}`", tool.name), tool_size(tool, |text| self.text_size(unit, text))?)
                }
                LayoutPiece::History(replay) => {
                    let is_trimmed = replay.spec.priority.is_some();
                    let name = if is_trimmed { "the history's last turn" } else { "the history" };
                    (name.to_owned(), replay.size(fitted.dropped_turns(replay), unit, usize::MAX)?)
                }
                _ => continue,
            };
            *parts.entry(name).or_default() += size;
        }
        parts.sort_by(|_, a, _, b| b.cmp(a));
        let named: Vec<_> =
            parts.iter().take(MAX_NAMED).map(|(name, size)| format!("{name} ({size})")).collect();
        let BudgetReport { unit, limit, used, estimated, .. } = self.report(fitted, budget)?;
        let estimated = if estimated { "an estimated " } else { "" };
        let message = format!(
            "what cannot be cut takes {estimated}{used} {unit}, more than the budget of {limit}: {}",
            named.join(", ")
        );
        Ok(Error::new(ErrorKind::Budget, message))
    }
}
