//! The setup that runs next, and those of other entries, to come back to.

use rustc_hash::FxHashMap;

use super::setup::RunSetup;
use tensorscope_core::model::{Entry, Model};

pub struct Setups {
    pub current: RunSetup,
    /// The setup that running a selection has set aside.
    before_selection: Option<RunSetup>,
    others: FxHashMap<Entry, RunSetup>,
}

impl Setups {
    pub fn new(current: RunSetup) -> Setups {
        Setups { current, before_selection: None, others: FxHashMap::default() }
    }

    pub fn runs_selection(&self) -> bool {
        self.before_selection.is_some()
    }

    /// The current setup, or the one that a selection stands in for.
    pub fn of_whole_graph(&self) -> &RunSetup {
        self.before_selection.as_ref().unwrap_or(&self.current)
    }

    pub fn choose(&mut self, model: &Model, entry: Entry) {
        let left = self.before_selection.take().unwrap_or_else(|| self.current.clone());
        self.others.insert(left.entry, left);
        self.current = self.others.remove(&entry).unwrap_or_else(|| RunSetup::whole(model, entry));
    }

    pub fn choose_selection(&mut self, setup: RunSetup) {
        let previous = std::mem::replace(&mut self.current, setup);
        self.before_selection.get_or_insert(previous);
    }
}
