//! Inputs, constants, and the operators that steer a v1 graph's execution. The machine acts on their roles.

use anyhow::Result;
use tensorscope_core::model::SIGNATURE_DEFAULT;
use tensorscope_core::tensor::Constant;

use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};

pub const OPS: OpTable = &[
    Op::new("Placeholder", signature_default).role(Role::Input),
    Op::new("PlaceholderV2", signature_default).role(Role::Input),
    Op::steering("_Arg", Role::Input),
    Op::steering("Const", Role::Constant),
    Op::steering("NoOp", Role::Join),
    Op::steering("NextIteration.Sink", Role::Join),
    Op::steering("ControlTrigger", Role::Trigger),
    Op::steering("Switch", Role::Switch),
    Op::steering("RefSwitch", Role::Switch),
    Op::steering("_SwitchN", Role::SwitchByIndex),
    Op::steering("Merge", Role::Merge),
    Op::steering("RefMerge", Role::Merge),
    Op::steering("Enter", Role::Enter),
    Op::steering("RefEnter", Role::Enter),
    Op::steering("Exit", Role::Exit),
    Op::steering("RefExit", Role::Exit),
    Op::steering("NextIteration", Role::NextIteration),
    Op::steering("NextIteration.Source", Role::NextIteration),
    Op::steering("RefNextIteration", Role::NextIteration),
];

/// A placeholder runs only if it is not fed and its signature gives it a value.
fn signature_default(call: &mut Call) -> Result<Outputs> {
    one(call.attr::<&Constant>(SIGNATURE_DEFAULT)?.load()?)
}
