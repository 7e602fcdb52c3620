//! Functions of one or two stored values, as lookup tables.

use std::sync::OnceLock;

use anyhow::{Result, ensure};

use crate::array::{broadcast_shapes, build, zip};
use tensorscope_core::tensor::{DType, Element, Tensor, alloc};

/// Below this many elements, a table of all pairs would take many runs to pay for itself.
const LEAST_TABULATED: usize = 1 << 12;

/// The number that the bit pattern `bits` stands for in an 8-bit or 16-bit type.
fn stored_value(bits: usize, dtype: DType) -> i32 {
    match dtype.storage() {
        DType::I8 => (bits as i8).into(),
        DType::I16 => (bits as i16).into(),
        _ => bits as i32,
    }
}

/// A result for each bit pattern of the input.
pub struct Table {
    input: DType,
    results: Tensor,
}

impl Table {
    pub fn new(input: DType, output: DType, function: &dyn Fn(i32) -> i32) -> Result<Table> {
        ensure!(input.is_integer() && input.size() <= 2, "expected 8-bit or 16-bit integers, got {input}");
        let results = (0..1 << (8 * input.size())).map(|bits| function(stored_value(bits, input)));
        Ok(Table { input, results: Tensor::vector(results.collect()).cast(output)? })
    }

    pub fn apply(&self, input: &Tensor) -> Result<Tensor> {
        ensure!(input.dtype() == self.input, "expected {} elements, got {}", self.input, input.summary());
        let output = match self.results.dtype().size() {
            _ if input.is_empty() => return Tensor::zeros(self.results.dtype(), input.shape()),
            1 => self.look_up::<u8>(input),
            2 => self.look_up::<u16>(input),
            _ => self.look_up::<u32>(input),
        };
        output?.reinterpreted(self.results.dtype())
    }

    fn look_up<T: Element>(&self, input: &Tensor) -> Result<Tensor> {
        let (results, bytes): (&[T], _) = (bytemuck::cast_slice(self.results.bytes()?), input.bytes()?);
        let output = build(input.len(), 1, 2, &|start, out| {
            let range = start..start + out.remaining();
            if let Ok(results) = <&[T; 256]>::try_from(results) {
                out.extend(bytes[range].iter().map(|&bits| results[usize::from(bits)]));
            } else {
                out.extend(
                    bytemuck::cast_slice::<u8, u16>(bytes)[range].iter().map(|&bits| results[usize::from(bits)]),
                );
            }
        });
        Tensor::new(input.shape(), output?)
    }
}

/// A function of two stored values, applied with broadcasting.
pub struct Pairwise {
    output: DType,
    function: Box<dyn Fn(i32, i32) -> i32 + Send + Sync>,
    /// For byte operands of these types: the result for `left << 8 | right`.
    table: OnceLock<([DType; 2], Vec<u8>)>,
}

impl Pairwise {
    pub fn new(output: DType, function: impl Fn(i32, i32) -> i32 + Send + Sync + 'static) -> Pairwise {
        Pairwise { output, function: Box::new(function), table: OnceLock::new() }
    }

    pub fn apply(&self, left: &Tensor, right: &Tensor) -> Result<Tensor> {
        let types = [left.dtype(), right.dtype()];
        let shape = broadcast_shapes(left.shape(), right.shape())?;
        let is_large = alloc::element_count(&shape)? >= LEAST_TABULATED;
        if is_large && [types[0], types[1], self.output].iter().all(|dtype| dtype.size() == 1) {
            let (tabulated, table) = self.table.get_or_init(|| (types, self.tabulate(types)));
            ensure!(*tabulated == types, "the operands' types have changed since the first run");
            let table: &[u8; 1 << 16] = table.as_slice().try_into()?;
            let operands = [(&left.bytes()?[..], left.shape()), (&right.bytes()?[..], right.shape())];
            let results = zip(operands, &shape, 2, &|left, right, out| {
                out.extend(left.iter().zip(right).map(|(&a, &b)| table[usize::from(u16::from_be_bytes([a, b]))]));
            });
            return Tensor::new(&shape, results?)?.reinterpreted(self.output);
        }
        let values = [left.values::<i32>()?, right.values()?];
        let results =
            zip([(&values[0][..], left.shape()), (&values[1][..], right.shape())], &shape, 16, &|a, b, out| {
                out.extend(a.iter().zip(b).map(|(&a, &b)| (self.function)(a, b)));
            });
        Tensor::new(&shape, results?)?.cast(self.output)
    }

    fn tabulate(&self, [left, right]: [DType; 2]) -> Vec<u8> {
        let result = |bits: usize| (self.function)(stored_value(bits >> 8, left), stored_value(bits & 0xff, right));
        (0..1 << 16).map(|bits| result(bits) as u8).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tabulated_pair_function_agrees_with_the_plain_one() {
        let mut random = fastrand::Rng::with_seed(3);
        let function = |a: i32, b: i32| (2 * a - b).clamp(-128, 127);
        for rows in [2, LEAST_TABULATED] {
            let left: Vec<i8> = (0..rows * 3).map(|_| random.i8(..)).collect();
            let right = [-128i8, 5, 127];
            let expected = left.iter().zip(right.iter().cycle()).map(|(&a, &b)| function(a.into(), b.into()) as i8);
            let expected = Tensor::new(&[rows, 3], expected.collect()).unwrap();
            let (left, right) = (Tensor::new(&[rows, 3], left).unwrap(), Tensor::vector(right.into()));
            assert_eq!(Pairwise::new(DType::I8, function).apply(&left, &right).unwrap(), expected);
        }
    }
}
