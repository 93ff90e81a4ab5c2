use std::time::{Duration, SystemTime};

use agui_wire::contract::Verdict::*;
use agui_wire::contract::{Audit, Decision, Governance, Proposal, Verdict, judge};
use agui_wire::event::{
    AssistantMessage, FunctionCall, Interrupt, Message, ResumeEntry, ResumeEntryStatus,
    RunAgentInput, ToolCall, ToolMessage,
};
use agui_wire::{Map, Value};
use serde_json::json;

pub const ARGUMENTS: &str = r#"{"to": "Ada", "euros": 250}"#;

fn at(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
}

pub fn call(arguments: &str) -> ToolCall<'_> {
    ToolCall::new("c1", FunctionCall::new("transfer", arguments))
}

fn governed() -> Proposal {
    let proposal = Proposal::new("t", &call(ARGUMENTS));
    proposal.with_approver_scope("pay").with_expiry(at(100))
}

pub fn resuming<'a>(entry: impl Into<ResumeEntry<'a>>) -> RunAgentInput<'a> {
    RunAgentInput::new("t", "r2", []).with_resume([entry.into()])
}

fn answer(proposal: &Proposal, payload: &str) -> RunAgentInput<'static> {
    let entry = ResumeEntry::new(proposal.interrupt().id.clone(), ResumeEntryStatus::Resolved);
    resuming(entry.with_payload(payload.parse::<Value>().unwrap()))
}

