//! One frame of the canvas: the pointer moves the camera, the scene is drawn from near or far, and clicks select.

use std::sync::Arc;

use eframe::egui::{self, CursorIcon, PointerButton, Pos2, Response, Sense, Stroke, StrokeKind, Ui, Vec2};

use super::camera::Viewport;
use super::colors::to_egui;
use super::context::{ViewContext, ViewRequest};
use super::far_view::FarView;
use super::hit::{self, Hit};
use super::interface::{GraphEvent, Overlay, Target, ViewCommand};
use super::marks::Marks;
use super::minimap::Minimap;
use super::near_view::NearView;
use super::selection::target_of;
use super::surface::Drawing;
use super::{menu, run_marks};
use crate::layout::{Palette, Part, Point, Rect, RowTarget, paint, point};

/// Labels, rings and arrowheads reach this far beyond what the index knows of.
const OVERHANG: f64 = 60.0;
/// The wheel's travel that doubles the zoom, in points.
const WHEEL_PER_OCTAVE: f64 = 160.0;
/// egui zooms by half again for one notch of the wheel, which loses the place.
const WHEEL_TEMPER: f32 = 0.5;
/// The left part of a group's heading, where one click opens or closes it.
const HANDLE: Point = point(24.0, paint::FRAME_HEADING_HEIGHT);
/// Below this zoom the rows and handles of a box are too small to aim at.
const LEGIBLE_ZOOM: f64 = 0.4;

#[derive(Default)]
pub struct Canvas {
    was_drawn: bool,
    /// Where egui_graphs last had the canvas. It shifts its hit tests in the first frame in a new place.
    widget_area: Option<egui::Rect>,
    hovered: Option<Hit>,
    /// Whether the last click opened, closed or entered something, so that a second must not undo it.
    click_navigated: bool,
    /// Where a rubber band began.
    band: Option<Point>,
    far: Option<FarView>,
    minimap: Option<Minimap>,
}

/// What the pointer is on, in detail.
#[derive(Default)]
struct Pointed {
    pos: Option<Pos2>,
    hit: Option<Hit>,
    part: Option<Part>,
    row: Option<RowTarget>,
    is_legible: bool,
    is_on_handle: bool,
    /// In the empty room of an open group, below its heading.
    is_in_frame: bool,
}

impl Pointed {
    fn new(drawing: &Drawing<'_>, hit: Option<Hit>, pos: Option<Pos2>) -> Pointed {
        let at = drawing.transform.point(pos.unwrap_or_default());
        let mut pointed =
            Pointed { pos, hit, is_legible: drawing.transform.zoom >= LEGIBLE_ZOOM, ..Pointed::default() };
        let rect = match hit {
            Some(Hit::Block(block)) => {
                let block = &drawing.scene.blocks[block as usize];
                pointed.part = Some(block.part);
                if pointed.is_legible {
                    pointed.row = block.card.row_at(at.y - block.rect.min.y).and_then(|row| row.target);
                }
                block.rect
            }
            Some(Hit::Frame(frame)) => {
                let frame = &drawing.scene.frames[frame as usize];
                pointed.part = Some(Part::Group(frame.group));
                pointed.is_in_frame = at.y > frame.rect.min.y + HANDLE.y;
                frame.rect
            }
            Some(Hit::Wire(_)) | None => return pointed,
        };
        pointed.is_on_handle = pointed.is_legible && Rect::new(rect.min, HANDLE).contains(at);
        pointed
    }
}

impl Canvas {
    pub fn forget_scene(&mut self) {
        self.hovered = None;
        self.band = None;
    }

