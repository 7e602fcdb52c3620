//! Elements and whole tensors as text: exact, short, and safe to print in a terminal.

use std::borrow::Cow;
use std::fmt::Write;

use anyhow::{Context, Result};

use super::small_float::SmallFloat;
use super::{Complex32, Complex64, Constant, DType, Tensor, View, bf16, f16};

/// Whether `character` acts on a terminal, breaks a line, or changes the direction of the text around it.
pub(super) fn is_control(character: char) -> bool {
    character.is_control() || matches!(character as u32, 0x61c | 0x200e | 0x200f | 0x2028..=0x202e | 0x2066..=0x2069)
}

/// Whether `character` draws nothing, looks like a plain space, or changes how the text around it is shown.
fn is_invisible(character: char) -> bool {
    if character.is_ascii() {
        return character.is_ascii_control();
    }
    // Letters and marks that Unicode calls printable, but that have no ink: fillers and variation selectors.
    let blank = matches!(character as u32,
        0x34f | 0x115f | 0x1160 | 0x17b4 | 0x17b5 | 0x180b..=0x180f | 0x2800 | 0x3164 | 0xfe00..=0xfe0f | 0xffa0
        | 0xe0100..=0xe01ef);
    // The standard library knows the rest. It lets a combining mark pass only after another character.
    blank || String::from_iter(['a', character]).escape_debug().count() > 2
}

pub(super) fn push_escaped(text: &mut String, character: char) {
    match character {
        '\n' | '\r' | '\t' => text.extend(character.escape_default()),
        _ if character.is_ascii() => _ = write!(text, "\\x{:02x}", character as u32),
        _ => text.extend(character.escape_unicode()),
    }
}

/// `text` with control, invisible and direction-changing characters written as escapes.
pub fn escape_controls(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_invisible) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if is_invisible(character) { push_escaped(&mut escaped, character) } else { escaped.push(character) }
    }
    Cow::Owned(escaped)
}

/// A string in double quotes. A byte that is not UTF-8 is `\xff`, and an invisible character is `\u{200b}`.
pub fn quote(bytes: &[u8]) -> String {
    quote_within(bytes, usize::MAX)
}

/// As `quote`, cut to `max_chars` with `…` after the closing quote. Only the part that is shown is read.
pub fn quote_within(bytes: &[u8], max_chars: usize) -> String {
    let max_chars = max_chars.max(3);
    let head = &bytes[..bytes.len().min(max_chars.saturating_mul(4))];
    let pieces = head
        .utf8_chunks()
        .flat_map(|chunk| chunk.valid().chars().map(Ok).chain(chunk.invalid().iter().map(|&byte| Err(byte))));
    let mut text = String::from('"');
    // The width counts both quotes. Cut at `cut`, the text has room for the ellipsis.
    let mut width = 2;
    let mut cut = text.len();
    for piece in pieces {
        let start = text.len();
        match piece {
            Err(byte) => _ = write!(text, "\\x{byte:02x}"),
            Ok(character @ ('"' | '\\')) => text.extend(['\\', character]),
            Ok(character) if is_invisible(character) => push_escaped(&mut text, character),
            // A leading combining mark would sit on the quote.
            Ok(character) if start == 1 && !character.is_ascii() => text.extend(character.escape_debug()),
            Ok(character) => text.push(character),
        }
        width += text[start..].chars().count();
        if width > max_chars {
            text.truncate(cut);
            return text + "\"…";
        }
        if width < max_chars {
            cut = text.len();
        }
    }
    text + "\""
}

/// The shortest text that reads back as `value` in the float type `dtype`.
pub fn float(value: f64, dtype: DType) -> String {
    let narrow: fn(f64) -> f64 = match dtype {
        _ if value.is_nan() => return "nan".into(),
        DType::F64 | DType::C128 => return format!("{value:?}"),
        // `65504.0` is no longer than `65500.0`, which would read back too.
        DType::F16 | DType::BF16 if value.fract() == 0.0 && value.abs() < 1e7 => return format!("{value:?}"),
        DType::F16 => |value| f16::from_f64(value).to_f64(),
        DType::BF16 => |value| bf16::from_f64(value).to_f64(),
        _ => return format!("{:?}", value as f32),
    };
    let shortest = (1..=5).map(|digits| round_to_digits(value, digits)).find(|&rounded| narrow(rounded) == value);
    format!("{:?}", shortest.unwrap_or(value))
}

fn round_to_digits(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits.saturating_sub(1)).parse().ok().filter(|x: &f64| x.is_finite()).unwrap_or(value)
}

