//! The weights of a convolution or a dense layer, and the choice of the kernel that applies them.

use std::any::Any;
use std::borrow::Cow;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::{Result, bail, ensure};

use super::depthwise::{self, MOST_BYTE_TAPS};
use super::finish::{BiasAndClamp, Finish, PerChannel, Unchanged};
use super::geometry::{Step, Windows};
use super::panels::{Extent, Factor, Panels, Strides};
use super::wide::{self, Number, with_sum_type};
use super::winograd::{self, Side, Unscale};
use super::{Requantizer, product, transposed};
use crate::array;
use crate::simd::{Level, dispatch};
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
enum Form {
    Dense(Extent),
    Winograd(Side),
    Depthwise,
    Spread { groups: usize },
}

/// Weights that are packed on first use, for the kernel that the input's shape calls for.
pub struct Filter {
    weights: Tensor,
    layout: Layout,
    sizes: Dims,
    inputs: usize,
    outputs: usize,
    /// None, one, or one for each output.
    zero_points: Vec<i32>,
    pub(super) level: Level,
    packed: Mutex<Option<(Form, Arc<dyn Any + Send + Sync>)>>,
    /// The greatest sum of the magnitudes of one output's weights.
    greatest_total: OnceLock<i64>,
}

/// A filter set on an input.
struct Placement {
    windows: Windows,
    groups: usize,
    shape: Dims,
}

fn is_byte(dtype: DType, zero_points: &[i32]) -> bool {
    let range = if dtype.is_signed_integer() { -128..=127 } else { 0..=255 };
    dtype.is_integer() && dtype.size() == 1 && zero_points.iter().all(|zero_point| range.contains(zero_point))
}

/// The integers less their zero points, of which there is one for each equal part of the input.
fn centered<T: Element>(input: &Tensor, zero_points: &[i32]) -> Result<Vec<T>> {
    fn subtract<From: Element, To: Element>(values: &[From], zero_points: &[i32]) -> Result<Vec<To>> {
        let part_len = values.len() / zero_points.len().max(1);
        let unit = if zero_points.len() > 1 { part_len } else { 1 };
        // One more, because the fast product reads pairs.
        array::build(values.len() + 1, unit, 1, &|start, out| {
            let end = values.len().min(start + out.remaining());
            for (index, part) in values[start..end].chunks(part_len.max(1)).enumerate() {
                let zero_point = zero_points[start / part_len + index];
                dispatch(
                    #[inline(always)]
                    || {
                        _ = out
                            .extend(part.iter().map(|value| value.convert::<i32>().wrapping_sub(zero_point).convert()))
                    },
                );
            }
            out.repeat(&To::default(), out.remaining());
        })
    }
    match input.dtype().storage() {
        DType::I8 => subtract::<i8, T>(input.elements()?, zero_points),
        DType::U8 => subtract::<u8, T>(input.elements()?, zero_points),
        _ => subtract::<i32, T>(&input.values()?, zero_points),
    }
}

