//! A comparison as one HTML page that can be sent on: it has no script and fetches nothing.
//!
//! All text goes through `element`, which escapes it, so that what comes from a model stays text.

mod plot;
mod surroundings;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use surroundings::Surroundings;
use tensorscope_core::model::Model;
use tensorscope_core::tensor::export::write_atomically;
use tensorscope_core::tensor::text::escape_controls;
use tensorscope_engine::advice::{Advice, signed_bytes};
use tensorscope_engine::compare::{Fault, Report, Share, counted, percent};

use crate::layout::svg::escaped;

/// Later faults have no picture, and of like faults so many are named.
const MOST_PICTURES: usize = 12;
const MOST_LIKE_FAULTS: usize = 12;
const HEAD: &str = r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
"#;

pub struct Page<'a> {
    pub a: &'a Arc<Model>,
    pub b: &'a Arc<Model>,
    pub report: &'a Report,
    pub advice: Option<&'a Advice>,
    /// Those of the command that gives this report, after the program's name.
    pub arguments: Vec<String>,
}

pub fn write(page: &Page, path: &Path) -> Result<()> {
    let html = page.html()?;
    write_atomically(path, |file| Ok(file.write_all(html.as_bytes())?))
}

fn element(tag: &str, text: &str) -> String {
    let name = tag.split(' ').next().unwrap_or(tag);
    format!("<{tag}>{}</{name}>\n", escaped(&escape_controls(text)))
}

fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut html = format!("<table>\n<tr>{}</tr>\n", header.map(|title| element("th", title)).concat());
    for row in rows {
        html += &format!("<tr>{}</tr>\n", row.map(|cell| element("td", &cell)).concat());
    }
    html + "</table>\n"
}

