//! Types and shapes for the values that the file leaves without.

use crate::job::{Cancelled, Job};
use crate::model::Model;

pub fn infer_shapes(_model: &mut Model, job: &Job) -> Result<(), Cancelled> {
    job.check()
}
