//! Modules and short names, on graphs that are named as the converters name them.

use std::sync::Arc;

use super::litert_torch::{Level, derivation, levels, paths};
use crate::model::{
    Content, Entry, Format, Graph, GraphKind, Model, Node, Operator, Origin, Value, ValueId, Vocabulary,
};
use crate::tensor::{Constant, ValueType};
use crate::testing::tensor;

/// `A_a/B_b+C_c` as litert-torch writes the two paths. `~word` is a quantizer's, and `=name` stays as it is.
fn full_name(paths: &str, counter: usize) -> String {
    if let Some(name) = paths.strip_prefix('=') {
        return name.to_owned();
    }
    let (paths, word) =
        paths.split_once('~').map_or((paths, String::new()), |(paths, word)| (paths, format!("_{word}")));
    let paths = paths.split('+').map(|path| format!("net.Net/nn.{};", path.replace('/', "/nn.")));
    format!("{}{counter}{word}", paths.collect::<Vec<_>>().join(";"))
}

/// A tflite graph from `OPERATOR name operand...` lines. An operand is a line's number, where 0 is the input, or the
/// name of a weight. The last line gives the output.
fn model(lines: &str) -> Model {
    let mut model = Model::new(Format::Tflite);
    let graph = model.add_graph(Graph::new("main", GraphKind::Function));
    let ty = Arc::new(ValueType::default());
    let mut results = vec![model.add_value(Value::new(graph, "x", Origin::Argument, ty.clone()))];
    for line in lines.lines() {
        let words: Vec<&str> = line.split_whitespace().collect();
        let name = full_name(words[1], results.len());
        let mut node = Node::new(graph, &name, Operator::new(words[0], Vocabulary::Tflite, words[0]));
        for word in &words[2..] {
            node.inputs.push(Some(word.parse().map(|line: usize| results[line]).unwrap_or_else(|_| {
                let weights = Value::new(graph, full_name(word, 100 + model.values.len()), Origin::Stored, ty.clone());
                let content = Content::Constant(Constant::from(tensor("f32", &[1], "[1]")));
                model.add_value(Value { content, ..weights })
            })));
        }
        let node = model.add_node(node);
        results.push(model.add_output(node, name, ty.clone()));
    }
    model[graph].inputs = vec![results[0]];
    model[graph].outputs.extend(results.last());
    model
}

fn entry(model: &Model) -> Entry {
    model.find_entry(None).unwrap()
}

/// Each path with the line whose result it finds, or with words of the refusal.
fn check_fetches(model: &Model, cases: &[(&str, Result<usize, &str>)]) {
    let line = |value: ValueId| model[value].producer().unwrap().index() + 1;
    for &(path, expected) in cases {
        match (model.find_fetch(entry(model), path).map(line), expected) {
            (Ok(found), Ok(expected)) => assert_eq!(found, expected, "{path}"),
            (Err(error), Err(words)) => assert!(error.to_string().contains(words), "{path}: {error}"),
            (found, _) => panic!("{path}: {found:?}, and not {expected:?}"),
        }
    }
}

fn node_names(model: &Model) -> Vec<&str> {
    model.node_ids().map(|node| model.short_name(node).as_str()).collect()
}

const RESIDUAL: &str = "\
    PAD Sequential_s/Block_0/Conv2d_conv1 0
    CONV_2D Sequential_s/Block_0/ReLU_act1+Sequential_s/Block_0/BatchNorm2d_bn1+Sequential_s/Block_0/Conv2d_conv1 1 =w
    CONV_2D Sequential_s/Block_0/BatchNorm2d_bn2+Sequential_s/Block_0/Conv2d_conv2 2 =w2
    ADD Sequential_s/Block_0/ReLU_act2+Sequential_s/Block_0/ReLU_act1+Sequential_s/Block_0+Sequential_s/Block_0/BatchNorm2d_bn2 3 0
    FULLY_CONNECTED =output_0 4 Linear_fc";

const ATTENTION: &str = "\
    MUL Bert_model/LayerNorm_ln 0 0
    ADD Bert_model/LayerNorm_ln 1 =beta
    FULLY_CONNECTED Bert_model/LayerNorm_ln+Bert_model/Layer_0/Linear_query+Bert_model/Layer_0/Linear_value 1 =wv
    FULLY_CONNECTED Bert_model/LayerNorm_ln+Bert_model/Layer_0/Linear_query+Bert_model/Layer_0 1 =wq
    PACK =tfl.pack 4 4
    ADD_N Bert_model/Layer_0 5 3 2
    MUL Bert_model/Layer_1/LayerNorm_ln 6 6
    FULLY_CONNECTED Bert_model/Layer_1/Linear_up 7 Bert_model/Layer_1/LayerNorm_ln+Bert_model/Layer_1/Linear_up
    GELU Bert_model/Layer_1/GELU_act 8
    QUANTIZE Bert_model/Layer_1/GELU_act~quantized 9
    MUL Bert_model/LayerNorm_final 10 10
    ADD =output_0 11 =shift";

