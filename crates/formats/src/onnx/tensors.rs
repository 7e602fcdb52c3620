//! Tensors as constants that stay in the file, or in the file beside it, until someone looks.

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use prost::Message;
use tensorscope_core::model::Name;
use tensorscope_core::protobuf::onnx::{SparseTensorProto, TensorLists, TensorProto};
use tensorscope_core::protobuf::tensor::unreadable;
use tensorscope_core::tensor::{Constant, DType, Dims, Rearrange, Shape, Tensor, alloc};

use super::{Reader, types};

/// The `data_location` of a tensor whose bytes lie in another file.
pub const EXTERNAL: i32 = 1;

impl Reader<'_> {
    /// A tensor's name, and its elements unless its type or shape means nothing.
    pub(super) fn tensor(&mut self, message: &Bytes) -> (Name, Result<Constant>) {
        let (proto, is_whole) = self.decode::<TensorProto>(message, "a tensor");
        let constant = layout(&proto).map(|(dtype, shape)| {
            if is_whole {
                self.constant(message, &proto, dtype, shape)
            } else {
                unreadable(dtype, &shape, "the tensor is damaged or cut off".to_owned())
            }
        });
        (proto.name().into(), constant)
    }

    fn constant(&mut self, message: &Bytes, proto: &TensorProto, dtype: DType, shape: Dims) -> Constant {
        let mut raw = proto.raw_data.clone().filter(|raw| !raw.is_empty());
        if proto.data_location() == EXTERNAL {
            match self.external(proto, stored_size(dtype, &shape)) {
                Ok(bytes) => raw = Some(bytes),
                Err(error) => {
                    self.warn(format!("{error:#}"));
                    return unreadable(dtype, &shape, format!("{error:#}. The tensor can be fed instead"));
                }
            }
        }
        let sizes = shape.clone();
        let Some(raw) = raw else {
            let lists = message.clone();
            let decode = move || from_lists(dtype, &sizes, TensorLists::decode(lists.clone())?);
            return Constant::lazy_at(message, dtype, &shape, decode);
        };
        let needed = stored_size(dtype, &shape);
        if raw.len() != needed {
            self.warn(format!("the tensor {:?} takes {needed} bytes, but has {}", proto.name(), raw.len()));
        }
        Constant::lazy_at(&raw.clone(), dtype, &shape, move || from_raw(dtype, &sizes, raw.clone()))
    }

    fn external(&self, proto: &TensorProto, size: usize) -> Result<Bytes> {
        let entry = |key: &str| {
            let entry = proto.external_data.iter().rfind(|entry| entry.key() == key)?;
            Some(String::from_utf8_lossy(entry.value()))
        };
        let number = |key: &str, default: usize| match entry(key) {
            Some(text) => text.parse().with_context(|| format!("the {key} {text:?} of external data is no number")),
            None => Ok(default),
        };
        let name = entry("location").context("a tensor is external, but names no file")?;
        let file = self.container.read_named(&name);
        let file = file.with_context(|| format!("the external file {name:?} cannot be read"))?;
        let start = number("offset", 0)?;
        // Some writers give the length 0 for one that follows from the shape.
        let length = Some(number("length", 0)?).filter(|&length| length > 0).unwrap_or(size);
        let end = start.saturating_add(length);
        ensure!(end <= file.len(), "the external file {name:?} is cut off after {} bytes", file.len());
        Ok(file.slice(start..end))
    }

    pub(super) fn sparse_tensor(&mut self, proto: &SparseTensorProto) -> (Name, Result<Constant>) {
        let (name, values) = self.tensor(&proto.values.clone().unwrap_or_default());
        let (_, indices) = self.tensor(&proto.indices.clone().unwrap_or_default());
        let constant = values.and_then(|values| {
            let indices = indices?;
            let shape = fixed_shape(&proto.dims)?;
            let dtype = values.dtype();
            Ok(Constant::lazy(dtype, &shape.clone(), move || densify(&values.read()?, &indices.read()?, &shape)))
        });
        (name, constant)
    }
}

fn fixed_shape(dims: &[i64]) -> Result<Dims> {
    let shape = Shape::from_signed(dims.iter().copied()).to_fixed().context("a size of the tensor is negative")?;
    alloc::element_count(&shape)?;
    Ok(shape)
}

