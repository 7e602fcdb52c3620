//! A tensor laid out as one picture: a single plane, or a tile for each channel or filter.

use std::ops::Range;

use anyhow::Result;
use eframe::egui::{Color32, ColorImage};

use super::colours::{ColourScale, NOT_FINITE, share};
use super::options::{Mode, ViewOptions};
use tensorscope_core::job::Job;
use tensorscope_core::tensor::View;

/// Every pair here is x first, then y, and counts cells: one for each element, or for each three in colour.
#[derive(Clone, PartialEq, Debug)]
pub struct Mosaic {
    origin: usize,
    pub tile: [usize; 2],
    strides: [usize; 2],
    /// The size and the stride of each axis that the tiles run through, the fastest first.
    tile_axes: Vec<(usize, usize)>,
    tiles: usize,
    across: usize,
    gap: usize,
    /// From red to green, and from green to blue.
    pub colour_stride: Option<usize>,
}

impl Mosaic {
    /// The tiles fill a rectangle of about the proportion `aspect`, width over height.
    pub fn new(options: &ViewOptions, aspect: f32) -> Mosaic {
        let colour_axis = if options.mode == Mode::Image { options.colour_axis() } else { None };
        let mut tiled = Vec::new();
        if options.mode != Mode::HeatMap {
            tiled.extend(options.other_axes().rev().filter(|&axis| Some(axis) != colour_axis));
        }
        let plane = [options.columns, options.rows];
        let tile = plane.map(|axis| options.size_of(axis));
        let tiles: usize = tiled.iter().map(|&axis| options.shape[axis]).product();
        let gap = (tile[0].min(tile[1]) / 20).max(1);

        let pitch = tile.map(|side| (side + gap) as f64);
        let ideal_down = (tiles as f64 * pitch[0] / (pitch[1] * f64::from(aspect))).sqrt();
        let extent =
            |down: usize| (tiles.div_ceil(down) as f64 * pitch[0] / f64::from(aspect)).max(down as f64 * pitch[1]);
        let [fewer, more] = [ideal_down.floor(), ideal_down.ceil()].map(|down| (down as usize).clamp(1, tiles));
        let mut across = tiles.div_ceil(if extent(fewer) <= extent(more) { fewer } else { more });
        // With two axes of tiles, a row holds whole runs of the faster one.
        if let [fastest, _, ..] = tiled[..]
            && across >= options.shape[fastest] - options.shape[fastest] / 3
        {
            let run = options.shape[fastest];
            across = ((across + run / 2) / run * run).min(tiles);
        }
        Mosaic {
            origin: options.origin(plane.into_iter().flatten().chain(colour_axis).chain(tiled.iter().copied())),
            tile,
            strides: plane.map(|axis| options.stride_of(axis)),
            tile_axes: tiled.iter().map(|&axis| (options.shape[axis], options.stride_of(Some(axis)))).collect(),
            tiles,
            across,
            gap,
            colour_stride: colour_axis.map(|axis| options.stride_of(Some(axis))),
        }
    }

    pub fn size(&self) -> [usize; 2] {
        let counts = [self.across, self.tiles.div_ceil(self.across)];
        [0, 1].map(|axis| counts[axis].saturating_mul(self.tile[axis] + self.gap) - self.gap)
    }

    /// The element in a cell (the red one, in colour); none in a gap.
    pub fn position(&self, cell: [usize; 2]) -> Option<usize> {
        let [(column, x), (row, y)] = [0, 1].map(|axis| {
            let pitch = self.tile[axis] + self.gap;
            (cell[axis] / pitch, cell[axis] % pitch)
        });
        let mut tile = row.checked_mul(self.across)?.checked_add(column)?;
        if x >= self.tile[0] || y >= self.tile[1] || column >= self.across || tile >= self.tiles {
            return None;
        }
        let mut position = self.origin + x * self.strides[0] + y * self.strides[1];
        for &(size, stride) in &self.tile_axes {
            position += tile % size * stride;
            tile /= size;
        }
        Some(position)
    }

    /// From the corner of one tile to that of the next.
    pub fn pitch(&self) -> [usize; 2] {
        self.tile.map(|side| side + self.gap)
    }

