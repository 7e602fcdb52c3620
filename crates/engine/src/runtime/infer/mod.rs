//! Types and shapes for the values that the file leaves without. What cannot be proved stays unknown.
//!
//! Facts flow forward through each graph. A function is walked again for each call, and a loop until its facts
//! hold for every iteration; a value gets what is true of all walks. Small integer tensors are computed as well,
//! in part where a size is dynamic, so that shape arithmetic is followed.

mod array;
mod fact;
mod fold;
mod image;
mod linalg;
mod math;
mod nn;
mod site;
mod slicing;
mod sparse;
#[cfg(test)]
mod tests;
mod text;
mod walk;

use std::sync::Arc;

use tensorscope_core::job::{Cancelled, Job};
use tensorscope_core::model::{Diagnostic, Model, Vocabulary};
use tensorscope_core::tensor::ValueType;

/// Fills in `Value::ty`, marks what it filled in, and adds a warning for each contradiction.
pub fn infer_shapes(model: &mut Model, job: &Job) -> Result<(), Cancelled> {
    // The other vocabularies come with their types.
    if !model.nodes.iter().any(|node| node.op.vocabulary == Vocabulary::TensorFlow) {
        return Ok(());
    }
    job.begin_stage("Inferring shapes");
    let walk::Findings { types, contradictions } = walk::walk_model(model, job)?;
    for (value, found) in model.values.iter_mut().zip(types) {
        let Some(found) = found.filter(|found| found.shape != value.ty.shape || found.dtype != value.ty.dtype) else {
            continue;
        };
        let is_plain = value.ty.spelling.is_none() && value.ty.quantization.is_none();
        value.ty = match is_plain {
            true => found,
            false => {
                Arc::new(ValueType { dtype: found.dtype, shape: found.shape.clone(), ..ValueType::clone(&value.ty) })
            }
        };
        value.inferred = true;
    }
    for (node, message) in contradictions {
        let (span, name, op) = (model[node].span, &model[node].name, &model[node].op.spelling);
        let diagnostic = Diagnostic::warning(format!("{op} node {name:?}: {message}")).on(node);
        model.diagnostics.push(if span.end > 0 { diagnostic.at(span.start) } else { diagnostic });
    }
    Ok(())
}
