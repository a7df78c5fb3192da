fn main() -> std::process::ExitCode {
    agentsd_display::main()
}
