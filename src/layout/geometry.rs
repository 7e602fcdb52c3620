//! Points and rectangles of the drawing. They are f64, because f32 loses whole pixels down a long chain.

use std::ops::{Add, Mul, Sub};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Default, Debug, Serialize, Deserialize)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

pub const fn point(x: f64, y: f64) -> Point {
    Point { x, y }
}

impl Point {
    pub fn length(self) -> f64 {
        (self.x * self.x + self.y * self.y).sqrt()
    }

    pub fn transposed(self) -> Point {
        point(self.y, self.x)
    }

    pub fn lerp(self, other: Point, share: f64) -> Point {
        self + (other - self) * share
    }
}

impl Add for Point {
    type Output = Point;
    fn add(self, other: Point) -> Point {
        point(self.x + other.x, self.y + other.y)
    }
}

impl Sub for Point {
    type Output = Point;
    fn sub(self, other: Point) -> Point {
        point(self.x - other.x, self.y - other.y)
    }
}

impl Mul<f64> for Point {
    type Output = Point;
    fn mul(self, factor: f64) -> Point {
        point(self.x * factor, self.y * factor)
    }
}

#[derive(Clone, Copy, PartialEq, Default, Debug)]
pub struct Rect {
    pub min: Point,
    pub max: Point,
}

impl Rect {
    /// Holds nothing, so that its union with another rectangle is that rectangle.
    pub const NOTHING: Rect = Rect { min: point(f64::MAX, f64::MAX), max: point(f64::MIN, f64::MIN) };

    pub fn new(min: Point, size: Point) -> Rect {
        Rect { min, max: min + size }
    }

    pub fn around(points: &[Point]) -> Rect {
        points.iter().fold(Rect::NOTHING, |rect, &point| rect.union(Rect { min: point, max: point }))
    }

    pub fn size(self) -> Point {
        self.max - self.min
    }

    pub fn width(self) -> f64 {
        self.max.x - self.min.x
    }

    pub fn height(self) -> f64 {
        self.max.y - self.min.y
    }

    pub fn center(self) -> Point {
        self.min.lerp(self.max, 0.5)
    }

    pub fn union(self, other: Rect) -> Rect {
        Rect {
            min: point(self.min.x.min(other.min.x), self.min.y.min(other.min.y)),
            max: point(self.max.x.max(other.max.x), self.max.y.max(other.max.y)),
        }
    }

    pub fn grown(self, margin: f64) -> Rect {
        Rect { min: self.min - point(margin, margin), max: self.max + point(margin, margin) }
    }

    pub fn moved(self, by: Point) -> Rect {
        Rect { min: self.min + by, max: self.max + by }
    }

    pub fn intersects(self, other: Rect) -> bool {
        self.min.x <= other.max.x && other.min.x <= self.max.x && self.min.y <= other.max.y && other.min.y <= self.max.y
    }

    pub fn contains(self, point: Point) -> bool {
        self.intersects(Rect { min: point, max: point })
    }

    pub fn encloses(self, other: Rect) -> bool {
        self.contains(other.min) && self.contains(other.max)
    }

    /// The point of this rectangle that is nearest to `target`.
    pub fn nearest(self, target: Point) -> Point {
        point(target.x.max(self.min.x).min(self.max.x), target.y.max(self.min.y).min(self.max.y))
    }
}

/// The way that data flows.
#[derive(Clone, Copy, PartialEq, Eq, Default, Debug, Serialize, Deserialize)]
pub enum Direction {
    #[default]
    Down,
    Right,
}

impl Direction {
    /// Turns (across the flow, along the flow) into (x, y), and back.
    pub fn orient(self, point: Point) -> Point {
        match self {
            Direction::Down => point,
            Direction::Right => point.transposed(),
        }
    }
}

const CORNER_RADIUS: f64 = 8.0;

/// The polyline of a route. Waypoints that differ in both coordinates are joined by an S that leaves and arrives
/// along the flow; right angles are rounded. `detail` is the scale at which it will be seen.
pub fn smooth(waypoints: &[Point], direction: Direction, detail: f64) -> Vec<Point> {
    let mut line = Vec::with_capacity(waypoints.len() * 4);
    line.extend(waypoints.first());
    for (index, pair) in waypoints.windows(2).enumerate() {
        let from = pair[0];
        let to = pair[1];
        let step = to - from;
        let next = waypoints.get(index + 2).map(|&after| after - to);
        if let Some(next) = next.filter(|&next| is_right_angle(step, next)) {
            let radius = CORNER_RADIUS.min(step.length() / 2.0).min(next.length() / 2.0);
            let start = to - step * (radius / step.length());
            let end = to + next * (radius / next.length());
            line.push(start);
            // With its handles at 0.55, a cubic is very nearly a quarter of a circle.
            push_cubic(&mut line, [start, start.lerp(to, 0.55), end.lerp(to, 0.55), end], 5.0 * detail.sqrt());
        } else if step.x != 0.0 && step.y != 0.0 {
            let pull = direction.orient(point(0.0, direction.orient(step).y * 0.5));
            push_cubic(&mut line, [from, from + pull, to - pull, to], 14.0 * detail.sqrt());
        } else if step != Point::default() {
            line.push(to);
        }
    }
    line
}

/// Whether one step is level and the other upright.
fn is_right_angle(a: Point, b: Point) -> bool {
    (is_level(a) && is_level(b.transposed())) || (is_level(b) && is_level(a.transposed()))
}

fn is_level(step: Point) -> bool {
    step.y == 0.0 && step.x != 0.0
}

fn push_cubic(line: &mut Vec<Point>, [a, b, c, d]: [Point; 4], pieces: f64) {
    let pieces = (pieces as u32).clamp(1, 32);
    line.extend((1..pieces).map(|piece| {
        let t = f64::from(piece) / f64::from(pieces);
        let middle = b.lerp(c, t);
        a.lerp(b, t).lerp(middle, t).lerp(middle.lerp(c.lerp(d, t), t), t)
    }));
    line.push(d);
}
