use std::sync::Arc;

use tensorscope_formats::samples;

use super::*;
use crate::compare::{self, Sample};
use crate::{ModelSource, feeds, load};

fn open(bytes: impl Into<Bytes>) -> Side {
    let model: Arc<Model> = load(ModelSource::Bytes { name: "test", bytes: bytes.into() }, &Job::default()).unwrap();
    Side { entry: model.find_entry(None).unwrap(), model }
}

fn sample(name: &str) -> Side {
    open(samples::find(name).unwrap().bytes)
}

fn options(float: &Side, max_error: f64) -> Options {
    let inputs = float.model.entry_inputs(float.entry);
    let feed = |&(_, value): &(_, tensorscope_core::model::ValueId)| {
        (value, feeds::random_between(&float.model[value].ty, 3, 0.0, 1.0).unwrap())
    };
    let mut options =
        Options { samples: vec![Sample::of("noise", inputs.iter().map(feed).collect())], ..Options::default() };
    options.limits.max_error = Some(max_error);
    options
}

fn worst_error(float: &Side, mended: &Side, options: &Options) -> f64 {
    let report = compare::compare(float, mended, options, &Job::default()).unwrap();
    report.outputs.iter().map(|output| output.error).fold(0.0, f64::max)
}

#[test]
fn the_mended_file_has_the_promised_error_and_the_same_signature() {
    let job = Job::default();
    let float = sample("transformer");
    let quantized = sample("transformer-int8");
    let options = options(&float, 0.05);
    let advisor = Advisor::new(&float, &quantized, &options, &job).unwrap();
    let advice = advisor.advise(&job).unwrap();
    assert!(advice.before.error.judged > 0.05 && advice.is_reached(), "{advice:?}");
    assert_eq!(advice.before.error.judged, worst_error(&float, &quantized, &options));

    let bytes = advisor.mended_model(&advice.changes, &job).unwrap();
    assert!((bytes.len() as u64) < float.model.file_bytes);
    let mended = open(bytes);
    assert_eq!(advice.after.error.judged, worst_error(&float, &mended, &options));
    let ends = |side: &Side| -> Vec<_> {
        let ends = side.model.entry_inputs(side.entry).into_iter().chain(side.model.entry_outputs(side.entry));
        ends.map(|(key, value)| (key.to_owned(), side.model[value].ty.clone())).collect()
    };
    assert_eq!(ends(&mended), ends(&quantized));

    let without_the_first = advisor.measure(&advice.changes[1..], &job).unwrap();
    assert_eq!(without_the_first.error.judged, advice.changes[0].error_without);
    let rules: serde_json::Value = serde_json::from_str(&advisor.recipe(&advice.changes).unwrap()).unwrap();
    assert_eq!(rules[0]["op_config"]["activation_tensor_config"]["num_bits"], 8);
    let exceptions = rules.as_array().unwrap().iter().filter(|rule| rule["algorithm_key"] == "no_quantize");
    let patterns = regex::RegexSet::new(exceptions.map(|rule| rule["regex"].as_str().unwrap())).unwrap();
    let is_excepted = |node: NodeId| patterns.is_match(&format!("{};", quantized.model[node].name));
    assert!(advice.changes[0].nodes.iter().copied().all(is_excepted));
    assert!(!quantized.model.node_ids().all(is_excepted));
}

#[test]
fn a_model_within_the_limit_stays_and_a_limit_below_its_types_is_out_of_reach() {
    let job = Job::default();
    let float = sample("shapes-float");
    let quantized = sample("shapes-int8");
    let advise = |max_error| Advisor::new(&float, &quantized, &options(&float, max_error), &job)?.advise(&job);
    let easy = advise(0.9).unwrap();
    assert!(easy.is_reached() && easy.changes.is_empty(), "{easy:?}");
    let hopeless = advise(1e-9).unwrap();
    assert!(!hopeless.is_reached() && hopeless.conclusion().contains("out of reach"), "{hopeless:?}");
}

#[test]
fn models_in_the_wrong_order_are_refused() {
    let error = Advisor::new(&sample("shapes-int8"), &sample("shapes-float"), &Options::default(), &Job::default());
    assert!(error.err().unwrap().to_string().contains("The float model comes first"));
}
