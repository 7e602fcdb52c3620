//! The flags that `run` and `diff` share: feeds, and the limits of the runtime.

use std::path::PathBuf;

use anyhow::{Context, Result};

use tensorscope_core::model::{Entry, Model, ValueId};
use tensorscope_core::tensor::Tensor;
use tensorscope_core::tensor::alloc::Budget;
use tensorscope_engine::feeds;
use tensorscope_engine::runtime::{KernelSet, Settings};

#[derive(clap::Args)]
pub struct RuntimeArguments {
    /// Threads to compute on [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Which of LiteRT's kernels a tflite model follows: its default interpreter's, or the reference ones
    #[arg(long, value_name = "default|reference", default_value = "default", value_parser = kernel_set)]
    kernels: KernelSet,
    /// Refuse to hold more than this in feeds, values and packed weights
    #[arg(long, value_name = "MIB", default_value_t = 4096)]
    memory_limit: usize,
    /// Stop a loop after this many iterations; 0 for never
    #[arg(long, value_name = "N", default_value_t = 1_000_000)]
    loop_limit: u64,
}

fn kernel_set(text: &str) -> Result<KernelSet, &'static str> {
    KernelSet::ALL.into_iter().find(|set| set.id() == text).ok_or("expected default or reference")
}

impl RuntimeArguments {
    pub fn settings(&self) -> Settings {
        Settings {
            threads: self.threads.map_or(0, usize::from),
            memory: Budget::new(self.memory_limit.saturating_mul(1 << 20)),
            kernels: self.kernels,
            loop_limit: (self.loop_limit > 0).then_some(self.loop_limit),
        }
    }
}

pub type Feeds = Vec<(ValueId, Tensor)>;

/// The feeds of a file, and then those of `NAME=VALUE` flags, which win.
pub fn gather(model: &Model, entry: Entry, file: Option<&PathBuf>, flags: &[String]) -> Result<Feeds> {
    let mut gathered = Feeds::new();
    let mut add = |value: ValueId, tensor: Tensor| {
        gathered.retain(|(earlier, _)| *earlier != value);
        gathered.push((value, tensor));
    };
    if let Some(path) = file {
        for (name, tensor) in feeds::read_file(path)? {
            let place = || format!("{}: the feed {name:?}", path.display());
            let value = model.find_feed(entry, &name).with_context(place)?;
            add(value, feeds::fit(tensor, &model[value].ty).with_context(place)?);
        }
    }
    let named = flags.iter().map(|flag| split_flag(model, entry, flag)).collect::<Result<Vec<_>>>()?;
    for (value, spec) in named {
        let tensor = feeds::parse(spec, &model[value].ty);
        add(value, tensor.with_context(|| format!("the feed for {:?}", model[value].name))?);
    }
    Ok(gathered)
}

/// A name may hold `=` itself, so the flag is split at the first one that leaves a known name.
fn split_flag<'f>(model: &Model, entry: Entry, flag: &'f str) -> Result<(ValueId, &'f str)> {
    let mut splits = flag.match_indices('=').map(|(at, _)| Ok((model.find_feed(entry, &flag[..at])?, &flag[at + 1..])));
    let first = splits.next().with_context(|| format!("--feed {flag:?} must be NAME=VALUE"))?;
    first.or_else(|error| splits.take(4).find(Result::is_ok).unwrap_or(Err(error)))
}
