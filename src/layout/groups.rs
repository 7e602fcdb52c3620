//! The tree of groups that name scopes, locations and clusters make, and which of them repeat.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::buckets::Buckets;
use super::diagram::Subject;
use tensorscope_core::model::{GraphId, Model, Name, NodeId};

/// The group that is the whole graph.
pub const ROOT: u32 = 0;
/// Deeper scopes are taken as part of the name.
const DEEPEST: usize = 12;
/// A graph of up to this many boxes opens with all of them showing.
const SMALL_GRAPH: usize = 300;
/// A level with fewer boxes than this says nothing, so the next is opened whatever its size.
const FEWEST_BOXES: usize = 8;
/// Fewer boxes than this read better without a frame.
const SMALLEST_GROUP: u32 = 3;
/// Smaller groups are alike by chance.
const SMALLEST_REPEAT: u32 = 4;

#[derive(Clone, Default)]
pub struct Group {
    pub name: Name,
    pub parent: u32,
    pub depth: u32,
    /// The groups inside this one follow it, up to here.
    pub end: u32,
    /// The items in it, at any depth.
    pub size: u32,
    /// Which it is, from 1, of how many siblings with the same operators.
    pub repeat: Option<(u32, u32)>,
}

#[derive(Default)]
pub struct Groups {
    /// Each before those inside it.
    pub all: Vec<Group>,
    /// The innermost group of each item.
    pub of_item: Vec<u32>,
    members: Buckets,
}

impl std::ops::Index<u32> for Groups {
    type Output = Group;
    fn index(&self, group: u32) -> &Group {
        &self.all[group as usize]
    }
}

impl Groups {
    pub fn new(model: &Model, graph: GraphId, items: &[Subject]) -> Groups {
        let nodes: Vec<Option<NodeId>> =
            items.iter().map(|item| if let Subject::Node(node) = *item { Some(node) } else { None }).collect();
        let mut scopes = Scopes { list: vec![("", ROOT)], by_name: FxHashMap::default(), last: None };
        let mut of_item: Vec<u32> =
            nodes.iter().map(|node| node.map_or(ROOT, |node| scopes.of_node(model, graph, node))).collect();
        // `dense/kernel` belongs with `dense/kernel/Assign`.
        for (scope, node) in of_item.iter_mut().zip(&nodes).filter(|_| scopes.list.len() > 1) {
            let leaf = node.and_then(|node| scoped_path(model, node).rsplit('/').next());
            *scope = leaf.and_then(|leaf| scopes.by_name.get(&(*scope, leaf))).copied().unwrap_or(*scope);
        }
        let mut groups = Groups::worth_showing(&scopes.list, of_item, nodes.iter().flatten().count());
        groups.mark_repeats(|item| nodes[item as usize].map(|node| model[node].op.spelling.as_str()));
        groups
    }

    /// Drops the smallest scopes and one around nearly everything, and joins a scope to its only child.
    fn worth_showing(scopes: &[(&str, u32)], mut of_item: Vec<u32>, nodes: usize) -> Groups {
        let (mut sizes, mut largest_child) = (vec![0u32; scopes.len()], vec![0; scopes.len()]);
        of_item.iter().for_each(|&scope| sizes[scope as usize] += 1);
        for (scope, &(_, parent)) in scopes.iter().enumerate().skip(1).rev() {
            sizes[parent as usize] += sizes[scope];
            largest_child[parent as usize] = sizes[scope].max(largest_child[parent as usize]);
        }
        let children = Buckets::by_key(scopes.len(), scopes.iter().map(|scope| scope.1));
        let mut all = vec![Group { size: of_item.len() as u32, ..Group::default() }];
        let mut group_of_scope = vec![ROOT; scopes.len()];
        let below = |scope: u32| children[scope].iter().rev().copied().filter(|&child| child != ROOT);
        let mut pending: Vec<(u32, String)> = below(ROOT).map(|scope| (scope, String::new())).collect();
        while let Some((scope, mut name)) = pending.pop() {
            let (own_name, parent) = scopes[scope as usize];
            let (size, parent) = (sizes[scope as usize], group_of_scope[parent as usize]);
            group_of_scope[scope as usize] = parent;
            if size < SMALLEST_GROUP || (parent == ROOT && size as usize * 10 >= nodes * 9) {
                name.clear();
            } else if largest_child[scope as usize] == size {
                name.extend([own_name, "/"]);
            } else {
                group_of_scope[scope as usize] = all.len() as u32;
                let name =
                    if name.is_empty() { own_name.into() } else { (std::mem::take(&mut name) + own_name).into() };
                all.push(Group { name, parent, depth: all[parent as usize].depth + 1, size, ..Group::default() });
            }
            pending.extend(below(scope).map(|child| (child, name.clone())));
        }
        for group in (0..all.len()).rev() {
            let (end, parent) = (all[group].end.max(group as u32 + 1), all[group].parent as usize);
            all[group].end = end;
            all[parent].end = all[parent].end.max(end);
        }
        of_item.iter_mut().for_each(|scope| *scope = group_of_scope[*scope as usize]);
        Groups { members: Buckets::by_key(all.len(), of_item.iter().copied()), all, of_item }
    }

