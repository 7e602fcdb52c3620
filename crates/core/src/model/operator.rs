//! An operator as the file spells it, and as its vocabulary knows it.

use std::sync::Arc;

use super::Name;

/// The family that defines an operator's meaning, whatever file it came in.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub enum Vocabulary {
    /// `Conv2D`: GraphDef, the `tf` dialect, `tf_executor` and Flex.
    TensorFlow,
    /// `CONV_2D`: the flatbuffer and the `tfl` dialect. A custom operator goes by its custom code.
    Tflite,
    /// `convolution`: `stablehlo`, `mhlo` and `STABLEHLO_*`. A `chlo` operator keeps its prefix.
    StableHlo,
    /// `Conv`, and `com.microsoft.Gelu` with its domain.
    Onnx,
    /// Goes by its spelling: `func.call`, `tf_device.launch`.
    Other,
}

/// Readers make one for each spelling and share it between nodes.
#[derive(PartialEq, Eq, Hash, Debug)]
pub struct Operator {
    pub spelling: Name,
    pub vocabulary: Vocabulary,
    /// The name within the vocabulary.
    pub name: Name,
    /// The version of the vocabulary that the file uses, where meanings change between versions; else 0.
    pub version: u32,
}

impl Operator {
    pub fn new(spelling: &str, vocabulary: Vocabulary, name: &str) -> Arc<Operator> {
        Arc::new(Operator { spelling: spelling.into(), vocabulary, name: name.into(), version: 0 })
    }

    pub fn tensorflow(name: &str) -> Arc<Operator> {
        Operator::new(name, Vocabulary::TensorFlow, name)
    }

    /// The name, if this is a TensorFlow operator.
    pub fn tensorflow_name(&self) -> Option<&str> {
        (self.vocabulary == Vocabulary::TensorFlow).then_some(&self.name)
    }

    /// Whether it only wraps its one region, which runs exactly once and yields the results.
    pub fn is_wrapper(&self) -> bool {
        self.is_island() || self.is_one_of(&["tf_executor.graph", "tf_device.launch", "tf_device.cluster"])
    }

    /// Whether it is a wrapper whose control token stands for all the operations in it, with an effect or without.
    pub fn is_island(&self) -> bool {
        self.is_one_of(&["tf_executor.island", "tfl.control_node"])
    }

    fn is_one_of(&self, names: &[&str]) -> bool {
        self.vocabulary == Vocabulary::Other && names.contains(&self.name.as_str())
    }
}
