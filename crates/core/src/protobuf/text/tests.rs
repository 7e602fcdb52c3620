//! The text parser, held against prost's encoding of the same messages.

use std::fmt::Write;

use super::*;
use crate::protobuf::messages::{Any, AssetFileDef, Dim, TensorProto, TensorShapeProto};

fn tensor(text: &str) -> Result<TensorProto> {
    parse(&schema::TENSOR_PROTO, &Bytes::copy_from_slice(text.as_bytes()))
}

#[test]
fn every_spelling_of_a_message_gives_the_same_one() {
    let expected = TensorProto {
        dtype: 3,
        tensor_shape: Some(TensorShapeProto { dim: vec![Dim { size: 2 }, Dim { size: -1 }], unknown_rank: false }),
        int_val: vec![16, -8],
        ..TensorProto::default()
    };
    let spellings = [
        "dtype: DT_INT32 tensor_shape { dim { size: 2 } dim { size: -1 } } int_val: 16 int_val: -8",
        "dtype:3,tensor_shape:<dim:<size:2>;dim<size:- 1>>int_val:[0x10,-010]",
        "# a comment {\r\ndtype : DT_INT32 tensor_shape { dim [{ size: 2 name: 'a}' }, { size: -1 }] } int_val: [] int_val: [16, -8] #",
    ];
    for text in spellings {
        assert_eq!(tensor(text).unwrap(), expected, "{text}");
    }
}

