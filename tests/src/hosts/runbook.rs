//! Runs the commands of `docs/operations.md`, in their order.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, fs};

use shardlift_bench::hosts::members::{eventually, private_loopback};

use crate::support::EXECUTABLE;

const RUNBOOK: &str = include_str!("../../../docs/operations.md");

#[test]
fn the_runbook_works_as_written() {
    let blocks = RUNBOOK.split("```bash\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let script = String::from_iter(blocks).replace("127.0.0.1", &private_loopback().to_string());
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(EXECUTABLE, folder.path().join("shardlift")).unwrap();
    let path = format!("{}:{}", folder.path().display(), env::var("PATH").unwrap());
    let [output, errors] = ["output", "errors"].map(|name| folder.path().join(name));

    let mut bash = Command::new("bash");
    bash.args(["-euxc", &script]).current_dir(&folder).env("PATH", path).process_group(0);
    bash.stdout(fs::File::create(&output).unwrap()).stderr(fs::File::create(&errors).unwrap());
    let mut bash = bash.spawn().unwrap();
    let mut wait = || eventually("the script's end", || Ok(bash.try_wait()?));
    let status = wait().or_else(|_| wait());
    if !status.as_ref().is_ok_and(|status| status.success()) {
        // SAFETY: `kill` touches no memory, and the group is that of the script.
        unsafe { libc::kill(-(bash.id() as libc::pid_t), libc::SIGKILL) };
        panic!("{:?}\n{}", bash.wait(), fs::read_to_string(errors).unwrap());
    }
    // Each section ends by counting the rows, and those about a change add one.
    let output = fs::read_to_string(output).unwrap();
    let counts: Vec<_> =
        output.split("orders\n").skip(1).filter_map(|it| it.lines().next()).collect();
    assert_eq!(
        counts,
        ["100000", "100001", "100002", "100003", "100004", "100004", "100004"],
        "{output}"
    );
}