/// A derived figure, such as a mean, to `digits` significant digits. A whole number below 10⁹ is kept whole.
pub fn rounded(value: f64, digits: usize) -> String {
    if value.fract() == 0.0 && value.abs() < 1e9 {
        return format!("{}", value as i64);
    }
    match round_to_digits(value, digits) {
        value if value.is_nan() => "nan".into(),
        value if (1e-4..1e6).contains(&value.abs()) => format!("{value}"),
        value => format!("{value:e}"),
    }
}

/// A count with its thousands set apart: `16,777,216`.
pub fn grouped(count: usize) -> String {
    let digits = count.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// A share as a percentage that never rounds to none or all.
pub fn percentage(part: usize, whole: usize) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        _ if part == 0 => "0%".into(),
        _ if part == whole => "100%".into(),
        ..0.1 => "<0.1%".into(),
        99.9.. => ">99.9%".into(),
        share => format!("{share:.1}%"),
    }
}

fn complex(re: f64, im: f64, dtype: DType) -> String {
    let sign = if im.is_sign_negative() && !im.is_nan() { '-' } else { '+' };
    format!("{}{sign}{}j", float(re, dtype), float(im.abs(), dtype))
}

/// The element at a row-major index, in its shortest exact form; `?` if there is none.
pub fn element(tensor: &Tensor, flat_index: usize) -> String {
    element_within(tensor, flat_index, usize::MAX)
}

/// As `element`, with a string cut to `max_chars`. A number is never cut.
pub fn element_within(tensor: &Tensor, flat_index: usize, max_chars: usize) -> String {
    let text = tensor.flat_slice(flat_index, &[]).and_then(|one| scalar(&one, max_chars));
    text.unwrap_or_else(|_| "?".into())
}

fn scalar(one: &Tensor, max_chars: usize) -> Result<String> {
    Ok(match one.dtype() {
        DType::String => quote_within(one.strings()?.first().context("no string")?, max_chars),
        DType::Resource | DType::Variant => {
            format!("<{}>", escape_controls(&one.handles()?.first().context("no handle")?.to_string()))
        }
        DType::Bool => (one.item::<u8>()? != 0).to_string(),
        DType::U64 => one.item::<u64>()?.to_string(),
        DType::C64 => one.item().map(|z: Complex32| complex(z.re.into(), z.im.into(), DType::C64))?,
        DType::C128 => one.item().map(|z: Complex64| complex(z.re, z.im, DType::C128))?,
        dtype if dtype.is_integer() => one.item::<i64>()?.to_string(),
        dtype => float(one.item()?, dtype),
    })
}

/// The sign, the exponent and the mantissa of a float scalar, in binary: `0 0111 010`.
pub fn bits(scalar: &Tensor) -> Option<String> {
    let dtype = scalar.dtype();
    let (exponent, mantissa) = match dtype {
        DType::F16 => (5, 10),
        DType::BF16 => (8, 7),
        DType::F32 => (8, 23),
        DType::F64 => (11, 52),
        _ => SmallFloat::of(dtype).map(|format| (format.exponent_bits as usize, format.mantissa_bits as usize))?,
    };
    let digits: String = scalar.bytes().ok()?.iter().rev().map(|byte| format!("{byte:08b}")).collect();
    let (sign, rest) =
        digits.get(digits.len().checked_sub(dtype.bits())?..)?.split_at(dtype.bits() - exponent - mantissa);
    Some(format!("{sign} {} {}", &rest[..exponent], &rest[exponent..]).trim().to_owned())
}

/// One line of at most `max_chars`: a scalar's value (a number is never cut), a small tensor in full with its
/// brackets, or else the first values and `…`.
pub fn preview(tensor: &Tensor, max_chars: usize) -> String {
    View::from(tensor.clone()).preview(max_chars)
}

/// As `preview`. A splat is not expanded, and shows as `all 0.5`; any other constant is loaded.
pub fn preview_constant(constant: &Constant, max_chars: usize) -> String {
    match View::of_constant(constant) {
        Ok(view) => view.preview(max_chars),
        Err(error) => {
            let message = format!("<{}>", escape_controls(&format!("{error:#}")));
            if message.chars().count() <= max_chars { message } else { "<no data>".into() }
        }
    }
}

/// All elements in nested brackets, if they fit.
pub(super) fn nested(shape: &[usize], max_chars: usize, item: &dyn Fn(usize) -> String) -> Option<String> {
    if shape.contains(&0) {
        return Some("[]".into());
    }
    let count = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size))?;
    if count > max_chars / 3 + 1 {
        return None;
    }
    let mut text = String::new();
    let mut width = 0;
    for index in 0..count {
        let open = "[".repeat(axes_beginning_at(shape, index));
        let close = "]".repeat(axes_beginning_at(shape, index + 1));
        let piece = format!("{}{open}{}{close}", if index > 0 { ", " } else { "" }, item(index));
        width += piece.chars().count();
        if width > max_chars {
            return None;
        }
        text += &piece;
    }
    Some(text)
}

