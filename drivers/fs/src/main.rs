fn main() -> std::process::ExitCode {
    agentsd_fs::main()
}
