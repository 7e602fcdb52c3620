//! Pairs the values of two models, measures their errors and gives a verdict. Knows nothing of drawing.
