//! Graphs written as text, read sound and damaged, as text and in binary.

use super::*;
use crate::tests::read_text;
use tensorscope_core::model::{Node, Origin, Severity};
use tensorscope_core::testing::tensor;

const FUNCTIONS: &str = r#"
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: -1 } dim { size: 4 } } } } }
node { name: "call" op: "halves" input: "x" input: "^late" device: "/cpu:0" }
node { name: "y" op: "Shape" input: "call:1"
       attr { key: "_output_shapes" value { list { shape { dim { size: 2 } } } } } }
node { name: "late" op: "NoOp" }
library { function {
  signature { name: "halves" input_arg { name: "a" type: DT_FLOAT }
              output_arg { name: "first" type: DT_INT64 } output_arg { name: "second" type: DT_QUINT8 } }
  node_def { name: "unique" op: "Unique" input: "a" attr { key: "T" value { type: DT_FLOAT } } }
  node_def { name: "parts" op: "Unpack" input: "unique:idx:0" input: "^a" attr { key: "num" value { i: 2 } } }
  node_def { name: "sum" op: "AddN" input: "parts:output" }
  ret { key: "second" value: "parts:output:1" } ret { key: "first" value: "sum:sum:0" }
  control_ret { key: "effect" value: "unique" }
} }
versions { producer: 1000 }"#;

fn read(bytes: impl Into<Bytes>) -> Result<Model> {
    crate::read("test", bytes.into(), &Job::default())
}

fn binary(text: &str) -> Bytes {
    let wire = text::transcode(&schema::GRAPH_DEF, text.as_bytes(), &mut Diagnostics::default(), &Job::default());
    wire.unwrap()
}

fn names(model: &Model, values: impl IntoIterator<Item = tensorscope_core::model::ValueId>) -> String {
    values.into_iter().map(|value| model[value].name.as_str()).collect::<Vec<_>>().join(" ")
}

/// A line for each node, with `!` if it is damaged.
fn outline(model: &Model) -> Vec<String> {
    let line = |node: &Node| {
        let types = node.outputs.iter().map(|&value| format!(" {}", model[value].ty));
        let controls = node.control_inputs.iter().map(|&other| format!(" ^{}", model[other].name));
        let (mark, rest) = (if node.damaged { "!" } else { "" }, controls.chain(types).collect::<String>());
        format!("{}{mark} = {}({}){rest}", node.name, node.op.name, names(model, node.operands()))
    };
    model.nodes.iter().map(line).collect()
}

