//! The collectives, as they act when a single process runs. One that names another process is refused.

use anyhow::{Result, ensure};

use super::conversion::convert;
use crate::runtime::{Call, Op, OpTable, Outputs, one};
use tensorscope_core::model::Attr;
use tensorscope_core::tensor::Tensor;

pub const OPS: OpTable = &[
    Op::new("replica_id", |_| one(Tensor::scalar(0u32))),
    Op::new("partition_id", |_| one(Tensor::scalar(0u32))),
    Op::new("all_gather", within_group),
    Op::new("all_reduce", within_group),
    Op::new("all_to_all", within_group),
    Op::new("collective_broadcast", within_group),
    Op::new("collective_permute", permute),
    Op::new("cross-replica-sum", within_group),
    Op::new("reduce_scatter", within_group),
];

/// The processes that the attribute `key` lists, all of which are this one. Lists are padded with -1.
fn own_processes(call: &Call, key: &str) -> Result<Vec<i64>> {
    let processes: Vec<i64> = call.attr_or(key, Vec::new())?;
    let graphs = call.model.graphs.iter().filter(|graph| graph.module == call.model[call.node.graph].module);
    let mut is_alone = processes.iter().all(|&process| process <= 0);
    for graph in graphs {
        for key in ["mhlo.num_replicas", "mhlo.num_partitions"] {
            is_alone &= graph.attrs.get(key).and_then(Attr::as_int).is_none_or(|count| count <= 1);
        }
    }
    ensure!(is_alone, "it exchanges data with other processes, and only one is run");
    Ok(processes)
}

/// A group of one gives back its operands, which a reduction may widen.
fn within_group(call: &mut Call) -> Result<Outputs> {
    own_processes(call, "replica_groups")?;
    let result = |index| convert(call.input(index)?, call.input_quantization(index), call.output_type(index)?);
    (0..call.input_count()).map(result).collect()
}

/// A process that is no pair's target gets zeros.
fn permute(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    if own_processes(call, "source_target_pairs")?.is_empty() {
        return one(convert(&Tensor::zeros(input.dtype(), input.shape())?, None, call.output_type(0)?)?);
    }
    one(input.clone())
}
