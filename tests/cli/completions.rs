use crate::support::run;

#[test]
fn each_shell_gets_the_commands_and_their_options() {
    for shell in ["bash", "elvish", "fish", "PowerShell", "zsh"] {
        let run = run(&["completions", shell], "");
        assert_eq!((run.status, &*run.stderr), (Some(0), ""), "{shell}");
        let script = String::from_utf8(run.stdout).unwrap();
        for word in ["agui-wire", "gateway", "max-event-size", "resumable"] {
            assert!(script.contains(word), "{shell}: {word}");
        }
    }
}

#[test]
fn an_unknown_shell_is_wrong_usage_and_the_known_ones_are_listed() {
    let run = run(&["completions", "tcsh"], "");
    assert_eq!(run.status, Some(2));
    assert!(run.stderr.contains("bash"), "{}", run.stderr);
}
