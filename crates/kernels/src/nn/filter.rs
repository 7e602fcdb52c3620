//! The weights of a convolution or a dense layer, and the choice of the kernel that applies them.

use std::any::Any;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::{Result, bail, ensure};

use super::finish::{BiasAndClamp, Finish, PerChannel};
use super::geometry::{Step, Windows};
use super::panels::{Extent, Factor, Panels, Strides};
use super::wide::{self, Number, with_sum_type};
use super::winograd::{self, Side, Unscale};
use super::{depthwise, product, transposed};
use crate::array;
use crate::simd::{Lane, Level, dispatch};
use tensorscope_core::tensor::{DType, Dims, Element, Tensor, alloc};

/// The order of a filter's axes. "Inputs" are those of one group.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Layout {
    /// `[spatial.., inputs, outputs]`
    OutputsLast,
    /// `[outputs, spatial.., inputs]`
    OutputsFirst,
}

#[derive(Clone, Copy, Debug)]
pub enum Operation<'a> {
    /// Multiplies the last axis of an input of any rank by a filter of rank 2.
    FullyConnected,
    /// The input's channels, divided by the filter's inputs, give the number of groups.
    Convolution(&'a [Step]),
    /// Spreads each pixel over a window of a result with the given spatial sizes. The steps are those of the
    /// convolution that leads from that result back to the input.
    Transposed(&'a [Step], &'a [usize]),
}

/// What follows the sums.
#[derive(Clone, Copy)]
pub struct Epilogue<'a> {
    pub bias: Option<&'a Tensor>,
    pub clamp: (f32, f32),
}

impl Epilogue<'_> {
    pub const NONE: Self = Epilogue { bias: None, clamp: (f32::NEG_INFINITY, f32::INFINITY) };
}

/// What the weights were packed for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Dense(Extent),
    Bytes(Extent),
    Stored,
    Winograd(Side),
    Depthwise,
    Spread { groups: usize },
}

/// Weights that are packed on first use, for the kernel that the input's shape calls for.
pub struct Filter {
    pub(super) weights: Tensor,
    pub(super) layout: Layout,
    /// The inputs of each output lie before its taps in `weights`, whatever their shape says.
    inputs_before_taps: bool,
    pub(super) sizes: Dims,
    pub(super) inputs: usize,
    outputs: usize,
    /// None, one, or one for each output.
    pub(super) zero_points: Vec<i32>,
    pub(super) level: Level,
    packed: Mutex<Option<(Form, Arc<dyn Any + Send + Sync>)>>,
    /// The greatest sum of the magnitudes of one output's weights.
    pub(super) greatest_total: OnceLock<i64>,
    is_finite: OnceLock<bool>,
    /// For weights that are a rearranged copy of another filter's.
    _charge: Option<alloc::Charge>,
}

/// A filter set on an input.
pub(super) struct Placement {
    pub windows: Windows,
    pub groups: usize,
    pub shape: Dims,
}

/// Winograd's transforms spread a value's rounding error over its tile, to results that do not depend on it. So no
/// value may be far above the typical one, which is the geometric mean of those that are not zero.
fn is_moderate(values: &[f32]) -> bool {
    const WIDEST_SPREAD_BITS: u64 = 12;
    const EXPONENT_OF_HUGE: u32 = 1e20f32.to_bits() >> 23;
    dispatch(
        #[inline(always)]
        || {
            let mut greatest = 0;
            let mut total = 0;
            let mut count = 0;
            for value in values {
                let exponent = value.abs().to_bits() >> 23;
                greatest = exponent.max(greatest);
                total += u64::from(exponent);
                count += u64::from(exponent != 0);
            }
            greatest < EXPONENT_OF_HUGE && u64::from(greatest) * count <= total + WIDEST_SPREAD_BITS * count
        },
    )
}

impl Filter {
    pub fn new(weights: &Tensor, layout: Layout) -> Result<Filter> {
        let ((Layout::OutputsLast, &[ref sizes @ .., inputs, outputs])
        | (Layout::OutputsFirst, &[outputs, ref sizes @ .., inputs])) = (layout, weights.shape())
        else {
            bail!("the weights {} must have at least two dimensions", weights.summary());
        };
        Ok(Filter {
            weights: weights.clone(),
            layout,
            inputs_before_taps: false,
            sizes: Dims::from_slice(sizes),
            inputs,
            outputs,
            zero_points: Vec::new(),
            level: Level::best(),
            packed: Mutex::default(),
            greatest_total: OnceLock::new(),
            is_finite: OnceLock::new(),
            _charge: None,
        })
    }

