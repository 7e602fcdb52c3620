//! Finds the steps that carry an attention mask to its softmax.
//!
//! No quantized type holds both a mask and the scores. How much that costs depends on the padding in each input, which
//! the samples may hardly have, so these steps stay in float whatever is measured.

use std::collections::BTreeSet;

use tensorscope_core::model::{Model, NodeId, ValueId};

use super::variants::{Variants, is_conversion};
use crate::problems::has_unsound_scale;
use crate::runtime::{self, Role};

/// A mask is made, reshaped, added and perhaps scaled on its way.
const LONGEST_WAY: usize = 6;

pub fn steps(variants: &Variants) -> BTreeSet<usize> {
    let model = &*variants.quantized;
    let mut nodes = BTreeSet::new();
    for step in &variants.steps {
        for &result in model[step.node].outputs.iter().filter(|&&result| has_unsound_scale(model, result)) {
            if follow(model, result, LONGEST_WAY, &mut nodes) {
                nodes.insert(step.node);
            }
        }
    }
    let steps = nodes.into_iter().filter_map(|node| variants.step_of(node));
    steps.filter(|&step| variants.steps[step].float.is_some()).collect()
}

/// Says whether `value` reaches a softmax, and adds the nodes on each way there.
fn follow(model: &Model, value: ValueId, steps_left: usize, nodes: &mut BTreeSet<NodeId>) -> bool {
    let mut reaches_one = false;
    for &node in model.consumers(value) {
        let role = runtime::role(model, node);
        let hands_on = is_conversion(model, node)
            || role.is_some_and(|role| {
                matches!(role, Role::Elementwise(_) | Role::Select) || role.moved_operands().is_some()
            });
        let is_on_the_way = matches!(role, Some(Role::Softmax { .. }))
            || nodes.contains(&node)
            || (hands_on
                && steps_left > 0
                && model[node].outputs.iter().any(|&result| follow(model, result, steps_left - 1, nodes)));
        if is_on_the_way {
            nodes.insert(node);
            reaches_one = true;
        }
    }
    reaches_one
}
