//! String and parsing operators on their corner cases. The expected values are TensorFlow's.

use std::sync::Arc;

use bytes::Bytes;

use crate::runtime::ops::tf::testing::check_no_panic;
use crate::testing::OpTest;
use tensorscope_core::model::Attr;
use tensorscope_core::protobuf::messages::SequenceExample;
use tensorscope_core::protobuf::{example, schema, text};
use tensorscope_core::tensor::{DType, Shape, Tensor, ValueType, json};
use tensorscope_core::testing::tensor;

fn strings(items: &[&[u8]]) -> Tensor {
    Tensor::from_strings(&[items.len()], items.iter().map(|item| Bytes::copy_from_slice(item)).collect()).unwrap()
}

fn words(list: &str) -> Tensor {
    strings(&list.split('|').map(str::as_bytes).collect::<Vec<_>>())
}

fn word(text: &str) -> Tensor {
    Tensor::scalar_string(text.to_owned())
}

/// Attributes are written as JSON.
fn op(name: &str, attrs: &str, inputs: &[Tensor]) -> OpTest {
    fn attr(value: &serde_json::Value) -> Attr {
        match value {
            serde_json::Value::String(text) => Attr::string(text),
            serde_json::Value::Bool(flag) => Attr::Bool(*flag),
            serde_json::Value::Array(items) => Attr::List(items.iter().map(attr).collect()),
            number => Attr::Int(number.as_i64().unwrap()),
        }
    }
    let attrs: serde_json::Map<_, _> = serde_json::from_str(&format!("{{{attrs}}}")).unwrap();
    let test = attrs.iter().fold(OpTest::tf(name), |test, (key, value)| test.attr(key, attr(value)));
    inputs.iter().cloned().fold(test, OpTest::input)
}

fn typed(test: OpTest, dtypes: &str) -> OpTest {
    dtypes
        .split(' ')
        .fold(test, |test, dtype| test.output(ValueType::tensor(DType::from_name(dtype).unwrap(), Shape::UNRANKED)))
}

/// Each output's flat values, or the error's last cause.
#[track_caller]
fn check(test: OpTest, expected: &str) {
    match test.run() {
        Ok(outputs) => assert_eq!(outputs.iter().map(json::values_to_string).collect::<Vec<_>>().join(" "), expected),
        Err(error) => assert_eq!(error.root_cause().to_string(), expected),
    }
}