    pub fn show(
        &mut self,
        ui: &mut Ui,
        view: ViewContext<'_>,
        viewport: &mut Viewport,
        marks: &Arc<Marks>,
        overlay: &Overlay,
        requests: &mut Vec<ViewRequest>,
    ) -> Response {
        let ctx = ui.ctx().clone();
        let area = viewport.area;
        // egui knows before a widget is added how it is being used, so the picture does not lag behind the pointer.
        if let Some(response) = ctx.read_response(ui.next_auto_id()) {
            self.steer(ui, &response, viewport, view.navigator.preferences.wheel_zooms);
        }
        viewport.advance_flight(ui);

        let scene = view.scene();
        let palette = Palette::new(ui.visuals().dark_mode);
        let transform = viewport.transform();
        let visible = viewport.visible().grown(OVERHANG);
        let drawing = Drawing { ctx: &ctx, scene, marks, palette, transform, visible };
        let painter = ui.painter().clone();
        painter.rect_filled(area, 0.0, to_egui(palette.background));

        let rings = run_marks::rings(&drawing, overlay, view.selection.part);
        let mut near = NearView::new(&drawing, area, self.hovered);
        let (response, clicked) = if let Some(near) = &mut near {
            for frame in scene.frame_index.find(visible, usize::MAX).unwrap_or_default() {
                let frame = &scene.frames[frame as usize];
                painter.extend(drawing.shapes(false, |shapes| paint::frame(shapes, &scene.diagram, frame, &palette)));
            }
            let has_input = ui.rect_contains_pointer(area) && ui.input(|input| input.events.iter().any(is_of_pointer));
            let has_moved = self.widget_area.replace(area) != Some(area);
            painter.extend(rings);
            let (response, clicked) = near.show(ui, view.id, has_input || has_moved);
            painter.extend(NearView::labels(&drawing));
            (response, if has_moved { None } else { clicked })
        } else {
            FarView::paint(&mut self.far, &painter, &drawing, marks);
            painter.extend(rings);
            (ui.allocate_response(area.size(), Sense::click_and_drag()), None)
        };
        response.widget_info(|| egui::WidgetInfo::labeled(egui::WidgetType::Other, true, "Graph canvas"));
        painter.extend(run_marks::tags(&drawing, overlay));

        let pointer = if response.dragged() { None } else { response.hover_pos().or(response.interact_pointer_pos()) };
        let hit = pointer.and_then(|pos| {
            let found = match &near {
                Some(near) => clicked.or_else(|| near.hit(pos - area.min)),
                None => hit::block_near(scene, transform.point(pos), transform.zoom),
            };
            found.or_else(|| hit::frame_at(scene, transform.point(pos)))
        });
        if std::mem::replace(&mut self.hovered, hit) != hit {
            ctx.request_repaint();
        }
        self.respond(&response, view, &Pointed::new(&drawing, hit, pointer), requests);
        self.drag_band(ui, &response, &drawing, requests);
        if view.navigator.preferences.minimap {
            Minimap::show(&mut self.minimap, ui, view.id, &drawing, marks, viewport);
        }
        if !self.was_drawn {
            self.was_drawn = true;
            requests.push(ViewRequest::Report(GraphEvent::FirstDrawn { boxes: scene.blocks.len() }));
        }
        response
    }

    fn steer(&mut self, ui: &Ui, response: &Response, viewport: &mut Viewport, wheel_zooms: bool) {
        if response.drag_started_by(PointerButton::Primary) && ui.input(|input| input.modifiers.shift) {
            self.band = ui.input(|input| input.pointer.press_origin()).map(|pos| viewport.transform().point(pos));
        }
        if self.band.is_none() && response.dragged() {
            // The first frame of a drag makes up for the distance that told it from a click.
            let whole = if response.drag_started() { response.total_drag_delta() } else { None };
            viewport.pan(whole.unwrap_or(response.drag_delta()));
        }
        let Some(pointer) = response.hover_pos() else { return };
        let mut scroll = ui.input(|input| input.smooth_scroll_delta());
        let mut octaves = 0.0;
        if wheel_zooms {
            octaves = f64::from(scroll.y) / WHEEL_PER_OCTAVE;
            scroll.y = 0.0;
        }
        if scroll != Vec2::ZERO {
            viewport.pan(scroll);
        }
        let is_pinch = ui.input(|input| {
            input.multi_touch().is_some() || input.events.iter().any(|event| matches!(event, egui::Event::Zoom(_)))
        });
        let zoom = ui.input(|input| input.zoom_delta());
        let zoom = if is_pinch { zoom } else { zoom.powf(WHEEL_TEMPER) };
        if zoom != 1.0 || octaves != 0.0 {
            viewport.zoom_at(pointer, f64::from(zoom) * octaves.exp2());
        }
    }

