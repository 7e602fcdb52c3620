//! Linear algebra and Fourier transforms.

use anyhow::{Context, Result, ensure};

use crate::runtime::ops::tf::operands::{many, result_dtype, size_list};
use crate::runtime::ops::tf::shapes::matrix_dims;
use crate::runtime::shape::{Dim, Inferred, Site, broadcast, known, least, ranked, single, unchanged, with_last};
use crate::runtime::{Call, Op, OpTable, Outputs, one};
use smallvec::smallvec;
use tensorscope_core::tensor::Shape;
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::array;
use tensorscope_kernels::linalg::{self, Triangle};
use tensorscope_kernels::math::{self, Binary};

pub const OPS: OpTable = &[
    Op::new("Cholesky", |call| one(linalg::cholesky(call.input(0)?)?)).shape(unchanged),
    Op::new("MatrixDeterminant", |call| one(linalg::determinant(call.input(0)?)?))
        .shape(|site| site.all(batched(matrix_dims(site, 0)?.0, &[]))),
    Op::new("LogMatrixDeterminant", |call| many(linalg::log_determinant(call.input(0)?)?))
        .shape(|site| site.all(batched(matrix_dims(site, 0)?.0, &[]))),
    Op::new("MatrixInverse", |call| one(linalg::inverse(call.input(0)?, call.attr_or("adjoint", false)?)?))
        .shape(unchanged),
    Op::new("MatrixSolve", |call| one(linalg::solve(call.input(0)?, call.input(1)?, call.attr_or("adjoint", false)?)?))
        .shape(matrix_solve_shape),
    Op::new("MatrixTriangularSolve", triangular_solve).shape(matrix_solve_shape),
    Op::new("MatrixSolveLs", least_squares).shape(matrix_solve_shape),
    Op::new("Lu", lu).shape(lu_shape),
    Op::new("Qr", |call| many(linalg::qr(call.input(0)?, call.attr_or("full_matrices", false)?)?)).shape(qr_shape),
    Op::new("Svd", |call| {
        with_vectors(call, "compute_uv", linalg::svd(call.input(0)?, call.attr_or("full_matrices", false)?)?)
    })
    .shape(svd_shape),
    Op::new("SelfAdjointEigV2", eigh).shape(eigh_shape),
    Op::new("Cross", cross).shape(unchanged),
    Op::new("FFT", |call| fft(call, 1, false)).shape(unchanged),
    Op::new("FFT2D", |call| fft(call, 2, false)).shape(unchanged),
    Op::new("FFT3D", |call| fft(call, 3, false)).shape(unchanged),
    Op::new("IFFT", |call| fft(call, 1, true)).shape(unchanged),
    Op::new("IFFT2D", |call| fft(call, 2, true)).shape(unchanged),
    Op::new("IFFT3D", |call| fft(call, 3, true)).shape(unchanged),
    Op::new("RFFT", |call| real_fft(call, 1, false)).shape(rfft_shape),
    Op::new("RFFT2D", |call| real_fft(call, 2, false)).shape(rfft_shape),
    Op::new("RFFT3D", |call| real_fft(call, 3, false)).shape(rfft_shape),
    Op::new("IRFFT", |call| real_fft(call, 1, true)).shape(|site| single(with_last(site.dims(0)?, &site.sizes(1)?)?)),
    Op::new("IRFFT2D", |call| real_fft(call, 2, true)).shape(|site| single(with_last(site.dims(0)?, &site.sizes(1)?)?)),
    Op::new("IRFFT3D", |call| real_fft(call, 3, true)).shape(|site| single(with_last(site.dims(0)?, &site.sizes(1)?)?)),
];

fn triangular_solve(call: &mut Call) -> Result<Outputs> {
    let lower = call.attr_or("lower", true)?;
    let adjoint = call.attr_or("adjoint", false)?;
    one(linalg::triangular_solve(call.input(0)?, call.input(1)?, Triangle { lower, adjoint, unit_diagonal: false })?)
}

/// Only the fast form is regularized.
fn least_squares(call: &mut Call) -> Result<Outputs> {
    let [matrix, right, ridge] = call.inputs()?;
    let ridge = ridge.item::<f64>()?;
    ensure!(ridge >= 0.0, "the regularizer {ridge} is negative");
    one(linalg::least_squares(matrix, right, if call.attr_or("fast", true)? { ridge } else { 0.0 })?)
}

fn lu(call: &mut Call) -> Result<Outputs> {
    let mut results = linalg::lu(call.input(0)?)?;
    results[1] = results[1].cast(result_dtype(call, 1, "output_idx_type", DType::I32)?)?;
    many(results)
}

