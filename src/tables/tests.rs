//! The tables, on models that are small enough to count by eye.

use std::time::Duration;

use super::*;
use crate::layout::testing::{PASS_DUMP, diagram, graph, text, torch_layers};
use tensorscope_core::job::Job;
use tensorscope_core::model::correspondence;

fn lines(table: &Table) -> Vec<String> {
    let texts = table.rows.iter().map(|row| row.cells.iter().map(|cell| cell.text.as_str()).collect::<Vec<_>>());
    texts.map(|cells| cells.join("|")).collect()
}

#[test]
fn weights_come_largest_first_with_their_share_of_the_file() {
    let source = r#"func.func @main(%x: tensor<2xf32>) {
      %a = stablehlo.constant dense<[1, 2]> : tensor<2xi8> loc("=small")
      %b = stablehlo.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32> loc("large")
      %c = stablehlo.constant dense<1.0> : tensor<1000xf32> loc("splat")
      %0 = stablehlo.dot %x, %b : (tensor<2xf32>, tensor<2x2xf32>) -> tensor<2xf32>
      return
    }"#;
    let mut csv = Vec::new();
    weights(&text(source)).write_csv(&mut csv).unwrap();
    let share = |bytes: f64| bytes / source.len() as f64;
    let expected = [
        "name,type,read_by,elements,bytes,share_of_file".to_owned(),
        format!(r#""large","f32[2×2]","stablehlo.dot",4,16,{}"#, share(16.0)),
        format!(r#""splat","f32[1000]","",1000,4,{}"#, share(4.0)),
        format!(r#""'=small","i8[2]","",2,2,{}"#, share(2.0)),
    ];
    assert_eq!(String::from_utf8(csv).unwrap().lines().collect::<Vec<_>>(), expected);
}

#[test]
fn a_module_costs_what_lies_inside_it() {
    let model = torch_layers(2);
    let diagram = diagram(&model, true);
    let computing = diagram.items.iter().filter_map(|item| item.node());
    let times: Times = computing.map(|node| (node, Duration::from_millis(1))).collect();
    let modules = lines(&by_module(&diagram, &times, &Job::default()).unwrap());
    let expected = [
        "encoder|Encoder|15|32|128|100%|15 ms|83.3%",
        "encoder.0|Layer|8|16|64|50.0%|8 ms|44.4%",
        "encoder.0.attention|Attention|4|16|64|50.0%|4 ms|22.2%",
        "encoder.0.attention.query|Linear|1|16|64|50.0%|1 ms|5.6%",
    ];
    assert_eq!(modules[..4], expected);
    let before_a_run = by_operator(&diagram, &Times::default(), &Job::default()).unwrap();
    assert_eq!(lines(&before_a_run)[0], "tf.MatMul|2|32|128|100%");
    assert_eq!(before_a_run.to_json()[0]["multiply_adds"], 128);
}

#[test]
fn a_call_s_time_goes_to_the_operators_inside_it() {
    let model = text(
        r"func.func @main(%x: tensor<f32>) {
          %0 = func.call @f(%x) : (tensor<f32>) -> tensor<f32>
          return
        }
        func.func private @f(%x: tensor<f32>) -> tensor<f32> {
          %0 = stablehlo.negate %x : tensor<f32>
          return %0 : tensor<f32>
        }",
    );
    let ran = model.node_ids().filter(|&node| !model[node].outputs.is_empty());
    let times: Times = ran.map(|node| (node, Duration::from_millis(2))).collect();
    let table = by_operator(&diagram(&model, true), &times, &Job::default()).unwrap();
    assert_eq!(lines(&table), ["stablehlo.negate|1||||2 ms|100%", "func.call|1|||||"]);
}

#[test]
fn caches_fold_into_one_row_in_natural_order() {
    let mut names: Vec<String> = ["tokens", "args_0", "args_1"].map(String::from).into();
    names.extend((0..12).rev().flat_map(|layer| ["k", "v"].map(|kind| format!("kv_cache_{kind}_{layer}"))));
    let model = graph(&names.iter().map(|name| format!("{name} Placeholder\n")).collect::<String>());
    let inputs: Vec<_> = names.iter().map(String::as_str).zip(model.value_ids()).collect();
    let families = families(&model, &inputs);
    let titles: Vec<&str> = families.iter().map(|family| family.title.as_str()).collect();
    assert_eq!(titles, ["tokens", "args_0", "args_1", "kv_cache_*"]);
    let caches: Vec<&str> = families[3].members.iter().map(|&member| inputs[member].0).collect();
    assert_eq!(caches[9..13], ["kv_cache_k_9", "kv_cache_k_10", "kv_cache_k_11", "kv_cache_v_0"]);
}

#[test]
fn each_pass_is_held_against_the_last_state_of_its_functions() {
    let model = text(PASS_DUMP);
    let passes = passes(&model, &Job::default()).unwrap();
    let expected = [
        "1|Inliner (inline)|5||||",
        "2|CSEPass @main|3||−1||",
        "3|CSEPass @other|1||||unchanged",
        "4|Simplify|4|+2|−2||",
    ];
    assert_eq!(lines(&passes_table(&passes)), expected);
    assert_eq!(passes.iter().map(|pass| pass.is_unchanged).collect::<Vec<_>>(), [false, false, true, false]);
    let last = passes[3].changes.as_ref().unwrap();
    let operators = |nodes: &[NodeId]| nodes.iter().map(|&node| model[node].op.name.as_str()).collect::<Vec<_>>();
    assert_eq!(operators(&last.added), ["constant", "multiply"]);
    assert_eq!(operators(&last.removed), ["add", "abs"]);
}

#[test]
fn a_state_printed_before_a_pass_is_the_work_of_the_one_before() {
    let model = text(&PASS_DUMP.replace("After", "Before"));
    let names: Vec<String> = passes(&model, &Job::default()).unwrap().into_iter().map(|pass| pass.name).collect();
    assert_eq!(names[..2], ["Before Inliner (inline)", "Inliner (inline)"]);
}

#[test]
fn an_operation_with_a_new_type_or_attribute_is_changed_and_not_replaced() {
    let version = |ty: &str, axis: u32| {
        text(&format!(
            r#"func.func @main(%x: tensor<f32>) {{
              %0 = "a.first"(%x) : (tensor<f32>) -> tensor<{ty}>
              %1 = "a.second"(%0) {{axis = {axis}}} : (tensor<{ty}>) -> tensor<f32>
              %2 = "a.third"(%1) : (tensor<f32>) -> tensor<f32>
              return
            }}"#
        ))
    };
    let found = correspondence(&version("f32", 0), 0, &version("f16", 1), 0);
    assert_eq!([found.pairs.len(), found.changed.len(), found.added.len(), found.removed.len()], [3, 2, 0, 0]);
}
