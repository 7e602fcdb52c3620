//! Affine maps, integer sets and strided layouts, as the text that stands for them. Older writers store that text.

use super::input::Input;
use super::types::size_text;
use crate::damage::Read;
use crate::mlir::DEEPEST_ATTRIBUTE;

/// A map names each of its dimensions, which cost the file nothing.
const MOST_DIMENSIONS: u64 = 256;

// The kinds of map, in the two low bits of the number of dimensions.
const IDENTITY: u64 = 0;
const PERMUTATION: u64 = 1;
const PROJECTION: u64 = 2;

pub fn map(input: &mut Input) -> Read<String> {
    let header = input.number()?;
    let dimensions = names(input, 'd', header >> 2)?;
    let mut symbols = Vec::new();
    let results = match header & 3 {
        IDENTITY => dimensions.clone(),
        PERMUTATION => dimensions.iter().map(|_| dimension(input)).collect::<Read<_>>()?,
        PROJECTION => input.list(dimension)?,
        _ => {
            let count = input.number()?;
            symbols = names(input, 's', count)?;
            input.list(|input| expression(input, 0))?
        }
    };
    Ok(format!("affine_map<{} -> ({})>", parameters(&dimensions, &symbols), results.join(", ")))
}

pub fn set(input: &mut Input) -> Read<String> {
    let dimension_count = input.number()?;
    let symbol_count = input.number()?;
    let parameters = parameters(&names(input, 'd', dimension_count)?, &names(input, 's', symbol_count)?);
    let mut constraints = input.list(|input| expression(input, 0))?;
    for constraint in &mut constraints {
        *constraint += if input.byte()? != 0 { " == 0" } else { " >= 0" };
    }
    Ok(format!("affine_set<{parameters} : ({})>", constraints.join(", ")))
}

pub fn strided_layout(input: &mut Input) -> Read<String> {
    let offset = input.signed()?;
    let strides = input.list(|input| input.signed().map(size_text))?.join(", ");
    Ok(match offset {
        0 => format!("strided<[{strides}]>"),
        _ => format!("strided<[{strides}], offset: {}>", size_text(offset)),
    })
}

fn names(input: &Input, letter: char, count: u64) -> Read<Vec<String>> {
    if count > MOST_DIMENSIONS {
        return Err(input.damage(format!("a map has {count} parameters, and the limit is {MOST_DIMENSIONS}")));
    }
    Ok((0..count).map(|index| format!("{letter}{index}")).collect())
}

fn parameters(dimensions: &[String], symbols: &[String]) -> String {
    match symbols {
        [] => format!("({})", dimensions.join(", ")),
        _ => format!("({})[{}]", dimensions.join(", "), symbols.join(", ")),
    }
}

fn dimension(input: &mut Input) -> Read<String> {
    Ok(format!("d{}", input.number()?))
}

/// An operator comes before its two operands.
fn expression(input: &mut Input, depth: usize) -> Read<String> {
    if depth >= DEEPEST_ATTRIBUTE {
        return Err(input.damage(format!("an expression nests deeper than the limit of {DEEPEST_ATTRIBUTE}")));
    }
    let operator = match input.number()? {
        0 => return dimension(input),
        1 => return Ok(format!("s{}", input.number()?)),
        2 => return Ok(input.signed()?.to_string()),
        3 => "+",
        4 => "*",
        5 => "mod",
        6 => "floordiv",
        7 => "ceildiv",
        kind => return Err(input.damage(format!("the kind of expression {kind} is unknown"))),
    };
    let text = format!("{} {operator} {}", expression(input, depth + 1)?, expression(input, depth + 1)?);
    Ok(if depth == 0 { text } else { format!("({text})") })
}
