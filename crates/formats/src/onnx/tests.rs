//! Small files, put together from the messages themselves.

use std::fs;

use bytes::Bytes;
use prost::Message;
use tensorscope_core::job::Job;
use tensorscope_core::model::{Model, Value, ValueId};
use tensorscope_core::protobuf::onnx::*;
use tensorscope_core::tensor::{DType, Granularity, Shape, Tensor, ValueType};

use crate::{Part, samples};

const FLOAT: i32 = 1;
const INT8: i32 = 3;
const INT64: i32 = 7;

fn encoded(message: &impl Message) -> Bytes {
    message.encode_to_vec().into()
}

/// From `output = Operator input input`. The node is named after its output.
fn node(line: &str) -> NodeProto {
    let words: Vec<String> = line.split(' ').map(str::to_owned).collect();
    NodeProto {
        name: Some(words[0].trim_end_matches("_output").to_owned()),
        output: words[..1].to_vec(),
        op_type: Some(words[2].clone()),
        input: words[3..].to_vec(),
        ..NodeProto::default()
    }
}

fn tensor(name: &str, data_type: i32, values: Tensor) -> TensorProto {
    TensorProto {
        name: Some(name.to_owned()),
        data_type: Some(data_type),
        dims: values.shape().iter().map(|&size| size as i64).collect(),
        raw_data: values.bytes().ok().cloned(),
        ..TensorProto::default()
    }
}

fn entry(key: &str, value: &str) -> StringStringEntryProto {
    StringStringEntryProto { key: Some(key.to_owned()), value: Some(value.to_owned().into()) }
}

/// Its input is `x`, and its output that of the last node.
fn graph(nodes: &[NodeProto], weights: &[TensorProto]) -> GraphProto {
    let end = |name: &str| vec![ValueInfoProto { name: Some(name.to_owned()), r#type: None }];
    GraphProto {
        node: nodes.iter().map(encoded).collect(),
        initializer: weights.iter().map(encoded).collect(),
        input: end("x"),
        output: end(&nodes[nodes.len() - 1].output[0]),
        ..GraphProto::default()
    }
}

fn envelope(graph: &GraphProto, opset: i64) -> ModelProto {
    let opset_import = vec![OperatorSetIdProto { domain: None, version: Some(opset) }];
    ModelProto { ir_version: Some(10), graph: Some(encoded(graph)), opset_import, ..ModelProto::default() }
}

fn file(graph: &GraphProto) -> Bytes {
    encoded(&envelope(graph, 21))
}

fn read(bytes: Bytes) -> Model {
    crate::read("test", bytes, &Job::default()).unwrap()
}

fn value<'a>(model: &'a Model, name: &str) -> &'a Value {
    model.values.iter().find(|value| value.name == name).unwrap()
}

/// The name of the value that a module's path means.
fn result_of(model: &Model, path: &str) -> Option<String> {
    let found = model.find_fetch(model.find_entry(None).unwrap(), path).ok()?;
    Some(model[found].name.to_string())
}

fn first_node_saved(model: &Model) -> Model {
    let main = model.main_graph().unwrap();
    let keyed = |values: &[ValueId]| values.iter().map(|&value| (model[value].name.clone(), value)).collect::<Vec<_>>();
    let part = Part::new(model, main, &[], &keyed(&model[main].inputs), &keyed(&model.nodes[0].outputs)).unwrap();
    read(part.write(model).unwrap().concat().into())
}

fn reports(model: &Model, words: &str) -> bool {
    model.diagnostics.iter().any(|report| report.message.contains(words))
}

#[test]
fn sizes_keep_their_names() {
    let model = read(samples::find("shapes-onnx").unwrap().bytes.into());
    assert_eq!(value(&model, "image").ty.shape_text(), "batch×32×32×3");
}

#[test]
fn a_file_that_is_cut_off_keeps_the_nodes_before_the_cut() {
    let whole = samples::find("shapes-onnx").unwrap().bytes;
    let nodes = read(whole.into()).nodes;
    for length in (nodes[0].span.end..whole.len()).step_by(97) {
        let model = read(whole[..length].into());
        assert!(model.diagnostics.has_errors(), "{length}");
        assert!(model.nodes.len() >= nodes.iter().filter(|node| node.span.end <= length).count(), "{length}");
    }
}

#[test]
fn external_data_is_read_only_from_the_model_s_folder() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("model");
    fs::create_dir(&folder).unwrap();
    let outside = root.path().join("data");
    for path in [&outside, &folder.join("data")] {
        fs::write(path, [0, 0, 5, 6]).unwrap();
    }
    for (location, is_read) in [("data", true), ("../data", false), (outside.to_str().unwrap(), false), ("lost", false)]
    {
        let weights = TensorProto {
            raw_data: None,
            data_location: Some(1),
            external_data: vec![entry("location", location), entry("offset", "2")],
            ..tensor("w", INT8, Tensor::vector(vec![0i8; 2]))
        };
        let path = folder.join("model.onnx");
        fs::write(&path, file(&graph(&[node("y = Add x w")], &[weights]))).unwrap();
        let model = crate::open(&path, &Job::default()).unwrap();
        let loaded = value(&model, "w").constant().unwrap().load().ok();
        assert_eq!(loaded, is_read.then(|| Tensor::vector(vec![5i8, 6])), "{location}");
    }
}

#[test]
fn a_sparse_weight_is_filled_in() {
    let sparse = SparseTensorProto {
        values: Some(encoded(&tensor("w", FLOAT, Tensor::vector(vec![5f32, 7.0])))),
        indices: Some(encoded(&tensor("", INT64, Tensor::vector(vec![1i64, 2])))),
        dims: vec![2, 2],
    };
    let model = read(file(&GraphProto { sparse_initializer: vec![sparse], ..graph(&[node("y = Add x w")], &[]) }));
    let expected = Tensor::new(&[2, 2], vec![0f32, 5.0, 7.0, 0.0]).unwrap();
    assert_eq!(value(&model, "w").constant().unwrap().load().unwrap(), expected);
}

