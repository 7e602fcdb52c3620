//! Operators run one at a time, against values from LiteRT's reference kernels.
