//! The operators of `tf.strings`.

use anyhow::{Context, Result, bail, ensure};

use super::{rows, text_attr};
use crate::runtime::ops::tf::operands::{index_vector, many, optional_count, result_dtype, scalar_string, size};
use crate::runtime::ops::tf::shapes::{reduce_shape, segment_max_v2_shape};
use crate::runtime::shape::{Inferred, Site, broadcast_all, ranked, scalars, unchanged};
use crate::runtime::{Call, Op, OpTable, Outputs, one};
use smallvec::smallvec;
use tensorscope_core::tensor::Shape;
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::array;
use tensorscope_kernels::text::{
    self, Case, Fill, NGrams, Notation, NumberFormat, Pattern, Splitter, StringHash, Unit,
};

pub const OPS: OpTable = &[
    Op::new("AsString", as_string).shape(unchanged),
    Op::new("Fingerprint", fingerprint).shape(|site| ranked([site.dims(0)?.first().copied().flatten(), Some(8)])),
    Op::new("ReduceJoin", reduce_join).shape(reduce_shape),
    Op::new("RegexFullMatch", |call| full_match(call, scalar_string(call.input(1)?)?)).shape(unchanged),
    Op::new("RegexReplace", |call| replace(call, scalar_string(call.input(1)?)?, scalar_string(call.input(2)?)?))
        .shape(unchanged),
    Op::new("StaticRegexFullMatch", |call| full_match(call, call.attr("pattern")?)).shape(unchanged),
    Op::new("StaticRegexReplace", |call| replace(call, call.attr("pattern")?, call.attr("rewrite")?)).shape(unchanged),
    Op::new("StringFormat", format).shape(scalars),
    Op::new("StringJoin", |call| one(text::join(&call.inputs_from(0)?, text_attr(call, "separator")?)?))
        .shape(broadcast_all),
    Op::new("StringLength", |call| one(text::lengths(call.input(0)?, unit(call)?)?)).shape(unchanged),
    Op::new("StringLower", |call| change_case(call, Case::Lower)).shape(unchanged),
    Op::new("StringNGrams", ngrams).shape(|site| Ok(smallvec![Shape::ranked([None]), site.shape(1)?.clone()])),
    Op::new("StringSplit", split_at_any).shape(string_split_shape),
    Op::new("StringSplitV2", split_at_separator).shape(string_split_shape),
    Op::new("StringStrip", |call| one(text::strip(call.input(0)?)?)).shape(unchanged),
    Op::new("StringToHashBucket", |call| buckets(call, StringHash::Murmur)).shape(unchanged),
    Op::new("StringToHashBucketFast", |call| buckets(call, StringHash::Fingerprint)).shape(unchanged),
    Op::new("StringToHashBucketStrong", |call| buckets(call, keyed_hash(&call.attr::<Vec<i64>>("key")?)?))
        .shape(unchanged),
    Op::new("StringToNumber", |call| {
        one(text::to_number(call.input(0)?, result_dtype(call, 0, "out_type", DType::F32)?)?)
    })
    .shape(unchanged),
    Op::new("StringUpper", |call| change_case(call, Case::Upper)).shape(unchanged),
    Op::new("Substr", |call| one(text::substrings(call.input(0)?, call.input(1)?, call.input(2)?, unit(call)?)?))
        .shape(broadcast_all),
    Op::new("UnsortedSegmentJoin", segment_join).shape(segment_max_v2_shape),
];

fn unit(call: &Call) -> Result<Unit> {
    match call.attr_or("unit", "BYTE")? {
        "BYTE" => Ok(Unit::Byte),
        "UTF8_CHAR" => Ok(Unit::Character),
        other => bail!("the unit {other:?} is unknown"),
    }
}

fn as_string(call: &mut Call) -> Result<Outputs> {
    let notation = match (call.attr_or("scientific", false)?, call.attr_or("shortest", false)?) {
        (false, false) => Notation::Fixed,
        (true, false) => Notation::Scientific,
        (false, true) => Notation::Shortest,
        (true, true) => bail!("scientific and shortest exclude each other"),
    };
    let fill = match call.attr_or("fill", "")? {
        "" => Fill::None,
        "0" => Fill::Zeros,
        "-" => Fill::LeftAligned,
        "+" => Fill::Sign("+"),
        " " => Fill::Sign(" "),
        "#" => Fill::Alternate,
        other => bail!("the fill {other:?} is not supported"),
    };
    let precision = optional_count(call, "precision")?;
    let width = optional_count(call, "width")?.unwrap_or(0);
    one(text::as_string(call.input(0)?, &NumberFormat { notation, precision, width, fill })?)
}

