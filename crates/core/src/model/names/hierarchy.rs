//! The tree of PyTorch modules that a file's names reveal, and the module in which each operation works.
//!
//! A module is called a scope here, since a `Module` is a part of an MLIR file. Only `Builder` knows how a converter
//! spells its paths; all else works on lists of scopes.

use std::ops::Index;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use smol_str::format_smolstr;

use super::litert_torch::{self, Level};
use super::torch_onnx;
use crate::model::catalogue::{self, Category};
use crate::model::{Attr, Format, GraphId, Model, Name, NodeId, ValueId};

/// Modules nested deeper than this count as part of their ancestor, which bounds every walk up the tree.
const DEEPEST: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct ScopeId(u32);

impl ScopeId {
    /// The model itself.
    pub const ROOT: ScopeId = ScopeId(0);
}

/// A PyTorch module.
#[derive(Default, Debug)]
pub struct Scope {
    /// Its attribute, such as `conv1`. Where that alone says too little, the class comes first: `Conv2d_0`.
    pub name: Name,
    pub class: Name,
    /// `layer1.0.conv1`. The file does not keep the name of a `ModuleList`, so `layer.2` is just `2`.
    pub path: Name,
    pub parent: Option<ScopeId>,
    pub children: Vec<ScopeId>,
    pub(super) attribute: Name,
}

impl Scope {
    /// Whether it is a member of a list or of a `Sequential`.
    pub fn is_numbered(&self) -> bool {
        self.name.parse::<usize>().is_ok()
    }

    /// Whether its class says that it is a convolution or a matrix product.
    pub(super) fn is_layer(&self) -> bool {
        ["Conv", "Linear", "Dense"].iter().any(|word| self.class.contains(word)) && self.children.is_empty()
    }
}

type Scopes = SmallVec<[ScopeId; 4]>;

/// How the module of an operation is known.
#[derive(Clone, PartialEq, Debug)]
pub(super) enum Evidence {
    /// Its name, or that of its weights, gives it.
    Named,
    /// A quantizer added it, under this word.
    Derived(Name),
    /// Only the operations before and after it tell. The converter renames the model's outputs.
    Neighbours,
}

#[derive(Debug)]
pub(super) struct Place {
    /// The module whose work it mainly does: of a fused convolution, normalization and activation, the first.
    pub home: ScopeId,
    /// The module whose work it does last: of those three, the activation.
    pub last: Option<ScopeId>,
    pub evidence: Evidence,
    /// The modules in its own name, and in those of its weights.
    pub named: Scopes,
    pub named_by_weights: Scopes,
}

/// Empty but for the root where the names reveal no modules.
pub struct Hierarchy {
    /// Each after its parent.
    scopes: Vec<Scope>,
    pub(super) places: FxHashMap<NodeId, Place>,
}

impl Index<ScopeId> for Hierarchy {
    type Output = Scope;
    fn index(&self, scope: ScopeId) -> &Scope {
        &self.scopes[scope.0 as usize]
    }
}

impl Hierarchy {
    pub(super) fn new(model: &Model) -> Hierarchy {
        let hierarchy = Hierarchy { scopes: vec![Scope::default()], places: FxHashMap::default() };
        let mut builder = Builder { model, hierarchy, by_level: FxHashMap::default(), by_text: FxHashMap::default() };
        // Every scope must exist before any operation is placed, for it matters which of them have children.
        let graphs: Vec<GraphId> = model.graph_ids().filter(|&graph| builder.read_names(graph)).collect();
        let mut hierarchy = builder.hierarchy;
        hierarchy.name_scopes();
        for graph in graphs {
            if model.format != Format::Onnx {
                hierarchy.place_layers(model, &model[graph].nodes);
            }
            hierarchy.place_unnamed(model, &model[graph].nodes);
        }
        hierarchy
    }

    /// The module in which `node` works, if the names of its graph reveal modules.
    pub fn scope_of(&self, node: NodeId) -> Option<ScopeId> {
        self.places.get(&node).map(|place| place.home)
    }

    /// `scope` and those around it, outward, with the root.
    pub fn ancestry(&self, scope: ScopeId) -> impl Iterator<Item = ScopeId> {
        std::iter::successors(Some(scope), |&scope| self[scope].parent)
    }

    pub fn is_within(&self, scope: ScopeId, outer: ScopeId) -> bool {
        self.ancestry(scope).any(|around| around == outer)
    }

    fn common_ancestor(&self, a: ScopeId, b: ScopeId) -> ScopeId {
        self.ancestry(a).find(|&around| self.is_within(b, around)).unwrap_or(ScopeId::ROOT)
    }

