//! Vectorized inner loops, chosen at run time for the processor.
