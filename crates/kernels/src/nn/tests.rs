//! Each fast kernel against a naive twin, on random shapes and on every instruction set.

use fastrand::Rng;

use super::pooling::pool_on;
use super::winograd::Side;
use super::*;
use crate::quantized::Multiplier;
use crate::simd::Level;
use tensorscope_core::tensor::{Complex32, DType, Tensor};

const UNIT: Step = Step { stride: 1, dilation: 1, padding: Padding::Same };

fn whole_numbers(rng: &mut Rng, shape: &[usize], range: std::ops::RangeInclusive<i32>, dtype: DType) -> Tensor {
    let values = (0..shape.iter().product::<usize>()).map(|_| rng.i32(range.clone())).collect();
    Tensor::new(shape, values).unwrap().cast(dtype).unwrap()
}

fn numbers(tensor: &Tensor) -> Vec<f64> {
    tensor.values().unwrap().into_owned()
}

fn assert_close(actual: &Tensor, expected: &[f64], tolerance: f64, case: &dyn std::fmt::Debug) {
    assert_eq!(actual.len(), expected.len(), "{case:?}");
    for (index, (actual, expected)) in numbers(actual).into_iter().zip(expected).enumerate() {
        let same =
            actual == *expected || (actual - expected).abs() <= tolerance || actual.is_nan() && expected.is_nan();
        assert!(same, "{actual} is not {expected} at {index} of {case:?}");
    }
}

fn random_step(rng: &mut Rng) -> Step {
    let explicit = Padding::Explicit(rng.i64(-1..4), rng.i64(-1..4));
    let padding = [Padding::Same, Padding::Valid, explicit][rng.usize(..3)];
    Step { stride: rng.usize(1..4), dilation: rng.usize(..3).max(1), padding }
}

/// The input pixel under each tap of each window.
fn naive_windows(windows: &Windows) -> Vec<Vec<Option<usize>>> {
    let mut all: Vec<Vec<Option<usize>>> = (0..windows.batch).map(|image| vec![Some(image)]).collect();
    for axis in &windows.axes {
        let extend = |pixel: Option<usize>, window: usize, tap: usize| {
            let index = (window * axis.stride + tap * axis.dilation) as isize - axis.before;
            (0..axis.input as isize).contains(&index).then_some(pixel? * axis.input + index.unsigned_abs())
        };
        let along = |taps: &[Option<usize>], window| {
            taps.iter().flat_map(|&pixel| (0..axis.size).map(move |tap| extend(pixel, window, tap))).collect()
        };
        all = all
            .iter()
            .flat_map(|taps| (0..axis.output).map(|window| along(taps, window)).collect::<Vec<_>>())
            .collect();
    }
    all
}

#[derive(Debug)]
struct Case {
    input: Vec<usize>,
    sizes: Vec<usize>,
    steps: Vec<Step>,
    groups: usize,
    outputs: usize,
    layout: Layout,
}

impl Case {
    fn random(rng: &mut Rng) -> Case {
        let depthwise = rng.usize(..3) == 0;
        let rank = [0, 1, 2, 2, 2, 3][rng.usize(..6)];
        let (groups, inputs, outputs) = if depthwise {
            (rng.usize(2..20), 1, rng.usize(..3).max(1))
        } else {
            (rng.usize(..3).max(1), rng.usize(1..7), rng.usize(1..38))
        };
        let (longest, widest) = if rank == 3 {
            (4, 3)
        } else if depthwise {
            (11, 8)
        } else {
            (8, 4)
        };
        let lengths: Vec<usize> = (0..rank).map(|_| rng.usize(1..longest)).collect();
        Case {
            input: [&[rng.usize(1..3)], &lengths[..], &[groups * inputs]].concat(),
            sizes: (0..rank).map(|_| rng.usize(1..widest)).collect(),
            steps: (0..rank).map(|_| random_step(rng)).collect(),
            groups,
            outputs: groups * outputs,
            layout: if rng.bool() { Layout::OutputsLast } else { Layout::OutputsFirst },
        }
    }

