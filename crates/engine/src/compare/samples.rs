//! The sets of inputs that two models are compared on, from files and folders.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use tensorscope_core::model::ValueId;
use tensorscope_core::tensor::{DType, Tensor};

use super::Side;
use crate::feeds;

/// Data sets keep their classes in folders. A limit also ends a circle of links.
const DEEPEST_FOLDER: usize = 4;
const PICTURE_ENDINGS: [&str; 3] = ["png", "jpg", "jpeg"];

/// Tensors for values of A.
pub type Feeds = Vec<(ValueId, Tensor)>;

/// One set of inputs. It is read when its turn comes, so that a large folder is never in memory at once.
#[derive(Clone)]
pub struct Sample {
    pub name: String,
    pub read: Arc<dyn Fn() -> Result<Feeds> + Send + Sync>,
}

impl Sample {
    pub fn of(name: impl Into<String>, feeds: Feeds) -> Sample {
        Sample { name: name.into(), read: Arc::new(move || Ok(feeds.clone())) }
    }

    /// The sample in a file, or one for each file in a folder, in the order of their names. A picture or an `.npy`
    /// file feeds the one input that suits it. `picture_options` are those of a feed, such as `range=-1..1`.
    pub fn all_in(path: &Path, source: &Side, picture_options: &str) -> Result<Vec<Sample>> {
        let mut files = vec![path.to_owned()];
        if path.is_dir() {
            files = sample_files(path).with_context(|| path.display().to_string())?;
        }
        let sample = |file: PathBuf| {
            let within = file.strip_prefix(path).ok().filter(|name| !name.as_os_str().is_empty());
            let name = within.unwrap_or(&file).display().to_string();
            let source = source.clone();
            let options = picture_options.to_owned();
            Sample { name, read: Arc::new(move || read(&file, &source, &options)) }
        };
        Ok(files.into_iter().map(sample).collect())
    }

    /// The sample with `feeds` besides, which win over its own.
    pub fn with(self, feeds: Feeds) -> Sample {
        let own = self.read;
        Sample { name: self.name, read: Arc::new(move || Ok(overlaid(own()?, feeds.clone()))) }
    }

    /// The sample with `feeds` for the values that it leaves out.
    pub fn or(self, feeds: Feeds) -> Sample {
        let own = self.read;
        Sample { name: self.name, read: Arc::new(move || Ok(overlaid(feeds.clone(), own()?))) }
    }
}

fn overlaid(mut feeds: Feeds, winners: Feeds) -> Feeds {
    feeds.retain(|(value, _)| winners.iter().all(|(fed, _)| fed != value));
    feeds.extend(winners);
    feeds
}

fn has_ending(path: &Path, endings: &[&str]) -> bool {
    path.extension().is_some_and(|given| endings.iter().any(|ending| given.eq_ignore_ascii_case(ending)))
}

fn sample_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut pending = vec![(folder.to_owned(), 0)];
    while let Some((folder, depth)) = pending.pop() {
        for entry in folder.read_dir()? {
            let entry = entry?;
            let path = entry.path();
            if entry.file_name().as_encoded_bytes().starts_with(b".") {
                continue;
            }
            if path.is_file() {
                files.push(path);
            } else if path.is_dir() && depth < DEEPEST_FOLDER {
                pending.push((path, depth + 1));
            }
        }
    }
    let is_data = |path: &PathBuf| has_ending(path, &PICTURE_ENDINGS) || has_ending(path, &["npz", "npy"]);
    // Beside other data, a JSON file holds labels.
    if files.iter().any(is_data) {
        files.retain(is_data);
    } else {
        files.retain(|path| has_ending(path, &["json"]));
    }
    ensure!(!files.is_empty(), "the folder holds no .npz, .npy or .json file, and no PNG or JPEG picture");
    files.sort();
    Ok(files)
}

fn read(path: &Path, source: &Side, picture_options: &str) -> Result<Feeds> {
    let model = &*source.model;
    let is_picture = has_ending(path, &PICTURE_ENDINGS);
    if is_picture || has_ending(path, &["npy"]) {
        let input = only_input(source, is_picture).with_context(|| path.display().to_string())?;
        let ty = &model[input].ty;
        if is_picture && !picture_options.is_empty() {
            return Ok(vec![(input, feeds::parse(&format!("@{}:{picture_options}", path.display()), ty)?)]);
        }
        return Ok(vec![(input, feeds::from_file(path, ty, &Default::default())?)]);
    }
    let mut all = Feeds::new();
    for (name, tensor) in feeds::read_file(path)? {
        let place = || format!("{}: the feed {name:?}", path.display());
        let value = model.find_feed(source.entry, &name).with_context(place)?;
        all.retain(|(earlier, _)| *earlier != value);
        all.push((value, feeds::fit(tensor, &model[value].ty).with_context(place)?));
    }
    Ok(all)
}

fn only_input(source: &Side, is_picture: bool) -> Result<ValueId> {
    let model = &*source.model;
    let mut inputs = model.entry_inputs(source.entry);
    inputs.retain(|&(_, value)| model[value].stored().is_none());
    if is_picture && inputs.len() > 1 {
        inputs.retain(|&(_, value)| {
            model[value].ty.shape.rank() >= Some(3) || model[value].ty.dtype == Some(DType::String)
        });
    }
    match inputs[..] {
        [(_, input)] => Ok(input),
        _ => bail!(
            "the file holds one tensor with no name, and {} has no single input for it; use .npz files",
            model.name
        ),
    }
}
