//! The marks of a run over the graph. Each has a word or a shape as well as a colour.

use eframe::egui::Shape;

use super::surface::Picture;
use super::{GraphView, Overlay, Target};
use crate::layout::paint::{self, Align, Pen, Surface};
use crate::layout::{Color, Part, Rect, point};

/// How far a `fetch` tag moves aside for a `feed` tag.
const TAG_WIDTH: f64 = 38.0;

impl GraphView {
    fn visible_rect(&self, picture: &Picture<'_>, target: Target) -> Option<Rect> {
        picture.scene.rect_of(self.part_showing(target)?).filter(|rect| rect.intersects(picture.visible))
    }

    fn stops(&self, picture: &Picture<'_>, overlay: &Overlay) -> impl Iterator<Item = (Rect, Color, &'static str)> {
        let stops =
            [(overlay.current, picture.palette.hit, "paused"), (overlay.failing, picture.palette.alarm, "fault")];
        stops
            .into_iter()
            .filter_map(|(node, color, word)| Some((self.visible_rect(picture, Target::Node(node?))?, color, word)))
    }

    /// Around the paused node, the failing one and a selected frame. They go under the boxes and their badges.
    pub(super) fn rings(&self, picture: &Picture<'_>, overlay: &Overlay) -> Vec<Shape> {
        picture.shapes(false, |shapes| {
            if let Some(Part::Group(group)) = self.focus
                && let Some(frame) = picture.scene.frame_of(group)
            {
                shapes.outline(
                    frame.rect.grown(1.0),
                    paint::FRAME_RADIUS + 1.0,
                    Pen::solid(picture.palette.selection, 2.0),
                );
            }
            for (rect, color, _) in self.stops(picture, overlay) {
                shapes.outline(rect.grown(6.5 / picture.lens.zoom.min(1.0)), 11.0, Pen::solid(color, 2.5));
            }
        })
    }

    /// The words for those rings, for feeds and for fetches, and the dots of breakpoints.
    pub(super) fn tags(&self, picture: &Picture<'_>, overlay: &Overlay) -> Vec<Shape> {
        let (palette, scale) = (&picture.palette, 1.0 / picture.lens.zoom.min(1.0));
        let feeds = overlay.feeds.iter().map(|&value| (value, palette.producer, "feed", false));
        let fetches =
            overlay.fetches.iter().map(|&value| (value, palette.consumer, "fetch", overlay.feeds.contains(&value)));
        picture.shapes(false, |shapes| {
            for (rect, color, word) in self.stops(picture, overlay) {
                shapes.tag(point(rect.center().x - 9.0, rect.min.y - 9.0), Align::Right, color, word);
            }
            for (value, color, word, moves_aside) in feeds.chain(fetches) {
                if let Some(rect) = self.visible_rect(picture, Target::Value(value)) {
                    let x = rect.center().x - 7.0 - if moves_aside { TAG_WIDTH } else { 0.0 };
                    shapes.tag(point(x, rect.max.y + 7.0), Align::Right, color, word);
                }
            }
            for rect in overlay.breakpoints.iter().filter_map(|&node| self.visible_rect(picture, Target::Node(node))) {
                let dot = Rect { min: rect.min, max: rect.min }.grown(5.0 * scale);
                shapes.fill(dot.grown(1.5), [7.0 * scale; 2], palette.background);
                shapes.fill(dot, [5.0 * scale; 2], palette.alarm);
            }
        })
    }
}
