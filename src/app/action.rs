//! What panes, menus and keys ask for, and the one place where it is carried out.

use std::path::PathBuf;

use eframe::egui::{Theme, ViewportCommand};

use super::command::{Command, Pane};
use super::document::{Document, TabId};
use super::file_dialog::FileDialog;
use super::graph_view::{Event, Target};
use super::help::Sheet;
use super::keyboard;
use super::run::{Report, Status};
use super::task::Task;
use super::timings::Timings;
use super::viewer::Subject;
use super::widgets::Tone;
use super::window::Window;
use tensorscope_core::model::{GraphId, ValueId};
use tensorscope_formats::samples::Sample;

/// An action that names no tab is about the one in front.
pub enum Action {
    Command(Command),
    OpenPath(PathBuf),
    OpenSample(&'static Sample),
    Activate(TabId),
    Close(TabId),
    Pair([TabId; 2]),
    Reveal(Target),
    ShowGraph(GraphId),
    ShowSubject(Subject),
    /// A target for the source's canvas, and one for the converted model's.
    RevealOnBoth([Option<Target>; 2]),
    Graph(Event),
}

impl Window {
    pub fn apply(&mut self, action: Action) {
        match action {
            Action::Command(command) if self.is_enabled(command) => self.execute(command),
            Action::Command(_) => {}
            Action::OpenPath(path) => self.open_paths(&[path]),
            Action::OpenSample(sample) => self.open_sample(sample),
            Action::Activate(id) => self.tabs.activate(id),
            Action::Close(id) => self.close(id),
            Action::Pair(pair) => self.set_pair(Some(pair)),
            Action::Reveal(target) => {
                self.with_active(|document| document.view.reveal(target));
                self.follow_selection();
            }
            Action::ShowGraph(graph) => self.with_active(|document| document.view.show_graph(graph)),
            Action::ShowSubject(subject) => {
                self.show_subject(subject);
                self.show_pane(Pane::Tensor);
            }
            Action::RevealOnBoth(targets) => self.reveal_on_both(targets),
            Action::Graph(event) => self.handle(event),
        }
    }

    pub fn is_enabled(&self, command: Command) -> bool {
        let document = self.tabs.active();
        let on_document = |test: &dyn Fn(&Document) -> bool| document.is_some_and(test);
        match command {
            Command::Open | Command::OpenFolder | Command::OpenTypedPath | Command::OpenClipboard => true,
            Command::Quit | Command::Shortcuts | Command::About => true,
            Command::Theme(_) | Command::ScaleUp | Command::ScaleDown | Command::ScaleReset => true,
            Command::NextTab | Command::PreviousTab => self.tabs.documents.len() > 1,
            Command::View(command) => on_document(&|document| document.view.is_enabled(command)),
            Command::CopyName => on_document(&|document| document.view.selected_name().is_some()),
            Command::RunToSelected | Command::ToggleFeed | Command::ToggleFetch => {
                on_document(&|document| document.selected().value.is_some())
            }
            Command::ToggleBreakpoint => on_document(&|document| document.selected().node.is_some()),
            Command::RunSelection => on_document(&|document| !document.view.selection().nodes.is_empty()),
            Command::Stop => on_document(&|document| document.debugger.is_active()),
            Command::ResetState => on_document(&|document| document.debugger.state_count() > 0),
            Command::SwapSides => self.tabs.shown_pair().is_some(),
            Command::Compare => self.tabs.documents.len() > 1,
            Command::FirstFault => {
                self.tabs.shown_pair().is_some()
                    && self.comparison.report().is_some_and(|report| !report.faults.is_empty())
            }
            _ => document.is_some(),
        }
    }

    /// The state of a command that is a switch.
    pub fn is_checked(&self, command: Command) -> Option<bool> {
        let (document, settings) = (self.tabs.active(), &self.settings);
        match command {
            Command::ToggleOutline => Some(self.shows_outline()),
            Command::ToggleDetails => Some(self.shows_details()),
            Command::ToggleDock => Some(settings.dock.open),
            Command::Show(pane) => Some(self.shows(pane)),
            Command::Theme(theme) => Some(settings.theme == theme),
            Command::SideBySide => Some(self.tabs.shown_pair().is_some()),
            Command::View(command) => document?.view.is_checked(command),
            Command::ToggleStopAtNan => Some(document?.debugger.options.stop_at_nan),
            Command::ToggleKeepState => Some(document?.debugger.options.keep_state),
            Command::ToggleBreakpoint => Some(document?.debugger.has_breakpoint(document?.selected().node?)),
            Command::ToggleFeed => Some(document?.debugger.is_fed(document?.selected().value?)),
            Command::ToggleFetch => Some(document?.debugger.is_fetched(document?.selected().value?)),
            _ => None,
        }
    }

