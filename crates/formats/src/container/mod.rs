//! What a model's bytes lie in: a file in a folder, a zip archive or a bundle. A container lends the readers the
//! files beside the model by name, and notices when one of them changes.

#[expect(unsafe_code, reason = "mapping a file")]
mod file;
#[cfg(unix)]
#[expect(unsafe_code, reason = "handling the signal of a mapped file that was cut short")]
mod guard;
pub mod zip;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use file::ChangeCheck;
pub use file::read_stream;
use rustc_hash::FxHashMap;

use tensorscope_core::job::Job;
use tensorscope_core::model::Attachment;

/// The default lends nothing, as for a sample or pasted text.
#[derive(Default)]
pub struct Container {
    place: Place,
    /// One for each file that is mapped rather than read.
    checks: RefCell<Vec<ChangeCheck>>,
    /// The files that the model has named, by their real paths. Each is loaded once, under whatever names.
    named_files: RefCell<FxHashMap<PathBuf, Bytes>>,
}

#[derive(Default)]
enum Place {
    #[default]
    Memory,
    /// The absolute path of the model's own file.
    File(PathBuf),
    /// The members of an archive, or the sections of a bundle.
    Parts(Rc<[Attachment]>),
}

impl Container {
    /// The container of the file at `path`, which may be a pipe, and that file's bytes.
    pub fn open(path: &Path, job: &Job) -> Result<(Container, Bytes)> {
        let (bytes, check) = file::load(path, job)?;
        let place = Place::File(std::path::absolute(path)?);
        Ok((Container { place, checks: RefCell::new(check.into_iter().collect()), ..Container::default() }, bytes))
    }

    pub(crate) fn of_parts(parts: Rc<[Attachment]>) -> Container {
        Container { place: Place::Parts(parts), ..Container::default() }
    }

    /// The name of the model's own file.
    pub fn file_name(&self) -> Option<&Path> {
        match &self.place {
            Place::File(path) => path.file_name().map(Path::new),
            _ => None,
        }
    }

    pub fn folder(&self) -> Option<&Path> {
        match &self.place {
            Place::File(path) => path.parent(),
            _ => None,
        }
    }

    pub fn contains(&self, name: &Path) -> bool {
        self.folder().is_some_and(|folder| folder.join(name).exists())
    }

    /// A file whose name the format fixes. It may be a link, as in a download cache.
    pub fn read(&self, name: &Path) -> Result<Bytes> {
        let Some(folder) = self.folder() else { bail!("the model was not opened from a folder") };
        let path = folder.join(name);
        // Opening a pipe could wait for ever.
        ensure!(path.metadata()?.is_file(), "it is not a regular file");
        let (bytes, check) = file::load(&path, &Job::default())?;
        self.checks.borrow_mut().extend(check);
        Ok(bytes)
    }

    /// A file whose name the model gives. A model must not get at its user's other files, so this one has to lie
    /// within the model's own folder or bundle, also once links are followed.
    pub fn read_named(&self, name: &str) -> Result<Bytes> {
        if let Place::Parts(parts) = &self.place {
            let part = parts.iter().find(|part| part.name == name);
            return Ok(part.context("the bundle has no such part")?.bytes.clone());
        }
        let folder = self.folder().context("the model was not opened from a folder")?.canonicalize()?;
        let path = folder.join(name).canonicalize()?;
        ensure!(path.starts_with(&folder), "it lies outside the model's folder, or is a link that leads there");
        if let Some(bytes) = self.named_files.borrow().get(&path) {
            return Ok(bytes.clone());
        }
        let bytes = self.read(&path)?;
        self.named_files.borrow_mut().insert(path, bytes.clone());
        Ok(bytes)
    }

    /// Fails if a file has changed since its bytes were lent.
    pub fn ensure_unchanged(&self) -> Result<()> {
        self.checks.borrow().iter().try_for_each(|check| check())
    }

    /// The checks that the model keeps, since its weights still lie in the files.
    pub fn into_checks(self) -> Vec<ChangeCheck> {
        self.checks.into_inner()
    }
}
