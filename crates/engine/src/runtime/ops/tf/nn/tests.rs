//! Small cases whose values can be followed by hand, and inputs that must be refused.

use crate::runtime::ops::tf::testing::{check_lines, check_no_panic};
use crate::testing::OpTest;
use tensorscope_core::model::Attr;
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_core::testing::{assert_close, tensor};

fn floats(shape: &[usize], values: &str) -> Tensor {
    tensor("f32", shape, values)
}

fn counting(shape: &[usize]) -> Tensor {
    Tensor::new(shape, (1..=shape.iter().product::<usize>()).map(|value| value as f32).collect()).unwrap()
}

fn op(name: &str, inputs: impl IntoIterator<Item = Tensor>) -> OpTest {
    inputs.into_iter().fold(OpTest::tf(name), OpTest::input)
}

fn windowed(name: &str, inputs: impl IntoIterator<Item = Tensor>, padding: &str) -> OpTest {
    op(name, inputs).attr("strides", Attr::ints([1; 4])).attr("padding", Attr::string(padding))
}

fn ranged(name: &str, input: Tensor, least: f32, greatest: f32) -> OpTest {
    op(name, [input, Tensor::scalar(least), Tensor::scalar(greatest)])
}

fn check(cases: impl IntoIterator<Item = (OpTest, Vec<Tensor>)>) {
    for (test, expected) in cases {
        let results = test.run().unwrap();
        assert!(results.len() >= expected.len());
        for (result, expected) in results.iter().zip(&expected) {
            assert_close(result, expected, 1e-5);
        }
    }
}

#[test]
fn windows_follow_the_data_format() {
    let channels_first = |test: OpTest| test.attr("data_format", Attr::string("NCHW"));
    let padded = windowed("Conv2D", [counting(&[1, 2, 1, 2]), counting(&[1, 1, 2, 1])], "EXPLICIT");
    let pooled = windowed("AvgPool", [counting(&[1, 2, 1, 3])], "SAME").attr("ksize", Attr::ints([1, 1, 1, 2]));
    let across = op("MaxPool", [counting(&[1, 1, 1, 4])]).attr("padding", Attr::string("VALID"));
    check([
        (
            channels_first(padded).attr("explicit_paddings", Attr::ints([0, 0, 0, 0, 0, 0, 1, 0])),
            vec![floats(&[1, 1, 1, 3], "[0, 7, 10]")],
        ),
        (channels_first(pooled), vec![floats(&[1, 2, 1, 3], "[1.5, 2.5, 3, 4.5, 5.5, 6]")]),
        (
            across.attr("ksize", Attr::ints([1, 1, 1, 2])).attr("strides", Attr::ints([1, 1, 1, 2])),
            vec![floats(&[1, 1, 1, 2], "[2, 4]")],
        ),
        (
            windowed("DepthwiseConv2dNative", [counting(&[1, 1, 3, 1]), counting(&[1, 2, 1, 2])], "VALID")
                .attr("dilations", Attr::ints([1, 1, 2, 1])),
            vec![floats(&[1, 1, 1, 2], "[10, 14]")],
        ),
        (
            windowed("Dilation2D", [counting(&[1, 1, 2, 1]), floats(&[1, 2, 1], "[0, 9]")], "SAME"),
            vec![floats(&[1, 1, 2, 1], "[11, 2]")],
        ),
    ]);
}

#[test]
fn gradients_keep_groups_apart() {
    let sizes = |sizes: [i32; 4]| Tensor::vector(sizes.to_vec());
    check([
        (
            windowed(
                "Conv2DBackpropInput",
                [sizes([1, 1, 1, 4]), counting(&[1, 1, 2, 2]), counting(&[1, 1, 1, 2])],
                "VALID",
            ),
            vec![floats(&[1, 1, 1, 4], "[1, 3, 4, 8]")],
        ),
        (
            windowed(
                "Conv2DBackpropFilter",
                [counting(&[1, 1, 1, 4]), sizes([1, 1, 2, 2]), counting(&[1, 1, 1, 2])],
                "VALID",
            ),
            vec![floats(&[1, 1, 2, 2], "[1, 6, 2, 8]")],
        ),
    ]);
}

