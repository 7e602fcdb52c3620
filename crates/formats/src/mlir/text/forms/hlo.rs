//! The custom syntax of `stablehlo` and `mhlo`.

use std::sync::Arc;

use super::{AttributeNames, Form};
use crate::mlir::builder::{self, Entries, dictionary};
use crate::mlir::text::cursor::{Cursor, Fault, Parsed};
use crate::mlir::text::operation::Draft;
use crate::mlir::text::parser::Parser;
use crate::mlir::text::regions::Argument;
use crate::mlir::text::types::Type;
use tensorscope_core::model::{Attr, Origin, Span, Value};
use tensorscope_core::tensor::{Shape, ValueType};

const WINDOW_NAMES: &[(&str, &str)] = &[
    ("stride", "window_strides"),
    ("pad", "padding"),
    ("lhs_dilate", "lhs_dilation"),
    ("rhs_dilate", "rhs_dilation"),
    ("reverse", "window_reversal"),
];

pub fn attribute_names(local: &str) -> AttributeNames {
    match local {
        "compare" => (&["comparison_direction", "compare_type"], &[]),
        "custom_call" => (&["call_target_name"], &[]),
        "composite" => (&["name"], &[]),
        "get_tuple_element" => (&["index"], &[]),
        "slice" => (&["ranges"], &[]),
        "broadcast" => (&[], &[("sizes", "broadcast_sizes")]),
        "broadcast_in_dim" | "dynamic_broadcast_in_dim" => (&[], &[("dims", "broadcast_dimensions")]),
        "concatenate" | "get_dimension_size" | "set_dimension_size" => (&[], &[("dim", "dimension")]),
        "iota" | "dynamic_iota" => (&[], &[("dim", "iota_dimension")]),
        "dynamic_slice" => (&[], &[("sizes", "slice_sizes")]),
        "pad" => (&[], &[("low", "edge_padding_low"), ("high", "edge_padding_high"), ("interior", "interior_padding")]),
        "reverse" => (&[], &[("dims", "dimensions")]),
        "transpose" => (&[], &[("dims", "permutation")]),
        "fft" => (&[], &[("type", "fft_type"), ("length", "fft_length")]),
        "rng" => (&[], &[("distribution", "rng_distribution")]),
        "rng_bit_generator" => (&[], &[("algorithm", "rng_algorithm")]),
        "dot" | "dot_general" => (&[], &[("precision", "precision_config")]),
        "einsum" | "unary_einsum" => (&[], &[("config", "einsum_config")]),
        _ => (&[], &[]),
    }
}

/// `[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`, as the fields that it stands for.
pub fn convolution_layout(cursor: &mut Cursor) -> Parsed<Attr> {
    const ACTIVATION: [(&str, &str); 2] = [("b", "batch"), ("f", "feature")];
    const KERNEL: [(&str, &str); 2] = [("i", "input_feature"), ("o", "output_feature")];
    let mut entries = Entries::new();
    for (before, part, letters) in [("", "input", ACTIVATION), ("x", "kernel", KERNEL), ("->", "output", ACTIVATION)] {
        if !cursor.eat_text(before) {
            return Err(cursor.fault(format!("expected `{before}`")));
        }
        cursor.expect(b'[')?;
        let mut spatial = Vec::new();
        let mut axis = 0;
        cursor.list(b']', |cursor| {
            match letters.iter().find(|(letter, _)| cursor.eat_word(letter)) {
                Some((_, role)) => entries.push((format!("{part}_{role}_dimension").into(), Attr::Int(axis))),
                None if cursor.eat(b'?') => {}
                None => spatial.push((cursor.size()?, axis)),
            }
            axis += 1;
            Ok(())
        })?;
        spatial.sort_unstable();
        let axes = Attr::ints(spatial.into_iter().map(|(_, axis)| axis));
        entries.push((format!("{part}_spatial_dimensions").into(), axes));
    }
    Ok(dictionary(entries))
}

