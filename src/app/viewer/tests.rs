//! The pane, driven as a user would drive it.