    fn square(side: usize, inputs: usize, outputs: usize) -> Case {
        let input = vec![1, side, side + 1, inputs];
        Case { input, sizes: vec![3, 3], steps: vec![UNIT; 2], groups: 1, outputs, layout: Layout::OutputsFirst }
    }

    fn inputs(&self) -> usize {
        self.input[self.input.len() - 1] / self.groups
    }

    fn filter_shape(&self) -> Vec<usize> {
        match self.layout {
            Layout::OutputsLast => [&self.sizes[..], &[self.inputs(), self.outputs]].concat(),
            Layout::OutputsFirst => [&[self.outputs], &self.sizes[..], &[self.inputs()]].concat(),
        }
    }

    fn weight(&self, weights: &[f64], tap: usize, input: usize, output: usize) -> f64 {
        let row = tap * self.inputs() + input;
        match self.layout {
            Layout::OutputsLast => weights[row * self.outputs + output],
            Layout::OutputsFirst => weights[output * (weights.len() / self.outputs) + row],
        }
    }

    /// The sum that one tap adds to one output, given the input's pixel.
    fn term(&self, values: &[f64], weights: &[f64], pixel: usize, tap: usize, output: usize) -> f64 {
        let first = (pixel * self.groups + output / (self.outputs / self.groups)) * self.inputs();
        (0..self.inputs()).map(|input| values[first + input] * self.weight(weights, tap, input, output)).sum()
    }

    fn naive(&self, values: &[f64], weights: &[f64]) -> Vec<f64> {
        let windows = naive_windows(&Windows::new(&self.input, &self.sizes, &self.steps).unwrap());
        let sum = |taps: &[Option<usize>], output| {
            taps.iter()
                .enumerate()
                .filter_map(|(tap, &pixel)| Some(self.term(values, weights, pixel?, tap, output)))
                .sum()
        };
        windows
            .iter()
            .flat_map(|taps| (0..self.outputs).map(|output| sum(taps, output)).collect::<Vec<f64>>())
            .collect()
    }

    fn filters(&self, weights: &Tensor) -> impl Iterator<Item = Filter> {
        Level::available().into_iter().map(move |level| {
            let mut filter = Filter::new(weights, self.layout).unwrap();
            filter.level = level;
            filter
        })
    }

    fn check_floats(&self, rng: &mut Rng, dtype: DType) {
        let input = whole_numbers(rng, &self.input, -9..=9, dtype);
        let weights = whole_numbers(rng, &self.filter_shape(), -9..=9, dtype);
        let bias = whole_numbers(rng, &[self.outputs], -50..=50, dtype);
        let sums = self.naive(&numbers(&input), &numbers(&weights));
        let expected: Vec<f64> = sums
            .iter()
            .zip(numbers(&bias).iter().cycle())
            .map(|(sum, bias)| (sum + bias).clamp(-300.0, 400.0))
            .collect();
        for filter in self.filters(&weights) {
            let epilogue = Epilogue { bias: Some(&bias), clamp: (-300.0, 400.0) };
            assert_close(
                &filter.apply(&input, Operation::Convolution(&self.steps), &epilogue).unwrap(),
                &expected,
                1e-3,
                self,
            );
        }
    }

