//! Saves some nodes as a model of their own, with their inputs from the last run beside it.

use std::path::Path;

use anyhow::{Result, ensure};

use super::action::Export;
use super::document::Document;
use tensorscope_core::job::Job;
use tensorscope_core::model::{Format, NodeId};
use tensorscope_core::tensor::Tensor;
use tensorscope_engine::extract::{Cut, Extracted, extract};

/// The inputs are saved only if the last run came by all of them.
pub fn export_nodes(document: &Document, nodes: &[NodeId]) -> Result<Export> {
    let model = document.model.clone();
    let cut = Cut::around(&model, nodes)?;
    let run = document.debugger.last_run().filter(|run| !cut.from.is_empty() && run.gave_all(&model, &cut.from));
    let what = if run.is_some() { "the selection and its inputs" } else { "the selection" };
    let file_name = document.file_name_with(&format!("part.{}", ending(document)));
    let write = move |path: &Path, job: &Job| {
        let part = extract(&model, &cut, job)?;
        let Some(run) = run else { return save_part(&part, path, None) };
        let inputs = part.inputs.iter().map(|&(_, value)| run.get_or_recompute(&model, value, job));
        save_part(&part, path, Some(&inputs.collect::<Result<Vec<_>>>()?))
    };
    Ok(Export { what, file_name, write: Box::new(write) })
}

/// The dialog has asked about the model's file alone, so only an earlier part's inputs may be replaced with it.
pub fn save_part(part: &Extracted, path: &Path, inputs: Option<&[Tensor]>) -> Result<()> {
    let beside = Extracted::inputs_path(path);
    if beside.exists() {
        ensure!(inputs.is_some(), "{} would pass for this part's inputs; choose another name", beside.display());
        ensure!(path.exists(), "the inputs would replace {}; choose another name", beside.display());
    }
    part.save(path, inputs)
}

/// A part is in its model's own format, also where that came out of a bundle.
pub fn ending(Document { model, .. }: &Document) -> &str {
    if model.format == Format::Tflite {
        return "tflite";
    }
    let name = model.name.trim_end_matches(".gz");
    name.rsplit_once('.').map_or("txt", |(_, ending)| ending)
}