#[test]
fn constant_scales_become_part_of_the_types_that_they_describe() {
    let weights = [
        tensor("w", INT8, Tensor::new(&[1, 2], vec![1i8, 2]).unwrap()),
        tensor("v", INT8, Tensor::new(&[1, 2], vec![3i8, 4]).unwrap()),
        tensor("scales", FLOAT, Tensor::vector(vec![0.5f32, 2.0])),
        tensor("scale", FLOAT, Tensor::scalar(0.25f32)),
        tensor("zero", INT8, Tensor::scalar(3i8)),
    ];
    let nodes = [
        node("q = QuantizeLinear x scale zero"),
        node("flat = Flatten q"),
        node("real = DequantizeLinear w scales"),
        NodeProto {
            output: ["bytes", "step", "offset"].map(str::to_owned).into(),
            ..node("bytes = DynamicQuantizeLinear x")
        },
        node("sums = MatMulInteger bytes v offset"),
        node("floats = Cast sums"),
        node("factor = Mul step scales"),
        node("y = Mul floats factor"),
    ];
    let model = read(file(&graph(&nodes, &weights)));
    let parameters = |name: &str| {
        let found = value(&model, name).ty.quantization.as_ref()?;
        Some((found.scales.to_vec(), found.zero_points.clone(), found.granularity.clone()))
    };
    for name in ["q", "flat"] {
        assert_eq!(parameters(name), Some((vec![0.25], vec![3], Granularity::Tensor)), "{name}");
    }
    for name in ["w", "v"] {
        assert_eq!(parameters(name), Some((vec![0.5, 2.0], vec![0], Granularity::Axis(1))), "{name}");
    }
    assert_eq!(parameters("bytes"), None);
}

#[test]
fn a_module_s_path_finds_its_result_unless_a_later_module_was_folded_in() {
    let nodes = [
        node("/layers.0/conv/Conv_output = Conv x onnx::Conv_7"),
        node("/layers.0/act/Relu_output = Relu /layers.0/conv/Conv_output"),
        node("/head/head.0/Tanh_output = Tanh /layers.0/act/Relu_output"),
    ];
    let model = read(file(&graph(&nodes, &[])));
    assert_eq!(result_of(&model, "layers.0").unwrap(), "/layers.0/act/Relu_output");
    assert_eq!(result_of(&model, "head.0").unwrap(), "/head/head.0/Tanh_output");
    assert_eq!(result_of(&model, "layers.0.conv"), None);
}

#[test]
fn a_convolution_keeps_its_own_name_and_gives_the_folded_normalization_s_result() {
    let namespace = entry("namespace", ": Net/stem: nn.Sequential/stem.bn: nn.BatchNorm2d/norm: aten.batch_norm");
    let convolution = NodeProto { metadata_props: vec![namespace], ..node("y = Conv x stem.conv.weight") };
    let model = read(file(&graph(&[convolution], &[])));
    assert_eq!(model.short_name(model.node_ids().next().unwrap()), "stem.conv");
    assert_eq!(result_of(&model, "stem.bn").unwrap(), "y");
    assert_eq!(result_of(&model, "stem.conv"), None);
}

#[test]
fn a_result_that_the_file_leaves_out_is_no_output_of_a_part() {
    let cell = NodeProto { output: vec![String::new(), "state".to_owned()], ..node("cell = RNN x w r") };
    let mut whole = graph(&[cell, node("y = Neg state")], &[]);
    let ty = super::types::type_proto(&ValueType::tensor(DType::F32, Shape::UNRANKED));
    whole.input[0].r#type = ty.clone();
    whole.value_info.push(ValueInfoProto { name: Some("state".to_owned()), r#type: ty });
    let model = read(file(&whole));
    let saved = first_node_saved(&model);
    let outputs: Vec<&str> = saved.graphs[0].outputs.iter().map(|&value| saved[value].name.as_str()).collect();
    assert_eq!(outputs, ["state"]);
}

#[test]
fn a_part_keeps_a_weight_of_an_unknown_type() {
    let mut whole = graph(&[node("y = Add x w")], &[tensor("w", 999, Tensor::scalar(1u8))]);
    whole.input[0].r#type = super::types::type_proto(&ValueType::tensor(DType::F32, Shape::UNRANKED));
    whole.output[0].r#type = whole.input[0].r#type.clone();
    assert!(reports(&first_node_saved(&read(file(&whole))), "the element type 999 is unknown"));
}

#[test]
fn an_output_that_is_left_out_keeps_its_place() {
    let mut whole = graph(&[node("y = Neg x")], &[]);
    whole.output.insert(0, ValueInfoProto::default());
    let model = read(file(&whole));
    assert_eq!(model[model.graphs[0].outputs[1]].name, "y");
}

#[test]
fn an_opset_that_is_too_new_is_reported() {
    let whole = graph(&[node("y = Neg x")], &[]);
    assert_eq!(read(encoded(&envelope(&whole, 29))).diagnostics.total(), 0);
    assert!(reports(&read(encoded(&envelope(&whole, 30))), "opset 30 of ai.onnx is unknown"));
}

#[test]
fn scales_that_are_too_many_to_read_are_reported() {
    let scales = TensorProto { dims: vec![1 << 23], raw_data: None, ..tensor("scales", FLOAT, Tensor::scalar(1f32)) };
    let model = read(file(&graph(&[node("y = DequantizeLinear x scales")], &[scales])));
    assert!(reports(&model, "some integers show no real values"));
}
