//! What is shown of a graph, where it goes, and its SVG. Knows nothing of egui or of execution.
