//! A picture of the few operations around a fault.

use std::sync::Arc;

use anyhow::Result;
use tensorscope_core::job::Job;
use tensorscope_core::model::{Model, NodeId};

use super::plot::FAULT;
use crate::layout::{Colouring, Diagram, Palette, Part, Request, Scene, Style, svg};

const STEPS_BEFORE: usize = 2;
const STEPS_AFTER: usize = 1;
/// A mask or a table may have hundreds of readers.
const MOST_BOXES: usize = 16;

/// It keeps the diagram of each graph, since most faults lie in one.
#[derive(Default)]
pub struct Surroundings {
    diagrams: Vec<Arc<Diagram>>,
}

impl Surroundings {
    /// As SVG. Empty for a node that has no box.
    pub fn picture(&mut self, model: &Arc<Model>, node: NodeId) -> Result<String> {
        let job = Job::current();
        let diagram = self.diagram(model, node, &job)?;
        let Some(item) = diagram.item_showing_node(node) else { return Ok(String::new()) };
        let mut shown = diagram.reach(&[item], false, STEPS_BEFORE);
        for (shown, follows) in shown.iter_mut().zip(diagram.reach(&[item], true, STEPS_AFTER)) {
            *shown |= follows;
        }
        for surplus in shown.iter_mut().filter(|shown| **shown).skip(MOST_BOXES) {
            *surplus = false;
        }
        shown[item as usize] = true;
        let style = Style { names: true, ..Style::default() };
        let request = Request { style, open: vec![true; diagram.groups.all.len()], only: Some(shown) };
        let scene = Scene::new(diagram, &request, &job)?;
        let mut colouring = Colouring::default();
        if let Some(block) = scene.blocks.iter().position(|block| block.part == Part::Item(item)) {
            colouring.tints.insert(block as u32, (FAULT, "fault".into()));
        }
        Ok(svg::document(&scene, &Palette::new(false), &colouring))
    }

    fn diagram(&mut self, model: &Arc<Model>, node: NodeId, job: &Job) -> Result<Arc<Diagram>> {
        let graph = model.unwrapped_graph(model[node].graph);
        let known = self.diagrams.iter().find(|diagram| Arc::ptr_eq(&diagram.model, model) && diagram.graph == graph);
        if let Some(diagram) = known {
            return Ok(diagram.clone());
        }
        let diagram = Arc::new(Diagram::new(model.clone(), graph, true, job)?);
        self.diagrams.push(diagram.clone());
        Ok(diagram)
    }
}
