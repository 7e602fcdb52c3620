//! How a tensor is being looked at: the mode, the slice, the axes and the cursor. Tensors of one shape that are shown
//! side by side share one set of options.

use tensorscope_core::tensor::view::{ravel, unravel};
use tensorscope_core::tensor::{DType, Dims};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Mode {
    Table,
    HeatMap,
    Channels,
    Image,
    Line,
    Top,
    Strings,
}

impl Mode {
    pub fn label(self) -> &'static str {
        match self {
            Mode::Table => "Table",
            Mode::HeatMap => "Heat map",
            Mode::Channels => "Channels",
            Mode::Image => "RGB",
            Mode::Line => "Line",
            Mode::Top => "Top",
            Mode::Strings => "Strings",
        }
    }
}

/// The mode that the user chose last for vectors, for planes, and for tensors with more long axes.
#[derive(Clone, Copy, Default)]
pub struct PreferredModes([Option<Mode>; 3]);

impl PreferredModes {
    pub fn get(&self, options: &ViewOptions) -> Option<Mode> {
        self.0[Self::kind(options)]
    }

    pub fn remember(&mut self, options: &ViewOptions) {
        self.0[Self::kind(options)] = Some(options.mode);
    }

    fn kind(options: &ViewOptions) -> usize {
        options.long_axes().count().clamp(1, 3) - 1
    }
}

/// Which form of each element is shown.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum ValueForm {
    Real,
    Stored,
    Both,
    Bits,
}

/// The part of a picture that is in view.
#[derive(Clone, Copy, PartialEq, Debug)]
pub struct PictureCamera {
    /// 1 shows the whole picture.
    pub zoom: f64,
    /// In shares of the picture's width and height.
    pub centre: [f64; 2],
}

impl PictureCamera {
    pub const WHOLE: PictureCamera = PictureCamera { zoom: 1.0, centre: [0.5; 2] };
}

#[derive(Clone, PartialEq, Debug)]
pub struct ViewOptions {
    pub mode: Mode,
    pub values: ValueForm,
    /// A NumPy index that is valid for the tensor.
    pub slice: String,
    /// The shape that the slice leaves, to which the axes and the cursor refer.
    pub shape: Dims,
    pub rows: Option<usize>,
    pub columns: Option<usize>,
    /// The selected element. Its other coordinates choose the plane that is shown.
    pub cursor: Dims,
    /// The cursor moved, and must be scrolled into view.
    pub reveal: bool,
    /// The first visible column and row of the table.
    pub scroll: [f64; 2],
    /// The length of the lines into which the table breaks a vector.
    pub line_length: usize,
    pub camera: PictureCamera,
    /// Whether the colours span three deviations around the mean, rather than all values.
    pub clips_outliers: bool,
}

impl ViewOptions {
    pub fn new(shape: &[usize], dtype: DType, has_labels: bool) -> ViewOptions {
        let (rows, columns) = plane_axes(shape);
        let mut options = ViewOptions {
            mode: Mode::Table,
            values: ValueForm::Real,
            slice: String::new(),
            shape: Dims::from_slice(shape),
            rows,
            columns,
            cursor: Dims::from_elem(0, shape.len()),
            reveal: false,
            scroll: [0.0; 2],
            line_length: 10,
            camera: PictureCamera::WHOLE,
            clips_outliers: false,
        };
        let wanted =
            [(Mode::Strings, true), (Mode::Top, has_labels), (Mode::Image, options.is_rgb()), (Mode::Channels, true)];
        let modes = options.modes(dtype);
        options.mode =
            wanted.iter().find(|(mode, suits)| *suits && modes.contains(mode)).map_or(Mode::Table, |it| it.0);
        options
    }

    /// Takes a new slice, which leaves `shape`. The mode stays if it can.
    pub fn set_slice(&mut self, slice: &str, shape: &[usize], dtype: DType) {
        let fresh = ViewOptions::new(shape, dtype, false);
        let kept = [self.mode, if self.is_picture() { Mode::HeatMap } else { Mode::Table }];
        let mode = kept.into_iter().find(|mode| fresh.modes(dtype).contains(mode)).unwrap_or(fresh.mode);
        *self = ViewOptions {
            mode,
            values: self.values,
            slice: slice.into(),
            clips_outliers: self.clips_outliers,
            ..fresh
        };
    }

    pub fn is_picture(&self) -> bool {
        matches!(self.mode, Mode::HeatMap | Mode::Channels | Mode::Image)
    }

