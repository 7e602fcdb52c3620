//! Sorting with a comparator that is dear to call but takes many pairs at once.

use anyhow::Result;

use tensorscope_core::tensor::alloc;

/// Tells for each pair of flat positions whether the element at the first belongs strictly before the other.
pub type Precedes<'a> = &'a mut dyn FnMut(&[usize], &[usize]) -> Result<Vec<bool>>;

/// The flat positions that sort each of `rows` rows of `length` elements stably.
///
/// A bitonic network needs only `log²` rounds of comparisons, and gives a permutation whatever the comparator does.
pub fn sort_positions(rows: usize, length: usize, precedes: Precedes) -> Result<Vec<usize>> {
    let mut positions = alloc::collect(0..rows * length)?;
    let merged_sizes = (1..=length.next_power_of_two().trailing_zeros()).map(|level| 1usize << level);
    for size in merged_sizes.filter(|_| rows > 0) {
        let halvings = (0..size.trailing_zeros() - 1).rev().map(|level| 1 << level);
        for mask in std::iter::once(size - 1).chain(halvings) {
            let in_row = (0..length).map(|low| (low, low ^ mask)).filter(|&(low, high)| low < high && high < length);
            let pairs = || {
                (0..rows)
                    .flat_map(|row| in_row.clone().map(move |(low, high)| (row * length + low, row * length + high)))
            };
            // Asking whether the later element precedes the earlier one settles ties in the same call.
            let (later, earlier): (Vec<usize>, Vec<usize>) = pairs()
                .map(|(low, high)| (positions[low].max(positions[high]), positions[low].min(positions[high])))
                .unzip();
            let overtakes = precedes(&later, &earlier)?;
            for (((low, high), overtakes), (&later, &earlier)) in pairs().zip(overtakes).zip(later.iter().zip(&earlier))
            {
                (positions[low], positions[high]) = if overtakes { (later, earlier) } else { (earlier, later) };
            }
        }
    }
    Ok(positions)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_stable_sort() {
        let mut random = fastrand::Rng::with_seed(7);
        for length in 0..40 {
            let keys: Vec<u8> = (0..3 * length).map(|_| random.u8(..6)).collect();
            let mut expected: Vec<usize> = (0..keys.len()).collect();
            expected.chunks_mut(length.max(1)).for_each(|row| row.sort_by_key(|&position| keys[position]));
            let mut precedes =
                |a: &[usize], b: &[usize]| Ok(a.iter().zip(b).map(|(&a, &b)| keys[a] < keys[b]).collect());
            assert_eq!(sort_positions(3, length, &mut precedes).unwrap(), expected, "rows of {length}");
        }
    }
}
