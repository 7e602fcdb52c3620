//! Strings: hashing, splitting, regular expressions and serialized examples.