    fn mark_repeats<'a>(&mut self, operator: impl Fn(u32) -> Option<&'a str>) {
        let mut prints = vec![0u64; self.all.len()];
        for (group, Group { parent, .. }) in self.all.iter().enumerate().skip(1).rev() {
            let own = self.members[group as u32].iter().map(|&item| FxBuildHasher.hash_one(operator(item)));
            prints[group] = own.fold(prints[group], u64::wrapping_add);
            prints[*parent as usize] = prints[*parent as usize].wrapping_add(FxBuildHasher.hash_one(prints[group]));
        }
        let mut counts: FxHashMap<(u32, u64), u32> = FxHashMap::default();
        for (group, &print) in
            self.all.iter_mut().zip(&prints).skip(1).filter(|(group, _)| group.size >= SMALLEST_REPEAT)
        {
            let count = counts.entry((group.parent, print)).or_default();
            *count += 1;
            group.repeat = Some((*count, 0));
        }
        for (group, &print) in self.all.iter_mut().zip(&prints) {
            group.repeat = group.repeat.map(|(place, _)| (place, counts[&(group.parent, print)])).filter(|r| r.1 > 1);
        }
    }

    /// The items that lie directly in `group`.
    pub fn members(&self, group: u32) -> &[u32] {
        &self.members[group]
    }

    pub fn items_within(&self, group: u32) -> impl Iterator<Item = u32> {
        (group..self[group].end).flat_map(|inner| &self.members[inner]).copied()
    }

    pub fn children(&self, group: u32) -> impl Iterator<Item = u32> {
        let inside = move |child: u32| (child < self[group].end).then_some(child);
        std::iter::successors(inside(group + 1), move |&child| inside(self[child].end))
    }

    /// `group` and those around it, outward, without the root.
    pub fn ancestry(&self, group: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(group), |&group| Some(self[group].parent)).take_while(|&group| group != ROOT)
    }

    pub fn path(&self, group: u32) -> String {
        let mut names: Vec<&str> = self.ancestry(group).map(|group| self[group].name.as_str()).collect();
        names.reverse();
        names.join("/")
    }

    /// The paths of the groups that are open. They outlast a change of folding, or of the file.
    pub fn paths_of(&self, open: &[bool]) -> Vec<String> {
        (1..self.all.len() as u32).filter(|&group| open[group as usize]).map(|group| self.path(group)).collect()
    }

    pub fn open_by_path(&self, paths: &[String]) -> Vec<bool> {
        let paths: FxHashSet<&String> = paths.iter().collect();
        (0..self.all.len() as u32).map(|group| group == ROOT || paths.contains(&self.path(group))).collect()
    }

    /// Which groups to open at first: whole levels, for as long as the result reads well.
    pub fn open_at_first(&self) -> Vec<bool> {
        let mut added = [0; 2 * DEEPEST + 3];
        for (index, group) in self.all.iter().enumerate() {
            added[group.depth as usize] += self.members[index as u32].len() + self.children(index as u32).count();
            added[group.depth as usize] -= usize::from(index > 0);
        }
        let (mut boxes, mut depth) = (added[0], 0);
        // Groups that spare few boxes only hide them.
        let is_worth_opening = |boxes: usize, more: usize| {
            boxes < FEWEST_BOXES || boxes + more <= SMALL_GRAPH || 5 * self.of_item.len() <= 6 * boxes
        };
        while added.get(depth + 1).is_some_and(|&more| is_worth_opening(boxes, more)) {
            depth += 1;
            boxes += added[depth];
        }
        self.all.iter().map(|group| group.depth as usize <= depth).collect()
    }
}

/// The name that places a node. A converter lists all that it fused, and the last is the operation that remains.
pub fn scoped_path(model: &Model, node: NodeId) -> &str {
    let name = model[node].scoped_name().as_str();
    name.rsplit(';').find(|part| !part.is_empty()).unwrap_or(name)
}

struct Scopes<'a> {
    /// Name and parent. A parent comes before its children.
    list: Vec<(&'a str, u32)>,
    by_name: FxHashMap<(u32, &'a str), u32>,
    /// The previous answer, for neighbours in a file mostly share their scope.
    last: Option<(GraphId, &'a str, u32)>,
}

impl<'a> Scopes<'a> {
    fn child(&mut self, parent: u32, name: &'a str) -> u32 {
        *self.by_name.entry((parent, name)).or_insert_with(|| {
            self.list.push((name, parent));
            self.list.len() as u32 - 1
        })
    }

    fn of_node(&mut self, model: &'a Model, graph: GraphId, node: NodeId) -> u32 {
        let (home, path) = (model[node].graph, scoped_path(model, node).rsplit_once('/').map_or("", |split| split.0));
        if let Some((_, _, scope)) = self.last.filter(|last| (last.0, last.1) == (home, path)) {
            return scope;
        }
        let wrapper_of = |inner: GraphId| model[inner].parent.filter(|_| inner != graph);
        let wrappers = std::iter::successors(wrapper_of(home), |&wrapper| wrapper_of(model[wrapper].graph));
        // An island around one operation and its terminator is no group.
        let is_cluster = |wrapper: &NodeId| {
            let holds_several = model[*wrapper].regions.iter().any(|&region| model[region].nodes.len() > 2);
            holds_several && model[*wrapper].op.name != "tf_executor.graph"
        };
        let clusters: Vec<NodeId> = wrappers.take(DEEPEST / 2).filter(is_cluster).collect();
        let outer = clusters.iter().rev().flat_map(|&cluster| [&model[cluster].op.spelling, &model[cluster].name]);
        let names = outer.map(Name::as_str).chain(path.split('/').filter(|name| !name.is_empty()).take(DEEPEST));
        let scope = names.fold(ROOT, |parent, name| self.child(parent, name));
        self.last = Some((home, path, scope));
        scope
    }
}
