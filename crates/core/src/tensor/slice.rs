//! NumPy's basic indexing, as people type it: `[0, 1:5, ::-1, ..., None]`.

use std::num::IntErrorKind;

use anyhow::{Context, Result, bail, ensure};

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

fn is_ellipsis(part: &str) -> bool {
    matches!(part, "..." | "…")
}

fn is_new_axis(part: &str) -> bool {
    matches!(part, "None" | "newaxis" | "np.newaxis")
}

fn resolve(part: &str, axis: usize, size: usize) -> Result<Index> {
    let (start, stop, step) = match part.split(':').map(integer).collect::<Result<Vec<_>>>()?[..] {
        [Some(index)] => {
            let position = usize::try_from(from_start(index, size)).ok().filter(|&position| position < size);
            return position
                .map(Index::At)
                .with_context(|| format!("{index} is outside axis {axis}, whose size is {size}"));
        }
        [start, stop] => (start, stop, 1),
        [start, stop, step] => (start, stop, step.unwrap_or(1)),
        _ => bail!("axis {axis} needs an index or start:stop:step"),
    };
    let (start, len) = span(size, start, stop, step).with_context(|| format!("the step along axis {axis} is zero"))?;
    Ok(Index::Range { start, step: isize::try_from(step)?, len })
}

/// A negative index counts from the end.
fn from_start(index: i64, size: usize) -> i128 {
    i128::from(index) + if index < 0 { size as i128 } else { 0 }
}

/// The first position and the length of `start:stop:step` along an axis of `size`; none if the step is zero.
pub fn span(size: usize, start: Option<i64>, stop: Option<i64>, step: i64) -> Option<(usize, usize)> {
    if step == 0 {
        return None;
    }
    // A walk backwards ends before the first element, at -1.
    let (first, end) = if step > 0 { (0, size as i128) } else { (size as i128 - 1, -1) };
    let lowest = first.min(end);
    let highest = first.max(end);
    let start = start.map_or(first, |index| from_start(index, size).clamp(lowest, highest));
    let stop = stop.map_or(end, |index| from_start(index, size).clamp(lowest, highest));
    let distance = ((stop - start) * i128::from(step.signum())).max(0) as u64;
    let len = distance.div_ceil(step.unsigned_abs()) as usize;
    Some((if len > 0 { start as usize } else { 0 }, len))
}

fn integer(text: &str) -> Result<Option<i64>> {
    match text.trim().parse::<i64>() {
        Ok(value) => Ok(Some(value)),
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