    fn execute(&mut self, command: Command) {
        let ctx = self.ctx.clone();
        match command {
            Command::Open => self.open_dialog = Some(FileDialog::open(&ctx, "Open a model")),
            Command::OpenFolder => {
                self.open_dialog = Some(FileDialog::open_folder(&ctx, "Open a SavedModel or a folder"))
            }
            Command::OpenTypedPath => self.open_dialog = Some(FileDialog::typed("Open a model")),
            Command::OpenClipboard => ctx.send_viewport_cmd(ViewportCommand::RequestPaste),
            Command::Quit => ctx.send_viewport_cmd(ViewportCommand::Close),
            Command::NextTab | Command::PreviousTab => {
                if let Some(id) = self.tabs.neighbour(command == Command::NextTab) {
                    self.tabs.activate(id);
                }
            }
            Command::ToggleOutline if self.is_crowded() => self.outline_when_crowded ^= true,
            Command::ToggleOutline => self.settings.outline.open ^= true,
            Command::ToggleDetails if self.is_cramped() => self.details_when_cramped ^= true,
            Command::ToggleDetails => self.settings.details.open ^= true,
            Command::ToggleDock if self.settings.dock.open => self.settings.dock.open = false,
            Command::ToggleDock => self.show_pane(self.settings.pane),
            Command::Show(pane) if self.shows(pane) => keyboard::invite(&ctx),
            Command::Show(pane) => {
                self.show_pane(pane);
                if pane == Pane::Tensor {
                    self.show_selected_tensor();
                }
            }
            Command::Theme(theme) => self.settings.theme = theme,
            Command::ScaleUp => self.settings.set_scale(self.settings.scale + 0.1),
            Command::ScaleDown => self.settings.set_scale(self.settings.scale - 0.1),
            Command::ScaleReset => self.settings.set_scale(1.0),
            Command::Shortcuts => self.sheet = Some(Sheet::Shortcuts),
            Command::About => self.sheet = Some(Sheet::About),
            Command::SideBySide if self.tabs.shown_pair().is_some() => self.set_pair(None),
            Command::SideBySide => self.pair_with_previous(),
            Command::SwapSides => self.set_pair(self.tabs.pair.map(|[source, converted]| [converted, source])),
            Command::Compare => {
                if self.tabs.shown_pair().is_none() {
                    self.pair_with_previous();
                }
                self.comparison.request();
                self.show_pane(Pane::Compare);
            }
            Command::FirstFault => {
                self.go_to_first_fault();
                self.follow_selection();
            }
            _ => self.execute_on_document(command),
        }
    }

    fn execute_on_document(&mut self, command: Command) {
        let ctx = self.ctx.clone();
        let (Some(id), Some(document)) = (self.tabs.active_id(), self.tabs.active_mut()) else { return };
        let selected = document.selected();
        match (command, selected.node, selected.value) {
            (Command::Reload, ..) => self.tabs.reload(&ctx, id),
            (Command::CloseTab, ..) => self.close(id),
            (Command::ExportGraph, ..) => {
                let name = PathBuf::from(&document.model.name).with_extension("svg");
                self.export_dialog =
                    Some(FileDialog::save(&ctx, "Export the graph as .svg or .png", &name.to_string_lossy()));
            }
            (Command::CopyName, ..) => ctx.copy_text(document.view.selected_name().unwrap_or_default().to_owned()),
            (Command::View(command), ..) => {
                document.view.apply(command);
                self.settings.graph = document.view.preferences();
            }
            (Command::Run | Command::Step, ..) => {
                document.debugger.run(&ctx, command == Command::Step);
                if !self.shows(Pane::Tensor) {
                    self.show_pane(Pane::Run);
                }
            }
            (Command::Stop, ..) => document.debugger.stop(),
            (Command::ResetState, ..) => document.debugger.reset_state(),
            (Command::ToggleStopAtNan, ..) => document.debugger.options.stop_at_nan ^= true,
            (Command::ToggleKeepState, ..) => document.debugger.options.keep_state ^= true,
            (Command::RunSelection, ..) => self.handle(Event::RunSelection),
            (Command::ToggleBreakpoint, Some(node), _) => self.handle(Event::ToggleBreakpoint(node)),
            (Command::RunToSelected, _, Some(value)) => self.handle(Event::RunTo(value)),
            (Command::ToggleFeed, _, Some(value)) => self.handle(Event::ToggleFeed(value)),
            (Command::ToggleFetch, _, Some(value)) => self.handle(Event::ToggleFetch(value)),
            _ => {}
        }
    }

    fn handle(&mut self, event: Event) {
        let ctx = self.ctx.clone();
        let Some(Document { view, debugger, .. }) = self.tabs.active_mut() else { return };
        match event {
            Event::FirstDrawn { boxes } => Timings::note_graph_drawn(&ctx, boxes),
            Event::SelectionChanged => self.follow_selection(),
            Event::RunTo(value) => debugger.run_to(&ctx, value),
            Event::RunSelection => {
                debugger.run_nodes(&ctx, view.graph(), &view.selection().nodes);
                self.show_pane(Pane::Run);
            }
            Event::ToggleFeed(value) => {
                debugger.toggle_feed(value);
                self.show_pane(Pane::Run);
            }
            Event::ToggleFetch(value) => {
                debugger.toggle_fetch(value);
                self.show_pane(Pane::Run);
            }
            Event::ToggleBreakpoint(node) => debugger.toggle_breakpoint(node),
            Event::ShowTensor(value) => {
                if self.show_value(value) {
                    self.show_pane(Pane::Tensor);
                } else {
                    self.handle(Event::RunTo(value));
                }
            }
            Event::ShowSource(node) => {
                view.select(Some(Target::Node(node)));
                self.show_pane(Pane::Source);
            }
        }
    }

