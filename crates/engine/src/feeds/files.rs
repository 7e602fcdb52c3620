//! Feeds from files, told apart by their content.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use serde_json::Value;

use super::fit::{concrete_shape, fill, fit};
use super::literal::{example_from_text, from_value, is_tensor};
use super::{ImageOptions, decode_text, from_image, is_image};
use tensorscope_core::tensor::text::quote_within;
use tensorscope_core::tensor::{DType, Tensor, ValueType, alloc, literal, npy};

/// A whole file, within the memory limit.
pub fn read_bytes(path: &Path) -> Result<Bytes> {
    // A pipe or a device has no size to check beforehand.
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path)?;
    alloc::check(file.metadata()?.len() as usize, 1)?;
    file.take((alloc::DEFAULT_LIMIT as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    alloc::check(bytes.len(), 1)?;
    Ok(bytes.into())
}

/// Reads named tensors as they are: an `.npz` archive, or a JSON object from name to tensor or to nested lists.
pub fn read_file(path: &Path) -> Result<Vec<(String, Tensor)>> {
    let read = || {
        let bytes = read_bytes(path)?;
        if bytes.starts_with(npy::ARCHIVE_MAGIC) {
            return npy::read_npz(bytes);
        }
        let unnamed = "this file holds one tensor with no name; give it as NAME=@FILE";
        ensure!(!bytes.starts_with(npy::MAGIC) && !is_image(&bytes), unnamed);
        match literal::parse(&decode_text(&bytes)?)? {
            value if is_tensor(&value) => bail!(unnamed),
            Value::Object(entries) => named_tensors(entries),
            _ => bail!("expected an object from name to tensor"),
        }
    };
    read().with_context(|| path.display().to_string())
}

fn named_tensors(entries: serde_json::Map<String, Value>) -> Result<Vec<(String, Tensor)>> {
    let read = |(name, value): (String, Value)| {
        let tensor = from_value(&value, &ValueType::default()).with_context(|| quote_within(name.as_bytes(), 80))?;
        Ok((name, tensor))
    };
    entries.into_iter().map(read).collect()
}

/// Reads one tensor as a value of `ty`. A string takes the bytes of any file that is not NumPy's or JSON, such as an
/// encoded image.
pub fn from_file(path: &Path, ty: &ValueType, image_options: &ImageOptions) -> Result<Tensor> {
    let has_ending = |ending: &str| path.extension().is_some_and(|given| given.eq_ignore_ascii_case(ending));
    let read = || {
        let bytes = read_bytes(path)?;
        let is_string = ty.dtype == Some(DType::String);
        if is_image(&bytes) && !is_string && !has_ending("bin") && !has_ending("raw") {
            return from_image(&bytes, ty, image_options);
        }
        ensure!(*image_options == ImageOptions::default(), "image options apply only to a picture that feeds numbers");
        if bytes.starts_with(npy::MAGIC) || has_ending("npy") {
            fit(npy::read(bytes)?, ty)
        } else if has_ending("npz") {
            fit(only(npy::read_npz(bytes)?)?, ty)
        } else if is_string && !has_ending("json") {
            let example = decode_text(&bytes).ok().and_then(|text| example_from_text(&text)).transpose()?;
            fill(&Tensor::scalar_string(example.unwrap_or(bytes)), ty)
        } else if has_ending("bin") || has_ending("raw") {
            Tensor::from_bytes(ty.dtype.context("raw bytes need a dtype")?, &concrete_shape(ty), bytes)
        } else {
            let text = decode_text(&bytes)?;
            if !text.trim_start().starts_with(['[', '{']) && text.trim().contains('\n') {
                return from_value(&Value::Array(literal::parse_rows(&text)?), ty);
            }
            match literal::parse(&text)? {
                value if is_tensor(&value) || value.get("base64").is_some() => from_value(&value, ty),
                Value::Object(entries) => from_value(&only(entries.into_iter().collect())?, ty),
                value => from_value(&value, ty),
            }
        }
    };
    read().with_context(|| path.display().to_string())
}

fn only<T>(mut named: Vec<(String, T)>) -> Result<T> {
    ensure!(named.len() == 1, "this file holds {} tensors, not one; give it as the file of all feeds", named.len());
    Ok(named.remove(0).1)
}