    fn name_scopes(&mut self) {
        let mut namesakes: FxHashMap<(Option<ScopeId>, Name), usize> = FxHashMap::default();
        for scope in &self.scopes {
            *namesakes.entry((scope.parent, scope.attribute.clone())).or_default() += 1;
        }
        for index in 1..self.scopes.len() {
            let Scope { class, attribute, parent, .. } = &self.scopes[index];
            // Two lists in one module both have a member 0, and a path of one number would not read as a name.
            let is_shared = namesakes[&(*parent, attribute.clone())] > 1;
            let is_bare_number = *parent == Some(ScopeId::ROOT) && attribute.parse::<usize>().is_ok();
            let name =
                if is_shared || is_bare_number { format_smolstr!("{class}_{attribute}") } else { attribute.clone() };
            let outer = &self[parent.unwrap_or(ScopeId::ROOT)].path;
            self.scopes[index].path = if outer.is_empty() { name.clone() } else { format_smolstr!("{outer}.{name}") };
            self.scopes[index].name = name;
        }
    }

    /// Finds the modules of convolutions and matrix products. Their names also list what was folded into them, and
    /// any sibling layer with which they shared a reshape.
    fn place_layers(&mut self, model: &Model, nodes: &[NodeId]) {
        let mut layers: Vec<(NodeId, Scopes)> = Vec::new();
        let mut seen = FxHashSet::default();
        for &node in nodes {
            let Some(place) = self.places.get(&node).filter(|place| place.evidence == Evidence::Named) else {
                continue;
            };
            if !is_layer(model, node) {
                seen.insert(place.home);
                continue;
            }
            // A normalization that has done work of its own comes before the layer, which took over its scale.
            let comes_before = |scope: &ScopeId| seen.contains(scope) && self[*scope].class.contains("Norm");
            layers.push((node, place.named.iter().copied().filter(|scope| !comes_before(scope)).collect()));
        }
        // `key` lists `query` too, but `query` lists only itself, so those with the least choice go first.
        layers.sort_by_key(|(_, scopes)| scopes.iter().filter(|&&scope| self[scope].is_layer()).count());
        let mut taken = FxHashSet::default();
        for (node, scopes) in layers {
            let (own, others): (Scopes, Scopes) = scopes.into_iter().partition(|&scope| self[scope].is_layer());
            let free = own.iter().find(|&scope| !taken.contains(scope));
            let Some(&home) = free.or(own.first()).or(others.first()) else { continue };
            taken.insert(home);
            // The weights do not tell of an activation that was fused after them.
            let is_open_ended = litert_torch::paths(model[node].scoped_name()).next().is_none()
                && model[node]
                    .attrs
                    .get("fused_activation_function")
                    .and_then(Attr::as_str)
                    .is_some_and(|f| f != "NONE");
            if let Some(place) = self.places.get_mut(&node) {
                place.home = home;
                place.last = if is_open_ended { None } else { Some(others.first().copied().unwrap_or(home)) };
            }
        }
    }

    /// A derived operation goes with the one that it converts for. Any other lies in the innermost module that holds
    /// the named operations before and after it.
    fn place_unnamed(&mut self, model: &Model, nodes: &[NodeId]) {
        let mut before = ScopeId::ROOT;
        let mut waiting = Vec::new();
        for &node in nodes {
            let place = &self.places[&node];
            match place.evidence {
                Evidence::Neighbours => waiting.push(node),
                Evidence::Derived(_) => {
                    let source = model[node].operands().next().and_then(|value| model[value].producer());
                    let reader = model[node].outputs.first().and_then(|&value| model.consumers(value).first().copied());
                    if let Some(home) = source.or(reader).and_then(|other| self.scope_of(other)) {
                        self.move_home(node, home);
                    }
                }
                Evidence::Named => {
                    let after = place.home;
                    for unnamed in waiting.drain(..) {
                        self.move_home(unnamed, self.common_ancestor(before, after));
                    }
                    before = after;
                }
            }
        }
    }

    fn move_home(&mut self, node: NodeId, home: ScopeId) {
        if let Some(place) = self.places.get_mut(&node) {
            place.home = home;
        }
    }
}

pub(super) fn is_layer(model: &Model, node: NodeId) -> bool {
    catalogue::category(&model[node].op) == Category::Layer
}

