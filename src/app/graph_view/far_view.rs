//! The canvas from afar: one mesh, kept while only the position changes. What is smaller than a few pixels is drawn
//! a cluster at a time, so its cost is bounded by the screen and not by the graph.

use std::sync::Arc;

use eframe::egui::epaint::{RectShape, Tessellator};
use eframe::egui::{self, Color32, Mesh, Painter, Shape, Stroke, Vec2, vec2};

use super::camera::ScreenTransform;
use super::colors::{FADE, to_egui};
use super::marks::Marks;
use super::surface::Drawing;
use crate::app::theme;
use crate::layout::{Palette, Rect, elide};

/// In points: a cluster smaller than this is one speck.
const GRAIN: f64 = 3.0;
const LEAST_BOX: Vec2 = vec2(2.5, 1.5);
/// The mesh reaches this share of the canvas beyond each side.
const OVERSCAN: f64 = 0.3;
const MOST_TITLES: usize = 60;

pub struct FarView {
    mesh: Mesh,
    transform: ScreenTransform,
    covered: Rect,
    marks: Arc<Marks>,
    palette: Palette,
}

impl FarView {
    pub fn paint(cache: &mut Option<FarView>, painter: &Painter, drawing: &Drawing<'_>, marks: &Arc<Marks>) {
        let kept = cache.take().filter(|far| {
            let is_alike = far.transform.zoom == drawing.transform.zoom && far.palette == drawing.palette;
            is_alike && Arc::ptr_eq(&far.marks, marks) && far.covered.encloses(drawing.visible)
        });
        let far = cache.insert(kept.unwrap_or_else(|| FarView::new(drawing, marks)));
        let mut mesh = far.mesh.clone();
        mesh.translate(drawing.transform.pos(far.transform.origin).to_vec2());
        painter.add(Shape::mesh(mesh));
        paint_titles(painter, drawing);
    }

    fn new(drawing: &Drawing<'_>, marks: &Arc<Marks>) -> FarView {
        let &Drawing { ctx, scene, palette, transform, visible, .. } = drawing;
        let covered =
            Rect { min: visible.min - visible.size() * OVERSCAN, max: visible.max + visible.size() * OVERSCAN };
        let wide = Drawing { visible: covered, ..*drawing };
        let options = ctx.tessellation_options(|options| *options);
        let mut tessellator = Tessellator::new(ctx.pixels_per_point(), options, [1, 1], Vec::new());
        let mut mesh = Mesh::default();
        let grain = GRAIN / transform.zoom;
        let on_screen =
            |rect: Rect| transform.rect(Rect { min: covered.nearest(rect.min), max: covered.nearest(rect.max) });

        let mut frames = Vec::new();
        scene.frame_index.visit(covered, 3.0 * grain, &mut |_, index| {
            frames.push(index);
            true
        });
        frames.sort_unstable();
        for frame in frames.into_iter().map(|index| &scene.frames[index as usize]) {
            let rect = on_screen(frame.rect);
            let fill = palette.frame(scene.diagram.groups[frame.group].depth);
            if rect.size().min_elem() > 2.0 * GRAIN as f32 {
                mesh.add_colored_rect(rect, to_egui(palette.border.mixed(palette.background, 0.35)));
                mesh.add_colored_rect(rect.shrink(1.0), to_egui(fill));
            }
        }
        scene.wire_index.visit(covered, grain, &mut |rect, index| {
            let mark = marks.wires[index as usize];
            let plain = palette.edge.mixed(palette.background, if mark.is_faded { FADE } else { 0.25 });
            let color = to_egui(mark.relation.color(&palette).unwrap_or(plain));
            if rect.width().max(rect.height()) < grain {
                mesh.add_colored_rect(at_least(on_screen(rect), Vec2::splat(1.0)), color);
                return true;
            }
            for stretch in wide.stretches(scene.drawn(&scene.wires[index as usize])) {
                tessellator.tessellate_shape(Shape::line(stretch, Stroke::new(0.8, color)), &mut mesh);
            }
            true
        });
        scene.block_index.visit(covered, grain, &mut |rect, index| {
            let is_speck = rect.width().max(rect.height()) < grain;
            let rect = on_screen(if is_speck { rect } else { scene.blocks[index as usize].rect });
            let color = to_egui(marks.far_color(scene, index, &palette));
            if rect.height() > 5.0 {
                tessellator.tessellate_rect(&RectShape::filled(rect, 1.0, color), &mut mesh)
            } else {
                mesh.add_colored_rect(at_least(rect, LEAST_BOX), color)
            }
            true
        });
        add_markers(&mut mesh, drawing, &|rect| rect.intersects(covered).then(|| on_screen(rect)));
        FarView { mesh, transform, covered, marks: marks.clone(), palette }
    }
}

pub fn at_least(rect: egui::Rect, size: Vec2) -> egui::Rect {
    egui::Rect::from_center_size(rect.center(), rect.size().max(size))
}

/// Shows search hits and the selection large enough to be found, wherever `place` puts them.
pub fn add_markers(mesh: &mut Mesh, drawing: &Drawing<'_>, place: &dyn Fn(Rect) -> Option<egui::Rect>) {
    let mut taken = rustc_hash::FxHashSet::default();
    for (is_selection, &block) in drawing.marks.markers() {
        let Some(rect) = place(drawing.scene.blocks[block as usize].rect) else { continue };
        if taken.insert((is_selection, (rect.center().x / 3.0) as i32, (rect.center().y / 3.0) as i32)) {
            let color = if is_selection { drawing.palette.selection } else { drawing.palette.hit };
            let rect = at_least(rect, Vec2::splat(5.0));
            mesh.add_colored_rect(rect.expand(1.0), to_egui(color.mixed(drawing.palette.text, 0.4)));
            mesh.add_colored_rect(rect, to_egui(color));
        }
    }
}

/// Names the groups that are large on screen, outermost first, as a map names its countries.
fn paint_titles(painter: &Painter, drawing: &Drawing<'_>) {
    let Drawing { scene, transform, palette, .. } = drawing;
    let mut frames = Vec::new();
    scene.frame_index.visit(drawing.visible, 40.0 / transform.zoom, &mut |_, index| {
        let frame = &scene.frames[index as usize];
        if frame.rect.width().max(frame.rect.height()) * transform.zoom > 40.0 {
            frames.push(frame);
        }
        true
    });
    frames.sort_by_key(|frame| (scene.diagram.groups[frame.group].depth, frame.group));
    let mut taken: Vec<egui::Rect> = Vec::new();
    for frame in frames.into_iter().take(MOST_TITLES) {
        let name = elide(&scene.diagram.groups[frame.group].name, 32).to_string();
        let galley = painter.layout_no_wrap(name, theme::small(), Color32::PLACEHOLDER);
        let rect = egui::Rect::from_min_size(transform.pos(frame.rect.min), galley.size() + vec2(8.0, 2.0));
        if !taken.iter().any(|other| other.intersects(rect)) {
            painter.rect_filled(rect, 3.0, to_egui(palette.group));
            painter.galley(rect.min + vec2(4.0, 1.0), galley, to_egui(palette.text));
            taken.push(rect.expand(2.0));
        }
    }
}
