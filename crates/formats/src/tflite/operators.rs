//! Operator codes and options, in the terms of the vocabulary that defines each operator.

use std::sync::Arc;

use bytes::Bytes;

use super::flexbuffer;
use super::schema::{self, Decoder};
use crate::damage::{Damage, Read};
use crate::flatbuffer::Table;
use crate::{graphdef, stablehlo};
use tensorscope_core::model::{Attr, Attrs, Operator, Vocabulary};

// The slots of an `OperatorCode`.
const SHORT_CODE: usize = 0;
const CUSTOM_CODE: usize = 1;
const LONG_CODE: usize = 3;

// The slots of an `Operator`.
const CUSTOM_OPTIONS: usize = 5;
const LARGE_CUSTOM_OPTIONS_OFFSET: usize = 9;
const LARGE_CUSTOM_OPTIONS_SIZE: usize = 10;
/// The two unions of builtin options, each with its first slot.
const OPTION_UNIONS: [(&str, usize); 2] = [("BuiltinOptions", 3), ("BuiltinOptions2", 11)];

/// The spelling of an operator whose code was lost, and the prefix of one that is newer than the schema.
pub const UNKNOWN: &str = "UNKNOWN";

/// Reads an `OperatorCode`.
pub fn operator(code: Table) -> Read<Arc<Operator>> {
    // Old files have only the one-byte code, and new ones stop that at 127.
    let number = code.number::<i32>(LONG_CODE)?.max(code.number::<i8>(SHORT_CODE)?.into());
    Ok(match schema::member("Operator", number.into()) {
        Some("CUSTOM") => match code.string(CUSTOM_CODE)?.as_str() {
            "" => Operator::new("CUSTOM", Vocabulary::Other, "CUSTOM"),
            custom => match custom.strip_prefix("Flex") {
                Some(name) => Operator::new(custom, Vocabulary::TensorFlow, name),
                None => Operator::new(custom, Vocabulary::Tflite, custom),
            },
        },
        Some(builtin) => match builtin.strip_prefix("STABLEHLO_") {
            Some(name) => Operator::new(builtin, Vocabulary::StableHlo, &name.to_ascii_lowercase()),
            None => Operator::new(builtin, Vocabulary::Tflite, builtin),
        },
        None => {
            let spelling = format!("{UNKNOWN}_{number}");
            Operator::new(&spelling, Vocabulary::Other, &spelling)
        }
    })
}

/// The number of a builtin operator that is newer than the schema.
pub fn unknown_number(op: &Operator) -> Option<&str> {
    match op.vocabulary {
        Vocabulary::Other => op.spelling.strip_prefix(UNKNOWN)?.strip_prefix('_'),
        _ => None,
    }
}

pub struct Options {
    pub attrs: Attrs,
    /// They hold more than the schema knows, so running the operator could give a wrong result.
    pub has_unknown_fields: bool,
}

/// Reads the builtin or custom options of an `Operator` table.
pub fn options(table: Table, op: &Operator, decoder: &Decoder) -> Read<Options> {
    for (union, slot) in OPTION_UNIONS {
        let number = table.number::<u8>(slot)?;
        let Some(options) = table.table(slot + 1)? else { continue };
        if number == 0 {
            continue;
        }
        match schema::member(union, number.into()) {
            Some(name) => {
                let attrs = decoder.table(options, name)?;
                let attrs = if op.vocabulary == Vocabulary::StableHlo { as_in_mlir(&op.name, &attrs) } else { attrs };
                return Ok(Options { attrs, has_unknown_fields: options.stores_from(schema::slots(name).count()) });
            }
            None if options.stores_from(0) => return Ok(Options { attrs: Attrs::default(), has_unknown_fields: true }),
            None => {}
        }
    }
    let bytes = match table.number::<u64>(LARGE_CUSTOM_OPTIONS_OFFSET)? {
        0 | 1 => table.bytes(CUSTOM_OPTIONS)?,
        offset => table.buffer.slice(offset, table.number(LARGE_CUSTOM_OPTIONS_SIZE)?)?,
    };
    table.buffer.charge(table.position, bytes.len())?;
    let attrs = match op.vocabulary {
        Vocabulary::TensorFlow if !bytes.is_empty() => flex_attrs(&bytes)
            .ok_or_else(|| Damage::new(table.position, "the options of a Flex operator hold no NodeDef"))?,
        _ => custom_attrs(&bytes),
    };
    Ok(Options { attrs, has_unknown_fields: false })
}

/// A custom operator's options: the entries of a flexbuffer map, or else the bytes themselves.
pub fn custom_attrs(bytes: &Bytes) -> Attrs {
    match flexbuffer::decode(bytes) {
        Some(Attr::Dict(attrs)) => Arc::unwrap_or_clone(attrs),
        _ if bytes.is_empty() => Attrs::default(),
        _ => Attrs::from_iter([("custom_options", Attr::String(bytes.clone()))]),
    }
}

/// A Flex operator's options are a list of its name and its NodeDef.
pub fn flex_attrs(bytes: &Bytes) -> Option<Attrs> {
    match flexbuffer::decode(bytes)?.as_list()? {
        [_, Attr::String(node_def)] => graphdef::node_attrs(node_def.clone()).ok(),
        _ => None,
    }
}

/// Gives a StableHLO operator's options the names and the grouping that MLIR has for them.
fn as_in_mlir(op: &str, options: &Attrs) -> Attrs {
    let renamed = options.iter().map(|(key, attr)| {
        let key = if key == "branch_subgraph_indices" { "branches" } else { key.trim_end_matches("_subgraph_index") };
        (key.into(), attr.clone())
    });
    stablehlo::grouped(op, renamed.collect()).into_iter().collect()
}
