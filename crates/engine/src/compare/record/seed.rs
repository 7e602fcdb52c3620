//! Made-up inputs that suit a model: within its quantized ranges and its tables, and large enough for its strides.

use anyhow::{Result, ensure};
use rustc_hash::FxHashSet;
use tensorscope_core::model::{Model, NodeId, ValueId};
use tensorscope_core::tensor::{DType, Dims, Shape, Tensor, ValueType, alloc};

use super::inputs::telling_names;
use crate::compare::Side;
use crate::compare::types::{self, Range};
use crate::feeds;
use crate::runtime::{self, Control, Role};

/// How many values are followed from an input to learn what it is for.
const MOST_FOLLOWED: usize = 64;
/// Open sizes grow only until an input has this many elements.
const MOST_ELEMENTS: usize = 1 << 22;

/// The choices that a model's types leave open.
#[derive(Clone, Copy)]
pub struct Seeding {
    /// An open size of the first axis, and of any other.
    batch: usize,
    size: usize,
    /// Integers are 0 or 1, which any table has.
    is_cautious: bool,
}

impl Seeding {
    /// A size of 1 hides every fault about axes, and five strides of 2 divide 32.
    pub const FIRST: Seeding = Seeding { batch: 2, size: 32, is_cautious: false };

    pub fn all() -> Vec<Seeding> {
        let mut all = Vec::new();
        for is_cautious in [false, true] {
            for batch in [2, 1] {
                all.extend([32, 8, 64, 128, 256, 2, 1].map(|size| Seeding { batch, size, is_cautious }));
            }
        }
        all
    }

    /// Values for the input `value` of A that suit its partner in B too.
    pub fn make(self, a: &Side, value: ValueId, partner: Option<(&Model, ValueId)>, seed: u64) -> Result<Tensor> {
        let ty = &*a.model[value].ty;
        let merged = partner.and_then(|(b, target)| ty.shape.merge(&b[target].ty.shape));
        let shape = self.sizes(merged.as_ref().unwrap_or(&ty.shape))?;
        let mut usage = Usage::default();
        usage.follow(&a.model, value);
        if let Some((b, target)) = partner {
            usage.follow(b, target);
        }
        let fixed = ValueType { shape: Shape::fixed(&shape), ..ty.clone() };
        let is_real = ty.dtype.is_some_and(DType::is_float) || types::quantization(ty).is_some();
        let is_integer = !is_real && ty.dtype.is_some_and(DType::is_integer);
        let is_named_mask = telling_names(a, value).iter().any(|name| name.to_lowercase().contains("mask"));

        if (usage.is_truth || is_named_mask) && ty.dtype.is_some_and(DType::is_plain) {
            return types::to_stored(&mask(&shape)?, ty);
        }
        if let Some(rows) = usage.table_rows.filter(|_| is_real || is_integer) {
            let indices = ValueType::tensor(DType::I64, fixed.shape);
            let last = if self.is_cautious { 1 } else { rows.saturating_sub(1) };
            return types::to_stored(&feeds::random_between(&indices, seed, 0.0, last as f64)?, ty);
        }
        match usage.range {
            Some(range) if is_real => types::to_stored(&bell(&shape, range, seed)?, ty),
            _ if is_integer && self.is_cautious => feeds::random_between(&fixed, seed, 0.0, 1.0),
            _ => feeds::random(&fixed, seed),
        }
    }

    fn sizes(self, shape: &Shape) -> Result<Dims> {
        let dims = shape.dims().unwrap_or_default();
        let open = |axis: usize| if axis == 0 && dims.len() > 1 { self.batch } else { self.size };
        let sizes: Dims = dims.iter().enumerate().map(|(axis, size)| size.unwrap_or(open(axis))).collect();
        let has_grown = self.size > Seeding::FIRST.size && dims.contains(&None);
        ensure!(!has_grown || alloc::element_count(&sizes)? <= MOST_ELEMENTS, "the input would be too large");
        Ok(sizes)
    }
}

