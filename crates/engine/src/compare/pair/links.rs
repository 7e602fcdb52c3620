//! Runs each step of the converted model on the source's values, and links its results to those that they agree with.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;

use anyhow::{Context, Result};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use tensorscope_core::tensor::{DType, Dims, Tensor};
use tensorscope_kernels::distance::{self, Errors, ROUNDING_DEVIATION, float_rounding};

use super::layout::{Partner, other_orders};
use super::reference::{Agreement, Noise, Reference};
use crate::compare::cache::{Cache, Room};
use crate::compare::outputs::OutputPair;
use crate::compare::record::{Reader, Runner, Runs, SignalId, StepId, Trace};
use crate::compare::replay::{Replayer, attempt};
use crate::compare::types::{self, Range};
use crate::compare::{Method, Options};
use crate::runtime::Role;

/// How many of the source's values an unpaired value remembers having come from.
const WIDEST_FRONTIER: usize = 4;
/// One draw of noise says little about a result with fewer elements than this.
const SMALL_RESULT: usize = 128;
const DRAWS_FOR_SMALL_RESULTS: u64 = 4;
/// The noise that is granted for rounding inside an integer kernel, as a multiple of that of rounding its result.
const ROUNDINGS_IN_A_KERNEL: f64 = 4.0;

/// How a step could be run again.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Way {
    InRealNumbers,
    /// It has no form in real numbers.
    AsStored,
    /// Not at all. Its result is that of the whole run, and so inherits every earlier error.
    Not,
}

/// What became of one value of the converted model.
#[derive(Clone)]
pub struct Link {
    /// Its consumers are given the partner's values, or else its own result.
    pub partner: Option<Partner>,
    pub method: Method,
    /// Between its own result and the partner.
    pub agreement: Option<Agreement>,
    /// Whether the partner is more than a copy of what the step was given.
    pub is_new: bool,
    pub way: Way,
    /// The source's values that its operands go back to, latest first.
    pub frontier: SmallVec<[SignalId; WIDEST_FRONTIER]>,
    /// The order of the source's axes that its operands have.
    pub order: Option<Dims>,
    /// How many layers its partner should have behind it.
    pub layers: usize,
    pub shape: Dims,
    dtype: DType,
    /// Whether its own result depends on rounded weights.
    is_noisy: bool,
    /// Tells its tensors in the cache from those of an earlier link.
    version: u64,
}

impl Link {
    pub fn agrees(&self) -> bool {
        self.agreement.is_some_and(|agreement| agreement.holds)
    }

    pub fn disagrees(&self) -> bool {
        self.agreement.is_some_and(|agreement| !agreement.holds)
    }
}

/// One form of a signal: a draw of its noise, where 0 is none, and the version of its link.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Own { signal: SignalId, draw: u64, version: u64 },
    Partner { signal: SignalId, version: u64 },
}

pub struct Pairing<'t> {
    pub reference: Reference<'t>,
    pub b: &'t Trace<'t>,
    pub replayer: Replayer<'t>,
    /// By signal of B. A step is linked only after all steps that it reads.
    pub(super) links: Vec<Option<Link>>,
    /// The source's output that each output must agree with.
    pub anchors: FxHashMap<SignalId, (Partner, Method)>,
    /// Partners that do not depend on agreeing values. With none, the user wants the value unpaired.
    pub(super) assigned: FxHashMap<SignalId, Option<(Partner, Method)>>,
    /// The relative noise of a result that inherits the errors of the whole run.
    inherited_noise: f64,
    versions: u64,
    cache: RefCell<Cache<Key>>,
}