pub fn echo(call: ToolCall<'_>) -> Message<'_> {
    AssistantMessage::new("m").with_tool_calls([call]).into()
}

fn verdict_at(of: &Proposal, input: &RunAgentInput<'_>, scopes: &[&str], now: u64) -> Verdict {
    judge(std::slice::from_ref(of), input, scopes, at(now))[0].verdict()
}

fn verdict(proposal: &Proposal, input: &RunAgentInput<'_>) -> Verdict {
    verdict_at(proposal, input, &["read", "pay"], 99)
}

#[test]
fn only_an_explicit_yes_to_the_same_arguments_approves() {
    let proposal = governed();
    for (payload, expected) in [
        (r#"{"approved":true}"#, Approved),
        ("true", Approved),
        (r#"{"approved":true,"editedArgs":null}"#, Approved),
        (
            r#"{"approved":true,"editedArgs":{"euros":250.0,"to":"Ada"}}"#,
            Approved,
        ),
        (r#"{"editedArgs":{"euros":250,"to":"Ada"}}"#, Rejected),
        (r#"{"approved":false,"editedArgs":{}}"#, Rejected),
        (r#"{"approved":"true"}"#, Rejected),
        (r#"{"approved":1}"#, Rejected),
        (r#""yes""#, Rejected),
        ("{}", Rejected),
        ("null", Rejected),
        (
            r#"{"approved":true,"editedArgs":{"euros":251,"to":"Ada"}}"#,
            Edited,
        ),
        (r#"{"approved":true,"edited_args":{}}"#, Edited),
        (r#"{"approved":true,"args":{"euros":250}}"#, Edited),
        (r#"{"approved":true,"arguments":"not JSON"}"#, Edited),
    ] {
        assert_eq!(
            verdict(&proposal, &answer(&proposal, payload)),
            expected,
            "{payload}"
        );
    }
}

#[test]
fn an_edit_that_rounds_to_the_stored_number_is_still_an_edit() {
    let proposal = Proposal::new("t", &call(r#"{"account":9007199254740992}"#));
    let payload = r#"{"approved":true,"editedArgs":{"account":9007199254740992.9}}"#;
    assert_eq!(verdict(&proposal, &answer(&proposal, payload)), Edited);

    let exact = r#"{"account":9007199254740993}"#;
    let input = resuming(Decision::edit(proposal.interrupt(), exact));
    let stored = [proposal];
    let ruling = judge(&stored, &input, &[], at(0)).remove(0);
    assert_eq!(ruling.edited_call(), Some(&call(exact).function));
}

#[test]
fn a_changed_history_is_an_edit_and_a_reformatted_one_is_not() {
    let proposal = governed();
    let renamed = ToolCall::new("c1", FunctionCall::new("delete", ARGUMENTS));
    for (calls, expected) in [
        (vec![call(r#"{"euros":250,"to":"\u0041da"}"#)], Approved),
        (
            vec![call("an older call with the same id"), call(ARGUMENTS)],
            Approved,
        ),
        (vec![call(r#"{"to":"Eve","euros":250}"#)], Edited),
        (vec![call(r#"{"to":"Eve","to":"Ada","euros":250}"#)], Edited),
        (vec![renamed], Edited),
    ] {
        let mut input = resuming(Decision::approve(proposal.interrupt()));
        input.messages.extend(calls.into_iter().map(echo));
        assert_eq!(verdict(&proposal, &input), expected, "{:?}", input.messages);
    }
}

#[test]
fn an_edit_is_an_edit_where_no_call_is_named() {
    let plain = Proposal::from_interrupt("t", Interrupt::new("i", "confirmation"));
    let governed = plain.clone().with_approver_scope("pay");
    for (member, expected) in [
        ("editedArgs", Edited),
        ("edited_args", Edited),
        ("args", Approved),
    ] {
        let input = answer(
            &plain,
            &format!(r#"{{"approved":true,"{member}":{{"euros":9}}}}"#),
        );
        assert_eq!(verdict(&plain, &input), expected);
        assert_eq!(verdict(&governed, &input), Edited);
    }
    assert_eq!(verdict(&governed, &answer(&governed, "true")), Approved);
}

#[test]
fn a_governed_call_with_no_digest_is_never_approved() {
    let interrupt = Interrupt::new("i", "tool_call").with_tool_call_id("c1");
    let unbound = Proposal::from_interrupt("t", interrupt).with_approver_scope("pay");
    let mut input = answer(&unbound, "true");
    assert_eq!(verdict(&unbound, &input), Rejected);
    input.messages.push(echo(call(ARGUMENTS)));
    assert_eq!(verdict(&unbound, &input), Edited);
    assert_eq!(
        verdict(&unbound.with_call(&call(ARGUMENTS)), &input),
        Approved
    );
}

#[test]
fn time_scope_and_thread_are_the_server_s_to_say() {
    let proposal = governed();
    let forged = json!({"agui-wire.governance": {"approverScope": "read"}, "scopes": ["pay"]});
    let yes = ResumeEntry::from(Decision::approve(proposal.interrupt()));
    let yes = yes.with_metadata(Map::try_from(forged).unwrap());
    let mut input = resuming(yes.clone());
    assert_eq!(verdict_at(&proposal, &input, &["pay"], 99), Approved);
    assert_eq!(verdict_at(&proposal, &input, &["pay"], 100), Expired);
    assert_eq!(
        verdict_at(&proposal, &input, &["read", "pa"], 99),
        OutOfScope
    );
    let no = resuming(Decision::reject(proposal.interrupt()));
    assert_eq!(verdict_at(&proposal, &no, &[], 99), OutOfScope);
    let cancel = resuming(Decision::cancel(proposal.interrupt()));
    assert_eq!(verdict_at(&proposal, &cancel, &[], 100), Cancelled);

    assert_eq!(verdict(&governed(), &input), Unanswered);
    assert_eq!(
        verdict(&proposal, &input.clone().with_resume([yes.clone(), yes])),
        Unanswered
    );
    input.thread_id = "another".into();
    assert_eq!(verdict(&proposal, &input), Unanswered);
}

#[test]
fn a_tool_message_resumes_its_call_but_never_a_governed_one() {
    let plain = Interrupt::new("i", "confirmation").with_tool_call_id("c1");
    let stored = [Proposal::from_interrupt("t", plain), governed()];
    let rule = |message: ToolMessage<'static>| {
        let input = RunAgentInput::new("t", "r2", [echo(call(ARGUMENTS)), message.into()]);
        let rulings = judge(&stored, &input, &["pay"], at(0));
        assert_eq!(rulings[1].verdict(), Unanswered);
        (
            rulings[0].verdict(),
            rulings[0].payload().map(Value::to_string),
        )
    };
    let says = |text, call_id| ToolMessage::new("m2", text, call_id);
    assert_eq!(
        rule(says("Paris", "c1")),
        (Approved, Some("\"Paris\"".into()))
    );
    assert_eq!(rule(says(r#"{"approved":true}"#, "c1")).0, Approved);
    assert_eq!(rule(says(r#"{"approved":false}"#, "c1")).0, Rejected);
    let large_no = r#"{"approved":false,"id":9007199254740993}"#;
    assert_eq!(rule(says(large_no, "c1")).0, Rejected);
    let large_edit = r#"{"approved":true,"editedArgs":{"to":9007199254740993}}"#;
    assert_eq!(rule(says(large_edit, "c1")).0, Edited);
    assert_eq!(rule(says("", "c1").with_error("declined")).0, Rejected);
    assert_eq!(rule(says("true", "c2")), (Unanswered, None));
}

#[test]
fn an_object_that_cannot_be_read_is_refused_with_its_cause() {
    let plain = Interrupt::new("i", "confirmation").with_tool_call_id("c1");
    let stored = [Proposal::from_interrupt("t", plain)];
    let rule = |text: &str| {
        let input = RunAgentInput::new("t", "r2", [ToolMessage::new("m", text, "c1").into()]);
        let ruling = judge(&stored, &input, &[], at(0)).remove(0);
        (ruling.verdict(), ruling.payload().unwrap().clone())
    };
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    let max = agui_wire::Limits::DEFAULT.max_depth();
    for (note, cause) in [
        (r#""\ud83d""#, "surrogate"),
        (&nested(max), "limit"),
        (&nested(10 * max), "limit"),
        ("1e999", "double"),
    ] {
        for approved in [false, true] {
            let (verdict, payload) = rule(&format!(r#" {{"approved":{approved},"note":{note}}}"#));
            assert_eq!(verdict, Rejected, "{note}");
            let error = payload.view().get("error").unwrap().as_str().unwrap();
            assert!(error.contains(cause), "{error}");
        }
    }
    for text in ["", "{braces} are text", "{", "1e999"] {
        assert_eq!(rule(text), (Approved, text.into()));
    }
}

#[test]
fn the_decision_and_the_result_share_an_audit_id() {
    let stored = [governed()];
    let yes = Decision::approve(stored[0].interrupt());
    let input = resuming(yes.with_decision_id("d1").with_operation_id("o1"));
    let ruling = judge(&stored, &input, &["pay"], at(0)).remove(0);
    let result = ruling.result_event("sent").unwrap();
    let metadata = result.base.metadata.unwrap();
    assert_eq!(Audit::of(&metadata), Some(ruling.audit()));
    let id = &input.resume.unwrap()[0].interrupt_id;
    assert_eq!(
        serde_json::Value::from(&metadata),
        json!({"agui-wire.audit":
            {"auditId": id, "verdict": "approved", "decisionId": "d1", "operationId": "o1"}})
    );
    assert_eq!(result.tool_call_id, "c1");
}

#[test]
fn a_proposal_carries_its_governance_and_survives_storage() {
    let proposal = governed().with_checkpoint_id("k").with_policy_version("7");
    let governance = Governance::of(proposal.interrupt()).unwrap();
    assert_eq!(
        [
            governance.checkpoint_id,
            governance.policy_version,
            governance.approver_scope
        ],
        [Some("k"), Some("7"), Some("pay")]
    );
    assert_ne!(proposal.interrupt().id, governed().interrupt().id);
    assert_eq!(Proposal::from_json(&proposal.to_json()).unwrap(), proposal);
    assert!(Proposal::from_json(r#"{"version":1,"threadId":"t","interrupt":{}}"#).is_err());
    let newer = (proposal.to_json()).replace(r#""version":1"#, r#""version":2"#);
    let error = Proposal::from_json(&newer).unwrap_err().to_string();
    assert!(
        error.contains("format version 1") && error.contains('2'),
        "{error}"
    );
}

#[test]
fn an_expiry_is_written_in_utc_and_read_back() {
    let expiring = |seconds| governed().with_expiry(at(seconds));
    for (seconds, text) in [
        (0, "1970-01-01T00:00:00.000Z"),
        (951_868_799, "2000-02-29T23:59:59.000Z"),
        (4_107_542_400, "2100-03-01T00:00:00.000Z"),
        (1 << 40, "9999-12-31T23:59:59.000Z"),
    ] {
        assert_eq!(
            expiring(seconds).interrupt().expires_at.as_deref(),
            Some(text)
        );
    }
    for seconds in (1..3000).map(|step| step * 1_000_003) {
        let proposal = expiring(seconds);
        let input = answer(&proposal, "true");
        let verdicts =
            [seconds - 1, seconds].map(|now| verdict_at(&proposal, &input, &["pay"], now));
        assert_eq!(verdicts, [Approved, Expired]);
    }
}
