//! The `shardlift` executable.

fn main() -> std::process::ExitCode {
    shardlift_cli::main()
}
