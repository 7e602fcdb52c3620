//! The passes of a compiler's dump, and what each did to the operations.

use rustc_hash::FxHashMap;

use super::{Cell, Column, Row, RowSubject, Table};
use tensorscope_core::job::{Cancelled, Job};
use tensorscope_core::model::{Correspondence, GraphId, GraphKind, Model};

const COLUMNS: &[Column] = &[
    Column::number("#", "number"),
    Column::text("Pass", "pass"),
    Column::number("Operations", "operations"),
    Column::number("Added", "added"),
    Column::number("Removed", "removed"),
    Column::number("Changed", "changed"),
    Column::text("Note", "note"),
];

/// One state of the program in a dump, and the pass that led to it.
pub struct Pass {
    /// An index into `Model::modules`.
    pub module: u32,
    pub name: String,
    /// The graph to show for it: one that the pass changed, if it changed any.
    pub graph: GraphId,
    /// How many the state has.
    pub operations: usize,
    /// From the last state of each of its functions. None where there is no such state.
    pub changes: Option<Correspondence>,
    /// Whether its functions read as they did before, to the letter.
    pub is_unchanged: bool,
}

impl Pass {
    fn note(&self) -> &'static str {
        if self.is_unchanged {
            "unchanged"
        } else if self.changes.as_ref().is_some_and(has_same_operations) {
            "same operations"
        } else {
            ""
        }
    }
}

fn has_same_operations(changes: &Correspondence) -> bool {
    changes.added.is_empty() && changes.removed.is_empty() && changes.changed.is_empty()
}

pub fn is_pass_dump(model: &Model) -> bool {
    (0..model.modules.len() as u32).filter(|&module| banner(model, module).is_some()).count() > 1
}

/// Empty unless the file is a dump of several states.
pub fn passes(model: &Model, job: &Job) -> Result<Vec<Pass>, Cancelled> {
    if !is_pass_dump(model) {
        return Ok(Vec::new());
    }
    let mut graphs_of_module = vec![Vec::new(); model.modules.len()];
    for graph in model.graph_ids().filter(|&graph| model[graph].kind != GraphKind::Region) {
        graphs_of_module[model[graph].module as usize].push(graph);
    }
    let states: Vec<(u32, Vec<GraphId>)> = (0..)
        .zip(graphs_of_module)
        .filter(|(module, graphs)| banner(model, *module).is_some() && !graphs.is_empty())
        .collect();
    let mut passes = Vec::new();
    let mut latest = Latest::default();
    for (module, graphs) in &states {
        job.advance(passes.len(), states.len())?;
        let pairs = latest.advance(model, graphs);
        passes.push(describe(model, *module, graphs[0], pairs));
    }
    Ok(passes)
}

/// A graph before a pass and after it.
type GraphPair = (Option<GraphId>, Option<GraphId>);

/// The last state of each function, by its name. A pass on one function often prints only that.
#[derive(Default)]
struct Latest<'a>(FxHashMap<(&'a str, usize), GraphId>);

impl<'a> Latest<'a> {
    fn advance(&mut self, model: &'a Model, graphs: &[GraphId]) -> Vec<GraphPair> {
        // The text's own top level is always there. Any other is the body of a `module`.
        let is_whole_module =
            graphs.iter().any(|&graph| model[graph].kind == GraphKind::TopLevel && model[graph].parent.is_some());
        let mut namesakes: FxHashMap<&str, usize> = FxHashMap::default();
        let mut now = Vec::new();
        let mut pairs = Vec::new();
        for &graph in graphs {
            // Nested modules may each have a function of one name.
            let ordinal = namesakes.entry(&model[graph].name).or_default();
            let key = (model[graph].name.as_str(), *ordinal);
            *ordinal += 1;
            pairs.push((self.0.remove(&key), Some(graph)));
            now.push((key, graph));
        }
        if is_whole_module {
            let mut gone: Vec<GraphId> = self.0.drain().map(|(_, graph)| graph).collect();
            gone.sort_unstable();
            pairs.extend(gone.into_iter().map(|graph| (Some(graph), None)));
        }
        self.0.extend(now);
        pairs
    }
}

