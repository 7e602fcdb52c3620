//! The passes of a compiler's dump as the window steps through them and colours their work.

use std::sync::Arc;

use anyhow::Result;
use eframe::egui::Color32;

use super::graph_view::{Heat, Tint};
use super::table::Cell;
use super::widgets::HEAT;
use crate::tables::{self, Pass};
use tensorscope_core::job::Job;
use tensorscope_core::model::Model;

const ADDED: Color32 = Color32::from_rgb(0x3f, 0xa5, 0x62);
const CHANGED: Color32 = HEAT[2];
const REMOVED: Color32 = HEAT[4];

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum PassStep {
    Previous,
    Next,
    NextChange,
}

pub struct PassList {
    pub passes: Vec<Pass>,
    pub rows: Arc<Vec<Vec<Cell>>>,
    /// Of all states at once, since each has nodes of its own.
    pub heat: Arc<Heat>,
}

impl PassList {
    pub fn of(model: &Model, job: &Job) -> Result<PassList> {
        let passes = tables::passes(model, job)?;
        let mut rows = Vec::new();
        for (row, pass) in tables::passes_table(&passes).rows.iter().zip(&passes) {
            rows.push(row.cells.iter().map(|cell| Cell::from(cell).dimmed(pass.is_unchanged)).collect());
        }
        Ok(PassList { rows: Arc::new(rows), heat: Arc::new(heat(&passes)), passes })
    }

    /// The row of the pass that left the program as `module` has it.
    pub fn position(&self, module: u32) -> Option<usize> {
        self.passes.iter().position(|pass| pass.module == module)
    }

    /// Where `step` leads from `module`.
    pub fn neighbour(&self, module: u32, step: PassStep) -> Option<&Pass> {
        let mut passes = self.passes.iter();
        match step {
            PassStep::Previous => passes.rfind(|pass| pass.module < module),
            PassStep::Next => passes.find(|pass| pass.module > module),
            PassStep::NextChange => passes.find(|pass| pass.module > module && !pass.is_unchanged),
        }
    }
}

/// What a pass removed is not in its own state, so it is marked in the state before.
fn heat(passes: &[Pass]) -> Heat {
    let legend = [(ADDED, "added by this pass"), (CHANGED, "changed by it"), (REMOVED, "removed by a later one")];
    let legend = legend.map(|(color, text)| (color, text.to_owned())).into();
    let mut heat = Heat { title: "Passes".to_owned(), legend, ..Heat::default() };
    for pass in passes {
        let Some(changes) = &pass.changes else { continue };
        for (nodes, color, word, weight) in
            [(&changes.added, ADDED, "added", 3.0), (&changes.changed, CHANGED, "changed", 2.0)]
        {
            heat.nodes.extend(nodes.iter().map(|&node| (node, Tint { color, badge: word.to_owned(), weight })));
        }
        let removal = format!("removed by #{}", pass.module + 1);
        for &node in &changes.removed {
            let tint = heat.nodes.entry(node).and_modify(|tint| tint.badge = format!("{}, {removal}", tint.badge));
            tint.or_insert(Tint { color: REMOVED, badge: removal.clone(), weight: 1.0 });
        }
    }
    heat
}
