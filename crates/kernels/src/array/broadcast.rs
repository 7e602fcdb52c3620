//! NumPy's broadcasting, and the walker that hands blocks of broadcast operands to inner loops.

use anyhow::{Result, bail, ensure};

use super::output::refill;
use super::{BLOCK, View, Writer, build};
use tensorscope_core::tensor::{DType, Dims, Rearrange, Tensor, alloc};

pub fn broadcast_shapes(left: &[usize], right: &[usize]) -> Result<Dims> {
    let (long, short) = if left.len() >= right.len() { (left, right) } else { (right, left) };
    let mut shape = Dims::from_slice(long);
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *size == 1 {
            *size = other;
        } else if other != 1 && other != *size {
            bail!("the shapes {left:?} and {right:?} do not broadcast");
        }
    }
    alloc::element_count(&shape)?;
    Ok(shape)
}

/// Reads a tensor of shape `from` as one of shape `to`, its axes lying along `axes`.
fn spread(from: &[usize], to: &[usize], axes: impl Iterator<Item = usize>) -> View {
    let mut view = View { offset: 0, axes: to.iter().map(|&size| (size, 0)).collect() };
    for (&(size, step), axis) in View::of(from).axes.iter().zip(axes) {
        view.axes[axis].1 = if size == 1 { 0 } else { step };
    }
    view
}

/// Axis `i` of the input becomes axis `axes[i]` of the result.
pub fn broadcast_in_dim(input: &Tensor, shape: &[usize], axes: &[usize]) -> Result<Tensor> {
    let fits = |(position, (&axis, &size)): (usize, (&usize, &usize))| {
        shape.get(axis).is_some_and(|&target| size == 1 || size == target) && !axes[..position].contains(&axis)
    };
    ensure!(
        axes.len() == input.rank() && axes.iter().zip(input.shape()).enumerate().all(fits),
        "{} cannot be broadcast to {shape:?} along the axes {axes:?}",
        input.summary()
    );
    spread(input.shape(), shape, axes.iter().copied()).read(input)
}

pub fn broadcast_to(input: &Tensor, shape: &[usize]) -> Result<Tensor> {
    ensure!(input.rank() <= shape.len(), "{} cannot be broadcast to {shape:?}", input.summary());
    broadcast_in_dim(input, shape, &(shape.len() - input.rank()..shape.len()).collect::<Dims>())
}

/// `value` holds one element, at any rank.
pub fn fill(value: &Tensor, shape: &[usize]) -> Result<Tensor> {
    ensure!(value.len() == 1, "expected one value to fill with, got {}", value.summary());
    broadcast_to(&value.reshaped(&[])?, shape)
}

/// An operand, read in blocks as if it had the result's shape.
enum Broadcast<'a, T> {
    Whole(&'a [T]),
    /// A scalar or a short row, repeated so often that any block is a slice of it.
    Periodic {
        repeated: Vec<T>,
        period: usize,
    },
    Strided(&'a [T], View),
}

impl<'a, T: Clone> Broadcast<'a, T> {
    /// `from` must broadcast to `to`.
    fn new(elements: &'a [T], from: &[usize], to: &[usize]) -> Self {
        let count: usize = to.iter().product();
        if count == elements.len() || count == 0 {
            return Broadcast::Whole(elements);
        }
        let view = spread(from, to, to.len() - from.len()..).simplified();
        match view.axes[..] {
            [(_, 0)] | [(_, 0), (..=BLOCK, 1)] => {
                let period = elements.len();
                let mut repeated = Vec::new();
                refill(&mut repeated, count.min(BLOCK + period), &mut |out| view.write(elements, 0, out));
                Broadcast::Periodic { repeated, period }
            }
            _ => Broadcast::Strided(elements, view),
        }
    }

    /// At most `BLOCK` elements from the flat index `start` of the result.
    fn block<'b>(&'b self, start: usize, count: usize, scratch: &'b mut Vec<T>) -> &'b [T] {
        match self {
            Broadcast::Whole(elements) => &elements[start..][..count],
            Broadcast::Periodic { repeated, period } => &repeated[start % period..][..count],
            Broadcast::Strided(elements, view) => {
                refill(scratch, count, &mut |out| view.write(elements, start, out));
                scratch
            }
        }
    }
}

/// An inner loop: appends one result for each pair of elements.
pub type Pairwise<'a, T, U> = &'a (dyn Fn(&[T], &[T], &mut Writer<U>) + Sync);

/// Combines two operands, each given with its shape, into the elements of their broadcast `shape`.
pub fn zip<T: Clone + Sync, U: Send>(
    operands: [(&[T], &[usize]); 2],
    shape: &[usize],
    cost: usize,
    combine: Pairwise<T, U>,
) -> Result<Vec<U>> {
    let [left, right] = operands.map(|(elements, from)| Broadcast::new(elements, from, shape));
    build(shape.iter().product(), 1, cost, &|mut start, out| {
        let mut left_scratch = Vec::new();
        let mut right_scratch = Vec::new();
        while out.remaining() > 0 {
            let count = out.remaining().min(BLOCK);
            combine(left.block(start, count, &mut left_scratch), right.block(start, count, &mut right_scratch), out);
            start += count;
        }
    })
}

/// Chooses element by element. All three operands broadcast.
pub fn select(condition: &Tensor, on_true: &Tensor, on_false: &Tensor) -> Result<Tensor> {
    struct Select<'a> {
        condition: Broadcast<'a, u8>,
        choices: [&'a [usize]; 2],
        shape: &'a [usize],
    }
    impl Rearrange for Select<'_> {
        fn run<T: Clone + Default + Send + Sync>(&self, inputs: &[&[T]]) -> Result<Vec<T>> {
            let [yes, no] = [0, 1].map(|side| Broadcast::new(inputs[side], self.choices[side], self.shape));
            build(self.shape.iter().product(), 1, 1, &|mut start, out| {
                let mut scratch = (Vec::new(), Vec::new(), Vec::new());
                while out.remaining() > 0 {
                    let count = out.remaining().min(BLOCK);
                    let flags = self.condition.block(start, count, &mut scratch.0);
                    let yes = yes.block(start, count, &mut scratch.1);
                    let no = no.block(start, count, &mut scratch.2);
                    out.extend(
                        flags.iter().zip(yes).zip(no).map(|((&flag, yes), no)| {
                            std::hint::select_unpredictable(flag != 0, yes.clone(), no.clone())
                        }),
                    );
                    start += count;
                }
            })
        }
    }

    ensure!(condition.dtype() == DType::Bool, "the condition must be boolean, but is {}", condition.summary());
    let shape = broadcast_shapes(condition.shape(), &broadcast_shapes(on_true.shape(), on_false.shape())?)?;
    let condition = Broadcast::new(condition.elements()?, condition.shape(), &shape);
    let work = Select { condition, choices: [on_true.shape(), on_false.shape()], shape: &shape };
    Tensor::rearrange(&[on_true, on_false], &shape, &work)
}
