//! The tflite reader. It reads no weight, and keeps whatever damage leaves reachable.

mod buffers;
mod draft;
mod flexbuffer;
mod metadata;
mod operators;
mod payload;
mod record;
mod schema;
mod sharing;
mod subgraph;
mod tensors;
#[cfg(test)]
pub(crate) mod tests;

use std::sync::Arc;

use crate::damage::{Damage, Read};
use crate::flatbuffer::{Buffer, Table, Tables};
use anyhow::{Context, Result, bail};
use buffers::Buffers;
use bytes::Bytes;
pub(crate) use draft::write_part;
pub use draft::{Draft, Operation, TensorIndex};
pub use operators::{custom_attrs, flex_attrs};
use rustc_hash::FxHashSet;

use crate::Container;
use tensorscope_core::job::Job;
use tensorscope_core::model::{
    Diagnostic, Format, Graph, GraphId, GraphKind, Initializer, Model, Name, Operator, Signature, ValueId,
};

const IDENTIFIER: &[u8] = b"TFL3";

// The slots of a `Model`.
const OPERATOR_CODES: usize = 1;
const SUBGRAPHS: usize = 2;
const SIGNATURES: usize = 7;

// The slots of a `SignatureDef`, and of its entries.
const SIGNATURE_INPUTS: usize = 0;
const SIGNATURE_OUTPUTS: usize = 1;
const SIGNATURE_KEY: usize = 2;
const SIGNATURE_SUBGRAPH: usize = 4;
const ENTRY_KEY: usize = 0;
const ENTRY_TENSOR: usize = 1;

pub fn looks_like(bytes: &[u8]) -> bool {
    bytes.get(4..8) == Some(IDENTIFIER)
}

/// The lists that all subgraphs refer to.
struct File<'a> {
    buffers: Buffers<'a>,
    /// `None` where the code is damaged.
    operators: Vec<Option<Arc<Operator>>>,
    subgraph_names: Vec<Name>,
}

fn report(part: &str, damage: &Damage) -> Diagnostic {
    Diagnostic::error(format!("{part} cannot be read: {damage}")).at(damage.offset)
}

/// What `read` makes of each table of a list. Damage to one is reported, and costs only that one.
fn read_each<T>(
    item_name: &str,
    list: Read<Tables>,
    model: &mut Model,
    mut read: impl FnMut(Table) -> Read<T>,
) -> Vec<Option<T>> {
    let list = match list {
        Ok(list) => list,
        Err(damage) => {
            model.diagnostics.push(report(&format!("the {item_name} list"), &damage));
            return Vec::new();
        }
    };
    let mut items = Vec::new();
    for (index, table) in list.iter().enumerate() {
        let item = table.and_then(&mut read);
        if let Err(damage) = &item {
            model.diagnostics.push(report(&format!("{item_name} {index}"), damage));
        }
        items.push(item.ok());
    }
    items
}

/// Weights that lie in other files are sought in `container`.
pub fn read(bytes: &Bytes, container: &Container, job: &Job) -> Result<Model> {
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
    let file = File { buffers: Buffers::new(root, container), operators, subgraph_names: unique_names(&subgraphs) };
    let mut sharing = sharing::Sharing::default();
    let mut values = Vec::new();
    for (index, (subgraph, name)) in subgraphs.iter().zip(&file.subgraph_names).enumerate() {
        let graph = model.add_graph(Graph { sequential: true, ..Graph::new(name.clone(), GraphKind::Function) });
        values.push(match subgraph {
            Ok(table) => subgraph::read(&file, &mut model, &mut sharing, graph, *table, job)?,
            Err(damage) => {
                model.diagnostics.push(report(&format!("subgraph {index}"), damage));
                Vec::new()
            }
        });
    }
    model.modules[0].bytes = bytes.clone();
    model.modules[0].main = Some(GraphId::from_index(0));
    // A run of a part of the graph needs its variables and tables too, though no edge leads to their initializer.
    let initializers = model.node_ids().filter(|&node| model[node].op.name == "CALL_ONCE" && !model[node].damaged);
    model.modules[0].initializers = initializers.map(Initializer::Node).collect();
    let signatures = read_each("signature", root.tables(SIGNATURES), &mut model, |table| signature(table, &values));
    model.signatures.extend(signatures.into_iter().flatten());
    metadata::read(&file.buffers, root, &mut model);
    // A list ends early, and silently, once the allowance is used up.
    if let Err(damage) = buffer.charge(0, 0) {
        model.diagnostics.push(report("the rest of the model", &damage));
    }
    Ok(model)
}

fn read_operators(root: Table, model: &mut Model) -> Vec<Option<Arc<Operator>>> {
    let codes = read_each("operator code", root.tables(OPERATOR_CODES), model, operators::operator);
    for number in codes.iter().flatten().filter_map(|op| operators::unknown_number(op)) {
        model.diagnostics.push(Diagnostic::warning(format!("the builtin operator number {number} is unknown")));
    }
    codes
}

/// Subgraphs are called by name here and by index in the file, where names may be missing or repeated.
fn unique_names(subgraphs: &[Read<Table>]) -> Vec<Name> {
    let mut taken = FxHashSet::default();
    let mut names = Vec::new();
    for (index, subgraph) in subgraphs.iter().enumerate() {
        let mut name = subgraph.clone().and_then(|table| table.string(subgraph::NAME)).unwrap_or_default();
        if name.is_empty() {
            name = if index == 0 { "main".into() } else { format!("subgraph#{index}") };
        }
        while !taken.insert(name.clone()) {
            name = format!("{name}#{index}");
        }
        names.push(Name::from(name));
    }
    names
}

/// `values` holds the value of each tensor of each subgraph.
fn signature(table: Table, values: &[Vec<ValueId>]) -> Read<Signature> {
    let graph = table.number::<u32>(SIGNATURE_SUBGRAPH)? as usize;
    let values =
        values.get(graph).ok_or_else(|| Damage::new(table.position, format!("there is no subgraph {graph}")))?;
    Ok(Signature {
        name: table.string(SIGNATURE_KEY)?.into(),
        graph: GraphId::from_index(graph),
        inputs: keyed_values(table.tables(SIGNATURE_INPUTS)?, values)?,
        outputs: keyed_values(table.tables(SIGNATURE_OUTPUTS)?, values)?,
    })
}

fn keyed_values(entries: Tables, values: &[ValueId]) -> Read<Vec<(Name, ValueId)>> {
    let mut keyed = Vec::new();
    for entry in entries.iter() {
        let entry = entry?;
        let index = entry.number::<u32>(ENTRY_TENSOR)? as usize;
        let value =
            values.get(index).ok_or_else(|| Damage::new(entry.position, format!("there is no tensor {index}")))?;
        keyed.push((entry.string(ENTRY_KEY)?.into(), *value));
    }
    Ok(keyed)
}
