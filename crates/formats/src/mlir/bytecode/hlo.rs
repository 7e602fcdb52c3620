//! The attributes of the `vhlo`, `stablehlo` and `chlo` dialects.

use super::decoder::Decoder;
use super::input::Input;
use crate::damage::Read;
use crate::mlir::builder::dictionary;
use tensorscope_core::model::{Attr, Name};

/// How a field of a structured attribute is stored.
#[derive(Clone, Copy)]
enum Field {
    Integer,
    Integers,
    Flag,
    Double,
    Type,
    Attribute,
}

use Field::*;

type Fields = &'static [(&'static str, Field)];

#[derive(Clone, Copy)]
enum Layout {
    /// The members of an enumeration, by number.
    Members(&'static [&'static str]),
    /// The fields that a structure has had over time, the latest first.
    Structure(&'static [Fields]),
}

use Layout::*;

const DIRECTION: Layout = Members(&["EQ", "NE", "GE", "GT", "LE", "LT"]);
const COMPARISON: Layout = Members(&["NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"]);
const FFT: Layout = Members(&["FFT", "IFFT", "RFFT", "IRFFT"]);
const PRECISION: Layout = Members(&["DEFAULT", "HIGH", "HIGHEST"]);
const RNG_ALGORITHM: Layout = Members(&["DEFAULT", "THREE_FRY", "PHILOX"]);
const RNG_DISTRIBUTION: Layout = Members(&["INVALID", "UNIFORM", "NORMAL"]);
const TRANSPOSE: Layout = Members(&["TRANSPOSE_INVALID", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"]);
const ACCURACY_MODE: Layout = Members(&["DEFAULT", "HIGHEST", "TOLERANCE"]);
const API_VERSION: Layout = Members(&[
    "API_VERSION_UNSPECIFIED",
    "API_VERSION_ORIGINAL",
    "API_VERSION_STATUS_RETURNING",
    "API_VERSION_STATUS_RETURNING_UNIFIED",
    "API_VERSION_TYPED_FFI",
]);

const ARGUMENT_ALIAS: Layout = Structure(&[&[
    ("argTupleIndices", Integers),
    ("resultIndex", Integer),
    ("resultTupleIndices", Integers),
    ("isMustAlias", Flag),
]]);
const OPERAND_ALIAS: Layout = Structure(&[&[
    ("output_tuple_indices", Integers),
    ("operand_index", Integer),
    ("operand_tuple_indices", Integers),
]]);
const BOUNDS: Layout = Structure(&[&[("bounds", Integers)]]);
const ACCURACY: Layout = Structure(&[&[("atol", Double), ("rtol", Double), ("ulps", Integer), ("mode", Attribute)]]);
const CHANNEL: Layout = Structure(&[&[("handle", Integer), ("type", Integer)]]);
const CONVOLUTION: Layout = Structure(&[&[
    ("input_batch_dimension", Integer),
    ("input_feature_dimension", Integer),
    ("input_spatial_dimensions", Integers),
    ("kernel_input_feature_dimension", Integer),
    ("kernel_output_feature_dimension", Integer),
    ("kernel_spatial_dimensions", Integers),
    ("output_batch_dimension", Integer),
    ("output_feature_dimension", Integer),
    ("output_spatial_dimensions", Integers),
]]);
const DOT: Layout = Structure(&[&[
    ("lhs_batching_dimensions", Integers),
    ("rhs_batching_dimensions", Integers),
    ("lhs_contracting_dimensions", Integers),
    ("rhs_contracting_dimensions", Integers),
]]);
const DOT_ALGORITHM: Layout = Structure(&[&[
    ("lhs_precision_type", Type),
    ("rhs_precision_type", Type),
    ("accumulation_type", Type),
    ("lhs_component_count", Integer),
    ("rhs_component_count", Integer),
    ("num_primitive_operations", Integer),
    ("allow_imprecise_accumulation", Flag),
]]);
const GATHER: Layout = Structure(&[
    &[
        ("offset_dims", Integers),
        ("collapsed_slice_dims", Integers),
        ("operand_batching_dims", Integers),
        ("start_indices_batching_dims", Integers),
        ("start_index_map", Integers),
        ("index_vector_dim", Integer),
    ],
    &[
        ("offset_dims", Integers),
        ("collapsed_slice_dims", Integers),
        ("start_index_map", Integers),
        ("index_vector_dim", Integer),
    ],
]);
const SCATTER: Layout = Structure(&[
    &[
        ("update_window_dims", Integers),
        ("inserted_window_dims", Integers),
        ("input_batching_dims", Integers),
        ("scatter_indices_batching_dims", Integers),
        ("scatter_dims_to_operand_dims", Integers),
        ("index_vector_dim", Integer),
    ],
    &[
        ("update_window_dims", Integers),
        ("inserted_window_dims", Integers),
        ("scatter_dims_to_operand_dims", Integers),
        ("index_vector_dim", Integer),
    ],
]);

/// By code.
const STABLEHLO: &[Layout] = &[
    ARGUMENT_ALIAS,
    CHANNEL,
    DIRECTION,
    COMPARISON,
    CONVOLUTION,
    DOT,
    FFT,
    GATHER,
    PRECISION,
    RNG_ALGORITHM,
    RNG_DISTRIBUTION,
    SCATTER,
    TRANSPOSE,
    BOUNDS,
    OPERAND_ALIAS,
    DOT_ALGORITHM,
    ACCURACY_MODE,
    ACCURACY,
];
const CHLO: &[Layout] = &[DIRECTION, COMPARISON];

impl<'a> Decoder<'a> {
    /// `None` for an attribute that is not known.
    pub fn vhlo_attribute(&mut self, input: &mut Input<'a>) -> Read<Option<Attr>> {
        let layout = match input.number()? {
            0 => ARGUMENT_ALIAS,
            1 => return self.array(input).map(Some),
            2 => return Ok(Some(Attr::Bool(input.number()? != 0))),
            3 => DIRECTION,
            4 => COMPARISON,
            5 => API_VERSION,
            6 => return self.dictionary(input).map(Some),
            7 => FFT,
            8 | 9 => return self.number(input),
            10 => OPERAND_ALIAS,
            11 => PRECISION,
            12 => RNG_ALGORITHM,
            13 => RNG_DISTRIBUTION,
            14 => return self.string(input).map(Some),
            15 => return self.dense_elements(input),
            16 => TRANSPOSE,
            17 => return self.type_attribute(input).map(Some),
            18 => BOUNDS,
            19 => ACCURACY_MODE,
            20 => ACCURACY,
            _ => return Ok(None),
        };
        let attr = self.laid_out(layout, input);
        attr.map(Some).ok_or_else(|| input.damage("the fields of an attribute cannot be read"))
    }

    /// An attribute of a dialect that promises no stable encoding. `None` if it is in none that is known.
    pub fn structured_attribute(&mut self, dialect: &str, input: &mut Input<'a>) -> Option<Attr> {
        let layouts = match dialect {
            "stablehlo" => STABLEHLO,
            "chlo" => CHLO,
            _ => return None,
        };
        let layout = *layouts.get(input.number().ok()? as usize)?;
        self.laid_out(layout, input)
    }

    /// Reads all that is left of `input`.
    fn laid_out(&mut self, layout: Layout, input: &mut Input<'a>) -> Option<Attr> {
        match layout {
            Members(members) => {
                let member = members.get(input.number().ok()? as usize)?;
                input.is_empty().then(|| Attr::Enum(Name::new_static(member)))
            }
            Structure(versions) => {
                let start = *input;
                versions.iter().find_map(|fields| {
                    *input = start;
                    let attr = self.structure(fields, input).ok()?;
                    input.is_empty().then_some(attr)
                })
            }
        }
    }

    fn structure(&mut self, fields: Fields, input: &mut Input) -> Read<Attr> {
        let mut entries = Vec::new();
        for &(key, field) in fields {
            let attr = match field {
                Integer => Attr::Int(input.signed()?),
                Integers => Attr::ints(input.list(Input::signed)?),
                Flag => Attr::Bool(input.byte()? > 1),
                Double => Attr::Double(input.double()?),
                Type => self.type_attribute(input)?,
                Attribute => self.attribute(input)?,
            };
            entries.push((Name::new_static(key), attr));
        }
        Ok(dictionary(entries))
    }
}
