"""Random shapes, attributes and tensors."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from .case import DTYPES, Array, Case

T = TypeVar("T")

# Where a type is listed twice, it is drawn twice as often.
FLOATS = ("f32", "f32", "f64", "f16", "bf16")
SIGNED = ("i32", "i32", "i64", "i8", "i16")
UNSIGNED = ("u8", "u16", "u32", "u64")
INTEGERS = SIGNED + UNSIGNED
COMPLEX = ("c64", "c128")
REALS = FLOATS + FLOATS + INTEGERS
NUMBERS = REALS + COMPLEX
ANY = (*NUMBERS, "bool", "string", "string")
INDICES = ("i32", "i64")

WORDS = (b"", b"a", b"b", b"ab", b"abc", b"\xff\x00", "é".encode())


class Draw:
    def __init__(self, seed: Sequence[int]) -> None:
        self.rng = np.random.default_rng(seed)

    def integer(self, least: int, greatest: int) -> int:
        """Both ends are included."""
        return int(self.rng.integers(least, greatest, endpoint=True))

    def uniform(self, low: float, high: float) -> float:
        return float(self.rng.uniform(low, high))

    def chance(self, probability: float = 0.5) -> bool:
        return bool(self.rng.random() < probability)

    def choice(self, options: Sequence[T]) -> T:
        return options[self.integer(0, len(options) - 1)]

    def permutation(self, count: int) -> list[int]:
        return [int(index) for index in self.rng.permutation(count)]

    def shape(self, least_rank: int = 0, greatest_rank: int = 4, largest: int = 4, empty: float = 0.06) -> list[int]:
        """Now and then one axis is empty, or long enough for the vectorized loops."""
        shape = [self.integer(1, largest) for _ in range(self.integer(least_rank, greatest_rank))]
        if shape and self.chance(0.15):
            shape[self.integer(0, len(shape) - 1)] = self.integer(largest, 10 * largest)
        if shape and self.chance(empty):
            shape[self.integer(0, len(shape) - 1)] = 0
        return shape

    def axis(self, rank: int) -> int:
        """Counted from either end."""
        return self.integer(-rank, rank - 1)

    def axes(self, rank: int) -> list[int]:
        """Distinct, and in any order."""
        return [axis - rank * self.chance() for axis in self.permutation(rank)[: self.integer(0, rank)]]

    def broadcastable(self, shape: Sequence[int]) -> list[int]:
        """A shape that broadcasts to `shape`."""
        if self.chance(0.3):
            return list(shape)
        return [1 if self.chance(0.3) else size for size in shape[self.integer(0, len(shape)) :]]

    def tensor(self, dtype: str, shape: Sequence[int], low: float = -4, high: float = 4, special: float = 0) -> Array:
        """A share `special` of the elements are zeros, infinities, NaN, or the limits of an integer type."""
        if dtype == "string":
            return np.array(np.array(WORDS, object)[self.rng.integers(0, len(WORDS), shape)], object)
        if dtype == "bool":
            return np.asarray(self.rng.random(shape) < 0.5)
        if dtype[0] == "c":
            values = np.asarray(self.rng.uniform(low, high, shape) + 1j * self.rng.uniform(low, high, shape))
            return values.astype(DTYPES[dtype])
        if dtype[0] in "iu":
            bits = int(dtype[1:])
            least, greatest = (0, 2**bits - 1) if dtype[0] == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
            bounds = [min(max(int(bound), least), greatest) for bound in (low, high)]
            wide = np.uint64 if dtype[0] == "u" else np.int64
            values = np.asarray(self.rng.integers(bounds[0], bounds[1], shape, wide, endpoint=True))
            unusual: Array = np.array([least, greatest, 0, 1], wide)
        else:
            values = np.asarray(self.rng.uniform(low, high, shape))
            unusual = np.array([0.0, -0.0, 1.0, -1.0, 0.5, -2.5, np.inf, -np.inf, np.nan])
        mixed = np.where(self.rng.random(shape) < special, self.rng.choice(unusual, shape), values)
        return mixed.astype(DTYPES[dtype])

    def index(self, values: object, dtype: str | None = None) -> Array:
        """`values` as 32-bit or 64-bit integers."""
        return np.array(values, DTYPES[dtype or self.choice(INDICES)])


Generator = Callable[[Draw], Case]
