"""The operators of `stablehlo`, `chlo` and `mhlo` that JAX writes seldom or never, against XLA."""

from functools import partial

from .case import Case
from .draw import Draw, Generator
from .stablehlo_case import compiled, function_text, tensor_type, written

SIZE = 4


def elementwise(operation: str, dtypes: str, result: str, low: float, high: float, draw: Draw) -> Case:
    """The last operand of a broadcasting form is a scalar."""
    shapes = [[SIZE] for _ in dtypes.split()]
    if "broadcast" in operation:
        shapes[-1] = []
    special = 0.7 if "_inf" in operation else 0
    inputs = [
        draw.tensor(dtype, shape, low, high, special) for dtype, shape in zip(dtypes.split(), shapes, strict=True)
    ]
    if "polygamma" in operation:
        inputs[0] = inputs[0].round()
    attributes = "{comparison_direction = #chlo<comparison_direction LT>}" if "compare" in operation else ""
    return written(draw, operation, attributes, inputs, [tensor_type(result, [SIZE])], slack=4)


def family(prefix: str, names: str, dtypes: str, result: str, low: float = -4, high: float = 4) -> dict[str, Generator]:
    return {prefix + name: partial(elementwise, prefix + name, dtypes, result, low, high) for name in names.split()}


SCALAR, ROW, MATRIX = "tensor<f32>", "tensor<3xf32>", "tensor<2x3xf32>"
SUM = f"({{ ^bb0(%a: {SCALAR}, %b: {SCALAR}): %r = stablehlo.add %a, %b : {SCALAR} stablehlo.return %r : {SCALAR} }})"
ALONE = "replica_groups = dense<0> : tensor<1x1xi64>"


def sizes(name: str, *values: int) -> str:
    return f"%{name} = stablehlo.constant dense<{list(values)}> : tensor<{len(values)}xi64>\n"


def passing(operation: str, attributes: str = "") -> tuple[str, str]:
    return f'%out0 = "{operation}"(%arg0) {attributes} : ({MATRIX}) -> {MATRIX}', MATRIX