/// Replaces the literals that stand for several attributes, or for one of another kind.
pub fn expand_literals(draft: &mut Draft) -> Parsed<()> {
    let operator = draft.syntax.operator.clone();
    match operator.name.as_str() {
        "slice" => {
            let text = match draft.take_attr("ranges") {
                Some(Attr::Opaque(text)) => text,
                Some(Attr::List(ranges)) if ranges.is_empty() => "[]".into(),
                Some(_) => "".into(),
                None => return Ok(()),
            };
            let columns = slice_ranges(Cursor::new(text.as_bytes(), 0));
            let columns =
                columns.map_err(|_| fault_in(draft, "the ranges of this slice are not `start:limit:stride`"))?;
            for (key, column) in ["start_indices", "limit_indices", "strides"].into_iter().zip(columns) {
                draft.push_attr(key, Attr::ints(column));
            }
        }
        "reduce_precision" => {
            let Some(format) = draft.take_attr("format") else { return Ok(()) };
            let parts = format.as_str().and_then(|text| text.strip_prefix('e')?.split_once('m'));
            let bits = parts.and_then(|(exponent, mantissa)| exponent.parse().ok().zip(mantissa.parse().ok()));
            let (exponent, mantissa) = bits.ok_or_else(|| fault_in(draft, "the format is not like `e5m10`"))?;
            draft.push_attr("exponent_bits", Attr::Int(exponent));
            draft.push_attr("mantissa_bits", Attr::Int(mantissa));
        }
        "get_tuple_element" => {
            if let Some(Attr::List(index)) = draft.attr("index").cloned() {
                draft.take_attr("index");
                draft.attrs.extend(index.iter().map(|index| ("index".into(), index.clone())));
            }
        }
        _ => {}
    }
    Ok(())
}

fn fault_in(draft: &Draft, message: &'static str) -> Fault {
    Fault { offset: draft.start, message: message.into() }
}

fn slice_ranges(mut cursor: Cursor) -> Parsed<[Vec<i64>; 3]> {
    let mut starts = Vec::new();
    let mut limits = Vec::new();
    let mut strides = Vec::new();
    cursor.expect(b'[')?;
    cursor.list(b']', |cursor| {
        starts.push(cursor.integer()?);
        cursor.expect(b':')?;
        limits.push(cursor.integer()?);
        strides.push(if cursor.eat(b':') { cursor.integer()? } else { 1 });
        Ok(())
    })?;
    Ok([starts, limits, strides])
}

