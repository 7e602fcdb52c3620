//! Shapes of the operators on strings, and of those that parse them.

use smallvec::smallvec;

use super::site::{Dim, Inferred, RuleTable, Site, ranked, scalars, unchanged};
use tensorscope_core::model::Attr;
use tensorscope_core::tensor::Shape;

pub const RULES: RuleTable = &[
    (
        "AsString DecodeBase64 DecodeCompressed EncodeBase64 RegexFullMatch RegexReplace StaticRegexFullMatch
         StaticRegexReplace StringLength StringLower StringStrip StringToHashBucket StringToHashBucketFast
         StringToHashBucketStrong StringToNumber StringUpper UnicodeScript UnicodeTranscode",
        unchanged,
    ),
    ("ReadFile SerializeTensor StringFormat", scalars),
    ("DecodeCSV", |site| site.all(site.shape(0)?.clone())),
    ("DecodePaddedRaw DecodeRaw", |site| ranked([site.dims(0)?, &[None]].concat())),
    ("Fingerprint", |site| ranked([site.dims(0)?.first().copied().flatten(), Some(8)])),
    ("StringSplit StringSplitV2", |_| {
        Ok(smallvec![Shape::ranked([None, Some(2)]), Shape::ranked([None]), Shape::fixed(&[2])])
    }),
    ("StringNGrams", |site| Ok(smallvec![Shape::ranked([None]), site.shape(1)?.clone()])),
    ("UnicodeDecode UnicodeDecodeWithOffsets UnicodeEncode", |site| site.all(Shape::ranked([None]))),
    ("ParseExample", |site| parse_example(site, "Nsparse", &site.dims_of_rank(0, 1)?)),
    ("ParseExampleV2", |site| parse_example(site, "num_sparse", site.dims(0)?)),
    ("ParseSingleExample", |site| parse_example(site, "num_sparse", &[])),
];

fn parse_example(site: &Site, sparse_count_key: &str, batch: &[Dim]) -> Inferred {
    let sparse = site.attr::<usize>(sparse_count_key)?.min(site.output_count);
    let rank = Some(batch.len() + 1);
    let sparse_parts = [Shape::ranked([None, rank]), Shape::ranked([None]), Shape::ranked([rank])];
    let dense = site.attr::<&[Attr]>("dense_shapes")?.iter().map(|shape| {
        shape.as_shape().and_then(|shape| Some(Shape::ranked([batch, shape.dims()?].concat()))).unwrap_or_default()
    });
    Ok(sparse_parts.into_iter().flat_map(|shape| std::iter::repeat_n(shape, sparse)).chain(dense).collect())
}