#[test]
fn literals_have_their_values() {
    let strings: [(&str, &[u8]); 5] = [
        (r#""a" 'b"' "c\"""#, b"ab\"c\""),
        (r#""\0\12\377\1018""#, b"\0\n\xffA8"),
        (r#""\x4\x414\a\v\?\\""#, b"\x04A4\x07\x0b?\\"),
        (r#""é\u00e9\U0001F642\ud83d\ude42""#, "éé🙂🙂".as_bytes()),
        (r##""# no comment""##, b"# no comment"),
    ];
    for (literal, expected) in strings {
        assert_eq!(tensor(&format!("string_val: {literal}")).unwrap().string_val, [expected], "{literal}");
    }
    let floats = tensor("float_val: [1, -.5f, 2.E+1, inf, -Infinity, nan, -0]").unwrap().float_val;
    assert_eq!(format!("{floats:?}"), "[1.0, -0.5, 20.0, inf, -inf, NaN, -0.0]");
    assert_eq!(tensor("bool_val: [true, f, True, 0]").unwrap().bool_val, [true, false, true, false]);
    assert_eq!(tensor("int64_val: -9223372036854775808").unwrap().int64_val, [i64::MIN]);
}

#[test]
fn a_flaw_is_reported_with_its_place() {
    let cases = [
        ("int_val: 2147483648", "line 1, column 10: int_val takes a 32-bit integer, not \"2147483648\""),
        ("\nuint32_val: -1", "line 2, column 13: uint32_val takes an unsigned 32-bit integer, not \"-1\""),
        ("float_val: 1,5", "line 1, column 14: expected a field of TensorProto, not \"5\""),
        ("string_val: \"a\\q\"", "line 1, column 13: \\q is not a valid escape"),
        ("string_val: \"a\n\"", "line 1, column 13: the string has no closing quote"),
        ("tensor_shape {", "line 1, column 15: the text is cut off: it ends inside TensorShapeProto"),
        ("deferred: 7", "line 1, column 1: TensorProto has no field \"deferred\""),
    ];
    for (text, expected) in cases {
        assert_eq!(tensor(text).unwrap_err().to_string(), expected);
    }
}

#[test]
fn an_any_may_be_written_out() {
    let text = Bytes::from("[type.googleapis.com/tensorflow.AssetFileDef] { filename: 'words.txt' }");
    let any: Any = parse(&schema::ANY, &text).unwrap();
    assert_eq!(<AssetFileDef as prost::Message>::decode(any.value).unwrap().filename, "words.txt");
}

#[test]
fn random_messages_survive_being_written_as_text() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let (mut expected, mut text) = (TensorProto::default(), String::new());
        for _ in 0..rng.usize(..12) {
            match rng.u8(..3) {
                0 => {
                    expected.int64_val.push(rng.i64(..) >> rng.u32(..64));
                    write!(text, "int64_val: {}", expected.int64_val.last().unwrap())
                }
                1 => {
                    expected.double_val.push((rng.f64() - 0.5) * 10f64.powi(rng.i32(-300..300)));
                    write!(text, "double_val:{:e}", expected.double_val.last().unwrap())
                }
                _ => {
                    let bytes: Vec<u8> =
                        (0..rng.usize(..300)).map(|_| [b'\\', b'"', b'7', rng.u8(..)][rng.usize(..4)]).collect();
                    let escape =
                        |&byte: &u8| if rng.bool() { format!("\\{byte:03o}") } else { byte.escape_ascii().to_string() };
                    let literal: String = bytes.iter().map(escape).collect();
                    expected.string_val.push(bytes.into());
                    write!(text, "string_val: \"{literal}\"")
                }
            }
            .unwrap();
            text += [" ", "\n", ", ", ";", " # }\"\n"][rng.usize(..5)];
        }
        assert_eq!(tensor(&text).unwrap(), expected, "{text}");
    }
}

#[test]
fn any_soup_of_tokens_gives_well_formed_bytes() {
    const TOKENS: &str =
        "{ { } } < > [ ] : : , - 1 \"a\" \"\\ ' # \n dim size tensor_shape int_val string_val dtype DT_X x node";
    let (mut rng, tokens) = (fastrand::Rng::with_seed(2), TOKENS.split(' ').collect::<Vec<_>>());
    for _ in 0..3000 {
        let text = (0..rng.usize(..30)).map(|_| tokens[rng.usize(..tokens.len())]).collect::<Vec<_>>().join(" ");
        let mut diagnostics = Diagnostics::default();
        let wire = transcode(&schema::TENSOR_PROTO, text.as_bytes(), &mut diagnostics, &Job::default()).unwrap();
        assert!(<TensorProto as prost::Message>::decode(wire).is_ok(), "{text}");
        assert!(
            diagnostics.iter().all(|diagnostic| diagnostic.offset.is_some_and(|offset| offset <= text.len())),
            "{text}"
        );
    }
}

/// The wire bytes and the diagnostics of a graph that is parsed in the pieces that `cuts` end.
fn in_pieces(text: &str, cuts: Vec<usize>) -> (Bytes, String) {
    let mut diagnostics = Diagnostics::default();
    let wire = transcode_pieces(&schema::GRAPH_DEF, text.as_bytes(), cuts, &mut diagnostics, &Job::default());
    (wire.unwrap(), format!("{diagnostics:?}"))
}

#[test]
fn cuts_do_not_change_what_is_read() {
    const FIELDS: [&str; 8] = [
        "attr { key: 'T' value { type: DT_FLOAT } }",
        "attr { key: 'T' value { type: DT_INT32 } }",
        "attr { key: 'T' value { type: DT_FLOAT } } key: 'late'",
        "attr { key: 'T' value { type: DT_FLOATY } }",
        "attr { key: 'T' value { type: DT_FLOAT }",
        "attr { key: 'T' value { type: DT_FLOAT } } }",
        "attr { key: 'f' value { func { attr { key: 'T' value { type: DT_FLOAT } } } } }",
        "input: 'a' } library { function { node_def { name: 'b' } }\nnode { name: 'c'",
    ];
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..500 {
        let kinds = if rng.bool() { 2 } else { FIELDS.len() };
        let node = |index| {
            let field = FIELDS[if rng.u8(..4) == 0 { rng.usize(..kinds) } else { 0 }];
            format!("node {{ name: 'n{index}' {field} {} }}\n", FIELDS[rng.usize(..2)])
        };
        let text: String = (0..12).map(node).collect();
        let expected = in_pieces(&text, Vec::new());
        let cuts = pieces::cuts(text.as_bytes(), rng.usize(1..300));
        assert!(cuts.len() > 2 && cuts.last() == Some(&text.len()));
        assert_eq!(in_pieces(&text, cuts), expected, "{text}");
    }
}
