//! The Run pane: controls on top; below them the feeds, the fetches and a table of the nodes that ran.

use eframe::egui::{Button, Label, RichText, ScrollArea, Ui};

use super::feed::choice;
use super::measures::{Colouring, duration_text};
use super::setup::Setup;
use super::{Debugger, Feed, Status};
use crate::app::action::Action;
use crate::app::command::Command;
use crate::app::file_dialog::FileDialog;
use crate::app::graph_view::{Event, Target};
use crate::app::task::Task;
use crate::app::theme::{self, ROW_HEIGHT, palette, space};
use crate::app::viewer;
use crate::app::widgets::{self, Icon, Side, Tone, counted};
use tensorscope_core::model::{Entry, GraphKind, Model, NodeId, ValueId};

/// Below this width the feeds and the fetches share a column.
const THREE_COLUMNS_WIDTH: f32 = 1150.0;
const PAGE: usize = 20;

const COLOURINGS: [(Option<Colouring>, &str); 5] = [
    (None, "Colour by operator"),
    (Some(Colouring::Time), "Colour by time"),
    (Some(Colouring::Range), "Colour by range"),
    (Some(Colouring::Zeros), "Colour by zeros"),
    (Some(Colouring::Saturation), "Colour by saturation"),
];

const BUDGETS: [(usize, &str); 4] = [(0, "None"), (1 << 28, "256 MiB"), (1 << 30, "1 GiB"), (usize::MAX, "All")];

/// What is selected on the canvas.
#[derive(Clone, Copy)]
pub struct Selected {
    pub node: Option<NodeId>,
    pub value: Option<ValueId>,
}

impl Debugger {
    pub fn show(&mut self, ui: &mut Ui, selected: Selected, actions: &mut Vec<Action>) {
        self.keep_checked(ui);
        widgets::split_row(ui, &mut |ui, side| match side {
            Side::Left => self.show_controls(ui, actions),
            Side::Right => self.show_options(ui, actions),
        });
        self.show_trouble(ui, actions);
        ui.add_space(space::S);
        let shares: &[f32] = if ui.available_width() < THREE_COLUMNS_WIDTH { &[1.0, 1.3] } else { &[1.0, 1.0, 2.1] };
        widgets::columns(ui, shares, &mut |ui, column| {
            if column == shares.len() - 1 {
                return self.show_nodes(ui, selected.node, actions);
            }
            widgets::scrolled(ui, &mut |ui| {
                if column == 0 {
                    self.show_feeds(ui, selected.value, actions);
                }
                if column == shares.len() - 2 {
                    self.show_fetches(ui, selected.value, actions);
                }
            });
        });
    }

    /// Finds out in the background what the setup lacks, and adds the feeds that it needs.
    fn keep_checked(&mut self, ui: &Ui) {
        if let Some(outlook) = Task::take_finished(&mut self.checking) {
            let unfed = outlook.iter().flat_map(|outlook| &outlook.unfed);
            self.setup.feeds.extend(unfed.map(|&value| Feed::new(&self.model, value)));
            self.outlook = Some(outlook);
        }
        if self.outlook.is_none() && self.checking.is_none() {
            let (model, graph) = (self.model.clone(), self.setup.entry.graph);
            let (fed, fetches) = (self.setup.fed(), self.setup.fetches.clone());
            self.checking = Some(Task::spawn(ui, move |_| Setup::outlook(&model, graph, &fed, &fetches)));
        }
    }

