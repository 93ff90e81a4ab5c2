//! `--identity-cookie`, with a cookie that the agent renews.

use crate::support::*;

async fn the_cookie_that_a_run_sets_owns_it_too(flags: &[&str]) {
    let pair = Pair::start(&[&["--resumable", "--identity-cookie=id"], flags].concat()).await;
    for (before, set, after, status) in [
        (
            "id=a.1",
            "id=a.2; path=/; Max-Age=1209600; httponly",
            "id=a.2",
            200,
        ),
        (
            "theme=dark",
            "id=b; Expires=Wed, 21-Oct-2099 07:28:00 GMT",
            "id=b",
            200,
        ),
        ("id=c.1", "other=c.2", "id=c.2", 404),
        (
            "id=d",
            "id=null; expires=Thu, 01 Jan 1970 00:00:00 GMT",
            "id=null",
            404,
        ),
        (
            "id=f",
            "id=x; expires=Thu, 01 Jan 1970 00:00:00 UTC",
            "id=x",
            404,
        ),
        ("id=g", "id=\"\"; Path=/", "id=\"\"", 404),
        ("id=e", "id=gone; Max-Age=0", "id=gone", 404),
    ] {
        let (before, after) = ([("cookie", before)], [("cookie", after)]);
        let head = [("content-type", SSE), ("set-cookie", set)];
        let run = location(&pair.exchange(&before, (200, &head), sse(&RUN)).await);
        assert_eq!(pair.gateway.rejoin(&run, 0, &before).await.status(), 200);
        assert_eq!(
            pair.gateway.rejoin(&run, 0, &after).await.status(),
            status,
            "{set}"
        );
        assert_eq!(
            pair.gateway
                .rejoin(&run, 0, &[("cookie", "id=x")])
                .await
                .status(),
            404
        );
        if status == 200 {
            assert_eq!(location(&pair.gateway.post(&after, INPUT).await), run);
            assert_eq!(pair.gateway.cancel(&run, &after).await, 202);
        }
    }
}

#[tokio::test]
async fn a_new_cookie_owns_a_run_in_memory() {
    the_cookie_that_a_run_sets_owns_it_too(&[]).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_new_cookie_owns_a_run_in_redis() {
    let redis = crate::stores::Redis::start().await;
    the_cookie_that_a_run_sets_owns_it_too(&["--store", &redis.url()]).await;
    for key in redis.query::<Vec<String>>(&["KEYS", "*"]) {
        assert!(redis.query::<i64>(&["PTTL", &key]) > 0, "{key} must expire");
    }
}
