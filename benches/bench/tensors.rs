//! One 64 MiB tensor of a 1 GiB model in the real window: the wait for its statistics, the time of a frame while its
//! table scrolls, and how much of the file is read. `TENSORS_MODEL` names a file to use in place of the generated one.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::window::{Window, describe_frames};

const LAYERS: usize = 16;
const WIDTH: usize = 4096;
const TENSOR_BYTES: usize = WIDTH * WIDTH * size_of::<f32>();
/// The weights follow the flatbuffer from here on.
const HEADER_BYTES: usize = 1 << 16;
const FULLY_CONNECTED: u64 = 9;

pub fn run() -> Result<()> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let model = match std::env::var_os("TENSORS_MODEL") {
        Some(path) => std::fs::canonicalize(path)?,
        None => write_model(folder.path())?,
    };
    let mut window = Window::open(&model)?;
    let before = resident_mebibytes(&window, &model)?;
    // With the Tensor pane open, selecting a node shows its weights.
    window.act(&["key ctrl+2", "key ctrl+f", "type dense_7/output", "key Return"])?;
    let statistics = window.wait_for("statistics_shown")?;
    let scrolling = window.frames_of(&["mousemove 400 760 click --repeat 150 --delay 40 5"])?;
    window.act(&["click 1"])?;
    let paging = window.frames_of(&["key --repeat 100 --delay 60 Next", "key End"])?;
    let after = resident_mebibytes(&window, &model)?;

    println!("statistics of {} MiB shown after {statistics:.0} ms", TENSOR_BYTES >> 20);
    println!("scrolling: {}", describe_frames(&scrolling));
    println!("paging:    {}", describe_frames(&paging));
    println!("read of the file: {before} MiB when it is opened, {after} MiB at the end");
    ensure!(after < 2 * (TENSOR_BYTES >> 20), "weights were read that nobody looked at");
    Ok(())
}

/// How much of the mapped `model` the window has touched.
fn resident_mebibytes(window: &Window, model: &Path) -> Result<usize> {
    let maps = std::fs::read_to_string(format!("/proc/{}/smaps", window.process_id()))?;
    let name = model.to_string_lossy();
    let after_name = maps.split(&*name).skip(1);
    let sizes = after_name.map(|fields| fields.split("Rss:").nth(1)?.split_whitespace().next()?.parse::<usize>().ok());
    let sizes: Vec<usize> = sizes.collect::<Option<_>>().context("the memory map cannot be read")?;
    ensure!(!sizes.is_empty(), "the model is not mapped");
    Ok(sizes.iter().sum::<usize>() >> 10)
}

/// A piece of a flatbuffer. Its links are relative and point forward, so it can be placed anywhere.
struct Piece {
    bytes: Vec<u8>,
    /// Where a link to the piece must point.
    entry: usize,
}

enum Field {
    Number(u64),
    Link(Piece),
}

impl Piece {
    fn vector<T: bytemuck::Pod>(items: &[T]) -> Piece {
        Piece { bytes: [&(items.len() as u32).to_le_bytes(), bytemuck::cast_slice(items), &[0]].concat(), entry: 0 }
    }

    /// Appends `child`, and points the four bytes at `at` to it.
    fn adopt(&mut self, at: usize, child: &Piece) {
        self.bytes.resize(self.bytes.len().next_multiple_of(8), 0);
        let distance = (self.bytes.len() + child.entry - at) as u32;
        self.bytes[at..at + 4].copy_from_slice(&distance.to_le_bytes());
        self.bytes.extend(&child.bytes);
    }

    fn list(children: &[Piece]) -> Piece {
        let mut list = Piece::vector(&vec![0u32; children.len()]);
        children.iter().enumerate().for_each(|(index, child)| list.adopt(4 + 4 * index, child));
        list
    }

    /// A table with room for six fields of eight bytes, of which `fields` are present.
    fn table(fields: &[(usize, Field)]) -> Piece {
        let mut layout = [16u16, 56, 0, 0, 0, 0, 0, 0];
        fields.iter().for_each(|&(slot, _)| layout[2 + slot] = 8 + 8 * slot as u16);
        let mut table =
            Piece { bytes: [bytemuck::cast_slice(&layout), &16u64.to_le_bytes()[..], &[0; 48]].concat(), entry: 16 };
        for (slot, field) in fields {
            match field {
                Field::Number(number) => table.bytes[24 + 8 * slot..][..8].copy_from_slice(&number.to_le_bytes()),
                Field::Link(child) => table.adopt(24 + 8 * slot, child),
            }
        }
        table
    }
}

/// A stack of dense layers with random weights.
fn write_model(folder: &Path) -> Result<PathBuf> {
    use Field::{Link, Number};
    let indices =
        |indices: &[usize]| Link(Piece::vector(&indices.iter().map(|&index| index as i32).collect::<Vec<_>>()));
    let tensor = |name: &str, rows: usize, buffer: usize| {
        Piece::table(&[
            (0, indices(&[rows, WIDTH])),
            (2, Number(buffer as u64)),
            (3, Link(Piece::vector(name.as_bytes()))),
        ])
    };
    let (mut tensors, mut operators, mut buffers) = (vec![tensor("input", 1, 0)], Vec::new(), vec![Piece::table(&[])]);
    for layer in 0..LAYERS {
        tensors.push(tensor(&format!("dense_{layer}/kernel"), WIDTH, layer + 1));
        tensors.push(tensor(&format!("dense_{layer}/output"), 1, 0));
        operators.push(Piece::table(&[(1, indices(&[2 * layer, 2 * layer + 1])), (2, indices(&[2 * layer + 2]))]));
        let offset = HEADER_BYTES + layer * TENSOR_BYTES;
        buffers.push(Piece::table(&[(1, Number(offset as u64)), (2, Number(TENSOR_BYTES as u64))]));
    }
    let list = |pieces: &[Piece]| Link(Piece::list(pieces));
    let graph =
        Piece::table(&[(0, list(&tensors)), (1, indices(&[0])), (2, indices(&[2 * LAYERS])), (3, list(&operators))]);
    let code = Piece::table(&[(0, Number(FULLY_CONNECTED)), (3, Number(FULLY_CONNECTED))]);
    let mut header = Piece { bytes: b"\0\0\0\0TFL3".to_vec(), entry: 0 };
    header.adopt(0, &Piece::table(&[(0, Number(3)), (1, list(&[code])), (2, list(&[graph])), (4, list(&buffers))]));
    header.bytes.resize(HEADER_BYTES, 0);

    let (path, mut random) = (folder.join("weights.tflite"), fastrand::Rng::with_seed(1));
    let weights: Vec<f32> = (0..WIDTH * WIDTH).map(|_| (random.f32() + random.f32() - 1.0) * 0.05).collect();
    let mut file = File::create(&path)?;
    file.write_all(&header.bytes)?;
    (0..LAYERS).try_for_each(|_| file.write_all(bytemuck::cast_slice(&weights)))?;
    // Writing back must not go on while the window is measured.
    file.sync_all()?;
    Ok(std::fs::canonicalize(path)?)
}
