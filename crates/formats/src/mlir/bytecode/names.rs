//! Bytecode has no names, so its values are numbered as MLIR's printer would.

use smol_str::format_smolstr;

use tensorscope_core::model::{GraphId, Model, NodeId, ValueId};

/// The next free numbers for `%0` and `%arg0`.
#[derive(Clone, Copy, Default)]
struct Counters {
    values: usize,
    arguments: usize,
}

/// A region counts on from the end of the one around it, so its siblings use the same numbers.
pub fn number_values(model: &mut Model) {
    let mut at_end: Vec<Counters> = Vec::new();
    // A graph comes after the one that holds it.
    for graph in model.graph_ids() {
        let mut counters = model[graph].parent.map_or(Counters::default(), |owner| at_end[model[owner].graph.index()]);
        number_region(model, graph, &mut counters);
        at_end.push(counters);
    }
}

fn number_region(model: &mut Model, graph: GraphId, counters: &mut Counters) {
    for argument in model[graph].inputs.clone() {
        model[argument].name = format_smolstr!("%arg{}", counters.arguments);
        counters.arguments += 1;
    }
    let mut later_blocks = model[graph].blocks.clone().into_iter().skip(1).peekable();
    for (position, node) in model[graph].nodes.clone().into_iter().enumerate() {
        while let Some(block) = later_blocks.next_if(|block| block.first_node <= position) {
            number_block_arguments(model, &block.arguments, counters);
        }
        number_results(model, node, counters);
    }
    for block in later_blocks {
        number_block_arguments(model, &block.arguments, counters);
    }
}

fn number_block_arguments(model: &mut Model, arguments: &[ValueId], counters: &mut Counters) {
    for &argument in arguments {
        model[argument].name = format_smolstr!("%{}", counters.values);
        counters.values += 1;
    }
}

fn number_results(model: &mut Model, node: NodeId, counters: &mut Counters) {
    let results = model[node].outputs.clone();
    if results.is_empty() {
        // In text, the number after the colon is the line.
        model[node].name = format_smolstr!("{}:{}", model[node].op.spelling, node.index());
        return;
    }
    let name = format_smolstr!("%{}", counters.values);
    counters.values += 1;
    for (index, &result) in results.iter().enumerate() {
        model[result].name = if results.len() == 1 { name.clone() } else { format_smolstr!("{name}#{index}") };
    }
    model[node].name = name;
}
