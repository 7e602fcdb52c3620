//! The look of boxes, frames and wires, in the scene's coordinates and on any surface.

use super::card::{self, CHEVRON_WIDTH, Card, FOOTER_HEIGHT, HEADING_HEIGHT, Look, PADDING, ROW_HEIGHT, RowTarget};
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
    let (rect, card, radius) = (block.rect, &block.card, block_radius(block));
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
    let (left, right) = (rect.min.x + PADDING, rect.max.x - PADDING);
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
    for (index, row) in card.rows.iter().enumerate() {
        let y = rect.min.y + Card::row_span(index)[0] + ROW_HEIGHT / 2.0;
        let color = if matches!(row.target, Some(RowTarget::Graph(_))) { palette.selection } else { palette.text };
        surface.text(point(left, y), Align::Left, Font::Body, palette.muted, &row.key);
        let (x, align) = if row.key.is_empty() { (left, Align::Left) } else { (right, Align::Right) };
        surface.text(point(x, y), align, Font::Body, color, &row.text);
    }
    if let Some(footer) = &card.footer {
        let strip = Rect { min: point(rect.min.x, rect.max.y - FOOTER_HEIGHT), max: rect.max };
        let activation = palette.category(Category::Activation);
        let (fill, font, ink) = match card.look {
            Look::Group => (palette.card.mixed(palette.group, 0.4), Font::Small, palette.muted),
            _ => (palette.card.mixed(activation, 0.22), Font::Badge, activation.mixed(palette.text, 0.45)),
        };
        surface.fill(strip, [0.0, radius], fill);
        surface.text(point(left, strip.center().y), Align::Left, font, ink, footer);
    }
    surface.outline(rect, radius, border);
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
    let (start, title) =
        (frame.rect.min + point(PADDING, FRAME_HEADING_HEIGHT / 2.0 + 1.0), card::frame_title(diagram, frame.group));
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
    if let Some(tip) = waypoints.last_mut().filter(|_| arrives) {
        let corner = |across: f64, along: f64| *tip + scene.style.direction.orient(point(across, -along));
        let (half, length) = (ARROW_WIDTH + width / 4.0, ARROW_LENGTH);
        let (corners, stop) = ([*tip, corner(-half, length), corner(half, length)], corner(0.0, 4.0));
        surface.triangle(corners, color);
        *tip = stop;
    }
    surface.route(&waypoints, Pen { color, width, dashed: wire.value.is_none() });
}

pub fn label(surface: &mut dyn Surface, label: &Label, palette: &Palette) {
    if let Some(depth) = label.plate {
        surface.fill(label.rect.grown(1.0), [2.0; 2], palette.frame(depth));
    }
    surface.text(label.rect.center(), Align::Center, Font::Small, palette.muted, &label.text);
}
