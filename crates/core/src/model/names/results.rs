//! Which value is a module's result. A converter fuses and folds across modules, so often none is, and another value
//! in its place would be a wrong answer.

use anyhow::{Result, bail};
use rustc_hash::{FxHashMap, FxHashSet};

use super::hierarchy::{Evidence, Hierarchy, Place, ScopeId, is_layer};
use crate::model::{GraphId, Model, NodeId, ValueId};

/// How many of a module's results a message lists.
const MOST_LISTED: usize = 4;

/// A value that is made in a module, and that only operations outside it read.
#[derive(Clone, Copy)]
pub struct Exit {
    pub value: ValueId,
    /// Whether it holds all of the module's work and no other's.
    pub is_result: bool,
}

pub type Exits = FxHashMap<(GraphId, ScopeId), Vec<Exit>>;

pub fn find_exits(model: &Model, hierarchy: &Hierarchy) -> Exits {
    let mut exits = Exits::default();
    if hierarchy.places.is_empty() {
        return exits;
    }
    let outputs: FxHashSet<ValueId> = model.graphs.iter().flat_map(|graph| &graph.outputs).copied().collect();
    for node in model.node_ids() {
        let Some(place) = hierarchy.places.get(&node) else { continue };
        if matches!(place.evidence, Evidence::Derived(_)) {
            continue;
        }
        let around_last = place.last.into_iter().flat_map(|last| hierarchy.ancestry(last));
        let mut scopes: Vec<ScopeId> = hierarchy.ancestry(place.home).chain(around_last).collect();
        scopes.sort_unstable();
        scopes.dedup();
        for &value in model[node].outputs.iter().filter(|&&value| model[value].stored().is_none()) {
            let uses = Uses::of(model, hierarchy, &outputs, value);
            for &scope in scopes.iter().filter(|&&scope| scope != ScopeId::ROOT && uses.leaves(hierarchy, scope)) {
                let last = place.last.filter(|&last| hierarchy.is_within(last, scope));
                let is_result = last.is_some_and(|last| uses.is_finished(model, hierarchy, last, scope));
                exits.entry((model[node].graph, scope)).or_default().push(Exit { value, is_result });
            }
        }
    }
    exits
}

/// What becomes of a value, seen through the conversions that a quantizer adds.
struct Uses<'a> {
    readers: Vec<(NodeId, &'a Place)>,
    is_output: bool,
}

impl<'a> Uses<'a> {
    fn of(model: &Model, hierarchy: &'a Hierarchy, outputs: &FxHashSet<ValueId>, value: ValueId) -> Uses<'a> {
        let mut uses = Uses { readers: Vec::new(), is_output: false };
        let mut pending = vec![value];
        while let Some(value) = pending.pop() {
            uses.is_output |= outputs.contains(&value);
            // A node is listed once for each operand.
            for reader in model.consumers(value).chunk_by(|a, b| a == b).map(|same| same[0]) {
                let Some(place) = hierarchy.places.get(&reader) else { continue };
                if matches!(place.evidence, Evidence::Derived(_)) && model[reader].operands().next() == Some(value) {
                    pending.extend(&model[reader].outputs);
                } else if model[model[reader].graph].terminator != Some(reader) {
                    uses.readers.push((reader, place));
                }
            }
        }
        uses
    }

    fn leaves(&self, hierarchy: &Hierarchy, scope: ScopeId) -> bool {
        let is_used = self.is_output || !self.readers.is_empty();
        is_used && !self.readers.iter().any(|(_, place)| hierarchy.is_within(place.home, scope))
    }

    /// Whether some use takes the value as `scope` leaves it. `last` is the module in `scope` that made it.
    fn is_finished(&self, model: &Model, hierarchy: &Hierarchy, last: ScopeId, scope: ScopeId) -> bool {
        let continues = |&(reader, place): &(NodeId, &Place)| {
            if place.evidence == Evidence::Neighbours {
                // Without a name it may be the module's last step, unless it is a layer after a module that has none.
                return !is_layer(model, reader) || last != scope || hierarchy[scope].is_layer();
            }
            // A layer takes over the scale and shift of a normalization before it. Any other reader that lists the
            // same module has only swallowed its reshape or transposition.
            let has_its_weights =
                place.named_by_weights.contains(&last) || (is_layer(model, reader) && place.named.contains(&last));
            let mut around = hierarchy.ancestry(last).skip(1).take_while(|&outer| hierarchy.is_within(outer, scope));
            has_its_weights || around.any(|outer| place.named.contains(&outer))
        };
        self.is_output || !self.readers.iter().all(continues)
    }
}

impl Model {
    /// The result in `graph` of the PyTorch module at `path`, perhaps in another shape or order of axes. None if there
    /// is no such module, and an error if no one value is its result.
    pub fn module_result(&self, graph: GraphId, path: &str) -> Result<Option<ValueId>> {
        let Some(scope) = self.find_scope(path)? else { return Ok(None) };
        let exits = self.names().exits.get(&(graph, scope)).map_or(&[][..], Vec::as_slice);
        let mut values: Vec<ValueId> = exits.iter().map(|exit| exit.value).collect();
        match exits {
            [Exit { value, is_result: true }] => return Ok(Some(*value)),
            [] => {
                let lists_it = |node: &&NodeId| {
                    self.hierarchy().places.get(*node).is_some_and(|place| place.named.contains(&scope))
                };
                let Some(&fused) = self[graph].nodes.iter().find(lists_it) else { return Ok(None) };
                values.extend(self[fused].outputs.first());
            }
            _ => {}
        }
        let names: Vec<String> =
            values.iter().take(MOST_LISTED).map(|&value| format!("{:?}", self.short_name(value))).collect();
        if exits.len() > 1 {
            bail!("the module {path:?} has {} results, or is called that often: {}", exits.len(), names.join(", "));
        }
        bail!(
            "no value holds the result of the module {path:?}, for the converter fused or renamed its last step; \
             the nearest is {}",
            names.join(", ")
        )
    }

    /// The module at `path`, which may leave out the wrappers around the model.
    pub fn find_scope(&self, path: &str) -> Result<Option<ScopeId>> {
        let hierarchy = self.hierarchy();
        let mut start = ScopeId::ROOT;
        loop {
            match (hierarchy.follow(start, path)?, &hierarchy[start].children[..]) {
                (None, &[only]) => start = only,
                (found, _) => return Ok(found),
            }
        }
    }
}

impl Hierarchy {
    fn follow(&self, start: ScopeId, path: &str) -> Result<Option<ScopeId>> {
        let mut scope = start;
        let mut is_in_list = false;
        for word in path.split('.') {
            let is_number = word.parse::<usize>().is_ok();
            let is_meant = |child: &ScopeId| self[*child].name == word || self[*child].attribute == word;
            let meant: Vec<ScopeId> = self[scope].children.iter().copied().filter(is_meant).collect();
            match meant[..] {
                [child] if is_number || !is_in_list => {
                    scope = child;
                    is_in_list = false;
                }
                [_, _, ..] if is_number => {
                    let paths: Vec<&str> = meant.iter().map(|&child| self[child].path.as_str()).collect();
                    bail!("the file does not keep the names of lists, so {path:?} may be {}", paths.join(" or "));
                }
                // A list is never called, so the file lacks its name. A `Sequential` holds its members itself.
                _ if !is_number && self[scope].class != "Sequential" => is_in_list = true,
                _ => return Ok(None),
            }
        }
        Ok(if is_in_list { None } else { Some(scope) })
    }
}
