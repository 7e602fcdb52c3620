//! Where the camera goes when a new scene appears.

use eframe::egui::Pos2;

use super::camera::{Camera, MARGIN, READABLE_ZOOM, Viewport};
use super::interface::Target;
use super::selection::{part_showing, target_of};
use crate::layout::{Block, Part, Rect, Scene, Subject, point};

#[derive(Clone, Copy)]
pub enum CameraGoal {
    /// To the inputs, at a readable zoom.
    Start,
    Fit,
    At(Camera),
    /// A part of the same diagram keeps its corner on screen, and stays under the pointer.
    Pinned {
        part: Part,
        corner: Pos2,
        pointer: Option<Pos2>,
    },
    /// The target keeps its middle on screen.
    Around(Target, Pos2),
    Reveal(Target),
}

impl CameraGoal {
    /// The goal that keeps the `selected` part, or else the box nearest to the middle, where it is on screen.
    pub fn staying(scene: &Scene, viewport: &Viewport, selected: Option<Part>) -> CameraGoal {
        let visible = viewport.visible();
        let is_at_start = first_block(scene).is_none_or(|block| visible.contains(block.rect.center()));
        let selected = selected.and_then(|part| Some((part, scene.rect_of(part)?)));
        let anchor = match selected {
            Some((_, rect)) if visible.encloses(rect) => selected,
            _ if is_at_start => None,
            _ => middle_block(scene, visible).map(|block| (block.part, block.rect)),
        };
        let Some((part, rect)) = anchor else { return CameraGoal::Start };
        let item = match part {
            Part::Item(item) => Some(item),
            Part::Group(group) => scene.diagram.groups.items_within(group).next(),
        };
        let Some(item) = item else { return CameraGoal::Start };
        CameraGoal::Around(target_of(&scene.diagram, item), viewport.transform().pos(rect.center()))
    }

    pub fn move_camera(self, scene: &Scene, viewport: &mut Viewport) {
        viewport.bounds = scene.bounds;
        let zoom = viewport.destination().zoom;
        match self {
            CameraGoal::Fit => viewport.jump(viewport.fitting(scene.bounds)),
            CameraGoal::At(camera) => viewport.jump(camera),
            CameraGoal::Pinned { part, corner, pointer } if let Some(rect) = scene.rect_of(part) => {
                viewport.pin(rect.min, corner, zoom);
                match pointer {
                    Some(pointer) => {
                        let inside = rect.grown(-4.0).nearest(viewport.transform().point(pointer));
                        viewport.pin(inside, pointer, zoom);
                    }
                    None => viewport.bring_into_view(rect),
                }
            }
            CameraGoal::Around(target, pos) if let Some(rect) = rect_of(scene, target) => {
                viewport.pin(rect.center(), pos, zoom)
            }
            CameraGoal::Reveal(target) if let Some(rect) = rect_of(scene, target) => {
                if zoom < READABLE_ZOOM {
                    viewport.fly(Camera { center: rect.center(), zoom: 1.0 });
                } else if !viewport.visible().grown(-MARGIN).encloses(rect) {
                    viewport.fly(Camera { center: rect.center(), zoom });
                }
            }
            CameraGoal::Start | CameraGoal::Pinned { .. } | CameraGoal::Around(..) | CameraGoal::Reveal(_) => {
                viewport.jump(start_camera(scene, viewport))
            }
        }
    }
}

/// The box that shows `target`, or the closed group that holds it.
pub fn rect_of(scene: &Scene, target: Target) -> Option<Rect> {
    scene.rect_of(part_showing(&scene.diagram, target)?)
}

/// The whole scene if it can be read so, else its beginning.
fn start_camera(scene: &Scene, viewport: &Viewport) -> Camera {
    let whole = viewport.fitting(scene.bounds);
    if whole.zoom >= READABLE_ZOOM {
        return whole;
    }
    // Oriented, x runs across the flow and y along it, whichever way the scene is drawn.
    let direction = scene.style.direction;
    let size = direction.orient(viewport.size());
    let first = first_block(scene).map_or(scene.bounds, |block| block.rect);
    let mut across = direction.orient(first.center()).x;
    // A scene that nearly fits is centred, as far as its beginning stays in view.
    if direction.orient(scene.bounds.size()).x < 2.0 * size.x {
        let leeway = ((size.x - direction.orient(first.size()).x) / 2.0 - MARGIN).max(0.0);
        across = direction.orient(scene.bounds.center()).x.clamp(across - leeway, across + leeway);
    }
    let first_top = direction.orient(first.min).y;
    let top = if first_top < size.y / 2.0 { 0.0 } else { first_top - MARGIN };
    Camera { center: direction.orient(point(across, top + size.y / 2.0 - MARGIN)), zoom: 1.0 }
}

/// The input that comes first along the flow, or failing that any box.
fn first_block(scene: &Scene) -> Option<&Block> {
    scene.blocks.iter().min_by_key(|block| {
        let is_input = match block.part {
            Part::Item(item) => matches!(scene.diagram.items[item as usize], Subject::Input(_)),
            Part::Group(_) => false,
        };
        let is_unread = scene.block_of(block.part).is_none_or(|block| scene.edges_from(block).is_empty());
        (is_unread, !is_input, scene.style.direction.orient(block.rect.min).y as i64)
    })
}

fn middle_block(scene: &Scene, visible: Rect) -> Option<&Block> {
    let mut nearest: Option<(f64, &Block)> = None;
    scene.block_index.visit(visible, visible.height() / 50.0, &mut |rect, index| {
        let distance = (rect.center() - visible.center()).length();
        if nearest.is_none_or(|(least, _)| distance < least) {
            nearest = Some((distance, &scene.blocks[index as usize]));
        }
        true
    });
    nearest.map(|(_, block)| block)
}
