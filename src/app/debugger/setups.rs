//! The setup that runs next, and those of other entries, to come back to.

use indexmap::IndexMap;

use super::setup::RunSetup;
use tensorscope_core::model::{Entry, Model};

pub struct Setups {
    pub current: RunSetup,
    /// The setup that running a selection has set aside.
    before_selection: Option<RunSetup>,
    others: IndexMap<Entry, RunSetup>,
}

impl Setups {
    pub fn new(current: RunSetup) -> Setups {
        Setups { current, before_selection: None, others: IndexMap::default() }
    }

    pub fn runs_selection(&self) -> bool {
        self.before_selection.is_some()
    }

    /// The current setup, or the one that a selection stands in for.
    pub fn of_whole_graph(&self) -> &RunSetup {
        self.before_selection.as_ref().unwrap_or(&self.current)
    }

    /// That of the whole graph first.
    pub fn all(&self) -> impl Iterator<Item = &RunSetup> {
        std::iter::once(self.of_whole_graph()).chain(self.others.values())
    }

    pub fn set_aside(&mut self, setup: RunSetup) {
        self.others.insert(setup.entry, setup);
    }

    pub fn choose(&mut self, model: &Model, entry: Entry) {
        let left = self.before_selection.take().unwrap_or_else(|| self.current.clone());
        self.others.insert(left.entry, left);
        self.current = self.others.shift_remove(&entry).unwrap_or_else(|| RunSetup::whole(model, entry));
    }

    pub fn choose_selection(&mut self, setup: RunSetup) {
        let previous = std::mem::replace(&mut self.current, setup);
        self.before_selection.get_or_insert(previous);
    }
}
