//! Models written by a small flatbuffer writer, read back sound and damaged.

use std::io::{Cursor, Write};

use super::*;
use tensorscope_core::model::{Attr, Content, Origin, Severity, Vocabulary};
use tensorscope_core::tensor::{DType, Granularity, Tensor};

#[derive(Clone)]
pub enum Item {
    Number(Vec<u8>),
    /// A count and the bytes of the items.
    Vector(usize, Vec<u8>),
    Table(Vec<(usize, Item)>),
    Tables(Vec<Item>),
    /// A vector that lists one table many times.
    Repeated(usize, Box<Item>),
}

pub fn number(value: i64) -> Item {
    Item::Number(value.to_le_bytes().into())
}

fn vector<T: bytemuck::Pod>(items: &[T]) -> Item {
    Item::Vector(items.len(), bytemuck::cast_slice(items).into())
}

pub fn text(text: &str) -> Item {
    vector(text.as_bytes())
}

pub fn table<const N: usize>(fields: [(usize, Item); N]) -> Item {
    Item::Table(fields.into())
}

fn link(file: &mut [u8], at: usize, target: usize) {
    file[at..at + 4].copy_from_slice(&((target - at) as u32).to_le_bytes());
}

/// Appends `item` and all that it refers to, and returns its position. Every field gets eight bytes.
fn write(file: &mut Vec<u8>, item: &Item) -> usize {
    let start = file.len();
    let mut list = |count: usize, size: usize| {
        file.extend((count as u32).to_le_bytes());
        file.resize(start + 4 + size, 0);
    };
    match item {
        Item::Number(_) => unreachable!("a number lies inside its table"),
        Item::Vector(count, bytes) => {
            list(*count, 0);
            file.extend(bytes);
        }
        Item::Tables(items) => {
            list(items.len(), 4 * items.len());
            for (index, item) in items.iter().enumerate() {
                let target = write(file, item);
                link(file, start + 4 + 4 * index, target);
            }
        }
        Item::Repeated(count, item) => {
            list(*count, 4 * count);
            let target = write(file, item);
            for index in 0..*count {
                link(file, start + 4 + 4 * index, target);
            }
        }
        Item::Table(fields) => {
            let mut vtable = vec![0u16; fields.iter().map(|field| field.0 + 3).max().unwrap_or(2)];
            vtable[0] = 2 * vtable.len() as u16;
            vtable[1] = 4 + 8 * fields.len() as u16;
            for (index, (slot, _)) in fields.iter().enumerate() {
                vtable[slot + 2] = 4 + 8 * index as u16;
            }
            file.extend(bytemuck::cast_slice::<u16, u8>(&vtable));
            let position = file.len();
            file.extend(i32::from(vtable[0]).to_le_bytes());
            file.resize(position + usize::from(vtable[1]), 0);
            for (at, (_, field)) in (position + 4..).step_by(8).zip(fields) {
                if let Item::Number(bytes) = field {
                    file[at..at + 8].copy_from_slice(bytes);
                } else {
                    let target = write(file, field);
                    link(file, at, target);
                }
            }
            return position;
        }
    }
    start
}

pub fn file(root: &Item) -> Vec<u8> {
    let mut file = b"\0\0\0\0TFL3".to_vec();
    let position = write(&mut file, root);
    link(&mut file, 0, position);
    file
}

fn open(file: Vec<u8>) -> Result<Model> {
    read(&file.into(), &Container::default(), &Job::default())
}

fn tensor(name: &str, type_number: i64, shape: &[i32], buffer: i64, more: &[(usize, Item)]) -> Item {
    let fields = [(0, vector(shape)), (1, number(type_number)), (2, number(buffer)), (3, text(name))];
    Item::Table([&fields, more].concat())
}

fn operator(code: i64, inputs: &[i32], outputs: &[i32], more: &[(usize, Item)]) -> Item {
    Item::Table([&[(0, number(code)), (1, vector(inputs)), (2, vector(outputs))], more].concat())
}

