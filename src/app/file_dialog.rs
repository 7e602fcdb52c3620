//! Asking for a path: through the desktop's dialog where there is one, else in a field with suggestions.

use std::path::{MAIN_SEPARATOR, Path, PathBuf};
use std::time::{Duration, Instant};

use eframe::egui::text::{CCursor, CCursorRange};
use eframe::egui::{Align, Button, Context, Frame, Id, Key, Layout, Modal, Modifiers, ScrollArea, TextEdit, Ui};

use super::task::Task;
use super::theme::{ROW_HEIGHT, space};
use super::widgets::{self, Icon};

/// A desktop with no dialog service answers just as for Cancel, but faster than any person.
const FASTEST_CANCEL: Duration = Duration::from_millis(700);
const MOST_SUGGESTIONS: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Open,
    OpenFolder,
    Save,
}

enum Answer {
    Chosen(PathBuf),
    Cancelled,
    NoDialog,
}

pub struct FileDialog {
    title: String,
    purpose: Purpose,
    desktop: Option<Task<Answer>>,
    text: String,
    suggestions: Vec<String>,
    listing: Option<Task<Vec<String>>>,
    /// The text changed under the field, which must take the focus and put its cursor at the end.
    replaced: bool,
    is_new: bool,
    /// The text for which the user has been told that a file would be replaced.
    warned_of: Option<String>,
}

impl FileDialog {
    pub fn open(ctx: &Context, title: &str) -> FileDialog {
        FileDialog::new(title, Purpose::Open, "").on_desktop(ctx, "")
    }

    pub fn open_folder(ctx: &Context, title: &str) -> FileDialog {
        FileDialog::new(title, Purpose::OpenFolder, "").on_desktop(ctx, "")
    }

    pub fn save(ctx: &Context, title: &str, file_name: &str) -> FileDialog {
        FileDialog::new(title, Purpose::Save, file_name).on_desktop(ctx, file_name)
    }

    /// Goes straight to the field.
    pub fn typed(title: &str) -> FileDialog {
        FileDialog::new(title, Purpose::Open, "")
    }

    fn new(title: &str, purpose: Purpose, file_name: &str) -> FileDialog {
        let text = std::env::current_dir().unwrap_or_default().join(file_name).to_string_lossy().into_owned();
        let title = title.to_owned();
        FileDialog {
            title,
            purpose,
            desktop: None,
            text,
            suggestions: Vec::new(),
            listing: None,
            replaced: true,
            is_new: true,
            warned_of: None,
        }
    }

    fn on_desktop(mut self, ctx: &Context, file_name: &str) -> FileDialog {
        // Tests must not put a dialog on the screen of whoever runs them.
        if cfg!(test) {
            return self;
        }
        let dialog = rfd::AsyncFileDialog::new().set_title(&self.title);
        let purpose = self.purpose;
        let dialog = if file_name.is_empty() { dialog } else { dialog.set_file_name(file_name) };
        self.desktop = Some(Task::spawn(ctx, move |_| {
            let asked = Instant::now();
            let chosen = match purpose {
                Purpose::Open => pollster::block_on(dialog.pick_file()),
                Purpose::OpenFolder => pollster::block_on(dialog.pick_folder()),
                Purpose::Save => pollster::block_on(dialog.save_file()),
            };
            Ok(match chosen {
                Some(file) => Answer::Chosen(file.path().to_owned()),
                None if asked.elapsed() < FASTEST_CANCEL => Answer::NoDialog,
                None => Answer::Cancelled,
            })
        }));
        self
    }

    /// Call on every frame until it gives an answer: a path, or `None` for Cancel.
    pub fn show(&mut self, ctx: &Context) -> Option<Option<PathBuf>> {
        match Task::take_finished(&mut self.desktop) {
            Some(Ok(Answer::Chosen(path))) => return Some(Some(path)),
            Some(Ok(Answer::Cancelled)) => return Some(None),
            _ if self.desktop.is_some() => return None,
            _ => {}
        }
        let modal = Modal::new(Id::new("typed path")).frame(Frame::window(&ctx.global_style()));
        let shown = modal.show(ctx, |ui| self.show_field(ui));
        if shown.should_close() { Some(None) } else { shown.inner.then(|| Some(expand_home(&self.text))) }
    }

    /// Shows the dialog in `slot`, if any; empties the slot on an answer, and gives the path that was chosen.
    pub fn take_chosen(slot: &mut Option<FileDialog>, ctx: &Context) -> Option<PathBuf> {
        let answer = slot.as_mut()?.show(ctx)?;
        *slot = None;
        answer
    }

