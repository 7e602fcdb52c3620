//! Tensors that a checkpoint stores in parts, or of which a variable holds only a part.

use std::ops::Range;

use anyhow::{Context, Result, ensure};

use tensorscope_core::protobuf::messages::TensorSliceProto;
use tensorscope_core::tensor::{Constant, DType, Rearrange, Tensor, alloc};

/// A box within a tensor: a range along each dimension.
#[derive(Clone, PartialEq, Debug)]
pub struct Region(Vec<Range<usize>>);

impl Region {
    pub fn whole(shape: &[usize]) -> Region {
        Region(shape.iter().map(|&size| 0..size).collect())
    }

    /// From a start and a length for each dimension; no length stands for all of it.
    fn new(extents: Vec<(i64, Option<i64>)>, shape: &[usize]) -> Option<Region> {
        if extents.len() != shape.len() {
            return None;
        }
        let mut ranges = Vec::new();
        for ((start, length), &size) in extents.into_iter().zip(shape) {
            ranges.push(match length {
                Some(length) => {
                    let start = usize::try_from(start).ok()?;
                    start..start.checked_add(length.try_into().ok()?).filter(|&end| end <= size)?
                }
                None => 0..size,
            });
        }
        Some(Region(ranges))
    }

    pub fn of(slice: &TensorSliceProto, shape: &[usize]) -> Result<Region> {
        let extents = slice.extent.iter().map(|extent| (extent.start, extent.length)).collect();
        Region::new(extents, shape).with_context(|| format!("a stored part lies outside the shape {shape:?}"))
    }

    /// From text such as `10 4 0,5:-`: the whole shape, then `start,length` or `-` for each dimension.
    pub fn parse(text: &[u8], shape: &[usize]) -> Result<Region> {
        let text = String::from_utf8_lossy(text);
        let Some(extents) = text.split_whitespace().last() else { return Ok(Region::whole(shape)) };
        let extents: Option<Vec<_>> = extents.split(':').map(parse_extent).collect();
        let region = extents.and_then(|extents| Region::new(extents, shape));
        region.with_context(|| format!("{text:?} is no part of the shape {shape:?}"))
    }

    fn shape(&self) -> Vec<usize> {
        self.0.iter().map(Range::len).collect()
    }

    fn overlap(&self, other: &Region) -> Option<Region> {
        let ranges = self.0.iter().zip(&other.0).map(|(a, b)| a.start.max(b.start)..a.end.min(b.end));
        let ranges: Vec<_> = ranges.collect();
        if ranges.iter().any(Range::is_empty) { None } else { Some(Region(ranges)) }
    }

    /// Where, among the elements of this region, the one lies that `inner` has at `index`.
    fn locate(&self, inner: &Region, mut index: usize) -> usize {
        let mut offset = 0;
        let mut stride = 1;
        for (outer, inner) in self.0.iter().zip(&inner.0).rev() {
            offset += (inner.start + index % inner.len() - outer.start) * stride;
            index /= inner.len();
            stride *= outer.len();
        }
        offset
    }
}

fn parse_extent(text: &str) -> Option<(i64, Option<i64>)> {
    if text == "-" {
        return Some((0, None));
    }
    let (start, length) = text.split_once(',')?;
    Some((start.parse().ok()?, Some(length.parse().ok()?)))
}

/// The index's key for one part of the tensor `name`, in an encoding that keeps the order of numbers.
pub fn key(name: &[u8], slice: &TensorSliceProto) -> Vec<u8> {
    let mut key = vec![0];
    for &byte in name {
        key.push(byte);
        // These two bytes are escaped by their complement.
        if matches!(byte, 0 | 0xff) {
            key.push(!byte);
        }
    }
    key.extend([0, 1]);
    let rank = slice.extent.len() as u8;
    key.extend(if rank == 0 { vec![0] } else { vec![1, rank] });
    for number in slice.extent.iter().flat_map(|extent| [extent.start, extent.length.unwrap_or(-1)]) {
        // As many leading ones as there are bytes, inverted for a negative number.
        let length = (64 - if number < 0 { !number } else { number }.leading_zeros() as usize) / 7 + 1;
        let encoded = i128::from(number) ^ ((1 << length) - 1) << (7 * length);
        key.extend(&encoded.to_be_bytes()[16 - length..]);
    }
    key
}

/// The region `wanted` of a tensor that is stored as `parts`.
pub fn assemble(dtype: DType, wanted: Region, mut parts: Vec<(Region, Constant)>) -> Constant {
    parts.retain(|(region, _)| region.overlap(&wanted).is_some());
    Constant::lazy(dtype, &wanted.shape(), move || {
        let shape = wanted.shape();
        let mut tensors = Vec::new();
        let mut covered = 0usize;
        for (region, part) in &parts {
            ensure!(part.shape() == region.shape(), "a stored part is {part:?}, not {:?}", region.shape());
            tensors.push(part.load()?);
            covered += region.overlap(&wanted).map_or(0, |overlap| overlap.shape().iter().product());
        }
        ensure!(covered == alloc::element_count(&shape)?, "the stored parts do not make up the variable");
        match &tensors[..] {
            [] => Tensor::zeros(dtype, &shape),
            [only] if parts[0].0 == wanted => Ok(only.clone()),
            _ => Tensor::rearrange(
                &tensors.iter().collect::<Vec<_>>(),
                &shape,
                &Assembly { wanted: &wanted, parts: &parts },
            ),
        }
    })
}

struct Assembly<'a> {
    wanted: &'a Region,
    parts: &'a [(Region, Constant)],
}

impl Rearrange for Assembly<'_> {
    fn run<T: Clone + Default>(&self, inputs: &[&[T]]) -> Result<Vec<T>> {
        let mut elements = alloc::filled(&self.wanted.shape(), T::default())?;
        // With the right number of elements in all, an overlap means a hole elsewhere.
        let mut is_set = vec![false; elements.len()];
        for ((region, _), input) in self.parts.iter().zip(inputs) {
            let Some(overlap) = region.overlap(self.wanted) else { continue };
            let row = overlap.0.last().map_or(1, Range::len);
            for index in (0..overlap.shape().iter().product()).step_by(row) {
                let from = region.locate(&overlap, index);
                let to = self.wanted.locate(&overlap, index);
                elements[to..to + row].clone_from_slice(&input[from..from + row]);
                ensure!(!is_set[to..to + row].contains(&true), "two stored parts overlap");
                is_set[to..to + row].fill(true);
            }
        }
        Ok(elements)
    }
}
