//! A copy of a tflite model in which one subgraph can be changed, to be saved as a new file.
//!
//! Whatever is not changed keeps the fields and the bytes of the original.

use std::io::{Cursor, Write};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use tensorscope_core::model::{Attachment, Format, GraphId, Model, Name, NodeId, ValueId};
use tensorscope_core::tensor::{DType, Quantization, Tensor};

use super::record::{Item, Record, WEIGHT_ALIGNMENT};
use super::{IDENTIFIER, payload, schema};
use crate::container::zip;
use crate::flatbuffer::Buffer;
use crate::part::Part;

/// Offsets within a flatbuffer have 31 bits. With more weights than this, they follow it instead.
const MOST_INLINE_BYTES: usize = 1800 << 20;
/// Metadata that counts tensors, operators or bytes, and so would mislead in a changed file.
const POSITIONAL_METADATA: [&[u8]; 4] =
    [b"OfflineMemoryAllocation", b"model_control_dependencies", b"debug_metadata", b"buffer_location"];

/// A position among the tensors of the subgraph that is being changed.
pub type TensorIndex = i32;

#[derive(Clone)]
pub struct Operation {
    /// -1 for an operand that is left out.
    pub inputs: Vec<TensorIndex>,
    pub outputs: Vec<TensorIndex>,
    record: Record,
}

impl Operation {
    /// Drops the options that only hold for quantized operands.
    pub fn make_float(&mut self) {
        if let Some(options) = self.record.inner("builtin_options") {
            options.remove("quantized_bias_type");
        }
    }
}

pub struct Draft {
    /// The model's fields but for the lists below.
    root: Record,
    codes: Vec<Record>,
    subgraphs: Vec<Record>,
    signatures: Vec<Record>,
    metadata: Vec<Record>,
    buffers: Vec<Bytes>,
    attachments: Vec<Attachment>,
    /// The subgraph that is being changed. Its tensors and operations are kept apart.
    subgraph: usize,
    tensors: Vec<Record>,
    pub operations: Vec<Operation>,
    tensor_of: FxHashMap<ValueId, TensorIndex>,
}

impl Draft {
    /// `operations` are then those of `graph`, in the order of its nodes.
    pub fn of(model: &Model, graph: GraphId) -> Result<Draft> {
        ensure!(model.format == Format::Tflite, "{} is not a tflite file", model.name);
        ensure!(!model.diagnostics.has_errors(), "{} is damaged, so a copy of it could not be trusted", model.name);
        let module = model[graph].module;
        let file = Buffer::new(model.modules[module as usize].bytes.clone());
        let mut root = Record::read(file.root()?, "Model")?;
        let graphs: Vec<GraphId> = model.graph_ids().filter(|&graph| model[graph].module == module).collect();
        let mut draft = Draft {
            codes: root.take("operator_codes"),
            subgraphs: root.take("subgraphs"),
            signatures: root.take("signature_defs"),
            metadata: root.take("metadata"),
            buffers: root.take("buffers").iter().map(|buffer| data(&file, buffer)).collect::<Result<_>>()?,
            attachments: Vec::new(),
            subgraph: graphs.iter().position(|&other| other == graph).unwrap_or(0),
            tensors: Vec::new(),
            operations: Vec::new(),
            tensor_of: FxHashMap::default(),
            root,
        };
        draft.root.remove("metadata_buffer");
        draft.metadata.retain(|entry| !POSITIONAL_METADATA.contains(&&entry.bytes("name")[..]));
        if draft.buffers.is_empty() {
            draft.buffers.push(Bytes::new());
        }
        if zip::is_at_end_of(file.bytes()) {
            zip::read(file.bytes(), &mut draft.attachments, &mut { zip::MOST_EXPANDED })?;
        }
        let values = values_by_graph(model);
        for (index, graph) in graphs.iter().enumerate().take(draft.subgraphs.len()) {
            draft.gather_far_data(model, index, &values[graph.index()], &file)?;
        }
        draft.open_subgraph(model, graph, &values[graph.index()]);
        Ok(draft)
    }

