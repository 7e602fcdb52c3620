//! `!quant.uniform`: a storage type with scales for the tensor, for an axis or for blocks.

use super::DEEPEST_BRACKET;
use super::cursor::{Cursor, Parsed};
use super::elements::float_value;
use super::types::{builtin_dtype, scalar_dtype};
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
            scales.push(scale(&mut cursor)?);
            zero_points.push(if cursor.eat(b':') { cursor.integer()? } else { 0 });
        }
    }
    if scales.is_empty() {
        return Err(cursor.fault("expected a scale"));
    }
    Ok((storage, Quantization { scales: scales.into(), zero_points, granularity, storage_range }))
}

/// Reads VHLO's `i8:f32, 0.5:3, -128:127, 1>`, or for an axis `i8:f32, 1, [0.5, 0.25], [3, 0], -128:127, 1>`.
/// The last number tells whether the storage is signed.
pub fn versioned(mut cursor: Cursor, is_per_axis: bool) -> Parsed<(DType, Quantization)> {
    let bits = scalar_dtype(&mut cursor).ok_or_else(|| cursor.fault("expected a storage type"))?.bits();
    cursor.expect(b':')?;
    cursor.prefixed(b'!');
    cursor.expect(b',')?;
    let mut scales = Vec::new();
    let mut zero_points = Vec::new();
    let mut granularity = Granularity::Tensor;
    if is_per_axis {
        granularity = Granularity::Axis(cursor.size()?);
        cursor.expect(b',')?;
        cursor.expect(b'[')?;
        cursor.list(b']', |cursor| scale(cursor).map(|scale| scales.push(scale)))?;
        cursor.expect(b',')?;
        cursor.expect(b'[')?;
        cursor.list(b']', |cursor| cursor.integer().map(|zero_point| zero_points.push(zero_point)))?;
    } else {
        scales.push(scale(&mut cursor)?);
        cursor.expect(b':')?;
        zero_points.push(cursor.integer()?);
    }
    cursor.expect(b',')?;
    let least = cursor.integer()?;
    cursor.expect(b':')?;
    let greatest = cursor.integer()?;
    cursor.expect(b',')?;
    let sign = if cursor.integer()? & 1 == 1 { 'i' } else { 'u' };
    let storage = DType::from_name(&format!("{sign}{bits}")).ok_or_else(|| cursor.fault("expected a storage type"))?;
    if scales.is_empty() || scales.len() != zero_points.len() {
        return Err(cursor.fault("expected a zero point for each scale"));
    }
    let is_narrowed = storage.integer_range() != Some((least.into(), greatest.into()));
    let storage_range = is_narrowed.then_some((least, greatest));
    Ok((storage, Quantization { scales: scales.into(), zero_points, granularity, storage_range }))
}

fn scale(cursor: &mut Cursor) -> Parsed<f64> {
    let scale = cursor.number().and_then(|number| float_value(number, DType::F64));
    scale.ok_or_else(|| cursor.fault("expected a scale"))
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
