//! Runs what a model wants done once before anything else.

use anyhow::{Context, Result};
use rustc_hash::FxHashSet;
use tensorscope_core::job::Cancelled;
use tensorscope_core::model::{GraphId, Initializer, Model, NodeId};

use super::machine::{Machine, Operands};
use super::objects::Variable;
use super::plan::{Goal, Needs, Plan};
use super::{Role, State, ops, role};

pub fn initialize(model: &Model, module: u32, machine: &mut Machine) -> Result<()> {
    let initializers = model.modules.get(module as usize).map_or(&[][..], |module| &module.initializers);
    let error = match run_all(model, machine, initializers, &[]) {
        Err(error) if !error.is::<Cancelled>() => error,
        outcome => return outcome,
    };

    // Some exporters initialize every variable here, with operators that cannot run. Such a variable is left without
    // a value, so that only the runs that read it fail.
    let mut failing = Vec::new();
    for initializer in initializers {
        let Initializer::Node(group) = *initializer else { continue };
        for node in members(model, group) {
            if assigned_variable(model, node).is_some()
                && run(model, machine, model[node].graph, Some(vec![node])).is_err()
            {
                failing.push(node);
            }
        }
    }
    if failing.is_empty() {
        return Err(error);
    }
    machine.kept.state = State::default();
    run_all(model, machine, initializers, &failing)?;
    for variable in failing.into_iter().filter_map(|node| assigned_variable(model, node)) {
        let op = ops::definition(model, variable).context("the variable's operator is not supported")?;
        let (handles, _) = machine.compute(variable, op, false, &mut Operands::new(), &[])?;
        for handle in handles {
            Variable::of(&handle)?.clear();
        }
    }
    Ok(())
}

fn run_all(model: &Model, machine: &mut Machine, initializers: &[Initializer], left_out: &[NodeId]) -> Result<()> {
    for initializer in initializers {
        match *initializer {
            Initializer::Function(graph) => run(model, machine, graph, None)?,
            Initializer::Node(node) => {
                let targets = members(model, node).into_iter().filter(|member| !left_out.contains(member)).collect();
                run(model, machine, model[node].graph, Some(targets))?;
            }
        }
    }
    Ok(())
}

/// Runs `targets`, or with none all effects of the graph.
fn run(model: &Model, machine: &mut Machine, graph: GraphId, targets: Option<Vec<NodeId>>) -> Result<()> {
    let goal = Goal {
        graph: model.unwrapped_graph(graph),
        feeds: Vec::new(),
        fetches: Vec::new(),
        with_effects: targets.is_none(),
        targets: targets.unwrap_or_default(),
    };
    let plan = Plan::new(model, &machine.kept.effects, goal)?;
    Needs::of(model, &machine.kept.effects, &plan)?.check(model)?;
    machine.run(&plan, Vec::new())?;
    Ok(())
}

/// The nodes that a join groups, through any join among them; any other node is its own only member.
fn members(model: &Model, group: NodeId) -> Vec<NodeId> {
    let mut members = Vec::new();
    let mut pending = vec![group];
    let mut seen = FxHashSet::default();
    while let Some(node) = pending.pop() {
        if !seen.insert(node) {
            continue;
        }
        if role(model, node) == Some(Role::Join) {
            pending.extend(model[node].control_inputs.iter().rev());
        } else {
            members.push(node);
        }
    }
    members
}

fn assigned_variable(model: &Model, node: NodeId) -> Option<NodeId> {
    if role(model, node) != Some(Role::Assign) {
        return None;
    }
    model[model[node].operands().next()?].producer()
}