    /// Takes `[outputs, inputs, spatial..]`, and rearranges them only while it packs them. It cannot be `Transposed`.
    pub fn channels_first(weights: &Tensor) -> Result<Filter> {
        let &[outputs, inputs, ref sizes @ ..] = weights.shape() else {
            bail!("the weights {} must have at least two dimensions", weights.summary());
        };
        let filter = Filter::new(&weights.reshaped(&[&[outputs], sizes, &[inputs]].concat())?, Layout::OutputsFirst)?;
        Ok(Filter { inputs_before_taps: inputs > 1 && filter.taps() > 1, ..filter })
    }

    /// The weights in the order of `layout`. If that takes a copy, it is not kept.
    fn arranged_weights(&self) -> Result<Tensor> {
        let weights = self.weights.flat_slice(0, self.weights.shape())?;
        if !self.inputs_before_taps {
            return Ok(weights);
        }
        array::transpose(&weights.reshaped(&[self.outputs, self.inputs, self.taps()])?, &[0, 2, 1])
    }

    /// Integer weights count less these: one for all outputs, or one for each.
    pub fn with_zero_points(self, zero_points: Vec<i32>) -> Result<Filter> {
        let count = zero_points.len();
        ensure!(count <= 1 || count == self.outputs, "{count} zero points do not fit {} output channels", self.outputs);
        let zero_points = if zero_points.iter().all(|&zero_point| zero_point == 0) { Vec::new() } else { zero_points };
        Ok(Filter { zero_points, ..self })
    }

    /// The number of output channels.
    pub fn outputs(&self) -> usize {
        self.outputs
    }

    /// The result has the input's type.
    pub fn apply(&self, input: &Tensor, operation: Operation, epilogue: &Epilogue) -> Result<Tensor> {
        let result = if let Operation::Transposed(steps, lengths) = operation {
            let (spread, placement) = self.spread(input)?;
            let parts = spread.apply_placed(input, &placement, &Epilogue::NONE)?;
            transposed::gather(&parts, &self.sizes, placement.groups, self.outputs, steps, lengths, epilogue)?
        } else {
            self.apply_placed(input, &self.place(input, operation)?, epilogue)?
        };
        result.cast(input.dtype())
    }

    pub(super) fn place(&self, input: &Tensor, operation: Operation) -> Result<Placement> {
        let (Operation::Convolution(steps) | Operation::Transposed(steps, _)) = operation else {
            let placement = self.place_on_rows(input)?;
            let fits = self.sizes.is_empty() && placement.groups == 1;
            ensure!(fits, "{} cannot be multiplied by the weights {}", input.summary(), self.weights.summary());
            return Ok(placement);
        };
        let windows = Windows::new(input.shape(), &self.sizes, steps)?;
        Ok(Placement { groups: self.groups(input)?, shape: windows.output_shape(self.outputs), windows })
    }

    fn place_on_rows(&self, input: &Tensor) -> Result<Placement> {
        let groups = self.groups(input)?;
        let outer = &input.shape()[..input.rank() - 1];
        let shape = outer.iter().copied().chain([self.outputs]).collect();
        Ok(Placement { windows: Windows::of_rows(outer.iter().product(), groups * self.inputs), groups, shape })
    }

    fn groups(&self, input: &Tensor) -> Result<usize> {
        let groups = match input.shape().last() {
            Some(&channels) if channels == self.inputs => Some(1),
            Some(&channels) if channels > 0 && channels.is_multiple_of(self.inputs) => Some(channels / self.inputs),
            _ => None,
        };
        match groups {
            Some(groups) if self.outputs.is_multiple_of(groups) => Ok(groups),
            Some(groups) => bail!("{} output channels cannot be divided into {groups} groups", self.outputs),
            None => bail!(
                "the last dimension of {} does not fit the weights {}, which take {} channels",
                input.summary(),
                self.weights.summary(),
                self.inputs
            ),
        }
    }

    pub(super) fn taps(&self) -> usize {
        self.sizes.iter().product()
    }

