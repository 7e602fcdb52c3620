//! Line icons, drawn on a grid of 16 by 16 so that they are sharp at any scale and need no font.

use eframe::egui::{Color32, Painter, Pos2, Rect, Shape, Stroke, vec2};

pub const SIZE: f32 = 16.0;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Icon {
    Check,
    ChevronDown,
    ChevronLeft,
    ChevronRight,
    ChevronUp,
    Close,
    Compare,
    Copy,
    Edit,
    Error,
    Export,
    File,
    Fit,
    Folder,
    Graph,
    Info,
    Minus,
    PaneBottom,
    PaneLeft,
    PaneRight,
    Pin,
    Play,
    Plus,
    Reset,
    Search,
    Step,
    StepOut,
    StepOver,
    Stop,
    Table,
    Target,
    Warning,
}

type Points = &'static [(f32, f32)];

#[derive(Clone, Copy)]
enum IconPart {
    Line(Points),
    Outline(Points),
    /// A convex polygon.
    Solid(Points),
    /// Centre and radius.
    Ring(f32, f32, f32),
    Disc(f32, f32, f32),
}

use IconPart::{Disc, Line, Outline, Ring, Solid};

const WINDOW: IconPart = Outline(&[(2.0, 3.0), (14.0, 3.0), (14.0, 13.0), (2.0, 13.0)]);
const CIRCLE: IconPart = Ring(8.0, 8.0, 6.0);

