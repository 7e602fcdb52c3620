//! The controls that say where one feed comes from.

use eframe::egui::{DragValue, ScrollArea, TextEdit, TextStyle, Ui};

use crate::app::debugger::{FeedKind, FeedSource, is_picture};
use crate::app::theme::space;
use crate::app::widgets::{self, Icon};
use tensorscope_core::tensor::{DType, ValueType};
use tensorscope_engine::feeds::{Layout, Normalization, Resize};

const TALLEST_TEXT: f32 = 90.0;

const NORMALIZATIONS: [(Normalization, &str); 6] = [
    (Normalization::Automatic, "Range by type"),
    (Normalization::Range(0.0, 1.0), "0 to 1"),
    (Normalization::Range(-1.0, 1.0), "−1 to 1"),
    (Normalization::Range(0.0, 255.0), "0 to 255"),
    (Normalization::ImageNet, "ImageNet"),
    (Normalization::Caffe, "Caffe"),
];

pub const GENERATED_KINDS: [(FeedKind, &str); 3] =
    [(FeedKind::Random, "Random"), (FeedKind::Zeros, "Zeros"), (FeedKind::Ones, "Ones")];

/// Says whether the user asked to choose a file. `declared` is what the model's metadata asks of a picture.
pub fn show(ui: &mut Ui, source: &mut FeedSource, ty: &ValueType, declared: Option<Normalization>) -> bool {
    let mut choose_file = false;
    ui.spacing_mut().item_spacing.x = space::S;
    ui.horizontal_wrapped(|ui| {
        show_kind(ui, source);
        match source.kind {
            FeedKind::Random => {
                ui.add(DragValue::new(&mut source.seed).prefix("seed ").speed(0.1));
                if ty.dtype != Some(DType::String) {
                    let range = ui.add(widgets::text_field(&mut source.range, "low..high").desired_width(76.0));
                    range.on_hover_text("The range of the values, such as 0..255. Empty suits the type.");
                }
            }
            FeedKind::File => {
                let name = source.path.file_name().map_or("Choose…".into(), |name| name.to_string_lossy());
                let button = widgets::button(ui, Icon::Folder, &widgets::shortened(&name, 22));
                choose_file = button.on_hover_text("A .npy, .npz or .json file, a PNG or JPEG, or text").clicked();
            }
            FeedKind::Zeros | FeedKind::Ones | FeedKind::Typed | FeedKind::Given => {}
        }
        if ty.shape.to_fixed().is_none() && !matches!(source.kind, FeedKind::Typed | FeedKind::Given) {
            let hint = format!("shape {}", ty.shape).replace('?', "1").replace('*', "");
            let shape = ui.add(widgets::text_field(&mut source.shape, &hint).desired_width(160.0));
            shape.on_hover_text("The shape to feed, such as 2x128");
        }
    });
    match source.kind {
        FeedKind::Typed => show_text(ui, source, ty),
        FeedKind::File if is_picture(&source.path) => show_picture_options(ui, source, declared),
        _ => {}
    }
    choose_file
}

fn show_kind(ui: &mut Ui, source: &mut FeedSource) {
    let mut kinds = GENERATED_KINDS.to_vec();
    kinds.extend([(FeedKind::Typed, "Typed"), (FeedKind::File, "File or image")]);
    kinds.extend(source.given.as_ref().map(|given| (FeedKind::Given, given.origin.as_str())));
    widgets::choice(ui, "kind", &mut source.kind, &kinds);
}

fn show_text(ui: &mut Ui, source: &mut FeedSource, ty: &ValueType) {
    let hint = match ty.dtype {
        Some(DType::String) => "Text, [\"a\", \"b\"], or a tf.Example: features { … }",
        _ => "[[1, 2], [3, 4]], or one value for all",
    };
    let field = TextEdit::multiline(&mut source.text).font(TextStyle::Monospace).hint_text(hint);
    let area = ScrollArea::vertical().id_salt("text").max_height(TALLEST_TEXT);
    area.show(ui, |ui| ui.add(field.desired_rows(2).desired_width(f32::INFINITY)));
}

fn show_picture_options(ui: &mut Ui, source: &mut FeedSource, declared: Option<Normalization>) {
    let mut normalizations = Vec::from_iter(declared.map(|declared| (declared, "As in the metadata")));
    normalizations.extend(NORMALIZATIONS);
    let layouts =
        [(None, "Layout by shape"), (Some(Layout::ChannelsLast), "NHWC"), (Some(Layout::ChannelsFirst), "NCHW")];
    let options = &mut source.picture;
    ui.horizontal(|ui| {
        widgets::choice(ui, "normalization", &mut options.normalization, &normalizations);
        widgets::choice(ui, "layout", &mut options.layout, &layouts);
    });
    ui.horizontal(|ui| {
        widgets::segmented(ui, &mut options.resize, &[(Resize::Stretch, "Stretch"), (Resize::Crop, "Crop")]);
        widgets::segmented(ui, &mut options.bgr, &[(false, "RGB"), (true, "BGR")]);
    });
}
