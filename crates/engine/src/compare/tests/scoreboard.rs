//! Every mistake that fits, planted in every operation of every conversion, alone and in pairs.
//! Each case counts as found, missed or falsely alarmed. `--nocapture` prints the board.

use std::collections::BTreeSet;

use tensorscope_core::model::{Attr, Content, Model, NodeId, Operator};
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::array;

use super::networks::{self, Network};
use super::{compare_on, quantizer, side};
use crate::compare::Errors;
use crate::compare::{Side, Verdict};
use crate::feeds;
use crate::testing::run_model;

#[derive(Clone, Copy, PartialEq, Debug)]
enum Form {
    Float,
    Weights8,
    Weights4,
    Static8,
}

/// Changes the node if it is of the right kind, and says whether it was.
type Mistake = fn(&mut Model, NodeId) -> bool;

const MISTAKES: [(&str, Mistake); 8] = [
    ("activation", |model, node| {
        let Some(current) =
            model[node].attrs.get(ACTIVATION).and_then(Attr::as_str).filter(|_| has_weights(model, node))
        else {
            return false;
        };
        // In 8 bits the range of a rectified result clips just as the activation does.
        if current == "RELU" && model[model[node].outputs[0]].ty.quantization.is_some() {
            return false;
        }
        let other = if current == "RELU" { "NONE" } else { "RELU" };
        model[node].attrs.push(ACTIVATION, Attr::Enum(other.into()));
        true
    }),
    ("no bias", |model, node| {
        has_weights(model, node)
            && change_operand(model, node, 2, |bias| Tensor::zeros(bias.dtype(), bias.shape()).unwrap())
    }),
    ("mirrored weights", |model, node| {
        has_weights(model, node) && change_operand(model, node, 1, |weights| array::reverse(&weights, &[1]).unwrap())
    }),
    ("swapped operands", |model, node| {
        let is_difference = model[node].op.name == "SUB";
        if is_difference {
            model[node].inputs.swap(0, 1);
        }
        is_difference
    }),
    ("pooling", |model, node| replace_operator(model, node, "MAX_POOL_2D", "AVERAGE_POOL_2D")),
    ("function", |model, node| {
        model[model[node].outputs[0]].ty.quantization.is_none() && replace_operator(model, node, "TANH", "LOGISTIC")
    }),
    ("beta", |model, node| {
        let is_softmax = model[node].op.name == "SOFTMAX";
        if is_softmax {
            model[node].attrs.push("beta", Attr::Float(0.5));
        }
        is_softmax
    }),
    ("narrow range", |model, node| {
        let result = model[node].outputs[0];
        let Some(mut quantization) =
            model[result].ty.quantization.as_deref().cloned().filter(|_| has_weights(model, node))
        else {
            return false;
        };
        quantization.scales = vec![quantization.scales[0] / 4.0].into();
        quantizer::set_type(model, result, DType::I8, quantization);
        true
    }),
];

const ACTIVATION: &str = "fused_activation_function";

fn has_weights(model: &Model, node: NodeId) -> bool {
    matches!(model[node].op.name.as_str(), "CONV_2D" | "FULLY_CONNECTED")
}

pub fn change_operand(model: &mut Model, node: NodeId, index: usize, change: fn(Tensor) -> Tensor) -> bool {
    let value = model[node].inputs[index].unwrap();
    model[value].content = Content::Constant(change(model[value].constant().unwrap().read().unwrap()).into());
    true
}

fn replace_operator(model: &mut Model, node: NodeId, from: &str, to: &str) -> bool {
    let fits = model[node].op.name == from;
    if fits {
        model[node].op = Operator::new(to, model[node].op.vocabulary, to);
    }
    fits
}

struct Conversion {
    network: Network,
    form: Form,
    source: Side,
    input: Tensor,
}

impl Conversion {
    fn new(network: Network, form: Form) -> Conversion {
        let source = side(networks::write(network, false));
        let input = feeds::random(&source.model[source.model.entry_inputs(source.entry)[0].1].ty, 1).unwrap();
        Conversion { network, form, source, input }
    }

    fn converted(&self) -> Model {
        let mut model = networks::write(self.network, true);
        match self.form {
            Form::Float => {}
            Form::Weights8 => quantizer::weights(&mut model, DType::I8),
            Form::Weights4 => quantizer::weights(&mut model, DType::I4),
            Form::Static8 => {
                let is_picture = self.input.rank() == 4;
                let input =
                    if is_picture { array::transpose(&self.input, &[0, 2, 3, 1]).unwrap() } else { self.input.clone() };
                quantizer::everything(&mut model, networks::write(self.network, true), &input);
            }
        }
        model
    }

