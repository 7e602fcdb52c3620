//! Texts beside what they must read as, and seeded damage to them.

use std::fmt::Write;

use super::*;
use tensorscope_core::model::{Content, GraphId, Node, NodeId, Origin, Severity, ValueId, Vocabulary};
use tensorscope_core::tensor::{DType, Granularity, TypeKind, json};

fn parse(text: impl AsRef<[u8]>) -> Model {
    read(&Bytes::copy_from_slice(text.as_ref()), &Job::default()).unwrap()
}

fn sound(text: &str) -> Model {
    let model = parse(text);
    assert!(!model.diagnostics.has_errors(), "{text}\n{:?}", model.diagnostics);
    model
}

/// `op(operands){arguments: inner…}` for each node, with `!` before one that is damaged.
fn outline(model: &Model, graph: GraphId) -> String {
    let names =
        |values: &[ValueId]| values.iter().map(|&value| model[value].name.as_str()).collect::<Vec<_>>().join(" ");
    let describe = |&node: &NodeId| {
        let node = &model[node];
        let mut text = format!(
            "{}{}({})",
            if node.damaged { "!" } else { "" },
            node.op.spelling,
            names(&node.operands().collect::<Vec<_>>())
        );
        for &region in &node.regions {
            write!(text, "{{{}: {}}}", names(&model[region].inputs), outline(model, region)).unwrap();
        }
        text
    };
    model[graph].nodes.iter().map(describe).collect::<Vec<_>>().join(" ")
}

/// Operators, wiring, types and attributes, without the names of values.
fn structure(model: &Model) -> Vec<String> {
    let describe = |node: &Node| {
        let mut attrs: Vec<String> = node.attrs.iter().map(|(key, attr)| format!("{key}={attr}")).collect();
        attrs.sort();
        let types: Vec<String> = node.outputs.iter().map(|&value| model[value].ty.to_string()).collect();
        format!("{} {:?} {types:?} {attrs:?}", node.op.spelling, node.inputs)
    };
    model.nodes.iter().map(describe).collect()
}

