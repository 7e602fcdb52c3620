//! Attributes, and lenient ways to read them: formats spell one fact as a list, a tensor or a string.

use std::sync::Arc;

use bytes::Bytes;
use smallvec::SmallVec;

use super::Name;
use crate::tensor::{Constant, DType, Shape, ValueType};

/// A tensor longer than this is data, not a list of settings.
const LONGEST_LIST_AS_TENSOR: usize = 1 << 20;

#[derive(Clone, Debug)]
pub enum Attr {
    /// A flag that counts by being present.
    Unit,
    Bool(bool),
    Int(i64),
    /// A number that the file holds in 32 bits or fewer, kept so for its shortest text.
    Float(f32),
    Double(f64),
    String(Bytes),
    /// A member of an enumeration: `SAME`, `RELU6`, `GT`.
    Enum(Name),
    /// An element type (with no shape), or a whole type.
    Type(Arc<ValueType>),
    Shape(Arc<Shape>),
    Tensor(Constant),
    Function(Arc<FunctionRef>),
    List(Arc<[Attr]>),
    Dict(Arc<Attrs>),
    /// Text that the reader keeps without understanding it.
    Opaque(Name),
}

/// A function, subgraph or symbol by name; `Model::function` finds it.
#[derive(Clone, Debug)]
pub struct FunctionRef {
    pub name: Name,
    pub attrs: Attrs,
}

impl Attr {
    pub fn string(text: &str) -> Attr {
        Attr::String(Bytes::copy_from_slice(text.as_bytes()))
    }

    pub fn ints(values: impl IntoIterator<Item = i64>) -> Attr {
        Attr::List(values.into_iter().map(Attr::Int).collect())
    }

    pub fn dtype(dtype: DType) -> Attr {
        Attr::Type(Arc::new(ValueType::tensor(dtype, Shape::UNRANKED)))
    }

    pub fn function(name: impl Into<Name>) -> Attr {
        Attr::Function(Arc::new(FunctionRef { name: name.into(), attrs: Attrs::default() }))
    }

    pub fn as_bool(&self) -> Option<bool> {
        match self {
            Attr::Unit => Some(true),
            _ => self.as_int().map(|value| value != 0),
        }
    }

    pub fn as_int(&self) -> Option<i64> {
        match self {
            Attr::Int(value) => Some(*value),
            Attr::Bool(value) => Some((*value).into()),
            Attr::Tensor(constant) if constant.element_count() == 1 => self.as_ints()?.pop(),
            _ => None,
        }
    }

    pub fn as_float(&self) -> Option<f64> {
        match self {
            Attr::Float(value) => Some((*value).into()),
            Attr::Double(value) => Some(*value),
            Attr::Int(value) => Some(*value as f64),
            Attr::Tensor(constant) if constant.element_count() == 1 => constant.load().ok()?.item().ok(),
            _ => None,
        }
    }

    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Attr::String(bytes) => Some(bytes),
            Attr::Enum(name) => Some(name.as_bytes()),
            _ => None,
        }
    }

    /// A UTF-8 string or an enumeration's member.
    pub fn as_str(&self) -> Option<&str> {
        str::from_utf8(self.as_bytes()?).ok()
    }

    pub fn as_dtype(&self) -> Option<DType> {
        match self {
            Attr::Type(ty) => ty.dtype,
            _ => None,
        }
    }

    pub fn as_shape(&self) -> Option<Shape> {
        match self {
            Attr::Shape(shape) => Some(Shape::clone(shape)),
            Attr::Type(ty) => Some(ty.shape.clone()),
            _ => self.as_ints().map(Shape::from_signed),
        }
    }

    pub fn as_tensor(&self) -> Option<&Constant> {
        match self {
            Attr::Tensor(constant) => Some(constant),
            _ => None,
        }
    }

    pub fn as_function(&self) -> Option<&FunctionRef> {
        match self {
            Attr::Function(function) => Some(function),
            _ => None,
        }
    }

    pub fn as_list(&self) -> Option<&[Attr]> {
        match self {
            Attr::List(items) => Some(items),
            _ => None,
        }
    }

    pub fn as_dict(&self) -> Option<&Attrs> {
        match self {
            Attr::Dict(attrs) => Some(attrs),
            _ => None,
        }
    }

    /// A list of integers or booleans, or such a tensor's flat elements.
    pub fn as_ints(&self) -> Option<Vec<i64>> {
        match self {
            Attr::Tensor(constant) if constant.element_count() <= LONGEST_LIST_AS_TENSOR => {
                if !constant.dtype().is_integer() && constant.dtype() != DType::Bool {
                    return None;
                }
                Some(constant.load().ok()?.values().ok()?.into_owned())
            }
            _ => self.as_list()?.iter().map(Attr::as_int).collect(),
        }
    }

    pub fn as_floats(&self) -> Option<Vec<f64>> {
        match self {
            Attr::Tensor(constant) if constant.element_count() <= LONGEST_LIST_AS_TENSOR => {
                Some(constant.load().ok()?.values().ok()?.into_owned())
            }
            _ => self.as_list()?.iter().map(Attr::as_float).collect(),
        }
    }
}

/// Attributes in the file's order. A key that is given twice means its last value. Clones share their entries.
#[derive(Clone, Default, Debug)]
pub struct Attrs(Option<Arc<Entries>>);

type Entries = SmallVec<[(Name, Attr); 1]>;

impl Attrs {
    fn entries(&self) -> &[(Name, Attr)] {
        self.0.as_deref().map_or(&[], Entries::as_slice)
    }

    pub fn get(&self, key: &str) -> Option<&Attr> {
        self.entries().iter().rfind(|(name, _)| name == key).map(|(_, attr)| attr)
    }

    pub fn push(&mut self, key: impl Into<Name>, attr: Attr) {
        Arc::make_mut(self.0.get_or_insert_default()).push((key.into(), attr));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Attr)> {
        self.entries().iter().map(|(key, attr)| (key, attr))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }
}

impl<K: Into<Name>> FromIterator<(K, Attr)> for Attrs {
    fn from_iter<I: IntoIterator<Item = (K, Attr)>>(entries: I) -> Attrs {
        let entries = entries.into_iter();
        // Collecting would round the capacity up, and a model may have millions of these lists.
        let mut list = Entries::with_capacity(entries.size_hint().0);
        list.extend(entries.map(|(key, attr)| (key.into(), attr)));
        if list.is_empty() { Attrs(None) } else { Attrs(Some(Arc::new(list))) }
    }
}