    fn check_bytes(&self, rng: &mut Rng) {
        let (dtype, range) = if rng.bool() { (DType::I8, -128..=127) } else { (DType::U8, 0..=255) };
        let input = whole_numbers(rng, &self.input, range.clone(), dtype);
        let weights = whole_numbers(rng, &self.filter_shape(), range.clone(), dtype);
        let input_zero = rng.i32(range.clone());
        let output_zero = rng.i32(range.clone());
        // Symmetric weights have kernels of their own.
        let weight_zero = if rng.usize(..3) == 0 { rng.i32(range.clone()) } else { 0 };
        let sums = self.naive(&less(&input, input_zero), &less(&weights, weight_zero));
        let bias = whole_numbers(rng, &[self.outputs], -9999..=9999, DType::I32);
        let rounding = if rng.bool() { Rounding::FixedPoint } else { Rounding::Single };
        let factors: Vec<f64> = (0..self.outputs).map(|_| (1.0 + rng.f64()) * 2f64.powi(rng.i32(-16..=0))).collect();
        let clamp = (range.start() + 3, *range.end());
        let mut expected = Vec::new();
        for (sum, (bias, &factor)) in sums.iter().zip(numbers(&bias).iter().zip(&factors).cycle()) {
            let stored = naive_rescale(sum + bias, factor, rounding) + f64::from(output_zero);
            expected.push(stored.clamp(clamp.0.into(), clamp.1.into()));
        }
        let rescale = Rescale { factors, rounding };
        let requantizer = Requantizer::new(self.outputs, Some(&bias), rescale, output_zero, clamp, dtype).unwrap();
        let operation = Operation::Convolution(&self.steps);
        for filter in self.filters(&weights) {
            let filter = filter.with_zero_points(vec![weight_zero]).unwrap();
            let raw = filter.integer_sums(&input, &[input_zero], operation).unwrap();
            assert_close(&raw, &sums, 0.0, self);
            assert_close(&requantizer.apply(&raw).unwrap(), &expected, 0.0, self);
            let fused = filter.apply_quantized(&input, input_zero, operation, &requantizer).unwrap();
            assert_close(&fused, &expected, 0.0, self);
        }
    }
}

/// The values less their zero points, of which there is one for each equal part.
fn less_each(tensor: &Tensor, zero_points: &[i32]) -> Vec<f64> {
    let part_len = tensor.len() / zero_points.len();
    numbers(tensor).iter().enumerate().map(|(index, value)| value - f64::from(zero_points[index / part_len])).collect()
}

fn less(tensor: &Tensor, zero_point: i32) -> Vec<f64> {
    less_each(tensor, &[zero_point])
}

fn naive_rescale(sum: f64, factor: f64, rounding: Rounding) -> f64 {
    if rounding == Rounding::Single {
        return (sum as f32 * factor as f32).round_ties_even().into();
    }
    let Multiplier { mantissa, shift } = Multiplier::new(factor);
    let product = sum as i128 * (i128::from(mantissa) << shift.max(0));
    (((product + (1 << 30)) >> 31) as f64 * 2f64.powi(shift.min(0))).round()
}

/// Random weights of 8, 4 or 2 bits, as a file stores them.
fn stored_weights(rng: &mut Rng, shape: &[usize]) -> Tensor {
    let dtype = [DType::I8, DType::I4, DType::I2][rng.usize(..3)];
    let bytes = (0..(shape.iter().product::<usize>() * dtype.bits()).div_ceil(8)).map(|_| rng.u8(..)).collect();
    if dtype == DType::I8 { Tensor::from_bytes(dtype, shape, bytes) } else { Tensor::from_packed(dtype, shape, bytes) }
        .unwrap()
}

fn dense_case(rows: usize, depth: usize, outputs: usize) -> Case {
    Case { input: vec![rows, depth], sizes: vec![], steps: vec![], groups: 1, outputs, layout: Layout::OutputsFirst }
}

#[test]
fn stored_weights_give_exact_sums() {
    let mut rng = Rng::with_seed(10);
    for round in 0..80 {
        let (rows, depth) = match round % 4 {
            0 => (rng.usize(24..160), rng.usize(1..100)),
            1 | 2 => (1, 32 * rng.usize(1..12)),
            _ => (rng.usize(1..15), rng.usize(1..300)),
        };
        let case = dense_case(rows, depth, rng.usize(1..70));
        let weights = stored_weights(&mut rng, &case.filter_shape());
        let input = whole_numbers(&mut rng, &case.input, -128..=127, DType::I8);
        let zero_points: Vec<i32> = (0..case.input[0]).map(|_| rng.i32(-128..=127)).collect();
        let expected = case.naive(&less_each(&input, &zero_points), &numbers(&weights));
        for filter in case.filters(&weights) {
            let sums = filter.integer_sums(&input, &zero_points, Operation::FullyConnected).unwrap();
            assert_close(&sums, &expected, 0.0, &case);
        }
    }
}

