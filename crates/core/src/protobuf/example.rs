//! `tf.Example`: serialized, as text, and as named lists of values.

use std::fmt::Write;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use prost::Message;

use super::messages::feature::Kind;
use super::messages::{Example, Feature, Features};
use super::{schema, text};
use crate::model::Name;
use crate::tensor::Tensor;

/// A feature's values as a vector of strings, `f32` or `i64`. `None` if it has no list at all.
pub fn values(feature: Feature) -> Result<Option<Tensor>> {
    Ok(Some(match feature.kind {
        Some(Kind::BytesList(list)) => Tensor::from_strings(&[list.value.len()], list.value)?,
        Some(Kind::FloatList(list)) => Tensor::vector(list.value),
        Some(Kind::Int64List(list)) => Tensor::vector(list.value),
        None => return Ok(None),
    }))
}

/// The features of a serialized Example, in their order. Since many byte strings pass for some message, this
/// accepts only one that holds features and nothing else.
pub fn decode(serialized: Bytes) -> Result<Vec<(Name, Tensor)>> {
    let only_features = super::wire::Fields::new(&serialized).all(|field| field.number == 1);
    let example = Example::decode(serialized).context("this is not a serialized tf.Example")?;
    let entries = example.features.unwrap_or_default().feature;
    let plausible = only_features && !entries.is_empty() && entries.iter().all(|entry| entry.value.is_some());
    ensure!(plausible, "this is not a serialized tf.Example with features");
    let mut features = Vec::new();
    for entry in entries {
        let list = match values(entry.value.unwrap_or_default())? {
            Some(list) => list,
            None => Tensor::from_strings(&[0], Vec::new())?,
        };
        features.push((String::from_utf8_lossy(&entry.key).into(), list));
    }
    Ok(features)
}

/// Serializes an Example that is written in the text format, with or without the `features { }` around it.
pub fn from_text(text: &str) -> Result<Bytes> {
    let text = Bytes::copy_from_slice(text.as_bytes());
    let example = match text::field_names(&text).next() {
        Some((_, b"feature")) => Example { features: Some(text::parse::<Features>(&schema::FEATURES, &text)?) },
        _ => text::parse(&schema::EXAMPLE, &text)?,
    };
    Ok(example.encode_to_vec().into())
}

/// The text format of a serialized Example, with one feature a line.
pub fn to_text(serialized: Bytes) -> Result<String> {
    let mut text = String::from("features {\n");
    for (key, values) in decode(serialized)? {
        let (kind, items): (&str, Vec<String>) = match (values.elements::<f32>(), values.elements::<i64>()) {
            (Ok(floats), _) => ("float", floats.iter().map(|value| format!("{value:?}")).collect()),
            (_, Ok(integers)) => ("int64", integers.iter().map(i64::to_string).collect()),
            _ => ("bytes", values.strings()?.iter().map(|value| quoted(value)).collect()),
        };
        let key = quoted(key.as_bytes());
        let items = items.join(", ");
        writeln!(text, "  feature {{ key: {key} value {{ {kind}_list {{ value: [{items}] }} }} }}")?;
    }
    Ok(text + "}")
}

/// A string literal in which printable text stays as it is.
fn quoted(bytes: &[u8]) -> String {
    let mut literal = String::from('"');
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if character.is_ascii() || character.is_control() {
                literal.extend(character.to_string().as_bytes().escape_ascii().map(char::from));
            } else {
                literal.push(character);
            }
        }
        literal.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    literal + "\""
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_example_survives_a_round_trip() {
        let text = r#"features {
  feature { key: "é" value { bytes_list { value: ["a\"\n", "\xff"] } } }
  feature { key: "f" value { float_list { value: [0.1, -inf] } } }
  feature { key: "i" value { int64_list { value: [-1] } } }
}"#;
        assert_eq!(to_text(from_text(text).unwrap()).unwrap(), text);
        let bare = from_text("feature { key: 'i' value { int64_list { value: 5 } } }").unwrap();
        assert_eq!(decode(bare).unwrap(), [("i".into(), Tensor::vector(vec![5i64]))]);
    }

    #[test]
    fn ordinary_strings_are_not_taken_for_examples() {
        for text in ["", "hello", "hi", "\n\0"] {
            assert!(decode(Bytes::from(text)).is_err(), "{text:?}");
        }
    }
}
