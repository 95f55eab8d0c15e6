//! The `worker` command inside somebody else's binary.

fn main() -> std::process::ExitCode {
    scoring_worker::main()
}