#[test]
fn blocks_give_the_same_bits_on_every_instruction_set() {
    let mut rng = Rng::with_seed(11);
    for round in 0..24 {
        let block_len = 16 * rng.usize(1..5);
        let case = dense_case(rng.usize(1..11), block_len * rng.usize(1..7), rng.usize(1..70));
        let weights = stored_weights(&mut rng, &case.filter_shape());
        let scales = Tensor::vector((0..weights.len() / block_len).map(|_| rng.f32() / 256.0).collect());
        let scales = scales.cast(if round % 2 == 0 { DType::BF16 } else { DType::F16 }).unwrap();
        let input = whole_numbers(&mut rng, &case.input, -128..=127, DType::I8);
        let zero_points: Vec<i32> = (0..case.input[0]).map(|_| rng.i32(-128..=127)).collect();
        let mut real = numbers(&weights);
        for (block, scale) in real.chunks_mut(block_len).zip(numbers(&scales)) {
            for weight in block {
                *weight *= scale;
            }
        }
        let results: Vec<Tensor> = Level::available()
            .into_iter()
            .map(|level| {
                BlockFilter::on(level, &weights, block_len, &scales).unwrap().apply(&input, &zero_points).unwrap()
            })
            .collect();
        assert_close(&results[0], &case.naive(&less_each(&input, &zero_points), &real), 2e-3, &case);
        assert!(results.iter().all(|result| *result == results[0]), "{case:?}");
    }
}

#[test]
fn a_single_row_gives_the_bits_that_it_has_among_others() {
    let mut rng = Rng::with_seed(13);
    for round in 0..40 {
        let block_len = 32 * rng.usize(1..4);
        let case = dense_case(2, block_len * rng.usize(1..40), rng.usize(1..if round < 4 { 300 } else { 40 }));
        let weights = stored_weights(&mut rng, &case.filter_shape());
        let scales = Tensor::vector((0..weights.len() / block_len).map(|_| rng.f32()).collect());
        let scales = scales.cast(if round % 2 == 0 { DType::BF16 } else { DType::F32 }).unwrap();
        let input = whole_numbers(&mut rng, &case.input, -128..=127, DType::I8);
        let expected = BlockFilter::new(&weights, block_len, &scales).unwrap().apply(&input, &[-7]).unwrap();
        for level in Level::available() {
            let filter = BlockFilter::on(level, &weights, block_len, &scales).unwrap();
            assert_eq!(filter.apply(&first_row(&input), &[-7]).unwrap(), first_row(&expected), "{case:?} on {level:?}");
        }
    }
    for _ in 0..20 {
        let case = dense_case(2, rng.usize(1..70), rng.usize(1..600));
        let mut random = |shape: &[usize]| Tensor::new(shape, (0..shape[0] * shape[1]).map(|_| rng.f32()).collect());
        let input = random(&case.input).unwrap();
        for filter in case.filters(&random(&case.filter_shape()).unwrap()) {
            let apply = |input: &Tensor| filter.apply(input, Operation::FullyConnected, &Epilogue::NONE).unwrap();
            assert_eq!(apply(&first_row(&input)), first_row(&apply(&input)), "{case:?}");
        }
    }
}

fn first_row(matrix: &Tensor) -> Tensor {
    let shape = [1, matrix.shape()[1]];
    let bytes = matrix.bytes().unwrap().slice(..shape[1] * matrix.dtype().size());
    Tensor::from_bytes(matrix.dtype(), &shape, bytes).unwrap()
}

#[test]
fn images_with_zero_points_of_their_own_and_sixteen_bit_inputs_give_exact_sums() {
    let mut rng = Rng::with_seed(12);
    for round in 0..30 {
        let case = Case::random(&mut rng);
        let weights = stored_weights(&mut rng, &case.filter_shape());
        let (input, zero_points) = if round % 2 == 0 {
            (whole_numbers(&mut rng, &case.input, -32768..=32767, DType::I16), vec![0])
        } else {
            let zero_points = (0..case.input[0]).map(|_| rng.i32(-128..=127)).collect();
            (whole_numbers(&mut rng, &case.input, -128..=127, DType::I8), zero_points)
        };
        let expected = case.naive(&less_each(&input, &zero_points), &numbers(&weights));
        for filter in case.filters(&weights) {
            let sums = filter.integer_sums(&input, &zero_points, Operation::Convolution(&case.steps)).unwrap();
            assert_close(&sums, &expected, 0.0, &case);
        }
    }
}

