//! The open models: which are loading, which is in front, and which two stand side by side.

use std::collections::BTreeMap;

use eframe::egui::{Context, scroll_area};

use super::document::Document;
use super::graph_view::Preferences;
use super::session::SavedWork;
use super::tab_source::{TabId, TabSource};
use super::task::{Task, discard};

pub struct Loading {
    pub source: TabSource,
    pub task: Task<Document>,
    /// It was open in the last session, so it opens no pane and does not count as a recent file.
    pub is_restored: bool,
}

#[derive(Default)]
pub struct Tabs {
    pub documents: BTreeMap<TabId, Document>,
    /// A tab that is in both maps is being reloaded.
    pub loading: BTreeMap<TabId, Loading>,
    /// Every tab, in the order in which they were asked for. Which file loads first must not decide what is in front.
    history: Vec<TabId>,
    /// The source and the converted model. They may still be loading.
    pub pair: Option<[TabId; 2]>,
    /// Ids are not used again while any tab is open, or a new tab would find the scroll positions of a closed one.
    opened: u64,
}

impl Tabs {
    pub fn active_id(&self) -> Option<TabId> {
        self.latest_first().next()
    }

    /// The tabs that have loaded.
    fn latest_first(&self) -> impl Iterator<Item = TabId> {
        self.history.iter().rev().copied().filter(|id| self.documents.contains_key(id))
    }

    /// Whether `id` is in front, and stays there when the others have loaded.
    pub fn is_latest(&self, id: TabId) -> bool {
        self.history.last() == Some(&id)
    }

    pub fn active(&self) -> Option<&Document> {
        self.documents.get(&self.active_id()?)
    }

    pub fn active_mut(&mut self) -> Option<&mut Document> {
        self.documents.get_mut(&self.active_id()?)
    }

    /// Brings a tab to the front, as soon as it has loaded.
    pub fn activate(&mut self, id: TabId) {
        if self.history.contains(&id) {
            self.history.retain(|&other| other != id);
            self.history.push(id);
        }
    }

    /// The tab that was in front before this one.
    pub fn previous(&self) -> Option<TabId> {
        self.latest_first().nth(1)
    }

    /// The tab to the right or to the left, around the ends.
    pub fn neighbour(&self, forward: bool) -> Option<TabId> {
        let ids: Vec<TabId> = self.documents.keys().copied().collect();
        let position = ids.iter().position(|&id| Some(id) == self.active_id())?;
        Some(ids[(position + if forward { 1 } else { ids.len() - 1 }) % ids.len()])
    }

    /// The pair, if both have loaded and one of them is in front.
    pub fn shown_pair(&self) -> Option<[TabId; 2]> {
        self.paired_documents()?;
        self.pair.filter(|pair| self.active_id().is_some_and(|id| pair.contains(&id)))
    }

    /// 0 if `id` is the source of the pair that is shown, and 1 if it is the converted model.
    pub fn side_of(&self, id: TabId) -> Option<usize> {
        self.shown_pair()?.iter().position(|&own| own == id)
    }

    pub fn is_paired(&self, id: TabId) -> bool {
        self.pair.is_some_and(|pair| pair.contains(&id))
    }

    /// Every tab, loaded or not, from left to right.
    pub fn sources(&self) -> BTreeMap<TabId, &TabSource> {
        let loading = self.loading.iter().map(|(&id, loading)| (id, &loading.source));
        loading.chain(self.documents.iter().map(|(&id, document)| (id, &document.source))).collect()
    }

    /// A tab's name, made different from those of the others.
    pub fn title(&self, id: TabId) -> String {
        let sources = self.sources();
        let Some(source) = sources.get(&id) else { return String::new() };
        let name = source.name_among(sources.values().copied());
        let twins = sources.range(..id).filter(|(_, other)| other.description() == source.description()).count();
        if twins == 0 { name } else { format!("{name} ({})", twins + 1) }
    }

    pub fn paired_documents(&self) -> Option<[&Document; 2]> {
        let [source, converted] = self.pair?;
        Some([self.documents.get(&source)?, self.documents.get(&converted)?])
    }

    /// The tab that holds or is loading `source`.
    pub fn find(&self, source: &TabSource) -> Option<TabId> {
        self.sources().into_iter().find(|(_, own)| own.is_same(source)).map(|(id, _)| id)
    }

    /// Adds a tab, which comes to the front when it has loaded.
    pub fn load(&mut self, ctx: &Context, source: TabSource, preferences: Preferences, work: SavedWork) -> TabId {
        let id = TabId(self.opened);
        self.opened += 1;
        let task = Document::load(ctx, source.clone(), preferences, work);
        self.loading.insert(id, Loading { source, task, is_restored: false });
        self.history.push(id);
        id
    }

    /// Reads a tab's file again. What it shows stays until that has succeeded.
    pub fn reload(&mut self, ctx: &Context, id: TabId) {
        if let Some(document) = self.documents.get(&id) {
            let source = document.source.clone();
            let task = Document::load(ctx, source.clone(), document.view.preferences(), document.save());
            self.loading.insert(id, Loading { source, task, is_restored: false });
        }
    }

    pub fn close(&mut self, ctx: &Context, id: TabId) {
        self.loading.remove(&id);
        self.pair.take_if(|pair| pair.contains(&id));
        self.history.retain(|&other| other != id);
        if let Some(document) = self.documents.remove(&id) {
            discard(ctx, document);
        }
        // egui keeps some state under each id for ever, so start afresh when that costs no tab anything.
        if self.sources().is_empty() {
            self.opened = 0;
            ctx.data_mut(|data| data.remove_by_type::<scroll_area::State>());
        }
    }
}
