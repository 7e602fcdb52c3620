//! Each operation's own error and the accumulated one, along the converted model, as SVG.

use tensorscope_engine::compare::{Pair, Row};

use crate::layout::{Color, rgb};

pub const FAULT: Color = rgb(0xcf222e);
const OWN: Color = rgb(0x0969da);
const ACCUMULATED: Color = rgb(0xd4802a);

/// The powers of ten between which errors are drawn. No error at all lies on the lower one.
const LOWEST: i32 = -8;
const HIGHEST: i32 = 2;
const LEFT: f64 = 70.0;
const RIGHT: f64 = 930.0;
const TOP: f64 = 34.0;
const BOTTOM: f64 = 234.0;
/// More points than the plot is wide would only make the page large.
const MOST_POINTS: usize = 900;

fn height(power: f64) -> f64 {
    let power = if power.is_nan() { HIGHEST.into() } else { power.clamp(LOWEST.into(), HIGHEST.into()) };
    (BOTTOM - (BOTTOM - TOP) * (power - f64::from(LOWEST)) / f64::from(HIGHEST - LOWEST)).round()
}

/// None if no value has a partner.
pub fn of(rows: &[Row]) -> Option<String> {
    let paired: Vec<(&Row, &Pair)> = rows.iter().filter_map(|row| Some((row, row.pair.as_ref()?))).collect();
    let last = paired.last()?.0.depth.max(1);
    let place = |row: &Row| (LEFT + (RIGHT - LEFT) * row.depth as f64 / last as f64).round();
    let worst_of_each_stretch = paired.chunks(paired.len().div_ceil(MOST_POINTS)).filter_map(|stretch| {
        stretch
            .iter()
            .max_by(|(x, p), (y, q)| x.at_fault.cmp(&y.at_fault).then(p.own.relative.total_cmp(&q.own.relative)))
    });
    let mut line = String::new();
    let mut points = String::new();
    for (row, pair) in worst_of_each_stretch {
        let x = place(row);
        line += &format!("{x},{} ", height(pair.accumulated.relative.log10()));
        let (colour, radius) = if row.at_fault { (FAULT, 5) } else { (OWN, 2) };
        points +=
            &format!(r#"<circle cx="{x}" cy="{}" r="{radius}" fill="{colour}"/>"#, height(pair.own.relative.log10()));
    }
    Some(format!(
        r##"<svg class="plot" viewBox="0 0 940 262" font-size="12" fill="#59636e">{}
<polyline points="{line}" fill="none" stroke="{ACCUMULATED}" stroke-width="1.5"/>{points}
<text x="{LEFT}" y="14"><tspan fill="{OWN}">● own error</tspan><tspan dx="18" fill="{ACCUMULATED}">━ accumulated</tspan>
<tspan dx="18" fill="{FAULT}">● at fault</tspan></text>
<text x="{LEFT}" y="254">input</text><text x="{RIGHT}" y="254" text-anchor="end">operation {last}</text></svg>"##,
        grid()
    ))
}

fn grid() -> String {
    let mut svg = String::new();
    for power in (LOWEST..=HIGHEST).step_by(2) {
        let y = height(power.into());
        let decimals = (-power - 2).max(0) as usize;
        let label = if power == LOWEST { "0".into() } else { format!("{:.decimals$}%", 10f64.powi(power + 2)) };
        svg += &format!(r##"<path d="M{LEFT} {y}H{RIGHT}" stroke="#eaeef2"/>"##);
        svg += &format!(r#"<text x="{}" y="{}" text-anchor="end">{label}</text>"#, LEFT - 10.0, y + 4.0);
    }
    svg
}