fn eigh(call: &mut Call) -> Result<Outputs> {
    let results = linalg::eigh(call.input(0)?)?;
    let has_failed = math::unary(math::Unary::IsNan, &results[0])?.elements::<u8>()?.contains(&1);
    ensure!(!has_failed, "a matrix that holds NaN or infinity cannot be decomposed");
    with_vectors(call, "compute_v", results)
}

/// Unless the attribute `key` asks for the vectors, their outputs are empty.
fn with_vectors(call: &Call, key: &str, mut results: Vec<Tensor>) -> Result<Outputs> {
    if !call.attr_or(key, true)? {
        let nothing = Tensor::zeros(results[0].dtype(), &[0])?;
        results[1..].fill(nothing);
    }
    many(results)
}

fn cross(call: &mut Call) -> Result<Outputs> {
    let [a, b] = call.inputs()?;
    let suit = a.shape() == b.shape() && a.shape().last() == Some(&3);
    ensure!(suit, "expected vectors of 3 in one shape, got {} and {}", a.summary(), b.summary());
    let pick = |input: &Tensor, order: [i32; 3]| array::gather(input, &Tensor::vector(order.to_vec()), a.rank() - 1, 0);
    let product = |left, right| math::binary(Binary::Mul, &pick(left, [1, 2, 0])?, &pick(right, [2, 0, 1])?);
    one(math::binary(Binary::Sub, &product(a, b)?, &product(b, a)?)?)
}

fn last_axes(input: &Tensor, count: usize) -> Result<&[usize]> {
    let first =
        input.rank().checked_sub(count).with_context(|| format!("{} has fewer than {count} axes", input.summary()))?;
    Ok(&input.shape()[first..])
}

fn fft(call: &Call, axes: usize, inverse: bool) -> Result<Outputs> {
    let input = call.input(0)?;
    one(linalg::fft(input, last_axes(input, axes)?, inverse)?)
}

/// The input may be longer than the transform needs, but not shorter, unless it is empty.
fn real_fft(call: &Call, axes: usize, inverse: bool) -> Result<Outputs> {
    let input = call.input(0)?;
    let lengths = size_list(call.input(1)?)?;
    let sizes = last_axes(input, axes)?;
    let needed = |axis: usize| if inverse && axis == axes - 1 { lengths[axis] / 2 + 1 } else { lengths[axis] };
    ensure!(
        lengths.len() == axes && (0..axes).all(|axis| sizes[axis] == 0 || sizes[axis] >= needed(axis)),
        "the lengths {lengths:?} do not suit {}",
        input.summary()
    );
    one(if inverse { linalg::irfft(input, &lengths)? } else { linalg::rfft(input, &lengths)? })
}

fn batched(batch: &[Dim], each: &[Dim]) -> Shape {
    Shape::ranked([batch, each].concat())
}

fn matrix_solve_shape(site: &Site) -> Inferred {
    let (left, [_, unknowns]) = matrix_dims(site, 0)?;
    let (right, [_, systems]) = matrix_dims(site, 1)?;
    ranked(broadcast(left, right)?.into_iter().chain([unknowns, systems]))
}

fn lu_shape(site: &Site) -> Inferred {
    let (batch, [size, _]) = matrix_dims(site, 0)?;
    Ok(smallvec![batched(batch, &[size, size]), batched(batch, &[size])])
}

fn qr_shape(site: &Site) -> Inferred {
    let (batch, [rows, columns]) = matrix_dims(site, 0)?;
    let inner = if site.attr_or("full_matrices", false)? { rows } else { least(rows, columns) };
    Ok(smallvec![batched(batch, &[rows, inner]), batched(batch, &[inner, columns])])
}

fn svd_shape(site: &Site) -> Inferred {
    let (batch, sides @ [rows, columns]) = matrix_dims(site, 0)?;
    let count = least(rows, columns);
    let is_full = site.attr_or("full_matrices", false)?;
    let mut shapes = smallvec![batched(batch, &[count])];
    if site.attr_or("compute_uv", true)? {
        shapes.extend(sides.map(|side| batched(batch, &[side, if is_full { side } else { count }])));
    }
    Ok(shapes)
}

fn eigh_shape(site: &Site) -> Inferred {
    let (batch, [size, _]) = matrix_dims(site, 0)?;
    let mut shapes = smallvec![batched(batch, &[size])];
    if site.attr_or("compute_v", true)? {
        shapes.push(batched(batch, &[size, size]));
    }
    Ok(shapes)
}

fn rfft_shape(site: &Site) -> Inferred {
    let mut lengths = site.sizes(1)?;
    let last = known(lengths.last_mut())?;
    *last = last.filter(|&length| length > 0).map(|length| length / 2 + 1);
    single(with_last(site.dims(0)?, &lengths)?)
}
