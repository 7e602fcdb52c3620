//! The Run pane's choices about how a model is run and coloured.

use eframe::egui::Ui;

use crate::app::action::Action;
use crate::app::command::Command;
use crate::app::debugger::{Colouring, RunOptions, SetupEdit};
use crate::app::document::Document;
use crate::app::widgets::{self, Icon, counted};
use tensorscope_engine::runtime::KernelSet;

const COLOURINGS: [(Option<Colouring>, &str); 5] = [
    (None, "Colour by operator"),
    (Some(Colouring::Time), "Colour by time"),
    (Some(Colouring::Range), "Colour by range"),
    (Some(Colouring::Zeros), "Colour by zeros"),
    (Some(Colouring::Saturation), "Colour by saturation"),
];

const BUDGETS: [(usize, &str); 4] = [(0, "None"), (1 << 28, "256 MiB"), (1 << 30, "1 GiB"), (usize::MAX, "All")];

const GIB: usize = 1 << 30;
const MEMORY_LIMITS: [(usize, &str); 4] =
    [(GIB, "1 GiB"), (4 * GIB, "4 GiB"), (16 * GIB, "16 GiB"), (64 * GIB, "64 GiB")];
const KERNEL_SETS: [(KernelSet, &str); 2] = [(KernelSet::Default, "Default"), (KernelSet::Reference, "Reference")];

pub fn show(ui: &mut Ui, document: &Document, actions: &mut Vec<Action>) {
    let debugger = &document.debugger;
    let mut options = debugger.options;
    let roomy = ui.available_width() > 900.0;
    widgets::options_button(ui, "Options", &mut |ui| show_popup(ui, &mut options, document.has_tflite_operators));
    widgets::choice(ui, "colouring", &mut options.colouring, &COLOURINGS);
    if roomy {
        widgets::checkbox(ui, &mut options.stop_at_nan, "Stop at NaN");
    }
    if debugger.state_count() > 0 {
        let tip = format!("{}, such as variables and tables", counted(debugger.state_count(), "stateful object"));
        if options.keep_state && widgets::button(ui, Icon::Reset, "Reset state").on_hover_text(&tip).clicked() {
            actions.push(Action::Command(Command::ResetState));
        }
        widgets::checkbox(ui, &mut options.keep_state, "Keep state").on_hover_text(tip);
    }
    if options != debugger.options {
        actions.push(Action::Edit(SetupEdit::Options(options)));
    }
}

fn show_popup(ui: &mut Ui, options: &mut RunOptions, is_tflite: bool) {
    widgets::checkbox(ui, &mut options.stop_at_nan, Command::ToggleStopAtNan.label());
    widgets::checkbox(ui, &mut options.keep_state, Command::ToggleKeepState.label());
    ui.separator();
    if is_tflite {
        ui.label(widgets::muted(ui, "LiteRT's kernels; microcontrollers use the reference ones"));
        widgets::segmented(ui, &mut options.kernels, &KERNEL_SETS);
    }
    ui.label(widgets::muted(ui, "Floats; a phone's GPU computes in f16"));
    widgets::segmented(ui, &mut options.in_half, &[(false, "As in the file"), (true, "f16")]);
    ui.label(widgets::muted(ui, "Memory that a run may take"));
    widgets::segmented(ui, &mut options.memory_limit, &MEMORY_LIMITS);
    ui.label(widgets::muted(ui, "Values to keep; the rest are recomputed when shown"));
    widgets::segmented(ui, &mut options.budget_bytes, &BUDGETS);
}
