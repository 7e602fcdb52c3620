//! Making input tensors from what people have: literals, seeds, NumPy files, images and typed examples.
//!
//! Each function takes the type of the value that is fed. A size that the type leaves open is 1 unless the feed
//! itself says otherwise; to choose it, pass a type whose shape is fixed.

mod files;
mod fit;
mod generate;
mod literal;
mod metadata;
mod options;
mod picture;
mod table;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::{Context, Result, bail};
use files::{FileOptions, from_file_with};
pub use files::{from_file, read_file};
pub use fit::fit;
pub use generate::{ones, random, random_between, zeros};
pub use literal::from_literal;
pub use metadata::declared_normalization;
use options::Options;
pub use picture::{ImageOptions, Layout, Normalization, Resize, decode_image, from_image, is_image};

use tensorscope_core::tensor::{Tensor, ValueType};

/// What `parse` accepts, for help texts.
pub const SYNTAX: &str = "\
[[1, 2], [3, 4]]     a literal in JSON or Python style; one value fills the whole shape
hello                a string, or a tf.Example as text: features { feature { ... } }
zeros, ones          options: shape=2x3, dynamic=4 (each open size), dtype=f32
random, random:SEED  the same options, and range=0..100
@FILE                .npy, .npz, .json, .csv, a tf.Example as text, raw .bin, or a PNG or JPEG with the options
                     range=-1..1|imagenet|caffe, size=HxW, resize=stretch|crop, layout=nhwc|nchw, order=rgb|bgr
                     a table takes header=yes|no, where its first line could be names or numbers
Options follow a colon: random:7,shape=2x128,range=0..999 or @cat.jpg:range=-1..1,resize=crop";

/// Makes the tensor that `spec` describes: the part after `=` in `--feed NAME=VALUE`. See `SYNTAX`.
pub fn parse(spec: &str, ty: &ValueType) -> Result<Tensor> {
    if let Some(reference) = spec.strip_prefix('@') {
        let (path, options) = split_reference(reference);
        let mut options = Options::parse(options)?;
        let ty = options.take_type(ty)?;
        let header = options.take_choice("header", [("yes", true), ("no", false)])?;
        let file_options = FileOptions { picture: options.take_image_options()?, header };
        options.finish()?;
        return from_file_with(path, &ty, &file_options);
    }
    let (word, options) = spec.trim().split_once(':').unwrap_or((spec.trim(), ""));
    if !matches!(word, "zeros" | "ones" | "random") {
        return from_literal(spec, ty);
    }
    let mut options = Options::parse(options)?;
    let ty = options.take_type(ty)?;
    let tensor = match word {
        "zeros" => zeros(&ty),
        "ones" => ones(&ty),
        _ => {
            let seed = options.take("seed").map_or(Ok(0), str::parse).context("the seed must be a whole number")?;
            match options.take("range").map(options::range).transpose()? {
                Some((low, high)) => random_between(&ty, seed, low, high),
                None => random(&ty, seed),
            }
        }
    };
    options.finish()?;
    tensor
}

/// The file that `spec` reads, if it reads one.
pub fn file_of(spec: &str) -> Option<&Path> {
    Some(split_reference(spec.strip_prefix('@')?).0)
}

/// A file's path and its options. A colon may be part of the path.
fn split_reference(reference: &str) -> (&Path, &str) {
    match reference.rsplit_once(':') {
        Some((path, options)) if options.contains('=') && !Path::new(reference).exists() => (Path::new(path), options),
        _ => (Path::new(reference), ""),
    }
}

/// The text of a file, in UTF-8 or as its byte order mark says.
fn decode_text(bytes: &[u8]) -> Result<std::borrow::Cow<'_, str>> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        _ => bail!("this is not a NumPy file, a PNG or JPEG image, or text in UTF-8"),
    }
}