    /// Takes in what lies outside the flatbuffer, so that the copy stands alone.
    fn gather_far_data(&mut self, model: &Model, subgraph: usize, values: &[ValueId], file: &Buffer) -> Result<()> {
        let mut tensors = self.subgraphs[subgraph].take("tensors");
        let first_is_stored = values.first().is_some_and(|&value| model[value].constant().is_some());
        for (tensor, &value) in tensors.iter_mut().zip(values) {
            if tensor.number("external_buffer").is_some_and(|id| id != 0) {
                let constant = model[value].stored().with_context(|| format!("{:?} has no data", model[value].name))?;
                tensor.set("buffer", self.add_buffer(&constant.read()?)?);
                tensor.remove("external_buffer");
            }
            // Left out, it means the first tensor if that has data, and else none. That must survive renumbering.
            if let Some(details) = tensor.inner("quantization").and_then(|parameters| parameters.inner("details"))
                && details.number("zero_points").is_none()
            {
                details.set("zero_points", Item::Number(if first_is_stored { 0 } else { -1 }));
            }
        }
        let mut operators = self.subgraphs[subgraph].take("operators");
        for operator in &mut operators {
            if let Some(bytes) = far_bytes(file, operator, "large_options_offset", "large_options_size")? {
                operator.set("custom_options", Item::Vector(bytes));
            }
            operator.remove("large_options_offset");
            operator.remove("large_options_size");
        }
        self.subgraphs[subgraph].set("tensors", Item::Records(tensors));
        self.subgraphs[subgraph].set("operators", Item::Records(operators));
        Ok(())
    }

    fn open_subgraph(&mut self, model: &Model, graph: GraphId, values: &[ValueId]) {
        self.tensors = self.subgraphs[self.subgraph].take("tensors");
        self.tensor_of = values.iter().copied().zip(0..self.tensors.len() as TensorIndex).collect();
        for (record, &node) in self.subgraphs[self.subgraph].take("operators").into_iter().zip(&model[graph].nodes) {
            let operation = Operation { inputs: record.indices("inputs"), outputs: record.indices("outputs"), record };
            // A tensor that is written twice has a second value.
            let written = operation.outputs.iter().copied().filter(|&tensor| tensor >= 0);
            self.tensor_of.extend(model[node].outputs.iter().copied().zip(written));
            self.operations.push(operation);
        }
    }

    pub fn tensor(&self, value: ValueId) -> Result<TensorIndex> {
        self.tensor_of.get(&value).copied().context("the value belongs to another subgraph")
    }

    pub fn rename(&mut self, tensor: TensorIndex, name: &str) {
        self.tensors[tensor as usize].set("name", Item::text(name));
    }

    /// A tensor of `f32` with the shape of `like`.
    pub fn add_float(&mut self, name: &str, like: TensorIndex) -> TensorIndex {
        let mut tensor = self.tensors[like as usize].clone();
        tensor.remove("quantization");
        tensor.remove("sparsity");
        tensor.set("name", Item::text(name));
        tensor.set("type", Item::Number(0));
        tensor.set("buffer", Item::Number(0));
        self.add_tensor(tensor)
    }

    /// `quantization` has one scale, or one for each index along an axis.
    pub fn add_constant(
        &mut self,
        name: &str,
        data: &Tensor,
        quantization: Option<&Quantization>,
    ) -> Result<TensorIndex> {
        let shape: Vec<i32> = data.shape().iter().map(|&size| size.try_into()).collect::<Result<_, _>>()?;
        let type_number =
            schema::type_number(data.dtype()).with_context(|| format!("tflite has no {}", data.dtype()))?;
        let mut tensor = Record::new(
            "Tensor",
            [
                ("name", Item::text(name)),
                ("shape", Item::vector(&shape)),
                ("has_rank", Item::Number(1)),
                ("type", Item::Number(type_number)),
                ("buffer", self.add_buffer(data)?),
            ],
        );
        if let Some(quantization) = quantization {
            let scales: Vec<f32> = quantization.scales.iter().map(|&scale| scale as f32).collect();
            let zero_points: Vec<i64> = quantization.zero_points.iter().copied().cycle().take(scales.len()).collect();
            let fields = [
                ("scale", Item::vector(&scales)),
                ("zero_point", Item::vector(&zero_points)),
                ("quantized_dimension", Item::Number(quantization.channel_axis().unwrap_or(0) as i64)),
            ];
            tensor.set("quantization", Item::Record(Record::new("Quantization", fields)));
        }
        Ok(self.add_tensor(tensor))
    }

