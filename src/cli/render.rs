//! `tensorscope render`: the drawing that the window shows, written to a file.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::{saving, terminal};
use crate::layout::{Colouring, Diagram, Direction, Palette, Request, Scene, Style, export};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tensorscope render model.tflite --out graph.svg
  tensorscope render model.pb --expand-all --names --dark --out graph.png")]
pub struct Arguments {
    /// A model file or a SavedModel folder
    file: PathBuf,
    /// The file to write: a picture, or the geometry as JSON
    #[arg(long, short, value_name = "FILE.{svg,png,json}")]
    out: PathBuf,
    /// The function, subgraph or signature to draw
    #[arg(long, value_name = "NAME")]
    graph: Option<String>,
    /// Open every group
    #[arg(long)]
    expand_all: bool,
    /// Close every group
    #[arg(long, conflicts_with = "expand_all")]
    collapse_all: bool,
    /// Draw no groups
    #[arg(long, conflicts_with = "collapse_all")]
    no_groups: bool,
    /// Give constants boxes of their own
    #[arg(long)]
    no_folding: bool,
    /// Let data flow from left to right
    #[arg(long)]
    horizontal: bool,
    /// Show each node's name
    #[arg(long)]
    names: bool,
    /// Show each node's attributes
    #[arg(long)]
    attributes: bool,
    /// Use the dark theme
    #[arg(long)]
    dark: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    export::Format::of(&arguments.out)?;
    saving::check(&arguments.out, [&*arguments.file])?;
    let model = super::open(&arguments.file)?;
    terminal::warn_of_damage(&model);
    let entry = model.find_entry(arguments.graph.as_deref()).with_context(|| model.name.clone())?;
    let graph = model.unwrapped_graph(entry.graph);
    let style = Style {
        direction: if arguments.horizontal { Direction::Right } else { Direction::Down },
        groups: !arguments.no_groups,
        names: arguments.names,
        attributes: arguments.attributes,
        edge_labels: true,
    };
    terminal::with_progress(|job| {
        let diagram = Arc::new(Diagram::new(model, graph, !arguments.no_folding, job)?);
        let open = if arguments.expand_all || arguments.collapse_all {
            vec![arguments.expand_all; diagram.groups.all.len()]
        } else {
            diagram.groups.open_at_first()
        };
        let scene = Scene::new(diagram, &Request { style, open, only: None }, job)?;
        job.begin_stage("Writing");
        saving::save(|| export::write(&scene, &Palette::new(arguments.dark), &Colouring::default(), &arguments.out))
    })
}
