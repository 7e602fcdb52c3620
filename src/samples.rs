//! The models built into the program.