const OUTLINES: &[(&str, &str)] = &[
    (
        "%0:2 = \"a.b-c\"(%x) ({\n^bb0(%y: i1):\n \"a.c\"(%y) : (i1) -> ()\n}) : (i1) -> (i1, i1)\na.d %0#1, %0",
        "a.b-c(%x){%y: a.c(%y)} a.d(%0#1 %0#0)",
    ),
    (
        "func.func @f(%a: index) {\n %0 = scf.for %i = %a to %a step %a iter_args(%s = %a) -> index {\n scf.yield %i : index\n }\n return\n}",
        "func.func(){%a: scf.for(%a %a %a %a){%i %s: scf.yield(%i)} func.return()}",
    ),
    (
        "%n = a.n\nscf.forall (%i, %j) in (%n, 4) {\n a.use %j\n}",
        "a.n() scf.forall(%n){%i %j: a.use(%j) scf.forall.in_parallel()}",
    ),
    ("%c = a.c\nscf.if %c {\n a.x\n} else {\n}\na.y", "a.c() scf.if(%c){: a.x()}{: } a.y()"),
    (
        "%m = a.m\nlinalg.generic {x = 1}\nins(%m : memref<f32>)\nouts(%m : memref<f32>) {\n^bb0(%a: f32, %b: f32):\n linalg.yield %a : f32\n}",
        "a.m() linalg.generic(%m %m){%a %b: linalg.yield(%a)}",
    ),
    (
        "%m = a.m\n%0 = linalg.reduce ins(%m : tensor<2xf32>) outs(%m : tensor<f32>) dimensions = [0]\n (%a: f32, %b: f32) { linalg.yield %b : f32 }",
        "a.m() linalg.reduce(%m %m){%a %b: linalg.yield(%b)}",
    ),
    (
        "%m = a.m\n%0 = linalg.map { math.exp } ins(%m : tensor<2xf32>) outs(%m : tensor<2xf32>)",
        "a.m() linalg.map(%m %m){: math.exp()}",
    ),
    (
        "func @f(%a: i1) {\n cond_br %a, ^one(%b : i1), ^two\n^one(%c: i1):\n return\n^two:\n %b = constant true\n br ^one(%b : i1)\n}",
        "func.func(){%a: std.cond_br(%a %b) func.return() std.constant() std.br(%b)}",
    ),
    ("%d = a.d\n%0 = flow.reshape %d : tensor<?xf32>{%d} -> tensor<?xf32>{%d}", "a.d() flow.reshape(%d %d %d)"),
    ("%m = a.m\n%0 = affine.load %m[%m, %m + 1] : memref<2x2xf32>", "a.m() affine.load(%m %m)"),
    ("%d = a.d\n%0 = flow.update %d : tensor<?xf32> -> %d as tensor<?xf32>{%d}", "a.d() flow.update(%d %d)"),
    ("module {\n a.one\n// -----\n a.two\n}", "builtin.module(){: a.one() a.two()}"),
    ("a.region { %0 = a.one : i1  a.two %0 : i1 }", "a.region(){: a.one() a.two(%0)}"),
    (
        "pdl.pattern : benefit(1) {\n %0 = operation \"a.b\"\n rewrite %0 {\n erase %0\n }\n}",
        "pdl.pattern(){: pdl.operation() pdl.rewrite(%0){: pdl.erase(%0)}}",
    ),
    (
        "cfgfunc @f(i1) {\nbb0(%a: i1):\n %0 = \"tf.A\"(%a){n: 2} : (i1) -> (i1, tf_control)\n return %0#0 : i1\n}",
        "func.func(){%a: tf.A(%a) func.return(%0#0)}",
    ),
    (
        "%a = a.a\ntf_device.replicate(%a as %p: i1, [%a, %a] as %r: i1) {n = 2 : i32} {\n tf_device.return\n}",
        "a.a() tf_device.replicate(%a %a %a){%r %p: tf_device.return()}",
    ),
    (
        "#set = affine_set<(d0) : (d0 - 1 >= 0)>\n%i = a.i\naffine.if #set(%i) {\n a.x\n}",
        "a.i() affine.if(%i){: a.x()}",
    ),
];

#[test]
fn operands_arguments_and_regions_are_found_in_any_syntax() {
    for (text, expected) in OUTLINES {
        assert!(looks_like(text.as_bytes()), "{text}");
        assert_eq!(outline(&sound(text), GraphId::from_index(0)), *expected);
    }
}

