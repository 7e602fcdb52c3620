//! One feed of a run: where its tensor comes from.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use tensorscope_core::model::{Model, Name, ValueId};
use tensorscope_core::tensor::{Shape, Tensor, ValueType};
use tensorscope_engine::feeds::{self, ImageOptions};

const PICTURE_ENDINGS: [&str; 3] = ["png", "jpg", "jpeg"];

#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub enum FeedKind {
    #[default]
    Random,
    Zeros,
    Ones,
    Typed,
    File,
    /// A tensor that is already in memory.
    Given,
}

/// The settings of every kind are kept, so that trying another loses nothing.
#[derive(Clone, Default, PartialEq)]
pub struct FeedSource {
    pub kind: FeedKind,
    pub seed: u64,
    pub range: String,
    /// The sizes to use where the type leaves some open.
    pub shape: String,
    pub text: String,
    pub path: PathBuf,
    pub picture: ImageOptions,
    pub given: Option<GivenTensor>,
}

#[derive(Clone)]
pub struct GivenTensor {
    /// Where it came from.
    pub origin: String,
    tensor: Arc<Tensor>,
}

/// By identity, since the pane looks for changes in every frame.
impl PartialEq for GivenTensor {
    fn eq(&self, other: &GivenTensor) -> bool {
        Arc::ptr_eq(&self.tensor, &other.tensor)
    }
}

#[derive(Clone)]
pub struct Feed {
    pub value: ValueId,
    pub name: Name,
    pub source: FeedSource,
}

impl Feed {
    pub fn new(model: &Model, value: ValueId) -> Feed {
        Feed { value, name: model[value].name.clone(), source: FeedSource::default() }
    }

    /// The same feed, but if it is random, with the seed that lies `draws` further on.
    pub fn redrawn(&self, draws: u64) -> Feed {
        Feed {
            source: FeedSource { seed: self.source.seed.wrapping_add(draws), ..self.source.clone() },
            ..self.clone()
        }
    }

    pub fn build(&self, model: &Model) -> Result<Tensor> {
        self.source.build(&model[self.value].ty).with_context(|| format!("the feed for {:?}", self.name))
    }
}

pub fn is_picture(path: &Path) -> bool {
    path.extension().is_some_and(|ending| PICTURE_ENDINGS.iter().any(|known| ending.eq_ignore_ascii_case(known)))
}

impl FeedSource {
    pub fn set_file(&mut self, path: PathBuf) {
        self.kind = FeedKind::File;
        self.path = path;
    }

    pub fn set_given(&mut self, origin: String, tensor: Tensor) {
        self.kind = FeedKind::Given;
        self.given = Some(GivenTensor { origin, tensor: Arc::new(tensor) });
    }

    fn build(&self, ty: &ValueType) -> Result<Tensor> {
        let sizes = self.shape.split(['x', '×', ',', ' ', '[', ']']).filter(|size| !size.is_empty());
        let sizes =
            sizes.map(str::parse).collect::<Result<Vec<usize>, _>>().context("write the shape as 1x224x224x3")?;
        let sized =
            ValueType { shape: if sizes.is_empty() { ty.shape.clone() } else { Shape::fixed(&sizes) }, ..ty.clone() };
        match self.kind {
            FeedKind::Random if self.range.trim().is_empty() => feeds::random(&sized, self.seed),
            FeedKind::Random => feeds::parse(&format!("random:{},range={}", self.seed, self.range.trim()), &sized),
            FeedKind::Zeros => feeds::zeros(&sized),
            FeedKind::Ones => feeds::ones(&sized),
            FeedKind::Typed => feeds::from_literal(&self.text, ty),
            FeedKind::File => {
                ensure!(!self.path.as_os_str().is_empty(), "no file is chosen");
                feeds::from_file(&self.path, &sized, &self.picture)
            }
            FeedKind::Given => {
                feeds::fit(Tensor::clone(&self.given.as_ref().context("no tensor is given")?.tensor), ty)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tensorscope_core::tensor::DType;

    #[test]
    fn a_typed_shape_fixes_open_sizes() {
        let ty = ValueType::tensor(DType::F32, Shape::from_signed([-1, 3]));
        for (shape, expected) in [("", Some([1, 3])), ("4x3", Some([4, 3])), ("[2, 3]", Some([2, 3])), ("two", None)] {
            let built = FeedSource { shape: shape.to_owned(), ..FeedSource::default() }.build(&ty);
            assert_eq!(built.ok().map(|tensor| tensor.dims().unwrap()), expected, "{shape}");
        }
    }
}
