//! Files as people save them, and files of other kinds.

use std::io::Write;

use super::*;
use tensorscope_core::model::Format;

const PBTXT: &str = "node {\n  name: \"é\"\n  op: \"NoOp\"\n}\nnode {\n  name: \"b\"\n  op: \"NoOp\"\n}\n";
const MLIR: &str = "%0 = \"a.b\"() : () -> i1\n%1 = \"a.c\"(%0) : (i1) -> i1\n";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Reads a model that must have no errors.
pub fn read_text(text: &str) -> Model {
    let model = outcome(text.as_bytes()).unwrap();
    assert!(!model.diagnostics.has_errors(), "{:?}", model.diagnostics);
    model
}

fn names(model: &Model) -> Vec<&str> {
    model.nodes.iter().map(|node| node.name.as_str()).collect()
}

fn outcome(bytes: &[u8]) -> Result<Model> {
    read("model.pb", Bytes::copy_from_slice(bytes), &Job::default())
}

#[test]
fn text_is_the_same_however_it_was_saved() {
    for (text, format, comment) in [(PBTXT, Format::GraphDef, "#"), (MLIR, Format::Mlir, "//")] {
        let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let forms = [
            marked.clone().into_bytes(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            gzip(&utf16),
            utf16,
            format!("{comment} old\n{text}").replace('\n', "\r").into_bytes(),
            [comment.as_bytes(), b" export\xe9\n\n", text.trim_end().as_bytes()].concat(),
        ];

        for bytes in forms {
            let model = outcome(&bytes).unwrap();
            assert_eq!((model.format, model.diagnostics.has_errors()), (format, false));
            assert_eq!(names(&model), names(&outcome(text.as_bytes()).unwrap()));
        }
    }
}

#[test]
fn a_cut_gzip_file_shows_what_it_holds() {
    let packed = gzip(PBTXT.as_bytes());
    let model = outcome(&packed[..packed.len() - 40]).unwrap();
    assert_eq!(model.nodes[0].name, "é");
    assert!(
        model.diagnostics.iter().any(|diagnostic| diagnostic.message.starts_with("the compressed file is damaged"))
    );
}

#[test]
fn other_files_are_named_for_what_they_are() {
    let cases: [(&[u8], &str); 21] = [
        (b"name: 'net'\nop {\n  input: 'x'\n  output: 'y'\n  type: 'Relu'\n}", "this is a Caffe2 network"),
        (b"\x0a\x01n\x12\x0c\x0a\x01x\x12\x01y\x22\x04Relu", "this is a Caffe2 network"),
        (b"{\n  version: 3,\n  operator_codes: [],\n  subgraphs: []\n}", "this is a tflite model as JSON"),
        (b"{\"node\": [{\"op\": \"NoOp\"}]}", "this is a GraphDef as JSON"),
        (b"/* Turns\n  %0 = a.b : i1\nFalse. */\n#include <vector>\n", "this is C or C++ source code"),
        (b"import jax\nTEXT = '''\nfunc.func @main() {}\n'''", "this is Python source code"),
        (b"import os\nGRAPH = '''\nnode { name: 'a' op: 'NoOp' }\n'''", "this is Python source code"),
        (b"\0\0PK\x03\x04 cut", "this is a zip archive or a bundle that is cut off"),
        (b" \n", "the file is empty"),
        (b"ir_version: 7 graph { }", "this is an ONNX model as text"),
        (b"ML\xefR\x0dMLIR", "the MLIR bytecode cannot be read: at byte 9"),
        (b"\x89HDF\r\n\x1a\n", "this is an HDF5 file"),
        (b"item {\n  id: 1\n  name: 'cat'\n}", "this is a label map"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0", "this is a Git LFS pointer"),
        (b"\n<!DOCTYPE html>\nnode { op: 'Const' }", "this is a web page"),
        (b"node { calculator: 'Flow' }", "this is a MediaPipe graph"),
        (b"PK\x03\x04 archive/data.pkl", "this is a PyTorch file"),
        (b"\x1b[32mmodule\x1b[0m {}", "this is text with a terminal's colour codes"),
        (b"{\"node\": []}", "this is JSON"),
        (
            b"Dear\x1b all",
            "this is not a GraphDef, SavedModel, MLIR, tflite or ONNX file. It begins with \"Dear\\x1b all\"",
        ),
        (b"\nnode {", "line 2, column 7: the text is cut off"),
    ];
    for (bytes, expected) in cases {
        let message = format!("{:#}", outcome(bytes).err().unwrap());
        assert!(message.starts_with(&format!("model.pb: {expected}")), "{message}");
    }
}

#[test]
fn names_within_mlir_do_not_make_it_another_kind() {
    let model = outcome(b"module { func.func @f(%layer: i1, %top: i1, %op_type: i1) { return } }").unwrap();
    assert_eq!(model.format, Format::Mlir);
}

#[test]
fn a_folder_means_its_saved_model_or_its_latest_version() {
    let folder = tempfile::tempdir().unwrap();
    assert!(model_file(folder.path()).unwrap_err().to_string().starts_with("this folder holds no saved_model.pb"));
    for file in ["9/saved_model.pb", "10/saved_model.pbtxt", "saved_model.pb"] {
        let path = folder.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, "").unwrap();
        assert_eq!(model_file(folder.path()).unwrap(), path);
    }
}

/// A GraphDef with one `XlaCallModule` for each module.
fn calls_of(modules: &[&[u8]]) -> Model {
    let node = |(index, module): (usize, &&[u8])| {
        let module = module.escape_ascii();
        format!("node {{ name: 'n{index}' op: 'XlaCallModule' attr {{ key: 'module' value {{ s: '{module}' }} }} }}\n")
    };
    read_text(&modules.iter().enumerate().map(node).collect::<String>())
}

#[test]
fn the_module_of_an_xla_call_opens_as_functions() {
    let portable = include_bytes!("mlir/bytecode/fixtures/vhlo-1.17.0.mlirbc");
    let same_name = b"module @portable { func.func @main() { return } }";
    let model = calls_of(&[portable, same_name, portable]);
    let callees = |node| model.callees(node).map(|(_, graph)| model[graph].name.as_str());
    let callees: Vec<_> = model.node_ids().flat_map(callees).collect();
    assert_eq!(callees, ["portable/main", "portable_1/main", "portable/main", "portable/transposed"]);
    assert_eq!(model.modules.len(), 1);
    assert!(!model.graphs[0].embedded && model.graphs[1..].iter().all(|graph| graph.embedded));
}

#[test]
fn a_damaged_module_is_not_called() {
    let portable = include_bytes!("mlir/bytecode/fixtures/vhlo-1.17.0.mlirbc");
    for module in [&portable[..portable.len() - 1], b"func.func @main() {", b"\x01\x02"] {
        let model = calls_of(&[module]);
        assert_eq!(model.graphs.len(), 1);
        let warning = &model.diagnostics.iter().next().unwrap().message;
        assert!(warning.starts_with("the module of \"n0\" cannot be called: "), "{warning}");
    }
}

#[test]
fn reading_can_be_cancelled() {
    let job = Job::default();
    job.cancel();
    assert!(read("model", PBTXT.into(), &job).err().unwrap().is::<Cancelled>());
}
