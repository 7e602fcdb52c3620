//! The rotation that spreads an outlier over its neighbours before they are quantized.

use anyhow::{Result, ensure};

use crate::array;
use tensorscope_core::tensor::Tensor;

/// Multiplies each run of `size` values along the last axis by the orthonormal Hadamard matrix.
pub fn hadamard(input: &Tensor, size: usize) -> Result<Tensor> {
    ensure!(size.is_power_of_two(), "the size {size} is not a power of two");
    let fits = input.shape().last().is_some_and(|length| length.is_multiple_of(size));
    ensure!(fits, "the last axis of {} cannot be cut into runs of {size}", input.summary());
    let values = input.elements::<f32>()?;
    let results = array::build(values.len(), size, size.ilog2() as usize + 1, &|start, out| {
        for run in values[start..][..out.remaining()].chunks(size) {
            rotate(out.copy(run));
        }
    })?;
    Tensor::new(input.shape(), results)
}

/// The fast Walsh-Hadamard transform.
fn rotate(run: &mut [f32]) {
    for level in 0..run.len().ilog2() {
        for pair in run.chunks_mut(2 << level) {
            let (sums, differences) = pair.split_at_mut(1 << level);
            for (first, second) in sums.iter_mut().zip(differences) {
                let sum = *first + *second;
                *second = *first - *second;
                *first = sum;
            }
        }
    }
    let scale = 1.0 / (run.len() as f32).sqrt();
    for value in run {
        *value *= scale;
    }
}