    pub(super) fn is_depthwise(&self, placement: &Placement) -> bool {
        self.inputs == 1 && placement.groups > 1 && placement.windows.as_plane().is_some()
    }

    pub(super) fn has_work(&self, input: &Tensor, placement: &Placement) -> bool {
        !(input.is_empty() || self.weights.is_empty() || placement.shape.contains(&0))
    }

    /// The result is in the input's sum type.
    fn apply_placed(&self, input: &Tensor, placement: &Placement, epilogue: &Epilogue) -> Result<Tensor> {
        let has_fast_kernel = wide::sum_type(input.dtype())? == DType::F32 && !wide::sums_in_half::<f32>();
        if has_fast_kernel && self.has_work(input, placement) {
            return self.floats(&input.values()?, placement, epilogue);
        }
        with_sum_type!(input.dtype(), T => self.wide::<T>(input, &input.values()?, placement, epilogue))
    }

    pub(super) fn floats(&self, input: &[f32], placement: &Placement, epilogue: &Epilogue) -> Result<Tensor> {
        let finish = BiasAndClamp { bias: PerChannel::bias(epilogue.bias, self.outputs)?, clamp: epilogue.clamp };
        let result = if self.is_depthwise(placement) {
            depthwise::convolve(input, 0.0, &placement.windows, &*self.for_depthwise()?, &finish)?
        } else {
            let side = match self.side(placement) {
                Some(side) if is_moderate(input) && self.is_finite()? => Some(side),
                _ => None,
            };
            self.dense(input, placement, side, &finish)?
        };
        Tensor::new(&placement.shape, result)
    }

    /// Winograd's transforms would turn an infinite weight into NaN.
    fn is_finite(&self) -> Result<bool> {
        if let Some(&known) = self.is_finite.get() {
            return Ok(known);
        }
        let weights = self.weights.flat_slice(0, self.weights.shape())?;
        let is_finite = weights.values::<f32>()?.iter().fold(true, |all, weight| all & weight.is_finite());
        Ok(*self.is_finite.get_or_init(|| is_finite))
    }

    /// For the types that have no fast kernel. `values` are those of `input`, in its sum type.
    pub(super) fn wide<T: Number>(
        &self,
        input: &Tensor,
        values: &[T],
        placement: &Placement,
        epilogue: &Epilogue,
    ) -> Result<Tensor> {
        let mut sums = if self.has_work(input, placement) {
            let weights = self.packed(Form::Dense(self.extent(placement)), || {
                let values = self.centered_weights::<T>()?.cast(T::DTYPE)?;
                let values = match self.layout {
                    Layout::OutputsLast => values,
                    Layout::OutputsFirst => {
                        array::transpose(&values.reshaped(&[self.outputs, values.len() / self.outputs])?, &[1, 0])?
                    }
                };
                Ok(WideWeights { _charge: alloc::charge(values.memory_size()), values })
            })?;
            let patches = placement.windows.patches(values, T::default(), placement.groups, 0)?;
            wide::multiply(&patches, &weights.values.values()?, placement.groups, self.outputs)?
        } else {
            alloc::filled(&placement.shape, T::default())?
        };
        wide::finish(&mut sums, self.outputs, epilogue)?;
        Tensor::new(&placement.shape, sums)
    }

    /// The Winograd tile, if one pays.
    pub(super) fn side(&self, placement: &Placement) -> Option<Side> {
        if placement.groups == 1 { Side::choose(&placement.windows, self.outputs) } else { None }
    }

    pub(super) fn dense<T: Factor<Sum: Unscale> + Lane, F: Finish<T::Sum>>(
        &self,
        input: &[T],
        placement: &Placement,
        side: Option<Side>,
        finish: &F,
    ) -> Result<Vec<F::Output>> {
        let extent = self.extent(placement);
        if let Some(side) = side {
            let by_taps = Extent { taps: self.taps(), run: self.inputs, ..extent };
            let weights =
                self.packed(Form::Winograd(side), || winograd::transform_weights(&self.panels::<T>(by_taps)?, side))?;
            return winograd::convolve(input, &placement.windows, &weights, side, finish);
        }
        let weights = self.packed(Form::Dense(extent), || self.panels::<T>(extent))?;
        let patches = placement.windows.patches(input, T::default(), placement.groups, T::PER_LANE - 1)?;
        product::multiply(&patches, &weights, finish)
    }

