fn main() -> std::process::ExitCode {
    agentsd_timer::main()
}
