#![forbid(unsafe_code)]

// The system's allocator gives each large tensor's pages back, and a third of a run goes to faulting them in again.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    tensorscope::main()
}
