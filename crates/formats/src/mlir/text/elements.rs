//! Tensor literals: dense, hexadecimal, sparse and resource. Long ones stay text until someone looks.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::cursor::{Cursor, Fault, Parsed, hex_value, unescape};
use super::dialect_attributes::{hex_string, mangled_tensor};
use super::parser::Parser;
use crate::mlir::raw_elements::{self, narrowed};
use tensorscope_core::model::{Attr, Name};
use tensorscope_core::tensor::small_float::SmallFloat;
use tensorscope_core::tensor::{Constant, DType, Dims, Tensor, alloc, bf16, f16};

/// A literal up to this long is decoded at once, so that damage to it is reported with its place.
const LONGEST_EAGER_LITERAL: usize = 512;
/// A resource begins with its alignment.
const RESOURCE_HEADER: usize = 4;

/// What a printer writes in place of the name of a resource that it leaves out.
const ELIDED: &str = "__elided__";

/// The hexadecimal blobs at the end of a chunk, which the constants above them refer to.
#[derive(Default)]
pub struct Resources {
    blobs: Arc<OnceLock<FxHashMap<Name, Bytes>>>,
    /// Where each is first named. That place stands for the blob, so that its users count as storing it once.
    first_uses: FxHashMap<Name, Bytes>,
}

impl Resources {
    pub fn provide(self, blobs: FxHashMap<Name, Bytes>) {
        self.blobs.get_or_init(|| blobs);
    }

    fn constant(&mut self, name: Name, place: Bytes, dtype: DType, shape: Dims) -> Constant {
        let place = if name == ELIDED { place } else { self.first_uses.entry(name.clone()).or_insert(place).clone() };
        let blobs = self.blobs.clone();
        Constant::lazy_at(&place, dtype, &shape.clone(), move || {
            let blob = blobs.get().and_then(|blobs| blobs.get(&name));
            let bytes = decode_hex(blob.with_context(|| format!("the file leaves out the data of {name}"))?)?;
            ensure!(bytes.len() >= RESOURCE_HEADER, "the data of {name} is cut short");
            raw_elements::dense(Bytes::from(bytes).slice(RESOURCE_HEADER..), dtype, &shape)
        })
    }
}

impl<'t> Parser<'t> {
    /// `<…> : type`, after the word `kind`, which began at `start`.
    pub fn elements(&mut self, kind: &str, start: usize) -> Parsed<Attr> {
        let mut body = self.cursor;
        body.bump();
        self.skip_literal()?;
        let after = self.cursor;
        self.cursor = body.until(after.last_end - 1);
        let dialect = if kind == "opaque" { self.cursor.opaque_dialect() } else { None };
        // Until 2019 the type came first, inside the brackets.
        let inner_type = if self.cursor.at_type() { self.value_type().ok() } else { None };
        self.cursor.eat(b',');
        let mut body = std::mem::replace(&mut self.cursor, after);
        let ty = match inner_type {
            Some(ty) => self.literal_type.insert(ty).clone(),
            None => (self.type_suffix(true)?.or(self.declared_type.take()))
                .ok_or_else(|| after.fault("expected `:` and the literal's type"))?,
        };
        match dialect {
            Some(b"tf") => {
                let hex = self.file.slice_ref(body.string()?);
                return Ok(mangled_tensor(hex, Some(&ty)).unwrap_or_else(|| self.opaque(start)));
            }
            Some(b"tfl") => return hex_string(&mut body),
            _ => {}
        }
        let (Some(dtype), Some(shape)) = (ty.dtype.filter(|dtype| !dtype.is_handle()), ty.shape.to_fixed()) else {
            return Ok(self.opaque(start));
        };
        let constant = match kind {
            "opaque" => {
                Ok(Constant::lazy(dtype, &shape, || Err(anyhow!("the file leaves out the data of this constant"))))
            }
            "dense_resource" => {
                let place = self.file.slice_ref(body.rest());
                Ok(self.resources.constant(body.key()?, place, dtype, shape))
            }
            "sparse" => {
                let text = self.file.slice_ref(body.rest());
                Ok(Constant::lazy(dtype, &shape.clone(), move || sparse(&text, dtype, &shape)))
            }
            _ => dense(self.file, body.rest(), dtype, shape),
        };
        constant.map(Attr::Tensor).map_err(|error| Fault { offset: start, message: error.to_string().into() })
    }

    /// Skips `<…>`. Megabytes of plain numbers need no look at each byte.
    fn skip_literal(&mut self) -> Parsed<()> {
        let inside = &self.cursor.rest()[1..];
        match memchr::memchr3(b'>', b'<', b'"', inside) {
            Some(length) if inside[length] == b'>' && memchr::memchr2(b'/', b'%', &inside[..length]).is_none() => {
                self.cursor.move_to(self.cursor.position + length + 2);
                Ok(())
            }
            _ => self.cursor.skip_group(),
        }
    }
}

impl<'t> Cursor<'t> {
    /// The `"dialect",` with which an opaque literal begins.
    fn opaque_dialect(&mut self) -> Option<&'t [u8]> {
        let dialect = self.string().ok()?;
        self.eat(b',').then_some(dialect)
    }
}

fn dense(file: &Bytes, text: &[u8], dtype: DType, shape: Dims) -> Result<Constant> {
    let is_hex = text.starts_with(b"\"") && dtype != DType::String;
    let is_splat = if is_hex {
        dtype != DType::Bool && text.trim_ascii_end().len() == "\"0x\"".len() + 2 * dtype.size()
    } else {
        !text.is_empty() && !text.starts_with(b"[")
    };
    if is_splat {
        let element = literal(Cursor::new(text, 0), dtype, &[])?;
        return Ok(if shape.is_empty() { element.into() } else { Constant::splat(element, &shape) });
    }
    if text.len() <= LONGEST_EAGER_LITERAL && !is_hex {
        return literal(Cursor::new(text, 0), dtype, &shape).map(Constant::from);
    }
    let text = file.slice_ref(text);
    Ok(Constant::lazy(dtype, &shape.clone(), move || literal(Cursor::new(&text, 0), dtype, &shape)))
}

