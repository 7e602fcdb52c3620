//! What a comparison can be saved as: a page to send on, and the smallest model that shows a fault.

use std::path::Path;

use anyhow::{Context, Result};
use tensorscope_core::job::Job;
use tensorscope_engine::advice::Advice;
use tensorscope_engine::compare::{Fault, Report, Side};
use tensorscope_engine::extract::{Cut, extract};

use super::findings::Findings;
use super::{CONVERTED, SOURCE};
use crate::app::action::Export;
use crate::app::document::Document;
use crate::app::saving;
use crate::report::{self, Page};

pub fn page(findings: &Findings, advice: Option<Advice>, documents: [&Document; 2]) -> Export {
    let setup = findings.setup.clone();
    let report = findings.report.clone();
    let write = move |path: &Path, _: &Job| {
        let mut report = Report::clone(&report);
        if !setup.set_in_the_window.is_empty() {
            let names = setup.set_in_the_window.join(", ");
            report.notes.push(format!("These inputs were set in the window, and the command lacks them: {names}."));
        }
        let [a, b] = setup.models();
        report::write(
            &Page { a, b, report: &report, advice: advice.as_ref(), arguments: setup.arguments.clone() },
            path,
        )
    };
    Export { what: "the report", file_name: documents[CONVERTED].file_name_with("html"), write: Box::new(write) }
}

/// The fault's operation and any unpaired ones before it, with the inputs that they had.
pub fn reproducer(findings: &Findings, fault: &Fault, documents: [&Document; 2]) -> Export {
    let side = findings.setup.judged_side();
    let Side { model, entry } = findings.setup.sides[side].clone();
    let node = if side == SOURCE { fault.a.and_then(|value| model[value].producer()) } else { fault.node };
    let before = fault.unpaired_before.clone();
    let settings = findings.setup.options.settings.clone();
    let feeds = fault.feeds.to_vec();
    // A run cannot give a value from within a call or a loop.
    let has_inputs = fault.frame.depth() == 0;
    let write = move |path: &Path, job: &Job| -> Result<()> {
        let node = node.context("no operation gives this value")?;
        let nodes: Vec<_> =
            before.into_iter().filter(|&other| model[other].graph == model[node].graph).chain([node]).collect();
        let part = extract(&model, &Cut::around(&model, &nodes)?, job)?;
        if !has_inputs {
            return saving::save_part(&part, path, None);
        }
        saving::save_part(&part, path, Some(&part.run_to_inputs(&model, entry.graph, feeds, settings, job)?))
    };
    Export {
        what: if has_inputs { "the fault and its inputs" } else { "the fault" },
        file_name: documents[side].file_name_with(&format!("fault.{}", saving::ending(documents[side]))),
        write: Box::new(write),
    }
}
