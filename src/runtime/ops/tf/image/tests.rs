//! Small cases whose values can be followed by hand.

use std::io::Cursor;

use crate::model::Attr;
use crate::tensor::Tensor;
use crate::testing::{OpTest, assert_close, tensor};

#[test]
fn image_operators_give_known_values() {
    let floats = |shape: &[usize], values: &str| tensor("f32", shape, values);
    let (row, size) = (floats(&[1, 1, 2, 1], "[2, 6]"), |width: i32| Tensor::vector(vec![1, width]));
    let mut png = Cursor::new(Vec::new());
    image::GrayImage::from_pixel(1, 1, image::Luma([7])).write_to(&mut png, image::ImageFormat::Png).unwrap();
    let (window, unit) = (Attr::ints([1, 1, 2, 1]), Attr::ints([1; 4]));
    let cases = [
        ("RGBToHSV", vec![floats(&[3], "[0.25, 0.25, 0.5]")], vec![], floats(&[3], "[0.6666667, 0.5, 0.5]")),
        (
            "AdjustHue",
            vec![floats(&[1, 1, 3], "[1, 0, 0]"), Tensor::scalar(-0.5f32)],
            vec![],
            floats(&[1, 1, 3], "[0, 1, 1]"),
        ),
        ("AdjustContrastv2", vec![row.clone(), Tensor::scalar(2f32)], vec![], floats(&[1, 1, 2, 1], "[0, 8]")),
        (
            "CropAndResize",
            vec![row.clone(), floats(&[1, 4], "[0, 0.5, 1, 1.5]"), Tensor::vector(vec![0]), size(3)],
            vec![("extrapolation_value", Attr::Float(-1.0))],
            floats(&[1, 1, 3, 1], "[4, 6, -1]"),
        ),
        (
            "ImageProjectiveTransformV2",
            vec![row.clone(), floats(&[1, 8], "[1, 0, 0.5, 0, 1, 0, 0, 0]"), size(2)],
            vec![("interpolation", Attr::string("BILINEAR"))],
            floats(&[1, 1, 2, 1], "[4, 3]"),
        ),
        (
            "ScaleAndTranslate",
            vec![row.clone(), size(1), floats(&[2], "[1, 0.5]"), floats(&[2], "[0, 0]")],
            vec![],
            floats(&[1, 1, 1, 1], "[4]"),
        ),
        (
            "ExtractImagePatches",
            vec![row],
            vec![("ksizes", window), ("strides", unit), ("padding", Attr::string("SAME"))],
            floats(&[1, 1, 2, 2], "[2, 6, 6, 0]"),
        ),
        (
            "NonMaxSuppression",
            vec![
                floats(&[3, 4], "[0, 0, 1, 1, 0, 0, 1, 0.9, 2, 2, 3, 3]"),
                floats(&[3], "[1, 3, 2]"),
                Tensor::scalar(9),
            ],
            vec![],
            tensor("i32", &[2], "[1, 2]"),
        ),
        (
            "DecodePng",
            vec![Tensor::scalar_string(png.into_inner())],
            vec![("channels", Attr::Int(4))],
            tensor("u8", &[1, 1, 4], "[7, 7, 7, 255]"),
        ),
    ];
    for (name, inputs, attrs, expected) in cases {
        let test = attrs.into_iter().fold(OpTest::tf(name), |test, (key, attr)| test.attr(key, attr));
        assert_close(&inputs.into_iter().fold(test, OpTest::input).run().unwrap()[0], &expected, 1e-5);
    }
}
