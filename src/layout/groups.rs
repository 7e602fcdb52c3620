//! The tree of groups that are drawn, which of them repeat, and which are open at first.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::buckets::Buckets;
use super::card::category;
use super::diagram::Diagram;
use super::scopes::Scopes;
use super::untangle::{self, Level};
use tensorscope_core::job::{Cancelled, Job};
use tensorscope_core::model::catalogue::Category;
use tensorscope_core::model::{Model, Name, NodeId, ScopeId};

/// The group that is the whole graph.
pub const ROOT: u32 = 0;
/// A graph of up to this many boxes opens with all of them showing.
const SMALL_GRAPH: usize = 300;
/// A level with fewer boxes than this says nothing, so the next is opened whatever its size.
const FEWEST_BOXES: usize = 8;
/// Fewer boxes than this read better without a frame.
const SMALLEST_GROUP: usize = 3;
const MOST_PARTS: usize = 3;
const LARGEST_FRAGMENT: usize = 30;
/// Smaller groups are alike by chance.
const SMALLEST_REPEAT: u32 = 4;

#[derive(Clone, Default)]
pub struct Group {
    pub name: Name,
    /// Unique. It outlasts a change of folding, or of the file.
    path: Name,
    /// The PyTorch module that it is, or is a part of.
    pub module: Option<ScopeId>,
    pub parent: u32,
    pub depth: u32,
    /// The groups inside this one follow it, up to here.
    pub end: u32,
    /// The items in it, at any depth.
    pub size: u32,
    /// Which it is, from 1, of how many siblings that are alike.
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
    /// Of a diagram that has its items and links.
    pub fn new(diagram: &Diagram, job: &Job) -> Result<Groups, Cancelled> {
        let scopes = Scopes::new(&diagram.model, diagram.graph, &diagram.items);
        let count = diagram.items.len();
        let mut builder = Builder { diagram, scopes, positions: vec![None; count] };
        let mut all: Vec<Group> = Vec::new();
        let mut of_item = vec![ROOT; count];
        let whole = Group { module: builder.scopes[ROOT].module, size: count as u32, ..Group::default() };
        let mut pending = vec![Draft { group: whole, scope: ROOT, items: (0..count as u32).collect() }];
        while let Some(draft) = pending.pop() {
            job.check()?;
            let index = all.len() as u32;
            for &item in &draft.items {
                of_item[item as usize] = index;
            }
            pending.extend(builder.groups_in(&draft, index).into_iter().rev());
            all.push(Group { end: index + 1, ..draft.group });
        }
        for index in (1..all.len()).rev() {
            let Group { parent, end, .. } = all[index];
            all[parent as usize].end = all[parent as usize].end.max(end);
        }
        let mut groups = Groups { members: Buckets::by_key(all.len(), of_item.iter().copied()), all, of_item };
        groups.mark_repeats(diagram);
        Ok(groups)
    }

    fn mark_repeats(&mut self, diagram: &Diagram) {
        let mut kinds: FxHashMap<(u32, u64), Vec<usize>> = FxHashMap::default();
        for (index, print) in self.fingerprints(diagram).into_iter().enumerate().skip(1) {
            if print != 0 && self.all[index].size >= SMALLEST_REPEAT {
                kinds.entry((self.all[index].parent, print)).or_default().push(index);
            }
        }
        for alike in kinds.values().filter(|alike| alike.len() > 1) {
            for (place, &index) in (1..).zip(alike) {
                self.all[index].repeat = Some((place, alike.len() as u32));
            }
        }
    }

    /// Name scopes are alike if they hold the same operators. Modules are if they have one class and layers of the same
    /// shapes: the converter leaves work that all of them share, such as a mask, in the first. Zero is like no other.
    fn fingerprints(&self, diagram: &Diagram) -> Vec<u64> {
        let model = &*diagram.model;
        let mut prints = vec![0u64; self.all.len()];
        for (index, group) in self.all.iter().enumerate().skip(1).rev() {
            for node in self.members[index as u32].iter().filter_map(|&item| diagram.items[item as usize].node()) {
                let print =
                    if self.has_modules() { layer_print(model, node) } else { FxBuildHasher.hash_one(&model[node].op) };
                prints[index] = prints[index].wrapping_add(print);
            }
            if prints[index] != 0 {
                let class = group.module.map(|module| &model.hierarchy()[module].class);
                prints[index] = FxBuildHasher.hash_one((prints[index], class));
                prints[group.parent as usize] = prints[group.parent as usize].wrapping_add(prints[index]);
            }
        }
        prints
    }

