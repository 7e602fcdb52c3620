//! The controls above a tensor: its axes, the slice, Go to, and the form of its values.

use anyhow::{Context, Result, bail};
use eframe::egui::containers::menu::{MenuButton, MenuConfig};
use eframe::egui::style::HandleShape;
use eframe::egui::{Button, DragValue, Key, PopupCloseBehavior, ScrollArea, Slider, TextStyle, Ui};

use super::layout::toggle;
use super::look::{Camera, Look, Mode, Values};
use super::sheet::Sheet;
use super::top::{Labels, parse_labels};
use crate::app::file_dialog::FileDialog;
use crate::app::task::Task;
use crate::app::theme::{palette, space};
use crate::app::widgets::{self, Icon};
use tensorscope_core::tensor::slice::{self, Index};
use tensorscope_core::tensor::view::ravel;
use tensorscope_core::tensor::{Shape, alloc};

#[derive(Default)]
pub struct Toolbar {
    slice: String,
    /// The look's slice when it was last seen, to tell when something else changes it.
    applied: String,
    place: String,
    labels_dialog: Option<FileDialog>,
    reading_labels: Option<Task<Labels>>,
    /// What was wrong with the last thing typed or chosen.
    pub error: Option<String>,
}

impl Toolbar {
    pub fn show(&mut self, ui: &mut Ui, sheet: &mut Sheet, look: &mut Look) {
        ScrollArea::horizontal().show(ui, |ui| {
            self.show_slice(ui, sheet, look);
            sheet.update(ui, look);
            if !look.shape.contains(&0) {
                let before = look.position();
                self.show_go_to(ui, sheet, look);
                if look.position() != before {
                    sheet.strings.clear_search();
                }
                sheet.update(ui, look);
                show_values(ui, sheet, look);
                self.show_extras(ui, sheet, look);
                show_axes(ui, sheet, look);
            }
        });
        self.read_labels(ui, sheet);
    }

    fn show_slice(&mut self, ui: &mut Ui, sheet: &Sheet, look: &mut Look) {
        if self.applied != look.slice {
            (self.slice, self.applied) = (look.slice.clone(), look.slice.clone());
        }
        let field =
            widgets::text_field(&mut self.slice, "Slice: 0, 2:8").font(TextStyle::Monospace).desired_width(110.0);
        let field = ui.add(field).on_hover_text("A NumPy index, such as  0, ::2, ..., -1");
        if field.changed() {
            let sliced = sheet.whole.sliced(&self.slice);
            self.error = sliced.as_ref().err().map(|error| format!("Slice: {error:#}"));
            if let Ok(view) = sliced {
                look.set_slice(&self.slice, &view.shape(), view.dtype());
                self.applied = look.slice.clone();
            }
        }
        if !look.slice.trim().is_empty() {
            let shape = if look.shape.is_empty() { "scalar".into() } else { Shape::fixed(&look.shape).to_string() };
            ui.label(widgets::muted(ui, shape));
        }
    }

    fn show_go_to(&mut self, ui: &mut Ui, sheet: &Sheet, look: &mut Look) {
        let stays_open = MenuConfig::new().close_behavior(PopupCloseBehavior::CloseOnClickOutside);
        MenuButton::new("Go to").config(stays_open).ui(ui, |ui| {
            ui.set_width(190.0);
            let field = ui.add(widgets::text_field(&mut self.place, "Index: 3, 7 or flat").font(TextStyle::Monospace));
            if field.lost_focus() && ui.input(|input| input.key_pressed(Key::Enter)) {
                let found = find(&self.place, &sheet.whole.shape());
                self.error = found.as_ref().err().map(|error| format!("Go to: {error:#}"));
                if let Ok(position) = found {
                    if look.shape != sheet.whole.shape() || !look.slice.is_empty() {
                        look.set_slice("", &sheet.whole.shape(), sheet.whole.dtype());
                    }
                    look.go_to(position);
                }
                return ui.close();
            }
            if !ui.is_sizing_pass() && ui.memory(|memory| memory.focused().is_none()) {
                field.request_focus();
            }
            let Some(statistics) = sheet.shown(look).statistics else { return };
            let names = if look.mode == Mode::Strings { ["Shortest", "Longest"] } else { ["Minimum", "Maximum"] };
            let targets = [
                (names[0], statistics.min.as_ref().map(|min| min.index)),
                (names[1], statistics.max.as_ref().map(|max| max.index)),
                ("First NaN", statistics.first_nan),
                ("First infinity", statistics.first_infinity),
            ];
            for (name, target) in targets {
                if let (true, Some(position)) = (ui.add_enabled(target.is_some(), Button::new(name)).clicked(), target)
                {
                    look.go_to(position);
                    ui.close();
                }
            }
        });
    }

