//! Parameters, multiply-adds and time, by operator and by module.

use std::cmp::Reverse;
use std::time::Duration;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::{Cell, Column, Row, RowSubject, Table};
use crate::layout::summary::{self, Summary, Totals};
use crate::layout::{Diagram, ROOT, operator_title};
use tensorscope_core::job::{Cancelled, Job};
use tensorscope_core::model::{NodeId, ScopeId};

/// How long each node took in a run, with all that it called. Empty before a run.
pub type Times = FxHashMap<NodeId, Duration>;

const OPERATOR_COLUMNS: &[Column] =
    &[Column::text("Operator", "operator"), OPERATIONS, PARAMETERS, MULTIPLY_ADDS, WORK_SHARE, TIME, TIME_SHARE];
const MODULE_COLUMNS: &[Column] = &[
    Column::text("Module", "module"),
    Column::text("Class", "class"),
    OPERATIONS,
    PARAMETERS,
    MULTIPLY_ADDS,
    WORK_SHARE,
    TIME,
    TIME_SHARE,
];
const OPERATIONS: Column = Column::number("Operations", "operations");
const PARAMETERS: Column = Column::number("Parameters", "parameters");
const MULTIPLY_ADDS: Column = Column::number("Multiply-adds", "multiply_adds");
const WORK_SHARE: Column = Column::number("Of all", "share_of_multiply_adds");
const TIME: Column = Column::number("Time", "ms");
const TIME_SHARE: Column = Column::number("Of the run", "share_of_time");
/// The last columns, which a table lacks before a run.
const TIME_COLUMNS: usize = 2;

#[derive(Clone, Copy, Default)]
struct Cost {
    totals: Totals,
    time: Duration,
}

impl Cost {
    fn add(&mut self, other: Cost) {
        self.totals.add(other.totals);
        self.time += other.time;
    }

    fn row(self, mut cells: Vec<Cell>, whole: Cost, subject: Option<RowSubject>) -> Row {
        let mut work = Cell::large_count(self.totals.multiply_adds);
        if self.totals.uncounted > 0 {
            work.text = if work.text.is_empty() { "?".into() } else { format!("≥ {}", work.text) };
        }
        cells.extend([
            Cell::count(self.totals.operations),
            Cell::large_count(self.totals.parameters),
            work,
            Cell::share(self.totals.multiply_adds, whole.totals.multiply_adds),
            Cell::time(self.time),
            Cell::share(self.time.as_nanos() as u64, whole.time.as_nanos() as u64),
        ]);
        Row { cells, subject }
    }
}

fn table(columns: &'static [Column], mut rows: Vec<Row>, times: &Times) -> Table {
    let count = columns.len() - if times.is_empty() { TIME_COLUMNS } else { 0 };
    for row in &mut rows {
        row.cells.truncate(count);
    }
    Table { columns: &columns[..count], rows }
}

/// The costliest first. The time of a call, a loop or a branch goes to the operators inside it.
pub fn by_operator(diagram: &Diagram, times: &Times, job: &Job) -> Result<Table, Cancelled> {
    let model = &*diagram.model;
    let summary = Summary::new(diagram, ROOT, job)?;
    let mut costs: FxHashMap<&str, Cost> = FxHashMap::default();
    for (name, _, totals) in &summary.operators {
        costs.entry(name).or_default().totals = *totals;
    }
    let mut whole = Cost { totals: summary.totals, ..Cost::default() };
    for (&node, &time) in times {
        let mut bodies = model.callees(node).map(|(_, callee)| callee).chain(model[node].regions.iter().copied());
        if !bodies.any(|body| model[body].nodes.iter().any(|inner| times.contains_key(inner))) {
            costs.entry(operator_title(&model[node])).or_default().time += time;
            whole.time += time;
        }
    }
    let mut costs: Vec<(&str, Cost)> = costs.into_iter().collect();
    costs
        .sort_by_key(|&(name, Cost { totals, time })| (Reverse((time, totals.multiply_adds, totals.operations)), name));
    let rows = costs.into_iter().map(|(name, cost)| cost.row(vec![Cell::text(name)], whole, None));
    Ok(table(OPERATOR_COLUMNS, rows.collect(), times))
}

