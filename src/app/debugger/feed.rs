//! One feed of a run: where its tensor comes from.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use tensorscope_core::model::{Model, Name, ValueId};
use tensorscope_core::tensor::{Constant, Shape, Tensor, ValueType, View};
use tensorscope_engine::feeds::{self, ImageOptions};

/// A larger tensor is not spelled out for typing.
const MOST_TYPED_ELEMENTS: usize = 1024;
const LONGEST_TYPED_TEXT: usize = 32 << 10;
const PICTURE_ENDINGS: [&str; 3] = ["png", "jpg", "jpeg"];

#[derive(Clone, Copy, Default, PartialEq, Eq, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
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
#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct FeedSource {
    pub kind: FeedKind,
    pub seed: u64,
    pub range: String,
    /// The sizes to use where the type leaves some open.
    pub shape: String,
    pub text: String,
    pub path: PathBuf,
    pub picture: ImageOptions,
    #[serde(skip)]
    pub given: Option<GivenTensor>,
    /// The file of named feeds that `given` was read from.
    pub given_by: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct GivenTensor {
    /// Where it came from.
    pub origin: String,
    constant: Constant,
}

/// By identity, since the pane looks for changes in every frame.
impl PartialEq for GivenTensor {
    fn eq(&self, other: &GivenTensor) -> bool {
        self.constant.identity() == other.constant.identity()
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
        Feed { value, name: model.short_name(value).clone(), source: FeedSource::default() }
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
    pub fn set_given(&mut self, origin: &str, tensor: impl Into<Constant>) {
        self.kind = FeedKind::Given;
        self.given = Some(GivenTensor { origin: origin.to_owned(), constant: tensor.into() });
        self.given_by = None;
    }

    /// Takes `tensor`, which the file of named feeds at `path` holds.
    pub fn set_given_by(&mut self, path: &Path, tensor: Tensor) {
        self.set_given(&format!("From {}", path.file_name().unwrap_or_default().to_string_lossy()), tensor);
        self.given_by = Some(path.to_owned());
    }

    /// The values as text, if they are few. It reads no file, so the UI thread may call it.
    pub fn literal(&self, ty: &ValueType) -> Option<String> {
        match self.kind {
            FeedKind::Typed => Some(self.text.clone()),
            FeedKind::Given => literal_of(&self.given.as_ref()?.constant),
            FeedKind::File => None,
            FeedKind::Random | FeedKind::Zeros | FeedKind::Ones => {
                let sized = self.sized(ty).ok()?;
                let sizes = sized.shape.dims().unwrap_or_default().iter().map(|size| size.unwrap_or(1));
                if sizes.fold(1, usize::saturating_mul) > MOST_TYPED_ELEMENTS {
                    return None;
                }
                literal_of(&self.build(ty).ok()?.into())
            }
        }
    }

    /// `ty` with the shape that the user has typed.
    fn sized(&self, ty: &ValueType) -> Result<ValueType> {
        let sizes = self.shape.split(['x', '×', ',', ' ', '[', ']']).filter(|size| !size.is_empty());
        let sizes =
            sizes.map(str::parse).collect::<Result<Vec<usize>, _>>().context("write the shape as 1x224x224x3")?;
        Ok(ValueType { shape: if sizes.is_empty() { ty.shape.clone() } else { Shape::fixed(&sizes) }, ..ty.clone() })
    }

    pub fn build(&self, ty: &ValueType) -> Result<Tensor> {
        let sized = self.sized(ty)?;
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
            FeedKind::Given => feeds::fit(self.given.as_ref().context("no tensor is given")?.constant.load()?, ty),
        }
    }
}

/// The stored values as text that a typed feed reads back, if they are few.
pub fn literal_of(constant: &Constant) -> Option<String> {
    if constant.element_count() > MOST_TYPED_ELEMENTS || constant.dtype().is_handle() {
        return None;
    }
    View::from(constant.load().ok()?).to_literal(LONGEST_TYPED_TEXT)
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
