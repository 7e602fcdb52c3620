//! Feeds from files, told apart by their content.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use serde_json::Value;

use super::fit::{concrete_shape, fill, fit};
use super::literal::{example_from_text, from_value, is_tensor};
use super::{ImageOptions, decode_text, from_image, is_image, table};
use tensorscope_core::tensor::text::quote_within;
use tensorscope_core::tensor::{DType, Tensor, ValueType, alloc, literal, npy};

/// A whole file, within the memory limit.
pub fn read_bytes(path: &Path) -> Result<Bytes> {
    // A pipe or a device has no size to check beforehand.
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path)?;
    alloc::check(file.metadata()?.len() as usize, 1)?;
    file.take((alloc::left() as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    alloc::check(bytes.len(), 1)?;
    Ok(bytes.into())
}

/// Reads named tensors as they are: an `.npz` archive, or a JSON object from name to tensor or to nested lists.
pub fn read_file(path: &Path) -> Result<Vec<(String, Tensor)>> {
    read_bytes(path).and_then(named_tensors).with_context(|| path.display().to_string())
}

fn named_tensors(bytes: Bytes) -> Result<Vec<(String, Tensor)>> {
    const UNNAMED: &str = "this file holds one tensor with no name; give it as NAME=@FILE";
    if bytes.starts_with(npy::ARCHIVE_MAGIC) {
        return npy::read_npz(bytes);
    }
    ensure!(!bytes.starts_with(npy::MAGIC) && !is_image(&bytes), UNNAMED);
    let entries = match literal::parse(&decode_text(&bytes)?)? {
        value if is_tensor(&value) => bail!(UNNAMED),
        Value::Object(entries) => entries,
        _ => bail!("expected an object from name to tensor"),
    };
    let mut tensors = Vec::new();
    for (name, value) in entries {
        let tensor = from_value(&value, &ValueType::default()).with_context(|| quote_within(name.as_bytes(), 80))?;
        tensors.push((name, tensor));
    }
    Ok(tensors)
}

#[derive(Clone, Copy, Default)]
pub struct FileOptions {
    pub picture: ImageOptions,
    /// Whether a table's first line names its columns. Without it, the content decides.
    pub header: Option<bool>,
}

pub fn from_file(path: &Path, ty: &ValueType, picture: &ImageOptions) -> Result<Tensor> {
    from_file_with(path, ty, &FileOptions { picture: *picture, header: None })
}

/// Reads one tensor as a value of `ty`. A string takes the bytes of any file that is not NumPy's or JSON, such as an
/// encoded image.
pub fn from_file_with(path: &Path, ty: &ValueType, options: &FileOptions) -> Result<Tensor> {
    let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let tensor = read_bytes(path).and_then(|bytes| from_bytes(bytes, &ending, ty, options));
    tensor.with_context(|| path.display().to_string())
}

fn from_bytes(bytes: Bytes, ending: &str, ty: &ValueType, options: &FileOptions) -> Result<Tensor> {
    let is_string = ty.dtype == Some(DType::String);
    let is_raw = matches!(ending, "bin" | "raw");
    if is_image(&bytes) && !is_string && !is_raw {
        return from_image(&bytes, ty, &options.picture);
    }
    ensure!(options.picture == ImageOptions::default(), "image options apply only to a picture that feeds numbers");
    if bytes.starts_with(npy::MAGIC) || ending == "npy" {
        fit(npy::read(bytes)?, ty)
    } else if ending == "npz" {
        fit(only(npy::read_npz(bytes)?)?, ty)
    } else if is_string && ending != "json" {
        let example = decode_text(&bytes).ok().and_then(|text| example_from_text(&text)).transpose()?;
        fill(&Tensor::scalar_string(example.unwrap_or(bytes)), ty)
    } else if is_raw {
        Tensor::from_bytes(ty.dtype.context("raw bytes need a dtype")?, &concrete_shape(ty), bytes)
    } else if matches!(ending, "csv" | "tsv") {
        // Only headings can hold letters of an older encoding, and they are dropped.
        from_text(&encoding_rs::UTF_8.decode(&bytes).0, true, ty, options)
    } else {
        let text = decode_text(&bytes)?;
        from_text(&text, text.trim().contains(['\n', '\r']), ty, options)
    }
}

fn from_text(text: &str, may_be_table: bool, ty: &ValueType, options: &FileOptions) -> Result<Tensor> {
    if may_be_table && !text.trim_start().starts_with(['[', '{']) {
        return from_value(&table::read(text, options.header, ty)?, ty);
    }
    match literal::parse(text)? {
        value if is_tensor(&value) || value.get("base64").is_some() => from_value(&value, ty),
        Value::Object(entries) => from_value(&only(entries.into_iter().collect())?, ty),
        value => from_value(&value, ty),
    }
}

fn only<T>(mut named: Vec<(String, T)>) -> Result<T> {
    ensure!(named.len() == 1, "this file holds {} tensors, not one; give it as the file of all feeds", named.len());
    Ok(named.remove(0).1)
}