/// PyTorch's modules, or else the groups, each before those inside it and with all that they hold.
pub fn by_module(diagram: &Diagram, times: &Times, job: &Job) -> Result<Table, Cancelled> {
    let rows =
        if diagram.groups.has_modules() { module_rows(diagram, times, job)? } else { group_rows(diagram, times, job)? };
    Ok(table(MODULE_COLUMNS, rows, times))
}

fn module_rows(diagram: &Diagram, times: &Times, job: &Job) -> Result<Vec<Row>, Cancelled> {
    let hierarchy = diagram.model.hierarchy();
    // Each module with its cost and its first operation.
    let mut costs: IndexMap<ScopeId, (Cost, NodeId)> = IndexMap::new();
    let item_costs = summary::of_items(diagram, job)?.into_iter().zip(time_of_items(diagram, times));
    for (item, (totals, time)) in diagram.items.iter().zip(item_costs) {
        let Some(node) = item.node() else { continue };
        let around: Vec<ScopeId> = hierarchy.ancestry(hierarchy.scope_of(node).unwrap_or(ScopeId::ROOT)).collect();
        for module in around.into_iter().rev() {
            costs.entry(module).or_insert((Cost::default(), node)).0.add(Cost { totals, time });
        }
    }
    let whole = costs.shift_remove(&ScopeId::ROOT).map_or_else(Cost::default, |(cost, _)| cost);
    let groups = (0..diagram.groups.all.len() as u32).rev();
    let first_groups: FxHashMap<ScopeId, u32> =
        groups.filter_map(|group| Some((diagram.groups[group].module?, group))).collect();
    let rows = costs.into_iter().map(|(module, (cost, node))| {
        let names = vec![Cell::text(hierarchy[module].path.as_str()), Cell::text(hierarchy[module].class.as_str())];
        let subject = first_groups.get(&module).map_or(RowSubject::Node(node), |&group| RowSubject::Group(group));
        cost.row(names, whole, Some(subject))
    });
    Ok(rows.collect())
}

fn group_rows(diagram: &Diagram, times: &Times, job: &Job) -> Result<Vec<Row>, Cancelled> {
    let totals = summary::of_groups(diagram, job)?;
    let costs = totals.into_iter().zip(time_of_groups(diagram, times)).map(|(totals, time)| Cost { totals, time });
    let costs: Vec<Cost> = costs.collect();
    let rows = (0..).zip(&costs).skip(1).map(|(group, cost)| {
        let names = vec![Cell::text(diagram.groups.path(group)), Cell::text("")];
        cost.row(names, costs[ROOT as usize], Some(RowSubject::Group(group)))
    });
    Ok(rows.collect())
}

/// The time of each group, with those inside it.
pub fn time_of_groups(diagram: &Diagram, times: &Times) -> Vec<Duration> {
    let groups = &diagram.groups;
    let mut sums = vec![Duration::ZERO; groups.all.len()];
    for (time, &innermost) in time_of_items(diagram, times).into_iter().zip(&groups.of_item) {
        for group in groups.ancestry(innermost).chain([ROOT]) {
            sums[group as usize] += time;
        }
    }
    sums
}

/// A folded node, such as the dequantization of a weight, counts for the box that has it as a row.
fn time_of_items(diagram: &Diagram, times: &Times) -> Vec<Duration> {
    let mut sums = vec![Duration::ZERO; diagram.items.len()];
    for node in &diagram.flat.nodes {
        if let Some(&time) = times.get(node)
            && let Some(item) = diagram.item_showing_node(*node)
        {
            sums[item as usize] += time;
        }
    }
    sums
}
