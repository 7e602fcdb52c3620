//! Which part of the scene is on screen, and how it gets to another.

use eframe::egui::{self, Pos2, Ui, Vec2, pos2};
use serde::{Deserialize, Serialize};

use crate::layout::{Point, Rect, point};

const GREATEST_ZOOM: f64 = 4.0;
/// A small graph is not blown up beyond this to fill the canvas.
const GREATEST_FITTED_ZOOM: f64 = 1.2;
/// Labels are comfortable to read from here on.
pub const READABLE_ZOOM: f64 = 0.7;
/// In points, around what is fitted or brought into view.
pub const MARGIN: f64 = 28.0;
const FLIGHT_SECONDS: f64 = 0.28;

#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize)]
pub struct Camera {
    pub center: Point,
    pub zoom: f64,
}

/// Maps between the scene and the screen. The offset is taken in f64, so that far parts are as sharp as near ones.
#[derive(Clone, Copy)]
pub struct ScreenTransform {
    /// The point of the scene at the screen's origin.
    pub origin: Point,
    pub zoom: f64,
}

impl ScreenTransform {
    pub fn pos(self, at: Point) -> Pos2 {
        let on_screen = (at - self.origin) * self.zoom;
        pos2(on_screen.x as f32, on_screen.y as f32)
    }

    pub fn rect(self, rect: Rect) -> egui::Rect {
        egui::Rect::from_min_max(self.pos(rect.min), self.pos(rect.max))
    }

    pub fn point(self, pos: Pos2) -> Point {
        self.origin + to_point(pos.to_vec2()) * (1.0 / self.zoom)
    }

    pub fn area(self, rect: egui::Rect) -> Rect {
        Rect { min: self.point(rect.min), max: self.point(rect.max) }
    }
}

fn to_point(vector: Vec2) -> Point {
    point(vector.x.into(), vector.y.into())
}

struct Flight {
    from: Camera,
    to: Camera,
    /// The time of its first frame.
    began: Option<f64>,
}

pub struct Viewport {
    pub camera: Camera,
    /// The canvas, on the screen.
    pub area: egui::Rect,
    /// What there is to see.
    pub bounds: Rect,
    flight: Option<Flight>,
}

impl Default for Viewport {
    fn default() -> Viewport {
        let camera = Camera { center: Point::default(), zoom: 1.0 };
        Viewport { camera, area: egui::Rect::ZERO, bounds: Rect::default(), flight: None }
    }
}

impl Viewport {
    pub fn transform(&self) -> ScreenTransform {
        let Camera { center, zoom } = self.camera;
        let corner = center * zoom - to_point(self.area.center().to_vec2());
        // Whole points keep text and borders sharp.
        ScreenTransform { origin: point(corner.x.round(), corner.y.round()) * (1.0 / zoom), zoom }
    }

    pub fn visible(&self) -> Rect {
        self.transform().area(self.area)
    }

    pub fn size(&self) -> Point {
        to_point(self.area.size())
    }

    /// Where the camera is, or will be when it lands.
    pub fn destination(&self) -> Camera {
        self.flight.as_ref().map_or(self.camera, |flight| flight.to)
    }

    /// Keeps the top of the picture in place, so that a pane opening below moves nothing.
    pub fn resize(&mut self, area: egui::Rect) {
        if self.area != egui::Rect::ZERO {
            self.camera.center.y += f64::from(area.height() - self.area.height()) / 2.0 / self.camera.zoom;
        }
        self.area = area;
    }

    pub fn fitting(&self, rect: Rect) -> Camera {
        let room = |size: f64| (size - 2.0 * MARGIN).max(MARGIN);
        let zoom = (room(self.size().x) / rect.width().max(1.0)).min(room(self.size().y) / rect.height().max(1.0));
        Camera { center: rect.center(), zoom: zoom.min(GREATEST_FITTED_ZOOM) }
    }

    /// The nearest camera that cannot lose the graph.
    fn limited(&self, camera: Camera) -> Camera {
        let zoom = self.limited_zoom(camera.zoom);
        let slack =
            point((self.size().x / 2.0 - MARGIN).max(0.0), (self.size().y / 2.0 - MARGIN).max(0.0)) * (1.0 / zoom);
        Camera {
            center: Rect { min: self.bounds.min - slack, max: self.bounds.max + slack }.nearest(camera.center),
            zoom,
        }
    }

    fn limited_zoom(&self, zoom: f64) -> f64 {
        zoom.min(GREATEST_ZOOM).max((self.fitting(self.bounds).zoom / 2.0).min(0.2))
    }

    pub fn jump(&mut self, camera: Camera) {
        self.camera = self.limited(camera);
        self.flight = None;
    }

    pub fn fly(&mut self, camera: Camera) {
        let mut from = self.camera;
        let to = self.limited(camera);
        // A long way would be a blur, so only its end is flown.
        let screens = (to.center - from.center).length() * from.zoom.min(to.zoom) / self.size().length().max(1.0);
        if screens > 1.5 {
            from = Camera { center: to.center.lerp(from.center, 0.5 / screens), zoom: to.zoom };
        }
        self.flight = Some(Flight { from, to, began: None });
    }

    pub fn pan(&mut self, by: Vec2) {
        self.jump(Camera { center: self.camera.center - to_point(by) * (1.0 / self.camera.zoom), ..self.camera });
    }

    /// Puts `place` at `pos` on the screen.
    pub fn pin(&mut self, place: Point, pos: Pos2, zoom: f64) {
        let zoom = self.limited_zoom(zoom);
        self.jump(Camera { center: place - to_point(pos - self.area.center()) * (1.0 / zoom), zoom });
    }

    pub fn zoom_at(&mut self, pos: Pos2, factor: f64) {
        let place = self.camera.center + to_point(pos - self.area.center()) * (1.0 / self.camera.zoom);
        self.pin(place, pos, self.camera.zoom * factor);
    }

    /// Moves no further than it takes to show `rect`, or its corner if it is too large.
    pub fn bring_into_view(&mut self, rect: Rect) {
        let Camera { center, zoom } = self.destination();
        let reach = (self.size() * 0.5 - point(MARGIN, MARGIN) * 2.0) * (1.0 / zoom);
        let least = rect.max - reach;
        let most = rect.min + reach;
        let moved = Rect { min: least, max: most }.nearest(center);
        if moved != center {
            self.fly(Camera { center: moved, zoom });
        }
    }

    pub fn advance_flight(&mut self, ui: &Ui) {
        let Some(Flight { from, to, began }) = &mut self.flight else { return };
        let now = ui.input(|input| input.time);
        let elapsed = (now - *began.get_or_insert(now - 0.016)) / FLIGHT_SECONDS;
        if elapsed >= 1.0 || ui.style().animation_time == 0.0 {
            self.camera = *to;
            self.flight = None;
            return;
        }
        let share = 1.0 - (1.0 - elapsed).powi(3);
        let zoom = from.zoom * (to.zoom / from.zoom).powf(share);
        // Moving in step with the size of the view keeps the destination on a straight course over the screen.
        let span = 1.0 / to.zoom - 1.0 / from.zoom;
        let moved =
            if (to.zoom / from.zoom - 1.0).abs() < 1e-3 { share } else { (1.0 / zoom - 1.0 / from.zoom) / span };
        self.camera = Camera { center: from.center.lerp(to.center, moved), zoom };
        ui.ctx().request_repaint();
    }
}
