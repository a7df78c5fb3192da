fn main() -> std::process::ExitCode {
    agentsd_network::main()
}
