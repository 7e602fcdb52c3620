//! Checks operators against recorded cases, which every vocabulary keeps in `.jsonl` files beside its adapters.
//!
//! A case is one line of JSON, with these keys:
//!
//! | Key | Holds |
//! | --- | --- |
//! | `op`, `attrs` | One operator by its name in the vocabulary, and its attributes |
//! | `version` | The version of the vocabulary, where it has any |
//! | `binary` | In their place, an ONNX or tflite file in base64 |
//! | `model` | In their place, a pbtxt or MLIR text, for what needs a graph |
//! | `feed`, `fetch` | The names of the model's values, unless those are its own inputs and outputs |
//! | `files` | What the model's folder holds, as text by name |
//! | `inputs` | A row for each input, or `null` for an absent operand |
//! | `constants` | The positions of the inputs that the file stores, which decides the kernel that LiteRT takes |
//! | `kernels` | The one set of LiteRT's kernels for which the case holds |
//! | `outputs` | A row for each result |
//! | `slack` | A factor on the tolerance for floats, 0 for equal values. Other types must always be equal |
//! | `error` | For a refusal, a part of its message |
//! | `source` | `"specification"` if no reference runtime gave the results |
//!
//! A row is `[dtype, shape, flat values]`, followed for a quantized tensor by its scales, zero point and axis.
//! An attribute is plain JSON, or an object with one of the keys `dtype`, `shape`, `type` (a row) and `tensor` (a row).

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;

use crate::runtime::{Request, Session, Settings};
use crate::testing::{OpTest, read_text};
use tensorscope_core::job::Job;
use tensorscope_core::model::{Attr, Model, Vocabulary};
use tensorscope_core::tensor::{Complex64, DType, Granularity, Quantization, Shape, Tensor, ValueType};
use tensorscope_core::testing::tensor;

