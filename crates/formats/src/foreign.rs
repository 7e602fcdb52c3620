//! Files of other kinds that get dropped on a model viewer: what each is, and what to do about it.

use crate::container::zip;
use tensorscope_core::protobuf::text;
use tensorscope_core::protobuf::wire::{DELIMITED, Fields};

const HEAD_LENGTH: usize = 1 << 16;

const ONNX_TEXT: &str = "an ONNX model as text. Save it in its binary format with onnx.save";
const PYTORCH: &str = "a PyTorch file or another Python pickle. Export the model to ONNX, tflite or StableHLO first";
const ARCHIVE: &str = "an archive. Unpack it, and open the model inside";
const PICTURE: &str = "a picture. Open a model first, and give it the picture as a feed";
const WEIGHTS_ONLY: &str = "weights without a graph. Export the whole model as a SavedModel, tflite or StableHLO";
const KERAS: &str = "a Keras model. Load it in Keras, call model.export(FOLDER), and open that folder";

const CAFFE2: &str = "a Caffe2 network, which is not supported. Convert it to ONNX";

/// What begins at a fixed offset in each kind of file.
const MARKS: &[(usize, &[u8], &str)] = &[
    (
        0,
        b"\x89HDF\r\n",
        "an HDF5 file, as Keras writes. Load it in Keras, call model.export(FOLDER), and open that folder",
    ),
    (0, b"version https://git-lfs", "a Git LFS pointer, not the model itself. Fetch the model with git lfs pull"),
    (0, b"/annex/objects/", "a git-annex pointer, not the model itself. Fetch the model with git annex get"),
    (0, b"HloModule ", "XLA's HLO text. Turn it into MLIR with hlo-translate --hlo-to-mlir"),
    (0, b"\x93NUMPY", "a NumPy array. Open a model first, and give it the array as a feed"),
    (0, b"GGUF", "a GGUF file, which holds weights without a graph"),
    (0, b"BC\xc0\xde", "LLVM bitcode. Open the MLIR from before it was lowered"),
    (0, b"%PDF-", "a PDF document"),
    (0, b"\x7fELF", "a program or library"),
    (0, b"\x89PNG", PICTURE),
    (0, b"\xff\xd8\xff", PICTURE),
    (0, b"\xfd7zXZ\0", ARCHIVE),
    (0, b"\x28\xb5\x2f\xfd", ARCHIVE),
    (0, b"7z\xbc\xaf", ARCHIVE),
    (4, b"1AY&SY", ARCHIVE),
    (4, b"ORTM", "a model in ONNX Runtime's own format. Open the .onnx file that it was made from"),
    (4, b"ET12", "an ExecuTorch program. Export the model to tflite or StableHLO instead"),
];

fn head(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len().min(HEAD_LENGTH)]
}

fn contains(bytes: &[u8], part: &str) -> bool {
    memchr::memmem::find(bytes, part.as_bytes()).is_some()
}

fn is_marked(bytes: &[u8], offset: usize, mark: &[u8]) -> bool {
    bytes.get(offset..).is_some_and(|rest| rest.starts_with(mark))
}

/// Whether text in the protocol buffer format has a field of this name, at any depth.
fn has_field(text: &[u8], wanted: &str) -> bool {
    text::field_names(text).any(|(_, name)| name == wanted.as_bytes())
}

fn has_binary_field(message: &[u8], number: u32, wire_type: u8) -> bool {
    Fields::new(message).take(64).any(|field| field.number == number && field.wire_type == wire_type)
}

/// For the kinds that a mark proves, whatever else the file holds.
pub fn by_mark(bytes: &[u8]) -> Option<&'static str> {
    if let Some(&(.., description)) = MARKS.iter().find(|(offset, mark, _)| is_marked(bytes, *offset, mark)) {
        return Some(description);
    }
    let opening = bytes.trim_ascii_start().iter().take(16).map(u8::to_ascii_lowercase).collect::<Vec<_>>();
    Some(match bytes {
        [b'P', b'K', 3, 4, ..] if contains(head(bytes), "config.json") => KERAS,
        [b'P', b'K', 3, 4, ..] if contains(head(bytes), "data.pkl") => PYTORCH,
        [b'P', b'K', 3, 4, ..] if contains(head(bytes), ".npy") => {
            "NumPy arrays. Open a model first, and give it them as feeds"
        }
        _ if zip::begins(bytes) && !zip::is_at_end_of(bytes) => "a zip archive or a bundle that is cut off or damaged",
        _ if zip::begins(bytes) => ARCHIVE,
        _ if is_marked(bytes, 257, b"ustar\0") || is_marked(bytes, 257, b"ustar  \0") => ARCHIVE,
        _ if opening.starts_with(b"<!doctype html") || opening.starts_with(b"<html") => {
            "a web page, not the model that it shows. Download the raw file instead"
        }
        _ => return None,
    })
}

