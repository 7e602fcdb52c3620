//! Outputs as their users see them, harmless differences, seeded inputs, loops and limits.

use tensorscope_core::job::Job;
use tensorscope_core::tensor::Tensor;
use tensorscope_core::tensor::alloc::Budget;

use super::{compare_on, side, words};
use crate::compare::{Cause, Kind, Options, Report, Sample, Side, Verdict, compare};
use crate::testing::read_text;

/// A function from `%x` to `%y`. `!t` is the type of `%x`, and `!u` and `!w` are those of unary and binary operators.
fn function(input: &str, result: &str, body: &str) -> Side {
    let text = format!("func.func @main(%x: !t) -> {result} {{\n{body}\nreturn %y : {result}\n}}");
    let text = text.replace("!u", "(!t) -> !t").replace("!w", "(!t, !t) -> !t");
    side(read_text(&text.replace("!t", &format!("tensor<{input}>"))))
}

fn seeded(a: &Side, b: &Side) -> Report {
    compare(a, b, &Options::default(), &Job::default()).unwrap()
}

#[track_caller]
fn assert_fault(report: &Report, b: &Side, value: &str, kind: Kind, cause: Cause) {
    let found = report
        .faults
        .iter()
        .map(|fault| (b.model[fault.b].name.as_str(), fault.kind, fault.reason.as_ref().map(|reason| reason.cause)));
    assert_eq!(found.collect::<Vec<_>>(), [(value, kind, Some(cause))], "{}", words(report, b));
}

fn constant(name: &str, value: &str, ty: &str) -> String {
    format!("{name} = \"tf.Const\"() {{value = dense<{value}> : {ty}}} : () -> {ty}\n")
}

fn quantized(from: &str, to: &str, scale: &str) -> String {
    let ty = format!("tensor<16x4x!quant.uniform<i8:f32, {scale}>>");
    format!(
        "%q = \"tfl.quantize\"({from}) {{qtype = {ty}}} : (!t) -> {ty}\n{to} = \"tfl.dequantize\"(%q) : ({ty}) -> !t"
    )
}

