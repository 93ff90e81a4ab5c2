//! Version 1 of what is stored in Redis or SQLite, and passed between processes.
//!
//! The files in `format-1/` stand for what users have stored, so they never change: a new
//! format gets a new folder, and these must still be read.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use agui_wire::client::Client;
use agui_wire::contract::{Decision, Proposal, Verdict, judge};
use agui_wire::event::{FunctionCall, Interrupt, RunAgentInput, ToolCall, ToolMessage};
use agui_wire::resume::{Approvals, Claim, Options, Store, Webhook};
use http::HeaderName;
use http_body_util::BodyExt;
use serde_json::{Value, json};

use crate::answers::answering;
use crate::stores::{PASSWORD, Redis, Stores};
use crate::support::*;
use crate::tabs::*;

const DOCUMENTS: &str = include_str!("format-1/documents.redis");
const FORMER_QUESTION: &str = include_str!("format-1/question.redis");
const FINISHED: &str = include_str!("format-1/finished.redis");
const ORPHANED: &str = include_str!("format-1/orphaned.redis");
const PENDING: &str = include_str!("format-1/pending.redis");
const SETTLED: &str = include_str!("format-1/settled.redis");
const THREAD: &str = include_str!("format-1/thread.redis");
const UNRECONCILED: &str = include_str!("format-1/unreconciled.redis");

const FINISHED_PATH: &str = "/agent/agui-runs/f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1";
const ORPHANED_PATH: &str = "/agent/agui-runs/d0d0d0d0d0d0d0d0d0d0d0d0d0d0d0d0";
const WITH_COOKIE: Headers<'_> = &[ALICE[0], ("cookie", "theme=dark; session=c00kie")];
const WITH_HEADER: Headers<'_> = &[("x-user", "alice")];
const CORS: (&str, &str) = ("access-control-allow-origin", "https://app.example.test");

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_finished_run_is_read_whole() {
    let redis = holding(FINISHED).await;
    let node = node(&redis, by_cookie());
    let events = finished_batches().concat();
    for after in 0..=events.len() {
        let uri = format!("{FINISHED_PATH}?after={after}");
        assert_eq!(soon(node.read(&uri, WITH_COOKIE)).await, events[after..]);
    }
    assert_eq!(node.get(FINISHED_PATH, ALICE).await.status(), 401);
    assert_eq!(
        node.get(FINISHED_PATH, &WITH_COOKIE[1..]).await.status(),
        404
    );

    let post = |body: String| soon(node.send("POST", "/agent?v=1", WITH_COOKIE, &body));
    let again = post(body("r")).await.unwrap();
    assert_eq!(location(&again), FINISHED_PATH);
    assert_eq!(again.headers()[CORS.0], CORS.1);
    assert_eq!(Reading::of(again).await.rest().await, events);
    assert_eq!(post(body("r") + " ").await.unwrap().status(), 409);
}

/// The hashes of `caller` and `successor` are as earlier releases made them for these credentials.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_run_opens_for_the_credential_that_stored_it() {
    let by_token = || without_heartbeat().with_identity_header(http::header::AUTHORIZATION);
    let token = ALICE[0].1;
    let redis = holding(FINISHED).await;
    for (options, headers, field, key_hash) in [
        (
            by_token(),
            ALICE,
            "caller",
            hash(&["caller", "authorization", token]),
        ),
        (
            by_token(),
            ALICE,
            "caller",
            hash(&["caller", "header", token]),
        ),
        (
            by_cookie(),
            WITH_COOKIE,
            "caller",
            hash(&["caller", "cookie", "c00kie"]),
        ),
        (
            by_cookie(),
            WITH_COOKIE,
            "successor",
            hash(&["caller", "cookie", "c00kie"]),
        ),
        (
            without_heartbeat().with_single_user(),
            &[],
            "caller",
            String::new(),
        ),
    ] {
        let (key, strangers) = (record_key(FINISHED_PATH), "0".repeat(64));
        redis.query::<()>(&["HSET", &key, "caller", &strangers, "successor", &strangers]);
        let node = node(&redis, options);
        assert_eq!(node.get(FINISHED_PATH, headers).await.status(), 404);
        redis.query::<()>(&["HSET", &key, field, &key_hash]);
        assert_eq!(
            soon(node.read(FINISHED_PATH, headers)).await,
            finished_batches().concat()
        );
    }
}

