//! The shell and `run` on a terminal.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use tempfile::{TempDir, tempdir};

use super::terminal::{CTRL_C, ENDLESS, Terminal, assert_shows, command};
use super::{printed, shardlift};

const UP: &str = "\x1b[A";

fn shell() -> (Terminal, TempDir) {
    let home = tempdir().unwrap();
    (Terminal::shell(command(home.path(), &[])), home)
}

#[test]
fn a_statement_is_edited_as_a_whole_and_coloured() {
    let (mut shell, _home) = shell();
    shell.clear();
    shell.press("SELECT 'a;\rb' AS t, 4\r");
    shell.wait_for("b' AS t, 4");
    let colour = |column| shell.emulator.screen().cell(0, column).unwrap().fgcolor();
    assert_eq!([colour(11), colour(18)], [vt100::Color::Idx(4), vt100::Color::Idx(2)]);
    // Back to the end of the line above, and down again.
    shell.press(&format!("{UP}\x052\x1b[B AS n;\r"));
    assert_shows(&shell.wait_for_prompt(), " t     |  n\n-------+----\n a;\\nb | 42\n(1 row)");

    // Lines that arrive together all run.
    shell.press("SELECT 6 * 7 AS a;\rSELECT 6 * 8 AS b;\r");
    shell.wait_for(" 48\n");
    shell.wait_for_prompt();
    shell.press("\x04");
    assert_eq!(shell.exit_status(), Some(0));
}

#[test]
fn the_history_is_private_and_holds_no_secrets() {
    let (mut first, home) = shell();
    first.enter("SELECT\r111 * 2;");
    first.enter("CREATE USER ann PASSWORD 'hush';");
    first.enter("ALTER USER ann PASWORD 'hush';");
    first.enter("SELECT 'postgresql://ann:hush@host';");
    first.press("exit\r");
    assert_eq!(first.exit_status(), Some(0));
    let file = home.path().join(".shardlift_history");
    assert!(!fs::read_to_string(&file).unwrap().contains("hush"));
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);

    let mut second = Terminal::shell(command(home.path(), &[]));
    assert_shows(&second.enter(&UP.repeat(2)), " 222\n");
}

