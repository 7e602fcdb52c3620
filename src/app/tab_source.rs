//! Where a model comes from, and which tab it is in.

use std::path::{Path, PathBuf};

use bytes::Bytes;

use tensorscope_formats::samples::Sample;

/// Tabs stand in the order of their ids.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct TabId(pub u64);

#[derive(Clone)]
pub enum TabSource {
    File(PathBuf),
    Sample(&'static Sample),
    Pasted(Bytes),
}

impl TabSource {
    pub fn file(path: &Path) -> TabSource {
        TabSource::File(std::path::absolute(path).unwrap_or_else(|_| path.to_owned()))
    }

    pub fn path(&self) -> Option<&Path> {
        if let TabSource::File(path) = self { Some(path) } else { None }
    }

    pub fn name(&self) -> String {
        match self {
            TabSource::File(path) => path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned(),
            TabSource::Sample(sample) => sample.file_name.to_owned(),
            TabSource::Pasted(_) => "Pasted text".to_owned(),
        }
    }

    /// The name, after the folder that tells it from any namesake among `others`.
    pub fn name_among<'a>(&self, others: impl Iterator<Item = &'a TabSource>) -> String {
        let TabSource::File(path) = self else { return self.name() };
        let mut shared = 0;
        for other in others {
            if let TabSource::File(other) = other
                && other != path
            {
                let pairs = path.iter().rev().zip(other.iter().rev());
                shared = shared.max(pairs.take_while(|(own, other)| own == other).count());
            }
        }
        let folder = path.iter().rev().nth(shared).unwrap_or_default().to_string_lossy();
        match shared {
            0 => self.name(),
            1 => format!("{folder}/{}", self.name()),
            _ => format!("{folder}/…/{}", self.name()),
        }
    }

    pub fn description(&self) -> String {
        match self {
            TabSource::File(path) => path.display().to_string(),
            TabSource::Sample(sample) => sample.description.to_owned(),
            TabSource::Pasted(_) => "From the clipboard".to_owned(),
        }
    }

    pub fn is_same(&self, other: &TabSource) -> bool {
        match (self, other) {
            (TabSource::File(own), TabSource::File(other)) => own == other,
            (TabSource::Sample(own), TabSource::Sample(other)) => own.name == other.name,
            _ => false,
        }
    }
}

/// Whether the sample is there to be compared with its source.
pub fn is_faulty(sample: &Sample) -> bool {
    ["shapes-faulty", "transformer-int8"].contains(&sample.name)
}
