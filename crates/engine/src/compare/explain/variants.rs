//! Changes of a step's attributes, its operator, and its small operands.

use anyhow::Result;
use tensorscope_core::model::{Attr, Operator};
use tensorscope_core::tensor::text::{preview, rounded};
use tensorscope_core::tensor::{Shape, Tensor};
use tensorscope_kernels::distance::LEAST_HUGE;

use super::{Trials, fits, where_shape_is_lost};
use crate::compare::pair::long_axes;
use crate::compare::{Cause, types};
use crate::runtime::role::{Binary, Function, Unary};
use crate::runtime::shape::Site;
use crate::runtime::{Edit, Role, ops};

/// Pairs of flags and of operands are tried among this many of the first.
const MOST_FLAGS: usize = 8;
const MOST_SWAPPED: usize = 6;
/// Larger float matrices are weights, whose layout differs from the source's even when they are right.
const LARGEST_REPLACED_MATRIX: usize = 16;
const SHOWN_CHARS: usize = 60;
/// What frameworks add to a variance by default.
const USUAL_EPSILONS: [f32; 5] = [1e-5, 1e-6, 1e-12, 1e-3, 1e-8];

/// Members of one enumeration.
const ENUMERATIONS: &[&[&str]] =
    &[&["NONE", "RELU", "RELU6", "RELU_N1_TO_1", "TANH"], &["SAME", "VALID"], &["REFLECT", "SYMMETRIC"]];

pub fn attributes(trials: &mut Trials) -> Result<()> {
    let pairing = trials.case.pairing;
    let a = pairing.reference.trace;
    let node = trials.node();
    let attrs = &pairing.b.model[node].attrs;
    let of_source: Vec<_> = trials.case.counterparts.iter().map(|&step| &a.model[a.steps[step].node].attrs).collect();
    let mut changes: Vec<Vec<(&str, Attr)>> = Vec::new();
    let mut flags: Vec<(&str, Attr)> = Vec::new();
    for (key, attr) in attrs.iter().filter(|(key, attr)| !key.starts_with('_') && !matches!(attr, Attr::Type(_))) {
        let mut options: Vec<Attr> = of_source.iter().filter_map(|attrs| attrs.get(key).cloned()).collect();
        match attr {
            Attr::Bool(value) => {
                options.push(Attr::Bool(!value));
                flags.push((key, Attr::Bool(!value)));
            }
            Attr::Float(_) | Attr::Double(_) => {
                let all = of_source.iter().flat_map(|attrs| attrs.iter()).map(|(_, attr)| attr);
                options.extend(all.filter(|attr| matches!(attr, Attr::Float(_) | Attr::Double(_))).cloned());
                options.push(Attr::Float(1.0));
            }
            Attr::Int(_) if key.contains("axis") => options.extend((0..trials.case.got.rank() as i64).map(Attr::Int)),
            Attr::Int(value) if key.contains("dilation") => options.extend([1, value.saturating_mul(2)].map(Attr::Int)),
            _ => {
                let members =
                    ENUMERATIONS.iter().find(|members| attr.as_str().is_some_and(|text| members.contains(&text)));
                options.extend(members.into_iter().copied().flatten().map(|&member| Attr::Enum(member.into())));
            }
        }
        options.retain(|option| option.to_string() != attr.to_string());
        changes.extend(options.into_iter().map(|option| vec![(key.as_str(), option)]));
    }
    // Two flags that exclude each other can only be changed together.
    for (position, second) in flags.iter().enumerate().take(MOST_FLAGS) {
        changes.extend(flags[..position].iter().map(|first| vec![first.clone(), second.clone()]));
    }

    for change in changes {
        let described =
            change.iter().filter_map(|(key, new)| Some(format!("{key} is {} and should be {new}", attrs.get(key)?)));
        let text = format!("An attribute differs: {}", described.collect::<Vec<_>>().join("; "));
        let cause = match change[0].0 {
            key if key.contains("axis") || key.contains("axes") => Cause::Axis,
            key if key.contains("epsilon") => Cause::Epsilon,
            _ => Cause::Attribute,
        };
        let edits = change.into_iter().map(|(key, attr)| Edit::Attribute { node, key: key.into(), attr });
        trials.try_edits(edits.collect(), cause, text)?;
    }
    Ok(())
}

