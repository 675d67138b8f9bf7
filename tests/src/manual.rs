//! Runs the examples of the README and of `docs/`, each block in a new folder.
//!
//! A `sql` block runs after `fixtures/manual.sql`, which makes the tables and files that examples
//! mention. One that is marked `sql synopsis` shows forms, and does not. In a `sh` block, the
//! commands `shardlift run`, `compile` and `completions` run. Of other uses of `shardlift`, and of
//! whatever names a URL, only the options are checked.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::support::EXECUTABLE;

/// Stands in for the executable.
const FUNCTION: &str = r#"shardlift() {
    case "$*" in
        *://*) "$SHARDLIFT" "$@" --help ;;
        run\ * | compile\ * | completions\ *) "$SHARDLIFT" "$@" ;;
        *) "$SHARDLIFT" "$@" --help ;;
    esac
}"#;

fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let docs = fs::read_dir(checkout().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let paths = docs.filter(|path| path.extension().is_some_and(|it| it == "md"));
    paths.chain([checkout().join("README.md")]).map(|path| {
        let text = fs::read_to_string(&path).unwrap();
        (path, text)
    })
}

fn blocks(language: &str) -> Vec<String> {
    let (fence, mut blocks) = (format!("```{language}\n"), Vec::new());
    for (_, text) in pages() {
        let starts = text.split(&fence).skip(1);
        blocks.extend(starts.map(|rest| rest.split("```").next().unwrap().to_owned()));
    }
    assert!(!blocks.is_empty());
    blocks
}

/// An unoptimized build would take minutes over the scales that the examples have.
fn scaled_down(text: &str) -> String {
    let Some((before, rest)) = text.split_once("load_tpch(") else { return text.to_owned() };
    format!("{before}load_tpch(0.001{}", &rest[rest.find(')').unwrap()..])
}

/// Runs a script in a folder that has the database `sales` and the files.
fn run(script: &str, files: &[(&str, &str)]) {
    let folder = TempDir::new().unwrap();
    let tour = scaled_down(&fs::read_to_string(checkout().join("docs/tour.sql")).unwrap());
    let common = [
        ("fixture.sql", include_str!("../fixtures/manual.sql")),
        ("load.sql", "CREATE TABLE sales AS SELECT 1"),
        ("report.sql", "SELECT 1"),
        ("docs/tour.sql", &tour),
        (".local/share/bash-completion/completions/other", ""),
    ];
    for (name, text) in common.iter().chain(files) {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
    }
    let mut bash = Command::new("bash");
    bash.arg("-ec").arg(format!("{FUNCTION}\nshardlift run --db sales fixture.sql\n{script}"));
    bash.env_clear().env("SHARDLIFT", EXECUTABLE).env("HOME", folder.path());
    let output = bash.current_dir(&folder).stdin(Stdio::null()).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{script}\n{files:?}\n{errors}");
}

#[test]
fn the_statements_run() {
    for block in blocks("sql") {
        let local: Vec<_> = block.lines().filter(|line| !line.contains("://")).collect();
        run(
            "shardlift run --db sales block.sql",
            &[("block.sql", &scaled_down(&local.join("\n")))],
        );
    }
}

#[test]
fn the_commands_run() {
    for block in blocks("sh") {
        let block = block.replace("cargo run --release -- ", "shardlift ").replace("\\\n", "");
        let mut commands: Vec<String> = Vec::new();
        for line in block.lines() {
            match commands.last_mut().filter(|open| open.matches('"').count() % 2 == 1) {
                Some(open) => *open += &format!("\n{line}"),
                None => commands.push(line.trim_end_matches('&').to_owned()),
            }
        }
        commands.retain(|command| command.starts_with("shardlift "));
        if !commands.is_empty() {
            run(&scaled_down(&commands.join("\n")), &[]);
        }
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let kept = heading.chars().filter(|it| it.is_alphanumeric() || " -_".contains(*it));
        kept.collect::<String>().trim().to_lowercase().replace(' ', "-")
    };
    let mut broken = Vec::new();
    for (page, text) in pages() {
        let prose: String = text.split('`').step_by(2).collect();
        let links = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let text = fs::read_to_string(&target).unwrap_or_default();
            let mut headings = text.lines().filter(|line| line.starts_with('#')).map(anchor);
            if !target.exists() || !heading.is_empty() && !headings.any(|it| it == heading) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
