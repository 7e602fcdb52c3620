//! Small cases whose values can be followed by hand.

use std::io::Cursor;

use libjpeg_turbo_rs::{PixelFormat, Subsampling};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::runtime::ops::tf::testing::{check_lines, check_no_panic};
use crate::testing::OpTest;
use tensorscope_core::model::Attr;
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_core::testing::{assert_close, tensor};

#[test]
fn image_operators_give_known_values() {
    let floats = |shape: &[usize], values: &str| tensor("f32", shape, values);
    let row = floats(&[1, 1, 2, 1], "[2, 6]");
    let size = |width: i32| Tensor::vector(vec![1, width]);
    let window = Attr::ints([1, 1, 2, 1]);
    let unit = Attr::ints([1; 4]);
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
    ];
    for (name, inputs, attrs, expected) in cases {
        let test = attrs.into_iter().fold(OpTest::tf(name), |test, (key, attr)| test.attr(key, attr));
        assert_close(&inputs.into_iter().fold(test, OpTest::input).run().unwrap()[0], &expected, 1e-5);
    }
}

#[test]
fn no_operands_cause_a_panic() {
    check_no_panic(super::FAMILIES);
}

#[test]
fn sampling_a_pixel_in_place_keeps_it() {
    check_lines(
        r#"
        ResizeBilinear | f32 1x1x2x1 ["inf", 1]; i32 2 [1, 2] -> f32 1x1x2x1 ["inf", 1]
        ImageProjectiveTransformV2 interpolation=NEAREST | i32 1x1x1x1 [16777217]; f32 1x8 [1, 0, 0, 0, 1, 0, 0, 0]; i32 2 [1, 1] -> i32 1x1x1x1 [16777217]
        "#,
    );
}

fn encoded(picture: impl Into<image::DynamicImage>, format: image::ImageFormat) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    picture.into().write_to(&mut file, format).unwrap();
    file.into_inner()
}

#[test]
fn picture_files_are_decoded_by_their_content() {
    let png = encoded(image::GrayAlphaImage::from_pixel(1, 1, image::LumaA([7, 9])), image::ImageFormat::Png);
    // A flat picture survives compression.
    let jpeg = libjpeg_turbo_rs::compress(&[128, 128], 2, 1, PixelFormat::Grayscale, 90, Subsampling::S444).unwrap();
    // One column of two rows, from the bottom up, blue first, and padded.
    let bmp =
        b"BM\0\0\0\0\0\0\0\0\x22\0\0\0\0\0\0\0\x01\0\0\0\x02\0\0\0\x01\0\x18\0\0\0\0\0\x01\x02\x03\0\x04\x05\x06\0";
    let op = |name, file: &[u8]| OpTest::tf(name).input(Tensor::scalar_string(file.to_vec()));
    let channels = |test: OpTest, count| test.attr("channels", Attr::Int(count));
    let wide = |test: OpTest| test.attr("dtype", Attr::dtype(DType::U16));
    let decoded = [
        (channels(op("DecodePng", &png), 4), tensor("u8", &[1, 1, 4], "[7, 7, 7, 9]")),
        (wide(op("DecodeImage", &png)), tensor("u16", &[1, 1, 2], "[1799, 2313]")),
        (op("DecodeGif", &png), tensor("u8", &[1, 1, 1, 3], "[7, 7, 7]")),
        (op("DecodeJpeg", &jpeg), tensor("u8", &[1, 2, 1], "[128, 128]")),
        (wide(op("DecodeImage", &jpeg)), tensor("u16", &[1, 2, 1], "[32768, 32768]")),
        (
            channels(op("DecodeAndCropJpeg", &jpeg), 3).input(Tensor::vector(vec![0, 1, 1, 1])),
            tensor("u8", &[1, 1, 3], "[128, 128, 128]"),
        ),
        (op("ExtractJpegShape", &jpeg), tensor("i32", &[3], "[1, 2, 1]")),
        (channels(op("DecodeBmp", bmp), 4), tensor("u8", &[2, 1, 4], "[6, 5, 4, 255, 3, 2, 1, 255]")),
    ];
    for (test, expected) in decoded {
        assert_eq!(test.run().unwrap(), [expected]);
    }
    let refused = [
        (op("DecodeJpeg", &jpeg[..jpeg.len() - 3]), "the JPEG file cannot be decoded"),
        (op("DecodeJpeg", &jpeg).attr("ratio", Attr::Int(3)), "the ratio is 3"),
        (op("DecodeJpeg", &jpeg).attr("dct_method", Attr::string("FLOAT")), "is unknown"),
        (op("DecodeAndCropJpeg", &jpeg).input(Tensor::vector(vec![0, 1, 1, 2])), "cannot be decoded"),
        (op("DecodeJpeg", bmp), "does not take a BMP file"),
        (op("DecodeBmp", &bmp[..40]), "cut short"),
        (channels(op("DecodeBmp", bmp), 1), "turning a colour picture grey"),
        (op("DecodeGif", b"GIF89a"), "only PNG, JPEG and BMP"),
    ];
    for (test, cause) in refused {
        let message = format!("{:#}", test.run().unwrap_err());
        assert!(message.contains(cause), "{message}");
    }
}

