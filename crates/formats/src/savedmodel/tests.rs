//! SavedModel folders written here, with checkpoints sound and damaged.

use std::fs;

use anyhow::Context;
use bytes::Bytes;

use super::*;
use crate::tests::read_text;
use tensorscope_core::job::Job;
use tensorscope_core::model::{Model, SIGNATURE_DEFAULT};
use tensorscope_core::protobuf::messages::{
    BundleEntryProto, BundleHeaderProto, Dim, Extent, TensorShapeProto, TensorSliceProto,
};
use tensorscope_core::protobuf::{data_type, wire};
use tensorscope_core::tensor::DType;
use tensorscope_core::testing::tensor;

/// Reads `w` and `words`, which a function restores as TensorFlow 2 does.
const SAVED_MODEL: &str = r#"
meta_graphs { meta_info_def { tags: "train" } graph_def { node { name: "other" op: "NoOp" } } }
meta_graphs {
  meta_info_def { tags: "serve" }
  graph_def {
    node { name: "w" op: "VarHandleOp" attr { key: "shared_name" value { s: "w" } } }
    node { name: "same" op: "VarHandleOp" attr { key: "shared_name" value { s: "w" } } }
    node { name: "words" op: "VarHandleOp" attr { key: "shared_name" value { s: "words" } } }
    node { name: "path" op: "Placeholder" }
    node { name: "read_w" op: "ReadVariableOp" input: "same" }
    node { name: "read_words" op: "ReadVariableOp" input: "words" }
    node { name: "restore" op: "StatefulPartitionedCall" input: ["path", "words", "w"]
           attr { key: "f" value { func { name: "load" } } } }
    library { function {
      signature { name: "load" input_arg [{ name: "prefix" }, { name: "second" }, { name: "first" }] }
      node_def { name: "keys" op: "Const" attr { key: "value" value { tensor {
        dtype: DT_STRING tensor_shape { dim { size: 2 } } string_val: ["a", "b"] } } } }
      node_def { name: "slices" op: "Const" attr { key: "value" value { tensor {
        dtype: DT_STRING tensor_shape { dim { size: 2 } } } } } }
      node_def { name: "saved" op: "RestoreV2" input: ["prefix", "keys:output:0", "slices:output:0"]
                 attr { key: "dtypes" value { list { type: [DT_INT32, DT_STRING] } } } }
      node_def { name: "copy" op: "Identity" input: "saved:tensors:0" }
      node_def { name: "set_a" op: "AssignVariableOp" input: ["first", "copy:output:0"] }
      node_def { name: "set_b" op: "AssignVariableOp" input: ["second", "saved:tensors:1"] }
    } }
  }
  saver_def { restore_op_name: "restore" }
  asset_file_def { tensor_info { name: "path:0" } filename: "words.txt" }
  signature_def { key: "serving_default" value {
    outputs { key: "z" value { name: "path:0" } }
    outputs { key: "y" value { name: "read_words:0" } }
    outputs { key: "x" value { name: "read_w:0" } } } }
}"#;

#[derive(Default)]
struct Bundle {
    entries: Vec<(Vec<u8>, BundleEntryProto)>,
    shard: Vec<u8>,
    /// The shards before `shard`.
    full_shards: Vec<Vec<u8>>,
    big_endian: bool,
}

fn entry(dtype: DType, shape: &[usize]) -> BundleEntryProto {
    let dim = shape.iter().map(|&size| Dim { size: size as i64 }).collect();
    let shape = Some(TensorShapeProto { dim, unknown_rank: false });
    BundleEntryProto { dtype: data_type::number_of(dtype).unwrap(), shape, ..Default::default() }
}

fn slice(extents: &[(i64, Option<i64>)]) -> TensorSliceProto {
    TensorSliceProto { extent: extents.iter().map(|&(start, length)| Extent { start, length }).collect() }
}

impl Bundle {
    fn add(&mut self, key: &[u8], tensor: &Tensor) {
        let (stored, summed) = match tensor.strings() {
            Ok(strings) => {
                let wide: Vec<u8> = strings.iter().flat_map(|text| (text.len() as u32).to_le_bytes()).collect();
                let rest = [&table::masked(crc32c::crc32c(&wide)).to_le_bytes()[..], &strings.concat()].concat();
                (strings.iter().map(|text| text.len() as u8).chain(rest.clone()).collect(), [wide, rest].concat())
            }
            Err(_) => (tensor.bytes().unwrap().to_vec(), tensor.bytes().unwrap().to_vec()),
        };
        let (offset, size, crc32c) =
            (self.shard.len() as i64, stored.len() as i64, table::masked(crc32c::crc32c(&summed)));
        let (shard_id, typed) = (self.full_shards.len() as i32, entry(tensor.dtype(), tensor.shape()));
        self.entries.push((key.to_vec(), BundleEntryProto { shard_id, offset, size, crc32c, ..typed }));
        self.shard.extend(stored);
    }

