//! Functions of one or two stored values, as lookup tables.

use std::sync::OnceLock;

use anyhow::{Result, ensure};

use crate::array::{Writer, broadcast_shapes, build, zip};
use crate::simd::dispatch;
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

/// Appends a function's result for each pair of elements.
type PairLoop<T> = Box<dyn Fn(&[T], &[T], &mut Writer<T>) + Send + Sync>;

/// A function of two stored values, applied with broadcasting.
pub struct Pairwise {
    output: DType,
    on_values: PairLoop<i32>,
    /// For operands of the output's type, if that is a byte and the function is cheaper than a table.
    on_bytes: Option<PairLoop<u8>>,
    /// For byte operands of these types: the result for `left << 8 | right`.
    table: OnceLock<([DType; 2], Vec<u8>)>,
}

impl Pairwise {
    pub fn new(output: DType, function: impl Fn(i32, i32) -> i32 + Copy + Send + Sync + 'static) -> Pairwise {
        Pairwise { output, on_values: pair_loop(function), on_bytes: None, table: OnceLock::new() }
    }

    /// For a function of bytes that the compiler can vectorize.
    pub fn vectorized(output: DType, function: impl Fn(i32, i32) -> i32 + Copy + Send + Sync + 'static) -> Pairwise {
        let sign = if output.is_signed_integer() { 0x80 } else { 0 };
        let value = move |bits: u8| i32::from(bits ^ sign) - i32::from(sign);
        let on_bytes = pair_loop(move |a, b| function(value(a), value(b)) as u8);
        Pairwise { on_bytes: Some(on_bytes), ..Pairwise::new(output, function) }
    }

    pub fn apply(&self, left: &Tensor, right: &Tensor) -> Result<Tensor> {
        let types = [left.dtype(), right.dtype()];
        let shape = broadcast_shapes(left.shape(), right.shape())?;
        if [types[0], types[1], self.output].iter().all(|dtype| dtype.size() == 1) {
            let operands = [(&left.bytes()?[..], left.shape()), (&right.bytes()?[..], right.shape())];
            if let Some(on_bytes) = &self.on_bytes
                && types == [self.output; 2]
            {
                return Tensor::new(&shape, zip(operands, &shape, 1, on_bytes)?)?.reinterpreted(self.output);
            }
            if alloc::element_count(&shape)? >= LEAST_TABULATED {
                let table = self.table(types)?;
                let results = zip(operands, &shape, 2, &|left, right, out| {
                    out.extend(left.iter().zip(right).map(|(&a, &b)| table[usize::from(u16::from_be_bytes([a, b]))]));
                });
                return Tensor::new(&shape, results?)?.reinterpreted(self.output);
            }
        }
        self.apply_to_values(left, right, &shape)
    }

    fn apply_to_values(&self, left: &Tensor, right: &Tensor, shape: &[usize]) -> Result<Tensor> {
        let left_values = left.values::<i32>()?;
        let right_values = right.values::<i32>()?;
        let operands = [(&left_values[..], left.shape()), (&right_values[..], right.shape())];
        Tensor::new(shape, zip(operands, shape, 8, &self.on_values)?)?.cast(self.output)
    }

    fn table(&self, types: [DType; 2]) -> Result<&[u8; 1 << 16]> {
        let (tabulated, table) = match self.table.get() {
            Some(kept) => kept,
            None => {
                let [left, right] =
                    types.map(|dtype| Tensor::vector((0..256).map(|bits| stored_value(bits, dtype)).collect()));
                let results = self.apply_to_values(&left.reshaped(&[256, 1])?, &right, &[256, 256])?;
                let table = results.bytes()?.to_vec();
                self.table.get_or_init(|| (types, table))
            }
        };
        ensure!(*tabulated == types, "the operands' types have changed since the first run");
        Ok(table.as_slice().try_into()?)
    }
}

fn pair_loop<T: Copy>(function: impl Fn(T, T) -> T + Copy + Send + Sync + 'static) -> PairLoop<T> {
    Box::new(move |left, right, out| {
        // A copy of what the function captures can stay in registers.
        let function = function;
        dispatch(
            #[inline(always)]
            || _ = out.extend(left.iter().zip(right).map(move |(&a, &b)| function(a, b))),
        );
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_a_pair_function_agrees_with_the_plain_one() {
        let mut random = fastrand::Rng::with_seed(3);
        let function = |a: i32, b: i32| (2 * a - b).clamp(-128, 127);
        for rows in [2, LEAST_TABULATED] {
            let left: Vec<i8> = (0..rows * 3).map(|_| random.i8(..)).collect();
            let right = [-128i8, 5, 127];
            let expected = left.iter().zip(right.iter().cycle()).map(|(&a, &b)| function(a.into(), b.into()) as i8);
            let expected = Tensor::new(&[rows, 3], expected.collect()).unwrap();
            let left = Tensor::new(&[rows, 3], left).unwrap();
            let right = Tensor::vector(right.into());
            assert_eq!(Pairwise::new(DType::I8, function).apply(&left, &right).unwrap(), expected);
            assert_eq!(Pairwise::vectorized(DType::I8, function).apply(&left, &right).unwrap(), expected);
        }
    }
}
