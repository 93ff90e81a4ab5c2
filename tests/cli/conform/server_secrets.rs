//! A credential that a server repeats is in none of the results.

use std::fs;

use serde_json::json;

use super::faulty_server::*;
use crate::parity::file;

/// All that is shown or written about a server that has `echo` in a RUN_ERROR and in an id.
fn results(query: &str, header: &str, echo: &str) -> [String; 4] {
    let ((_known, known), (_junit, junit)) = (file(""), file(""));
    let printed = |more: &[&str]| {
        let repeats = runs(|call| {
            call.events[0]["threadId"] = json!(echo);
            call.fail(&format!("bad key {echo}"));
        });
        let args = [&["-H", header, "--filter=sse/"], more].concat();
        let ran = conform_at(query, &args, repeats);
        String::from_utf8(ran.stdout)
            .unwrap()
            .replace("\\u2026", "…")
            + &ran.stderr
    };
    let text = printed(&["--junit", &junit]);
    let json = printed(&["--json", "--write-known-failures", &known]);
    let [junit, known] = [junit, known].map(|path| fs::read_to_string(path).unwrap());
    [text, json, junit, known]
}

#[test]
fn a_credential_is_hidden_whole_cut_or_decoded() {
    let long = format!("Zq9x{}", "A1b2C3d4E5".repeat(20));
    let (bearer, late) = (
        format!("Authorization: Bearer {long}"),
        format!("{:92}{long}", "a"),
    );
    for (query, header, echo, shown) in [
        ("", &*bearer, &bearer[15..], "`Bearer [hidden]…`"),
        ("", &bearer, &late, " [hidden]…`"),
        ("", &bearer, &long[..30], "`[hidden]`"),
        (
            "?mode=stream&key=sesame",
            "X-A: b",
            "stream sesame",
            "`stream [hidden]`",
        ),
        ("", "X-Key: Zq9xab", "Zq9xab", "`[hidden]`"),
        (
            "",
            "Cookie: session=Zq9xabcd; theme=dark",
            "session=Zq9xabcd; theme=dark",
            "`session=[hidden]; theme=dark`",
        ),
        (
            "",
            "Authorization: Basic YWRhOlpxOXhhYmNk",
            "ada Zq9xabcd",
            "`ada [hidden]`",
        ),
        (
            "?v=1&api_key=Zq9x%2Fab",
            "X-A: b",
            "api_key=Zq9x%2Fab Zq9x/ab",
            "`api_key=[hidden] [hidden]`",
        ),
        (
            "",
            "X-Format: application/json",
            "application/json",
            "`application/json`",
        ),
    ] {
        for result in results(query, header, echo) {
            assert!(
                result.contains(shown) && !result.contains("Zq9x"),
                "{result}"
            );
        }
    }
}
