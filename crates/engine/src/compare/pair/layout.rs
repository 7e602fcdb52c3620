//! A value of the source in the converted model's order of axes.

use anyhow::Result;
use tensorscope_core::tensor::{Dims, Tensor};
use tensorscope_kernels::array;

use crate::compare::record::SignalId;

/// A tensor with more long axes has too many orders of them to try.
const MOST_REORDERED: usize = 5;

/// A signal of the source, perhaps with its axes in another order.
#[derive(Clone, PartialEq, Debug)]
pub struct Partner {
    pub signal: SignalId,
    /// An order of its axes that are longer than 1, since the others may come and go.
    pub order: Option<Dims>,
}

impl From<SignalId> for Partner {
    fn from(signal: SignalId) -> Partner {
        Partner { signal, order: None }
    }
}

impl Partner {
    /// `axes` is an order of all axes of `shape`.
    pub fn with_axes(signal: SignalId, shape: &[usize], axes: Option<&[usize]>) -> Partner {
        let long = axes.unwrap_or_default().iter().filter(|&&axis| shape[axis] != 1);
        let order: Dims = long.map(|&axis| long_axes(&shape[..axis]).len()).collect();
        Partner { signal, order: (!order.is_sorted()).then_some(order) }
    }

    /// The reverse of `with_axes`.
    pub fn axes(&self, shape: &[usize]) -> Option<Vec<usize>> {
        let (short, long): (Vec<usize>, Vec<usize>) = (0..shape.len()).partition(|&axis| shape[axis] == 1);
        Some(short.into_iter().chain(self.order.as_ref()?.iter().map(|&axis| long[axis])).collect())
    }

    /// The source's tensor in this order, and in `shape` if that has as many elements.
    pub fn arrange(&self, tensor: &Tensor, shape: &[usize]) -> Result<Tensor> {
        if tensor.len() != shape.iter().product::<usize>() {
            return Ok(tensor.clone());
        }
        match &self.order {
            Some(order) => array::transpose(&tensor.reshaped(&long_axes(tensor.shape()))?, order)?.reshaped(shape),
            None => tensor.reshaped(shape),
        }
    }

    /// The reverse of `arrange`, for a source's tensor of `shape`.
    pub fn restore(&self, tensor: &Tensor, shape: &[usize]) -> Result<Tensor> {
        let Some(order) = &self.order else { return tensor.reshaped(shape) };
        let sizes = long_axes(shape);
        let arranged: Dims = order.iter().map(|&axis| sizes[axis]).collect();
        let mut inverse = order.clone();
        for (position, &axis) in order.iter().enumerate() {
            inverse[axis] = position;
        }
        array::transpose(&tensor.reshaped(&arranged)?, &inverse)?.reshaped(shape)
    }

    /// Where `arrange` puts the element at the flat index `place` of a tensor whose long axes have `sizes`.
    pub fn place(&self, sizes: &[usize], place: usize) -> usize {
        let Some(order) = &self.order else { return place };
        let index_along = |axis: usize| place / sizes[axis + 1..].iter().product::<usize>().max(1) % sizes[axis].max(1);
        order.iter().fold(0, |flat, &axis| flat * sizes[axis] + index_along(axis))
    }
}

pub fn long_axes(shape: &[usize]) -> Dims {
    shape.iter().copied().filter(|&size| size != 1).collect()
}

/// The other orders of the long axes of `from` that give `to`, or give it once neighbouring axes are merged.
/// Those that need no merging come first.
pub fn other_orders(from: &[usize], to: &[usize]) -> Vec<Dims> {
    let from = long_axes(from);
    let to = long_axes(to);
    if from.len() > MOST_REORDERED || from.contains(&0) {
        return Vec::new();
    }
    let mut orders = vec![Dims::new()];
    for _ in 0..from.len() {
        let mut longer = Vec::new();
        for order in &orders {
            for axis in (0..from.len()).filter(|axis| !order.contains(axis)) {
                longer.push(order.iter().copied().chain([axis]).collect());
            }
        }
        orders = longer;
    }
    let sizes = |order: &Dims| order.iter().map(|&axis| from[axis]).collect::<Dims>();
    orders.retain(|order| !order.is_sorted() && merges_into(&sizes(order), &to));
    orders.sort_by_key(|order| sizes(order) != to);
    orders
}

/// Whether each size of `to` is the product of the next few of `from`.
pub fn merges_into(from: &[usize], to: &[usize]) -> bool {
    let mut sizes = from.iter();
    to.iter().all(|&wanted| {
        let mut product = 1;
        while product < wanted
            && let Some(size) = sizes.next()
        {
            product *= size;
        }
        product == wanted
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arranging_restoring_and_probing_agree() {
        let shape = [1, 2, 3, 4];
        let tensor = Tensor::new(&shape, (0..24).collect::<Vec<i32>>()).unwrap();
        let partner = Partner::with_axes(0, &shape, Some(&[0, 2, 3, 1]));
        assert_eq!(other_orders(&shape, &[1, 3, 4, 2]), [partner.order.clone().unwrap()]);
        let arranged = partner.arrange(&tensor, &[12, 2]).unwrap();
        for place in 0..24 {
            assert_eq!(arranged.elements::<i32>().unwrap()[partner.place(&[2, 3, 4], place)], place as i32);
        }
        assert_eq!(partner.restore(&arranged, &shape).unwrap(), tensor);
    }
}