    pub fn cell_of(&self, position: usize) -> [usize; 2] {
        let coordinate = |size: usize, stride: usize| position / stride.max(1) % size;
        let tile = self.tile_axes.iter().rev().fold(0, |tile, &(size, stride)| tile * size + coordinate(size, stride));
        let place = [tile % self.across, tile / self.across];
        [0, 1].map(|axis| {
            place[axis].saturating_mul(self.tile[axis] + self.gap) + coordinate(self.tile[axis], self.strides[axis])
        })
    }
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Paint {
    Scale(ColourScale),
    /// The values that are black and white.
    Rgb(f64, f64),
}

/// A part of a mosaic, with one pixel for every `steps` cells.
#[derive(Clone, PartialEq, Debug)]
pub struct MosaicCrop {
    pub mosaic: Mosaic,
    pub cells: [Range<usize>; 2],
    pub steps: [usize; 2],
    pub paint: Paint,
}

impl MosaicCrop {
    pub fn pixels(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.cells[axis].len().div_ceil(self.steps[axis]))
    }

    pub fn render(&self, view: &View, job: &Job) -> Result<ColorImage> {
        let size = self.pixels();
        let mut pixels = Vec::new();
        let channels = if self.mosaic.colour_stride.is_some() { 3 } else { 1 };
        let stride = self.mosaic.colour_stride.unwrap_or(0);
        for y in self.cells[1].clone().step_by(self.steps[1]) {
            job.check()?;
            let line = self.cells[0].clone().step_by(self.steps[0]);
            let line: Vec<Option<usize>> = line.map(|x| self.mosaic.position([x, y])).collect();
            let positions =
                line.iter().flatten().flat_map(|red| (0..channels).map(move |channel| red + channel * stride));
            let numbers = view.numbers_at(&positions.collect::<Vec<_>>())?;
            let mut colours = numbers.chunks(channels).map(|numbers| self.paint.colour(numbers));
            pixels.extend(line.iter().map(|cell| cell.and_then(|_| colours.next()).unwrap_or(Color32::TRANSPARENT)));
        }
        Ok(ColorImage::new(size, pixels))
    }
}

impl Paint {
    fn colour(&self, numbers: &[f64]) -> Color32 {
        match (self, numbers) {
            (Paint::Scale(scale), &[number]) => scale.colour(number),
            (&Paint::Rgb(black, white), &[r, g, b]) if numbers.iter().all(|number| number.is_finite()) => {
                let [r, g, b] = [r, g, b].map(|number| (share(number, black, white) * 255.0).round() as u8);
                Color32::from_rgb(r, g, b)
            }
            _ => NOT_FINITE,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tensorscope_core::tensor::{DType, Tensor};

    #[test]
    fn every_element_has_one_cell() {
        let shapes: [&[usize]; 3] = [&[1, 4, 4, 7], &[3, 3, 2, 5], &[5, 6, 9, 2]];
        for shape in shapes {
            let mosaic =
                Mosaic::new(&ViewOptions { mode: Mode::Channels, ..ViewOptions::new(shape, DType::F32, false) }, 2.0);
            let [width, height] = mosaic.size();
            let cells = (0..height).flat_map(|y| (0..width).map(move |x| [x, y]));
            let mut found: Vec<_> = cells.filter_map(|cell| Some((mosaic.position(cell)?, cell))).collect();
            found.sort();
            let expected = (0..shape.iter().product()).map(|position| (position, mosaic.cell_of(position)));
            assert_eq!(found, expected.collect::<Vec<_>>(), "{shape:?}");
        }
    }

    #[test]
    fn channels_first_become_colours() {
        let planes = vec![1.0, 0.0, 0.0, f32::NAN, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0];
        let view = View::from(Tensor::new(&[1, 3, 2, 2], planes).unwrap());
        let mosaic = Mosaic::new(&ViewOptions::new(&view.shape(), DType::F32, false), 1.0);
        let crop = MosaicCrop { mosaic, cells: [0..2, 0..2], steps: [1, 1], paint: Paint::Rgb(0.0, 1.0) };
        let pixels = crop.render(&view, &Job::default()).unwrap().pixels;
        assert_eq!(pixels, [Color32::RED, Color32::GREEN, Color32::BLUE, NOT_FINITE]);
    }
}
