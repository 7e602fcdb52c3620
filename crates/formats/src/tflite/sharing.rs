//! Lets equal types and options be one object. Layers repeat, and what a run reads at each node then stays cached.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tensorscope_core::model::{Attr, Attrs, Name, Operator};
use tensorscope_core::tensor::{DType, Shape, TypeKind, ValueType};

#[derive(Default)]
pub struct Sharing {
    types: FxHashMap<(Option<DType>, Shape), Arc<ValueType>>,
    /// Those that each operator had last.
    options: FxHashMap<Name, Attrs>,
}

impl Sharing {
    pub fn value_type(&mut self, ty: ValueType) -> Arc<ValueType> {
        if ty.kind != TypeKind::Tensor || !ty.is_plain() {
            return Arc::new(ty);
        }
        self.types.entry((ty.dtype, ty.shape.clone())).or_insert_with(|| Arc::new(ty)).clone()
    }

    pub fn options(&mut self, op: &Operator, options: Attrs) -> Attrs {
        let last = self.options.entry(op.name.clone()).or_default();
        if !are_same_scalars(last, &options) {
            *last = options;
        }
        last.clone()
    }
}

fn are_same_scalars(one: &Attrs, other: &Attrs) -> bool {
    let has_same_keys = one.iter().map(|(key, _)| key).eq(other.iter().map(|(key, _)| key));
    has_same_keys && one.iter().zip(other.iter()).all(|((_, one), (_, other))| is_same_scalar(one, other))
}

fn is_same_scalar(one: &Attr, other: &Attr) -> bool {
    match (one, other) {
        (Attr::Bool(one), Attr::Bool(other)) => one == other,
        (Attr::Int(one), Attr::Int(other)) => one == other,
        (Attr::Float(one), Attr::Float(other)) => one.to_bits() == other.to_bits(),
        (Attr::Enum(one), Attr::Enum(other)) => one == other,
        _ => false,
    }
}
