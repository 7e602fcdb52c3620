//! TensorFlow's `DataType` numbers and names, as our element types.

use super::messages::DataType;
use crate::tensor::{DType, ValueType};

/// Added to a type's number, it means a reference to a mutable tensor of that type.
const REFERENCE: i32 = 100;

const TYPES: [(DataType, DType); 33] = [
    (DataType::DtFloat, DType::F32),
    (DataType::DtDouble, DType::F64),
    (DataType::DtInt32, DType::I32),
    (DataType::DtUint8, DType::U8),
    (DataType::DtInt16, DType::I16),
    (DataType::DtInt8, DType::I8),
    (DataType::DtString, DType::String),
    (DataType::DtComplex64, DType::C64),
    (DataType::DtInt64, DType::I64),
    (DataType::DtBool, DType::Bool),
    (DataType::DtBfloat16, DType::BF16),
    (DataType::DtUint16, DType::U16),
    (DataType::DtComplex128, DType::C128),
    (DataType::DtHalf, DType::F16),
    (DataType::DtResource, DType::Resource),
    (DataType::DtVariant, DType::Variant),
    (DataType::DtUint32, DType::U32),
    (DataType::DtUint64, DType::U64),
    (DataType::DtFloat8E5m2, DType::F8E5M2),
    (DataType::DtFloat8E4m3fn, DType::F8E4M3FN),
    (DataType::DtFloat8E4m3fnuz, DType::F8E4M3FNUZ),
    (DataType::DtFloat8E4m3b11fnuz, DType::F8E4M3B11FNUZ),
    (DataType::DtFloat8E5m2fnuz, DType::F8E5M2FNUZ),
    (DataType::DtInt4, DType::I4),
    (DataType::DtUint4, DType::U4),
    (DataType::DtInt2, DType::I2),
    (DataType::DtUint2, DType::U2),
    (DataType::DtFloat4E2m1fn, DType::F4E2M1FN),
    // The quantized types come last, so that a search by element type finds the plain one.
    (DataType::DtQint8, DType::I8),
    (DataType::DtQuint8, DType::U8),
    (DataType::DtQint16, DType::I16),
    (DataType::DtQuint16, DType::U16),
    (DataType::DtQint32, DType::I32),
];

/// The number of a name such as `DT_FLOAT` or `DT_FLOAT_REF`.
pub fn number(name: &[u8]) -> Option<i32> {
    let name = str::from_utf8(name).ok()?;
    match name.strip_suffix("_REF") {
        Some(plain) => Some(DataType::from_str_name(plain)? as i32 + REFERENCE),
        None => Some(DataType::from_str_name(name)? as i32),
    }
}

pub fn number_of(dtype: DType) -> Option<i32> {
    TYPES.iter().find(|(_, ours)| *ours == dtype).map(|&(theirs, _)| theirs as i32)
}

fn find(number: i32) -> Option<(DataType, DType)> {
    let number = if number > REFERENCE { number - REFERENCE } else { number };
    TYPES.iter().copied().find(|&(theirs, _)| theirs as i32 == number)
}

/// The element type; for a quantized type, its storage.
pub fn dtype(number: i32) -> Option<DType> {
    find(number).map(|(_, dtype)| dtype)
}

/// The type with no shape. A quantized type keeps its name, such as `quint8`, as the spelling.
pub fn value_type(number: i32) -> ValueType {
    let Some((theirs, dtype)) = find(number) else {
        return ValueType { spelling: (number != 0).then(|| format!("type {number}").into()), ..ValueType::default() };
    };
    let spelling = theirs.as_str_name().strip_prefix("DT_").filter(|name| name.starts_with('Q'));
    ValueType { dtype: Some(dtype), spelling: spelling.map(|name| name.to_lowercase().into()), ..ValueType::default() }
}