fn format(call: &mut Call) -> Result<Outputs> {
    let template = call.attr_or("template", &b"%s"[..])?;
    let placeholder = call.attr_or("placeholder", &b"%s"[..])?;
    ensure!(!placeholder.is_empty(), "the placeholder is empty");
    let places: Vec<usize> = memchr::memmem::find_iter(template, placeholder).collect();
    ensure!(
        places.len() == call.input_count(),
        "the template has {} places for {} inputs",
        places.len(),
        call.input_count()
    );
    let kept = call.attr_or("summarize", 3i64)?.try_into().unwrap_or(usize::MAX);
    let mut out = Vec::new();
    let mut start = 0;
    for (place, input) in places.into_iter().zip(call.inputs_from(0)?) {
        out.extend_from_slice(&template[start..place]);
        text::summarize(input, kept, &mut out)?;
        start = place + placeholder.len();
    }
    out.extend_from_slice(&template[start..]);
    one(Tensor::scalar_string(out))
}

fn change_case(call: &mut Call, case: Case) -> Result<Outputs> {
    let encoding = call.attr_or("encoding", "")?;
    ensure!(matches!(encoding, "" | "utf-8"), "the encoding must be \"\" or \"utf-8\", not {encoding:?}");
    one(text::change_case(call.input(0)?, case, !encoding.is_empty())?)
}

fn reduce_join(call: &mut Call) -> Result<Outputs> {
    let [input, axes] = call.inputs()?;
    let axes = array::axes(&axes.integers()?, input.rank())?;
    one(text::reduce_join(input, &axes, call.attr_or("keep_dims", false)?, text_attr(call, "separator")?)?)
}

fn segment_join(call: &mut Call) -> Result<Outputs> {
    let [input, ids, segments] = call.inputs()?;
    one(text::segment_join(input, ids, size(segments)?, text_attr(call, "separator")?)?)
}

fn split_at_any(call: &mut Call) -> Result<Outputs> {
    let splitter = match &scalar_string(call.input(1)?)?[..] {
        [] => Splitter::Bytes,
        delimiters => Splitter::AnyOf { delimiters, skip_empty: call.attr_or("skip_empty", true)? },
    };
    many(text::split(call.input(0)?, splitter)?.to_sparse()?)
}

fn split_at_separator(call: &mut Call) -> Result<Outputs> {
    let most_cuts = optional_count(call, "maxsplit")?.unwrap_or(usize::MAX);
    let splitter = match &scalar_string(call.input(1)?)?[..] {
        [] => Splitter::Blanks { most_cuts },
        separator => Splitter::Separator { separator, most_cuts },
    };
    many(text::split(call.input(0)?, splitter)?.to_sparse()?)
}

fn ngrams(call: &mut Call) -> Result<Outputs> {
    let [tokens, splits] = call.inputs()?;
    let options = NGrams {
        widths: &call.attr::<Vec<usize>>("ngram_widths")?,
        separator: call.attr("separator")?,
        pads: [call.attr("left_pad")?, call.attr("right_pad")?],
        most_pads: call.attr::<i64>("pad_width")?.try_into().unwrap_or(usize::MAX),
        keep_short_rows: call.attr("preserve_short_sequences")?,
    };
    if splits.is_empty() {
        return many([Tensor::zeros(DType::String, &[0])?, splits.clone()]);
    }
    let grams = text::ngrams(&rows(tokens, splits)?, &options)?;
    many([grams.values, index_vector(&grams.splits[0], splits.dtype())?])
}

fn full_match(call: &mut Call, pattern: &[u8]) -> Result<Outputs> {
    one(call.prepared(&[1], |_| Pattern::new(pattern, true))?.matches(call.input(0)?)?)
}

fn replace(call: &mut Call, pattern: &[u8], rewrite: &[u8]) -> Result<Outputs> {
    let pattern = call.prepared(&[1], |_| Pattern::new(pattern, false))?;
    one(pattern.replace(call.input(0)?, rewrite, call.attr_or("replace_global", true)?)?)
}

pub(super) fn keyed_hash(key: &[i64]) -> Result<StringHash> {
    let key: [i64; 2] = key.try_into().ok().with_context(|| format!("the key has {} numbers, not 2", key.len()))?;
    Ok(StringHash::Sip(key.map(|half| half as u64)))
}

fn buckets(call: &mut Call, hash: StringHash) -> Result<Outputs> {
    one(text::hash_buckets(call.input(0)?, hash, call.attr::<usize>("num_buckets")? as u64)?)
}

fn fingerprint(call: &mut Call) -> Result<Outputs> {
    ensure!(scalar_string(call.input(1)?)? == "farmhash64", "the only method is \"farmhash64\"");
    one(text::fingerprint_rows(call.input(0)?)?)
}

fn string_split_shape(_: &Site) -> Inferred {
    Ok(smallvec![Shape::ranked([None, Some(2)]), Shape::ranked([None]), Shape::fixed(&[2])])
}
