//! Depth-first ordering with a work list, so that a chain of any length fits the stack.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// Everything that `roots` depend on, each after its own dependencies; or a member of a cycle.
/// `visit` is called once for each item. It appends the item's dependencies to its first list, and to its second
/// whatever else must be included, in no particular order.
pub fn dependencies_first<T: Copy + Eq + Hash>(
    mut roots: Vec<T>,
    mut visit: impl FnMut(T, &mut Vec<T>, &mut Vec<T>),
) -> Result<Vec<T>, T> {
    let mut finished: FxHashMap<T, bool> = FxHashMap::default();
    let mut order = Vec::new();
    // Each item comes off the stack twice: to be expanded, and then after all of its dependencies.
    let mut stack = Vec::new();
    let mut dependencies = Vec::new();
    let mut next_root = 0;
    while let Some(&root) = roots.get(next_root) {
        next_root += 1;
        stack.push((root, false));
        while let Some((item, expanded)) = stack.pop() {
            if expanded {
                finished.insert(item, true);
                order.push(item);
                continue;
            }
            match finished.get(&item) {
                Some(true) => {}
                Some(false) => return Err(item),
                None => {
                    finished.insert(item, false);
                    stack.push((item, true));
                    visit(item, &mut dependencies, &mut roots);
                    stack.extend(dependencies.drain(..).rev().map(|dependency| (dependency, false)));
                }
            }
        }
    }
    Ok(order)
}
