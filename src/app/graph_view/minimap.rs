//! The whole scene in a corner of the canvas, with the part that is on screen. A click or a drag goes there.

use std::sync::Arc;

use eframe::egui::{self, Id, Mesh, Sense, Shape, Stroke, StrokeKind, Ui, Vec2, vec2};

use super::camera::{Camera, Viewport};
use super::colors::to_egui;
use super::far_view::{add_markers, at_least};
use super::marks::Marks;
use super::surface::Drawing;
use crate::app::theme::{self, space};
use crate::layout::{Palette, Point, Rect, point};

/// Across and along the flow. A model is long and thin, so each axis has a scale of its own.
const GREATEST_SIZE: Point = point(84.0, 190.0);
const GREATEST_SCALE: f64 = 0.08;
/// A smaller canvas has no room for it.
const SMALLEST_CANVAS: Vec2 = vec2(380.0, 260.0);

pub struct Minimap {
    mesh: Mesh,
    marks: Arc<Marks>,
    palette: Palette,
}

struct MinimapScale {
    bounds: Rect,
    size: Point,
}

impl MinimapScale {
    fn offset(&self, at: Point) -> Vec2 {
        let at = self.bounds.nearest(at) - self.bounds.min;
        vec2((at.x / self.bounds.width() * self.size.x) as f32, (at.y / self.bounds.height() * self.size.y) as f32)
    }

    fn rect(&self, rect: Rect) -> egui::Rect {
        egui::Rect::from_min_max(self.offset(rect.min).to_pos2(), self.offset(rect.max).to_pos2())
    }

    fn place(&self, offset: Vec2) -> Point {
        let share = point(f64::from(offset.x) / self.size.x, f64::from(offset.y) / self.size.y);
        self.bounds.nearest(self.bounds.min + point(share.x * self.bounds.width(), share.y * self.bounds.height()))
    }
}

impl Minimap {
    pub fn show(
        cache: &mut Option<Minimap>,
        ui: &Ui,
        id: Id,
        drawing: &Drawing<'_>,
        marks: &Arc<Marks>,
        viewport: &mut Viewport,
    ) {
        let bounds = drawing.scene.bounds.grown(10.0);
        let canvas = viewport.area;
        let has_room = canvas.width() >= SMALLEST_CANVAS.x && canvas.height() >= SMALLEST_CANVAS.y;
        if !has_room || viewport.visible().encloses(drawing.scene.bounds) {
            return;
        }
        let most = if bounds.width() > bounds.height() { GREATEST_SIZE.transposed() } else { GREATEST_SIZE };
        let side = |extent: f64, most: f64| (extent * GREATEST_SCALE).clamp(20.0, most).round();
        let scale = MinimapScale { bounds, size: point(side(bounds.width(), most.x), side(bounds.height(), most.y)) };
        let size = vec2(scale.size.x as f32, scale.size.y as f32);
        let map = egui::Rect::from_min_size(canvas.max - size - Vec2::splat(space::L + space::M), size);
        let panel = map.expand(space::M);

        let kept = cache.take().filter(|kept| Arc::ptr_eq(&kept.marks, marks) && kept.palette == drawing.palette);
        let mut mesh = cache.insert(kept.unwrap_or_else(|| Minimap::new(drawing, marks, &scale))).mesh.clone();
        mesh.translate(map.min.to_vec2());
        let painter = ui.painter_at(canvas);
        let colors = theme::palette(ui);
        painter.rect(
            panel,
            theme::RADIUS,
            colors.surface.gamma_multiply(0.94),
            Stroke::new(1.0, colors.border),
            StrokeKind::Inside,
        );
        painter.add(Shape::mesh(mesh));
        let seen = at_least(scale.rect(viewport.visible()).translate(map.min.to_vec2()).expand(3.0), Vec2::splat(7.0));
        painter.rect(
            seen,
            2.0,
            colors.accent.gamma_multiply(0.14),
            Stroke::new(1.0, colors.accent),
            StrokeKind::Inside,
        );

        let response = ui.interact(panel, id.with("minimap"), Sense::CLICK | Sense::DRAG);
        if let Some(pos) = response.interact_pointer_pos() {
            let camera = Camera { center: scale.place(pos - map.min), ..viewport.camera };
            if camera != viewport.camera {
                viewport.jump(camera);
                ui.ctx().request_repaint();
            }
        }
    }

    fn new(drawing: &Drawing<'_>, marks: &Arc<Marks>, scale: &MinimapScale) -> Minimap {
        let scene = drawing.scene;
        let mut mesh = Mesh::default();
        let grain = (scale.bounds.width() / scale.size.x).max(scale.bounds.height() / scale.size.y) * 1.5;
        let mut taken = rustc_hash::FxHashSet::default();
        scene.block_index.visit(scale.bounds, grain, &mut |rect, index| {
            let is_cluster = rect.width().max(rect.height()) < grain
                && rect.height() > 4.0 * scene.blocks[index as usize].rect.height();
            let rect = at_least(
                scale.rect(if is_cluster { rect } else { scene.blocks[index as usize].rect }),
                Vec2::splat(1.0),
            );
            if taken.insert((rect.center().x as i32, rect.center().y as i32)) {
                let color = marks.far_color(scene, index, &drawing.palette).mixed(drawing.palette.card, 0.2);
                mesh.add_colored_rect(rect, to_egui(color));
            }
            true
        });
        add_markers(&mut mesh, drawing, &|rect| {
            Some(egui::Rect::from_center_size(scale.rect(rect).center(), Vec2::ZERO))
        });
        Minimap { mesh, marks: marks.clone(), palette: drawing.palette }
    }
}
