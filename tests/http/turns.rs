use agui_wire::client::Events;
use agui_wire::event::Message;
use agui_wire::pipeline::Ending;
use agui_wire::server::{Options, Run};

use crate::log::Log;
use crate::support::*;

#[tokio::test]
async fn interleaved_deltas_make_one_message_with_its_calls() {
    let played = within_run(|run: Run| async move {
        let mut turn = run.turn();
        turn.reasoning("Hm").await?;
        turn.reasoning("m.").await?;
        turn.tool_call(7, Some("a"), None, "{\"n\"").await?;
        turn.tool_call(0, Some("b"), Some("now"), "").await?;
        turn.text("One ").await?;
        turn.tool_call(7, Some(""), Some("add"), ":1").await?;
        // Some providers number every call 0, and some repeat the name.
        turn.tool_call(0, Some("c"), Some("add"), "{").await?;
        turn.tool_call(0, Some("c"), Some("add"), "}").await?;
        turn.tool_call(7, None, None, "}").await?;
        turn.text("moment.").await?;
        let calls = turn.finish().await?;
        let calls = calls
            .iter()
            .map(|it| format!("{} {}{}", it.id, it.function.name, it.function.arguments));
        assert_eq!(
            Vec::from_iter(calls),
            [r#"a add{"n":1}"#, "b now{}", "c add{}"]
        );

        let mut next = run.turn();
        next.tool_call(0, Some("a"), Some("again"), "{}").await?;
        assert_ne!(next.finish().await?[0].id, "a");
        assert_eq!(run.turn().finish().await?, []);
        Ok(())
    });
    let played = played.await;
    assert_eq!(
        (&played.ending, played.warnings.len()),
        (&Ending::Success, 0)
    );
    let messages = Vec::from_iter(played.thread.messages());
    let [
        _,
        Message::Reasoning(reasoning),
        Message::Assistant(turn),
        _,
    ] = messages[..]
    else {
        panic!("{messages:?}")
    };
    assert_eq!(
        (&*reasoning.content, turn.content.as_deref()),
        ("Hmm.", Some("One moment."))
    );
    assert_eq!(turn.tool_calls.as_ref().unwrap().len(), 3);
    assert_eq!(
        played.thread.tool_call("a").unwrap().function.arguments,
        r#"{"n":1}"#
    );
}

#[tokio::test]
async fn a_call_with_no_name_is_an_error_that_leaves_the_run_sound() {
    let played = within_run(|run: Run| async move {
        let mut turn = run.turn();
        turn.text("Hi").await?;
        turn.tool_call(0, None, None, "{}").await?;
        let error = turn.finish().await.unwrap_err().to_string();
        assert!(error.contains("Turn::tool_call"), "{error}");
        Ok(run.turn().text("Dropped").await?)
    });
    assert_eq!(played.await.ending, Ending::Success);
}

#[test]
fn a_token_costs_no_allocation() {
    let allocations = |tokens: usize| {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        let agent = move |_, run: Run| async move {
            run.start().await?;
            let mut turn = run.turn();
            for kind in 0..3 {
                for _ in 0..tokens {
                    match kind {
                        0 => turn.reasoning("a").await?,
                        1 => turn.text("b").await?,
                        _ => turn.tool_call(0, Some("c"), Some("f"), "1").await?,
                    }
                    tokio::time::sleep(std::time::Duration::from_millis(1)).await;
                }
            }
            turn.finish().await?;
            Ok(run.finish().await?)
        };
        let exchange = async {
            let response = respond(Options::default(), &[("accept", PROTOBUF)], agent).await;
            let mut events = Events::from_response(response).await.unwrap();
            while events.next().await.transpose().unwrap().is_some() {}
        };
        allocation_counter::measure(|| runtime.block_on(exchange)).count_total
    };
    Log::shared();
    allocations(1);
    // The kept arguments double from 32 bytes to 2,048.
    assert_eq!(allocations(2000), allocations(20) + 6);
}

#[tokio::test]
async fn calls_stay_apart_at_one_index_and_across_runs() {
    let service = agui_wire::server::AgentService::new(|_, run: Run| async move {
        run.start().await?;
        let mut turn = run.turn();
        turn.tool_call(0, Some("call_0"), Some("read"), "{").await?;
        turn.tool_call(0, None, Some("write"), "{}").await?;
        turn.tool_call(0, Some("call_0"), None, "}").await?;
        for call in turn.finish().await? {
            assert_eq!(call.function.arguments, "{}");
            run.tool_result(&call.id, "done").await?;
        }
        run.finish().await
    });
    let first = agui_wire::testing::play(service.clone(), "/", &agui_wire::client::input("Hi"))
        .await
        .unwrap();
    let second = agui_wire::testing::play(service, "/", &first.thread.next_input("r2").unwrap())
        .await
        .unwrap();
    assert_eq!(second.thread.messages().len(), 1 + 2 * 3);
    assert_eq!(
        second
            .thread
            .tool_call("call_0")
            .unwrap()
            .function
            .arguments,
        "{}"
    );
}
