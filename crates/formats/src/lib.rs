//! Readers: from the bytes of a file to a `Model`. They know nothing of execution or drawing.
//!
//! The format is found from the content alone. Compression and text encodings are undone here, once for all.

#![deny(unsafe_code)]

mod bundle;
mod container;
mod damage;
mod embedded;
mod flatbuffer;
mod foreign;
mod graft;
pub mod graphdef;
pub mod mlir;
pub mod onnx;
mod part;
pub mod recording;
pub mod samples;
pub mod savedmodel;
mod stablehlo;
#[cfg(test)]
mod tests;
pub mod tflite;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
pub use container::Container;
use graphdef::Envelope;
pub use part::Part;

use tensorscope_core::job::{Cancelled, Job};
use tensorscope_core::model::{Diagnostic, Model, Severity};

const GZIP_MARK: [u8; 3] = [0x1f, 0x8b, 8];

/// Reads the file or SavedModel folder at `path`. A damaged file gives a model with error diagnostics;
/// this fails only when there is nothing to show.
pub fn open(path: &Path, job: &Job) -> Result<Model> {
    read_path(path, job).with_context(|| path.display().to_string())
}

fn read_path(path: &Path, job: &Job) -> Result<Model> {
    job.begin_stage("Reading the file");
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let name = absolute.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
    let (container, bytes) = Container::open(&model_file(path)?, job)?;
    let outcome = read_bytes(&name, bytes, &container, job);
    // If a file changed meanwhile, that is the cause of whatever else went wrong.
    container.ensure_unchanged()?;
    let mut model = outcome?;
    model.mapped_files = container.into_checks();
    Ok(model)
}

/// Reads a model that is already in memory: a sample, or pasted text.
pub fn read(name: &str, bytes: Bytes, job: &Job) -> Result<Model> {
    read_bytes(name, bytes, &Container::default(), job).with_context(|| name.to_owned())
}

/// The file that holds the graphs of what lies at `path`: `path` itself, unless it is a folder. Among the numbered
/// versions that a model server keeps, the latest is meant.
pub fn model_file(path: &Path) -> Result<PathBuf> {
    if !path.is_dir() {
        return Ok(path.to_owned());
    }
    let file = saved_model_in(path).or_else(|| latest_version_in(path));
    file.or_else(|| saved_model_in(&path.join("saved_model"))).context(
        "this folder holds no saved_model.pb or saved_model.pbtxt. Open a SavedModel's folder, or a model's file",
    )
}

fn saved_model_in(folder: &Path) -> Option<PathBuf> {
    savedmodel::FILE_NAMES.iter().map(|name| folder.join(name)).find(|file| file.is_file())
}

fn latest_version_in(folder: &Path) -> Option<PathBuf> {
    let versions = folder.read_dir().ok()?.flatten().filter_map(|entry| {
        let number: u64 = entry.file_name().to_str()?.parse().ok()?;
        Some((number, saved_model_in(&entry.path())?))
    });
    versions.max().map(|(_, file)| file)
}

fn read_bytes(name: &str, bytes: Bytes, container: &Container, job: &Job) -> Result<Model> {
    let (bytes, loss) = unpacked(bytes, job)?;
    let file_bytes = bytes.len() as u64;
    let mut model = parse(name, &as_utf8(bytes), container, job)?;
    if let Some(loss) = loss {
        model.diagnostics.push(Diagnostic::error(format!("the compressed file is damaged: {loss}")));
    }
    if model.nodes.is_empty()
        && model.values.is_empty()
        && let Some(error) = first_error(&model)
    {
        return Err(error);
    }
    embedded::open_modules(&mut model, job)?;
    model.name = name.to_owned();
    model.file_bytes = file_bytes;
    Ok(model)
}

