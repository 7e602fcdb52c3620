//! The tflite reader. It reads no weight, and keeps whatever damage leaves reachable.

mod flexbuffer;
mod metadata;
mod operators;
mod payload;
mod schema;
mod subgraph;
mod table;
mod tensors;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
pub use operators::flex_attrs;
use rustc_hash::FxHashSet;
use table::{Buffer, Damage, Read, Table, Tables};

use crate::job::Job;
use crate::model::{
    Attr, Attrs, Diagnostic, Format, Graph, GraphId, GraphKind, Initializer, Model, Name, Operator, Signature, ValueId,
};

const IDENTIFIER: &[u8] = b"TFL3";

const OPERATOR_CODES: usize = 1;
const SUBGRAPHS: usize = 2;
const BUFFERS: usize = 4;
const SIGNATURES: usize = 7;

pub fn looks_like(bytes: &[u8]) -> bool {
    bytes.get(4..8) == Some(IDENTIFIER)
}

/// A custom operator's options: the entries of a flexbuffer map, or else the bytes themselves.
pub fn custom_attrs(bytes: &Bytes) -> Attrs {
    match flexbuffer::decode(bytes) {
        Some(Attr::Dict(attrs)) => Arc::unwrap_or_clone(attrs),
        _ if bytes.is_empty() => Attrs::default(),
        _ => Attrs::from_iter([("custom_options", Attr::String(bytes.clone()))]),
    }
}

/// The lists that all subgraphs refer to.
struct File<'a> {
    buffers: Read<Tables<'a>>,
    /// `None` where the code is damaged.
    operators: Vec<Option<Arc<Operator>>>,
    subgraph_names: Vec<Name>,
}

impl File<'_> {
    /// The bytes of a buffer, which lie after the flatbuffer in a file too large for 32-bit offsets.
    fn buffer_bytes(&self, index: u32) -> Read<Bytes> {
        let buffers = self.buffers.clone()?;
        if index == 0 && buffers.count == 0 {
            return Ok(Bytes::new());
        }
        let buffer = buffers.get(index as usize)?;
        match buffer.number::<u64>(1)? {
            0 | 1 => buffer.bytes(0),
            offset => buffer.buffer.slice(offset, buffer.number(2)?),
        }
    }
}

fn report(part: &str, damage: &Damage) -> Diagnostic {
    Diagnostic::error(format!("{part} cannot be read: {damage}")).at(damage.offset)
}

pub fn read(bytes: &Bytes, job: &Job) -> Result<Model> {
    const BROKEN: &str = "the tflite file is cut short or damaged, and none of its subgraphs can be reached";
    let buffer = Buffer::new(bytes.clone());
    let root = buffer.root().context(BROKEN)?;
    let subgraphs: Vec<Read<Table>> = root.tables(SUBGRAPHS).context(BROKEN)?.iter().collect();
    match subgraphs.first() {
        None => bail!("the tflite file holds no subgraph"),
        Some(Err(damage)) if subgraphs.iter().all(Result::is_err) => return Err(damage.clone()).context(BROKEN),
        _ => {}
    }

    let mut model = Model::new(Format::Tflite);
    let operators = read_operators(root, &mut model);
    let file = File { buffers: root.tables(BUFFERS), operators, subgraph_names: unique_names(&subgraphs) };
    let mut values = Vec::new();
    for (index, (subgraph, name)) in subgraphs.iter().zip(&file.subgraph_names).enumerate() {
        let graph = model.add_graph(Graph { sequential: true, ..Graph::new(name.clone(), GraphKind::Function) });
        values.push(match subgraph {
            Ok(table) => subgraph::read(&file, &mut model, graph, *table, job)?,
            Err(damage) => {
                model.diagnostics.push(report(&format!("subgraph {index}"), damage));
                Vec::new()
            }
        });
    }
    model.modules[0].main = Some(GraphId::from_index(0));
    // A run of a part of the graph needs its variables and tables too, though no edge leads to their initializer.
    let initializers = model.node_ids().filter(|&node| model[node].op.name == "CALL_ONCE" && !model[node].damaged);
    model.modules[0].initializers = initializers.map(Initializer::Node).collect();
    if let Err(damage) = read_signatures(root, &values, &mut model) {
        model.diagnostics.push(report("the signatures", &damage));
    }
    metadata::read(&file, root, &mut model);
    if let Err(damage) = buffer.charge(0, 0) {
        model.diagnostics.push(report("the rest of the model", &damage));
    }
    Ok(model)
}

fn read_operators(root: Table, model: &mut Model) -> Vec<Option<Arc<Operator>>> {
    let codes = root.tables(OPERATOR_CODES).unwrap_or_else(|damage| {
        model.diagnostics.push(report("the operator codes", &damage));
        Tables::empty(root.buffer)
    });
    let read = |(index, code): (usize, Read<Table>)| {
        let operator = code.and_then(operators::operator);
        let diagnostic = match &operator {
            Err(damage) => Some(report(&format!("operator code {index}"), damage)),
            Ok(op) => (op.spelling.strip_prefix(operators::UNKNOWN).and_then(|rest| rest.strip_prefix('_')))
                .map(|number| Diagnostic::warning(format!("the builtin operator number {number} is unknown"))),
        };
        diagnostic.into_iter().for_each(|diagnostic| model.diagnostics.push(diagnostic));
        operator.ok()
    };
    codes.iter().enumerate().map(read).collect()
}

/// Subgraphs are called by name here and by index in the file, where names may be missing or repeated.
fn unique_names(subgraphs: &[Read<Table>]) -> Vec<Name> {
    let mut taken = FxHashSet::default();
    let name = |(index, subgraph): (usize, &Read<Table>)| {
        let mut name = subgraph.clone().and_then(|table| table.string(subgraph::NAME)).unwrap_or_default();
        if name.is_empty() {
            name = if index == 0 { "main".into() } else { format!("subgraph#{index}") };
        }
        while !taken.insert(name.clone()) {
            name = format!("{name}#{index}");
        }
        Name::from(name)
    };
    subgraphs.iter().enumerate().map(name).collect()
}

fn read_signatures(root: Table, values: &[Vec<ValueId>], model: &mut Model) -> Read<()> {
    for signature in root.tables(SIGNATURES)?.iter() {
        let signature = signature?;
        let lacks = |what: &str, index: usize| Damage::new(signature.position, format!("there is no {what} {index}"));
        let graph = signature.number::<u32>(4)? as usize;
        let values = values.get(graph).ok_or_else(|| lacks("subgraph", graph))?;
        let entry = |entry: Read<Table>| {
            let entry = entry?;
            let index = entry.number::<u32>(1)? as usize;
            Ok((entry.string(0)?.into(), *values.get(index).ok_or_else(|| lacks("tensor", index))?))
        };
        let entries = |slot: usize| signature.tables(slot)?.iter().map(entry).collect::<Read<_>>();
        let (name, graph) = (signature.string(2)?.into(), GraphId::from_index(graph));
        model.signatures.push(Signature { name, graph, inputs: entries(0)?, outputs: entries(1)? });
    }
    Ok(())
}
