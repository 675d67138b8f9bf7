//! `shardlift` under another name. Cargo builds only a package's own executables for its tests.

fn main() -> std::process::ExitCode {
    shardlift_cli::main()
}
