//! Writes down what is open, and opens it again at the next start.

use super::Window;
use crate::app::session::{SavedSource, SavedTab};
use crate::app::tab_source::TabId;
use crate::app::workspace::Workspace;

impl Window {
    pub fn restore_session(&mut self) {
        let Workspace { tabs, settings, .. } = &mut self.workspace;
        let session = &settings.session;
        let mut ids = Vec::new();
        for SavedTab { source, work } in &session.tabs {
            ids.push(source.to_source().map(|source| tabs.load(&self.ctx, source, settings.graph, work.clone())));
        }
        let id_at = |position: usize| ids.get(position).copied().flatten();
        for loading in tabs.loading.values_mut() {
            loading.is_restored = true;
        }
        if let Some(front) = session.front.and_then(id_at) {
            tabs.activate(front);
        }
        if let Some([Some(source), Some(converted)]) = session.pair.map(|pair| pair.map(id_at))
            && source != converted
        {
            tabs.pair = Some([source, converted]);
        }
    }

    pub(super) fn save_session(&mut self) {
        let Workspace { tabs, settings, .. } = &mut self.workspace;
        let session = &mut settings.session;
        let mut ids = Vec::new();
        let mut saved = Vec::new();
        for (id, source) in tabs.sources() {
            let Some(saved_source) = SavedSource::of(source) else { continue };
            let mut work = tabs.documents.get(&id).map_or_else(|| session.work_on(source), |open| open.save());
            work.debugger = work.debugger.without_tensors();
            ids.push(id);
            saved.push(SavedTab { source: saved_source, work });
        }
        let position_of = |id: TabId| ids.iter().position(|&own| own == id);
        session.set_tabs(saved);
        session.front = tabs.active_id().and_then(position_of);
        session.pair = tabs.pair.and_then(|[source, converted]| Some([position_of(source)?, position_of(converted)?]));
        self.save_settings();
    }

    pub(super) fn save_settings(&mut self) {
        if let Err(error) = self.settings_file.save(&mut self.workspace.settings) {
            self.notices.fail("The settings cannot be saved".to_owned(), &error);
        }
    }
}
