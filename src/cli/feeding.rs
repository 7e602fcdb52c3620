//! The flags that `run` and `diff` share: feeds, and the limits of the runtime.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};

use tensorscope_core::model::{Entry, Model, ValueId};
use tensorscope_core::tensor::Tensor;
use tensorscope_core::tensor::alloc::{self, Budget};
use tensorscope_engine::feeds;
use tensorscope_engine::runtime::{KernelSet, Patch, Settings};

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

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Precision {
    F32,
    F16,
}

impl Precision {
    pub fn patch(self, model: &Model) -> Patch {
        match self {
            Precision::F32 => Patch::default(),
            Precision::F16 => Patch::half_precision(model),
        }
    }
}

fn kernel_set(text: &str) -> Result<KernelSet, &'static str> {
    KernelSet::ALL.into_iter().find(|set| set.id() == text).ok_or("expected default or reference")
}

impl RuntimeArguments {
    pub fn settings(&self) -> Settings {
        Settings {
            shared_threads: None,
            threads: self.threads.map_or(0, usize::from),
            memory: Budget::new(self.memory_limit.saturating_mul(1 << 20)),
            kernels: self.kernels,
            loop_limit: (self.loop_limit > 0).then_some(self.loop_limit),
            runs_once: false,
        }
    }
}

pub type Feeds = Vec<(ValueId, Tensor)>;

/// The feeds of a file, and then those of `NAME=VALUE` flags, which win. Together they must fit `memory`.
pub fn gather(model: &Model, entry: Entry, file: Option<&PathBuf>, flags: &[String], memory: &Budget) -> Result<Feeds> {
    let mut gathered = Feeds::new();
    if let Some(path) = file {
        for (name, tensor) in alloc::with_allowance(memory.left(), || feeds::read_file(path))? {
            let place = || format!("{}: the feed {name:?}", path.display());
            let value = model.find_feed(entry, &name).with_context(place)?;
            add(&mut gathered, value, memory, || feeds::fit(tensor, &model[value].ty)).with_context(place)?;
        }
    }
    for flag in flags {
        let (value, spec) = split_flag(model, entry, flag)?;
        let added = add(&mut gathered, value, memory, || feeds::parse(spec, &model[value].ty));
        added.with_context(|| format!("the feed for {:?}", model.short_name(value)))?;
    }
    Ok(gathered)
}

fn add(gathered: &mut Feeds, value: ValueId, memory: &Budget, make: impl FnOnce() -> Result<Tensor>) -> Result<()> {
    gathered.retain(|(earlier, _)| *earlier != value);
    let taken: usize = gathered.iter().map(|(_, tensor)| tensor.memory_size()).sum();
    gathered.push((value, alloc::with_allowance(memory.left().saturating_sub(taken), make)?));
    Ok(())
}

/// Each way to read a flag as `NAME=VALUE`, since a name may hold `=` itself.
fn splits(flag: &str) -> impl Iterator<Item = (&str, &str)> {
    const MOST_TRIED: usize = 5;
    flag.match_indices('=').map(|(at, _)| (&flag[..at], &flag[at + 1..])).take(MOST_TRIED)
}

/// The files that a `--feed` flag may read.
pub fn files_of(flag: &str) -> impl Iterator<Item = &Path> {
    splits(flag).filter_map(|(_, spec)| feeds::file_of(spec))
}

/// Splits the flag at the first `=` that leaves a known name.
fn split_flag<'f>(model: &Model, entry: Entry, flag: &'f str) -> Result<(ValueId, &'f str)> {
    let mut first_error = None;
    for (name, spec) in splits(flag) {
        match model.find_feed(entry, name) {
            Ok(value) => return Ok((value, spec)),
            Err(error) => _ = first_error.get_or_insert(error),
        }
    }
    Err(first_error.unwrap_or_else(|| anyhow!("--feed {flag:?} must be NAME=VALUE")))
}
