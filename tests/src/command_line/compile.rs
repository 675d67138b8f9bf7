//! `compile --emit`.

use serde_json::Value;

use super::shardlift;

const SCRIPT: &str = "CREATE TABLE sales (shop int, amount int);
    INSERT INTO sales VALUES (1, 0), (2, 5), (1, 7);
    SELECT shop, sum(100 / amount) FROM sales GROUP BY shop";

/// The query divides by zero, so success shows that it did not run.
fn listing(stage: &str, nodes: &[&str]) -> String {
    let outcome = shardlift(&[&["compile", "--emit", stage, "-c", SCRIPT], nodes].concat());
    assert_eq!((outcome.status, outcome.stderr.as_str()), (0, ""));
    assert!(!outcome.stdout.contains("INSERT"), "{outcome:?}");
    outcome.stdout.to_lowercase()
}

#[test]
fn each_stage_is_printed_without_running_the_query() {
    let stages = [
        ("plan", "sales"),
        ("fragments", "fragment"),
        ("pipelines", "pipeline"),
        ("clif", "block0"),
        ("asm", "ret"),
    ];
    for nodes in [&[][..], &["--nodes", "3"]] {
        for (stage, word) in stages {
            let listing = listing(stage, nodes);
            assert!(listing.contains(word), "no {word:?} in {stage}:\n{listing}");
        }
    }
}

#[test]
fn a_listing_in_json_is_the_last_statements_line() {
    let outcome = shardlift(&["compile", "--emit", "plan", "--format", "json", "-c", SCRIPT]);
    let replies: Vec<Value> =
        outcome.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(replies.len(), 3, "{outcome:?}");
    assert!(replies[2]["rows"].to_string().contains("sales"), "{outcome:?}");
}

#[test]
fn a_mistake_in_the_last_statement_is_shown() {
    let outcome = shardlift(&["compile", "--emit", "clif", "-c", "SELECT * FROM nowhere"]);
    assert_eq!((outcome.status, outcome.stdout.as_str()), (1, ""));
    assert!(outcome.stderr.starts_with("ERROR 42P01: "), "{outcome:?}");
}
