//! The look of boxes, frames and wires, in the scene's coordinates and on any surface.

use super::card::{self, CHEVRON_WIDTH, Card, FOOTER_HEIGHT, HEADING_HEIGHT, Look, PADDING, ROW_HEIGHT, RowTarget};
use super::colouring::Colouring;
use super::diagram::Diagram;
use super::geometry::{Point, Rect, point};
use super::measure::Font;
use super::palette::{Color, Palette};
use super::scene::{Block, Frame, Label, Scene, Wire};
use tensorscope_core::model::catalogue::Category;

pub const FRAME_HEADING_HEIGHT: f64 = 24.0;
pub const WIRE_WIDTH: f64 = 1.2;
const RADIUS: f64 = 5.0;
pub const FRAME_RADIUS: f64 = 8.0;
const ARROW_LENGTH: f64 = 6.5;
const ARROW_WIDTH: f64 = 3.2;

#[derive(Clone, Copy)]
pub struct Pen {
    pub color: Color,
    pub width: f64,
    pub dashed: bool,
}

impl Pen {
    pub fn solid(color: Color, width: f64) -> Pen {
        Pen { color, width, dashed: false }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Align {
    Left,
    Center,
    Right,
}

pub trait Surface {
    /// `radii` round the top corners and the bottom ones.
    fn fill(&mut self, rect: Rect, radii: [f64; 2], color: Color);
    fn outline(&mut self, rect: Rect, radius: f64, pen: Pen);
    /// `at` is level with the middle of the line.
    fn text(&mut self, at: Point, align: Align, font: Font, color: Color, text: &str);
    /// A line through waypoints, as [`smooth`](super::smooth) joins them.
    fn route(&mut self, waypoints: &[Point], pen: Pen);
    fn triangle(&mut self, corners: [Point; 3], color: Color);
}

/// The colour by which a block is known from afar.
pub fn block_color(block: &Block, palette: &Palette) -> Color {
    match block.card.look {
        Look::Operator(category) => palette.category(category),
        Look::Group => palette.group.mixed(palette.edge, 0.45),
        Look::Terminal | Look::Ghost { .. } => palette.edge,
    }
}

pub fn block_radius(block: &Block) -> f64 {
    if matches!(block.card.look, Look::Operator(_) | Look::Group) { RADIUS } else { HEADING_HEIGHT / 2.0 }
}

/// `heading` takes the place of the category's colour.
pub fn block(surface: &mut dyn Surface, block: &Block, palette: &Palette, heading: Option<Color>) {
    let rect = block.rect;
    let card = &block.card;
    let radius = block_radius(block);
    let (fill, ink, border) = match (card.look, heading) {
        (Look::Ghost { is_fault }, _) => {
            let color = if is_fault { palette.alarm } else { palette.muted };
            (palette.background, color, Pen { color, width: 1.0, dashed: true })
        }
        (_, Some(color)) => (color, color.ink(), Pen::solid(color, 1.0)),
        (Look::Operator(category), _) => {
            let color = palette.category(category);
            (color, color.ink(), Pen::solid(color, 1.0))
        }
        (Look::Terminal, _) => (palette.card, palette.text, Pen::solid(palette.edge, 1.0)),
        (Look::Group, _) => (palette.group, palette.text, Pen::solid(palette.border, 1.0)),
    };
    if card.look == Look::Group {
        let behind = rect.moved(point(3.0, 3.0));
        surface.fill(behind, [radius; 2], palette.group);
        surface.outline(behind, radius, Pen::solid(palette.border, 1.0));
    }
    let is_plain = card.rows.is_empty() && card.footer.is_none();
    surface.fill(rect, [radius; 2], if is_plain { fill } else { palette.card });
    let left = rect.min.x + PADDING;
    let title_y = if is_plain { rect.center().y } else { rect.min.y + HEADING_HEIGHT / 2.0 };
    if !is_plain {
        surface.fill(Rect::new(rect.min, point(rect.width(), HEADING_HEIGHT)), [radius, 0.0], fill);
    }
    match card.look {
        Look::Group => {
            chevron(surface, point(left + 3.0, title_y), false, ink);
            surface.text(point(left + CHEVRON_WIDTH, title_y), Align::Left, Font::Title, ink, &card.title);
        }
        _ if is_plain => surface.text(rect.center(), Align::Center, Font::Title, ink, &card.title),
        _ => surface.text(point(left, title_y), Align::Left, Font::Title, ink, &card.title),
    }
    rows(surface, block, palette);
    footer(surface, block, palette);
    surface.outline(rect, radius, border);
}

fn rows(surface: &mut dyn Surface, block: &Block, palette: &Palette) {
    for (index, row) in block.card.rows.iter().enumerate() {
        let y = block.rect.min.y + Card::row_span(index)[0] + ROW_HEIGHT / 2.0;
        let left = point(block.rect.min.x + PADDING, y);
        let right = point(block.rect.max.x - PADDING, y);
        let color = if matches!(row.target, Some(RowTarget::Graph(_))) { palette.selection } else { palette.text };
        if row.key.is_empty() {
            surface.text(left, Align::Left, Font::Body, color, &row.text);
        } else {
            surface.text(left, Align::Left, Font::Body, palette.muted, &row.key);
            surface.text(right, Align::Right, Font::Body, color, &row.text);
        }
    }
}

fn footer(surface: &mut dyn Surface, block: &Block, palette: &Palette) {
    let Some(footer) = &block.card.footer else { return };
    let strip = Rect { min: point(block.rect.min.x, block.rect.max.y - FOOTER_HEIGHT), max: block.rect.max };
    let activation = palette.category(Category::Activation);
    let (fill, font, ink) = match block.card.look {
        Look::Group => (palette.card.mixed(palette.group, 0.4), Font::Small, palette.muted),
        _ => (palette.card.mixed(activation, 0.22), Font::Badge, activation.mixed(palette.text, 0.45)),
    };
    surface.fill(strip, [0.0, block_radius(block)], fill);
    surface.text(point(strip.min.x + PADDING, strip.center().y), Align::Left, font, ink, footer);
}

/// A word on a pill, which begins or ends at `at`.
pub fn tag(surface: &mut dyn Surface, at: Point, align: Align, color: Color, text: &str) {
    let size = point(Font::Badge.width(text) + 10.0, 15.0);
    let rect = Rect::new(at - point(if align == Align::Left { 0.0 } else { size.x }, size.y / 2.0), size);
    surface.fill(rect, [size.y / 2.0; 2], color);
    surface.text(rect.center(), Align::Center, Font::Badge, color.ink(), text);
}

/// The badge of the block with this `index`, and its time.
pub fn figures(surface: &mut dyn Surface, block: &Block, index: u32, colouring: &Colouring, palette: &Palette) {
    let tint = colouring.tints.get(&index);
    if let Some((_, badge)) = tint.filter(|(_, badge)| !badge.is_empty()) {
        let at = point(block.rect.center().x + 9.0, block.rect.min.y - 6.0);
        tag(surface, at, Align::Left, palette.text.mixed(palette.background, 0.15), badge);
    }
    if let Some(time) = colouring.times.get(&index) {
        let at = point(block.rect.max.x - PADDING, block.rect.min.y + HEADING_HEIGHT / 2.0);
        surface.text(at, Align::Right, Font::Small, tint.map_or(palette.text, |(color, _)| color.ink()), time);
    }
}

fn chevron(surface: &mut dyn Surface, at: Point, is_open: bool, color: Color) {
    let corners = [point(-2.2, -3.6), point(3.0, 0.0), point(-2.2, 3.6)];
    surface.triangle(corners.map(|corner| at + if is_open { corner.transposed() } else { corner }), color);
}

fn repeat_mark(diagram: &Diagram, group: u32) -> Option<String> {
    diagram.groups[group].repeat.map(|(place, count)| format!("{place}/{count}"))
}

/// The room that the title of an open group takes, with its margins.
pub fn frame_heading_width(diagram: &Diagram, group: u32) -> f64 {
    let mark = repeat_mark(diagram, group).map_or(0.0, |mark| Font::Small.width(&mark) + 6.0);
    2.0 * PADDING + CHEVRON_WIDTH + Font::Title.width(&card::frame_title(diagram, group)) + mark
}

pub fn frame(surface: &mut dyn Surface, diagram: &Diagram, frame: &Frame, palette: &Palette) {
    surface.fill(frame.rect, [FRAME_RADIUS; 2], palette.frame(diagram.groups[frame.group].depth));
    surface.outline(frame.rect, FRAME_RADIUS, Pen::solid(palette.border.mixed(palette.background, 0.35), 1.0));
    let start = frame.rect.min + point(PADDING, FRAME_HEADING_HEIGHT / 2.0 + 1.0);
    let title = card::frame_title(diagram, frame.group);
    chevron(surface, start + point(3.0, 0.0), true, palette.muted);
    surface.text(start + point(CHEVRON_WIDTH, 0.0), Align::Left, Font::Title, palette.muted, &title);
    if let Some(mark) = repeat_mark(diagram, frame.group) {
        let at = start + point(CHEVRON_WIDTH + Font::Title.width(&title) + 6.0, 0.5);
        surface.text(at, Align::Left, Font::Small, palette.muted, &mark);
    }
}

/// A wire that stands out is drawn `whole`, with the trunk that it otherwise leaves to another.
pub fn wire(surface: &mut dyn Surface, scene: &Scene, wire: &Wire, color: Color, width: f64, whole: bool) {
    let mut waypoints = (if whole { scene.route(wire) } else { scene.drawn(wire) }).to_vec();
    let arrives = wire.target.is_some() && (whole || wire.route.drawn.end == wire.route.points.end);
    if arrives && let Some(tip) = waypoints.last_mut() {
        let direction = scene.style.direction;
        let base = *tip - direction.orient(point(0.0, ARROW_LENGTH));
        let wing = direction.orient(point(ARROW_WIDTH + width / 4.0, 0.0));
        surface.triangle([*tip, base - wing, base + wing], color);
        // The line stops inside the arrowhead, or its square end would blunt the tip.
        *tip = *tip - direction.orient(point(0.0, 4.0));
    }
    surface.route(&waypoints, Pen { color, width, dashed: wire.value.is_none() });
}

pub fn label(surface: &mut dyn Surface, label: &Label, palette: &Palette) {
    if let Some(depth) = label.plate {
        surface.fill(label.rect.grown(1.0), [2.0; 2], palette.frame(depth));
    }
    surface.text(label.rect.center(), Align::Center, Font::Small, palette.muted, &label.text);
}
