//! Small programs beside their results.

use anyhow::Result;

use crate::testing::{read_text, run_text};
use tensorscope_core::tensor::{Tensor, json};

/// Values that every program may use.
const PRELUDE: &str = "
!i = tensor<i32>
!f = tensor<f32>
!b = tensor<i1>
!row = tensor<4xi32>
!grid = tensor<2x3xi32>
!batch = tensor<2x1xf32>
!feature = tensor<1xf32>
!q = tensor<4x!quant.uniform<i8<-5:5>:f32, 2.0:1>>
func.func private @twice(%x: !i) -> !i {
  %0 = stablehlo.add %x, %x : !i
  return %0 : !i
}
func.func @main() {
  %zero = stablehlo.constant dense<0> : !i
  %one = stablehlo.constant dense<1> : !i
  %nine = stablehlo.constant dense<9> : !i
  %row = stablehlo.constant dense<[3, 1, 3, 2]> : !row
  %grid = stablehlo.constant dense<[[1, 2, 3], [4, 5, 6]]> : !grid
  %reals = stablehlo.constant dense<[-0.0, 1.0, 0.0, 0x7FC00000]> : tensor<4xf32>
";

const ADD: &str = "{ ^bb0(%a: !i, %b: !i): %c = stablehlo.add %a, %b : !i  stablehlo.return %c : !i }";
/// `10 a + b`, which shows the order of a fold.
const DIGITS: &str = "{ ^bb0(%a: !i, %b: !i):
    %ten = stablehlo.constant dense<10> : !i
    %c = stablehlo.multiply %a, %ten : !i
    %d = stablehlo.add %c, %b : !i
    stablehlo.return %d : !i }";

/// Runs operations that end by defining `%r`.
fn run(operations: &str) -> Result<Tensor> {
    let operations = operations.replace("$add", ADD).replace("$digits", DIGITS);
    Ok(run_text(&format!("{PRELUDE}{operations}\n  return %r\n}}"), Vec::new())?.remove(0))
}

fn check(cases: &[(&str, &str)]) {
    for (operations, expected) in cases {
        let result = run(operations).unwrap_or_else(|error| panic!("{operations}: {error:#}"));
        let shown = format!("{} {}", result.summary(), json::values_to_string(&result).replace(' ', ""));
        assert_eq!(shown, *expected, "{operations}");
    }
}

#[test]
fn elementwise_operators_and_conversions() {
    check(&[
        ("%r = stablehlo.divide %nine, %zero : !i", "i32[] [-1]"),
        ("%r = stablehlo.clamp %one, %row, %one : (!i, !row, !i) -> !row", "i32[4] [1,1,1,1]"),
        (
            "%z = stablehlo.constant dense<0.0> : tensor<4xf32>
             %r = stablehlo.compare LT, %reals, %z, TOTALORDER : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>",
            "bool[4] [true,false,false,false]",
        ),
        (
            "%v = stablehlo.constant dense<[10, 20]> : tensor<2xi32>
             %r = chlo.broadcast_add %grid, %v {broadcast_dimensions = array<i64: 0>} : (!grid, tensor<2xi32>) -> !grid",
            "i32[2, 3] [11,12,13,24,25,26]",
        ),
        (
            "%v = stablehlo.constant dense<[1.375, 1.125, 20.0, 0.1]> : tensor<4xf32>
             %r = stablehlo.reduce_precision %v, format = e3m2 : tensor<4xf32>",
            "f32[4] [1.5,1.0,\"inf\",0.0]",
        ),
        (
            "%v = stablehlo.constant dense<[1, -1]> : tensor<2xi4>
             %r = stablehlo.bitcast_convert %v : (tensor<2xi4>) -> tensor<ui8>",
            "u8[] [241]",
        ),
        (
            "%v = stablehlo.constant dense<[0x7FC00000, 3.0, -99.0, 4.0]> : tensor<4xf32>
             %r = stablehlo.uniform_quantize %v : (tensor<4xf32>) -> !q",
            "i8[4] [0,2,-5,3]",
        ),
        (
            "%v = stablehlo.constant() {value = dense<[0, 1, 2, 4]> : tensor<4xi8>} : () -> !q
             %r = stablehlo.add %v, %v : !q",
            "i8[4] [-1,1,3,5]",
        ),
        ("%m = arith.subi %zero, %one : !i\n %r = arith.cmpi ugt, %m, %nine : !i", "bool[] [true]"),
        ("%v = arith.constant dense<-1.5> : !f\n %r = math.floor %v : !f", "f32[] [-2.0]"),
        ("%r = \"vhlo.subtract_v1\"(%nine, %one) : (!i, !i) -> !vhlo.tensor_v1<!vhlo.i32_v1>", "i32[] [8]"),
    ]);
}

