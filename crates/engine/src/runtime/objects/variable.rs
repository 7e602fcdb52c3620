//! Resource variables, and the references that v1 variables are passed around by.

use std::sync::Mutex;

use anyhow::{Context, Result};

use super::{lock, object};
use crate::runtime::{State, StateKey};
use tensorscope_core::model::{Content, Name, Origin, Value};
use tensorscope_core::tensor::{Constant, DType, Handle, Object, Tensor};

pub struct Variable {
    name: Name,
    value: Mutex<Option<Constant>>,
}

impl Variable {
    /// The variable under `key`. On first use it takes the `saved` value, or is uninitialized.
    pub fn shared(state: &mut State, key: StateKey, name: &str, saved: Option<&Constant>) -> Result<Handle> {
        state.object(key, || Ok(Handle::new(Variable { name: name.into(), value: Mutex::new(saved.cloned()) })))
    }

    /// The variable behind a resource handle or a reference.
    pub fn of(handle: &Tensor) -> Result<&Variable> {
        match object::<Reference>(handle, "a variable") {
            Ok(reference) => reference.0.get().context("the reference points to no variable"),
            Err(_) => object(handle, "a variable"),
        }
    }

    pub fn is_initialized(&self) -> bool {
        lock(&self.value).is_some()
    }

    pub fn read(&self) -> Result<Tensor> {
        let value = lock(&self.value).clone();
        value.with_context(|| format!("the variable {:?} has no value yet", self.name))?.load()
    }

    pub fn assign(&self, tensor: Tensor) {
        *lock(&self.value) = Some(tensor.into());
    }

    pub fn clear(&self) {
        *lock(&self.value) = None;
    }
}

impl Object for Variable {
    fn describe(&self) -> String {
        match &*lock(&self.value) {
            Some(value) => format!("variable {:?} {value:?}", self.name),
            None => format!("variable {:?}, uninitialized", self.name),
        }
    }
}

/// Whether `value` is a variable tensor of a tflite model: state that its readers change in place.
pub fn is_variable_tensor(value: &Value) -> bool {
    matches!((value.origin, &value.content), (Origin::Stored, Content::Variable(_)))
        && value.ty.dtype != Some(DType::Resource)
}

/// The output of a v1 variable. Most operators receive the variable's current value in its place.
pub struct Reference(pub Handle);

impl Object for Reference {
    fn describe(&self) -> String {
        self.0.to_string()
    }
}

/// The variable's current value, if `tensor` is a reference.
pub fn read_through_reference(tensor: &Tensor) -> Result<Option<Tensor>> {
    if tensor.dtype() != DType::Resource || tensor.handles()?.first().and_then(Handle::get::<Reference>).is_none() {
        return Ok(None);
    }
    Variable::of(tensor)?.read().map(Some)
}