pub fn sample() -> Vec<u8> {
    let per_axis = table([(2, vector(&[0.5f32, 0.25])), (3, vector(&[0i64, 0])), (6, number(3))]);
    let blocks = table([(4, number(2)), (5, table([(0, number(8)), (1, number(-1)), (2, number(2))]))]);
    let dense_level = |size| table([(1, number(size))]);
    let indices = |values: &[u8]| table([(0, vector(values))]);
    let sparse_level =
        table([(0, number(1)), (2, number(3)), (3, indices(&[0, 1, 2])), (4, number(3)), (5, indices(&[1, 0]))]);
    let levels = Item::Tables(vec![dense_level(2), sparse_level, dense_level(2)]);
    let sparsity = table([(0, vector(&[0, 1, 2])), (1, vector(&[1])), (2, levels)]);
    let state = table([(2, vector(&[1.0f32])), (3, vector(&[-5i64]))]);
    let tensors = vec![
        tensor("x", 0, &[1, 4], 0, &[(7, vector(&[-1, 4]))]),
        tensor("w", 17, &[2], 1, &[(4, per_axis)]),
        tensor("w", 19, &[4], 1, &[(4, blocks)]),
        tensor("", 0, &[], 0, &[]),
        tensor("words", 5, &[2], 2, &[]),
        tensor("sparse", 9, &[2, 4], 3, &[(6, sparsity)]),
        tensor("state", 9, &[2], 0, &[(4, state), (5, number(1))]),
        tensor("y", 0, &[1], 0, &[]),
        tensor("scales", 0, &[2], 4, &[]),
        tensor("far", 3, &[4], 5, &[]),
    ];
    let convolution = table([(0, number(1)), (1, number(2)), (3, number(3))]);
    let sort = table([(0, number(1)), (2, number(1))]);
    let operators = vec![
        operator(0, &[0, 1, -1], &[3], &[(3, number(1)), (4, convolution)]),
        operator(1, &[3, 2, 6], &[7], &[(11, number(14)), (12, sort)]),
        operator(2, &[4, 5], &[], &[(5, vector(b"raw"))]),
    ];
    let main = table([(0, Item::Tables(tensors)), (1, vector(&[0])), (2, vector(&[7])), (3, Item::Tables(operators))]);
    let codes = vec![
        table([(0, number(3))]),
        table([(0, number(127)), (3, number(199))]),
        table([(0, number(32)), (1, text("Mine"))]),
    ];
    let data = |bytes: &[u8]| table([(0, vector(bytes))]);
    let buffers = vec![
        table([]),
        data(&[0x7e]),
        data(b"\x02\0\0\0\x10\0\0\0\x10\0\0\0\x12\0\0\0hi"),
        data(&[1, 2, 3, 4]),
        data(bytemuck::cast_slice(&[2.0f32, 3.0])),
        table([(1, number(4)), (2, number(4))]),
        data(b"1.5\0\0"),
    ];
    let entry = |name, index| Item::Tables(vec![table([(0, text(name)), (1, number(index))])]);
    let signature = table([(0, entry("in", 0)), (1, entry("out", 7)), (2, text("serve"))]);
    file(&table([
        (1, Item::Tables(codes)),
        (4, Item::Tables(buffers)),
        (6, entry("min_runtime_version", 6)),
        (7, Item::Tables(vec![signature])),
        (2, Item::Tables(vec![main, table([(4, text("main"))])])),
    ]))
}

