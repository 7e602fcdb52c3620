//! One frame of the canvas: the pointer moves the camera, the scene is drawn from near or far, and clicks select.

use eframe::egui::{self, CursorIcon, PointerButton, Pos2, Response, Sense, Stroke, StrokeKind, Ui, UiBuilder, Vec2};

use super::far_view::FarView;
use super::minimap::Minimap;
use super::near_view::NearView;
use super::surface::{Picture, to_egui};
use super::{Command, Event, GraphView, Overlay, Target};
use crate::layout::{Palette, Part, Point, Rect, RowTarget, paint, point};

/// Labels, rings and arrowheads reach this far beyond what the index knows of.
const OVERHANG: f64 = 60.0;
/// How near to a tiny box the pointer must be, in points.
const FAR_REACH: f64 = 3.0;
/// The wheel's travel that doubles the zoom, in points.
const WHEEL_PER_OCTAVE: f64 = 160.0;
/// egui zooms by half again for one notch of the wheel, which loses the place.
const WHEEL_TEMPER: f32 = 0.5;
/// The left part of a group's heading, where one click opens or closes it.
const HANDLE: Point = point(24.0, paint::FRAME_HEADING_HEIGHT);

/// What lies under the pointer, by its index in the scene.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Hit {
    Block(u32),
    Wire(u32),
    Frame(u32),
}

#[derive(Default)]
pub struct State {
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

impl State {
    pub fn forget_scene(&mut self) {
        (self.hovered, self.band) = (None, None);
    }
}

impl GraphView {
    pub(super) fn show_canvas(&mut self, ui: &mut Ui, area: egui::Rect, overlay: &Overlay) {
        if !area.is_positive() {
            return;
        }
        let mut canvas = ui.new_child(UiBuilder::new().id(self.id.with("canvas")).max_rect(area));
        canvas.shrink_clip_rect(area);
        self.viewport.resize(area);
        self.arrive();
        // egui knows before a widget is added how it is being used, so the picture does not lag behind the pointer.
        if let Some(response) = ui.ctx().read_response(canvas.next_auto_id()) {
            self.steer(ui, &response);
        }
        self.viewport.advance_flight(ui);

        let (scene, marks, ctx) = (self.scene().clone(), self.current_marks(overlay.heat.as_ref()), ui.ctx().clone());
        let (palette, lens) = (Palette::new(ui.visuals().dark_mode), self.viewport.lens());
        let visible = self.viewport.visible().grown(OVERHANG);
        let picture = Picture { ctx: &ctx, scene: &scene, marks: &marks, palette, lens, visible };
        let painter = canvas.painter().clone();
        painter.rect_filled(area, 0.0, to_egui(palette.background));

        let mut near = NearView::new(&picture, area, self.canvas.hovered);
        let (response, clicked) = if let Some(near) = &mut near {
            for frame in scene.frame_index.find(visible, usize::MAX).unwrap_or_default() {
                let frame = &scene.frames[frame as usize];
                painter.extend(picture.shapes(false, |shapes| paint::frame(shapes, &scene.diagram, frame, &palette)));
            }
            let is_pointer_event =
                |event: &egui::Event| matches!(event, egui::Event::PointerMoved(_) | egui::Event::PointerButton { .. });
            let has_input =
                ui.rect_contains_pointer(area) && ui.input(|input| input.events.iter().any(is_pointer_event));
            let has_moved = self.canvas.widget_area.replace(area) != Some(area);
            painter.extend(self.rings(&picture, overlay));
            let (response, clicked) = near.show(&mut canvas, self.id, has_input || has_moved);
            painter.extend(NearView::labels(&picture));
            (response, clicked.filter(|_| !has_moved))
        } else {
            FarView::paint(&mut self.canvas.far, &painter, &picture, &marks);
            painter.extend(self.rings(&picture, overlay));
            (canvas.allocate_response(area.size(), Sense::click_and_drag()), None)
        };
        response.widget_info(|| egui::WidgetInfo::labeled(egui::WidgetType::Other, true, "Graph canvas"));
        painter.extend(self.tags(&picture, overlay));

        let pointer = response.hover_pos().or(response.interact_pointer_pos()).filter(|_| !response.dragged());
        let hit = pointer.and_then(|pos| {
            let found = match &near {
                Some(near) => clicked.or_else(|| near.hit(pos - area.min)),
                None => self.block_near(lens.point(pos)),
            };
            found.or_else(|| self.frame_at(lens.point(pos)))
        });
        if std::mem::replace(&mut self.canvas.hovered, hit) != hit {
            self.wake();
        }
        self.respond(&response, hit, pointer);
        self.drag_band(&canvas, &response, &palette);
        self.show_context_menu(&response, overlay);
        if self.preferences.minimap {
            Minimap::show(&mut self.canvas.minimap, &canvas, self.id, &picture, &marks, &mut self.viewport);
        }
        self.show_controls(&mut canvas, overlay);
        if !std::mem::replace(&mut self.canvas.was_drawn, true) {
            self.emit(Event::FirstDrawn { boxes: scene.blocks.len() });
        }
    }

