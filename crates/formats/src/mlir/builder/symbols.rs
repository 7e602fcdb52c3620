//! Links a chunk that has been read: outputs, namespaces of functions, entry points and saved state.

use rustc_hash::{FxHashMap, FxHashSet};
use smol_str::format_smolstr;

use tensorscope_core::model::{
    Attr, Attrs, Content, Diagnostic, GraphId, GraphKind, Initializer, Model, Module, Name, Signature, ValueId,
};
use tensorscope_core::tensor::Tensor;

/// Links the graphs from `top` on, which are one chunk's.
pub fn end_chunk(model: &mut Model, top: GraphId, label: Name) {
    let graphs: Vec<GraphId> = (top.index()..model.graphs.len()).map(GraphId::from_index).collect();
    let first_module = model.modules.len();
    model.modules.push(Module { label: label.clone(), ..Module::default() });
    for &id in &graphs {
        if let Some(terminator) = model[id].terminator {
            model[id].outputs = model[terminator].operands().collect();
        }
    }
    let mut has_functions = false;
    for &id in &graphs {
        model[id].module = model[id].parent.map_or(first_module as u32, |parent| model[model[parent].graph].module);
        if model[id].kind == GraphKind::TopLevel && model.metadata.is_empty() {
            model.metadata = model[id].attrs.clone();
        }
        let functions = functions_in(model, id);
        if functions.is_empty() {
            continue;
        }
        // Each symbol table is a namespace, so that two modules of one chunk can both have a `@main`.
        if has_functions {
            model[id].module = model.modules.len() as u32;
            let label =
                if label.is_empty() { model[id].name.clone() } else { format_smolstr!("{label}: {}", model[id].name) };
            model.modules.push(Module { label, ..Module::default() });
        }
        has_functions = true;
        link_symbol_table(model, id, &functions);
    }
    if !has_functions {
        let body = graphs.iter().copied().find(|&id| !holds_only_modules(model, id)).unwrap_or(top);
        model[body].outputs = unread_results(model, body, &graphs);
        model.modules[first_module].main = (!model[body].outputs.is_empty()).then_some(body);
    }
}

fn holds_only_modules(model: &Model, graph: GraphId) -> bool {
    let mut nodes = model[graph].nodes.iter();
    nodes.all(|&node| model[node].regions.iter().any(|&body| model[body].kind == GraphKind::TopLevel))
}

fn functions_in(model: &Model, table: GraphId) -> Vec<GraphId> {
    if model[table].kind == GraphKind::Function {
        return Vec::new();
    }
    let bodies = model[table].nodes.iter().filter_map(|&node| model[node].regions.first().copied());
    bodies.filter(|&body| model[body].kind == GraphKind::Function).collect()
}

/// What a run of operations outside any function computes.
fn unread_results(model: &Model, body: GraphId, graphs: &[GraphId]) -> Vec<ValueId> {
    let nodes = graphs.iter().flat_map(|&graph| &model[graph].nodes);
    let read: FxHashSet<ValueId> = nodes.flat_map(|&node| model[node].operands()).collect();
    let results = model[body].nodes.iter().flat_map(|&node| &model[node].outputs).copied();
    let unread = results.filter(|value| !read.contains(value) && !model.is_control(*value));
    model[body].outputs.iter().copied().chain(unread).collect()
}

