use std::sync::Arc;

use super::{Method, Options, Report, Side, Verdict, compare};
use crate::job::Job;
use crate::model::{Attr, Content, Model, NodeId};
use crate::runtime::kernels::array;
use crate::tensor::{Tensor, ValueType};
use crate::testing::read_text;
use crate::{formats, samples};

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
    let options = Options { samples: vec![vec![(input, feed)]], ..Options::default() };
    compare(&source, &side(converted), &options, &Job::default()).unwrap()
}

fn nth(model: &Model, operator: &str, index: usize) -> NodeId {
    model.node_ids().filter(|&node| model[node].op.name == operator).nth(index).unwrap()
}

fn change_operand(model: &mut Model, node: NodeId, index: usize, change: fn(Tensor) -> Tensor) {
    let value = model[node].inputs[index].unwrap();
    model[value].content = Content::Constant(change(model[value].constant().unwrap().load().unwrap()).into());
}

fn strip_names(model: &mut Model) {
    model.signatures.clear();
    model.values.iter_mut().enumerate().for_each(|(index, value)| value.name = format!("t{index}").into());
    model.nodes.iter_mut().enumerate().for_each(|(index, node)| node.name = format!("n{index}").into());
}

type Plant = fn(&mut Model, NodeId);

const ACTIVATION: Plant = |model, node| model[node].attrs.push("fused_activation_function", Attr::Enum("NONE".into()));
const BIAS: Plant =
    |model, node| change_operand(model, node, 2, |bias| Tensor::zeros(bias.dtype(), bias.shape()).unwrap());
const TRANSPOSED: Plant =
    |model, node| change_operand(model, node, 1, |weights| array::transpose(&weights, &[0, 2, 1, 3]).unwrap());
const NARROW_RANGE: Plant = |model, node| {
    let output = model[node].outputs[0];
    let mut quantization = model[output].ty.quantization.as_deref().unwrap().clone();
    quantization.scales[0] /= 6.0;
    model[output].ty =
        Arc::new(ValueType { quantization: Some(quantization.into()), ..ValueType::clone(&model[output].ty) });
};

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
        assert_eq!((report.verdict, report.faults[0].node), (Verdict::Diverges, node), "{reason}: {:?}", report.faults);
        assert!(report.faults[0].reasons.concat().contains(reason), "{:?}", report.faults[0].reasons);
    }
}

#[test]
fn a_fault_is_found_though_a_saturated_softmax_hides_it_from_the_output() {
    let (source, faulty) = (side(sample("shapes")), side(sample("shapes-faulty")));
    let report = compare(&source, &faulty, &Options::default(), &Job::default()).unwrap();
    assert!(report.pairs.iter().all(|pair| !pair.is_output || pair.accumulated.relative < 0.01));
    assert_eq!(report.faults.len(), 1);
    assert_eq!(faulty.model[report.faults[0].node].op.name, "CONV_2D");
}

#[test]
fn two_faults_are_found_in_one_pass() {
    let mut model = sample("shapes-float");
    let (first, second) = (nth(&model, "CONV_2D", 0), nth(&model, "SOFTMAX", 0));
    TRANSPOSED(&mut model, first);
    model[second].attrs.push("beta", Attr::Float(0.1));
    let faults: Vec<NodeId> = against_the_source(model).faults.iter().map(|fault| fault.node).collect();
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

#[test]
fn swapped_outputs_are_a_fault() {
    let swapped = SOURCE.replace("%p", "%r").replace("%q", "%p").replace("%r", "%q");
    let report = against_function(&swapped, &Options::default());
    assert!(report.faults[0].reasons.concat().contains("Outputs are swapped"), "{:?}", report.faults);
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
    let pair = report.pairs.iter().find(|pair| pair.b == value("%d")).unwrap();
    assert_eq!((pair.a, pair.method, pair.at_fault), (value("%q"), Method::User, true));
}
