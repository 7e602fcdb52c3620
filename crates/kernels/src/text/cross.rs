//! Feature crosses: every combination of one value from each column.

use anyhow::{Result, ensure};

use super::hash::{self, StringHash};
use super::{Strings, joined};
use crate::array::{Ragged, splits_of_lengths};
use tensorscope_core::job::Job;
use tensorscope_core::tensor::{Tensor, alloc};

pub enum Crossing<'a> {
    /// The columns hold strings, which are joined.
    Joined { separator: &'a [u8] },
    /// The columns hold 64-bit hashes, which are combined, after `key` if there is one. No buckets means all.
    Hashed { key: Option<u64>, buckets: u64 },
}

impl StringHash {
    /// The hash of each string, as `Crossing::Hashed` takes them.
    pub fn of_each(self, input: &Tensor) -> Result<Tensor> {
        Tensor::new(input.shape(), input.strings()?.iter().map(|text| self.of(text) as i64).collect())
    }
}

fn span(column: &Ragged, row: usize) -> std::ops::Range<usize> {
    column.splits[0][row]..column.splits[0][row + 1]
}

/// Calls `visit` with the place of one value in each column. `splits` are those of the combinations.
fn visit_combinations(
    columns: &[Ragged],
    splits: &[usize],
    visit: &mut dyn FnMut(&[usize]) -> Result<()>,
) -> Result<()> {
    let job = Job::current();
    let mut chosen = vec![0; columns.len()];
    for (row, ends) in splits.windows(2).enumerate() {
        for mut number in 0..ends[1] - ends[0] {
            for (choice, column) in chosen.iter_mut().zip(columns).rev() {
                let span = span(column, row);
                *choice = span.start + number % span.len();
                number /= span.len();
            }
            visit(&chosen)?;
            job.check()?;
        }
    }
    Ok(())
}

/// For each row, all combinations of that row's values in `columns`. The last column varies fastest.
pub fn cross(columns: &[Ragged], crossing: &Crossing) -> Result<Ragged> {
    let rows = columns.first().map_or(0, |column| column.splits[0].len() - 1);
    ensure!(
        columns.iter().all(|column| column.splits[0].len() == rows + 1),
        "the inputs differ in their number of rows"
    );
    let counts =
        (0..rows).map(|row| columns.iter().map(|column| span(column, row).len()).fold(1, usize::saturating_mul));
    let splits = splits_of_lengths(counts);
    let values = match *crossing {
        Crossing::Joined { separator } => {
            let strings = columns.iter().map(|column| column.values.strings()).collect::<Result<Vec<_>>>()?;
            let mut crosses = Strings::with_capacity(splits[rows])?;
            visit_combinations(columns, &splits, &mut |chosen| {
                crosses.push(joined(strings.iter().zip(chosen).map(|(all, &at)| &all[at]), separator)?)
            })?;
            crosses.into_vector()?
        }
        Crossing::Hashed { key, buckets } => {
            let hashes = columns.iter().map(|column| column.values.elements::<i64>()).collect::<Result<Vec<_>>>()?;
            let mut crosses = alloc::with_capacity(splits[rows])?;
            let buckets = if buckets > 0 { buckets } else { i64::MAX as u64 };
            visit_combinations(columns, &splits, &mut |chosen| {
                let parts = key.into_iter().chain(hashes.iter().zip(chosen).map(|(all, &at)| all[at] as u64));
                crosses.push((parts.reduce(hash::combine).unwrap_or_default() % buckets) as i64);
                Ok(())
            })?;
            Tensor::vector(crosses)
        }
    };
    Ragged::new(vec![splits], &values)
}