    fn show_extras(&mut self, ui: &mut Ui, sheet: &mut Sheet, look: &mut Look) {
        if look.mode == Mode::Strings {
            sheet.show_search(ui, look);
        } else if look.is_picture() {
            let hint =
                "Spread the colours over three deviations around the mean, so that outliers do not hide the rest";
            toggle(ui, &mut look.clips_outliers, "Clip", hint);
            let fit = ui.add_enabled_ui(look.camera.zoom > 1.0, |ui| {
                widgets::icon_button(ui, Icon::Fit, "Show the whole picture")
            });
            if fit.inner.clicked() {
                look.camera = Camera::WHOLE;
            }
        } else if look.mode == Mode::Top {
            if ui.button("Labels…").on_hover_text("A text file with the name of one class on each line").clicked() {
                self.labels_dialog = Some(FileDialog::open(ui, "Open labels"));
            }
            let classes = look
                .columns
                .and_then(|axis| sheet.shown(look).view.axes()[axis].source)
                .map(|axis| sheet.whole.shape()[axis]);
            if let Some((labels, classes)) =
                sheet.labels.as_ref().zip(classes).filter(|(labels, classes)| labels.len() != *classes)
            {
                widgets::badge(ui, &format!("{} labels for {classes} values", labels.len()), palette(ui).warning);
            }
        }
    }

    fn read_labels(&mut self, ui: &Ui, sheet: &mut Sheet) {
        if let Some(path) = FileDialog::take_chosen(&mut self.labels_dialog, ui) {
            self.reading_labels = Some(Task::spawn(ui, move |_| {
                let bytes = tensorscope_engine::feeds::read_bytes(&path).with_context(|| path.display().to_string())?;
                // At worst, every byte ends a line.
                alloc::check(bytes.len(), size_of::<String>()).context("the file is too large for a list of labels")?;
                Ok(parse_labels(&bytes))
            }));
        }
        match Task::take_finished(&mut self.reading_labels) {
            Some(Ok(labels)) => (sheet.labels, self.error) = (Some(labels), None),
            Some(Err(error)) => self.error = Some(format!("{error:#}")),
            None => {}
        }
    }
}

/// The row-major index that `place` names: one coordinate for each axis, or the flat index itself.
fn find(place: &str, shape: &[usize]) -> Result<usize> {
    let flat = [shape.iter().product()];
    let shape = if place.contains(',') { shape } else { &flat };
    let coordinate = |index: Index| match index {
        Index::At(at) => Ok(at),
        _ => bail!("give one number for each of the {} axes", shape.len()),
    };
    Ok(ravel(&slice::parse(place, shape)?.into_iter().map(coordinate).collect::<Result<Vec<_>>>()?, shape))
}

fn show_values(ui: &mut Ui, sheet: &Sheet, look: &mut Look) {
    let shown = sheet.shown(look);
    let choices: &[_] = match (shown.real.is_some(), look.mode == Mode::Table) {
        (true, true) => &[(Values::Real, "Real"), (Values::Stored, "Stored"), (Values::Both, "Both")],
        (true, false) => &[(Values::Real, "Real"), (Values::Stored, "Stored")],
        (false, true) if shown.stored.dtype().is_float() => &[(Values::Real, "Values"), (Values::Bits, "Bits")],
        (false, _) => return,
    };
    let mut values = if choices.iter().any(|choice| choice.0 == look.values) { look.values } else { Values::Real };
    if widgets::segmented(ui, &mut values, choices) {
        look.values = values;
    }
}

/// For each axis with several indices: its role, or a slider if only one index of it is in view.
fn show_axes(ui: &mut Ui, sheet: &Sheet, look: &mut Look) {
    let axes: Vec<usize> = look.long_axes().collect();
    if axes.len() < 2 || look.mode == Mode::Strings {
        return;
    }
    let is_flat = matches!(look.mode, Mode::Line | Mode::Top);
    ui.separator();
    ui.spacing_mut().item_spacing.x = space::S;
    for axis in axes {
        let described = sheet.shown(look).view.axes()[axis];
        let role = match look.mode {
            _ if look.columns == Some(axis) => Some(if is_flat { "along" } else { "columns" }),
            _ if is_flat => None,
            _ if look.rows == Some(axis) => Some("rows"),
            Mode::Image if look.colour_axis() == Some(axis) => Some("RGB"),
            Mode::Image | Mode::Channels => Some("tiles"),
            _ => None,
        };
        let number = described.source.unwrap_or(axis);
        let name = role.map_or(format!("axis {number}"), |role| format!("{number}: {role}"));
        let menu = ui.menu_button(name, |ui| {
            if !is_flat && ui.button("Down the rows").clicked() {
                look.assign(axis, true);
            }
            if ui.button(if is_flat { "Along this axis" } else { "Across the columns" }).clicked() {
                look.assign(axis, false);
            }
        });
        menu.response.on_hover_text(format!("Axis {number} has {} indices", described.len));
        if role.is_none() {
            let last = described.len - 1;
            ui.spacing_mut().slider_width = 90.0;
            ui.add(
                Slider::new(&mut look.cursor[axis], 0..=last)
                    .show_value(false)
                    .handle_shape(HandleShape::Rect { aspect_ratio: 0.4 }),
            );
            let (first, step) =
                (described.coordinate(0) as f64, described.coordinate(1) as f64 - described.coordinate(0) as f64);
            let field = DragValue::new(&mut look.cursor[axis]).range(0..=last).speed(0.1);
            let field = field.custom_formatter(|at, _| described.coordinate(at as usize).to_string());
            ui.add(field.custom_parser(|typed| Some((typed.trim().parse::<f64>().ok()? - first) / step)));
            ui.add_space(space::S);
        }
    }
    if !look.modes(sheet.whole.dtype()).contains(&look.mode) {
        look.mode = Mode::Channels;
    }
}
