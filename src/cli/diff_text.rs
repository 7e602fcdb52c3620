//! The report of `tensorscope diff` for people: the outputs, what that means, and the faults.

use std::io::{Result, Write};

use tensorscope_core::model::{Model, NodeId};
use tensorscope_core::tensor::text::{escape_controls, rounded};
use tensorscope_engine::compare::{Fault, Report, Row, Share, Structure, Verdict, counted, percent};

use super::terminal::{self, table};

const MOST_GROUPS: usize = 6;
const MOST_LIKE_FAULTS: usize = 4;
const MOST_ROWS: usize = 12;

pub fn print(a: &Model, b: &Model, report: &Report, all: bool, out: &mut dyn Write) -> Result<()> {
    let headline = match report.verdict {
        Verdict::Match => terminal::styled(terminal::GOOD, "Match"),
        Verdict::Diverges => terminal::styled(terminal::BAD, "Diverges"),
        Verdict::Inconclusive => terminal::styled(terminal::CAUTION, "Inconclusive"),
    };
    writeln!(out, "{headline}: {} against {}", escape_controls(&b.name), escape_controls(&a.name))?;
    print_outputs(report, all, out)?;
    writeln!(out, "\n{}\n{}", report.conclusion(), report.extent())?;
    print_faults(a, b, report, all, out)?;
    if all {
        let header = ["own", "noise", "error", "largest", "cosine", "SNR", "paired by", "B", "A"].map(String::from);
        table(out, "Operations", [header].into_iter().chain(report.rows.iter().map(|row| operation(a, b, row))))?;
    }
    if all || report.verdict == Verdict::Inconclusive {
        print_structure(a, b, &report.structure, if all { usize::MAX } else { MOST_ROWS }, out)?;
    }
    table(out, "Notes", report.notes.iter().map(|note| [note.clone()]))
}

fn print_outputs(report: &Report, all: bool, out: &mut dyn Write) -> Result<()> {
    if report.outputs.is_empty() {
        return Ok(());
    }
    let mut listed: Vec<_> = report.output_groups().into_iter().map(|group| (group.label, group.worst)).collect();
    if all {
        listed = report.outputs.iter().map(|output| (output.key.clone(), output)).collect();
    }
    let has_classes = listed.iter().any(|(_, output)| output.top_class.is_some());
    let mut rows =
        vec![["output", "error", "cosine", if has_classes { "same top class" } else { "" }, ""].map(String::from)];
    for (label, output) in listed {
        let remarks = output.remarks(report.samples);
        let top_class = output.top_class.map(Share::text).unwrap_or_default();
        rows.push([label, percent(output.error), format!("{:.5}", output.cosine), top_class, remarks]);
    }
    table(out, &format!("Outputs, on {}", counted(report.samples, "sample")), rows)
}

fn print_faults(a: &Model, b: &Model, report: &Report, all: bool, out: &mut dyn Write) -> Result<()> {
    let groups = if all { report.faults.iter().map(|fault| vec![fault]).collect() } else { report.fault_groups() };
    let shown = if all { groups.len() } else { MOST_GROUPS };
    for (number, group) in groups.iter().enumerate().take(shown) {
        let Some((fault, others)) = group.split_first() else { continue };
        let mut lines = vec![format!("B: {}", b.short_name(fault.b))];
        lines.extend(fault.a.map(|partner| format!("A: {}", a.short_name(partner))));
        lines.extend(fault.sentences(b));
        if !fault.unpaired_before.is_empty() {
            let suspects = few(fault.unpaired_before.iter().rev().map(|&node| described(b, node)));
            lines.push(format!("The fault could also lie in what has no partner just before it: {suspects}."));
        }
        if !others.is_empty() {
            lines.push(format!(
                "The same in {} more: {}.",
                others.len(),
                few(others.iter().map(|other| like_fault(b, other)))
            ));
        }
        let heading = format!(
            "Fault {} of {} ({}): {}, operation {}",
            number + 1,
            groups.len(),
            fault.kind.name(),
            fault.operator,
            fault.depth
        );
        table(out, &heading, lines.into_iter().map(|line| [line]))?;
    }
    if groups.len() > shown {
        writeln!(out, "\n--all lists the other {}.", groups.len() - shown)?;
    }
    Ok(())
}

fn like_fault(b: &Model, fault: &Fault) -> String {
    match fault.effect {
        Some(effect) => format!("{} ({})", b.short_name(fault.b), percent(effect)),
        None => b.short_name(fault.b).to_string(),
    }
}

fn few(items: impl ExactSizeIterator<Item = String>) -> String {
    let rest = if items.len() > MOST_LIKE_FAULTS { ", …" } else { "" };
    items.take(MOST_LIKE_FAULTS).collect::<Vec<_>>().join(", ") + rest
}

fn described(model: &Model, node: NodeId) -> String {
    format!("{} {}", model[node].op.spelling, model.short_name(node))
}

fn operation(a: &Model, b: &Model, row: &Row) -> [String; 9] {
    let mark = if row.at_fault { "FAULT " } else { "" };
    let iteration = row.frame.iteration().map(|number| format!(" in iteration {number}")).unwrap_or_default();
    let name = format!("{mark}{}{iteration}", b.short_name(row.b));
    let Some(pair) = &row.pair else {
        let state = if row.judged { "a later pair" } else { "nothing" };
        return ["", "", "", "", "", "", state, &name, ""].map(String::from);
    };
    let errors = &pair.accumulated;
    [
        percent(pair.own.relative),
        percent(pair.noise),
        percent(errors.relative),
        rounded(errors.max_abs, 3),
        format!("{:.5}", errors.cosine),
        if errors.relative == 0.0 { "exact".into() } else { format!("{:.1} dB", errors.snr_db()) },
        pair.method.name().to_owned(),
        name,
        a.short_name(pair.a).to_string(),
    ]
}

fn print_structure(a: &Model, b: &Model, structure: &Structure, most: usize, out: &mut dyn Write) -> Result<()> {
    let counts = structure.operator_counts.iter();
    let counts = counts.map(|(op, in_a, in_b)| [op.clone(), format!("{in_a} in A"), format!("{in_b} in B")]);
    table(out, "Operator counts", counts.take(most))?;
    let changes = structure.changes.iter().map(|change| [described(b, change.b), change.description.clone()]);
    table(out, &format!("Changed ({})", structure.changes.len()), changes.take(most))?;
    let fused = structure.fused.iter().map(|(node, members)| {
        let operators: Vec<&str> = members.iter().map(|&member| a[member].op.name.as_str()).collect();
        [operators.join(" + "), described(b, *node)]
    });
    table(out, &format!("Fused ({})", structure.fused.len()), fused.take(most))?;
    for (what, model, nodes) in [("Only in A", a, &structure.removed), ("Only in B", b, &structure.added)] {
        let rows = nodes.iter().take(most).map(|&node| [described(model, node)]);
        table(out, &format!("{what} ({})", nodes.len()), rows)?;
    }
    Ok(())
}