impl<'t> Parser<'t> {
    /// Reads the value after `keyword =` if it has a notation of its own, and tells whether it had.
    pub fn special_clause(&mut self, draft: &mut Draft<'t, '_>, keyword: &str) -> Parsed<bool> {
        if draft.syntax.form != Form::Hlo {
            return Ok(false);
        }
        match keyword {
            "dim_numbers" => draft.push_attr("dimension_numbers", convolution_layout(&mut self.cursor)?),
            "window" => {
                let mut entries = Entries::new();
                self.dictionary(&mut entries)?;
                for (key, value) in entries {
                    let renamed = WINDOW_NAMES.iter().find(|(written, _)| *written == key);
                    draft.push_attr(renamed.map_or(key.as_str(), |(_, generic)| generic), value);
                }
            }
            "batching_dims" | "contracting_dims" => {
                let left = self.untyped_attribute()?;
                self.cursor.expect(b'x')?;
                let right = self.untyped_attribute()?;
                let keys = match keyword {
                    "batching_dims" => ["lhs_batching_dimensions", "rhs_batching_dimensions"],
                    _ => ["lhs_contracting_dimensions", "rhs_contracting_dimensions"],
                };
                let mut fields = match draft.take_attr("dot_dimension_numbers") {
                    Some(Attr::Dict(fields)) => fields,
                    _ => Arc::default(),
                };
                for (key, axes) in keys.into_iter().zip([left, right]) {
                    Arc::make_mut(&mut fields).push(key, axes);
                }
                draft.push_attr("dot_dimension_numbers", Attr::Dict(fields));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// `(%a init: %zero), … applies op across dimensions = […] : type`, or with `reducer(…) {…}` after the type.
    pub(super) fn reduce(&mut self, draft: &mut Draft<'t, '_>) -> Parsed<()> {
        let mut initial = Vec::new();
        while self.cursor.eat(b'(') {
            draft.uses.push(self.value_use()?);
            self.cursor.expect_word("init")?;
            self.cursor.expect(b':')?;
            initial.push(self.value_use()?);
            self.cursor.expect(b')')?;
            self.cursor.eat(b',');
        }
        draft.uses.extend(initial);
        let applied = if self.cursor.eat_word("applies") { self.cursor.word() } else { None };
        self.cursor.expect_word("across")?;
        self.cursor.expect_word("dimensions")?;
        self.cursor.expect(b'=')?;
        draft.push_attr("dimensions", self.untyped_attribute()?);
        if self.cursor.peek() == b'{' {
            self.dictionary(&mut draft.attrs)?;
        }
        self.cursor.expect(b':')?;
        let types = self.function_type()?;
        let element =
            types.1.first().map(|ty| Arc::new(ValueType { shape: Shape::fixed(&[]), ..ValueType::clone(ty) }));
        draft.set_types(types);
        if let Some(name) = applied {
            self.applied_region(draft, name, element.unwrap_or_default());
            return Ok(());
        }
        draft.location = self.cursor.location()?;
        self.cursor.expect_word("reducer")?;
        // Each input has its pair of arguments here, where the block takes all the left ones first.
        let mut pairs = Vec::new();
        while self.cursor.peek() == b'(' {
            self.argument_list(&mut pairs)?;
        }
        draft.arguments = pairs.iter().step_by(2).chain(pairs.iter().skip(1).step_by(2)).cloned().collect();
        self.region(draft)
    }

    fn applied_region(&mut self, draft: &Draft, name: &'t str, element: Type) {
        let graph = builder::add_region(&mut self.model, draft.node);
        let span = Span { start: draft.start, end: self.cursor.last_end };
        let arguments = ["%lhs", "%rhs"].map(|name| Value::new(graph, name, Origin::Argument, element.clone()));
        let arguments = arguments.map(|argument| self.model.add_value(argument));
        let applied = self.implied_operation(graph, name, &arguments, span);
        let result = self.model.add_output(applied, "%result", element);
        self.model[applied].name = self.model[result].name.clone();
        let terminator = if name.starts_with("mhlo.") { "mhlo.return" } else { "stablehlo.return" };
        self.model[graph].terminator = Some(self.implied_operation(graph, terminator, &[result], span));
        self.model[graph].inputs = arguments.to_vec();
    }

    /// `(%carried = %initial, …) : types cond {…} do {…}`; both regions take the same arguments.
    pub(super) fn while_loop(&mut self, draft: &mut Draft<'t, '_>) -> Parsed<()> {
        let mut names = Vec::new();
        self.list(b'(', b')', |parser| {
            names.push(parser.value_use()?.name);
            parser.cursor.expect(b'=')?;
            parser.value_use().map(|used| draft.uses.push(used))
        })?;
        let types = if self.cursor.eat(b':') { self.bare_types()? } else { Default::default() };
        if self.cursor.eat_word("attributes") {
            self.dictionary(&mut draft.attrs)?;
        }
        if types.len() != names.len() {
            return Err(self.cursor.fault("expected a type for each carried value"));
        }
        draft.set_types((types.clone(), types.clone()));
        for keyword in ["cond", "do"] {
            self.cursor.expect_word(keyword)?;
            let arguments =
                names.iter().zip(&types).map(|(&name, ty)| Argument { name, ty: ty.clone(), location: None });
            draft.arguments = arguments.collect();
            self.region(draft)?;
        }
        Ok(())
    }
}
