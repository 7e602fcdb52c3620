//! Element types by their numbers, and the types of values.

use std::sync::Arc;

use tensorscope_core::model::Name;
use tensorscope_core::protobuf::onnx::{Dimension, TensorShapeProto, TensorType, TypeProto};
use tensorscope_core::tensor::{DType, Shape, TypeKind, ValueType};

/// The numbers begin at 1.
const BY_NUMBER: [DType; 28] = {
    use DType::*;
    [
        F32, U8, I8, U16, I16, I32, I64, String, Bool, F16, F64, U32, U64, C64, C128, BF16, F8E4M3FN, F8E4M3FNUZ,
        F8E5M2, F8E5M2FNUZ, U4, I4, F4E2M1FN, F8E8M0FNU, U2, I2, F6E2M3FN, F6E3M2FN,
    ]
};

pub fn dtype(number: i64) -> Option<DType> {
    BY_NUMBER.get(usize::try_from(number).ok()?.checked_sub(1)?).copied()
}

/// The decoder limits how deep types nest.
pub fn value_type(proto: &TypeProto) -> ValueType {
    let inner = |held: Option<&TypeProto>| held.map(value_type).unwrap_or_default();
    if let Some(tensor) = proto.tensor_type.as_ref().or(proto.sparse_tensor_type.as_ref()) {
        tensor_type(tensor)
    } else if let Some(sequence) = &proto.sequence_type {
        other(format!("sequence<{}>", inner(sequence.elem_type.as_deref())))
    } else if let Some(optional) = &proto.optional_type {
        other(format!("optional<{}>", inner(optional.elem_type.as_deref())))
    } else if let Some(map) = &proto.map_type {
        let key = dtype(map.key_type().into()).map_or("?", DType::name);
        other(format!("map<{key}, {}>", inner(map.value_type.as_deref())))
    } else if let Some(opaque) = &proto.opaque_type {
        other(format!("opaque<{}>", super::qualified(opaque.domain(), opaque.name())))
    } else {
        ValueType::default()
    }
}

fn other(spelling: String) -> ValueType {
    ValueType { kind: TypeKind::Other, spelling: Some(spelling.into()), ..ValueType::default() }
}

fn tensor_type(proto: &TensorType) -> ValueType {
    let mut ty = ValueType { dtype: dtype(proto.elem_type().into()), ..ValueType::default() };
    if let Some(shape) = &proto.shape {
        ty.shape = Shape::from_signed(shape.dim.iter().map(|dim| dim.dim_value.unwrap_or(-1)));
        if shape.dim.iter().any(|dim| !dim.dim_param().is_empty()) {
            ty.size_names = Some(shape.dim.iter().map(|dim| Name::new(dim.dim_param())).collect::<Arc<[_]>>());
        }
    }
    ty
}

/// None unless it is a tensor of a known element type.
pub fn type_proto(ty: &ValueType) -> Option<TypeProto> {
    let number = BY_NUMBER.iter().position(|&dtype| Some(dtype) == ty.dtype)? as i32 + 1;
    let dimension = |size: &Option<usize>| Dimension { dim_value: size.map(|size| size as i64), dim_param: None };
    let shape = ty.shape.dims().map(|dims| TensorShapeProto { dim: dims.iter().map(dimension).collect() });
    Some(TypeProto { tensor_type: Some(TensorType { elem_type: Some(number), shape }), ..TypeProto::default() })
}
