"""Writes src/tensor/fixtures: arrays of every element type as NumPy saves them, and what NumPy says of them."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

FIXTURES = Path(__file__).resolve().parent.parent / "src" / "tensor" / "fixtures"
SHAPE = (2, 3, 4)
INTEGERS: dict[str, Any] = {
    f"{kind[0]}{bits}": getattr(np if bits >= 8 else ml_dtypes, f"{kind}{bits}")
    for kind in ("int", "uint")
    for bits in (2, 4, 8, 16, 32, 64)
}
FLOATS: dict[str, Any] = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    **{
        f"f{bits}{layout}": getattr(ml_dtypes, f"float{bits}_{layout}")
        for bits, layouts in {
            8: ["e4m3fn", "e5m2", "e4m3", "e3m4", "e4m3fnuz", "e5m2fnuz", "e4m3b11fnuz", "e8m0fnu"],
            6: ["e2m3fn", "e3m2fn"],
            4: ["e2m1fn"],
        }.items()
        for layout in layouts
    },
}
SLICES: dict[str, Any] = {
    "": (),
    "1": np.s_[1],
    "[-1, -2, -3]": np.s_[-1, -2, -3],
    "..., 2": np.s_[..., 2],
    ":, ::-1": np.s_[:, ::-1],
    "::-1, 1:, 3:0:-2": np.s_[::-1, 1:, 3:0:-2],
    "None, 0, ..., None": np.s_[None, 0, ..., None],
    "0, -100:100, 1::2,": np.s_[0, -100:100, 1::2],
    ":, 2:1": np.s_[:, 2:1],
    "..., 100:-100:-3": np.s_[..., 100:-100:-3],
    "1:, 5:": np.s_[1:, 5:],
    "..., ::1000": np.s_[..., ::1000],
}


def arrays() -> dict[str, tuple[str, Array]]:
    """Each case's element type and values."""
    random = np.random.default_rng(6)
    cases: dict[str, tuple[str, Array]] = {"bool": ("bool", random.random(SHAPE) < 0.5)}
    for name, dtype in INTEGERS.items():
        limits = ml_dtypes.iinfo(dtype)
        wide = np.uint64 if name.startswith("u") else np.int64
        integers: Array = random.integers(limits.min, limits.max, SHAPE, dtype=wide, endpoint=True)
        integers.flat[3:8] = [limits.max - 1, limits.max, limits.min + 1, limits.min, 0]
        cases[name] = (name, integers.astype(dtype))
    for name, dtype in FLOATS.items():
        reals = random.normal(0, 2, SHAPE)
        reals.flat[5:11] = [np.inf, np.nan, -0.0, 0.1, -np.inf, float(ml_dtypes.finfo(dtype).smallest_subnormal)]
        cases[name] = (name, reals.astype(dtype))
    for name, dtype in {"c64": np.complex64, "c128": np.complex128}.items():
        cases[name] = (name, (random.normal(size=SHAPE) + 1j * random.normal(size=SHAPE)).astype(dtype))
    words = ["", " ", "naïve", "東京", "a\0b", "😀", "=1+1", "two\nlines"]
    sparse = np.zeros((4, 8), np.float32)
    sparse[[0, 3], [1, 6]] = [1.5, -2]
    return cases | {
        "text": ("string", np.array(words * 3).reshape(SHAPE)),
        "bytes": ("string", np.array([b"\xff\xfe", b"", b"ok\x80"] * 8).reshape(SHAPE)),
        "empty": ("f32", np.zeros((3, 0, 2), np.float32)),
        "empty strings": ("string", np.zeros((0,), "U1")),
        "scalar": ("f64", np.array(0.1)),
        "splat": ("f32", np.full((4, 8), 0.1, np.float32)),
        "sparse": ("f32", sparse),
        "all nan": ("f32", np.full(3, np.nan, np.float32)),
        "large offset": ("f64", 1e9 + random.normal(size=20)),
    }


def widened(dtype: str, array: Array) -> Array:
    """In a type that a .npy file can name."""
    if dtype in INTEGERS and array.itemsize == 1:
        return array.astype(np.uint8 if dtype.startswith("u") else np.int8)
    return array.astype(np.float32) if dtype in FLOATS and dtype not in ("f16", "f64") else array


def statistics(array: Array) -> dict[str, Any]:
    if array.dtype.kind in "SU":
        array = np.strings.str_len(np.strings.encode(array) if array.dtype.kind == "U" else array)
    elif array.dtype.kind == "c":
        array = np.abs(array.astype(np.complex128))
    reals = array.astype(np.float64)
    is_finite = np.isfinite(reals)
    places = np.flatnonzero(is_finite)
    figures: dict[str, Any] = {
        "zeros": int(np.sum(reals == 0)),
        "nans": int(np.isnan(reals).sum()),
        "infinities": int(np.isinf(reals).sum()),
        "first_nan": next(iter(np.flatnonzero(np.isnan(reals)).tolist()), None),
    }
    if places.size:
        finite = reals[is_finite]
        figures |= {
            "argmin": int(places[array[is_finite].argmin()]),
            "argmax": int(places[array[is_finite].argmax()]),
            "mean": finite.mean(),
            "deviation": finite.std(),
        }
        if array.dtype.kind == "f" and finite.min() < finite.max():
            figures["histogram"] = np.histogram(finite, 32)[0].tolist()
        if array.ndim > 1:
            rows = np.where(is_finite, reals, np.nan).reshape(-1, array.shape[-1])
            figures["channels"] = np.stack([np.nanmin(rows, 0), np.nanmax(rows, 0)], 1).tolist()
    return figures


def describe(name: str, dtype: str, array: Array) -> dict[str, Any]:
    plain = widened(dtype, array)
    if dtype == "string":
        texts = [(item.encode() if isinstance(item, str) else item).hex() for item in array.ravel().tolist()]
        stored = ""
    else:
        texts = [str(item) for item in plain.ravel()]
        stored = (plain if dtype in INTEGERS else array).tobytes().hex()
    case = {"name": name, "dtype": dtype, "shape": array.shape, "stored": stored, "texts": texts}
    return case | {"statistics": statistics(plain)}


def save(path: Path, named: dict[str, Array], compression: int) -> None:
    """As numpy.savez does, but with no date, so that the file is the same each time."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in named.items():
            contents = io.BytesIO()
            np.save(contents, array)
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), contents.getvalue(), compression)


def main() -> None:
    cases = arrays()
    plain = {name: widened(dtype, array) for name, (dtype, array) in cases.items()}
    save(FIXTURES / "plain.npz", plain, zipfile.ZIP_STORED)
    awkward = {name: array.astype(array.dtype.newbyteorder(">"), order="F") for name, array in plain.items()}
    save(FIXTURES / "fortran_big_endian_compressed.npz", awkward, zipfile.ZIP_DEFLATED)
    np.save(FIXTURES / "pickled.npy", np.array([{"a": 1}], dtype=object))

    places = np.arange(np.prod(SHAPE)).reshape(SHAPE)
    slices = [
        {"index": text, "shape": places[index].shape, "places": places[index].ravel().tolist()}
        for text, index in SLICES.items()
    ]
    described = [describe(name, dtype, array) for name, (dtype, array) in cases.items()]
    for file_name, lines in {"cases.jsonl": described, "slices.jsonl": slices}.items():
        (FIXTURES / file_name).write_text("".join(json.dumps(line) + "\n" for line in lines))


if __name__ == "__main__":
    main()