    /// The axes with more than one index.
    pub fn long_axes(&self) -> impl DoubleEndedIterator<Item = usize> + '_ {
        (0..self.shape.len()).filter(|&axis| self.shape[axis] > 1)
    }

    /// The long axes that are neither the rows nor the columns.
    pub fn other_axes(&self) -> impl DoubleEndedIterator<Item = usize> + '_ {
        self.long_axes().filter(|&axis| ![self.rows, self.columns].contains(&Some(axis)))
    }

    /// An axis that could hold red, green and blue.
    pub fn colour_axis(&self) -> Option<usize> {
        let of_size = |size| self.other_axes().rfind(|&axis| self.shape[axis] == size);
        of_size(3).or_else(|| of_size(4))
    }

    fn is_rgb(&self) -> bool {
        self.colour_axis().is_some_and(|axis| self.shape[axis] == 3)
    }

    pub fn modes(&self, dtype: DType) -> Vec<Mode> {
        let long_axes = if self.shape.contains(&0) { 0 } else { self.long_axes().count() };
        match dtype {
            DType::String if long_axes > 1 => vec![Mode::Strings, Mode::Table],
            DType::String => vec![Mode::Strings],
            DType::Resource | DType::Variant => vec![Mode::Table],
            _ => {
                let offered = [
                    (Mode::Table, true),
                    (Mode::HeatMap, long_axes > 1),
                    (Mode::Channels, long_axes > 2),
                    (Mode::Image, long_axes > 2 && self.colour_axis().is_some()),
                    (Mode::Line, long_axes > 0),
                    (Mode::Top, long_axes > 0),
                ];
                offered.into_iter().filter(|(_, is_offered)| *is_offered).map(|(mode, _)| mode).collect()
            }
        }
    }

    pub fn size_of(&self, axis: Option<usize>) -> usize {
        axis.map_or(1, |axis| self.shape[axis])
    }

    /// How far one step along `axis` moves a position.
    pub fn stride_of(&self, axis: Option<usize>) -> usize {
        axis.map_or(0, |axis| self.shape[axis + 1..].iter().product())
    }

    pub fn cursor_on(&self, axis: Option<usize>) -> usize {
        axis.map_or(0, |axis| self.cursor[axis])
    }

    pub fn position(&self) -> usize {
        ravel(&self.cursor, &self.shape)
    }

    /// The cursor's position with its coordinates along `axes` set to zero.
    pub fn origin(&self, axes: impl IntoIterator<Item = usize>) -> usize {
        let mut coordinates = self.cursor.clone();
        for axis in axes {
            coordinates[axis] = 0;
        }
        ravel(&coordinates, &self.shape)
    }

    pub fn select(&mut self, position: usize) {
        self.cursor = unravel(position, &self.shape);
    }

    pub fn go_to(&mut self, position: usize) {
        self.select(position);
        self.reveal = true;
    }

    /// Makes `axis` the rows or the columns. If it was the other of the two, they change places.
    pub fn assign(&mut self, axis: usize, to_rows: bool) {
        let (target, other) =
            if to_rows { (&mut self.rows, &mut self.columns) } else { (&mut self.columns, &mut self.rows) };
        if *other == Some(axis) {
            *other = *target;
        }
        *target = Some(axis);
        self.camera = PictureCamera::WHOLE;
        self.reveal = true;
    }

    /// The axis whose indices are most likely to be channels.
    pub fn channel_axis(&self) -> Option<usize> {
        let beside_the_plane = self.other_axes().max_by_key(|&axis| self.shape[axis]);
        beside_the_plane.or(self.rows.and(self.columns))
    }
}

/// The rows and the columns to begin with: height and width where the shape suggests them, else the last two axes.
fn plane_axes(shape: &[usize]) -> (Option<usize>, Option<usize>) {
    let long: Vec<usize> = (0..shape.len()).filter(|&axis| shape[axis] > 1).collect();
    let square = long.windows(2).find(|pair| pair[1] == pair[0] + 1 && shape[pair[0]] == shape[pair[1]]);
    let (rows, columns) = match (&long[..], square) {
        ([], _) => return (None, None),
        (&[only], _) => return (None, Some(only)),
        ([_, _, _, ..], Some(pair)) => (pair[0], pair[1]),
        (&[.., height, width, last], _) if shape[last] <= 4 || shape.len() >= 4 && shape[height] > 4 => (height, width),
        (&[.., rows, columns], _) => (rows, columns),
    };
    (Some(rows), Some(columns))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shape_suggests_its_plane_and_its_mode() {
        let cases: [(&[usize], _, _); 9] = [
            (&[], (None, None), Mode::Table),
            (&[1, 1000], (None, Some(1)), Mode::Table),
            (&[32, 1, 1, 16], (Some(0), Some(3)), Mode::Table),
            (&[1, 480, 640, 3], (Some(1), Some(2)), Mode::Image),
            (&[1, 3, 480, 640], (Some(2), Some(3)), Mode::Image),
            (&[1, 32, 32, 32], (Some(1), Some(2)), Mode::Channels),
            (&[3, 3, 12, 24], (Some(0), Some(1)), Mode::Channels),
            (&[12, 3, 3, 3], (Some(1), Some(2)), Mode::Image),
            (&[4, 0, 4, 4], (Some(2), Some(3)), Mode::Table),
        ];
        for (shape, plane, mode) in cases {
            let options = ViewOptions::new(shape, DType::F32, false);
            assert_eq!(((options.rows, options.columns), options.mode), (plane, mode), "{shape:?}");
        }
    }
}
