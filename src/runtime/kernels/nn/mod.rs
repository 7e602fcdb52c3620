//! Matrix products, convolutions, pooling and normalization.