    fn add_tensor(&mut self, tensor: Record) -> TensorIndex {
        self.tensors.push(tensor);
        self.tensors.len() as TensorIndex - 1
    }

    fn add_buffer(&mut self, data: &Tensor) -> Result<Item> {
        self.buffers.push(payload::to_bytes(data)?);
        Ok(Item::Number(self.buffers.len() as i64 - 1))
    }

    /// Appends a `QUANTIZE` if `from` holds floats, and else a `DEQUANTIZE`.
    pub fn push_conversion(&mut self, from: TensorIndex, to: TensorIndex) {
        const QUANTIZE: i64 = 114;
        const DEQUANTIZE: i64 = 6;
        let source = &mut self.tensors[from as usize];
        let has_several_scales = source.inner("quantization").is_some_and(|by| by.bytes("scale").len() > 4);
        // Each with the first version that takes such an operand.
        let (number, version) = match schema::dtype(source.number("type").unwrap_or(0)) {
            Some(DType::F32) => (QUANTIZE, 1),
            _ if has_several_scales => (DEQUANTIZE, 5),
            Some(DType::I16) => (DEQUANTIZE, 3),
            _ => (DEQUANTIZE, 2),
        };
        let is_same = |code: &Record| (code.number("code"), code.number("version")) == (Some(number), Some(version));
        let index = self.codes.iter().position(is_same).unwrap_or_else(|| {
            let fields = [("short_code", number), ("code", number), ("version", version)];
            self.codes.push(Record::new("OperatorCode", fields.map(|(name, number)| (name, Item::Number(number)))));
            self.codes.len() - 1
        });
        let record = Record::new("Operation", [("code", Item::Number(index as i64))]);
        self.operations.push(Operation { inputs: vec![from], outputs: vec![to], record });
    }

    /// Makes the subgraph and its signatures give `new` where they gave `old`.
    pub fn replace_output(&mut self, old: TensorIndex, new: TensorIndex) {
        let subgraph = &mut self.subgraphs[self.subgraph];
        let outputs = subgraph.indices("outputs").into_iter().map(|tensor| if tensor == old { new } else { tensor });
        subgraph.set("outputs", Item::vector(&outputs.collect::<Vec<_>>()));
        for signature in signatures_of(&mut self.signatures, self.subgraph) {
            let mut entries = signature.take("outputs");
            for entry in entries.iter_mut().filter(|entry| entry.number("tensor") == Some(old.into())) {
                entry.set("tensor", Item::Number(new.into()));
            }
            signature.set("outputs", Item::Records(entries));
        }
    }

    /// Drops the subgraph's tensors that nothing names, and numbers the others afresh.
    pub fn drop_unused_tensors(&mut self) {
        let mut kept = IndexSet::new();
        self.renumber_tensors(&mut |tensor| kept.insert_full(tensor).0);
        // The scales of blocks are tensors too.
        let mut tensors = Vec::new();
        while let Some(mut tensor) = kept.get_index(tensors.len()).and_then(|&old| self.tensors.get(old).cloned()) {
            tensor.renumber("tensor", &mut |tensor| kept.insert_full(tensor).0);
            tensors.push(tensor);
        }
        self.tensors = tensors;
        self.tensor_of.clear();
    }