fn layout(proto: &TensorProto) -> Result<(DType, Dims)> {
    let number = proto.data_type();
    let dtype = types::dtype(number.into()).with_context(|| format!("the element type {number} is unknown"))?;
    Ok((dtype, fixed_shape(&proto.dims)?))
}

/// Whether several elements share a byte.
pub fn is_packed(dtype: DType) -> bool {
    (2..8).contains(&dtype.bits())
}

fn stored_size(dtype: DType, shape: &[usize]) -> usize {
    let count: usize = shape.iter().product();
    if is_packed(dtype) { count.saturating_mul(dtype.bits()).div_ceil(8) } else { count.saturating_mul(dtype.size()) }
}

fn from_raw(dtype: DType, shape: &[usize], raw: Bytes) -> Result<Tensor> {
    if !is_packed(dtype) {
        return Tensor::in_place(dtype, shape, raw);
    }
    if dtype.is_integer() {
        return Tensor::from_packed(dtype, shape, raw);
    }
    let needed = stored_size(dtype, shape);
    ensure!(raw.len() == needed, "{dtype}{shape:?} takes {needed} bytes, but there are {}", raw.len());
    let bits = dtype.bits();
    let elements = (0..shape.iter().product()).map(|index: usize| {
        let first = index * bits / 8;
        let pair = u16::from_le_bytes([raw[first], raw.get(first + 1).copied().unwrap_or(0)]);
        (pair >> (index * bits % 8)) as u8 & ((1 << bits) - 1)
    });
    Tensor::from_bytes(dtype, shape, alloc::collect(elements)?.into())
}

fn from_lists(dtype: DType, shape: &[usize], lists: TensorLists) -> Result<Tensor> {
    // Each list holds the stored bits in a type that may be wider.
    let bits = match dtype {
        DType::String => return Tensor::from_strings(shape, lists.string_data),
        DType::F32 | DType::C64 => Tensor::vector(lists.float_data),
        DType::F64 | DType::C128 => Tensor::vector(lists.double_data),
        DType::I64 => Tensor::vector(lists.int64_data),
        DType::U32 | DType::U64 => Tensor::vector(lists.uint64_data).cast(dtype)?,
        DType::I32 => Tensor::vector(lists.int32_data),
        _ if dtype.size() == 2 => Tensor::vector(lists.int32_data).cast(DType::U16)?,
        _ => Tensor::vector(lists.int32_data).cast(DType::U8)?,
    };
    let bytes = bits.bytes()?.clone();
    // Floats of six bits are packed only as raw bytes.
    if dtype.bits() == 6 { Tensor::from_bytes(dtype, shape, bytes) } else { from_raw(dtype, shape, bytes) }
}

/// `indices` holds a flat position for each value, or a row of coordinates.
fn densify(values: &Tensor, indices: &Tensor, shape: &[usize]) -> Result<Tensor> {
    struct Spread {
        positions: Vec<usize>,
        count: usize,
    }
    impl Rearrange for Spread {
        fn run<T: Clone + Default>(&self, inputs: &[&[T]]) -> Result<Vec<T>> {
            let mut elements = alloc::filled(&[self.count], T::default())?;
            for (&position, value) in self.positions.iter().zip(inputs[0]) {
                elements[position] = value.clone();
            }
            Ok(elements)
        }
    }
    let count = alloc::element_count(shape)?;
    let sizes = match *indices.shape() {
        [listed] if listed == values.len() => &[count][..],
        [listed, rank] if listed == values.len() && rank == shape.len() && rank > 0 => shape,
        _ => bail!("the indices {} do not suit the sparse values {}", indices.summary(), values.summary()),
    };
    let mut positions = Vec::new();
    for index in indices.sizes()?.chunks(sizes.len()) {
        ensure!(index.iter().zip(sizes).all(|(at, size)| at < size), "the index {index:?} lies outside {sizes:?}");
        positions.push(index.iter().zip(sizes).fold(0, |position, (at, size)| position * size + at));
    }
    Tensor::rearrange(&[values], shape, &Spread { positions, count })
}
