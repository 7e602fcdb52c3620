//! Heat maps, grids of channels and RGB pictures, with zoom, a legend and the value under the pointer.

use eframe::egui::{
    Align2, Color32, CursorIcon, FontId, Mesh, Pos2, Rect, Response, Sense, Stroke, StrokeKind, TextureFilter,
    TextureHandle, TextureOptions, Ui, Vec2, WidgetInfo, WidgetType, pos2, vec2,
};

use super::colours::{ColourScale, NOT_FINITE, common_range, shown_range};
use super::derived::Derived;
use super::layout::{paint_mono, take_right};
use super::mosaic::{Mosaic, MosaicCrop, Paint};
use super::options::{Mode, PictureCamera, ViewOptions};
use super::shown::ShownTensor;
use crate::app::theme::{self, RADIUS, palette, space};
use tensorscope_core::tensor::stats::Statistics;
use tensorscope_core::tensor::text::rounded;
use tensorscope_core::tensor::view::unravel;

const LEGEND_WIDTH: f32 = 84.0;
/// The largest that a cell is drawn when the whole picture is fitted, and when zoomed in, in points.
const LARGEST_FITTED_CELL: f64 = 64.0;
const LARGEST_CELL: f64 = 96.0;
/// A side of at most this many cells is rendered whole, so that zooming needs no new texture.
const WHOLE_SIDE: usize = 512;
/// Every graphics card takes a texture of this size.
const LARGEST_TEXTURE: usize = 2048;
const CRISP: TextureOptions = TextureOptions { magnification: TextureFilter::Nearest, ..TextureOptions::LINEAR };

/// Where cells lie on the screen.
struct Projection {
    rect: Rect,
    size: [f64; 2],
    /// Points for each cell.
    scale: [f64; 2],
    centre: [f64; 2],
}

impl Projection {
    /// A matrix may be stretched to fill the rectangle; a picture may not.
    fn new(rect: Rect, size: [usize; 2], stretches: bool, camera: PictureCamera) -> Projection {
        let size = size.map(|side| side as f64);
        let fit = [0, 1].map(|axis| (f64::from(rect.size()[axis].max(1.0)) / size[axis]).min(LARGEST_FITTED_CELL));
        let scale = fit.map(|own| camera.zoom * if stretches { own } else { fit[0].min(fit[1]) });
        let centre = [0, 1].map(|axis| {
            let half = (f64::from(rect.size()[axis]) / 2.0 / scale[axis]).min(size[axis] / 2.0);
            (camera.centre[axis] * size[axis]).max(half).min(size[axis] - half)
        });
        Projection { rect, size, scale, centre }
    }

    fn to_screen(&self, cell: [f64; 2]) -> Pos2 {
        let [x, y] = [0, 1].map(|axis| ((cell[axis] - self.centre[axis]) * self.scale[axis]) as f32);
        self.rect.center() + vec2(x, y)
    }

    fn to_cells(&self, point: Pos2) -> [f64; 2] {
        [0, 1].map(|axis| f64::from((point - self.rect.center())[axis]) / self.scale[axis] + self.centre[axis])
    }

    /// Whether a block of `cells` is at least `points` large on screen.
    fn has_room(&self, cells: [usize; 2], points: [f64; 2]) -> bool {
        (0..2).all(|axis| cells[axis] as f64 * self.scale[axis] >= points[axis])
    }

    fn cells_rect(&self, first: [usize; 2], counts: [usize; 2]) -> Rect {
        let corner = |share: f64| self.to_screen([0, 1].map(|axis| first[axis] as f64 + share * counts[axis] as f64));
        Rect::from_min_max(corner(0.0), corner(1.0))
    }

    /// The camera after a drag, and after the wheel has zoomed about the pointer.
    fn steer(&self, ui: &mut Ui, response: &Response, camera: PictureCamera) -> PictureCamera {
        let mut factor = 1.0;
        let mut anchor = Vec2::ZERO;
        if let Some(pointer) = response.hover_pos() {
            let (pinch, wheel) =
                ui.input_mut(|input| (input.zoom_delta(), std::mem::take(&mut input.smooth_scroll_delta)));
            let most = (LARGEST_CELL / self.scale[0].min(self.scale[1])).max(1.0);
            factor = f64::from(pinch * (wheel.y / 200.0).exp()).min(most).max(1.0 / camera.zoom);
            anchor = pointer - self.rect.center();
        }
        if factor == 1.0 && response.drag_delta() == Vec2::ZERO {
            return camera;
        }
        let centre = [0, 1].map(|axis| {
            let moved = f64::from(anchor[axis]) * (1.0 - 1.0 / factor) - f64::from(response.drag_delta()[axis]);
            (self.centre[axis] + moved / self.scale[axis]) / self.size[axis]
        });
        PictureCamera { zoom: (camera.zoom * factor).max(1.0), centre }
    }