    /// Stores a vector as parts that begin at the given places, each in a shard of its own.
    fn add_sharded(&mut self, key: &[u8], length: usize, parts: &[(i64, Tensor)]) {
        let slices: Vec<_> = parts.iter().map(|(start, part)| slice(&[(*start, Some(part.len() as i64))])).collect();
        for (place, (_, part)) in slices.iter().zip(parts) {
            self.add(&slices::key(key, place), part);
            self.full_shards.push(std::mem::take(&mut self.shard));
        }
        self.entries.push((key.to_vec(), BundleEntryProto { slices, ..entry(parts[0].1.dtype(), &[length]) }));
    }

    /// Writes `saved_model` and this checkpoint into a folder, and opens it.
    fn open(&self, saved_model: &str) -> Model {
        let folder = tempfile::tempdir().unwrap();
        let prefix = folder.path().join(CHECKPOINT_PREFIX);
        fs::create_dir(folder.path().join("variables")).unwrap();
        fs::write(folder.path().join("saved_model.pbtxt"), saved_model).unwrap();
        fs::write(prefix.with_extension("index"), table::with_one_block(&self.block())).unwrap();
        for (number, shard) in self.full_shards.iter().chain([&self.shard]).enumerate() {
            let ending = format!("data-{number:05}-of-{:05}", self.full_shards.len() + 1);
            fs::write(prefix.with_extension(ending), shard).unwrap();
        }
        crate::open(folder.path(), &Job::default()).unwrap()
    }

