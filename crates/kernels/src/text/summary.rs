//! A tensor as TensorFlow prints it: nested brackets, with the middle of each long axis left out.

use anyhow::{Result, bail};

use super::{Notation, NumberFormat};
use tensorscope_core::job::Job;
use tensorscope_core::tensor::{DType, Tensor, alloc};

/// Appends the text of `tensor` to `out`, with at most `kept` entries from each end of an axis.
pub fn summarize(tensor: &Tensor, kept: usize, out: &mut Vec<u8>) -> Result<()> {
    // With nothing kept, TensorFlow prints no brackets for booleans.
    match (tensor.rank(), kept) {
        (_, 0) if tensor.dtype() == DType::Bool => {}
        (0, 0) => out.extend(b"..."),
        _ => write_axis(tensor, 0, 0, kept.min(tensor.len()), out)?,
    }
    Ok(())
}

/// `outer` is the flat index along the axes before `axis`. The limit on ranks bounds the recursion.
fn write_axis(tensor: &Tensor, axis: usize, outer: usize, kept: usize, out: &mut Vec<u8>) -> Result<()> {
    let Some(&size) = tensor.shape().get(axis) else {
        Job::current().check()?;
        alloc::check(out.len(), 1)?;
        return write_element(&tensor.flat_slice(outer, &[])?, out);
    };
    let gap = match tensor.rank() - axis - 1 {
        0 => " ".to_owned(),
        inner_axes => "\n".repeat(inner_axes) + &" ".repeat(axis + 1),
    };
    out.push(b'[');
    let mut index = 0;
    while index < size {
        if index > 0 || kept == 0 {
            out.extend(gap.bytes());
        }
        if index == kept && size > 2 * kept {
            out.extend(b"...");
            index = size - kept;
        } else {
            write_axis(tensor, axis + 1, outer * size + index, kept, out)?;
            index += 1;
        }
    }
    out.push(b']');
    Ok(())
}

fn write_element(element: &Tensor, out: &mut Vec<u8>) -> Result<()> {
    let real = |value: f64, digits| {
        NumberFormat { notation: Notation::Shortest, precision: Some(digits), ..Default::default() }.real(value)
    };
    let text = match element.dtype() {
        DType::String => {
            write_quoted(&element.strings()?[0], out);
            return Ok(());
        }
        DType::U64 => element.item::<u64>()?.to_string(),
        dtype if dtype.is_integer() || dtype == DType::Bool => element.item::<i64>()?.to_string(),
        // The fewer digits are used where they read back as the same number.
        DType::F64 => {
            let value = element.item()?;
            let short = real(value, 15);
            if short.parse() == Ok(value) { short } else { real(value, 17) }
        }
        dtype if dtype.is_float() => {
            let value: f32 = element.item()?;
            let short = real(value.into(), 6);
            if short.parse() == Ok(value) { short } else { real(value.into(), 9) }
        }
        dtype => bail!("{dtype} elements cannot be printed"),
    };
    out.extend(text.bytes());
    Ok(())
}

fn write_quoted(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    for &byte in text {
        match byte {
            b'\n' | b'\r' | b'\t' | b'"' | b'\'' | b'\\' => out.extend(byte.escape_ascii()),
            _ if byte.is_ascii_control() => out.extend(format!("\\{byte:03o}").bytes()),
            _ => out.push(byte),
        }
    }
    out.push(b'"');
}
