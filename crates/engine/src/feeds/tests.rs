//! Feeds as people type them and save them.

use std::io::Cursor;
use std::sync::Arc;

use image::{ImageFormat, Rgb, RgbImage};

use super::*;
use tensorscope_core::protobuf::example;
use tensorscope_core::tensor::{DType, Quantization, Shape, export};

/// A negative size is open.
fn ty(dtype: DType, sizes: &[i64]) -> ValueType {
    ValueType::tensor(dtype, Shape::from_signed(sizes.iter().copied()))
}

fn quantized(sizes: &[i64]) -> ValueType {
    ValueType { quantization: Some(Arc::new(Quantization::per_tensor(0.5, -3))), ..ty(DType::I8, sizes) }
}

fn outcome(result: Result<Tensor>) -> String {
    result.map_or_else(|error| format!("{error:#}"), |tensor| format!("{tensor:?}"))
}

#[test]
fn typed_feeds_take_the_type_of_their_value() {
    use DType::*;
    let cases = [
        ("[[1, 2], [3, 4]]", ty(F32, &[-1, 2]), "f32[2, 2] [1.0,2.0,3.0,4.0]"),
        ("1 2 3 4", ty(I32, &[2, 2]), "i32[2, 2] [1,2,3,4]"),
        ("[1, 2]", ty(I64, &[-1, -1]), "i64[1, 2] [1,2]"),
        ("0.5", ty(F16, &[-1, 2]), "f16[1, 2] [0.5,0.5]"),
        ("[]", ty(F32, &[-1]), "f32[0] []"),
        ("[1, 0]", ty(Bool, &[2]), "bool[2] [true,false]"),
        ("[1.5, nan]", ValueType::default(), "f64[2] [1.5,\"nan\"]"),
        (" hello, world", ty(String, &[-1]), "string[1] [\" hello, world\"]"),
        ("", ty(String, &[]), "string[] [\"\"]"),
        ("['zeros', b'\\xff']", ty(String, &[2]), "string[2] [\"zeros\",{\"base64\":\"/w==\"}]"),
        ("[1, 2]", quantized(&[2]), "i8[2] [1,2]"),
        ("[1.0, 2e9]", quantized(&[2]), "i8[2] [-1,127]"),
        ("zeros", quantized(&[1]), "i8[1] [-3]"),
        ("ones:dynamic=2", ty(U8, &[-1, 1]), "u8[2, 1] [1,1]"),
        ("zeros:dtype=i32,shape=1x2", ValueType::default(), "i32[1, 2] [0,0]"),
        ("random:3,range=7..7", ty(I32, &[2]), "i32[2] [7,7]"),
        ("[300]", ty(U8, &[1]), "value 0 is 300, which is not a valid u8"),
        ("[1.5]", ty(I32, &[1]), "value 0 is 1.5, which is not a valid i32"),
        ("1e6", ty(F16, &[]), "expected f16[], got f64[], whose value 1000000.0 does not fit f16"),
        ("[[1], [2, 3]]", ty(F32, &[2, 2]), "the lists along axis 1 hold 1 and 2 items"),
        ("zeros:colour=red", ty(F32, &[]), "the option \"colour\" is unknown here, or given twice"),
        ("zeros:shape=2,3", ty(F32, &[]), "\"3\" is not key=value; write a shape as shape=2x3"),
        ("random", ValueType::default(), "the element type is unknown; add it, as in zeros:dtype=f32"),
    ];
    for (spec, ty, expected) in cases {
        assert_eq!(outcome(parse(spec, &ty)), expected, "{spec}");
    }
    assert!(outcome(parse("ones:shape=99999x99999x99999", &ty(F32, &[]))).contains("memory limit"));
}

#[test]
fn random_values_follow_the_seed_and_suit_the_type() {
    let ranges = [
        (ty(DType::F32, &[4000]), -1.0, 1.0),
        (ty(DType::I64, &[4000]), 0.0, 9.0),
        (quantized(&[4000]), -128.0, 127.0),
    ];
    for (ty, least, greatest) in ranges {
        let tensor = random(&ty, 1).unwrap();
        assert_eq!(tensor, parse("random:1", &ty).unwrap());
        assert_ne!(tensor, random(&ty, 2).unwrap());
        let values = tensor.values::<f64>().unwrap();
        let ends = [f64::min, f64::max].map(|pick| values.iter().copied().reduce(pick).unwrap());
        assert!(
            (0.0..0.01).contains(&(ends[0] - least)) && (0.0..0.01).contains(&(greatest - ends[1])),
            "{ty} {ends:?}"
        );
    }
    for &dtype in DType::ALL {
        assert_eq!(
            random(&ty(dtype, &[2]), 0).ok().map(|tensor| tensor.dtype()),
            (!dtype.is_handle()).then_some(dtype)
        );
    }
}

