//! Ensembles of decision trees, whose nodes are spelled as parallel lists of attributes.

pub const OPS: OpTable = &[
    Op::new("ai.onnx.ml.TreeEnsemble", ensemble).shape(regressor_shape),
    Op::new("ai.onnx.ml.TreeEnsembleClassifier", classifier).shape(classifier_shape).dtype(classifier_dtype),
    Op::new("ai.onnx.ml.TreeEnsembleRegressor", regressor).shape(regressor_shape).dtype(float32),
];

/// The older operators name what the newer one numbers.
const TESTS: [(&str, Comparison); 6] = [
    ("BRANCH_LEQ", Comparison::LessEqual),
    ("BRANCH_LT", Comparison::Less),
    ("BRANCH_GTE", Comparison::GreaterEqual),
    ("BRANCH_GT", Comparison::Greater),
    ("BRANCH_EQ", Comparison::Equal),
    ("BRANCH_NEQ", Comparison::NotEqual),
];
/// The newer operator's test for membership in a set.
const BRANCH_MEMBER: f64 = 6.0;
const AGGREGATES: [&str; 4] = ["AVERAGE", "SUM", "MIN", "MAX"];
const TRANSFORMS: [&str; 5] = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"];

enum Test {
    Compare(Comparison, f64),
    Among(Vec<f64>),
}

enum TreeNode {
    Branch {
        feature: usize,
        test: Test,
        missing_holds: bool,
        on_true: usize,
        on_false: usize,
    },
    /// A weight for some targets.
    Leaf(Vec<(usize, f64)>),
}

#[derive(Default)]
struct Forest {
    nodes: Vec<TreeNode>,
    roots: Vec<usize>,
}

impl Test {
    fn holds(&self, value: f64) -> bool {
        match *self {
            Test::Compare(Comparison::LessEqual, split) => value <= split,
            Test::Compare(Comparison::Less, split) => value < split,
            Test::Compare(Comparison::GreaterEqual, split) => value >= split,
            Test::Compare(Comparison::Greater, split) => value > split,
            Test::Compare(Comparison::Equal, split) => value == split,
            Test::Compare(Comparison::NotEqual, split) => value != split,
            Test::Among(ref members) => members.contains(&value),
        }
    }
}

/// The list `key`, or the tensor that stands for it, of `count` numbers if that is given.
fn numbers(call: &Call, key: &str, count: Option<usize>) -> Result<Vec<f64>> {
    let numbers = match call.node.attrs.get(&format!("{key}_as_tensor")).or(call.node.attrs.get(key)) {
        Some(Attr::Tensor(constant)) => constant.read()?.values()?.into_owned(),
        _ => call.attr_or(key, Vec::new())?,
    };
    ensure!(
        count.is_none_or(|count| count == numbers.len()),
        "the length of {key} differs from that of the other lists"
    );
    Ok(numbers)
}

fn indices(call: &Call, key: &str, count: usize) -> Result<Vec<usize>> {
    let indices: Vec<usize> = call.attr_or(key, Vec::new())?;
    ensure!(indices.len() == count, "the length of {key} differs from that of the other lists");
    Ok(indices)
}

