//! The tensor itself: immutable, row-major, and cheap to clone.

use std::fmt;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use bytemuck::Pod;
use bytes::Bytes;
use smallvec::SmallVec;

use super::packed::Packed;
use super::{DType, Element, Handle, alloc, with_storage};

pub type Dims = SmallVec<[usize; 5]>;

/// Equality is by type, shape and bits, so a NaN equals itself and `0.0` differs from `-0.0`.
#[derive(Clone, PartialEq)]
pub struct Tensor {
    dtype: DType,
    shape: Dims,
    data: Data,
}

#[derive(Clone)]
enum Data {
    /// Aligned for the storage type, unless empty.
    Plain(Bytes),
    Strings(Arc<Vec<Bytes>>),
    Handles(Arc<Vec<Handle>>),
    Packed(Arc<Packed>),
}

impl Data {
    /// The elements in their storage form, if they are numbers.
    fn bytes(&self) -> Result<Option<&Bytes>> {
        match self {
            Data::Plain(bytes) => Ok(Some(bytes)),
            Data::Packed(packed) => packed.unpacked().map(Some),
            Data::Strings(_) | Data::Handles(_) => Ok(None),
        }
    }
}

impl PartialEq for Data {
    fn eq(&self, other: &Data) -> bool {
        match (self, other) {
            (Data::Strings(own), Data::Strings(other)) => own == other,
            (Data::Handles(own), Data::Handles(other)) => own == other,
            _ => matches!((self.bytes(), other.bytes()), (Ok(Some(own)), Ok(Some(other))) if own == other),
        }
    }
}

/// Work that moves elements without reading them, and is therefore written once for all types.
pub trait Rearrange {
    /// `T::default()` is zero, the empty string or the empty handle.
    fn run<T: Clone + Default + Send + Sync>(&self, inputs: &[&[T]]) -> Result<Vec<T>>;
}

struct OwnedElements<T>(Vec<T>);

impl<T: Pod> AsRef<[u8]> for OwnedElements<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

fn share<T: Pod + Send>(elements: Vec<T>) -> Bytes {
    Bytes::from_owner(OwnedElements(elements))
}

fn view<T: Pod>(bytes: &[u8]) -> &[T] {
    if bytes.is_empty() { &[] } else { bytemuck::cast_slice(bytes) }
}

fn aligned<T: Pod + Send + Default>(bytes: Bytes) -> Result<Bytes> {
    if bytes.as_ptr().cast::<T>().is_aligned() {
        return Ok(bytes);
    }
    let mut elements = alloc::filled(&[bytes.len() / size_of::<T>()], T::default())?;
    bytemuck::cast_slice_mut(&mut elements).copy_from_slice(&bytes);
    Ok(share(elements))
}

impl Tensor {
    fn checked(dtype: DType, shape: &[usize], count: usize, data: Data) -> Result<Tensor> {
        let expected = alloc::element_count(shape)?;
        ensure!(count == expected, "the shape {shape:?} takes {expected} elements, but there are {count}");
        Ok(Tensor { dtype, shape: Dims::from_slice(shape), data })
    }

    pub fn new<T: Element>(shape: &[usize], elements: Vec<T>) -> Result<Tensor> {
        Self::checked(T::DTYPE, shape, elements.len(), Data::Plain(share(elements)))
    }

    pub fn scalar<T: Element>(element: T) -> Tensor {
        Tensor { dtype: T::DTYPE, shape: Dims::new(), data: Data::Plain(share(vec![element])) }
    }

    pub fn vector<T: Element>(elements: Vec<T>) -> Tensor {
        Tensor { dtype: T::DTYPE, shape: Dims::from_slice(&[elements.len()]), data: Data::Plain(share(elements)) }
    }

    pub fn from_bools(shape: &[usize], elements: Vec<bool>) -> Result<Tensor> {
        let stored: Vec<u8> = elements.into_iter().map(u8::from).collect();
        Self::checked(DType::Bool, shape, stored.len(), Data::Plain(stored.into()))
    }

    pub fn scalar_bool(element: bool) -> Tensor {
        Tensor { dtype: DType::Bool, ..Tensor::scalar(u8::from(element)) }
    }

    pub fn from_strings(shape: &[usize], elements: Vec<Bytes>) -> Result<Tensor> {
        Self::checked(DType::String, shape, elements.len(), Data::Strings(Arc::new(elements)))
    }

    pub fn scalar_string(element: impl Into<Bytes>) -> Tensor {
        Tensor { dtype: DType::String, shape: Dims::new(), data: Data::Strings(Arc::new(vec![element.into()])) }
    }

    /// A scalar of type `Resource` or `Variant`.
    pub fn scalar_handle(dtype: DType, handle: Handle) -> Tensor {
        debug_assert!(dtype.is_handle());
        Tensor { dtype, shape: Dims::new(), data: Data::Handles(Arc::new(vec![handle])) }
    }