#[test]
fn reads_graphs_names_and_options() {
    let model = open(sample()).unwrap();
    assert_eq!(model.diagnostics.iter().count(), 0, "{:?}", model.diagnostics);
    assert_eq!(model.graphs.iter().map(|graph| &graph.name).collect::<Vec<_>>(), ["main", "main#1"]);
    let names: Vec<_> = model.values.iter().take(4).map(|value| format!("{} {}", value.name, value.ty)).collect();
    assert_eq!(names, ["x f32[?×4]", "w#1 i4[2]", "w#2 i2[4]", "#3 f32[*]"]);
    assert_eq!(model.values[0].origin, Origin::Argument);
    assert_eq!(model.signatures[0].outputs[0].1, model.graphs[0].outputs[0]);
    assert_eq!(model.metadata.get("min_runtime_version").unwrap().as_str(), Some("1.5"));

    let [convolution, sort, custom] = &model.nodes[..] else { panic!("expected three nodes") };
    assert_eq!((convolution.op.spelling.as_str(), convolution.inputs[2]), ("CONV_2D", None));
    assert_eq!(convolution.attrs.get("fused_activation_function").unwrap().as_str(), Some("RELU6"));
    let numbers = ["stride_w", "stride_h", "dilation_h_factor"].map(|key| convolution.attrs.get(key)?.as_int());
    assert_eq!(numbers, [Some(2), Some(0), Some(1)]);
    assert_eq!((sort.op.vocabulary, sort.op.name.as_str()), (Vocabulary::StableHlo, "sort"));
    assert_eq!(sort.attrs.get("comparator").unwrap().as_function().unwrap().name, "main#1");
    assert_eq!(custom.attrs.get("custom_options").unwrap().as_str(), Some("raw"));
}

#[test]
fn decodes_every_form_of_constant() {
    let model = open(sample()).unwrap();
    let load = |index: usize| model.values[index].stored().unwrap().load().unwrap();
    let cases: [(usize, &[i64]); 5] =
        [(1, &[-2, 7]), (2, &[-2, -1, -1, 1]), (5, &[0, 0, 1, 2, 3, 4, 0, 0]), (6, &[-5, -5]), (9, &[84, 70, 76, 51])];
    for (index, expected) in cases {
        assert_eq!(*load(index).integers().unwrap(), *expected, "tensor {index}");
    }
    assert_eq!(load(4).strings().unwrap(), ["", "hi"]);
    assert!(matches!(model.values[6].content, Content::Variable(_)));
    let quantization = |index: usize| model.values[index].ty.quantization.clone().unwrap();
    assert_eq!(quantization(1).granularity, Granularity::Axis(0));
    assert_eq!(quantization(2).dequantize(&load(2)).unwrap(), Tensor::vector(vec![-4.0f32, -2.0, -3.0, 3.0]));
    assert_eq!(load(1).dtype(), DType::I4);
}

#[test]
fn stablehlo_options_are_named_and_grouped_as_in_mlir() {
    let integers = |shape: &[i32]| tensor("", 2, shape, 0, &[(8, number(1))]);
    let graph = |tensors, inputs: &[i32], output: i32, operators| {
        table([(0, Item::Tables(tensors)), (1, vector(inputs)), (2, vector(&[output])), (3, Item::Tables(operators))])
    };
    let options = |kind, options| [(11, number(kind)), (12, options)];
    let dot_general = options(12, table([(2, vector(&[0i64])), (3, vector(&[1i64]))]));
    let reduce = options(6, table([(0, vector(&[1i64])), (1, number(1))]));
    let operators = vec![operator(0, &[0, 0], &[2], &dot_general), operator(1, &[2, 1], &[3], &reduce)];
    let main = graph(vec![integers(&[2, 2]), integers(&[]), integers(&[2, 2]), integers(&[2])], &[0, 1], 3, operators);
    let body = graph(vec![integers(&[]); 3], &[0, 1], 2, vec![operator(2, &[0, 1], &[2], &[])]);
    // `STABLEHLO_DOT_GENERAL`, `STABLEHLO_REDUCE` and `STABLEHLO_ADD`.
    let codes = [197, 174, 163].map(|code| table([(3, number(code))]));
    let model = open(file(&table([(1, Item::Tables(codes.into())), (2, Item::Tables(vec![main, body]))]))).unwrap();
    let attrs = |node: usize| Attr::Dict(Arc::new(model.nodes[node].attrs.clone())).to_string();
    let axes = "{lhs_contracting_dimensions = [0], rhs_contracting_dimensions = [1]}";
    assert_eq!(attrs(0), format!("{{dot_dimension_numbers = {axes}}}"));
    assert_eq!(attrs(1), "{dimensions = [1], body = @subgraph#1}");
}