impl Icon {
    #[rustfmt::skip]
    fn parts(self) -> &'static [IconPart] {
        match self {
            Icon::Check => &[Line(&[(3.0, 8.5), (6.5, 12.0), (13.0, 4.5)])],
            Icon::ChevronDown => &[Line(&[(4.5, 6.5), (8.0, 10.0), (11.5, 6.5)])],
            Icon::ChevronLeft => &[Line(&[(9.5, 4.5), (6.0, 8.0), (9.5, 11.5)])],
            Icon::ChevronRight => &[Line(&[(6.5, 4.5), (10.0, 8.0), (6.5, 11.5)])],
            Icon::ChevronUp => &[Line(&[(4.5, 10.0), (8.0, 6.5), (11.5, 10.0)])],
            Icon::Close => &[Line(&[(4.5, 4.5), (11.5, 11.5)]), Line(&[(11.5, 4.5), (4.5, 11.5)])],
            Icon::Compare => &[
                Line(&[(2.5, 5.0), (13.0, 5.0)]), Line(&[(10.5, 2.5), (13.0, 5.0), (10.5, 7.5)]),
                Line(&[(13.5, 11.0), (3.0, 11.0)]), Line(&[(5.5, 8.5), (3.0, 11.0), (5.5, 13.5)]),
            ],
            Icon::Copy => &[
                Outline(&[(6.0, 6.0), (13.0, 6.0), (13.0, 13.0), (6.0, 13.0)]),
                Line(&[(3.0, 10.0), (3.0, 3.0), (10.0, 3.0)]),
            ],
            Icon::Edit => &[
                Outline(&[(3.0, 13.0), (3.6, 10.0), (10.8, 2.8), (13.2, 5.2), (6.0, 12.4)]), Line(&[(9.2, 4.4), (11.6, 6.8)]),
            ],
            Icon::Error => &[CIRCLE, Line(&[(5.8, 5.8), (10.2, 10.2)]), Line(&[(10.2, 5.8), (5.8, 10.2)])],
            Icon::Export => &[
                Line(&[(8.0, 2.0), (8.0, 10.0)]), Line(&[(5.0, 7.0), (8.0, 10.0), (11.0, 7.0)]),
                Line(&[(3.0, 10.5), (3.0, 13.5), (13.0, 13.5), (13.0, 10.5)]),
            ],
            Icon::File => &[
                Outline(&[(3.5, 2.0), (9.0, 2.0), (12.5, 5.5), (12.5, 14.0), (3.5, 14.0)]),
                Line(&[(9.0, 2.0), (9.0, 5.5), (12.5, 5.5)]),
            ],
            Icon::Fit => &[
                Line(&[(2.5, 6.0), (2.5, 2.5), (6.0, 2.5)]), Line(&[(10.0, 2.5), (13.5, 2.5), (13.5, 6.0)]),
                Line(&[(13.5, 10.0), (13.5, 13.5), (10.0, 13.5)]), Line(&[(6.0, 13.5), (2.5, 13.5), (2.5, 10.0)]),
            ],
            Icon::Folder => &[Outline(&[(2.0, 3.5), (6.5, 3.5), (8.0, 5.5), (14.0, 5.5), (14.0, 13.0), (2.0, 13.0)])],
            Icon::Graph => &[
                Ring(8.0, 3.5, 2.0), Ring(3.5, 12.5, 2.0), Ring(12.5, 12.5, 2.0),
                Line(&[(7.0, 5.3), (4.4, 10.7)]), Line(&[(9.0, 5.3), (11.6, 10.7)]),
            ],
            Icon::Info => &[CIRCLE, Line(&[(8.0, 7.2), (8.0, 11.2)]), Disc(8.0, 5.2, 0.9)],
            Icon::Minus => &[Line(&[(3.5, 8.0), (12.5, 8.0)])],
            Icon::PaneBottom => &[WINDOW, Solid(&[(2.0, 9.5), (14.0, 9.5), (14.0, 13.0), (2.0, 13.0)])],
            Icon::PaneLeft => &[WINDOW, Solid(&[(2.0, 3.0), (6.0, 3.0), (6.0, 13.0), (2.0, 13.0)])],
            Icon::PaneRight => &[WINDOW, Solid(&[(10.0, 3.0), (14.0, 3.0), (14.0, 13.0), (10.0, 13.0)])],
            Icon::Pin => &[
                Outline(&[(5.5, 2.5), (10.5, 2.5), (10.0, 7.0), (12.0, 10.0), (4.0, 10.0), (6.0, 7.0)]),
                Line(&[(8.0, 10.0), (8.0, 14.5)]),
            ],
            Icon::Play => &[Solid(&[(4.5, 3.0), (13.0, 8.0), (4.5, 13.0)])],
            Icon::Plus => &[Line(&[(3.5, 8.0), (12.5, 8.0)]), Line(&[(8.0, 3.5), (8.0, 12.5)])],
            Icon::Reset => &[
                Line(&[
                    (3.2, 5.8), (4.8, 3.8), (7.0, 2.9), (9.6, 3.0), (11.8, 4.4), (13.0, 6.6), (13.1, 9.0),
                    (12.0, 11.3), (10.0, 12.8), (7.5, 13.2), (5.2, 12.4), (3.5, 10.6),
                ]),
                Line(&[(2.7, 2.5), (2.7, 6.2), (6.4, 6.2)]),
            ],
            Icon::Search => &[Ring(7.0, 7.0, 4.2), Line(&[(10.2, 10.2), (13.8, 13.8)])],
            Icon::Step => &[Solid(&[(3.5, 3.5), (10.5, 8.0), (3.5, 12.5)]), Line(&[(12.0, 3.5), (12.0, 12.5)])],
            Icon::StepOut => &[
                Line(&[(8.0, 9.5), (8.0, 2.0)]), Line(&[(5.0, 5.0), (8.0, 2.0), (11.0, 5.0)]), Disc(8.0, 12.8, 1.6),
            ],
            Icon::StepOver => &[
                Line(&[(2.5, 9.0), (3.6, 6.2), (5.6, 4.4), (8.0, 3.8), (10.4, 4.4), (12.4, 6.2), (13.5, 9.0)]),
                Line(&[(10.0, 8.2), (13.5, 9.0), (14.5, 5.5)]), Disc(8.0, 11.8, 1.6),
            ],
            Icon::Stop => &[Solid(&[(4.0, 4.0), (12.0, 4.0), (12.0, 12.0), (4.0, 12.0)])],
            Icon::Table => &[WINDOW, Line(&[(2.0, 6.5), (14.0, 6.5)]), Line(&[(6.0, 3.0), (6.0, 13.0)])],
            Icon::Target => &[Ring(8.0, 8.0, 5.5), Disc(8.0, 8.0, 2.0)],
            Icon::Warning => &[
                Outline(&[(8.0, 2.3), (14.3, 13.3), (1.7, 13.3)]), Line(&[(8.0, 6.2), (8.0, 9.6)]), Disc(8.0, 11.3, 0.8),
            ],
        }
    }

    /// Fills the square `rect`.
    pub fn paint(self, painter: &Painter, rect: Rect, color: Color32) {
        let scale = rect.width() / SIZE;
        let stroke = Stroke::new(1.3 * scale.sqrt(), color);
        let at = |x, y| rect.min + vec2(x, y) * scale;
        let path = |points: Points| points.iter().map(|&(x, y)| at(x, y)).collect::<Vec<Pos2>>();
        painter.extend(self.parts().iter().map(|&part| match part {
            Line(points) => Shape::line(path(points), stroke),
            Outline(points) => Shape::closed_line(path(points), stroke),
            Solid(points) => Shape::convex_polygon(path(points), color, Stroke::NONE),
            Ring(x, y, radius) => Shape::circle_stroke(at(x, y), radius * scale - stroke.width / 2.0, stroke),
            Disc(x, y, radius) => Shape::circle_filled(at(x, y), radius * scale, color),
        }));
    }
}
