//! The one place where actions are carried out, and where the window answers what its jobs report.

// A new command or action must not compile until it is carried out.
#![deny(clippy::wildcard_enum_match_arm)]

use eframe::egui::ViewportCommand;

use super::Window;
use crate::app::action::{Action, FilePurpose};
use crate::app::command::Command;
use crate::app::debugger::{Pace, RunEvent, SetupEdit};
use crate::app::document::Document;
use crate::app::file_dialog::FileDialog;
use crate::app::graph_view::{GraphEvent, Target};
use crate::app::help::HelpSheet;
use crate::app::keyboard;
use crate::app::settings::Pane;
use crate::app::tab_source::TabId;
use crate::app::timings::Timings;
use crate::app::workspace::Workspace;

impl Window {
    pub(super) fn apply(&mut self, action: Action) {
        let ctx = self.ctx.clone();
        match action {
            Action::Command(command) => {
                if self.workspace.is_enabled(command) {
                    self.execute(command);
                }
            }
            Action::OpenPath(path) => self.open_paths(&[path]),
            Action::OpenSample(sample) => self.open_sample(sample),
            Action::Activate(id) => self.workspace.tabs.activate(id),
            Action::Close(id) => self.close(id),
            Action::Pair(pair) => self.set_pair(Some(pair)),
            Action::Reveal(target) => {
                self.with_active(|open| open.view.reveal(target));
                self.follow_selection();
            }
            Action::FitGroup(group) => self.with_active(|open| open.view.fit_group(group)),
            Action::ShowGraph(graph) => self.with_active(|open| open.view.show_graph(graph)),
            Action::ShowSubject(subject) => {
                self.show_subject(subject);
                self.workspace.show_pane(Pane::Tensor);
            }
            Action::ShowOffset(offset) => {
                if let Some(id) = self.workspace.tabs.active_id()
                    && let Some(document) = self.workspace.tabs.active()
                {
                    self.panes.entry(id).or_default().source.go_to(offset, document.selected().node);
                }
            }
            Action::RevealOnBoth(targets) => self.reveal_on_both(targets),
            Action::Graph(event) => self.handle(event),
            Action::Edit(edit) => {
                let undoes = matches!(edit, SetupEdit::Undo(_));
                self.with_active(|open| open.debugger.edit(&ctx, edit));
                if undoes {
                    self.show_tensor_again();
                }
            }
            Action::ChooseFile(purpose) => self.choose_file(purpose),
        }
    }