#[test]
fn convolutions_equal_the_naive_sums() {
    let mut rng = Rng::with_seed(1);
    for round in 0..90 {
        let dtype = [DType::F32, DType::F32, DType::F32, DType::F32, DType::F64, DType::I32][round % 6];
        Case::random(&mut rng).check_floats(&mut rng, dtype);
    }
}

#[test]
fn quantized_convolutions_are_exact() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..50 {
        Case::random(&mut rng).check_bytes(&mut rng);
    }
}

#[test]
fn each_unrolled_depthwise_shape_equals_the_naive_sums() {
    let mut rng = Rng::with_seed(3);
    for (size, stride) in [(3, 1), (3, 2), (5, 1), (5, 2), (7, 1), (7, 2)] {
        let steps = vec![Step { stride, ..UNIT }; 2];
        let case = Case {
            input: vec![1, 3, 17, 19],
            sizes: vec![2, size],
            steps,
            groups: 19,
            outputs: 19,
            layout: Layout::OutputsLast,
        };
        case.check_floats(&mut rng, DType::F32);
        case.check_bytes(&mut rng);
    }
}

#[test]
fn winograd_tiles_equal_the_naive_sums() {
    let mut rng = Rng::with_seed(4);
    for (case, side) in [(Case::square(7, 34, 41), Side::Two), (Case::square(17, 32, 33), Side::Four)] {
        assert_eq!(
            Side::choose(&Windows::new(&case.input, &case.sizes, &case.steps).unwrap(), case.outputs),
            Some(side)
        );
        case.check_floats(&mut rng, DType::F32);
        case.check_bytes(&mut rng);
    }
}

/// A convolution that is large enough for Winograd's tiles, of ones but for the first input and the first weight.
fn convolved_ones(first_input: f32, first_weight: f32) -> Vec<f64> {
    let case = Case::square(17, 32, 32);
    let ones = |shape: &[usize], first: f32| {
        let mut values = vec![1.0f32; shape.iter().product()];
        values[0] = first;
        Tensor::new(shape, values).unwrap()
    };
    let filter = Filter::new(&ones(&case.filter_shape(), first_weight), case.layout).unwrap();
    numbers(
        &filter.apply(&ones(&case.input, first_input), Operation::Convolution(&case.steps), &Epilogue::NONE).unwrap(),
    )
}

#[test]
fn an_outlier_leaves_the_other_windows_exact() {
    let plain = convolved_ones(1.0, 1.0);
    let changed = convolved_ones(-1e9, 1.0).into_iter().zip(plain).filter(|(got, plain)| (got - plain).abs() > 0.01);
    assert_eq!(changed.count(), 4 * 32);
}

#[test]
fn an_infinite_weight_gives_infinity() {
    // The first weight meets the padding in the first row and column, so look at the last pixel.
    let results = convolved_ones(1.0, f32::INFINITY);
    assert_eq!(results[results.len() - 32], f64::INFINITY);
}

#[test]
fn an_infinity_reaches_only_the_windows_that_hold_it() {
    let case = Case::square(7, 32, 32);
    let mut values = vec![1.0f32; 7 * 8 * 32];
    values[0] = f32::INFINITY;
    let filter =
        Filter::new(&whole_numbers(&mut Rng::with_seed(5), &case.filter_shape(), 1..=2, DType::F32), case.layout)
            .unwrap();
    let result =
        filter.apply(&Tensor::new(&case.input, values).unwrap(), Operation::Convolution(&case.steps), &Epilogue::NONE);
    let results = numbers(&result.unwrap());
    assert_eq!(results.iter().filter(|value| value.is_infinite()).count(), 4 * 32);
    assert!(!results.iter().any(|value| value.is_nan()));
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    let mut rng = Rng::with_seed(6);
    let mut noise =
        |shape: &[usize]| Tensor::new(shape, (0..shape.iter().product()).map(|_| rng.f32() - 0.5).collect()).unwrap();
    let pointwise = Case { sizes: vec![1, 1], ..Case::square(9, 40, 70) };
    let depthwise = Case { groups: 24, ..Case::square(20, 24, 24) };
    for case in [Case::square(7, 32, 48), pointwise, depthwise] {
        let input = noise(&case.input);
        let weights = noise(&case.filter_shape());
        let [one, three] = [1, 3].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let filter = Filter::new(&weights, case.layout).unwrap();
            pool.install(|| filter.apply(&input, Operation::Convolution(&case.steps), &Epilogue::NONE).unwrap())
        });
        assert_eq!(one, three, "{case:?}");
    }
}