    fn renumber_tensors(&mut self, new_index: &mut dyn FnMut(usize) -> usize) {
        self.subgraphs[self.subgraph].renumber("tensor", new_index);
        for operation in &mut self.operations {
            let mut record = operation.to_record();
            record.renumber("tensor", new_index);
            *operation = Operation { inputs: record.indices("inputs"), outputs: record.indices("outputs"), record };
        }
        for signature in signatures_of(&mut self.signatures, self.subgraph) {
            signature.renumber("tensor", new_index);
        }
    }

    /// Puts the subgraph's tensors and operations back into it.
    fn close_subgraph(&mut self) {
        let operators = self.operations.drain(..).map(|operation| operation.to_record()).collect();
        self.subgraphs[self.subgraph].set("operators", Item::Records(operators));
        self.subgraphs[self.subgraph].set("tensors", Item::Records(std::mem::take(&mut self.tensors)));
    }

    /// The file, in pieces that share the original's weights where they can.
    pub fn finish(mut self) -> Result<Vec<Bytes>> {
        self.close_subgraph();
        self.write()
    }

    fn write(self) -> Result<Vec<Bytes>> {
        let mut root = self.root;
        root.set("subgraphs", Item::Records(self.subgraphs));
        root.set("signature_defs", Item::Records(self.signatures));
        root.set("metadata", Item::Records(self.metadata));
        // By convention the first buffer is empty, for all tensors that have no data.
        let mut buffers = IndexSet::from([None]);
        let has_data = |buffer: &usize| self.buffers.get(*buffer).is_some_and(|data| !data.is_empty());
        root.renumber("buffer", &mut |buffer| buffers.insert_full(Some(buffer).filter(has_data)).0);
        let buffers = buffers.into_iter().map(|buffer| buffer.map_or(Bytes::new(), |old| self.buffers[old].clone()));
        let mut codes = IndexSet::new();
        root.renumber("code", &mut |code| codes.insert_full(code).0);
        root.set("operator_codes", Item::Records(codes.into_iter().map(|code| self.codes[code].clone()).collect()));

        let mut pieces = lay_out(root, buffers.collect());
        if !self.attachments.is_empty() {
            pieces.push(archive(&self.attachments)?);
        }
        Ok(pieces)
    }
}

impl Operation {
    fn to_record(&self) -> Record {
        let mut record = self.record.clone();
        record.set("inputs", Item::vector(&self.inputs));
        record.set("outputs", Item::vector(&self.outputs));
        record
    }
}

/// `part` as a model of its own. One that has all of the operations keeps the tensors' indices, as a dump needs.
pub fn write_part(model: &Model, part: &Part) -> Result<Vec<Bytes>> {
    let mut draft = Draft::of(model, part.graph)?;
    let is_whole = part.nodes.len() == draft.operations.len();
    let mut nodes = model[part.graph].nodes.iter();
    draft.operations.retain(|_| nodes.next().is_some_and(|node: &NodeId| part.nodes.contains(node)));

    let mut signature = Record::new("Signature", [("key", Item::text("serving_default"))]);
    signature.set("subgraph", Item::Number(draft.subgraph as i64));
    for (list, ends) in [("inputs", &part.inputs), ("outputs", &part.outputs)] {
        let tensors = ends.iter().map(|&(_, value)| draft.tensor(value)).collect::<Result<Vec<_>>>()?;
        let entries = ends.iter().zip(&tensors).map(|((key, _), &tensor)| signature_entry(key, tensor));
        signature.set(list, Item::Records(entries.collect()));
        draft.subgraphs[draft.subgraph].set(list, Item::vector(&tensors));
    }
    // A constant that is fed loses its data: a buffer that does not exist becomes the empty one.
    for &(_, value) in &part.inputs {
        let tensor = draft.tensor(value)?;
        draft.tensors[tensor as usize].set("buffer", Item::Number(draft.buffers.len() as i64));
    }
    draft.signatures = vec![signature];
    // The rest describes the original's inputs and outputs.
    draft.metadata.retain(|entry| entry.bytes("name") != "TFLITE_METADATA");
    draft.attachments.clear();
    if !is_whole {
        draft.drop_unused_tensors();
    }
    draft.close_subgraph();

    // The part becomes the first subgraph, followed by those that it calls.
    let mut called = IndexSet::from([draft.subgraph]);
    let mut subgraphs = Vec::new();
    while let Some(&old) = called.get_index(subgraphs.len()) {
        let mut subgraph = draft.subgraphs.get(old).context("an operator calls a subgraph that is missing")?.clone();
        subgraph.renumber("subgraph", &mut |subgraph| called.insert_full(subgraph).0);
        subgraphs.push(subgraph);
    }
    draft.subgraphs = subgraphs;
    draft.signatures[0].set("subgraph", Item::Number(0));
    draft.write()
}

