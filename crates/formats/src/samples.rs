//! The models built into the program. `make_samples.py` and `make_transformer_sample.py` in `scripts` write them.

pub struct Sample {
    /// How the command line asks for it.
    pub name: &'static str,
    pub file_name: &'static str,
    pub title: &'static str,
    pub description: &'static str,
    pub bytes: &'static [u8],
    /// The name of the sample from which this one was converted, to compare it with.
    pub source: Option<&'static str>,
    /// An encoded picture that suits the model's only input.
    pub picture: Option<&'static [u8]>,
}

const TRIANGLE: &[u8] = include_bytes!("../../../assets/samples/triangle.png");

pub const ALL: &[Sample] = &[
    Sample {
        name: "transformer",
        file_name: "transformer.tflite",
        title: "Transformer from PyTorch",
        description: "Three blocks of attention that find the median of twelve digits, among which 0 is padding.",
        bytes: include_bytes!("../../../assets/samples/transformer.tflite"),
        source: None,
        picture: None,
    },
    Sample {
        name: "transformer-int8",
        file_name: "transformer_int8.tflite",
        title: "Transformer in int8",
        description: "The transformer after static quantization, which cost it its accuracy. Compare them to see why.",
        bytes: include_bytes!("../../../assets/samples/transformer_int8.tflite"),
        source: Some("transformer"),
        picture: None,
    },
    Sample {
        name: "text",
        file_name: "text.pbtxt",
        title: "Text preprocessing",
        description: "A GraphDef that parses reviews, splits their text and looks the words up. It runs as it is.",
        bytes: include_bytes!("../../../assets/samples/text.pbtxt"),
        source: None,
        picture: None,
    },
    Sample {
        name: "loop",
        file_name: "loop.mlir",
        title: "A loop in MLIR",
        description: "Square roots by Newton's method, in tf_executor islands with Switch and Merge.",
        bytes: include_bytes!("../../../assets/samples/loop.mlir"),
        source: None,
        picture: None,
    },
    Sample {
        name: "shapes",
        file_name: "shapes.pb",
        title: "Image classifier",
        description: "A small convolutional network, trained to tell six drawn shapes apart, as a frozen GraphDef.",
        bytes: include_bytes!("../../../assets/samples/shapes.pb"),
        source: None,
        picture: Some(TRIANGLE),
    },
    Sample {
        name: "shapes-float",
        file_name: "shapes_float.tflite",
        title: "Classifier in TFLite",
        description: "The classifier after conversion, with its normalizations folded away and its labels attached.",
        bytes: include_bytes!("../../../assets/samples/shapes_float.tflite"),
        source: Some("shapes"),
        picture: Some(TRIANGLE),
    },
    Sample {
        name: "shapes-int8",
        file_name: "shapes_int8.tflite",
        title: "Quantized classifier",
        description: "The classifier in int8, with a scale for each channel of its filters.",
        bytes: include_bytes!("../../../assets/samples/shapes_int8.tflite"),
        source: Some("shapes"),
        picture: Some(TRIANGLE),
    },
    Sample {
        name: "shapes-onnx",
        file_name: "shapes.onnx",
        title: "Classifier in ONNX",
        description: "The classifier with its channels first, a batch of any size, and its layers grouped by module.",
        bytes: include_bytes!("../../../assets/samples/shapes.onnx"),
        source: Some("shapes"),
        picture: Some(TRIANGLE),
    },
    Sample {
        name: "shapes-faulty",
        file_name: "shapes_faulty.tflite",
        title: "A faulty conversion",
        description: "The classifier with one operation converted wrongly. Compare it with its source to find which.",
        bytes: include_bytes!("../../../assets/samples/shapes_faulty.tflite"),
        source: Some("shapes"),
        picture: Some(TRIANGLE),
    },
];

pub fn find(name: &str) -> Option<&'static Sample> {
    ALL.iter().find(|sample| sample.name == name)
}
