//! Pruning, control flow, limits, observers and patches, on small graphs.

use std::sync::Arc;
use std::time::Duration;

use super::{
    Edit, Frame, NodeFailure, Observer, Patch, Recorder, Request, Role, Session, Settings, Visit, infer_shapes, role,
};
use crate::testing::{read_text, run_named, session};
use anyhow::Result;
use tensorscope_core::job::{Cancelled, Job};
use tensorscope_core::model::{Attr, Content, Initializer, Model, Operator, Origin, ValueId};
use tensorscope_core::tensor::Tensor;
use tensorscope_core::tensor::alloc::Budget;

/// One node a line: `name = Op input...`. A number makes a constant, and `key=value` an attribute.
fn graph(lines: &str) -> Model {
    let node = |line: &str| {
        let words: Vec<&str> = line.split_whitespace().collect();
        let [name, "=", op, rest @ ..] = &words[..] else { panic!("bad line {line:?}") };
        let (op, value) = match op.parse::<f32>() {
            Ok(number) => (
                "Const",
                format!("attr {{ key: 'value' value {{ tensor {{ dtype: DT_FLOAT float_val: {number} }} }} }}"),
            ),
            Err(_) => (*op, String::new()),
        };
        let fields = rest.iter().map(|word| match word.split_once('=') {
            Some((key, "true")) => format!("attr {{ key: '{key}' value {{ b: true }} }}"),
            Some((key, text)) => format!("attr {{ key: '{key}' value {{ s: '{text}' }} }}"),
            None => format!("input: '{word}'"),
        });
        format!("node {{ name: '{name}' op: '{op}' {value} {} }}\n", fields.collect::<Vec<_>>().join(" "))
    };
    read_text(&lines.lines().filter(|line| !line.trim().is_empty()).map(node).collect::<String>())
}

fn run(model: Model, feeds: &[(&str, f32)], fetch: &str) -> Result<f32, String> {
    let feeds: Vec<_> = feeds.iter().map(|&(name, value)| (name, Tensor::scalar(value))).collect();
    let results = run_named(&mut session(model), &feeds, &[fetch]).map_err(|error| format!("{error:#}"))?;
    Ok(results[0].item().unwrap())
}

fn request(model: &Model, feeds: &[(&str, f32)], fetch: &str) -> Request {
    let entry = model.find_entry(None).unwrap();
    let feeds =
        feeds.iter().map(|&(name, value)| (model.find_feed(entry, name).unwrap(), Tensor::scalar(value))).collect();
    Request { graph: entry.graph, feeds, fetches: vec![model.find_fetch(entry, fetch).unwrap()] }
}

const WITH_UNSUPPORTED: &str = "
    x = Placeholder
    odd = Mystery x
    y = Neg odd";

/// Doubles `x` while it is below `limit`.
const LOOP: &str = "
    x = Placeholder
    limit = Placeholder
    enter = Enter x frame_name=f
    bound = Enter limit frame_name=f is_constant=true
    merge = Merge enter next
    less = Less merge bound
    condition = LoopCond less
    switch = Switch merge condition
    body = Identity switch:1
    two = 2 ^body
    double = Mul body two
    next = NextIteration double
    exit = Exit switch:0";

#[test]
fn only_what_lies_between_feeds_and_fetches_matters() {
    let error = run(graph(WITH_UNSUPPORTED), &[("x", 1.0)], "y").unwrap_err();
    assert_eq!(error, "unsupported operator on the path: Mystery (node \"odd\"). Its output can be fed instead");
    assert_eq!(run(graph(WITH_UNSUPPORTED), &[("odd", 3.0)], "y"), Ok(-3.0));
}

#[test]
fn an_unknown_custom_call_is_named_before_the_run_and_can_be_fed() {
    let text = "func.func @main(%x: tensor<f32>) -> tensor<f32> {
                  %odd = stablehlo.custom_call @mystery(%x) : (tensor<f32>) -> tensor<f32>
                  %y = stablehlo.negate %odd : tensor<f32>
                  return %y : tensor<f32>
                }";
    let error = run(read_text(text), &[("%x", 1.0)], "%y").unwrap_err();
    assert!(error.starts_with("unsupported operator on the path: stablehlo.custom_call @mystery (node"), "{error}");
    assert_eq!(run(read_text(text), &[("%odd", 3.0)], "%y"), Ok(-3.0));
}

#[test]
fn feeding_a_value_cuts_its_control_inputs() {
    let model = graph("odd = Mystery\n a = 1 ^odd\n y = Neg a ^a");
    assert_eq!(run(model, &[("a", 5.0)], "y"), Ok(-5.0));
}

