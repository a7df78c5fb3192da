fn main() -> std::process::ExitCode {
    agentsd_hid::main()
}
