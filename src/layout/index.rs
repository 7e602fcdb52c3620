//! A static tree of rectangles, so that a frame costs what is visible.

use std::ops::Range;

use super::geometry::Rect;

const LEAF_SIZE: usize = 8;

/// Each cell halves its entries along its longer side. Cell `n` has the children `2n` and `2n + 1`.
#[derive(Default)]
pub struct SpatialIndex {
    entries: Vec<(Rect, u32)>,
    cells: Vec<Rect>,
}

impl SpatialIndex {
    pub fn new(rects: impl Iterator<Item = Rect>) -> SpatialIndex {
        let mut entries: Vec<(Rect, u32)> = rects.zip(0..).collect();
        let mut cells = vec![Rect::NOTHING; 2 * entries.len().div_ceil(LEAF_SIZE).next_power_of_two()];
        let mut pending = vec![(1, 0..entries.len())];
        while let Some((cell, range)) = pending.pop() {
            let part = &mut entries[range.clone()];
            let bounds = part.iter().fold(Rect::NOTHING, |bounds, entry| bounds.union(entry.0));
            cells[cell] = bounds;
            if part.len() > LEAF_SIZE {
                let is_wide = bounds.width() > bounds.height();
                let key = |rect: &Rect| if is_wide { rect.min.x + rect.max.x } else { rect.min.y + rect.max.y };
                part.select_nth_unstable_by(part.len() / 2, |a, b| key(&a.0).total_cmp(&key(&b.0)));
                pending.extend(halves(cell, range));
            }
        }
        SpatialIndex { entries, cells }
    }

    /// Calls `visit` for each rectangle that meets `area`, until it returns false. A cluster that is smaller than
    /// `grain` is given once, as its bounds and one of its members.
    pub fn visit(&self, area: Rect, grain: f64, visit: &mut dyn FnMut(Rect, u32) -> bool) {
        let mut pending = vec![(1, 0..self.entries.len())];
        while let Some((cell, range)) = pending.pop() {
            if !self.cells.get(cell).is_some_and(|bounds| bounds.intersects(area)) {
                continue;
            }
            let bounds = self.cells[cell];
            let part = &self.entries[range.clone()];
            let goes_on = if bounds.width().max(bounds.height()) < grain {
                visit(bounds, part[0].1)
            } else if part.len() <= LEAF_SIZE {
                part.iter().filter(|entry| entry.0.intersects(area)).all(|&(rect, index)| visit(rect, index))
            } else {
                pending.extend(halves(cell, range));
                true
            };
            if !goes_on {
                return;
            }
        }
    }

    /// The rectangles that meet `area`, in order, unless there are more than `most`.
    pub fn find(&self, area: Rect, most: usize) -> Option<Vec<u32>> {
        let mut found = Vec::new();
        self.visit(area, 0.0, &mut |_, index| {
            found.push(index);
            found.len() <= most
        });
        if found.len() > most {
            return None;
        }
        found.sort_unstable();
        Some(found)
    }
}

fn halves(cell: usize, range: Range<usize>) -> [(usize, Range<usize>); 2] {
    let middle = range.start + range.len() / 2;
    [(2 * cell, range.start..middle), (2 * cell + 1, middle..range.end)]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::geometry::point;

    #[test]
    fn finds_what_a_scan_finds() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut rect =
            |size: f64| Rect::new(point(random.f64(), random.f64()) * 1000.0, point(random.f64(), random.f64()) * size);
        for count in [0, 1, 8, 9, 16, 17, 65, 1000] {
            let rects: Vec<Rect> = (0..count).map(|_| rect(60.0)).collect();
            let index = SpatialIndex::new(rects.iter().copied());
            for area in (0..20).map(|_| rect(500.0)) {
                let scanned: Vec<u32> = (0..count).filter(|&at| rects[at as usize].intersects(area)).collect();
                assert_eq!(index.find(area, 3).is_some(), scanned.len() <= 3);
                assert_eq!(index.find(area, usize::MAX), Some(scanned));
            }
        }
    }
}
