//! Resizing, colour spaces and boxes.
