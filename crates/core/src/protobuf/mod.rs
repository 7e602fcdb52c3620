//! TensorFlow's protocol buffers, binary and as text: the messages of `proto/`, tensors and `tf.Example`.
//!
//! Text is turned into wire bytes, so that both forms share one decoder. This module knows nothing of files, and
//! builds no graphs: readers, parsing operators and feeds all stand on it.

pub mod data_type;
pub mod example;
mod lexer;
pub mod schema;
pub mod tensor;
pub mod text;
pub mod wire;

/// The prost types.
#[allow(clippy::enum_variant_names, reason = "generated from TensorFlow's names")]
pub mod messages {
    include!(concat!(env!("OUT_DIR"), "/tensorflow.rs"));
}

/// The prost types of ONNX.
pub mod onnx {
    include!(concat!(env!("OUT_DIR"), "/onnx.rs"));
}
