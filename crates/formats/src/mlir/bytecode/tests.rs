//! Bytecode beside the text from which `scripts/make_bytecode_fixtures.py` wrote it, and damage to it.

use super::input::Input;
use super::*;
use crate::tests::read_text;
use tensorscope_core::model::{Node, Severity, ValueId};
use tensorscope_core::tensor::ValueType;

const BUILTIN: [&[u8]; 7] = [
    include_bytes!("fixtures/builtin-0.mlirbc"),
    include_bytes!("fixtures/builtin-1.mlirbc"),
    include_bytes!("fixtures/builtin-2.mlirbc"),
    include_bytes!("fixtures/builtin-3.mlirbc"),
    include_bytes!("fixtures/builtin-4.mlirbc"),
    include_bytes!("fixtures/builtin-5.mlirbc"),
    include_bytes!("fixtures/builtin-6.mlirbc"),
];
const STABLEHLO: [&[u8]; 3] = [
    include_bytes!("fixtures/stablehlo.mlirbc"),
    include_bytes!("fixtures/vhlo-0.9.0.mlirbc"),
    include_bytes!("fixtures/vhlo-1.17.0.mlirbc"),
];

fn open(bytes: &[u8]) -> Result<Model> {
    read(&Bytes::copy_from_slice(bytes), &Job::default())
}

fn sound(bytes: &[u8]) -> Model {
    let model = open(bytes).unwrap();
    assert_eq!(model.diagnostics.total(), 0, "{:?}", model.diagnostics);
    model
}

fn typed_names(model: &Model, values: impl Iterator<Item = ValueId>) -> Vec<String> {
    let describe = |value: ValueId| {
        let ty = &model[value].ty;
        format!("{} {ty} {:?} {:?}", model[value].name, ty.spelling, model[value].aliases)
    };
    values.map(describe).collect()
}

fn describe(model: &Model, node: &Node) -> String {
    // Text keeps a function's type as it is written.
    let attrs = node.attrs.iter().filter(|(key, _)| *key != "function_type" && *key != "own");
    let mut attrs: Vec<String> = attrs.map(|(key, attr)| format!("{key} = {attr}")).collect();
    attrs.sort();
    let operands = typed_names(model, node.operands());
    let results = typed_names(model, node.outputs.iter().copied());
    let regions: Vec<_> =
        node.regions.iter().map(|&region| (&model[region].name, model[region].blocks.len())).collect();
    format!("{} {:?} {operands:?} {results:?} {attrs:?} {regions:?}", node.op.spelling, node.source_name)
}

#[test]
fn every_version_gives_what_the_text_does() {
    let expected = read_text(include_str!("fixtures/builtin.mlir"));
    for (version, bytes) in BUILTIN.into_iter().enumerate() {
        let model = sound(bytes);
        assert_eq!(model.metadata.get("bytecode_version").unwrap().as_int(), Some(version as i64));
        assert_eq!(model.nodes.len(), expected.nodes.len());
        for (node, expected_node) in model.nodes.iter().zip(&expected.nodes) {
            assert_eq!(describe(&model, node), describe(&expected, expected_node), "version {version}");
        }
        let has_own = model.nodes.iter().any(|node| node.attrs.get("own").is_some());
        assert!(has_own || (version as u64) < since::PROPERTIES, "version {version}");
    }
}

#[test]
fn vhlo_has_the_operators_and_attributes_of_stablehlo() {
    let expected = read_text(include_str!("fixtures/stablehlo.mlir"));
    for bytes in STABLEHLO {
        let model = sound(bytes);
        let node = |name: &str| model.nodes.iter().find(|node| node.op.name == name).unwrap();
        let field = |name: &str, group: &str, key: &str| node(name).attrs.get(group)?.as_dict()?.get(key)?.as_ints();
        assert_eq!(field("dot_general", "dot_dimension_numbers", "lhs_contracting_dimensions"), Some(vec![1]));
        assert_eq!(field("gather", "dimension_numbers", "offset_dims"), Some(vec![1]));
        assert!(node("dot_general").attrs.get("algorithm").is_none());
        assert_eq!(node("compare").attrs.get("comparison_direction").unwrap().as_str(), Some("GT"));
        assert_eq!(node("func.call").attrs.get("callee").unwrap().as_function().unwrap().name, "transposed");
        assert_eq!(model[model.main_graph().unwrap()].name, "main");
        assert_eq!(result_types(&model), result_types(&expected));
    }
}