    fn show_controls(&mut self, ui: &mut Ui, actions: &mut Vec<Action>) {
        let (running, paused) = (self.status == Status::Running, matches!(self.status, Status::Paused(_)));
        ui.spacing_mut().item_spacing.x = space::S;
        for (command, icon, text, enabled) in [
            (Command::Run, Icon::Play, if paused { "Continue" } else { "Run" }, !running),
            (Command::Step, Icon::Step, if running { "Pause" } else { "Step" }, true),
            (Command::Stop, Icon::Stop, "Stop", self.is_active()),
        ] {
            let button = if command == Command::Run { widgets::primary_button } else { widgets::button };
            let response = ui.add_enabled_ui(enabled, |ui| button(ui, icon, text)).inner;
            if response.on_hover_text(command.hint(ui)).clicked() {
                actions.push(Action::Command(command));
            }
        }
        ui.spacing_mut().item_spacing.x = space::M;
        ui.add_space(space::S);
        self.show_entry(ui);
        let count = self.outlook.as_ref().and_then(|outlook| Some(outlook.as_ref().ok()?.node_count));
        let text = match &self.status {
            Status::Idle => count.map(|count| format!("{} on the path", counted(count, "node"))).unwrap_or_default(),
            Status::Running => "Running…".to_owned(),
            Status::Paused(node) => format!("Paused before {}", describe(&self.model, *node)),
            Status::Finished(elapsed) => format!("Finished in {}", duration_text(*elapsed)),
            Status::Stopped => "Stopped. What was computed is kept.".to_owned(),
            Status::Failed { .. } => String::new(),
        };
        ui.label(widgets::muted(ui, text));
    }

    fn show_entry(&mut self, ui: &mut Ui) {
        let model = self.model.clone();
        if let Some(whole) = self.before_selection.as_ref().map(|setup| setup.entry) {
            if widgets::button(ui, Icon::Close, "Selection only").on_hover_text("Go back to the whole graph").clicked()
            {
                self.choose_entry(whole);
            }
            return;
        }
        if model.graphs.len() == 1 && model.signatures.len() <= 1 {
            return;
        }
        let name = |entry: Entry| match model.signature(entry) {
            Some(signature) => widgets::shortened(&signature.name, 60),
            None => widgets::shortened(&model.qualified_name(entry.graph), 60),
        };
        let picker = widgets::combo_box("entry").selected_text(widgets::shortened(&name(self.setup.entry), 20));
        let shown = picker.show_ui(ui, |ui| {
            let signatures = model.signatures.iter().enumerate();
            let signatures =
                signatures.map(|(index, signature)| Entry { graph: signature.graph, signature: Some(index) });
            let graphs = model.graph_ids().filter(|&graph| model[graph].kind != GraphKind::Region).map(Entry::from);
            let entries: Vec<Entry> = signatures.chain(graphs).collect();
            ScrollArea::vertical().show_rows(ui, ROW_HEIGHT, entries.len(), |ui, rows| {
                for &entry in &entries[rows] {
                    if ui.add(Button::selectable(entry == self.setup.entry, name(entry))).clicked() {
                        self.choose_entry(entry);
                    }
                }
            });
        });
        shown.response.on_hover_text("The signature or function to run");
    }

    fn show_options(&mut self, ui: &mut Ui, actions: &mut Vec<Action>) {
        let roomy = ui.available_width() > 900.0;
        widgets::options_button(ui, "Options", &mut |ui| {
            widgets::checkbox(ui, &mut self.options.stop_at_nan, Command::ToggleStopAtNan.label());
            widgets::checkbox(ui, &mut self.options.keep_state, Command::ToggleKeepState.label());
            ui.separator();
            ui.label(widgets::muted(ui, "Values to keep; the rest are recomputed when shown"));
            widgets::segmented(ui, &mut self.options.budget_bytes, &BUDGETS);
        });
        choice(ui, "colouring", &mut self.options.colouring, &COLOURINGS);
        if roomy {
            widgets::checkbox(ui, &mut self.options.stop_at_nan, "Stop at NaN");
        }
        if self.state_count > 0 {
            let tip = format!("{}, such as variables and tables", counted(self.state_count, "stateful object"));
            if self.options.keep_state && widgets::button(ui, Icon::Reset, "Reset state").on_hover_text(&tip).clicked()
            {
                actions.push(Action::Command(Command::ResetState));
            }
            widgets::checkbox(ui, &mut self.options.keep_state, "Keep state").on_hover_text(tip);
        }
    }

