//! The builtin attributes. VHLO encodes its numbers, lists and tensors in the same way.

use anyhow::anyhow;
use bytes::Bytes;

use super::affine;
use super::decoder::Decoder;
use super::input::Input;
use crate::damage::Read;
use crate::mlir::builder::dictionary;
use crate::mlir::extent::Extent;
use crate::mlir::{raw_elements, text};
use tensorscope_core::model::{Attr, Name};
use tensorscope_core::tensor::{Constant, DType, Dims, Tensor, ValueType, alloc};

// The codes of the builtin attributes. Those of locations are in their own file.
const ARRAY: u64 = 0;
const DICTIONARY: u64 = 1;
const STRING: u64 = 2;
const TYPED_STRING: u64 = 3;
const SYMBOL: u64 = 4;
const NESTED_SYMBOL: u64 = 5;
const TYPE: u64 = 6;
const UNIT: u64 = 7;
const INTEGER: u64 = 8;
const FLOAT: u64 = 9;
const DENSE_RESOURCE: u64 = 16;
const DENSE_ARRAY: u64 = 17;
const DENSE_ELEMENTS: u64 = 18;
const DENSE_STRINGS: u64 = 19;
const SPARSE_ELEMENTS: u64 = 20;
const DISTINCT: u64 = 21;
const AFFINE_MAP: u64 = 23;
const INTEGER_SET: u64 = 24;
const STRIDED_LAYOUT: u64 = 25;

impl<'a> Decoder<'a> {
    /// `None` for an attribute that has no form of ours.
    pub fn builtin_attribute(&mut self, input: &mut Input<'a>) -> Read<Option<Attr>> {
        Ok(Some(match input.number()? {
            ARRAY => self.array(input)?,
            DICTIONARY => self.dictionary(input)?,
            STRING => self.string(input)?,
            TYPED_STRING => {
                let string = self.string(input)?;
                self.type_index(input)?;
                string
            }
            SYMBOL => Attr::function(self.name(input)?),
            NESTED_SYMBOL => {
                let mut path = self.name(input)?.to_string();
                for part in input.list(|input| self.attribute(input))? {
                    let part = part.as_function().ok_or_else(|| input.damage("a symbol's part is no symbol"))?;
                    path.extend(["::", &part.name]);
                }
                Attr::function(path)
            }
            TYPE => self.type_attribute(input)?,
            UNIT => Attr::Unit,
            INTEGER | FLOAT => return self.number(input),
            DENSE_RESOURCE => return self.resource(input),
            DENSE_ARRAY => return self.dense_array(input),
            DENSE_ELEMENTS => return self.dense_elements(input),
            DENSE_STRINGS => return self.dense_strings(input),
            SPARSE_ELEMENTS => return self.sparse_elements(input),
            DISTINCT => self.attribute(input)?,
            AFFINE_MAP => Attr::Opaque(affine::map(input)?.into()),
            INTEGER_SET => Attr::Opaque(affine::set(input)?.into()),
            STRIDED_LAYOUT => Attr::Opaque(affine::strided_layout(input)?.into()),
            _ => return Ok(None),
        }))
    }

    pub fn array(&mut self, input: &mut Input) -> Read<Attr> {
        Ok(Attr::List(input.list(|input| self.attribute(input))?.into()))
    }

    pub fn dictionary(&mut self, input: &mut Input) -> Read<Attr> {
        input.list(|input| Ok((self.name(input)?, self.attribute(input)?))).map(dictionary)
    }

    pub fn string(&mut self, input: &mut Input) -> Read<Attr> {
        let bytes = self.tables.string(input)?;
        self.spend(Extent::of_text(bytes.len()), *input)?;
        Ok(text::demangled(bytes).unwrap_or_else(|| Attr::String(self.tables.file.slice_ref(bytes))))
    }

    /// The text of the string attribute whose index comes next.
    pub fn name(&mut self, input: &mut Input) -> Read<Name> {
        let attr = self.attribute(input)?;
        let bytes = attr.as_bytes().ok_or_else(|| input.damage("a name is no string"))?;
        Ok(String::from_utf8_lossy(bytes).into())
    }

    pub fn type_attribute(&mut self, input: &mut Input) -> Read<Attr> {
        let spelling = self.spelling(input)?;
        Ok(text::attribute(&Bytes::copy_from_slice(spelling.as_bytes())).unwrap_or(Attr::Opaque(spelling)))
    }

    /// A type, and the bits of an integer or a float of that type.
    pub fn number(&mut self, input: &mut Input) -> Read<Option<Attr>> {
        let ty = self.value_type(input)?;
        let Some(width) = bit_width(&ty).filter(|&width| width <= 64) else { return Ok(None) };
        let bits = if width <= 8 { input.byte()?.into() } else { input.signed()? as u64 };
        Ok(match ty.dtype {
            Some(DType::Bool) => Some(Attr::Bool(bits != 0)),
            Some(DType::F64) => Some(Attr::Double(f64::from_bits(bits))),
            Some(dtype) if dtype.is_float() => {
                let scalar =
                    Tensor::from_bytes(dtype, &[], Bytes::copy_from_slice(&bits.to_le_bytes()[..dtype.size()]));
                scalar.and_then(|scalar| scalar.item()).ok().map(Attr::Float)
            }
            Some(dtype) => Some(Attr::Int(raw_elements::narrowed(bits, dtype) as i64)),
            None if ty.spelling.as_ref().is_some_and(|spelling| spelling.starts_with('u')) => {
                Some(Attr::Int(bits as i64))
            }
            None => Some(Attr::Int((bits << (64 - width)) as i64 >> (64 - width))),
        })
    }

