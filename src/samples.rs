//! The models built into the program. `scripts/make_samples.py` writes their files.

pub struct Sample {
    /// How the command line asks for it.
    pub name: &'static str,
    pub file_name: &'static str,
    pub title: &'static str,
    pub description: &'static str,
    pub bytes: &'static [u8],
    /// The name of the sample from which this one was converted, to compare it with.
    pub source: Option<&'static str>,
    /// An encoded picture that suits the model's only input.
    pub picture: Option<&'static [u8]>,
}

pub const ALL: &[Sample] = &[];

pub fn find(name: &str) -> Option<&'static Sample> {
    ALL.iter().find(|sample| sample.name == name)
}