#[test]
fn movement_and_indexing() {
    check(&[
        ("%r = stablehlo.dynamic_slice %grid, %nine, %nine, sizes = [1, 2] : (!grid, !i, !i) -> tensor<1x2xi32>", "i32[1, 2] [5,6]"),
        ("%r = stablehlo.pad %row, %zero, low = [-3], high = [1], interior = [1] : (!row, !i) -> tensor<5xi32>", "i32[5] [0,3,0,2,0]"),
        (
            "%s = shape.shape_of %row : !row -> tensor<1xindex>
             %r = stablehlo.dynamic_broadcast_in_dim %one, %s, dims = [] : (!i, tensor<1xindex>) -> tensor<?xi32>",
            "i32[4] [1,1,1,1]",
        ),
        (
            "%at = stablehlo.constant dense<[9, 0]> : tensor<2xi32>
             %r = \"stablehlo.gather\"(%grid, %at) {slice_sizes = array<i64: 1, 2>, dimension_numbers = #stablehlo.gather<
               offset_dims = [0], operand_batching_dims = [0], start_indices_batching_dims = [0], start_index_map = [1],
               index_vector_dim = 1>} : (!grid, tensor<2xi32>) -> tensor<2x2xi32>",
            "i32[2, 2] [2,4,3,5]",
        ),
        (
            "%at = stablehlo.constant dense<[0, 4, 0, 3]> : !row
             %r = \"stablehlo.scatter\"(%row, %at, %row) ($digits) {scatter_dimension_numbers = #stablehlo.scatter<
               inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>} : (!row, !row, !row) -> !row",
            "i32[4] [333,1,3,22]",
        ),
        // Indices without components all mean the origin. XLA applies only the last of these updates.
        (
            "%at = stablehlo.constant dense<> : tensor<4x0xi32>
             %r = \"stablehlo.scatter\"(%row, %at, %row) ($add) {scatter_dimension_numbers = #stablehlo.scatter<
               inserted_window_dims = [0], index_vector_dim = 1>} : (!row, tensor<4x0xi32>, !row) -> !row",
            "i32[4] [12,1,3,2]",
        ),
    ]);
}

#[test]
fn regions_fold_and_sort() {
    check(&[
        ("%r = \"stablehlo.reduce\"(%grid, %nine) ($add) {dimensions = array<i64: 0>} : (!grid, !i) -> tensor<3xi32>", "i32[3] [14,16,18]"),
        ("%r = \"stablehlo.reduce\"(%grid, %nine) ($digits) {dimensions = array<i64: 1>} : (!grid, !i) -> tensor<2xi32>", "i32[2] [9123,9456]"),
        (
            "%v = stablehlo.iota dim = 0 : tensor<201xi32>
             %r = \"stablehlo.reduce\"(%v, %zero) ({ ^bb0(%a: !i, %b: !i):
               %c = func.call @twice(%a) : (!i) -> !i
               %d = stablehlo.subtract %b, %a : !i
               %e = stablehlo.add %c, %d : !i
               stablehlo.return %e : !i }) {dimensions = array<i64: 0>} : (tensor<201xi32>, !i) -> !i",
            "i32[] [20100]",
        ),
        (
            "%r = \"stablehlo.reduce_window\"(%row, %zero) ($digits) {window_dimensions = array<i64: 3>, window_strides = array<i64: 3>,
               base_dilations = array<i64: 2>, padding = dense<[[0, 2]]> : tensor<1x2xi64>} : (!row, !i) -> tensor<3xi32>",
            "i32[3] [301,30,200]",
        ),
        (
            "%v = stablehlo.iota dim = 0 : tensor<100xi32>
             %s = \"stablehlo.reduce_window\"(%v, %zero) ($add) {window_dimensions = array<i64: 100>,
               padding = dense<[[0, 99]]> : tensor<1x2xi64>} : (tensor<100xi32>, !i) -> tensor<100xi32>
             %r = stablehlo.slice %s [0:100:49] : (tensor<100xi32>) -> tensor<3xi32>",
            "i32[3] [4950,3774,197]",
        ),
        (
            "%v = stablehlo.constant dense<[1, 10, 100]> : tensor<3xi32>
             %r = \"stablehlo.select_and_scatter\"(%row, %v, %zero) ({ ^bb0(%a: !i, %b: !i):
               %c = stablehlo.compare GE, %a, %b : (!i, !i) -> !b
               stablehlo.return %c : !b }, $add) {window_dimensions = array<i64: 2>} : (!row, tensor<3xi32>, !i) -> !row",
            "i32[4] [1,0,110,0]",
        ),
        (
            "%v = stablehlo.iota dim = 0 : !row
             %k, %r = \"stablehlo.sort\"(%row, %v) ({ ^bb0(%a: !i, %b: !i, %c: !i, %d: !i):
               %e = stablehlo.compare GT, %a, %b : (!i, !i) -> !b
               stablehlo.return %e : !b }) : (!row, !row) -> (!row, !row)",
            "i32[4] [0,2,3,1]",
        ),
        (
            "%v = stablehlo.iota dim = 0 : !row
             %r, %k = \"stablehlo.sort\"(%v, %row) ({ ^bb0(%a: !i, %b: !i, %c: !i, %d: !i):
               %e = stablehlo.compare LT, %c, %d : (!i, !i) -> !b
               stablehlo.return %e : !b }) : (!row, !row) -> (!row, !row)",
            "i32[4] [1,3,0,2]",
        ),
        ("%v, %r = chlo.top_k(%reals, k = 3) : tensor<4xf32> -> (tensor<3xf32>, tensor<3xi32>)", "i32[3] [3,1,2]"),
    ]);
}

