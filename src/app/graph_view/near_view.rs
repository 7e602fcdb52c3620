//! The canvas from close by. egui_graphs draws it, finds what is under the pointer and reports clicks.
//!
//! It is given only what is visible, anew each frame and in screen coordinates: the camera is ours, because a scene
//! is too long for f32.

use eframe::egui::{self, Pos2, Response, Sense, Shape, Ui, Vec2};
use egui_graphs::{
    DisplayEdge, DisplayNode, DrawContext, Edge, EdgeProps, GraphChange, Layout, LayoutState, MetadataFrame, Node,
    NodeProps, SettingsInteraction, SettingsNavigation, SettingsStyle,
};
use petgraph::stable_graph::{IndexType, NodeIndex};
use petgraph::{Directed, EdgeType};
use serde::{Deserialize, Serialize};

use super::hit::Hit;
use super::marks::Relation;
use super::surface::{Drawing, Shapes};
use crate::layout::paint::{self, Pen, Surface};
use crate::layout::{Card, Rect, RowTarget, point};

/// Beyond these, the far view takes over.
const LEAST_ZOOM: f64 = 0.22;
const MOST_BLOCKS: usize = 700;
const MOST_WIRES: usize = 2000;
const LEAST_LABEL_ZOOM: f64 = 0.35;
/// How near to an edge a click must be, in points.
const EDGE_REACH: f32 = 5.0;

/// A block or a wire of the picture, by its index.
#[derive(Clone, Copy)]
struct Payload<'a> {
    drawing: &'a Drawing<'a>,
    /// None for the node to which wires are tied when their own ends are out of sight.
    index: Option<u32>,
    /// The corner of the canvas, from which egui_graphs measures.
    corner: Vec2,
}

#[derive(Clone)]
struct BlockShape<'a> {
    payload: Payload<'a>,
    is_hovered: bool,
}

#[derive(Clone)]
struct WireShape<'a>(Payload<'a>);

type Graph<'a> = egui_graphs::Graph<Payload<'a>, Payload<'a>, Directed, u32, BlockShape<'a>, WireShape<'a>>;
type End<'a> = Node<Payload<'a>, Payload<'a>, Directed, u32, BlockShape<'a>>;

pub struct NearView<'a> {
    graph: Graph<'a>,
}

impl<'a> NearView<'a> {
    /// None if too much is visible, or it is too small to make out.
    pub fn new(drawing: &'a Drawing<'a>, canvas: egui::Rect, hovered: Option<Hit>) -> Option<NearView<'a>> {
        let scene = drawing.scene;
        let marks = drawing.marks;
        if drawing.transform.zoom < LEAST_ZOOM {
            return None;
        }
        let blocks = scene.block_index.find(drawing.visible, MOST_BLOCKS)?;
        let mut wires = scene.wire_index.find(drawing.visible, MOST_WIRES)?;
        wires.extend(&marks.whole_wires);
        wires.sort_by_key(|&wire| (marks.wires[wire as usize].relation != Relation::None, wire));
        wires.dedup();