    pub fn has_modules(&self) -> bool {
        self[ROOT].module.is_some()
    }

    /// The items that lie directly in `group`.
    pub fn members(&self, group: u32) -> &[u32] {
        &self.members[group]
    }

    pub fn items_within(&self, group: u32) -> impl Iterator<Item = u32> {
        (group..self[group].end).flat_map(|inner| &self.members[inner]).copied()
    }

    pub fn children(&self, group: u32) -> impl Iterator<Item = u32> {
        let end = self[group].end;
        let siblings = std::iter::successors(Some(group + 1), |&child| Some(self.all.get(child as usize)?.end));
        siblings.take_while(move |&child| child < end)
    }

    /// `group` and those around it, outward, without the root.
    pub fn ancestry(&self, group: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(group), |&group| Some(self[group].parent)).take_while(|&group| group != ROOT)
    }

    pub fn path(&self, group: u32) -> String {
        self[group].path.to_string()
    }

    /// The paths of the groups that are open.
    pub fn paths_of(&self, open: &[bool]) -> Vec<String> {
        (1..self.all.len() as u32).filter(|&group| open[group as usize]).map(|group| self.path(group)).collect()
    }

    pub fn open_by_path(&self, paths: &[String]) -> Vec<bool> {
        let paths: FxHashSet<&str> = paths.iter().map(String::as_str).collect();
        self.all.iter().map(|group| group.depth == 0 || paths.contains(group.path.as_str())).collect()
    }

    /// Which groups to open at first: whole levels, for as long as the result reads well.
    pub fn open_at_first(&self) -> Vec<bool> {
        // How many boxes are added by opening the groups of each depth. A backbone is open from the start.
        let mut added = vec![0; self.all.iter().map(|group| group.depth as usize + 1).max().unwrap_or(1)];
        for (index, group) in (0..).zip(&self.all) {
            let contents = self.members[index].len() + self.children(index).count();
            let depth = if self.is_backbone(index) { 0 } else { group.depth as usize };
            added[depth] += contents - usize::from(index != ROOT);
        }
        let mut boxes = added[0];
        let mut depth = 0;
        for &more in &added[1..] {
            let groups_spare_little = 5 * self.of_item.len() <= 6 * boxes;
            // A closed module says more than its operations would.
            let is_enough = self.has_modules() || boxes + more > SMALL_GRAPH;
            if boxes >= FEWEST_BOXES && is_enough && !groups_spare_little {
                break;
            }
            depth += 1;
            boxes += more;
        }
        (0..self.all.len() as u32).map(|group| self[group].depth <= depth || self.is_backbone(group)).collect()
    }

    /// Whether it is a module that holds most of the model in modules of its own, as an encoder does.
    fn is_backbone(&self, group: u32) -> bool {
        self.has_modules() && 2 * self[group].size > self[ROOT].size && self.children(group).count() > 1
    }
}

fn layer_print(model: &Model, node: NodeId) -> u64 {
    if category(model, node) != Category::Layer {
        return 0;
    }
    let node = &model[node];
    let shapes: Vec<_> = node.operands().map(|operand| &model[operand].ty.shape).collect();
    FxBuildHasher.hash_one((&node.op, shapes))
}

/// A group whose inner groups are still to be found.
struct Draft {
    group: Group,
    scope: u32,
    /// In the file's order.
    items: Vec<u32>,
}

struct Builder<'a> {
    diagram: &'a Diagram,
    scopes: Scopes,
    /// Where each item is in the level at hand.
    positions: Vec<Option<u32>>,
}

