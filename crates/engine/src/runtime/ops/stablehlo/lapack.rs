//! The LAPACK routines that JAX calls on a CPU, as targets such as `lapack_sgetrf_ffi`.
//!
//! The letter before the routine's name only repeats the operands' type. The operands are matrices as anywhere else:
//! the layouts in the attributes concern memory alone. Most routines end with an `info` result, which is 0 on success.

use anyhow::{Context, Result, bail, ensure};

use super::attributes::Fields;
use super::linalg::{System, adjoint, triangular_factor};
use crate::runtime::{Call, Op, OpTable, Outputs, one};
use tensorscope_core::model::Attr;
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::math::{self, Reduction, Unary};
use tensorscope_kernels::{array, linalg};

pub const ROUTINES: OpTable = &[
    Op::new("potrf", cholesky),
    Op::new("getrf", |call| Ok(linalg::packed_lu(call.input(0)?)?.into())),
    Op::new("trsm", triangular_solve),
    Op::new("gtsv", tridiagonal_solve),
    Op::new("geqrf", |call| Ok(linalg::packed_qr(call.input(0)?, false)?.into_iter().take(2).collect())),
    Op::new("geqp3", pivoted_qr),
    Op::new("orgqr", |call| one(linalg::expand_q(call.input(0)?, call.input(1)?)?)),
    Op::new("ormqr", multiply_by_q),
    Op::new("gesdd", svd),
    Op::new("gesvd", svd),
    Op::new("syevd", eigh),
    Op::new("sytrd", tridiagonalize),
    Op::new("gehrd", hessenberg),
    Op::new("gees", schur),
    Op::new("geev", eig),
];

/// The routine that `target` names. A complex one that has a name of its own is found under its real twin's.
pub fn find(target: &str) -> Option<&'static Op> {
    let name = match target.strip_prefix("lapack_")?.strip_prefix(['s', 'd', 'c', 'z'])?.strip_suffix("_ffi")? {
        "ungqr" => "orgqr",
        "unmqr" => "ormqr",
        "heevd" => "syevd",
        "hetrd" => "sytrd",
        name => name,
    };
    ROUTINES.iter().find(|op| op.name == name)
}

fn option(call: &Call, key: &str) -> Result<i64> {
    // JAX nests the options in an attribute of its own until XLA takes the module.
    let group =
        if call.node.attrs.get("mhlo.backend_config").is_some() { "mhlo.backend_config" } else { "backend_config" };
    Fields::of(call, group)?.get(key).and_then(Attr::as_int).with_context(|| format!("the option {key} is missing"))
}

/// An option that LAPACK spells as one of the letters `known`.
fn letter(call: &Call, key: &str, known: &str) -> Result<char> {
    let code = option(call, key)?;
    let found = known.chars().find(|&letter| letter as i64 == code);
    found.with_context(|| format!("the option {key} is {code}, and not the code of one of the letters {known}"))
}

fn is_lower(call: &Call) -> Result<bool> {
    Ok(letter(call, "uplo", "LU")? == 'L')
}

/// The `info` of a routine that cannot fail. The kernel has checked that `matrices` are such.
fn success(matrices: &Tensor) -> Result<Tensor> {
    Tensor::zeros(DType::I32, &matrices.shape()[..matrices.rank() - 2])
}

/// The `info` of a routine whose kernel fails by giving NaN.
fn failures(matrices: &Tensor) -> Result<Tensor> {
    let last_axes = [matrices.rank() - 2, matrices.rank() - 1];
    math::reduce(Reduction::Any, &math::unary(Unary::IsNan, matrices)?, &last_axes, false)?.cast(DType::I32)
}

fn real(values: &Tensor) -> Result<Tensor> {
    math::unary(Unary::Real, values)
}

fn results<const N: usize>(tensors: Vec<Tensor>) -> Result<[Tensor; N]> {
    tensors.try_into().ok().context("the kernel gives another number of results")
}

/// Complex eigenvalues. The routines for real matrices give the two parts apart.
fn eigenvalues(input: &Tensor, values: Tensor) -> Result<Vec<Tensor>> {
    if input.dtype().is_complex() {
        Ok(vec![values])
    } else {
        Ok(vec![real(&values)?, math::unary(Unary::Imag, &values)?])
    }
}

