//! Finds where a run's numbers first go wrong: a NaN appears, or finite values overflow.
//!
//! Healthy models store infinities, as the padding before a max pool or as an attention mask, and NaN for a select
//! to discard. So a stored NaN counts once it reaches the data, and an infinity only if the node was given none.

use anyhow::{Result, bail};
use tensorscope_core::model::ValueId;
use tensorscope_core::tensor::{Complex64, DType, Tensor};

use super::{Operand, Visit};

pub fn check_finite(visit: &Visit, outputs: &[(ValueId, Tensor)]) -> Result<()> {
    let operands: Vec<&Operand> = visit.operands.iter().flatten().chain(visit.captures).collect();
    let reads_data = operands.iter().any(|operand| !operand.is_constant());
    for (position, (_, tensor)) in outputs.iter().enumerate() {
        if let Some(index) = find(tensor, f64::is_nan)?
            && (reads_data || is_new(&operands, f64::is_nan)?)
        {
            bail!("element {index} of output {position} is the run's first NaN");
        }
        if let Some(index) = find(tensor, f64::is_infinite)?
            && is_new(&operands, stands_for_infinity)?
        {
            bail!("element {index} of output {position} is the run's first overflow to infinity");
        }
    }
    Ok(())
}

/// PyTorch masks with the lowest `f32`, and the sum of two such masks is -inf.
fn stands_for_infinity(value: f64) -> bool {
    value.is_infinite() || value == f64::from(f32::MIN)
}

/// Whether a node that gives such an element has computed it, and not just read it from an operand or from state.
fn is_new(operands: &[&Operand], test: fn(f64) -> bool) -> Result<bool> {
    for operand in operands {
        if operand.tensor.dtype().is_handle() || find(&operand.tensor, test)?.is_some() {
            return Ok(false);
        }
    }
    Ok(!operands.is_empty())
}

fn find(tensor: &Tensor, test: impl Fn(f64) -> bool) -> Result<Option<usize>> {
    Ok(match tensor.dtype() {
        DType::C64 | DType::C128 => tensor.values::<Complex64>()?.iter().position(|z| test(z.re) || test(z.im)),
        DType::F64 => tensor.values::<f64>()?.iter().position(|&x| test(x)),
        dtype if dtype.is_float() => tensor.values::<f32>()?.iter().position(|&x| test(x.into())),
        _ => None,
    })
}
