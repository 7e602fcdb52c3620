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
    if positions.is_empty() {
        return Ok(positions);
    }
    for level in 1..=length.next_power_of_two().trailing_zeros() {
        // Two sorted runs are merged by comparing one with the mirror image of the other, and then ever nearer places.
        compare_round(&mut positions, length, (1 << level) - 1, precedes)?;
        for nearer in (0..level - 1).rev() {
            compare_round(&mut positions, length, 1 << nearer, precedes)?;
        }
    }
    Ok(positions)
}

/// Puts in order each two places of a row whose numbers differ in the bits of `mask`.
fn compare_round(positions: &mut [usize], length: usize, mask: usize, precedes: Precedes) -> Result<()> {
    let mut pairs = Vec::new();
    for row_start in (0..positions.len()).step_by(length) {
        let lows = (0..length).filter(|low| (low + 1..length).contains(&(low ^ mask)));
        pairs.extend(lows.map(|low| (row_start + low, row_start + (low ^ mask))));
    }
    // Asking whether the later element precedes the earlier one settles ties in the same call.
    let later: Vec<usize> = pairs.iter().map(|&(low, high)| positions[low].max(positions[high])).collect();
    let earlier: Vec<usize> = pairs.iter().map(|&(low, high)| positions[low].min(positions[high])).collect();
    for ((low, high), later_precedes) in pairs.into_iter().zip(precedes(&later, &earlier)?) {
        if later_precedes == (positions[low] < positions[high]) {
            positions.swap(low, high);
        }
    }
    Ok(())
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
            for row in expected.chunks_mut(length.max(1)) {
                row.sort_by_key(|&position| keys[position]);
            }
            let mut precedes =
                |a: &[usize], b: &[usize]| Ok(a.iter().zip(b).map(|(&a, &b)| keys[a] < keys[b]).collect());
            assert_eq!(sort_positions(3, length, &mut precedes).unwrap(), expected, "rows of {length}");
        }
    }
}