    /// The corners of the blocks of `pitch` cells that are in view.
    fn visible_blocks(&self, pitch: [usize; 2]) -> Vec<[usize; 2]> {
        let first = self.to_cells(self.rect.min);
        let last = self.to_cells(self.rect.max);
        let [columns, rows] = [0, 1].map(|axis| {
            let start = first[axis] as usize / pitch[axis] * pitch[axis];
            (start..last[axis].min(self.size[axis]).ceil() as usize).step_by(pitch[axis])
        });
        rows.flat_map(|y| columns.clone().map(move |x| [x, y])).collect()
    }

    /// What to render. It is rounded outward, so that a small move of the camera asks for the same.
    fn crop(&self, mosaic: &Mosaic, paint: Paint, pixels_per_point: f32) -> MosaicCrop {
        let first = self.to_cells(self.rect.min);
        let last = self.to_cells(self.rect.max);
        let size = mosaic.size();
        let [(columns, x_step), (rows, y_step)] = [0, 1].map(|axis| {
            if size[axis] <= WHOLE_SIDE {
                return (0..size[axis], 1);
            }
            let sharp = (1.0 / (self.scale[axis] * f64::from(pixels_per_point))) as usize;
            let in_view = (last[axis].min(self.size[axis]) - first[axis].max(0.0)) as usize;
            let step =
                (1usize << sharp.max(1).ilog2()).max(in_view.div_ceil(LARGEST_TEXTURE - 256).next_power_of_two());
            let block = step.saturating_mul(64);
            let start = (first[axis] as usize).min(size[axis] - 1) / block * block;
            (start..(last[axis] as usize / block + 1).saturating_mul(block).min(size[axis]), step)
        });
        MosaicCrop { mosaic: mosaic.clone(), cells: [columns, rows], steps: [x_step, y_step], paint }
    }
}

#[derive(Default)]
pub struct PictureView {
    texture: Derived<(u64, MosaicCrop), (MosaicCrop, TextureHandle)>,
}

impl PictureView {
    pub fn show(&mut self, ui: &mut Ui, shown: &ShownTensor, options: &mut ViewOptions) {
        let colors = palette(ui);
        let mut rect = ui.max_rect();
        ui.painter().rect_filled(rect, RADIUS, colors.canvas);
        let Some(statistics) = shown.statistics else { return };
        let paint = match options.mode {
            Mode::Image => rgb_paint(statistics, options.clips_outliers),
            _ => {
                let range = common_range(statistics, shown.alike, options.clips_outliers);
                Paint::Scale(ColourScale::new(range, ui.visuals().dark_mode))
            }
        };
        rect = rect.shrink(space::M);
        paint_legend(ui, take_right(&mut rect, LEGEND_WIDTH), paint, statistics);
        if rect.width() < 1.0 || rect.height() < 1.0 {
            return;
        }

        let mosaic = Mosaic::new(options, rect.aspect_ratio());
        let stretches =
            options.mode == Mode::HeatMap && options.other_axes().next().is_none() && mosaic.tile[0] != mosaic.tile[1];
        let project = |camera| Projection::new(rect, mosaic.size(), stretches, camera);
        let response = ui.interact(rect, ui.id().with("picture"), Sense::click_and_drag());
        response.widget_info(|| WidgetInfo::labeled(WidgetType::Image, true, "Picture of the values"));
        let cursor = mosaic.cell_of(options.position());
        if shown.reveals {
            options.camera.centre = [0, 1].map(|axis| (cursor[axis] as f64 + 0.5) / mosaic.size()[axis] as f64);
        }
        options.camera = project(options.camera).steer(ui, &response, options.camera);
        let projection = project(options.camera);

        self.paint_texture(ui, shown, &projection, projection.crop(&mosaic, paint, ui.pixels_per_point()));
        paint_outlines(ui, &mosaic, &projection);
        paint_captions(ui, shown, options, &mosaic, &projection, paint);
        if options.position() > 0 {
            paint_cursor(ui, &projection, cursor);
        }
        let pointed =
            response.hover_pos().map(|point| projection.to_cells(point)).filter(|&[x, y]| x >= 0.0 && y >= 0.0);
        if let Some(position) = pointed.and_then(|cell| mosaic.position(cell.map(|side| side as usize))) {
            if response.clicked() {
                options.select(position);
            }
            if response.double_clicked() && options.mode == Mode::Channels {
                options.mode = Mode::HeatMap;
                options.camera = PictureCamera::WHOLE;
            }
            ui.set_cursor_icon(if response.dragged() { CursorIcon::Grabbing } else { CursorIcon::Crosshair });
            let channels = mosaic.colour_stride.map_or(vec![0], |stride| vec![0, stride, 2 * stride]);
            let lines: Vec<String> = channels.iter().map(|offset| shown.describe(position + offset)).collect();
            super::readout::at_pointer(&response, &lines.join("\n"));
        }
    }