    /// Takes little-endian elements in their storage form. The bytes are shared, and copied only if unaligned.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: Bytes) -> Result<Tensor> {
        let count = alloc::element_count(shape)?;
        ensure!(
            count.checked_mul(dtype.size()) == Some(bytes.len()),
            "{dtype}{shape:?} takes {} bytes, but there are {}",
            count as u128 * dtype.size() as u128,
            bytes.len()
        );
        let bytes = if dtype == DType::Bool && bytes.iter().any(|&byte| byte > 1) {
            bytes.iter().map(|&byte| byte.min(1)).collect()
        } else {
            with_storage!(dtype, T => aligned::<T>(bytes)?, _ => bail!("{dtype} elements have no fixed size"))
        };
        Self::checked(dtype, shape, count, Data::Plain(bytes))
    }

    /// As `from_bytes`, but many unaligned elements are copied only when they are first read. `flat_slice` keeps no copy.
    pub fn in_place(dtype: DType, shape: &[usize], bytes: Bytes) -> Result<Tensor> {
        const FEWEST_BYTES: usize = 1 << 16;
        let size = dtype.size();
        let is_unaligned = dtype.is_plain() && !bytes.as_ptr().addr().is_multiple_of(size);
        if !is_unaligned || bytes.len() < FEWEST_BYTES || !bytes.len().is_multiple_of(size) {
            return Self::from_bytes(dtype, shape, bytes);
        }
        Self::checked(dtype, shape, bytes.len() / size, Data::Packed(Arc::new(Packed::unaligned(dtype, bytes))))
    }

    /// Whether reading any element but through `flat_slice` copies all of them.
    pub fn is_copied_when_read(&self) -> bool {
        matches!(self.data, Data::Packed(_))
    }

    /// Takes integers of 2 or 4 bits that fill each byte from its low end. They are unpacked when they are first read.
    pub fn from_packed(dtype: DType, shape: &[usize], bytes: Bytes) -> Result<Tensor> {
        let count = alloc::element_count(shape)?;
        Self::checked(dtype, shape, count, Data::Packed(Arc::new(Packed::new(dtype, count, bytes)?)))
    }

    /// Zeros, `false`, empty strings or empty handles.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let data = with_storage!(dtype, T => Data::Plain(share(alloc::filled(shape, T::default())?)), _ => {
            match dtype {
                DType::String => Data::Strings(Arc::new(alloc::filled(shape, Bytes::new())?)),
                _ => Data::Handles(Arc::new(alloc::filled(shape, Handle::default())?)),
            }
        });
        Ok(Tensor { dtype, shape: Dims::from_slice(shape), data })
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The shape as an array, or an error that names the rank needed.
    pub fn dims<const RANK: usize>(&self) -> Result<[usize; RANK]> {
        self.shape().try_into().ok().with_context(|| format!("expected rank {RANK}, got {}", self.summary()))
    }

    /// Type and shape for messages: `f32[2, 3]`.
    pub fn summary(&self) -> String {
        format!("{}{:?}", self.dtype, self.shape())
    }

    /// Bytes held, with the contents of strings.
    pub fn memory_size(&self) -> usize {
        let contents = match &self.data {
            Data::Packed(packed) => return packed.bytes().len(),
            Data::Strings(strings) => strings.iter().map(Bytes::len).sum(),
            _ => 0,
        };
        self.len() * self.dtype.size() + contents
    }

    /// Whether both begin with the same elements in memory, as a tensor and its reshaped form do.
    pub fn shares_elements(&self, other: &Tensor) -> bool {
        self.address() == other.address()
    }

    /// Where the elements lie in memory.
    pub fn address(&self) -> usize {
        match &self.data {
            Data::Plain(bytes) => bytes.as_ptr().addr(),
            Data::Packed(packed) => packed.bytes().as_ptr().addr(),
            Data::Strings(strings) => Arc::as_ptr(strings).addr(),
            Data::Handles(handles) => Arc::as_ptr(handles).addr(),
        }
    }

    /// The stored elements, unconverted. `T` must be the storage type: `u8` for booleans, `i8` for `i4`.
    pub fn elements<T: Element>(&self) -> Result<&[T]> {
        match self.data.bytes()? {
            Some(bytes) if self.dtype.storage() == T::DTYPE => Ok(view(bytes)),
            _ => bail!("expected {} elements, got {}", T::DTYPE, self.summary()),
        }
    }

    pub fn bytes(&self) -> Result<&Bytes> {
        self.data.bytes()?.with_context(|| format!("expected numbers, got {}", self.summary()))
    }

    /// What `from_packed` was given, for a kernel that can read it as it is.
    pub fn packed_bytes(&self) -> Option<&Bytes> {
        match &self.data {
            Data::Packed(packed) if self.dtype.bits() < 8 => Some(packed.bytes()),
            _ => None,
        }
    }

    pub fn strings(&self) -> Result<&[Bytes]> {
        match &self.data {
            Data::Strings(strings) => Ok(strings),
            _ => bail!("expected strings, got {}", self.summary()),
        }
    }

    pub fn handles(&self) -> Result<&[Handle]> {
        match &self.data {
            Data::Handles(handles) => Ok(handles),
            _ => bail!("expected a resource or variant, got {}", self.summary()),
        }
    }

    /// The same elements under another shape, with no copy.
    pub fn reshaped(&self, shape: &[usize]) -> Result<Tensor> {
        Self::checked(self.dtype, shape, self.len(), self.data.clone())
    }

    /// The same stored bits as another type of the same size, such as `u8` as `bool`.
    pub fn reinterpreted(&self, dtype: DType) -> Result<Tensor> {
        Self::from_bytes(dtype, &self.shape, self.bytes()?.clone())
    }

    /// The run of elements that begins at the flat index `start`, under `shape`. Numbers are not copied,
    /// unless they are packed or unaligned.
    pub fn flat_slice(&self, start: usize, shape: &[usize]) -> Result<Tensor> {
        let count = alloc::element_count(shape)?;
        let end = start.saturating_add(count);
        ensure!(end <= self.len(), "elements {start}..{end} lie outside {}", self.summary());
        let data = match &self.data {
            Data::Plain(bytes) => Data::Plain(bytes.slice(start * self.dtype.size()..end * self.dtype.size())),
            Data::Packed(packed) => Data::Plain(packed.unpack(start..end)?),
            Data::Strings(strings) => Data::Strings(Arc::new(strings[start..end].to_vec())),
            Data::Handles(handles) => Data::Handles(Arc::new(handles[start..end].to_vec())),
        };
        Self::checked(self.dtype, shape, count, data)
    }

    /// Builds a tensor of `shape` from the elements of `inputs`, which must all have one type.
    pub fn rearrange(inputs: &[&Tensor], shape: &[usize], work: &impl Rearrange) -> Result<Tensor> {
        fn plain<T: Pod + Default + Send + Sync>(inputs: &[&Tensor], work: &impl Rearrange) -> Result<(usize, Data)> {
            let slices = inputs.iter().map(|input| Ok(view(input.bytes()?))).collect::<Result<Vec<&[T]>>>()?;
            let elements = work.run(&slices)?;
            Ok((elements.len(), Data::Plain(share(elements))))
        }

        let dtype = inputs.first().context("there are no inputs")?.dtype;
        if let Some(other) = inputs.iter().find(|input| input.dtype != dtype) {
            bail!("the inputs mix {dtype} and {}", other.dtype);
        }
        alloc::check(alloc::element_count(shape)?, dtype.size())?;
        let (count, data) = match (dtype, dtype.size()) {
            (DType::String, _) => {
                let strings = work.run(&inputs.iter().map(|input| input.strings()).collect::<Result<Vec<_>>>()?)?;
                (strings.len(), Data::Strings(Arc::new(strings)))
            }
            (DType::Resource | DType::Variant, _) => {
                let handles = work.run(&inputs.iter().map(|input| input.handles()).collect::<Result<Vec<_>>>()?)?;
                (handles.len(), Data::Handles(Arc::new(handles)))
            }
            (DType::C64, _) => plain::<[u32; 2]>(inputs, work)?,
            (_, 1) => plain::<u8>(inputs, work)?,
            (_, 2) => plain::<u16>(inputs, work)?,
            (_, 4) => plain::<u32>(inputs, work)?,
            (_, 8) => plain::<u64>(inputs, work)?,
            _ => plain::<[u64; 2]>(inputs, work)?,
        };
        Self::checked(dtype, shape, count, data)
    }

    /// Fills `shape` with this tensor's elements, the last of them repeated; with zeros if there are none.
    pub fn extended_to(&self, shape: &[usize]) -> Result<Tensor> {
        struct Extend(usize);
        impl Rearrange for Extend {
            fn run<T: Clone + Default>(&self, inputs: &[&[T]]) -> Result<Vec<T>> {
                let mut elements = alloc::with_capacity(self.0)?;
                elements.extend_from_slice(inputs[0]);
                elements.resize(self.0, inputs[0].last().cloned().unwrap_or_default());
                Ok(elements)
            }
        }
        let count = alloc::element_count(shape)?;
        ensure!(self.len() <= count, "{} elements do not fit the shape {shape:?}", self.len());
        Self::rearrange(&[self], shape, &Extend(count))
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let head = self.flat_slice(0, &[self.len().min(64)]).map_err(|_| fmt::Error)?;
        write!(f, "{} {}", self.summary(), super::json::values_to_string(&head))
    }
}
