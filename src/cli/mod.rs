//! Arguments and printing. Each command is a thin layer over the code that the window calls too.

use std::process::ExitCode;

/// Runs the program on the process's arguments.
pub fn main() -> ExitCode {
    ExitCode::from(2)
}