#[test]
fn products_and_solvers() {
    check(&[
        (
            "%r = stablehlo.dot_general %grid, %grid, contracting_dims = [1] x [1] : (!grid, !grid) -> tensor<2x2xi64>",
            "i64[2, 2] [14,32,32,77]",
        ),
        (
            "%r = stablehlo.dot_general %grid, %grid, batching_dims = [1] x [1], contracting_dims = [0] x [0] : (!grid, !grid) -> tensor<3xi32>",
            "i32[3] [17,29,45]",
        ),
        (
            "%x = stablehlo.reshape %row : (!row) -> tensor<1x1x4xi32>
             %w = stablehlo.constant dense<[[[1, 10]]]> : tensor<1x1x2xi32>
             %r = stablehlo.convolution(%x, %w) dim_numbers = [b, f, 0]x[o, i, 0]->[0, b, f],
               window = {stride = [3], pad = [[0, 1]], lhs_dilate = [2], reverse = [true]}
               : (tensor<1x1x4xi32>, tensor<1x1x2xi32>) -> tensor<3x1x1xi32>",
            "i32[3, 1, 1] [30,3,20]",
        ),
        (
            "%a = stablehlo.constant dense<[[4.0, 2.0], [99.0, 10.0]]> : tensor<2x2xf32>
             %r = stablehlo.cholesky %a, lower = false : tensor<2x2xf32>",
            "f32[2, 2] [2.0,1.0,0.0,3.0]",
        ),
        (
            "%a = stablehlo.constant dense<[[2.0, 99.0], [1.0, 4.0]]> : tensor<2x2xf32>
             %b = stablehlo.constant dense<[[4.0, 8.0]]> : tensor<1x2xf32>
             %r = \"stablehlo.triangular_solve\"(%a, %b) {left_side = false, lower = true, unit_diagonal = false,
               transpose_a = #stablehlo<transpose NO_TRANSPOSE>} : (tensor<2x2xf32>, tensor<1x2xf32>) -> tensor<1x2xf32>",
            "f32[1, 2] [1.0,2.0]",
        ),
        (
            "%v = stablehlo.constant dense<[3.0, 1.0]> : tensor<2xf32>
             %r = stablehlo.fft %v, type = RFFT, length = [2] : (tensor<2xf32>) -> tensor<2xcomplex<f32>>",
            "c64[2] [[4.0,0.0],[2.0,0.0]]",
        ),
    ]);
}

