//! Turns TensorFlow's v1 frames into plain loops: the tasks of each frame become one run of steps.

use anyhow::{Result, anyhow, bail, ensure};
use rustc_hash::{FxHashMap, FxHashSet};

use super::dependencies::Task;
use super::order::dependencies_first;
use super::{Action, Loop};
use tensorscope_core::model::{Attr, Model, ValueId};

const ROOT: usize = 0;

/// A v1 frame: the tasks of one loop, or at `ROOT` those outside all loops.
#[derive(Default)]
struct Scope {
    parent: usize,
    depth: usize,
    enters: Vec<usize>,
    members: Vec<Item>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Item {
    Task(usize),
    Begin(usize),
    End(usize),
}

/// The scope that a task runs in, and the scope that sees its results.
#[derive(Clone, Copy)]
struct Placement {
    runs_in: usize,
    seen_in: usize,
}

pub fn arrange(model: &Model, tasks: Vec<Task>, fetches: &[ValueId]) -> Result<(Vec<Task>, Vec<Loop>)> {
    if !tasks.iter().any(|task| matches!(task.action, Action::Enter | Action::NextIteration)) {
        return Ok((tasks, Vec::new()));
    }
    let (scopes, placed) = assign_scopes(model, &tasks)?;
    let fetched: FxHashSet<_> =
        fetches.iter().filter_map(|&fetch| model[model.unwrapped_value(fetch)].producer()).collect();
    for (task, place) in tasks.iter().zip(&placed) {
        if place.seen_in != ROOT && fetched.contains(&task.node) {
            bail!(
                "{:?} lies inside a loop and has a value for each iteration; fetch one of the loop's exits",
                model[task.node].name
            );
        }
    }

    let order = dependencies_first(scopes[ROOT].members.clone(), |item, before, _| match item {
        Item::Begin(scope) => before.extend(scopes[scope].enters.iter().map(|&enter| Item::Task(enter))),
        Item::End(scope) => before.extend([Item::Begin(scope)].iter().chain(&scopes[scope].members)),
        Item::Task(task) => before.extend(tasks[task].before.iter().map(|&earlier| {
            let Placement { runs_in, seen_in } = placed[earlier];
            let leaves_loop = scopes[seen_in].depth < scopes[runs_in].depth;
            if leaves_loop { Item::End(runs_in) } else { Item::Task(earlier) }
        })),
    });
    let order = order.map_err(|_| anyhow!("a loop depends on its own result"))?;

    let mut position = vec![0; tasks.len()];
    let mut loops: Vec<Loop> = scopes.iter().map(|_| Loop::default()).collect();
    let mut open = vec![ROOT];
    for (index, &item) in order.iter().enumerate() {
        match item {
            Item::Begin(scope) => {
                loops[scope].begin = index;
                open.push(scope);
            }
            Item::End(scope) => ensure!(open.pop() == Some(scope), "two loops overlap"),
            Item::Task(task) => {
                position[task] = index;
                let node = &model[tasks[task].node];
                let Placement { runs_in, seen_in } = placed[task];
                ensure!(open.contains(&runs_in), "{:?} is read outside its loop", node.name);
                let is_invariant = node.attrs.get("is_constant").and_then(Attr::as_bool) == Some(true);
                match tasks[task].action {
                    Action::Enter if !is_invariant => loops[seen_in].first_only.push(index),
                    Action::NextIteration => loops[runs_in].next_iterations.push(index),
                    Action::Exit => loops[runs_in].exits.push(index),
                    _ => {}
                }
            }
        }
    }

    let first_enters: Vec<_> =
        scopes.iter().map(|scope| scope.enters.first().map(|&enter| tasks[enter].node)).collect();
    let mut tasks: Vec<Option<Task>> = tasks.into_iter().map(Some).collect();
    let arranged = order.iter().filter_map(|&item| match item {
        Item::Begin(scope) => Some(Task::new(first_enters[scope]?, Action::BeginLoop(scope))),
        Item::End(scope) => Some(Task::new(first_enters[scope]?, Action::EndLoop(scope))),
        Item::Task(index) => {
            let mut task = tasks[index].take()?;
            for earlier in &mut task.after {
                *earlier = position[*earlier];
            }
            Some(task)
        }
    });
    Ok((arranged.collect(), loops))
}

fn assign_scopes(model: &Model, tasks: &[Task]) -> Result<(Vec<Scope>, Vec<Placement>)> {
    let mut scopes = vec![Scope::default()];
    let mut by_name: FxHashMap<(usize, &[u8]), usize> = FxHashMap::default();
    let mut placed: Vec<Placement> = Vec::with_capacity(tasks.len());
    for (index, task) in tasks.iter().enumerate() {
        let node = &model[task.node];
        let sources = task.before.iter().map(|&earlier| placed[earlier].seen_in);
        let runs_in = sources.max_by_key(|&scope| scopes[scope].depth).unwrap_or(ROOT);
        let seen_in = match task.action {
            Action::Enter => {
                let name = node.attrs.get("frame_name").and_then(Attr::as_bytes).unwrap_or_default();
                let scope = *by_name.entry((runs_in, name)).or_insert(scopes.len());
                if scope == scopes.len() {
                    scopes.push(Scope { parent: runs_in, depth: scopes[runs_in].depth + 1, ..Scope::default() });
                    scopes[runs_in].members.push(Item::End(scope));
                }
                scopes[scope].enters.push(index);
                scope
            }
            Action::Exit => scopes[runs_in].parent,
            Action::NextIteration if runs_in == ROOT => bail!("{:?} lies in no loop", node.name),
            _ => runs_in,
        };
        scopes[runs_in].members.push(Item::Task(index));
        placed.push(Placement { runs_in, seen_in });
    }
    Ok((scopes, placed))
}