    /// Why the last run failed, or else why the next one would.
    fn show_trouble(&mut self, ui: &mut Ui, actions: &mut Vec<Action>) {
        let obstacle = self.outlook.as_ref().and_then(|outlook| outlook.as_ref().ok()?.obstacle.clone());
        let (tone, message, node) = match (&self.status, obstacle, &self.outlook) {
            (Status::Failed { message, .. }, Some((node, reason)), _) if *message == reason => {
                (Tone::Error, format!("Nothing was run: {reason}."), Some(node))
            }
            (Status::Failed { message, node }, ..) => (Tone::Error, format!("The run failed: {message}"), *node),
            (_, Some((node, reason)), _) => (Tone::Warning, format!("This cannot run as it is: {reason}."), Some(node)),
            (_, None, Some(Err(error))) => (Tone::Warning, format!("This cannot run as it is: {error:#}."), None),
            _ => return,
        };
        let (icon, color) = tone.look(ui);
        widgets::tinted(color).show(ui, |ui| {
            widgets::split_row(ui, &mut |ui, side| match (side, node) {
                (Side::Right, Some(node)) => {
                    let output = self.model[node].outputs.first().filter(|&&value| !self.is_fed(value));
                    if let Some(&output) = output
                        && ui.button("Feed its output").clicked()
                    {
                        actions.push(Action::Graph(Event::ToggleFeed(output)));
                    }
                    if ui.button("Show the node").clicked() {
                        actions.push(Action::Reveal(Target::Node(node)));
                    }
                }
                (Side::Right, None) => {}
                (Side::Left, _) => {
                    widgets::icon(ui, icon, color);
                    ui.vertical(|ui| {
                        ui.add_space(space::S);
                        ui.add(Label::new(widgets::shortened(&message, 500)).wrap().selectable(true));
                    });
                }
            });
        });
    }

    fn show_feeds(&mut self, ui: &mut Ui, selected: Option<ValueId>, actions: &mut Vec<Action>) {
        let model = self.model.clone();
        show_heading(ui, "Feeds", &mut |ui| {
            add_button(ui, Command::ToggleFeed, selected.is_some_and(|value| !self.is_fed(value)), actions);
            if widgets::icon_button(ui, Icon::Folder, "Read named feeds from an .npz or .json file").clicked() {
                (self.dialog, self.dialog_for) = (Some(FileDialog::open(ui, "Read feeds")), None);
            }
        });
        if self.setup.feeds.is_empty() {
            ui.label(widgets::muted(ui, "This needs no input. Select any node to feed its value."));
        }
        widgets::paged(ui, "feeds", self.setup.feeds.len(), PAGE, &mut |ui, index| {
            let (value, name) = (self.setup.feeds[index].value, self.setup.feeds[index].name.clone());
            self.show_end(ui, value, &name, Event::ToggleFeed(value), actions);
            if self.setup.feeds[index].source.show(ui, &model[value].ty) {
                (self.dialog, self.dialog_for) = (Some(FileDialog::open(ui, "Choose a feed")), Some(value));
            }
            self.show_preview(ui, value, actions);
        });
    }