    fn steer(&mut self, ui: &Ui, response: &Response) {
        let (scroll, zoom, shift, origin) = ui.input(|input| {
            (input.smooth_scroll_delta(), input.zoom_delta(), input.modifiers.shift, input.pointer.press_origin())
        });
        if response.drag_started_by(PointerButton::Primary) && shift {
            self.canvas.band = origin.map(|pos| self.viewport.lens().point(pos));
        }
        if self.canvas.band.is_none() && response.dragged() {
            // The first frame of a drag makes up for the distance that told it from a click.
            let whole = response.total_drag_delta().filter(|_| response.drag_started());
            self.viewport.pan(whole.unwrap_or(response.drag_delta()));
        }
        let Some(pointer) = response.hover_pos() else { return };
        let (scroll, octaves) = match self.preferences.wheel_zooms {
            true => (Vec2::new(scroll.x, 0.0), f64::from(scroll.y) / WHEEL_PER_OCTAVE),
            false => (scroll, 0.0),
        };
        if scroll != Vec2::ZERO {
            self.viewport.pan(scroll);
        }
        let is_pinch = ui.input(|input| {
            input.multi_touch().is_some() || input.events.iter().any(|event| matches!(event, egui::Event::Zoom(_)))
        });
        let zoom = if is_pinch { zoom } else { zoom.powf(WHEEL_TEMPER) };
        if zoom != 1.0 || octaves != 0.0 {
            self.viewport.zoom_at(pointer, f64::from(zoom) * octaves.exp2());
        }
    }

    fn block_near(&self, at: Point) -> Option<Hit> {
        let (reach, mut found) = (FAR_REACH / self.viewport.camera.zoom, None);
        let distance = |block: u32| (self.scene().blocks[block as usize].rect.nearest(at) - at).length();
        self.scene().block_index.visit(Rect { min: at, max: at }.grown(reach), reach / 2.0, &mut |_, block| {
            found = found.filter(|&nearest| distance(nearest) <= distance(block)).or(Some(block));
            true
        });
        found.map(Hit::Block)
    }

    fn frame_at(&self, at: Point) -> Option<Hit> {
        self.scene().frame_index.find(Rect { min: at, max: at }, usize::MAX)?.pop().map(Hit::Frame)
    }

