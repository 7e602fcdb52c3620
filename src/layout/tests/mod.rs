//! Tests of what is shown, and of where it goes.

mod content;
mod geometry;
mod modules;