#[test]
fn functions_are_linked_alike_in_text_and_binary() {
    for model in [read_text(FUNCTIONS), read(binary(FUNCTIONS)).unwrap()] {
        let expected = [
            "x = Placeholder() f32[?×4]",
            "call = halves(x:0) ^late i64[*] u8[*]",
            "y = Shape(call:1) i32[2]",
            "late = NoOp()",
            "unique = Unique(a) f32[*] i32[*]",
            "parts = Unpack(unique:1) ? ?",
            "sum = AddN(parts:0 parts:1) ?",
        ];
        assert_eq!(outline(&model), expected);
        let ends = |graph: &tensorscope_core::model::Graph| {
            [&graph.inputs, &graph.outputs].map(|values| names(&model, values.clone()))
        };
        assert_eq!(model.graphs.iter().map(ends).collect::<Vec<_>>(), [["x:0", "y:0"], ["a", "sum:0 parts:1"]]);
        assert_eq!(model[model.graphs[1].control_outputs[0]].name, "unique");
        assert_eq!(model.nodes[1].device.as_deref(), Some("/cpu:0"));
        assert_eq!(model[model.nodes[1].outputs[1]].ty.spelling.as_deref(), Some("quint8"));
        assert_eq!(model.diagnostics.iter().count(), 0);
    }
    let span = read_text(FUNCTIONS).nodes[3].span;
    assert_eq!(&FUNCTIONS[span.start..span.end], r#"node { name: "late" op: "NoOp" }"#);
}

#[test]
fn every_encoding_of_a_tensor_is_decoded() {
    let cases = [
        (r#"DT_INT16 tensor_content: "\1\0\2\0\377\377""#, "i16", "[1, 2, -1]"),
        ("DT_FLOAT float_val: [1, 2]", "f32", "[1, 2, 2]"),
        ("DT_DOUBLE double_val: 7", "f64", "[7, 7, 7]"),
        ("DT_INT64", "i64", "[0, 0, 0]"),
        ("DT_QINT8 int_val: [-1, 2, 3, 4]", "i8", "[-1, 2, 3]"),
        ("DT_HALF half_val: [15360, 49152]", "f16", "[1, -2, -2]"),
        ("DT_BFLOAT16 half_val: 16256", "bf16", "[1, 1, 1]"),
        (r#"DT_FLOAT8_E4M3FN float8_val: "\070\0""#, "f8e4m3fn", "[1, 0, 0]"),
        (r#"DT_INT4 tensor_content: "\017\007\370""#, "i4", "[-1, 7, -8]"),
        ("DT_COMPLEX64 scomplex_val: [1, 2, 3, 4]", "c64", "[[1, 2], [3, 4], [3, 4]]"),
        ("DT_UINT64 uint64_val: [18446744073709551615, 0]", "u64", "[18446744073709551615, 0, 0]"),
        ("DT_BOOL bool_val: [false, true]", "bool", "[false, true, true]"),
        ("DT_STRING string_val: ['a', '']", "string", r#"["a", "", ""]"#),
        (r#"DT_STRING tensor_content: "\1\0\2abc""#, "string", r#"["a", "", "bc"]"#),
    ];
    for (fields, dtype, values) in cases {
        let constant = tensor_from_text(format!("tensor_shape {{ dim {{ size: 3 }} }} dtype: {fields}").as_bytes());
        assert_eq!(constant.unwrap().load().unwrap(), tensor(dtype, &[3], values), "{fields}");
    }
}

#[test]
fn nodes_with_the_same_attributes_keep_their_own_traces_and_flaws() {
    let node = |name: &str, rest: &str| {
        let value = "tensor { dtype: DT_INT32 tensor_shape { dim { size: 2 } } tensor_content: 'short' }";
        let value = if name.starts_with("flawed") { value } else { "i: 1" };
        format!("node {{ name: '{name}' op: 'NoOp' attr {{ key: 'k' value {{ {value} }} }} {rest} }}")
    };
    let renamed = "experimental_debug_info { original_node_names: 'old' }";
    let nodes = [node("a", ""), node("b", renamed), node("c", ""), node("flawed1", ""), node("flawed2", "")];
    let trace = "debug_info { files: 'f.py' traces { key: 'c@' value { file_line_cols { line: 1 } } } }";
    let model = read(nodes.concat() + trace).unwrap();
    let keys = |node: &Node| node.attrs.iter().map(|(key, _)| key.as_str()).collect::<Vec<_>>().join(" ");
    let keys: Vec<String> = model.nodes.iter().map(keys).collect();
    assert_eq!(keys, ["k", "k _original_node_names", "k _stack_trace", "k", "k"]);
    assert_eq!(model.diagnostics.count(Severity::Warning), 2);
}

#[test]
fn a_constant_costs_nothing_until_it_is_loaded() {
    let constant = |size: u64, fields: &str| {
        let tensor = format!("tensor {{ dtype: DT_UINT8 tensor_shape {{ dim {{ size: {size} }} }} {fields} }}");
        let model =
            read_text(&format!("node {{ name: 'c' op: 'Const' attr {{ key: 'value' value {{ {tensor} }} }} }}"));
        model.values[0].constant().unwrap().clone()
    };
    let long = |escape: &str| format!("tensor_content: '{}' '{escape}'", r"\377\'".repeat(2000));
    assert_eq!(constant(4001, &long("a")).load().unwrap().bytes().unwrap()[3998..], *b"\xff'a");
    assert_eq!(constant(4001, &long(r"\q")).load().unwrap_err().to_string(), r"\q is not a valid escape");
    assert!(constant(1 << 40, "int_val: 1").splat_element().is_some());
    let stripped = constant(99, "tensor_content: '<stripped>'");
    assert_eq!(stripped.load().unwrap_err().to_string(), "u8[99] takes 99 bytes, but there are 10");
}

#[test]
fn damaged_text_keeps_every_node_that_it_can() {
    let cases = [
        ("node { name: 'b' op: 'NoOp'", "a b! c", "NodeDef is not closed before node"),
        ("node { name: 'b' op: 'NoOp' attr { key: 'k' value { list {", "a b! c", "ListValue is not closed before node"),
        ("node { name: 'b' op: 'Neg' } input: 'a' }", "a b! c", "\"input\" comes after the end of its NodeDef"),
        ("node { name: 'b' op: 'NoOp' name: 'd' op: 'NoOp' }", "a b! d! c", "a node begins before"),
        ("node { name: 'b' op: NoOp }", "a b! c", "op takes a quoted string"),
        ("node { name: 'b' op: 'NoOp' future { a { ", "a b! c", "this brace is never closed"),
        ("... (it's cut) ... node { name: 'b' op: 'NoOp' }\n}", "a c", "expected a field of GraphDef"),
        ("[40 lines] node { name: 'b' op: 'NoOp' }", "a b c", "expected a field of GraphDef"),
    ];
    for (middle, expected, error) in cases {
        let model =
            read(format!("node {{ name: 'a' op: 'NoOp' }}\n{middle}\nnode {{ name: 'c' op: 'NoOp' }}")).unwrap();
        let kept: Vec<String> = outline(&model).iter().map(|line| line.split(' ').next().unwrap().to_owned()).collect();
        assert_eq!(kept.join(" "), expected, "{middle}");
        let first = model.diagnostics.iter().find(|diagnostic| diagnostic.severity == Severity::Error).unwrap();
        assert!(first.message.starts_with(error), "{middle}: {}", first.message);
    }
}

#[test]
fn oddities_are_warnings() {
    let cases = [
        ("node { name: 'a' op: 'NoOp' future { node { } } }", "a = NoOp()", "NodeDef has no field \"future\""),
        ("node { name: 'a' op: 'NoOp' attr { key: 'k' value { typo: 1 } } }", "a! = NoOp()", "AttrValue has no field"),
        ("node { name: 'a' op: 'Neg' input: 'gone:1' }", "a = Neg(gone:1) ?", "nothing produces its input"),
        ("node { name: 'a' op: 'Mine' input: 'a:2' }", "a = Mine(a:2) ? ? ?", "the operator \"Mine\" is unknown"),
        ("node { name: 'a' op: 'Neg' input: 'a:2000000000' }", "a = Neg(a:2000000000) ?", "nothing produces"),
        ("node { name: 'a' op: 'NoOp' } node { name: 'a' op: 'NoOp' }", "a! = NoOp()", "the same name"),
        ("function { signature { name: 'f' } node_def { name: 'a' op: 'f' } }", "a = f()", "calls itself"),
    ];
    for (text, expected, warning) in cases {
        let model = read_text(text);
        assert_eq!(outline(&model)[0], expected, "{text}");
        assert!(model.diagnostics.iter().any(|diagnostic| diagnostic.message.contains(warning)), "{text}");
    }
    let model = read_text("name: 'a' op: 'Neg' input: 'gone'");
    assert_eq!(model[model.nodes[0].inputs[0].unwrap()].origin, Origin::Missing);
}

#[test]
fn absurd_claims_are_refused() {
    let nested = format!("node {{ name: 'a' op: 'NoOp' {}", "attr { key: 'k' value { func { ".repeat(1000));
    let outputs = "node { name: 'a' op: 'Unpack' attr { key: 'num' value { i: 9000000000000 } } }".to_owned();
    let attrs = format!("node {{ name: 'a' op: 'NoOp' {} }}", "attr { key: 'k' } ".repeat(2000));
    for (text, error) in
        [(nested, "nested more than 64 deep"), (outputs, "claims more outputs"), (attrs, "1024 attributes")]
    {
        let model = read(text).unwrap();
        assert!(
            model.nodes[0].damaged && model.diagnostics.iter().any(|diagnostic| diagnostic.message.contains(error))
        );
    }
}

#[test]
fn savers_and_initializers_are_no_outputs() {
    let model = read_text(
        "node { name: 'w' op: 'VariableV2' } node { name: 'zero' op: 'Const' }
         node { name: 'w/Assign' op: 'Assign' input: 'w' input: 'zero' }
         node { name: 'save_1/Identity' op: 'Identity' input: 'zero' }
         node { name: 'y' op: 'FusedBatchNormV3' input: 'w' }",
    );
    assert_eq!(names(&model, model.graphs[0].outputs.clone()), "y:0");
}

#[test]
fn stack_traces_reach_their_nodes() {
    let model = read_text(
        "node { name: 'a' op: 'NoOp' }
         debug_info { files: 'net.py' frames_by_id { key: 1 value { line: 7 func: 'call' } }
                      traces_by_id { key: 2 value { frame_id: 1 } } name_to_trace_id { key: 'a@' value: 2 } }",
    );
    assert_eq!(
        model.nodes[0].attrs.get("_stack_trace").unwrap().as_list().unwrap()[0].as_str(),
        Some("net.py:7 in call")
    );
}

/// Wherever a file is cut, a node that is not marked as damaged has lost none of its fields.
#[test]
fn a_cut_never_passes_a_partial_node_for_whole() {
    let whole = read_text(FUNCTIONS);
    let fields =
        |node: &Node| (node.name.clone(), node.op.name.clone(), node.attrs.iter().count(), node.device.clone());
    for bytes in [Bytes::from(FUNCTIONS), binary(FUNCTIONS)] {
        let mut kept = 0;
        for model in (0..bytes.len()).filter_map(|length| read(bytes.slice(..length)).ok()) {
            let sound: Vec<_> = model.nodes.iter().filter(|node| !node.damaged).map(fields).collect();
            assert_eq!(sound, whole.nodes[..sound.len()].iter().map(fields).collect::<Vec<_>>());
            assert!(sound.len() >= kept);
            kept = sound.len();
        }
        assert_eq!(kept, whole.nodes.len());
    }
}

#[test]
fn random_damage_gives_a_consistent_model_or_an_error() {
    let mut rng = fastrand::Rng::with_seed(3);
    for original in [Bytes::from(FUNCTIONS), binary(FUNCTIONS)] {
        for _ in 0..500 {
            let mut bytes = original.to_vec();
            for _ in 0..rng.usize(1..4) {
                let at = rng.usize(..bytes.len());
                let replacement = vec![[rng.u8(..), bytes[rng.usize(..bytes.len())]][rng.usize(..2)]; rng.usize(..3)];
                bytes.splice(at..bytes.len().min(at + rng.usize(..4)), replacement);
            }
            let length = bytes.len();
            let Ok(model) = read(bytes) else { continue };
            for node in &model.nodes {
                assert!(node.span.start <= node.span.end && node.span.end <= length);
                assert!(
                    node.operands().chain(node.outputs.iter().copied()).all(|value| model[value].graph == node.graph)
                );
            }
            assert!(model.diagnostics.iter().all(|diagnostic| diagnostic.offset.unwrap_or(0) <= length));
        }
    }
}
