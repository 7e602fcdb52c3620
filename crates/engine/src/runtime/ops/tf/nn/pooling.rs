//! Pooling and its gradients.

use anyhow::{Result, ensure};
use smallvec::smallvec;

use super::layout::{Format, check_windows};
use super::lowest;
use crate::runtime::ops::tf::operands::result_dtype;
use crate::runtime::ops::tf::shapes::pool_shape;
use crate::runtime::shape::{Inferred, Site, known, ranked, unchanged};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
use tensorscope_core::job::Job;
use tensorscope_core::tensor::{DType, Tensor, alloc, f16};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Reduction};
use tensorscope_kernels::nn::{self, Pooling, Step, Windows};

pub const OPS: OpTable = &[
    Op::new("AvgPool", |call| one(pool(call, 4, Pooling::Average, call.input(0)?)?))
        .shape(pooled_shape)
        .role(Role::Pool(Pooling::Average)),
    Op::new("AvgPool3D", |call| one(pool(call, 5, Pooling::Average, call.input(0)?)?))
        .shape(pooled_shape)
        .role(Role::Pool(Pooling::Average)),
    Op::new("MaxPool", |call| max_pool(call, None)).shape(pooled_shape).role(Role::Pool(Pooling::Max)),
    Op::new("MaxPoolV2", |call| max_pool(call, Some(1))).shape(max_pool_v2_shape).role(Role::Pool(Pooling::Max)),
    Op::new("MaxPool3D", |call| one(pool(call, 5, Pooling::Max, call.input(0)?)?))
        .shape(pooled_shape)
        .role(Role::Pool(Pooling::Max)),
    Op::new("MaxPoolWithArgmax", with_positions).shape(pooled_shape).role(Role::Pool(Pooling::Max)),
    Op::new("AvgPoolGrad", |call| average_gradient(call, 4)).shape(|site| ranked(site.sizes(0)?)),
    Op::new("AvgPool3DGrad", |call| average_gradient(call, 5)).shape(|site| ranked(site.sizes(0)?)),
    Op::new("MaxPoolGrad", |call| max_gradient(call, 4, None)).shape(unchanged),
    Op::new("MaxPoolGradV2", |call| max_gradient(call, 4, Some(3))).shape(unchanged),
    Op::new("MaxPool3DGrad", |call| max_gradient(call, 5, None)).shape(unchanged),
];

/// The window's sizes and strides along every axis, from the attributes or from two inputs.
fn window_lists(call: &Call, first_input: Option<usize>) -> Result<[Vec<usize>; 2]> {
    match first_input {
        Some(index) => Ok([call.input(index)?.sizes()?, call.input(index + 1)?.sizes()?]),
        None => Ok([call.attr("ksize")?, call.attr("strides")?]),
    }
}

struct Window {
    format: Format,
    sizes: Vec<usize>,
    steps: Vec<Step>,
}

impl Window {
    fn of(call: &Call, rank: usize, first_input: Option<usize>) -> Result<Window> {
        let format = Format::of(call, rank)?;
        let [sizes, strides] = window_lists(call, first_input)?;
        let steps = format.steps_with(call, &format.spatial(&strides, "strides")?)?;
        Ok(Window { format, sizes: format.spatial(&sizes, "window sizes")?, steps })
    }

    fn pool(&self, pooling: Pooling, input: &Tensor) -> Result<Tensor> {
        let input = self.format.channels_last(input)?;
        check_windows(&input, &self.sizes, &self.steps)?;
        if pooling == Pooling::Average && input.dtype() == DType::F16 && self.format.rank == 4 {
            return self.format.restore(self.average_halves(&input)?);
        }
        let least = if pooling == Pooling::Max { lowest(input.dtype()) as f32 } else { f32::NEG_INFINITY };
        self.format.restore(nn::pool(&input, pooling, &self.sizes, &self.steps, (least, f32::INFINITY))?)
    }

    /// TensorFlow keeps these sums in `f16`, where they can overflow.
    fn average_halves(&self, input: &Tensor) -> Result<Tensor> {
        let windows = Windows::new(input.shape(), &self.sizes, &self.steps)?;
        let shape = windows.output_shape(windows.channels);
        let values = input.elements::<f16>()?;
        let mut averages = alloc::filled(&shape, f16::ZERO)?;
        for_each_window(&windows, &mut |index, elements| {
            let sum = elements.iter().fold(f16::ZERO, |sum, &element| sum + values[element]);
            // So is the count, which adding ones cannot take beyond 2048.
            averages[index] = sum / f16::from_f32(elements.len().min(2048) as f32);
        })?;
        Tensor::new(&shape, averages)
    }

    /// The windows, after checking that they give the gradient's shape. Both have their channels last.
    fn under(&self, input: &[usize], gradient: &Tensor) -> Result<Windows> {
        let windows = Windows::new(input, &self.sizes, &self.steps)?;
        let expected = windows.output_shape(windows.channels);
        ensure!(
            gradient.shape() == &expected[..],
            "the pooling gives {expected:?}, but the gradient is {}",
            gradient.summary()
        );
        Ok(windows)
    }
}