    /// The operations that are blamed, or none for a match.
    fn blamed(&self, converted: Model) -> Option<BTreeSet<NodeId>> {
        let report = compare_on(&self.source, &side(converted), &self.input);
        assert_ne!(report.verdict, Verdict::Inconclusive, "{:?}", report.notes);
        (report.verdict == Verdict::Diverges).then(|| report.faults.iter().filter_map(|fault| fault.node).collect())
    }
}

#[derive(Default, Debug)]
struct Score {
    sound: usize,
    found: usize,
    missed: Vec<String>,
    false_alarms: Vec<String>,
}

impl Score {
    fn add(&mut self, conversion: &Conversion, planted: &[(NodeId, usize)]) {
        let mut model = conversion.converted();
        let mut case = format!("{:?}", conversion.form);
        for &(node, mistake) in planted {
            case += &format!(", {} at {}", MISTAKES[mistake].0, model[node].name);
            MISTAKES[mistake].1(&mut model, node);
        }
        let names: Vec<_> = model.nodes.iter().map(|node| node.name.clone()).collect();
        let guilty: BTreeSet<NodeId> = planted.iter().map(|(node, _)| *node).collect();
        let blamed = conversion.blamed(model).unwrap_or_default();
        let innocent: Vec<_> = blamed.difference(&guilty).map(|node| &names[node.index()]).collect();
        if !blamed.is_superset(&guilty) {
            self.missed.push(format!("{case}: blamed {innocent:?}"));
        } else if !innocent.is_empty() {
            self.false_alarms.push(format!("{case}: also blamed {innocent:?}"));
        } else if planted.is_empty() {
            self.sound += 1;
        } else {
            self.found += 1;
        }
    }
}

/// A softmax cancels the bias of the keys, so losing that is no fault.
fn reaches_the_output(network: Network, (node, mistake): (NodeId, usize)) -> bool {
    let mut model = networks::write(network, true);
    if !MISTAKES[mistake].1(&mut model, node) {
        return true;
    }
    let input = feeds::random(&model[model.entry_inputs(model.find_entry(None).unwrap())[0].1].ty, 1).unwrap();
    let [sound, planted] =
        [networks::write(network, true), model].map(|model| run_model(model, vec![input.clone()]).unwrap());
    Errors::between(&sound[0], &planted[0]).unwrap().relative > 1e-5
}

fn assert_all_right(name: &str, network: Network, forms: &[Form]) {
    let mut score = Score::default();
    for &form in forms {
        let conversion = Conversion::new(network, form);
        score.add(&conversion, &[]);
        // Beside the noise of 4 bits, a small mistake cannot be told from rounding.
        if form == Form::Weights4 {
            continue;
        }
        let mut model = conversion.converted();
        let mut places = Vec::new();
        for node in model.node_ids().filter(|&node| !model[node].outputs.is_empty()).collect::<Vec<_>>() {
            places.extend(
                (0..MISTAKES.len())
                    .filter(|&mistake| MISTAKES[mistake].1(&mut model, node))
                    .map(|mistake| (node, mistake)),
            );
        }
        places.retain(|&place| reaches_the_output(network, place));
        for &place in &places {
            score.add(&conversion, &[place]);
        }
        for pair in places.windows(2).filter(|pair| form == Form::Float && pair[0].0 != pair[1].0) {
            score.add(&conversion, pair);
        }
    }
    let Score { sound, found, missed, false_alarms } = &score;
    println!("{name}: {sound} sound, {found} found, {} missed, {} falsely alarmed", missed.len(), false_alarms.len());
    assert!(missed.is_empty() && false_alarms.is_empty(), "{score:#?}");
}

#[test]
fn convolutions_in_another_layout() {
    assert_all_right("convolutional", networks::convolutional, &[Form::Float, Form::Weights8, Form::Static8]);
}

#[test]
fn attention() {
    assert_all_right("attention", networks::attention, &[Form::Float, Form::Weights8, Form::Weights4, Form::Static8]);
}

#[test]
fn a_loop() {
    assert_all_right("recurrent", networks::recurrent, &[Form::Float, Form::Weights8, Form::Weights4]);
}