#[test]
fn very_small_and_very_large_values_are_judged() {
    for (input, size) in [("8xf32", "e-9"), ("8xf64", "e60")] {
        let [a, b] = ["1.0", "5.0"].map(|factor| {
            function(input, "!t", &(constant("%k", &format!("{factor}{size}"), "!t") + r#"%y = "tf.Mul"(%x, %k) : !w"#))
        });
        assert_fault(&seeded(&a, &b), &b, "%y", Kind::Logic, Cause::Constant);
    }
}

#[test]
fn a_mask_hides_no_other_element() {
    let [a, b] = ["Tanh", "Sin"].map(|op| {
        let mask = constant("%mask", "[0.0, 0.0, 0.0, -1.0e9]", "tensor<4xf32>");
        let body = format!("%t = \"tf.{op}\"(%x) : !u\n{mask}%y = \"tf.AddV2\"(%t, %mask) : (!t, tensor<4xf32>) -> !t");
        function("8x4xf32", "!t", &body)
    });
    let report = seeded(&a, &b);
    assert!(report.outputs[0].error > 0.01);
    assert_fault(&report, &b, "%t", Kind::Logic, Cause::Operator);
}

#[test]
fn scores_are_judged_apart_from_boxes() {
    let gains = constant("%gains", "[600.0, 600.0, 600.0, 1.0]", "tensor<4xf32>");
    let product = r#" = "tf.Mul"(%x, %gains) : (!t, tensor<4xf32>) -> !t"#;
    let a = function("16x4xf32", "!t", &format!("{gains}%y{product}"));
    let b = function("16x4xf32", "!t", &format!("{gains}%wide{product}\n{}", quantized("%wide", "%y", "5.0")));
    let report = seeded(&a, &b);
    assert!(report.outputs[0].error > 0.9 && report.outputs[0].cosine > 0.999);
    assert_fault(&report, &b, "%q", Kind::Precision, Cause::CoarseStep);
}

#[test]
fn an_output_beyond_the_limit_is_never_a_match() {
    let a = function("16x4xf32", "!t", r#"%y = "tf.Sin"(%x) : !u"#);
    let b = function("16x4xf32", "!t", &format!("%s = \"tf.Sin\"(%x) : !u\n{}", quantized("%s", "%y", "0.1")));
    assert_eq!(seeded(&a, &b).verdict, Verdict::Match);
    let mut options = Options::default();
    options.limits.max_error = Some(0.01);
    let report = compare(&a, &b, &options, &Job::default()).unwrap();
    assert_fault(&report, &b, "%q", Kind::Precision, Cause::CoarseStep);
    assert_eq!(report.faults[0].effect, Some(report.outputs[0].error));
}

#[test]
fn clipping_counts_by_its_effect() {
    let input = Tensor::new(&[16, 4], (0..64).map(|index| index as f32 / 8.0 - 7.0).collect()).unwrap();
    for (op, verdict) in [("Relu", Verdict::Match), ("Sin", Verdict::Diverges)] {
        let a = function("16x4xf32", "!t", &format!("%y = \"tf.{op}\"(%x) : !u"));
        let b = function("16x4xf32", "!t", &format!("{}\n%y = \"tf.{op}\"(%c) : !u", quantized("%x", "%c", "0.01")));
        assert_eq!(compare_on(&a, &b, &input).verdict, verdict, "{op}");
    }
}

#[test]
fn seeded_values_stay_within_a_leading_quantization() {
    let a = function("16x4xf32", "!t", r#"%y = "tf.Sin"(%x) : !u"#);
    let b = function("16x4xf32", "!t", &format!("{}\n%y = \"tf.Sin\"(%c) : !u", quantized("%x", "%c", "0.0039:-128")));
    assert_eq!(seeded(&a, &b).verdict, Verdict::Match);
}

#[test]
fn seeded_indices_stay_within_their_table() {
    let table = constant("%table", "[1.0, 2.0, 4.0]", "tensor<3xf32>");
    let body = table + r#"%y = "tf.Gather"(%table, %x) : (tensor<3xf32>, !t) -> tensor<32xf32>"#;
    let model = function("32xi32", "tensor<32xf32>", &body);
    assert_eq!(seeded(&model, &model).verdict, Verdict::Match);
    let other = function("32xi32", "tensor<32xf32>", &body.replace("4.0", "5.0"));
    assert_eq!(seeded(&model, &other).verdict, Verdict::Diverges);
}

#[test]
fn an_open_batch_is_seeded_above_one() {
    let [a, b] = ["[0, 1]", "[1]"].map(|axes| {
        let ty = if axes == "[1]" { "tensor<1xi32>" } else { "tensor<2xi32>" };
        let body = constant("%axes", axes, ty)
            + &format!("%m = \"tf.Mean\"(%x, %axes) {{keep_dims = true}} : (!t, {ty}) -> tensor<?x1xf32>\n")
            + r#"%y = "tf.Sub"(%x, %m) : (!t, tensor<?x1xf32>) -> !t"#;
        function("?x6xf32", "!t", &body)
    });
    assert_fault(&seeded(&a, &b), &b, "%m", Kind::Logic, Cause::Axis);
}

#[test]
fn a_nan_that_a_select_discards_is_harmless() {
    let a = function("4xf32", "!t", r#"%y = "tf.DivNoNan"(%x, %x) : !w"#);
    let body = constant("%zero", "0.0", "!t")
        + r#"%is = "tf.Equal"(%x, %zero) : (!t, !t) -> tensor<4xi1>
             %d = "tf.RealDiv"(%x, %x) : !w
             %y = "tf.SelectV2"(%is, %zero, %d) : (tensor<4xi1>, !t, !t) -> !t"#;
    let input = Tensor::vector(vec![0f32, 1.0, 2.0, 0.0]);
    assert_eq!(compare_on(&a, &function("4xf32", "!t", &body), &input).verdict, Verdict::Match);
    let unguarded = function("4xf32", "!t", r#"%y = "tf.RealDiv"(%x, %x) : !w"#);
    assert!(words(&compare_on(&a, &unguarded, &input), &unguarded).contains("B has NaN or infinity in 2 elements"));
}

#[test]
fn an_output_keeps_its_shape_and_is_computed() {
    let shape = constant("%shape", "[1, 8]", "tensor<2xi32>");
    let body = format!(
        "%s = \"tf.Sin\"(%x) : !u\n{shape}%y = \"tf.Reshape\"(%s, %shape) : (!t, tensor<2xi32>) -> tensor<1x8xf32>"
    );
    let b = function("8xf32", "!t", r#"%y = "tf.Sin"(%x) : !u"#);
    assert_fault(&seeded(&function("8xf32", "tensor<1x8xf32>", &body), &b), &b, "%y", Kind::Logic, Cause::Shape);

    let nothing = side(read_text("func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> { return %x : tensor<8xf32> }"));
    assert!(words(&seeded(&b, &nothing), &nothing).contains("The output is the input itself"));
}

#[test]
fn a_formula_that_cancels_is_a_fault_of_precision() {
    let a = function("4xf32", "!t", r#"%y = "tf.Log1p"(%x) : !u"#);
    let body = constant("%one", "1.0", "!t") + "%s = \"tf.AddV2\"(%x, %one) : !w\n%y = \"tf.Log\"(%s) : !u";
    let b = function("4xf32", "!t", &body);
    let report = compare_on(&a, &b, &Tensor::vector(vec![1e-8f32, 3e-8, 2e-7, 4e-8]));
    assert_fault(&report, &b, "%y", Kind::Precision, Cause::RoundedInside);
}

/// Applies `op` to `%x` `times` times.
fn repeated(op: &str, times: usize) -> Side {
    let body = format!(
        r#"%zero = stablehlo.constant dense<0> : tensor<i32>
           %end, %y = stablehlo.while(%count = %zero, %state = %x) : tensor<i32>, !t cond {{
             %limit = stablehlo.constant dense<{times}> : tensor<i32>
             %more = stablehlo.compare LT, %count, %limit : (tensor<i32>, tensor<i32>) -> tensor<i1>
             stablehlo.return %more : tensor<i1>
           }} do {{
             %one = stablehlo.constant dense<1> : tensor<i32>
             %next = stablehlo.add %count, %one : tensor<i32>
             %turned = stablehlo.{op} %state : !t
             %moved = stablehlo.add %turned, %x : !t
             stablehlo.return %next, %moved : tensor<i32>, !t
           }}"#
    );
    function("16xf32", "!t", &body)
}

#[test]
fn a_fault_in_a_loop_is_named_once_with_its_iteration() {
    for times in [3, 200] {
        let b = repeated("tanh", times);
        let report = seeded(&repeated("sine", times), &b);
        assert_fault(&report, &b, "%turned", Kind::Logic, Cause::Operator);
        assert_eq!((report.faults[0].frame.iteration(), report.faults[0].occurrences), (Some(0), times.min(64)));
        assert_eq!(seeded(&b, &b).verdict, Verdict::Match);
    }
}

#[test]
fn a_loop_that_ends_at_another_time_is_blamed_on_its_condition() {
    for times in [2, 4] {
        let b = repeated("sine", times);
        assert_fault(&seeded(&repeated("sine", 3), &b), &b, "%more", Kind::Logic, Cause::Control);
    }
}

#[test]
fn a_tight_memory_limit_changes_no_finding() {
    let [a, b] = ["Sin", "Exp"].map(|middle| {
        let line = |index: usize| {
            format!("%v{} = \"tf.{}\"(%v{index}) : !u\n", index + 1, if index == 20 { middle } else { "Sin" })
        };
        let chain: String = (0..40).map(line).collect();
        function("4096xf32", "!t", &chain.replace("%v0)", "%x)").replace("%v40", "%y"))
    });
    let mut options = Options::default();
    // Each run has 640 KiB of values.
    options.settings.memory = Budget::new(400 << 10);
    assert_fault(&compare(&a, &b, &options, &Job::default()).unwrap(), &b, "%v21", Kind::Logic, Cause::Operator);
}

#[test]
fn the_one_sample_that_shows_a_fault_is_found_in_a_folder() {
    let folder = tempfile::tempdir().unwrap();
    for number in 0..8 {
        let last = if number == 5 { 9 } else { number % 4 };
        std::fs::write(folder.path().join(format!("{number}.json")), format!(r#"{{"%x": [1.5, 2.5, -1, {last}]}}"#))
            .unwrap();
    }
    let [a, b] = ["Relu6", "Relu"].map(|op| function("4xf32", "!t", &format!("%y = \"tf.{op}\"(%x) : !u")));
    let options = Options { samples: Sample::all_in(folder.path(), &a, "").unwrap(), ..Options::default() };
    let report = compare(&a, &b, &options, &Job::default()).unwrap();
    assert_eq!((report.samples, report.outputs[0].worst_sample.as_str()), (8, "5.json"));
    assert_eq!(report.faults[0].sample.as_deref(), Some("5.json"));
}

#[test]
fn a_fault_keeps_the_feeds_of_the_sample_that_shows_it() {
    let [a, b] = [["Relu6", "Abs"], ["Relu", "Identity"]].map(|[first, second]| {
        let body = format!(
            "%p = \"tf.{first}\"(%x) : !u\n%q = \"tf.{second}\"(%x) : !u\n%y = \"tf.AddV2\"(%p, %q) : (!t, !t) -> !t"
        );
        function("4xf32", "!t", &body)
    });
    let input = a.model.entry_inputs(a.entry)[0].1;
    let tensors = [[1.5f32, 2.5, 3.5, 9.0], [1.5, 2.5, 3.5, -4.0]].map(|values| Tensor::vector(values.to_vec()));
    let samples = tensors.iter().map(|tensor| Sample::of("given", vec![(input, tensor.clone())])).collect();
    let report = compare(&a, &b, &Options { samples, ..Options::default() }, &Job::default()).unwrap();
    let fed: Vec<&Tensor> = report.faults.iter().map(|fault| &fault.feeds[0].1).collect();
    assert_eq!(fed, Vec::from_iter(&tensors));
}

#[test]
fn a_sample_that_cannot_be_read_spares_the_others_and_is_no_match() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [("0.json", r#"{"%x": [1, 2, 3, 4]}"#), ("1.json", "{"), ("2.json", r#"{"%x": [5, 6, 7, 8]}"#)]
    {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let a = function("4xf32", "!t", "%y = \"tf.Relu\"(%x) : !u");
    let options = Options { samples: Sample::all_in(folder.path(), &a, "").unwrap(), ..Options::default() };
    let report = compare(&a, &a, &options, &Job::default()).unwrap();
    assert_eq!((report.verdict, report.samples), (Verdict::Inconclusive, 2));
    assert!(report.obstacle.unwrap().starts_with("1.json could not be run"));
}