impl Forest {
    /// From lists in which a tree and a number within it name a node. `prefix` begins the keys of the leaves' lists.
    fn from_named(call: &Call, prefix: &str) -> Result<Forest> {
        let modes = strings_attr(call.node, "nodes_modes")?;
        let count = modes.len();
        let trees = indices(call, "nodes_treeids", count)?;
        let features = indices(call, "nodes_featureids", count)?;
        let splits = numbers(call, "nodes_values", Some(count))?;
        let missing = numbers(call, "nodes_missing_value_tracks_true", None)?;
        let on_true: Vec<i64> = call.attr("nodes_truenodeids")?;
        let on_false: Vec<i64> = call.attr("nodes_falsenodeids")?;
        let names = trees.iter().copied().zip(call.attr::<Vec<i64>>("nodes_nodeids")?);
        let places: FxHashMap<(usize, i64), usize> = names.zip(0..).collect();
        let place = |tree: usize, node: Option<&i64>| {
            node.and_then(|&node| places.get(&(tree, node)))
                .copied()
                .with_context(|| format!("tree {tree} lacks a node"))
        };
        let mut forest = Forest::default();
        let mut seen = FxHashSet::default();
        for (index, mode) in modes.iter().enumerate() {
            if seen.insert(trees[index]) {
                forest.roots.push(index);
            }
            forest.nodes.push(match TESTS.iter().find(|(name, _)| mode == name) {
                Some(&(_, comparison)) => TreeNode::Branch {
                    feature: features[index],
                    test: Test::Compare(comparison, splits[index]),
                    missing_holds: missing.get(index).is_some_and(|&flag| flag != 0.0),
                    on_true: place(trees[index], on_true.get(index))?,
                    on_false: place(trees[index], on_false.get(index))?,
                },
                None if mode == "LEAF" => TreeNode::Leaf(Vec::new()),
                None => bail!("the mode {mode:?} is unknown"),
            });
        }
        let weights = numbers(call, &format!("{prefix}_weights"), None)?;
        let trees = indices(call, &format!("{prefix}_treeids"), weights.len())?;
        let targets = indices(call, &format!("{prefix}_ids"), weights.len())?;
        let leaves: Vec<i64> = call.attr(&format!("{prefix}_nodeids"))?;
        for (index, weight) in weights.into_iter().enumerate() {
            if let TreeNode::Leaf(votes) = &mut forest.nodes[place(trees[index], leaves.get(index))?] {
                votes.push((targets[index], weight));
            }
        }
        Ok(forest)
    }

    /// From one list of branches and one of leaves.
    fn from_numbered(call: &Call) -> Result<Forest> {
        let modes = numbers(call, "nodes_modes", None)?;
        let count = modes.len();
        let features = indices(call, "nodes_featureids", count)?;
        let splits = numbers(call, "nodes_splits", Some(count))?;
        let missing = numbers(call, "nodes_missing_value_tracks_true", None)?;
        let members = numbers(call, "membership_values", None)?;
        let mut sets = members.split(|member| member.is_nan());
        let children = |side: &str| -> Result<Vec<usize>> {
            let are_leaves = indices(call, &format!("nodes_{side}leafs"), count)?;
            let children = indices(call, &format!("nodes_{side}nodeids"), count)?.into_iter().zip(are_leaves);
            Ok(children.map(|(child, is_leaf)| if is_leaf == 0 { child } else { count + child }).collect())
        };
        let on_true = children("true")?;
        let on_false = children("false")?;
        let mut nodes = Vec::new();
        for (index, &mode) in modes.iter().enumerate() {
            ensure!((0.0..=BRANCH_MEMBER).contains(&mode), "the mode {mode} is unknown");
            let test = match TESTS.get(mode as usize) {
                Some(&(_, comparison)) => Test::Compare(comparison, splits[index]),
                None => Test::Among(sets.next().context("a set of members is missing")?.to_vec()),
            };
            let missing_holds = missing.get(index).is_some_and(|&flag| flag != 0.0);
            nodes.push(TreeNode::Branch {
                feature: features[index],
                test,
                missing_holds,
                on_true: on_true[index],
                on_false: on_false[index],
            });
        }
        let weights = numbers(call, "leaf_weights", None)?;
        let votes = indices(call, "leaf_targetids", weights.len())?.into_iter().zip(weights);
        nodes.extend(votes.map(|vote| TreeNode::Leaf(vec![vote])));
        Ok(Forest { nodes, roots: call.attr("tree_roots")? })
    }

    fn leaf(&self, mut place: usize, sample: &[f64]) -> Result<&[(usize, f64)]> {
        for _ in 0..self.nodes.len() {
            match self.nodes.get(place).context("a tree lacks a node")? {
                TreeNode::Leaf(votes) => return Ok(votes),
                TreeNode::Branch { feature, test, missing_holds, on_true, on_false } => {
                    let &value =
                        sample.get(*feature).with_context(|| format!("the samples have no feature {feature}"))?;
                    place = if test.holds(value) || (*missing_holds && value.is_nan()) { *on_true } else { *on_false };
                }
            }
        }
        bail!("a tree leads in a circle")
    }

