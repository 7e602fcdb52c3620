//! Getting at a file's bytes. A small file is read whole; a large one is mapped, and watched for changes.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use bytes::Bytes;
use memmap2::Mmap;

#[cfg(unix)]
use super::guard::Guard;
use tensorscope_core::job::Job;
use tensorscope_core::tensor::alloc::format_bytes;

const SMALLEST_MAPPED: u64 = 16 << 20;
/// The most that is taken from a pipe or out of a compressed file.
const LONGEST_STREAM: usize = u32::MAX as usize;
const STREAM_CHUNK: u64 = 4 << 20;

/// Fails once the file behind some mapped bytes has changed.
pub type ChangeCheck = Arc<dyn Fn() -> Result<()> + Send + Sync>;

/// The bytes at `path`, which may be a pipe, and a check if they are mapped.
pub fn load(path: &Path, job: &Job) -> Result<(Bytes, Option<ChangeCheck>)> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file()
        && metadata.len() >= SMALLEST_MAPPED
        && let Some((bytes, check)) = map(&file, path)
    {
        return Ok((bytes, Some(check)));
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(usize::try_from(metadata.len())?.saturating_add(1))?;
    read_stream(file, &mut bytes, job)?;
    Ok((bytes.into(), None))
}

/// Appends all of `stream` to `bytes`. On failure, what was read stays.
pub fn read_stream(mut stream: impl Read, bytes: &mut Vec<u8>, job: &Job) -> Result<()> {
    while stream.by_ref().take(STREAM_CHUNK).read_to_end(bytes)? > 0 {
        job.check()?;
        ensure!(bytes.len() < LONGEST_STREAM, "it holds more than {}", format_bytes(LONGEST_STREAM as f64));
    }
    Ok(())
}

struct Mapping {
    /// Before `map`, so that it is dropped while the addresses are still ours.
    guard: Guard,
    map: Mmap,
    /// Kept open to ask about this very file, even after its name has passed to another.
    file: File,
    stamp: Stamp,
}

impl Mapping {
    fn ensure_unchanged(&self, name: &str) -> Result<()> {
        let is_unchanged = !self.guard.has_faulted() && stamp(&self.file) == Some(self.stamp);
        ensure!(is_unchanged, "{name} has changed since it was opened; open it again");
        Ok(())
    }
}

type Stamp = (u64, Option<SystemTime>);

fn stamp(file: &File) -> Option<Stamp> {
    file.metadata().ok().map(|metadata| (metadata.len(), metadata.modified().ok()))
}

struct Shared(Arc<Mapping>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0.map
    }
}

/// `None` if the file cannot be mapped safely, and must be read instead.
fn map(file: &File, path: &Path) -> Option<(Bytes, ChangeCheck)> {
    let file = file.try_clone().ok()?;
    let stamp = stamp(&file)?;
    // SAFETY: the map is only read, as plain bytes that are never trusted. If another program cuts the file short,
    // the guard keeps the lost pages readable; if it rewrites the file, the check below disowns what was read.
    let map = unsafe { Mmap::map(&file) }.ok()?;
    let mapping = Arc::new(Mapping { guard: Guard::new(&map)?, map, file, stamp });
    let bytes = Bytes::from_owner(Shared(mapping.clone()));
    let name = path.display().to_string();
    Some((bytes, Arc::new(move || mapping.ensure_unchanged(&name))))
}

/// Windows refuses to shorten a file that is mapped, so there is nothing to guard against.
#[cfg(not(unix))]
struct Guard;

#[cfg(not(unix))]
impl Guard {
    fn new(_mapped: &[u8]) -> Option<Guard> {
        Some(Guard)
    }

    fn has_faulted(&self) -> bool {
        false
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs;
    use std::os::unix::fs::FileExt;

    use super::*;

    const LENGTH: usize = 1 << 18;

    #[test]
    fn a_mapped_file_that_changes_stays_readable_and_is_disowned() {
        type Change = fn(&Path);
        let cases: [(&str, Change, bool); 5] = [
            ("left alone", |_| {}, true),
            ("deleted", |path| fs::remove_file(path).unwrap(), true),
            ("replaced", |path| fs::rename(path.with_extension("new"), path).unwrap(), true),
            ("cut short", |path| fs::write(path, [7; 10]).unwrap(), false),
            ("rewritten", |path| File::options().write(true).open(path).unwrap().write_all_at(&[9], 5).unwrap(), false),
        ];
        for (label, change, stays_valid) in cases {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("model.pb");
            fs::write(path.with_extension("new"), [1; 10]).unwrap();
            fs::write(&path, vec![7; LENGTH]).unwrap();
            let file = File::open(&path).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
            let (bytes, check) = map(&file, &path).unwrap();
            change(&path);
            assert_eq!(bytes.iter().filter(|&&byte| byte == 7).count() == LENGTH, stays_valid, "{label}");
            assert_eq!(check().is_ok(), stays_valid, "{label}");
        }
    }
}
