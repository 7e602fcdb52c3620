//! A few numbers about a tensor, which are enough to rule out that another is like it.

use anyhow::Result;
use tensorscope_core::tensor::Tensor;

use super::{Numbers, ceiling, normalizer};

pub const PROBES: usize = 24;

/// All of it is about the ordinary elements, and so leaves out a mask's.
#[derive(Clone, PartialEq, Debug)]
pub struct Sketch {
    pub root_mean_square: f64,
    /// The standard deviation.
    pub deviation: f64,
    /// How many elements carry the tensor's energy: 1 for a one-hot vector, and all if they are equally large.
    pub significant: f64,
    ceiling: f64,
    /// The elements at `Sketch::places`, as shares of the ceiling.
    probes: [f32; PROBES],
}

impl Sketch {
    pub fn of(tensor: &Tensor) -> Result<Sketch> {
        let numbers = Numbers::of(tensor)?;
        let mut sketch = match &numbers {
            Numbers::Single(values) => Sketch::without_probes(values),
            Numbers::Double(values) => Sketch::without_probes(values),
        };
        let width = if tensor.dtype().is_complex() { 2 } else { 1 };
        sketch.probes = Sketch::places(tensor.len()).map(|place| sketch.share(numbers.get(place * width)));
        Ok(sketch)
    }

    fn without_probes<T: Copy + Into<f64>>(values: &[T]) -> Sketch {
        let ceiling = ceiling(values);
        let factor = normalizer(ceiling);
        let mut count = 0usize;
        let mut sum = 0.0;
        let mut squares = 0.0;
        let mut fourth_powers = 0.0;
        for &value in values {
            let value: f64 = value.into();
            if value.abs() <= ceiling {
                let share = value * factor;
                count += 1;
                sum += share;
                squares += share * share;
                fourth_powers += share * share * share * share;
            }
        }
        let count = count.max(1) as f64;
        let variance = (squares / count - (sum / count).powi(2)).max(0.0);
        Sketch {
            root_mean_square: (squares / count).sqrt() / factor,
            deviation: variance.sqrt() / factor,
            significant: if squares > 0.0 { squares * squares / fourth_powers } else { 0.0 },
            ceiling,
            probes: [0.0; PROBES],
        }
    }

    /// The flat indices that are probed in a tensor of `len` elements.
    pub fn places(len: usize) -> [usize; PROBES] {
        // Steps of the golden ratio fall into step with no axis.
        const STEP: f64 = 0.618_033_988_749_895;
        std::array::from_fn(|probe| {
            if len <= PROBES { probe % len.max(1) } else { ((probe as f64 * STEP).fract() * len as f64) as usize }
        })
    }

    /// Whatever is huge, infinite or NaN becomes a share just beyond the ordinary ones.
    fn share(&self, element: Option<f64>) -> f32 {
        const BEYOND: f64 = 4.0;
        let share = element.unwrap_or(0.0) * normalizer(self.ceiling);
        (if share.is_nan() { BEYOND } else { share.clamp(-BEYOND, BEYOND) }) as f32
    }

    /// The root mean square of the difference from the elements that another tensor has in the probed places.
    pub fn distance(&self, elements: [Option<f64>; PROBES]) -> f64 {
        let mut squares = 0.0;
        for (&probe, element) in self.probes.iter().zip(elements) {
            squares += f64::from(probe - self.share(element)).powi(2);
        }
        (squares / PROBES as f64).sqrt() / normalizer(self.ceiling)
    }
}
