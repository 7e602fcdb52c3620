//! Runs what a model wants done once before anything else.

use anyhow::Result;

use super::machine::Machine;
use super::objects::Variable;
use super::plan::{Goal, Needs, Plan};
use tensorscope_core::job::Cancelled;
use tensorscope_core::model::{GraphId, Initializer, Model, NodeId};

pub fn initialize(model: &Model, module: u32, machine: &mut Machine) -> Result<()> {
    let initializers = model.modules.get(module as usize).map_or(&[][..], |module| &module.initializers);
    let run_all = |machine: &mut Machine, left_out: &[NodeId]| {
        initializers.iter().try_for_each(|initializer| match *initializer {
            Initializer::Function(graph) => run(model, machine, graph, None),
            Initializer::Node(node) => {
                let targets = members(model, node).into_iter().filter(|member| !left_out.contains(member)).collect();
                run(model, machine, model[node].graph, Some(targets))
            }
        })
    };
    let error = match run_all(machine, &[]) {
        Err(error) if !error.is::<Cancelled>() => error,
        outcome => return outcome,
    };

    // Some exporters initialize every variable here, with unseeded random numbers. Such a variable is left without
    // a value, so that only the runs that read it fail.
    let groups = initializers
        .iter()
        .filter_map(|initializer| if let Initializer::Node(node) = *initializer { Some(node) } else { None });
    let assignments =
        groups.flat_map(|group| members(model, group)).filter(|&node| assigned_variable(model, node).is_some());
    let failing: Vec<NodeId> =
        assignments.filter(|&node| run(model, machine, model[node].graph, Some(vec![node])).is_err()).collect();
    if failing.is_empty() {
        return Err(error);
    }
    machine.reset_state();
    run_all(machine, &failing)?;
    for variable in failing.into_iter().filter_map(|node| assigned_variable(model, node)) {
        for handle in machine.run_node(variable, &model[variable], Vec::new(), Vec::new())? {
            Variable::of(&handle)?.clear();
        }
    }
    Ok(())
}

/// Runs `targets`, or with none all effects of the graph.
fn run(model: &Model, machine: &mut Machine, graph: GraphId, targets: Option<Vec<NodeId>>) -> Result<()> {
    let (graph, with_effects) = (model.unwrapped_graph(graph), targets.is_none());
    let goal =
        Goal { graph, feeds: Vec::new(), fetches: Vec::new(), targets: targets.unwrap_or_default(), with_effects };
    let plan = Plan::new(model, machine.effects(), goal)?;
    Needs::of(model, machine.effects(), &plan)?.check(model)?;
    machine.run(&plan, Vec::new()).map(drop)
}

/// The nodes that a `NoOp` groups, through any `NoOp` among them; any other node is its own only member.
fn members(model: &Model, group: NodeId) -> Vec<NodeId> {
    let (mut members, mut pending, mut seen) = (Vec::new(), vec![group], rustc_hash::FxHashSet::default());
    while let Some(node) = pending.pop() {
        match model[node].op.tensorflow_name() {
            _ if !seen.insert(node) => {}
            Some("NoOp") => pending.extend(model[node].control_inputs.iter().rev()),
            _ => members.push(node),
        }
    }
    members
}

fn assigned_variable(model: &Model, node: NodeId) -> Option<NodeId> {
    let assigns = matches!(model[node].op.tensorflow_name()?, "Assign" | "AssignVariableOp");
    model[model[node].operands().next().filter(|_| assigns)?].producer()
}
