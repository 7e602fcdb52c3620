//! The JSON of `tensorscope diff`.

use serde::Serialize;

use tensorscope_core::model::{Model, NodeId};
use tensorscope_core::tensor::json::FloatJson;
use tensorscope_engine::compare::{self, Errors, Report};

#[derive(Serialize)]
struct ReportJson<'a> {
    verdict: &'static str,
    first_divergence: Option<Fault<'a>>,
    faults: Vec<Fault<'a>>,
    pairs: Vec<Pair<'a>>,
    coverage: Coverage,
    samples: usize,
    notes: &'a [String],
    structure: Structure<'a>,
}

#[derive(Serialize)]
struct Fault<'a> {
    a: Option<&'a str>,
    b: &'a str,
    op: &'a str,
    reasons: &'a [String],
    unpaired_before: Vec<&'a str>,
}

#[derive(Serialize)]
struct Pair<'a> {
    a: &'a str,
    b: &'a str,
    #[serde(flatten)]
    accumulated: Measures,
    own: Measures,
    noise: FloatJson<f64>,
    paired_by: &'static str,
    is_output: bool,
    at_fault: bool,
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
        let [max_abs, relative, cosine, snr_db] =
            [errors.max_abs, errors.relative, errors.cosine, errors.snr_db()].map(FloatJson);
        Measures { max_abs, relative, cosine, snr_db }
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

fn names<'a>(model: &'a Model, nodes: &[NodeId]) -> Vec<&'a str> {
    nodes.iter().map(|&node| model[node].name.as_str()).collect()
}

pub fn report<'a>(a: &'a Model, b: &'a Model, report: &'a Report) -> impl Serialize {
    let fault = |fault: &'a compare::Fault| Fault {
        a: fault.a.map(|value| a[value].name.as_str()),
        b: &b[fault.b].name,
        op: &b[fault.node].op.spelling,
        reasons: &fault.reasons,
        unpaired_before: names(b, &fault.unpaired_before),
    };
    let pair = |pair: &compare::Pair| Pair {
        a: &a[pair.a].name,
        b: &b[pair.b].name,
        accumulated: pair.accumulated.into(),
        own: pair.own.into(),
        noise: FloatJson(pair.noise),
        paired_by: pair.method.name(),
        is_output: pair.is_output,
        at_fault: pair.at_fault,
    };
    let compare::Coverage { operations, paired, judged, outputs, outputs_compared } = report.coverage;
    let structure = &report.structure;
    let change = |change: &'a compare::Change| Change {
        a: &a[change.a].name,
        b: &b[change.b].name,
        description: &change.description,
    };
    ReportJson {
        verdict: report.verdict.name(),
        first_divergence: report.faults.first().map(fault),
        faults: report.faults.iter().map(fault).collect(),
        pairs: report.pairs.iter().map(pair).collect(),
        coverage: Coverage { operations, paired, judged, outputs, outputs_compared },
        samples: report.samples,
        notes: &report.notes,
        structure: Structure {
            operator_counts: structure
                .operator_counts
                .iter()
                .map(|(op, a, b)| OperatorCount { op, a: *a, b: *b })
                .collect(),
            removed: names(a, &structure.removed),
            added: names(b, &structure.added),
            fused: structure
                .fused
                .iter()
                .map(|(node, members)| Fusion { a: names(a, members), b: &b[*node].name })
                .collect(),
            changes: structure.changes.iter().map(change).collect(),
        },
    }
}
