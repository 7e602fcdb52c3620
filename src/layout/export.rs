//! Writes a scene to a file: as SVG, as PNG, or as geometry in JSON.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use resvg::{tiny_skia, usvg};
use rustc_hash::FxHashSet;
use serde::Serialize;

use super::colouring::Colouring;
use super::diagram::{Diagram, Subject};
use super::geometry::{Point, Rect, smooth};
use super::measure::without_ligatures;
use super::palette::Palette;
use super::scene::{Part, Scene};
use super::svg;
use super::system_fonts::{self, SystemFont};
use crate::fonts;

/// A PNG has two pixels for each unit, or fewer where it would pass these limits.
const BEST_SCALE: f64 = 2.0;
const LONGEST_SIDE: f64 = 32_000.0;
const MOST_PIXELS: f64 = 64e6;
/// Below this scale no box can be made out.
const LEAST_SCALE: f64 = 0.1;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Format {
    Svg,
    Png,
    Json,
}

impl Format {
    pub fn of(path: &Path) -> Result<Format> {
        match path.extension().map(|ending| ending.to_string_lossy().to_lowercase()).as_deref() {
            Some("svg") => Ok(Format::Svg),
            Some("png") => Ok(Format::Png),
            Some("json") => Ok(Format::Json),
            _ => bail!("{}: the name must end in .svg, .png or .json", path.display()),
        }
    }
}

pub fn write(scene: &Scene, palette: &Palette, colouring: &Colouring, path: &Path) -> Result<()> {
    let bytes = encode(scene, palette, colouring, Format::of(path)?).with_context(|| path.display().to_string())?;
    scene.diagram.model.ensure_unchanged()?;
    tensorscope_core::tensor::export::write_atomically(path, |out| Ok(out.write_all(&bytes)?))
}

pub fn encode(scene: &Scene, palette: &Palette, colouring: &Colouring, format: Format) -> Result<Vec<u8>> {
    match format {
        Format::Svg => Ok(svg::document(scene, palette, colouring).into_bytes()),
        Format::Png => png(scene, palette, colouring),
        Format::Json => Ok(serde_json::to_vec(&Geometry::new(scene))?),
    }
}

fn png(scene: &Scene, palette: &Palette, colouring: &Colouring) -> Result<Vec<u8>> {
    let Point { x: width, y: height } = scene.bounds.size();
    ensure!(
        scale_for(width, height) >= LEAST_SCALE,
        "the drawing is {width} by {height}, too large for a PNG; close some groups or write SVG"
    );
    let document = svg::document(scene, palette, colouring);
    let foreign: BTreeSet<char> = document.chars().filter(|letter| !letter.is_ascii()).collect();
    let mut missing = Vec::from_iter(foreign);
    system_fonts::remove_covered(&mut missing, fonts::REGULAR, 0);
    rasterize(&document, &Faces::with_fallbacks(system_fonts::covering(missing)))
}

fn scale_for(width: f64, height: f64) -> f64 {
    BEST_SCALE.min(LONGEST_SIDE / width.max(height)).min((MOST_PIXELS / (width * height)).sqrt())
}

fn rasterize(document: &str, faces: &Faces) -> Result<Vec<u8>> {
    let resolvers = usvg::Resolvers { font: faces, ..usvg::Resolvers::default() };
    let tree = usvg::Tree::from_str(document, &usvg::Options::default(), &resolvers)?;
    let width = f64::from(tree.size().width());
    let height = f64::from(tree.size().height());
    let scale = scale_for(width, height);
    let mut pixels =
        tiny_skia::Pixmap::new((width * scale) as u32, (height * scale) as u32).context("no pixels to draw")?;
    resvg::render(&tree, tiny_skia::Transform::from_scale(scale as f32, scale as f32), &mut pixels.as_mut());
    Ok(pixels.encode_png()?)
}

/// The two fonts that the boxes were measured in, then those for the letters that they lack. A key is an index.
struct Faces(Vec<(usvg::FontData, u32)>);

impl Faces {
    const BUNDLED: [&[u8]; 2] = [fonts::REGULAR, fonts::SEMIBOLD];

    fn with_fallbacks(fallbacks: Vec<SystemFont>) -> Faces {
        let bundled = Faces::BUNDLED.map(|bytes| (without_ligatures(bytes), 0));
        let faces = bundled.into_iter().chain(fallbacks.into_iter().map(|font| (font.data, font.index)));
        Faces(faces.map(|(data, index)| (usvg::FontData::new(data, index), index)).collect())
    }
}

impl usvg::FontResolver for Faces {
    fn select_font(&self, font: &usvg::Font) -> Option<usvg::FontKey> {
        Some(usvg::FontKey((font.weight() > 500).into()))
    }

