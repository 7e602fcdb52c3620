//! Which box an arrow key leads to.

use super::selection::items_of;
use crate::layout::{Block, Part, Point, Rect, Scene, point};

/// How far a step across the flow looks: across it, and along it.
const SIDEWAYS_REACH: Point = point(3000.0, 150.0);

/// Along the flow, follows the edge that strays least. Across it, goes to the nearest box on that side. With nothing
/// selected, it is the box nearest to the middle of `visible`.
pub fn next_block(scene: &Scene, selected: Option<Part>, visible: Rect, heading: Point) -> Option<&Block> {
    // Oriented, x runs across the flow and y along it, whichever way the scene is drawn.
    let direction = scene.style.direction;
    let heading = direction.orient(heading);
    let current = selected.and_then(|part| block_standing_for(scene, part));
    let from = current.map_or(visible.center(), |block| scene.blocks[block as usize].rect.center());
    let mut candidates: Vec<u32> = match current {
        Some(block) if heading.y > 0.0 => {
            scene.edges_from(block).iter().filter_map(|&wire| scene.wires[wire as usize].target).collect()
        }
        Some(block) if heading.y < 0.0 => {
            scene.edges_to(block).iter().map(|&wire| scene.wires[wire as usize].source).collect()
        }
        Some(_) => {
            let reach = direction.orient(SIDEWAYS_REACH);
            blocks_in(scene, Rect { min: from - reach, max: from + reach })
        }
        None => blocks_in(scene, visible),
    };
    candidates.retain(|&block| Some(block) != current);

    let is_sideways = heading.y == 0.0;
    let mut best: Option<(f64, &Block)> = None;
    for block in candidates.into_iter().map(|block| &scene.blocks[block as usize]) {
        let offset = direction.orient(block.rect.center() - from);
        if is_sideways && current.is_some() && offset.x * heading.x <= 20.0 {
            continue;
        }
        let stray = offset.x.abs() + offset.y.abs() * if is_sideways { 3.0 } else { 1.0 };
        if best.is_none_or(|(least, _)| stray < least) {
            best = Some((stray, block));
        }
    }
    best.map(|(_, block)| block)
}

/// An open group has no box of its own, so its first item's stands in.
fn block_standing_for(scene: &Scene, part: Part) -> Option<u32> {
    scene.block_of(part).or_else(|| scene.block_of(Part::Item(*items_of(&scene.diagram, part).first()?)))
}

fn blocks_in(scene: &Scene, area: Rect) -> Vec<u32> {
    let mut blocks = Vec::new();
    scene.block_index.visit(area, area.height().min(area.width()) / 100.0, &mut |_, block| {
        blocks.push(block);
        true
    });
    blocks
}