fn link_symbol_table(model: &mut Model, table: GraphId, functions: &[GraphId]) {
    let mut by_name: FxHashMap<Name, GraphId> = FxHashMap::default();
    for &function in functions {
        if *by_name.entry(model[function].name.clone()).or_insert(function) != function {
            let warning =
                Diagnostic::warning(format!("@{} is defined twice; calls go to the first", model[function].name));
            let node = model[function].parent;
            model.diagnostics.push(Diagnostic { node, offset: node.map(|node| model[node].span.start), ..warning });
        }
    }
    let mut globals = FxHashMap::default();
    let mut initializers = Vec::new();
    for node in model[table].nodes.iter().map(|&node| &model[node]) {
        let content = match node.op.name.as_str() {
            "tf_saved_model.global_tensor" => {
                node.attrs.get("value").and_then(Attr::as_tensor).cloned().map(Content::Variable)
            }
            "tf_saved_model.asset" => (node.attrs.get("filename").and_then(Attr::as_bytes))
                .map(|path| Content::Constant(Tensor::scalar_string(path.to_vec()).into())),
            "tf_saved_model.session_initializer" => {
                let single = node.attrs.get("initializer");
                let named = list(&node.attrs, "initializers").iter().chain(single).filter_map(Attr::as_function);
                initializers.extend(named.filter_map(|function| by_name.get(&function.name)).copied());
                None
            }
            _ => None,
        };
        globals.extend(node.attrs.get("sym_name").and_then(Attr::as_str).map(Name::new).zip(content));
    }
    for &function in functions {
        let attrs = model[function].attrs.clone();
        name_entry_values(model, function, &attrs);
        link_saved_model_function(model, function, &attrs, &globals);
    }
    let first_public = functions.iter().find(|&&id| is_public(&model[id].attrs) && !initializers.contains(&id));
    let main = by_name.get("main").or(first_public).or(functions.first()).copied();
    let index = model[table].module as usize;
    model.modules[index].main = main;
    model.modules[index].initializers = initializers.into_iter().map(Initializer::Function).collect();
}

fn is_public(symbol: &Attrs) -> bool {
    matches!(symbol.get("sym_visibility").and_then(Attr::as_str), None | Some("public" | ""))
}

fn list<'a>(attrs: &'a Attrs, key: &str) -> &'a [Attr] {
    attrs.get(key).and_then(Attr::as_list).unwrap_or_default()
}

/// `tf.entry_function = {inputs = "a,b", outputs = "c"}`
fn name_entry_values(model: &mut Model, function: GraphId, attrs: &Attrs) {
    let Some(entry) = attrs.get("tf.entry_function").and_then(Attr::as_dict) else { return };
    for (key, values) in [("inputs", model[function].inputs.clone()), ("outputs", model[function].outputs.clone())] {
        let names = entry.get(key).and_then(Attr::as_str).unwrap_or_default().split(',').map(str::trim);
        for (value, name) in values.into_iter().zip(names).filter(|(_, name)| !name.is_empty()) {
            model[value].aliases.insert(0, name.into());
        }
    }
}

/// The key of an argument or result in a signature: its `tf_saved_model.index_path`, joined by dots.
fn index_path(attrs: &Attrs) -> Option<Name> {
    let steps = list(attrs, "tf_saved_model.index_path").iter().filter_map(|step| match step.as_str() {
        Some(key) => Some(key.to_owned()),
        None => step.as_int().map(|index| index.to_string()),
    });
    let steps: Vec<String> = steps.collect();
    (!steps.is_empty()).then(|| steps.join(".").into())
}

fn link_saved_model_function(model: &mut Model, graph: GraphId, attrs: &Attrs, globals: &FxHashMap<Name, Content>) {
    let inputs = keyed_values(model, model[graph].inputs.clone(), list(attrs, "arg_attrs"), globals);
    let outputs = keyed_values(model, model[graph].outputs.clone(), list(attrs, "res_attrs"), globals);
    // Each name copies the lists, so a file could otherwise square its size.
    const MOST_EXPORTED_NAMES: usize = 64;
    for name in list(attrs, "tf_saved_model.exported_names").iter().filter_map(Attr::as_str).take(MOST_EXPORTED_NAMES) {
        model.signatures.push(Signature { name: name.into(), graph, inputs: inputs.clone(), outputs: outputs.clone() });
    }
}

/// The arguments or results of a function under their keys. An argument that is bound to a global gets its content
/// instead. `attrs` has a dictionary for each value.
fn keyed_values(
    model: &mut Model,
    values: Vec<ValueId>,
    attrs: &[Attr],
    globals: &FxHashMap<Name, Content>,
) -> Vec<(Name, ValueId)> {
    let mut keyed = Vec::new();
    for (index, value) in values.into_iter().enumerate() {
        let own = attrs.get(index).and_then(Attr::as_dict);
        if let Some(global) = own.and_then(|own| own.get("tf_saved_model.bound_input")?.as_function()) {
            model[value].content = globals.get(&global.name).cloned().unwrap_or_default();
            continue;
        }
        let path = own.and_then(index_path);
        model[value].aliases.extend(path.clone());
        keyed.push((path.unwrap_or_else(|| model[value].name.clone()), value));
    }
    keyed
}
