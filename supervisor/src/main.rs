fn main() -> std::process::ExitCode {
    agentsd::cli::main()
}
