fn main() -> std::process::ExitCode {
    agentsd_input::main()
}
