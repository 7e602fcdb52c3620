//! Shapes of products, diagonals and decompositions.

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::site::{Dim, Inferred, RuleTable, Site, broadcast, known, least, plus, ranked, same, unchanged};
use tensorscope_core::tensor::Shape;

pub const RULES: RuleTable = &[
    ("Cholesky Cross MatrixBandPart MatrixInverse MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3", unchanged),
    ("MatMul QuantizedMatMul SparseMatMul _FusedMatMul", |site| {
        let [left, right] = [site.dims_of_rank(0, 2)?, site.dims_of_rank(1, 2)?];
        matmul(&left, &right, site.attr_or("transpose_a", false)?, site.attr_or("transpose_b", false)?)
    }),
    ("BatchMatMul BatchMatMulV2 BatchMatMulV3", |site| {
        matmul(site.dims(0)?, site.dims(1)?, site.attr_or("adj_x", false)?, site.attr_or("adj_y", false)?)
    }),
    ("Einsum XlaEinsum", einsum),
    ("Diag", |site| ranked(site.dims(0)?.repeat(2))),
    ("DiagPart", |site| site.dims(0).and_then(|dims| ranked(dims[..dims.len() / 2].iter().copied()))),
    ("MatrixDiag", |site| {
        let dims = site.dims(0)?;
        ranked([dims, &[*known(dims.last())?]].concat())
    }),
    ("MatrixDiagV2 MatrixDiagV3", matrix_of_diagonals),
    ("MatrixDiagPart", |site| diagonals_of_matrix(site, [0, 0])),
    ("MatrixDiagPartV2 MatrixDiagPartV3", |site| diagonals_of_matrix(site, band(site)?)),
    ("LogMatrixDeterminant MatrixDeterminant", |site| site.all(batched(matrices(site, 0)?.0, &[]))),
    ("MatrixSolve MatrixSolveLs MatrixTriangularSolve", |site| {
        let ((left, [_, unknowns]), (right, [_, systems])) = (matrices(site, 0)?, matrices(site, 1)?);
        ranked(broadcast(left, right)?.into_iter().chain([unknowns, systems]))
    }),
    ("Lu", |site| {
        let (batch, [size, _]) = matrices(site, 0)?;
        Ok(smallvec![batched(batch, &[size, size]), batched(batch, &[size])])
    }),
    ("SelfAdjointEigV2", |site| {
        let (batch, [size, _]) = matrices(site, 0)?;
        let vectors = site.attr_or("compute_v", true)?.then(|| batched(batch, &[size, size]));
        Ok([batched(batch, &[size])].into_iter().chain(vectors).collect())
    }),
    ("Qr", |site| {
        let (batch, [rows, columns]) = matrices(site, 0)?;
        let inner = if site.attr_or("full_matrices", false)? { rows } else { least(rows, columns) };
        Ok(smallvec![batched(batch, &[rows, inner]), batched(batch, &[inner, columns])])
    }),
    ("Svd", |site| {
        let (batch, sides @ [rows, columns]) = matrices(site, 0)?;
        let (count, is_full) = (least(rows, columns), site.attr_or("full_matrices", false)?);
        let vectors = sides.map(|side| batched(batch, &[side, if is_full { side } else { count }]));
        let vectors = site.attr_or("compute_uv", true)?.then_some(vectors);
        Ok([batched(batch, &[count])].into_iter().chain(vectors.into_iter().flatten()).collect())
    }),
];

/// An input's batch, and its rows and columns.
fn matrices<'a>(site: &Site<'a>, input: usize) -> Inferred<(&'a [Dim], [Dim; 2])> {
    known(site.dims(input)?.split_last_chunk()).map(|(batch, &sides)| (batch, sides))
}

fn batched(batch: &[Dim], each: &[Dim]) -> Shape {
    Shape::ranked([batch, each].concat())
}

/// The lowest and the highest diagonal, counted upwards from the main one.
fn band(site: &Site) -> Inferred<[i64; 2]> {
    match site.ints(1)?[..] {
        [only] => Ok([only, only]),
        [low, high] if low <= high => Ok([low, high]),
        _ => known(None),
    }
}

/// How many rows and columns lie before the longest diagonal of a band.
fn margins([low, high]: [i64; 2]) -> [Dim; 2] {
    [high.min(0), low.max(0)].map(|offset| offset.unsigned_abs().try_into().ok())
}

fn diagonals_of_matrix(site: &Site, band @ [low, high]: [i64; 2]) -> Inferred {
    let ((batch, sides), margins) = (matrices(site, 0)?, margins(band));
    let [down, across] = [0, 1].map(|axis| sides[axis]?.checked_sub(margins[axis]?));
    let count = (low < high).then(|| plus(high.abs_diff(low).try_into().ok(), Some(1)));
    ranked(batch.iter().copied().chain(count).chain([least(down, across)]))
}

fn matrix_of_diagonals(site: &Site) -> Inferred {
    let band @ [low, high] = band(site)?;
    let (&length, outer) = known(site.dims(0)?.split_last())?;
    let batch = if low < high { known(outer.split_last())?.1 } else { outer };
    let [fewest_rows, fewest_columns] = margins(band).map(|margin| plus(length, margin));
    let sides = match (site.int(2).ok(), site.int(3).ok()) {
        (Some(-1), Some(-1)) => [length.and(fewest_rows.max(fewest_columns)); 2],
        (Some(-1), Some(_)) => [fewest_rows, site.size(3)],
        (Some(_), Some(-1)) => [site.size(2), fewest_columns],
        _ => [site.size(2), site.size(3)],
    };
    ranked([batch, &sides].concat())
}

fn matmul(left: &[Dim], right: &[Dim], transpose_left: bool, transpose_right: bool) -> Inferred {
    let (left_batch, &[a, b]) = known(left.split_last_chunk())?;
    let (right_batch, &[c, d]) = known(right.split_last_chunk())?;
    let (rows, left_depth) = if transpose_left { (b, a) } else { (a, b) };
    let (right_depth, columns) = if transpose_right { (d, c) } else { (c, d) };
    same(left_depth, right_depth, "the inner sizes")?;
    ranked(broadcast(left_batch, right_batch)?.into_iter().chain([rows, columns]))
}

fn einsum(site: &Site) -> Inferred {
    let equation = site.attr::<&str>("equation")?.replace("...", ".").replace(' ', "");
    let (operands, result) = known(equation.split_once("->"))?;
    let (mut sizes, mut batch) = (FxHashMap::default(), smallvec![]);
    for (index, labels) in operands.split(',').enumerate() {
        let mut dims = site.dims(index)?;
        let batch_rank = (dims.len() + 1).checked_sub(labels.len());
        for label in labels.bytes() {
            let (taken, rest) = known(dims.split_at_checked(if label == b'.' { known(batch_rank)? } else { 1 }))?;
            match (label, taken) {
                (b'.', _) => batch = broadcast(&batch, taken)?,
                (_, &[dim]) => {
                    _ = sizes.insert(label, same(sizes.get(&label).copied().flatten(), dim, "the sizes of one label")?)
                }
                _ => {}
            }
            dims = rest;
        }
    }
    let dims_of = |label| if label == b'.' { batch.to_vec() } else { vec![sizes.get(&label).copied().flatten()] };
    ranked(result.bytes().flat_map(dims_of))
}
