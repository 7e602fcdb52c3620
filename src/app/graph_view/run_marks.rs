//! The marks of a run over the graph. Each has a word or a shape as well as a colour.

use eframe::egui::Shape;

use super::camera_goal::rect_of;
use super::interface::{Overlay, Target};
use super::surface::Drawing;
use crate::layout::paint::{self, Align, Pen, Surface};
use crate::layout::{Color, Part, Rect, point};

/// How far a `fetch` tag moves aside for a `feed` tag.
const TAG_WIDTH: f64 = 38.0;

fn visible_rect(drawing: &Drawing<'_>, target: Target) -> Option<Rect> {
    rect_of(drawing.scene, target).filter(|rect| rect.intersects(drawing.visible))
}

/// The paused node and the failing one, if they are on screen.
fn stops(drawing: &Drawing<'_>, overlay: &Overlay) -> impl Iterator<Item = (Rect, Color, &'static str)> {
    let stops = [(overlay.current, drawing.palette.hit, "paused"), (overlay.failing, drawing.palette.alarm, "fault")];
    stops.into_iter().filter_map(|(node, color, word)| Some((visible_rect(drawing, Target::Node(node?))?, color, word)))
}

/// Around the paused node, the failing one and a selected frame. They go under the boxes and their badges.
pub fn rings(drawing: &Drawing<'_>, overlay: &Overlay, selected: Option<Part>) -> Vec<Shape> {
    drawing.shapes(false, |shapes| {
        if let Some(Part::Group(group)) = selected
            && let Some(frame) = drawing.scene.frame_of(group)
        {
            let pen = Pen::solid(drawing.palette.selection, 2.0);
            shapes.outline(frame.rect.grown(1.0), paint::FRAME_RADIUS + 1.0, pen);
        }
        for (rect, color, _) in stops(drawing, overlay) {
            shapes.outline(rect.grown(6.5 / drawing.transform.zoom.min(1.0)), 11.0, Pen::solid(color, 2.5));
        }
    })
}

/// The words for those rings, for feeds, fetches and changes, and the dots of breakpoints.
pub fn tags(drawing: &Drawing<'_>, overlay: &Overlay) -> Vec<Shape> {
    let palette = &drawing.palette;
    // A breakpoint keeps its size on screen, so that it can be found from afar.
    let scale = 1.0 / drawing.transform.zoom.min(1.0);
    drawing.shapes(false, |shapes| {
        for (rect, color, word) in stops(drawing, overlay) {
            // Left of the edge that comes in, where no badge is, and above the dot of a breakpoint.
            shapes.tag(point(rect.center().x - 9.0, rect.min.y - 15.0), Align::Right, color, word);
        }
        for rect in overlay.feeds.iter().filter_map(|&value| visible_rect(drawing, Target::Value(value))) {
            shapes.tag(point(rect.center().x - 7.0, rect.max.y + 7.0), Align::Right, palette.producer, "feed");
        }
        for &value in &overlay.fetches {
            if let Some(rect) = visible_rect(drawing, Target::Value(value)) {
                let aside = if overlay.feeds.contains(&value) { TAG_WIDTH } else { 0.0 };
                let at = point(rect.center().x - 7.0 - aside, rect.max.y + 7.0);
                shapes.tag(at, Align::Right, palette.consumer, "fetch");
            }
        }
        for rect in overlay.changed.iter().filter_map(|&target| visible_rect(drawing, target)) {
            shapes.tag(point(rect.max.x + 4.0, rect.min.y + 12.0), Align::Left, palette.hit, "changed");
        }
        for rect in overlay.breakpoints.iter().filter_map(|&node| visible_rect(drawing, Target::Node(node))) {
            let dot = Rect { min: rect.min, max: rect.min }.grown(5.0 * scale);
            shapes.fill(dot.grown(1.5), [7.0 * scale; 2], palette.background);
            shapes.fill(dot, [5.0 * scale; 2], palette.alarm);
        }
    })
}