impl Page<'_> {
    fn html(&self) -> Result<String> {
        let report = self.report;
        let title = format!("{} against {}", self.b.name, self.a.name);
        let verdict = report.verdict.name();
        let mut html = format!("{HEAD}{}<style>\n{}</style>\n", element("title", &title), include_str!("style.css"));
        html += &format!("<h1>{}{}</h1>\n", element(&format!("span class={verdict}"), verdict), element("bdi", &title));
        html += &element("p", &report.conclusion());
        html += &element("p class=muted", &report.extent());
        html += &self.outputs();
        if let Some(plot) = plot::of(&report.rows) {
            html += &format!("{}<figure>{plot}</figure>\n", element("h2", "Error along the model"));
        }
        html += &self.faults()?;
        if let Some(advice) = self.advice {
            html += &self.advice(advice);
        }
        if !report.notes.is_empty() {
            html += &element("h2", "Notes");
            html.extend(report.notes.iter().map(|note| element("p", note)));
        }
        let words = ["tensorscope"].into_iter().chain(self.arguments.iter().map(String::as_str));
        html += &element("h2", "To reproduce it");
        html += &element("pre", &shlex::try_join(words)?);
        html += &element("p class=muted", concat!("Made by tensorscope ", env!("CARGO_PKG_VERSION")));
        Ok(html + "</html>\n")
    }

    fn outputs(&self) -> String {
        let report = self.report;
        let rows = report.output_groups().into_iter().map(|group| {
            let output = group.worst;
            let top_class = output.top_class.map(Share::text).unwrap_or_default();
            [
                group.label,
                percent(output.error),
                format!("{:.5}", output.cosine),
                top_class,
                output.remarks(report.samples),
            ]
        });
        element("h2", &format!("Outputs, on {}", counted(report.samples, "sample")))
            + &table(["Output", "Error", "Cosine", "Same top class", ""], rows)
    }

    fn faults(&self) -> Result<String> {
        let groups = self.report.fault_groups();
        let mut html = if groups.is_empty() { String::new() } else { element("h2", "Faults") };
        let mut surroundings = Surroundings::default();
        for (index, group) in groups.iter().enumerate() {
            let Some((fault, others)) = group.split_first() else { continue };
            html += &format!("<section>\n<div>\n{}</div>\n", self.fault(fault, others));
            // A dump has no operations, so its faults lie at the model's.
            let place = match (fault.node, fault.a) {
                (Some(node), _) => Some((self.b, node)),
                (None, Some(value)) => self.a[value].producer().map(|node| (self.a, node)),
                (None, None) => None,
            };
            if let Some((model, node)) = place.filter(|_| index < MOST_PICTURES) {
                html += &format!("<figure>{}</figure>\n", surroundings.picture(model, node)?);
            }
            html += "</section>\n";
        }
        Ok(html)
    }

    fn fault(&self, fault: &Fault, others: &[&Fault]) -> String {
        let mut html = element("h3", &format!("{} {}", fault.operator, self.b.short_name(fault.b)));
        let source =
            fault.a.map(|value| format!(", for the source's {}", self.a.short_name(value))).unwrap_or_default();
        html += &element(
            "p class=muted",
            &format!("A fault of {} at operation {}{source}", fault.kind.name(), fault.depth),
        );
        html.extend(fault.sentences(self.b).iter().map(|sentence| element("p", sentence)));
        if !others.is_empty() {
            let names: Vec<&str> =
                others.iter().take(MOST_LIKE_FAULTS).map(|other| self.b.short_name(other.b).as_str()).collect();
            let rest = if others.len() > names.len() { ", …" } else { "" };
            html +=
                &element("p class=muted", &format!("The same in {} more: {}{rest}", others.len(), names.join(", ")));
        }
        html
    }

    fn advice(&self, advice: &Advice) -> String {
        let mut html = element("h2", "Advice") + &element("p", &advice.conclusion());
        if !advice.changes.is_empty() {
            html += &element("p class=muted", &format!("It takes {}.", advice.after.price()));
            let rows = advice.changes.iter().map(|change| {
                let worth = percent(change.error_without);
                let bytes = signed_bytes(change.extra_bytes);
                [change.title(self.b), change.operators(self.b), change.level.name().into(), bytes, worth]
            });
            html += &table(["Where", "Operators", "To", "Bytes", "Error without it"], rows);
        }
        html.extend(advice.notes_beyond(self.report).map(|note| element("p class=muted", note)));
        html
    }
}

#[cfg(test)]
mod tests {
    use tensorscope_core::job::Job;
    use tensorscope_engine::compare::{Options, Side, compare};
    use tensorscope_engine::{ModelSource, load};

    use super::*;

    const MARKUP: &str = "<script>alert(1)</script>";

    fn side(operator: &str) -> Side {
        let text = format!(
            "node {{ name: 'x' op: 'Placeholder' attr {{ key: 'dtype' value {{ type: DT_FLOAT }} }}
                    attr {{ key: 'shape' value {{ shape {{ dim {{ size: 32 }} }} }} }} }}
             node {{ name: '{MARKUP}' op: '{operator}' input: 'x' }}"
        );
        let model = load(ModelSource::Bytes { name: MARKUP, bytes: text.into() }, &Job::default()).unwrap();
        Side { entry: model.find_entry(None).unwrap(), model }
    }

    #[test]
    fn the_page_shows_the_fault_and_keeps_names_as_text() {
        let [a, b] = ["Tanh", "Sigmoid"].map(side);
        let report = compare(&a, &b, &Options::default(), &Job::default()).unwrap();
        let arguments = vec!["diff".into(), MARKUP.into()];
        let html = Page { a: &a.model, b: &b.model, report: &report, advice: None, arguments }.html().unwrap();
        assert!(html.contains("The operator is Sigmoid and should be Tanh"), "{html}");
        assert!(html.contains("tensorscope diff '&lt;script&gt;alert(1)&lt;/script&gt;'"), "{html}");
        assert_eq!(html.matches("<svg").count(), 2);
        assert!(!html.contains("<script") && !html.contains("href") && !html.contains("src="));
    }
}
