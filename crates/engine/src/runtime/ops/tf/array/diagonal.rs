//! Operators on diagonals. The first versions know only the main one; the second align every diagonal to the left.

use anyhow::{Result, bail, ensure};

use crate::runtime::ops::tf::operands::{integer, integer_list};
use crate::runtime::{Call, OpTable, Outputs, one};
use tensorscope_kernels::array::{self, Band};

const LEFT: &str = "LEFT_LEFT";
const THIRD_VERSION: &str = "RIGHT_LEFT";

pub const OPS: OpTable = &[
    ("Diag", diag),
    ("DiagPart", diag_part),
    ("MatrixDiag", |call| matrix_diag(call, LEFT)),
    ("MatrixDiagV2", |call| matrix_diag(call, LEFT)),
    ("MatrixDiagV3", |call| matrix_diag(call, THIRD_VERSION)),
    ("MatrixDiagPart", |call| matrix_diag_part(call, LEFT)),
    ("MatrixDiagPartV2", |call| matrix_diag_part(call, LEFT)),
    ("MatrixDiagPartV3", |call| matrix_diag_part(call, THIRD_VERSION)),
    ("MatrixSetDiag", |call| matrix_set_diag(call, LEFT)),
    ("MatrixSetDiagV2", |call| matrix_set_diag(call, LEFT)),
    ("MatrixSetDiagV3", |call| matrix_set_diag(call, THIRD_VERSION)),
    ("MatrixBandPart", band_part),
];

/// The band that input `index` names.
fn band(call: &Call, index: usize, default_alignment: &'static str) -> Result<Band> {
    let (lowest, highest) = match call.optional_input(index).map(integer_list).transpose()?.as_deref() {
        None => (0, 0),
        Some(&[only]) => (only, only),
        Some(&[lowest, highest]) => (lowest, highest),
        Some(other) => bail!("expected one or two diagonals, got {other:?}"),
    };
    let (upper_aligned_right, lower_aligned_right) = match call.attr_or("align", default_alignment)? {
        "LEFT_LEFT" => (false, false),
        "LEFT_RIGHT" => (false, true),
        "RIGHT_LEFT" => (true, false),
        "RIGHT_RIGHT" => (true, true),
        other => bail!("the alignment {other:?} is unknown"),
    };
    Ok(Band { lowest, highest, upper_aligned_right, lower_aligned_right })
}

/// Input `index` as a size, or `None` if it is absent or negative.
fn optional_size(call: &Call, index: usize) -> Result<Option<usize>> {
    Ok(call.optional_input(index).map(integer).transpose()?.and_then(|size| size.try_into().ok()))
}

fn matrix_diag(call: &Call, alignment: &'static str) -> Result<Outputs> {
    let size = [optional_size(call, 2)?, optional_size(call, 3)?];
    one(array::matrix_diag(call.input(0)?, band(call, 1, alignment)?, size, call.optional_input(4))?)
}

fn matrix_diag_part(call: &Call, alignment: &'static str) -> Result<Outputs> {
    one(array::matrix_diag_part(call.input(0)?, band(call, 1, alignment)?, call.optional_input(2))?)
}

fn matrix_set_diag(call: &Call, alignment: &'static str) -> Result<Outputs> {
    one(array::matrix_set_diag(call.input(0)?, call.input(1)?, band(call, 2, alignment)?)?)
}

fn band_part(call: &mut Call) -> Result<Outputs> {
    let (input, below, above) = (call.input(0)?, optional_size(call, 1)?, optional_size(call, 2)?);
    if let [.., rows, columns] = *input.shape() {
        ensure!(below <= Some(rows) && above <= Some(columns), "the band is wider than a {rows}×{columns} matrix");
    }
    one(array::band_part(input, below, above)?)
}

fn diag(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    ensure!(input.rank() > 0, "a scalar is no diagonal");
    let matrix = array::matrix_diag(&input.reshaped(&[input.len()])?, Band::default(), [None; 2], None)?;
    one(matrix.reshaped(&input.shape().repeat(2))?)
}

fn diag_part(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let (half, other) = input.shape().split_at(input.rank() / 2);
    ensure!(input.rank() > 0 && half == other, "the two halves of the shape {:?} differ", input.shape());
    let matrix = input.reshaped(&[half.iter().product(); 2])?;
    one(array::matrix_diag_part(&matrix, Band::default(), None)?.reshaped(half)?)
}
