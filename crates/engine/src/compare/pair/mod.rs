//! The second stage: finds the value of the source that each value of the converted model stands for.
//!
//! Each step of B is run again in real numbers, on the source's values wherever its operands have partners, so that
//! no error is inherited. Most results then agree with a value of the source (`links`). One that does not is no fault
//! by itself, since converters fold and reorder. It gets a partner if that partner, put in its place, makes the
//! following steps agree (`review`), or if it stands in the same place in a stretch that is known to be wrong (`twins`).

mod layout;
mod links;
mod reference;
mod review;
mod sparse;
mod twins;

use anyhow::Result;
pub use layout::{Partner, long_axes};
pub use links::{Link, Pairing, Way};

use super::Options;
use super::outputs::OutputPair;
use super::record::{Runner, Runs};

pub fn pair<'t>(
    runs: &'t Runs<'t>,
    widened: Option<&'t Runner>,
    outputs: &[OutputPair],
    options: &Options,
    max_error: f64,
) -> Result<Pairing<'t>> {
    let mut pairing = Pairing::new(runs, widened, outputs, options, max_error)?;
    pairing.link_all()?;
    runs.b.runner.job.begin_stage("Looking for faults");
    review::review(&mut pairing)?;
    Ok(pairing)
}
