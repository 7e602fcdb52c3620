"""StableHLO's operators with axes, windows and regions, against XLA."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .case import DTYPES, Array, Case, Skip, dtype_name
from .draw import COMPLEX, FLOATS, INTEGERS, NUMBERS, REALS, Draw, Generator
from .stablehlo_case import array_attribute, jax, tensor_type, traced, written

PLAIN = (*NUMBERS, "bool")
# The order of a sum is the implementation's, and in narrow floats it shows.
SUMMABLE = ("f32", "f32", "f64", *INTEGERS, *COMPLEX)
SOLVABLE = ("f32", "f64", *COMPLEX)
ALGORITHMS = ("BF16_BF16_F32", "BF16_BF16_F32_X3", "F32_F32_F32", "F64_F64_F64")

GENERATORS: dict[str, Generator] = {}


def generator(function: Generator) -> Generator:
    GENERATORS[function.__name__] = function
    return function


def integers(draw: Draw, count: int, least: int, greatest: int) -> list[int]:
    return [draw.integer(least, greatest) for _ in range(count)]


def subset(draw: Draw, rank: int) -> list[int]:
    return draw.permutation(rank)[: draw.integer(0, rank)]


def shuffled(draw: Draw, *groups: Sequence[int]) -> tuple[list[int], list[list[int]]]:
    """A shape that holds the sizes of `groups` in any order, and the axes that each group got."""
    sizes = [size for group in groups for size in group]
    places = iter(order := draw.permutation(len(sizes)))
    return [sizes[order.index(axis)] for axis in range(len(sizes))], [[next(places) for _ in group] for group in groups]


@generator
def layout(draw: Draw) -> Case:
    shape, (axes, _) = shuffled(draw, own := draw.shape(), draw.shape(0, 2))
    order, flipped = draw.permutation(len(shape)), subset(draw, len(shape))
    values = draw.tensor(draw.choice(PLAIN), [1 if draw.chance(0.2) else size for size in own])
    if draw.chance():
        attributes = f"{{broadcast_dimensions = {array_attribute(axes)}}}"
        return written(
            draw, "stablehlo.broadcast_in_dim", attributes, [values], [tensor_type(dtype_name(values), shape)]
        )
    lax = jax().lax
    values = draw.tensor(draw.choice(PLAIN), shape)
    return traced(draw, f"{order} {flipped}", lambda x: lax.rev(lax.transpose(x, order), flipped).ravel(), values)


@generator
def slices(draw: Draw) -> Case:
    shape, dtype, lax = draw.shape(1, largest=6), draw.choice(PLAIN), jax().lax
    start = [draw.integer(0, size) for size in shape]
    limit = [draw.integer(first, size) for first, size in zip(start, shape, strict=True)]
    steps, sizes = integers(draw, len(shape), 1, 3), [draw.integer(0, size) for size in shape]

    def function(x: Any, update: Any, at: Any) -> Any:
        moved = lax.dynamic_slice(x, at, sizes, allow_negative_indices=False)
        updated = lax.dynamic_update_slice(x, update, at, allow_negative_indices=False)
        return lax.slice(x, start, limit, steps), moved, updated

    at = draw.tensor(draw.choice(INTEGERS), [len(shape)], -3, 7)
    return traced(draw, "slices", function, draw.tensor(dtype, shape), draw.tensor(dtype, sizes), at)


@generator
def pad_join_iota(draw: Draw) -> Case:
    shape, dtype, lax = draw.shape(1), draw.choice(NUMBERS), jax().lax
    padding, axis = [(*integers(draw, 2, -1, 3), draw.integer(0, 2)) for _ in shape], draw.integer(0, len(shape) - 1)

    def function(x: Any, value: Any) -> Any:
        return lax.pad(x, value, padding), lax.concatenate([x, lax.broadcasted_iota(x.dtype, shape, axis)], axis)

    return traced(draw, str(padding), function, draw.tensor(dtype, shape), draw.tensor(dtype, []))


class Slices:
    """An operand, indices into it, and the dimension numbers that gather and scatter share."""

    def __init__(self, draw: Draw) -> None:
        batch, grid = draw.shape(0, 1, 3, empty=0), draw.shape(0, 2, 3)
        kept, collapsed = draw.shape(0, 2, 5, empty=0), draw.shape(0, 2, 5, empty=0)
        self.shape, (self.batch_axes, kept_axes, collapsed_axes) = shuffled(draw, batch, kept, collapsed)
        free = kept_axes + collapsed_axes
        self.index_map = [free[place] for place in draw.permutation(len(free))[: draw.choice((0, 1, 1, 2, 2, 4))]]
        self.collapsed = sorted(collapsed_axes)
        self.sizes = [draw.integer(1, size) if axis in kept_axes else 1 for axis, size in enumerate(self.shape)]
        index_shape, (self.index_batch, _, (self.vector_axis,)) = shuffled(draw, batch, grid, [len(self.index_map)])
        self.indices = draw.tensor(draw.choice(INTEGERS), index_shape, -1, 4)
        outer = iter(size for axis, size in enumerate(index_shape) if axis != self.vector_axis)
        inner = iter(self.sizes[axis] for axis in sorted(kept_axes))
        rank = len(index_shape) - 1 + len(kept)
        self.slice_axes = sorted(draw.permutation(rank)[: len(kept)])
        self.slices_shape = [next(inner if axis in self.slice_axes else outer) for axis in range(rank)]

    def numbers(self, names: str) -> str:
        lists = (self.slice_axes, self.collapsed, self.batch_axes, self.index_batch, self.index_map)
        fields = [f"{name} = {axes}" for name, axes in zip(names.split(), lists, strict=True)]
        return ", ".join([*fields, f"index_vector_dim = {self.vector_axis}"])


@generator
def gather(draw: Draw) -> Case:
    drawn, dtype = Slices(draw), draw.choice(PLAIN)
    names = "offset_dims collapsed_slice_dims operand_batching_dims start_indices_batching_dims start_index_map"
    numbers = f"dimension_numbers = #stablehlo.gather<{drawn.numbers(names)}>"
    attributes = f"{{{numbers}, slice_sizes = {array_attribute(drawn.sizes)}}}"
    inputs = [draw.tensor(dtype, drawn.shape), drawn.indices]
    return written(draw, "stablehlo.gather", attributes, inputs, [tensor_type(dtype, drawn.slices_shape)])


def region(dtype: str, body: str, result: str | None = None) -> str:
    """A region of `%a` and `%b` that returns `%r`. In `body`, `T` stands for their type."""
    scalar = tensor_type(dtype, [])
    return f"{{ ^bb0(%a: {scalar}, %b: {scalar}): {body.replace(': T', f': {scalar}')} stablehlo.return %r : {result or scalar} }}"


@generator
def scatter(draw: Draw) -> Case:
    drawn, dtype = Slices(draw), draw.choice(SUMMABLE)
    if not drawn.index_map and math.prod(drawn.sizes) == 1:
        # Given indices of no components and windows of one element, XLA applies only one of the updates.
        raise Skip
    names = "update_window_dims inserted_window_dims input_batching_dims scatter_indices_batching_dims"
    numbers = drawn.numbers(f"{names} scatter_dims_to_operand_dims")
    operation = draw.choice(("add", "maximum", "minimum", "subtract"))
    body = region(dtype, f"%r = stablehlo.{operation} %a, %b : T")
    inputs = [draw.tensor(dtype, drawn.shape), drawn.indices, draw.tensor(dtype, drawn.slices_shape)]
    attributes = f"({body}) {{scatter_dimension_numbers = #stablehlo.scatter<{numbers}>}}"
    return written(draw, "stablehlo.scatter", attributes, inputs, [tensor_type(dtype, drawn.shape)], slack=8)


@generator
def reduce(draw: Draw) -> Case:
    name = draw.choice(("sum", "prod", "max", "min", "all", "any", "argmax", "argmin"))
    dtypes = {"sum": SUMMABLE, "prod": SUMMABLE, "all": ("bool",), "any": ("bool",)}.get(name, REALS)
    shape = draw.shape(1) + [draw.integer(60, 300)] * (name[:3] == "arg" and draw.chance())
    axes = draw.axis(len(shape)) if name[:3] == "arg" else tuple(draw.axes(len(shape)))
    values = draw.tensor(draw.choice(dtypes), shape, -2, 2, special=draw.choice((0, 0.05)))
    return traced(draw, f"{name} {axes}", lambda x: getattr(jax().numpy, name)(x, axes), values, slack=8)


@generator
def cumulative(draw: Draw) -> Case:
    shape, name, reverse = draw.shape(1, 3), draw.choice(("cumsum", "cummax", "cummin")), draw.chance()
    axis = draw.integer(0, len(shape) - 1)
    shape[axis] *= draw.choice((1, 30))
    values = draw.tensor(draw.choice(("f32", "f64", *INTEGERS)), shape)
    return traced(draw, name, lambda x: getattr(jax().lax, name)(x, axis, reverse), values, slack=20)


def edges(draw: Draw, rank: int, least: int = 0) -> list[tuple[int, int]]:
    return [(draw.integer(least, 2), draw.integer(least, 2)) for _ in range(rank)]


@generator
def reduce_window(draw: Draw) -> Case:
    shape, dtype, lax = draw.shape(1, 3, 7), draw.choice(("f32", "f64", "i32", "i8")), jax().lax
    sizes, strides, spread, dilations = (integers(draw, len(shape), 1, most) for most in (3, 3, 2, 2))
    combine, initial = draw.choice(((lax.add, 0), (lax.max, -100), (lambda a, b: lax.min(a, b) * 1, 100)))
    window = (sizes, strides, edges(draw, len(shape)), spread, dilations)
    start = np.array(initial, DTYPES[dtype])
    return traced(draw, str(window), lambda x: lax.reduce_window(x, start, combine, *window), draw.tensor(dtype, shape))


@generator
def select_and_scatter(draw: Draw) -> Case:
    shape, dtype = draw.shape(1, 3, 7, empty=0), draw.choice(("f32", "i32", "f64"))
    sizes = [draw.integer(1, min(3, size)) for size in shape]
    strides, padding = integers(draw, len(shape), 1, 3), [[draw.integer(0, size - 1)] * 2 for size in sizes]
    windows = zip(shape, sizes, strides, padding, strict=True)
    source = [(length + sum(pad) - size) // stride + 1 for length, size, stride, pad in windows]
    scalar, flag = tensor_type(dtype, []), tensor_type("bool", [])
    compare = f"%r = stablehlo.compare {draw.choice(('GE', 'LE', 'GT'))}, %a, %b : ({scalar}, {scalar}) -> {flag}"
    attributes = (
        f"({region(dtype, compare, flag)}, {region(dtype, '%r = stablehlo.add %a, %b : T')}) "
        f"{{window_dimensions = {array_attribute(sizes)}, window_strides = {array_attribute(strides)}, "
        f"padding = dense<{padding}> : {tensor_type('i64', [len(shape), 2])}}}"
    )
    inputs = [draw.tensor(dtype, shape), draw.tensor(dtype, source), draw.tensor(dtype, [], 0, 0)]
    return written(draw, "stablehlo.select_and_scatter", attributes, inputs, [tensor_type(dtype, shape)])


@generator
def sort(draw: Draw) -> Case:
    shape, count = draw.shape(1, 3, 9), draw.integer(1, 3)
    axis, keys = draw.axis(len(shape)), draw.integer(1, count)
    inputs = [draw.tensor(draw.choice(PLAIN), shape, special=0.3) for _ in range(count)]
    return traced(draw, f"sort {axis} {keys}", lambda *xs: jax().lax.sort(xs, axis, True, keys), *inputs, slack=0)


@generator
def top_k(draw: Draw) -> Case:
    shape = draw.shape(1, 3, 9)
    count, values = draw.integer(0, shape[-1]), draw.tensor(draw.choice(REALS), shape, special=0.4)
    return traced(draw, f"top {count}", lambda x: jax().lax.top_k(x, count), values, slack=0)


@generator
def dot_general(draw: Draw) -> Case:
    batch, summed = draw.shape(0, 2, 3), draw.shape(0, 2, 5)
    left, (left_batch, left_summed, _) = shuffled(draw, batch, summed, draw.shape(0, 2))
    right, (right_batch, right_summed, _) = shuffled(draw, batch, summed, draw.shape(0, 2))
    numbers, dtype = ((left_summed, right_summed), (left_batch, right_batch)), draw.choice(PLAIN)
    wider = {"i8": "i32", "u8": "u32", "f16": "f32", "bf16": "f32", "f32": "f64"}.get(dtype, dtype)
    result, weights = DTYPES[draw.choice((dtype, wider))], draw.tensor(dtype, right, -2, 2)

    def function(x: Any, y: Any = weights) -> Any:
        return jax().lax.dot_general(x, y, numbers, preferred_element_type=result)

    inputs = [draw.tensor(dtype, left, -2, 2)] + [weights] * draw.chance()
    return traced(draw, str(numbers), function, *inputs, slack=8)


@generator
def convolution(draw: Draw) -> Case:
    rank, dtype = draw.choice((0, 1, 2, 2, 2, 3)), draw.choice(("f32", "f32", "f32", "f64", "i32", "c64", "f16"))
    feature_groups, batch_groups = draw.choice(((1, 1), (1, 1), (2, 1), (3, 1), (1, 2)))
    batch, features, outputs = integers(draw, 3, 1, 3)
    outputs *= feature_groups * batch_groups
    lengths, sizes = integers(draw, rank, 3, 8), integers(draw, rank, 1, 3)
    strides, spread, dilations = (integers(draw, rank, 1, 2) for _ in range(3))
    padding = [list(pair) for pair in edges(draw, rank, -1)]
    axes = zip(lengths, sizes, strides, spread, dilations, padding, strict=True)
    counts = [max(0, ((n - 1) * gap + sum(pad) - (k - 1) * d) // step + 1) for n, k, step, gap, d, pad in axes]

    def arranged(letters: str, first: int, second: int, spatial: Sequence[int]) -> tuple[list[int], str]:
        parts = list(zip([*letters, *map(str, range(rank))], [first, second, *spatial], strict=True))
        parts = [parts[place] for place in draw.permutation(rank + 2)]
        return [size for _, size in parts], f"[{', '.join(label for label, _ in parts)}]"

    input_shape, input_layout = arranged("bf", batch * batch_groups, features * feature_groups, lengths)
    kernel_shape, kernel_layout = arranged("io", features, outputs, sizes)
    output_shape, output_layout = arranged("bf", batch, outputs, counts)
    attributes = [
        f"dimension_numbers = #stablehlo.conv<{input_layout}x{kernel_layout}->{output_layout}>",
        f"feature_group_count = {feature_groups}, batch_group_count = {batch_groups}",
        f"window_strides = {array_attribute(strides)}, lhs_dilation = {array_attribute(spread)}",
        f"rhs_dilation = {array_attribute(dilations)}",
    ]
    if rank > 0:
        attributes.append(f"padding = dense<{padding}> : {tensor_type('i64', [rank, 2])}")
    inputs = [draw.tensor(dtype, shape, -2, 2) for shape in (input_shape, kernel_shape)]
    result = tensor_type(dtype, output_shape)
    return written(draw, "stablehlo.convolution", f"{{{', '.join(attributes)}}}", inputs, [result], slack=8)


@generator
def batch_norm(draw: Draw) -> Case:
    shape, dtype = draw.shape(2, empty=0), draw.choice(FLOATS[:3])
    axis, kind = draw.integer(0, len(shape) - 1), draw.choice(("inference", "training", "grad"))
    whole, feature = tensor_type(dtype, shape), tensor_type(dtype, [shape[axis]])
    vectors = [draw.tensor(dtype, [shape[axis]], 0.5, 2) for _ in range({"inference": 4, "training": 2}.get(kind, 3))]
    inputs = [draw.tensor(dtype, shape), *vectors] + [draw.tensor(dtype, shape)] * (kind == "grad")
    attributes = f"{{epsilon = 0.125 : f32, feature_index = {axis}}}"
    results = [whole] + [feature] * 2 * (kind != "inference")
    return written(draw, f"stablehlo.batch_norm_{kind}", attributes, inputs, results, slack=20)


def well_conditioned(draw: Draw, dtype: str, batch: Sequence[int], size: int) -> Array:
    return np.asarray(draw.tensor(dtype, [*batch, size, size], -1, 1) / size + 3 * np.eye(size), DTYPES[dtype])


def flag(draw: Draw) -> str:
    return draw.choice(("true", "false"))


@generator
def triangular_solve(draw: Draw) -> Case:
    dtype, batch, size, count = draw.choice(SOLVABLE), draw.shape(0, 2, 2, 0), draw.integer(1, 6), draw.integer(1, 4)
    left_side, transpose = flag(draw), draw.choice(("NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"))
    shape = batch + ([size, count] if left_side == "true" else [count, size])
    attributes = (
        f"{{left_side = {left_side}, lower = {flag(draw)}, unit_diagonal = {flag(draw)}, "
        f"transpose_a = #stablehlo<transpose {transpose}>}}"
    )
    inputs = [well_conditioned(draw, dtype, batch, size), draw.tensor(dtype, shape)]
    return written(draw, "stablehlo.triangular_solve", attributes, inputs, [tensor_type(dtype, shape)])


@generator
def cholesky(draw: Draw) -> Case:
    dtype = draw.choice(SOLVABLE)
    root = well_conditioned(draw, dtype, draw.shape(0, 2, 2, 0), draw.integer(1, 6))
    matrix = root @ root.conj().swapaxes(-1, -2)
    return written(draw, "stablehlo.cholesky", f"{{lower = {flag(draw)}}}", [matrix], [tensor_type(dtype, root.shape)])


@generator
def fft(draw: Draw) -> Case:
    shape, name = draw.shape(1, 4, 7, empty=0), draw.choice(("fftn", "ifftn", "rfftn", "irfftn"))
    axes = tuple(range(-draw.integer(1, min(3, len(shape))), 0))
    values = draw.tensor(draw.choice(("f32", "f64") if name == "rfftn" else COMPLEX), shape)
    slack = 4 * math.sqrt(values.size)
    return traced(draw, name, lambda x: getattr(jax().numpy.fft, name)(x, axes=axes), values, slack=slack)


@generator
def rng_bit_generator(draw: Draw) -> Case:
    algorithm, dtype = draw.choice(("THREE_FRY", "PHILOX", "DEFAULT")), draw.choice(("u8", "u16", "u32", "u32", "u64"))
    state = draw.tensor("u64", [2 if algorithm == "THREE_FRY" else draw.integer(2, 3)], 0, 2.0**63, special=0.2)
    results = [tensor_type("u64", state.shape), tensor_type(dtype, draw.shape(0, 3, 5))]
    attributes = f"{{rng_algorithm = #stablehlo<rng_algorithm {algorithm}>}}"
    return written(draw, "stablehlo.rng_bit_generator", attributes, [state], results)


def program(name: str, draw: Draw) -> Case:
    """Control flow, calls and the library functions that people export."""
    lax, numpy, random = jax().lax, jax().numpy, jax().random
    programs: dict[str, Callable[[Any, Any], Any]] = {
        "while": lambda x, n: lax.fori_loop(0, n, lambda i, total: total * 0.5 + x * i, x),
        "scan": lambda x, n: lax.scan(lambda total, row: (total + row, total * n), x[0], x),
        "switch": lambda x, n: lax.switch(n, [numpy.sin, numpy.negative, lambda y: y + x], x),
        "cond": lambda x, n: lax.cond(n > 1, numpy.exp, numpy.abs, x),
        "softmax": lambda x, n: jax().nn.log_softmax(x * n),
        "gradient": lambda x, n: jax().grad(lambda y: numpy.sum(jax().nn.gelu(y @ y.T)[n]))(x),
        "indexing": lambda x, n: x.at[n].set(1).at[:, numpy.array([0, 0, 9])].mul(2)[::-1, n],
        "random": lambda x, n: x + random.normal(random.key(n), x.shape, x.dtype),
        "median": lambda x, n: (numpy.median(x, 0), numpy.argsort(x), numpy.searchsorted(numpy.sort(x[0]), n)),
        "composite": lambda x, n: lax.composite(lambda y: y * y, name="my.square")(x) + n,
        "approximate": lambda x, n: lax.approx_max_k(x * (n + 2), 1),
        "algorithm": lambda x, n: numpy.dot(x, x.T, precision=draw.choice(ALGORITHMS)) + n,
        "barrier": lambda x, n: lax.optimization_barrier((x, n)),
    }
    inputs = draw.tensor("f32", draw.shape(2, 2, 5, empty=0), -2, 2), draw.tensor("i32", [], -1, 4)
    return traced(draw, name, programs[name], *inputs, slack=20)


PROGRAMS = "while scan switch cond softmax gradient indexing random median composite approximate algorithm barrier"
GENERATORS |= {name: partial(program, name) for name in PROGRAMS.split()}
