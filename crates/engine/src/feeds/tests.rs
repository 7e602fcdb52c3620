//! Feeds as people type them and save them.

use std::io::Cursor;
use std::sync::Arc;

use image::{ImageBuffer, ImageFormat, Luma, Rgb, RgbImage};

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
        ("16777216", ty(F32, &[]), "f32[] [16777216.0]"),
        ("16777217.0", ty(F32, &[]), "f32[] [16777216.0]"),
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
    assert_eq!(outcome(fit(Tensor::vector(Vec::<i64>::new()), &ty(DType::String, &[-1]))), "string[0] []");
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
        ("order=rgb", ty(U8, &[-1, -1]), "u8[1, 4] [0,82,150,0]"),
        ("order=rgb", ty(F32, &[7]), "f32[7] is not the shape of a picture"),
    ];
    for (options, ty, expected) in cases {
        let got = outcome(parse(&format!("@{}:{options}", path.display()), &ty));
        assert!(got.ends_with(expected), "{options} {ty}: {got}");
    }
    let encoded = parse(&format!("@{}", path.display()), &ty(String, &[])).unwrap();
    assert_eq!(encoded, Tensor::scalar_string(png.into_inner()));
}

fn from_saved(name: &str, content: &[u8], options: &str, ty: &ValueType) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, content).unwrap();
    outcome(parse(&format!("@{}{options}", path.display()), ty))
}

#[test]
fn a_table_is_read_however_it_was_saved() {
    let tables: [&[u8]; 14] = [
        b"1.5,2\n3,4",
        b"1.5,2\r\n,\r\n3,4\r\n",
        b"# made by NumPy\r1.5 2\r3   4\r",
        b"a,b\n1.5,2\n3,4\n",
        b"\xef\xbb\xbf\"x, in m\",\"y\"\n\"1.5\",\"2\"\n\"3\",\"4\"\n",
        b"sep=;\nGr\xf6\xdfe;b\n1,5;2\n3;4\n",
        b"Results of 2026,,\n,,\nx1,x2,\n1.5,2,\n3,4,\n",
        b"1.5\t2\n3\t4\n",
        b"1.5, 2\n 3 ,4\n\n# the end\n",
        b"\"1,5\",2\n3,4\n",
        b"0,1\n1.5,2.0\n3.0,4.0\n",
        b",0,1\n0,1.5,2.0\n1,3.0,4.0\n",
        b"\"\",\"V1\",\"V2\"\n\"1\",1.5,2\n\"2\",3,4\n",
        b"value\n1.5\n2\n3\n4\n",
    ];
    for table in tables {
        let got = from_saved("a.csv", table, "", &ty(DType::F32, &[2, 2]));
        assert_eq!(got, "f32[2, 2] [1.5,2.0,3.0,4.0]", "{}", table.escape_ascii());
    }
}

#[test]
fn an_ambiguous_table_is_refused_with_its_cause() {
    let cases = [
        ("0,1\n5,6\n", "", -1, "line 1 counts from 0, as the header that pandas writes does"),
        ("0,1\n5,6\n", ":header=yes", -1, "f32[1, 2] [5.0,6.0]"),
        ("0,1\n5,6\n", ":header=no", -1, "f32[2, 2] [0.0,1.0,5.0,6.0]"),
        ("0,1\n5,6\n", "", 2, "f32[2, 2] [0.0,1.0,5.0,6.0]"),
        ("0,1\n5.0,6.0\n", "", 2, "line 1 counts from 0"),
        ("1,2\n\n# note\n3,x\n", "", 2, "line 4, column 2: \"x\" is not a number"),
        ("x,2\n3,4\n", "", -1, "line 1, column 1: \"x\" is not a number"),
        ("1,2,3\n4\n", "", 2, "line 2 has 1 values, and the first has 3"),
        ("1,\n3,4\n", "", 2, "line 1, column 2: the cell is empty"),
        ("a\n1\n\"\"\n2\n", "", -1, "line 3, column 1: the cell is empty"),
        ("1,234;2\n3;4\n", "", 2, "may or may not set thousands apart"),
        ("1,5;2\n3;4.000\n", "", 2, "may or may not set thousands apart"),
    ];
    for (table, options, rows, expected) in cases {
        let got = from_saved("a.csv", table.as_bytes(), options, &ty(DType::F32, &[rows, 2]));
        assert!(got.contains(expected), "{table:?}: {got}");
    }
}

#[test]
fn a_whole_number_is_never_rounded() {
    let cases =
        [(DType::F32, (1 << 24) + 1), (DType::F64, (1 << 53) + 1), (DType::F16, 2049), (DType::C64, -123_456_789)];
    for (dtype, value) in cases {
        let got = outcome(fit(Tensor::vector(vec![1i64, value]), &ty(dtype, &[2])));
        assert!(got.contains(&format!("whose value {value} does not fit {dtype}")), "{got}");
    }
    assert!(outcome(parse("[16777217]", &ty(DType::F32, &[1]))).ends_with("give it as a float to have it rounded"));
}

#[test]
fn a_generated_feed_takes_no_more_than_its_size() {
    use tensorscope_core::tensor::alloc::with_allowance;
    for spec in ["random", "zeros", "ones"] {
        assert!(with_allowance(1 << 17, || parse(spec, &ty(DType::U8, &[100_000]))).is_ok(), "{spec}");
        let refusal = outcome(with_allowance(1 << 17, || parse(spec, &ty(DType::F32, &[100_000]))));
        assert!(refusal.contains("memory limit"), "{refusal}");
    }
}

#[test]
fn a_picture_keeps_its_16_bits() {
    let mut png = Cursor::new(Vec::new());
    let depths = ImageBuffer::<Luma<u16>, _>::from_raw(4, 1, vec![100, 300, 1000, 4095]).unwrap();
    depths.write_to(&mut png, ImageFormat::Png).unwrap();
    let cases = [
        ("", DType::U16, "u16[1, 4] [100,300,1000,4095]"),
        ("", DType::I32, "i32[1, 4] [100,300,1000,4095]"),
        (":range=0..65535", DType::F32, "f32[1, 4] [100.0,300.0,1000.0,4095.0]"),
        ("", DType::F32, "f32[1, 4] [0.0015259022,0.0045777066,0.015259022,0.062485695]"),
        ("", DType::U8, "u8[1, 4] [0,1,4,16]"),
    ];
    for (options, dtype, expected) in cases {
        assert_eq!(from_saved("a.png", png.get_ref(), options, &ty(dtype, &[1, 4])), expected);
    }
}

#[test]
fn colour_becomes_grey_as_in_pillow() {
    let mut png = Cursor::new(Vec::new());
    let colours = vec![255, 0, 0, 0, 255, 0, 0, 0, 255, 255, 255, 255];
    RgbImage::from_raw(4, 1, colours).unwrap().write_to(&mut png, ImageFormat::Png).unwrap();
    assert_eq!(from_saved("a.png", png.get_ref(), "", &ty(DType::U8, &[1, 4])), "u8[1, 4] [76,150,29,255]");
}