fn describe(model: &Model, module: u32, first_graph: GraphId, mut pairs: Vec<GraphPair>) -> Pass {
    let is_function = |graph: &GraphId| model[*graph].kind == GraphKind::Function;
    let main = model.modules[module as usize].main.unwrap_or(first_graph);
    let has_functions = pairs.iter().any(|(_, new)| new.as_ref().is_some_and(is_function));
    let earlier = pairs.iter().filter_map(|(old, _)| *old).filter(|old| is_function(old) || !has_functions);
    let previous_module = earlier.map(|old| model[old].module).max();

    let changes = Correspondence::of_graphs(model, model, pairs.clone());
    let operations = changes.pairs.len() + changes.added.len();
    pairs.retain(|&(old, new)| {
        (old.or(new).as_ref().is_some_and(is_function) || !has_functions) && text_of(model, old) != text_of(model, new)
    });
    let changed: Vec<GraphId> = pairs.iter().filter_map(|(_, new)| *new).collect();
    Pass {
        module,
        name: name(model, module, previous_module),
        graph: if changed.contains(&main) { main } else { changed.first().copied().unwrap_or(main) },
        operations,
        is_unchanged: previous_module.is_some() && pairs.is_empty() && has_same_operations(&changes),
        changes: if previous_module.is_some() { Some(changes) } else { None },
    }
}

/// The words of a graph's definition. Its indentation depends on what was printed around it.
fn text_of(model: &Model, graph: Option<GraphId>) -> Option<Vec<&[u8]>> {
    let graph = &model[graph?];
    let nodes = if graph.parent.is_some() { graph.parent.as_slice() } else { &graph.nodes };
    let source = model.source.as_ref()?.bytes();
    let text = source.get(model[*nodes.first()?].span.start..model[*nodes.last()?].span.end)?;
    Some(text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).collect())
}

/// Whether the state was printed before its pass, and the rest of the banner.
fn banner(model: &Model, module: u32) -> Option<(bool, &str)> {
    let (when, rest) = model.modules[module as usize].label.split_once(' ')?;
    match when {
        "Before" => Some((true, rest)),
        "After" => Some((false, rest)),
        _ => None,
    }
}

/// A state that is printed before one pass is the work of the pass before that.
fn name(model: &Model, module: u32, previous_module: Option<u32>) -> String {
    match (banner(model, module), previous_module.and_then(|previous| banner(model, previous))) {
        (Some((false, pass)), _) | (_, Some((true, pass))) => pass_name(pass),
        (Some((true, next)), _) => format!("Before {}", pass_name(next)),
        (None, _) => String::new(),
    }
}

/// `CSEPass @main`, from `CSEPass: cse{options} ('func.func' operation: @main)`.
fn pass_name(banner: &str) -> String {
    let (pass, target) = banner.split_once(" ('").unwrap_or((banner, ""));
    let mut name = pass.split(": ").next().unwrap_or(pass).split('{').next().unwrap_or(pass).trim().to_owned();
    if pass.contains(" Failed") && !name.contains(" Failed") {
        name += " Failed";
    }
    match target.split_once('@') {
        Some((operator, function)) if !operator.contains("module") => {
            format!("{name} @{}", function.trim_end_matches(')'))
        }
        _ => name,
    }
}

pub fn passes_table(passes: &[Pass]) -> Table {
    let nothing = Correspondence::default();
    let rows = passes.iter().map(|pass| {
        let Correspondence { added, removed, changed, .. } = pass.changes.as_ref().unwrap_or(&nothing);
        let cells = vec![
            Cell::count(pass.module as usize + 1),
            Cell::text(pass.name.as_str()),
            Cell::count(pass.operations),
            Cell::figure(added.len() as f64, format!("+{}", added.len())),
            Cell::figure(removed.len() as f64, format!("−{}", removed.len())),
            Cell::count(changed.len()),
            Cell::text(pass.note()),
        ];
        Row { cells, subject: Some(RowSubject::Graph(pass.graph)) }
    });
    Table { columns: COLUMNS, rows: rows.collect() }
}
