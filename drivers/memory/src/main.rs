fn main() -> std::process::ExitCode {
    agentsd_memory::main()
}