/// How many of the last axes begin anew at a row-major index.
fn axes_beginning_at(shape: &[usize], index: usize) -> usize {
    let mut span = 1;
    for (axes, size) in shape.iter().rev().enumerate() {
        span *= size;
        if !index.is_multiple_of(span) {
            return axes;
        }
    }
    shape.len()
}

/// As many of `count` items as fit, in one flat list. `item` takes an index and the room for a string.
pub(super) fn first_values(count: usize, max_chars: usize, item: &dyn Fn(usize, usize) -> String) -> String {
    let mut text = String::from("[");
    let mut room = max_chars.saturating_sub("[…]".chars().count());
    for index in 0..count {
        // The first string is cut rather than left out.
        let item = item(index, if index == 0 { room.saturating_sub(2) } else { room + 1 });
        let Some(left) = room.checked_sub(item.chars().count() + 2) else { return text + "…]" };
        room = left;
        text += &item;
        text += if index + 1 < count { ", " } else { "]" };
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_that_look_alike_are_told_apart() {
        let cases: [(&[u8], &str); 11] = [
            (b"", r#""""#),
            (b" ", r#"" ""#),
            ("\u{a0}".as_bytes(), r#""\u{a0}""#),
            ("a\u{200b}b\u{202e}\u{3164}".as_bytes(), r#""a\u{200b}b\u{202e}\u{3164}""#),
            ("naïve 東京 हिन्दी".as_bytes(), "\"naïve 東京 हिन्दी\""),
            ("\u{301}e\u{301}".as_bytes(), "\"\\u{301}e\u{301}\""),
            (b"\xff\xc3", r#""\xff\xc3""#),
            (br"\xff", r#""\\xff""#),
            ("\u{85}".as_bytes(), r#""\u{85}""#),
            (b"\x1b[0m\0\n\t", r#""\x1b[0m\x00\n\t""#),
            (b"it's \"so\"", r#""it's \"so\"""#),
        ];
        for (bytes, expected) in cases {
            assert_eq!(quote(bytes), expected);
        }
        assert_eq!(escape_controls("a\\\"\x1b\u{2066}é"), "a\\\"\\x1b\\u{2066}é");
    }

    #[test]
    fn previews_are_whole_where_they_fit_and_cut_where_not() {
        let matrix = Tensor::new(&[2, 2], vec![1, 2, 3, 4]).unwrap();
        let words = Tensor::from_strings(&[2], vec!["a long first word".into(), "b".into()]).unwrap();
        let cases = [
            (Tensor::scalar(0.1f32), 1, "0.1"),
            (Tensor::scalar(f16::from_f32(0.1)), 9, "0.1"),
            (Tensor::scalar(Complex32::new(1.5, -0.0)), 9, "1.5-0.0j"),
            (Tensor::scalar_string("abcdef"), 8, "\"abcdef\""),
            (Tensor::scalar_string("abcdef"), 7, "\"abcd\"…"),
            (matrix.clone(), 16, "[[1, 2], [3, 4]]"),
            (matrix.clone(), 15, "[1, 2, 3, 4]"),
            (matrix, 10, "[1, 2, …]"),
            (words, 14, "[\"a long\"…, …]"),
            (Tensor::zeros(DType::F32, &[3, 0]).unwrap(), 9, "[]"),
        ];
        for (tensor, max_chars, expected) in cases {
            assert_eq!(preview(&tensor, max_chars), expected);
        }
    }

    #[test]
    fn a_splat_is_previewed_without_being_expanded() {
        let splat = |shape: &[usize]| preview_constant(&Constant::splat(Tensor::scalar(0.5f32), shape), 30);
        assert_eq!(splat(&[1 << 30, 1 << 30]), "all 0.5");
        assert_eq!(splat(&[2]), "[0.5, 0.5]");
        assert_eq!(splat(&[]), "0.5");
    }

    #[test]
    fn figures_are_rounded_for_reading() {
        let figures = [0.123456, 1234567.5, -3.0, 1e-7, f64::INFINITY].map(|value| rounded(value, 4));
        assert_eq!(figures, ["0.1235", "1.235e6", "-3", "1e-7", "inf"]);
        assert_eq!([grouped(999), grouped(16_777_216)], ["999", "16,777,216"]);
        assert_eq!([percentage(1, 9999), percentage(9998, 9999), percentage(1, 8)], ["<0.1%", ">99.9%", "12.5%"]);
    }
}