#[test]
fn what_cannot_start_says_why() {
    let cases = [
        ("x = Placeholder\n y = Neg x", "a feed is needed for \"x:0\""),
        ("y = Neg gone", "which the file does not produce"),
        ("a = Neg y\n y = Neg a", "depends on its own result"),
    ];
    for (lines, expected) in cases {
        let error = run(graph(lines), &[], "y").unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_branch_that_is_not_taken_is_dead() {
    let branches = "x = Placeholder\n zero = 0\n positive = Greater x zero\n switch = Switch x positive
                    flipped = Neg switch:0\n size = Merge flipped switch:1";
    assert_eq!(run(graph(branches), &[("x", -4.0)], "size"), Ok(4.0));
    assert_eq!(run(graph(branches), &[("x", 4.0)], "size:1"), Ok(1.0));
    assert!(run(graph(branches), &[("x", 4.0)], "flipped").unwrap_err().contains("is dead"));
}

#[test]
fn a_frame_repeats_until_its_condition_fails() {
    assert_eq!(run(graph(LOOP), &[("x", 3.0), ("limit", 100.0)], "exit"), Ok(192.0));
    assert_eq!(run(graph(LOOP), &[("x", 3.0), ("limit", 0.0)], "exit"), Ok(3.0));
    assert!(run(graph(LOOP), &[("x", 3.0), ("limit", 9.0)], "double").unwrap_err().contains("lies inside a loop"));
}

#[test]
fn a_cancelled_job_stops_an_endless_loop() {
    struct CancelLater(Job, usize);
    impl Observer for CancelLater {
        fn after(&mut self, _: &Visit, _: &[(ValueId, Tensor)], _: Duration) -> Result<()> {
            self.1 += 1;
            if self.1 == 500 {
                self.0.cancel();
            }
            Ok(())
        }
    }
    let (model, job) = (graph(LOOP), Job::default());
    let request = request(&model, &[("x", 0.0), ("limit", 1.0)], "exit");
    let error = session(model).run_observed(&request, &job, &mut CancelLater(job.clone(), 0)).unwrap_err();
    assert!(error.is::<Cancelled>());
}

#[test]
fn the_nan_stop_names_the_node_and_keeps_its_inputs() {
    let model = graph("x = Placeholder\n negative = Neg x\n root = Sqrt negative\n y = Neg root");
    let (request, mut recorder) = (request(&model, &[("x", 4.0)], "y"), Recorder::new(1 << 20));
    recorder.stop_at_non_finite = true;
    let mut session = session(model);
    let error = session.run_observed(&request, &Job::default(), &mut recorder).unwrap_err();
    let failure = error.downcast_ref::<NodeFailure>().unwrap();
    assert_eq!(session.model()[failure.node].name, "root");
    assert_eq!(failure.inputs[0].1, Tensor::scalar(-4f32));
}

#[test]
fn a_folded_constant_gives_way_to_a_feed() {
    let mut session = session(graph("x = Placeholder\n k = 3\n square = Mul k k\n y = Mul x square"));
    let mut run = |feeds: &[(&str, Tensor)]| run_named(&mut session, feeds, &["y"]).unwrap();
    assert_eq!(run(&[("x", Tensor::scalar(2f32))]), [Tensor::scalar(18f32)]);
    assert_eq!(run(&[("x", Tensor::scalar(2f32)), ("k", Tensor::scalar(5f32))]), [Tensor::scalar(50f32)]);
    assert_eq!(run(&[("x", Tensor::scalar(1f32))]), [Tensor::scalar(9f32)]);
}

#[test]
fn a_long_chain_needs_no_stack() {
    let links = (1..=20_000).map(|index| format!("n{index} = Neg n{}\n", index - 1));
    let model = graph(&links.rev().chain(["n0 = Placeholder".into()]).collect::<String>());
    assert_eq!(run(model, &[("n0", 1.0)], "n20000"), Ok(1.0));
}

#[test]
fn a_variable_whose_initializer_fails_spoils_only_its_readers() {
    let with_initializer = || {
        let mut model = graph(
            "good = VariableV2\n bad = VariableV2\n one = 1\n noise = Mystery
             set_good = Assign good one\n set_bad = Assign bad noise\n init = NoOp ^set_bad ^set_good
             read_good = Identity good\n read_bad = Identity bad",
        );
        let init = model.find_node(model.main_graph().unwrap(), "init").unwrap();
        model.modules[0].initializers.push(Initializer::Node(init));
        model
    };
    assert_eq!(run(with_initializer(), &[], "read_good"), Ok(1.0));
    assert!(run(with_initializer(), &[], "read_bad").unwrap_err().ends_with("has no value yet"));
}

#[test]
fn the_memory_limit_refuses_before_allocating() {
    let model = Arc::new(read_text(
        r#"func.func @main() -> tensor<*xf32> {
             %shape = "tf.Const"() {value = dense<[1024, 1024]> : tensor<2xi32>} : () -> tensor<2xi32>
             %one = "tf.Const"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
             %y = "tf.Fill"(%shape, %one) : (tensor<2xi32>, tensor<f32>) -> tensor<*xf32>
             return %y : tensor<*xf32>
           }"#,
    ));
    let request = request(&model, &[], "%y");
    let mut session = Session::new(model, Settings { memory: Budget::new(1 << 20), ..Settings::default() }).unwrap();
    let error = format!("{:#}", session.run(&request, &Job::default()).unwrap_err());
    assert!(error.contains("would take 4.0 MiB, and the memory limit leaves"), "{error}");
}

/// Runs a function of one scalar, in which `!t` is a tensor of 1 MiB, under a limit of 2.5 MiB.
fn run_in_little_memory(text: &str) -> Result<Vec<Tensor>> {
    let model = Arc::new(read_text(&text.replace("!t", "tensor<262144xf32>")));
    let request = request(&model, &[("%x", 1.0)], "%y");
    Session::new(model, Settings { memory: Budget::new(5 << 19), ..Settings::default() })?
        .run(&request, &Job::default())
}

#[test]
fn a_tensor_that_calls_hand_on_counts_once() {
    let text = "func.func @main(%x: tensor<f32>) -> !t {
                  %wide = stablehlo.broadcast_in_dim %x, dims = [] : (tensor<f32>) -> !t
                  %y = call @outer(%wide) : (!t) -> !t
                  return %y : !t
                }
                func.func private @outer(%x: !t) -> !t { %y = call @inner(%x) : (!t) -> !t  return %y : !t }
                func.func private @inner(%x: !t) -> !t { %y = stablehlo.negate %x : !t  return %y : !t }";
    assert_eq!(run_in_little_memory(text).unwrap()[0].elements::<f32>().unwrap()[0], -1.0);
}