impl<'t> Pairing<'t> {
    pub fn new(
        runs: &'t Runs<'t>,
        widened: Option<&'t Runner>,
        outputs: &[OutputPair],
        options: &Options,
        max_error: f64,
    ) -> Result<Pairing<'t>> {
        let Runs { a, b, inputs } = runs;
        let mut pairing = Pairing {
            reference: Reference::new(a, options.limits),
            b,
            replayer: Replayer { trace: b, widened },
            links: vec![None; b.signals.len()],
            anchors: FxHashMap::default(),
            assigned: FxHashMap::default(),
            inherited_noise: if widened.is_some() { max_error / options.limits.noise_factor } else { 0.0 },
            versions: 0,
            cache: RefCell::new(Cache::new(&options.settings.memory, Room::within(&options.settings.memory).replays)),
        };
        for pair in outputs {
            if let Some((source, target)) = pair.signals(runs) {
                let partner = Partner::with_axes(source, &a.signals[source].shape, pair.axes.as_deref());
                pairing.anchors.entry(target).or_insert((partner, pair.method));
            }
        }
        for (position, &signal) in b.feeds.iter().enumerate() {
            let mut link = pairing.unpaired(None, &b.real(signal)?, Way::Not);
            if let Some(input) = inputs.carried.iter().find(|input| input.to == position) {
                let source = a.feeds[input.from];
                link.partner = Some(Partner::with_axes(source, &a.signals[source].shape, input.axes.as_deref()));
                link.method = input.method;
            }
            pairing.links[signal] = Some(link);
        }
        for &(converted, source) in &options.corrections {
            let converted = b.model.unwrapped_value(converted);
            for signal in (0..b.signals.len()).filter(|&signal| b.signals[signal].value == converted) {
                let instance = b.signals[signal].instance;
                let source =
                    source.and_then(|value| pairing.reference.signal_of(a.model.unwrapped_value(value), instance));
                let partner = source.map(|source| pairing.nearest_layout(source, signal)).transpose()?;
                pairing.assigned.insert(signal, partner.map(|partner| (partner, Method::User)));
            }
        }
        Ok(pairing)
    }

    /// The source's signal in the order of axes that comes nearest to what B gave for `signal`.
    pub fn nearest_layout(&self, source: SignalId, signal: SignalId) -> Result<Partner> {
        let got = self.b.real(signal)?;
        let mut best = Partner::from(source);
        let mut least = self.reference.judge(&best, &got, None)?.errors.difference;
        for order in other_orders(&self.reference.trace.signals[source].shape, got.shape()) {
            let partner = Partner { signal: source, order: Some(order) };
            let difference = self.reference.judge(&partner, &got, None)?.errors.difference;
            if difference < least {
                best = partner;
                least = difference;
            }
        }
        Ok(best)
    }

    pub fn link_of(&self, signal: SignalId) -> Option<&Link> {
        self.links[signal].as_ref()
    }

    pub fn partner(&self, signal: SignalId) -> Option<&Partner> {
        self.link_of(signal)?.partner.as_ref()
    }

    /// Whether the value agrees in a way that speaks for the steps before it. A copy agrees with whatever it is given.
    pub fn vouches(&self, signal: SignalId) -> bool {
        let Some(link) = self.link_of(signal).filter(|link| link.agrees()) else { return false };
        self.anchors.contains_key(&signal)
            || (link.is_new && link.agreement.is_some_and(|agreement| agreement.is_telling))
    }

    pub(super) fn is_linked(&self, step: StepId) -> bool {
        self.b.steps[step].outputs.iter().all(|&signal| self.links[signal].is_some())
    }

    /// What the consumers of a signal are given: its partner's values, or else its own.
    pub fn given(&self, signal: SignalId) -> Result<Tensor> {
        self.value(signal, 0)
    }

    /// The step's result in real numbers, from what it is given.
    pub fn own(&self, signal: SignalId) -> Result<Tensor> {
        self.computed(signal, 0)
    }

    /// The same with the step's own types.
    pub fn as_stored(&self, signal: SignalId) -> Result<Tensor> {
        if let Some(step) = self.b.signals[signal].producer.filter(|&step| self.b.is_narrow(step))
            && let Some(results) = attempt(self.replayer.as_stored(step, &|input| self.given(input)))?
            && let Some(position) = self.b.steps[step].outputs.iter().position(|&output| output == signal)
        {
            return Ok(results[position].clone());
        }
        self.own(signal)
    }

    fn value(&self, signal: SignalId, draw: u64) -> Result<Tensor> {
        let Some(Link { partner: Some(partner), shape, dtype, version, .. }) = self.link_of(signal) else {
            return self.computed(signal, draw);
        };
        let key = Key::Partner { signal, version: *version };
        if let Some(tensor) = self.cache.borrow_mut().get(key) {
            return Ok(tensor);
        }
        let tensor = self.reference.tensor(partner, shape, *dtype)?;
        if partner.order.is_some() {
            self.cache.borrow_mut().offer(key, tensor.clone());
        }
        Ok(tensor)
    }

    fn key(&self, signal: SignalId, draw: u64) -> Key {
        match self.link_of(signal) {
            Some(link) => Key::Own { signal, draw: if link.is_noisy { draw } else { 0 }, version: link.version },
            None => Key::Own { signal, draw: if self.b.signals[signal].rounded { draw } else { 0 }, version: 0 },
        }
    }

    /// Whether this form of the signal takes a run of its step, rather than a look at the trace.
    fn takes_a_run(&self, id: SignalId, draw: u64) -> bool {
        let signal = &self.b.signals[id];
        let derives_from_rounded = signal.rounded && !types::is_narrow(self.b.ty(id));
        signal.producer.is_some() && (signal.varies || (derives_from_rounded && draw > 0))
    }

    fn computed(&self, signal: SignalId, draw: u64) -> Result<Tensor> {
        let key = self.key(signal, draw);
        if let Some(tensor) = self.cache.borrow_mut().get(key) {
            return Ok(tensor);
        }
        if self.takes_a_run(signal, draw) {
            let is_at_hand = |input: SignalId| {
                !self.takes_a_run(input, draw)
                    || self.partner(input).is_some()
                    || self.cache.borrow().contains(self.key(input, draw))
            };
            return self.b.recompute(signal, is_at_hand, &|input| self.value(input, draw), |step, read| {
                let (results, _) = self.run(step, read, draw)?;
                self.keep(step, &results, draw);
                Ok(results)
            });
        }
        if !self.b.signals[signal].rounded || !types::is_narrow(self.b.ty(signal)) {
            return self.b.real(signal);
        }
        let tensor = match draw {
            0 => self.b.real(signal)?,
            _ => types::to_jittered(&self.b.stored(signal)?, self.b.ty(signal), seed(signal, draw))?,
        };
        self.cache.borrow_mut().offer(key, tensor.clone());
        Ok(tensor)
    }

    fn keep(&self, step: StepId, results: &[Tensor], draw: u64) {
        for (&signal, result) in self.b.steps[step].outputs.iter().zip(results) {
            let key = self.key(signal, draw);
            if self.b.signals[signal].varies {
                self.cache.borrow_mut().insert(key, result.clone());
            } else {
                self.cache.borrow_mut().offer(key, result.clone());
            }
        }
    }

    /// Runs the step in the best way that it allows. A draw above 0 adds the noise that comes with that way.
    pub fn run(&self, step: StepId, read: Reader, draw: u64) -> Result<(Vec<Tensor>, Way)> {
        let this = &self.b.steps[step];
        if let (Some(Role::FakeQuantize), Some(input), 1..) = (this.role, this.operand(0), draw) {
            return Ok((vec![read(input)?], Way::InRealNumbers));
        }
        // The iterations that were not looked into hold rounded weights that no draw reaches.
        let is_loop = this.role == Some(Role::Loop);
        if !is_loop && let Some(results) = attempt(self.replayer.in_real_numbers(step, read, None))? {
            return Ok((results, Way::InRealNumbers));
        }
        let (mut results, way) = match attempt(self.replayer.as_stored(step, read))? {
            Some(results) => (results, Way::AsStored),
            None => (this.outputs.iter().map(|&signal| self.b.real(signal)).collect::<Result<_>>()?, Way::Not),
        };
        for (result, &signal) in results.iter_mut().zip(&this.outputs) {
            if draw > 0 && result.dtype().is_float() {
                let step = Range::of(self.b.ty(signal)).map_or(0.0, |range| range.step * ROUNDING_DEVIATION);
                let mut relative = ROUNDINGS_IN_A_KERNEL * float_rounding(self.b.signals[signal].dtype).unwrap_or(0.0);
                if is_loop || way == Way::Not {
                    relative += self.inherited_noise;
                }
                *result = distance::jitter(result, ROUNDINGS_IN_A_KERNEL * step, relative, seed(signal, draw))?;
            }
        }
        Ok((results, way))
    }

    /// The root mean square of what rounded weights do to the signal's own result.
    pub fn noise(&self, signal: SignalId) -> Result<f64> {
        if !self.link_of(signal).is_some_and(|link| link.is_noisy) {
            return Ok(0.0);
        }
        let own = self.own(signal)?;
        let draws = if own.len() < SMALL_RESULT { DRAWS_FOR_SMALL_RESULTS } else { 1 };
        let mut squares = 0.0;
        for draw in 1..=draws {
            let difference = Errors::or_endless(&own, &self.computed(signal, draw)?).difference;
            if difference.is_finite() {
                squares += difference * difference;
            }
        }
        Ok((squares / draws as f64).sqrt())
    }

    /// A link for a result of `step`, with what it takes over from the step's operands.
    fn unpaired(&mut self, step: Option<StepId>, own: &Tensor, way: Way) -> Link {
        self.versions += 1;
        let mut link = Link {
            partner: None,
            method: Method::Values,
            agreement: None,
            is_new: false,
            way,
            frontier: SmallVec::new(),
            order: None,
            layers: 0,
            shape: Dims::from_slice(own.shape()),
            dtype: own.dtype(),
            is_noisy: false,
            version: self.versions,
        };
        let Some(step) = step.map(|step| &self.b.steps[step]) else { return link };
        link.is_noisy =
            step.role == Some(Role::FakeQuantize) || (way != Way::InRealNumbers && self.replayer.widened.is_some());
        for signal in step.reads() {
            link.is_noisy |= self.b.signals[signal].rounded;
            match self.link_of(signal) {
                Some(Link { partner: Some(partner), .. }) => {
                    link.frontier.push(partner.signal);
                    link.order = link.order.take().or(partner.order.clone());
                    link.layers = link.layers.max(self.reference.trace.signals[partner.signal].layers);
                }
                Some(input) => {
                    link.frontier.extend(input.frontier.iter().copied());
                    link.order = link.order.take().or(input.order.clone());
                    link.layers = link.layers.max(input.layers);
                    link.is_noisy |= input.is_noisy;
                }
                None => {}
            }
        }
        link.layers += usize::from(step.is_layer());
        link.frontier.sort_unstable_by(|x, y| y.cmp(x));
        link.frontier.dedup();
        link.frontier.truncate(WIDEST_FRONTIER);
        link
    }

    pub fn link_all(&mut self) -> Result<()> {
        let b = self.b;
        b.runner.job.begin_stage("Pairing values");
        for step in b.data_steps() {
            b.runner.job.advance(step, b.steps.len())?;
            self.link(step)?;
        }
        Ok(())
    }

    /// Links all steps to the partners that are known beforehand, and searches for no others.
    pub fn link_only(&mut self, partner: impl Fn(SignalId) -> Option<SignalId>) -> Result<()> {
        let known = |signal: SignalId| (signal, partner(signal).map(|source| (source.into(), Method::Name)));
        self.assigned = (0..self.b.signals.len()).map(known).collect();
        self.link_all()
    }

    /// The source's values that have a partner, each as the earliest that it is a copy of.
    pub fn claimed(&self) -> FxHashSet<SignalId> {
        let partners = self.links.iter().flatten().filter_map(|link| link.partner.as_ref());
        partners.map(|partner| self.reference.trace.origin(partner.signal)).collect()
    }

    /// Runs one step, and looks for the partners of its results.
    pub(super) fn link(&mut self, step: StepId) -> Result<()> {
        let b = self.b;
        b.runner.job.check()?;
        let (results, way) = self.run(step, &|signal| self.given(signal), 0)?;
        for (&signal, own) in b.steps[step].outputs.iter().zip(&results) {
            self.links[signal] = Some(self.unpaired(Some(step), own, way));
        }
        self.keep(step, &results, 0);
        for (&signal, own) in b.steps[step].outputs.iter().zip(&results) {
            if !own.dtype().is_handle()
                && let Some((partner, method, agreement)) = self.search(signal, own)?
            {
                self.set_partner(signal, partner, method, Some(agreement));
            }
        }
        Ok(())
    }

    pub(super) fn set_partner(
        &mut self,
        signal: SignalId,
        partner: Partner,
        method: Method,
        agreement: Option<Agreement>,
    ) {
        let a = self.reference.trace;
        let is_quantized = types::quantization(self.b.ty(signal)).is_some();
        let pretended = self.reference.after_fake_quantization(partner.signal).filter(|_| is_quantized);
        self.versions += 1;
        let Some(link) = &mut self.links[signal] else { return };
        link.is_new = link.frontier.iter().all(|&known| a.origin(known) != a.origin(partner.signal));
        link.partner = Some(Partner { signal: pretended.unwrap_or(partner.signal), ..partner });
        link.method = method;
        link.agreement = agreement;
        // With no agreement it is on trial, and must leave nothing in the cache that the link it replaces would find.
        if agreement.is_none() {
            link.version = self.versions;
        }
    }

    fn search(&self, signal: SignalId, own: &Tensor) -> Result<Option<(Partner, Method, Agreement)>> {
        let link = self.link_of(signal).context("the step has not been run")?;
        let measured = OnceCell::new();
        let measure = || match measured.get() {
            Some(&noise) => Ok(noise),
            None => self.noise(signal).inspect(|&noise| _ = measured.set(noise)),
        };
        let noise: Noise = if link.is_noisy { Some(&measure) } else { None };
        // A converter may leave an activation to the range of the result, which clips alike.
        let mut clipped = None;
        if let Some(range) = Range::of(self.b.ty(signal)).filter(|_| own.dtype().is_float()) {
            let kept = range.clip(own)?;
            clipped = (Errors::between(own, &kept)?.relative > self.reference.limits.tolerance).then_some(kept);
        }
        let judge = |partner: &Partner| -> Result<Agreement> {
            let agreement = self.reference.judge(partner, own, noise)?;
            match &clipped {
                Some(clipped) if !agreement.holds => {
                    let once_clipped = self.reference.judge(partner, clipped, noise)?;
                    Ok(if once_clipped.holds { once_clipped } else { agreement })
                }
                _ => Ok(agreement),
            }
        };

        if let Some(assigned) = self.assigned.get(&signal) {
            let Some((partner, method)) = assigned.clone() else { return Ok(None) };
            return Ok(Some((partner.clone(), method, judge(&partner)?)));
        }
        if let Some((anchor, method)) = self.anchors.get(&signal) {
            let agreement = judge(anchor)?;
            return Ok(agreement.holds.then(|| (anchor.clone(), *method, agreement)));
        }
        let named = self.reference.named_in(self.b, signal);
        let mut found = self.reference.find(own, noise, &link.frontier, &named)?;
        if let Some(clipped) = &clipped
            && let Some((partner, agreement)) = self.reference.find(clipped, noise, &link.frontier, &named)?
            && agreement.is_telling
            && found.as_ref().is_none_or(|(known, _)| partner.signal > known.signal)
        {
            found = Some((partner, agreement));
        }
        let method = |partner: &Partner| if named.contains(&partner.signal) { Method::Name } else { Method::Values };
        Ok(found.map(|(partner, agreement)| (partner.clone(), method(&partner), agreement)))
    }

    /// Links the step and the steps before it that it needs, unless those are more than `most`. Gives their number.
    pub(super) fn link_up_to(&mut self, step: StepId, most: usize) -> Result<Option<usize>> {
        let b = self.b;
        let mut missing = BTreeSet::new();
        let mut pending = vec![step];
        while let Some(step) = pending.pop() {
            if !self.is_linked(step) && missing.insert(step) {
                if missing.len() > most {
                    return Ok(None);
                }
                pending.extend(b.data_inputs(step).filter_map(|signal| b.signals[signal].producer));
            }
        }
        for &step in &missing {
            self.link(step)?;
        }
        Ok(Some(missing.len()))
    }

    /// Gives `signal` a partner whether it agrees or not. Whatever follows from it has to be linked again.
    pub(super) fn assign(&mut self, signal: SignalId, partner: Partner) -> Result<()> {
        let b = self.b;
        let Some(producer) = b.signals[signal].producer else { return Ok(()) };
        let method = match self.anchors.get(&signal) {
            Some((_, method)) => *method,
            None if self.reference.named_in(b, signal).contains(&partner.signal) => Method::Name,
            None => Method::Structure,
        };
        self.assigned.insert(signal, Some((partner, method)));
        let mut pending: Vec<StepId> = b.readers(producer).collect();
        while let Some(step) = pending.pop() {
            for &output in &b.steps[step].outputs {
                if self.links[output].take().is_some() {
                    pending.extend(&b.signals[output].consumers);
                }
            }
        }
        self.link(producer)
    }
}

fn seed(signal: SignalId, draw: u64) -> u64 {
    (signal as u64) << 8 | draw
}
