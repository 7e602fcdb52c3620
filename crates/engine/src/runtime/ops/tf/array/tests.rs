//! Array, sparse and ragged operators on small cases. The expected values are TensorFlow's.

use crate::runtime::ops::tf::testing::{check_lines, check_no_panic};
use crate::testing::OpTest;
use tensorscope_core::model::Attr;
use tensorscope_core::tensor::{Shape, Tensor, ValueType};
use tensorscope_core::testing::tensor;

#[test]
fn no_operands_cause_a_panic() {
    check_no_panic(super::FAMILIES);
}

#[test]
fn shapes_and_layouts() {
    check_lines(
        r#"
        Shape | f32 2x0 [] -> i64 2 [2, 0]
        Reshape | u8 2x0 []; i32 2 [0, -1] -> u8 0x2 []
        Reshape | u8 3 [1, 2, 3]; i32 2 [2, -1] -> !3 elements cannot take the shape [2, -1]
        Bitcast | u8 2 [1, 1] -> u16 - [257]
        CheckNumerics message=logits | f32 2 [1, "nan"] -> !element 1 is NaN: "logits"
        Range | f32 - [0]; f32 - [0.3]; f32 - [0.1] -> f32 3 [0, 0.1, 0.2]
        Range | i32 - [3]; i32 - [0]; i32 - [1] -> !do not lead from 3 to 0
        Range | i64 - [1152921504606846979]; i64 - [1152921504606846976]; i64 - [1] -> !do not lead from
        OneHot axis=0 | i32 2 [1, -1]; i32 - [2]; u8 - [9]; u8 - [0] -> u8 2x2 [0, 0, 9, 0]
        StridedSlice end_mask=1 | i8 4 [1, 2, 3, 4]; i32 1 [-1]; i32 1 [0]; i32 1 [-2] -> i8 2 [4, 2]
        StridedSlice ellipsis_mask=1 shrink_axis_mask=2 | i8 2x2 [1, 2, 3, 4]; i32 2 [0, -1]; i32 2 [0, 0]; i32 2 [1, 1] -> i8 2 [2, 4]
        MirrorPad mode=REFLECT | i8 3 [1, 2, 3]; i32 1x2 [2, 1] -> i8 6 [3, 2, 1, 2, 3, 2]
        MirrorPad mode=SYMMETRIC | i8 2 [1, 2]; i32 1x2 [2, 1] -> i8 5 [2, 1, 1, 2, 2]
        Roll | i8 3 [1, 2, 3]; i32 2 [2, -7]; i32 2 [0, -1] -> i8 3 [3, 1, 2]
        SplitV | string 3 ["a", "b", "c"]; i32 2 [-1, 1]; i32 - [0] -> string 2 ["a", "b"]; string 1 ["c"]
        SpaceToBatchND | i8 1x3 [1, 2, 3]; i32 1 [2]; i32 1x2 [1, 0] -> i8 2x2 [0, 2, 1, 3]
        BatchToSpaceND | i8 2x2 [0, 2, 1, 3]; i32 1 [2]; i32 1x2 [1, 0] -> i8 1x3 [1, 2, 3]
        MatrixDiagPartV3 | i8 2x2 [1, 2, 3, 4]; i32 2 [-1, 1]; i8 - [9] -> i8 3x2 [9, 2, 1, 4, 3, 9]
        MatrixDiagV3 | i8 2x1 [1, 2]; i32 2 [0, 1]; i32 - [-1]; i32 - [-1]; i8 - [9] -> i8 1x1 [2]
        "#,
    );
}

#[test]
fn indexing() {
    check_lines(
        r#"
        GatherV2 batch_dims=1 | i8 2x2 [1, 2, 3, 4]; i32 2 [1, 0]; i32 - [1] -> i8 2 [2, 3]
        GatherV2 | i8 2 [1, 2]; i32 - [-1]; i32 - [0] -> !the index -1 is not in [0, 2)
        GatherNd bad_indices_policy=IGNORE | i8 2 [1, 2]; i32 2x1 [5, 1] -> i8 2 [0, 2]
        ScatterNd | i32 3x1 [1, 0, 1]; f32 3 [1, 2, 3]; i32 1 [3] -> f32 3 [2, 4, 0]
        Select | bool 2 [true, false]; i8 2x2 [1, 2, 3, 4]; i8 2x2 [5, 6, 7, 8] -> i8 2x2 [1, 2, 7, 8]
        Select | bool - [true]; i8 1 [1]; i8 2 [1, 2] -> !cannot choose between
        Where | f32 2x2 [0, "nan", -0.0, 1] -> i64 2x2 [0, 1, 1, 1]
        DynamicStitch | i32 2 [1, 0]; i32 - [1]; i8 2 [1, 2]; i8 - [3] -> i8 2 [2, 3]
        Unique | f32 4 [0, "nan", -0.0, "nan"] -> f32 3 [0, "nan", "nan"]; i32 4 [0, 1, 0, 2]
        "#,
    );
}