    fn show_fetches(&mut self, ui: &mut Ui, selected: Option<ValueId>, actions: &mut Vec<Action>) {
        let model = self.model.clone();
        show_heading(ui, "Fetches", &mut |ui| {
            add_button(ui, Command::ToggleFetch, selected.is_some_and(|value| !self.is_fetched(value)), actions);
            if widgets::icon_button(ui, Icon::Reset, "Fetch the graph's own outputs").clicked() {
                self.edit_setup().fetches = Setup::whole(&model, self.setup.entry).fetches;
            }
            if self.setup.fetches.len() > 2 && widgets::icon_button(ui, Icon::Minus, "Remove all fetches").clicked() {
                self.edit_setup().fetches.clear();
            }
        });
        if self.setup.fetches.is_empty() {
            ui.label(widgets::muted(ui, "Select a node, and add its value here."));
        }
        let keys = model.signature(self.setup.entry).map_or(&[][..], |signature| &signature.outputs);
        widgets::paged(ui, "fetches", self.setup.fetches.len(), PAGE, &mut |ui, index| {
            let value = self.setup.fetches[index];
            let name = keys.iter().find(|(_, own)| *own == value).map_or(&model[value].name, |(key, _)| key);
            self.show_end(ui, value, name, Event::ToggleFetch(value), actions);
            self.show_preview(ui, value, actions);
        });
    }

    /// The heading of a feed or a fetch.
    fn show_end(&self, ui: &mut Ui, value: ValueId, name: &str, removal: Event, actions: &mut Vec<Action>) {
        widgets::split_row(ui, &mut |ui, side| {
            if side == Side::Left {
                if widgets::link(ui, name).clicked() {
                    actions.push(Action::Reveal(Target::Value(value)));
                }
                return;
            }
            ui.spacing_mut().item_spacing.x = space::S;
            if widgets::icon_button(ui, Icon::Close, "Remove").clicked() {
                actions.push(Action::Graph(removal.clone()));
            }
            let ty = widgets::shortened(&self.type_text(value), 28);
            ui.label(RichText::new(ty).font(theme::mono()).color(palette(ui).muted));
        });
    }

    /// The type as the last run found it, else as the file gives it.
    pub fn type_text(&self, value: ValueId) -> String {
        match self.shown(value) {
            Some(constant) => widgets::type_text(&constant),
            None => self.model[value].ty.to_string(),
        }
    }

    fn show_preview(&self, ui: &mut Ui, value: ValueId, actions: &mut Vec<Action>) {
        if let Some(constant) = self.shown(value)
            && viewer::preview(ui, &constant, self.model[value].ty.quantization.as_ref()).clicked()
        {
            actions.push(Action::Graph(Event::ShowTensor(value)));
        }
        ui.add_space(space::S);
    }

    fn show_nodes(&mut self, ui: &mut Ui, selected: Option<NodeId>, actions: &mut Vec<Action>) {
        match &mut self.measures {
            Some(Ok(measures)) if !measures.nodes.is_empty() => {
                let row = selected.and_then(|node| measures.row_of(node));
                if let Some(row) = measures.table.show(ui, row) {
                    actions.push(Action::Reveal(Target::Node(measures.nodes[row])));
                }
            }
            Some(Err(error)) => widgets::callout(ui, Tone::Error, &format!("{error:#}")),
            _ => widgets::empty_state(
                ui,
                "Nothing has run yet",
                "A run lists its nodes here, with their times and ranges.",
            ),
        }
    }
}

/// A caption, and at the other end of its row the `buttons`, from the right.
fn show_heading(ui: &mut Ui, title: &str, buttons: &mut dyn FnMut(&mut Ui)) {
    widgets::split_row(ui, &mut |ui, side| match side {
        Side::Left => _ = ui.label(widgets::caption(ui, title)),
        Side::Right => {
            ui.spacing_mut().item_spacing.x = 0.0;
            buttons(ui);
        }
    });
}

fn add_button(ui: &mut Ui, command: Command, enabled: bool, actions: &mut Vec<Action>) {
    let hint = command.hint(ui);
    let response = ui.add_enabled_ui(enabled, |ui| widgets::icon_button(ui, Icon::Plus, &hint)).inner;
    if response.on_disabled_hover_text("Select a node or an edge on the canvas first").clicked() {
        actions.push(Action::Command(command));
    }
}

fn describe(model: &Model, node: NodeId) -> String {
    widgets::shortened(&format!("{} {}", model[node].op.spelling, model[node].scoped_name()), 200)
}
