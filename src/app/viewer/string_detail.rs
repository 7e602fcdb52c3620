//! One string in full: as text, as bytes, as the features of a tf.Example, or as the picture that it encodes.

use anyhow::Result;
use bytes::Bytes;
use eframe::egui::{
    Align2, ColorImage, Context, Grid as Columns, Image, Label, RichText, ScrollArea, TextureHandle, TextureOptions,
    Ui, vec2,
};

use super::derived::Derived;
use super::layout::{LINE, area, character_width, paint_mono, row, take_top};
use crate::app::grid::Grid;
use crate::app::theme::{RADIUS, ROW_HEIGHT, palette, space};
use crate::app::widgets::{self, Icon, Tone};
use tensorscope_core::model::Name;
use tensorscope_core::protobuf::example;
use tensorscope_core::tensor::{DType, Tensor, text};
use tensorscope_engine::feeds;

/// Laying out more text than this would stall a frame. The hex view has no such limit.
const LONGEST_TEXT: usize = 20_000;
const MOST_FEATURES: usize = 300;
const LARGEST_PICTURE: u32 = 2048;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
enum Form {
    Example,
    Picture,
    Text,
    Hex,
}

/// What a string turns out to hold.
enum StringContent {
    Plain,
    /// Each feature's name, type and values.
    Example(Vec<[String; 3]>),
    Picture {
        texture: TextureHandle,
        size: [u32; 2],
    },
}

fn recognize(string: Bytes, ctx: &Context) -> Result<StringContent> {
    if feeds::is_image(&string) {
        let picture = feeds::decode_image(&string)?;
        let size = [picture.width(), picture.height()];
        let is_large = size[0].max(size[1]) > LARGEST_PICTURE;
        let pixels = if is_large { picture.thumbnail(LARGEST_PICTURE, LARGEST_PICTURE) } else { picture }.into_rgba8();
        let image = ColorImage::from_rgba_unmultiplied([pixels.width() as usize, pixels.height() as usize], &pixels);
        return Ok(StringContent::Picture { texture: ctx.load_texture("string", image, TextureOptions::LINEAR), size });
    }
    let features = example::decode(string).unwrap_or_default();
    let describe = |(name, values): &(Name, Tensor)| {
        let kind = match values.dtype() {
            DType::String => "bytes",
            DType::I64 => "int64",
            _ => "float",
        };
        [text::escape_controls(name).into_owned(), format!("{kind}[{}]", values.len()), text::preview(values, 400)]
    };
    Ok(if features.is_empty() {
        StringContent::Plain
    } else {
        StringContent::Example(features.iter().map(describe).collect())
    })
}

#[derive(Default)]
pub struct StringDetail {
    content: Derived<(u64, usize), StringContent>,
    /// What the user chose last; else the richest form is shown.
    chosen: Option<Form>,
    scroll: [f64; 2],
}

impl StringDetail {
    /// `identity` changes whenever `string` does.
    pub fn show(&mut self, ui: &mut Ui, identity: (u64, usize), string: &Bytes) {
        let cost = if feeds::is_image(string) { usize::MAX } else { string.len() };
        let content = self.content.update(ui, identity, cost, || {
            let string = string.clone();
            let ctx = ui.ctx().clone();
            Box::new(move |_| recognize(string, &ctx))
        });
        let mut forms = match content.as_deref() {
            Some(StringContent::Example(_)) => vec![(Form::Example, "tf.Example")],
            _ if feeds::is_image(string) => vec![(Form::Picture, "Picture")],
            _ => Vec::new(),
        };
        forms.extend([(Form::Text, "Text"), (Form::Hex, "Hex")]);
        let mut form = self.chosen.filter(|chosen| forms.iter().any(|(form, _)| form == chosen)).unwrap_or(forms[0].0);

        let mut rect = ui.max_rect();
        let mut bar = row(ui, "forms", take_top(&mut rect, ROW_HEIGHT));
        if widgets::segmented(&mut bar, &mut form, &forms) {
            self.chosen = Some(form);
        }
        if widgets::icon_button(&mut bar, Icon::Copy, "Copy this string").clicked() {
            ui.copy_text(copied(string, form));
        }
        let mut note = widgets::counted(string.len(), "byte");
        match content.as_deref() {
            Some(StringContent::Picture { size: [width, height], .. }) => {
                note += &format!(", {width} × {height} pixels")
            }
            Some(StringContent::Example(features)) => {
                note += &format!(", {}", widgets::counted(features.len(), "feature"))
            }
            _ if string.len() > LONGEST_TEXT || string.is_ascii() => {}
            _ => {
                note += &str::from_utf8(string)
                    .map_or(", not UTF-8".into(), |text| format!(", {} characters", text.chars().count()))
            }
        }
        bar.label(widgets::muted(ui, note));
        take_top(&mut rect, space::S);
        ui.painter().rect_filled(rect, RADIUS, palette(ui).sunken);
        let body = &mut area(ui, "body", rect.shrink(space::M));
        match (form, content.as_deref()) {
            (Form::Example, Some(StringContent::Example(features))) => show_features(body, features),
            (Form::Picture, Some(StringContent::Picture { texture, .. })) => {
                body.add(Image::new(texture).fit_to_exact_size(body.available_size()));
            }
            (Form::Hex, _) => self.show_hex(body, string),
            (Form::Text, _) => show_text(body, string),
            _ => {
                if let Some(error) = self.content.error() {
                    widgets::callout(body, Tone::Warning, &format!("The picture cannot be decoded: {error}"));
                }
            }
        }
    }

