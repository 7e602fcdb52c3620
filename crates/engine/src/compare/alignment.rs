//! Walks the converted model, giving each operation the source's values wherever its inputs have partners.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::partners::{Partner, Source, is_dust};
use super::replay::{Estimate, Replayer};
use super::trace::{SignalId, Trace};
use super::{Method, names};
use tensorscope_core::job::Job;
use tensorscope_core::tensor::Tensor;

/// The most partners that an unpaired value remembers having come from.
const WIDEST_BOUNDARY: usize = 16;

/// What became of one value of the converted model.
#[derive(Clone)]
pub struct Link {
    /// The operation's result, in real numbers, from what was passed to it.
    pub own: Estimate,
    pub partner: Option<(Partner, Method)>,
    /// Whether `own` agrees with the partner.
    pub agrees: bool,
    /// What its consumers are given: the partner's values, or else `own`.
    pub passed_on: Estimate,
    /// The source's values that its inputs go back to.
    pub boundary: Vec<SignalId>,
}

pub type Links = FxHashMap<SignalId, Link>;

pub struct Alignment<'t> {
    pub source: Source<'t>,
    pub converted: &'t Trace<'t>,
    pub replayer: &'t Replayer,
    pub job: &'t Job,
    /// The operations that compute on data, in order.
    pub operations: Vec<usize>,
    pub links: Links,
    /// The source's output that each output must agree with.
    pub anchors: FxHashMap<SignalId, (SignalId, Method)>,
    /// Partners that are given rather than found: by the user, or for an operation at fault.
    pub fixed: FxHashMap<SignalId, Option<(Partner, Method)>>,
}

