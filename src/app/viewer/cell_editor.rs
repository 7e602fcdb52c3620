//! The field in which the element under the cursor gets another value.

use anyhow::{Result, ensure};
use eframe::egui::{Key, TextStyle, Ui};

use super::options::{ValueForm, ViewOptions};
use super::shown::ShownTensor;
use crate::app::widgets::{self, Icon};
use tensorscope_core::tensor::{DType, Quantization, Shape, Tensor, ValueType};
use tensorscope_engine::feeds;

/// A longer string is not something to retype.
const LONGEST_STRING: usize = 4000;

#[derive(Default)]
pub struct CellEditor {
    /// The position in view that is being changed, and the text so far.
    open: Option<(usize, String)>,
    wants_focus: bool,
}

impl CellEditor {
    /// Draws from the right. Once the user has entered something, gives its position in the whole tensor and the scalar.
    pub fn show(&mut self, ui: &mut Ui, shown: &ShownTensor, options: &ViewOptions) -> Option<Result<(usize, Tensor)>> {
        let position = options.position();
        let field_id = ui.id().with("new value");
        self.open.take_if(|(edited, _)| *edited != position);
        let Some((_, text)) = &mut self.open else {
            let button = widgets::button(ui, Icon::Edit, "Change");
            if button.on_hover_text("Give this element another value for the next run").clicked() {
                let view = if types_real_values(options) { shown.view } else { shown.stored };
                self.open = Some((position, view.text(position, LONGEST_STRING)));
                self.wants_focus = true;
            }
            return None;
        };
        if std::mem::take(&mut self.wants_focus) {
            widgets::focus_with_all_selected(ui, field_id, text);
        }
        let field = widgets::text_field(text, "New value").id(field_id).font(TextStyle::Monospace);
        if !ui.add(field.desired_width(200.0)).lost_focus() {
            return None;
        }
        let (_, text) = self.open.take()?;
        let is_entered = ui.input(|input| input.key_pressed(Key::Enter));
        is_entered.then(|| Ok((shown.stored.source_index(position), parse(&text, shown, options)?)))
    }
}

fn types_real_values(options: &ViewOptions) -> bool {
    options.values == ValueForm::Real
}

fn parse(text: &str, shown: &ShownTensor, options: &ViewOptions) -> Result<Tensor> {
    let dtype = shown.stored.dtype();
    let scalar = |dtype: DType| ValueType::tensor(dtype, Shape::fixed(&[]));
    let element = match shown.real.and_then(|real| real.parameters_at(options.position())) {
        Some((scale, zero_point)) if types_real_values(options) => {
            let real = feeds::from_literal(text, &scalar(DType::F32))?;
            Quantization::per_tensor(scale, zero_point).quantize(&real, dtype)?
        }
        _ => feeds::from_literal(text, &scalar(dtype))?,
    };
    ensure!(element.len() == 1, "write one value, not {}", element.len());
    Ok(element)
}