#[test]
fn transposed_convolutions_equal_the_naive_scatter() {
    let mut rng = Rng::with_seed(7);
    for round in 0..40 {
        let mut case = Case::random(&mut rng);
        let lengths = case.input[1..case.input.len() - 1].to_vec();
        let windows = Windows::new(&case.input, &case.sizes, &case.steps).unwrap();
        let mut expected = vec![0.0; windows.batch * lengths.iter().product::<usize>() * case.outputs];
        case.input = windows.output_shape(windows.channels).to_vec();
        let dtype = if round % 2 == 0 { DType::F32 } else { DType::I8 };
        let input = whole_numbers(&mut rng, &case.input, -9..=9, dtype);
        let weights = whole_numbers(&mut rng, &case.filter_shape(), -9..=9, dtype);
        let values = numbers(&input);
        let weight_values = numbers(&weights);
        for (window, taps) in naive_windows(&windows).iter().enumerate() {
            for (tap, pixel) in taps.iter().enumerate().filter_map(|(tap, &pixel)| Some((tap, pixel?))) {
                for output in 0..case.outputs {
                    expected[pixel * case.outputs + output] += case.term(&values, &weight_values, window, tap, output);
                }
            }
        }
        let filter = Filter::new(&weights, case.layout).unwrap();
        let operation = Operation::Transposed(&case.steps, &lengths);
        let result = match dtype {
            DType::F32 => filter.apply(&input, operation, &Epilogue::NONE),
            _ => filter.integer_sums(&input, &[0], operation),
        };
        assert_close(&result.unwrap(), &expected, 0.0, &case);
    }
}

#[test]
fn pooling_equals_the_naive_reduction() {
    let mut rng = Rng::with_seed(8);
    for round in 0..90 {
        let case = Case::random(&mut rng);
        let pooling = [Pooling::Max, Pooling::Average, Pooling::Sum, Pooling::L2][round % 4];
        let dtype = if round % 4 < 2 && rng.bool() { DType::I8 } else { DType::F32 };
        let input = whole_numbers(&mut rng, &case.input, -99..=99, dtype);
        let windows = Windows::new(&case.input, &case.sizes, &case.steps).unwrap();
        let values = numbers(&input);
        let mut expected = Vec::new();
        for taps in naive_windows(&windows) {
            for channel in 0..windows.channels {
                let seen: Vec<f64> =
                    taps.iter().flatten().map(|pixel| values[pixel * windows.channels + channel]).collect();
                let sum = seen.iter().sum::<f64>();
                let count = seen.len() as f64;
                let result = match pooling {
                    Pooling::Max => seen.iter().copied().fold(f64::NEG_INFINITY, f64::max),
                    Pooling::Average if dtype == DType::I8 => (sum / count.max(1.0)).round(),
                    Pooling::Average => sum / count,
                    Pooling::Sum => sum,
                    Pooling::L2 => (seen.iter().map(|value| value * value).sum::<f64>() / count).sqrt(),
                };
                expected.push(result.clamp(-80.0, 90.0));
            }
        }
        for level in Level::available() {
            assert_close(&pool_on(level, &input, pooling, &windows, (-80.0, 90.0)).unwrap(), &expected, 1e-4, &case);
        }
    }
}

