//! The StableHLO module in an `XlaCallModule`, which is all that a model exported from JAX holds.
//!
//! The module's functions join those of the model under names of their own, such as `jit_predict/main`. The node
//! then names its main function in an attribute, as TensorFlow's own compiler does, and is a call like any other.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use rustc_hash::{FxHashMap, FxHashSet};
use smol_str::format_smolstr;

use crate::{graft, mlir};
use tensorscope_core::job::Job;
use tensorscope_core::model::{
    Attr, Attrs, Content, Diagnostic, ENTRY_FUNCTION, GraphId, GraphKind, Model, Name, NodeId, Origin, ValueId,
};
use tensorscope_core::tensor::{DType, Tensor};

/// All that decides which functions a node gets. An export holds one copy of its module for each signature.
#[derive(PartialEq, Eq, Hash)]
struct Embedding {
    /// The namespace of the node's own graph.
    module: u32,
    bytes: Bytes,
    /// A module for several platforms takes the index of the chosen one as its first argument.
    platform_index: Option<usize>,
}

/// Fails only if cancelled. A module that cannot be read leaves its node as it is, with a warning.
pub fn open_modules(model: &mut Model, job: &Job) -> Result<()> {
    let calls: Vec<(NodeId, Embedding)> =
        model.node_ids().filter_map(|node| Some((node, embedding(model, node)?))).collect();
    if calls.is_empty() {
        return Ok(());
    }
    let mut prefixes = Prefixes::of(model);
    let mut opened: FxHashMap<Embedding, Result<Name>> = FxHashMap::default();
    for (node, embedding) in calls {
        let entry = opened.entry(embedding).or_insert_with_key(|embedding| open(model, embedding, &mut prefixes, job));
        job.check()?;
        let has_dimension_arguments = list(&model[node].attrs, "dim_args_spec").next().is_some();
        let reason = match entry {
            Ok(_) if has_dimension_arguments => "it takes its dimensions as arguments, as it did until 2023".to_owned(),
            Ok(main) => {
                model[node].attrs.push(ENTRY_FUNCTION, Attr::function(main.clone()));
                continue;
            }
            Err(error) => format!("{error:#}"),
        };
        let message = format!("the module of {:?} cannot be called: {reason}", model[node].name);
        model.diagnostics.push(Diagnostic::warning(message).on(node));
    }
    Ok(())
}

fn embedding(model: &Model, id: NodeId) -> Option<Embedding> {
    let node = &model[id];
    if node.op.tensorflow_name() != Some("XlaCallModule") || node.attrs.get(ENTRY_FUNCTION).is_some() {
        return None;
    }
    let bytes = match node.attrs.get("module")? {
        Attr::String(bytes) if !bytes.is_empty() => bytes.clone(),
        _ => return None,
    };
    let platforms: Vec<&str> = list(&node.attrs, "platforms").collect();
    let cpu = platforms.iter().position(|platform| platform.eq_ignore_ascii_case("cpu"));
    let platform_index = if platforms.len() > 1 { Some(cpu.unwrap_or(0)) } else { None };
    Some(Embedding { module: model[node.graph].module, bytes, platform_index })
}

fn list<'a>(attrs: &'a Attrs, key: &str) -> impl Iterator<Item = &'a str> {
    attrs.get(key).and_then(Attr::as_list).unwrap_or_default().iter().filter_map(Attr::as_str)
}

/// Adds the functions of a module to `model`, and gives the name of the main one.
fn open(model: &mut Model, embedding: &Embedding, prefixes: &mut Prefixes, job: &Job) -> Result<Name> {
    let mut part = read_module(&embedding.bytes, job)?;
    let main = part.main_graph().filter(|&main| part[main].kind == GraphKind::Function);
    let main = main.context("it has no function")?;
    bind_hidden_arguments(&mut part, main, embedding.platform_index)?;
    let is_moved = functions_beside(&part, main);

    let module_name = part.metadata.get("sym_name").and_then(Attr::as_str).unwrap_or("module");
    let prefix = prefixes.fresh(module_name);
    for graph in &mut part.graphs {
        graph.embedded = true;
        if graph.kind == GraphKind::Function {
            graph.name = format_smolstr!("{prefix}/{}", graph.name);
        }
    }
    for node in &mut part.nodes {
        node.attrs = node.attrs.iter().map(|(key, attr)| (key.clone(), with_prefix(attr, &prefix))).collect();
    }
    let main_name = part[main].name.clone();
    let ids = graft::graft(model, &mut part, &is_moved, embedding.module);
    for warning in part.diagnostics.iter() {
        let message = format!("the module {prefix:?}: {}", warning.message);
        let node = warning.node.and_then(|node| ids.node(node));
        model.diagnostics.push(Diagnostic { node, ..Diagnostic::warning(message) });
    }
    Ok(main_name)
}

