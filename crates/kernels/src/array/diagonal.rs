//! Diagonals and bands of the matrices in a tensor's last two axes.

use anyhow::{Result, bail, ensure};

use super::{Run, assemble};
use tensorscope_core::tensor::{Tensor, alloc};

/// The diagonals from `lowest` to `highest`; 0 is the main one, and those above it are positive.
/// Packed, they are the rows of a matrix, the highest first. The default is the main diagonal alone.
#[derive(Clone, Copy, Default, Debug)]
pub struct Band {
    pub lowest: i64,
    pub highest: i64,
    /// Whether short diagonals above the main one are padded on the left.
    pub upper_aligned_right: bool,
    pub lower_aligned_right: bool,
}

impl Band {
    fn count(&self) -> usize {
        (self.highest.abs_diff(self.lowest) as usize).saturating_add(1)
    }

    fn check_within(&self, shape: &[usize]) -> Result<()> {
        let (_, rows, columns) = matrices(shape)?;
        let exists = |diagonal: i64| diagonal == 0 || (-(rows as i64) < diagonal && diagonal < columns as i64);
        let Band { lowest, highest, .. } = *self;
        ensure!(exists(lowest) && exists(highest), "a {rows}×{columns} matrix has no diagonals {lowest} to {highest}");
        Ok(())
    }

    /// The last axes of the packed diagonals of a matrix. One diagonal is a plain vector.
    fn packed_shape(&self, rows: usize, columns: usize) -> Result<Vec<usize>> {
        ensure!(self.lowest <= self.highest, "the diagonal {} is above {}", self.lowest, self.highest);
        let longest = self.longest(rows, columns);
        Ok(if self.count() == 1 { vec![longest] } else { vec![self.count(), longest] })
    }

    fn longest(&self, rows: usize, columns: usize) -> usize {
        (rows as i64 + self.highest.min(0)).min(columns as i64 - self.lowest.max(0)) as usize
    }

    /// The positions that `diagonal` takes in its packed row.
    fn extent(&self, diagonal: i64, rows: usize, columns: usize) -> std::ops::Range<usize> {
        let length = Band { lowest: diagonal, highest: diagonal, ..*self }.longest(rows, columns);
        let right = if diagonal >= 0 { self.upper_aligned_right } else { self.lower_aligned_right };
        let start = if right { self.longest(rows, columns) - length } else { 0 };
        start..start + length
    }
}

fn matrices(shape: &[usize]) -> Result<(&[usize], usize, usize)> {
    let [batch @ .., rows, columns] = shape else { bail!("expected matrices, got the shape {shape:?}") };
    Ok((batch, *rows, *columns))
}

fn padding_or_zero(input: &Tensor, padding: Option<&Tensor>) -> Result<Tensor> {
    padding.map_or_else(|| Tensor::zeros(input.dtype(), &[]), |padding| padding.reshaped(&[]))
}

/// Matrices of `shape` with `diagonals` in the band. Elsewhere they hold `rest`: one value, or such matrices.
fn unpack(diagonals: &Tensor, rest: &Tensor, shape: &[usize], band: Band) -> Result<Tensor> {
    let (batch, rows, columns) = matrices(shape)?;
    let expected = [batch, &band.packed_shape(rows, columns)?].concat();
    ensure!(diagonals.shape() == expected, "expected diagonals of shape {expected:?}, got {}", diagonals.summary());
    let longest = band.longest(rows, columns);
    assemble(&[diagonals, rest], shape, columns, &|line, emit| {
        let matrix = line / rows;
        let row = line % rows;
        for column in 0..columns {
            let diagonal = column as i64 - row as i64;
            emit(if (band.lowest..=band.highest).contains(&diagonal) {
                let packed_row = matrix * band.count() + (band.highest - diagonal) as usize;
                Run::one(0, packed_row * longest + band.extent(diagonal, rows, columns).start + row.min(column))
            } else {
                Run::one(1, if rest.rank() == 0 { 0 } else { line * columns + column })
            });
        }
    })
}

/// Matrices with the given diagonals. A size left out is the least that holds them; with both left out they are square.
pub fn matrix_diag(
    diagonals: &Tensor,
    band: Band,
    [rows, columns]: [Option<usize>; 2],
    padding: Option<&Tensor>,
) -> Result<Tensor> {
    let packed_rank = if band.lowest == band.highest { 1 } else { 2 };
    ensure!(diagonals.rank() >= packed_rank, "{} has too few axes to hold the diagonals", diagonals.summary());
    let longest = diagonals.shape()[diagonals.rank() - 1];
    let least_rows = longest.saturating_add(band.highest.min(0).unsigned_abs() as usize);
    let least_columns = longest.saturating_add(band.lowest.max(0) as usize);
    let size = match (rows, columns) {
        (None, None) => [least_rows.max(least_columns); 2],
        _ => [rows.unwrap_or(least_rows), columns.unwrap_or(least_columns)],
    };
    let shape = [&diagonals.shape()[..diagonals.rank() - packed_rank], &size].concat();
    alloc::element_count(&shape)?;
    unpack(diagonals, &padding_or_zero(diagonals, padding)?, &shape, band)
}

pub fn matrix_set_diag(input: &Tensor, diagonals: &Tensor, band: Band) -> Result<Tensor> {
    band.check_within(input.shape())?;
    unpack(diagonals, input, input.shape(), band)
}

pub fn matrix_diag_part(input: &Tensor, band: Band, padding: Option<&Tensor>) -> Result<Tensor> {
    band.check_within(input.shape())?;
    let (batch, rows, columns) = matrices(input.shape())?;
    let shape = [batch, &band.packed_shape(rows, columns)?].concat();
    let longest = band.longest(rows, columns);
    assemble(&[input, &padding_or_zero(input, padding)?], &shape, longest, &|line, emit| {
        let matrix = line / band.count();
        let diagonal = band.highest - (line % band.count()) as i64;
        let extent = band.extent(diagonal, rows, columns);
        let first = (matrix * rows + (-diagonal).max(0) as usize) * columns + diagonal.max(0) as usize;
        emit(Run::Repeat { input: 1, at: 0, count: extent.start });
        for step in 0..extent.len() {
            emit(Run::one(0, first + step * (columns + 1)));
        }
        emit(Run::Repeat { input: 1, at: 0, count: longest - extent.end });
    })
}

/// Zeroes all but `below` diagonals under the main one and `above` over it. `None` keeps the whole triangle.
pub fn band_part(input: &Tensor, below: Option<usize>, above: Option<usize>) -> Result<Tensor> {
    let (_, rows, columns) = matrices(input.shape())?;
    assemble(&[input, &padding_or_zero(input, None)?], input.shape(), columns, &|line, emit| {
        let row = line % rows;
        let start = below.map_or(0, |below| row.saturating_sub(below)).min(columns);
        let end = above.map_or(columns, |above| (row + 1).saturating_add(above)).min(columns);
        emit(Run::Repeat { input: 1, at: 0, count: start });
        emit(Run::Copy { input: 0, start: line * columns + start, count: end - start });
        emit(Run::Repeat { input: 1, at: 0, count: columns - end });
    })
}