#[test]
fn fused_operators_apply_in_order() {
    let names = |names: &[&str]| Attr::List(names.iter().map(|name| Attr::string(name)).collect());
    let product = op("_FusedMatMul", [counting(&[1, 2]), counting(&[2, 2]), floats(&[2], "[-9, -1]")]);
    let parameters = ["[2]", "[1]", "[3]", "[4]"].map(|value| floats(&[1], value));
    let normalized = windowed(
        "_FusedConv2D",
        [counting(&[1, 1, 1, 2]), counting(&[1, 1, 2, 1])].into_iter().chain(parameters),
        "SAME",
    );
    check([
        (product.attr("fused_ops", names(&["BiasAdd", "Relu6"])), vec![floats(&[1, 2], "[0, 6]")]),
        (
            normalized.attr("fused_ops", names(&["FusedBatchNorm"])).attr("epsilon", Attr::Float(0.0)),
            vec![floats(&[1, 1, 1, 1], "[3]")],
        ),
    ]);
}

#[test]
fn training_normalizes_by_the_batch_and_reports_the_unbiased_variance() {
    let inputs = [
        floats(&[2, 1, 1, 1], "[1, 5]"),
        floats(&[1], "[3]"),
        floats(&[1], "[1]"),
        floats(&[0], "[]"),
        floats(&[0], "[]"),
    ];
    let test = op("FusedBatchNormV3", inputs).attr("epsilon", Attr::Float(0.0)).outputs(6);
    check([(test, vec![floats(&[2, 1, 1, 1], "[-2, 4]"), floats(&[1], "[3]"), floats(&[1], "[8]")])]);
}

#[test]
fn quantization_modes_place_their_levels() {
    let quantize = |mode: &str, dtype| {
        let test = ranged("QuantizeV2", floats(&[3], "[-1, 0, 9]"), -1.0, 4.1);
        test.attr("mode", Attr::string(mode)).attr("T", Attr::dtype(dtype)).outputs(3)
    };
    let bytes = |values: &str| tensor("u8", &[1, 2], values);
    let ranges = [-1.0f32, 254.0, 0.0, 255.0].map(Tensor::scalar);
    let product = op("QuantizedMatMul", [bytes("[3, 0]"), bytes("[5, 7]")].into_iter().chain(ranges));
    check([
        (quantize("MIN_COMBINED", DType::I8), vec![tensor("i8", &[3], "[-128, -78, 127]")]),
        (quantize("MIN_FIRST", DType::U8), vec![tensor("u8", &[3], "[0, 50, 255]")]),
        (quantize("SCALED", DType::I8), vec![tensor("i8", &[3], "[-31, 0, 127]"), floats(&[], "[-4.1322834]")]),
        (ranged("Dequantize", bytes("[0, 51]"), -1.0, 4.0), vec![floats(&[1, 2], "[-1, 0]")]),
        (
            ranged("FakeQuantWithMinMaxVars", floats(&[3], "[-1, 0.3, 99]"), -0.1, 63.65),
            vec![floats(&[3], "[0, 0.25, 63.75]")],
        ),
        (product.attr("transpose_b", Attr::Bool(true)).outputs(3), vec![tensor("i32", &[1, 1], "[3]")]),
    ]);
}

#[test]
fn losses_and_decoders_give_known_values() {
    let path = floats(&[4, 1, 2], "[1, 0, 1, 0, 0, 1, 1, 0]");
    let wav = b"RIFF\0\0\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\x40\x1f\0\0\0\0\0\0\x02\0\x10\0data\x02\0\0\0\0\xc0";
    let spectrogram = op("AudioSpectrogram", [floats(&[4, 1], "[1, 1, 1, 1]")]).attr("window_size", Attr::Int(4));
    check([
        (
            op("SparseSoftmaxCrossEntropyWithLogits", [floats(&[1, 2], "[0, 0]"), Tensor::vector(vec![1])]).outputs(2),
            vec![floats(&[1], "[0.6931472]"), floats(&[1, 2], "[0.5, -0.5]")],
        ),
        (
            op("CTCGreedyDecoder", [path, Tensor::vector(vec![4])]).attr("merge_repeated", Attr::Bool(true)).outputs(4),
            vec![tensor("i64", &[2, 2], "[0, 0, 0, 1]"), tensor("i64", &[2], "[0, 0]")],
        ),
        (
            op("DecodeWav", [Tensor::scalar_string(&wav[..])]).attr("desired_samples", Attr::Int(2)).outputs(2),
            vec![floats(&[2, 1], "[-0.5, 0]"), Tensor::scalar(8000)],
        ),
        (spectrogram.attr("stride", Attr::Int(1)), vec![floats(&[1, 1, 3], "[2, 1, 0]")]),
    ]);
}

