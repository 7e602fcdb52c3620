//! Readers: from the bytes of a file to a `Model`. They know nothing of execution or drawing.
//!
//! The format is found from the content alone. Compression and text encodings are undone here, once for all.

mod file;
mod foreign;
pub mod graphdef;
pub mod mlir;
pub mod recording;
pub mod samples;
pub mod savedmodel;
#[cfg(test)]
mod tests;
pub mod tflite;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use graphdef::Envelope;

use tensorscope_core::job::{Cancelled, Job};
use tensorscope_core::model::{Diagnostic, Model, Severity, SourceText};

const GZIP_MARK: [u8; 3] = [0x1f, 0x8b, 8];

/// Reads the file or SavedModel folder at `path`. A damaged file gives a model with error diagnostics;
/// this fails only when there is nothing to show.
pub fn open(path: &Path, job: &Job) -> Result<Model> {
    let named = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let name = named.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
    let read_path = || {
        job.begin_stage("Reading the file");
        let file = model_file(path)?;
        let (bytes, check) = file::load(&file, job)?;
        let outcome = read_bytes(&name, bytes, Some(&file), job);
        // If the file changed meanwhile, that is the cause of whatever else went wrong.
        check.iter().try_for_each(|check| check())?;
        let mut model = outcome?;
        model.mapped_files.extend(check);
        anyhow::Ok(model)
    };
    read_path().with_context(|| path.display().to_string())
}

/// Reads a model that is already in memory: a sample, or pasted text.
pub fn read(name: &str, bytes: Bytes, job: &Job) -> Result<Model> {
    read_bytes(name, bytes, None, job).with_context(|| name.to_owned())
}

/// The file that holds the graphs of what lies at `path`: `path` itself, unless it is a folder. Among the numbered
/// versions that a model server keeps, the latest is meant.
pub fn model_file(path: &Path) -> Result<PathBuf> {
    if !path.is_dir() {
        return Ok(path.to_owned());
    }
    let inside =
        |folder: &Path| savedmodel::FILE_NAMES.iter().map(|name| folder.join(name)).find(|file| file.is_file());
    let version =
        |entry: std::fs::DirEntry| Some((entry.file_name().to_str()?.parse::<u64>().ok()?, inside(&entry.path())?));
    let latest = || Some(path.read_dir().ok()?.flatten().filter_map(version).max()?.1);
    (inside(path).or_else(latest).or_else(|| inside(&path.join("saved_model")))).context(
        "this folder holds no saved_model.pb or saved_model.pbtxt. Open a SavedModel's folder, or a model's file",
    )
}

fn read_bytes(name: &str, bytes: Bytes, path: Option<&Path>, job: &Job) -> Result<Model> {
    let (bytes, loss) = unpacked(bytes, job)?;
    let mut model = parse(name, &as_utf8(bytes), path, job)?;
    if let Some(loss) = loss {
        model.diagnostics.push(Diagnostic::error(format!("the compressed file is damaged: {loss}")));
    }
    ensure_something_is_left(&model)?;
    model.name = name.to_owned();
    Ok(model)
}

/// The content of a gzip file, or other bytes as they are. If only a part could be unpacked, also the reason.
fn unpacked(bytes: Bytes, job: &Job) -> Result<(Bytes, Option<anyhow::Error>)> {
    if !bytes.starts_with(&GZIP_MARK) {
        return Ok((bytes, None));
    }
    job.begin_stage("Unpacking");
    let mut content = Vec::new();
    let is_damage = |error: &anyhow::Error| {
        error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() != std::io::ErrorKind::OutOfMemory)
    };
    match file::read_stream(flate2::bufread::MultiGzDecoder::new(&bytes[..]), &mut content, job) {
        Ok(()) => Ok((content.into(), None)),
        Err(error) if is_damage(&error) && !content.is_empty() => Ok((content.into(), Some(error))),
        Err(error) if error.is::<Cancelled>() => Err(error),
        Err(error) => Err(error.context("the compressed file cannot be unpacked")),
    }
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
fn parse(name: &str, bytes: &Bytes, path: Option<&Path>, job: &Job) -> Result<Model> {
    let refuse = |description: &str| Err(anyhow!("this is {description}"));
    ensure!(!bytes.trim_ascii().is_empty(), "the file is empty");
    if tflite::looks_like(bytes) {
        tflite::read(bytes, job)
    } else if let Some(description) = foreign::by_mark(bytes).or_else(|| foreign::by_field_names(bytes)) {
        refuse(description)
    } else if let Some(envelope) = Envelope::of_text(bytes) {
        graphdef::read_text(&with_line_feeds(bytes), envelope, path, job)
    } else if let Some(envelope) = Envelope::of_binary(bytes) {
        graphdef::read_binary(bytes, envelope, path, job)
    } else if mlir::looks_like(bytes) {
        let text = with_line_feeds(bytes);
        let mut model = mlir::read(&text, job)?;
        model.source = Some(SourceText::new(text));
        Ok(model)
    } else if let Some(envelope) = Envelope::of_excerpt(bytes) {
        graphdef::read_text(&with_line_feeds(bytes), envelope, path, job)
    } else if let Some(description) = foreign::by_likeness(name, bytes) {
        refuse(description)
    } else {
        let opening = bytes[..bytes.len().min(24)].escape_ascii();
        refuse(&format!("not a GraphDef, SavedModel, MLIR text or tflite file. It begins with \"{opening}\""))
    }
}

fn ensure_something_is_left(model: &Model) -> Result<()> {
    let mut errors = model.diagnostics.iter().filter(|diagnostic| diagnostic.severity == Severity::Error);
    let Some(error) = errors.next().filter(|_| model.nodes.is_empty() && model.values.is_empty()) else {
        return Ok(());
    };
    match (error.offset, &model.source) {
        (Some(offset), Some(source)) => {
            let (line, column) = source.line_and_column(offset);
            bail!("line {line}, column {column}: {}", error.message)
        }
        (Some(offset), None) => bail!("byte {offset}: {}", error.message),
        (None, _) => bail!("{}", error.message),
    }
}
