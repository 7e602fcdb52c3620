//! What the source gives on each sample, kept so that many variants of the converted model can be held against it.

use anyhow::{Result, bail, ensure};
use tensorscope_core::job::Job;
use tensorscope_core::tensor::Tensor;

use super::record::{Feeder, Runner};
use super::{Feeds, Judgement, Limits, Notes, Options, Share, Side, outputs};

pub struct Baseline {
    pub max_error: f64,
    pub samples: Vec<Expected>,
    pub notes: Vec<String>,
}

/// One sample.
pub struct Expected {
    /// For the converted model.
    pub feeds: Feeds,
    /// The source's real values, each with the position and in the layout of the output that stands for it.
    outputs: Vec<(usize, Tensor)>,
}

/// How far off the worst output is.
#[derive(Clone, Copy, Default, PartialEq, Debug)]
pub struct Score {
    /// As a comparison judges it, which may be by a part of the output.
    pub judged: f64,
    /// The norm of the difference over that of the source's output.
    pub whole: f64,
}

impl Score {
    /// `samples` has a judgement of each output in each sample. Integers count over all samples together.
    pub(crate) fn over(samples: &[Vec<Judgement>]) -> Score {
        let mut score = Score::default();
        for output in 0..samples.first().map_or(0, Vec::len) {
            let mut unequal = Share::default();
            for judgement in samples.iter().map(|sample| &sample[output]) {
                match judgement.unequal {
                    Some(share) => unequal += share,
                    None => score = score.worse(Score { judged: judgement.error, whole: judgement.errors.relative }),
                }
            }
            score = score.worse(Score { judged: unequal.ratio(), whole: unequal.ratio() });
        }
        score
    }

    fn worse(self, other: Score) -> Score {
        Score { judged: self.judged.max(other.judged), whole: self.whole.max(other.whole) }
    }
}

impl Baseline {
    pub fn of(a: &Side, b: &Side, options: &Options, job: &Job) -> Result<Baseline> {
        let samples = options.samples_or_seeded();
        let source = Runner::new(a, &options.settings, job)?;
        let converted = Runner::of_converted(b, options, job)?;
        let mut notes = Notes::default();
        let mut feeder = Feeder::new(&source, &converted, options.seed);
        let first = feeder.first_runs(&(samples[0].read)()?, &mut notes)?;
        notes.remark_on(&first);
        let pairs = outputs::pair(&first, &mut notes)?.pairs;
        let max_error = options.limits.max_error_for(&first);
        drop(first);

        let mut kept = Vec::new();
        let mut bytes = 0;
        for (index, sample) in samples.iter().enumerate() {
            if let Some(obstacle) = &notes.obstacle {
                bail!("the outputs could not all be compared: {obstacle}");
            }
            job.begin_stage(format!("Running sample {} of {}", index + 1, samples.len()));
            let inputs = feeder.inputs(&(sample.read)()?, index, &mut notes)?;
            let results = source.run(&inputs.a)?;
            let outputs = pairs.iter().map(|pair| Ok((pair.b, pair.arrange(&results[pair.a])?)));
            let expected = Expected { feeds: inputs.b, outputs: outputs.collect::<Result<_>>()? };
            bytes += expected.memory_size();
            ensure!(
                bytes <= options.settings.memory.limit() / 4,
                "the samples may take a quarter of the memory limit, which holds {index} of these {}",
                samples.len()
            );
            kept.push(expected);
        }
        Ok(Baseline { max_error, samples: kept, notes: notes.all })
    }
}

impl Expected {
    fn memory_size(&self) -> usize {
        let feeds = self.feeds.iter().map(|(_, tensor)| tensor);
        feeds.chain(self.outputs.iter().map(|(_, tensor)| tensor)).map(Tensor::memory_size).sum()
    }

    /// `real_output` gives the converted model's output at a position, in real numbers.
    pub fn judge(&self, limits: &Limits, real_output: impl Fn(usize) -> Result<Tensor>) -> Result<Vec<Judgement>> {
        self.outputs
            .iter()
            .map(|(position, expected)| outputs::judge(expected, &real_output(*position)?, limits))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classes_count_over_all_samples_together() {
        let samples = [1, 1, 2, 1].map(|class: i32| {
            vec![outputs::judge(&Tensor::scalar(1), &Tensor::scalar(class), &Limits::default()).unwrap()]
        });
        assert_eq!(Score::over(&samples).judged, 0.25);
    }
}
