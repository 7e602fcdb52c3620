//! NumPy's basic indexing, as people type it: `[0, 1:5, ::-1, ..., None]`.

use std::num::IntErrorKind;

use anyhow::{Result, bail, ensure};

use super::text::quote_within;

/// What becomes of one axis, with all bounds resolved.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Index {
    At(usize),
    Range { start: usize, step: isize, len: usize },
    NewAxis,
}

impl Index {
    pub fn whole(len: usize) -> Index {
        Index::Range { start: 0, step: 1, len }
    }
}

/// One index for each axis of `shape`, with new axes between them. The brackets are optional.
pub fn parse(expression: &str, shape: &[usize]) -> Result<Vec<Index>> {
    let expression = expression.trim();
    let inner = expression.strip_prefix('[').map_or(expression, |rest| rest.strip_suffix(']').unwrap_or(rest));
    let parts: Vec<&str> = inner.trim().split_terminator(',').map(str::trim).collect();
    let is_ellipsis = |part: &str| matches!(part, "..." | "…");
    let is_new_axis = |part: &str| matches!(part, "None" | "newaxis" | "np.newaxis");
    ensure!(parts.iter().filter(|part| is_ellipsis(part)).count() <= 1, "an index can hold only one ...");
    let given = parts.iter().filter(|part| !is_ellipsis(part) && !is_new_axis(part)).count();
    ensure!(given <= shape.len(), "there are {given} indices, but the rank is {}", shape.len());

    let mut indices = Vec::new();
    let mut sizes = shape.iter().copied().enumerate();
    for part in parts {
        if is_new_axis(part) {
            indices.push(Index::NewAxis);
        } else if is_ellipsis(part) {
            indices.extend(sizes.by_ref().take(shape.len() - given).map(|(_, size)| Index::whole(size)));
        } else if let Some((axis, size)) = sizes.next() {
            indices.push(resolve(part, axis, size)?);
        }
    }
    indices.extend(sizes.map(|(_, size)| Index::whole(size)));
    Ok(indices)
}

fn resolve(part: &str, axis: usize, size: usize) -> Result<Index> {
    let size = size as i128;
    let from_end = |index: i128| if index < 0 { index + size } else { index };
    let (start, stop, step) = match part.split(':').map(integer).collect::<Result<Vec<_>>>()?[..] {
        [Some(index)] => {
            ensure!((-size..size).contains(&index), "{index} is outside axis {axis}, whose size is {size}");
            return Ok(Index::At(from_end(index) as usize));
        }
        [start, stop] => (start, stop, 1),
        [start, stop, step] => (start, stop, step.unwrap_or(1)),
        _ => bail!("axis {axis} needs an index or start:stop:step"),
    };
    ensure!(step != 0, "the step along axis {axis} is zero");
    let (first, last) = if step > 0 { (0, size) } else { (size - 1, -1) };
    let bound = |given: Option<i128>, default| {
        given.map_or(default, |index| from_end(index).clamp(first.min(last), first.max(last)))
    };
    let (start, stop) = (bound(start, first), bound(stop, last));
    let len = (((stop - start) * step.signum()).max(0) as usize).div_ceil(step.unsigned_abs() as usize);
    Ok(Index::Range { start: if len > 0 { start as usize } else { 0 }, step: step as isize, len })
}

fn integer(text: &str) -> Result<Option<i128>> {
    match text.trim().parse::<isize>() {
        Ok(value) => Ok(Some(value as i128)),
        Err(error) if *error.kind() == IntErrorKind::Empty => Ok(None),
        Err(_) => bail!("{} is not an index", quote_within(text.trim().as_bytes(), 30)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_index_is_explained() {
        let cases = [
            ("0, 0, 0", "there are 3 indices, but the rank is 2"),
            (":, -4", "-4 is outside axis 1, whose size is 3"),
            ("::0", "the step along axis 0 is zero"),
            ("..., ...", "an index can hold only one ..."),
            ("1:x", "\"x\" is not an index"),
            (",1", "axis 0 needs an index or start:stop:step"),
        ];
        for (expression, expected) in cases {
            assert_eq!(parse(expression, &[2, 3]).unwrap_err().to_string(), expected);
        }
    }
}