/// Whether `value` holds learnt numbers, or is a wider form of those. Shapes and axes are shared among modules.
fn is_weights(model: &Model, value: ValueId) -> bool {
    let source = model[value].producer().and_then(|node| model[node].operands().next()).unwrap_or(value);
    let ty = &model[source].ty;
    model[source].stored().is_some_and(|stored| stored.dtype().is_float() || ty.quantization.is_some())
}

struct Builder<'a> {
    model: &'a Model,
    hierarchy: Hierarchy,
    by_level: FxHashMap<(ScopeId, Level<'a>), ScopeId>,
    by_text: FxHashMap<&'a str, Option<ScopeId>>,
}

impl<'a> Builder<'a> {
    /// Gives each node a first place, unless no name in the graph holds a module.
    fn read_names(&mut self, graph: GraphId) -> bool {
        let model = self.model;
        if model.format == Format::Onnx {
            return self.read_onnx_names(graph);
        }
        if model[graph].nodes.iter().all(|&node| self.scopes_in(model[node].scoped_name()).is_empty()) {
            return false;
        }
        for &node in &model[graph].nodes {
            let place = self.first_place(node);
            self.hierarchy.places.insert(node, place);
        }
        true
    }

    fn read_onnx_names(&mut self, graph: GraphId) -> bool {
        let nodes = &self.model[graph].nodes;
        let places: Vec<Place> = nodes.iter().map(|&node| self.onnx_place(node)).collect();
        if places.iter().all(|place| place.home == ScopeId::ROOT) {
            return false;
        }
        self.hierarchy.places.extend(nodes.iter().copied().zip(places));
        true
    }

    fn onnx_place(&mut self, id: NodeId) -> Place {
        let model = self.model;
        let node = &model[id];
        let mut place = Place {
            home: ScopeId::ROOT,
            last: None,
            evidence: Evidence::Neighbours,
            named: Scopes::new(),
            named_by_weights: Scopes::new(),
        };
        if let Some(word) = torch_onnx::derivation(node) {
            place.evidence = Evidence::Derived(word.into());
        } else if let Some(levels) = torch_onnx::levels(node) {
            let own = torch_onnx::folded_convolution(model, node, &levels);
            place.home = self.add_path(own.as_ref().unwrap_or(&levels));
            place.last = (!torch_onnx::may_do_more(model, node)).then(|| self.add_path(&levels));
            place.evidence = Evidence::Named;
            place.named.push(place.home);
        }
        place
    }

    /// The converter begins a fused name with the last of the operations that it replaced.
    fn first_place(&mut self, node: NodeId) -> Place {
        let model = self.model;
        let name = model[node].scoped_name();
        let mut named_by_weights = Scopes::new();
        // The bias comes last, and is named after all that the layer does.
        for value in model[node].inputs.iter().rev().flatten().filter(|&&value| is_weights(model, value)) {
            named_by_weights.extend(self.scopes_in(&model[*value].name));
        }
        let mut named = self.scopes_in(name);
        if named.is_empty() && is_layer(model, node) {
            named.clone_from(&named_by_weights);
        }
        let evidence = match litert_torch::derivation(name) {
            _ if named.is_empty() => Evidence::Neighbours,
            Some(word) => Evidence::Derived(word.into()),
            None => Evidence::Named,
        };
        let last = named.first().copied();
        Place { home: last.unwrap_or(ScopeId::ROOT), last, evidence, named, named_by_weights }
    }

    /// The modules that `name` lists, in its order.
    fn scopes_in(&mut self, name: &'a str) -> Scopes {
        if !name.contains(';') {
            return Scopes::new();
        }
        let mut scopes = Scopes::new();
        for path in litert_torch::paths(name) {
            if !self.by_text.contains_key(path) {
                let scope = litert_torch::levels(path).map(|levels| self.add_path(&levels));
                self.by_text.insert(path, scope);
            }
            scopes.extend(self.by_text[path]);
        }
        scopes
    }

    fn add_path(&mut self, levels: &[Level<'a>]) -> ScopeId {
        let scopes = &mut self.hierarchy.scopes;
        let mut scope = ScopeId::ROOT;
        for &level in levels.iter().take(DEEPEST) {
            if level.attribute.is_empty() {
                if scopes[0].class.is_empty() {
                    scopes[0].class = level.class.into();
                }
                continue;
            }
            let parent = scope;
            scope = *self.by_level.entry((parent, level)).or_insert_with(|| {
                let child = ScopeId(scopes.len() as u32);
                scopes[parent.0 as usize].children.push(child);
                scopes.push(Scope {
                    class: level.class.into(),
                    attribute: level.attribute.into(),
                    parent: Some(parent),
                    ..Scope::default()
                });
                child
            });
        }
        scope
    }
}