fn hash(parts: &[&str]) -> String {
    let parts = ["agui-wire"].iter().chain(parts);
    let framed = parts.flat_map(|it| [&(it.len() as u64).to_be_bytes(), it.as_bytes()].concat());
    hex::encode(<sha2::Sha256 as sha2::Digest>::digest(
        framed.collect::<Vec<_>>(),
    ))
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_run_whose_owner_died_is_read_whole() {
    let redis = holding(ORPHANED).await;
    let node = node(&redis, by_header());
    let events = soon(node.read(ORPHANED_PATH, WITH_HEADER)).await;
    assert_eq!(events[..2], orphaned_batch());
    assert_eq!((events.len(), &events[2]["code"]), (3, &json!("run_lost")));

    let again = node.send("POST", "/agent", WITH_HEADER, &body(&long_run_id()));
    let again = soon(again).await.unwrap();
    assert_eq!(location(&again), ORPHANED_PATH);
    assert_eq!(Reading::of(again).await.rest().await, events);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_former_thread_is_carried_over_whole() {
    let redis = holding(THREAD).await;
    let tab = Tab(node(&redis, by_cookie().with_threads(true)));
    let cookie = [("cookie", "session=now")];
    let again = tab.refused(&cookie, &answering("again", &["i"])).await;
    assert_eq!(again, "409 interrupt_answered r");
    let loaded = tab.load_as(&cookie).await;
    assert_eq!(loaded.messages, [with(reply("m"), "content", "a")]);
    assert_eq!(
        (loaded.state(), loaded.ending()),
        (Some(&json!(1)), &finished())
    );

    // It has been carried over, and so outlasts its run and its links.
    for key in redis.query::<Vec<String>>(&["KEYS", "*"]) {
        if redis.query::<i64>(&["PTTL", &key]) > 0 {
            redis.query::<()>(&["DEL", &key]);
        }
    }
    assert_eq!(tab.load_as(&cookie).await.events, loaded.events);
    assert_eq!(tab.list(&cookie, "").await["threads"][0]["threadId"], "t");
    let again = tab.refused(&cookie, &answering("again", &["i"])).await;
    assert_eq!(again, "409 interrupt_not_open");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_question_in_a_former_thread_is_answered_once() {
    let redis = holding(FORMER_QUESTION).await;
    let tab = Tab(node(&redis, with_threads().with_single_user()));
    soon(tab.sends(answering("2", &["i"]), &[says("a2")])).await;
    let again = tab.refused(&[], &answering("3", &["i"])).await;
    assert_eq!(again, "409 interrupt_answered 2");
    assert_eq!(
        tab.load().await.messages,
        [user("u1"), reply("a1"), reply("a2")]
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_answer_counts_before_its_run_has_stored_its_input() {
    let redis = holding(THREAD).await;
    let record = record_key(&"e2".repeat(16));
    redis.query::<()>(&[
        "HSET",
        &record,
        "stage",
        "starting",
        "lease",
        "7258118400000",
    ]);
    redis.query::<()>(&["HDEL", &format!("{record}:input"), "ids"]);
    let tab = Tab(node(&redis, by_cookie().with_threads(true)));
    let (cookie, again) = ([("cookie", "session=now")], answering("again", &["i"]));
    assert_eq!(tab.refused(&cookie, &again).await, "409 interrupt_not_open");
}

#[tokio::test]
async fn threads_in_sqlite_are_read_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("db");
    let dump = include_str!("format-1/documents.sql");
    (rusqlite::Connection::open(&path)
        .unwrap()
        .execute_batch(dump))
    .unwrap();
    let stores = Stores::Memory(Store::file(&path).unwrap());
    soon(assert_has_the_pinned_thread(&stores)).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn threads_in_redis_are_read_whole() {
    let stores = Stores::Redis(holding(DOCUMENTS).await);
    soon(assert_has_the_pinned_thread(&stores)).await;
}

/// Its first run raised `i` and `j`. Its second answered `i`, and was live when its process died.
async fn assert_has_the_pinned_thread(stores: &Stores) {
    let tab = Tab(Node::new(stores, with_threads().with_single_user()));
    let listed = &tab.list(ALICE, "").await["threads"][0];
    assert_eq!(
        (&listed["threadId"], &listed["running"]),
        (&json!("t"), &json!(false))
    );
    let loaded = tab.load().await;
    assert_eq!(
        loaded.ids(),
        ["u1", "p", "a1", "c", "c:unfinished", "u2", "a2"]
    );
    assert_eq!(loaded.messages[5..], [user("u2"), reply("a2")]);
    assert_eq!(
        (loaded.state(), loaded.questions()),
        (Some(&json!({"n": 1})), vec!["j"])
    );
    assert_eq!(
        tab.stop(ALICE, json!({"threadId": "t", "runId": "1"}))
            .await,
        202
    );

    let again = tab.refused(&[], &answering("3", &["i"])).await;
    assert_eq!(again, "409 interrupt_answered 2");
    let known = with(answering("3", &["j"]), "messages", &loaded.messages[..]);
    tab.sends(known, &[says("a3")]).await;
    assert_eq!(
        tab.load().await.messages,
        [&loaded.messages[..], &[reply("a3")]].concat()
    );
    assert_eq!(tab.delete(ALICE, "t").await, 204);
    assert_eq!(tab.list(ALICE, "").await["threads"], json!([]));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_delivery_goes_on_with_the_batch_that_was_under_way() {
    let redis = holding(THREAD).await;
    let (sender, mut requests) = tokio::sync::mpsc::unbounded_channel();
    let receiver = tower::service_fn(move |request| {
        let sent = sender.send(request);
        async {
            sent.map(|()| http::Response::new(String::new()))
                .map_err(|_| "the test is over")
        }
    });
    let receiver = Client::new("http://receiver.test/")
        .unwrap()
        .with_transport(receiver);
    let webhook = Webhook::new(receiver, &format!("whsec_{}", "abcd".repeat(8))).unwrap();
    let _node = node(&redis, Options::default().with_webhook(webhook));
    for (id, after, event) in [
        ("msg_3df63de1ab42b646e05a6573912011d8", 1, chunk("a")),
        ("msg_afe10b456723916dcade5b2f2da7e94e", 2, finished()),
    ] {
        let (head, body) = soon(requests.recv()).await.unwrap().into_parts();
        assert_eq!(head.headers["webhook-id"], id);
        let body: Value =
            serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap();
        assert_eq!(
            body,
            json!({"threadId": "t", "runId": "r", "after": after, "events": [event], "ended": after == 2})
        );
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_pending_approval_is_read_whole_and_granted_once() {
    let redis = holding(PENDING).await;
    let approvals = approvals(&redis);
    let open = approvals.stored(&RunAgentInput::new("t", "r", [])).await;
    assert_eq!(open.unwrap(), [governed()]);
    let Claim::Granted(permit) = resume(&approvals, &approving(&governed())).await else {
        panic!()
    };
    permit.record("Sent.").await.unwrap();
    assert_holds(&redis, SETTLED).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn claimed_approvals_are_read_whole() {
    let redis = holding(&[SETTLED, UNRECONCILED].concat()).await;
    let approvals = approvals(&redis);
    let Claim::Settled(receipt) = resume(&approvals, &approving(&governed())).await else {
        panic!()
    };
    assert_eq!(receipt.proposal(), &governed());
    assert_eq!(receipt.result(), Some("Sent."));
    let audit = receipt.audit();
    assert_eq!(audit.id, governed().interrupt().id);
    assert_eq!(audit.verdict, Verdict::Approved);
    assert_eq!(audit.decision_id.as_deref(), Some("d1"));
    assert_eq!(audit.operation_id.as_deref(), Some("o1"));

    let listed = approvals.unreconciled().await.unwrap();
    assert_eq!((listed.len(), listed[0].proposal()), (1, &ungoverned()));
    let by_message = RunAgentInput::new("t", "r", [ToolMessage::new("m", "true", "c1").into()]);
    let claim = resume(&approvals, &by_message).await;
    assert!(matches!(claim, Claim::NeedsReconciliation(_)), "{claim:?}");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_finished_run_is_written_as_pinned() {
    let redis = Redis::start().await;
    let node = node(&redis, by_cookie());
    let answer = node.send("POST", "/agent?v=1", WITH_COOKIE, &body("r"));
    let feed = node.call().await.stream(&[CORS]);
    let answer = answer.await.unwrap();
    let key = record_key(&location(&answer));
    let mut reading = Reading::of(answer).await;
    for batch in finished_batches() {
        reading.relays(&feed, &batch).await;
    }
    drop(feed);
    let has_ended = async || redis.query::<String>(&["HGET", &key, "stage"]) == "ended";
    soon(eventually(has_ended)).await;
    // The release that wrote the pin counted `Authorization` beside the cookie.
    let caller = hash(&["caller", "cookie", "c00kie"]);
    let former = hash(&["caller", "authorization", ALICE[0].1, "cookie", "c00kie"]);
    let request = |caller| hash(&["request", caller, "/agent", "v=1", "t", "r"]);
    let pin = FINISHED
        .replace(&former, &caller)
        .replace(&request(&former), &request(&caller));
    assert_holds(&redis, &with_share(&with_path(&pin), 202)).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_live_run_is_written_as_pinned() {
    let redis = Redis::start().await;
    let (owner, other) = (node(&redis, by_header()), node(&redis, by_header()));
    let answer = owner.send("POST", "/agent", WITH_HEADER, &body(&long_run_id()));
    let feed = owner.call().await.stream(&[]);
    let answer = answer.await.unwrap();
    let location = location(&answer);
    let mut reading = Reading::of(answer).await;
    reading.relays(&feed, &orphaned_batch()).await;
    let mut waiting = Reading::of(other.get(&location, WITH_HEADER).await).await;
    soon(waiting.next()).await;
    assert_holds(&redis, &with_share(&with_path(ORPHANED), 247)).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn approvals_are_written_as_pinned() {
    let redis = Redis::start().await;
    let approvals = approvals(&redis);
    approvals.propose(&governed()).await.unwrap();
    assert_holds(&redis, PENDING).await;

    redis.query::<()>(&["FLUSHALL"]);
    approvals.propose(&ungoverned()).await.unwrap();
    drop(resume(&approvals, &approving(&ungoverned())).await);
    assert_holds(&redis, UNRECONCILED).await;
}

/// During an upgrade, two releases talk to each other.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn processes_are_told_as_pinned() {
    let redis = holding(ORPHANED).await;
    let node = node(&redis, by_header());
    let mut connection = (redis::Client::open(redis.url()).unwrap().get_connection()).unwrap();
    let mut listener = connection.as_pubsub();
    listener
        .set_read_timeout(Some(Duration::from_secs(60)))
        .unwrap();
    listener.psubscribe("*").unwrap();
    let mut hears = |process: &str, verb: &str| {
        let message = listener.get_message().unwrap();
        let channel = format!("agui-wire:process:{}", process.repeat(16));
        assert_eq!(message.get_channel_name(), channel);
        let text = format!("{verb} {}", "d0".repeat(16));
        assert_eq!(message.get_payload::<String>().unwrap(), text);
    };

    let key = record_key(ORPHANED_PATH);
    redis.query::<()>(&["HSET", &key, "lease", "7258118400000"]);
    node.cancel(ORPHANED_PATH, WITH_HEADER).await;
    hears("0a", "cancel");
    assert_eq!(redis.query::<String>(&["HGET", &key, "cancelled"]), "1");
    redis.query::<()>(&["HSET", &key, "lease", "0"]);
    node.get(ORPHANED_PATH, WITH_HEADER).await;
    hears("0b", "wake");
    assert_eq!(redis.query::<String>(&["HGET", &key, "stage"]), "lost");
}

/// Users keep this text in stores of their own too.
#[test]
fn a_proposal_s_json_is_as_pinned() {
    let pinned = PENDING.split('\'').nth(1).unwrap();
    assert_eq!(Proposal::from_json(pinned).unwrap(), governed());
    assert_eq!(governed().to_json(), pinned);
}

fn node(redis: &Arc<Redis>, options: Options) -> Node {
    Node::new(&Stores::Redis(redis.clone()), options)
}

fn by_cookie() -> Options {
    without_heartbeat().with_identity_cookie("session")
}

fn by_header() -> Options {
    without_heartbeat().with_identity_header(HeaderName::from_static("x-user"))
}

fn body(run_id: &str) -> String {
    format!(r#"{{"threadId":"t","runId":"{run_id}","messages":[]}}"#)
}

fn long_run_id() -> String {
    "r".repeat(130)
}

fn finished_batches() -> [Vec<Value>; 3] {
    let [first, text, last] = short_run();
    let unknown = json!({"type": "FROM_THE_FUTURE", "n": 1});
    [vec![first, text], vec![unknown], vec![last]]
}

fn orphaned_batch() -> [Value; 2] {
    let [mut first, text, _] = short_run();
    first["runId"] = long_run_id().into();
    [first, text]
}

fn approvals(redis: &Redis) -> Approvals {
    Approvals::new(Store::redis(&redis.url()).unwrap()).with_namespace("acme")
}

fn governed() -> Proposal {
    let function = FunctionCall::new("transfer", r#"{"to": "Ada", "euros": 250}"#);
    Proposal::from_random_bytes("t", &ToolCall::new("c1", function), [7; 16])
        .with_message("Pay?")
        .with_expiry(SystemTime::UNIX_EPOCH + Duration::from_secs(7_258_118_400))
        .with_approver_scope("pay")
        .with_checkpoint_id("k7")
        .with_policy_version("2026-01")
}

fn ungoverned() -> Proposal {
    let interrupt = Interrupt::new("i", "confirmation").with_tool_call_id("c1");
    Proposal::from_interrupt("t", interrupt)
}

fn approving(proposal: &Proposal) -> RunAgentInput<'static> {
    let yes = Decision::approve(proposal.interrupt());
    let yes = yes.with_decision_id("d1").with_operation_id("o1");
    RunAgentInput::new("t", "r", []).with_resume([yes.into()])
}

async fn resume(approvals: &Approvals, input: &RunAgentInput<'_>) -> Claim {
    let stored = approvals.stored(input).await.unwrap();
    assert_eq!(stored.len(), 1);
    let rulings = judge(&stored, input, &["pay"], SystemTime::now());
    approvals.claim(&rulings[0]).await.unwrap()
}

/// A Redis that was sent the pin's lines as they are, as inline commands.
async fn holding(pin: &str) -> Arc<Redis> {
    let redis = Redis::start().await;
    let mut socket = TcpStream::connect(("127.0.0.1", redis.port)).unwrap();
    let commands = Vec::from_iter(pin.lines().filter(|line| !line.starts_with('#'))).join("\n");
    let session = format!("AUTH {PASSWORD}\n{commands}\nQUIT\n");
    socket.write_all(session.as_bytes()).unwrap();
    let mut replies = String::new();
    socket.read_to_string(&mut replies).unwrap();
    assert!(!replies.lines().any(|it| it.starts_with('-')), "{replies}");
    redis
}

/// The pin of one run, with the hash of its agent's path, which the first releases did not write.
fn with_path(pin: &str) -> String {
    let (before, rest) = pin.split_once("cors \"").unwrap();
    let (lines, after) = rest.split_once('"').unwrap();
    let path = &hash(&["path", "agent"])[..16];
    format!(r#"{before}cors "{lines}@path:{path}\n"{after}"#)
}

/// The pin of one run, and the keys that count it against its user's share. Readers need none of
/// those, and the first releases of this format did not write them.
fn with_share(pin: &str, bytes: u64) -> String {
    let after = |text, length| &pin.split_once(text).unwrap().1[..length];
    let (handle, caller) = (after("agui-wire:run:", 32), after("agui-wire:caller:", 64));
    format!(
        "{pin}HSET agui-wire:callers {handle} {caller}
        ZADD agui-wire:held:runs 1 {caller}
        ZADD agui-wire:held:bytes {bytes} {caller}
        PEXPIREAT agui-wire:callers 7258118400000
        PEXPIREAT agui-wire:held:runs 7258118400000
        PEXPIREAT agui-wire:held:bytes 7258118400000"
    )
}

async fn assert_holds(redis: &Redis, pin: &str) {
    assert_eq!(contents(redis), contents(&*holding(pin).await));
}

/// Every key with its type and value, but for times and random ids.
fn contents(redis: &Redis) -> BTreeMap<String, String> {
    let read = |key: &str| {
        assert!(redis.query::<i64>(&["PTTL", key]) > 0, "{key} must expire");
        let kind: String = redis.query(&["TYPE", key]);
        let mut parts: Vec<String> = match &*kind {
            "string" => redis.query(&["MGET", key]),
            "set" => redis.query(&["SMEMBERS", key]),
            "hash" => (redis
                .query::<Vec<(String, String)>>(&["HGETALL", key])
                .iter())
            .map(|(field, value)| format!("{field}={value}"))
            .collect(),
            "zset" => (redis
                .query::<Vec<(String, f64)>>(&["ZRANGE", key, "0", "-1", "WITHSCORES"])
                .iter())
            .map(|(member, score)| format!("{member}={score:.0}"))
            .collect(),
            _ => vec![format!(
                "{:?}",
                redis.query::<redis::Value>(&["XRANGE", key, "-", "+"])
            )],
        };
        parts.iter_mut().for_each(|part| *part = masked(part));
        parts.sort();
        (masked(key), format!("{kind} {parts:?}"))
    };
    let keys: Vec<String> = redis.query(&["KEYS", "*"]);
    keys.iter().map(|key| read(key)).collect()
}

fn masked(text: &str) -> String {
    let mask = |piece: &str| {
        let word = piece.trim_end_matches([':', '=']);
        let mask = match word.len() {
            13 if word.bytes().all(|it| it.is_ascii_digit()) => "MILLISECONDS",
            32 if word
                .bytes()
                .all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f')) =>
            {
                "RANDOM"
            }
            _ => word,
        };
        piece.replacen(word, mask, 1)
    };
    text.split_inclusive([':', '=']).map(mask).collect()
}