fn result_types(model: &Model) -> Vec<&ValueType> {
    model.nodes.iter().flat_map(|node| &node.outputs).map(|&result| &*model[result].ty).collect()
}

#[test]
fn quantized_types_are_the_same_in_every_form() {
    let expected = read_text(include_str!("fixtures/quantized.mlir"));
    assert_eq!(result_types(&sound(include_bytes!("fixtures/quantized.mlirbc"))), result_types(&expected));
    let versioned = read_text(
        "%0 = a.b : !vhlo.tensor_v1<2x2x!vhlo.quant_v1<!vhlo.i8_v1:!vhlo.f32_v1, 1.0E-7:1, 0:2, 0>>
         %1 = a.b : !vhlo.tensor_v1<2x2x!vhlo.quant_per_axis_v1<!vhlo.i4_v1:!vhlo.f32_v1, 1, [0.5, 2.0], [-1, 0], -8:7, 1>>",
    );
    assert_eq!(result_types(&versioned), result_types(&expected));
}

#[test]
fn numbers_of_every_length_are_read() {
    let cases: [(&[u8], u64); 4] = [
        (&[0x0b], 5),
        (&[0x02, 0x02], 128),
        (&[0x80, 1, 0, 0, 0, 0, 0, 0x80], 1 << 55 | 1),
        (&[0, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff], u64::MAX),
    ];
    for (bytes, expected) in cases {
        assert_eq!(Input::new(bytes).number().unwrap(), expected);
    }
    assert_eq!(Input::new(&[0x07]).signed().unwrap(), -2);
}

#[test]
fn a_cut_or_a_newer_version_is_reported_with_its_place() {
    let whole = STABLEHLO[2];
    for length in MAGIC.len()..whole.len() {
        match open(&whole[..length]) {
            Ok(model) => assert!(model.diagnostics.has_errors(), "{length} bytes"),
            Err(error) => assert!(format!("{error:#}").contains("at byte"), "{error:#}"),
        }
    }
    let error = format!("{:#}", open(b"ML\xefR\x0fnew\0").err().unwrap());
    assert!(error.ends_with("at byte 4, its version is 7, and the latest that is known is 6"), "{error}");
}

#[test]
fn damage_to_one_function_spares_the_next() {
    let mut bytes = STABLEHLO[2].to_vec();
    let start = sound(&bytes).nodes.iter().find(|node| node.op.name == "compare").unwrap().span.start;
    bytes[start] = 0xff;
    let model = open(&bytes).unwrap();
    let error = model.diagnostics.iter().find(|diagnostic| diagnostic.severity == Severity::Error).unwrap();
    assert_eq!(error.message, "the bytecode is damaged: there is no operation name 127");
    assert_eq!(error.offset, Some(start + 1));
    assert_eq!(model[error.node.unwrap()].name, "@main");
    assert!(model.nodes.iter().any(|node| node.op.name == "transpose" && !node.damaged));
}

#[test]
fn any_damage_leaves_a_consistent_model() {
    let mut random = fastrand::Rng::with_seed(1);
    for whole in [BUILTIN[0], BUILTIN[6]].into_iter().chain(STABLEHLO) {
        for _ in 0..600 {
            let mut bytes = whole.to_vec();
            for _ in 0..random.usize(1..4) {
                // Small odd bytes are small numbers, which most often still mean something.
                bytes[random.usize(MAGIC.len()..whole.len())] =
                    if random.bool() { random.u8(..40) | 1 } else { random.u8(..) };
            }
            let Ok(model) = open(&bytes) else { continue };
            for (id, node) in model.node_ids().zip(&model.nodes) {
                assert!(node.inputs.iter().all(Option::is_some));
                assert!(node.span.start <= node.span.end && node.span.end <= bytes.len());
                assert!(node.outputs.iter().all(|&value| model[value].producer() == Some(id)));
                for constant in node.attrs.iter().filter_map(|(_, attr)| attr.as_tensor()) {
                    let loaded = tensorscope_core::tensor::alloc::with_allowance(1 << 16, || constant.load());
                    assert!(loaded.is_err() || loaded.unwrap().shape() == constant.shape());
                }
            }
            assert!(model.diagnostics.iter().all(|diagnostic| diagnostic.offset <= Some(bytes.len())));
        }
    }
}