    /// Collects the news of every tab's run. Only the tab in front may change what the window shows.
    pub fn poll_runs(&mut self) {
        let (ctx, active) = (self.ctx.clone(), self.tabs.active_id());
        let reports = self.tabs.documents.iter_mut().filter_map(|(&id, open)| Some((id, open.debugger.poll(&ctx)?)));
        match reports.filter(|&(id, _)| Some(id) == active).last().map(|(_, report)| report) {
            Some(Report::Halted(node)) => {
                let failed =
                    self.tabs.active().is_some_and(|open| matches!(open.debugger.status(), Status::Failed { .. }));
                if failed || !self.shows(Pane::Tensor) {
                    self.show_pane(Pane::Run);
                }
                if let Some(node) = node {
                    self.apply(Action::Reveal(Target::Node(node)));
                }
            }
            Some(Report::Computed(value)) => {
                self.show_value(value);
                self.show_pane(Pane::Tensor);
            }
            Some(Report::Finished) if self.shows(Pane::Tensor) => self.show_selected_tensor(),
            Some(Report::Finished) | None => {}
        }
    }

    pub fn poll_dialogs(&mut self) {
        if let Some(path) = FileDialog::take_chosen(&mut self.open_dialog, &self.ctx) {
            self.open_paths(&[path]);
        }
        if let (Some(path), Some(document)) =
            (FileDialog::take_chosen(&mut self.export_dialog, &self.ctx), self.tabs.active())
        {
            let export = document.view.export(path.clone(), self.ctx.theme() == Theme::Dark);
            self.exporting = Some(Task::spawn(&self.ctx, move |job| {
                job.begin_stage("Exporting the graph");
                export().map(|()| path)
            }));
        }
        match Task::take_finished(&mut self.exporting) {
            Some(Ok(path)) => {
                self.notices.push(Tone::Success, "Exported the graph".to_owned(), &path.to_string_lossy())
            }
            Some(Err(error)) => self.notices.fail("Cannot export the graph".to_owned(), &error),
            None => {}
        }
    }

    fn with_active(&mut self, change: impl FnOnce(&mut Document)) {
        if let Some(document) = self.tabs.active_mut() {
            change(document);
        }
    }

    fn close(&mut self, id: TabId) {
        if self.tabs.pair.is_some_and(|pair| pair.contains(&id)) {
            self.set_pair(None);
        }
        self.tabs.close(&self.ctx, id);
        self.forget_tensors_of(id);
    }

    /// With one tab it opens the same file again, as for two chunks of one pass dump.
    fn pair_with_previous(&mut self) {
        let (Some(id), Some(document)) = (self.tabs.active_id(), self.tabs.active()) else { return };
        let origin = document.origin.clone();
        let other = self.tabs.previous().unwrap_or_else(|| self.tabs.load(&self.ctx, origin, self.settings.graph));
        self.set_pair(Some([id.min(other), id.max(other)]));
    }

    fn follow_selection(&mut self) {
        self.link_selection();
        if self.shows(Pane::Tensor) {
            self.show_selected_tensor();
        }
    }

    /// Puts the selection's counterpart, result or weights into the Tensor pane, whichever there is.
    fn show_selected_tensor(&mut self) {
        let Some(document) = self.tabs.active() else { return };
        let candidates = [document.selected().value, document.selected_weights()];
        match self.selected_difference() {
            Some(subjects) => self.show_difference(subjects),
            None => _ = candidates.into_iter().flatten().any(|value| self.show_value(value)),
        }
    }

    /// Says whether `value` is now in the Tensor pane, or on its way there.
    fn show_value(&mut self, value: ValueId) -> bool {
        let Some(Document { model, debugger, view, .. }) = self.tabs.active_mut() else { return false };
        let value = view.diagram().variable_behind(value);
        let Some(constant) = debugger.shown(value) else { return debugger.recompute(&self.ctx, value) };
        let subject = Subject::of_value(model, value, constant);
        self.show_subject(subject);
        true
    }

    fn show_subject(&mut self, subject: Subject) {
        self.tensor_owners.extend(self.tabs.active_id());
        self.tensors.open(subject);
    }

    fn show_difference(&mut self, [source, converted]: [Subject; 2]) {
        self.tensor_owners.extend(self.tabs.pair.into_iter().flatten());
        self.tensors.open_pair(source, converted);
    }

    /// A tensor keeps its whole file in memory, so the Tensor pane must let go when that tab does.
    pub fn forget_tensors_of(&mut self, id: TabId) {
        if self.tensor_owners.contains(&id) {
            self.tensors.clear();
            self.tensor_owners.clear();
        }
    }
}