    /// `a` is stored in two blocks of columns, and `b` whole.
    fn example() -> Bundle {
        let mut bundle = Bundle::default();
        let slices = vec![slice(&[(0, None), (0, Some(1))]), slice(&[(0, None), (1, Some(2))])];
        bundle.add(&slices::key(b"a", &slices[0]), &tensor("i32", &[2, 1], "[1, 4]"));
        bundle.add(&slices::key(b"a", &slices[1]), &tensor("i32", &[2, 2], "[2, 3, 5, 6]"));
        bundle.entries.push((b"a".to_vec(), BundleEntryProto { slices, ..entry(DType::I32, &[2, 3]) }));
        bundle.add(b"b", &tensor("string", &[2], r#"["", "café"]"#));
        bundle
    }

    fn block(&self) -> Vec<u8> {
        let header =
            BundleHeaderProto { num_shards: self.full_shards.len() as i32 + 1, endianness: self.big_endian.into() };
        let header = (Vec::new(), header.encode_to_vec());
        let mut block = Vec::new();
        for (key, value) in
            [header].into_iter().chain(self.entries.iter().map(|(key, entry)| (key.clone(), entry.encode_to_vec())))
        {
            for number in [0, key.len(), value.len()] {
                wire::put_varint(&mut block, number as u64);
            }
            block.extend(key.into_iter().chain(value));
        }
        [block, vec![0; 4]].concat()
    }
}

fn checkpoint(block: &[u8], shard: &[u8]) -> Checkpoint {
    let mut load =
        |ending: &str| Ok(Bytes::from(if ending == ".index" { table::with_one_block(block) } else { shard.to_vec() }));
    Checkpoint::read(&mut load, &mut Vec::new())
}

/// Writes the folder, lets `spoil` change the index and the shard, and opens it. An empty file is left out.
fn open(spoil: fn(&mut Vec<u8>, &mut Vec<u8>)) -> Model {
    let folder = tempfile::tempdir().unwrap();
    let mut bundle = Bundle::example();
    let mut index = table::with_one_block(&bundle.block());
    spoil(&mut index, &mut bundle.shard);
    fs::create_dir(folder.path().join("variables")).unwrap();
    fs::write(folder.path().join("saved_model.pbtxt"), SAVED_MODEL).unwrap();
    for (ending, bytes) in [("index", index), ("data-00000-of-00001", bundle.shard)] {
        if !bytes.is_empty() {
            fs::write(folder.path().join(CHECKPOINT_PREFIX).with_extension(ending), bytes).unwrap();
        }
    }
    crate::open(folder.path(), &Job::default()).unwrap()
}

/// What the file stores for each output of the served signature, or for the variable that it reads.
fn served_values(model: &Model) -> Result<Vec<Tensor>> {
    let mut tensors = Vec::new();
    for &(_, output) in &model.signatures[0].outputs {
        let source = model[model[output].producer().unwrap()].operands().next().unwrap_or(output);
        tensors.push(model[source].stored().context("it has no value")?.load()?);
    }
    Ok(tensors)
}

#[test]
fn the_served_signature_reads_variables_and_assets() {
    let model = open(|_, _| {});
    assert_eq!(model.modules.iter().map(|module| module.label.as_str()).collect::<Vec<_>>(), ["serve", "train"]);
    assert!(model.diagnostics.iter().next().is_none() && model.graphs[0].inputs.is_empty());
    let expected = [
        tensor("i32", &[2, 3], "[1, 2, 3, 4, 5, 6]"),
        tensor("string", &[2], r#"["", "café"]"#),
        Tensor::scalar_string("assets/words.txt"),
    ];
    assert_eq!(served_values(&model).unwrap(), expected);
}

#[test]
fn a_damaged_checkpoint_is_reported_and_gives_no_values() {
    type Spoil = fn(&mut Vec<u8>, &mut Vec<u8>);
    let cases: [(Spoil, &str); 6] = [
        (|_, shard| shard[0] ^= 1, "they fail their checksum"),
        (|_, shard| shard.truncate(10), "shard 0 is cut off"),
        (|_, shard| shard.clear(), "variables.data-00000-of-00001: "),
        (|index, _| index[9] ^= 1, "variables.index: the block at byte 0 fails its checksum"),
        (|index, _| index.truncate(60), "variables.index: it is cut off"),
        (|index, _| index.clear(), "no checkpoint lies beside the model"),
    ];
    for (spoil, expected) in cases {
        let model = open(spoil);
        let messages = format!("{:?} {:#}", model.diagnostics, served_values(&model).unwrap_err());
        assert!(messages.contains(expected), "{messages}");
    }
}

#[test]
fn a_big_endian_checkpoint_is_refused() {
    let model = Bundle { big_endian: true, ..Bundle::example() }.open(SAVED_MODEL);
    assert!(model.diagnostics.has_errors());
    let error = format!("{:#}", served_values(&model).unwrap_err());
    assert!(error.ends_with("it was written on a big-endian machine, which is not supported"), "{error}");
}

#[test]
fn a_checkpoint_sharded_by_size_is_put_together() {
    let (numbers, words) = (|values| tensor("i32", &[2], values), |values| tensor("string", &[1], values));
    let run = |second_start: i64| {
        let mut bundle = Bundle::default();
        bundle.add_sharded(b"a", 4, &[(0, numbers("[1, 2]")), (second_start, numbers("[3, 4]"))]);
        bundle.add_sharded(b"b", 2, &[(0, words(r#"["one"]"#)), (1, words(r#"["two"]"#))]);
        served_values(&bundle.open(SAVED_MODEL))
    };
    assert_eq!(
        run(2).unwrap()[..2],
        [tensor("i32", &[4], "[1, 2, 3, 4]"), tensor("string", &[2], r#"["one", "two"]"#)]
    );
    assert!(format!("{:#}", run(1).unwrap_err()).ends_with("two stored parts overlap"));
}

#[test]
fn an_empty_variable_need_not_be_in_the_checkpoint() {
    let run = |size: usize| {
        let declared = format!(
            r#"name: "w" attr {{ key: "dtype" value {{ type: DT_INT32 }} }}
               attr {{ key: "shape" value {{ shape {{ dim {{ size: {size} }} }} }} }} op"#
        );
        let mut bundle = Bundle::example();
        bundle.entries.retain(|(key, _)| key == b"b");
        served_values(&bundle.open(&SAVED_MODEL.replace(r#"name: "w" op"#, &declared)))
    };
    assert_eq!(run(0).unwrap()[0], tensor("i32", &[0], "[]"));
    assert!(run(1).is_err());
}

/// Negates the `f32` input `x`, under one signature for each of the `defaults`.
fn with_defaults(defaults: &[&str]) -> Model {
    let signature = |(number, default): (usize, &&str)| {
        format!(
            "signature_def {{ key: 's{number}' value {{ inputs {{ key: 'in' value {{ name: 'x:0' }} }}
               outputs {{ key: 'out' value {{ name: 'y:0' }} }} defaults {{ key: 'in' value {{ {default} }} }} }} }}"
        )
    };
    read_text(&format!(
        "meta_graphs {{ graph_def {{
           node {{ name: 'x' op: 'Placeholder' attr {{ key: 'dtype' value {{ type: DT_FLOAT }} }} }}
           node {{ name: 'y' op: 'Neg' input: 'x' }} }} {} }}",
        defaults.iter().enumerate().map(signature).collect::<String>()
    ))
}

#[test]
fn a_default_that_all_signatures_share_goes_to_the_placeholder() {
    let model = with_defaults(&["dtype: DT_FLOAT float_val: 2"; 2]);
    assert_eq!(model.nodes[0].attrs.get(SIGNATURE_DEFAULT).unwrap().as_float(), Some(2.0));
}

#[test]
fn a_doubtful_default_is_not_used() {
    let cases: [(&[&str], &str); 2] = [
        (
            &["dtype: DT_FLOAT float_val: 2", "dtype: DT_FLOAT float_val: 3"],
            "the signatures that share the input differ",
        ),
        (&["dtype: DT_INT32 int_val: 2"], "it is i32[], but the input is f32"),
    ];
    for (defaults, warning) in cases {
        let model = with_defaults(defaults);
        assert!(model.diagnostics.iter().any(|diagnostic| diagnostic.message.contains(warning)), "{warning}");
        assert!(model.nodes[0].attrs.get(SIGNATURE_DEFAULT).is_none());
    }
}

#[test]
fn a_variable_may_hold_any_part_of_a_saved_tensor() {
    let bundle = Bundle::example();
    let checkpoint = checkpoint(&bundle.block(), &bundle.shard);
    assert_eq!(checkpoint.tensor(b"a", b"2 3 1,1:0,2").unwrap().load().unwrap(), tensor("i32", &[1, 2], "[4, 5]"));
    assert!(checkpoint.tensor(b"a", b"2 3 -:2,2").is_err());
    assert_eq!(slices::key(b"w", &slice(&[(63, Some(64)), (0, None)])), b"\0w\0\x01\x01\x02\xbf\xc0\x40\x80\x7f");
}

#[test]
fn the_object_graph_finds_variables_that_no_saver_restores() {
    use tensorscope_core::protobuf::messages::{SerializedTensor, TrackableObject, TrackableObjectGraph};
    let attributes = vec![SerializedTensor { name: "VARIABLE_VALUE".into(), checkpoint_key: "b".into() }];
    let objects = TrackableObjectGraph { nodes: vec![TrackableObject::default(), TrackableObject { attributes }] };
    let mut bundle = Bundle::example();
    bundle.add(b"_CHECKPOINTABLE_OBJECT_GRAPH", &Tensor::scalar_string(objects.encode_to_vec()));
    let folder = tempfile::tempdir().unwrap();
    let meta_graph = "graph_def { node { name: 'v' op: 'VarHandleOp' }
        node { name: 'call' op: 'PartitionedCall' input: 'v' attr { key: 'f' value { func { name: 'f' } } } } }
        object_graph_def { concrete_functions { key: 'f' value { bound_inputs: 1 } } }";
    fs::write(folder.path().join("m.meta"), meta_graph).unwrap();
    fs::write(folder.path().join("m.index"), table::with_one_block(&bundle.block())).unwrap();
    fs::write(folder.path().join("m.data-00000-of-00001"), bundle.shard).unwrap();
    let model = crate::open(&folder.path().join("m.meta"), &Job::default()).unwrap();
    assert_eq!(model.values[0].stored().unwrap().load().unwrap(), tensor("string", &[2], r#"["", "café"]"#));
}

#[test]
fn random_damage_to_a_shard_never_changes_a_value() {
    let mut rng = fastrand::Rng::with_seed(4);
    let bundle = Bundle::example();
    let values = |block: &[u8], shard: &[u8]| {
        [b"a", b"b"].map(|key| checkpoint(block, shard).tensor(key, b"").ok()?.load().ok())
    };
    let sound = values(&bundle.block(), &bundle.shard);
    for _ in 0..500 {
        let mut block = bundle.block();
        let mut shard = bundle.shard.clone();
        shard[rng.usize(..bundle.shard.len())] ^= rng.u8(1..);
        let read = values(&block, &shard);
        assert!(read.contains(&None) && read.iter().zip(&sound).all(|(read, sound)| read.is_none() || read == sound));
        // Damage under a valid checksum may change a type or a key, but not the bytes.
        block[rng.usize(..bundle.block().len())] = rng.u8(..);
        let [_, strings] = values(&block, &bundle.shard);
        assert!(strings.is_none() || strings == sound[1]);
    }
}
