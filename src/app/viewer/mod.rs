//! The one viewer for constants, variables, attributes and results.
