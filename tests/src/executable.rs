//! `shardlift` under another name. Cargo builds only a package's own executables for its tests.

mod faulty_disk;

fn main() -> std::process::ExitCode {
    faulty_disk::install_if_asked();
    shardlift_cli::main()
}