#[test]
fn strings_are_cut_and_joined() {
    let grid = words("a|b|c|d").reshaped(&[2, 2]).unwrap();
    let substr = |start: i32, length: i32, unit| {
        op("Substr", unit, &[word("éab"), Tensor::scalar(start), Tensor::scalar(length)])
    };
    let ngrams = r#""separator": "-", "left_pad": "<", "right_pad": ">", "preserve_short_sequences": true"#;
    let rows = [words("a|b|c"), Tensor::vector(vec![0, 1, 1, 3])];
    let cases = [
        (op("StringJoin", r#""separator": "-""#, &[words("a|"), word("x")]), r#"["a-x","-x"]"#),
        (op("ReduceJoin", "", &[grid, Tensor::vector(vec![0, -1])]), r#"["acbd"]"#),
        (
            op(
                "UnsortedSegmentJoin",
                r#""separator": "-""#,
                &[words("|a||b"), Tensor::vector(vec![0; 4]), Tensor::scalar(2)],
            ),
            r#"["a--b",""]"#,
        ),
        (op("StringSplit", "", &[words("|a,;b"), word(",;")]).outputs(3), r#"[1,0,1,1] ["a","b"] [2,2]"#),
        (op("StringSplitV2", "", &[words("|a::"), word("::")]).outputs(3), r#"[0,0,1,0,1,1] ["","a",""] [2,2]"#),
        (
            op("StringSplitV2", r#""maxsplit": 1"#, &[words("| a  b c "), word("")]).outputs(3),
            r#"[1,0,1,1] ["a","b c "] [2,2]"#,
        ),
        (op("StringStrip", "", &[word("\x0b a b\n")]), r#"["a b"]"#),
        (op("StringUpper", r#""encoding": "utf-8""#, &[word("ßé")]), r#"["SSÉ"]"#),
        (op("StringLower", "", &[word("ÉA")]), r#"["Éa"]"#),
        (op("StringLength", r#""unit": "UTF8_CHAR""#, &[strings(&[b"\xe2\x82a", b"\x80"])]), "[2,0]"),
        (substr(2, -1, ""), r#"["ab"]"#),
        (substr(-3, 2, r#""unit": "UTF8_CHAR""#), r#"["éa"]"#),
        (substr(-2, -1, r#""unit": "UTF8_CHAR""#), r#"the position -2 lies outside "éab""#),
        (substr(5, 1, ""), r#"the position 5 lies outside "éab""#),
        (
            op("StringNGrams", &format!(r#"{ngrams}, "ngram_widths": [2], "pad_width": -1"#), &rows).outputs(2),
            r#"["<-a","a->","<->","<-b","b-c","c->"] [0,2,3,6]"#,
        ),
        (
            op("StringNGrams", &format!(r#"{ngrams}, "ngram_widths": [5], "pad_width": 1"#), &rows).outputs(2),
            r#"["<-a->","<-b-c->"] [0,1,1,2]"#,
        ),
    ];
    for (test, expected) in cases {
        check(test, expected);
    }
}

#[test]
fn patterns_mean_what_they_do_in_re2() {
    let cases = [
        ("x*", "-", "aéx", "-a-é-"),
        (r"\b", "|", "é ab", "é |ab|"),
        (r"\w+\s", "_", "é1 a\x0b", "é_a\x0b"),
        (r"\Qa.\E|a{,2}|\<", "x", "a. a{,2} <", "x x x"),
        ("[[:alpha:]&&b]", "x", "a&1", "xx1"),
        (r"[]a][\d-z][a-c-e]", "x", "]-e ]-d", "x ]-d"),
        (r"(?<n>\101)\p{^L}", r"$0\1\\", "A1", r"$0A\"),
        ("a", r"\2", "a", "a"),
    ];
    for (pattern, rewrite, input, expected) in cases {
        let outputs = op("RegexReplace", "", &[word(input), word(pattern), word(rewrite)]).run().unwrap();
        assert_eq!(outputs, [word(expected)], "{pattern}");
    }
    check(op("StaticRegexFullMatch", r#""pattern": "a|ab""#, &[words("ab|abc|")]), "[true,false,false]");
    check(op("RegexFullMatch", "", &[word(""), word("a**")]), "a repetition is repeated");
    check(op("RegexFullMatch", "", &[word(""), word("a)(b")]), "a ) closes no group");
}

#[test]
fn hashes_are_tensorflows_at_every_length() {
    let bytes: Vec<u8> = (0..200).map(|index: u8| index.wrapping_mul(7).wrapping_add(1)).collect();
    let input = [strings(&[0, 3, 7, 16, 32, 64, 65, 128, 192, 200].map(|length| &bytes[..length]))];
    check(
        op("StringToHashBucketFast", r#""num_buckets": 9223372036854775807"#, &input),
        "[1936946117179621456,2789093992221611352,2283230375004712485,986506875586071703,4609294250992500762,\
         1233890031545200074,245071660283424945,5630334254492232640,2269793400134541893,8231798733321432151]",
    );
    check(
        op("StringToHashBucket", r#""num_buckets": 1000003"#, &input),
        "[598820,17263,692490,565501,306500,816853,666003,853089,171654,37662]",
    );
    check(
        op("StringToHashBucketStrong", r#""num_buckets": 1000003, "key": [1, 2]"#, &input),
        "[383377,613139,382865,70873,274054,561475,388225,476262,276414,884683]",
    );
    let features = [words("a|b").reshaped(&[1, 2]).unwrap(), tensor("i64", &[1, 1], "[7]")];
    let cross = |hashed| {
        op("SparseCross", &format!(r#""hashed_output": {hashed}, "num_buckets": 1000003, "hash_key": 5"#), &features)
    };
    check(cross(true).outputs(3), "[0,0,0,1] [845549,458824] [1,2]");
    check(cross(false).outputs(3), r#"[0,0,0,1] ["a_X_7","b_X_7"] [1,2]"#);
}

#[test]
fn numbers_become_text_and_back() {
    let reals = [Tensor::vector(vec![-0.0f32, 123456.7, 1e-5, f32::INFINITY])];
    let cases = [
        (op("AsString", "", &reals), r#"["-0.000000","123456.703125","0.000010","inf"]"#),
        (op("AsString", r#""shortest": true"#, &reals), r#"["-0","123457","1e-05","inf"]"#),
        (
            op("AsString", r##""scientific": true, "precision": 0, "fill": "#""##, &reals),
            r#"["-0.e+00","1.e+05","1.e-05","inf"]"#,
        ),
        (op("AsString", r#""width": 5, "fill": "0""#, &[Tensor::vector(vec![-5i8, 7])]), r#"["-0005","00007"]"#),
        (
            op(
                "StringFormat",
                r#""summarize": 1"#,
                &[tensor("f32", &[3, 3], "[0.1, 0, 1e6, 0, 0, 0, 0.33333334, 0, 1]")],
            ),
            r#"["[[0.1 ... 1e+06]\n ...\n [0.333333343 ... 1]]"]"#,
        ),
        (op("StringToNumber", "", &[words(" +.5\n|0x1.8p3|1e39|-nan(1)")]), r#"[0.5,12.0,"inf","nan"]"#),
        (typed(op("StringToNumber", "", &[words("007|2147483648")]), "i32"), r#""2147483648" is not a valid i32"#),
    ];
    for (test, expected) in cases {
        check(test, expected);
    }
}

#[test]
fn encoded_data_is_decoded() {
    let defaults = [tensor("string", &[1], r#"["none"]"#), tensor("i32", &[0], "[]")];
    let csv = |records: &str| op("DecodeCSV", "", &[&[words(records)], &defaults[..]].concat()).outputs(2);
    let malformed = [strings(&[b"\xe2\x82a", "é".as_bytes()])];
    let strict = r#""input_encoding": "utf8", "output_encoding": "UTF-8", "errors": "strict", "replace_control_characters": true"#;
    let marked = |encoding: &str| {
        let attrs = format!(r#""input_encoding": "{encoding}""#);
        op("UnicodeDecodeWithOffsets", &attrs, &[strings(&[b"\xff\xfea\0b\0", b"\0c"])])
    };
    let serialized = op("SerializeTensor", "", &[words("a|bc")]).run().unwrap();
    assert_eq!(serialized[0].strings().unwrap(), [&b"\x08\x07\x12\x04\x12\x02\x08\x02B\x01aB\x02bc"[..]]);
    let cases = [
        (csv(r#""a"",b", 1|,"2""#), r#"["a\",b","none"] [1,2]"#),
        (csv("a,"), "it is required, but record 0 lacks it"),
        (op("DecodeBase64", "", &[words("YQ|YQ==|YR")]), r#"["a","a","a"]"#),
        (op("EncodeBase64", "", &[strings(&[b"\xfb\xff"])]), r#"["-_8"]"#),
        (typed(op("DecodeRaw", r#""little_endian": false"#, &[word("\x01\x02")]), "u16"), "[258]"),
        (typed(op("DecodePaddedRaw", "", &[words("\x01|\x01\x02\x03"), Tensor::scalar(2)]), "u16"), "[1,513]"),
        (typed(op("ParseTensor", "", &serialized), "string"), r#"["a","bc"]"#),
        (
            op("UnicodeDecodeWithOffsets", r#""input_encoding": "UTF-8""#, &malformed).outputs(3),
            "[0,2,3] [65533,97,233] [0,2,0]",
        ),
        (
            op(
                "UnicodeTranscode",
                r#""input_encoding": "utf8", "output_encoding": "UTF-16-BE", "errors": "ignore""#,
                &malformed,
            ),
            r#"["\u0000a",{"base64":"AOk="}]"#,
        ),
        (
            op(
                "UnicodeEncode",
                r#""output_encoding": "UTF-8""#,
                &[Tensor::vector(vec![65, 0xd800]), Tensor::vector(vec![0, 2])],
            ),
            "[\"A\u{fffd}\"]",
        ),
        (marked("UTF-16").outputs(3), "[0,2,3] [97,98,99] [0,4,0]"),
        (marked("UTF-16-LE").outputs(3), "[0,3,4] [65279,97,98,25344] [0,2,4,0]"),
        (op("UnicodeTranscode", strict, &[word("\t")]), r#""\t" holds a control character"#),
        (op("UnicodeScript", "", &[Tensor::vector(vec![32, 97, 0x65e5, 0x378, -1])]), "[0,25,17,103,-1]"),
    ];
    for (test, expected) in cases {
        check(test, expected);
    }
}

fn shapes(shapes: &[&[i64]]) -> Attr {
    Attr::List(shapes.iter().map(|sizes| Attr::Shape(Arc::new(Shape::from_signed(sizes.iter().copied())))).collect())
}

#[test]
fn examples_are_parsed_into_sparse_dense_and_ragged_features() {
    let full = example::from_text("feature { key: 'n' value { int64_list { value: [1, 2] } } }").unwrap();
    let parse = |serialized: Tensor, shape: &[i64], default: Tensor| {
        let inputs = [serialized, strings(&[]), words("n"), words("n"), words("n"), default];
        typed(op("ParseExampleV2", "", &inputs).attr("dense_shapes", shapes(&[shape])), "i64 i64 i64 i64 i64 i32")
    };
    let batch = strings(&[b"", &full]);
    let none = tensor("i64", &[0], "[]");
    let cases = [
        (parse(batch.clone(), &[2], tensor("i64", &[2], "[7, 8]")), "[1,0,1,1] [1,2] [2,2] [7,8,1,2] [1,2] [0,0,2]"),
        (parse(batch.clone(), &[-1], Tensor::scalar(9i64)), "[1,0,1,1] [1,2] [2,2] [9,9,1,2] [1,2] [0,0,2]"),
        (parse(Tensor::scalar_string(full.clone()), &[2], none.clone()), "[0,1] [1,2] [2] [1,2] [1,2] []"),
        (parse(batch.clone(), &[2], none.clone()), "it is required, but example 0 lacks it"),
        (parse(batch.clone(), &[], Tensor::scalar(9i64)), "example 1 has 2 values, but the shape [] takes 1"),
        (parse(batch, &[-1], Tensor::scalar(9f32)), "it holds i64 values, not f32"),
    ];
    for (test, expected) in cases {
        check(test, expected);
    }
}

#[test]
fn sequences_are_padded_to_the_longest() {
    let steps = "feature { float_list { value: 1 } } feature { float_list { value: 2 } }";
    let message = Bytes::from(format!("feature_lists {{ feature_list {{ key: 'x' value {{ {steps} }} }} }}"));
    let serialized =
        prost::Message::encode_to_vec(&text::parse::<SequenceExample>(&schema::SEQUENCE_EXAMPLE, &message).unwrap());
    let parse = |optional: &str| {
        let attrs = format!(
            r#""feature_list_sparse_keys": ["x"], "feature_list_dense_keys": ["x"],
               "feature_list_dense_missing_assumed_empty": [{optional}]"#
        );
        let test = op("ParseSequenceExample", &attrs, &[strings(&[&serialized, b""]), strings(&[])]);
        typed(test.attr("feature_list_dense_shapes", shapes(&[&[]])), "i64 f32 i64 f32 i64")
    };
    check(parse("\"x\""), "[0,0,0,0,1,0] [1.0,2.0] [2,2,1] [1.0,2.0,0.0,0.0] [2,0]");
    check(parse(""), r#"the feature list "x" is required, but example 1 lacks it"#);
}

#[test]
fn no_operands_cause_a_panic() {
    check_no_panic(super::FAMILIES);
}

#[test]
fn a_context_feature_without_a_list_does_not_take_its_default() {
    let message = Bytes::from("context { feature { key: 'x' value {} } }");
    let serialized =
        prost::Message::encode_to_vec(&text::parse::<SequenceExample>(&schema::SEQUENCE_EXAMPLE, &message).unwrap());
    let parse = |serialized: &[u8]| {
        let inputs = [strings(&[serialized]), strings(&[]), Tensor::scalar(9i64)];
        let test = op("ParseSequenceExample", r#""context_dense_keys": ["x"]"#, &inputs);
        typed(test.attr("context_dense_shapes", shapes(&[&[]])), "i64")
    };
    check(parse(b""), "[9]");
    check(parse(&serialized), "example 0 has it, but without a list of values");
}
