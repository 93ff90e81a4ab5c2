//! How an adapter is named, greets and ends.

use serde_json::{Value, json};

use super::adapter::{Act, correct, with_adapter};
use crate::support::run;

#[test]
fn a_missing_command_or_separator_is_wrong_usage() {
    for name in ["parity", "bench"] {
        assert_eq!(run(&[name, "--"], "").says(2, &["no COMMAND"]), b"");
        run(&[name, "--", ""], "").says(2, &["cannot start"]);
        run(&[name, "python3", "adapter.py"], "").says(2, &["comes after `--`"]);
    }
    for args in [["parity", "--jsno", "x"], ["encode", "bench", "x"]] {
        assert!(!run(&args, "").stderr.contains("adapter"));
    }
}

#[test]
fn an_unknown_operation_is_ignored_with_a_warning() {
    let declaring = |supports: Value| {
        with_adapter(&["parity", "--filter", "envelope/"], |request| {
            match request["op"] == "hello" {
                true => Act::Reply(json!({ "supports": supports, "later": true })),
                false => correct(request),
            }
        })
    };
    declaring(json!(["decode", "verify"])).says(0, &["warning", "\"verify\""]);
    declaring(json!(["verify"])).says(1, &["`supports` with any of"]);
}

/// Runs a shell script on one check.
#[cfg(unix)]
fn script(parts: &[&str]) -> crate::support::Run {
    let script = parts.join("\n");
    run(
        &[
            "parity",
            "--filter",
            "framing/empty",
            "--",
            "sh",
            "-c",
            &script,
        ],
        "",
    )
}

#[cfg(unix)]
#[test]
fn a_traceback_keeps_its_lines_wherever_it_comes() {
    const HELLO: &str = r#"read line; echo '{"id":0,"supports":["split"]}'; read line"#;
    const ANSWER: &str = r#"echo '{"id":1,"frames":[]}'; read line"#;
    const CRASH: &str = r"printf 'Traceback\n\tat \033[2J\nOops\n' >&2; exit 3";
    const REPORT: &str = r#"printf '%s\n' '{"id":1,"crashed":"Oops\n\tat \u001b[2J"}'"#;
    let (first, second) = ("stderr    Traceback\n", "stderr      at \\u{1b}[2J\n");

    script(&[CRASH]).says(1, &[first, second, "`hello`"]);
    script(&[HELLO, ANSWER, CRASH]).says(0, &[first, second, "warning", "exit status: 3"]);
    let shown = String::from_utf8(script(&[HELLO, CRASH]).says(1, &[])).unwrap();
    assert!(
        shown.contains(&format!("    {first}    {second}")),
        "{shown}"
    );
    let shown = String::from_utf8(script(&[HELLO, REPORT]).says(1, &[])).unwrap();
    assert!(
        shown.contains("Oops\n                at \\u{1b}[2J\n"),
        "{shown}"
    );
}