    fn paint_texture(&mut self, ui: &Ui, shown: &ShownTensor, projection: &Projection, wanted: MosaicCrop) {
        let [width, height] = wanted.pixels();
        let key = (shown.version, wanted.clone());
        let mosaic_size = wanted.mosaic.size();
        self.texture.update(ui, key, width * height, || {
            let view = shown.view.clone();
            let ctx = ui.ctx().clone();
            Box::new(move |job| {
                let texture = ctx.load_texture("tensor", wanted.render(&view, job)?, CRISP);
                Ok((wanted, texture))
            })
        });
        // The last texture stands in while the next is rendered.
        let Some(latest) = self.texture.latest().filter(|latest| latest.0.mosaic.size() == mosaic_size) else { return };
        let (crop, texture) = &*latest;
        let painter = ui.painter_at(projection.rect);
        let counts = [0, 1].map(|axis| crop.cells[axis].len());
        let [u, v] = [0, 1].map(|axis| counts[axis] as f32 / (crop.pixels()[axis] as f32 * crop.steps[axis] as f32));
        let on_screen = projection.cells_rect([crop.cells[0].start, crop.cells[1].start], counts);
        painter.image(texture.id(), on_screen, Rect::from_min_max(Pos2::ZERO, pos2(u, v)), Color32::WHITE);
        if crop.steps != [1, 1] {
            let note = format!("1 of {} values; zoom in for all", crop.steps[0].saturating_mul(crop.steps[1]));
            let galley = painter.layout_no_wrap(note, theme::small(), palette(ui).muted);
            let place = Align2::LEFT_BOTTOM.align_size_within_rect(galley.size(), projection.rect.shrink(space::S));
            painter.rect_filled(place.expand(space::S), RADIUS, palette(ui).canvas.gamma_multiply(0.9));
            painter.galley(place.min, galley, Color32::PLACEHOLDER);
        }
    }
}

/// Keeps a usual range of pixels as it is, if the values fill a good part of it.
fn rgb_paint(statistics: &Statistics, clips_outliers: bool) -> Paint {
    let (low, high) = shown_range(statistics, clips_outliers);
    let usual = [(0.0, 1.0), (-1.0, 1.0), (0.0, 255.0), (-128.0, 127.0)]
        .into_iter()
        .find(|&(black, white)| black <= low && high <= white && high - low > (white - black) * 0.6);
    let (black, white) = usual.unwrap_or((low, high));
    Paint::Rgb(black, white)
}

/// Zero has nearly the colour of the background, so a tile that is large enough gets an edge.
fn paint_outlines(ui: &Ui, mosaic: &Mosaic, projection: &Projection) {
    let painter = ui.painter_at(projection.rect.expand(1.0));
    let edge = Stroke::new(1.0, palette(ui).strong_border);
    if projection.has_room(mosaic.tile, [10.0; 2]) {
        for corner in projection.visible_blocks(mosaic.pitch()).into_iter().filter(|&at| mosaic.position(at).is_some())
        {
            let tile = projection.cells_rect(corner, mosaic.tile).intersect(projection.rect.expand(space::S));
            painter.rect_stroke(tile, 0, edge, StrokeKind::Outside);
        }
    }
}