/// The content of a gzip file, or other bytes as they are. If only a part could be unpacked, also the reason.
fn unpacked(bytes: Bytes, job: &Job) -> Result<(Bytes, Option<anyhow::Error>)> {
    if !bytes.starts_with(&GZIP_MARK) {
        return Ok((bytes, None));
    }
    job.begin_stage("Unpacking");
    let mut content = Vec::new();
    match container::read_stream(flate2::bufread::MultiGzDecoder::new(&bytes[..]), &mut content, job) {
        Ok(()) => Ok((content.into(), None)),
        Err(error) if is_damage(&error) && !content.is_empty() => Ok((content.into(), Some(error))),
        Err(error) if error.is::<Cancelled>() => Err(error),
        Err(error) => Err(error.context("the compressed file cannot be unpacked")),
    }
}

/// Whether the stream itself is at fault, rather than a limit or a lack of memory.
fn is_damage(error: &anyhow::Error) -> bool {
    error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() != std::io::ErrorKind::OutOfMemory)
}

/// Text that begins with a byte order mark, as UTF-8 without one. Other bytes stay as they are.
fn as_utf8(bytes: Bytes) -> Bytes {
    match encoding_rs::Encoding::for_bom(&bytes) {
        Some((encoding, mark)) if encoding == encoding_rs::UTF_8 => bytes.slice(mark..),
        Some((encoding, _)) => encoding.decode(&bytes).0.into_owned().into(),
        None => bytes,
    }
}

/// Text whose lines end in a carriage return alone, with line feeds instead. Other text stays as it is.
fn with_line_feeds(text: &Bytes) -> Bytes {
    if memchr::memchr(b'\n', text).is_some() || memchr::memchr(b'\r', text).is_none() {
        return text.clone();
    }
    text.iter().map(|&byte| if byte == b'\r' { b'\n' } else { byte }).collect()
}

/// Tries the surest signs first.
fn parse(name: &str, bytes: &Bytes, container: &Container, job: &Job) -> Result<Model> {
    ensure!(!bytes.trim_ascii().is_empty(), "the file is empty");
    if tflite::looks_like(bytes) {
        tflite::read(bytes, container, job)
    } else if mlir::bytecode::looks_like(bytes) {
        mlir::bytecode::read(bytes, job)
    } else if bundle::litertlm::looks_like(bytes) {
        bundle::litertlm::open(bytes)?.read(job)
    } else if bundle::task::looks_like(bytes) {
        bundle::task::open(bytes)?.read(job)
    } else if onnx::looks_like(bytes) {
        onnx::read(bytes, container, job)
    } else if let Some(description) = foreign::by_mark(bytes).or_else(|| foreign::by_field_names(bytes)) {
        bail!("this is {description}")
    } else if let Some(envelope) = Envelope::of_text(bytes) {
        graphdef::read_text(&with_line_feeds(bytes), envelope, container, job)
    } else if let Some(envelope) = Envelope::of_binary(bytes) {
        graphdef::read_binary(bytes, envelope, container, job)
    } else if mlir::text::begins_like(bytes) {
        mlir::text::read(&with_line_feeds(bytes), job)
    } else if let Some(bundle) = bundle::c_array::open(&with_line_feeds(bytes)) {
        bundle.read(job)
    } else if let Some(description) = foreign::source_code(bytes) {
        bail!("this is {description}")
    } else if mlir::text::looks_like(bytes) {
        mlir::text::read(&with_line_feeds(bytes), job)
    } else if let Some(envelope) = Envelope::of_excerpt(bytes) {
        graphdef::read_text(&with_line_feeds(bytes), envelope, container, job)
    } else if let Some(description) = foreign::by_likeness(name, bytes) {
        bail!("this is {description}")
    } else {
        let opening = bytes[..bytes.len().min(24)].escape_ascii();
        bail!("this is not a GraphDef, SavedModel, MLIR, tflite or ONNX file. It begins with \"{opening}\"")
    }
}

/// The first error among a model's diagnostics, with its place.
fn first_error(model: &Model) -> Option<anyhow::Error> {
    let error = model.diagnostics.iter().find(|diagnostic| diagnostic.severity == Severity::Error)?;
    Some(match (error.offset, &model.source) {
        (Some(offset), Some(source)) => {
            let (line, column) = source.line_and_column(offset);
            anyhow!("line {line}, column {column}: {}", error.message)
        }
        (Some(offset), None) => anyhow!("byte {offset}: {}", error.message),
        (None, _) => anyhow!("{}", error.message),
    })
}