/// For text in the protocol buffer format that holds another message than a graph.
pub fn by_field_names(bytes: &[u8]) -> Option<&'static str> {
    let head = head(&bytes[text::first_token(bytes)..]);
    let (0, first) = text::field_names(head).next()? else { return None };
    Some(match first {
        b"item" | b"entry" => {
            "a label map, which names a model's classes. Open the model beside it: a .pb or .tflite file"
        }
        b"model" if has_field(head, "num_classes") => {
            "the training configuration of a detection model. Open the exported model instead"
        }
        b"model_checkpoint_path" => "a list of checkpoints. Open the .meta file or the SavedModel that they belong to",
        b"ir_version" => ONNX_TEXT,
        b"op" if has_field(head, "input_arg") || has_field(head, "output_arg") => {
            "a list of operator definitions, not a graph"
        }
        b"features" | b"feature" => "a tf.Example. Open a model first, and give it the example as a feed",
        b"name" | b"op" | b"external_input" if is_caffe2(head) => CAFFE2,
        // MLIR may begin like a message too, and a value's name before its type looks like a field.
        _ if first == b"module" || first.contains(&b'.') || has_field(head, "op") => return None,
        _ if has_field(head, "op_type") => ONNX_TEXT,
        _ if has_field(head, "calculator") => "a MediaPipe graph. Open the .tflite files that it names",
        _ if has_field(head, "layer") && has_field(head, "top") => "a Caffe network, which is not supported",
        _ if has_field(head, "max_batch_size") || has_field(head, "model_config_list") => {
            "a model server's configuration. Open the model that it names"
        }
        _ => return None,
    })
}

/// In a GraphDef `op` holds a string. Here it opens a message, which names its outputs.
fn is_caffe2(text: &[u8]) -> bool {
    let mut operators = text::field_names(text).filter(|(_, name)| name == b"op");
    let opens_message = operators.next().is_some_and(|(at, name)| {
        let next = text[at + name.len()..].iter().find(|&&byte| !byte.is_ascii_whitespace() && byte != b':');
        matches!(next, Some(b'{' | b'<'))
    });
    opens_message && has_field(text, "output")
}

/// A NetDef's operators are its field 2, and name their outputs and their type in the fields 2 and 4.
fn is_binary_caffe2(bytes: &[u8]) -> bool {
    let Some(operator) = Fields::new(bytes).delimited(2).next() else { return false };
    let ty = Fields::new(operator).delimited(4).next().unwrap_or_default();
    has_binary_field(operator, 2, DELIMITED) && !ty.is_empty() && ty.iter().all(u8::is_ascii_alphanumeric)
}

/// For programs, whose comments and strings may hold scraps of a model that are no model.
pub fn source_code(bytes: &[u8]) -> Option<&'static str> {
    head(bytes).split(|&byte| byte == b'\n').find_map(|line| {
        let words: Vec<&str> = str::from_utf8(line).ok()?.trim_end().split(' ').take(3).collect();
        Some(match words[..] {
            ["#include" | "#ifndef" | "#ifdef" | "#pragma" | "#define", _, ..] | ["namespace", _, "{"] => {
                "C or C++ source code, with no tflite model in an array"
            }
            ["include", file] if file.ends_with(".td\"") => {
                "TableGen source code, which defines operations. Open a model"
            }
            ["import", _] | ["import", _, "as"] | ["from", _, "import"] => {
                "Python source code. Run it, and open the model that it saves"
            }
            [first, ..] if first.starts_with("#!/") => "a script. Run it, and open the model that it saves",
            _ => return None,
        })
    })
}

/// For the kinds that are only likely, once every supported one is ruled out.
pub fn by_likeness(name: &str, bytes: &[u8]) -> Option<&'static str> {
    let is_object = bytes.trim_ascii_start().starts_with(b"{");
    Some(match bytes {
        _ if bytes.ends_with(&super::savedmodel::table::MAGIC) || name.contains(".data-0") => {
            "part of a checkpoint: weights without a graph. Open the SavedModel's folder, or the .meta file beside it"
        }
        _ if contains(&bytes[..bytes.len().min(64)], "brain.Event:") => {
            "a TensorBoard log. Open the model that was trained instead"
        }
        _ if name.ends_with(".cpb") => {
            "a SavedModel in chunks, which is not supported. Save it without experimental_image_format"
        }
        _ if matches!(name, "keras_metadata.pb" | "fingerprint.pb") => {
            "a side file of a SavedModel. Open its folder instead"
        }
        [0x0a | 0x12, ..] if is_binary_caffe2(bytes) => CAFFE2,
        [0x80, 2..=5, ..] => PYTORCH,
        [0x1b, b'[', ..] => "text with a terminal's colour codes. Save it without them",
        [_, _, _, _, 0, 0, 0, 0, b'{', b'"', ..] => WEIGHTS_ONLY,
        _ if contains(head(bytes), "\"modelTopology\"") => {
            "a TensorFlow.js model. Open the SavedModel that it was converted from"
        }
        _ if contains(head(bytes), "<net ") => "an OpenVINO model. Open the model that it was converted from",
        _ if is_object && contains(head(bytes), "operator_codes") && contains(head(bytes), "subgraphs") => {
            "a tflite model as JSON. Turn it back into a model with flatc -b schema.fbs FILE.json"
        }
        _ if is_object && contains(head(bytes), "\"node\"") && contains(head(bytes), "\"op\"") => {
            "a GraphDef as JSON. Save it in its binary or its text format"
        }
        _ if is_object && contains(head(bytes), "\":") => "JSON, and no model. Open the model's own file",
        [1..=0x7f, 0, 1..=0x7f, 0, 1..=0x7f, 0, ..] | [0, 1..=0x7f, 0, 1..=0x7f, 0, 1..=0x7f, ..] => {
            "probably UTF-16 text without a byte order mark. Save it as UTF-8"
        }
        _ => return None,
    })
}
