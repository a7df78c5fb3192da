fn main() -> std::process::ExitCode {
    agentsd_proc::main()
}