#[test]
fn tab_completes_keywords_names_and_paths() {
    let (mut shell, home) = shell();
    fs::write(home.path().join("trips.csv"), "distance\n7\n").unwrap();
    shell.enter(r#"CREATE TABLE visitors AS SELECT 1 AS browser, 2 AS "Zip Code";"#);
    assert_shows(
        &shell.enter("sele\t bro\t, zi\t FROM vi\t;"),
        r#"select browser, "Zip Code" FROM visitors;"#,
    );
    assert_shows(
        &shell.enter("FROM 'tr\t' t WHERE t.di\t = 7;"),
        "FROM 'trips.csv' t WHERE t.distance = 7;",
    );
    assert_shows(&shell.enter("\\ti\t"), "Timing is on.");

    // A lookup that fails leaves the transaction as it was.
    fs::write(home.path().join("bad.parquet"), "nothing of the kind").unwrap();
    shell.enter("BEGIN; CREATE TABLE newer (a int);");
    shell.press(&format!("FROM 'bad.parquet' WHERE x\t{CTRL_C}"));
    shell.wait_for("WHERE x");
    shell.wait_for_prompt();
    let screen = shell.enter("FROM new\t;");
    assert!(screen.contains("(0 rows)") && screen.ends_with("shardlift*> "), "{screen}");
}

#[test]
fn commands_describe_include_and_switch() {
    let (mut shell, home) = shell();
    fs::write(home.path().join("setup.sql"), "CREATE TABLE t (id int, note text);\n\\x\n").unwrap();
    assert_shows(&shell.enter("\\i set\t"), "CREATE TABLE\nExpanded display is on.");
    assert_shows(
        &shell.enter("SELECT 1 AS a, 'b' AS name;"),
        "-[ RECORD 1 ]\na    | 1\nname | b\n",
    );
    shell.enter("\\x off");
    assert_shows(&shell.enter("\\dt"), " t");
    assert_shows(&shell.enter("\\d t"), " note ");
    assert_shows(&shell.enter("\\d nothing"), "ERROR 42P01");
    assert_shows(&shell.enter("\\what"), "there is no command \\what");
    assert_shows(&shell.enter("help"), "\\timing [on|off]");
    assert_shows(&shell.enter("\\timing\rSELECT 1;"), "Timing is on.");
    shell.wait_for("Time: ");
}

#[test]
fn scripts_take_commands_too_but_cannot_include_themselves_for_ever() {
    assert_eq!(printed("table", "\\format csv\nSELECT 1 AS a; \\q\nSELECT 2"), "a\n1\n");
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    fs::write(path, format!("\\i {path}\n").repeat(9)).unwrap();
    let outcome = shardlift(&["run", "--keep-going", path]);
    assert!(outcome.status == 1 && outcome.stderr.contains("16 deep"), "{outcome:?}");
}

#[test]
fn tables_are_wrapped_or_expanded_to_fit() {
    let (mut shell, _home) = shell();
    let screen = shell.enter("SELECT 1234 AS n, repeat('many words ', 7) || '日本' AS t, 5 AS m;");
    let expected = [
        "    n | t                                              | m",
        "------+------------------------------------------------+---",
        " 1234 | many words many words many words many words   ↩| 5",
        "      | many words many words many words 日本          |",
    ];
    assert_shows(&screen, &expected.join("\n"));
    let wide: Vec<_> = (1..=9).map(|n| format!("{n}000000 AS c{n}")).collect();
    assert_shows(
        &shell.enter(&format!("SELECT {};", wide.join(", "))),
        "c8 | 8000000\nc9 | 9000000\n",
    );
}

#[test]
fn long_results_go_to_the_pager_which_may_leave_early() {
    let home = tempdir().unwrap();
    let with_pager = |pager| {
        let mut command = command(home.path(), &[]);
        command.env("PAGER", pager);
        Terminal::shell(command)
    };
    let mut shell = with_pager("sed -e s/^/paged:/ -e 3q");
    assert!(!shell.enter("SELECT 1;").contains("paged:"));
    let screen = shell.enter("SELECT 7 AS n FROM generate_series(1, 10000000000000);");
    assert!(screen.ends_with("paged: n\npaged:---\npaged: 7\nshardlift> "), "{screen}");

    let mut shell = with_pager("no-such-pager");
    assert_shows(&shell.enter("FROM generate_series(1, 100);"), "(100 rows)");
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let (mut shell, home) = shell();
    let title = "\x1b]0;owned\x07\u{9b}";
    let script = format!("CREATE TABLE \"a{title}\" AS SELECT '{title}' AS \"a{title}\";");
    fs::write(home.path().join("setup.sql"), script).unwrap();
    fs::write(home.path().join(format!("a{title}.csv")), "").unwrap();
    shell.enter("\\i setup.sql");
    assert_shows(&shell.enter("\\dt"), r"a\u{1b}]0;owned\u{7}\u{9b}");
    shell.enter("SELECT 'a\t', a\t\t FROM a\t\t;");
    for format in ["csv", "json", "markdown", "table"] {
        shell.enter(&format!("\\format {format}"));
        let pasted = shell.enter("\x1b[200~FROM \"a\u{9b}\";\x1b[201~");
        assert_shows(&pasted, "ERROR 42P01");
        assert_shows(&shell.enter("SELECT chr(27) || ']0;owned' || chr(155);"), r"u{9b}");
    }
    let written = String::from_utf8(shell.written.clone()).unwrap();
    assert!(!written.contains("\x1b]0") && !written.contains('\u{9b}'), "{written:?}");
}

#[test]
fn ctrl_c_cancels_the_query_and_keeps_the_shell() {
    for args in [&[][..], &["--nodes", "2"]] {
        let home = tempdir().unwrap();
        let mut shell = Terminal::shell(command(home.path(), args));
        shell.enter("CREATE TABLE t AS SELECT 6 * 7 AS n;");
        shell.press(&format!("{ENDLESS} DROP TABLE t;\r"));
        shell.wait_for("Ctrl-C cancels");
        shell.press(CTRL_C);
        let screen = shell.wait_for_prompt();
        assert!(screen.contains("\nERROR 57014") && !screen.contains("Ctrl-C cancels"), "{screen}");
        assert_shows(&shell.enter("FROM t;"), " 42\n");
    }
}

#[test]
fn run_shows_progress_and_stops_at_ctrl_c() {
    let home = tempdir().unwrap();
    let load = "CREATE TABLE t AS SELECT n FROM generate_series(1, 1000000) s (n)";
    let slow = "SELECT sum(a.n % b.n) FROM t a, t b";
    let args = ["run", "--keep-going", "-c", load, "-c", slow, "-c", "SELECT 'afterwards'"];
    let mut run = Terminal::start(command(home.path(), &args));
    run.wait_for("SELECT 1000000");
    run.wait_for("% ");
    run.press(CTRL_C);
    assert_eq!(run.exit_status(), Some(1));
    let screen = run.screen();
    assert!(screen.contains("ERROR 57014") && !screen.contains("afterwards"), "{screen}");
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        let outcome = shardlift(&["completions", shell]);
        assert!(outcome.status == 0 && outcome.stdout.contains("keep-going"), "{outcome:?}");
    }
}
