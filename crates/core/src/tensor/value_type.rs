//! What is known of a value before it is computed.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;
use smol_str::SmolStr;

use super::{DType, Dims, Quantization};

/// A shape whose rank, or any of whose sizes, may be unknown.
#[derive(Clone, Default, PartialEq, Eq, Hash, Debug)]
pub struct Shape(Option<SmallVec<[Option<usize>; 4]>>);

impl Shape {
    pub const UNRANKED: Shape = Shape(None);

    pub fn ranked(dims: impl IntoIterator<Item = Option<usize>>) -> Shape {
        Shape(Some(dims.into_iter().collect()))
    }

    pub fn fixed(dims: &[usize]) -> Shape {
        Shape::ranked(dims.iter().copied().map(Some))
    }

    /// From sizes in which a negative number means unknown, as most formats write them.
    pub fn from_signed(dims: impl IntoIterator<Item = i64>) -> Shape {
        Shape::ranked(dims.into_iter().map(|size| usize::try_from(size).ok()))
    }

    pub fn dims(&self) -> Option<&[Option<usize>]> {
        self.0.as_deref()
    }

    pub fn rank(&self) -> Option<usize> {
        self.dims().map(<[_]>::len)
    }

    /// The sizes, if all are known.
    pub fn to_fixed(&self) -> Option<Dims> {
        self.dims()?.iter().copied().collect()
    }

    pub fn accepts(&self, actual: &[usize]) -> bool {
        self.dims().is_none_or(|dims| {
            dims.len() == actual.len() && dims.iter().zip(actual).all(|(dim, &size)| dim.is_none_or(|dim| dim == size))
        })
    }

    /// All that either shape knows, or `None` if they contradict each other.
    pub fn merge(&self, other: &Shape) -> Option<Shape> {
        let (Some(left), Some(right)) = (self.dims(), other.dims()) else {
            return Some(if self.0.is_some() { self } else { other }.clone());
        };
        let contradict = left.iter().zip(right).any(|(a, b)| a.is_some() && b.is_some() && a != b);
        if left.len() != right.len() || contradict {
            return None;
        }
        Some(Shape::ranked(left.iter().zip(right).map(|(a, b)| a.or(*b))))
    }
}

/// `1×?×8`; nothing for a scalar; `*` if the rank is unknown.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(dims) = self.dims() else { return f.write_str("*") };
        for (index, dim) in dims.iter().enumerate() {
            if index > 0 {
                f.write_str("×")?;
            }
            match dim {
                Some(size) => write!(f, "{size}")?,
                None => f.write_str("?")?,
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub enum TypeKind {
    /// A tensor, or anything else with an element type and a shape: a scalar, a vector, a memref.
    #[default]
    Tensor,
    /// A token that only orders operations.
    Control,
    /// A type that only its spelling describes.
    Other,
}

/// The default knows nothing.
#[derive(Clone, Default, PartialEq, Debug)]
pub struct ValueType {
    pub kind: TypeKind,
    pub dtype: Option<DType>,
    pub shape: Shape,
    pub quantization: Option<Arc<Quantization>>,
    /// The file's own text, where type and shape do not say it all: `memref<4xf32>`, `quint8`.
    pub spelling: Option<SmolStr>,
    /// What the file calls each size that it leaves open, such as `batch`. A size without a name has an empty one.
    pub size_names: Option<Arc<[SmolStr]>>,
}

impl ValueType {
    pub fn tensor(dtype: DType, shape: Shape) -> ValueType {
        ValueType { dtype: Some(dtype), shape, ..ValueType::default() }
    }

    /// Whether the element type and the shape are all that it says.
    pub fn is_plain(&self) -> bool {
        self.spelling.is_none() && self.quantization.is_none() && self.size_names.is_none()
    }

    /// The shape, with open sizes under their names: `batch×3×?`.
    pub fn shape_text(&self) -> String {
        let (Some(dims), Some(names)) = (self.shape.dims(), &self.size_names) else { return self.shape.to_string() };
        let sizes = dims.iter().enumerate().map(|(axis, dim)| match (dim, names.get(axis)) {
            (Some(size), _) => size.to_string(),
            (None, Some(name)) if !name.is_empty() => name.escape_debug().to_string(),
            (None, _) => "?".to_owned(),
        });
        sizes.collect::<Vec<_>>().join("×")
    }
}

/// `f32[1×?×8]`, `f32[]` for a scalar, `f32[*]` if the rank is unknown.
impl fmt::Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.kind, self.dtype, &self.spelling) {
            (TypeKind::Control, ..) => f.write_str("control"),
            (TypeKind::Tensor, Some(dtype), _) => write!(f, "{dtype}[{}]", self.shape_text()),
            (_, _, Some(spelling)) => f.write_str(spelling),
            _ if self.shape.rank().is_some() => write!(f, "?[{}]", self.shape),
            _ => f.write_str("?"),
        }
    }
}
