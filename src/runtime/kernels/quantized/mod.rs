//! Fixed-point arithmetic that matches LiteRT's reference kernels.