    fn show_hex(&mut self, ui: &mut Ui, bytes: &[u8]) {
        let colors = palette(ui);
        let rect = ui.max_rect();
        let character = character_width(ui);
        let digits = format!("{:x}", bytes.len()).len().max(4);
        let fits = |&count: &usize| (digits + 4 * count + 5) as f32 * character <= rect.width();
        let per_line = [32, 16, 8].into_iter().find(fits).unwrap_or(4);
        let mut grid =
            Grid::new(rect, vec2((rect.width() - space::L).max(1.0), LINE - 2.0), [1, bytes.len().div_ceil(per_line)]);
        let response = grid.interact(ui, ui.id().with("hex"), &mut self.scroll, None);
        grid.scroll_by_keys(ui, &response, &mut self.scroll, [1.0; 2]);
        for line in grid.visible(1) {
            let Some(part) = bytes.chunks(per_line).nth(line) else { break };
            let plain =
                part.iter().map(|&byte| if (b' '..=b'~').contains(&byte) { byte as char } else { '·' }).collect();
            let columns = [
                (0, format!("{:0digits$x}", line * per_line), colors.faint),
                (digits + 2, hex(part), colors.text),
                (digits + 3 + 3 * per_line, plain, colors.string),
            ];
            for (column, text, ink) in columns {
                let at = grid.cell_rect([0, line]).left_center() + vec2(column as f32 * character, 0.0);
                paint_mono(ui.painter(), at, Align2::LEFT_CENTER, text, ink);
            }
        }
        grid.paint_bars(ui);
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" ")
}

fn copied(string: &Bytes, form: Form) -> String {
    match form {
        Form::Hex => hex(string),
        Form::Example => example::to_text(string.clone()).unwrap_or_else(|_| text::quote(string)),
        _ => str::from_utf8(string).map_or_else(|_| text::quote(string), str::to_owned),
    }
}

/// Quoted and escaped as everywhere else, but with a new line after each `\n`.
fn show_text(ui: &mut Ui, string: &[u8]) {
    let quoted = text::quote_within(string, LONGEST_TEXT);
    let lines = quoted.split("\\\\").map(|part| part.replace("\\n", "\\n\n")).collect::<Vec<_>>().join("\\\\");
    ScrollArea::vertical().min_scrolled_height(0.0).auto_shrink(false).show(ui, |ui| {
        ui.add(
            Label::new(RichText::new(lines).monospace().size(14.0).color(palette(ui).string)).selectable(true).wrap(),
        );
    });
}

fn show_features(ui: &mut Ui, features: &[[String; 3]]) {
    let colors = palette(ui);
    ScrollArea::both().min_scrolled_height(0.0).auto_shrink(false).show(ui, |ui| {
        Columns::new("features").min_row_height(LINE - 2.0).spacing([space::L, space::XS]).show(ui, |ui| {
            for feature in features.iter().take(MOST_FEATURES) {
                let values = if feature[1].starts_with("bytes") { colors.string } else { colors.number };
                for (text, ink) in feature.iter().zip([colors.text, colors.faint, values]) {
                    ui.add(Label::new(RichText::new(text).monospace().color(ink)).selectable(true).extend());
                }
                ui.end_row();
            }
        });
        if features.len() > MOST_FEATURES {
            ui.label(widgets::muted(ui, format!("and {} more; Copy gives them all", features.len() - MOST_FEATURES)));
        }
    });
}
