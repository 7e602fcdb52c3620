//! What `--out` promises: it replaces no input, fails before the work if it cannot write, and leaves nothing behind.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use tensorscope_core::job::Job;
use tensorscope_core::tensor::export;

/// What a shell reports for a command that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

/// Fails if `out` cannot be written, or is one of the command's `inputs` or a file within one.
pub fn check<'a>(out: &Path, inputs: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    // A pipe or a device is written to and not replaced, so it may be both.
    if let Ok(target) = fs::canonicalize(out)
        && target.is_file()
    {
        // No command reads a page, so one may lie in a folder of samples.
        let is_page = target.extension().is_some_and(|ending| ending == "html");
        for input in inputs {
            let is_input =
                fs::canonicalize(input).is_ok_and(|input| target == input || (!is_page && target.starts_with(input)));
            ensure!(!is_input, "{} would overwrite the input {}", out.display(), input.display());
        }
    }
    export::check_writable(out)
}

/// Where a write to `path` lands, once links are followed. The file need not exist, but its folder must.
pub fn real_path(path: &Path) -> Result<PathBuf> {
    if let Ok(real) = fs::canonicalize(path) {
        return Ok(real);
    }
    let path = std::path::absolute(path)?;
    Ok(fs::canonicalize(path.parent().unwrap_or(&path))?.join(path.file_name().unwrap_or_default()))
}

/// Runs `write`, which saves a file. Ctrl-C then first lets it remove its temporary file. Once for a process.
pub fn save(write: impl FnOnce() -> Result<()>) -> Result<()> {
    let job = Job::default();
    let is_writing = Arc::new(AtomicBool::new(true));
    ctrlc::set_handler({
        let job = job.clone();
        let is_writing = is_writing.clone();
        move || {
            // A second Ctrl-C ends a write that blocks.
            let is_repeated = job.is_cancelled();
            job.cancel();
            if is_repeated || !is_writing.load(Ordering::SeqCst) {
                std::process::exit(INTERRUPTED);
            }
        }
    })?;
    let result = job.enter(write);
    is_writing.store(false, Ordering::SeqCst);
    if job.is_cancelled() {
        std::process::exit(INTERRUPTED);
    }
    result
}