/// Every other operator of the vocabulary that has the same kind of role.
pub fn operators(trials: &mut Trials) -> Result<()> {
    let model = trials.case.pairing.b.model;
    let node = trials.node();
    let current = &model[node].op;
    let Some(role) = trials.this().role else { return Ok(()) };
    let site = Site::declared(model, node);
    for (vocabulary, op) in
        ops::all().filter(|(vocabulary, op)| *vocabulary == current.vocabulary && op.name != current.name)
    {
        if op.role_at(&site).is_some_and(|other| are_kindred(role, other)) {
            let edit = Edit::Operator { node, op: Operator::new(op.name, vocabulary, op.name) };
            trials.try_edits(
                vec![edit],
                Cause::Operator,
                format!("The operator is {} and should be {}", current.name, op.name),
            )?;
        }
    }
    Ok(())
}

fn are_kindred(role: Role, other: Role) -> bool {
    use Function::{Binary, Compare, Other, Unary};
    match (role, other) {
        (Role::Elementwise(x), Role::Elementwise(y)) => {
            matches!((x, y), (Unary(_) | Other, Unary(_) | Other) | (Binary(_), Binary(_)) | (Compare(_), Compare(_)))
        }
        (Role::Pool(_), Role::Pool(_))
        | (Role::Resize { .. }, Role::Resize { .. })
        | (Role::Reduce(..), Role::Reduce(..))
        | (Role::ArgExtreme(_), Role::ArgExtreme(_))
        | (Role::Softmax { .. }, Role::Softmax { .. }) => true,
        _ => false,
    }
}

/// Other axes to reduce over, and all axes for a step that takes only the last.
pub fn axes(trials: &mut Trials) -> Result<()> {
    let Some(data) = trials.operand(0)? else { return Ok(()) };
    match trials.this().role {
        Some(Role::Reduce(..) | Role::ArgExtreme(_)) => {
            let Some(current) = trials.operand(1)?.filter(|axes| axes.dtype().is_integer()) else { return Ok(()) };
            let rank = data.rank() as i64;
            let runs = (0..rank).flat_map(|first| (first..rank).map(move |last| Vec::from_iter(first..=last)));
            for axes in runs {
                let text = format!(
                    "It reduces over the wrong axes: they are {} and should be {axes:?}",
                    preview(&current, SHOWN_CHARS)
                );
                trials.try_operand(1, Tensor::vector(axes).cast(current.dtype())?, Cause::Axis, text)?;
            }
        }
        Some(Role::Normalize | Role::Softmax { .. }) => {
            for kept in 0..data.rank().saturating_sub(1) {
                let rows: usize = data.shape()[..kept].iter().product();
                let axes = if kept == 0 { "all axes".into() } else { format!("all axes from {kept} on") };
                let text = format!("It normalizes over the last axis alone, and the source over {axes}");
                trials.try_operand(0, data.reshaped(&[rows, data.len() / rows.max(1)])?, Cause::Axis, text)?;
            }
        }
        _ => {}
    }
    Ok(())
}

pub fn swapped_operands(trials: &mut Trials) -> Result<()> {
    let node = trials.node();
    for second in 0..trials.this().inputs.len().min(MOST_SWAPPED) {
        for first in 0..second {
            if let (Some(x), Some(y)) = (trials.operand(first)?, trials.operand(second)?)
                && x.dtype() == y.dtype()
                && (x.rank() == y.rank() || !trials.this().is_layer())
            {
                let edits = vec![
                    Edit::Operand { node, index: first, tensor: y },
                    Edit::Operand { node, index: second, tensor: x },
                ];
                trials.try_edits(edits, Cause::OperandOrder, format!("Operands {first} and {second} are swapped"))?;
            }
        }
    }
    Ok(())
}