const TWO_FORMS: &[(&str, &str)] = &[
    (
        "%0 = stablehlo.slice %t [0:2:1] : (!T) -> !T",
        "%0 = \"stablehlo.slice\"(%t) {start_indices = [0], limit_indices = [2], strides = [1]} : (!T) -> !T",
    ),
    (
        "%0 = stablehlo.compare GT, %s, %s, FLOAT : (!S, !S) -> tensor<i1>",
        "%0 = \"stablehlo.compare\"(%s, %s) <{compare_type = #stablehlo<comparison_type FLOAT>, comparison_direction = #stablehlo<comparison_direction GT>}> : (!S, !S) -> tensor<i1>",
    ),
    (
        "%0 = stablehlo.dot_general %t, %t, contracting_dims = [0] x [0], precision = [HIGH] : (!T, !T) -> !S",
        "%0 = \"stablehlo.dot_general\"(%t, %t) {dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [0], rhs_contracting_dimensions = [0]>, precision_config = [#stablehlo<precision HIGH>]} : (!T, !T) -> !S",
    ),
    (
        "%0 = mhlo.convolution(%t, %t) dim_numbers = [b, 0, f]x[0, i, o]->[f, b, 0], window = {stride = [2]} : (!T, !T) -> !T",
        "%0 = \"mhlo.convolution\"(%t, %t) {dimension_numbers = #mhlo.conv<[b, 0, f]x[0, i, o]->[f, b, 0]>, window_strides = array<i64: 2>} : (!T, !T) -> !T",
    ),
    (
        "%0 = stablehlo.reduce(%t init: %s) applies stablehlo.add across dimensions = [0] : (!T, !S) -> !S",
        "%0 = \"stablehlo.reduce\"(%t, %s) ({\n^bb0(%a: !S, %b: !S):\n %1 = stablehlo.add %a, %b : !S\n stablehlo.return %1 : !S\n}) {dimensions = [0]} : (!T, !S) -> !S",
    ),
    (
        "%0 = stablehlo.reduce_precision %t, format = e5m10 : !T",
        "%0 = \"stablehlo.reduce_precision\"(%t) {exponent_bits = 5, mantissa_bits = 10} : (!T) -> !T",
    ),
    (
        "stablehlo.custom_call @\"a.b\"(%t) : (!T) -> ()",
        "\"stablehlo.custom_call\"(%t) {call_target_name = \"a.b\"} : (!T) -> ()",
    ),
    (
        "%0:2 = tf_executor.Enter %t frame \"f\" constant : !T",
        "%0:2 = \"tf_executor.Enter\"(%t) {frame_name = \"f\", is_constant = true, parallel_iterations = 10} : (!T) -> (!T, !tf_executor.control)",
    ),
    (
        "%0:2 = tf_executor.island wraps \"tf.Neg\"(%t) : (!T) -> !T",
        "%0:2 = \"tf_executor.island\"() ({\n %1 = \"tf.Neg\"(%t) : (!T) -> !T\n tf_executor.yield %1 : !T\n}) : () -> (!T, !tf_executor.control)",
    ),
    ("%0 = call @f(%t) : (!T) -> !S", "%0 = \"func.call\"(%t) <{callee = @f}> : (!T) -> !S"),
];

fn with_operands(operation: &str) -> String {
    format!("!T = tensor<2xf32>\n!S = tensor<f32>\n%t, %s = a.inputs\n{operation}")
}

#[test]
fn custom_syntax_gives_what_the_generic_form_does() {
    for (custom, generic) in TWO_FORMS {
        assert_eq!(structure(&sound(&with_operands(custom))), structure(&sound(&with_operands(generic))));
    }
}

const CONSTANTS: &[(&str, &str)] = &[
    ("dense<[[1, -2], [0x10, 4]]> : tensor<2x2xi8>", "[1,-2,16,4]"),
    ("dense<0xFC00> : tensor<2xf16>", "[\"-inf\",\"-inf\"]"),
    ("dense<18446744073709551615> : tensor<ui64>", "[18446744073709551615]"),
    ("dense<\"0x0000803F00000040\"> : tensor<2xf32>", "[1.0,2.0]"),
    ("dense<\"0x0100\"> : tensor<2xi16>", "[1,1]"),
    ("dense<\"0x05\"> : tensor<3xi1>", "[true,false,true]"),
    ("dense<\"0x0F07\"> : tensor<2xi4>", "[-1,7]"),
    ("dense<(1.0, -2.0)> : tensor<complex<f32>>", "[[1.0,-2.0]]"),
    ("dense<[\"a>\", \"\\41\\n\"]> : tensor<2x!tf_type.string>", "[\"a>\",\"A\\n\"]"),
    ("dense<> : tensor<0x3xf32>", "[]"),
    ("dense<tensor<2xi32>, [5, 6]>", "[5,6]"),
    ("sparse<[[0, 1], [1, 0]], [7, 8]> : tensor<2x2xi32>", "[0,7,8,0]"),
    ("sparse<1, 9> : tensor<2xi32>", "[0,9]"),
    (
        "dense_resource<blob> : tensor<2xi8>\n{-# dialect_resources: { builtin: { blob: \"0x0100000003FF\" } } #-}",
        "[3,-1]",
    ),
    ("\"tftensor$dtype: DT_INT32 tensor_shape { dim { size: 2 } } int_val: 3\" : tensor<2xi32>", "[3,3]"),
    ("0x7F800000 : f32", "[\"inf\"]"),
    ("true", "[true]"),
];