#[test]
fn weights_that_subgraphs_share_are_stored_once() {
    let variable = [(5, number(1))];
    let first = vec![tensor("w", 9, &[4], 1, &[]), tensor("v", 9, &[4], 1, &variable)];
    let second = vec![
        tensor("w", 9, &[4], 1, &[]),
        tensor("v", 9, &[4], 1, &variable),
        tensor("reshaped", 9, &[2, 2], 1, &[]),
        tensor("equal", 9, &[4], 2, &[]),
    ];
    let subgraphs = [first, second].map(|tensors| table([(0, Item::Tables(tensors))]));
    let data = table([(0, vector(&[1u8, 2, 3, 4]))]);
    let buffers = Item::Tables(vec![table([]), data.clone(), data]);
    let model = open(file(&table([(2, Item::Tables(subgraphs.into())), (4, buffers)]))).unwrap();
    let [weights, variable, same_weights, other_variable, reshaped, equal] = &model.values[..] else { panic!() };
    assert_eq!(weights.storage_identity(), same_weights.storage_identity());
    assert_eq!(weights.storage_identity(), reshaped.storage_identity());
    assert_ne!(weights.storage_identity(), equal.storage_identity());
    assert_eq!(weights.stored().unwrap().identity(), same_weights.stored().unwrap().identity());
    assert_ne!(variable.stored().unwrap().identity(), other_variable.stored().unwrap().identity());
}

#[test]
fn reads_attached_files() {
    let mut cursor = Cursor::new(sample());
    cursor.set_position(cursor.get_ref().len() as u64);
    let mut archive = zip::ZipWriter::new(cursor);
    for (name, method) in [("a.txt", zip::CompressionMethod::Stored), ("b.txt", zip::CompressionMethod::Deflated)] {
        archive.start_file(name, zip::write::SimpleFileOptions::default().compression_method(method)).unwrap();
        archive.write_all(b"cat\ndog\n").unwrap();
    }
    let model = open(archive.finish().unwrap().into_inner()).unwrap();
    let files: Vec<_> = model.attachments.iter().map(|file| (file.name.as_str(), &file.bytes[..])).collect();
    assert_eq!(files, [("a.txt", &b"cat\ndog\n"[..]), ("b.txt", b"cat\ndog\n")]);
}

#[test]
fn a_cut_file_keeps_what_precedes_the_cut_and_says_so() {
    let whole = sample();
    let mut most_nodes = 0;
    for model in (8..whole.len() - 8).filter_map(|length| open(whole[..length].into()).ok()) {
        assert!(model.diagnostics.has_errors());
        assert!(model.nodes.len() >= most_nodes);
        most_nodes = model.nodes.len();
    }
    assert_eq!(most_nodes, 3);
}

#[test]
fn spans_and_offsets_lie_within_a_damaged_file() {
    let whole = sample();
    let cut = (8..whole.len()).map(|length| whole[..length].to_vec());
    let overwritten = (8..whole.len()).flat_map(|at| {
        [0x7f, 0xff].map(|byte| {
            let mut bytes = whole.clone();
            bytes[at] = byte;
            bytes
        })
    });
    let mut offsets = 0;
    for bytes in cut.chain(overwritten) {
        let length = bytes.len();
        let Ok(model) = open(bytes) else { continue };
        assert!(model.nodes.iter().all(|node| node.span.start <= node.span.end && node.span.end <= length));
        for diagnostic in model.diagnostics.iter().filter(|diagnostic| diagnostic.offset.is_some()) {
            assert!(diagnostic.offset <= Some(length), "{diagnostic:?} in {length} bytes");
            offsets += 1;
        }
    }
    assert!(offsets > 1000);
}