/// The other half of the result keeps the input.
fn cholesky(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let lower = is_lower(call)?;
    let factor = triangular_factor(input, lower)?;
    let everywhere = array::fill(&Tensor::scalar_bool(true), input.shape())?;
    let half =
        if lower { array::band_part(&everywhere, None, Some(0)) } else { array::band_part(&everywhere, Some(0), None) };
    Ok([array::select(&half?, &factor, input)?, failures(&factor)?].into_iter().collect())
}

fn triangular_solve(call: &mut Call) -> Result<Outputs> {
    let form = letter(call, "trans_x", "NTC")?;
    let system = System {
        left_side: letter(call, "side", "LR")? == 'L',
        lower: is_lower(call)?,
        unit_diagonal: letter(call, "diag", "UN")? == 'U',
        transposed: form != 'N',
        conjugated: form == 'C',
    };
    let solution = system.solve(call.input(0)?, call.input(1)?)?;
    // Earlier versions of JAX pass a factor. Later ones may pass the results' shapes, which are integers.
    match call.optional_input(2) {
        Some(factor) if factor.dtype() == solution.dtype() => one(math::binary(math::Binary::Mul, factor, &solution)?),
        _ => one(solution),
    }
}

/// The first three results are scratch space.
fn tridiagonal_solve(call: &mut Call) -> Result<Outputs> {
    let [lower, main, upper, right] = call.inputs()?;
    let solution = linalg::tridiagonal_solve([lower, main, upper], right, false)?;
    Ok([lower.clone(), main.clone(), upper.clone(), solution.clone(), failures(&solution)?].into_iter().collect())
}

pub fn perturbed_tridiagonal_solve(call: &mut Call) -> Result<Outputs> {
    one(linalg::tridiagonal_solve(call.inputs()?, call.input(3)?, true)?)
}

fn pivoted_qr(call: &mut Call) -> Result<Outputs> {
    let [input, fixed] = call.inputs()?;
    ensure!(fixed.integers()?.iter().all(|&flag| flag == 0), "columns cannot be fixed at the front");
    let [packed, scales, order] = results(linalg::packed_qr(input, true)?)?;
    Ok([packed, order, scales].into_iter().collect())
}

fn multiply_by_q(call: &mut Call) -> Result<Outputs> {
    let [packed, scales, other] = call.inputs()?;
    one(linalg::multiply_by_q(packed, scales, other, option(call, "left")? != 0, option(call, "transpose")? != 0)?)
}

/// The first result is scratch space, as are the vectors in the mode `N`.
fn svd(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let [values, u, v] = results(linalg::svd(input, letter(call, "mode", "ASN")? == 'A')?)?;
    Ok([input.clone(), real(&values)?, u, adjoint(&v)?, failures(&v)?].into_iter().collect())
}

fn eigh(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let lower = if is_lower(call)? { input.clone() } else { adjoint(input)? };
    let [values, vectors] = results(linalg::eigh(&lower)?)?;
    Ok([vectors.clone(), real(&values)?, failures(&vectors)?].into_iter().collect())
}

fn tridiagonalize(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let [packed, diagonal, next_diagonal, scales] = results(linalg::tridiagonalize(input, is_lower(call)?)?)?;
    Ok([packed, real(&diagonal)?, real(&next_diagonal)?, scales, success(input)?].into_iter().collect())
}

fn hessenberg(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let [packed, scales] = results(linalg::hessenberg(input)?)?;
    let size = input.shape()[input.rank() - 1] as i64;
    ensure!([option(call, "low")?, option(call, "high")?] == [1, size], "only a whole matrix can be reduced");
    Ok([packed, scales, success(input)?].into_iter().collect())
}

/// The result before `info` counts the eigenvalues that were sorted to the front.
fn schur(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    if letter(call, "sort", "NS")? == 'S' {
        bail!("the eigenvalues cannot be sorted");
    }
    let [form, vectors, values] = results(linalg::schur(input)?)?;
    let counts = [success(input)?, failures(&form)?];
    Ok([form, vectors].into_iter().chain(eigenvalues(input, values)?).chain(counts).collect())
}

fn eig(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let [values, left, right] = results(linalg::eig(input)?)?;
    let info = failures(&right)?;
    Ok(eigenvalues(input, values)?.into_iter().chain([left, right, info]).collect())
}
