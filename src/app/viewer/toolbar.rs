//! The controls above a tensor: its axes, the slice, Go to, and the form of its values.

use anyhow::{Result, bail};
use eframe::egui::containers::menu::{MenuButton, MenuConfig};
use eframe::egui::style::HandleShape;
use eframe::egui::{Button, DragValue, Key, PopupCloseBehavior, ScrollArea, Slider, TextStyle, Ui};

use super::data::TensorData;
use super::layout::toggle;
use super::options::{Mode, PictureCamera, ValueForm, ViewOptions};
use crate::app::theme::{palette, space};
use crate::app::widgets::{self, Icon};
use tensorscope_core::tensor::Shape;
use tensorscope_core::tensor::slice::{self, Index};
use tensorscope_core::tensor::view::ravel;

#[derive(Default)]
pub struct Toolbar {
    slice: String,
    /// The options' slice when it was last seen, to tell when something else changes it.
    applied: String,
    place: String,
    pub wants_labels: bool,
    /// What was wrong with the last thing typed or chosen.
    pub error: Option<String>,
}

impl Toolbar {
    pub fn show(&mut self, ui: &mut Ui, data: &mut TensorData, options: &mut ViewOptions) {
        ScrollArea::horizontal().show(ui, |ui| {
            self.show_slice(ui, data, options);
            data.update(ui, options);
            if !options.shape.contains(&0) {
                let before = options.position();
                self.show_go_to(ui, data, options);
                if options.position() != before {
                    data.strings.clear_search();
                }
                data.update(ui, options);
                show_values(ui, data, options);
                self.show_extras(ui, data, options);
                show_axes(ui, data, options);
            }
        });
    }

    fn show_slice(&mut self, ui: &mut Ui, data: &TensorData, options: &mut ViewOptions) {
        if self.applied != options.slice {
            self.slice = options.slice.clone();
            self.applied = options.slice.clone();
        }
        let field =
            widgets::text_field(&mut self.slice, "Slice: 0, 2:8").font(TextStyle::Monospace).desired_width(110.0);
        let field = ui.add(field).on_hover_text("A NumPy index, such as  0, ::2, ..., -1");
        if field.changed() {
            let sliced = data.whole.sliced(&self.slice);
            self.error = sliced.as_ref().err().map(|error| format!("Slice: {error:#}"));
            if let Ok(view) = sliced {
                options.set_slice(&self.slice, &view.shape(), view.dtype());
                self.applied = options.slice.clone();
            }
        }
        if !options.slice.trim().is_empty() {
            let shape =
                if options.shape.is_empty() { "scalar".into() } else { Shape::fixed(&options.shape).to_string() };
            ui.label(widgets::muted(ui, shape));
        }
    }

    fn show_go_to(&mut self, ui: &mut Ui, data: &TensorData, options: &mut ViewOptions) {
        let stays_open = MenuConfig::new().close_behavior(PopupCloseBehavior::CloseOnClickOutside);
        MenuButton::new("Go to").config(stays_open).ui(ui, |ui| {
            ui.set_width(190.0);
            let field = ui.add(widgets::text_field(&mut self.place, "Index: 3, 7 or flat").font(TextStyle::Monospace));
            if field.lost_focus() && ui.input(|input| input.key_pressed(Key::Enter)) {
                let found = find(&self.place, &data.whole.shape());
                self.error = found.as_ref().err().map(|error| format!("Go to: {error:#}"));
                if let Ok(position) = found {
                    if options.shape != data.whole.shape() || !options.slice.is_empty() {
                        options.set_slice("", &data.whole.shape(), data.whole.dtype());
                    }
                    options.go_to(position);
                }
                return ui.close();
            }
            if !ui.is_sizing_pass() && ui.memory(|memory| memory.focused().is_none()) {
                field.request_focus();
            }
            let Some(statistics) = data.shown(options).statistics else { return };
            let names = if options.mode == Mode::Strings { ["Shortest", "Longest"] } else { ["Minimum", "Maximum"] };
            let targets = [
                (names[0], statistics.min.as_ref().map(|min| min.index)),
                (names[1], statistics.max.as_ref().map(|max| max.index)),
                ("First NaN", statistics.first_nan),
                ("First infinity", statistics.first_infinity),
            ];
            for (name, target) in targets {
                if ui.add_enabled(target.is_some(), Button::new(name)).clicked()
                    && let Some(position) = target
                {
                    options.go_to(position);
                    ui.close();
                }
            }
        });
    }

