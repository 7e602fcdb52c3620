//! From two files to the operation at fault.

use super::*;
use tensorscope_engine::compare::{Method, Verdict};
use tensorscope_formats::samples;

fn sample(name: &str) -> &'static [u8] {
    samples::find(name).unwrap().bytes
}

/// The converted model is dropped first, which must not make it the source.
fn compared() -> Desk {
    let mut desk = Desk::new();
    desk.drop_files(&[desk.write("new.tflite", sample("shapes-faulty")), desk.write("old.pb", sample("shapes"))]);
    desk.click("Compare");
    desk
}

fn selected_names(desk: &Desk) -> [String; 2] {
    let name = |open: &Document| open.selected().node.map(|node| open.model[node].name.to_string()).unwrap_or_default();
    desk.window().tabs.paired_documents().unwrap().map(name)
}

fn verdict(desk: &Desk) -> Option<Verdict> {
    desk.window().comparison.report().map(|report| report.verdict)
}

#[test]
fn two_dropped_files_lead_to_the_faulty_node_on_both_canvases() {
    let mut desk = compared();
    let faulty = selected_names(&desk);
    assert!(faulty.iter().all(|name| name.starts_with("block4/pointwise")), "{faulty:?}");
    assert!(desk.shows("Diverges") && desk.shows("This CONV_2D is at fault"));

    desk.click_node("block2/pool");
    assert_eq!(selected_names(&desk), ["block2/pool", "block2/pool"]);
    desk.click("First fault");
    assert_eq!(selected_names(&desk), faulty);
    desk.click("Show both tensors");
    let titles = desk.window().tensors.titles();
    assert!(titles[0].starts_with("Source: block4") && titles[1].starts_with("Converted: block4"), "{titles:?}");
    assert!(desk.window().tensors.title() == Some("Converted − Source") && desk.shows("Converted − Source"));
}

#[test]
fn the_faulty_sample_takes_one_click() {
    let mut desk = Desk::new();
    desk.click("A faulty conversion");
    assert!(selected_names(&desk).iter().all(|name| name.starts_with("block4/pointwise")));
}

#[test]
fn a_mended_file_is_compared_again() {
    let mut desk = compared();
    desk.write("new.tflite", sample("shapes-float"));
    desk.until("the models match", |desk| verdict(desk) == Some(Verdict::Match));
}

#[test]
fn a_pair_can_be_corrected() {
    let mut desk = compared();
    desk.click_node("block2/pool");
    desk.click("Correct the pair…");
    desk.click("Pair them");
    let report = desk.window().comparison.report().unwrap();
    assert_eq!(report.pairs.iter().filter(|pair| pair.method == Method::User).count(), 1);
}