pub fn pool(call: &Call, rank: usize, pooling: Pooling, input: &Tensor) -> Result<Tensor> {
    Window::of(call, rank, None)?.pool(pooling, input)
}

fn max_pool(call: &mut Call, first_input: Option<usize>) -> Result<Outputs> {
    let input = call.input(0)?;
    let format = Format::of(call, 4)?;
    let [sizes, strides] = window_lists(call, first_input)?;
    // Only a window that spans channels, and nothing else, goes on below.
    let [1, 1, 1, depth @ 2..=usize::MAX] = format.reordered(&sizes, "window sizes")?[..] else {
        return one(Window::of(call, 4, first_input)?.pool(Pooling::Max, input)?);
    };
    let input = format.channels_last(input)?;
    let [batch, height, width, channels] = input.dims()?;
    ensure!(
        strides == sizes && channels.is_multiple_of(depth),
        "windows of {depth} channels must tile the {channels} channels"
    );
    let split = input.reshaped(&[batch, height, width, channels / depth, depth])?;
    one(format.restore(math::reduce(Reduction::Max, &split, &[4], false)?)?)
}

/// Calls `visit` with each result's flat index and the flat indices of the elements that it pools.
fn for_each_window(windows: &Windows, visit: &mut dyn FnMut(usize, &[usize])) -> Result<()> {
    let job = Job::current();
    let channels = windows.channels;
    let mut pixels = Vec::new();
    let mut elements = Vec::new();
    if channels == 0 {
        return Ok(());
    }
    for window in 0..windows.count() {
        job.check()?;
        windows.covered_pixels(window, &mut pixels);
        for channel in 0..channels {
            elements.clear();
            elements.extend(pixels.iter().map(|pixel| pixel * channels + channel));
            visit(window * channels + channel, &elements);
        }
    }
    Ok(())
}

/// Of equal values, the first.
fn greatest(values: &[f64], elements: &[usize]) -> Option<usize> {
    elements.iter().copied().reduce(|best, element| if values[element] > values[best] { element } else { best })
}

/// Unlike `MaxPool`, it starts from a window's first element, so that may be a NaN or minus infinity.
fn with_positions(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let window = Window::of(call, 4, None)?;
    check_windows(input, &window.sizes, &window.steps)?;
    let windows = Windows::new(input.shape(), &window.sizes, &window.steps)?;
    let values = input.values()?;
    let shape = windows.output_shape(windows.channels);
    let mut positions = alloc::with_capacity(alloc::element_count(&shape)?)?;
    for_each_window(&windows, &mut |_, elements| positions.extend(greatest(&values, elements)))?;
    ensure!(positions.len() == alloc::element_count(&shape)?, "a window holds only padding");
    let pooled = array::take_rows(&input.reshaped(&[input.len()])?, &positions)?.reshaped(&shape)?;
    if !call.attr_or("include_batch_in_index", false)? {
        let per_image: usize = input.shape()[1..].iter().product();
        for position in &mut positions {
            *position %= per_image;
        }
    }
    let dtype = result_dtype(call, 1, "Targmax", DType::I64)?;
    Ok(smallvec![pooled, array::index_tensor(&positions, &shape, dtype)?])
}

/// Adds a window's gradient to the elements that it pools.
type Share<'a> = &'a dyn Fn(f64, &[usize], &mut [f64]);

fn gradient(window: &Window, shape: &[usize], incoming: &Tensor, share: Share) -> Result<Outputs> {
    let incoming = window.format.channels_last(incoming)?;
    let values = incoming.values::<f64>()?;
    let mut result = alloc::filled(shape, 0.0)?;
    for_each_window(&window.under(shape, &incoming)?, &mut |index, elements| {
        share(values[index], elements, &mut result)
    })?;
    one(window.format.restore(Tensor::new(shape, result)?.cast(incoming.dtype())?)?)
}

fn average_gradient(call: &mut Call, rank: usize) -> Result<Outputs> {
    let window = Window::of(call, rank, None)?;
    let shape = window.format.reordered(&call.input(0)?.sizes()?, "input sizes")?;
    gradient(&window, &shape, call.input(1)?, &|value, elements, result| {
        for &element in elements {
            result[element] += value / elements.len() as f64;
        }
    })
}

fn max_gradient(call: &mut Call, rank: usize, first_input: Option<usize>) -> Result<Outputs> {
    let window = Window::of(call, rank, first_input)?;
    let input = window.format.channels_last(call.input(0)?)?;
    let values = input.values()?;
    gradient(&window, input.shape(), call.input(2)?, &|value, elements, result| {
        if let Some(element) = greatest(&values, elements) {
            result[element] += value;
        }
    })
}

fn pooled_shape(site: &Site) -> Inferred {
    pool_shape(site, site.attr("ksize")?, site.attr("strides")?)
}

fn max_pool_v2_shape(site: &Site) -> Inferred {
    pool_shape(site, known(site.sizes(1)?.into_iter().collect())?, known(site.sizes(2)?.into_iter().collect())?)
}
