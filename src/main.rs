mod allocator;

#[global_allocator]
static ALLOCATOR: allocator::CacheLineAligned = allocator::CacheLineAligned;

fn main() -> std::process::ExitCode {
    tensorscope::main()
}
