//! A scene as SVG. Text stays text, so that it can be searched and edited.

use std::fmt::Write;

use super::colouring::Colouring;
use super::geometry::{Direction, Point, Rect, point, smooth};
use super::measure::Font;
use super::paint::{self, Align, Pen, Surface};
use super::palette::{Color, Palette};
use super::scene::Scene;

const MARGIN: f64 = 20.0;
const LEGEND_LINE: f64 = 18.0;
const SWATCH: f64 = 10.0;
/// From the middle of a line of Inter to its baseline, in ems.
const BASELINE: f64 = 0.36;

pub fn document(scene: &Scene, palette: &Palette, colouring: &Colouring) -> String {
    let legend_area = legend_area(scene, colouring);
    let page = scene.bounds.union(legend_area).grown(MARGIN);
    let Point { x, y } = page.min;
    let Point { x: width, y: height } = page.size();
    let mut svg = Svg { text: String::new(), direction: scene.style.direction };
    svg.line(format_args!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="{x} {y} {width} {height}""#
    ));
    svg.line(format_args!(r#"  style="font-variant-ligatures: none""#));
    svg.line(format_args!(r#"  font-family="Inter, Helvetica, Arial, sans-serif" fill="none" xml:space="preserve">"#));
    svg.fill(page, [0.0; 2], palette.background);
    for frame in &scene.frames {
        paint::frame(&mut svg, &scene.diagram, frame, palette);
    }
    for wire in &scene.wires {
        paint::wire(&mut svg, scene, wire, palette.edge, paint::WIRE_WIDTH, false);
    }
    for (index, block) in (0..).zip(&scene.blocks) {
        paint::block(&mut svg, block, palette, colouring.tints.get(&index).map(|&(color, _)| color));
    }
    for label in &scene.labels {
        paint::label(&mut svg, label, palette);
    }
    for (index, block) in (0..).zip(&scene.blocks) {
        paint::figures(&mut svg, block, index, colouring, palette);
    }
    if !colouring.legend.is_empty() {
        legend(&mut svg, legend_area.min, colouring, palette);
    }
    svg.text + "</svg>\n"
}

/// Beside the top of the drawing, clear of the badges that stick out of it.
fn legend_area(scene: &Scene, colouring: &Colouring) -> Rect {
    if colouring.legend.is_empty() {
        return Rect::NOTHING;
    }
    let widths = colouring.legend.iter().map(|(_, text)| 2.0 * SWATCH + Font::Body.width(text));
    let size = point(
        widths.fold(Font::Title.width(&colouring.title), f64::max),
        LEGEND_LINE * (colouring.legend.len() + 1) as f64,
    );
    Rect::new(point(scene.bounds.max.x + 3.0 * MARGIN, scene.bounds.min.y), size)
}

fn legend(svg: &mut Svg, corner: Point, colouring: &Colouring, palette: &Palette) {
    let mut start = corner + point(0.0, LEGEND_LINE / 2.0);
    svg.text(start, Align::Left, Font::Title, palette.text, &colouring.title);
    for (color, text) in &colouring.legend {
        start.y += LEGEND_LINE;
        svg.fill(Rect::new(start - point(0.0, SWATCH / 2.0), point(SWATCH, SWATCH)), [2.0; 2], *color);
        svg.text(start + point(1.6 * SWATCH, 0.0), Align::Left, Font::Body, palette.muted, text);
    }
}

struct Svg {
    text: String,
    direction: Direction,
}

impl Svg {
    fn line(&mut self, line: std::fmt::Arguments<'_>) {
        writeln!(self.text, "{line}").expect("a string takes any text");
    }
}

/// To a hundredth, with no trailing zeros.
pub fn short(number: f64) -> f64 {
    (number * 100.0).round() / 100.0
}

fn stroke(pen: Pen) -> String {
    let dashes = if pen.dashed { r#" stroke-dasharray="4 3""# } else { "" };
    format!(r#"stroke="{}" stroke-width="{}"{dashes}"#, pen.color, pen.width)
}

fn place(rect: Rect) -> String {
    format!(r#"x="{}" y="{}" width="{}" height="{}""#, rect.min.x, rect.min.y, rect.width(), rect.height())
}

fn list(points: &[Point]) -> String {
    points.iter().map(|point| format!("{},{}", short(point.x), short(point.y))).collect::<Vec<_>>().join(" ")
}

/// A quarter of a circle that ends one radius away, in the directions `x` and `y`.
fn corner(radius: f64, x: f64, y: f64) -> String {
    format!("a{radius} {radius} 0 0 1 {} {}", x * radius, y * radius)
}

/// For the content of an element, in SVG and HTML alike.
pub fn escaped(text: &str) -> String {
    let allowed = text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), "\u{fffd}");
    allowed.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

impl Surface for Svg {
    fn fill(&mut self, rect: Rect, [top, bottom]: [f64; 2], color: Color) {
        if top == bottom {
            return self.line(format_args!(r#"<rect {} rx="{top}" fill="{color}"/>"#, place(rect)));
        }
        let Point { x: left, y: upper } = rect.min;
        let Point { x: right, y: lower } = rect.max;
        // Clockwise from the top of the left side.
        let path = [
            format!("M{left} {}{}", upper + top, corner(top, 1.0, -1.0)),
            format!("H{}{}", right - top, corner(top, 1.0, 1.0)),
            format!("V{}{}", lower - bottom, corner(bottom, -1.0, 1.0)),
            format!("H{}{}", left + bottom, corner(bottom, -1.0, -1.0)),
        ];
        self.line(format_args!(r#"<path d="{}z" fill="{color}"/>"#, path.concat()));
    }

    fn outline(&mut self, rect: Rect, radius: f64, pen: Pen) {
        self.line(format_args!(r#"<rect {} rx="{radius}" {}/>"#, place(rect.grown(-pen.width / 2.0)), stroke(pen)));
    }

    fn text(&mut self, at: Point, align: Align, font: Font, color: Color, text: &str) {
        if text.is_empty() {
            return;
        }
        let anchor = match align {
            Align::Left => "",
            Align::Center => r#" text-anchor="middle""#,
            Align::Right => r#" text-anchor="end""#,
        };
        let weight = if font.is_bold() { r#" font-weight="600""# } else { "" };
        let size = font.size();
        let x = short(at.x);
        let y = short(at.y + BASELINE * size);
        let text = escaped(text);
        self.line(format_args!(
            r#"<text x="{x}" y="{y}" font-size="{size}"{weight}{anchor} fill="{color}">{text}</text>"#
        ));
    }

    fn route(&mut self, waypoints: &[Point], pen: Pen) {
        let points = list(&smooth(waypoints, self.direction, 2.0));
        self.line(format_args!(r#"<polyline points="{points}" {}/>"#, stroke(pen)));
    }

    fn triangle(&mut self, corners: [Point; 3], color: Color) {
        self.line(format_args!(r#"<polygon points="{}" fill="{color}"/>"#, list(&corners)));
    }
}
