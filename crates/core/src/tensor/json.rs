//! Tensors in JSON: `{"dtype": "f32", "shape": [2], "values": [1.0, "nan"]}`.

use std::io::{self, Write};

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use serde::ser::{Error, SerializeMap};
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::{Complex32, Complex64, DType, Element, Tensor, text};

/// Writes compact JSON in which every control character is an escape, so that it is safe to print in a terminal.
pub fn write(out: impl Write, value: &impl Serialize) -> serde_json::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(out, EscapingControls))
}

/// JSON itself requires escapes only below the space.
struct EscapingControls;

impl serde_json::ser::Formatter for EscapingControls {
    fn write_string_fragment<W: Write + ?Sized>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        let mut written = 0;
        for (at, control) in fragment.char_indices().filter(|&(_, character)| text::is_control(character)) {
            write!(out, "{}\\u{:04x}", &fragment[written..at], u32::from(control))?;
            written = at + control.len_utf8();
        }
        out.write_all(&fragment.as_bytes()[written..])
    }
}

/// The JSON form of a tensor.
#[derive(Serialize)]
pub struct TensorJson<'a> {
    dtype: &'static str,
    shape: &'a [usize],
    values: Values<'a>,
}

impl<'a> From<&'a Tensor> for TensorJson<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        TensorJson { dtype: tensor.dtype().name(), shape: tensor.shape(), values: Values(tensor) }
    }
}

/// A float that is written as a string where JSON has no number for it.
pub struct FloatJson<T>(pub T);

impl<T: Element + Serialize> Serialize for FloatJson<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.convert::<f64>() {
            value if value.is_finite() => self.0.serialize(serializer),
            f64::INFINITY => serializer.serialize_str("inf"),
            f64::NEG_INFINITY => serializer.serialize_str("-inf"),
            _ => serializer.serialize_str("nan"),
        }
    }
}

/// Bytes that are written as a string if they are UTF-8, and as `{"base64": ...}` if not.
pub struct BytesJson<'a>(pub &'a [u8]);

impl Serialize for BytesJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Ok(text) = str::from_utf8(self.0) {
            return serializer.serialize_str(text);
        }
        let mut map = serializer.serialize_map(Some(1))?;
        map.serialize_entry("base64", &BASE64_STANDARD.encode(self.0))?;
        map.end()
    }
}

struct Values<'a>(&'a Tensor);

impl Values<'_> {
    fn each<T: Element, J: Serialize, S: Serializer>(&self, out: S, to_json: fn(T) -> J) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.0.values::<T>().map_err(S::Error::custom)?.iter().copied().map(to_json))
    }
}

impl Serialize for Values<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0.dtype() {
            DType::String => {
                out.collect_seq(self.0.strings().map_err(S::Error::custom)?.iter().map(|text| BytesJson(text)))
            }
            DType::Resource | DType::Variant => {
                out.collect_seq(self.0.handles().map_err(S::Error::custom)?.iter().map(ToString::to_string))
            }
            DType::Bool => self.each(out, |value: u8| value != 0),
            DType::U64 => self.each(out, |value: u64| value),
            DType::C64 => self.each(out, |value: Complex32| [FloatJson(value.re), FloatJson(value.im)]),
            DType::C128 => self.each(out, |value: Complex64| [FloatJson(value.re), FloatJson(value.im)]),
            DType::F32 => self.each(out, FloatJson::<f32>),
            dtype if dtype.is_integer() => self.each(out, |value: i64| value),
            _ => self.each(out, FloatJson::<f64>),
        }
    }
}

/// The flat list of values alone.
pub fn values_to_string(tensor: &Tensor) -> String {
    let mut text = Vec::new();
    match write(&mut text, &Values(tensor)) {
        Ok(()) => String::from_utf8_lossy(&text).into_owned(),
        Err(error) => error.to_string(),
    }
}

/// Reads an object with `dtype`, `shape` and `values`.
pub fn from_json(json: &Value) -> Result<Tensor> {
    let dtype = field(json, "dtype")?;
    let dtype = dtype.as_str().and_then(DType::from_name).with_context(|| format!("{dtype} is not an element type"))?;
    let mut shape = Vec::new();
    for size in list_field(json, "shape")? {
        shape.push(size.as_u64().with_context(|| format!("{size} is not a size"))? as usize);
    }
    from_json_elements(dtype, &shape, list_field(json, "values")?)
}

