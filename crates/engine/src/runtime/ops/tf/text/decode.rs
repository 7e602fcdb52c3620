//! Operators that read other data out of strings or write it into them: Unicode, base64, CSV, raw and tensors.

use anyhow::{Context, Result, bail, ensure};
use prost::Message;

use super::{rows, text_attr};
use crate::runtime::ops::tf::operands::{
    index_vector, many, required_dtype, result_dtype, scalar, scalar_string, size,
};
use crate::runtime::shape::{ranked, scalars, unchanged};
use crate::runtime::{Call, Op, OpTable, Outputs, one};
use tensorscope_core::protobuf::messages::TensorProto;
use tensorscope_core::protobuf::tensor;
use tensorscope_core::tensor::Shape;
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::text::{self, Compression, CsvDialect, Encoding, OnError, Repair};

pub const OPS: OpTable = &[
    Op::new("DecodeBase64", |call| one(text::decode_base64(call.input(0)?)?)).shape(unchanged),
    Op::new("DecodeCSV", decode_csv).shape(|site| site.all(site.shape(0)?.clone())),
    Op::new("DecodeCompressed", decompress).shape(unchanged),
    Op::new("DecodePaddedRaw", decode_padded_raw).shape(|site| ranked([site.dims(0)?, &[None]].concat())),
    Op::new("DecodeRaw", |call| {
        one(text::decode_raw(call.input(0)?, required_dtype(call, "out_type")?, little_endian(call)?)?)
    })
    .shape(|site| ranked([site.dims(0)?, &[None]].concat())),
    Op::new("EncodeBase64", |call| one(text::encode_base64(call.input(0)?, call.attr_or("pad", false)?)?))
        .shape(unchanged),
    Op::new("ParseTensor", parse_tensor),
    Op::new("SerializeTensor", |call| one(Tensor::scalar_string(tensor::to_proto(call.input(0)?)?.encode_to_vec())))
        .shape(scalars),
    Op::new("UnicodeDecode", |call| many(decode_text(call)?.into_iter().take(2)))
        .shape(|site| site.all(Shape::ranked([None]))),
    Op::new("UnicodeDecodeWithOffsets", |call| many(decode_text(call)?)).shape(|site| site.all(Shape::ranked([None]))),
    Op::new("UnicodeEncode", encode_text).shape(|site| site.all(Shape::ranked([None]))),
    Op::new("UnicodeScript", |call| one(text::scripts(call.input(0)?)?)).shape(unchanged),
    Op::new("UnicodeTranscode", transcode).shape(unchanged),
];

fn little_endian(call: &Call) -> Result<bool> {
    call.attr_or("little_endian", true)
}

fn decode_padded_raw(call: &mut Call) -> Result<Outputs> {
    let length = size(scalar(call.input(1)?)?)?;
    ensure!(length > 0, "the fixed length must be above 0");
    one(text::decode_padded_raw(call.input(0)?, length, required_dtype(call, "out_type")?, little_endian(call)?)?)
}

fn decompress(call: &mut Call) -> Result<Outputs> {
    one(match call.attr_or("compression_type", "")? {
        "" => call.input(0)?.clone(),
        "ZLIB" => text::decompress(call.input(0)?, Compression::Zlib)?,
        "GZIP" => text::decompress(call.input(0)?, Compression::Gzip)?,
        other => bail!("the compression {other:?} is not supported; ZLIB and GZIP are"),
    })
}

fn decode_csv(call: &mut Call) -> Result<Outputs> {
    let &[delimiter] = call.attr_or("field_delim", &b","[..])? else { bail!("the delimiter must be one byte") };
    let dialect = CsvDialect {
        delimiter,
        quotes: call.attr_or("use_quote_delim", true)?,
        missing: text_attr(call, "na_value")?,
        selected: &call.attr_or::<Vec<usize>>("select_cols", Vec::new())?,
    };
    many(text::decode_csv(call.input(0)?, &call.inputs_from(1)?, &dialect)?)
}

fn parse_tensor(call: &mut Call) -> Result<Outputs> {
    let proto =
        TensorProto::decode(scalar_string(call.input(0)?)?.clone()).context("the string is not a serialized tensor")?;
    let constant = tensor::constant(proto, None)?;
    let dtype = required_dtype(call, "out_type")?;
    ensure!(constant.dtype() == dtype, "the serialized tensor is {constant:?}, not {dtype}");
    one(constant.load()?)
}

fn repair(call: &Call) -> Result<Repair> {
    let on_error = match call.attr_or("errors", "replace")? {
        "strict" => OnError::Fail,
        "replace" => OnError::Replace,
        "ignore" => OnError::Skip,
        other => bail!("errors must be strict, replace or ignore, not {other:?}"),
    };
    let replacement = call.attr_or("replacement_char", char::REPLACEMENT_CHARACTER as i64)?;
    ensure!((0..=char::MAX as i64).contains(&replacement), "the replacement {replacement} is no code point");
    Ok(Repair {
        on_error,
        replacement: replacement as i32,
        controls_too: call.attr_or("replace_control_characters", false)?,
    })
}

fn encoding(call: &Call, key: &str) -> Result<Encoding> {
    Encoding::named(call.attr(key)?)
}

fn decode_text(call: &mut Call) -> Result<[Tensor; 3]> {
    let (codes, offsets) = text::decode_text(call.input(0)?, encoding(call, "input_encoding")?, repair(call)?)?;
    Ok([index_vector(&codes.splits[0], result_dtype(call, 0, "Tsplits", DType::I64)?)?, codes.values, offsets])
}

fn encode_text(call: &mut Call) -> Result<Outputs> {
    one(text::encode_text(&rows(call.input(0)?, call.input(1)?)?, encoding(call, "output_encoding")?, repair(call)?)?)
}

fn transcode(call: &mut Call) -> Result<Outputs> {
    let from = encoding(call, "input_encoding")?;
    let to = encoding(call, "output_encoding")?;
    one(text::transcode(call.input(0)?, from, to, repair(call)?)?)
}
