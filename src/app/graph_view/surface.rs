//! Turns the drawing's primitives into egui's shapes, at the camera's zoom.

use eframe::egui::{Align2, Color32, Context, CornerRadius, FontId, Pos2, Shape, Stroke, StrokeKind};

use super::camera::ScreenTransform;
use super::colors::{FADE, to_egui};
use super::marks::Marks;
use crate::app::theme;
use crate::layout::paint::{Align, Pen, Surface};
use crate::layout::{Color, Font, Palette, Point, Rect, Scene, point, smooth};

/// Text fades in between these heights, in points.
const TEXT_FADE: [f64; 2] = [3.4, 5.5];
/// Text is set in this many sizes for each doubling, so that zooming reuses glyphs.
const SIZES_PER_OCTAVE: f64 = 8.0;

/// All that one frame of the canvas is drawn from.
pub struct Drawing<'a> {
    pub ctx: &'a Context,
    pub scene: &'a Scene,
    pub marks: &'a Marks,
    pub palette: Palette,
    pub transform: ScreenTransform,
    /// The part of the scene that is on screen, with a margin.
    pub visible: Rect,
}

impl Drawing<'_> {
    pub fn shapes(&self, is_faded: bool, draw: impl FnOnce(&mut Shapes<'_>)) -> Vec<Shape> {
        let mut shapes = Shapes { drawing: self, is_faded, list: Vec::new() };
        draw(&mut shapes);
        shapes.list
    }

    /// The visible stretches of a route, on the screen. A lane can be longer than f32 can measure.
    pub fn stretches(&self, waypoints: &[Point]) -> Vec<Vec<Pos2>> {
        let mut stretches: Vec<Vec<Pos2>> = Vec::new();
        let mut is_joined = false;
        for pair in smooth(waypoints, self.scene.style.direction, self.transform.zoom).windows(2) {
            if !Rect::around(pair).intersects(self.visible) {
                is_joined = false;
                continue;
            }
            let is_level = pair[0].x == pair[1].x || pair[0].y == pair[1].y;
            let [from, to] = [pair[0], pair[1]]
                .map(|end| self.transform.pos(if is_level { self.visible.nearest(end) } else { end }));
            match stretches.last_mut().filter(|stretch| is_joined && stretch.last() == Some(&from)) {
                Some(stretch) if from != to => stretch.push(to),
                None if from != to => stretches.push(vec![from, to]),
                _ => {}
            }
            is_joined = true;
        }
        stretches
    }
}

pub struct Shapes<'a> {
    drawing: &'a Drawing<'a>,
    is_faded: bool,
    list: Vec<Shape>,
}

impl Shapes<'_> {
    fn color(&self, color: Color) -> Color32 {
        to_egui(if self.is_faded { color.mixed(self.drawing.palette.background, FADE) } else { color })
    }

    fn stroke(&self, pen: Pen) -> Stroke {
        Stroke::new((pen.width * self.drawing.transform.zoom.max(0.6)) as f32, self.color(pen.color))
    }

    fn radius(&self, radius: f64) -> u8 {
        (radius * self.drawing.transform.zoom).round() as u8
    }

    fn clipped(&self, rect: Rect) -> eframe::egui::Rect {
        let limit = self.drawing.visible.grown(50.0);
        self.drawing.transform.rect(Rect { min: limit.nearest(rect.min), max: limit.nearest(rect.max) })
    }

    fn line(&mut self, points: Vec<Pos2>, pen: Pen) {
        let stroke = self.stroke(pen);
        let scale = self.drawing.transform.zoom.max(0.8) as f32;
        if pen.dashed {
            Shape::dashed_line_many(&points, stroke, 4.0 * scale, 3.0 * scale, &mut self.list)
        } else {
            self.list.push(Shape::line(points, stroke))
        }
    }

    /// A word on a pill, of which `at` is the left or right end.
    pub fn tag(&mut self, at: Point, align: Align, color: Color, text: &str) {
        let size = point(Font::Badge.width(text) + 10.0, 15.0);
        let rect = Rect::new(at - point(if align == Align::Left { 0.0 } else { size.x }, size.y / 2.0), size);
        self.fill(rect, [size.y / 2.0; 2], color);
        self.text(rect.center(), Align::Center, Font::Badge, color.ink(), text);
    }
}

impl Surface for Shapes<'_> {
    fn fill(&mut self, rect: Rect, radii: [f64; 2], color: Color) {
        let [top, bottom] = radii.map(|radius| self.radius(radius));
        let corners = CornerRadius { nw: top, ne: top, sw: bottom, se: bottom };
        self.list.push(Shape::rect_filled(self.clipped(rect), corners, self.color(color)));
    }

    fn outline(&mut self, rect: Rect, radius: f64, pen: Pen) {
        if !pen.dashed {
            let shape =
                Shape::rect_stroke(self.clipped(rect), self.radius(radius), self.stroke(pen), StrokeKind::Inside);
            return self.list.push(shape);
        }
        let mut points = Vec::new();
        let corners = CornerRadius::same(self.radius(radius)).into();
        eframe::egui::epaint::tessellator::path::rounded_rectangle(&mut points, self.clipped(rect), corners);
        points.extend(points.first().copied());
        self.line(points, pen);
    }

    fn text(&mut self, at: Point, align: Align, font: Font, color: Color, text: &str) {
        let zoom = self.drawing.transform.zoom;
        let opacity = ((font.size() * zoom - TEXT_FADE[0]) / (TEXT_FADE[1] - TEXT_FADE[0])).min(1.0);
        if text.is_empty() || opacity <= 0.0 {
            return;
        }
        // Rounding down keeps the text within the box that was measured for it.
        let size = (font.size() * ((zoom.log2() * SIZES_PER_OCTAVE + 1e-6).floor() / SIZES_PER_OCTAVE).exp2()) as f32;
        let font = if font.is_bold() { theme::semibold(size) } else { FontId::proportional(size) };
        let galley =
            self.drawing.ctx.fonts_mut(|fonts| fonts.layout_no_wrap(text.to_owned(), font, Color32::PLACEHOLDER));
        let anchor = match align {
            Align::Left => Align2::LEFT_CENTER,
            Align::Center => Align2::CENTER_CENTER,
            Align::Right => Align2::RIGHT_CENTER,
        };
        let corner = anchor.anchor_size(self.drawing.transform.pos(at), galley.size()).min;
        self.list.push(Shape::galley(corner, galley, self.color(color).gamma_multiply(opacity as f32)));
    }

    fn route(&mut self, waypoints: &[Point], pen: Pen) {
        for stretch in self.drawing.stretches(waypoints) {
            self.line(stretch, pen);
        }
    }

    fn triangle(&mut self, corners: [Point; 3], color: Color) {
        if self.drawing.visible.contains(corners[0]) {
            let mut points = corners.map(|corner| self.drawing.transform.pos(corner));
            // egui feathers the outside of a clockwise polygon.
            if (points[1] - points[0]).rot90().dot(points[2] - points[0]) > 0.0 {
                points.reverse();
            }
            self.list.push(Shape::convex_polygon(points.to_vec(), self.color(color), Stroke::NONE));
        }
    }
}
