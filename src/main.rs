fn main() -> std::process::ExitCode {
    tensorscope::main()
}
