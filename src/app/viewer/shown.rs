//! What each mode of the pane draws from.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;

use super::options::ViewOptions;
use tensorscope_core::job::Job;
use tensorscope_core::tensor::View;
use tensorscope_core::tensor::slice::Index;
use tensorscope_core::tensor::stats::Statistics;
use tensorscope_core::tensor::view::chunks;

/// The tensor as one frame shows it.
pub struct ShownTensor<'a> {
    /// The real or the stored values, as the options ask.
    pub view: &'a View,
    pub stored: &'a View,
    pub real: Option<&'a View>,
    pub statistics: Option<&'a Statistics>,
    /// Of all the tensors in view that share their colours with this one.
    pub alike: &'a [Arc<Statistics>],
    /// Changes whenever `view` does.
    pub version: u64,
    /// Whether the cursor must be scrolled into view in this frame.
    pub reveals: bool,
    /// Whether the controls belong to this tensor, and not to one beside it.
    pub leads: bool,
}

impl ShownTensor<'_> {
    /// `[0, 3]  0.25`
    pub fn describe(&self, position: usize) -> String {
        format!("{}  {}", self.view.place(position), self.view.text(position, 60))
    }

    /// The values along the columns, through the cursor.
    pub fn series(&self, options: &ViewOptions) -> Series {
        let index = |(axis, &at): (usize, &usize)| {
            if options.columns == Some(axis) { Index::whole(options.shape[axis]) } else { Index::At(at) }
        };
        let view = self.view.indexed(&options.cursor.iter().enumerate().map(index).collect::<Vec<_>>());
        Series {
            view,
            version: self.version,
            origin: options.origin(options.columns),
            stride: options.stride_of(options.columns),
        }
    }
}

/// The values along one axis.
#[derive(Clone)]
pub struct Series {
    view: View,
    version: u64,
    origin: usize,
    stride: usize,
}

impl PartialEq for Series {
    fn eq(&self, other: &Series) -> bool {
        (self.version, self.origin, self.stride) == (other.version, other.origin, other.stride)
    }
}

impl Series {
    pub fn len(&self) -> usize {
        self.view.len()
    }

    /// The position in the view that the series was taken from.
    pub fn position(&self, index: usize) -> usize {
        self.origin + index * self.stride
    }

    /// The whole tensor's coordinate.
    pub fn coordinate(&self, index: usize) -> usize {
        self.view.axes().first().map_or(index, |axis| axis.coordinate(index))
    }

    /// Visits each index with its value; of a splat, which may be endless, only the first few.
    pub fn scan(&self, mut indices: Range<usize>, job: &Job, visit: &mut dyn FnMut(usize, f64)) -> Result<()> {
        if self.view.is_uniform() {
            indices.end = indices.end.min(indices.start + 128);
        }
        for chunk in chunks(indices, 1 << 14) {
            job.check()?;
            for (index, value) in chunk.clone().zip(self.view.numbers(chunk)?) {
                visit(index, value);
            }
        }
        Ok(())
    }
}