    fn select_fallback(&self, letter: char, _: &usvg::Font, _: &[usvg::FontKey]) -> Option<usvg::FontKey> {
        let mut fallbacks = (0..).zip(&self.0).skip(Faces::BUNDLED.len());
        let (key, _) = fallbacks
            .find(|(_, (font, index))| system_fonts::remove_covered(&mut vec![letter], font.as_bytes(), *index))?;
        Some(usvg::FontKey(key))
    }

    fn load(&self, key: usvg::FontKey) -> Option<usvg::FontData> {
        self.0.get(key.0 as usize).map(|(font, _)| font.clone())
    }
}

#[derive(Serialize)]
pub struct Geometry {
    pub nodes: Vec<Placed>,
    pub edges: Vec<Edge>,
    /// The frames of open groups.
    pub groups: Vec<Placed>,
}

#[derive(Serialize)]
pub struct Placed {
    pub name: String,
    x: f64,
    y: f64,
    width: f64,
    height: f64,
}

#[derive(Serialize)]
pub struct Edge {
    pub from: String,
    pub to: String,
    pub control: bool,
    pub points: Vec<[f64; 2]>,
}

impl Placed {
    fn new(name: String, rect: Rect) -> Placed {
        Placed { name, x: rect.min.x, y: rect.min.y, width: rect.width(), height: rect.height() }
    }
}

impl Geometry {
    pub fn new(scene: &Scene) -> Geometry {
        let mut taken = FxHashSet::default();
        let mut nodes = Vec::with_capacity(scene.blocks.len());
        for block in &scene.blocks {
            let mut name = name_of(&scene.diagram, block.part);
            // Edges refer to boxes by name, and MLIR repeats its names in each region.
            while !taken.insert(name.clone()) {
                name += &format!("#{}", nodes.len());
            }
            nodes.push(Placed::new(name, block.rect));
        }
        let mut edges = Vec::new();
        for (index, wire) in (0..).zip(&scene.wires) {
            if let Some(target) = wire.target {
                edges.push(Edge {
                    from: nodes[wire.source as usize].name.clone(),
                    to: nodes[target as usize].name.clone(),
                    control: wire.value.is_none(),
                    points: edge_points(scene, index),
                });
            }
        }
        let groups = scene.frames.iter().map(|frame| Placed::new(scene.diagram.groups.path(frame.group), frame.rect));
        Geometry { nodes, edges, groups: groups.collect() }
    }
}

fn name_of(diagram: &Diagram, part: Part) -> String {
    let model = &diagram.model;
    let item = match part {
        Part::Group(group) => return format!("{}/", diagram.groups.path(group)),
        Part::Item(item) => item,
    };
    match diagram.items[item as usize] {
        Subject::Node(node) => model[node].name.to_string(),
        Subject::Output(value) => format!("output {}", model[value].name),
        Subject::Input(value) => {
            model[value].producer().map_or(&model[value].name, |node| &model[node].name).to_string()
        }
        Subject::Stored(value) | Subject::Captured(value) | Subject::Missing(value) => model[value].name.to_string(),
    }
}

/// The whole edge that ends with the wire `last`, to a hundredth of a unit.
fn edge_points(scene: &Scene, last: u32) -> Vec<[f64; 2]> {
    let wires: Vec<u32> = scene.upstream(last).collect();
    let mut waypoints: Vec<Point> =
        wires.iter().rev().flat_map(|&wire| scene.route(&scene.wires[wire as usize])).copied().collect();
    waypoints.dedup();
    let line = smooth(&waypoints, scene.style.direction, 1.0);
    line.iter().map(|at| [svg::short(at.x), svg::short(at.y)]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::testing::{graph, scene};

    #[test]
    fn a_letter_that_the_bundled_fonts_lack_comes_from_a_fallback() {
        let draw = |name: &str, fallback: Option<&'static [u8]>| {
            let document = svg::document(
                &scene(&graph(&format!("{name} Placeholder"))),
                &Palette::new(false),
                &Colouring::default(),
            );
            let fallback = fallback.map(|bytes| SystemFont { name: String::new(), data: bytes.to_vec(), index: 0 });
            rasterize(&document, &Faces::with_fallbacks(Vec::from_iter(fallback))).unwrap()
        };
        assert!(draw("╬", None) == draw("╩", None), "without one, all such letters are the same box");
        assert!(draw("╬", Some(fonts::MONOSPACE)) != draw("╩", Some(fonts::MONOSPACE)));
        assert!(draw("3x3", None) != draw("3×3", None), "a name is drawn as it is written");
        assert!(draw("x", Some(fonts::MONOSPACE)) == draw("x", None));
    }
}
