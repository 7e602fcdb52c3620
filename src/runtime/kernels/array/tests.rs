//! Tests of data movement.