#[test]
fn misfits_are_refused_with_their_cause() {
    let convolution =
        |filter: &[usize], padding| windowed("Conv2D", [counting(&[1, 2, 2, 3]), counting(filter)], padding);
    let cases = [
        (convolution(&[1, 1, 2, 1], "SAME"), "3 channels"),
        (convolution(&[4, 1, 3, 1], "VALID"), "does not fit in 2"),
        (convolution(&[1, 1, 3, 1], "SAME").attr("strides", Attr::ints([1, 0, 1, 1])), "must be positive"),
        (convolution(&[3, 1, 3, 1], "SAME").attr("dilations", Attr::ints([1, i64::MAX, 1, 1])), "too large"),
        (
            convolution(&[1, 1, 3, 1], "EXPLICIT")
                .attr("explicit_paddings", Attr::ints([0, 0, 1 << 40, 0, 0, 0, 0, 0])),
            "memory",
        ),
        (convolution(&[1, 1, 3, 1], "SAME").attr("data_format", Attr::string("NCHW_VECT_C")), "not supported"),
        (op("MatMul", [counting(&[2, 3]), counting(&[2, 3])]), "3 and 2"),
        (op("DecodeWav", [Tensor::scalar_string(&b"RIFF\0\0\0\0WAVEfmt \xff\0\0\0"[..])]).outputs(2), "cut short"),
    ];
    for (test, cause) in cases {
        let message = format!("{:#}", test.run().unwrap_err());
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn no_operands_cause_a_panic() {
    check_no_panic(super::FAMILIES);
}

#[test]
fn corners_follow_tensorflow() {
    check_lines(
        r#"
        MaxPoolWithArgmax ksize=[1,1,2,1] strides=[1,1,1,1] padding=SAME | f32 1x1x4x1 [1, "nan", 3, "-inf"] -> f32 1x1x4x1 [1, "nan", 3, "-inf"]; i64 1x1x4x1 [0, 1, 2, 3]
        QuantizeV2 mode=SCALED narrow_range=1 | f32 1 [-1]; f32 - [-3]; f32 - [-2] -> u8 1 [0]; f32 - [0]; f32 - [0]
        QuantizeV2 mode=SCALED axis=0 | f32 1 [2]; f32 1 [0]; f32 1 [2] -> u8 1 [255]; f32 - [0]; f32 - [2]
        "#,
    );
}

/// Two steps that each give the blank 0.6: no label has the best alignment, 0.36, but one label has 0.64 in all.
#[test]
fn a_beam_adds_up_the_alignments_of_a_path() {
    check_lines(
        r#"
        CTCBeamSearchDecoder beam_width=2 | f32 2x1x2 [0, 0.4054651, 0, 0.4054651]; i32 1 [2] -> i64 1x2 [0, 0]; i64 1 [0]; i64 2 [1, 1]; f32 1x1 [-0.4462871]
        CTCBeamSearchDecoder beam_width=1 | f32 2x1x2 [0, 0.4054651, 0, 0.4054651]; i32 1 [2] -> i64 0x2 []; i64 0 []; i64 2 [1, 0]; f32 1x1 [-1.0216512]
        "#,
    );
}

/// With no weights every gate is one half, and every candidate zero.
#[test]
fn recurrent_cells_keep_half_of_their_state() {
    check_lines(
        r#"
        GRUBlockCell | f32 1x1 [5]; f32 1x1 [4]; f32 2x2 [0, 0, 0, 0]; f32 2x1 [0, 0]; f32 2 [0, 0]; f32 1 [0] -> f32 1x1 [0.5]; f32 1x1 [0.5]; f32 1x1 [0]; f32 1x1 [2]
        BlockLSTMV2 | i64 - [2]; f32 3x1x1 [5, 6, 7]; f32 1x1 [4]; f32 1x1 [0]; f32 2x4 [0, 0, 0, 0, 0, 0, 0, 0]; f32 1 [0]; f32 1 [0]; f32 1 [0]; f32 4 [0, 0, 0, 0] -> f32 3x1x1 [0.5, 0.5, 0]; f32 3x1x1 [2, 1, 0]
        "#,
    );
}