/// Where there is room: each cell's value, or else each tile's number.
fn paint_captions(
    ui: &Ui,
    shown: &ShownTensor,
    options: &ViewOptions,
    mosaic: &Mosaic,
    projection: &Projection,
    paint: Paint,
) {
    let painter = ui.painter_at(projection.rect);
    let font = FontId::monospace(10.5);

    if let Paint::Scale(scale) = paint
        && projection.has_room([1, 1], [54.0, 16.0])
    {
        for cell in projection.visible_blocks([1, 1]) {
            let Some(value) = mosaic.position(cell).map(|position| shown.view.number(position)) else { continue };
            let ink = if scale.colour(value).intensity() > 0.55 { Color32::BLACK } else { Color32::WHITE };
            painter.text(
                projection.cells_rect(cell, [1, 1]).center(),
                Align2::CENTER_CENTER,
                rounded(value, 3),
                font.clone(),
                ink,
            );
        }
    } else if options.mode != Mode::HeatMap && projection.has_room(mosaic.tile, [44.0, 44.0]) {
        let colour_axis = if options.mode == Mode::Image { options.colour_axis() } else { None };
        let axes: Vec<usize> = options.other_axes().filter(|&axis| Some(axis) != colour_axis).collect();
        if axes.is_empty() {
            return;
        }
        for corner in projection.visible_blocks(mosaic.pitch()) {
            let Some(at) = mosaic.position(corner).map(|position| unravel(position, &options.shape)) else { continue };
            let numbers: Vec<String> =
                axes.iter().map(|&axis| shown.view.axes()[axis].coordinate(at[axis]).to_string()).collect();
            let galley = painter.layout_no_wrap(numbers.join(","), font.clone(), Color32::WHITE);
            let plate =
                Rect::from_min_size(projection.cells_rect(corner, [1, 1]).min, galley.size() + vec2(space::S, 0.0));
            painter.rect_filled(plate, 0, Color32::from_black_alpha(120));
            painter.galley(plate.min + vec2(space::XS, 0.0), galley, Color32::WHITE);
        }
    }
}

fn paint_cursor(ui: &Ui, projection: &Projection, cursor: [usize; 2]) {
    let cell = projection.cells_rect(cursor, [1, 1]);
    let painter = ui.painter_at(projection.rect.expand(space::S));
    let mark = Rect::from_center_size(cell.center(), cell.size().max(Vec2::splat(5.0)));
    painter.rect_stroke(mark, 1, Stroke::new(2.5, Color32::BLACK), StrokeKind::Middle);
    painter.rect_stroke(mark, 1, Stroke::new(1.0, Color32::WHITE), StrokeKind::Middle);
}

fn paint_legend(ui: &Ui, mut rect: Rect, paint: Paint, statistics: &Statistics) {
    const BANDS: u32 = 16;
    let colors = palette(ui);
    let painter = ui.painter();
    rect.min.x += space::M;
    if statistics.nans + statistics.infinities > 0 {
        let swatch = Rect::from_min_size(rect.left_bottom() - vec2(0.0, 10.0), Vec2::splat(10.0));
        painter.rect_filled(swatch, 2, NOT_FINITE);
        paint_mono(painter, swatch.right_center() + vec2(space::S, 0.0), Align2::LEFT_CENTER, "nan inf", colors.muted);
        rect.max.y -= space::XL;
    }
    let bar = Rect::from_min_size(rect.min, vec2(10.0, rect.height()));
    let mut mesh = Mesh::default();
    for band in 0..=BANDS {
        let share = band as f32 / BANDS as f32;
        let colour = match paint {
            Paint::Scale(scale) => scale.at(share),
            Paint::Rgb(..) => Color32::from_gray((share * 255.0) as u8),
        };
        mesh.colored_vertex(bar.lerp_inside(vec2(0.0, 1.0 - share)), colour);
        mesh.colored_vertex(bar.lerp_inside(vec2(1.0, 1.0 - share)), colour);
        if band > 0 {
            mesh.add_triangle(2 * band - 2, 2 * band - 1, 2 * band);
            mesh.add_triangle(2 * band - 1, 2 * band + 1, 2 * band);
        }
    }
    painter.add(mesh);
    painter.rect_stroke(bar, 0, Stroke::new(1.0, colors.border), StrokeKind::Outside);
    let (Paint::Rgb(low, high) | Paint::Scale(ColourScale { low, high, .. })) = paint;
    let marks = [(Align2::LEFT_TOP, high), (Align2::LEFT_BOTTOM, low), (Align2::LEFT_CENTER, low / 2.0 + high / 2.0)];
    for (anchor, value) in marks.into_iter().take(if bar.height() > 50.0 { 3 } else { 2 }) {
        paint_mono(
            painter,
            anchor.pos_in_rect(&bar) + vec2(bar.width() + space::S, 0.0),
            anchor,
            rounded(value, 3),
            colors.muted,
        );
    }
}
