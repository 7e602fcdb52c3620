//! Clean conversions, and planted faults that must be found and explained.

mod networks;
mod quantizer;
mod scoreboard;
mod verdicts;

use std::sync::Arc;

use scoreboard::change_operand;

use super::{Method, Options, Report, Sample, Side, Verdict, compare};
use crate::testing::read_text;
use tensorscope_core::job::Job;
use tensorscope_core::model::{Attr, Model, NodeId, ValueId};
use tensorscope_core::tensor::text::rounded;
use tensorscope_core::tensor::{Tensor, ValueType};
use tensorscope_formats as formats;
use tensorscope_formats::samples;
use tensorscope_kernels::array;

fn sample(name: &str) -> Model {
    let sample = samples::find(name).unwrap();
    formats::read(sample.file_name, sample.bytes.into(), &Job::default()).unwrap()
}

fn side(model: Model) -> Side {
    Side { entry: model.find_entry(None).unwrap(), model: Arc::new(model) }
}

/// Compares a conversion of the shape classifier with its source, on the sample's picture.
fn against_the_source(converted: Model) -> Report {
    let source = side(sample("shapes"));
    let input = source.model.entry_inputs(source.entry)[0].1;
    let picture = samples::find("shapes").unwrap().picture.unwrap();
    let feed = crate::feeds::from_image(picture, &source.model[input].ty, &Default::default()).unwrap();
    compare_on(&source, &side(converted), &feed)
}

fn compare_on(source: &Side, converted: &Side, input: &Tensor) -> Report {
    let feeds = vec![(source.model.entry_inputs(source.entry)[0].1, input.clone())];
    let options = Options { samples: vec![Sample::of("given", feeds)], ..Options::default() };
    compare(source, converted, &options, &Job::default()).unwrap()
}

fn words(report: &Report, converted: &Side) -> String {
    report.faults.iter().flat_map(|fault| fault.sentences(&converted.model)).collect::<Vec<_>>().join(" ")
}

fn nth(model: &Model, operator: &str, index: usize) -> NodeId {
    model.node_ids().filter(|&node| model[node].op.name == operator).nth(index).unwrap()
}

fn strip_names(model: &mut Model) {
    model.signatures.clear();
    for (index, value) in model.values.iter_mut().enumerate() {
        value.name = format!("t{index}").into();
    }
    for (index, node) in model.nodes.iter_mut().enumerate() {
        node.name = format!("t{index}").into();
    }
}

type Plant = fn(&mut Model, NodeId);

const ACTIVATION: Plant = |model, node| model[node].attrs.push("fused_activation_function", Attr::Enum("NONE".into()));
const BIAS: Plant =
    |model, node| _ = change_operand(model, node, 2, |bias| Tensor::zeros(bias.dtype(), bias.shape()).unwrap());
const TRANSPOSED: Plant =
    |model, node| _ = change_operand(model, node, 1, |weights| array::transpose(&weights, &[0, 2, 1, 3]).unwrap());
const NARROW_RANGE: Plant = |model, node| divide_scales_by_six(model, model[node].outputs[0]);

fn divide_scales_by_six(model: &mut Model, value: ValueId) {
    let mut quantization = model[value].ty.quantization.as_deref().unwrap().clone();
    quantization.scales = quantization.scales.iter().map(|scale| scale / 6.0).collect();
    model[value].ty =
        Arc::new(ValueType { quantization: Some(quantization.into()), ..ValueType::clone(&model[value].ty) });
}

#[test]
fn clean_conversions_match() {
    for name in ["shapes-float", "shapes-int8"] {
        let report = against_the_source(sample(name));
        assert_eq!(report.verdict, Verdict::Match, "{name}: {:?}", report.faults);
        assert_eq!(report.coverage.judged, report.coverage.operations);
        assert!(!report.structure.fused.is_empty());
    }
}

#[test]
fn a_planted_fault_is_found_and_explained_without_names() {
    let cases = [
        ("shapes-float", ACTIVATION, "fused_activation_function is NONE and should be RELU"),
        ("shapes-float", BIAS, "The bias is missing"),
        ("shapes-int8", TRANSPOSED, "The weights are transposed"),
        ("shapes-int8", NARROW_RANGE, "The result saturates"),
    ];
    for (name, plant, reason) in cases {
        let mut model = sample(name);
        let node = nth(&model, "CONV_2D", 1);
        plant(&mut model, node);
        strip_names(&mut model);
        let report = against_the_source(model);
        assert_eq!(
            (report.verdict, report.faults[0].node),
            (Verdict::Diverges, Some(node)),
            "{reason}: {:?}",
            report.faults
        );
        assert!(report.faults[0].reason.as_ref().unwrap().text.contains(reason), "{:?}", report.faults[0]);
    }
}

