//! Saving tensors as `.npy`, `.npz`, CSV or JSON, so that a failure leaves the old file as it was.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashSet;
use serde::Serializer;

use super::json::TensorJson;
use super::{DType, Tensor, npy, text};
use crate::job::Job;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum FileKind {
    Npy,
    Npz,
    Csv,
    Json,
}

impl FileKind {
    pub const ALL: [FileKind; 4] = [FileKind::Npy, FileKind::Npz, FileKind::Csv, FileKind::Json];

    pub fn extension(self) -> &'static str {
        match self {
            FileKind::Npy => "npy",
            FileKind::Npz => "npz",
            FileKind::Csv => "csv",
            FileKind::Json => "json",
        }
    }

    /// The kind that the path's ending names.
    pub fn of(path: &Path) -> Result<FileKind> {
        let ending = path.extension().unwrap_or_default();
        let kind = FileKind::ALL.into_iter().find(|kind| ending.eq_ignore_ascii_case(kind.extension()));
        kind.with_context(|| format!("{}: the name must end in .npy, .npz, .csv or .json", path.display()))
    }
}

/// Lets `write` fill a temporary file beside `path`, and moves it into place only if all went well.
pub fn write_atomically(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    replace_file(path, Box::new(write)).with_context(|| format!("cannot write {}", path.display()))
}

/// Fails where `write_atomically` would for want of a folder, so that a command can say so before its work.
pub fn check_writable(path: &Path) -> Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().context("it is not a file's name")?;
    ensure!(folder.is_dir(), "the folder {} does not exist", folder.display());
    Ok(())
}

type Writing<'a> = Box<dyn FnOnce(&mut dyn Write) -> Result<()> + 'a>;

fn replace_file(path: &Path, write: Writing) -> Result<()> {
    let fill = |file: &File| -> Result<()> {
        let mut out = BufWriter::with_capacity(1 << 16, file);
        write(&mut out)?;
        Ok(out.flush()?)
    };
    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
        // A pipe or a device must be written to, not replaced.
        return fill(&File::create(path)?);
    }
    // A link stays a link.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().context("it is not a file's name")?;
    ensure!(folder.is_dir(), "the folder {} does not exist", folder.display());
    let temporary = tempfile::Builder::new().prefix(".tensorscope-").make_in(folder, |path| File::create_new(path))?;
    if let Some(existing) = existing {
        ensure!(!existing.permissions().readonly(), "the file is read-only");
        temporary.as_file().set_permissions(existing.permissions())?;
    }
    fill(temporary.as_file())?;
    temporary.as_file().sync_all()?;
    temporary.persist(&path).map_err(|failure| failure.error)?;
    Ok(())
}

/// Saves named tensors in the form that the path's ending names. `.npz` and `.json` can be read back as feeds.
pub fn save(path: &Path, tensors: &[(&str, &Tensor)]) -> Result<()> {
    let kind = FileKind::of(path)?;
    write_atomically(path, |out| write(out, kind, tensors))
}

/// A name that is given twice is written once.
pub fn write(out: &mut dyn Write, kind: FileKind, tensors: &[(&str, &Tensor)]) -> Result<()> {
    let mut seen = FxHashSet::default();
    let tensors: Vec<_> = tensors.iter().copied().filter(|(name, _)| seen.insert(*name)).collect();
    match (kind, &tensors[..]) {
        (FileKind::Npz, _) => npy::write_npz(out, &tensors),
        (FileKind::Json, _) => {
            let entries = tensors.iter().map(|&(name, tensor)| (name, TensorJson::from(tensor)));
            serde_json::Serializer::new(&mut *out).collect_map(entries)?;
            Ok(writeln!(out)?)
        }
        (FileKind::Npy, [(_, tensor)]) => npy::write(out, tensor),
        (FileKind::Csv, [(_, tensor)]) => write_csv(out, tensor),
        _ => bail!("a .{} file holds one tensor, not {}; use .npz or .json", kind.extension(), tensors.len()),
    }
}

/// The last axis runs along a line, and all others down the file. A vector is one column.
fn write_csv(out: &mut dyn Write, tensor: &Tensor) -> Result<()> {
    ensure!(!tensor.dtype().is_handle(), "a {} has no values to save", tensor.dtype());
    let tensor = if tensor.dtype() == DType::Bool { &tensor.cast(DType::U8)? } else { tensor };
    let columns = if let [_, .., last] = tensor.shape() { *last } else { 1 };
    let (job, strings) = (Job::current(), tensor.strings().ok());
    for index in 0..tensor.len() {
        job.advance(index, tensor.len())?;
        let cell = strings.map_or_else(|| text::element(tensor, index), |strings| string_cell(&strings[index]));
        write!(out, "{cell}{}", if (index + 1).is_multiple_of(columns) { '\n' } else { ',' })?;
    }
    Ok(())
}

/// Bytes that are not UTF-8 are written as escapes. An apostrophe keeps a spreadsheet from seeing a formula.
fn string_cell(bytes: &[u8]) -> String {
    let text = str::from_utf8(bytes).map_or_else(|_| bytes.escape_ascii().to_string(), str::to_owned);
    let visible = text.trim_start_matches(|character: char| character.is_whitespace() || character.is_control());
    let is_formula =
        text.starts_with(['\t', '\r']) || visible.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    format!("\"{}{}\"", if is_formula { "'" } else { "" }, text.replace('"', "\"\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_never_becomes_a_formula() {
        let cases: [(&[u8], &str); 6] = [
            (b"=1+1", "\"'=1+1\""),
            (b"  @SUM(A1)", "\"'  @SUM(A1)\""),
            (b"-2\xff", "\"'-2\\xff\""),
            (b"\tx", "\"'\tx\""),
            (b"a\",=1", "\"a\"\",=1\""),
            (b"", "\"\""),
        ];
        for (bytes, expected) in cases {
            assert_eq!(string_cell(bytes), expected);
        }
    }

    #[test]
    fn a_failed_save_leaves_the_old_file_and_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("x.npz");
        let (good, bad) = (Tensor::vector(vec![1.5f32]), Tensor::scalar_string("ends in \0"));
        save(&path, &[("scope/a:0", &good)]).unwrap();
        let error = save(&path, &[("a", &good), ("b", &bad)]).unwrap_err();
        assert!(format!("{error:#}").contains("x.npz: b: string 0 ends in a zero byte"), "{error:#}");
        assert_eq!(npy::read_npz(fs::read(&path).unwrap().into()).unwrap(), [("scope/a:0".to_owned(), good)]);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