#[test]
fn a_name_is_read_as_paths_of_modules() {
    let name = "__main__.f.<locals>.Net/torch.nn.Linear_q_proj;;a.B/c._Dense_layer_1;2_dequant#7";
    let innermost: Vec<Level> = paths(name).map(|path| levels(path).unwrap()[1]).collect();
    let expected = [Level { class: "Linear", attribute: "q_proj" }, Level { class: "_Dense", attribute: "layer_1" }];
    assert_eq!(innermost, expected);
    assert_eq!(derivation(name), Some("dequant"));
    for other in ["mobilenetv2_1.00_224/Conv1/Conv2D;1", "tf.AddV2;tf.Const", "model/tf.math.add/Add;", "a.B"] {
        assert_eq!(paths(other).find_map(levels), None, "{other}");
    }
}

#[test]
fn a_node_is_named_after_its_work_and_a_value_after_whose_result_it_is() {
    let model = model(RESIDUAL);
    assert_eq!(node_names(&model), ["s.0.conv1/pad", "s.0.conv1", "s.0.conv2", "s.0.act2", "fc"]);
    let values: Vec<&str> = model.value_ids().map(|value| model.short_name(value).as_str()).collect();
    let expected =
        "x s.0.conv1/pad s.0.conv1/filter s.0.act1 s.0.conv2/filter s.0.bn2 s.0.act2 fc/weights output_0".split(' ');
    assert_eq!(values, expected.collect::<Vec<_>>());
}

#[test]
fn a_layer_is_told_from_the_modules_that_were_folded_into_it() {
    let model = model(ATTENTION);
    assert_eq!(node_names(&model)[2..6], ["model.0.value", "model.0.query", "tfl.pack", "model.0/add_n"]);
    let scope = model.hierarchy().scope_of(model.find_node(entry(&model).graph, "tfl.pack").unwrap()).unwrap();
    assert_eq!(model.hierarchy()[scope].class, "Layer");
}

#[test]
fn every_short_name_finds_its_own_node_or_value() {
    for model in [RESIDUAL, ATTENTION, "RELU =a;b 0\nRELU =a;c 1\nRELU =b;;d1 2"].map(model) {
        for value in model.value_ids() {
            assert_eq!(model.find_fetch(entry(&model), model.short_name(value)).unwrap(), value);
        }
        for node in model.node_ids() {
            assert_eq!(model.find_node(entry(&model).graph, model.short_name(node)).unwrap(), node);
        }
    }
}

#[test]
fn a_path_finds_the_module_s_result_and_nothing_in_its_place() {
    check_fetches(
        &model(RESIDUAL),
        &[
            ("s.0.act1", Ok(2)),
            ("s.0.bn2", Ok(3)),
            ("s.0", Ok(4)),
            ("s", Ok(4)),
            ("fc", Ok(5)),
            ("s.0.conv1", Err("the nearest is \"s.0.act1\"")),
            ("s.0.bn1", Err("the nearest is \"s.0.act1\"")),
            ("s.typo.0", Err("there is no value")),
            ("typo.fc", Err("there is no value")),
        ],
    );
    check_fetches(
        &model(ATTENTION),
        &[
            ("model.ln", Ok(2)),
            ("model.layers.0.value", Ok(3)),
            ("layers.0", Ok(6)),
            ("model.layers.1.act", Ok(9)),
            ("model.layers.0.query", Err("fused")),
            ("model.layers.1.ln", Err("fused")),
            ("model.final", Err("renamed")),
            ("model.layers", Err("there is no value")),
        ],
    );
}

#[test]
fn a_module_called_twice_and_lists_that_look_alike_are_refused() {
    let model = model("CONV_2D ReLU_relu+Conv2d_0 0 =a\nCONV_2D ReLU_relu+Conv2d_1 1 =b\nMUL BatchNorm2d_0 2 2");
    check_fetches(
        &model,
        &[("relu", Err("2 results")), ("convs.0", Err("Conv2d_0 or BatchNorm2d_0")), ("BatchNorm2d_0", Ok(3))],
    );
}
