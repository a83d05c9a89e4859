//! Cuts what has a priority, lowest first, until the prompt fits its budget.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};

use super::AssemblyJob;
use super::block_reports::describe;
use super::history::Replay;
use super::layout::{By, Layout, Piece};
use super::measure::{greatest, tool_size};
use super::tree::{Instance, Item, visit};
use super::writer::Writer;
use crate::plan::{Counter, Limit, Unit};
use crate::runtime::assembly::BudgetReport;
use crate::runtime::error::{Error, ErrorKind};

/// A prompt that fits.
pub(super) struct Fitted<'t, 'a> {
    pub pieces: Vec<Piece<'t, 'a>>,
    /// For each history that was trimmed, how many turns it lost.
    trims: Vec<(&'t Replay<'a>, usize)>,
    /// By instance, how many times it was cut.
    cuts: Vec<usize>,
    /// The instances that are not whole, for any reason.
    incomplete: OnceCell<HashSet<usize>>,
    pub report: Option<BudgetReport>,
}

impl Fitted<'_, '_> {
    /// Whether it is in the prompt with nothing cut, inside it either.
    pub fn is_whole(&self, instance: &Instance<'_>) -> bool {
        let cut = self.incomplete.get_or_init(|| {
            let cut = |piece: &Piece<'_, '_>| match piece {
                Piece::Fate(instance, status, _) if status.is_cut() => Some(instance.id),
                _ => None,
            };
            self.pieces.iter().filter_map(cut).collect()
        });
        let mut is_whole = !cut.contains(&instance.id);
        visit(&instance.items, &mut |item| {
            is_whole &= !matches!(item, Item::Section(inner) if cut.contains(&inner.id))
        });
        is_whole
    }

    pub fn has_cut(&self, instance: &Instance<'_>) -> bool {
        self.cuts.get(instance.id).is_some_and(|cuts| *cuts > 0)
    }

    pub fn dropped_turns(&self, replay: &Replay<'_>) -> usize {
        let is_it = |trimmed: &Replay<'_>| std::ptr::addr_eq(trimmed, replay);
        self.trims.iter().find(|(trimmed, _)| is_it(trimmed)).map_or(0, |(_, turns)| *turns)
    }
}

#[derive(Clone, Copy)]
enum Cut<'t, 'a> {
    /// An instance goes to its next form, or out.
    Instance(usize),
    /// A history keeps only its last turn. If that is the last cut needed, it gets back what fits.
    History(&'t Replay<'a>),
}

struct Fitter<'t, 'a> {
    job: AssemblyJob<'a>,
    items: &'t [Item<'a>],
    instances: usize,
    cuts: Vec<Cut<'t, 'a>>,
    /// Most text is the same in each layout that is tried, and counting it costs far more than finding it.
    tokens: RefCell<HashMap<String, usize>>,
}

pub(super) fn fit<'t, 'a>(
    job: AssemblyJob<'a>,
    items: &'t [Item<'a>],
    instances: usize,
) -> Result<Fitted<'t, 'a>, Error> {
    let Some(budget) = job.prompt.budget else {
        return Fitter { job, items, instances, cuts: Vec::new(), tokens: RefCell::default() }.after(0);
    };
    let fitter = Fitter { job, items, instances, cuts: cuts_in_order(items), tokens: RefCell::default() };
    let is_over = |count| Ok(fitter.size(&fitter.after(count)?, budget.unit, budget.most)? > budget.most);
    let count = greatest(fitter.cuts.len(), is_over)?.map_or(0, |too_few| too_few + 1);
    let mut fitted = fitter.after(count)?;
    if count > fitter.cuts.len() {
        return Err(fitter.over_budget(&fitted, budget)?);
    }
    if let Some(Cut::History(replay)) = count.checked_sub(1).and_then(|last| fitter.cuts.get(last)) {
        fitter.restore_turns(&mut fitted, replay, budget)?;
    }
    fitted.report = Some(fitter.report(&fitted, budget)?);
    Ok(fitted)
}

/// Among equal priorities, the later goes first, which keeps the longer prefix.
fn cuts_in_order<'t, 'a>(items: &'t [Item<'a>]) -> Vec<Cut<'t, 'a>> {
    let mut cuts = Vec::new();
    visit(items, &mut |item| match item {
        Item::Section(instance) if item.leaves_trace() => {
            let cut = instance.section.priority.map(|priority| (priority, Cut::Instance(instance.id)));
            cuts.extend(std::iter::repeat_n(cut, instance.cuts().max(1)).flatten());
        }
        Item::History(replay) => {
            cuts.extend(replay.spec.priority.map(|priority| (priority, Cut::History(replay))))
        }
        _ => {}
    });
    cuts.reverse();
    cuts.sort_by_key(|(priority, _)| *priority);
    cuts.into_iter().map(|(_, cut)| cut).collect()
}

