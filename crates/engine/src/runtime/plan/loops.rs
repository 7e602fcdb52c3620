//! Turns TensorFlow's v1 frames into plain loops: the tasks of each frame become one run of steps.

use anyhow::{Result, anyhow, bail, ensure};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::dependencies::Task;
use super::order::dependencies_first;
use super::{Action, Loop};
use tensorscope_core::model::{Attr, Model, ValueId};

const ROOT: usize = 0;

#[derive(Default)]
struct Frame {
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

/// The frame that a task runs in, and the frame that sees its results.
#[derive(Clone, Copy)]
struct Frames {
    runs_in: usize,
    seen_in: usize,
}

pub fn arrange(model: &Model, tasks: Vec<Task>, fetches: &[ValueId]) -> Result<(Vec<Task>, Vec<Loop>)> {
    if !tasks.iter().any(|task| matches!(task.action, Action::Enter | Action::NextIteration)) {
        return Ok((tasks, Vec::new()));
    }
    let (frames, placed) = assign_frames(model, &tasks)?;
    for (task, place) in tasks.iter().zip(&placed) {
        let is_fetched = |&fetch: &ValueId| model[model.unwrapped_value(fetch)].producer() == Some(task.node);
        if place.seen_in != ROOT && fetches.iter().any(is_fetched) {
            bail!(
                "{:?} lies inside a loop and has a value for each iteration; fetch one of the loop's exits",
                model[task.node].name
            );
        }
    }

    let order = dependencies_first(frames[ROOT].members.clone(), |item, before, _| match item {
        Item::Begin(frame) => before.extend(frames[frame].enters.iter().map(|&enter| Item::Task(enter))),
        Item::End(frame) => before.extend([Item::Begin(frame)].iter().chain(&frames[frame].members)),
        Item::Task(task) => before.extend(tasks[task].before.iter().map(|&earlier| {
            let Frames { runs_in, seen_in } = placed[earlier];
            let leaves_loop = frames[seen_in].depth < frames[runs_in].depth;
            if leaves_loop { Item::End(runs_in) } else { Item::Task(earlier) }
        })),
    });
    let order = order.map_err(|_| anyhow!("a loop depends on its own result"))?;

    let mut position = vec![0; tasks.len()];
    let mut loops: Vec<Loop> = frames.iter().map(|_| Loop::default()).collect();
    let mut open = vec![ROOT];
    for (index, &item) in order.iter().enumerate() {
        match item {
            Item::Begin(frame) => {
                loops[frame].begin = index;
                open.push(frame);
            }
            Item::End(frame) => ensure!(open.pop() == Some(frame), "two loops overlap"),
            Item::Task(task) => {
                position[task] = index;
                let (node, Frames { runs_in, seen_in }) = (&model[tasks[task].node], placed[task]);
                ensure!(open.contains(&runs_in), "{:?} is read outside its loop", node.name);
                let invariant = || node.attrs.get("is_constant").and_then(Attr::as_bool) == Some(true);
                match tasks[task].action {
                    Action::Enter if !invariant() => loops[seen_in].first_only.push(index),
                    Action::NextIteration => loops[runs_in].next_iterations.push(index),
                    Action::Exit => loops[runs_in].exits.push(index),
                    _ => {}
                }
            }
        }
    }

    let first_enters: Vec<_> =
        frames.iter().map(|frame| frame.enters.first().map(|&enter| tasks[enter].node)).collect();
    let bound = |frame: usize, action| {
        let (inputs, after, before) = (SmallVec::new(), SmallVec::new(), SmallVec::new());
        Some(Task { node: first_enters[frame]?, action, inputs, captures: Vec::new(), after, before })
    };
    let mut tasks: Vec<Option<Task>> = tasks.into_iter().map(Some).collect();
    let arranged = order.iter().filter_map(|&item| match item {
        Item::Begin(frame) => bound(frame, Action::BeginLoop(frame)),
        Item::End(frame) => bound(frame, Action::EndLoop(frame)),
        Item::Task(index) => {
            let mut task = tasks[index].take()?;
            task.after.iter_mut().for_each(|earlier| *earlier = position[*earlier]);
            Some(task)
        }
    });
    Ok((arranged.collect(), loops))
}

fn assign_frames(model: &Model, tasks: &[Task]) -> Result<(Vec<Frame>, Vec<Frames>)> {
    let mut frames = vec![Frame::default()];
    let mut by_name: FxHashMap<(usize, &[u8]), usize> = FxHashMap::default();
    let mut placed: Vec<Frames> = Vec::with_capacity(tasks.len());
    for (index, task) in tasks.iter().enumerate() {
        let node = &model[task.node];
        let sources = task.before.iter().map(|&earlier| placed[earlier].seen_in);
        let runs_in = sources.max_by_key(|&frame| frames[frame].depth).unwrap_or(ROOT);
        let seen_in = match task.action {
            Action::Enter => {
                let name = node.attrs.get("frame_name").and_then(Attr::as_bytes).unwrap_or_default();
                let frame = *by_name.entry((runs_in, name)).or_insert(frames.len());
                if frame == frames.len() {
                    frames.push(Frame { parent: runs_in, depth: frames[runs_in].depth + 1, ..Frame::default() });
                    frames[runs_in].members.push(Item::End(frame));
                }
                frames[frame].enters.push(index);
                frame
            }
            Action::Exit => frames[runs_in].parent,
            Action::NextIteration if runs_in == ROOT => bail!("{:?} lies in no loop", node.name),
            _ => runs_in,
        };
        frames[runs_in].members.push(Item::Task(index));
        placed.push(Frames { runs_in, seen_in });
    }
    Ok((frames, placed))
}
