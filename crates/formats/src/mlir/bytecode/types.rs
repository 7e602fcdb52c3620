//! Spells the types of the builtin, `quant` and `vhlo` dialects. A VHLO type is spelled as the one it stands for.

use super::decoder::Decoder;
use super::input::Input;
use crate::damage::Read;
use tensorscope_core::model::Attr;

/// How a size that is not known is stored.
const DYNAMIC: i64 = i64::MIN;

/// What a type's code stands for, and so what follows it.
#[derive(Clone, Copy)]
enum Code {
    Simple(&'static str),
    Integer,
    Function,
    Complex,
    Tuple,
    /// The keyword of a type that has sizes and an element type.
    Shaped(&'static str),
    Unranked(&'static str),
    EncodedTensor,
    MemRef,
    MemRefInSpace,
    UnrankedMemRefInSpace,
    ScalableVector,
    Calibrated,
    Quantized,
    QuantizedPerAxis,
    QuantizedInBlocks,
}

use Code::*;

const BUILTIN: &[Code] = &[
    Integer,
    Simple("index"),
    Function,
    Simple("bf16"),
    Simple("f16"),
    Simple("f32"),
    Simple("f64"),
    Simple("f80"),
    Simple("f128"),
    Complex,
    MemRef,
    MemRefInSpace,
    Simple("none"),
    Shaped("tensor"),
    EncodedTensor,
    Tuple,
    Unranked("memref"),
    UnrankedMemRefInSpace,
    Unranked("tensor"),
    Shaped("vector"),
    ScalableVector,
    Simple("tf32"),
    Simple("f8E5M2"),
    Simple("f8E4M3"),
    Simple("f8E4M3FN"),
    Simple("f8E5M2FNUZ"),
    Simple("f8E4M3FNUZ"),
    Simple("f8E4M3B11FNUZ"),
    Simple("f8E3M4"),
    Simple("f4E2M1FN"),
    Simple("f6E2M3FN"),
    Simple("f6E3M2FN"),
    Simple("f8E8M0FNU"),
    Simple("token"),
];

const VHLO: &[Code] = &[
    Simple("i1"),
    Complex,
    Simple("bf16"),
    Simple("f16"),
    Simple("f32"),
    Simple("f64"),
    Simple("f8E4M3FN"),
    Simple("f8E5M2"),
    Function,
    Simple("index"),
    Simple("i4"),
    Simple("i8"),
    Simple("i16"),
    Simple("i32"),
    Simple("i64"),
    Simple("ui4"),
    Simple("ui8"),
    Simple("ui16"),
    Simple("ui32"),
    Simple("ui64"),
    Shaped("tensor"),
    EncodedTensor,
    Simple("!stablehlo.token"),
    Tuple,
    Quantized,
    Unranked("tensor"),
    Simple("!shape.witness"),
    Simple("f8E4M3FNUZ"),
    Simple("f8E5M2FNUZ"),
    Simple("f8E4M3B11FNUZ"),
    QuantizedPerAxis,
    Simple("i2"),
    Simple("ui2"),
    Simple("none"),
    Simple("tf32"),
    Simple("f8E4M3"),
    Simple("f8E3M4"),
    Simple("f4E2M1FN"),
    Simple("f6E2M3FN"),
    Simple("f6E3M2FN"),
    Simple("f8E8M0FNU"),
    Shaped("memref"),
];

fn code(dialect: &str, number: usize) -> Option<Code> {
    match (dialect, number) {
        ("builtin", _) => BUILTIN.get(number).copied(),
        ("vhlo", _) => VHLO.get(number).copied(),
        ("stablehlo", 0) => Some(Simple("!stablehlo.token")),
        ("quant", 3) => Some(Calibrated),
        ("quant", 4) => Some(Quantized),
        ("quant", 5) => Some(QuantizedPerAxis),
        ("quant", 6) => Some(QuantizedInBlocks),
        _ => None,
    }
}

impl Decoder<'_> {
    /// `None` for a type that is not known.
    pub fn spell_type(&mut self, dialect: &str, input: &mut Input) -> Read<Option<String>> {
        // What other dialects write need not even begin with a number.
        let Some(code) = input.number().ok().and_then(|number| code(dialect, number as usize)) else { return Ok(None) };
        Ok(Some(match code {
            Simple(spelling) => spelling.to_owned(),
            Integer => {
                let width_and_sign = input.number()?;
                let sign = ["", "s", "u", "u"][width_and_sign as usize & 3];
                format!("{sign}i{}", width_and_sign >> 2)
            }
            Function => format!("({}) -> ({})", self.type_list(input)?, self.type_list(input)?),
            Complex => format!("complex<{}>", self.spelling(input)?),
            Tuple => format!("tuple<{}>", self.type_list(input)?),
            Shaped(keyword) => format!("{keyword}<{}>", self.shaped(input)?),
            Unranked(keyword) => format!("{keyword}<*x{}>", self.spelling(input)?),
            EncodedTensor => {
                let encoding = self.attribute(input)?;
                format!("tensor<{}, {encoding}>", self.shaped(input)?)
            }
            MemRef => format!("memref<{}{}>", self.shaped(input)?, self.memory_layout(input)?),
            MemRefInSpace => {
                let space = self.attribute(input)?;
                format!("memref<{}{}, {space}>", self.shaped(input)?, self.memory_layout(input)?)
            }
            UnrankedMemRefInSpace => {
                let space = self.attribute(input)?;
                format!("memref<*x{}, {space}>", self.spelling(input)?)
            }
            ScalableVector => {
                let mut sizes = String::new();
                for (is_scalable, size) in input.list(Input::byte)?.into_iter().zip(input.list(Input::signed)?) {
                    sizes += &if is_scalable != 0 { format!("[{size}]x") } else { format!("{size}x") };
                }
                format!("vector<{sizes}{}>", self.spelling(input)?)
            }
            Calibrated => {
                format!("!quant.calibrated<{}<{:?}:{:?}>>", self.spelling(input)?, input.double()?, input.double()?)
            }
            Quantized | QuantizedPerAxis | QuantizedInBlocks => self.quantized(code, input)?,
        }))
    }

    fn type_list(&mut self, input: &mut Input) -> Read<String> {
        Ok(input.list(|input| self.spelling(input))?.join(", "))
    }

    /// `2x?xf32`
    fn shaped(&mut self, input: &mut Input) -> Read<String> {
        let sizes = input.list(|input| Ok(size_text(input.signed()?) + "x"))?;
        Ok(sizes.concat() + &self.spelling(input)?)
    }

    /// A memref's layout after a comma, or nothing if it is the identity.
    fn memory_layout(&mut self, input: &mut Input) -> Read<String> {
        let layout = self.attribute(input)?.to_string();
        let map = layout.strip_prefix("affine_map<").and_then(|map| map.strip_suffix('>')?.split_once(" -> "));
        Ok(if map.is_some_and(|(from, to)| from == to) { String::new() } else { format!(", {layout}") })
    }

    fn quantized(&mut self, code: Code, input: &mut Input) -> Read<String> {
        let is_signed = input.number()? & 1 == 1;
        let storage = self.value_type(input)?.dtype.filter(|dtype| dtype.is_integer());
        let bits = storage.ok_or_else(|| input.damage("a quantized type is not stored in integers"))?.bits();
        let expressed = self.spelling(input)?;
        let (range, parameters) = match code {
            QuantizedPerAxis => {
                let axis = input.number()?;
                let range = storage_range(input, is_signed, bits)?;
                let pairs = scales_text(&input.list(Input::double)?, &input.list(Input::signed)?, input)?;
                (range, format!(":{axis}, {{{pairs}}}"))
            }
            QuantizedInBlocks => (storage_range(input, is_signed, bits)?, self.block_parameters(input)?),
            _ => {
                let pair = scales_text(&[input.double()?], &[input.signed()?], input)?;
                (storage_range(input, is_signed, bits)?, format!(", {pair}"))
            }
        };
        Ok(format!("!quant.uniform<{}{bits}{range}:{expressed}{parameters}>", if is_signed { 'i' } else { 'u' }))
    }

    /// `:{axis:size, …}, {scale:zero point, …}`
    fn block_parameters(&mut self, input: &mut Input) -> Read<String> {
        let axes = input.list(Input::signed)?;
        let sizes = input.list(Input::signed)?;
        let blocks: Vec<String> = axes.iter().zip(sizes).map(|(axis, size)| format!("{axis}:{size}")).collect();
        let scales = self.block_numbers(input)?;
        let zero_points: Vec<i64> = self.block_numbers(input)?.into_iter().map(|point| point as i64).collect();
        Ok(format!(":{{{}}}, {{{}}}", blocks.join(", "), scales_text(&scales, &zero_points, input)?))
    }

    fn block_numbers(&mut self, input: &mut Input) -> Read<Vec<f64>> {
        let attr = self.attribute(input)?;
        // A splat costs the file a few bytes, however many numbers it stands for.
        let count = attr.as_tensor().map_or(0, |constant| constant.element_count());
        self.spend(crate::mlir::extent::Extent { items: count, depth: 0 }, *input)?;
        Attr::as_floats(&attr).ok_or_else(|| input.damage("the scales or zero points of a type cannot be read"))
    }
}

pub fn size_text(size: i64) -> String {
    if size == DYNAMIC { "?".to_owned() } else { size.to_string() }
}

/// `<-127:127>`, or nothing if the bounds are those of the storage type.
fn storage_range(input: &mut Input, is_signed: bool, bits: usize) -> Read<String> {
    let least = input.signed()?;
    let greatest = input.signed()?;
    let own_least = if is_signed { -(1i128 << (bits - 1)) } else { 0 };
    let is_whole = i128::from(least) == own_least && i128::from(greatest) == own_least + (1 << bits) - 1;
    Ok(if is_whole { String::new() } else { format!("<{least}:{greatest}>") })
}

fn scales_text(scales: &[f64], zero_points: &[i64], input: &Input) -> Read<String> {
    if scales.len() != zero_points.len() {
        return Err(input.damage(format!("a type has {} scales and {} zero points", scales.len(), zero_points.len())));
    }
    let pairs = scales.iter().zip(zero_points).map(|(scale, zero_point)| format!("{scale:?}:{zero_point}"));
    Ok(pairs.collect::<Vec<_>>().join(", "))
}
