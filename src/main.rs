//! The `gitops-guard` program. All of its code is in the library.

/// The server's bounds on memory are sized for this allocator, which it tells to give back the pages of a heavy review.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    gitops_guard::run()
}
