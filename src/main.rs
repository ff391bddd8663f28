fn main() -> std::process::ExitCode {
    cloudbare::main()
}
