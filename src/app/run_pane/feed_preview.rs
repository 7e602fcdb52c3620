//! What a feed will give the next run, and a thumbnail if that is a picture.

use anyhow::Result;
use eframe::egui::{Color32, ColorImage, Image, Label, RichText, TextureHandle, TextureOptions, Ui, Vec2};

use crate::app::debugger::{Feed, FeedKind, FeedSource};
use crate::app::document::Document;
use crate::app::task::Background;
use crate::app::theme::{RADIUS, palette};
use crate::app::{viewer, widgets};
use tensorscope_core::tensor::alloc::{self, OverLimit};
use tensorscope_core::tensor::{Constant, Tensor, ValueType};
use tensorscope_engine::feeds::Normalization;

/// A larger feed is built only for a run.
const MOST_BYTES: usize = 64 << 20;
/// In points. The texture has up to twice as many pixels.
const THUMBNAIL_SIDE: usize = 64;
const SMALLEST_PICTURE: usize = 8;

#[derive(Default)]
pub struct FeedPreview {
    source: Option<FeedSource>,
    built: Background<Built>,
    thumbnail: Option<TextureHandle>,
}

struct Built {
    constant: Constant,
    picture: Option<ColorImage>,
}

impl FeedPreview {
    /// Says whether it was clicked.
    pub fn show(&mut self, ui: &mut Ui, document: &Document, feed: &Feed) -> bool {
        let ty = &document.model[feed.value].ty;
        if self.source.as_ref() != Some(&feed.source) {
            let source = self.source.insert(feed.source.clone()).clone();
            let ty = ty.clone();
            self.built.start(ui, move |_| build(&source, &ty));
        }
        if self.built.poll(ui) {
            let picture = self.built.value().and_then(|built| built.picture.clone());
            self.thumbnail = picture.map(|picture| ui.load_texture("thumbnail", picture, TextureOptions::LINEAR));
        }
        if let Some(error) = self.built.error().filter(|error| !error.is::<OverLimit>()) {
            let text = RichText::new(widgets::shortened(&format!("{error:#}"), 300)).small();
            ui.add(Label::new(text.color(palette(ui).warning)).wrap());
        }
        let changed = document.debugger.changes().values.get(&feed.value).map(|changed| &changed.result);
        let Some(constant) = changed.or(self.built.value().map(|built| &built.constant)) else { return false };
        let row = ui.horizontal_top(|ui| {
            if let Some(texture) = &self.thumbnail {
                let image = Image::new(texture).fit_to_exact_size(Vec2::splat(THUMBNAIL_SIDE as f32));
                ui.add(image.corner_radius(RADIUS).alt_text("The picture as it is fed"));
            }
            viewer::preview(ui, constant, ty.quantization.as_ref()).clicked()
        });
        row.inner
    }
}

fn build(source: &FeedSource, ty: &ValueType) -> Result<Built> {
    let tensor = alloc::with_allowance(MOST_BYTES, || source.build(ty))?;
    let is_reversed = source.picture.bgr || source.picture.normalization == Normalization::Caffe;
    let may_be_picture = matches!(source.kind, FeedKind::File | FeedKind::Given);
    let picture = if may_be_picture { thumbnail(&tensor, is_reversed) } else { None };
    Ok(Built { constant: tensor.into(), picture })
}

/// The height, the width and the channels of a batch of pictures, each with the distance between its indices.
pub fn picture_axes(shape: &[usize]) -> Option<[(usize, usize); 3]> {
    let axes = match *shape {
        [_, height, width, channels @ (1 | 3 | 4)] => [(height, width * channels), (width, channels), (channels, 1)],
        [_, channels @ (1 | 3 | 4), height, width] => [(height, width), (width, 1), (channels, height * width)],
        _ => return None,
    };
    (axes[0].0.min(axes[1].0) >= SMALLEST_PICTURE).then_some(axes)
}

/// The first picture of a batch, with its least value as black and its greatest as white.
fn thumbnail(tensor: &Tensor, is_reversed: bool) -> Option<ColorImage> {
    let [(height, row_stride), (width, column_stride), (channels, channel_stride)] = picture_axes(tensor.shape())?;
    let values = tensor.values::<f32>().ok()?;
    let values = values.get(..height * width * channels)?;
    let least = values.iter().copied().fold(f32::INFINITY, f32::min);
    let greatest = values.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let order = match (channels, is_reversed) {
        (1, _) => [0, 0, 0],
        (_, false) => [0, 1, 2],
        (_, true) => [2, 1, 0],
    };
    let step = height.max(width).div_ceil(2 * THUMBNAIL_SIDE);
    let mut pixels = Vec::new();
    for row in (0..height).step_by(step) {
        for column in (0..width).step_by(step) {
            let [red, green, blue] = order.map(|channel| {
                let value = values[row * row_stride + column * column_stride + channel * channel_stride];
                (255.0 * (value - least) / (greatest - least)) as u8
            });
            pixels.push(Color32::from_rgb(red, green, blue));
        }
    }
    Some(ColorImage::new([width.div_ceil(step), height.div_ceil(step)], pixels))
}