/// A module that has lost anything is refused, since a part of a function would give a wrong result.
fn read_module(bytes: &Bytes, job: &Job) -> Result<Model> {
    let part = if mlir::bytecode::looks_like(bytes) {
        mlir::bytecode::read(bytes, job)?
    } else if mlir::text::looks_like(bytes) {
        mlir::text::read(bytes, job)?
    } else {
        bail!("it is not MLIR")
    };
    crate::first_error(&part).map_or(Ok(part), Err)
}

/// For each graph, whether it is or lies in a function of the namespace of `main`.
fn functions_beside(part: &Model, main: GraphId) -> Vec<bool> {
    let mut is_inside: Vec<bool> = Vec::new();
    // A graph comes after the one that holds it.
    for graph in &part.graphs {
        let is_function = graph.kind == GraphKind::Function && graph.module == part[main].module;
        is_inside.push(is_function || graph.parent.is_some_and(|owner| is_inside[part[owner].graph.index()]));
    }
    is_inside
}

/// Gives a value to the arguments that TensorFlow supplies by itself: the platform's index, and tokens.
fn bind_hidden_arguments(part: &mut Model, main: GraphId, platform_index: Option<usize>) -> Result<()> {
    let mut inputs = std::mem::take(&mut part[main].inputs);
    if let Some(index) = platform_index {
        ensure!(!inputs.is_empty(), "it is for several platforms, but takes no platform's index");
        let argument = inputs.remove(0);
        let dtype = part[argument].ty.dtype.unwrap_or(DType::I32);
        store(part, argument, Tensor::scalar(index as i64).cast(dtype)?);
    }
    for argument in inputs {
        if is_token(part, argument) {
            store(part, argument, Tensor::zeros(DType::Bool, &[0])?);
        } else {
            part[main].inputs.push(argument);
        }
    }
    part[main].outputs = part[main].outputs.iter().copied().filter(|&result| !is_token(part, result)).collect();
    Ok(())
}

fn is_token(part: &Model, value: ValueId) -> bool {
    matches!(part[value].ty.spelling.as_deref(), Some("!stablehlo.token" | "!mhlo.token"))
}

fn store(part: &mut Model, argument: ValueId, tensor: Tensor) {
    part[argument].origin = Origin::Stored;
    part[argument].content = Content::Constant(tensor.into());
}

fn with_prefix(attr: &Attr, prefix: &str) -> Attr {
    match attr {
        Attr::Function(function) => Attr::function(format_smolstr!("{prefix}/{}", function.name)),
        Attr::List(items) if items.iter().any(|item| item.as_function().is_some()) => {
            Attr::List(items.iter().map(|item| with_prefix(item, prefix)).collect::<Arc<[Attr]>>())
        }
        _ => attr.clone(),
    }
}

/// Hands out prefixes that no function has yet.
struct Prefixes {
    taken: FxHashSet<Name>,
    /// How many were made by numbering a name.
    numbered: usize,
}

impl Prefixes {
    fn of(model: &Model) -> Prefixes {
        let prefixes = model.graphs.iter().filter_map(|graph| Some(graph.name.split_once('/')?.0.into()));
        Prefixes { taken: prefixes.collect(), numbered: 0 }
    }

    fn fresh(&mut self, module_name: &str) -> Name {
        const LONGEST: usize = 64;
        let stem: String = module_name.chars().filter(|&letter| letter != '/').take(LONGEST).collect();
        let mut prefix = Name::new(&stem);
        while !self.taken.insert(prefix.clone()) {
            self.numbered += 1;
            prefix = format_smolstr!("{stem}_{}", self.numbered);
        }
        prefix
    }
}
