//! The window's state and its frame: take in what has happened, draw the panes, and carry out what they asked for.

mod actions;
mod arrangement;
mod data;
mod files;
mod opening;
mod remembering;
mod tensors;

use std::collections::{BTreeMap, BTreeSet};

use eframe::egui::{Color32, Context, Event, Ui, ViewportCommand, Visuals};

use self::arrangement::TabPanes;
use self::data::DroppedData;
use self::files::{Exporting, OpenDialog};
use super::action::Action;
use super::command::{self, Command, Focus};
use super::graph_view::GraphEvent;
use super::help::HelpSheet;
use super::notices::Notices;
use super::settings::SettingsFile;
use super::tab_source::TabId;
use super::viewer::TensorPane;
use super::widgets::{self, Tone};
use super::workspace::Workspace;
use super::{NAME, theme, welcome};
use tensorscope_core::model::ValueId;

pub struct Window {
    ctx: Context,
    pub workspace: Workspace,
    settings_file: SettingsFile,
    panes: BTreeMap<TabId, TabPanes>,
    pub tensors: TensorPane,
    /// The tabs whose tensors the Tensor pane may hold.
    tensor_owners: BTreeSet<TabId>,
    /// What the Tensor pane was last given, if that is a value of a model.
    shown_value: Option<(TabId, ValueId)>,
    notices: Notices,
    data: DroppedData,
    dialog: Option<OpenDialog>,
    exporting: Option<Exporting>,
    help: Option<HelpSheet>,
    /// As the last frame left it: Escape takes the focus away before a frame can see who had it.
    focus: Focus,
    title: String,
    session_has_changed: bool,
}

impl Window {
    pub fn new(ctx: &Context, mut settings_file: SettingsFile) -> Window {
        theme::install(ctx);
        ctx.options_mut(|options| options.zoom_with_keyboard = false);
        let mut notices = Notices::default();
        if let Some(notice) = settings_file.notice.take() {
            notices.push(Tone::Warning, "Starting with the default settings".to_owned(), &notice);
        }
        let window = Window {
            ctx: ctx.clone(),
            workspace: Workspace::new(settings_file.settings().clone()),
            settings_file,
            panes: BTreeMap::new(),
            tensors: TensorPane::default(),
            tensor_owners: BTreeSet::new(),
            shown_value: None,
            notices,
            data: DroppedData::default(),
            dialog: None,
            exporting: None,
            help: None,
            focus: Focus::Nothing,
            title: String::new(),
            session_has_changed: false,
        };
        window.apply_appearance();
        window
    }

    fn apply_appearance(&self) {
        self.ctx.set_theme(self.workspace.settings.theme);
        self.ctx.set_zoom_factor(self.workspace.settings.scale);
    }

    fn frame(&mut self, ui: &mut Ui) {
        self.workspace.width = self.ctx.content_rect().width();
        let modal = self.ctx.memory(|memory| memory.top_modal_layer().is_some());
        self.receive(if modal { Focus::TextField } else { self.focus });
        self.poll_files();
        self.poll_data();
        self.poll_runs();
        self.poll_comparison();
        if !modal {
            for command in command::take_pressed(ui, self.focus) {
                self.carry_out(Action::Command(command));
            }
        }

        let mut actions = Vec::new();
        let middle = self.show_panes(ui, &mut actions);
        self.notices.show(ui, middle);
        self.help.take_if(|sheet| sheet.show(ui));
        self.poll_tensor_pane();
        self.poll_dialog();
        self.poll_export();
        welcome::show_drop_hint(ui, self.workspace.tabs.active().is_some());

        for action in actions {
            self.carry_out(action);
        }
        self.focus = Focus::of(ui);
        self.track_viewport();
        let is_left = ui.input(|input| input.events.contains(&Event::WindowFocused(false)));
        if std::mem::take(&mut self.session_has_changed) || is_left {
            self.save_session();
        }
    }

    fn carry_out(&mut self, action: Action) {
        let is_command = matches!(action, Action::Command(_));
        // Moving about is too frequent to write down each time. It is saved along with whatever follows.
        let is_movement = matches!(
            action,
            Action::Command(Command::View(_)) | Action::Reveal(_) | Action::Graph(GraphEvent::SelectionChanged)
        );
        self.apply(action);
        if is_command {
            self.apply_appearance();
        }
        if is_movement {
            self.save_settings();
        } else {
            self.session_has_changed = true;
        }
        self.ctx.request_repaint();
    }

    /// Keeps the title and the remembered size up to date.
    fn track_viewport(&mut self) {
        let Workspace { tabs, settings, .. } = &mut self.workspace;
        let shown = tabs.shown_pair().map_or(Vec::from_iter(tabs.active_id()), Vec::from);
        let names: Vec<String> = shown.iter().map(|&id| tabs.title(id)).collect();
        let title = if names.is_empty() { NAME.to_owned() } else { format!("{} - {NAME}", names.join(" and ")) };
        if title != self.title {
            self.ctx.send_viewport_cmd(ViewportCommand::Title(widgets::shortened(&title, 600)));
            self.title = title;
        }
        settings.maximized = self.ctx.input(|input| input.viewport().maximized == Some(true));
        if !settings.maximized {
            settings.window_size = (self.ctx.viewport_rect().size() * self.ctx.zoom_factor()).round().into();
        }
    }
}

impl eframe::App for Window {
    fn ui(&mut self, ui: &mut Ui, _: &mut eframe::Frame) {
        self.frame(ui);
    }

    fn on_exit(&mut self) {
        self.save_session();
    }

    fn clear_color(&self, visuals: &Visuals) -> [f32; 4] {
        Color32::to_normalized_gamma_f32(visuals.panel_fill)
    }
}