#[test]
fn folded_values_count_against_the_limit() {
    let text = "func.func @main(%x: tensor<f32>) -> !t {
                  %a = stablehlo.iota dim = 0 : !t
                  %b = stablehlo.negate %a : !t
                  %c = stablehlo.sine %a : !t
                  %y = stablehlo.clamp %a, %b, %c : !t
                  return %y : !t
                }";
    assert!(format!("{:#}", run_in_little_memory(text).unwrap_err()).contains("the memory limit leaves"));
}

#[test]
fn an_overflow_among_constants_is_told_in_each_run() {
    let model = Arc::new(read_text(
        "func.func @main(%x: tensor<f32>) -> tensor<f32> {
           %c = stablehlo.constant dense<300.0> : tensor<f32>
           %square = stablehlo.multiply %c, %c : tensor<f32>
           %y = stablehlo.add %x, %square : tensor<f32>
           return %y : tensor<f32>
         }",
    ));
    let request = request(&model, &[("%x", 1.0)], "%y");
    let mut session = Session::new(model.clone(), Settings::default()).unwrap();
    session.set_patch(&Patch::half_precision(&model));
    for _ in 0..2 {
        session.run(&request, &Job::default()).unwrap();
        assert!(session.messages().kept.iter().any(|message| message.text.contains("90000")));
    }
}

#[test]
fn a_variable_tensor_is_fetched_as_the_run_leaves_it_and_reset_by_a_feed() {
    let mut model = read_text(
        r#"func.func @main(%x: !t, %state: !t) -> !t {
             %one = "tfl.pseudo_const"() {value = dense<1.0> : !t} : () -> !t
             %bias = "tfl.pseudo_const"() {value = dense<0.0> : tensor<1xf32>} : () -> tensor<1xf32>
             %y = "tfl.rnn"(%x, %one, %one, %bias, %state) {fused_activation_function = "NONE"}
                 : (!t, !t, !t, tensor<1xf32>, !t) -> !t
             return %y : !t
           }"#
        .replace("!t", "tensor<1x1xf32>")
        .as_str(),
    );
    let cell = |value: f32| Tensor::new(&[1, 1], vec![value]).unwrap();
    let main = model.main_graph().unwrap();
    let state = model[main].inputs.pop().unwrap();
    (model[state].origin, model[state].content) = (Origin::Stored, Content::Variable(cell(0.0).into()));
    let mut session = session(model);
    let mut run = |feeds: &[(&str, Tensor)]| run_named(&mut session, feeds, &["%state"]).unwrap();
    assert_eq!(run(&[("%x", cell(2.0))]), [cell(2.0)]);
    assert_eq!(run(&[("%x", cell(3.0))]), [cell(5.0)]);
    assert_eq!(run(&[("%x", cell(1.0)), ("%state", cell(0.0))]), [cell(1.0)]);
}

