//! The upstream dialects, and the rule by which custom syntax types its results.

use std::sync::Arc;

use super::AttributeNames;
use crate::mlir::builder;
use crate::mlir::text::operation::Draft;
use crate::mlir::text::parser::Parser;
use crate::mlir::text::types::{Type, TypeList};
use tensorscope_core::model::Span;
use tensorscope_core::tensor::{DType, Shape, ValueType};

pub fn attribute_names(name: &str, local: &str) -> AttributeNames {
    let positional: &[&str] = match (name, local) {
        ("builtin.module", _) => &["sym_name"],
        ("memref.global", _) => &["sym_visibility", "sym_name", "initial_value"],
        ("memref.get_global", _) => &["name"],
        ("tensor.collapse_shape" | "tensor.expand_shape" | "memref.collapse_shape" | "memref.expand_shape", _) => {
            &["reassociation"]
        }
        ("affine.apply" | "affine.min" | "affine.max", _) => &["map"],
        ("torch.operator", _) => &["name"],
        (_, "call") => &["callee"],
        (_, "cmpi" | "cmpf") => &["predicate"],
        (_, "expect_eq_const" | "expect_almost_eq_const") => &["value"],
        _ => &[],
    };
    (positional, &[])
}

impl<'t> Parser<'t> {
    /// The `{ arith.addf }` of `linalg.map` and `linalg.reduce`: a region that holds just that operation.
    pub(super) fn linalg_payload(&mut self, draft: &mut Draft<'t, '_>) {
        let mut inside = self.cursor;
        let mut after = self.cursor;
        if matches!(draft.syntax.operator.name.as_str(), "linalg.map" | "linalg.reduce")
            && inside.eat(b'{')
            && let Some(name) = inside.word()
            && inside.peek() != b'='
            && after.skip_group().is_ok()
        {
            let graph = builder::add_region(&mut self.model, draft.node);
            self.implied_operation(graph, name, &[], Span { start: self.cursor.position, end: after.last_end });
            self.cursor = after;
        }
    }

    /// Ends a region with the terminator that custom syntax may leave out, where that is more than a bare `yield`.
    pub(super) fn add_unwritten_terminator(&mut self, draft: &Draft) {
        let Some(&region) = self.model[draft.node].regions.first() else { return };
        let name = match draft.syntax.operator.name.as_str() {
            "scf.forall" => "scf.forall.in_parallel",
            "scf.parallel" => "scf.reduce",
            "torch.class_type" => "torch.class_type_terminator",
            "torch.nn_module" => "torch.nn_module_terminator",
            _ => return,
        };
        let is_written = self.last_node(region).is_some_and(|last| self.model[last].op.name == name);
        if !is_written && self.model[region].terminator.is_none() {
            self.implied_operation(region, name, &[], Span { start: draft.start, end: self.cursor.last_end });
        }
    }

    /// Leaves the draft with one type for each named result.
    pub(super) fn settle_result_types(&mut self, draft: &mut Draft) {
        let count = draft.result_count();
        // One name may stand for several results, as it did until 2019.
        let given = draft.result_types.as_ref().map(TypeList::len);
        if count == 0 || given.is_some_and(|given| given == count || count == 1 && given > 1) {
            return;
        }
        let listed = &draft.listed_types;
        let types = match (&draft.result_types, self.implied_type(draft)) {
            (None, Some(ty)) => TypeList::from_elem(ty, count),
            (None, None) if listed.len() >= count => listed[listed.len() - count..].into(),
            (None, None) if listed.len() == 1 => TypeList::from_elem(listed[0].clone(), count),
            _ => TypeList::from_elem(self.types.unknown.clone(), count),
        };
        draft.result_types = Some(types);
    }

    /// The result's type, for operations that write another one or none.
    fn implied_type(&mut self, draft: &Draft) -> Option<Type> {
        let first = draft.listed_types.first();

        Some(match draft.syntax.operator.name.as_str() {
            "arith.cmpi" | "arith.cmpf" | "std.cmpi" | "std.cmpf" => {
                plain_type(Some(DType::Bool), first?.shape.clone())
            }
            "memref.load" | "affine.load" | "tensor.extract" | "std.load" | "std.extract_element" => {
                plain_type(first?.dtype, Shape::fixed(&[]))
            }
            "tensor.dim" | "memref.dim" | "std.dim" | "tensor.rank" | "memref.rank" | "affine.apply" | "affine.min"
            | "affine.max" => self.types.spelled("index"),
            "math.fpowi" => first?.clone(),
            "complex.abs" | "complex.re" | "complex.im" | "complex.angle" => match first?.dtype? {
                DType::C64 => self.types.spelled("f32"),
                _ => self.types.spelled("f64"),
            },
            "arith.constant" | "std.constant" if first.is_none() && draft.attr("value")?.as_int().is_some() => {
                self.types.spelled("i1")
            }
            "torch.constant.int" => self.types.spelled("!torch.int"),
            "torch.constant.float" => self.types.spelled("!torch.float"),
            "torch.constant.bool" => self.types.spelled("!torch.bool"),
            "torch.constant.str" => self.types.spelled("!torch.str"),
            "torch.constant.none" => self.types.spelled("!torch.none"),
            _ => return None,
        })
    }
}

fn plain_type(dtype: Option<DType>, shape: Shape) -> Type {
    Arc::new(ValueType { dtype, shape, ..ValueType::default() })
}
