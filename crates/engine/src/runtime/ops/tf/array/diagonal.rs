//! Operators on diagonals. The first versions know only the main one; the second align every diagonal to the left.

use anyhow::{Result, bail, ensure};

use crate::runtime::ops::tf::operands::{integer, integer_list};
use crate::runtime::ops::tf::shapes::matrix_dims;
use crate::runtime::shape::{Dim, Inferred, Site, known, least, plus, ranked, unchanged};
use crate::runtime::{Call, Op, OpTable, Outputs, one};
use tensorscope_kernels::array::{self, Band};

const LEFT: &str = "LEFT_LEFT";
const THIRD_VERSION: &str = "RIGHT_LEFT";

pub const OPS: OpTable = &[
    Op::new("Diag", diag).shape(|site| ranked(site.dims(0)?.repeat(2))),
    Op::new("DiagPart", diag_part).shape(diag_part_shape),
    Op::new("MatrixDiag", |call| matrix_diag(call, LEFT)).shape(matrix_diag_shape),
    Op::new("MatrixDiagV2", |call| matrix_diag(call, LEFT)).shape(matrix_of_diagonals),
    Op::new("MatrixDiagV3", |call| matrix_diag(call, THIRD_VERSION)).shape(matrix_of_diagonals),
    Op::new("MatrixDiagPart", |call| matrix_diag_part(call, LEFT)).shape(|site| diagonals_of_matrix(site, [0, 0])),
    Op::new("MatrixDiagPartV2", |call| matrix_diag_part(call, LEFT))
        .shape(|site| diagonals_of_matrix(site, diagonal_band(site)?)),
    Op::new("MatrixDiagPartV3", |call| matrix_diag_part(call, THIRD_VERSION))
        .shape(|site| diagonals_of_matrix(site, diagonal_band(site)?)),
    Op::new("MatrixSetDiag", |call| matrix_set_diag(call, LEFT)).shape(unchanged),
    Op::new("MatrixSetDiagV2", |call| matrix_set_diag(call, LEFT)).shape(unchanged),
    Op::new("MatrixSetDiagV3", |call| matrix_set_diag(call, THIRD_VERSION)).shape(unchanged),
    Op::new("MatrixBandPart", band_part).shape(unchanged),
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
    let input = call.input(0)?;
    let below = optional_size(call, 1)?;
    let above = optional_size(call, 2)?;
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

fn diag_part_shape(site: &Site) -> Inferred {
    let dims = site.dims(0)?;
    ranked(dims[..dims.len() / 2].iter().copied())
}

fn matrix_diag_shape(site: &Site) -> Inferred {
    let dims = site.dims(0)?;
    ranked([dims, &[*known(dims.last())?]].concat())
}

fn matrix_of_diagonals(site: &Site) -> Inferred {
    let band @ [low, high] = diagonal_band(site)?;
    let (&length, outer) = known(site.dims(0)?.split_last())?;
    let batch = if low < high { known(outer.split_last())?.1 } else { outer };
    let [fewest_rows, fewest_columns] = band_margins(band).map(|margin| plus(length, margin));
    let sides = match (site.int(2).ok(), site.int(3).ok()) {
        (Some(-1), Some(-1)) => [length.and(fewest_rows.max(fewest_columns)); 2],
        (Some(-1), Some(_)) => [fewest_rows, site.size(3)],
        (Some(_), Some(-1)) => [site.size(2), fewest_columns],
        _ => [site.size(2), site.size(3)],
    };
    ranked([batch, &sides].concat())
}

fn diagonals_of_matrix(site: &Site, band @ [low, high]: [i64; 2]) -> Inferred {
    let (batch, sides) = matrix_dims(site, 0)?;
    let margins = band_margins(band);
    let [down, across] = [0, 1].map(|axis| sides[axis]?.checked_sub(margins[axis]?));
    let count = (low < high).then(|| plus(high.abs_diff(low).try_into().ok(), Some(1)));
    ranked(batch.iter().copied().chain(count).chain([least(down, across)]))
}

/// The lowest and the highest diagonal, counted upwards from the main one.
fn diagonal_band(site: &Site) -> Inferred<[i64; 2]> {
    match site.ints(1)?[..] {
        [only] => Ok([only, only]),
        [low, high] if low <= high => Ok([low, high]),
        _ => known(None),
    }
}

/// How many rows and columns lie before the longest diagonal of a band.
fn band_margins([low, high]: [i64; 2]) -> [Dim; 2] {
    [high.min(0), low.max(0)].map(|offset| offset.unsigned_abs().try_into().ok())
}
