//! The scope that each box belongs in by its name: a PyTorch module, a name scope, a location or a cluster.

use rustc_hash::FxHashMap;

use super::diagram::Subject;
use super::groups::ROOT;
use tensorscope_core::model::{GraphId, Model, Name, NodeId, ScopeId};

/// Deeper scopes are taken as part of the name.
const DEEPEST: usize = 12;

pub struct Scope {
    pub name: Name,
    pub parent: u32,
    pub module: Option<ScopeId>,
    /// It lies around nearly everything, so a frame for it would say nothing.
    pub is_wrapper: bool,
    /// It holds what a wrapper module computes itself, between its calls to other modules.
    pub is_own_code: bool,
}

pub struct Scopes {
    /// Each after its parent. The first is the whole graph.
    pub all: Vec<Scope>,
    /// The innermost scope of each item.
    pub of_item: Vec<u32>,
    by_name: FxHashMap<(u32, Name), u32>,
}

impl std::ops::Index<u32> for Scopes {
    type Output = Scope;
    fn index(&self, scope: u32) -> &Scope {
        &self.all[scope as usize]
    }
}

impl Scopes {
    pub fn new(model: &Model, graph: GraphId, items: &[Subject]) -> Scopes {
        let root = Scope { name: Name::default(), parent: ROOT, module: None, is_wrapper: true, is_own_code: false };
        let mut scopes = Scopes { all: vec![root], of_item: vec![ROOT; items.len()], by_name: FxHashMap::default() };
        let nodes: Vec<(usize, NodeId)> =
            items.iter().enumerate().filter_map(|(item, subject)| Some((item, subject.node()?))).collect();
        if nodes.iter().any(|&(_, node)| model.hierarchy().scope_of(node).is_some()) {
            scopes.add_modules(model, &nodes);
            scopes.mark_wrappers(nodes.len());
            scopes.gather_own_code(model, &nodes);
        } else {
            scopes.add_name_scopes(model, graph, &nodes);
        }
        scopes.mark_wrappers(nodes.len());
        scopes
    }

    /// The outermost scope around `item` that lies inside `outer` and is no wrapper.
    pub fn below(&self, outer: u32, item: u32) -> Option<u32> {
        let around = std::iter::successors(Some(self.of_item[item as usize]), |&scope| Some(self[scope].parent));
        around.take_while(|&scope| scope != outer && !self[scope].is_wrapper).last()
    }

    fn child(&mut self, parent: u32, name: &str) -> u32 {
        *self.by_name.entry((parent, name.into())).or_insert_with(|| {
            self.all.push(Scope { name: name.into(), parent, module: None, is_wrapper: false, is_own_code: false });
            self.all.len() as u32 - 1
        })
    }

    fn add_modules(&mut self, model: &Model, nodes: &[(usize, NodeId)]) {
        let hierarchy = model.hierarchy();
        self.all[ROOT as usize].module = Some(ScopeId::ROOT);
        for &(item, node) in nodes {
            let Some(innermost) = hierarchy.scope_of(node) else { continue };
            let modules: Vec<ScopeId> =
                hierarchy.ancestry(innermost).filter(|&module| module != ScopeId::ROOT).collect();
            for &module in modules.iter().rev() {
                let scope = self.child(self.of_item[item], &hierarchy[module].name);
                self.all[scope as usize].module = Some(module);
                self.of_item[item] = scope;
            }
        }
    }

    /// A wrapper has no frame, so the operations of its own, such as a pooling after the encoder, get one.
    fn gather_own_code(&mut self, model: &Model, nodes: &[(usize, NodeId)]) {
        for &(item, _) in nodes {
            let wrapper = self.of_item[item];
            if let Scope { is_wrapper: true, module: Some(module), .. } = self[wrapper] {
                let scope = self.child(wrapper, &format!("{}.forward", model.hierarchy()[module].class));
                self.all[scope as usize].is_own_code = true;
                self.of_item[item] = scope;
            }
        }
    }

    fn add_name_scopes(&mut self, model: &Model, graph: GraphId, nodes: &[(usize, NodeId)]) {
        // Neighbours in a file mostly share their scope.
        let mut previous = ((graph, ""), ROOT);
        for &(item, node) in nodes {
            let path = scoped_path(model, node).rsplit_once('/').map_or("", |(path, _)| path);
            let place = (model[node].graph, path);
            if previous.0 != place {
                let clusters = clusters_around(model, graph, node).into_iter().rev();
                let outer = clusters.flat_map(|cluster| [model[cluster].op.spelling.as_str(), &model[cluster].name]);
                let names = outer.chain(path.split('/').filter(|name| !name.is_empty()).take(DEEPEST));
                previous = (place, names.fold(ROOT, |parent, name| self.child(parent, name)));
            }
            self.of_item[item] = previous.1;
        }
        // `dense/kernel` belongs with `dense/kernel/Assign`.
        for &(item, node) in nodes {
            let leaf = scoped_path(model, node).rsplit('/').next().unwrap_or_default();
            if let Some(&scope) = self.by_name.get(&(self.of_item[item], leaf.into())) {
                self.of_item[item] = scope;
            }
        }
    }

    /// Those at the top that hold nine tenths of the `nodes`.
    fn mark_wrappers(&mut self, nodes: usize) {
        let mut sizes = vec![0; self.all.len()];
        for &scope in &self.of_item {
            sizes[scope as usize] += 1;
        }
        for (index, scope) in self.all.iter_mut().enumerate().skip(1).rev() {
            sizes[scope.parent as usize] += sizes[index];
            scope.is_wrapper = sizes[index] * 10 >= nodes * 9;
        }
    }
}

/// The name that places a node. TensorFlow's converter lists all that it fused, and the last is the one that remains.
fn scoped_path(model: &Model, node: NodeId) -> &str {
    let name = model[node].scoped_name().as_str();
    name.rsplit(';').find(|part| !part.is_empty()).unwrap_or(name)
}

/// The islands and device clusters of several operations between `node` and `graph`, outward.
fn clusters_around(model: &Model, graph: GraphId, node: NodeId) -> Vec<NodeId> {
    let mut clusters = Vec::new();
    let mut region = model[node].graph;
    for _ in 0..DEEPEST / 2 {
        if region == graph {
            break;
        }
        let Some(wrapper) = model[region].parent else { break };
        let outer = model[wrapper].graph;
        // Each count includes a terminator. An executor graph is all that its function holds.
        let holds_several = model[region].nodes.len() > 2;
        let is_whole_graph = outer == graph && model[outer].nodes.len() <= 2;
        if holds_several && !is_whole_graph {
            clusters.push(wrapper);
        }
        region = outer;
    }
    clusters
}