    pub(super) fn extent(&self, &Placement { ref windows, groups, .. }: &Placement) -> Extent {
        let run = windows.run_len(groups);
        Extent { matrices: groups, taps: self.taps() * self.inputs / run, run, columns: self.outputs / groups }
    }

    /// How far apart the rows (taps times inputs) and the columns (outputs) of the weights are.
    pub(super) fn strides(&self) -> (usize, usize) {
        match self.layout {
            Layout::OutputsLast => (self.outputs, 1),
            Layout::OutputsFirst => (1, self.taps() * self.inputs),
        }
    }

    fn zero_point(&self, output: usize) -> i32 {
        self.zero_points.get(output).or(self.zero_points.first()).copied().unwrap_or(0)
    }

    pub(super) fn centered_weights<T: Element>(&self) -> Result<Tensor> {
        let weights = self.arranged_weights()?;
        if self.zero_points.is_empty() {
            return Ok(weights);
        }
        let stored = weights.values::<i32>()?;
        let column = self.strides().1;
        let centered = stored.iter().enumerate().map(|(index, value)| {
            let output = index / column % self.outputs;
            value.wrapping_sub(self.zero_point(output)).convert()
        });
        Tensor::new::<T>(weights.shape(), alloc::collect(centered)?)
    }

    /// Integers are cast to `T` with their bits kept, so that signed weights can lie in panels of `u8`.
    pub(super) fn panels<T: Factor>(&self, extent: Extent) -> Result<Panels<T>> {
        let (row, column) = self.strides();
        let strides = Strides { matrix: extent.columns * column, row, column };
        Panels::pack(self.level, &self.centered_weights::<T>()?.values()?, extent, strides)
    }

    pub(super) fn for_depthwise(&self) -> Result<Arc<depthwise::Weights>> {
        self.packed(Form::Depthwise, || {
            let weights = self.centered_weights::<f32>()?;
            let weights = weights.values::<f32>()?;
            let (row, column) = self.strides();
            depthwise::Weights::pack(self.level, self.taps(), self.outputs, &|tap, output| {
                weights[tap * row + output * column]
            })
        })
    }

    /// The filter that gives each pixel's contribution to each tap of its window, as `[group, tap, output]`.
    pub(super) fn spread(&self, input: &Tensor) -> Result<(Arc<Filter>, Placement)> {
        ensure!(!self.inputs_before_taps, "weights with their channels first cannot be transposed");
        let groups = self.groups(input)?;
        let spread = self.packed(Form::Spread { groups }, || {
            let taps = self.taps();
            let inputs = self.inputs;
            let outputs = self.outputs / groups;
            let weights = match self.layout {
                Layout::OutputsLast => {
                    array::transpose(&self.weights.reshaped(&[taps, inputs, groups, outputs])?, &[1, 2, 0, 3])?
                }
                Layout::OutputsFirst => {
                    array::transpose(&self.weights.reshaped(&[groups, outputs, taps, inputs])?, &[3, 0, 2, 1])?
                }
            };
            let columns = taps * self.outputs;
            let listed = if self.zero_points.len() > 1 { columns } else { 1 };
            let zero_points = (0..listed).map(|column| {
                let group = column / (taps * outputs).max(1);
                self.zero_point(group * outputs + column % outputs.max(1))
            });
            let filter = Filter::new(&weights.reshaped(&[inputs, columns])?, Layout::OutputsLast)?;
            Filter { level: self.level, _charge: Some(alloc::charge(weights.memory_size())), ..filter }
                .with_zero_points(alloc::collect(zero_points)?)
        })?;
        let placement = spread.place_on_rows(input)?;
        Ok((spread, placement))
    }

    /// Keeps the latest form only: a node's input seldom changes its shape.
    pub(super) fn packed<T: Any + Send + Sync>(&self, form: Form, pack: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let kept = self.packed.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if let Some((kept_form, kept)) = kept
            && kept_form == form
            && let Ok(kept) = kept.downcast()
        {
            return Ok(kept);
        }
        let packed = Arc::new(pack()?);
        *self.packed.lock().unwrap_or_else(PoisonError::into_inner) = Some((form, packed.clone()));
        Ok(packed)
    }
}

/// `[taps × inputs, outputs]`, in a sum type.
struct WideWeights {
    values: Tensor,
    _charge: alloc::Charge,
}