#[test]
fn constants_are_decoded() {
    for (literal, expected) in CONSTANTS {
        let model = sound(&format!("%0 = arith.constant {literal}"));
        let tensor = model.values[0].constant().expect(literal).load().unwrap();
        assert_eq!(json::values_to_string(&tensor).replace(' ', ""), *expected, "{literal}");
    }
}

#[test]
fn a_splat_stays_one_element_and_elided_weights_fail_only_when_loaded() {
    let model = sound(
        "%0 = a.constant dense<1.0> : tensor<99999x99999x99999xf32>\n%1 = a.constant dense_resource<__elided__> : tensor<2xf32>",
    );
    assert!(model.values[0].constant().unwrap().splat_element().is_some());
    assert!(model.values[1].constant().unwrap().load().unwrap_err().to_string().contains("leaves out"));
}

#[test]
fn a_resource_that_two_constants_name_is_stored_once() {
    let constant = |name: &str| format!("%{name} = a.constant dense_resource<{}> : tensor<2xi8>\n", &name[1..]);
    let model = sound(&["ablob", "bblob", "cother", "d__elided__", "e__elided__"].map(constant).concat());
    let identities: Vec<_> = model.values.iter().map(|value| value.storage_identity()).collect();
    assert_eq!(identities[0], identities[1]);
    assert_ne!(identities[0], identities[2]);
    assert_ne!(identities[3], identities[4]);
}

#[test]
fn types_are_described() {
    let described = |ty: &str| sound(&format!("!alias = tensor<3xi1>\n%0 = a.b : {ty}")).values[0].ty.clone();
    let cases = [
        ("tensor<0x?x4xbf16>", "bf16[0×?×4]"),
        ("tensor<*x!tf_type.resource<tensor<f32>>>", "resource[*]"),
        ("tensor<2x!tf.quint8>", "u8[2]"),
        ("memref<4 x f8E4M3FN, strided<[1], offset: ?>>", "f8e4m3fn[4]"),
        ("!torch.vtensor<[2,?],si64>", "i64[2×?]"),
        ("!vhlo.tensor_v1<2x!vhlo.complex_v1<!vhlo.f64_v1>>", "c128[2]"),
        ("!alias", "bool[3]"),
        ("tuple<i1, (i1) -> i1>", "tuple<i1, (i1) -> i1>"),
    ];
    for (text, expected) in cases {
        assert_eq!(described(text).to_string(), expected);
    }
    assert_eq!(described("!tf_executor.token").kind, TypeKind::Control);
    let per_axis = described("tensor<2x3x!quant.uniform<i8<-127:127>:f32:0, {0.5:-1, 2.0}>>");
    let quantization = per_axis.quantization.as_deref().unwrap();
    assert_eq!((per_axis.dtype, &quantization.granularity), (Some(DType::I8), &Granularity::Axis(0)));
    assert_eq!((&quantization.scales[..], &quantization.zero_points[..]), (&[0.5, 2.0][..], &[-1, 0][..]));
    let blocks = described("tensor<2x4x1x!quant.uniform<u4:f32:{1:2}, {{1.0, 2.0}}>>");
    assert_eq!(blocks.quantization.as_deref().unwrap().granularity, Granularity::Blocks(vec![0, 2, 0]));
}