fn field<'a>(json: &'a Value, name: &str) -> Result<&'a Value> {
    json.get(name).with_context(|| format!("a tensor needs the field \"{name}\""))
}

fn list_field<'a>(json: &'a Value, name: &str) -> Result<&'a Vec<Value>> {
    field(json, name)?.as_array().with_context(|| format!("\"{name}\" must be a list"))
}

/// Reads flat elements. An integer that the type cannot hold is an error, not wrapped.
pub fn from_json_elements(dtype: DType, shape: &[usize], elements: &[Value]) -> Result<Tensor> {
    fn each<T>(elements: &[Value], dtype: DType, read: impl Fn(&Value) -> Option<T>) -> Result<Vec<T>> {
        let mut values = Vec::with_capacity(elements.len());
        for (index, element) in elements.iter().enumerate() {
            let value = read(element);
            values.push(value.with_context(|| format!("value {index} is {element}, which is not a valid {dtype}"))?);
        }
        Ok(values)
    }

    let tensor = match (dtype, dtype.integer_range()) {
        (DType::String, _) => Tensor::from_strings(shape, each(elements, dtype, read_string)?),
        (DType::Bool, _) => Tensor::from_bools(shape, each(elements, dtype, Value::as_bool)?),
        (DType::C64 | DType::C128, _) => Tensor::new(shape, each(elements, dtype, read_complex)?),
        (_, Some((least, greatest))) => {
            Tensor::new(shape, each(elements, dtype, |element| read_integer(element, least, greatest))?)
        }
        _ if dtype.is_float() => Tensor::new(shape, each(elements, dtype, read_float)?),
        _ => bail!("a {dtype} cannot be written as a value"),
    };
    tensor?.cast(dtype)
}

fn read_string(element: &Value) -> Option<Bytes> {
    match element {
        Value::String(text) => Some(Bytes::from(text.clone())),
        _ => BASE64_STANDARD.decode(element.get("base64")?.as_str()?).ok().map(Bytes::from),
    }
}

/// The low 64 bits of an integer within bounds. A float counts if it is whole, and small enough to be exact.
fn read_integer(element: &Value, least: i128, greatest: i128) -> Option<i64> {
    let value = match element.as_number()?.as_i128() {
        Some(value) => value,
        None => element.as_f64().filter(|value| value.fract() == 0.0 && value.abs() < 9e15)? as i128,
    };
    (least..=greatest).contains(&value).then_some(value as i64)
}

fn read_float(element: &Value) -> Option<f64> {
    element.as_f64().or_else(|| element.as_str()?.parse().ok().filter(|value: &f64| !value.is_finite()))
}

fn read_complex(element: &Value) -> Option<Complex64> {
    match element.as_array().map(Vec::as_slice) {
        Some([re, im]) => Some(Complex64::new(read_float(re)?, read_float(im)?)),
        _ => read_float(element).map(Complex64::from),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_survives_a_round_trip() {
        let cases = [
            r#"{"dtype":"f32","shape":[2,2],"values":[0.1,-0.0,"nan","-inf"]}"#,
            r#"{"dtype":"u64","shape":[],"values":[18446744073709551615]}"#,
            r#"{"dtype":"i4","shape":[2],"values":[-8,7]}"#,
            r#"{"dtype":"c64","shape":[1],"values":[[1.5,"inf"]]}"#,
            r#"{"dtype":"string","shape":[2],"values":["é",{"base64":"/w=="}]}"#,
            r#"{"dtype":"bool","shape":[0,3],"values":[]}"#,
        ];
        for text in cases {
            let tensor = from_json(&serde_json::from_str(text).unwrap()).unwrap();
            assert_eq!(serde_json::to_string(&TensorJson::from(&tensor)).unwrap(), text);
        }
    }

    #[test]
    fn control_characters_are_escaped_and_read_back() {
        let string = "\x1b[2J\x7f\u{9b}é\u{202e}\u{2028}.";
        let text = values_to_string(&Tensor::scalar_string(string));
        assert_eq!(text, r#"["\u001b[2J\u007f\u009bé\u202e\u2028."]"#);
        assert_eq!(serde_json::from_str::<[String; 1]>(&text).unwrap(), [string]);
    }

    #[test]
    fn an_integer_out_of_range_is_refused() {
        let error = from_json_elements(DType::U8, &[1], &[256.into()]).unwrap_err();
        assert_eq!(error.to_string(), "value 0 is 256, which is not a valid u8");
    }
}
