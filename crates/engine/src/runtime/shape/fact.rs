//! What inference knows of one value.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use tensorscope_core::model::Value;
use tensorscope_core::tensor::{DType, Shape, Tensor, ValueType};

/// Larger tensors are data, not shape arithmetic.
pub const LARGEST_FOLDED: usize = 64;

#[derive(Clone, PartialEq)]
pub struct Fact {
    pub ty: Arc<ValueType>,
    pub elements: Option<Rc<Elements>>,
    /// The type of what a resource holds.
    pub held: Option<Arc<ValueType>>,
}

/// A small tensor, of which some elements may be unknown.
#[derive(Clone, PartialEq)]
pub struct Elements {
    /// An unknown element is 1 here, which is safe to divide by.
    pub tensor: Tensor,
    /// Of the tensor's shape and type, and not zero where an element is unknown. None if all are known.
    pub unknown: Option<Tensor>,
}

impl Elements {
    pub fn known(tensor: Tensor) -> Elements {
        Elements { tensor, unknown: None }
    }

    pub fn from_sizes(sizes: &[Option<usize>], shape: &[usize], dtype: DType) -> Option<Elements> {
        let build = |values: Vec<i64>| Tensor::new(shape, values).and_then(|tensor| tensor.cast(dtype)).ok();
        let (_, greatest) = dtype.integer_range()?;
        let fitting = |size: &Option<usize>| size.filter(|&size| size as i128 <= greatest);
        let tensor = build(sizes.iter().map(|size| fitting(size).unwrap_or(1) as i64).collect())?;
        let unknown = build(sizes.iter().map(|size| fitting(size).is_none().into()).collect())?;
        Some(Elements::partial(tensor, unknown))
    }

    pub fn partial(tensor: Tensor, unknown: Tensor) -> Elements {
        let any_unknown = unknown.values::<f64>().map_or(true, |flags| flags.iter().any(|&flag| flag != 0.0));
        Elements { tensor, unknown: any_unknown.then_some(unknown) }
    }

    pub fn integers(&self) -> Option<Vec<Option<i64>>> {
        let values = self.tensor.integers().ok()?;
        let Some(unknown) = &self.unknown else { return Some(values.iter().copied().map(Some).collect()) };
        Some(
            values.iter().zip(&*unknown.integers().ok()?).map(|(&value, &flag)| (flag == 0).then_some(value)).collect(),
        )
    }
}

impl Fact {
    /// What the file says of `value`.
    pub fn of(value: &Value) -> Fact {
        let small = value
            .constant()
            .filter(|constant| constant.element_count() <= LARGEST_FOLDED && constant.dtype().is_plain());
        let elements = small.and_then(|constant| constant.load().ok()).map(|tensor| Rc::new(Elements::known(tensor)));
        Fact { ty: value.ty.clone(), elements, held: None }
    }
}

impl From<Arc<ValueType>> for Fact {
    fn from(ty: Arc<ValueType>) -> Fact {
        Fact { ty, elements: None, held: None }
    }
}

/// Shares one allocation between all values of a type.
#[derive(Default)]
pub struct Types(FxHashMap<(Option<DType>, Shape), Arc<ValueType>>);

impl Types {
    pub fn get(&mut self, dtype: Option<DType>, shape: Shape) -> Arc<ValueType> {
        let make = |(dtype, shape): &(_, Shape)| {
            Arc::new(ValueType { dtype: *dtype, shape: shape.clone(), ..ValueType::default() })
        };
        self.0.entry((dtype, shape)).or_insert_with_key(make).clone()
    }

    /// What is true of both types.
    pub fn either(&mut self, left: &Arc<ValueType>, right: &Arc<ValueType>) -> Arc<ValueType> {
        if left == right {
            return left.clone();
        }
        let shape = match (left.shape.dims(), right.shape.dims()) {
            (Some(left), Some(right)) if left.len() == right.len() => {
                Shape::ranked(left.iter().zip(right).map(|(a, b)| if_equal(a, b)))
            }
            _ => Shape::UNRANKED,
        };
        self.get(if_equal(&left.dtype, &right.dtype), shape)
    }

    pub fn either_fact(&mut self, left: &Fact, right: &Fact) -> Fact {
        Fact {
            ty: self.either(&left.ty, &right.ty),
            elements: if_equal(&left.elements, &right.elements),
            held: left.held.as_ref().zip(right.held.as_ref()).map(|(left, right)| self.either(left, right)),
        }
    }
}

fn if_equal<T: PartialEq + Clone>(left: &Option<T>, right: &Option<T>) -> Option<T> {
    if left == right { left.clone() } else { None }
}