    /// `[samples, targets]`, as `f64`.
    fn scores(&self, input: &Tensor, targets: usize, aggregate: &str) -> Result<Tensor> {
        let combine: fn(f64, f64) -> f64 = match aggregate {
            "SUM" | "AVERAGE" => |total, weight| total + weight,
            "MIN" => f64::min,
            "MAX" => f64::max,
            other => bail!("the aggregate {other:?} is unknown"),
        };
        let [samples, features] = as_rows(input)?.dims()?;
        let mut scores = alloc::filled(&[samples, targets], None)?;
        for (sample, scores) in input.values::<f64>()?.chunks(features.max(1)).zip(scores.chunks_mut(targets.max(1))) {
            Job::current().check()?;
            for &root in &self.roots {
                for &(target, weight) in self.leaf(root, sample)? {
                    let score = scores.get_mut(target).with_context(|| format!("there is no target {target}"))?;
                    *score = Some(score.map_or(weight, |score| combine(score, weight)));
                }
            }
        }
        let divisor = if aggregate == "AVERAGE" { self.roots.len() as f64 } else { 1.0 };
        Tensor::new(&[samples, targets], scores.into_iter().map(|score| score.unwrap_or(0.0) / divisor).collect())
    }
}

fn with_base_values(call: &Call, scores: Tensor) -> Result<Tensor> {
    let base = numbers(call, "base_values", None)?;
    if base.is_empty() {
        Ok(scores)
    } else {
        array::broadcast_to(&add(&scores, &Tensor::vector(base))?, scores.shape())
    }
}

fn ensemble(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let aggregate = AGGREGATES.get(call.attr_or("aggregate_function", 1usize)?).context("the aggregate is unknown")?;
    let name = TRANSFORMS.get(call.attr_or("post_transform", 0usize)?).context("the transform is unknown")?;
    let scores = call.prepared(&[], Forest::from_numbered)?.scores(input, call.attr("n_targets")?, aggregate)?;
    one(transform(name, &scores)?.cast(input.dtype())?)
}

fn regressor(call: &mut Call) -> Result<Outputs> {
    let forest = call.prepared(&[], |call| Forest::from_named(call, "target"))?;
    let scores = forest.scores(call.input(0)?, call.attr("n_targets")?, call.attr_or("aggregate_function", "SUM")?)?;
    one(transformed(call, &with_base_values(call, scores)?)?)
}

fn classifier(call: &mut Call) -> Result<Outputs> {
    let forest = call.prepared(&[], |call| Forest::from_named(call, "class"))?;
    let labels = typed_list(call.node, "classlabels")?;
    let mut scores = forest.scores(call.input(0)?, labels.len(), "SUM")?;
    let classes: Vec<usize> = call.attr("class_ids")?;
    if labels.len() != 2 || classes.iter().any(|&class| class != classes[0]) {
        return classified(call, &labels, &with_base_values(call, scores)?);
    }
    // With two classes, the trees may score only the second: by a probability, or else by a margin.
    scores = with_base_values(call, math::reduce(Reduction::Sum, &scores, &[1], true)?)?;
    let is_probability = numbers(call, "class_weights", None)?.iter().all(|&weight| weight >= 0.0)
        && call.attr_or("post_transform", "NONE")? == "NONE";
    let first = sub(&Tensor::scalar(f64::from(is_probability)), &scores)?;
    classified(call, &labels, &array::concat(&[&first, &scores], 1)?)
}

use anyhow::{Context, Result, bail, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use tensorscope_core::job::Job;
use tensorscope_core::model::Attr;
use tensorscope_core::tensor::{Tensor, alloc};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Comparison, Reduction};

use super::arithmetic::{add, sub};
use super::features::{as_rows, typed_list};
use super::operands::{float32, strings_attr};
use super::predictors::{classified, classifier_dtype, classifier_shape, regressor_shape, transform, transformed};
use crate::runtime::{Call, Op, OpTable, Outputs, one};
