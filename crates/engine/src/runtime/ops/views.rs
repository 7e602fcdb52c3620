//! How to read a role from a node, where TensorFlow and TFLite spell it alike.

use crate::runtime::Role;
use crate::runtime::role::Layer;
use crate::runtime::shape::{Inferred, Site, axes, known};

/// The order of the axes is input 1.
pub fn permutation_input(site: &Site) -> Inferred<Role> {
    let order = site.ints(1)?;
    Ok(Role::Permutation(Some(axes(&order, order.len())?)))
}

/// The reduced axes are input 1.
pub fn reduced_axes_input(site: &Site) -> Inferred<Role> {
    let Some(Role::Reduce(reduction, _)) = super::fixed_role(site.model, site.id) else { return known(None) };
    Ok(Role::Reduce(reduction, Some(axes(&site.ints(1)?, site.rank(0)?)?)))
}

pub fn batched_matrices(site: &Site) -> Inferred<Role> {
    let rank = site.rank(1)?;
    let layer = Layer::matrices(rank, site.attr_or("adj_y", false)?, rank.max(site.rank(0)?));
    Ok(Role::Layer(known(layer)?))
}