#[test]
fn batch_normalization_and_its_gradient() {
    let prelude = "%x = stablehlo.constant dense<[[1.0], [3.0]]> : !batch
                   %s = stablehlo.constant dense<6.0> : !feature
                   %two = stablehlo.constant dense<2.0> : !feature
                   %unit = stablehlo.constant dense<1.0> : !feature";
    let cases = [
        (
            "%r = \"stablehlo.batch_norm_inference\"(%x, %s, %unit, %two, %unit) $options
               : (!batch, !feature, !feature, !feature, !feature) -> !batch",
            "f32[2, 1] [-2.0,4.0]",
        ),
        (
            "%r, %mean, %variance = \"stablehlo.batch_norm_training\"(%x, %s, %unit) $options
               : (!batch, !feature, !feature) -> (!batch, !feature, !feature)",
            "f32[2, 1] [-2.0,4.0]",
        ),
        (
            "%r, %scale, %offset = \"stablehlo.batch_norm_grad\"(%x, %s, %two, %unit, %x) $options
               : (!batch, !feature, !feature, !feature, !batch) -> (!batch, !feature, !feature)",
            "f32[2, 1] [-2.25,2.25]",
        ),
    ];
    for (operation, expected) in cases {
        let operation = operation.replace("$options", "{epsilon = 3.0 : f32, feature_index = 1}");
        check(&[(&format!("{prelude}\n{operation}"), expected)]);
    }
}

#[test]
fn custom_calls_checks_and_collectives() {
    check(&[
        ("%r = stablehlo.custom_call @Sharding(%nine) : (!i) -> !i", "i32[] [9]"),
        (
            "%r, %at = stablehlo.custom_call @mhlo.topk(%row) {mhlo.attributes = {k = 2, largest = false}}
               : (!row) -> (tensor<2xi32>, tensor<2xi32>)",
            "i32[2] [1,2]",
        ),
        (
            "%r = stablehlo.constant dense<0.0> : !f
             %e = stablehlo.constant dense<0x80000003> : !f
             stablehlo.custom_call @check.expect_close(%r, %e) : (!f, !f) -> ()",
            "f32[] [0.0]",
        ),
        (
            "%r = \"stablehlo.all_reduce\"(%nine) ({ ^bb0(%a: tensor<i64>, %b: tensor<i64>):
               %c = stablehlo.add %a, %b : tensor<i64>
               stablehlo.return %c : tensor<i64> }) {replica_groups = dense<[[0]]> : tensor<1x1xi64>} : (!i) -> tensor<i64>",
            "i64[] [9]",
        ),
        ("%r = \"stablehlo.collective_permute\"(%nine) {source_target_pairs = dense<0> : tensor<1x2xi64>} : (!i) -> !i", "i32[] [9]"),
        ("%r = \"stablehlo.collective_permute\"(%nine) {source_target_pairs = dense<> : tensor<0x2xi64>} : (!i) -> !i", "i32[] [0]"),
    ]);
}

#[test]
fn an_unknown_target_is_told_without_running() {
    let model = read_text(&format!(
        "{PRELUDE}%a = stablehlo.custom_call @Sharding(%one) : (!i) -> !i
         %b = stablehlo.custom_call @check.eq(%a, %a) : (!i, !i) -> !b
         %c = stablehlo.custom_call @check.nothing(%b) : (!b) -> !b
         return %c\n}}"
    ));
    let targets = model.nodes.iter().filter_map(super::custom_target);
    assert_eq!(targets.filter(|target| super::find_target(target).is_none()).collect::<Vec<_>>(), ["check.nothing"]);
}

#[test]
fn control_flow_tuples_and_random_bits() {
    check(&[
        (
            "%r = stablehlo.while(%n = %one) : !i
             cond {
               %c = stablehlo.compare LT, %n, %nine : (!i, !i) -> !b
               stablehlo.return %c : !b
             } do {
               %m = stablehlo.composite \"my.twice\" %n {decomposition = @twice} : (!i) -> !i
               stablehlo.return %m : !i
             }",
            "i32[] [16]",
        ),
        ("%r = \"stablehlo.case\"(%nine) ({ stablehlo.return %zero : !i }, { stablehlo.return %one : !i }) : (!i) -> !i", "i32[] [1]"),
        (
            "%t = stablehlo.tuple %row, %nine : tuple<!row, !i>
             %r = stablehlo.get_tuple_element %t[1] : (tuple<!row, !i>) -> !i",
            "i32[] [9]",
        ),
        // The published answers of both generators for a key and a counter of zero.
        (
            "%s = stablehlo.constant dense<0> : tensor<2xui64>
             %n, %r = stablehlo.rng_bit_generator %s, algorithm = THREE_FRY : (tensor<2xui64>) -> (tensor<2xui64>, tensor<2xui32>)",
            "u32[2] [1797259609,2579123966]",
        ),
        (
            "%s = stablehlo.constant dense<0> : tensor<3xui64>
             %n, %r = stablehlo.rng_bit_generator %s, algorithm = PHILOX : (tensor<3xui64>) -> (tensor<3xui64>, tensor<ui32>)",
            "u32[] [1713891541]",
        ),
        (
            "%s = stablehlo.constant dense<3> : tensor<1xi64>
             %r = stablehlo.rng %zero, %one, %s, distribution = UNIFORM : (!i, !i, tensor<1xi64>) -> tensor<3xi32>",
            "i32[3] [0,0,0]",
        ),
    ]);
}