#[test]
fn sparse_and_ragged_tensors() {
    check_lines(
        r#"
        SparseToDense | i32 2 [1, 0]; i32 1 [2]; i8 - [1]; i8 - [0] -> !out of order
        SparseReorder | i64 1x1 [2]; i8 1 [1]; i64 1 [2] -> !the index [2] lies outside the shape [2]
        SparseFillEmptyRows | i64 1x2 [1, 1]; i8 1 [5]; i64 2 [2, 2]; i8 - [9] -> i64 2x2 [0, 0, 1, 1]; i8 2 [9, 5]; bool 2 [true, false]; i64 1 [1]
        SparseReduceMax | i64 2x2 [0, 0, 0, 1]; i32 2 [-3, -2]; i64 2 [2, 3]; i32 - [1] -> i32 2 [-2, 0]
        SparseTensorDenseMatMul adjoint_a=1 | i64 1x2 [0, 1]; f32 1 [2]; i64 2 [1, 2]; f32 1x1 [3] -> f32 2x1 [0, 6]
        RaggedRange | i32 2 [0, 5]; i32 - [2]; i32 - [1] -> i64 3 [0, 2, 2]; i32 2 [0, 1]
        RaggedRange | i64 - [1152921504606846979]; i64 - [1152921504606846976]; i64 - [1] -> i64 2 [0, 0]; i64 0 []
        SparseReshape | i64 0x2 []; i64 2 [0, 0]; i64 2 [0, -1] -> !could be any size
        RaggedGather | i64 3 [0, 1, 3]; i8 3 [1, 2, 3]; i32 2 [1, 0] -> i64 3 [0, 2, 3]; i8 3 [2, 3, 1]
        RaggedTensorToTensor row_partition_types=[ROW_SPLITS] | i32 2 [3, -1]; i8 3 [1, 2, 3]; i8 - [9]; i64 3 [0, 1, 3] -> i8 3x2 [1, 9, 2, 3, 9, 9]
        "#,
    );
}

#[test]
fn sets_and_distances() {
    check_lines(
        r#"
        DenseToDenseSetOperation set_operation=intersection | i32 2x3 [3, 1, 1, 5, 6, 7]; i32 2x2 [1, 3, 1, 2] -> i64 2x2 [0, 0, 0, 1]; i32 2 [1, 3]; i64 2 [2, 2]
        DenseToDenseSetOperation set_operation=union | i32 1x1 [1]; i32 2x1 [1, 2] -> !differ before their last axis
        DenseToSparseSetOperation set_operation=a-b | string 1x3 ["c", "b", "a"]; i64 1x2 [0, 4]; string 1 ["b"]; i64 2 [1, 5] -> i64 2x2 [0, 0, 0, 1]; string 2 ["a", "c"]; i64 2 [1, 2]
        SparseToSparseSetOperation set_operation=b-a | i64 1x2 [0, 0]; i8 1 [1]; i64 2 [2, 1]; i64 2x2 [0, 0, 1, 0]; i8 2 [1, 1]; i64 2 [2, 1] -> i64 1x2 [1, 0]; i8 1 [1]; i64 2 [2, 1]
        SetSize | i64 3x2 [0, 0, 0, 1, 2, 0]; i32 3 [1, 1, 2]; i64 2 [3, 2] -> i32 3 [1, 0, 1]
        SetSize | i64 2x2 [1, 0, 0, 0]; i32 2 [1, 2]; i64 2 [2, 1] -> !out of order
        EditDistance | i64 3x2 [0, 0, 2, 0, 2, 1]; i32 3 [1, 2, 3]; i64 2 [4, 2]; i64 3x2 [1, 0, 1, 1, 2, 0]; i32 3 [1, 2, 3]; i64 2 [4, 2] -> f32 4 ["inf", 1, 1, 0]
        "#,
    );
}

#[test]
fn ragged_tensors_come_back_out_of_variants() {
    let nested =
        [tensor("i64", &[3], "[0, 2, 3]"), tensor("i64", &[4], "[0, 1, 1, 3]"), tensor("i8", &[3], "[7, 8, 9]")];
    for (parts, batched) in (0..3).flat_map(|dropped| [(&nested[dropped..], false), (&nested[dropped..], true)]) {
        let wrap = OpTest::tf("RaggedTensorToVariant").attr("batched_input", Attr::Bool(batched));
        let variants = parts.iter().cloned().fold(wrap, OpTest::input).run().unwrap().remove(0);
        assert_eq!(variants.rank(), usize::from(batched));
        let declare = |test: OpTest, part: &Tensor| test.output(ValueType::tensor(part.dtype(), Shape::UNRANKED));
        let unwrap = parts.iter().fold(OpTest::tf("RaggedTensorFromVariant").input(variants), declare);
        assert_eq!(unwrap.run().unwrap(), parts);
    }
}