#[test]
fn batched_products_broadcast_and_transpose() {
    let mut rng = Rng::with_seed(9);
    for round in 0..60 {
        let [rows, depth, columns] = [(); 3].map(|()| rng.usize(0..20));
        let transpose_a = rng.bool();
        let transpose_b = rng.bool();
        let dtype = if round % 4 == 0 { DType::I64 } else { DType::F32 };
        let a_batch = rng.usize(1..3);
        let b_batch = rng.usize(1..4);
        let a = whole_numbers(&mut rng, &[a_batch, 1, rows, depth], -9..=9, dtype);
        let b = whole_numbers(&mut rng, &[b_batch, depth, columns], -9..=9, dtype);
        let left = numbers(&a);
        let right = numbers(&b);
        let element = |index: usize| {
            let column = index % columns;
            let row = index / columns % rows;
            let batch = index / columns / rows;
            let left = &left[(batch / b_batch * rows + row) * depth..];
            let right = &right[batch % b_batch * depth * columns..];
            (0..depth).map(|inner| left[inner] * right[inner * columns + column]).sum()
        };
        let expected: Vec<f64> = (0..a_batch * b_batch * rows * columns).map(element).collect();
        let given =
            |matrices: Tensor, transposed| if transposed { transpose_matrices(&matrices).unwrap() } else { matrices };
        let result = matmul(&given(a, transpose_a), &given(b, transpose_b), transpose_a, transpose_b).unwrap();
        assert_eq!(result.shape(), [a_batch, b_batch, rows, columns]);
        assert_close(&result, &expected, 0.0, &round);
    }
}

#[test]
fn products_of_other_types_keep_their_arithmetic() {
    let square = |tensor: Tensor| {
        let matrix = tensor.reshaped(&[1, 1]).unwrap();
        matmul(&matrix, &matrix, false, false).unwrap().reshaped(&[]).unwrap()
    };
    assert_eq!(square(Tensor::scalar(20i8)), Tensor::scalar(-112i8));
    assert_eq!(square(Tensor::scalar(Complex32::new(1.0, 2.0))), Tensor::scalar(Complex32::new(-3.0, 4.0)));
}

#[test]
fn sixteen_bit_sums_are_rounded_once() {
    let filter = Filter::new(&Tensor::new(&[1, 600], vec![127i8; 600]).unwrap(), Layout::OutputsFirst).unwrap();
    let rescale = Rescale { factors: vec![2f64.powi(-18)], rounding: Rounding::FixedPointWide };
    let requantizer = Requantizer::new(1, None, rescale, 0, (-32768, 32767), DType::I16);
    let input = Tensor::vector(vec![32767i16; 600]);
    let result = filter.apply_quantized(&input, 0, Operation::FullyConnected, &requantizer.unwrap()).unwrap();
    assert_eq!(result, Tensor::vector(vec![9525i16]));
}

#[test]
fn normalizations_give_known_values() {
    let row = |values: &[f32]| Tensor::vector(values.to_vec());
    let nan = f64::NAN;
    let infinity = f32::INFINITY;
    let three = 3f32.ln();
    let cases = [
        (softmax(&row(&[0.0, three / 2.0, -infinity]), 2.0), vec![0.25, 0.75, 0.0]),
        (softmax(&row(&[1000.0, 1000.0]), 1.0), vec![0.5, 0.5]),
        (softmax(&row(&[f32::NAN, 1.0]), 1.0), vec![nan, nan]),
        (softmax(&row(&[-infinity, -infinity]), 1.0), vec![nan, nan]),
        (log_softmax(&row(&[0.0, three])), vec![0.25f64.ln(), 0.75f64.ln()]),
        (l2_normalize(&row(&[3.0, -4.0]), 1e-6), vec![0.6, -0.8]),
        (local_response_normalize(&row(&[1.0, 2.0, 3.0]), 1, 1.0, 1.0, 1.0), vec![1.0 / 6.0, 2.0 / 15.0, 3.0 / 14.0]),
        (scale_channels(&row(&[1.0, 2.0]), 0, &[0.0, 1.0], &[2.0, 3.0], &[5.0, 7.0]), vec![7.0, 10.0]),
    ];
    for (index, (result, expected)) in cases.into_iter().enumerate() {
        assert_close(&result.unwrap(), &expected, 1e-6, &index);
    }
}
