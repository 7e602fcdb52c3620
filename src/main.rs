#![forbid(unsafe_code)]

fn main() -> std::process::ExitCode {
    tensorscope::main()
}
