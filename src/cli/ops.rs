//! `tensorscope ops`.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;

use super::terminal;
use tensorscope_core::model::Vocabulary;
use tensorscope_engine::runtime::ops;

const LINE_CHARS: usize = 100;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only names that contain this, in any case
    filter: Option<String>,
    /// Print an object from vocabulary to names
    #[arg(long)]
    json: bool,
}

/// The key in JSON, and the heading.
fn labels(vocabulary: Vocabulary) -> (&'static str, &'static str) {
    match vocabulary {
        Vocabulary::TensorFlow => ("tensorflow", "TensorFlow: GraphDef, SavedModel, the tf dialect and Flex"),
        Vocabulary::Tflite => ("tflite", "TFLite: the flatbuffer and the tfl dialect"),
        Vocabulary::StableHlo => ("stablehlo", "StableHLO: stablehlo, mhlo and tflite's STABLEHLO_*"),
        Vocabulary::Onnx => ("onnx", "ONNX, with ai.onnx.ml and com.microsoft"),
        Vocabulary::Other => ("other", "Other MLIR operations"),
    }
}

pub fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let filter = arguments.filter.as_deref().unwrap_or_default().to_lowercase();
    let mut names: BTreeMap<Vocabulary, Vec<&str>> = BTreeMap::new();
    for (vocabulary, name) in ops::supported().into_iter().filter(|(_, name)| name.to_lowercase().contains(&filter)) {
        names.entry(vocabulary).or_default().push(name);
    }
    if arguments.json {
        let keyed: BTreeMap<_, _> =
            names.into_iter().map(|(vocabulary, names)| (labels(vocabulary).0, names)).collect();
        return super::print_json(out, &keyed);
    }
    if names.is_empty() {
        terminal::warning(&format!("no operator that can run has {filter:?} in its name"));
    }
    for (vocabulary, names) in names {
        let mut lines = vec![[String::new()]];
        for name in &names {
            match lines.last_mut() {
                Some([line]) if line.len() + name.len() < LINE_CHARS => *line += &format!("{name} "),
                _ => lines.push([format!("{name} ")]),
            }
        }
        terminal::table(out, &format!("{} ({})", labels(vocabulary).1, names.len()), lines)?;
    }
    Ok(())
}