const SAVED_MODEL: &str = r#"module attributes {tf_saved_model.semantics} {
  "tf_saved_model.global_tensor"() {sym_name = "v", value = dense<2.0> : tensor<f32>} : () -> ()
  "tf_saved_model.session_initializer"() {initializers = [@start]} : () -> ()
  func.func @start() { return }
  func.func @f(%x: tensor<f32> {tf_saved_model.index_path = ["x"]},
               %v: tensor<!tf_type.resource> {tf_saved_model.bound_input = @v})
      -> (tensor<f32> {tf_saved_model.index_path = ["y"]})
      attributes {tf.entry_function = {inputs = "in:0", outputs = "out:0"}, tf_saved_model.exported_names = ["serve"]} {
    %0 = "tf.Neg"(%x) {device = "/CPU:0"} : (tensor<f32>) -> tensor<f32> loc(#loc3)
    return %0 : tensor<f32>
  }
}
#loc1 = loc("Neg:")
#loc2 = loc("layer/neg@f"("model.py":3:0))
#loc3 = loc(fused[#loc1, #loc2])"#;

#[test]
fn a_saved_model_has_signatures_variables_and_names() {
    let model = sound(SAVED_MODEL);
    let (entry, main) = (model.find_entry(Some("serve")).unwrap(), model.main_graph().unwrap());
    assert_eq!((entry.graph, model[main].name.as_str(), model.modules[0].initializers.len()), (main, "f", 1));
    let (inputs, output) = (model.entry_inputs(entry), model.entry_outputs(entry)[0]);
    assert_eq!((inputs.len(), inputs[0].0, output.0), (1, "x", "y"));
    assert_eq!(model[inputs[0].1].aliases, ["in:0", "x"]);
    assert!(matches!(model[model[main].inputs[1]].content, Content::Variable(_)));
    let node = &model[model[output.1].producer().unwrap()];
    assert_eq!((node.source_name.as_deref(), node.device.as_deref()), (Some("layer/neg"), Some("/CPU:0")));
    assert_eq!((node.op.vocabulary, node.op.name.as_str()), (Vocabulary::TensorFlow, "Neg"));
}

#[test]
fn chunks_and_sibling_modules_are_namespaces() {
    let function = "func.func @main() { return }\n";
    let dump = format!(
        "a log line\n// -----// IR Dump After CSE (cse) //----- //\n{function}// ------\n// -----\nmodule @a {{ {function} }}\nmodule @b {{ {function} }}"
    );
    assert!(looks_like(dump.as_bytes()));
    let model = sound(&dump);
    assert_eq!(
        model.modules.iter().map(|module| module.label.as_str()).collect::<Vec<_>>(),
        ["After CSE (cse)", "", "b"]
    );
    assert!(
        model.modules.iter().enumerate().all(|(index, module)| model[module.main.unwrap()].module as usize == index)
    );
}

#[test]
fn other_text_is_not_taken_for_mlir() {
    for text in ["", "node { name: \"a\" }", "# a = 1\nnode {}", "www.example.org", "<html>\nmodule {", "{\"a\": 1}"] {
        assert!(!looks_like(text.as_bytes()), "{text}");
    }
}

#[test]
fn damage_costs_only_the_operation_that_it_hits() {
    let cases = [
        ("%1 = \"a.b\"(%0) {k = \"open} : (i1) -> i1", "!a.b(%0)"),
        ("%1 = \"a.b\"(%0 {k = 1} : (i1) -> i1", "!a.b(%0)"),
        ("%1 = \"a.b\"(%0) {k = [1, } : (i1) -> i1", "!a.b(%0)"),
        ("%1 = a.b %0, : tensor<4x", "!a.b(%0)"),
        ("%1 = a.b %0,", "!a.b(%0)"),
        ("%1 = a.constant dense<[1, 2]> : tensor<3xi32>", "!a.constant()"),
        ("%1 = a.b %0 : i1\n  ) ~ junk", "!a.b(%0)"),
    ];
    for (line, expected) in cases {
        let model = parse(format!("func.func @f(%0: i1) {{\n  {line}\n  %2 = a.c %1 : i1\n}}\nfunc.func private @g()"));
        assert_eq!(
            outline(&model, GraphId::from_index(0)),
            format!("func.func(){{%0: {expected} a.c(%1)}} func.func()"),
            "{line}"
        );
        assert_eq!(model.diagnostics.count(Severity::Error), 1, "{line}: {:?}", model.diagnostics);
        assert!(model.values.iter().all(|value| value.origin != Origin::Missing), "{line}");
    }
    let unclosed = parse("func.func @f() {\n  a.b\nfunc.func @g() {\n  a.c %lost");
    assert_eq!(outline(&unclosed, GraphId::from_index(0)), "!func.func(){: a.b()} !func.func(){: !a.c(%lost)}");
}

