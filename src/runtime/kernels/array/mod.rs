//! Data movement, written once over the element size.