        let payload = |index| Payload { drawing, index, corner: canvas.min.to_vec2() };
        let mut graph = Graph::new();
        for &block in &blocks {
            let is_hovered = hovered == Some(Hit::Block(block));
            let index = graph.add_node_custom(payload(Some(block)), |node| {
                node.set_location(
                    drawing.transform.pos(scene.blocks[block as usize].rect.center()) - canvas.min.to_vec2(),
                );
                node.set_selected(marks.blocks[block as usize].relation == Relation::Selected);
                node.set_hovered(is_hovered);
                node.display_mut().is_hovered = is_hovered;
            });
            if is_hovered {
                graph.set_hovered_node(Some(index));
            }
        }
        let elsewhere = graph.add_node_custom(payload(None), |_| {});
        let end = |block: Option<u32>| {
            block.and_then(|block| blocks.binary_search(&block).ok()).map_or(elsewhere, NodeIndex::new)
        };
        for wire in wires {
            let ends = &scene.wires[wire as usize];
            graph.add_edge_custom(
                end(Some(ends.source)),
                end(ends.target),
                payload(Some(wire)),
                |_: &mut Edge<_, _, _, _, _, _>| {},
            );
        }
        Some(NearView { graph })
    }

    /// Draws in all of `ui`, and says what was clicked.
    ///
    /// The widget asks for another frame whenever it is shown, so it is shown only on frames `with_input`. On the
    /// others its shapes are drawn without it, and the window comes to rest.
    pub fn show(&mut self, ui: &mut Ui, id: egui::Id, with_input: bool) -> (Response, Option<Hit>) {
        if !with_input {
            return (self.show_at_rest(ui), None);
        }
        let name = Some(format!("{id:?}"));
        egui_graphs::reset_metadata(ui, name.clone());
        let interaction = SettingsInteraction::new()
            .with_dragging_enabled(false)
            .with_hover_enabled(true)
            .with_node_clicking_enabled(true)
            .with_edge_clicking_enabled(true);
        let navigation = SettingsNavigation::new().with_fit_to_screen_enabled(false).with_zoom_and_pan_enabled(false);
        let widget = egui_graphs::GraphView::<Placed, Placed>::new().with_id(name);
        let shown = widget.with_interactions(&interaction).with_navigations(&navigation).show(ui, &mut self.graph);
        let clicked = shown.changes.iter().find_map(|change| match *change {
            GraphChange::NodeClicked { node } | GraphChange::NodeDoubleClicked { node } => {
                self.graph.node(node)?.payload().index.map(Hit::Block)
            }
            GraphChange::EdgeClicked { edge } => self.graph.edge(edge)?.payload().index.map(Hit::Wire),
            _ => None,
        });
        (shown.response, clicked)
    }

    fn show_at_rest(&self, ui: &mut Ui) -> Response {
        let (response, painter) = ui.allocate_painter(ui.available_size(), Sense::click_and_drag());
        let style = SettingsStyle::new();
        let meta = MetadataFrame::default();
        let context = DrawContext { ctx: ui.ctx(), painter: &painter, style: &style, is_directed: true, meta: &meta };
        for (_, edge) in self.graph.edges_iter() {
            painter.extend(edge.display().draw());
        }
        for is_selected in [false, true] {
            for (_, node) in self.graph.nodes_iter().filter(|(_, node)| node.selected() == is_selected) {
                painter.extend(node.display().clone().shapes(&context));
            }
        }
        response
    }

    /// The labels of edges, which go over all of them.
    pub fn labels(drawing: &Drawing<'_>) -> Vec<Shape> {
        let Drawing { scene, marks, palette, .. } = drawing;
        let mut drawn = Vec::new();
        if drawing.transform.zoom > LEAST_LABEL_ZOOM {
            for index in scene.label_index.find(drawing.visible, MOST_WIRES).unwrap_or_default() {
                let label = &scene.labels[index as usize];
                let mark = marks.wires[label.wire as usize];
                drawn.extend(drawing.shapes(mark.is_faded, |shapes| paint::label(shapes, label, palette)));
            }
        }
        drawn
    }

    /// What lies at `offset` from the corner of the canvas.
    pub fn hit(&self, offset: Vec2) -> Option<Hit> {
        let meta = MetadataFrame::default();
        let pos = offset.to_pos2();
        let block = self.graph.node_by_screen_pos(&meta, pos).and_then(|node| self.graph.node(node)?.payload().index);
        if let Some(block) = block {
            return Some(Hit::Block(block));
        }
        self.graph.edge(self.graph.edge_by_screen_pos(&meta, pos)?)?.payload().index.map(Hit::Wire)
    }
}

impl<'a> From<NodeProps<Payload<'a>>> for BlockShape<'a> {
    fn from(props: NodeProps<Payload<'a>>) -> Self {
        BlockShape { payload: props.payload, is_hovered: props.hovered }
    }
}

impl BlockShape<'_> {
    fn rect(&self) -> Option<egui::Rect> {
        let Payload { drawing, index, corner } = self.payload;
        Some(drawing.transform.rect(drawing.scene.blocks[index? as usize].rect).translate(-corner))
    }

    fn draw(&self, shapes: &mut Shapes<'_>, index: u32) {
        let Drawing { scene, marks, palette, .. } = self.payload.drawing;
        let block = &scene.blocks[index as usize];
        let mark = marks.blocks[index as usize];
        let radius = paint::block_radius(block);
        if mark.is_hit {
            shapes.fill(block.rect.grown(5.5), [radius + 5.0; 2], palette.hit);
        }
        paint::block(shapes, block, palette, marks.tints.color(index));
        for (row, content) in block.card.rows.iter().enumerate() {
            if marks.row.is_none() || content.target != marks.row.map(RowTarget::Value) {
                continue;
            }
            let [top, bottom] = Card::row_span(row).map(|y| block.rect.min.y + y);
            let rect = Rect { min: point(block.rect.min.x + 3.0, top), max: point(block.rect.max.x - 3.0, bottom) };
            shapes.outline(rect, 3.0, Pen::solid(palette.selection, 1.3));
        }
        let width = if mark.relation == Relation::Selected { 2.5 } else { 1.5 };
        if let Some(color) = mark.relation.color(palette).or(self.is_hovered.then_some(palette.border)) {
            shapes.outline(block.rect.grown(width + 1.0), radius + width + 1.0, Pen::solid(color, width));
        }
        paint::figures(shapes, block, index, &marks.tints.colouring, palette);
    }
}

