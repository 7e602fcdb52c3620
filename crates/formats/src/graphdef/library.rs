//! The function library: signatures, arguments, results, and calls that lead back to their caller.

use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;
use smol_str::format_smolstr;

use super::attrs;
use super::links::Scope;
use super::reader::{Reader, Walk};
use tensorscope_core::model::catalogue::tensorflow::{self, Argument, ArgumentType, OpSignature};
use tensorscope_core::model::{Attr, Attrs, Diagnostic, Graph, GraphId, GraphKind, Model, Name, Origin, Value};
use tensorscope_core::protobuf::messages::{ArgAttrEntry, ArgDef, GradientDef, OpDef, StringEntry};
use tensorscope_core::protobuf::{data_type, schema};
use tensorscope_core::tensor::Shape;

/// A FunctionDef whose signature has been read, so that any node can call it.
#[derive(Default)]
pub(super) struct Function<'a> {
    name: Name,
    signature: Arc<OpSignature>,
    nodes: Vec<&'a [u8]>,
    attrs: Attrs,
    argument_attrs: FxHashMap<usize, Attrs>,
    returned: Vec<StringEntry>,
    control_returned: Vec<StringEntry>,
}

fn argument(proto: ArgDef) -> Argument {
    let ty = match (proto.type_list_attr.as_str(), proto.type_attr.as_str()) {
        ("", "") => ArgumentType::Fixed(Arc::new(data_type::value_type(proto.r#type))),
        ("", key) => ArgumentType::Attr(key.into()),
        (key, _) => ArgumentType::List(key.into()),
    };
    let count = if proto.number_attr.is_empty() { None } else { Some(proto.number_attr.into()) };
    Argument { name: proto.name.into(), ty, count }
}

fn signature(proto: OpDef) -> Arc<OpSignature> {
    let defaults = proto.attr.into_iter().filter_map(|attr| Some((attr.name, attr.default_value?)));
    Arc::new(OpSignature {
        inputs: proto.input_arg.into_iter().map(argument).collect(),
        outputs: proto.output_arg.into_iter().map(argument).collect(),
        defaults: defaults.map(|(key, value)| (key, attrs::value(value, None, &mut Vec::new()))).collect(),
        stateful: proto.is_stateful,
    })
}

impl<'a> Reader<'a> {
    /// Takes note of the custom operators among those that a MetaGraph lists.
    pub fn declare_operators(&mut self, operators: Vec<OpDef>) {
        let custom = operators.into_iter().filter(|op| tensorflow::signature(&op.name).is_none());
        self.declared.extend(custom.map(|op| (Name::new(&op.name), signature(op))));
    }

    pub(super) fn declare_functions(&mut self, libraries: &[&'a [u8]], lone: &[&'a [u8]]) -> Vec<Function<'a>> {
        let mut functions: Vec<Function> = lone.iter().map(|message| self.declare_function(message)).collect();
        let mut gradients = FxHashMap::default();
        for library in libraries {
            let mut walk = Walk::new(&schema::FUNCTION_DEF_LIBRARY, library);
            while let Some((field, content)) = walk.next(self) {
                if field == "function" && !content.is_empty() {
                    functions.push(self.declare_function(content));
                } else if field == "gradient" {
                    let pair = self.decode::<GradientDef>("a gradient", content);
                    gradients.extend(pair.map(|pair| (pair.function_name, Name::from(pair.gradient_func))));
                }
            }
        }
        let mut names = rustc_hash::FxHashSet::default();
        for (index, function) in functions.iter_mut().enumerate() {
            if !names.insert(function.name.clone()) {
                let message =
                    format!("the library has a second function called {:?}; calls go to the first", function.name);
                self.model.diagnostics.push(Diagnostic::warning(message));
                function.name = format_smolstr!("{}#{index}", function.name);
            }
            if let Some(gradient) = gradients.get(function.name.as_str()) {
                function.attrs.push("gradient", Attr::function(gradient.clone()));
            }
            self.declared.insert(function.name.clone(), function.signature.clone());
        }
        functions
    }

    fn declare_function(&mut self, message: &'a [u8]) -> Function<'a> {
        let mut function = Function { name: "(unnamed)".into(), ..Function::default() };
        let mut walk = Walk::new(&schema::FUNCTION_DEF, message);
        while let Some((field, content)) = walk.next(self) {
            match field {
                "node_def" => function.nodes.push(content),
                "ret" => function.returned.extend(self.decode::<StringEntry>("a function's result", content)),
                "control_ret" => {
                    function.control_returned.extend(self.decode::<StringEntry>("a function's effect", content))
                }
                "signature" => {
                    if let Some(proto) = self.decode::<OpDef>("a function's signature", content) {
                        function.name = Name::new(&proto.name);
                        function.signature = signature(proto);
                    }
                }
                "attr" => {
                    if let Some((key, attr)) = self.attr(content, &mut Vec::new()) {
                        function.attrs.push(key, attr);
                    }
                }
                "arg_attr" => {
                    if let Some(entry) = self.decode::<ArgAttrEntry>("an argument's attribute", content) {
                        let entries =
                            attrs::entries(entry.value.unwrap_or_default().attr, self.source, &mut Vec::new());
                        function.argument_attrs.insert(entry.key as usize, entries);
                    }
                }
                _ => {}
            }
        }
        function
    }

    pub(super) fn define_functions(&mut self, functions: Vec<Function<'a>>) -> Result<Vec<GraphId>> {
        let graphs =
            functions.into_iter().map(|function| self.define_function(function)).collect::<Result<Vec<_>>>()?;
        for graph in recursive_functions(&self.model, &graphs) {
            let message = format!("the function {:?} calls itself, directly or through others", self.model[graph].name);
            let mut warning = Diagnostic::warning(message);
            if let Some(&node) = self.model[graph].nodes.first() {
                warning = warning.on(node).at(self.model[node].span.start);
            }
            self.model.diagnostics.push(warning);
        }
        Ok(graphs)
    }

    fn define_function(&mut self, function: Function<'a>) -> Result<GraphId> {
        let graph = Graph { module: self.module, ..Graph::new(function.name.clone(), GraphKind::Function) };
        let mut scope = Scope::new(self.model.add_graph(graph));
        self.add_arguments(&mut scope, &function);
        self.nodes(&mut scope, &function.nodes)?;
        self.add_results(&mut scope, &function);
        self.model[scope.graph].attrs = function.attrs;
        Ok(scope.graph)
    }

    fn add_arguments(&mut self, scope: &mut Scope, function: &Function) {
        let no_attrs = Attrs::default();

        for (index, argument) in function.signature.inputs.iter().enumerate() {
            let own_attrs = function.argument_attrs.get(&index).unwrap_or(&no_attrs);
            let shape = listed_shape(own_attrs, "_output_shapes", 0)
                .or_else(|| listed_shape(&function.attrs, "_input_shapes", index));
            let element = match &argument.ty {
                ArgumentType::Fixed(ty) => Some(ty),
                _ => None,
            };
            let ty = self.value_type(element, shape);
            let mut value = Value::new(scope.graph, argument.name.clone(), Origin::Argument, ty);
            value.aliases.push(format_smolstr!("{}:0", argument.name));
            let value = self.model.add_value(value);
            self.model[scope.graph].inputs.push(value);
            scope.arguments.insert(argument.name.clone(), value);
        }
    }

    fn add_results(&mut self, scope: &mut Scope<'a>, function: &Function) {
        let graph = scope.graph;
        let returned: FxHashMap<&[u8], &[u8]> =
            function.returned.iter().map(|entry| (&*entry.key, &*entry.value)).collect();
        for result in &function.signature.outputs {
            let reference = returned.get(result.name.as_bytes()).copied();
            let is_found = reference.is_some_and(|reference| {
                self.resolve(scope, reference, |model, value| {
                    model[graph].outputs.push(value);
                    model[value].aliases.push(result.name.clone());
                })
            });
            if !is_found {
                let message = format!("function {:?}: nothing produces its result {:?}", function.name, result.name);
                self.model.diagnostics.push(Diagnostic::warning(message));
                let ghost = self.missing(scope, reference.unwrap_or(result.name.as_bytes()));
                self.model[graph].outputs.push(ghost);
            }
        }
        for entry in &function.control_returned {
            match scope.node(&entry.value) {
                Some(node) => self.model[graph].control_outputs.push(node),
                None if scope.arguments.contains_key(&attrs::name(&entry.value)) => {}
                None => {
                    let node = attrs::name(&entry.value);
                    let message = format!("function {:?}: it has no node {node:?} to run", function.name);
                    self.model.diagnostics.push(Diagnostic::warning(message));
                }
            }
        }
    }
}

/// A function of each cycle of calls among `graphs`, found by a depth-first search.
fn recursive_functions(model: &Model, graphs: &[GraphId]) -> Vec<GraphId> {
    #[derive(Clone, Copy, PartialEq)]
    enum Visit {
        New,
        Open,
        Done,
    }
    let positions: FxHashMap<&Name, usize> =
        graphs.iter().enumerate().map(|(index, &id)| (&model[id].name, index)).collect();
    let mut visits = vec![Visit::New; graphs.len()];
    let mut recursive = Vec::new();
    // Each open function with the callees that are still to visit. The root calls them all.
    let mut path = vec![(None, (0..graphs.len()).rev().collect::<Vec<_>>())];
    while let Some((caller, pending)) = path.last_mut() {
        let Some(callee) = pending.pop() else {
            if let Some(caller) = *caller {
                visits[caller] = Visit::Done;
            }
            path.pop();
            continue;
        };
        match visits[callee] {
            Visit::New => {
                visits[callee] = Visit::Open;
                let callees = called_names(model, graphs[callee]).filter_map(|name| positions.get(name).copied());
                path.push((Some(callee), callees.collect()));
            }
            Visit::Open => recursive.push(graphs[callee]),
            Visit::Done => {}
        }
    }
    recursive.sort();
    recursive.dedup();
    recursive
}

/// Every name by which the nodes of `graph` may call a function. `Model::callees` needs a finished model.
fn called_names(model: &Model, graph: GraphId) -> impl Iterator<Item = &Name> {
    model[graph].nodes.iter().flat_map(|&node| {
        let items = model[node].attrs.iter().flat_map(|(_, attr)| attr.as_list().unwrap_or(std::slice::from_ref(attr)));
        items.filter_map(Attr::as_function).map(|function| &function.name).chain([&model[node].op.name])
    })
}

fn listed_shape(attrs: &Attrs, key: &str, index: usize) -> Option<Shape> {
    attrs.get(key)?.as_list()?.get(index)?.as_shape()
}
