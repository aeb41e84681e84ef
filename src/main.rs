fn main() -> std::process::ExitCode {
    gitops_guard::run()
}