#[test]
fn what_cannot_be_right_is_refused() {
    let cases = [
        (
            "stablehlo.custom_call @check.expect_eq(%one, %nine) : (!i, !i) -> ()\n %r = stablehlo.abs %one : !i",
            "it is 1, but 9 is expected",
        ),
        (
            "%r = stablehlo.constant dense<1.0> : !f
             %e = stablehlo.constant dense<0x3F800004> : !f
             stablehlo.custom_call @check.expect_close(%r, %e) : (!f, !f) -> ()",
            "the check fails",
        ),
        ("%r = stablehlo.custom_call @mine(%one) : (!i) -> !i", "mine"),
        (
            "%r = \"stablehlo.all_reduce\"(%one) ($add) {replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>} : (!i) -> !i",
            "other processes",
        ),
        (
            "%r = stablehlo.dot_general %grid, %row, contracting_dims = [1] x [0] : (!grid, !row) -> tensor<2xi32>",
            "differ",
        ),
        (
            "%r = stablehlo.convolution(%grid, %grid) dim_numbers = [b, f]x[o, i]->[b, f], window = {reverse = [true]}
               : (!grid, !grid) -> tensor<2x2xi32>",
            "window_reversal must be 0 flags",
        ),
        ("%r = stablehlo.iota dim = 0 : tensor<1099511627776xf32>", "memory limit"),
    ];
    for (operations, expected) in cases {
        let message = format!("{:#}", run(operations).expect_err(operations));
        assert!(message.contains(expected), "{operations}: {message}");
    }
}

/// Wrong axes and sizes must be errors, never panics.
#[test]
fn no_attribute_makes_an_operator_panic() {
    let templates = [
        "%r = \"stablehlo.gather\"(%grid, %row) {slice_sizes = [N, N], dimension_numbers = {offset_dims = L, collapsed_slice_dims = L,
           operand_batching_dims = L, start_indices_batching_dims = L, start_index_map = L, index_vector_dim = N}} : (!grid, !row) -> !i",
        "%r = \"stablehlo.scatter\"(%grid, %row, %row) ($digits) {scatter_dimension_numbers = {update_window_dims = L,
           inserted_window_dims = [N, N], scatter_dims_to_operand_dims = L, index_vector_dim = N}} : (!grid, !row, !row) -> !i",
        "%r = \"stablehlo.reduce\"(%grid, %one) ($digits) {dimensions = L} : (!grid, !i) -> !i",
        "%r = \"stablehlo.reduce_window\"(%row, %one) ($add) {window_dimensions = [N], window_strides = [N], base_dilations = L,
           window_dilations = [N], padding = [N, N]} : (!row, !i) -> !i",
        "%r = stablehlo.dot_general %grid, %grid, batching_dims = L x L, contracting_dims = L x L : (!grid, !grid) -> !i",
        "%r = stablehlo.convolution(%grid, %grid) dim_numbers = [b, f]x[o, i]->[b, f], window = {stride = L}
           {batch_group_count = N, feature_group_count = N} : (!grid, !grid) -> !i",
        "%r = stablehlo.dynamic_slice %grid, %one, %nine, sizes = L : (!grid, !i, !i) -> !i",
        "%r = stablehlo.pad %row, %one, low = [N], high = [N], interior = [N] : (!row, !i) -> !i",
        "%r = stablehlo.slice %row [N:N:N] : (!row) -> !i",
        "%r = stablehlo.broadcast_in_dim %grid, dims = L : (!grid) -> tensor<2x?x3xi32>",
        "%v, %r = chlo.top_k(%row, k = N) : !row -> (!i, !i)",
    ];
    let mut random = fastrand::Rng::with_seed(3);
    for template in templates {
        let mut results = 0;
        for _ in 0..80 {
            let mut text = template.to_owned();
            while text.contains('L') {
                text = text.replacen('L', random.choice(["[]", "[]", "[N]", "[N]", "[N, N]"]).unwrap(), 1);
            }
            while text.contains('N') {
                text = text.replacen('N', &random.choice([0, 0, 1, 1, 1, 2, 3, -1, i64::MAX]).unwrap().to_string(), 1);
            }
            results += usize::from(run(&text).is_ok());
        }
        assert!(results < 80, "every form of {template} was accepted");
    }
}
