//! Numbers as text and back, by the rules of C's `printf` and `strtod`.

use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;

use super::{generate, map, quoted, trim};
use tensorscope_core::tensor::{Complex64, DType, Element, Tensor, alloc};

/// Rust's formatter takes no more digits than fit 16 bits; no float has a tenth as many that are not zero.
const MOST_DIGITS: usize = 1 << 15;

#[derive(Clone, Copy, PartialEq, Default)]
pub enum Notation {
    /// `%f`
    #[default]
    Fixed,
    /// `%e`
    Scientific,
    /// `%g`
    Shortest,
}

/// The flags of `printf`, of which TensorFlow allows one at a time.
#[derive(Clone, Copy, PartialEq, Default)]
pub enum Fill {
    #[default]
    None,
    Zeros,
    LeftAligned,
    /// What stands where a number that is not negative has no sign: `+` or a blank.
    Sign(&'static str),
    /// Keep the point and the zeros after it.
    Alternate,
}

#[derive(Clone, Copy, Default)]
pub struct NumberFormat {
    pub notation: Notation,
    pub precision: Option<usize>,
    pub width: usize,
    pub fill: Fill,
}

impl NumberFormat {
    pub(super) fn real(&self, value: f64) -> String {
        let digits = if value.is_finite() { self.digits(value.abs()) } else { value.abs().to_string().to_lowercase() };
        self.padded(self.sign(value.is_sign_negative()), &digits, value.is_finite())
    }

    fn digits(&self, magnitude: f64) -> String {
        let (mut text, exponent) = self.mantissa_and_exponent(magnitude);
        let has_point = text.contains('.');
        if self.fill == Fill::Alternate {
            text += if has_point { "" } else { "." };
        } else if has_point && self.notation == Notation::Shortest {
            text.truncate(text.trim_end_matches('0').trim_end_matches('.').len());
        }
        match exponent {
            Some(exponent) => format!("{text}e{exponent:+03}"),
            None => text,
        }
    }

    fn mantissa_and_exponent(&self, magnitude: f64) -> (String, Option<i64>) {
        let precision = self.precision.unwrap_or(6);
        let decimals = match self.notation {
            Notation::Fixed => return (format!("{magnitude:.precision$}"), None),
            Notation::Scientific => precision,
            // Here the precision counts the digit before the point too.
            Notation::Shortest => precision.saturating_sub(1),
        };
        let scientific = format!("{magnitude:.decimals$e}");
        let (mantissa, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
        let exponent: i64 = exponent.parse().unwrap_or_default();
        if self.notation == Notation::Shortest && (-4..=decimals as i64).contains(&exponent) {
            return (format!("{magnitude:.*}", (decimals as i64 - exponent) as usize), None);
        }
        (mantissa.to_owned(), Some(exponent))
    }

    fn sign(&self, negative: bool) -> &'static str {
        match self.fill {
            _ if negative => "-",
            Fill::Sign(sign) => sign,
            _ => "",
        }
    }

    fn padded(&self, sign: &str, digits: &str, takes_zeros: bool) -> String {
        let room = self.width.saturating_sub(sign.len() + digits.len());
        match self.fill {
            Fill::LeftAligned => [sign, digits, &" ".repeat(room)].concat(),
            Fill::Zeros if takes_zeros => [sign, &"0".repeat(room), digits].concat(),
            _ => [&" ".repeat(room), sign, digits].concat(),
        }
    }
}

pub fn as_string(input: &Tensor, format: &NumberFormat) -> Result<Tensor> {
    let dtype = input.dtype();
    let shape = input.shape();
    alloc::check(input.len(), format.width)?;
    ensure!(format.precision.is_none_or(|digits| digits <= MOST_DIGITS), "the precision is above {MOST_DIGITS}");
    let is_plain = format.precision.is_none() && format.notation == Notation::Fixed;
    ensure!(
        is_plain || !(dtype.is_integer() || dtype == DType::Bool),
        "{dtype} has no precision and no other notation"
    );
    match dtype {
        DType::String => map(input, &mut |text| {
            let blanks = vec![b' '; format.width.saturating_sub(text.len())];
            let parts = if format.fill == Fill::LeftAligned { [&text[..], &blanks] } else { [&blanks, &text[..]] };
            Ok(parts.concat().into())
        }),
        DType::Bool => {
            let flags = input.elements::<u8>()?;
            generate(shape, &mut |index| Ok(if flags[index] == 0 { "false" } else { "true" }.into()))
        }
        _ if dtype.is_unsigned_integer() => {
            let values = input.values::<u64>()?;
            generate(shape, &mut |index| Ok(format.padded("", &values[index].to_string(), true).into()))
        }
        _ if dtype.is_integer() => {
            let values = input.values::<i64>()?;
            let text = |value: i64| format.padded(format.sign(value < 0), &value.unsigned_abs().to_string(), true);
            generate(shape, &mut |index| Ok(text(values[index]).into()))
        }
        _ if dtype.is_complex() => {
            let values = input.values::<Complex64>()?;
            let text = |value: Complex64| format!("({},{})", format.real(value.re), format.real(value.im));
            generate(shape, &mut |index| Ok(text(values[index]).into()))
        }
        _ => {
            let values = input.values::<f64>()?;
            generate(shape, &mut |index| Ok(format.real(values[index]).into()))
        }
    }
}

/// Blanks around a number are ignored. An integer must be decimal and fit its type.
pub fn to_number(input: &Tensor, dtype: DType) -> Result<Tensor> {
    fn each<T: Element>(input: &Tensor, dtype: DType, parse: &dyn Fn(&str) -> Option<T>) -> Result<Tensor> {
        let read = |text: &Bytes| {
            str::from_utf8(trim(text))
                .ok()
                .and_then(parse)
                .with_context(|| format!("{} is not a valid {dtype}", quoted(text)))
        };
        Tensor::new(input.shape(), input.strings()?.iter().map(read).collect::<Result<Vec<T>>>()?)
    }
    match (dtype, dtype.integer_range()) {
        (DType::F32, _) => each::<f32>(input, dtype, &parse_real),
        (DType::F64, _) => each::<f64>(input, dtype, &parse_real),
        (_, Some((least, greatest))) => {
            let parse = |text: &str| {
                let value: i128 = text.parse().ok()?;
                // An unsigned type does not take `-0` either.
                let fits = (least..=greatest).contains(&value) && (least < 0 || !text.starts_with('-'));
                fits.then_some(value as i64)
            };
            each(input, dtype, &parse)?.cast(dtype)
        }
        _ => bail!("text cannot be read as {dtype}"),
    }
}

fn parse_real<T: Element + FromStr>(text: &str) -> Option<T> {
    if let Ok(value) = text.parse() {
        return Some(value);
    }
    // C also reads `nan(payload)` and hexadecimal floats.
    let text = text.to_ascii_lowercase();
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let magnitude = match unsigned.strip_prefix("nan(").and_then(|rest| rest.strip_suffix(')')) {
        Some(payload) if payload.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') => f64::NAN,
        _ => parse_hexadecimal(unsigned.strip_prefix("0x")?)?,
    };
    Some(T::from_f64(if text.starts_with('-') { -magnitude } else { magnitude }))
}

/// What follows the `0x` of `0x1.8p3`.
fn parse_hexadecimal(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once('p').unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    if digits.starts_with('+') {
        return None;
    }
    let mantissa = u128::from_str_radix(&digits, 16).ok()?;
    let shift = i32::try_from(fraction.len()).ok()?.checked_mul(4)?;
    Some(libm::scalbn(mantissa as f64, exponent.parse::<i32>().ok()?.checked_sub(shift)?))
}
