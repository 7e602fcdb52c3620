//! Runs choices. Of each sample that is watched, it keeps the last accepted run, and runs only what differs from it.

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use tensorscope_core::job::Job;
use tensorscope_core::model::{NodeId, ValueId};
use tensorscope_core::tensor::Tensor;

use super::variants::Variants;
use crate::compare::{Expected, Judgement, Limits, Options, Score, types};
use crate::runtime::{Operand, Patch, Session, Source};

/// Each value with the node that gave it.
type Values = FxHashMap<ValueId, (NodeId, Tensor)>;

pub struct Trials<'a> {
    pub variants: &'a Variants,
    samples: &'a [Expected],
    limits: Limits,
    job: Job,
    /// For the given nodes, which may run in half precision, and for the added ones.
    sessions: [Session; 2],
    /// The constants, and what is computed from them alone.
    constants: FxHashMap<ValueId, Tensor>,
    /// By sample: the values of the accepted choice.
    accepted: FxHashMap<usize, Values>,
    watched: Vec<usize>,
}

/// A choice that was run on the watched samples.
pub struct Trial {
    pub error: f64,
    changed: Vec<Values>,
}

impl<'a> Trials<'a> {
    pub fn new(variants: &'a Variants, samples: &'a [Expected], options: &Options, job: &Job) -> Result<Trials<'a>> {
        let mut given = Session::new(variants.model.clone(), options.settings.clone())?;
        if options.in_half {
            given.set_patch(&Patch::half_precision(&variants.quantized));
        }
        Ok(Trials {
            variants,
            samples,
            limits: options.limits,
            job: job.clone(),
            sessions: [given, Session::new(variants.model.clone(), options.settings.clone())?],
            constants: FxHashMap::default(),
            accepted: FxHashMap::default(),
            watched: Vec::new(),
        })
    }

    pub fn watch(&mut self, samples: Vec<usize>) {
        self.watched = samples;
        self.accepted.clear();
    }

    /// It stops at the first sample whose error is beyond `limit`.
    pub fn on_watched_samples(&mut self, nodes: &[NodeId], limit: f64) -> Result<Trial> {
        let mut trial = Trial { error: 0.0, changed: Vec::new() };
        for sample in self.watched.clone() {
            let (judgements, changed) = self.run(nodes, sample)?;
            trial.error = trial.error.max(Score::over(&[judgements]).judged);
            trial.changed.push(changed);
            if trial.error > limit {
                break;
            }
        }
        Ok(trial)
    }

    pub fn on_all_samples(&mut self, nodes: &[NodeId]) -> Result<Score> {
        Ok(Score::over(&self.on_each_sample(nodes)?))
    }

    pub fn on_each_sample(&mut self, nodes: &[NodeId]) -> Result<Vec<Vec<Judgement>>> {
        (0..self.samples.len()).map(|sample| Ok(self.run(nodes, sample)?.0)).collect()
    }

    /// Later trials start from this one, which ran `nodes`.
    pub fn accept(&mut self, nodes: &[NodeId], trial: Trial) {
        for (&sample, mut changed) in self.watched.iter().zip(trial.changed) {
            let mut earlier = self.accepted.remove(&sample).unwrap_or_default();
            // A value that this choice does not compute may have gone stale.
            let results = nodes.iter().flat_map(|&node| &self.variants.model[node].outputs);
            let values =
                results.filter_map(|value| changed.remove_entry(value).or_else(|| earlier.remove_entry(value)));
            self.accepted.insert(sample, values.collect());
        }
    }

    fn run(&mut self, nodes: &[NodeId], sample: usize) -> Result<(Vec<Judgement>, Values)> {
        let model = &*self.variants.model;
        let expected = &self.samples[sample];
        let none = Values::default();
        let earlier = self.accepted.get(&sample).unwrap_or(&none);
        let mut changed = Values::default();
        let data = |changed: &Values, value: ValueId| {
            let computed = changed.get(&value).or(earlier.get(&value)).map(|(_, tensor)| tensor);
            computed.or_else(|| expected.feeds.iter().find(|(fed, _)| *fed == value).map(|(_, tensor)| tensor)).cloned()
        };
        for &id in nodes {
            let node = &model[id];
            let is_kept = |result: &ValueId| earlier.get(result).is_some_and(|(giver, _)| *giver == id);
            let is_unchanged =
                node.outputs.iter().all(is_kept) && !node.operands().any(|value| changed.contains_key(&value));
            if is_unchanged || node.outputs.iter().all(|result| self.constants.contains_key(result)) {
                continue;
            }
            self.job.check()?;
            let mut operands = Vec::new();
            for &input in &node.inputs {
                operands.push(match input.map(|value| (value, data(&changed, value))) {
                    Some((value, Some(tensor))) => Some(Operand { value, tensor, source: Source::Run }),
                    Some((value, None)) => {
                        let tensor = constant(&mut self.constants, self.variants, value)?;
                        Some(Operand { value, tensor, source: Source::File })
                    }
                    None => None,
                });
            }
            // What a step makes of constants depends on its level.
            let has_levels = self.variants.step_of(id).is_some_and(|step| self.variants.steps[step].float.is_some());
            let is_constant = !has_levels && operands.iter().flatten().all(|operand| operand.source == Source::File);
            let session = &mut self.sessions[usize::from(!self.variants.is_given(id))];
            let results = node.outputs.iter().copied().zip(session.run_node(id, operands, &[], &self.job)?);
            if is_constant {
                self.constants.extend(results);
            } else {
                changed.extend(results.map(|(value, tensor)| (value, (id, tensor))));
            }
        }
        let judgements = expected.judge(&self.limits, |position| {
            let value = self.variants.outputs[position];
            let tensor = data(&changed, value).or_else(|| self.constants.get(&value).cloned());
            let stored = tensor.map_or_else(|| model[value].stored().context("an output has no value")?.read(), Ok)?;
            types::to_real(&stored, &model[value].ty)
        })?;
        Ok((judgements, changed))
    }
}

fn constant(known: &mut FxHashMap<ValueId, Tensor>, variants: &Variants, id: ValueId) -> Result<Tensor> {
    if let Some(tensor) = known.get(&id) {
        return Ok(tensor.clone());
    }
    let value = &variants.model[id];
    let tensor = value.stored().with_context(|| format!("{:?} has no value", value.name))?.read()?;
    known.insert(id, tensor.clone());
    Ok(tensor)
}
