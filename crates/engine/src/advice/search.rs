//! Finds a cheap choice that is within the limit.
//!
//! It starts with everything in float, and gives precision back where that saves most for the least error. From the
//! other end no way may show: with two faults, mending one alone often changes nothing, or makes the error worse.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use tensorscope_core::job::Job;

use super::costs::Costs;
use super::trials::{Trial, Trials};
use super::variants::{Choice, Variants, root};
use super::weights::Weights;
use super::{Level, masks};
use crate::compare::Score;

/// The search runs on the samples on which the quantized model is worst. All samples check its result.
const WATCHED_SAMPLES: usize = 3;
/// A move that saves nothing now may do so once its neighbours have moved, so it is looked at again.
const ROUNDS: usize = 4;
/// Of the moves that save most, so many are measured in a round.
const MOVES_IN_A_ROUND: usize = 256;
/// The share of the limit that is used up. A search favours the choices whose rounding happens to suit the samples,
/// and that luck is gone with other data or a new calibration.
const AIM: f64 = 0.85;
/// Where the limit is out of reach, the error may be this many times the least that there is.
const ABOVE_THE_LEAST: f64 = 1.1;
/// What each changed operation costs for itself, so that none stays changed for nothing.
const COST_OF_A_CHANGE: f64 = 1e-6;

/// Takes some steps down to a level.
struct Move {
    steps: Vec<usize>,
    level: Level,
    /// What it saved for the error that it added, when it was last measured.
    worth: f64,
    /// It was taken, or went beyond the limit.
    is_settled: bool,
}

struct Search<'s, 'a> {
    trials: &'s mut Trials<'a>,
    costs: &'s Costs,
    limit: f64,
    /// The accepted choices, each cheaper than the one before, and the error and the cost of the last.
    history: Vec<Choice>,
    error: f64,
    cost: f64,
}

pub fn search(trials: &mut Trials, costs: &Costs, max_error: f64, job: &Job) -> Result<Choice> {
    let variants = trials.variants;
    job.begin_stage("Measuring the quantized model");
    let masks = masks::steps(variants);
    let mut cheapest = variants.given();
    for &step in &masks {
        cheapest.0[step] = Level::Float;
    }
    let judgements = trials.on_each_sample(&variants.nodes(&cheapest))?;
    let cheapest_error = Score::over(&judgements).judged;
    if cheapest_error <= max_error {
        return Ok(cheapest);
    }
    let start = variants.all_float();
    let least = overall_error(trials, &start)?;
    let mut limit = f64::max(max_error * AIM, least * ABOVE_THE_LEAST);
    if least <= max_error {
        limit = limit.min(max_error);
    }
    if cheapest_error <= limit {
        return Ok(cheapest);
    }
    let errors: Vec<f64> = judgements.chunks(1).map(|sample| Score::over(sample).judged).collect();
    let mut samples = Vec::from_iter(0..errors.len());
    samples.sort_by(|&x, &y| errors[y].total_cmp(&errors[x]));
    samples.truncate(WATCHED_SAMPLES);
    trials.watch(samples);

    let mut search = Search { trials, costs, limit, history: Vec::new(), error: 0.0, cost: 0.0 };
    let trial = search.trials.on_watched_samples(&variants.nodes(&start), f64::INFINITY)?;
    search.accept(start, trial);
    let mut moves = moves(variants, &masks);
    for round in 1..=ROUNDS {
        job.begin_stage(format!("Searching, round {round} of {ROUNDS}"));
        search.round(&mut moves, job)?;
    }

    job.begin_stage("Checking all samples");
    let mut history = search.history;
    // The other samples may fare worse. Each check is costly, so ever more of the last moves are taken back at once.
    let mut undone = 1;
    while history.len() > 1 && overall_error(trials, &history[history.len() - 1])? > limit {
        history.truncate(history.len().saturating_sub(undone).max(1));
        undone += undone.div_ceil(2);
    }
    Ok(history.swap_remove(history.len() - 1))
}

fn overall_error(trials: &mut Trials, choice: &Choice) -> Result<f64> {
    Ok(trials.on_all_samples(&trials.variants.nodes(choice))?.judged)
}

impl Search<'_, '_> {
    fn after(&self, candidate: &Move) -> Choice {
        self.history[self.history.len() - 1].lowered(&candidate.steps, candidate.level)
    }

    fn cost_of(&self, choice: &Choice) -> f64 {
        let changes = choice.0.iter().filter(|&&level| level != Level::Given).count();
        self.costs.total(&self.trials.variants.nodes(choice)) + COST_OF_A_CHANGE * changes as f64
    }

    fn accept(&mut self, choice: Choice, trial: Trial) {
        self.error = trial.error;
        self.cost = self.cost_of(&choice);
        self.trials.accept(&self.trials.variants.nodes(&choice), trial);
        self.history.push(choice);
    }

