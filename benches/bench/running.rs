//! How long a run takes: a convolutional network on one thread and on two, and chains of two lengths.

use std::fmt::Write as _;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

const RUNS: usize = 12;
/// A chain ten times as long may take this many times as long for each node before it counts as worse than linear.
const LINEAR_SLACK: f64 = 3.0;

/// A GraphDef in text form. Each node is named by its position and reads the nodes given.
#[derive(Default)]
struct Graph {
    text: String,
    nodes: usize,
    multiply_adds: usize,
}

fn list_attr(key: &str, values: [usize; 4]) -> String {
    format!("attr {{ key: '{key}' value {{ list {{ i: {values:?} }} }} }}")
}

impl Graph {
    fn node(&mut self, op: &str, inputs: &[usize], attrs: &str) -> usize {
        let inputs: String = inputs.iter().map(|input| format!("input: 'n{input}' ")).collect();
        _ = writeln!(self.text, "node {{ name: 'n{}' op: '{op}' {inputs}{attrs} }}", self.nodes);
        self.nodes += 1;
        self.nodes - 1
    }

    fn with_input() -> Graph {
        let mut graph = Graph::default();
        graph.node("Placeholder", &[], "attr { key: 'dtype' value { type: DT_FLOAT } }");
        graph
    }

    fn constant(&mut self, shape: &[usize], value: f32) -> usize {
        let dims: String = shape.iter().map(|size| format!("dim {{ size: {size} }} ")).collect();
        let tensor = format!("tensor {{ dtype: DT_FLOAT tensor_shape {{ {dims}}} float_val: {value:e} }}");
        self.node("Const", &[], &format!("attr {{ key: 'value' value {{ {tensor} }} }}"))
    }

    /// A convolution with its bias and activation, whose result is `side` pixels wide.
    fn layer(&mut self, op: &str, input: usize, filter: [usize; 4], stride: usize, side: usize) -> usize {
        let [height, width, inputs, outputs] = filter;
        let (depth, channels) = if op == "Conv2D" { (inputs, outputs) } else { (1, inputs * outputs) };
        self.multiply_adds += side * side * height * width * inputs * outputs;
        let (weights, bias) =
            (self.constant(&filter, 1.0 / (height * width * depth) as f32), self.constant(&[channels], 0.1));
        let attrs = list_attr("strides", [1, stride, stride, 1]) + " attr { key: 'padding' value { s: 'SAME' } }";
        let sums = self.node(op, &[input, weights], &attrs);
        let biased = self.node("BiasAdd", &[sums, bias], "");
        self.node("Relu6", &[biased], "")
    }
}

/// Stages of dense, depthwise and pointwise convolutions with residual sums, as image models have them.
fn network() -> Graph {
    let mut graph = Graph::with_input();
    let (mut last, mut side, mut channels) = (graph.layer("Conv2D", 0, [3, 3, 3, 32], 2, 112), 112, 32);
    while side > 7 {
        side /= 2;
        let reduced = graph.layer("Conv2D", last, [3, 3, channels, 2 * channels], 2, side);
        channels *= 2;
        let dense = graph.layer("Conv2D", reduced, [3, 3, channels, channels], 1, side);
        let expanded = graph.layer("Conv2D", dense, [1, 1, channels, 4 * channels], 1, side);
        let filtered = graph.layer("DepthwiseConv2dNative", expanded, [3, 3, 4 * channels, 1], 1, side);
        let projected = graph.layer("Conv2D", filtered, [1, 1, 4 * channels, channels], 1, side);
        last = graph.node("AddV2", &[reduced, projected], "");
    }
    graph
}

fn chain(length: usize) -> Graph {
    let mut graph = Graph::with_input();
    for previous in 0..length - 1 {
        graph.node(["Neg", "Identity", "Neg", "Tanh"][previous % 4], &[previous], "");
    }
    graph
}

/// The first run's milliseconds, which include packing the weights, and the median of the others.
fn time(folder: &Path, graph: &Graph, input_shape: &[usize], threads: usize) -> Result<(f64, f64)> {
    let (model, feeds) = (folder.join("model.pbtxt"), folder.join("feeds.json"));
    let values: Vec<f32> = (0..input_shape.iter().product()).map(|index: usize| (index % 17) as f32 / 16.0).collect();
    std::fs::write(&model, &graph.text)?;
    std::fs::write(
        &feeds,
        serde_json::json!({"n0": {"dtype": "f32", "shape": input_shape, "values": values}}).to_string(),
    )?;
    let options = [format!("--fetch=n{}", graph.nodes - 1), format!("--repeat={RUNS}"), format!("--threads={threads}")];
    let output = Command::new(crate::EXECUTABLE)
        .arg("run")
        .arg(model)
        .arg("--feeds")
        .arg(feeds)
        .arg("--json")
        .args(options)
        .output()?;
    ensure!(output.status.success(), "the run failed: {}", String::from_utf8_lossy(&output.stderr));
    let mut report: serde_json::Value = serde_json::from_slice(&output.stdout)?;
    let mut times: Vec<f64> = serde_json::from_value(report["run_ms"].take())?;
    let (first, later) = times.split_first_mut().context("no times were reported")?;
    later.sort_by(f64::total_cmp);
    Ok((*first, later[later.len() / 2]))
}

pub fn run() -> Result<()> {
    let (folder, network) = (tempfile::tempdir()?, network());
    for threads in [1, 2] {
        let (first, median) = time(folder.path(), &network, &[1, 224, 224, 3], threads)?;
        let rate = network.multiply_adds as f64 / median / 1e6;
        println!(
            "network, threads {threads}: {median:.1} ms ({rate:.1} billion multiply-adds a second), first run {first:.1} ms"
        );
    }
    let mut per_node = Vec::new();
    for length in [10_000, 100_000] {
        let (first, median) = time(folder.path(), &chain(length), &[4, 4], 1)?;
        println!("chain of {length} nodes: {median:.1} ms, first run {first:.1} ms");
        per_node.push([first, median].map(|time| time / length as f64));
    }
    let growth = (per_node[1][0] / per_node[0][0]).max(per_node[1][1] / per_node[0][1]);
    ensure!(growth <= LINEAR_SLACK, "a node of the long chain takes {growth:.1} times as long as one of the short");
    Ok(())
}
