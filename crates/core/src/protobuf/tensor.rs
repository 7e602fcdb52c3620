//! `TensorProto` and `TensorShapeProto`, in each of their encodings.

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;

use super::messages::{Dim, TensorProto, TensorShapeProto};
use super::{data_type, text, wire};
use crate::tensor::{Complex32, Complex64, Constant, DType, Dims, Shape, Tensor, alloc};

/// Content up to this size is decoded at once, which takes less memory than remembering how to.
const LARGEST_EAGER: usize = 256;

pub fn shape(proto: &TensorShapeProto) -> Shape {
    if proto.unknown_rank { Shape::UNRANKED } else { Shape::from_signed(proto.dim.iter().map(|dim| dim.size)) }
}

/// The element type and the sizes of a tensor, which must all be known.
pub fn layout(dtype: i32, sizes: Option<&TensorShapeProto>) -> Result<(DType, Dims)> {
    let dtype = data_type::dtype(dtype).with_context(|| format!("the tensor's element type ({dtype}) is unknown"))?;
    let sizes = sizes.map_or(Shape::fixed(&[]), shape);
    Ok((dtype, sizes.to_fixed().with_context(|| format!("the tensor's shape [{sizes}] is not fully known"))?))
}

/// The tensor that `proto` holds. `source` is the text that it was parsed from, if any.
pub fn constant(proto: TensorProto, source: Option<&Bytes>) -> Result<Constant> {
    let (dtype, shape) = layout(proto.dtype, proto.tensor_shape.as_ref())?;
    let count = alloc::element_count(&shape)?;
    if dtype.is_handle() {
        let kind = proto.variant_val.first().map_or(dtype.name(), |variant| &variant.type_name);
        return Ok(unreadable(dtype, &shape, format!("a constant of type {kind:?} cannot be decoded")));
    }
    let sizes = shape.clone();
    if let (Some(source), &[.., start, end]) = (source, &proto.deferred[..]) {
        let literals = source.slice_ref(source.get(start as usize..end as usize).context("the content is lost")?);
        let length = count.saturating_mul(dtype.size());
        let decode = move || from_content(dtype, &sizes, text::undefer(&literals, length)?.into());
        return Ok(Constant::lazy(dtype, &shape, decode));
    }
    let content = proto.tensor_content.clone();
    if content.len() > LARGEST_EAGER && count.checked_mul(dtype.size()) == Some(content.len()) {
        return Ok(Constant::lazy(dtype, &shape, move || from_content(dtype, &sizes, content.clone())));
    }
    if !content.is_empty() {
        return Ok(from_content(dtype, &shape, content)?.into());
    }
    let listed = listed_values(dtype, proto)?;
    Ok(match listed.len() {
        length if length >= count => listed.flat_slice(0, &shape)?.into(),
        0 | 1 if count > 1 => Constant::splat(listed.extended_to(&[])?, &shape),
        _ => Constant::lazy(dtype, &shape, move || listed.extended_to(&sizes)),
    })
}

/// A constant of which only the type is known. Loading it fails with `reason`.
pub fn unreadable(dtype: DType, shape: &[usize], reason: String) -> Constant {
    Constant::lazy(dtype, shape, move || Err(anyhow!("{reason}")))
}

/// Elements as they lie in TensorFlow's memory. Strings are all their lengths, then all their bytes.
pub fn from_content(dtype: DType, shape: &[usize], content: Bytes) -> Result<Tensor> {
    if dtype == DType::String {
        let mut rest = &content[..];
        let lengths = take_lengths(&mut rest, alloc::element_count(shape)?)?;
        return split_strings(shape, &lengths, content.slice_ref(rest));
    }
    if dtype.is_integer() && dtype.bits() < 8 {
        return Tensor::from_bytes(DType::U8, shape, content)?.cast(dtype);
    }
    Tensor::from_bytes(dtype, shape, content)
}

pub fn take_lengths(bytes: &mut &[u8], count: usize) -> Result<Vec<u64>> {
    (0..count).map(|_| wire::take_varint(bytes).context("the lengths of the strings are cut off")).collect()
}

pub fn split_strings(shape: &[usize], lengths: &[u64], joined: Bytes) -> Result<Tensor> {
    let mut rest = &joined[..];
    let mut strings = alloc::with_capacity(lengths.len())?;
    for &length in lengths {
        strings.push(joined.slice_ref(wire::take(&mut rest, length).context("the strings are cut off")?));
    }
    ensure!(rest.is_empty(), "{} bytes follow the last string", rest.len());
    Tensor::from_strings(shape, strings)
}

/// The list of values for `dtype`, however short, as a vector.
fn listed_values(dtype: DType, proto: TensorProto) -> Result<Tensor> {
    fn pairs<T: Copy, C>(parts: &[T], join: fn(T, T) -> C) -> Vec<C> {
        parts.chunks_exact(2).map(|pair| join(pair[0], pair[1])).collect()
    }
    Ok(match dtype {
        DType::F32 => Tensor::vector(proto.float_val),
        DType::F64 => Tensor::vector(proto.double_val),
        DType::I64 => Tensor::vector(proto.int64_val),
        DType::U32 => Tensor::vector(proto.uint32_val),
        DType::U64 => Tensor::vector(proto.uint64_val),
        DType::C64 => Tensor::vector(pairs(&proto.scomplex_val, Complex32::new)),
        DType::C128 => Tensor::vector(pairs(&proto.dcomplex_val, Complex64::new)),
        DType::Bool => Tensor::from_bools(&[proto.bool_val.len()], proto.bool_val)?,
        DType::String => Tensor::from_strings(&[proto.string_val.len()], proto.string_val)?,
        DType::F16 | DType::BF16 => Tensor::vector(proto.half_val).cast(DType::U16)?.reinterpreted(dtype)?,
        _ if dtype.is_small_float() => Tensor::from_bytes(dtype, &[proto.float8_val.len()], proto.float8_val)?,
        _ if dtype.is_integer() => Tensor::vector(proto.int_val).cast(dtype)?,
        _ => bail!("a tensor of {dtype} cannot be decoded"),
    })
}

/// The message that TensorFlow's `SerializeTensor` makes.
pub fn to_proto(tensor: &Tensor) -> Result<TensorProto> {
    let dim = tensor.shape().iter().map(|&size| Dim { size: size as i64 }).collect();
    let mut proto = TensorProto {
        dtype: data_type::number_of(tensor.dtype()).with_context(|| format!("TensorFlow has no {}", tensor.dtype()))?,
        tensor_shape: Some(TensorShapeProto { dim, unknown_rank: false }),
        ..TensorProto::default()
    };
    match tensor.dtype() {
        DType::String => proto.string_val = tensor.strings()?.to_vec(),
        _ => proto.tensor_content = tensor.bytes()?.clone(),
    }
    Ok(proto)
}
