//! `tensorscope render`.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::Outcome;

#[derive(clap::Args)]
pub struct Arguments {
    /// A model file or a SavedModel folder
    file: PathBuf,
}

pub fn run(arguments: &Arguments) -> Result<Outcome> {
    let model = super::open(&arguments.file)?;
    super::terminal::warn_of_damage(&model);
    bail!("rendering is not built yet")
}
