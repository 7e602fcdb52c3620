//! What each fuzz target does with its input.

use std::hint::black_box;

use anyhow::Result;
use bytes::Bytes;
use tensorscope_core::job::Job;
use tensorscope_core::model::{Attr, FlatGraph, Model, catalogue};
use tensorscope_core::tensor::alloc::Budget;
use tensorscope_core::tensor::{self, DType, Tensor, ValueType};
use tensorscope_engine::runtime::{Request, Session, Settings};
use tensorscope_engine::{ModelSource, load};
use tensorscope_formats::graphdef::{self, Envelope};
use tensorscope_formats::savedmodel::checkpoint::Checkpoint;
use tensorscope_formats::savedmodel::table;
use tensorscope_formats::{self as formats, Container};

/// Keeps a constant that merely claims to be large from taking the fuzzer's time.
const ALLOWANCE: usize = 1 << 20;

pub fn pbtxt(data: &[u8]) {
    let envelope = Envelope::of_text(data).or_else(|| Envelope::of_excerpt(data)).unwrap_or(Envelope::Graph);
    explore(data, |bytes, job| graphdef::read_text(bytes, envelope, &Container::default(), job));
}

/// A binary GraphDef, MetaGraphDef or SavedModel.
pub fn protobuf(data: &[u8]) {
    let envelope = Envelope::of_binary(data).unwrap_or(Envelope::Graph);
    explore(data, |bytes, job| graphdef::read_binary(bytes, envelope, &Container::default(), job));
}

pub fn mlir(data: &[u8]) {
    black_box(formats::mlir::text::looks_like(data));
    explore(data, formats::mlir::text::read);
}

pub fn bytecode(data: &[u8]) {
    explore(data, formats::mlir::bytecode::read);
}

pub fn tflite(data: &[u8]) {
    explore(data, |bytes, job| formats::tflite::read(bytes, &Container::default(), job));
}

pub fn onnx(data: &[u8]) {
    explore(data, |bytes, job| formats::onnx::read(bytes, &Container::default(), job));
}

/// A `.litertlm` or `.task` file or a C array, through the detection of formats.
pub fn bundle(data: &[u8]) {
    black_box(formats::read("input", Bytes::copy_from_slice(data), &Job::default()).is_ok());
}

pub fn npy(data: &[u8]) {
    let bytes = Bytes::copy_from_slice(data);
    tensor::alloc::with_allowance(ALLOWANCE, || {
        black_box((tensor::npy::read(bytes.clone()).is_ok(), tensor::npy::read_npz(bytes).is_ok()));
    });
}

/// The input is the length of an index in two bytes, that index, and the bytes of every shard. The index is read as
/// it is, and again as the content of one block under valid checksums, which a fuzzer would never get past.
pub fn checkpoint(data: &[u8]) {
    let Some((length, rest)) = data.split_first_chunk() else { return };
    let (index, shard) = rest.split_at(rest.len().min(u16::from_le_bytes(*length).into()));
    for index in [Bytes::copy_from_slice(index), table::with_one_block(index).into()] {
        let mut entries = Vec::new();
        black_box(table::read(&index, &mut entries).is_ok());
        let mut load =
            |ending: &str| Ok(if ending == ".index" { index.clone() } else { Bytes::copy_from_slice(shard) });
        let checkpoint = Checkpoint::read(&mut load, &mut Vec::new());
        for ((key, _), slice) in entries.iter().flat_map(|entry| [(entry, ""), (entry, "4 2 1,2:-")]) {
            let loaded = tensor::alloc::with_allowance(ALLOWANCE, || checkpoint.tensor(key, slice.as_bytes())?.load());
            black_box(loaded.is_ok());
        }
    }
}

/// A model of any format, whose shapes are inferred and which is then run on zeros.
pub fn engine(data: &[u8]) {
    black_box(tensor::alloc::with_allowance(ALLOWANCE, || run_on_zeros(data)).is_ok());
}

fn run_on_zeros(data: &[u8]) -> Result<Vec<Tensor>> {
    let job = Job::default();
    let model = load(ModelSource::Bytes { name: "input", bytes: Bytes::copy_from_slice(data) }, &job)?;
    let entry = model.find_entry(None)?;
    let mut feeds = Vec::new();
    for (_, input) in model.entry_inputs(entry) {
        feeds.push((input, zeros(&model[input].ty)?));
    }
    let fetches = model.entry_outputs(entry).into_iter().map(|(_, output)| output).collect();
    let settings = Settings { threads: 1, memory: Budget::new(ALLOWANCE), loop_limit: Some(16), ..Settings::default() };
    Session::new(model, settings)?.run(&Request { graph: entry.graph, feeds, fetches }, &job)
}

/// A size that is unknown is 1.
fn zeros(ty: &ValueType) -> Result<Tensor> {
    let shape: Vec<usize> = ty.shape.dims().unwrap_or_default().iter().map(|size| size.unwrap_or(1)).collect();
    Tensor::zeros(ty.dtype.unwrap_or(DType::F32), &shape)
}

/// Reads a model, and then all that a viewer could ask of it.
fn explore(data: &[u8], read: impl FnOnce(&Bytes, &Job) -> Result<Model>) {
    let Ok(model) = read(&Bytes::copy_from_slice(data), &Job::default()) else { return };
    assert!(model.diagnostics.iter().all(|diagnostic| diagnostic.offset.unwrap_or(0) <= data.len()));
    tensor::alloc::with_allowance(ALLOWANCE, || {
        for id in model.node_ids() {
            let node = &model[id];
            assert!(node.span.start <= node.span.end && node.span.end <= data.len());
            assert!(node.outputs.iter().all(|&value| model[value].graph == node.graph));
            black_box((catalogue::operand_role(node, 1), catalogue::result_role(node, 0), model.callees(id).count()));
            for constant in node.attrs.iter().filter_map(|(_, attr)| Attr::as_tensor(attr)) {
                black_box(constant.load().is_ok());
            }
        }
        for id in model.value_ids() {
            black_box((
                model.consumers(id),
                model[id].ty.to_string(),
                model[id].stored().map(|stored| stored.load().is_ok()),
            ));
        }
        for graph in model.graph_ids() {
            black_box(FlatGraph::new(&model, graph).nodes);
        }
    });
}