#[test]
fn a_faults_sentence_gives_the_own_error_of_its_pair() {
    let report = against_the_source(sample("shapes-faulty"));
    let own = report.rows.iter().find(|row| row.at_fault).unwrap().pair.as_ref().unwrap().own;
    let figures = format!("off by {} (at most {})", super::percent(own.relative), rounded(own.max_abs, 3));
    assert!(report.faults[0].symptom.contains(&figures), "{figures}: {:?}", report.faults);
}

#[test]
fn a_fault_is_found_though_a_saturated_softmax_hides_it_from_the_output() {
    let source = side(sample("shapes"));
    let faulty = side(sample("shapes-faulty"));
    let report = compare(&source, &faulty, &Options::default(), &Job::default()).unwrap();
    assert!(report.outputs[0].error < 0.01);
    assert_eq!(report.faults.len(), 1);
    assert_eq!(report.faults[0].operator, "CONV_2D");
}

#[test]
fn two_faults_are_found_in_one_pass() {
    let mut model = sample("shapes-float");
    let first = nth(&model, "CONV_2D", 0);
    let second = nth(&model, "SOFTMAX", 0);
    TRANSPOSED(&mut model, first);
    model[second].attrs.push("beta", Attr::Float(0.1));
    let faults: Vec<NodeId> = against_the_source(model).faults.iter().filter_map(|fault| fault.node).collect();
    assert_eq!(faults, [first, second]);
}

/// `%a` and `%b` are inputs, and the body gives `%p` and `%q`. `!t` is their type.
fn function(body: &str) -> Side {
    let text = format!(
        r#"func.func @main(%a: !t, %b: !t) -> (!t, !t) attributes {{tf.entry_function = {{inputs = "", outputs = "first,second"}}}} {{
             {body}
             return %p, %q : !t, !t
           }}"#
    );
    side(read_text(&text.replace("!u", "(!t) -> !t").replace("!w", "(!t, !t) -> !t").replace("!t", "tensor<8x8xf32>")))
}

const SOURCE: &str = r#"%d = "tf.Sub"(%a, %b) : !w
                        %p = "tf.Tanh"(%d) : !u
                        %q = "tf.Exp"(%a) : !u"#;

fn against_function(body: &str, options: &Options) -> Report {
    compare(&function(SOURCE), &function(body), options, &Job::default()).unwrap()
}

#[test]
fn nameless_inputs_are_paired_by_what_they_give() {
    let reordered = SOURCE.replace("%a", "%c").replace("%b", "%a").replace("%c", "%b");
    assert_eq!(against_function(&reordered, &Options::default()).verdict, Verdict::Match);
}

#[track_caller]
fn assert_one_fault(source: &str, converted: &str, value: &str, reason: &str) {
    let converted = function(converted);
    let report = compare(&function(source), &converted, &Options::default(), &Job::default()).unwrap();
    let faults: Vec<_> = report
        .faults
        .iter()
        .map(|fault| (&converted.model[fault.b].name, fault.sentences(&converted.model).concat()))
        .collect();
    assert!(matches!(&faults[..], [(name, reasons)] if *name == value && reasons.contains(reason)), "{faults:?}");
}

#[test]
fn nameless_inputs_are_paired_by_early_values_where_a_fault_spoils_all_outputs() {
    let model = |first: &str, second: &str| {
        format!(
            r#"%s = "tf.Tanh"({first}) : !u
               %t = "tf.Exp"({second}) : !u
               %d = "tf.Sub"(%s, %t) : !w
               %p = "tf.Sin"(%d) : !u
               %q = "tf.Sinh"(%d) : !u"#
        )
    };
    // With the inputs in the file's order, the outputs are no further from the source's than with the right order.
    let converted = model("%b", "%a").replace("(%s, %t)", "(%t, %s)");
    assert_one_fault(&model("%a", "%b"), &converted, "%d", "Operands 0 and 1 are swapped");
}

/// Doubles `%a` into `%s`. A conversion in which it is 2.04 errs too little to be found once a later value agrees.
const DOUBLING: &str = r#"%k = "tf.Const"() {value = dense<2.0> : !t} : () -> !t
                          %s = "tf.Mul"(%a, %k) : !w"#;

