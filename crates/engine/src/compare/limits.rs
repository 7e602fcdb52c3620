//! Every threshold that a verdict depends on.

use super::record::Runs;
use super::types;
use crate::runtime::Role;

/// Errors are relative: the length of a difference over that of the source's value.
#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Limits {
    /// An output that is further off than this is never a match. With none, the models' types choose it.
    pub max_error: Option<f64>,
    /// An operation's own error up to this is never a fault. Converters swap in approximations that stay below it.
    pub tolerance: f64,
    /// How many times the noise of its rounded weights an operation's own error may be.
    pub noise_factor: f64,
    /// Clipping damages a value from this error on. Calibration cuts off outliers by design, which costs a few percent.
    pub saturation: f64,

    /// The defaults of `max_error`. Sound 4-bit weights cost a small model about 12%.
    pub(super) in_full_precision: f64,
    pub(super) with_narrow_floats: f64,
    pub(super) with_quantization: f64,

    /// The slices of an output are judged apart if the peaks of the others are this many times theirs.
    pub(super) range_gap: f64,
    /// The same for slices of so few elements that their peaks scatter widely by chance.
    pub(super) range_gap_of_few: f64,

    /// Two sound orders of summing in `f32` differ by less than this.
    pub(super) float_rounding: f64,
    /// However noisy the types, values further apart than this are not taken for the same by their values alone.
    pub(super) furthest_match: f64,
    /// An agreement counts as evidence if chance would give it less often than e to minus this.
    pub(super) least_evidence: f64,
    /// An agreement shows that nothing went wrong before it only if this many elements matter. A saturated softmax
    /// has one, and agrees whatever it is given.
    pub(super) least_significant: f64,
    /// A recorded value that agrees with nothing stands for a result with which it has at least this cosine.
    likeness: f64,

    /// Rounding damages a value from this error on. Sound 4-bit layers reach about half of it.
    pub(super) damaged: f64,
    /// From this error on, next to nothing is left of a value.
    pub(super) erased: f64,
    /// The effect on an output, as a share of `max_error`, from which a damaged and an erased value are faults.
    pub(super) effect_of_damage: f64,
    pub(super) effect_of_erasure: f64,

    /// Integer kernels stay within about one step of the real result. One that is beyond both of these is wrong.
    pub(super) kernel_steps: f64,
    pub(super) kernel_error: f64,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits {
            max_error: None,
            tolerance: 1e-3,
            noise_factor: 3.0,
            saturation: 0.1,
            in_full_precision: 0.01,
            with_narrow_floats: 0.1,
            with_quantization: 0.15,
            range_gap: 16.0,
            range_gap_of_few: 64.0,
            float_rounding: 2e-5,
            furthest_match: 0.35,
            least_evidence: 12.0,
            least_significant: 3.0,
            likeness: 0.5,
            damaged: 0.3,
            erased: 0.7,
            effect_of_damage: 0.2,
            effect_of_erasure: 0.07,
            kernel_steps: 3.0,
            kernel_error: 0.05,
        }
    }
}

impl Limits {
    /// The limit for the outputs of these two models.
    pub(super) fn max_error_for(&self, runs: &Runs) -> f64 {
        let traces = [&runs.a, &runs.b];
        let types = || traces.into_iter().flat_map(|trace| (0..trace.signals.len()).map(|signal| trace.ty(signal)));
        let pretends = traces.iter().flat_map(|trace| &trace.steps).any(|step| step.role == Some(Role::FakeQuantize));
        if let Some(chosen) = self.max_error {
            chosen
        } else if pretends || types().any(|ty| types::quantization(ty).is_some()) {
            self.with_quantization
        } else if runs.b.runner.in_half || types().any(types::is_narrow_float) {
            self.with_narrow_floats
        } else {
            self.in_full_precision
        }
    }

    /// A few elements can be unlucky all at once, so they get more room.
    pub(super) fn noise_factor_for(&self, elements: usize) -> f64 {
        self.noise_factor * (1.0 + 2.0 / (elements.max(1) as f64).sqrt())
    }

    /// Unrelated values have a cosine of about one over the root of their number.
    pub(super) fn likeness_for(&self, elements: usize) -> f64 {
        self.likeness.max(self.noise_factor / (elements.max(1) as f64).sqrt())
    }
}