#[test]
fn endless_recursion_is_an_error() {
    let text =
        "func.func @main() -> tensor<f32> {\n %0 = call @main() : () -> tensor<f32>\n return %0 : tensor<f32>\n}";
    assert!(run(read_text(text), &[], "%0").unwrap_err().ends_with("calls nest deeper than 200"));
}

/// Adds up the counter of a `For` that runs from 0 to `%x`.
const COUNTED: &str = r#"
    func.func @main(%x: tensor<f32>) -> tensor<i32> {
      %zero = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
      %one = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
      %limit = "tf.Cast"(%x) : (tensor<f32>) -> tensor<i32>
      %y = "tf.For"(%zero, %limit, %one, %zero) {body = @step}
          : (tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<i32>
      return %y : tensor<i32>
    }
    func.func @step(%i: tensor<i32>, %sum: tensor<i32>) -> tensor<i32> {
      %next = "tf.AddV2"(%i, %sum) : (tensor<i32>, tensor<i32>) -> tensor<i32>
      return %next : tensor<i32>
    }"#;

#[test]
fn every_kind_of_loop_obeys_the_limit() {
    let run = |model: Model, feeds: &[(&str, f32)], fetch: &str| {
        let request = request(&model, feeds, fetch);
        let mut session = Session::new(Arc::new(model), Settings { loop_limit: Some(4), ..Settings::default() })?;
        session.run(&request, &Job::default())?[0].item::<f32>()
    };
    assert_eq!(run(read_text(COUNTED), &[("%x", 4.0)], "%y").unwrap(), 6.0);
    assert_eq!(run(graph(LOOP), &[("x", 1.0), ("limit", 16.0)], "exit").unwrap(), 16.0);
    for beyond in
        [run(read_text(COUNTED), &[("%x", 5.0)], "%y"), run(graph(LOOP), &[("x", 1.0), ("limit", 17.0)], "exit")]
    {
        assert!(format!("{:#}", beyond.unwrap_err()).ends_with("within the limit of 4 iterations"));
    }
}

/// The results of one value, each with its frame.
struct History(ValueId, Vec<(Frame, f32)>);

impl Observer for History {
    fn after(&mut self, visit: &Visit, outputs: &[(ValueId, Tensor)], _: Duration) -> Result<()> {
        for (_, tensor) in outputs.iter().filter(|(value, _)| *value == self.0) {
            self.1.push((visit.frame.clone(), tensor.item()?));
        }
        Ok(())
    }
}

#[test]
fn each_iteration_has_a_frame_of_its_own() {
    let cases = [
        (read_text(COUNTED), &[("%x", 3.0)][..], "%y", "%next", [0.0, 1.0, 3.0]),
        (graph(LOOP), &[("x", 1.0), ("limit", 8.0)], "exit", "double:0", [2.0, 4.0, 8.0]),
    ];
    for (model, feeds, fetch, inner, expected) in cases {
        let request = request(&model, feeds, fetch);
        let mut history = History(model.value_ids().find(|&value| model[value].name == inner).unwrap(), Vec::new());
        session(model).run_observed(&request, &Job::default(), &mut history).unwrap();
        let seen: Vec<_> = history.1.iter().map(|(frame, value)| (frame.depth(), frame.iteration(), *value)).collect();
        assert_eq!(seen, [0, 1, 2].map(|iteration| (1, Some(iteration as u64), expected[iteration])));
    }
}

#[test]
fn the_nan_stop_passes_what_the_model_stores_and_catches_what_it_computes() {
    let cases = [
        ("mask = -inf\n padded = Add x mask\n y = Maximum padded x", None),
        ("mask = -3.4028235e38\n once = Add x mask\n twice = Add once mask\n y = Maximum twice x", None),
        ("filler = nan\n spread = Identity filler\n keep = Equal x x\n y = SelectV2 keep x spread", None),
        ("large = 3e38\n y = Mul x large", Some("overflow to infinity")),
        ("zero = 0\n y = RealDiv x zero", Some("overflow to infinity")),
        ("mask = -inf\n padded = Add x mask\n y = Sub padded mask", Some("NaN")),
        ("filler = nan\n y = Add x filler", Some("NaN")),
    ];
    for (lines, expected) in cases {
        let model = graph(&format!("x = Placeholder\n {lines}"));
        let request = request(&model, &[("x", 2.0)], "y");
        let mut recorder = Recorder::new(0);
        recorder.stop_at_non_finite = true;
        let error = session(model).run_observed(&request, &Job::default(), &mut recorder).err();
        let found = error.map(|error| error.root_cause().to_string());
        assert_eq!(found, expected.map(|what| format!("element 0 of output 0 is the run's first {what}")), "{lines}");
    }
}

#[test]
fn a_patch_changes_runs_until_it_is_taken_back() {
    let mut session = session(graph("x = Placeholder\n k = -3\n leaky = LeakyRelu k\n y = Mul x leaky"));
    let model = session.model().clone();
    let node = model.find_node(model.main_graph().unwrap(), "leaky").unwrap();
    let value = model[node].operands().next().unwrap();
    let cases = [
        (None, -6.0),
        (Some(Edit::Attribute { node, key: "alpha".into(), attr: Attr::Float(0.5) }), -15.0),
        (Some(Edit::Attribute { node, key: "alpha".into(), attr: Attr::Float(2.0) }), -60.0),
        (Some(Edit::Operator { node, op: Operator::tensorflow("Abs") }), 30.0),
        (Some(Edit::Operand { node, index: 0, tensor: Tensor::scalar(4f32) }), 40.0),
        (Some(Edit::Constant { value, tensor: Tensor::scalar(7f32) }), 70.0),
        (None, -6.0),
    ];
    for (edit, expected) in cases {
        session.set_patch(&edit.into_iter().collect::<Patch>());
        // The second run finds what the first has kept.
        for _ in 0..2 {
            let results = run_named(&mut session, &[("x", Tensor::scalar(10f32))], &["y"]).unwrap();
            assert_eq!(results, [Tensor::scalar::<f32>(expected)]);
        }
    }
}

#[test]
fn what_is_kept_between_runs_counts_and_gives_way() {
    let layers = (0..4).map(|index| {
        format!(
            r#"%w{index} = "tf.Const"() {{value = dense<0.00390625> : !w}} : () -> !w
               %h{} = "tf.MatMul"(%h{index}, %w{index}) : (!h, !w) -> !h"#,
            index + 1
        )
    });
    let text =
        format!("func.func @main(%h0: !h) -> !h {{\n{}\nreturn %h4 : !h\n}}", layers.collect::<Vec<_>>().join("\n"));
    let model = Arc::new(read_text(&text.replace("!w", "tensor<256x256xf32>").replace("!h", "tensor<64x256xf32>")));
    let ones = Tensor::scalar(1f32).extended_to(&[64, 256]).unwrap();
    // Each layer's weights take 256 KiB when they are expanded, and as much again when they are packed.
    for (limit, least_kept) in [(8 << 20, 2 << 20), (1 << 20, 1)] {
        let memory = Budget::new(limit);
        let settings = Settings { memory: memory.clone(), ..Settings::default() };
        let mut session = Session::new(model.clone(), settings).unwrap();
        for _ in 0..2 {
            assert_eq!(
                run_named(&mut session, &[("%h0", ones.clone())], &["%h4"]).unwrap(),
                std::slice::from_ref(&ones)
            );
        }
        assert!((least_kept..=limit).contains(&memory.charged()), "{} of {limit}", memory.charged());
        drop(session);
        assert_eq!(memory.charged(), 0);
    }
}

#[test]
fn a_layer_gets_its_shape_and_its_multiply_adds_from_its_definition() {
    let mut model = read_text(
        r#"func.func @main(%x: tensor<2x5x8x8x3xf32>, %w: tensor<3x3x3x4xf32>) -> tensor<*xf32> {
             %y = "tf.Conv"(%x, %w) {strides = [1, 2, 2, 1], padding = "SAME", batch_dims = 2 : i64}
                 : (tensor<2x5x8x8x3xf32>, tensor<3x3x3x4xf32>) -> tensor<*xf32>
             return %y : tensor<*xf32>
           }"#,
    );
    infer_shapes(&mut model, &Job::default()).unwrap();
    let result = &model[model.find_fetch(model.find_entry(None).unwrap(), "%y").unwrap()];
    assert_eq!(result.ty.shape.to_string(), "2×5×4×4×4");
    let node = result.producer().unwrap();
    let Some(Role::Layer(layer)) = role(&model, node) else { panic!("Conv is no layer") };
    assert_eq!((layer.channel_axis, layer.multiply_adds(&model, node)), (4, Some(2 * 5 * 4 * 4 * 4 * 27)));
}