#[test]
fn absurd_nesting_and_sizes_meet_a_limit() {
    let deep = 20_000;
    let texts = [
        "\"a.b\"() ({\n".repeat(deep),
        "tf_executor.island {".repeat(deep),
        format!("func.func private @f({}", "tuple<".repeat(deep)),
        format!("%0 = arith.constant dense<{}", "[".repeat(deep)),
        format!("a.b {{k = {}", "[".repeat(deep)),
        format!("a.b : {}", "(".repeat(deep)),
        "%0:2000000000 = \"a.b\"() : () -> i32".to_owned(),
    ];
    for text in texts {
        let model = parse(&text);
        assert!(model.diagnostics.has_errors() && model.nodes.len() + model.values.len() < 1000, "{}", &text[..30]);
    }
    let doubling: String = (0..60).map(|level| format!("#a{} = [#a{level}, #a{level}]\n", level + 1)).collect();
    let model = sound(&format!("#a0 = 1\n{doubling}a.b {{k = #a60}}"));
    assert!(model.diagnostics.count(Severity::Warning) > 0);
    assert!(format!("{:?}", model.nodes[0].attrs).len() < 1 << 24);
}

fn damage(text: &mut Vec<u8>, donors: &[String], random: &mut fastrand::Rng) {
    let start = random.usize(..=text.len());
    let donor = random.choice(donors).unwrap().as_bytes();
    let end = text.len().min(start + random.usize(..8));
    let from = random.usize(..donor.len());
    match random.u8(..4) {
        0 => text.truncate(start),
        1 => drop(text.splice(start..end, [random.u8(..)])),
        _ => drop(text.splice(start..end, donor[from..].iter().copied().take(random.usize(..24)))),
    }
}

#[test]
fn any_damage_leaves_a_consistent_model() {
    let mut texts: Vec<String> = OUTLINES.iter().map(|(text, _)| text.to_string()).collect();
    texts.extend(TWO_FORMS.iter().flat_map(|(custom, generic)| [with_operands(custom), with_operands(generic)]));
    texts.extend(CONSTANTS.iter().map(|(literal, _)| format!("%0 = arith.constant {literal}")));
    texts.push(SAVED_MODEL.to_owned());
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let mut text = random.choice(&texts).unwrap().clone().into_bytes();
        for _ in 0..random.usize(1..4) {
            damage(&mut text, &texts, &mut random);
        }
        let model = parse(&text);
        let shown = text.escape_ascii();
        for (id, node) in model.node_ids().zip(&model.nodes) {
            assert!(node.inputs.iter().all(Option::is_some), "{shown}");
            assert!(node.span.start <= node.span.end && node.span.end <= text.len(), "{shown}");
            assert!(node.outputs.iter().all(|&value| model[value].producer() == Some(id)), "{shown}");
            assert!(node.regions.iter().all(|&region| model[region].parent == Some(id)), "{shown}");
        }
        assert!(model.graphs.iter().all(|graph| (graph.module as usize) < model.modules.len()), "{shown}");
        let small =
            model.values.iter().filter_map(|value| value.constant()).filter(|constant| constant.element_count() < 1000);
        for constant in small {
            assert!(constant.load().is_err() || constant.load().unwrap().shape() == constant.shape(), "{shown}");
        }
    }
}