    /// The element type and the shape of the type whose index comes next, if a tensor can have them.
    fn layout(&mut self, input: &mut Input) -> Read<Option<(DType, Dims)>> {
        let ty = self.value_type(input)?;
        let shape = ty.shape.to_fixed().filter(|shape| alloc::element_count(shape).is_ok());
        Ok(ty.dtype.filter(|dtype| !dtype.is_handle()).zip(shape))
    }

    pub fn dense_elements(&mut self, input: &mut Input<'a>) -> Read<Option<Attr>> {
        let Some((dtype, shape)) = self.layout(input)? else { return Ok(None) };
        let blob = input.blob()?;
        let bytes = self.tables.file.slice_ref(blob.rest());
        let count: usize = shape.iter().product();
        let is_splat = match (dtype, &bytes[..]) {
            // Up to eight booleans are packed into one byte too, so a splat has all of its bits alike.
            (DType::Bool, &[byte]) => count > 8 || byte == 0 || byte == 0xff,
            _ => bytes.len() == dtype.size(),
        };
        if is_splat {
            let element = raw_elements::dense(bytes, dtype, &[]).map_err(|error| blob.damage(error.to_string()))?;
            let constant = if shape.is_empty() { element.into() } else { Constant::splat(element, &shape) };
            return Ok(Some(Attr::Tensor(constant)));
        }
        let is_packed = dtype == DType::Bool && bytes.len() == count.div_ceil(8);
        if !is_packed && count.checked_mul(dtype.size()) != Some(bytes.len()) {
            return Err(blob.damage(format!("{} bytes do not fit {dtype}{shape:?}", bytes.len())));
        }
        Ok(Some(stored_tensor(bytes, dtype, shape)))
    }

    fn resource(&mut self, input: &mut Input) -> Read<Option<Attr>> {
        let Some((dtype, shape)) = self.layout(input)? else { return Ok(None) };
        let (name, bytes) = self.tables.resources[input.index(self.tables.resources.len(), "resource")?];
        if let Some(bytes) = bytes {
            return Ok(Some(stored_tensor(self.tables.file.slice_ref(bytes), dtype, shape)));
        }
        let name = self.tables.file.slice_ref(name);
        Ok(Some(Attr::Tensor(Constant::lazy(dtype, &shape, move || {
            Err(anyhow!("the file leaves out the data of {}", name.escape_ascii()))
        }))))
    }

    /// `array<i64: 1, 2>`, which is a list of settings rather than a tensor.
    fn dense_array(&mut self, input: &mut Input) -> Read<Option<Attr>> {
        let Some(dtype) = self.value_type(input)?.dtype else { return Ok(None) };
        let count = input.count()?;
        let blob = input.blob()?;
        let items = Tensor::from_bytes(dtype, &[count], self.tables.file.slice_ref(blob.rest())).and_then(|tensor| {
            Ok(match dtype {
                DType::Bool => tensor.elements::<u8>()?.iter().map(|&flag| Attr::Bool(flag != 0)).collect(),
                DType::F64 => tensor.values()?.iter().copied().map(Attr::Double).collect(),
                _ if dtype.is_float() => tensor.values()?.iter().copied().map(Attr::Float).collect(),
                _ => tensor.values()?.iter().copied().map(Attr::Int).collect(),
            })
        });
        Ok(Some(Attr::List(items.map_err(|error| blob.damage(error.to_string()))?)))
    }

    fn dense_strings(&mut self, input: &mut Input) -> Read<Option<Attr>> {
        let Some(shape) = self.value_type(input)?.shape.to_fixed() else { return Ok(None) };
        let is_splat = input.number()? != 0;
        let mut strings = Vec::new();
        while !input.is_empty() {
            strings.push(self.tables.file.slice_ref(self.tables.string(input)?));
        }
        let tensor = Tensor::from_strings(if is_splat { &[] } else { &shape }, strings);
        let tensor = tensor.map_err(|error| input.damage(error.to_string()))?;
        Ok(Some(Attr::Tensor(if tensor.shape() == &shape[..] {
            tensor.into()
        } else {
            Constant::splat(tensor, &shape)
        })))
    }

    fn sparse_elements(&mut self, input: &mut Input) -> Read<Option<Attr>> {
        let Some((dtype, shape)) = self.layout(input)? else { return Ok(None) };
        let Attr::Tensor(indices) = self.attribute(input)? else { return Ok(None) };
        let Attr::Tensor(values) = self.attribute(input)? else { return Ok(None) };
        Ok(Some(Attr::Tensor(Constant::lazy(dtype, &shape.clone(), move || {
            let offsets = raw_elements::sparse_offsets(&indices.load()?.sizes()?, &shape)?;
            raw_elements::sparse(&offsets, &values.load()?, &shape)
        }))))
    }
}

fn stored_tensor(bytes: Bytes, dtype: DType, shape: Dims) -> Attr {
    let place = bytes.clone();
    Attr::Tensor(Constant::lazy_at(&place, dtype, &shape.clone(), move || {
        raw_elements::dense(bytes.clone(), dtype, &shape)
    }))
}

/// The width of a real number, or of an integer of any size such as `i3`.
fn bit_width(ty: &ValueType) -> Option<usize> {
    match ty.dtype {
        Some(dtype) if dtype.is_plain() && !dtype.is_complex() => Some(dtype.bits()),
        Some(_) => None,
        None => {
            let digits = ty.spelling.as_ref()?.trim_start_matches(['s', 'u']).strip_prefix('i')?;
            digits.parse().ok().filter(|&width| width > 0)
        }
    }
}
