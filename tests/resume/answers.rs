//! With threads, only one run answers an interrupt.

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::stores::Stores;
use crate::support::*;
use crate::threads::with_threads;

on_every_store!(
    answers_that_race_call_the_agent_once,
    a_refused_answer_does_not_count,
    a_failed_answer_is_repeated_once_and_only_on_purpose,
    an_interrupt_that_is_raised_again_is_open_again,
    an_answer_whose_run_is_going_is_not_opened_by_another_run,
    several_interrupts_are_answered_together_or_not_at_all,
);

pub fn answering(run_id: &str, interrupts: &[&str]) -> String {
    let entry = |id| json!({"interruptId": id, "status": "resolved", "payload": true});
    let resume: Vec<_> = interrupts.iter().map(entry).collect();
    json!({"threadId": "t", "runId": run_id, "messages": [], "resume": resume}).to_string()
}

fn run(run_id: &str, raised: Option<&str>) -> Vec<Value> {
    let mut events = vec![started(), finished()];
    events.iter_mut().for_each(|it| it["runId"] = run_id.into());
    if let Some(id) = raised {
        events[1]["outcome"] =
            json!({"type": "interrupt", "interrupts": [{"id": id, "reason": "tool_call"}]});
    }
    events
}

impl Node {
    fn answer(
        &self,
        headers: Headers<'_>,
        run_id: &str,
        interrupts: &[&str],
    ) -> JoinHandle<Answer> {
        self.send("POST", "/agent", headers, &answering(run_id, interrupts))
    }

    async fn acts(&self, answer: JoinHandle<Answer>, events: &[Value]) {
        self.call().await.stream(&[]).end(events).await;
        assert_eq!(
            Reading::of(answer.await.unwrap()).await.rest().await,
            events
        );
    }
}

/// The `runId` that a 409 names.
async fn winner(answer: Answer) -> String {
    assert_eq!(answer.status(), 409);
    assert_eq!(answer.headers()["content-type"], "application/problem+json");
    let problem: Value = serde_json::from_str(&text(answer).await).unwrap();
    problem["runId"].as_str().unwrap().into()
}

async fn lost_to(answer: JoinHandle<Answer>) -> String {
    winner(answer.await.unwrap()).await
}

async fn answers_that_race_call_the_agent_once(stores: Stores) {
    let (one, two) = Node::pair(&stores, with_threads());
    // The ids are longer than a record's name for a run.
    let run_id = |index: usize| format!("{}{index}", "r".repeat(200));
    let racing: Vec<_> = (0..20)
        .map(|it| [&one, &two][it % 2].answer(ALICE, &run_id(it), &["i"]))
        .collect();
    let call = tokio::select! { call = one.call() => call, call = two.call() => call };
    let body: Value = serde_json::from_slice(&call.body).unwrap();
    let first = body["runId"].as_str().unwrap();
    call.stream(&[]).end(&run(first, None)).await;

    let answers = join_all(racing).await.into_iter().map(Result::unwrap);
    let (won, lost): (Vec<_>, Vec<_>) = answers.partition(|it| it.status() == 200);
    assert_eq!(join_all(lost.into_iter().map(winner)).await, [first; 19]);
    assert_eq!(location(&two.connect(ALICE).await), location(&won[0]));
    let replay = two.answer(ALICE, first, &["i"]).await.unwrap();
    assert_eq!(location(&replay), location(&won[0]));
    assert!(!one.was_called() && !two.was_called());
    // The same ids of another caller are another thread.
    one.acts(one.answer(BOB, "r", &["i"]), &short_run()).await;
}

async fn a_refused_answer_does_not_count(stores: Stores) {
    let (one, two) = Node::pair(&stores, with_threads());
    let first = one.answer(ALICE, "first", &["i"]);
    let call = one.call().await;
    let second = two.answer(ALICE, "r", &["i"]);
    tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    assert!(!two.was_called());
    call.answer(422, &[], "");
    assert_eq!(first.await.unwrap().status(), 422);
    two.acts(second, &short_run()).await;
    assert_eq!(lost_to(one.answer(ALICE, "first", &["i"])).await, "r");
}

