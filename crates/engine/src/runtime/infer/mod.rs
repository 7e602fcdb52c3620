//! Types and shapes for the values that the file leaves without. What cannot be proved stays unknown.
//!
//! Facts flow forward through each graph. A function is walked again for each call, and a loop until its facts
//! hold for every iteration; a value gets what is true of all walks. Small integer tensors are computed as well,
//! in part where a size is dynamic, so that shape arithmetic is followed.

mod fold;
#[cfg(test)]
mod tests;
mod walk;

use std::sync::Arc;

use tensorscope_core::job::{Cancelled, Job};
use tensorscope_core::model::{Diagnostic, Model, Node, Vocabulary};
use tensorscope_core::tensor::ValueType;

/// Fills in `Value::ty`, marks what it filled in, and adds a warning for each contradiction.
pub fn infer_shapes(model: &mut Model, job: &Job) -> Result<(), Cancelled> {
    if !model.nodes.iter().any(lacks_types) {
        return Ok(());
    }
    job.begin_stage("Inferring shapes");
    let walk::Findings { types, contradictions } = walk::walk_model(model, job)?;
    for (value, found) in model.values.iter_mut().zip(types) {
        let Some(found) = found.filter(|found| found.shape != value.ty.shape || found.dtype != value.ty.dtype) else {
            continue;
        };
        value.ty = if value.ty.is_plain() {
            found
        } else {
            Arc::new(ValueType { dtype: found.dtype, shape: found.shape.clone(), ..ValueType::clone(&value.ty) })
        };
        value.inferred = true;
    }
    for (node, message) in contradictions {
        let Node { span, name, op, .. } = &model[node];
        let mut diagnostic = Diagnostic::warning(format!("{} node {name:?}: {message}", op.spelling)).on(node);
        if span.end > 0 {
            diagnostic = diagnostic.at(span.start);
        }
        model.diagnostics.push(diagnostic);
    }
    Ok(())
}

/// The other vocabularies come with their types.
fn lacks_types(node: &Node) -> bool {
    matches!(node.op.vocabulary, Vocabulary::TensorFlow | Vocabulary::Onnx)
}