impl Alignment<'_> {
    /// What a consumer of `signal` is given, with `trial` laid over what is settled.
    pub fn passed_on(&self, trial: &Links, signal: SignalId) -> Estimate {
        match trial.get(&signal).or_else(|| self.links.get(&signal)) {
            Some(link) => link.passed_on.clone(),
            None => Estimate::exact(self.converted.real(signal).clone()),
        }
    }

    pub fn given(&self, signal: SignalId) -> Tensor {
        self.passed_on(&Links::default(), signal).value
    }

    /// Settles the links of the operations from `first` on.
    pub fn align_from(&mut self, first: usize) -> Result<()> {
        let mut changed = FxHashSet::default();
        for position in self.operations.partition_point(|&operation| operation < first)..self.operations.len() {
            self.job.advance(position, self.operations.len())?;
            let index = self.operations[position];
            let operation = &self.converted.operations[index];
            let is_settled = operation.outputs.iter().all(|signal| self.links.contains_key(signal));
            if is_settled && index != first && !operation.reads().any(|signal| changed.contains(&signal)) {
                continue;
            }
            for (signal, link) in self.link(&Links::default(), index) {
                changed.insert(signal);
                self.links.insert(signal, link);
            }
        }
        Ok(())
    }

    /// Replays one operation and looks for its results' partners.
    pub fn link(&self, trial: &Links, index: usize) -> Vec<(SignalId, Link)> {
        let (trace, operation) = (self.converted, &self.converted.operations[index]);
        let mut boundary: Vec<SignalId> = Vec::new();
        for link in operation.reads().filter_map(|signal| trial.get(&signal).or_else(|| self.links.get(&signal))) {
            boundary.extend(
                link.partner.as_ref().map_or(&link.boundary[..], |(partner, _)| std::slice::from_ref(&partner.signal)),
            );
        }
        boundary.sort_unstable_by(|a, b| b.cmp(a));
        boundary.dedup();
        boundary.truncate(WIDEST_BOUNDARY);

        // An operation that cannot be replayed is judged by what it gave in the whole run.
        let estimates =
            (self.replayer.estimate(trace, index, &|signal| self.passed_on(trial, signal))).unwrap_or_else(|_| {
                operation.outputs.iter().map(|&signal| Estimate::exact(trace.real(signal).clone())).collect()
            });
        let results = operation.outputs.iter().copied().zip(estimates);
        let link = |(signal, own): (SignalId, Estimate)| {
            let partner = if own.value.dtype().is_handle() { None } else { self.partner_of(signal, &own, &boundary) };
            (signal, self.with_partner(signal, own, partner, boundary.clone()))
        };
        results.map(link).collect()
    }

    fn partner_of(&self, signal: SignalId, own: &Estimate, boundary: &[SignalId]) -> Option<(Partner, Method)> {
        if let Some(fixed) = self.fixed.get(&signal) {
            return fixed.clone();
        }
        if let Some(&(anchor, method)) = self.anchors.get(&signal) {
            let mut forms = self.source.arrangements(anchor, own.value.shape());
            // With the same shape, elements in another order are a fault and not a layout.
            forms.retain(|_| self.source.trace.signals[anchor].stored.shape() != own.value.shape());
            let agrees =
                |partner: &Partner| matches!(self.source.judge(partner, &own.value, own.noise()), Some((_, true)));
            return [anchor.into()].into_iter().chain(forms).find(agrees).map(|partner| (partner, method));
        }
        let rank = |candidate: SignalId| {
            let same_shape = self.source.trace.signals[candidate].stored.shape() == own.value.shape();
            2 * usize::from(!same_shape) + usize::from(!self.names_agree(candidate, signal))
        };
        let partner = self.source.find(own, boundary, &rank)?;
        let method = if self.names_agree(partner.signal, signal) { Method::Name } else { Method::Values };
        Some((partner, method))
    }

    pub fn names_agree(&self, source: SignalId, converted: SignalId) -> bool {
        let (a, b) = (self.source.trace, self.converted);
        names::are_related(a.model, a.signals[source].value, b.model, b.signals[converted].value)
    }

    pub fn with_partner(
        &self,
        signal: SignalId,
        own: Estimate,
        partner: Option<(Partner, Method)>,
        boundary: Vec<SignalId>,
    ) -> Link {
        let judged = partner.as_ref().and_then(|(partner, _)| self.source.judge(partner, &own.value, own.noise()));
        let agrees = judged.is_some_and(|(_, agrees)| agrees);
        let partner = partner.map(|(partner, method)| {
            let pretended = self
                .converted
                .ty(signal)
                .quantization
                .as_ref()
                .and_then(|_| self.source.after_fake_quantization(partner.signal));
            (Partner { signal: pretended.unwrap_or(partner.signal), ..partner }, method)
        });
        let expected = partner.as_ref().and_then(|(partner, _)| self.source.tensor(partner, &own.value).ok());
        let passed_on = expected.map_or_else(|| own.clone(), Estimate::exact);
        Link { own, partner, agrees, passed_on, boundary }
    }

    /// By operation: whether its results have partners, or lead to a value that agrees with one.
    pub fn vouched_for(&self) -> Vec<bool> {
        let trace = self.converted;
        let (mut vouched, mut leads_to_agreement) =
            (vec![true; trace.operations.len()], vec![false; trace.operations.len()]);
        for (index, operation) in trace.operations.iter().enumerate().rev() {
            let (mut is_open, mut is_paired) = (false, false);
            for &signal in &operation.outputs {
                let link = self.links.get(&signal);
                if let Some(link) = link.filter(|link| link.partner.is_some()) {
                    is_paired = true;
                    leads_to_agreement[index] |=
                        link.agrees && (self.anchors.contains_key(&signal) || !is_dust(&link.own.value));
                } else if self.anchors.contains_key(&signal) {
                    is_open = true;
                } else {
                    leads_to_agreement[index] |=
                        trace.signals[signal].consumers.iter().any(|&consumer| leads_to_agreement[consumer]);
                }
            }
            vouched[index] = !is_open && (is_paired || leads_to_agreement[index]);
        }
        vouched
    }
}
