//! The elements of resource and variant tensors.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

/// What a resource or variant element stands for: a variable, a table, a list.
pub trait Object: Any + Send + Sync {
    /// One short line for the user.
    fn describe(&self) -> String;
}

/// A shared reference to an object. The default handle points to nothing.
#[derive(Clone, Default)]
pub struct Handle(Option<Arc<dyn Object>>);

impl Handle {
    pub fn new(object: impl Object) -> Handle {
        Handle(Some(Arc::new(object)))
    }

    pub fn get<T: Object>(&self) -> Option<&T> {
        let object: &dyn Any = self.0.as_deref()?;
        object.downcast_ref()
    }
}

impl PartialEq for Handle {
    fn eq(&self, other: &Handle) -> bool {
        match (&self.0, &other.0) {
            (Some(this), Some(other)) => Arc::ptr_eq(this, other),
            (None, None) => true,
            _ => false,
        }
    }
}

impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(object) => f.write_str(&object.describe()),
            None => f.write_str("empty handle"),
        }
    }
}