impl Builder<'_> {
    /// The groups directly inside `outer`, which has this `index`.
    fn groups_in(&mut self, outer: &Draft, index: u32) -> Vec<Draft> {
        let scopes = self.inner_scopes(outer);
        if scopes.iter().all(Option::is_none) {
            return Vec::new();
        }
        let parts = untangle::parts(&self.level(&outer.items, &scopes));
        let mut by_part: FxHashMap<u32, (u32, Vec<u32>)> = FxHashMap::default();
        for ((&item, scope), part) in outer.items.iter().zip(scopes).zip(parts) {
            if let Some(scope) = scope {
                by_part.entry(part).or_insert((scope, Vec::new())).1.push(item);
            }
        }
        let mut large: Vec<_> = by_part.into_values().filter(|(_, items)| items.len() >= SMALLEST_GROUP).collect();
        self.drop_fragments(&mut large);
        large.sort_unstable_by_key(|(_, items)| items[0]);

        let mut parts_so_far: FxHashMap<u32, usize> = FxHashMap::default();
        let mut drafts = Vec::with_capacity(large.len());
        for (scope, items) in large {
            let ordinal = parts_so_far.entry(scope).or_default();
            *ordinal += 1;
            let mut draft = self.draft(scope, items, *ordinal, &outer.group);
            draft.group.parent = index;
            drafts.push(draft);
        }
        drafts
    }

    /// A name scope in many parts, such as JAX's `jit(forward)`, is no unit of the model. Only its large parts help.
    fn drop_fragments(&self, parts: &mut Vec<(u32, Vec<u32>)>) {
        let mut counts: FxHashMap<u32, usize> = FxHashMap::default();
        for (scope, _) in parts.iter() {
            *counts.entry(*scope).or_default() += 1;
        }
        parts.retain(|(scope, items)| {
            self.scopes[*scope].module.is_some() || counts[scope] <= MOST_PARTS || items.len() > LARGEST_FRAGMENT
        });
    }

    /// For each item of `outer`, the scope directly inside that holds it, if that is large enough for a frame.
    fn inner_scopes(&self, outer: &Draft) -> Vec<Option<u32>> {
        let scopes: Vec<Option<u32>> = outer.items.iter().map(|&item| self.scopes.below(outer.scope, item)).collect();
        let mut sizes: FxHashMap<u32, usize> = FxHashMap::default();
        for &scope in scopes.iter().flatten() {
            *sizes.entry(scope).or_default() += 1;
        }
        scopes.into_iter().map(|scope| scope.filter(|scope| sizes[scope] >= SMALLEST_GROUP)).collect()
    }

    fn level(&mut self, items: &[u32], scopes: &[Option<u32>]) -> Level {
        let mut level = Level { units: Vec::new(), is_cut_first: vec![false; items.len()], edges: Vec::new() };
        // A unit goes by the position of its first item.
        let mut unit_of_scope = FxHashMap::default();
        for (position, (&item, &scope)) in (0..).zip(items.iter().zip(scopes)) {
            let unit = scope.map_or(position, |scope| *unit_of_scope.entry(scope).or_insert(position));
            level.units.push(unit);
            // A wrapper's own code is no one thing, so it loses little by a cut.
            level.is_cut_first[unit as usize] = scope.is_some_and(|scope| self.scopes[scope].is_own_code);
            self.positions[item as usize] = Some(position);
        }
        for (from, &item) in (0..).zip(items) {
            let readers = self.diagram.links_from(item).filter_map(|link| self.positions[link.to as usize]);
            level.edges.extend(readers.map(|to| (from, to)));
        }
        for &item in items {
            self.positions[item as usize] = None;
        }
        level
    }

    /// The `ordinal`th group of `scope`, from 1. A scope that only holds one other is joined to that.
    fn draft(&self, mut scope: u32, items: Vec<u32>, ordinal: usize, outer: &Group) -> Draft {
        let hierarchy = self.diagram.model.hierarchy();
        let mut names = vec![self.scopes[scope].name.as_str()];
        if let Some(module) = self.scopes[scope].module
            && hierarchy[module].is_numbered()
        {
            names.insert(0, &self.scopes[self.scopes[scope].parent].name);
        }
        while let Some(only) = self.scopes.below(scope, items[0])
            && items.iter().all(|&item| self.scopes.below(scope, item) == Some(only))
        {
            scope = only;
            names.push(&self.scopes[only].name);
        }
        let module = self.scopes[scope].module;
        let suffix = if ordinal == 1 { String::new() } else { format!(" ({ordinal})") };
        let name = names.join(if module.is_some() { "." } else { "/" }) + &suffix;
        let path = match module {
            // The later parts of a module hold their own parts of the modules inside it.
            Some(module) if !outer.path.ends_with(')') => format!("{}{suffix}", hierarchy[module].path),
            _ if outer.path.is_empty() => name.clone(),
            _ => format!("{}/{name}", outer.path),
        };
        let size = items.len() as u32;
        let group =
            Group { name: name.into(), path: path.into(), module, depth: outer.depth + 1, size, ..Group::default() };
        Draft { group, scope, items }
    }
}