    fn respond(
        &mut self,
        response: &Response,
        view: ViewContext<'_>,
        pointed: &Pointed,
        requests: &mut Vec<ViewRequest>,
    ) {
        if response.dragged() && self.band.is_none() {
            response.ctx.set_cursor_icon(CursorIcon::Grabbing);
        } else if let Some(hit) = pointed.hit
            && !pointed.is_in_frame
        {
            response.ctx.set_cursor_icon(CursorIcon::PointingHand);
            if !response.context_menu_opened() {
                response.clone().on_hover_ui_at_pointer(|ui| menu::show_tooltip(ui, view.scene(), hit, pointed.row));
            }
        }
        if response.clicked_by(PointerButton::Extra1) {
            requests.push(ViewRequest::Command(ViewCommand::Back));
        }
        if response.clicked_by(PointerButton::Extra2) {
            requests.push(ViewRequest::Command(ViewCommand::Forward));
        }
        if response.clicked() || response.secondary_clicked() {
            self.click(response, view, pointed, requests);
        }
    }

    fn click(
        &mut self,
        response: &Response,
        view: ViewContext<'_>,
        pointed: &Pointed,
        requests: &mut Vec<ViewRequest>,
    ) {
        let is_primary = response.clicked();
        let is_double = response.double_clicked() || response.triple_clicked();
        if std::mem::take(&mut self.click_navigated) && is_double {
            return;
        }
        if is_primary && response.ctx.input(|input| input.modifiers.shift || input.modifiers.command) {
            if let Some(part) = pointed.part
                && !pointed.is_in_frame
            {
                requests.push(ViewRequest::ExtendSelection { parts: vec![part], toggle: true });
            }
            return;
        }
        // A right click on one of several selected nodes opens the menu for all of them.
        if !is_primary && pointed.part.is_some_and(|part| is_among_several(view, part)) {
            return;
        }
        if let Some(RowTarget::Value(value)) = pointed.row {
            requests.push(ViewRequest::SelectRow { value, part: pointed.part });
            if is_double {
                requests.push(ViewRequest::Report(GraphEvent::ShowTensor(value)));
            }
        } else if is_primary && let Some(RowTarget::Graph(graph)) = pointed.row {
            requests.push(ViewRequest::Enter(graph));
            self.click_navigated = true;
        } else if let Some(Hit::Wire(wire)) = pointed.hit {
            requests.push(ViewRequest::Select(view.scene().wires[wire as usize].value.map(Target::Value)));
        } else if let Some(part) = pointed.part
            && (!pointed.is_in_frame || is_double || !is_primary)
        {
            requests.push(ViewRequest::SelectPart(part));
            if let Part::Group(group) = part
                && is_primary
                && (pointed.is_on_handle || is_double)
            {
                requests.push(ViewRequest::ToggleGroup { group, pointer: pointed.pos });
                self.click_navigated = true;
            } else if is_double {
                let command = if pointed.is_legible { ViewCommand::Enter } else { ViewCommand::FitSelection };
                requests.push(ViewRequest::Command(command));
            }
        } else {
            requests.push(ViewRequest::Select(None));
        }
    }

    fn drag_band(&mut self, ui: &Ui, response: &Response, drawing: &Drawing<'_>, requests: &mut Vec<ViewRequest>) {
        let Some(start) = self.band else { return };
        let Drawing { scene, transform, palette, .. } = drawing;
        let band = Rect::around(&[start, ui.ctx().pointer_latest_pos().map_or(start, |pos| transform.point(pos))]);
        if response.dragged() {
            let color = to_egui(palette.selection);
            let fill = color.gamma_multiply(0.1);
            ui.painter().rect(transform.rect(band), 2.0, fill, Stroke::new(1.0, color), StrokeKind::Inside);
            return;
        }
        self.band = None;
        let blocks = scene.block_index.find(band, usize::MAX).unwrap_or_default();
        let blocks = blocks.into_iter().map(|block| &scene.blocks[block as usize]);
        let parts: Vec<Part> = blocks.filter(|block| block.rect.intersects(band)).map(|block| block.part).collect();
        if !parts.is_empty() {
            requests.push(ViewRequest::ExtendSelection { parts, toggle: false });
        }
    }
}

fn is_of_pointer(event: &egui::Event) -> bool {
    matches!(event, egui::Event::PointerMoved(_) | egui::Event::PointerButton { .. })
}

fn is_among_several(view: ViewContext<'_>, part: Part) -> bool {
    let Part::Item(item) = part else { return false };
    let Target::Node(node) = target_of(view.diagram(), item) else { return false };
    view.selection.nodes.len() > 1 && view.selection.nodes.contains(&node)
}