/// What a model does with an input before it computes on it.
#[derive(Default)]
struct Usage {
    /// The narrowest range that it is quantized to.
    range: Option<Range>,
    /// The fewest rows of a table that it looks up in.
    table_rows: Option<usize>,
    /// It is read as true or false.
    is_truth: bool,
}

impl Usage {
    fn follow(&mut self, model: &Model, input: ValueId) {
        let mut seen = FxHashSet::default();
        let mut pending = vec![input];
        while seen.len() < MOST_FOLLOWED
            && let Some(value) = pending.pop()
        {
            if !seen.insert(value) {
                continue;
            }
            if let Some(range) = Range::of(&model[value].ty) {
                if self.range.is_none_or(|known| range.greatest - range.least < known.greatest - known.least) {
                    self.range = Some(range);
                }
                continue;
            }
            for &node in model.consumers(value) {
                pending.extend(self.read_by(model, node, value));
            }
        }
    }

    /// Learns what it can from one reader of `value`, and gives the values that hold the same numbers afterwards.
    fn read_by(&mut self, model: &Model, id: NodeId, value: ValueId) -> Vec<ValueId> {
        let node = &model[id];
        let position = node.inputs.iter().position(|input| *input == Some(value)).unwrap_or(0);
        let result_type = node.outputs.first().and_then(|&output| model[output].ty.dtype);
        let stays_integer = result_type.is_some_and(DType::is_integer) && model[value].ty.dtype == result_type;
        match runtime::role(model, id) {
            Some(Role::Gather { table, indices }) if position == indices => {
                if let Some(rows) = node.inputs.get(table).copied().flatten().and_then(|table| rows(model, table)) {
                    self.table_rows = Some(self.table_rows.map_or(rows, |known| known.min(rows)));
                }
                Vec::new()
            }
            Some(Role::Cast) if result_type == Some(DType::Bool) => {
                self.is_truth = true;
                Vec::new()
            }
            Some(Role::Call) => arguments(model, id, position),
            Some(Role::Copy) => node.outputs.get(position).copied().into_iter().collect(),
            Some(Role::Cast | Role::Quantize | Role::Pad) if position == 0 => node.outputs.to_vec(),
            // Exporters wrap a negative index around before they look it up.
            Some(Role::Select | Role::Elementwise(_)) if stays_integer => node.outputs.to_vec(),
            Some(role) => match role.moved_operands() {
                Some(moved) if moved.among(node.inputs.len()).contains(&position) => node.outputs.to_vec(),
                _ => Vec::new(),
            },
            None => Vec::new(),
        }
    }
}

/// What the functions of a call know its operand at `position` as.
fn arguments(model: &Model, call: NodeId, position: usize) -> Vec<ValueId> {
    let Ok(Control::Call(callees)) = runtime::control(model, call) else { return Vec::new() };
    let reading = callees.iter().filter(|callee| callee.operands.contains(&position));
    reading.filter_map(|callee| model[callee.graph].inputs.get(position - callee.operands.start).copied()).collect()
}

fn rows(model: &Model, table: ValueId) -> Option<usize> {
    match model[table].stored() {
        Some(stored) => stored.shape().first().copied(),
        None => *model[table].ty.shape.dims()?.first()?,
    }
}

/// Ones, with zeros in the last quarter of each row, as padding has.
fn mask(shape: &[usize]) -> Result<Tensor> {
    let width = shape.last().copied().unwrap_or(1).max(1);
    let elements = (0..alloc::element_count(shape)?).map(|index| f32::from(index % width < width - width / 4));
    Tensor::new(shape, alloc::collect(elements)?)
}

/// Values that gather in the middle of the range, as the data that it was calibrated on do. Evenly spread ones have
/// so much more energy that they would saturate the layers after it.
fn bell(shape: &[usize], range: Range, seed: u64) -> Result<Tensor> {
    const TERMS: usize = 4;
    let mut random = fastrand::Rng::with_seed(seed);
    let elements = (0..alloc::element_count(shape)?).map(|_| {
        let share = (0..TERMS).map(|_| random.f64()).sum::<f64>() / TERMS as f64;
        (range.least + share * (range.greatest - range.least)) as f32
    });
    Tensor::new(shape, alloc::collect(elements)?)
}
