//! What the viewer is asked to show.

use std::sync::{Arc, Weak};

use anyhow::{Result, ensure};

use super::history::History;
use crate::layout::elide;
use tensorscope_core::job::Job;
use tensorscope_core::model::{Attachment, Model, ValueId};
use tensorscope_core::tensor::{Constant, DType, Quantization, View, difference};

/// Fails if a file that the values are read from has been rewritten.
type FileCheck = Arc<dyn Fn() -> Result<()> + Send + Sync>;

/// Which iteration or call a tensor comes from.
#[derive(Clone, PartialEq)]
pub struct Note {
    pub text: String,
    /// The run has since begun that loop's body or that function again.
    pub is_stale: bool,
}

/// The value of an open model that a tensor belongs to.
#[derive(Clone)]
pub struct Owner {
    pub model: Weak<Model>,
    pub value: ValueId,
}

/// Cheap to make and to clone: nothing is decoded until it is shown.
#[derive(Clone)]
pub struct TensorSubject {
    pub title: String,
    pub constant: Constant,
    pub quantization: Option<Arc<Quantization>>,
    /// Files among which one may list the names of the classes, one to a line.
    pub label_files: Vec<Attachment>,
    /// Given if the user may change elements.
    pub owner: Option<Owner>,
    pub note: Option<Note>,
    pub history: Option<History>,
    pub(super) is_difference: bool,
    file_checks: Vec<FileCheck>,
}

impl TensorSubject {
    pub(super) fn new(title: impl Into<String>, tensor: impl Into<Constant>) -> TensorSubject {
        TensorSubject {
            title: title.into(),
            constant: tensor.into(),
            quantization: None,
            label_files: Vec::new(),
            owner: None,
            note: None,
            history: None,
            is_difference: false,
            file_checks: Vec::new(),
        }
    }

    /// A tensor that may lie in the files of `model`, with the model's labels.
    pub fn in_model(model: &Model, title: impl Into<String>, tensor: impl Into<Constant>) -> TensorSubject {
        let label_files = model.attachments.clone();
        let file_checks = model.mapped_files.clone();
        TensorSubject { label_files, file_checks, ..TensorSubject::new(title, tensor) }
    }

    /// `tensor` as the content or the result of `value`, with that value's name and quantization.
    pub fn of_value(model: &Model, value: ValueId, tensor: impl Into<Constant>) -> TensorSubject {
        let quantization = model[value].ty.quantization.clone();
        TensorSubject { quantization, ..TensorSubject::in_model(model, model.short_name(value).as_str(), tensor) }
    }

    /// Other values of the same kind, which are only to be looked at.
    pub(super) fn with_values(&self, title: String, constant: Constant) -> TensorSubject {
        TensorSubject { title, constant, owner: None, note: None, history: None, ..self.clone() }
    }

    /// `first` less `second`, in real values. It is computed when it is first shown.
    pub(super) fn difference(first: &TensorSubject, second: &TensorSubject) -> TensorSubject {
        let dtype = difference::dtype(first.real_dtype(), second.real_dtype());
        let operands = [first.clone(), second.clone()];
        let subtract = move || difference::subtract(&operands[0].real()?, &operands[1].real()?, &Job::current());
        let title = format!("{} − {}", elide(&first.title, 30), elide(&second.title, 30));
        TensorSubject {
            label_files: [&first.label_files[..], &second.label_files].concat(),
            is_difference: true,
            file_checks: [&first.file_checks[..], &second.file_checks].concat(),
            ..TensorSubject::new(title, Constant::lazy(dtype, first.constant.shape(), subtract))
        }
    }

    fn real_dtype(&self) -> DType {
        if self.quantization.is_some() { DType::F32 } else { self.constant.dtype() }
    }

    pub fn real(&self) -> Result<View> {
        let stored = View::of_constant(&self.constant)?;
        self.quantization.clone().map_or(Ok(stored.clone()), |quantization| stored.dequantized(quantization))
    }

    pub(super) fn ensure_comparable(&self, other: &TensorSubject) -> Result<()> {
        ensure!(
            self.constant.dtype().is_plain() && other.constant.dtype().is_plain(),
            "Only numbers can be subtracted"
        );
        difference::ensure_same_shape(self.constant.shape(), other.constant.shape())
    }

    pub(super) fn ensure_unchanged(&self) -> Result<()> {
        self.file_checks.iter().try_for_each(|check| check())
    }

    /// Whether both are the very same values under the same name.
    pub(super) fn is(&self, other: &TensorSubject) -> bool {
        self.title == other.title
            && self.note == other.note
            && self.constant.storage_key() == other.constant.storage_key()
    }

    /// Whether one set of options suits both.
    pub(super) fn is_like(&self, other: &TensorSubject) -> bool {
        let own = &self.constant;
        let other = &other.constant;
        own.shape() == other.shape()
            && (own.dtype() == other.dtype() || own.dtype().is_plain() && other.dtype().is_plain())
    }
}