    fn respond(&mut self, response: &Response, hit: Option<Hit>, pointer: Option<Pos2>) {
        let (scene, ctx) = (self.scene().clone(), &response.ctx);
        let at = self.viewport.lens().point(pointer.unwrap_or_default());
        let is_legible = self.viewport.camera.zoom >= 0.4;
        let (part, rect, row) = match hit {
            Some(Hit::Block(block)) => {
                let block = &scene.blocks[block as usize];
                let row = block.card.row_at(at.y - block.rect.min.y).and_then(|row| row.target).filter(|_| is_legible);
                (Some(block.part), block.rect, row)
            }
            Some(Hit::Frame(frame)) => {
                (Some(Part::Group(scene.frames[frame as usize].group)), scene.frames[frame as usize].rect, None)
            }
            _ => (None, Rect::NOTHING, None),
        };
        let group = if let Some(Part::Group(group)) = part { Some(group) } else { None };
        let on_handle = group.is_some() && is_legible && Rect::new(rect.min, HANDLE).contains(at);
        let is_in_frame = matches!(hit, Some(Hit::Frame(_))) && at.y > rect.min.y + HANDLE.y;

        ctx.set_cursor_icon(match hit {
            _ if response.dragged() && self.canvas.band.is_none() => CursorIcon::Grabbing,
            Some(_) if !is_in_frame => CursorIcon::PointingHand,
            _ => ctx.output(|output| output.cursor_icon),
        });
        if let Some(hit) = hit.filter(|_| !is_in_frame && !response.context_menu_opened()) {
            self.show_tooltip(response, hit, row);
        }
        for (button, command) in [(PointerButton::Extra1, Command::Back), (PointerButton::Extra2, Command::Forward)] {
            if response.clicked_by(button) {
                self.apply(command);
            }
        }
        if !response.clicked() && !response.secondary_clicked() {
            return;
        }
        let is_second = response.double_clicked() || response.triple_clicked();
        if std::mem::take(&mut self.canvas.click_navigated) && is_second {
            return;
        }
        let is_among_several = |part: Part| {
            let is_selected =
                |item: u32| matches!(self.target_of(item), Target::Node(node) if self.selection.nodes.contains(&node));
            self.selection.nodes.len() > 1 && matches!(part, Part::Item(item) if is_selected(item))
        };
        let extends = response.clicked() && ctx.input(|input| input.modifiers.shift || input.modifiers.command);
        match (hit, part, row) {
            (_, Some(part), _) if extends && !is_in_frame => self.extend_selection(&[part], true),
            _ if extends => {}
            (_, Some(part), _) if response.secondary_clicked() && is_among_several(part) => {}
            (_, _, Some(RowTarget::Value(value))) => {
                self.choose(Some(Target::Value(value)));
                self.focus = part;
                if is_second {
                    self.emit(Event::ShowTensor(value));
                }
            }
            (_, _, Some(RowTarget::Graph(graph))) if response.clicked() => {
                self.enter(graph);
                self.canvas.click_navigated = true;
            }
            (Some(Hit::Wire(wire)), ..) => self.choose(scene.wires[wire as usize].value.map(Target::Value)),
            (_, Some(part), _) if !is_in_frame || is_second || response.secondary_clicked() => {
                self.choose_part(part);
                if let Some(group) = group.filter(|_| response.clicked() && (on_handle || is_second)) {
                    self.set_group_open(group, scene.frame_of(group).is_none(), pointer);
                    self.canvas.click_navigated = true;
                } else if is_second && !is_legible {
                    self.apply(Command::FitSelection);
                } else if is_second {
                    self.apply(Command::Enter);
                }
            }
            _ => self.choose(None),
        }
    }

    fn drag_band(&mut self, ui: &Ui, response: &Response, palette: &Palette) {
        let (Some(start), lens) = (self.canvas.band, self.viewport.lens()) else { return };
        let band = Rect::around(&[start, ui.ctx().pointer_latest_pos().map_or(start, |pos| lens.point(pos))]);
        if response.dragged() {
            let color = to_egui(palette.selection);
            ui.painter().rect(
                lens.rect(band),
                2.0,
                color.gamma_multiply(0.1),
                Stroke::new(1.0, color),
                StrokeKind::Inside,
            );
            return;
        }
        self.canvas.band = None;
        let blocks = self.scene().block_index.find(band, usize::MAX).unwrap_or_default();
        let blocks = blocks.into_iter().map(|block| &self.scene().blocks[block as usize]);
        let parts: Vec<Part> = blocks.filter(|block| block.rect.intersects(band)).map(|block| block.part).collect();
        if !parts.is_empty() {
            self.extend_selection(&parts, false);
        }
    }
}