#[test]
fn an_example_typed_as_text_is_serialized() {
    let text = "# A review.\nfeatures { feature { key: 'stars' value { int64_list { value: [4, 5] } } } }";
    for spec in [text.to_owned(), format!("[{text:?}]")] {
        let tensor = parse(&spec, &ty(DType::String, &[-1])).unwrap();
        let features = example::decode(tensor.strings().unwrap()[0].clone()).unwrap();
        assert_eq!(features, [("stars".into(), Tensor::vector(vec![4i64, 5]))]);
    }
    assert!(parse("features { misspelt {} }", &ty(DType::String, &[])).is_err());
}

#[test]
fn files_are_read_by_their_content() {
    let folder = tempfile::tempdir().unwrap();
    let utf16: Vec<u8> = "\u{feff}{\"x\": [1, 2]}\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, bytes) in [("a.json", &utf16[..]), ("a.bin", &[1, 0, 2, 0]), ("a.txt", b"1 2\n")] {
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    for name in ["a.npy", "a.npz", "b.json"] {
        export::save(&folder.path().join(name), &[("x", &Tensor::vector(vec![1i64, 2]))]).unwrap();
    }
    for name in ["a.json", "a.bin", "a.txt", "a.npy", "a.npz", "b.json"] {
        let spec = format!("@{}", folder.path().join(name).display());
        assert_eq!(outcome(parse(&spec, &ty(DType::I16, &[1, 2]))), "i16[1, 2] [1,2]", "{name}");
    }
    for name in ["a.json", "a.npz", "b.json"] {
        assert_eq!(read_file(&folder.path().join(name)).unwrap(), [("x".to_owned(), Tensor::vector(vec![1i64, 2]))]);
    }
    let table = folder.path().join("a.csv");
    assert_eq!(outcome(fit(Tensor::vector(Vec::<i64>::new()), &ty(DType::String, &[-1]))), "string[0] []");
    let tables = [
        ("1,2\r\n,\r\n3,4\r\n", "i16[2, 1, 2] [1,2,3,4]"),
        ("1,2,3\n4\n", "axis 1 mixes lists and values"),
        ("1,2\n\n3,x\n", "line 3, column 3: \"x\" is not a number; a string needs quotes"),
    ];
    for (text, expected) in tables {
        std::fs::write(&table, text).unwrap();
        let got = outcome(parse(&format!("@{}", table.display()), &ty(DType::I16, &[2, 1, 2])));
        assert!(got.ends_with(expected), "{got}");
    }
    let unnamed = format!("{:#}", read_file(&folder.path().join("a.npy")).unwrap_err());
    assert!(unnamed.ends_with("a.npy: this file holds one tensor with no name; give it as NAME=@FILE"), "{unnamed}");
}

#[test]
fn a_picture_is_resized_normalized_and_laid_out() {
    use DType::*;
    let folder = tempfile::tempdir().unwrap();
    let (path, mut png) = (folder.path().join("picture.png"), Cursor::new(Vec::new()));
    let colours = [[0, 0, 0], [255, 0, 51], [0, 255, 0], [0, 0, 0]];
    RgbImage::from_fn(4, 1, |x, _| Rgb(colours[x as usize])).write_to(&mut png, ImageFormat::Png).unwrap();
    std::fs::write(&path, png.get_ref()).unwrap();
    let cases = [
        ("resize=crop", ty(F32, &[1, 1, 2, 3]), "f32[1, 1, 2, 3] [1.0,0.0,0.2,0.0,1.0,0.0]"),
        ("resize=crop,range=-1..1,order=bgr", ty(F32, &[1, 2, 3]), "f32[1, 2, 3] [-0.6,-1.0,1.0,-1.0,1.0,-1.0]"),
        ("resize=crop", ty(U8, &[-1, 3, 1, 2]), "u8[1, 3, 1, 2] [255,0,0,255,51,0]"),
        ("resize=crop", quantized(&[1, 1, 2, 3]), "i8[1, 1, 2, 3] [127,-128,-77,-128,127,-128]"),
        ("resize=crop,range=0..1", quantized(&[1, 1, 2, 3]), "i8[1, 1, 2, 3] [-1,-3,-3,-3,-1,-3]"),
        ("resize=crop,size=1x2,range=caffe", ty(I32, &[-1, -1, 3]), "i32[1, 2, 3] [-53,-117,131,-104,138,-124]"),
        ("order=rgb", ty(U8, &[-1, -1]), "u8[1, 4] [0,58,182,0]"),
        ("order=rgb", ty(F32, &[7]), "f32[7] is not the shape of a picture"),
    ];
    for (options, ty, expected) in cases {
        let got = outcome(parse(&format!("@{}:{options}", path.display()), &ty));
        assert!(got.ends_with(expected), "{options} {ty}: {got}");
    }
    let encoded = parse(&format!("@{}", path.display()), &ty(String, &[])).unwrap();
    assert_eq!(encoded, Tensor::scalar_string(png.into_inner()));
}
