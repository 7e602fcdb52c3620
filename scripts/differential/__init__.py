"""Runs random cases of each operator through a reference runtime and through tensorscope, and compares the results.

    cd scripts && python -m differential --bin ../target/release/tensorscope [SUITE[:PATTERN]...]

A suite is a module of this package that defines `GENERATORS`: for each name, a function from a `Draw` to a `Case`.
A case depends only on the seed, its generator's name and its number, so any one can be drawn again.
"""
