//! Runs a node in half precision, and says where values reach or come near its limit.

use anyhow::Result;
use tensorscope_core::model::{Node, NodeId};
use tensorscope_core::tensor::text::rounded;
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::half;

use super::control::Caller;
use super::{Machine, Operands};
use crate::runtime::op::Run;
use crate::runtime::{Op, Outputs};

impl Machine<'_, '_> {
    pub(super) fn run_in_half(&mut self, op: &'static Op, node: &Node, caller: Caller) -> Result<Outputs> {
        // The nodes of a called graph each have a precision of their own.
        if !matches!(op.run, Run::Adapter(_)) {
            return self.run_op(op, node, caller);
        }
        let mut operands: Operands = caller.operands.into();
        let mut operands_are_finite = true;
        for (index, operand) in operands.iter_mut().enumerate() {
            let Some(operand) = operand.as_mut().filter(|operand| operand.tensor.dtype() == DType::F32) else {
                continue;
            };
            self.report_peak(caller.node, &format!("operand {index}"), &operand.tensor, half::LIMIT)?;
            operand.tensor = half::round(&operand.tensor)?;
            operands_are_finite &= is_finite(&operand.tensor)?;
        }
        let mut outputs = half::with_half_sums(|| self.run_op(op, node, Caller { operands: &operands, ..caller }))?;
        for output in outputs.iter_mut().filter(|output| output.dtype() == DType::F32) {
            if operands_are_finite && !is_finite(output)? {
                self.kept.messages.push_once(caller.node, "in f16, its result is not finite, though its operands are");
            } else {
                self.report_peak(caller.node, "its result", output, half::NEAR_THE_LIMIT)?;
            }
            *output = half::round(output)?;
        }
        Ok(outputs)
    }

    fn report_peak(&mut self, node: NodeId, subject: &str, tensor: &Tensor, least_reported: f32) -> Result<()> {
        let peak = half::finite_peak(tensor.elements()?);
        if peak > least_reported {
            let place = if half::nearest(peak).is_finite() { "near" } else { "beyond" };
            let text = format!("{subject} reaches {}, {place} f16's limit of 65504", rounded(peak.into(), 2));
            self.kept.messages.push_once(node, &text);
        }
        Ok(())
    }
}

fn is_finite(tensor: &Tensor) -> Result<bool> {
    Ok(tensor.elements::<f32>()?.iter().all(|value| value.is_finite()))
}
