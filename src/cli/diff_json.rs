//! The JSON of `tensorscope diff`.

use serde::Serialize;
use tensorscope_core::model::{Model, NodeId};
use tensorscope_core::tensor::json::FloatJson;
use tensorscope_engine::compare::{self, Errors, Report, Row};

#[derive(Serialize)]
struct ReportJson<'a> {
    verdict: &'static str,
    conclusion: String,
    max_error: FloatJson<f64>,
    outputs: Vec<Output<'a>>,
    first_divergence: Option<Fault<'a>>,
    faults: Vec<Fault<'a>>,
    pairs: Vec<Pair<'a>>,
    unpaired: Vec<Unpaired<'a>>,
    coverage: Coverage,
    samples: usize,
    kernels: Option<&'static str>,
    notes: &'a [String],
    structure: Structure<'a>,
}

#[derive(Serialize)]
struct Output<'a> {
    key: &'a str,
    a: &'a str,
    b: &'a str,
    error: FloatJson<f64>,
    mean_error: FloatJson<f64>,
    cosine: FloatJson<f64>,
    max_abs: FloatJson<f64>,
    top_class_agrees: Option<f64>,
    worst_sample: &'a str,
    remark: Option<&'a str>,
    paired_by: &'static str,
}

#[derive(Serialize)]
struct Fault<'a> {
    a: Option<&'a str>,
    b: &'a str,
    op: &'a str,
    kind: &'static str,
    cause: Option<&'static str>,
    reasons: Vec<String>,
    effect: Option<FloatJson<f64>>,
    iteration: Option<u64>,
    occurrences: usize,
    sample: Option<&'a str>,
    unpaired_before: Vec<&'a str>,
}

#[derive(Serialize)]
struct Pair<'a> {
    a: &'a str,
    b: &'a str,
    iteration: Option<u64>,
    #[serde(flatten)]
    accumulated: Measures,
    own: Measures,
    noise: FloatJson<f64>,
    paired_by: &'static str,
    is_output: bool,
    at_fault: bool,
}

#[derive(Serialize)]
struct Unpaired<'a> {
    b: &'a str,
    iteration: Option<u64>,
    judged: bool,
}

#[derive(Serialize)]
struct Measures {
    max_abs: FloatJson<f64>,
    relative: FloatJson<f64>,
    cosine: FloatJson<f64>,
    snr_db: FloatJson<f64>,
}

impl From<Errors> for Measures {
    fn from(errors: Errors) -> Measures {
        Measures {
            max_abs: FloatJson(errors.max_abs),
            relative: FloatJson(errors.relative),
            cosine: FloatJson(errors.cosine),
            snr_db: FloatJson(errors.snr_db()),
        }
    }
}

#[derive(Serialize)]
struct Coverage {
    operations: usize,
    paired: usize,
    judged: usize,
    outputs: usize,
    outputs_compared: usize,
}

#[derive(Serialize)]
struct Structure<'a> {
    operator_counts: Vec<OperatorCount<'a>>,
    removed: Vec<&'a str>,
    added: Vec<&'a str>,
    fused: Vec<Fusion<'a>>,
    changes: Vec<Change<'a>>,
}

#[derive(Serialize)]
struct OperatorCount<'a> {
    op: &'a str,
    a: usize,
    b: usize,
}

#[derive(Serialize)]
struct Fusion<'a> {
    a: Vec<&'a str>,
    b: &'a str,
}

#[derive(Serialize)]
struct Change<'a> {
    a: &'a str,
    b: &'a str,
    description: &'a str,
}

pub fn report<'a>(a: &'a Model, b: &'a Model, report: &'a Report) -> impl Serialize {
    let compare::Coverage { operations, paired, judged, outputs, outputs_compared } = report.coverage;
    let unpaired = report.rows.iter().filter(|row| row.pair.is_none());
    ReportJson {
        verdict: report.verdict.name(),
        conclusion: report.conclusion(),
        max_error: FloatJson(report.max_error),
        outputs: report.outputs.iter().map(|each| output(a, b, each)).collect(),
        first_divergence: report.faults.first().map(|first| fault(a, b, first)),
        faults: report.faults.iter().map(|each| fault(a, b, each)).collect(),
        pairs: report.rows.iter().filter_map(|row| pair(a, b, row)).collect(),
        unpaired: unpaired
            .map(|row| Unpaired { b: &b[row.b].name, iteration: row.frame.iteration(), judged: row.judged })
            .collect(),
        coverage: Coverage { operations, paired, judged, outputs, outputs_compared },
        samples: report.samples,
        kernels: report.kernels.map(|kernels| kernels.id()),
        notes: &report.notes,
        structure: structure(a, b, &report.structure),
    }
}

fn names<'a>(model: &'a Model, nodes: &[NodeId]) -> Vec<&'a str> {
    nodes.iter().map(|&node| model[node].name.as_str()).collect()
}

fn output<'a>(a: &'a Model, b: &'a Model, output: &'a compare::Output) -> Output<'a> {
    Output {
        key: &output.key,
        a: &a[output.a].name,
        b: &b[output.b].name,
        error: FloatJson(output.error),
        mean_error: FloatJson(output.mean_error),
        cosine: FloatJson(output.cosine),
        max_abs: FloatJson(output.max_abs),
        top_class_agrees: output.top_class.map(|share| share.part as f64 / share.whole.max(1) as f64),
        worst_sample: &output.worst_sample,
        remark: output.remark.as_deref(),
        paired_by: output.method.name(),
    }
}

fn fault<'a>(a: &'a Model, b: &'a Model, fault: &'a compare::Fault) -> Fault<'a> {
    Fault {
        a: fault.a.map(|value| a[value].name.as_str()),
        b: &b[fault.b].name,
        op: &fault.operator,
        kind: fault.kind.name(),
        cause: fault.reason.as_ref().map(|reason| reason.cause.id()),
        reasons: fault.sentences(b),
        effect: fault.effect.map(FloatJson),
        iteration: fault.frame.iteration(),
        occurrences: fault.occurrences,
        sample: fault.sample.as_deref(),
        unpaired_before: names(b, &fault.unpaired_before),
    }
}

fn pair<'a>(a: &'a Model, b: &'a Model, row: &Row) -> Option<Pair<'a>> {
    let pair = row.pair.as_ref()?;
    Some(Pair {
        a: &a[pair.a].name,
        b: &b[row.b].name,
        iteration: row.frame.iteration(),
        accumulated: pair.accumulated.into(),
        own: pair.own.into(),
        noise: FloatJson(pair.noise),
        paired_by: pair.method.name(),
        is_output: row.is_output,
        at_fault: row.at_fault,
    })
}

fn structure<'a>(a: &'a Model, b: &'a Model, structure: &'a compare::Structure) -> Structure<'a> {
    let counts = structure.operator_counts.iter().map(|(op, a, b)| OperatorCount { op, a: *a, b: *b });
    let fused = structure.fused.iter().map(|(node, members)| Fusion { a: names(a, members), b: &b[*node].name });
    let changes = structure.changes.iter();
    Structure {
        operator_counts: counts.collect(),
        removed: names(a, &structure.removed),
        added: names(b, &structure.added),
        fused: fused.collect(),
        changes: changes
            .map(|change| Change { a: &a[change.a].name, b: &b[change.b].name, description: &change.description })
            .collect(),
    }
}
