//! Tests of the GraphDef reader.
