//! The `key=value` options that follow a colon in a feed.

use anyhow::{Context, Result, bail, ensure};

use super::{ImageOptions, Layout, Normalization, Resize};
use tensorscope_core::tensor::{DType, Shape, ValueType};

/// The options that nobody has taken yet.
pub struct Options<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Options<'a> {
    /// A value with no key is the seed.
    pub fn parse(text: &'a str) -> Result<Options<'a>> {
        let mut options = Vec::new();
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            let (key, value) = part.split_once('=').unwrap_or(("seed", part));
            let is_bare = !part.contains('=');
            ensure!(!is_bare || options.is_empty(), "{part:?} is not key=value; write a shape as shape=2x3");
            options.push((key.trim(), value.trim()));
        }
        Ok(Options(options))
    }

    pub fn take(&mut self, key: &str) -> Option<&'a str> {
        let position = self.0.iter().position(|(name, _)| *name == key)?;
        Some(self.0.remove(position).1)
    }

    pub fn take_choice<T: Copy>(&mut self, key: &str, choices: [(&str, T); 2]) -> Result<Option<T>> {
        let Some(given) = self.take(key) else { return Ok(None) };
        match choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(given)) {
            Some(&(_, choice)) => Ok(Some(choice)),
            None => bail!("{key} must be {} or {}, not {given:?}", choices[0].0, choices[1].0),
        }
    }

    /// `ty` as `dtype`, `shape` and `dynamic` complete it.
    pub fn take_type(&mut self, ty: &ValueType) -> Result<ValueType> {
        let mut ty = ty.clone();
        if let Some(name) = self.take("dtype") {
            ty.dtype = Some(DType::from_name(name).with_context(|| format!("{name:?} is not an element type"))?);
        }
        if let Some(shape) = self.take("shape") {
            ty.shape = Shape::fixed(&sizes(shape)?);
        }
        if let Some(size) = self.take("dynamic") {
            let size: usize = size.parse().with_context(|| format!("{size:?} is not a size"))?;
            let dims = ty.shape.dims().context("the rank is unknown; give the whole shape, as in shape=2x3")?;
            ty.shape = Shape::ranked(dims.iter().map(|dim| dim.or(Some(size))));
        }
        Ok(ty)
    }

    pub fn take_image_options(&mut self) -> Result<ImageOptions> {
        let normalization = match self.take("range") {
            None => Normalization::Automatic,
            Some("imagenet") => Normalization::ImageNet,
            Some("caffe") => Normalization::Caffe,
            Some(text) => range(text).map(|(low, high)| Normalization::Range(low as f32, high as f32))?,
        };
        let size = match self.take("size").map(sizes).transpose()?.as_deref() {
            None => None,
            Some(&[side]) => Some((side, side)),
            Some(&[height, width]) => Some((height, width)),
            Some(_) => bail!("size must be HEIGHTxWIDTH"),
        };
        Ok(ImageOptions {
            normalization,
            size,
            resize: self
                .take_choice("resize", [("stretch", Resize::Stretch), ("crop", Resize::Crop)])?
                .unwrap_or_default(),
            layout: self.take_choice("layout", [("nhwc", Layout::ChannelsLast), ("nchw", Layout::ChannelsFirst)])?,
            bgr: self.take_choice("order", [("rgb", false), ("bgr", true)])?.unwrap_or(false),
        })
    }

    pub fn finish(self) -> Result<()> {
        match self.0.first() {
            Some((key, _)) => bail!("the option {key:?} is unknown here, or given twice"),
            None => Ok(()),
        }
    }
}

/// `2x3`; nothing for a scalar.
fn sizes(text: &str) -> Result<Vec<usize>> {
    let sizes = text.split_terminator(['x', 'X', '×']).map(|size| size.trim().parse().ok());
    sizes.collect::<Option<_>>().with_context(|| format!("{text:?} is not a shape such as 2x3"))
}

/// `-1..1`
pub fn range(text: &str) -> Result<(f64, f64)> {
    let bounds = text.split_once("..").and_then(|(low, high)| Some((low.parse().ok()?, high.parse().ok()?)));
    let bounds = bounds.filter(|&(low, high): &(f64, f64)| low <= high && (high - low).is_finite());
    bounds.with_context(|| format!("{text:?} is not a range such as -1..1"))
}