/// Each operand in the shape that the source has it in. If that helps, the fault is where that shape was lost.
pub fn source_shapes(trials: &mut Trials) -> Result<()> {
    let pairing = trials.case.pairing;
    for position in 0..trials.this().inputs.len().min(MOST_SWAPPED) {
        let Some(input) = trials.this().operand(position) else { continue };
        let Some(partner) = pairing.partner(input).filter(|_| pairing.b.signals[input].producer.is_some()) else {
            continue;
        };
        let shape = &pairing.b.signals[input].shape;
        // A step that only drops an axis of 1 leaves open which of two values of the source is the partner.
        let a = pairing.reference.trace;
        let before = a.producer(partner.signal).and_then(|step| step.operand(0));
        let mut shapes = [Some(partner.signal), before].into_iter().flatten().map(|signal| &a.signals[signal].shape);
        let given = pairing.given(input)?;
        let source = shapes.find(|&other| other != shape && long_axes(other) == long_axes(shape));
        let source = source.unwrap_or(&a.signals[partner.signal].shape);
        if partner.order.is_some() || source == shape || trials.is_done() {
            continue;
        }
        let text = format!(
            "Its values are right, but a later operation gets them as [{}], and in the source as [{}]",
            Shape::fixed(shape),
            Shape::fixed(source)
        );
        trials.try_operand(position, given.reshaped(source)?, Cause::Shape, text)?;
        if let Some((signal, _)) = &mut trials.found {
            *signal = where_shape_is_lost(pairing, input);
        }
    }
    Ok(())
}

/// Each constant operand replaced by one of the source's, or by a usual epsilon where it is one.
pub fn source_constants(trials: &mut Trials) -> Result<()> {
    let options = trials.case.source_constants()?;
    for (position, current) in trials.case.constants(trials.step)? {
        let is_float = current.dtype().is_float();
        if is_float && trials.this().is_layer() && current.rank() >= 2 && current.len() > LARGEST_REPLACED_MATRIX {
            continue;
        }
        let name = trials.operand_name(position);
        let is_epsilon = is_float && current.len() == 1 && guards_a_root(trials);
        let usual = USUAL_EPSILONS.map(Tensor::scalar);
        for option in options.iter().chain(if is_epsilon { &usual[..] } else { &[] }) {
            if option.len() != current.len() || option.dtype().is_float() != is_float || trials.is_done() {
                continue;
            }
            let option = option.reshaped(current.shape())?.cast(current.dtype())?;
            if option == current {
                continue;
            }
            let [is, was] = [&current, &option].map(|tensor| preview(tensor, SHOWN_CHARS));
            let least = types::extremes_of(&option)?.0;
            let (cause, text) = if is_epsilon {
                (Cause::Epsilon, format!("The epsilon is {is} and should be {was}"))
            } else if is_float && least <= -LEAST_HUGE && types::extremes_of(&current)?.0 > -LEAST_HUGE {
                (
                    Cause::LostMask,
                    format!("A mask is lost: {name} is {is}, and the source's reaches {}", rounded(least, 3)),
                )
            } else if matches!(trials.this().role, Some(Role::Reduce(..) | Role::Permutation(_))) && !is_float {
                (Cause::Axis, format!("The axes are {is} and should be {was}"))
            } else if let Some(relation) = fits::relation(&current, &option) {
                (Cause::Constant, format!("The values of {name} {relation}"))
            } else {
                (Cause::Constant, format!("A constant differs: {name} is {is}, and the source's is {was}"))
            };
            trials.try_operand(position, option, cause, text)?;
        }
    }
    Ok(())
}

/// Whether the step adds to a value, or bounds it, just before its root is taken.
fn guards_a_root(trials: &Trials) -> bool {
    let b = trials.case.pairing.b;
    let takes_root = |step: usize| {
        matches!(b.steps[step].role, Some(Role::Elementwise(Function::Unary(Unary::Sqrt | Unary::Rsqrt))))
    };
    matches!(trials.this().role, Some(Role::Elementwise(Function::Binary(Binary::Add | Binary::Max))))
        && b.readers(trials.step).any(takes_root)
}
