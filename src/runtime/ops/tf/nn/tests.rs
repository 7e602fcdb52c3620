//! Values that TensorFlow gives.
