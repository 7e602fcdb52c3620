//! The log behind `--timings`: one JSON line for each frame, and one when a graph is first on screen.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use eframe::egui::{Context, FullOutput, Plugin, RawInput};
use serde_json::json;

pub struct Timings {
    log: File,
    process_start: Instant,
    frame_start: Option<Instant>,
    /// The box counts of the graphs that the current frame is the first to show.
    drawn: Vec<usize>,
}

impl Timings {
    pub fn appending_to(path: &Path, process_start: Instant) -> Result<Timings> {
        let log = File::options().create(true).append(true).open(path);
        let log = log.with_context(|| format!("cannot write timings to {}", path.display()))?;
        Ok(Timings { log, process_start, frame_start: None, drawn: Vec::new() })
    }

    /// The line is written when the next frame begins, so that it counts the driver's drawing of this one.
    pub fn note_graph_drawn(ctx: &Context, boxes: usize) {
        if ctx.with_plugin(|timings: &mut Timings| timings.drawn.push(boxes)).is_some() {
            ctx.request_repaint();
        }
    }

    /// Logs how long something took, if there is a log.
    pub fn note(ctx: &Context, event: &str, duration: Duration) {
        ctx.with_plugin(|timings: &mut Timings| timings.write(&json!({"event": event, "ms": milliseconds(duration)})));
    }

    fn write(&mut self, line: &serde_json::Value) {
        // A full disk must not disturb the window that is being measured.
        let _ = self.log.write_all(format!("{line}\n").as_bytes());
    }
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}

impl Plugin for Timings {
    fn debug_name(&self) -> &'static str {
        "timings"
    }

    fn input_hook(&mut self, _: &Context, _: &mut RawInput) {
        if self.frame_start.is_none() {
            let ms = milliseconds(self.process_start.elapsed());
            for boxes in std::mem::take(&mut self.drawn) {
                self.write(&json!({"event": "graph_drawn", "ms": ms, "nodes": boxes}));
            }
            self.frame_start = Some(Instant::now());
        }
    }

    fn output_hook(&mut self, ctx: &Context, output: &mut FullOutput) {
        let passes_left = output.platform_output.num_completed_passes < ctx.options(|options| options.max_passes.get());
        let repeats = passes_left && output.platform_output.requested_discard();
        if repeats {
            return;
        }
        let Some(start) = self.frame_start.take() else { return };
        let update = start.elapsed();
        // eframe does not time its tessellation apart from the driver's work, so it is done once more here.
        let shapes = output.shapes.clone();
        let start = Instant::now();
        let _meshes = ctx.tessellate(shapes, output.pixels_per_point);
        self.write(&json!({"event": "frame", "ms": milliseconds(update + start.elapsed())}));
    }
}
