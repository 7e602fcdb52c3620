//! Tensors in JSON: `{"dtype": "f32", "shape": [2], "values": [1.0, "nan"]}`.

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use serde::ser::{Error, SerializeMap};
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::{Complex32, Complex64, DType, Element, Tensor};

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
    serde_json::to_string(&Values(tensor)).unwrap_or_else(|error| error.to_string())
}

/// Reads an object with `dtype`, `shape` and `values`.
pub fn from_json(json: &Value) -> Result<Tensor> {
    let field = |name: &str| json.get(name).with_context(|| format!("a tensor needs the field \"{name}\""));
    let list = |name: &str| field(name)?.as_array().with_context(|| format!("\"{name}\" must be a list"));
    let dtype = field("dtype")?;
    let dtype = dtype.as_str().and_then(DType::from_name).with_context(|| format!("{dtype} is not an element type"))?;
    let size = |size: &Value| size.as_u64().map(|size| size as usize).with_context(|| format!("{size} is not a size"));
    let shape = list("shape")?.iter().map(size).collect::<Result<Vec<_>>>()?;
    from_json_elements(dtype, &shape, list("values")?)
}

/// Reads flat elements. An integer that the type cannot hold is an error, not wrapped.
pub fn from_json_elements(dtype: DType, shape: &[usize], elements: &[Value]) -> Result<Tensor> {
    fn each<T>(elements: &[Value], dtype: DType, read: impl Fn(&Value) -> Option<T>) -> Result<Vec<T>> {
        let read_one = |(index, element)| {
            read(element).with_context(|| format!("value {index} is {element}, which is not a valid {dtype}"))
        };
        elements.iter().enumerate().map(read_one).collect()
    }

    ensure!(!dtype.is_handle(), "a {dtype} cannot be written as a value");
    let tensor = match (dtype, dtype.integer_range()) {
        (DType::String, _) => Tensor::from_strings(shape, each(elements, dtype, read_string)?),
        (DType::Bool, _) => Tensor::from_bools(shape, each(elements, dtype, Value::as_bool)?),
        (DType::C64 | DType::C128, _) => Tensor::new(shape, each(elements, dtype, read_complex)?),
        (_, Some((least, greatest))) => {
            let read = |element: &Value| read_integer(element).filter(|value| (least..=greatest).contains(value));
            Tensor::new(shape, each(elements, dtype, |element| read(element).map(|value| value as i64))?)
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

fn read_integer(element: &Value) -> Option<i128> {
    let whole = || element.as_f64().filter(|value| value.fract() == 0.0 && value.abs() < 9e15);
    element.as_number()?.as_i128().or_else(|| whole().map(|value| value as i128))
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
    fn an_integer_out_of_range_is_refused() {
        let error = from_json_elements(DType::U8, &[1], &[256.into()]).unwrap_err();
        assert_eq!(error.to_string(), "value 0 is 256, which is not a valid u8");
    }
}