/// Winograd's transforms would spread an infinity or a NaN to results that do not depend on it.
fn is_moderate(values: &[f32]) -> bool {
    // Without the sign, the bits are in the order of the magnitudes, and a NaN's are the greatest.
    dispatch(
        #[inline(always)]
        || values.iter().fold(0, |greatest, value| (value.to_bits() << 1).max(greatest)) < 1e20f32.to_bits() << 1,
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
            sizes: Dims::from_slice(sizes),
            inputs,
            outputs,
            zero_points: Vec::new(),
            level: Level::best(),
            packed: Mutex::default(),
            greatest_total: OnceLock::new(),
        })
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

    /// The exact sums of products, both sides less their zero points: `i32` for an input of bytes, else `i64`.
    /// The input has one zero point, or one for each batch item (for each row, if fully connected).
    pub fn integer_sums(&self, input: &Tensor, zero_points: &[i32], operation: Operation) -> Result<Tensor> {
        let sums = if let Operation::Transposed(steps, lengths) = operation {
            let (spread, placement) = self.spread(input)?;
            let parts = spread.sums_placed(input, zero_points, &placement)?;
            transposed::gather(&parts, &self.sizes, placement.groups, self.outputs, steps, lengths, &Epilogue::NONE)?
        } else {
            self.sums_placed(input, zero_points, &self.place(input, operation)?)?
        };
        sums.cast(if input.dtype().size() == 1 { DType::I32 } else { DType::I64 })
    }

    /// `integer_sums`, requantized.
    pub fn apply_quantized(
        &self,
        input: &Tensor,
        zero_point: i32,
        operation: Operation,
        requantizer: &Requantizer,
    ) -> Result<Tensor> {
        let channels = requantizer.channels();
        ensure!(channels == self.outputs, "{channels} scales do not fit {} output channels", self.outputs);
        if let Some(finish) = &requantizer.to_bytes
            && !matches!(operation, Operation::Transposed(..))
            && let placement = self.place(input, operation)?
            && self.multiplies_bytes(input, &[zero_point], &placement)
        {
            let bytes = if self.is_depthwise(&placement) {
                let weights = self.for_depthwise()?;
                let (values, zero_point) = match input.dtype().storage() {
                    DType::I8 => (Cow::Borrowed(input.elements()?), zero_point),
                    // The kernel reads signed bytes.
                    _ => (Cow::Owned(centered(input, &[128])?), zero_point - 128),
                };
                depthwise::convolve::<i8, _>(&values, zero_point as i8, &placement.windows, &weights, finish)?
            } else {
                let (values, side) = (centered(input, &[zero_point])?, self.exact_side(&placement)?);
                self.dense::<i16, _>(&values, &placement, side, finish)?
            };
            return Tensor::new(&placement.shape, bytes)?.reinterpreted(requantizer.dtype());
        }
        requantizer.apply(&self.integer_sums(input, &[zero_point], operation)?)
    }

    fn place(&self, input: &Tensor, operation: Operation) -> Result<Placement> {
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
        let (groups, outer) = (self.groups(input)?, &input.shape()[..input.rank() - 1]);
        let shape = outer.iter().copied().chain([self.outputs]).collect();
        Ok(Placement { windows: Windows::of_rows(outer.iter().product(), groups * self.inputs), groups, shape })
    }

    fn groups(&self, input: &Tensor) -> Result<usize> {
        let groups = input.shape().last().and_then(|&channels| match channels == self.inputs {
            true => Some(1),
            false => channels.checked_div(self.inputs).filter(|groups| *groups > 0 && groups * self.inputs == channels),
        });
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

    fn taps(&self) -> usize {
        self.sizes.iter().product()
    }

    fn is_depthwise(&self, placement: &Placement) -> bool {
        self.inputs == 1 && placement.groups > 1 && placement.windows.as_plane().is_some()
    }

    fn has_work(&self, input: &Tensor, placement: &Placement) -> bool {
        !(input.is_empty() || self.weights.is_empty() || placement.shape.contains(&0))
    }

    fn multiplies_bytes(&self, input: &Tensor, zero_points: &[i32], placement: &Placement) -> bool {
        is_byte(input.dtype(), zero_points)
            && is_byte(self.weights.dtype(), &self.zero_points)
            && self.has_work(input, placement)
            && (self.taps() <= MOST_BYTE_TAPS || !self.is_depthwise(placement))
    }

    /// The result is in the input's sum type.
    fn apply_placed(&self, input: &Tensor, placement: &Placement, epilogue: &Epilogue) -> Result<Tensor> {
        if wide::sum_type(input.dtype())? == DType::F32 && self.has_work(input, placement) {
            return self.floats(&input.values()?, placement, epilogue);
        }
        with_sum_type!(input.dtype(), T => self.wide::<T>(input, &input.values()?, placement, epilogue))
    }

    fn sums_placed(&self, input: &Tensor, zero_points: &[i32], placement: &Placement) -> Result<Tensor> {
        let (count, rows) = (zero_points.len(), placement.windows.batch);
        ensure!(input.dtype().is_integer() && self.weights.dtype().is_integer(), "expected integer inputs and weights");
        ensure!(
            count == 1 || count == rows || Some(&count) == input.shape().first(),
            "{count} zero points do not fit {}",
            input.summary()
        );
        if !self.multiplies_bytes(input, zero_points, placement) {
            self.wide::<i64>(input, &centered(input, zero_points)?, placement, &Epilogue::NONE)
        } else if self.is_depthwise(placement) {
            self.floats(&centered(input, zero_points)?, placement, &Epilogue::NONE)
        } else {
            let (values, side) = (centered(input, zero_points)?, self.exact_side(placement)?);
            Tensor::new(&placement.shape, self.dense::<i16, _>(&values, placement, side, &Unchanged)?)
        }
    }

    fn floats(&self, input: &[f32], placement: &Placement, epilogue: &Epilogue) -> Result<Tensor> {
        let finish = BiasAndClamp { bias: PerChannel::bias(epilogue.bias, self.outputs)?, clamp: epilogue.clamp };
        let result = if self.is_depthwise(placement) {
            depthwise::convolve(input, 0.0, &placement.windows, &*self.for_depthwise()?, &finish)?
        } else {
            self.dense(input, placement, self.side(placement).filter(|_| is_moderate(input)), &finish)?
        };
        Tensor::new(&placement.shape, result)
    }

    /// For the types that have no fast kernel. `values` are those of `input`, in its sum type.
    fn wide<T: Number>(
        &self,
        input: &Tensor,
        values: &[T],
        placement: &Placement,
        epilogue: &Epilogue,
    ) -> Result<Tensor> {
        let mut sums = if self.has_work(input, placement) {
            let weights = self.packed(Form::Dense(self.extent(placement)), || {
                let values = Tensor::new(self.weights.shape(), self.centered_weights::<T>()?.into_owned())?;
                match self.layout {
                    Layout::OutputsLast => Ok(WideWeights(values)),
                    Layout::OutputsFirst => {
                        array::transpose(&values.reshaped(&[self.outputs, values.len() / self.outputs])?, &[1, 0])
                            .map(WideWeights)
                    }
                }
            })?;
            let patches = placement.windows.patches(values, placement.groups, 0)?;
            wide::multiply(&patches, &weights.0.values()?, placement.groups, self.outputs)?
        } else {
            alloc::filled(&placement.shape, T::default())?
        };
        wide::finish(&mut sums, self.outputs, epilogue)?;
        Tensor::new(&placement.shape, sums)
    }

    /// The Winograd tile for floats, if one pays.
    fn side(&self, placement: &Placement) -> Option<Side> {
        Side::choose(&placement.windows, self.outputs).filter(|_| placement.groups == 1)
    }

    /// The Winograd tile, if no input of bytes can make a sum too large for it.
    fn exact_side(&self, placement: &Placement) -> Result<Option<Side>> {
        let Some(side) = self.side(placement) else { return Ok(None) };
        let greatest = match self.greatest_total.get() {
            Some(&greatest) => greatest,
            None => {
                let (weights, (row, column)) = (self.centered_weights::<i16>()?, self.strides());
                let magnitude = |output: usize, index: usize| i64::from(weights[index * row + output * column]).abs();
                let total = |output| (0..self.taps() * self.inputs).map(|index| magnitude(output, index)).sum();
                *self.greatest_total.get_or_init(|| (0..self.outputs).map(total).max().unwrap_or(0))
            }
        };
        Ok([side, Side::Two].into_iter().find(|side| greatest * 255 < side.integer_limit()))
    }

    fn dense<T: Factor<Sum: Unscale>, F: Finish<T::Sum>>(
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
        product::multiply(&placement.windows.patches(input, placement.groups, T::PER_LANE - 1)?, &weights, finish)
    }

    fn extent(&self, &Placement { ref windows, groups, .. }: &Placement) -> Extent {
        let run = windows.run_len(groups);
        Extent { matrices: groups, taps: self.taps() * self.inputs / run, run, columns: self.outputs / groups }
    }

    /// How far apart the rows (taps times inputs) and the columns (outputs) of the weights are.
    fn strides(&self) -> (usize, usize) {
        match self.layout {
            Layout::OutputsLast => (self.outputs, 1),
            Layout::OutputsFirst => (1, self.taps() * self.inputs),
        }
    }

    fn zero_point(&self, output: usize) -> i32 {
        self.zero_points.get(output).or(self.zero_points.first()).copied().unwrap_or(0)
    }

    fn centered_weights<T: Element>(&self) -> Result<Cow<'_, [T]>> {
        if self.zero_points.is_empty() {
            return self.weights.values();
        }
        let (stored, column) = (self.weights.values::<i32>()?, self.strides().1);
        let center = |(index, value): (usize, &i32)| {
            value.wrapping_sub(self.zero_point(index / column % self.outputs)).convert()
        };
        Ok(Cow::Owned(alloc::collect(stored.iter().enumerate().map(center))?))
    }

    fn panels<T: Factor>(&self, extent: Extent) -> Result<Panels<T>> {
        let (row, column) = self.strides();
        Panels::pack(
            self.level,
            &self.centered_weights()?,
            extent,
            Strides { matrix: extent.columns * column, row, column },
        )
    }

    fn for_depthwise(&self) -> Result<Arc<depthwise::Weights>> {
        self.packed(Form::Depthwise, || {
            let (weights, (row, column)) = (self.centered_weights::<f32>()?, self.strides());
            depthwise::Weights::pack(self.level, self.taps(), self.outputs, &|tap, output| {
                weights[tap * row + output * column]
            })
        })
    }

    /// The filter that gives each pixel's contribution to each tap of its window, as `[group, tap, output]`.
    fn spread(&self, input: &Tensor) -> Result<(Arc<Filter>, Placement)> {
        let groups = self.groups(input)?;
        let spread = self.packed(Form::Spread { groups }, || {
            let (taps, inputs, outputs) = (self.taps(), self.inputs, self.outputs / groups);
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
            let zero_point =
                |column: usize| self.zero_point(column / (taps * outputs).max(1) * outputs + column % outputs.max(1));
            let filter = Filter::new(&weights.reshaped(&[inputs, columns])?, Layout::OutputsLast)?;
            Filter { level: self.level, ..filter }.with_zero_points(alloc::collect((0..listed).map(zero_point))?)
        })?;
        let placement = spread.place_on_rows(input)?;
        Ok((spread, placement))
    }

    /// Keeps the latest form only: a node's input seldom changes its shape.
    fn packed<T: Any + Send + Sync>(&self, form: Form, pack: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let slot = || self.packed.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = slot().clone().filter(|kept| kept.0 == form);
        if let Some(kept) = kept.and_then(|kept| kept.1.downcast().ok()) {
            return Ok(kept);
        }
        let packed = Arc::new(pack()?);
        *slot() = Some((form, packed.clone()));
        Ok(packed)
    }
}

/// `[taps × inputs, outputs]`, in a sum type.
struct WideWeights(Tensor);