/// Three rows of six pixels of a gradient, with colour subsampled both ways.
const GRADIENT_JPEG: &str = "\
    /9j/4AAQSkZJRgABAQEBLAEsAAD/2wBDAA0JCgsKCA0LCgsODg0PEyAVExISEyccHhcgLikxMC4pLSwzOko+MzZGNywtQFdBRkxOUlNS\
    Mj5aYVpQYEpRUk//2wBDAQ4ODhMREyYVFSZPNS01T09PT09PT09PT09PT09PT09PT09PT09PT09PT09PT09PT09PT09PT09PT09PT09P\
    T0//wAARCAADAAYDASIAAhEBAxEB/8QAFQABAQAAAAAAAAAAAAAAAAAAAAT/xAAbEAABBAMAAAAAAAAAAAAAAAAAAQMEBREx0f/EABUB\
    AQEAAAAAAAAAAAAAAAAAAAAG/8QAHxEAAQMDBQAAAAAAAAAAAAAAAQACAwQFERQiMVGR/9oADAMBAAIRAxEAPwCSktZ6spmU5rgADKaE\
    5JYPAqO3wx6Zm0cdL//Z";

#[test]
fn each_jpeg_option_gives_tensorflows_pixels() {
    let file = BASE64_STANDARD.decode(GRADIENT_JPEG).unwrap();
    let op = |name| OpTest::tf(name).input(Tensor::scalar_string(file.clone()));
    let with = |key, attr| op("DecodeJpeg").attr(key, attr);
    let cropped = |window: [i32; 4]| op("DecodeAndCropJpeg").input(Tensor::vector(window.to_vec()));
    let cases = [
        (op("DecodeJpeg"), [3, 6, 3], [19, 231, 22, 66, 245, 40], 5852),
        (op("DecodeImage"), [3, 6, 3], [19, 231, 22, 66, 245, 40], 5852),
        (with("dct_method", Attr::string("INTEGER_ACCURATE")), [3, 6, 3], [22, 231, 25, 68, 245, 43], 5929),
        (with("fancy_upscaling", Attr::Bool(false)), [3, 6, 3], [19, 231, 22, 43, 255, 46], 5952),
        (with("ratio", Attr::Int(2)), [2, 3, 3], [4, 216, 7, 126, 208, 22], 1873),
        (with("channels", Attr::Int(1)), [3, 6, 1], [144, 168, 175, 203, 199, 228], 2392),
        (cropped([1, 3, 2, 2]), [2, 2, 3], [152, 166, 45, 183, 146, 32], 1337),
    ];
    for (test, shape, first, sum) in cases {
        let pixels = test.run().unwrap().remove(0);
        let samples = pixels.values::<i32>().unwrap();
        assert_eq!((pixels.shape(), &samples[..6], samples.iter().sum()), (&shape[..], &first[..], sum));
    }
    assert!(format!("{:#}", cropped([0, 1, 1, 3]).run().unwrap_err()).contains("only 3 wide"));
}

#[test]
fn a_damaged_jpeg_file_causes_no_panic() {
    let sound = BASE64_STANDARD.decode(GRADIENT_JPEG).unwrap();
    let mut random = fastrand::Rng::with_seed(0);
    let mut refused = 0;
    for _ in 0..2000 {
        let mut file = sound.clone();
        for _ in 0..random.usize(1..4) {
            file[random.usize(3..sound.len())] = random.u8(..);
        }
        let test = OpTest::tf("DecodeJpeg").input(Tensor::scalar_string(file));
        refused += usize::from(test.attr("ratio", Attr::Int(1 << random.u8(0..4))).run().is_err());
    }
    assert!((1..2000).contains(&refused));
}