    fn execute(&mut self, command: Command) {
        let ctx = self.ctx.clone();
        let Workspace { tabs, settings, .. } = &mut self.workspace;
        let selected = tabs.active().map(Document::selected).unwrap_or_default();
        match command {
            Command::Open => self.choose_file(FilePurpose::OpenModel),
            Command::OpenFolder => {
                self.show_dialog(FileDialog::open_folder(&ctx, "Open a SavedModel or a folder"), FilePurpose::OpenModel)
            }
            Command::OpenTypedPath => self.show_dialog(FileDialog::typed("Open a model"), FilePurpose::OpenModel),
            Command::OpenClipboard => ctx.send_viewport_cmd(ViewportCommand::RequestPaste),
            Command::Reload => {
                if let Some(id) = tabs.active_id() {
                    tabs.reload(&ctx, id);
                }
            }
            Command::ExportGraph => self.export_graph(),
            Command::SaveSelection => self.save_selection(),
            Command::CloseTab => {
                if let Some(id) = tabs.active_id() {
                    self.close(id);
                }
            }
            Command::Quit => ctx.send_viewport_cmd(ViewportCommand::Close),
            Command::NextTab | Command::PreviousTab => {
                if let Some(id) = tabs.neighbour(command == Command::NextTab) {
                    tabs.activate(id);
                }
            }
            Command::CopyName => {
                ctx.copy_text(tabs.active().and_then(Document::selected_name).unwrap_or_default().to_owned())
            }

            Command::ToggleOutline => self.workspace.toggle_outline(),
            Command::ToggleDetails => self.workspace.toggle_details(),
            Command::ToggleDock if settings.dock.open => settings.dock.open = false,
            Command::ToggleDock => self.workspace.show_pane(self.workspace.settings.pane),
            Command::FillWindow => {
                self.workspace.dock_fills = !self.workspace.is_checked(command);
                self.workspace.show_pane(self.workspace.settings.pane);
            }
            Command::Show(pane) => self.show_or_enter(pane),
            Command::Theme(theme) => settings.theme = theme,
            Command::ScaleUp => settings.set_scale(settings.scale + 0.1),
            Command::ScaleDown => settings.set_scale(settings.scale - 0.1),
            Command::ScaleReset => settings.set_scale(1.0),
            Command::View(command) => {
                if let Some(document) = tabs.active_mut() {
                    document.view.apply(command);
                    settings.graph = document.view.preferences();
                }
            }

            Command::Pass(step) => self.with_active(|open| {
                if let Some(pass) = open.pass_at(step) {
                    open.view.show_graph(pass.graph);
                }
            }),

            Command::Run => self.run(Pace::ToTheEnd),
            Command::Step => self.run(Pace::Step),
            Command::StepOver => self.run(Pace::StepOver),
            Command::StepOut => self.run(Pace::StepOut),
            Command::RunToSelected => self.handle_any(selected.value.map(GraphEvent::RunTo)),
            Command::RunSelection => self.handle(GraphEvent::RunSelection),
            Command::Stop => self.with_active(|open| open.debugger.stop()),
            Command::ToggleBreakpoint => self.handle_any(selected.node.map(GraphEvent::ToggleBreakpoint)),
            Command::ToggleFeed => self.handle_any(selected.value.map(GraphEvent::ToggleFeed)),
            Command::ToggleFetch => self.handle_any(selected.value.map(GraphEvent::ToggleFetch)),
            Command::ToggleStopAtNan => self.with_active(|open| open.debugger.options.stop_at_nan ^= true),
            Command::ToggleKeepState => self.with_active(|open| open.debugger.options.keep_state ^= true),
            Command::ResetState => self.with_active(|open| open.debugger.reset_state()),

            Command::SideBySide if tabs.shown_pair().is_some() => self.set_pair(None),
            Command::SideBySide => self.pair_with_previous(),
            Command::SwapSides => {
                let swapped = tabs.pair.map(|[source, converted]| [converted, source]);
                self.set_pair(swapped);
            }
            Command::Compare => {
                if tabs.shown_pair().is_none() {
                    self.pair_with_previous();
                }
                self.workspace.comparison.request();
                self.workspace.show_pane(Pane::Compare);
            }
            Command::FirstFault => {
                self.reveal_on_both(self.workspace.comparison.first_fault());
                self.follow_selection();
            }

            Command::Shortcuts => self.help = Some(HelpSheet::Shortcuts),
            Command::About => self.help = Some(HelpSheet::About),
        }
    }

    fn run(&mut self, pace: Pace) {
        let ctx = self.ctx.clone();
        self.with_active(|open| open.debugger.run(&ctx, pace));
        self.show_run_pane();
    }

    /// Unless the user is looking at a pane that shows the run's results too.
    fn show_run_pane(&mut self) {
        if !self.workspace.shows(Pane::Tensor) && !self.workspace.shows(Pane::Tables) {
            self.workspace.show_pane(Pane::Run);
        }
    }

    /// Shows `pane`, or if it is shown already, gives the keyboard to its list.
    fn show_or_enter(&mut self, pane: Pane) {
        if self.workspace.shows(pane) {
            return keyboard::invite(&self.ctx);
        }
        self.workspace.show_pane(pane);
        if pane == Pane::Tensor {
            self.show_selected_tensor();
        }
    }

    fn handle_any(&mut self, event: Option<GraphEvent>) {
        if let Some(event) = event {
            self.handle(event);
        }
    }