    /// Says whether the path was accepted.
    fn show_field(&mut self, ui: &mut Ui) -> bool {
        ui.set_width((ui.content_rect().width() - 4.0 * space::XL).clamp(200.0, 560.0));
        ui.heading(&self.title);
        ui.label(widgets::muted(ui, "Type a path. Tab completes it."));
        ui.add_space(space::S);
        if ui.input_mut(|input| input.consume_key(Modifiers::NONE, Key::Tab))
            && let Some(first) = self.suggestions.first()
        {
            self.text = first.clone();
            self.replaced = true;
        }
        let entered = ui.input_mut(|input| input.consume_key(Modifiers::NONE, Key::Enter));
        let field = ui.add(widgets::text_field(&mut self.text, "Path").lock_focus(true).desired_width(f32::INFINITY));
        let replaced = !ui.is_sizing_pass() && std::mem::take(&mut self.replaced);
        if replaced {
            field.request_focus();
            let mut state = TextEdit::load_state(ui, field.id).unwrap_or_default();
            let end = self.text.chars().count();
            // At first all is selected, so that typing a whole path replaces the suggested one.
            let start = if std::mem::take(&mut self.is_new) { 0 } else { end };
            state.cursor.set_char_range(Some(CCursorRange::two(CCursor::new(start), CCursor::new(end))));
            state.store(ui, field.id);
        }
        if replaced || field.changed() {
            let typed = self.text.clone();
            self.listing = Some(Task::spawn(ui, move |_| Ok(completions(&typed))));
        }
        if let Some(listed) = Task::take_finished(&mut self.listing) {
            self.suggestions = listed.unwrap_or_default();
        }
        self.show_suggestions(ui);
        let is_warned = self.warned_of.as_ref() == Some(&self.text);
        let is_accepted = self.show_buttons(ui, is_warned) || entered;
        if is_accepted && !is_warned && self.purpose == Purpose::Save && expand_home(&self.text).is_file() {
            self.warned_of = Some(self.text.clone());
            ui.request_repaint();
            return false;
        }
        is_accepted
    }

    fn show_suggestions(&mut self, ui: &mut Ui) {
        let list = ScrollArea::vertical().max_height(8.0 * ROW_HEIGHT).min_scrolled_height(8.0 * ROW_HEIGHT);
        list.auto_shrink(false).show_rows(ui, ROW_HEIGHT, self.suggestions.len(), |ui, rows| {
            ui.with_layout(Layout::top_down_justified(Align::Min), |ui| {
                for path in &self.suggestions[rows] {
                    let name_start = path.trim_end_matches(MAIN_SEPARATOR).rfind(MAIN_SEPARATOR).map_or(0, |at| at + 1);
                    if ui.add(Button::selectable(false, &path[name_start..]).truncate()).clicked() {
                        self.text = path.clone();
                        self.replaced = true;
                    }
                }
            });
        });
    }

    fn show_buttons(&self, ui: &mut Ui, is_warned: bool) -> bool {
        let verb = match self.purpose {
            Purpose::Save if is_warned => "Replace",
            Purpose::Save => "Save",
            Purpose::Open | Purpose::OpenFolder => "Open",
        };
        let row = ui.horizontal(|ui| {
            let accepted = widgets::primary_button(ui, Icon::Check, verb).clicked();
            if ui.button("Cancel").clicked() {
                ui.close();
            }
            if is_warned {
                ui.label("That file exists. Press Enter again to replace it.");
            }
            accepted
        });
        row.inner
    }
}

fn expand_home(typed: &str) -> PathBuf {
    match (Path::new(typed).strip_prefix("~"), dirs::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => PathBuf::from(typed),
    }
}

/// The ways to finish the last name in `typed`. A folder ends in a separator.
fn completions(typed: &str) -> Vec<String> {
    let (folder, start) = typed.split_at(typed.rfind(std::path::is_separator).map_or(0, |at| at + 1));
    let entries = expand_home(if folder.is_empty() { "." } else { folder }).read_dir().into_iter().flatten().flatten();
    let mut found: Vec<String> = entries
        .filter_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            let wanted = name.starts_with(start) && !(start.is_empty() && name.starts_with('.'));
            let ending = if wanted && entry.path().is_dir() { std::path::MAIN_SEPARATOR_STR } else { "" };
            wanted.then(|| format!("{folder}{name}{ending}"))
        })
        .collect();
    found.sort();
    found.truncate(MOST_SUGGESTIONS);
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_completed_from_its_folder() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("models")).unwrap();
        for name in ["model.pb", "other.pb"] {
            std::fs::write(folder.path().join(name), "").unwrap();
        }
        let start = folder.path().join("mod").to_string_lossy().into_owned();
        assert_eq!(completions(&start), [format!("{start}el.pb"), format!("{start}els{MAIN_SEPARATOR}")]);
    }
}
