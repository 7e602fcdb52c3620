//! Joining nodes by the names in their inputs.

use indexmap::IndexMap;
use indexmap::map::Entry;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::attrs;
use super::reader::Reader;
use tensorscope_core::model::{Diagnostic, GraphId, Model, Name, NodeId, Origin, Value, ValueId};

/// A reference may reach this far beyond the outputs that a node is known to have.
const MOST_OUTPUTS_ADDED: usize = 1 << 12;

/// The names of one graph.
pub struct Scope<'a> {
    pub graph: GraphId,
    /// In the file's order, so that the producers that a node names are mostly still in the cache.
    nodes: IndexMap<&'a [u8], NodeId, FxBuildHasher>,
    pub(super) arguments: FxHashMap<Name, ValueId>,
    missing: FxHashMap<Name, ValueId>,
    /// Where each named result begins among the outputs of a node whose operator is unknown.
    guessed_results: FxHashMap<(NodeId, Name), usize>,
}

/// `node`, `node:1`, or inside a function `node:result` and `node:result:1`.
struct Reference<'r> {
    node: &'r [u8],
    result: Option<&'r [u8]>,
    index: Option<usize>,
}

impl Reference<'_> {
    #[inline]
    fn parse(text: &[u8]) -> Reference<'_> {
        let Some((head, last)) = split_at_last_colon(text) else {
            return Reference { node: text, result: None, index: None };
        };
        let index = str::from_utf8(last).ok().and_then(|digits| digits.parse().ok());
        if index.is_none() {
            return Reference { node: head, result: Some(last), index };
        }
        match split_at_last_colon(head) {
            Some((node, result)) => Reference { node, result: Some(result), index },
            None => Reference { node: head, result: None, index },
        }
    }
}

fn split_at_last_colon(text: &[u8]) -> Option<(&[u8], &[u8])> {
    memchr::memrchr(b':', text).map(|colon| (&text[..colon], &text[colon + 1..]))
}

impl Scope<'_> {
    pub(super) fn new(graph: GraphId) -> Self {
        Scope {
            graph,
            nodes: IndexMap::default(),
            arguments: FxHashMap::default(),
            missing: FxHashMap::default(),
            guessed_results: FxHashMap::default(),
        }
    }

    pub(super) fn reserve(&mut self, nodes: usize) {
        self.nodes.reserve(nodes);
    }

    /// The node that `name` or `name:1` means.
    pub fn node(&self, name: &[u8]) -> Option<NodeId> {
        self.nodes.get(Reference::parse(name).node).copied()
    }

    /// The value that `name` or `name:1` means, if it exists.
    pub fn value(&self, model: &Model, name: &str) -> Option<ValueId> {
        let index = Reference::parse(name.as_bytes()).index.unwrap_or(0);
        model[self.node(name.as_bytes())?].outputs.get(index).copied()
    }
}

impl<'a> Reader<'a> {
    pub(super) fn register(&mut self, scope: &mut Scope<'a>, name: &'a [u8], node: NodeId) {
        match scope.nodes.entry(name) {
            Entry::Vacant(entry) => _ = entry.insert(node),
            Entry::Occupied(entry) => {
                // Nobody can tell which of the two a reader means.
                self.model[*entry.get()].damaged = true;
                self.model[node].damaged = true;
                self.report_on(node, Diagnostic::warning("another node has the same name"));
            }
        }
    }

    /// Fills in the inputs of `node`. Unless all nodes are known, it gives up if one names a node that is not.
    pub(super) fn link(&mut self, scope: &mut Scope<'a>, node: NodeId, inputs: &[&[u8]], all_known: bool) -> bool {
        for &input in inputs {
            let found = match input.strip_prefix(b"^") {
                Some(name) => match scope.node(name) {
                    Some(producer) => {
                        self.model[node].control_inputs.push(producer);
                        true
                    }
                    // An argument is ready from the start, so there is nothing to wait for.
                    None => all_known && scope.arguments.contains_key(&attrs::name(name)),
                },
                None => self.resolve(scope, input, |model, value| model[node].inputs.push(Some(value))),
            };
            if found {
                continue;
            }
            if !all_known {
                self.model[node].inputs.clear();
                self.model[node].control_inputs.clear();
                return false;
            }
            self.report_on(node, Diagnostic::warning(format!("nothing produces its input {:?}", attrs::name(input))));
            if !input.starts_with(b"^") {
                let ghost = self.missing(scope, input);
                self.model[node].inputs.push(Some(ghost));
            }
        }
        true
    }

