//! Writes a choice as a tflite file. All that the choice does not touch keeps the original's bytes.

use anyhow::{Result, ensure};
use bytes::Bytes;
use rustc_hash::FxHashMap;
use tensorscope_core::job::Job;
use tensorscope_core::model::{NodeId, ValueId};
use tensorscope_formats::tflite::{Draft, Operation, TensorIndex};

use super::variants::{Choice, Variants};
use crate::compare::Side;
use crate::extract::joined;
use crate::{ModelSource, load};

/// What a tflite operation has in the place of an operand that it leaves out.
const ABSENT: TensorIndex = -1;

pub fn write(quantized: &Side, variants: &Variants, choice: &Choice, job: &Job) -> Result<Bytes> {
    let graph = quantized.entry.graph;
    let mut draft = Draft::of(&quantized.model, graph)?;
    let given = quantized.model[graph].nodes.iter().copied().zip(draft.operations.drain(..)).collect();
    let mut writer = Writer { variants, draft, given, added: FxHashMap::default() };
    for node in variants.nodes(choice) {
        job.check()?;
        writer.add(node)?;
    }
    writer.draft.drop_unused_tensors();
    let bytes = joined(writer.draft.finish()?);
    quantized.model.ensure_unchanged()?;
    let written = load(ModelSource::Bytes { name: "the mended model", bytes: bytes.clone() }, job)?;
    ensure!(!written.diagnostics.has_errors(), "the mended model would not be a sound file");
    Ok(bytes)
}

struct Writer<'a> {
    variants: &'a Variants,
    draft: Draft,
    given: FxHashMap<NodeId, Operation>,
    added: FxHashMap<ValueId, TensorIndex>,
}

impl Writer<'_> {
    fn add(&mut self, id: NodeId) -> Result<()> {
        if let Some(operation) = self.given.get(&id) {
            self.draft.operations.push(operation.clone());
            return Ok(());
        }
        let node = &self.variants.model[id];
        let inputs = node.inputs.iter().map(|input| input.map_or(Ok(ABSENT), |value| self.tensor(value)));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let outputs = node.outputs.iter().map(|&value| self.tensor(value)).collect::<Result<Vec<_>>>()?;
        let Some(step) = self.variants.step_of(id).map(|step| &self.variants.steps[step]) else {
            self.draft.push_conversion(inputs[0], outputs[0]);
            return Ok(());
        };
        let mut operation = self.given[&step.node].clone();
        operation.inputs = inputs;
        operation.outputs = outputs;
        if step.float == Some(id) {
            operation.make_float();
        }
        self.draft.operations.push(operation);
        Ok(())
    }

    fn tensor(&mut self, id: ValueId) -> Result<TensorIndex> {
        let Some(&like) = self.variants.likes.get(&id) else { return self.draft.tensor(id) };
        if let Some(&tensor) = self.added.get(&id) {
            return Ok(tensor);
        }
        let value = &self.variants.model[id];
        let tensor = match value.constant() {
            Some(constant) => {
                self.draft.add_constant(&value.name, &constant.read()?, value.ty.quantization.as_deref())?
            }
            None => self.draft.add_float(&value.name, self.draft.tensor(like)?),
        };
        self.added.insert(id, tensor);
        Ok(tensor)
    }
}
