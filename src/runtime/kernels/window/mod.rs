//! Operations over general index windows, as StableHLO defines them.
