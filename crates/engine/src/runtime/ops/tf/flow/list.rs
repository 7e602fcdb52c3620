//! The list of tensors behind TensorList and TensorArray operators.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::runtime::objects::join;
use tensorscope_core::tensor::{DType, Object, Shape, Tensor, alloc};
use tensorscope_kernels::array;

/// A loop makes a new list for each element that it sets. Copies share all chunks but the one that changed.
const CHUNK: usize = 128;

#[derive(Clone)]
pub struct List {
    pub dtype: DType,
    pub element_shape: Shape,
    pub most_elements: Option<usize>,
    chunks: Vec<Arc<Vec<Option<Tensor>>>>,
    len: usize,
    bytes: usize,
}

impl Object for List {
    fn describe(&self) -> String {
        format!("list of {} × {}[{}]", self.len, self.dtype, self.element_shape)
    }
}

impl List {
    /// `len` elements that have no value yet.
    pub fn new(dtype: DType, element_shape: Shape, len: usize) -> Result<List> {
        let mut list = List { dtype, element_shape, most_elements: None, chunks: Vec::new(), len: 0, bytes: 0 };
        list.resize(len)?;
        Ok(list)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn resize(&mut self, len: usize) -> Result<()> {
        alloc::check(len, size_of::<Option<Tensor>>())?;
        for index in len..self.len {
            self.replace(index, None);
        }
        if len.div_ceil(CHUNK) != self.chunks.len() {
            self.chunks.resize(len.div_ceil(CHUNK), Arc::new(vec![None; CHUNK]));
        }
        self.len = len;
        Ok(())
    }

    fn replace(&mut self, index: usize, element: Option<Tensor>) {
        let size = |element: &Option<Tensor>| element.as_ref().map_or(0, Tensor::memory_size);
        let slot = &mut Arc::make_mut(&mut self.chunks[index / CHUNK])[index % CHUNK];
        self.bytes = self.bytes + size(&element) - size(slot);
        *slot = element;
    }

    pub fn index(&self, index: i64) -> Result<usize> {
        let valid = usize::try_from(index).ok().filter(|&index| index < self.len);
        valid.with_context(|| format!("the index {index} lies outside a list of {} elements", self.len))
    }

    /// The element at a valid index, if it has been set.
    pub fn element(&self, index: usize) -> Option<&Tensor> {
        self.chunks[index / CHUNK][index % CHUNK].as_ref()
    }

    /// Sets an element. With `grow`, an index beyond the end lengthens the list.
    pub fn set(&mut self, index: i64, element: Tensor, grow: bool) -> Result<()> {
        ensure!(element.dtype() == self.dtype, "the list holds {}, not {}", self.dtype, element.dtype());
        ensure!(
            self.element_shape.accepts(element.shape()),
            "the list's elements are [{}], not {:?}",
            self.element_shape,
            element.shape()
        );
        alloc::check(self.bytes + element.memory_size(), 1)?;
        if grow && index >= self.len as i64 {
            self.resize(index as usize + 1)?;
        }
        self.replace(self.index(index)?, Some(element));
        Ok(())
    }

    /// Sets the slices of `tensor` along its first axis at `indices`.
    pub fn scatter(&mut self, indices: &[i64], tensor: &Tensor, grow: bool) -> Result<()> {
        let rows = array::unstack(tensor, 0)?;
        ensure!(rows.len() == indices.len(), "there are {} indices for {} elements", indices.len(), rows.len());
        for (&index, row) in indices.iter().zip(rows) {
            self.set(index, row, grow)?;
        }
        Ok(())
    }

    /// The one shape of the elements at `indices`, from the list, from `hint`, and from those that are set.
    fn common_shape(&self, hint: &Shape, indices: impl Iterator<Item = usize>) -> Result<Vec<usize>> {
        let set = indices.filter_map(|index| self.element(index)).map(|element| Shape::fixed(element.shape()));
        let mut known = self.element_shape.clone();
        for shape in set.chain([hint.clone()]) {
            known =
                known.merge(&shape).with_context(|| format!("the elements' shapes differ: [{known}] and [{shape}]"))?;
        }
        let sizes = known
            .to_fixed()
            .with_context(|| format!("no element is set, and their shape is only known as [{known}]"))?;
        Ok(sizes.to_vec())
    }

    /// The element at a valid index; zeros if it was never set.
    pub fn get(&self, index: usize, hint: &Shape) -> Result<Tensor> {
        if let Some(element) = self.element(index) {
            return Ok(element.clone());
        }
        // The other elements are asked only if the list's own shape does not settle it.
        let shape = self.common_shape(hint, 0..0).or_else(|_| self.common_shape(hint, 0..self.len))?;
        Tensor::zeros(self.dtype, &shape)
    }

    /// The elements at valid `indices`, along a new first axis.
    pub fn stack(&self, indices: &[usize], hint: &Shape) -> Result<Tensor> {
        let element_shape = self.common_shape(hint, indices.iter().copied())?;
        let shape = [&[indices.len()], &element_shape[..]].concat();
        let zeros = Tensor::zeros(self.dtype, &element_shape)?;
        let parts: Vec<Tensor> = indices.iter().map(|&index| self.element(index).unwrap_or(&zeros).clone()).collect();
        join(self.dtype, &shape, &parts)
    }

    /// All elements joined along their first axis, and the length of each.
    /// An unset element is zeros, as long as `hint`, the list or `leading_sizes` say.
    pub fn concat(&self, hint: &Shape, leading_sizes: &[usize]) -> Result<[Tensor; 2]> {
        let merged = self
            .element_shape
            .merge(hint)
            .with_context(|| format!("the list's elements are [{}], not [{hint}]", self.element_shape))?;
        ensure!(merged.rank() != Some(0), "scalars cannot be concatenated");
        let first_size = merged.dims().and_then(|dims| dims[0]);
        let rest = |dims: &[Option<usize>]| Shape::ranked(dims.iter().skip(1).copied());
        let mut row = merged.dims().map_or(Shape::UNRANKED, rest);
        let mut lengths = Vec::new();
        for element in (0..self.len).filter_map(|index| self.element(index)) {
            let (&length, sizes) = element.shape().split_first().context("scalars cannot be concatenated")?;
            row = row
                .merge(&Shape::fixed(sizes))
                .with_context(|| format!("the elements' rows differ: [{row}] and {sizes:?}"))?;
            lengths.push(length);
        }
        let row = row.to_fixed().with_context(|| format!("the shape of a row is only known as [{row}]"))?;
        let shared_length = lengths.first().copied().filter(|first| lengths.iter().all(|length| length == first));
        let mut parts = Vec::new();
        for index in 0..self.len {
            if let Some(element) = self.element(index) {
                parts.push(element.clone());
                continue;
            }
            let length = first_size.or(leading_sizes.get(index).copied()).or(shared_length);
            let length = length.with_context(|| format!("element {index} is not set, and its length is unknown"))?;
            parts.push(Tensor::zeros(self.dtype, &[&[length], &row[..]].concat())?);
        }
        let lengths: Vec<i64> = parts.iter().map(|part| part.shape()[0] as i64).collect();
        let total = lengths.iter().fold(0usize, |total, &length| total.saturating_add(length as usize));
        Ok([join(self.dtype, &[&[total], &row[..]].concat(), &parts)?, Tensor::vector(lengths)])
    }
}