async fn a_failed_answer_is_repeated_once_and_only_on_purpose(stores: Stores) {
    let (one, two) = Node::pair(&stores, with_threads());
    let failing = [started(), json!({"type": "RUN_ERROR", "message": "no"})];
    one.acts(one.answer(ALICE, "failed", &["i"]), &failing)
        .await;
    let retry_of = |run_id| [ALICE[0], ("agui-retry-of", run_id)];
    assert_eq!(lost_to(two.answer(ALICE, "a", &["i"])).await, "failed");
    assert_eq!(
        lost_to(two.answer(&retry_of("other"), "b", &["i"])).await,
        "failed"
    );

    let refused = two.answer(&retry_of("failed"), "refused", &["i"]);
    two.call().await.answer(401, &[], "");
    assert_eq!(refused.await.unwrap().status(), 401);
    assert_eq!(lost_to(two.answer(ALICE, "c", &["i"])).await, "failed");

    two.acts(two.answer(&retry_of("failed"), "r", &["i"]), &short_run())
        .await;
    assert_eq!(
        lost_to(one.answer(&retry_of("failed"), "d", &["i"])).await,
        "r"
    );
    assert_eq!(lost_to(one.answer(&retry_of("r"), "e", &["i"])).await, "r");
}

async fn an_interrupt_that_is_raised_again_is_open_again(stores: Stores) {
    let node = Node::new(&stores, with_threads());
    // An answer needs no credential to be given once.
    node.acts(node.answer(&[], "1", &["i"]), &run("1", Some("i")))
        .await;
    node.acts(node.answer(&[], "2", &["i"]), &run("2", None))
        .await;
    assert_eq!(lost_to(node.answer(&[], "3", &["i"])).await, "2");
    node.acts(node.post(&[], "4"), &run("the agent's own id", Some("i")))
        .await;

    // Replayed history raises nothing, neither while the run goes on nor at its end.
    let answer = node.answer(&[], "5", &["i"]);
    let feed = node.call().await.stream(&[]);
    let mut reading = Reading::of(answer.await.unwrap()).await;
    reading.relays(&feed, &run("1", Some("i"))).await;
    assert_eq!(lost_to(node.answer(&[], "6", &["i"])).await, "5");
    feed.end(&run("the agent's own id", None)).await;
    reading.rest().await;
    assert_eq!(lost_to(node.answer(&[], "7", &["i"])).await, "5");
}

async fn an_answer_whose_run_is_going_is_not_opened_by_another_run(stores: Stores) {
    let (one, two) = Node::pair(&stores, with_threads());
    let answer = one.answer(ALICE, "r", &["i"]);
    let feed = one.call().await.stream(&[]);
    let mut reading = Reading::of(answer.await.unwrap()).await;
    reading.relays(&feed, &[started()]).await;
    two.acts(two.post(ALICE, "meanwhile"), &run("meanwhile", Some("i")))
        .await;
    assert_eq!(lost_to(two.answer(ALICE, "a", &["i"])).await, "r");
    reading.relays(&feed, &[finished()]).await;
    two.acts(two.post(ALICE, "later"), &run("later", Some("i")))
        .await;
    two.acts(two.answer(ALICE, "b", &["i"]), &run("b", None))
        .await;
}

#[tokio::test]
async fn an_answer_that_cannot_be_stored_is_refused() {
    let node = Node::new(&Stores::memory(), with_threads());
    let sound = answering("r", &["i"]);
    for body in [
        sound.replace("true", "NaN"),
        sound.replace("runId", "other"),
    ] {
        let answer = node.send("POST", "/agent", ALICE, &body).await.unwrap();
        assert_eq!(answer.status(), 400);
        assert!(text(answer).await.contains("strict JSON"));
    }
    let no_answer = node.send("POST", "/agent", ALICE, r#"{"threadId":"t","messages":[]}"#);
    node.acts(no_answer, &short_run()).await;
}

async fn several_interrupts_are_answered_together_or_not_at_all(stores: Stores) {
    let node = Node::new(&stores, with_threads());
    node.acts(node.answer(ALICE, "1", &["a", "a"]), &run("1", None))
        .await;
    assert_eq!(lost_to(node.answer(ALICE, "2", &["b", "a"])).await, "1");
    let snake_case = answering("3", &["a"]).replace("interruptId", "interrupt_id");
    assert_eq!(
        lost_to(node.send("POST", "/agent", ALICE, &snake_case)).await,
        "1"
    );

    let ids: Vec<_> = (0..1000)
        .map(|it| it.to_string())
        .chain(["b".into()])
        .collect();
    let ids: Vec<_> = ids.iter().map(String::as_str).collect();
    assert_eq!(node.answer(ALICE, "4", &ids).await.unwrap().status(), 413);
    node.acts(node.answer(ALICE, "5", &ids[1..]), &run("5", None))
        .await;
    assert_eq!(lost_to(node.answer(ALICE, "6", &["b"])).await, "5");
}