    fn handle(&mut self, event: GraphEvent) {
        let ctx = self.ctx.clone();
        let Some(Document { view, debugger, .. }) = self.workspace.tabs.active_mut() else { return };
        match event {
            GraphEvent::FirstDrawn { boxes } => Timings::note_graph_drawn(&ctx, boxes),
            GraphEvent::SelectionChanged => self.follow_selection(),
            GraphEvent::ChooseEntry(entry) => debugger.edit(&ctx, SetupEdit::Entry(entry)),
            GraphEvent::RunTo(value) => debugger.run_to(&ctx, value),
            GraphEvent::RunSelection => {
                debugger.run_nodes(&ctx, view.graph(), &view.selection().nodes);
                self.workspace.show_pane(Pane::Run);
            }
            GraphEvent::SaveSelection => self.save_selection(),
            GraphEvent::ToggleFeed(value) => {
                debugger.toggle_feed(value);
                self.workspace.show_pane(Pane::Run);
            }
            GraphEvent::ToggleFetch(value) => {
                debugger.toggle_fetch(value);
                self.workspace.show_pane(Pane::Run);
            }
            GraphEvent::ToggleBreakpoint(node) => debugger.toggle_breakpoint(node),
            GraphEvent::ShowTensor(value) => {
                if self.show_value(value) {
                    self.workspace.show_pane(Pane::Tensor);
                } else {
                    self.handle(GraphEvent::RunTo(value));
                }
            }
            GraphEvent::ShowSource(node) => {
                view.select(Some(Target::Node(node)));
                self.workspace.show_pane(Pane::Source);
            }
        }
    }

    /// Collects the news of every tab's run. Only the tab in front may change what the window shows.
    pub(super) fn poll_runs(&mut self) {
        let active = self.workspace.tabs.active_id();
        let shows_run_pane = self.workspace.shows(Pane::Run);
        let mut news = None;
        for (&id, document) in &mut self.workspace.tabs.documents {
            document.passes.poll(&self.ctx);
            document.follow_view();
            let event = document.debugger.poll(&self.ctx);
            if Some(id) == active {
                news = event;
                if shows_run_pane {
                    document.debugger.keep_checked(&self.ctx);
                }
            }
        }
        if let Some(event) = news {
            self.answer(event);
        }
    }

    fn answer(&mut self, event: RunEvent) {
        match event {
            RunEvent::Paused(node) => {
                self.show_run_pane();
                self.apply(Action::Reveal(Target::Node(node)));
            }
            RunEvent::Failed(node) => {
                self.workspace.show_pane(Pane::Run);
                if let Some(node) = node {
                    self.apply(Action::Reveal(Target::Node(node)));
                }
            }
            RunEvent::Computed(value) => {
                self.show_value(value);
                self.workspace.show_pane(Pane::Tensor);
            }
            RunEvent::Finished => {
                if self.workspace.shows(Pane::Tensor) {
                    self.show_tensor_again();
                }
            }
            RunEvent::FeedsRead => self.session_has_changed = true,
            RunEvent::Problem { title, error } => self.notices.fail(title.to_owned(), &error),
        }
    }

    pub(super) fn poll_comparison(&mut self) {
        let Workspace { tabs, comparison, .. } = &mut self.workspace;
        if let Some(fault) = comparison.poll(&self.ctx, tabs.paired_documents()) {
            self.reveal_on_both(fault);
        }
    }

    fn with_active(&mut self, change: impl FnOnce(&mut Document)) {
        if let Some(document) = self.workspace.tabs.active_mut() {
            change(document);
        }
    }

    /// Selects a target on each canvas, and turns the side panes to the converted one if it has one.
    fn reveal_on_both(&mut self, targets: [Option<Target>; 2]) {
        let Some(pair) = self.workspace.tabs.shown_pair() else { return };
        if targets == [None, None] {
            return;
        }
        for (id, target) in pair.into_iter().zip(targets) {
            self.reveal_in(id, target);
            if target.is_some() {
                self.workspace.tabs.activate(id);
            }
        }
    }

    fn reveal_in(&mut self, id: TabId, target: Option<Target>) {
        let Some(document) = self.workspace.tabs.documents.get_mut(&id) else { return };
        match target {
            Some(target) => document.view.reveal(target),
            None => document.view.select(None),
        }
    }

    fn follow_selection(&mut self) {
        if let Some((other, counterpart)) = self.workspace.comparison.counterpart(&self.workspace.tabs) {
            self.reveal_in(other, counterpart);
        }
        if self.workspace.shows(Pane::Tensor) {
            self.show_selected_tensor();
        }
    }
}