    /// Takes the best move again and again. A move's worth changes slowly, so only the best is measured anew.
    fn round(&mut self, moves: &mut [Move], job: &Job) -> Result<()> {
        let mut savings = Vec::new();
        for candidate in moves.iter_mut().filter(|candidate| !candidate.is_settled) {
            job.check()?;
            let saving = self.cost - self.cost_of(&self.after(candidate));
            if saving > 0.0 {
                savings.push((saving, candidate));
            }
        }
        savings.sort_by(|(x, _), (y, _)| y.total_cmp(x));
        savings.truncate(MOVES_IN_A_ROUND);
        let count = savings.len();

        let mut queue = Vec::new();
        for (index, (_, candidate)) in savings.into_iter().enumerate() {
            job.advance(index, 2 * count)?;
            if self.measure(candidate)?.is_some() {
                queue.push(candidate);
            }
        }
        queue.sort_by(|x, y| x.worth.total_cmp(&y.worth));
        while let Some(candidate) = queue.pop() {
            job.advance(2 * count - queue.len(), 2 * count)?;
            let Some((choice, trial)) = self.measure(candidate)? else { continue };
            // Worths are noisy, so one of the same order as the next is good enough.
            if queue.last().is_none_or(|next| 2.0 * candidate.worth >= next.worth) {
                candidate.is_settled = true;
                self.accept(choice, trial);
            } else {
                queue.insert(queue.partition_point(|other| other.worth < candidate.worth), candidate);
            }
        }
        Ok(())
    }

    /// None if the move saves nothing, or goes beyond the limit.
    fn measure(&mut self, candidate: &mut Move) -> Result<Option<(Choice, Trial)>> {
        let choice = self.after(candidate);
        let saving = self.cost - self.cost_of(&choice);
        if saving <= 0.0 {
            return Ok(None);
        }
        let trial = self.trials.on_watched_samples(&self.trials.variants.nodes(&choice), self.limit)?;
        if trial.error > self.limit {
            candidate.is_settled = true;
            return Ok(None);
        }
        // Independent errors add in their squares. An addition far below the limit cannot be told from chance.
        let negligible = (self.limit / 100.0).powi(2).max(f64::MIN_POSITIVE);
        candidate.worth = saving / (trial.error.powi(2) - self.error.powi(2)).max(negligible);
        Ok(Some((choice, trial)))
    }
}

/// Each module, each kind of operator, each stretch between two layers, and each step by itself, without
/// the steps that are `kept` in float.
fn moves(variants: &Variants, kept: &BTreeSet<usize>) -> Vec<Move> {
    let model = &*variants.quantized;
    let hierarchy = model.hierarchy();
    let mut by_module: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    let mut by_operator: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    let mut stretches = vec![Vec::new()];
    let mut groups = Vec::new();
    for (index, step) in variants.steps.iter().enumerate().filter(|(_, step)| step.float.is_some()) {
        if kept.contains(&index) {
            continue;
        }
        for scope in hierarchy.scope_of(step.node).into_iter().flat_map(|scope| hierarchy.ancestry(scope)) {
            by_module.entry(scope).or_default().push(index);
        }
        by_operator.entry(&model[step.node].op.name).or_default().push(index);
        if Weights::of(model, step.node).is_some() {
            stretches.push(Vec::new());
        } else if let Some(stretch) = stretches.last_mut() {
            stretch.push(index);
        }
        groups.push(vec![index]);
    }
    groups.extend(by_module.into_values().chain(by_operator.into_values()).chain(stretches));
    groups.retain(|steps| !steps.is_empty());
    groups.sort();
    groups.dedup();

    let mut moves = Vec::new();
    for steps in groups {
        let with_weights = steps.iter().copied().filter(|&step| variants.steps[step].eight_bits.is_some()).collect();
        for (steps, level) in [(with_weights, Level::EightBits), (steps, Level::Given)] {
            moves.push(Move { steps, level, worth: 0.0, is_settled: false });
        }
    }
    moves.retain(|candidate| !candidate.steps.is_empty());
    moves
}

/// The changed steps, in groups that a person would switch together: neighbours at one level within one module. A
/// step with stored weights stands alone, since it has a price of its own.
pub fn changes(variants: &Variants, choice: &Choice) -> Vec<Vec<usize>> {
    let model = &*variants.quantized;
    let has_weights = |step: usize| {
        let node = variants.steps[step].node;
        let weights = Weights::of(model, node).and_then(|weights| *model[node].inputs.get(weights.position)?);
        weights.is_some_and(|value| model[root(model, value)].constant().is_some())
    };
    let module = |step: usize| model.hierarchy().scope_of(variants.steps[step].node);
    let mut groups: Vec<Vec<usize>> = Vec::new();
    let mut group_of = BTreeMap::new();
    for step in (0..variants.steps.len()).filter(|&step| choice[step] != Level::Given) {
        let producers =
            model[variants.steps[step].node].operands().filter_map(|value| model[root(model, value)].producer());
        let mut neighbours = producers.filter_map(|node| variants.step_of(node));
        let joins = |&other: &usize| {
            choice[other] == choice[step] && module(other) == module(step) && !has_weights(other) && !has_weights(step)
        };
        let group = neighbours.find(joins).map_or(groups.len(), |other| group_of[&other]);
        if group == groups.len() {
            groups.push(Vec::new());
        }
        groups[group].push(step);
        group_of.insert(step, group);
    }
    groups
}