impl<'a> DisplayNode<Payload<'a>, Payload<'a>, Directed, u32> for BlockShape<'a> {
    fn closest_boundary_point(&self, direction: Vec2) -> Pos2 {
        self.rect().map_or(Pos2::ZERO, |rect| rect.intersects_ray_from_center(direction))
    }

    fn shapes(&mut self, _: &DrawContext) -> Vec<Shape> {
        let Payload { drawing, index: Some(index), .. } = self.payload else { return Vec::new() };
        drawing.shapes(drawing.marks.blocks[index as usize].is_faded, |shapes| self.draw(shapes, index))
    }

    fn update(&mut self, props: &NodeProps<Payload<'a>>) {
        self.is_hovered = props.hovered;
    }

    fn is_inside(&self, pos: Pos2) -> bool {
        self.rect().is_some_and(|rect| rect.contains(pos))
    }
}

impl<'a> From<EdgeProps<Payload<'a>>> for WireShape<'a> {
    fn from(props: EdgeProps<Payload<'a>>) -> Self {
        WireShape(props.payload)
    }
}

impl WireShape<'_> {
    fn draw(&self) -> Vec<Shape> {
        let Payload { drawing, index: Some(index), .. } = self.0 else { return Vec::new() };
        let Drawing { scene, marks, palette, .. } = drawing;
        let mark = drawing.marks.wires[index as usize];
        let (color, width) =
            mark.relation.color(palette).map_or((palette.edge, paint::WIRE_WIDTH), |color| (color, 2.0));
        let is_whole = marks.whole_wires.binary_search(&index).is_ok();
        drawing.shapes(mark.is_faded, |shapes| {
            paint::wire(shapes, scene, &scene.wires[index as usize], color, width, is_whole)
        })
    }
}

impl<'a> DisplayEdge<Payload<'a>, Payload<'a>, Directed, u32, BlockShape<'a>> for WireShape<'a> {
    fn shapes(&mut self, _: &End<'a>, _: &End<'a>, _: &DrawContext) -> Vec<Shape> {
        self.draw()
    }

    fn update(&mut self, props: &EdgeProps<Payload<'a>>) {
        self.0 = props.payload;
    }

    fn is_inside(&self, _: &End<'a>, _: &End<'a>, pos: Pos2) -> bool {
        let Payload { drawing, index: Some(index), corner } = self.0 else { return false };
        let waypoints = drawing.scene.drawn(&drawing.scene.wires[index as usize]);
        let pos = pos + corner;
        if !drawing.transform.rect(Rect::around(waypoints)).expand(EDGE_REACH).contains(pos) {
            return false;
        }
        let stretches = drawing.stretches(waypoints);
        let mut segments = stretches.iter().flat_map(|stretch| stretch.windows(2));
        segments.any(|ends| distance_to_segment(pos, ends[0], ends[1]) <= EDGE_REACH)
    }
}

fn distance_to_segment(pos: Pos2, from: Pos2, to: Pos2) -> f32 {
    let step = to - from;
    let share = ((pos - from).dot(step) / step.length_sq()).clamp(0.0, 1.0);
    pos.distance(from + step * share)
}

/// The layout for egui_graphs, which leaves the nodes where the scene has them.
#[derive(Clone, Default, Debug, Serialize, Deserialize)]
struct Placed;

impl LayoutState for Placed {}

impl Layout<Placed> for Placed {
    fn from_state(state: Placed) -> impl Layout<Placed> {
        state
    }

    fn next<N, E, Ty, Ix, Dn, De>(&mut self, _: &mut egui_graphs::Graph<N, E, Ty, Ix, Dn, De>, _: &Ui)
    where
        N: Clone,
        E: Clone,
        Ty: EdgeType,
        Ix: IndexType,
        Dn: DisplayNode<N, E, Ty, Ix>,
        De: DisplayEdge<N, E, Ty, Ix, Dn>,
    {
    }

    fn state(&self) -> Placed {
        Placed
    }
}