/// Runs every case, and reports all that fail.
#[track_caller]
pub fn check(vocabulary: Vocabulary, cases: &str, settings: &Settings) {
    let mut failures = Vec::new();
    for (index, line) in cases.lines().enumerate() {
        let case: Json = serde_json::from_str(line).unwrap();
        if case["kernels"].as_str().is_some_and(|kernels| kernels != settings.kernels.id()) {
            continue;
        }
        if let Err(error) = check_case(vocabulary, &case, settings) {
            failures.push(format!("line {} ({}): {error:#}", index + 1, case["op"].as_str().unwrap_or("a model")));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// Fails for each operator of `vocabulary` that gives a result in none of the cases in `files`.
#[track_caller]
pub fn assert_complete(vocabulary: Vocabulary, files: &[&str]) {
    let mut covered = BTreeSet::new();
    for model in covering_models(vocabulary, files) {
        covered.extend(model.nodes.iter().map(|node| node.op.name.to_string()));
    }
    let mut missing = super::supported();
    missing.retain(|&(its_vocabulary, name)| its_vocabulary == vocabulary && !covered.contains(name));
    assert!(missing.is_empty(), "these operators have no case: {missing:?}");
}

/// The models of the cases that are no refusals.
pub fn covering_models(vocabulary: Vocabulary, files: &[&str]) -> Vec<Model> {
    let cases = files.iter().flat_map(|file| file.lines()).map(|line| serde_json::from_str::<Json>(line).unwrap());
    cases.filter(|case| case["error"].is_null()).map(|case| model_of(vocabulary, &case)).collect()
}

fn check_case(vocabulary: Vocabulary, case: &Json, settings: &Settings) -> Result<()> {
    let results = run(vocabulary, case, settings);
    if let Some(cause) = case["error"].as_str() {
        let Err(error) = results else { bail!("it runs, but must fail with {cause:?}") };
        ensure!(format!("{error:#}").contains(cause), "it fails with \"{error:#}\", not {cause:?}");
        return Ok(());
    }
    let results = results?;
    let rows = items(&case["outputs"]);
    // A recording leaves out the last outputs where the reference's are scratch space or have no fixed sign.
    ensure!(results.len() >= rows.len() && !rows.is_empty(), "{} results for {} rows", results.len(), rows.len());
    for (index, (got, row)) in results.iter().zip(rows).enumerate() {
        let expected = tensor_of(row);
        let slack = case["slack"].as_f64().unwrap_or(1.0);
        ensure!(agrees(got, &expected, slack), "output {index} is {got:?}, expected {expected:?}");
    }
    Ok(())
}

fn run(vocabulary: Vocabulary, case: &Json, settings: &Settings) -> Result<Vec<Tensor>> {
    let mut model = model_of(vocabulary, case);
    let folder = case["files"].as_object().map(write_files).transpose()?;
    model.folder = folder.as_ref().map(|folder| folder.path().to_owned());

    let entry = model.find_entry(None)?;
    let fed: Vec<_> = match case["feed"].as_array() {
        Some(names) => names.iter().map(|name| model.find_feed(entry, text(name))).collect::<Result<_>>()?,
        None => model.entry_inputs(entry).into_iter().map(|(_, value)| value).collect(),
    };
    let fetches = match case["fetch"].as_array() {
        Some(names) => names.iter().map(|name| model.find_fetch(entry, text(name))).collect::<Result<_>>()?,
        None => model.entry_outputs(entry).into_iter().map(|(_, value)| value).collect(),
    };
    let rows =
        items(&case["inputs"]).iter().enumerate().filter(|&(index, row)| !row.is_null() && !is_stored(case, index));
    let inputs = rows.map(|(_, row)| tensor_of(row));
    let request = Request { graph: entry.graph, feeds: fed.into_iter().zip(inputs).collect(), fetches };
    Session::new(Arc::new(model), Settings { threads: 1, ..settings.clone() })?.run(&request, &Job::default())
}

fn write_files(files: &serde_json::Map<String, Json>) -> Result<tempfile::TempDir> {
    let folder = tempfile::tempdir()?;
    for (name, contents) in files {
        std::fs::write(folder.path().join(name), text(contents))?;
    }
    Ok(folder)
}

fn model_of(vocabulary: Vocabulary, case: &Json) -> Model {
    if let Some(model) = case["model"].as_str() {
        return read_text(model);
    }
    if let Some(file) = case["binary"].as_str() {
        return tensorscope_formats::read("test", BASE64_STANDARD.decode(file).unwrap().into(), &Job::default())
            .unwrap();
    }
    let mut test = OpTest::new(vocabulary, text(&case["op"])).version(case["version"].as_u64().unwrap_or(0) as u32);
    for (key, value) in case["attrs"].as_object().into_iter().flatten() {
        test = test.attr(key, attr_of(value));
    }
    for (index, row) in items(&case["inputs"]).iter().enumerate() {
        test = match row {
            Json::Null => test.absent_input(),
            _ if is_stored(case, index) => test.constant_input(tensor_of(row), type_of(row)),
            _ => test.typed_input(tensor_of(row), type_of(row)),
        };
    }
    for row in items(&case["outputs"]) {
        test = test.output(type_of(row));
    }
    test.into_model()
}

fn is_stored(case: &Json, input: usize) -> bool {
    items(&case["constants"]).contains(&input.into())
}

fn items(list: &Json) -> &[Json] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(string: &Json) -> &str {
    string.as_str().unwrap()
}

fn tensor_of(row: &Json) -> Tensor {
    let shape: Vec<usize> = serde_json::from_value(row[1].clone()).unwrap();
    tensor(text(&row[0]), &shape, &row[2].to_string())
}

fn type_of(row: &Json) -> ValueType {
    let tensor = tensor_of(row);
    let quantization = row.get(3).map(|scales| Quantization {
        scales: items(scales).iter().map(|scale| scale.as_f64().unwrap()).collect(),
        zero_points: vec![row[4].as_i64().unwrap()],
        granularity: Granularity::Axis(row[5].as_u64().unwrap() as usize),
        storage_range: None,
    });
    let plain = ValueType::tensor(tensor.dtype(), Shape::fixed(tensor.shape()));
    ValueType { quantization: quantization.map(Arc::new), ..plain }
}

fn attr_of(value: &Json) -> Attr {
    match value {
        Json::Bool(flag) => Attr::Bool(*flag),
        Json::Number(number) => match number.as_i64() {
            Some(whole) => Attr::Int(whole),
            None => Attr::Float(number.as_f64().unwrap() as f32),
        },
        Json::String(text) => Attr::string(text),
        Json::Array(items) => Attr::List(items.iter().map(attr_of).collect()),
        Json::Object(fields) => match fields.iter().next().map(|(key, inner)| (key.as_str(), inner)) {
            Some(("dtype", name)) => Attr::dtype(DType::from_name(text(name)).unwrap()),
            Some(("shape", Json::Null)) => Attr::Shape(Arc::new(Shape::UNRANKED)),
            Some(("shape", sizes)) => Attr::Shape(Arc::new(attr_of(sizes).as_shape().unwrap())),
            Some(("type", row)) => Attr::Type(Arc::new(type_of(row))),
            Some(("tensor", row)) => Attr::Tensor(tensor_of(row).into()),
            _ => panic!("{value} is no attribute"),
        },
        Json::Null => Attr::Unit,
    }
}

/// Relative and absolute: what a few roundings in that type explain. The differential tester allows the same.
fn tolerance(dtype: DType) -> f64 {
    match dtype {
        DType::F64 | DType::C128 => 1e-9,
        DType::F32 | DType::C64 => 2e-5,
        DType::F16 => 4e-3,
        DType::BF16 => 3e-2,
        _ => 0.0,
    }
}

fn agrees(got: &Tensor, expected: &Tensor, slack: f64) -> bool {
    let dtype = expected.dtype();
    if got.summary() != expected.summary() || !(dtype.is_float() || dtype.is_complex()) {
        return got == expected;
    }
    let allowed = tolerance(dtype) * slack;
    let got = got.values::<Complex64>().unwrap();
    got.iter().zip(expected.values::<Complex64>().unwrap().iter()).all(|(a, b)| {
        a == b || (a.is_nan() && b.is_nan()) || (b.is_finite() && (a - b).norm() <= allowed * (1.0 + b.norm()))
    })
}
