//! The ids of SSE events at a run's location, by which an `EventSource` resumes.

use agui_wire::resume::Options;

use crate::outages::{LEASE, orphan, with_redis};
use crate::stores::Stores;
use crate::support::*;

on_both_stores!(the_last_event_id_resumes_a_run_and_stops_at_its_end);

async fn after_id(node: &Node, uri: &str, id: &str) -> Answer {
    node.get(uri, &[ALICE[0], ("last-event-id", id)]).await
}

async fn ids(answer: Answer) -> Vec<String> {
    let text = text(answer).await;
    let id = |event: &str| {
        event
            .strip_prefix("id: ")
            .unwrap()
            .split_once("\ndata: {")
            .unwrap()
            .0
            .into()
    };
    text.split_terminator("\n\n").map(id).collect()
}

async fn the_last_event_id_resumes_a_run_and_stops_at_its_end(stores: Stores) {
    let (owner, other) = Node::pair(&stores, without_heartbeat());
    let (feed, mut reading, run) = owner.start(ALICE, "r").await;
    reading.relays(&feed, &short_run()[..2]).await;
    let caught_up = after_id(&other, &run, "2").await;
    feed.end(&short_run()[2..]).await;
    assert_eq!(ids(caught_up).await, ["3"]);

    assert_eq!(ids(other.get(&run, ALICE).await).await, ["1", "2", "3"]);
    let with_query = format!("{run}?after=2");
    assert_eq!(
        ids(after_id(&other, &with_query, "1").await).await,
        ["2", "3"]
    );
    assert_eq!(ids(after_id(&other, &with_query, "").await).await, ["3"]);
    for (id, status) in [("3", 204), ("4", 400), ("x", 400), ("-1", 400)] {
        assert_eq!(after_id(&other, &run, id).await.status(), status);
    }
    assert_eq!(
        other.get(&format!("{run}?after=3"), ALICE).await.status(),
        200
    );
    assert_eq!(
        other
            .get(&run, &[BOB[0], ("last-event-id", "3")])
            .await
            .status(),
        404
    );
    assert!(
        text(other.post(ALICE, "r").await.unwrap())
            .await
            .starts_with("data: ")
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_error_of_a_lost_run_is_its_last_event() {
    let (redis, _, other) = with_redis(Options::default().with_lease(LEASE)).await;
    let run = orphan(&redis, "r", vec![started()]).await;
    assert_eq!(soon(ids(other.get(&run, ALICE).await)).await, ["1", "2"]);
    assert_eq!(ids(after_id(&other, &run, "1").await).await, ["2"]);
    assert_eq!(after_id(&other, &run, "2").await.status(), 204);
}