#[test]
fn each_result_of_an_identity_n_vouches_only_for_its_own_operand() {
    let source = format!(
        r#"{DOUBLING}
           %t = "tf.Exp"(%b) : !u
           %both:2 = "tf.IdentityN"(%s, %t) : (!t, !t) -> (!t, !t)
           %p = "tf.Neg"(%both#0) : !u
           %q = "tf.Neg"(%both#1) : !u"#
    );
    assert_one_fault(&source, &source.replace("2.0", "2.04"), "%s", "are 1.02 times the source's");
}

/// Gives `%centred`, and its mean `%zero`, which is all but zero whatever `value` is.
fn centring(value: &str) -> String {
    format!(
        r#"%axis = "tf.Const"() {{value = dense<1> : tensor<i32>}} : () -> tensor<i32>
           %mean = "tf.Mean"({value}, %axis) {{keep_dims = true}} : (!t, tensor<i32>) -> tensor<8x1xf32>
           %centred = "tf.Sub"({value}, %mean) : (!t, tensor<8x1xf32>) -> !t
           %zero = "tf.Mean"(%centred, %axis) {{keep_dims = true}} : (!t, tensor<i32>) -> tensor<8x1xf32>"#
    )
}

#[test]
fn a_value_that_is_all_but_zero_vouches_for_nothing() {
    // More steps than are searched backwards from the first value that nothing vouches for.
    let steps: String = (1..6).map(|step| format!("%s{} = \"tf.Sin\"(%s{step}) : !u\n", step + 1)).collect();
    let source = format!(
        r#"{DOUBLING}
           %s1 = "tf.Sin"(%s) : !u
           {steps}
           {}
           %p = "tf.Sub"(%centred, %zero) : (!t, tensor<8x1xf32>) -> !t
           %q = "tf.Exp"(%b) : !u"#,
        centring("%s6")
    );
    assert_one_fault(&source, &source.replace("2.0", "2.04"), "%s", "times the source's");
}

#[test]
fn a_constant_that_overflows_float16_is_named() {
    let rest = r#"%p = "tf.Mul"(%a, %k) : !w
                  %q = "tf.Exp"(%b) : !u"#;
    let source = format!(
        r#"%k = "tf.Const"() {{value = dense<1.0e5> : !t}} : () -> !t
           {rest}"#
    );
    let converted = format!(
        r#"%half = "tf.Const"() {{value = dense<65504.0> : tensor<8x8xf16>}} : () -> tensor<8x8xf16>
           %k = "tf.Cast"(%half) : (tensor<8x8xf16>) -> !t
           {rest}"#
    );
    let reason = "overflows float16: the operand \"y\" holds 65504, where the source has 100000";
    assert_one_fault(&source, &converted, "%p", reason);
}

#[test]
fn one_scale_for_very_different_ranges_is_named() {
    // The relative error of `%zero` is large too, but is not where the error begins.
    let model = |factor: &str, between: &str| {
        format!(
            r#"{}
               {}
               %gains = "tf.Const"() {{value = dense<[1.0e3, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0]> : tensor<8xf32>}} : () -> tensor<8xf32>
               %same = "tf.Sub"(%b, %zero) : (!t, tensor<8x1xf32>) -> !t
               %wide = "tf.Mul"(%same, %gains) : (!t, tensor<8xf32>) -> !t
               {between}
               %p = "tf.RealDiv"(%kept, %gains) : (!t, tensor<8xf32>) -> !t
               %q = "tf.Exp"(%b) : !u"#,
            DOUBLING.replace("2.0", factor),
            centring("%s")
        )
    };
    let source = model("2.0", r#"%kept = "tf.Identity"(%wide) : !u"#);
    let quantized = r#"%coarse = "tfl.quantize"(%wide) {qtype = !q} : (!t) -> !q
                       %kept = "tfl.dequantize"(%coarse) : (!q) -> !t"#;
    let converted = model("2.0001", &quantized.replace("!q", "tensor<8x8x!quant.uniform<i8:f32, 8.0>>"));
    let reason = "One scale (8) is shared by very different ranges: 7 of the 8 channels of the result";
    assert_one_fault(&source, &converted, "%coarse", reason);
}

#[test]
fn swapped_outputs_are_a_fault() {
    let swapped = SOURCE.replace("%p", "%r").replace("%q", "%p").replace("%r", "%q");
    let report = against_function(&swapped, &Options::default());
    assert!(words(&report, &function(&swapped)).contains("Outputs are swapped"), "{:?}", report.faults);
}

#[test]
fn what_cannot_run_is_never_a_match() {
    let report = against_function(&SOURCE.replace("tf.Tanh", "tf.Mystery"), &Options::default());
    assert_eq!(report.verdict, Verdict::Inconclusive);
    assert_eq!((report.coverage.outputs_compared, report.coverage.outputs), (1, 2));
    assert!(report.notes.concat().contains("tf.Mystery"));
    assert_eq!(report.structure.operator_counts, [("Mystery".into(), 0, 1), ("Tanh".into(), 1, 0)]);
}

#[test]
fn the_user_can_pair_values() {
    let model = function(SOURCE);
    let value = |name| model.model.find_fetch(model.entry, name).unwrap();
    let options = Options { corrections: vec![(value("%d"), Some(value("%q")))], ..Options::default() };
    let report = against_function(SOURCE, &options);
    let row = report.rows.iter().find(|row| row.b == value("%d")).unwrap();
    let pair = row.pair.as_ref().unwrap();
    assert_eq!((pair.a, pair.method, row.at_fault), (value("%q"), Method::User, true));
}