    /// Passes the values that `text` names to `found`: one, or all those of a list.
    #[inline]
    pub(super) fn resolve(
        &mut self,
        scope: &mut Scope<'a>,
        text: &[u8],
        mut found: impl FnMut(&mut Model, ValueId),
    ) -> bool {
        let reference = Reference::parse(text);
        if reference.result.is_none()
            && !scope.arguments.is_empty()
            && let Some(&argument) = scope.arguments.get(&attrs::name(reference.node))
        {
            found(&mut self.model, argument);
            return true;
        }
        let Some(&producer) = scope.nodes.get(reference.node) else {
            // A name may hold a colon, though TensorFlow never writes one.
            let first_output = scope.nodes.get(text).and_then(|&producer| self.output(producer, 0));
            if let Some(value) = first_output {
                found(&mut self.model, value);
            }
            return first_output.is_some();
        };
        let (first, length) = match reference.result {
            Some(result) => match self.named_result(scope, producer, attrs::name(result)) {
                Some(range) => range,
                None => return false,
            },
            None => (0, None),
        };
        let positions = match (reference.index, length) {
            (Some(usize::MAX), _) => return false,
            (Some(index), _) if length.is_some_and(|length| index >= length) => return false,
            (Some(index), _) => index..index + 1,
            (None, length) => 0..length.unwrap_or(1),
        };
        // One short reference to a long list makes many operands, which count as outputs do.
        let Some(spare) = self.spare_outputs.checked_sub(positions.len().saturating_sub(1)) else { return false };
        self.spare_outputs = spare;
        for position in positions {
            let Some(value) = self.output(producer, first.saturating_add(position)) else { return false };
            found(&mut self.model, value);
        }
        true
    }

    /// Where the result called `name` begins among the outputs of `node`, and its length if that is known.
    fn named_result(&self, scope: &mut Scope, node: NodeId, name: Name) -> Option<(usize, Option<usize>)> {
        let Some(signature) = self.signature(&self.model[node].op.name) else {
            // With no signature, results are numbered in the order in which they are first read.
            let first_read = scope.guessed_results.insert((node, Name::default()), 0).is_none();
            let next = if first_read { 0 } else { self.model[node].outputs.len() };
            return Some((*scope.guessed_results.entry((node, name)).or_insert(next), None));
        };
        let mut first = 0usize;
        for argument in &signature.outputs {
            let length = signature.length(argument, &self.model[node].attrs);
            if argument.name == name {
                return Some((first, length));
            }
            first = first.saturating_add(length?);
        }
        None
    }

    /// The output of `node` at `index`, which is added if the node's operator did not tell of it.
    #[inline]
    fn output(&mut self, node: NodeId, index: usize) -> Option<ValueId> {
        self.model[node].outputs.get(index).copied().or_else(|| self.unforeseen_output(node, index))
    }

    #[cold]
    fn unforeseen_output(&mut self, node: NodeId, index: usize) -> Option<ValueId> {
        let known = self.model[node].outputs.len();
        let attrs = &self.model[node].attrs;
        let count_is_sure = self.signature(&self.model[node].op.name).is_some_and(|signature| {
            signature.outputs.iter().all(|argument| signature.length(argument, attrs).is_some())
        });
        if index - known >= MOST_OUTPUTS_ADDED {
            return None;
        }
        if count_is_sure {
            self.report_on(
                node,
                Diagnostic::warning(format!("output {index} is read, but its operator has only {known}")),
            );
        }
        for _ in known..=index {
            self.add_output(node, self.unknown_type.clone())?;
        }
        self.model[node].outputs.last().copied()
    }

    /// The stand-in for a value that nothing produces.
    pub(super) fn missing(&mut self, scope: &mut Scope, text: &[u8]) -> ValueId {
        let mut name = attrs::name(text);
        if !name.contains(':') {
            name = smol_str::format_smolstr!("{name}:0");
        }
        *scope.missing.entry(name).or_insert_with_key(|name| {
            self.model.add_value(Value::new(scope.graph, name.clone(), Origin::Missing, self.unknown_type.clone()))
        })
    }
}