/// A hexadecimal string, or elements in any nesting of square brackets.
fn literal(mut cursor: Cursor, dtype: DType, shape: &[usize]) -> Result<Tensor> {
    if cursor.peek() == b'"' && dtype != DType::String {
        let hex = cursor.string().map_err(|fault| anyhow!(fault.message))?;
        return raw_elements::dense(decode_hex(hex)?.into(), dtype, shape);
    }
    listed(cursor, dtype, Some(shape))
}

/// The elements that are written out, in `shape` or else as a vector.
fn listed(mut cursor: Cursor, dtype: DType, shape: Option<&[usize]>) -> Result<Tensor> {
    let part = match dtype {
        DType::C64 => DType::F32,
        DType::C128 => DType::F64,
        _ => dtype,
    };
    // Each element takes a byte of text at least, which bounds what a shape can claim.
    let expected = shape.map_or(Ok(0), alloc::element_count)?.min(cursor.rest().len());
    let mut bytes = Vec::with_capacity(expected * dtype.size());
    let mut strings = Vec::new();
    while !cursor.at_end() {
        if matches!(cursor.peek(), b'[' | b']' | b',' | b'(' | b')') {
            cursor.bump();
        } else if dtype == DType::String {
            let string = cursor.string().map_err(|fault| anyhow!(fault.message))?;
            strings.push(Bytes::from(unescape(string).into_owned()));
        } else {
            let token = cursor.number().or_else(|| cursor.word()).unwrap_or_default();
            let bits = element_bits(token, part)
                .with_context(|| format!("the literal holds {token:?}, which is no {part}"))?;
            bytes.extend_from_slice(&bits.to_le_bytes()[..part.size()]);
        }
    }
    let count = [if dtype == DType::String { strings.len() } else { bytes.len() / dtype.size() }];
    let shape = shape.unwrap_or(&count);
    ensure!(alloc::element_count(shape)? == count[0], "{} elements do not fit the shape {shape:?}", count[0]);
    match dtype {
        DType::String => Tensor::from_strings(shape, strings),
        _ => Tensor::from_bytes(dtype, shape, bytes.into()),
    }
}

/// An integer of up to 64 bits, signed or not; also `true` and `false`.
pub fn integer_value(token: &str) -> Option<i64> {
    let magnitude = token.strip_prefix(['-', '+']).unwrap_or(token);
    let value = match magnitude {
        "true" => 1,
        "false" => 0,
        _ => magnitude.strip_prefix("0x").map_or_else(|| magnitude.parse(), |hex| u64::from_str_radix(hex, 16)).ok()?,
    };
    Some(if token.starts_with('-') { (value as i64).wrapping_neg() } else { value as i64 })
}

/// A decimal, or in hexadecimal the bits of a float of type `dtype`.
pub fn float_value(token: &str, dtype: DType) -> Option<f64> {
    if !token.starts_with("0x") {
        return token.parse().ok();
    }
    let bytes = integer_value(token)?.to_le_bytes();
    Tensor::from_bytes(dtype, &[], Bytes::copy_from_slice(bytes.get(..dtype.size())?)).ok()?.item().ok()
}

/// The stored form of one real number or integer.
fn element_bits(token: &str, dtype: DType) -> Option<u64> {
    if !dtype.is_float() || token.starts_with("0x") {
        return integer_value(token).map(|value| narrowed(value as u64, dtype));
    }
    let value: f64 = token.parse().ok()?;
    Some(match dtype {
        DType::F64 => value.to_bits(),
        DType::F32 => (value as f32).to_bits().into(),
        DType::F16 => f16::from_f64(value).to_bits().into(),
        DType::BF16 => bf16::from_f64(value).to_bits().into(),
        _ => SmallFloat::of(dtype)?.encode(value).into(),
    })
}

pub fn decode_hex(text: &[u8]) -> Result<Vec<u8>> {
    let (pairs, odd) = text.strip_prefix(b"0x").context("the data does not begin with 0x")?.as_chunks::<2>();
    // Without an early exit the check is vectorized.
    let is_valid = pairs.as_flattened().iter().fold(true, |valid, digit| valid & digit.is_ascii_hexdigit());
    ensure!(is_valid && odd.is_empty(), "the data is not whole bytes in hexadecimal");
    alloc::collect(pairs.iter().map(|&[high, low]| hex_value(high) << 4 | hex_value(low)))
}

/// `indices, values`, either of which may be a single element for all.
fn sparse(text: &[u8], dtype: DType, shape: &[usize]) -> Result<Tensor> {
    let start = Cursor::new(text, 0);
    if start.at_end() {
        return Tensor::zeros(dtype, shape);
    }
    let mut cursor = start;
    let coordinates = match cursor.number() {
        Some(index) => vec![index.parse()?; shape.len()],
        None => {
            cursor.skip_group().map_err(|fault| anyhow!(fault.message))?;
            listed(start.until(cursor.last_end), DType::I64, None)?.sizes()?
        }
    };
    cursor.eat(b',');
    let offsets = raw_elements::sparse_offsets(&coordinates, shape)?;
    let is_single = !b"[\"".contains(&cursor.peek()) || dtype == DType::String && cursor.peek() == b'"';
    let values = literal(cursor, dtype, &[if is_single { 1 } else { offsets.len() }])?;
    raw_elements::sparse(&offsets, &values, shape)
}
