//! Systems whose matrix has three diagonals.

use anyhow::{Result, ensure};

use super::matrix::{Matrix, as_rows, epsilon, for_batch, layout};
use super::solve::{divide_row, quotient, subtract_row};
use tensorscope_core::tensor::{Complex64, Tensor};

/// The `diagonals` are the lower, the main and the upper one, each with an element for every row.
///
/// A singular system gives NaN. With `perturb`, tiny pivots are raised instead, as inverse iteration needs.
pub fn tridiagonal_solve(diagonals: [&Tensor; 3], right: &Tensor, perturb: bool) -> Result<Tensor> {
    let (_, size, columns) = layout(right)?;
    let suit = diagonals.iter().all(|diagonal| diagonal.shape().last() == Some(&size));
    ensure!(suit, "the diagonals must have an element for each row of {}", right.summary());
    let [lower, main, upper] = diagonals.map(as_rows);
    let precision = epsilon(right.dtype());
    let results = [(right.dtype(), &[size, columns][..])];
    let solved = for_batch([&lower?, &main?, &upper?, right], &results, &|[lower, main, upper, mut solution]| {
        let mut band = eliminate(&lower.elements, &main.elements, &upper.elements, &mut solution);
        if perturb {
            raise_pivots(&mut band, precision);
        }
        for (row, &[pivot, ref beyond @ ..]) in band.iter().enumerate().rev() {
            if pivot == Complex64::ZERO {
                return Ok(Vec::new());
            }
            for (solved, &factor) in (row + 1..size).zip(beyond) {
                subtract_row(&mut solution, row, solved, factor, 0);
            }
            divide_row(&mut solution, row, pivot);
        }
        Ok(vec![solution.elements])
    });
    Ok(solved?.remove(0))
}

/// Makes the system upper triangular, and gives each row from its diagonal on. Swapping rows adds a third diagonal.
fn eliminate(lower: &[Complex64], main: &[Complex64], upper: &[Complex64], right: &mut Matrix) -> Vec<[Complex64; 3]> {
    let mut band = Vec::new();
    let mut current = [main[0], upper[0], Complex64::ZERO];
    for row in 1..main.len() {
        let mut next = [lower[row], main[row], upper[row]];
        if next[0].l1_norm() > current[0].l1_norm() {
            std::mem::swap(&mut current, &mut next);
            right.swap_rows(row - 1, row);
        }
        let factor = if next[0] == Complex64::ZERO { next[0] } else { quotient(next[0], current[0]) };
        subtract_row(right, row, row - 1, factor, 0);
        band.push(current);
        current = [next[1] - factor * current[1], next[2] - factor * current[2], Complex64::ZERO];
    }
    band.push(current);
    band
}

fn raise_pivots(band: &mut [[Complex64; 3]], precision: f64) {
    let greatest = band.iter().flatten().fold(0.0, |greatest, element| element.norm().max(greatest));
    let least = if greatest == 0.0 { precision } else { precision * greatest };
    for [pivot, ..] in band {
        if pivot.norm() < least {
            *pivot = least.copysign(pivot.re).into();
        }
    }
}
