//! What lies under the pointer.

use crate::layout::{Point, Rect, Scene};

/// How near to a tiny box the pointer must be, in points.
const FAR_REACH: f64 = 3.0;

/// By its index in the scene.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Hit {
    Block(u32),
    Wire(u32),
    Frame(u32),
}

pub fn block_near(scene: &Scene, at: Point, zoom: f64) -> Option<Hit> {
    let reach = FAR_REACH / zoom;
    let mut nearest: Option<(f64, u32)> = None;
    scene.block_index.visit(Rect { min: at, max: at }.grown(reach), reach / 2.0, &mut |_, block| {
        let distance = (scene.blocks[block as usize].rect.nearest(at) - at).length();
        if nearest.is_none_or(|(least, _)| distance < least) {
            nearest = Some((distance, block));
        }
        true
    });
    nearest.map(|(_, block)| Hit::Block(block))
}

/// The innermost one.
pub fn frame_at(scene: &Scene, at: Point) -> Option<Hit> {
    scene.frame_index.find(Rect { min: at, max: at }, usize::MAX)?.pop().map(Hit::Frame)
}
