"""JAX's linear algebra, which on a CPU calls LAPACK. Vectors that have no fixed sign are compared through products."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .case import Case
from .draw import Draw, Generator
from .stablehlo_case import jax, traced
from .stablehlo_structured import SOLVABLE, well_conditioned

# From a `Draw` and a matrix, or a batch of them, to the results.
Function = Callable[[Draw, Any], Any]


def adjoint(a: Any) -> Any:
    return a.conj().mT


def numpy() -> Any:
    return jax().numpy.linalg


def scipy() -> Any:
    return jax().scipy.linalg


def lax() -> Any:
    return jax().lax.linalg


def svd(method: str, draw: Draw, a: Any) -> Any:
    algorithm = lax().SvdAlgorithm[method]
    u, s, vh = lax().svd(a, full_matrices=draw.chance(), algorithm=algorithm)
    count = s.shape[-1]
    return s, u[..., :count] @ vh[..., :count, :], abs(adjoint(u) @ u)


def eigh(draw: Draw, a: Any) -> Any:
    vectors, values = lax().eigh(a, lower=draw.chance(), symmetrize_input=False)
    return values, abs(vectors)


def eig(_: Draw, a: Any) -> Any:
    values, left, right = lax().eig(a)
    return values, abs(left), abs(right), a @ right - right * values[..., None, :]


def schur(_: Draw, a: Any) -> Any:
    form, vectors = lax().schur(a)
    # The form itself is not unique: the block of a complex pair may be turned.
    return vectors @ form @ adjoint(vectors)


def triangular_solve(draw: Draw, a: Any) -> Any:
    flags = {key: draw.chance() for key in ("left_side", "lower", "transpose_a", "conjugate_a", "unit_diagonal")}
    return lax().triangular_solve(a, a * a, **flags)


def multiply_by_q(draw: Draw, a: Any) -> Any:
    left = draw.chance()
    packed, scales = numpy().qr(a, "raw")
    return lax().ormqr(packed.mT, scales, a if left else a.mT, left=left, transpose=draw.chance())


def tridiagonal_solve(perturb: bool, _: Draw, a: Any) -> Any:
    below, above = a[..., 0].at[..., 0].set(0), a[..., -1].at[..., -1].set(0)
    return lax().tridiagonal_solve(below, a[..., 0, :] + 1, above, a, perturb_singular=perturb)


ANY_SHAPE: dict[str, Function] = {
    "lu": lambda _, a: lax().lu(a),
    "qr": lambda draw, a: numpy().qr(a, draw.choice(("reduced", "complete", "raw"))),
    "pivoted_qr": lambda _, a: lax().qr(a, pivoting=True),
    "ormqr": multiply_by_q,
    "svd": partial(svd, "DEFAULT"),
    "svd_by_qr": partial(svd, "QR"),
    "pinv": lambda _, a: (numpy().pinv(a), numpy().svdvals(a), numpy().matrix_rank(a)),
}
SQUARE: dict[str, Function] = {
    "eigh": eigh,
    "eig": eig,
    "schur": schur,
    "hessenberg": lambda _, a: lax().hessenberg(a),
    "tridiagonal": lambda draw, a: lax().tridiagonal(a, lower=draw.chance()),
    "tridiagonal_solve": partial(tridiagonal_solve, False),
    "perturbed_solve": partial(tridiagonal_solve, True),
    "indefinite": lambda _, a: numpy().cholesky(a),
}
INVERTIBLE: dict[str, Function] = {
    "cholesky": lambda draw, a: numpy().cholesky(a @ adjoint(a), upper=draw.chance()),
    "solve": lambda _, a: (numpy().solve(a[..., ::-1], a), numpy().slogdet(a[..., ::-1])),
    "triangular_solve": triangular_solve,
    "expm": lambda _, a: scipy().expm(a / 3),
    "sqrtm": lambda _, a: scipy().sqrtm(a.reshape(-1, *a.shape[-2:])[0]),
    "polar": lambda _, a: scipy().polar(a.reshape(-1, *a.shape[-2:])[0]),
}


def linalg_case(name: str, draw: Draw) -> Case:
    dtype, batch, rows = draw.choice(SOLVABLE), draw.shape(0, 1, 2, 0) * draw.chance(0.3), draw.integer(3, 7)
    if name in INVERTIBLE:
        matrix = well_conditioned(draw, dtype, batch, rows)
    else:
        matrix = draw.tensor(dtype, [*batch, rows, draw.integer(2, 7) if name in ANY_SHAPE else rows], -1, 1)
    function = (ANY_SHAPE | SQUARE | INVERTIBLE)[name]
    return traced(draw, name, lambda a: function(draw, a), matrix, slack=20)


GENERATORS: dict[str, Generator] = {name: partial(linalg_case, name) for name in ANY_SHAPE | SQUARE | INVERTIBLE}
