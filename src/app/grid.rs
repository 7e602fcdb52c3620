//! Scrolling over a grid of equal cells. Offsets count cells in `f64`, since pixels in `f32` cannot address a row among
//! millions.

use std::ops::Range;

use eframe::egui::{Id, Pos2, Rect, Response, Sense, Ui, Vec2, vec2};

use super::keyboard;
use super::theme::palette;

const BAR_WIDTH: f32 = 10.0;
const SHORTEST_HANDLE: f32 = 24.0;

/// Every pair here is columns first, then rows.
pub struct Grid {
    pub rect: Rect,
    pub cell: Vec2,
    pub counts: [usize; 2],
    offset: [f64; 2],
    has_focus: bool,
}

impl Grid {
    pub fn new(rect: Rect, cell: Vec2, counts: [usize; 2]) -> Grid {
        Grid { rect, cell, counts, offset: [0.0; 2], has_focus: false }
    }

    /// How many cells fit, with room left for the other axis's bar.
    fn span(&self, axis: usize) -> f64 {
        f64::from((self.rect.size()[axis] - BAR_WIDTH).max(1.0) / self.cell[axis])
    }

    fn greatest_offset(&self, axis: usize) -> f64 {
        (self.counts[axis] as f64 - self.span(axis)).max(0.0)
    }

    /// Follows the wheel and the bars, and scrolls as little as it takes to show `reveal`. `offset` changes only then,
    /// so that grids of different sizes can share it.
    pub fn interact(&mut self, ui: &mut Ui, id: Id, offset: &mut [f64; 2], reveal: Option<[usize; 2]>) -> Response {
        let response = ui.interact(self.rect, id, Sense::click());
        if response.clicked() {
            response.request_focus();
        }
        self.has_focus = response.has_focus();
        let wheel = if ui.rect_contains_pointer(self.rect) {
            ui.input_mut(|input| std::mem::take(&mut input.smooth_scroll_delta))
        } else {
            Vec2::ZERO
        };
        for axis in 0..2 {
            let greatest = self.greatest_offset(axis);
            self.offset[axis] = offset[axis].min(greatest);
            let mut wanted = self.offset[axis] - f64::from(wheel[axis] / self.cell[axis]);
            if let Some(cell) = reveal {
                wanted = wanted.max(cell[axis] as f64 + 1.0 - self.span(axis)).min(cell[axis] as f64);
            }
            if greatest > 0.0 {
                wanted = self.drag_bar(ui, id, axis).unwrap_or(wanted);
            }
            if wanted != self.offset[axis] {
                self.offset[axis] = wanted.clamp(0.0, greatest);
                offset[axis] = self.offset[axis];
            }
        }
        response
    }

    /// The track and the handle of one bar.
    fn bar(&self, axis: usize) -> (Rect, Rect) {
        let mut track = self.rect;
        track.min[1 - axis] = track.max[1 - axis] - BAR_WIDTH;
        let length = track.size()[axis];
        let handle_length =
            (length * (self.span(axis) / self.counts[axis] as f64) as f32).max(SHORTEST_HANDLE).min(length);
        let mut handle = track;
        handle.min[axis] += (length - handle_length) * (self.offset[axis] / self.greatest_offset(axis)) as f32;
        handle.max[axis] = handle.min[axis] + handle_length;
        (track, handle)
    }

    fn drag_bar(&self, ui: &Ui, id: Id, axis: usize) -> Option<f64> {
        let (track, handle) = self.bar(axis);
        let response = ui.interact(track, id.with(axis), Sense::CLICK | Sense::DRAG);
        let pointer = response.interact_pointer_pos()?;
        if ui.input(|input| input.pointer.any_pressed()) {
            let grip = if handle.contains(pointer) { pointer - handle.min } else { handle.size() / 2.0 };
            ui.data_mut(|data| data.insert_temp(response.id, grip[axis]));
        }
        let grip: f32 = ui.data(|data| data.get_temp(response.id))?;
        let share = (pointer[axis] - grip - track.min[axis]) / (track.size() - handle.size())[axis].max(1.0);
        Some(f64::from(share) * self.greatest_offset(axis))
    }

    /// Call after the cells are drawn. It also marks a grid that has the focus.
    pub fn paint_bars(&self, ui: &Ui) {
        if self.has_focus {
            keyboard::paint_focus(ui, self.rect);
        }
        for axis in (0..2).filter(|&axis| self.greatest_offset(axis) > 0.0) {
            let (track, handle) = self.bar(axis);
            let (inset, opacity) = if ui.rect_contains_pointer(track) { (1.0, 0.9) } else { (2.5, 0.55) };
            ui.painter().rect_filled(handle.shrink(inset), 4, palette(ui).faint.gamma_multiply(opacity));
        }
    }

    pub fn visible(&self, axis: usize) -> Range<usize> {
        let end = self.offset[axis] + f64::from(self.rect.size()[axis] / self.cell[axis]);
        self.offset[axis] as usize..(end.ceil() as usize).min(self.counts[axis])
    }

    pub fn cell_rect(&self, cell: [usize; 2]) -> Rect {
        let along = |axis: usize| ((cell[axis] as f64 - self.offset[axis]) as f32 * self.cell[axis]).round();
        Rect::from_min_size(self.rect.min + vec2(along(0), along(1)), self.cell)
    }

    pub fn clicked_cell(&self, response: &Response) -> Option<[usize; 2]> {
        if response.clicked() { self.cell_at(response.interact_pointer_pos()?) } else { None }
    }

    pub fn cell_at(&self, point: Pos2) -> Option<[usize; 2]> {
        let local = (point - self.rect.min) / self.cell;
        let cell = [0, 1].map(|axis| (f64::from(local[axis]) + self.offset[axis]) as usize);
        (self.rect.contains(point) && cell[0] < self.counts[0] && cell[1] < self.counts[1]).then_some(cell)
    }

    /// Where the arrows, Page Up and Down, Home and End take the cursor from `cell`, if the grid has the focus.
    pub fn walk(&self, ui: &Ui, response: &Response, cell: [usize; 2]) -> Option<[usize; 2]> {
        let step = keyboard::step_in(ui, response, self.span(1) as usize)?;
        Some([0, 1].map(|axis| cell[axis].saturating_add_signed(step[axis]).min(self.counts[axis].saturating_sub(1))))
    }

    /// Lets those keys scroll a grid that has no cursor. An arrow moves by `strides` cells.
    pub fn scroll_by_keys(&mut self, ui: &Ui, response: &Response, offset: &mut [f64; 2], strides: [f64; 2]) {
        let Some(step) = keyboard::step_in(ui, response, self.span(1) as usize) else { return };
        // End leads to the start of the last row.
        let step = if step[0] == isize::MAX { [isize::MIN, step[1]] } else { step };
        self.offset = [0, 1]
            .map(|axis| (self.offset[axis] + step[axis] as f64 * strides[axis]).clamp(0.0, self.greatest_offset(axis)));
        *offset = self.offset;
    }
}
