//! A tensor stored in a file: its type is known at once, and its elements are decoded when someone looks.

use std::fmt;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};

use super::{DType, Dims, Tensor};

#[derive(Clone)]
pub struct Constant(Arc<Inner>);

struct Inner {
    dtype: DType,
    shape: Dims,
    source: Source,
    file_address: Option<usize>,
}

enum Source {
    Ready(Tensor),
    Splat(Tensor),
    Lazy { decode: Box<dyn Fn() -> Result<Tensor> + Send + Sync>, decoded: OnceLock<Box<Tensor>> },
}

/// Equal for two constants only if they share their elements. It means nothing once they are dropped.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct StorageKey(usize, DType, Dims);

impl Constant {
    /// One `element` that stands for every element of `shape`.
    pub fn splat(element: Tensor, shape: &[usize]) -> Constant {
        Self::with_source(element.dtype(), shape, Source::Splat(element))
    }

    /// `decode` runs on first use. It may fail for good, as for weights that the file leaves out.
    pub fn lazy(
        dtype: DType,
        shape: &[usize],
        decode: impl Fn() -> Result<Tensor> + Send + Sync + 'static,
    ) -> Constant {
        Self::with_source(dtype, shape, Source::Lazy { decode: Box::new(decode), decoded: OnceLock::new() })
    }

    /// As `lazy`, for elements that a file stores once, however many constants refer to them. `place` lies in the
    /// file's bytes: it is the elements, or the name by which they are found.
    pub fn lazy_at(
        place: &[u8],
        dtype: DType,
        shape: &[usize],
        decode: impl Fn() -> Result<Tensor> + Send + Sync + 'static,
    ) -> Constant {
        let source = Source::Lazy { decode: Box::new(decode), decoded: OnceLock::new() };
        let file_address = place.first().map(|byte| std::ptr::from_ref(byte).addr());
        Constant(Arc::new(Inner { dtype, shape: Dims::from_slice(shape), source, file_address }))
    }

    fn with_source(dtype: DType, shape: &[usize], source: Source) -> Constant {
        Constant(Arc::new(Inner { dtype, shape: Dims::from_slice(shape), source, file_address: None }))
    }

    /// The same for all constants that were made with one `place`, whatever their types and shapes.
    pub fn file_address(&self) -> Option<usize> {
        self.0.file_address
    }

    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    /// A number that this constant shares with its clones alone.
    pub fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// The number of elements that the file claims, saturating.
    pub fn element_count(&self) -> usize {
        self.shape().iter().fold(1, |count, &size| count.saturating_mul(size))
    }

    pub fn storage_key(&self) -> StorageKey {
        let address = match &self.0.source {
            Source::Ready(tensor) => tensor.address(),
            _ => Arc::as_ptr(&self.0).addr(),
        };
        StorageKey(address, self.dtype(), self.0.shape.clone())
    }

    /// The one element of a splat, which can be shown without expanding it.
    pub fn splat_element(&self) -> Option<&Tensor> {
        match &self.0.source {
            Source::Splat(element) => Some(element),
            _ => None,
        }
    }

    /// All elements, within the memory limit. A decoded tensor is kept; an expanded splat is not.
    pub fn load(&self) -> Result<Tensor> {
        let tensor = self.read()?;
        if let Source::Lazy { decoded, .. } = &self.0.source {
            return Ok(Tensor::clone(decoded.get_or_init(|| Box::new(tensor))));
        }
        Ok(tensor)
    }

    /// Like `load`, but keeps nothing: for a caller with a cache of its own.
    pub fn read(&self) -> Result<Tensor> {
        match &self.0.source {
            Source::Ready(tensor) => Ok(tensor.clone()),
            Source::Splat(_) if self.element_count() == 0 => Tensor::zeros(self.dtype(), self.shape()),
            Source::Splat(element) => element.extended_to(self.shape()),
            Source::Lazy { decode, decoded } => {
                if let Some(tensor) = decoded.get() {
                    return Ok(Tensor::clone(tensor));
                }
                let tensor = decode()?;
                ensure!(
                    tensor.dtype() == self.dtype() && tensor.shape() == self.shape(),
                    "the constant is declared {self:?} but holds {}",
                    tensor.summary()
                );
                Ok(tensor)
            }
        }
    }
}

impl From<Tensor> for Constant {
    fn from(tensor: Tensor) -> Constant {
        Constant::with_source(tensor.dtype(), tensor.shape(), Source::Ready(tensor.clone()))
    }
}

impl fmt::Debug for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype(), self.shape())
    }
}
