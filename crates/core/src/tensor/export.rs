//! Saving tensors as `.npy`, `.npz`, CSV or JSON, so that a failure leaves the old file as it was.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashSet;
use serde::{Serialize, Serializer};
use tempfile::NamedTempFile;

use super::json::{self, TensorJson};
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
/// Once the thread's job is cancelled, the next write fails.
pub fn write_atomically(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    replace_file(path, Box::new(write)).with_context(|| format!("cannot write {}", path.display()))
}

/// Fails if `write_atomically` could not even begin, so that long work need not be done in vain.
pub fn check_writable(path: &Path) -> Result<()> {
    if is_pipe_or_device(path) {
        return Ok(());
    }
    temporary_for(path).map(drop).with_context(|| format!("cannot write {}", path.display()))
}

type Writing<'a> = Box<dyn FnOnce(&mut dyn Write) -> Result<()> + 'a>;

struct Cancellable<'a> {
    file: &'a File,
    job: &'a Job,
}

impl Write for Cancellable<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.job.check().map_err(io::Error::other)?;
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

fn fill(file: &File, write: Writing) -> Result<()> {
    let job = Job::current();
    let mut out = BufWriter::with_capacity(1 << 16, Cancellable { file, job: &job });
    let outcome = write(&mut out).and_then(|()| Ok(out.flush()?));
    // Writers wrap the error of a cancelled write in their own, where callers would not find it.
    job.check()?;
    outcome
}

/// Such a file must be written to, not replaced.
fn is_pipe_or_device(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

/// A new file with the permissions of the one at `path`, and the real path at which it is to end up.
fn temporary_for(path: &Path) -> Result<(NamedTempFile, PathBuf)> {
    ensure!(!path.is_dir(), "it is a folder");
    // A link stays a link.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().context("it is not a file's name")?;
    ensure!(folder.is_dir(), "the folder {} does not exist", folder.display());
    let temporary = tempfile::Builder::new().prefix(".tensorscope-").make_in(folder, |path| File::create_new(path))?;
    if let Ok(existing) = fs::metadata(&path) {
        ensure!(!existing.permissions().readonly(), "the file is read-only");
        temporary.as_file().set_permissions(existing.permissions())?;
    }
    Ok((temporary, path))
}

fn replace_file(path: &Path, write: Writing) -> Result<()> {
    if is_pipe_or_device(path) {
        return fill(&File::create(path)?, write);
    }
    let (temporary, path) = temporary_for(path)?;
    fill(temporary.as_file(), write)?;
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
            json::write(&mut *out, &ByName(&tensors))?;
            Ok(writeln!(out)?)
        }
        (FileKind::Npy, [(_, tensor)]) => npy::write(out, tensor),
        (FileKind::Csv, [(_, tensor)]) => write_csv(out, tensor),
        _ => bail!("a .{} file holds one tensor, not {}; use .npz or .json", kind.extension(), tensors.len()),
    }
}

/// An object from each name to its tensor.
struct ByName<'a>(&'a [(&'a str, &'a Tensor)]);

impl Serialize for ByName<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|&(name, tensor)| (name, TensorJson::from(tensor))))
    }
}

/// The last axis runs along a line, and all others down the file. A vector is one column.
fn write_csv(out: &mut dyn Write, tensor: &Tensor) -> Result<()> {
    ensure!(!tensor.dtype().is_handle(), "a {} has no values to save", tensor.dtype());
    let tensor = if tensor.dtype() == DType::Bool { &tensor.cast(DType::U8)? } else { tensor };
    let columns = if let [_, .., last] = tensor.shape() { *last } else { 1 };
    let job = Job::current();
    for index in 0..tensor.len() {
        job.advance(index, tensor.len())?;
        let cell = match tensor.dtype() {
            DType::String => string_cell(&tensor.strings()?[index]),
            _ => text::element(tensor, index),
        };
        write!(out, "{cell}{}", if (index + 1).is_multiple_of(columns) { '\n' } else { ',' })?;
    }
    Ok(())
}

/// Control characters and bytes that are not UTF-8 are written as escapes, but for the tabs and line feeds that
/// quotes protect. An apostrophe keeps a spreadsheet from seeing a formula.
pub fn string_cell(bytes: &[u8]) -> String {
    let mut cell = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '"' => cell.push_str("\"\""),
                '\t' | '\n' => cell.push(character),
                _ if text::is_control(character) => text::push_escaped(&mut cell, character),
                _ => cell.push(character),
            }
        }
        cell.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    let is_formula =
        cell.starts_with('\t') || cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    format!("\"{}{cell}\"", if is_formula { "'" } else { "" })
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
    fn no_control_character_is_saved_raw() {
        let strings = Tensor::scalar_string("\x1b]0;x\x07\u{9b}\u{202e}é\r\n");
        let mut csv = Vec::new();
        write(&mut csv, FileKind::Csv, &[("s", &strings)]).unwrap();
        assert_eq!(str::from_utf8(&csv).unwrap(), "\"\\x1b]0;x\\x07\\u{9b}\\u{202e}é\\r\n\"\n");
        let mut json = Vec::new();
        write(&mut json, FileKind::Json, &[("\x7f\u{85}", &strings)]).unwrap();
        assert!(!str::from_utf8(&json).unwrap().trim_end().contains(text::is_control));
    }

    #[test]
    fn no_member_of_an_archive_unpacks_outside_its_folder() {
        let cases = [
            ("scope/a:0", "scope/a:0.npy"),
            ("%25", "%25.npy"),
            ("../../up", "..&#47;..&#47;up.npy"),
            ("a/../../up", "a&#47;..&#47;..&#47;up.npy"),
            ("/etc/x", "&#47;etc&#47;x.npy"),
            ("C:/x", "C:&#47;x.npy"),
            ("..\\up\x1b", "..&#92;up&#27;.npy"),
            ("a&b&#47;", "a&b&#38;#47;.npy"),
        ];
        let tensor = Tensor::scalar(1);
        for (name, member) in cases {
            let mut bytes = Vec::new();
            write(&mut bytes, FileKind::Npz, &[(name, &tensor)]).unwrap();
            let mut archive = zip::ZipArchive::new(std::io::Cursor::new(&bytes)).unwrap();
            assert_eq!(archive.by_index(0).unwrap().name_raw(), member.as_bytes());
            assert_eq!(npy::read_npz(bytes.into()).unwrap()[0].0, name);
        }
    }

    #[test]
    fn neither_a_check_nor_a_cancelled_save_leaves_a_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("x.npz");
        check_writable(&path).unwrap();
        assert!(check_writable(folder.path()).is_err() && check_writable(&path.join("y.npz")).is_err());
        let job = Job::default();
        job.cancel();
        let error = job.enter(|| save(&path, &[("a", &Tensor::scalar(1))])).unwrap_err();
        assert!(error.is::<crate::job::Cancelled>(), "{error:#}");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }

    #[test]
    fn a_failed_save_leaves_the_old_file_and_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("x.npz");
        let good = Tensor::vector(vec![1.5f32]);
        let bad = Tensor::scalar_string("ends in \0");
        save(&path, &[("scope/a:0", &good)]).unwrap();
        let error = save(&path, &[("a", &good), ("b", &bad)]).unwrap_err();
        assert!(format!("{error:#}").contains("x.npz: b: string 0 ends in a zero byte"), "{error:#}");
        assert_eq!(npy::read_npz(fs::read(&path).unwrap().into()).unwrap(), [("scope/a:0".to_owned(), good)]);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