impl<'t, 'a> Fitter<'t, 'a> {
    /// The prompt after its first `count` cuts.
    fn after(&self, count: usize) -> Result<Fitted<'t, 'a>, Error> {
        let (mut layout, mut trims) = (Layout::uncut(self.job), Vec::new());
        layout.cuts.resize(self.instances, 0);
        for cut in self.cuts.iter().take(count) {
            match *cut {
                Cut::Instance(id) => layout.cuts.get_mut(id).into_iter().for_each(|cuts| *cuts += 1),
                Cut::History(replay) => trims.push((replay, replay.turns().saturating_sub(1))),
            }
        }
        Ok(Fitted {
            pieces: layout.items(self.items, "")?,
            trims,
            cuts: layout.cuts,
            incomplete: OnceCell::new(),
            report: None,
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

    /// The size, or some number past `cap` if it is that large.
    fn size(&self, fitted: &Fitted<'t, 'a>, unit: Unit, cap: usize) -> Result<usize, Error> {
        let (mut total, mut own) = (0, Writer::default());
        fitted.pieces.iter().for_each(|piece| own.write(piece));
        for message in own.messages {
            total += self.job.message_size(unit, &message, |text| self.text_size(unit, text))?;
        }
        for piece in &fitted.pieces {
            total += match piece {
                Piece::Tool(tool, _) => tool_size(tool, |text| self.text_size(unit, text))?,
                Piece::History(replay) => {
                    replay.size(fitted.dropped_turns(replay), unit, cap.saturating_sub(total))?
                }
                _ => 0,
            };
        }
        Ok(total)
    }

    /// Turns are dropped in steps counted from the history's start, so the first kept one stays put as it grows.
    fn restore_turns(
        &self,
        fitted: &mut Fitted<'t, 'a>,
        replay: &Replay<'a>,
        budget: Limit,
    ) -> Result<(), Error> {
        let (most, unit) = (replay.turns().saturating_sub(1), budget.unit);
        let rest = self.size(fitted, unit, usize::MAX)? - replay.size(most, unit, usize::MAX)?;
        let mut room = budget.most.saturating_sub(rest);
        if self.job.conversation.is_some() {
            // A conversation that filled its budget would break again at its very next turn.
            room -= room / 4;
        }
        let restored =
            greatest(most, |count| Ok(replay.size(most - count, unit, room)? <= room))?.unwrap_or(0);
        let dropped = (most - restored).next_multiple_of(replay.spec.step.max(1)).min(most);
        fitted.trims.last_mut().into_iter().for_each(|(_, turns)| *turns = dropped);
        Ok(())
    }

    fn report(&self, fitted: &Fitted<'t, 'a>, budget: Limit) -> Result<BudgetReport, Error> {
        let counter = (budget.unit == Unit::Tokens).then_some(&self.job.prompt.counter);
        Ok(BudgetReport {
            unit: budget.unit.name().to_owned(),
            limit: budget.most,
            used: self.size(fitted, budget.unit, usize::MAX)?,
            counter: counter.map(|counter| counter.name().to_owned()),
            estimated: counter == Some(&Counter::Estimate),
            dropped_messages: fitted
                .trims
                .iter()
                .map(|(replay, turns)| replay.dropped_messages(*turns))
                .sum(),
        })
    }

    /// The error for a prompt that is too large with all its cuts made.
    fn over_budget(&self, fitted: &Fitted<'t, 'a>, budget: Limit) -> Result<Error, Error> {
        const NAMED: usize = 20;
        let (unit, mut parts) = (budget.unit, indexmap::IndexMap::<String, usize>::new());
        for piece in &fitted.pieces {
            let (name, size) = match piece {
                Piece::Text(text, By::Body(instance)) => {
                    (describe(instance.section), self.job.size(unit, text.text.as_str())?)
                }
                Piece::Tool(tool, _) => {
                    (format!("tool `{}`", tool.name), tool_size(tool, |text| self.text_size(unit, text))?)
                }
                Piece::History(replay) => {
                    let name = if replay.spec.priority.is_some() {
                        "the history's last turn"
                    } else {
                        "the history"
                    };
                    (name.to_owned(), replay.size(fitted.dropped_turns(replay), unit, usize::MAX)?)
                }
                _ => continue,
            };
            *parts.entry(name).or_default() += size;
        }
        parts.sort_by(|_, a, _, b| b.cmp(a));
        let named: Vec<_> = parts.iter().take(NAMED).map(|(name, size)| format!("{name} ({size})")).collect();
        let estimated = if unit == Unit::Tokens && self.job.prompt.counter == Counter::Estimate {
            "an estimated "
        } else {
            ""
        };
        let message = format!(
            "what cannot be cut takes {estimated}{} {}, more than the budget of {}: {}",
            self.size(fitted, unit, usize::MAX)?,
            unit.name(),
            budget.most,
            named.join(", ")
        );
        Ok(Error::new(ErrorKind::Budget, message))
    }
}
