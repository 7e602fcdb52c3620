//! `!quant.uniform`: a storage type with scales for the tensor, for an axis or for blocks.

use super::DEEPEST_BRACKET;
use super::cursor::{Cursor, Parsed};
use super::elements::float_value;
use super::types::builtin_dtype;
use tensorscope_core::tensor::{DType, Granularity, Quantization};

/// Reads `i8<-127:127>:f32:1, {0.5:3, 0.25}>`, from after the opening bracket.
pub fn uniform(mut cursor: Cursor) -> Parsed<(DType, Quantization)> {
    let storage = cursor.word().and_then(builtin_dtype).ok_or_else(|| cursor.fault("expected a storage type"))?;
    let mut storage_range = None;
    if cursor.eat(b'<') {
        let least = cursor.integer()?;
        cursor.expect(b':')?;
        storage_range = Some((least, cursor.integer()?));
        cursor.expect(b'>')?;
    }
    cursor.expect(b':')?;
    cursor.word();
    let granularity = if cursor.eat(b':') { granularity(&mut cursor)? } else { Granularity::Tensor };
    let mut scales = Vec::new();
    let mut zero_points = Vec::new();
    while cursor.peek() != b'>' {
        if !(cursor.eat(b',') || cursor.eat(b'{') || cursor.eat(b'}')) {
            let scale = cursor.number().and_then(|number| float_value(number, DType::F64));
            scales.push(scale.ok_or_else(|| cursor.fault("expected a scale"))?);
            zero_points.push(if cursor.eat(b':') { cursor.integer()? } else { 0 });
        }
    }
    if scales.is_empty() {
        return Err(cursor.fault("expected a scale"));
    }
    Ok((storage, Quantization { scales, zero_points, granularity, storage_range }))
}

/// An axis, or `{axis: block size, …}`.
fn granularity(cursor: &mut Cursor) -> Parsed<Granularity> {
    if !cursor.eat(b'{') {
        return cursor.size().map(Granularity::Axis);
    }
    let mut sizes = Vec::new();
    cursor.list(b'}', |cursor| {
        let axis = cursor.size()?;
        if axis > DEEPEST_BRACKET {
            return Err(cursor.fault("expected an axis"));
        }
        cursor.expect(b':')?;
        sizes.resize(sizes.len().max(axis + 1), 0);
        sizes[axis] = cursor.size()?;
        Ok(())
    })?;
    Ok(Granularity::Blocks(sizes))
}
