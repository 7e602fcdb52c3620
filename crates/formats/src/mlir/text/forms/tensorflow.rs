//! The custom syntax of `tf_executor`, `tf_device`, `tfg` and `tfl`.

use std::iter::{once, repeat_n};

use super::{AttributeNames, Form};
use crate::mlir::builder;
use crate::mlir::text::cursor::Parsed;
use crate::mlir::text::operation::Draft;
use crate::mlir::text::parser::Parser;
use crate::mlir::text::regions::Argument;
use crate::mlir::text::types::TypeList;
use tensorscope_core::model::Attr;

const CONTROL: &str = "!tf_executor.control";
const DEFAULT_PARALLEL_ITERATIONS: i64 = 10;

pub fn attribute_names(local: &str) -> AttributeNames {
    match local {
        "Enter" => (&[], &[("frame", "frame_name"), ("constant", "is_constant")]),
        "SwitchN" | "_SwitchN" => (&[], &[("of", "num_outs")]),
        _ => (&[], &[]),
    }
}

impl<'t> Parser<'t> {
    /// `(%controls) wraps "tf.Op"(…) : type`, which stands for a region that yields that operation's results.
    pub(super) fn island(&mut self, draft: &mut Draft<'t, '_>) -> Parsed<()> {
        if self.cursor.peek() == b'(' {
            self.operand_list(draft)?;
        }
        if !(self.cursor.eat_word("wraps") || self.cursor.eat_word("controls")) || !self.has_room_for_region(draft) {
            return Ok(());
        }
        if !self.cursor.at_generic_operation() {
            return Err(self.cursor.fault("expected an operation in generic form"));
        }
        let graph = builder::add_region(&mut self.model, draft.node);
        self.region_depth += 1;
        let read = self.operation(graph, self.cursor.position, draft.results, true, "");
        self.region_depth -= 1;
        let (inner, location) = read?;
        let terminator =
            if draft.syntax.operator.name == "tfl.control_node" { "tfl.yield" } else { "tf_executor.yield" };
        let outputs = self.model[inner].outputs.clone();
        let span = self.model[inner].span;
        self.model[graph].terminator = Some(self.implied_operation(graph, terminator, &outputs, span));
        draft.location = location;
        draft.commit(self.cursor);
        Ok(())
    }

    /// `([%a, %b] as %each: type, %shared as %packed: type)`. The generic form lists the replicated inputs first.
    pub(super) fn replicated_inputs(&mut self, draft: &mut Draft<'t, '_>) -> Parsed<()> {
        if self.cursor.peek() != b'(' {
            return Ok(());
        }
        let mut packed_uses = Vec::new();
        let mut packed_arguments = Vec::new();
        self.list(b'(', b')', |parser| {
            let is_packed = parser.cursor.peek() != b'[';
            if is_packed {
                packed_uses.push(parser.value_use()?);
            } else {
                parser.list(b'[', b']', |parser| parser.value_use().map(|used| draft.uses.push(used)))?;
            }
            parser.cursor.expect_word("as")?;
            let name = parser.value_use()?.name;
            parser.cursor.expect(b':')?;
            let argument = Argument { name, ty: parser.value_type()?, location: parser.cursor.location()? };
            if is_packed {
                packed_arguments.push(argument);
            } else {
                draft.arguments.push(argument);
            }
            Ok(())
        })?;
        draft.push_attr("operandSegmentSizes", Attr::ints([draft.uses.len() as i64, packed_uses.len() as i64]));
        draft.uses.extend(packed_uses);
        draft.arguments.extend(packed_arguments);
        Ok(())
    }

    /// Types the results of an operation that writes none, from what its region yields.
    pub(super) fn type_from_terminator(&mut self, draft: &mut Draft) {
        let terminator = self.model[draft.node].regions.first().and_then(|&region| self.model[region].terminator);
        let yielded = terminator.iter().flat_map(|&terminator| &self.model[terminator].inputs);
        let data = yielded.filter(|input| !input.is_some_and(|value| self.model.is_control(value)));
        let mut types: TypeList =
            data.map(|input| input.map_or(&self.types.unknown, |value| &self.model[value].ty).clone()).collect();
        match draft.syntax.form {
            Form::Island => {
                types.resize(draft.result_count().checked_sub(1).unwrap_or(types.len()), self.types.unknown.clone());
                types.push(self.types.spelled(CONTROL));
            }
            Form::Replicate => {
                let replicas = draft.result_count() / types.len().max(1);
                types = types.into_iter().flat_map(|ty| repeat_n(ty, replicas)).collect();
            }
            _ => {}
        }
        draft.result_types = Some(types);
    }

    /// Expands the one type that `Switch`, `Merge` and their kin are written with.
    pub(super) fn type_executor_results(&mut self, draft: &mut Draft) {
        let operator = draft.syntax.operator.clone();
        let control = self.types.spelled(CONTROL);
        if draft.syntax.form == Form::GraphDialect {
            draft.result_types.get_or_insert_default().push(control);
            return;
        }
        if operator.name == "Enter" {
            let is_constant = draft.take_attr("is_constant").and_then(|flag| flag.as_bool()).unwrap_or(false);
            draft.push_attr("is_constant", Attr::Bool(is_constant));
            if draft.attr("parallel_iterations").is_none() {
                draft.push_attr("parallel_iterations", Attr::Int(DEFAULT_PARALLEL_ITERATIONS));
            }
        }
        if draft.result_types.is_some() {
            return;
        }
        let data = draft.listed_types.first().unwrap_or(&self.types.unknown).clone();
        let types = match operator.name.as_str() {
            "NextIteration.Sink" => return,
            "ControlTrigger" => vec![],
            "Switch" => vec![data; 2],
            "_SwitchN" => vec![data; draft.result_count().saturating_sub(1)],
            "Merge" => vec![data, self.types.spelled("tensor<i32>")],
            "NextIteration.Source" => vec![data, self.types.spelled("!tf_executor.token")],
            _ => vec![data],
        };
        draft.result_types = Some(types.into_iter().chain(once(control)).collect());
    }
}