    fn show_extras(&mut self, ui: &mut Ui, data: &mut TensorData, options: &mut ViewOptions) {
        if options.mode == Mode::Strings {
            data.show_search(ui, options);
        } else if options.is_picture() {
            let hint =
                "Spread the colours over three deviations around the mean, so that outliers do not hide the rest";
            toggle(ui, &mut options.clips_outliers, "Clip", hint);
            let fit = ui.add_enabled_ui(options.camera.zoom > 1.0, |ui| {
                widgets::icon_button(ui, Icon::Fit, "Show the whole picture")
            });
            if fit.inner.clicked() {
                options.camera = PictureCamera::WHOLE;
            }
        } else if options.mode == Mode::Top {
            if ui.button("Labels…").on_hover_text("A text file with the name of one class on each line").clicked() {
                self.wants_labels = true;
            }
            let classes = options
                .columns
                .and_then(|axis| data.shown(options).view.axes()[axis].source)
                .map(|axis| data.whole.shape()[axis]);
            if let Some((labels, classes)) =
                data.labels.as_ref().zip(classes).filter(|(labels, classes)| labels.len() != *classes)
            {
                widgets::badge(ui, &format!("{} labels for {classes} values", labels.len()), palette(ui).warning);
            }
        }
    }
}

/// The row-major index that `place` names: one coordinate for each axis, or the flat index itself.
fn find(place: &str, shape: &[usize]) -> Result<usize> {
    let flat = [shape.iter().product()];
    let shape = if place.contains(',') { shape } else { &flat };
    let mut coordinates = Vec::new();
    for index in slice::parse(place, shape)? {
        let Index::At(at) = index else { bail!("give one number for each of the {} axes", shape.len()) };
        coordinates.push(at);
    }
    Ok(ravel(&coordinates, shape))
}

fn show_values(ui: &mut Ui, data: &TensorData, options: &mut ViewOptions) {
    let shown = data.shown(options);
    let choices: &[_] = match (shown.real.is_some(), options.mode == Mode::Table) {
        (true, true) => &[(ValueForm::Real, "Real"), (ValueForm::Stored, "Stored"), (ValueForm::Both, "Both")],
        (true, false) => &[(ValueForm::Real, "Real"), (ValueForm::Stored, "Stored")],
        (false, true) if shown.stored.dtype().is_float() => &[(ValueForm::Real, "Values"), (ValueForm::Bits, "Bits")],
        (false, _) => return,
    };
    let mut values =
        if choices.iter().any(|choice| choice.0 == options.values) { options.values } else { ValueForm::Real };
    if widgets::segmented(ui, &mut values, choices) {
        options.values = values;
    }
}

/// None for an axis of which only one index is in view.
fn role_of(axis: usize, options: &ViewOptions, is_flat: bool) -> Option<&'static str> {
    if options.columns == Some(axis) {
        return Some(if is_flat { "along" } else { "columns" });
    }
    if options.rows == Some(axis) && !is_flat {
        return Some("rows");
    }
    match options.mode {
        Mode::Image if options.colour_axis() == Some(axis) => Some("RGB"),
        Mode::Image | Mode::Channels => Some("tiles"),
        Mode::Table | Mode::HeatMap | Mode::Line | Mode::Top | Mode::Strings => None,
    }
}

/// For each axis with several indices: its role, or a slider if only one index of it is in view.
fn show_axes(ui: &mut Ui, data: &TensorData, options: &mut ViewOptions) {
    let axes: Vec<usize> = options.long_axes().collect();
    if axes.len() < 2 || options.mode == Mode::Strings {
        return;
    }
    let is_flat = matches!(options.mode, Mode::Line | Mode::Top);
    ui.separator();
    ui.spacing_mut().item_spacing.x = space::S;
    for axis in axes {
        let described = data.shown(options).view.axes()[axis];
        let role = role_of(axis, options, is_flat);
        let number = described.source.unwrap_or(axis);
        let name = role.map_or(format!("axis {number}"), |role| format!("{number}: {role}"));
        let menu = ui.menu_button(name, |ui| {
            if !is_flat && ui.button("Down the rows").clicked() {
                options.assign(axis, true);
            }
            if ui.button(if is_flat { "Along this axis" } else { "Across the columns" }).clicked() {
                options.assign(axis, false);
            }
        });
        menu.response.on_hover_text(format!("Axis {number} has {} indices", described.len));
        if role.is_none() {
            let last = described.len - 1;
            ui.spacing_mut().slider_width = 90.0;
            ui.add(
                Slider::new(&mut options.cursor[axis], 0..=last)
                    .show_value(false)
                    .handle_shape(HandleShape::Rect { aspect_ratio: 0.4 }),
            );
            let first = described.coordinate(0) as f64;
            let step = described.coordinate(1) as f64 - described.coordinate(0) as f64;
            let field = DragValue::new(&mut options.cursor[axis]).range(0..=last).speed(0.1);
            let field = field.custom_formatter(|at, _| described.coordinate(at as usize).to_string());
            ui.add(field.custom_parser(|typed| Some((typed.trim().parse::<f64>().ok()? - first) / step)));
            ui.add_space(space::S);
        }
    }
    if !options.modes(data.whole.dtype()).contains(&options.mode) {
        options.mode = Mode::Channels;
    }
}
