fn main() -> std::process::ExitCode {
    agentsd_audio::main()
}