PAIR = "tensor<2xi64>"
# For each name: the body of a function of one `MATRIX`, and the type of its result.
BODIES: dict[str, tuple[str, str]] = {
    "broadcast": (
        f"%out0 = stablehlo.broadcast %arg0, sizes = [2] : ({MATRIX}) -> tensor<2x2x3xf32>",
        "tensor<2x2x3xf32>",
    ),
    "dot": (
        (
            f"%0 = stablehlo.reshape %arg0 : ({MATRIX}) -> tensor<3x2xf32>\n"
            f"%out0 = stablehlo.dot %arg0, %0 : ({MATRIX}, tensor<3x2xf32>) -> tensor<2x2xf32>"
        ),
        "tensor<2x2xf32>",
    ),
    "einsum": (
        f'%out0 = stablehlo.einsum %arg0, %arg0, config = "ab,cb->ac" : ({MATRIX}, {MATRIX}) -> tensor<2x2xf32>',
        "tensor<2x2xf32>",
    ),
    "map": (
        (
            f'%out0 = "stablehlo.map"(%arg0, %arg0) {SUM} {{dimensions = array<i64: 0, 1>}}'
            f" : ({MATRIX}, {MATRIX}) -> {MATRIX}"
        ),
        MATRIX,
    ),
    "tuple": (
        (
            f"%0 = stablehlo.negate %arg0 : {MATRIX}\n%1 = stablehlo.tuple %arg0, %0 : tuple<{MATRIX}, {MATRIX}>\n"
            f"%out0 = stablehlo.get_tuple_element %1[1] : (tuple<{MATRIX}, {MATRIX}>) -> {MATRIX}"
        ),
        MATRIX,
    ),
    "if": (
        (
            "%0 = stablehlo.constant dense<false> : tensor<i1>\n"
            f'%out0 = "stablehlo.if"(%0) ({{ stablehlo.return %arg0 : {MATRIX} }}, '
            f"{{ %1 = stablehlo.negate %arg0 : {MATRIX} stablehlo.return %1 : {MATRIX} }}) : (tensor<i1>) -> {MATRIX}"
        ),
        MATRIX,
    ),
    "torch_index_select": (
        (
            "%0 = stablehlo.constant dense<[2, 0]> : tensor<2xi32>\n"
            '%out0 = "stablehlo.torch_index_select"(%arg0, %0) {dim = 1, batch_dims = 0}'
            f" : ({MATRIX}, tensor<2xi32>) -> tensor<2x2xf32>"
        ),
        "tensor<2x2xf32>",
    ),
    "get_dimension_size": (
        f"%out0 = stablehlo.get_dimension_size %arg0, dim = 1 : ({MATRIX}) -> tensor<i32>",
        "tensor<i32>",
    ),
    "dynamic_reshape": (
        sizes("0", 3, 2) + f"%out0 = stablehlo.dynamic_reshape %arg0, %0 : ({MATRIX}, {PAIR}) -> tensor<3x2xf32>",
        "tensor<3x2xf32>",
    ),
    "dynamic_broadcast_in_dim": (
        sizes("0", 3, 2) + "%out0 = stablehlo.dynamic_broadcast_in_dim %arg0, %0, dims = [1, 0]"
        f" : ({MATRIX}, {PAIR}) -> tensor<3x2xf32>",
        "tensor<3x2xf32>",
    ),
    "dynamic_iota": (sizes("0", 2, 3) + f"%out0 = stablehlo.dynamic_iota %0, dim = 1 : ({PAIR}) -> {MATRIX}", MATRIX),
    "real_dynamic_slice": (
        sizes("0", 1, 0) + sizes("1", 2, 3) + sizes("2", 1, 2) + "%out0 = stablehlo.real_dynamic_slice"
        f" %arg0, %0, %1, %2 : ({MATRIX}, {PAIR}, {PAIR}, {PAIR}) -> tensor<1x2xf32>",
        "tensor<1x2xf32>",
    ),
    "dynamic_pad": (
        sizes("0", 0, -1) + sizes("1", 0, 1) + sizes("2", 1, 0) + f"%3 = stablehlo.constant dense<9.0> : {SCALAR}\n"
        "%out0 = stablehlo.dynamic_pad %arg0, %3, %0, %1, %2"
        f" : ({MATRIX}, {SCALAR}, {PAIR}, {PAIR}, {PAIR}) -> tensor<3x3xf32>",
        "tensor<3x3xf32>",
    ),
    "dynamic_gather": (
        sizes("0", 2, 0) + sizes("1", 2, 1) + '%out0 = "stablehlo.dynamic_gather"(%arg0, %0, %1) {dimension_numbers ='
        " #stablehlo.gather<offset_dims = [0], collapsed_slice_dims = [1], start_index_map = [1],"
        f" index_vector_dim = 1>}} : ({MATRIX}, {PAIR}, {PAIR}) -> tensor<2x2xf32>",
        "tensor<2x2xf32>",
    ),
    "dynamic_conv": (
        (
            f"%0 = stablehlo.reshape %arg0 : ({MATRIX}) -> tensor<1x2x3xf32>\n"
            "%1 = stablehlo.constant dense<[[1, 0]]> : tensor<1x2xi64>\n"
            '%out0 = "stablehlo.dynamic_conv"(%0, %0, %1) {feature_group_count = 1, batch_group_count = 1,'
            " dimension_numbers = #stablehlo.conv<[b, f, 0]x[o, i, 0]->[b, f, 0]>}"
            " : (tensor<1x2x3xf32>, tensor<1x2x3xf32>, tensor<1x2xi64>) -> tensor<1x1x2xf32>"
        ),
        "tensor<1x1x2xf32>",
    ),
    "constant_like": passing("chlo.constant_like", "{value = 2.5 : f32}"),
    "copy": passing("mhlo.copy"),
    "replica_id": ("%out0 = stablehlo.replica_id : tensor<ui32>", "tensor<ui32>"),
    "partition_id": ("%out0 = stablehlo.partition_id : tensor<ui32>", "tensor<ui32>"),
    "all_gather": passing("stablehlo.all_gather", f"{{all_gather_dim = 0, {ALONE}}}"),
    "all_reduce": passing("stablehlo.all_reduce", f"{SUM} {{{ALONE}}}"),
    "reduce_scatter": passing("stablehlo.reduce_scatter", f"{SUM} {{scatter_dimension = 0, {ALONE}}}"),
    "all_to_all": passing(
        "stablehlo.all_to_all", f"{{split_dimension = 0, concat_dimension = 1, split_count = 1, {ALONE}}}"
    ),
    "collective_permute": passing("stablehlo.collective_permute", "{source_target_pairs = dense<0> : tensor<1x2xi64>}"),
}


def of_matrix(name: str, draw: Draw) -> Case:
    body, result = BODIES[name]
    inputs = [draw.tensor("f32", [2, 3])]
    return compiled(draw, name, function_text(inputs, body, [result]), inputs)


GENERATORS: dict[str, Generator] = {
    **family("chlo.", "acos asin atan atanh asinh sinh cosh tan erf erfc square", "f32", "f32", -0.9, 0.9),
    **family("mhlo.", "erf", "f32", "f32", -0.9, 0.9),
    **family("chlo.", "acosh", "f32", "f32", 1, 9),
    **family("chlo.", "conj", "c64", "c64"),
    **family("chlo.", "is_inf is_neg_inf is_pos_inf", "f32", "bool"),
    **family("chlo.", "mulhi", "i32 i32", "i32", -(2**31), 2**31),
    **family("chlo.", "polygamma", "f32 f32", "f32", 1.5, 4),
    **family("stablehlo.", "logistic tan", "f32", "f32"),
    **family("stablehlo.", "round_nearest_afz round_nearest_even", "f32", "f32"),
    **family("chlo.broadcast_", "add subtract multiply divide remainder atan2 maximum minimum", "f32 f32", "f32"),
    **family("chlo.broadcast_", "power zeta polygamma next_after", "f32 f32", "f32", 1.5, 4),
    **family("chlo.broadcast_", "and or xor", "i32 i32", "i32", -99, 99),
    **family("chlo.broadcast_", "shift_left shift_right_arithmetic shift_right_logical", "i32 i32", "i32", -3, 9),
    **family("chlo.broadcast_", "compare", "f32 f32", "bool"),
    **family("chlo.broadcast_", "complex", "f32 f32", "c64"),
    **family("chlo.broadcast_", "select", "bool f32 f32", "f32"),
    **{name: partial(of_matrix, name) for name in BODIES},
}
