//! Making input tensors from what people have: literals, seeds, NumPy files, images and typed examples.