fn signature_entry(key: &Name, tensor: TensorIndex) -> Record {
    Record::new("SignatureEntry", [("key", Item::text(key)), ("tensor", Item::Number(tensor.into()))])
}

fn signatures_of(signatures: &mut [Record], subgraph: usize) -> impl Iterator<Item = &mut Record> {
    signatures.iter_mut().filter(move |signature| signature.number("subgraph") == Some(subgraph as i64))
}

/// The reader makes a value for each tensor, in order, before any other.
fn values_by_graph(model: &Model) -> Vec<Vec<ValueId>> {
    let mut values = vec![Vec::new(); model.graphs.len()];
    for value in model.value_ids() {
        values[model[value].graph.index()].push(value);
    }
    values
}

fn data(file: &Buffer, buffer: &Record) -> Result<Bytes> {
    Ok(far_bytes(file, buffer, "offset", "size")?.unwrap_or_else(|| buffer.bytes("data")))
}

/// Bytes that lie after the flatbuffer.
fn far_bytes(file: &Buffer, record: &Record, offset: &str, size: &str) -> Result<Option<Bytes>> {
    match record.number(offset) {
        Some(start @ 2..) => Ok(Some(file.slice(start as u64, record.number(size).unwrap_or(0) as u64)?)),
        _ => Ok(None),
    }
}

fn lay_out(mut root: Record, buffers: Vec<Bytes>) -> Vec<Bytes> {
    if buffers.iter().map(Bytes::len).sum::<usize>() <= MOST_INLINE_BYTES {
        let records = buffers.into_iter().map(|data| {
            if data.is_empty() {
                Record::new("Buffer", [])
            } else {
                Record::new("Buffer", [("data", Item::Vector(data))])
            }
        });
        root.set("buffers", Item::Records(records.collect()));
        return vec![root.to_file(IDENTIFIER).into()];
    }
    // The flatbuffer's length does not depend on the offsets that it holds, so a first writing gives it.
    let mut head_with = |mut offset: usize| {
        let mut records = vec![Record::new("Buffer", [])];
        for data in &buffers[1..] {
            let fields = [("offset", Item::Number(offset as i64)), ("size", Item::Number(data.len() as i64))];
            records.push(Record::new("Buffer", fields));
            offset += data.len().next_multiple_of(WEIGHT_ALIGNMENT);
        }
        root.set("buffers", Item::Records(records));
        root.to_file(IDENTIFIER)
    };
    let head_len = head_with(0).len().next_multiple_of(WEIGHT_ALIGNMENT);
    let head = Bytes::from(head_with(head_len));
    let padded = |data: Bytes| {
        let padding = data.len().next_multiple_of(WEIGHT_ALIGNMENT) - data.len();
        [data, vec![0; padding].into()]
    };
    std::iter::once(head).chain(buffers).flat_map(padded).collect()
}

/// The zip of labels and the like that follows a model.
fn archive(attachments: &[Attachment]) -> Result<Bytes> {
    let mut archive = ::zip::ZipWriter::new(Cursor::new(Vec::new()));
    // The libraries that read these on a phone take no compressed member.
    let options = ::zip::write::SimpleFileOptions::default().compression_method(::zip::CompressionMethod::Stored);
    for Attachment { name, bytes } in attachments {
        archive.start_file(name.as_str(), options)?;
        archive.write_all(bytes)?;
    }
    Ok(archive.finish()?.into_inner().into())
}
