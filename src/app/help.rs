//! The sheets of the Help menu.

use eframe::egui::{Frame, Id, Modal, RichText, ScrollArea, Ui};

use super::NAME;
use super::command::{MENUS, commands_in};
use super::graph_view::GESTURES;
use super::keyboard;
use super::theme::{self, palette, space};
use super::widgets::{self, Icon, RowSide};

const COLUMN_WIDTH: f32 = 330.0;
const LICENSES: &str =
    "Under the Apache License 2.0. Its fonts, Inter and JetBrains Mono, are under the SIL Open Font License 1.1.";

/// The keys that are in no menu, and their effects.
const PANE_KEYS: &[(&str, &str)] = &[
    ("The pane's keys again", "Into its list or text"),
    ("Arrows, Page keys, Home, End", "Move in a list"),
    ("Tab, Shift+Tab", "To the next or previous control"),
    ("Esc", "Back to the canvas"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HelpSheet {
    Shortcuts,
    About,
}

impl HelpSheet {
    /// Says whether it was closed.
    pub fn show(self, ui: &Ui) -> bool {
        let room = ui.content_rect().shrink(3.0 * space::XL).size();
        let columns = (room.x / COLUMN_WIDTH).floor().clamp(1.0, 3.0);
        let (title, width) = match self {
            HelpSheet::Shortcuts => ("Keyboard and mouse".to_owned(), columns * COLUMN_WIDTH),
            HelpSheet::About => (format!("{NAME} {}", env!("CARGO_PKG_VERSION")), 400.0),
        };
        let modal = Modal::new(Id::new(&title)).frame(Frame::window(ui.style()).inner_margin(space::XL));
        let shown = modal.show(ui, |ui| {
            ui.set_width(width);
            widgets::split_row(ui, &mut |ui, side| match side {
                RowSide::Left => {
                    ui.heading(&title);
                }
                RowSide::Right if widgets::icon_button(ui, Icon::Close, "Close").clicked() => ui.close(),
                RowSide::Right => {}
            });
            if self == HelpSheet::About {
                ui.label(concat!(env!("CARGO_PKG_DESCRIPTION"), "."));
                ui.label(widgets::muted(ui, LICENSES));
            } else {
                let height = room.y - 2.0 * space::XL;
                let area = ScrollArea::vertical().max_height(height).min_scrolled_height(height);
                area.auto_shrink([false, true]).show(ui, |ui| {
                    keyboard::scroll(ui);
                    // The scroll bar floats over the right edge.
                    ui.set_width(width - space::L);
                    show_shortcuts(ui, columns as usize);
                });
            }
        });
        shown.should_close()
    }
}

fn show_shortcuts(ui: &mut Ui, count: usize) {
    let mut groups: Vec<(&str, Vec<(&str, String)>)> = Vec::new();
    for &(title, items) in MENUS {
        let rows = commands_in(items).into_iter().map(|command| (command.label(), command.keys_text(ui)));
        groups.push((title, rows.filter(|(_, keys)| !keys.is_empty()).collect()));
    }
    for (title, rows) in [("Panes", PANE_KEYS), ("Mouse", GESTURES)] {
        groups.push((title, rows.iter().map(|&(keys, effect)| (effect, keys.to_owned())).collect()));
    }
    ui.spacing_mut().item_spacing = [1.5 * space::XL, 0.0].into();
    ui.spacing_mut().interact_size.y = space::XL;
    ui.columns(count, |columns| {
        for (title, rows) in groups {
            let Some(ui) = columns.iter_mut().min_by(|a, b| a.cursor().top().total_cmp(&b.cursor().top())) else {
                return;
            };
            ui.spacing_mut().item_spacing.x = space::M;
            ui.add_space(space::L);
            ui.label(widgets::caption(ui, title));
            ui.add_space(space::S);
            for (label, keys) in rows {
                widgets::split_row(ui, &mut |ui, side| match side {
                    RowSide::Left => {
                        ui.label(label);
                    }
                    RowSide::Right => {
                        ui.label(RichText::new(&keys).font(theme::small()).color(palette(ui).muted));
                    }
                });
            }
        }
    });
}
