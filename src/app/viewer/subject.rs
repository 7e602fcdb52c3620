//! What the viewer is asked to show.

use std::sync::Arc;

use crate::model::{Attachment, Model, ValueId};
use crate::tensor::{Constant, Quantization};

/// Cheap to make and to clone: nothing is decoded until it is shown.
#[derive(Clone)]
pub struct Subject {
    pub title: String,
    pub constant: Constant,
    pub quantization: Option<Arc<Quantization>>,
    /// Files among which one may list the names of the classes, one to a line.
    pub label_files: Vec<Attachment>,
}

impl Subject {
    pub fn new(title: impl Into<String>, tensor: impl Into<Constant>) -> Subject {
        Subject { title: title.into(), constant: tensor.into(), quantization: None, label_files: Vec::new() }
    }

    /// `tensor` as the content or the result of `value`, with that value's name and quantization and the model's labels.
    pub fn of_value(model: &Model, value: ValueId, tensor: impl Into<Constant>) -> Subject {
        Subject {
            quantization: model[value].ty.quantization.clone(),
            label_files: model.attachments.clone(),
            ..Subject::new(model[value].name.as_str(), tensor)
        }
    }
}
