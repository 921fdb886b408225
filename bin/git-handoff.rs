fn main() -> std::process::ExitCode {
    git_handoff::cli::main()
}
