fn main() -> std::process::ExitCode {
    // Errors are ordinary here and never shown with a trace, and capturing one for each would slow recovery.
    // SAFETY: no other thread exists yet to read the environment.
    unsafe { std::env::set_var("RUST_LIB_BACKTRACE", "0") };
    tensorscope::main()
}
