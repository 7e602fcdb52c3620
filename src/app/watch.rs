//! Noticing that an open file was rewritten. A thread polls, so that an idle window draws nothing.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, SystemTime};

use eframe::egui::Context;

use tensorscope_formats as formats;

const INTERVAL: Duration = Duration::from_millis(if cfg!(test) { 10 } else { 300 });

/// The sizes and times of a model's files; empty if it is gone.
#[derive(Clone, PartialEq, Eq)]
pub struct Stamp(Vec<(u64, Option<SystemTime>)>);

impl Stamp {
    pub fn of(path: &Path) -> Stamp {
        let graphs = formats::model_file(path).unwrap_or_default();
        // A SavedModel can be exported again with new weights alone.
        let files = [graphs.with_file_name("variables").join("variables.index"), graphs];
        let present = files.iter().filter_map(|file| file.metadata().ok()).filter(|facts| facts.is_file());
        Stamp(present.map(|facts| (facts.len(), facts.modified().ok())).collect())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Change {
    Rewritten,
    Deleted,
}

pub struct Watch {
    changes: Receiver<Change>,
    /// The thread ends when this is dropped.
    _alive: Sender<()>,
}

impl Watch {
    /// `known` is from before the file was read, so that a change during the reading is not missed.
    pub fn start(ctx: &Context, path: PathBuf, mut known: Stamp) -> Watch {
        let (report, changes) = channel();
        let (_alive, dropped) = channel();
        let ctx = ctx.clone();
        let poll = move || {
            let mut previous = known.clone();
            while dropped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let current = Stamp::of(&path);
                // A writer is given one quiet interval to finish.
                if current != known && current == previous {
                    known = current.clone();
                    let _ = report.send(if current.0.is_empty() { Change::Deleted } else { Change::Rewritten });
                    ctx.request_repaint();
                }
                previous = current;
            }
        };
        // Without the thread, the file can still be reloaded by hand.
        let _ = std::thread::Builder::new().name("watch".to_owned()).spawn(poll);
        Watch { changes, _alive }
    }

    pub fn take_change(&self) -> Option<Change> {
        self.changes.try_iter().last()
    }
}