/// A file of one subgraph whose operators are all `PAD`.
fn small_model(tensors: Vec<Item>, operators: Vec<Item>, more: &[(usize, Item)]) -> Model {
    let subgraph = table([(0, Item::Tables(tensors)), (3, Item::Tables(operators))]);
    let fields = [(1, Item::Tables(vec![table([(0, number(34))])])), (2, Item::Tables(vec![subgraph]))];
    open(file(&Item::Table([&fields, more].concat()))).unwrap()
}

fn messages(model: &Model) -> Vec<&str> {
    model.diagnostics.iter().map(|diagnostic| diagnostic.message.as_str()).collect()
}

/// A model whose one tensor is the second and third byte of the file `group`.
pub fn external_model(group: &str, packing: &str) -> Vec<u8> {
    let subgraph = table([(0, Item::Tables(vec![tensor("w", 3, &[2], 0, &[(10, number(7))])]))]);
    let groups = Item::Tables(vec![table([]), table([(0, text(group))])]);
    let buffer = table([(0, number(7)), (1, number(1)), (2, number(1)), (3, number(2)), (4, text(packing))]);
    file(&table([(2, Item::Tables(vec![subgraph])), (8, groups), (9, Item::Tables(vec![buffer]))]))
}

#[test]
fn external_weights_are_read_only_from_within_the_models_folder() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("model");
    std::fs::create_dir_all(folder.join("data")).unwrap();
    let secret = root.path().join("secret");
    for path in [&secret, &folder.join("data/weights.bin")] {
        std::fs::write(path, [1, 2, 3]).unwrap();
    }
    std::fs::write(folder.join("short.bin"), [1, 2]).unwrap();
    let load = |group: &str, packing: &str| {
        std::fs::write(folder.join("m.tflite"), external_model(group, packing)).unwrap();
        let model = crate::open(&folder.join("m.tflite"), &Job::default()).unwrap();
        let loaded = model.values[0].stored().unwrap().load();
        assert_eq!(model.diagnostics.count(Severity::Warning), usize::from(loaded.is_err()));
        loaded
    };
    assert_eq!(load("data/weights.bin", "").unwrap(), Tensor::vector(vec![2u8, 3]));
    #[cfg(unix)]
    std::os::unix::fs::symlink(&secret, folder.join("link.bin")).unwrap();
    let refusals = [
        ("../secret", "", "it lies outside the model's folder"),
        (secret.to_str().unwrap(), "", "it lies outside the model's folder"),
        ("data", "", "it is not a regular file"),
        ("gone.bin", "", "the external file \"gone.bin\" cannot be read"),
        ("short.bin", "", "2 bytes are needed"),
        ("data/weights.bin", "tiled", "the packing \"tiled\", which is unknown"),
        #[cfg(unix)]
        ("link.bin", "", "is a link that leads there"),
    ];
    for (group, packing, expected) in refusals {
        let error = load(group, packing).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn weights_in_another_file_are_named_as_such() {
    let blocks = table([(4, number(2)), (5, table([(0, number(0)), (2, number(2))]))]);
    let tensors = vec![
        tensor("w", 0, &[2], 0, &[(10, number(7))]),
        tensor("v", 0, &[2], 0, &[(10, number(8))]),
        tensor("q", 17, &[4], 0, &[(4, blocks)]),
    ];
    let groups = Item::Tables(vec![table([]), table([(0, text("weights.bin"))])]);
    let external = Item::Tables(vec![table([(0, number(7)), (1, number(1))])]);
    let model = small_model(tensors, Vec::new(), &[(8, groups), (9, external)]);
    let place = r#"the external file "weights.bin" cannot be read: the model was not opened from a folder"#;
    let expected = [
        format!(r#"the tensor "w": {place}"#),
        r#"the tensor "v": the model lists no external buffer 8"#.into(),
        format!(r#"the tensor "q": its quantization cannot be used: {place}"#),
    ];
    assert_eq!(messages(&model), expected);
    assert!(format!("{:#}", model.values[0].stored().unwrap().load().unwrap_err()).contains(place));
}

#[test]
fn blocks_need_not_name_zero_points() {
    let blocks = table([(4, number(2)), (5, table([(0, number(1)), (2, number(2))]))]);
    let tensors =
        vec![tensor("x", 0, &[4], 0, &[]), tensor("scales", 0, &[2], 1, &[]), tensor("q", 17, &[4], 0, &[(4, blocks)])];
    let buffers = Item::Tables(vec![table([]), table([(0, vector(bytemuck::cast_slice::<_, u8>(&[2f32, 3.0])))])]);
    let model = small_model(tensors, Vec::new(), &[(4, buffers)]);
    let quantization = model.values[2].ty.quantization.as_ref().unwrap();
    assert_eq!((&quantization.scales[..], &quantization.zero_points[..]), (&[2.0, 3.0][..], &[0][..]));
}

#[test]
fn options_newer_than_the_schema_stop_a_run() {
    // `PadOptions` has no fields, and `SoftmaxOptions` one.
    let cases = [(22, None, false), (22, Some(0), true), (9, Some(0), false), (9, Some(1), true)];
    for (kind, slot, is_newer) in cases {
        let options = Item::Table(slot.map(|slot| (slot, number(1))).into_iter().collect());
        let model = small_model(Vec::new(), vec![operator(0, &[], &[], &[(3, number(kind)), (4, options)])], &[]);
        assert_eq!((model.nodes[0].damaged, messages(&model).len()), (is_newer, is_newer.into()), "{kind} {slot:?}");
    }
}

#[test]
fn a_damaged_signature_or_entry_spares_the_next() {
    let signatures = Item::Tables(vec![table([(4, number(9))]), table([(2, text("serve"))])]);
    let entries = Item::Tables(vec![table([(1, number(9))]), table([(0, text("note"))])]);
    let model = small_model(Vec::new(), Vec::new(), &[(6, entries), (7, signatures)]);
    assert_eq!(model.diagnostics.count(Severity::Error), 2, "{:?}", messages(&model));
    assert_eq!(model.signatures[0].name, "serve");
    assert!(model.metadata.get("note").is_some());
}

#[test]
fn reads_the_options_of_custom_and_flex_operators() {
    let mut builder = flexbuffers::Builder::default();
    builder.start_map().push("classes", 3);
    assert_eq!(custom_attrs(&builder.take_buffer().into()).get("classes").unwrap().as_int(), Some(3));

    let mut builder = flexbuffers::Builder::default();
    let mut list = builder.start_vector();
    list.push("Pack");
    // A NodeDef with the one attribute `N = 2`.
    list.push("\x2a\x07\x0a\x01N\x12\x02\x18\x02");
    list.end_vector();
    assert_eq!(flex_attrs(&builder.take_buffer().into()).unwrap().get("N").unwrap().as_int(), Some(2));
}

#[test]
fn random_damage_leaves_a_consistent_model() {
    let whole = sample();
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..1000 {
        let mut bytes = whole.clone();
        for _ in 0..random.usize(1..6) {
            bytes[random.usize(..whole.len())] = [0, 1, 127, 255, random.u8(..)][random.usize(..5)];
        }
        let Ok(model) = open(bytes) else { continue };
        for node in model.node_ids() {
            assert!(model[node].outputs.iter().all(|&value| model[value].producer() == Some(node)));
        }
        for constant in model.values.iter().filter_map(|value| value.stored()) {
            if let Ok(tensor) = tensorscope_core::tensor::alloc::with_allowance(1 << 16, || constant.load()) {
                assert_eq!(tensor.shape(), constant.shape());
            }
        }
    }
}

#[test]
fn shared_tables_cannot_multiply_without_end() {
    let subgraph = table([(3, Item::Repeated(5000, Box::new(table([]))))]);
    let codes = Item::Tables(vec![table([])]);
    let model = open(file(&table([(1, codes), (2, Item::Repeated(5000, Box::new(subgraph)))]))).unwrap();
    assert!(model.nodes.len() < 100_000 && model.diagnostics.count(Severity::Error) > 0);
}
