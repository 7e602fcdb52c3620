//! Counts of values in bins of equal width.

/// Bins for floats. Integers get one bin each up to `MOST_WHOLE_BINS`, so that no bin is empty by rounding alone.
const BINS: usize = 128;
const MOST_WHOLE_BINS: f64 = 256.0;

/// Bin `i` holds the values from `edge(i)` up to `edge(i + 1)`; the last includes its upper edge.
#[derive(Clone, Default, PartialEq, Debug)]
pub struct Histogram {
    pub low: f64,
    pub high: f64,
    /// Empty if no value is finite.
    pub counts: Vec<usize>,
}

impl Histogram {
    pub(super) fn covering(min: f64, max: f64, is_whole: bool) -> Histogram {
        let (low, high, bins) = if is_whole && min.abs().max(max.abs()) < 1e15 {
            let span = max - min + 1.0;
            let width = (span / MOST_WHOLE_BINS).ceil();
            let bins = (span / width).ceil();
            (min - 0.5, min - 0.5 + bins * width, bins as usize)
        } else {
            (min, max, if min < max { BINS } else { 1 })
        };
        Histogram { low, high, counts: vec![0; bins] }
    }

    pub(super) fn add(&mut self, finite_values: &[f64]) {
        let last = self.counts.len().saturating_sub(1);
        // Halved, so that the distance between the largest floats does not overflow.
        let half_low = self.low * 0.5;
        let bins_per_half = self.counts.len() as f64 / (self.high * 0.5 - half_low);
        for value in finite_values {
            let bin = ((value * 0.5 - half_low) * bins_per_half) as u32 as usize;
            self.counts[bin.min(last)] += 1;
        }
    }

    pub fn edge(&self, bin: usize) -> f64 {
        let share = bin as f64 / self.counts.len().max(1) as f64;
        self.low * (1.0 - share) + self.high * share
    }

    /// The counts with neighbours joined, so that there are at most `most_bins`.
    pub fn coarse(&self, most_bins: usize) -> Vec<usize> {
        let joined = self.counts.len().div_ceil(most_bins.max(1)).max(1);
        self.counts.chunks(joined).map(|counts| counts.iter().sum()).collect()
    }

    /// The shape in at most `width` block characters, for a terminal. Only an empty bin is blank.
    pub fn sparkline(&self, width: usize) -> String {
        const BLOCKS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
        let counts = self.coarse(width);
        let tallest = counts.iter().copied().max().unwrap_or(0).max(1) as f64;
        counts.iter().map(|&count| BLOCKS[(count as f64 / tallest * 8.0).ceil() as usize]).collect()
    }
}
