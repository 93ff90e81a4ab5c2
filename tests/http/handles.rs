//! A handle that fails or is dropped with items open does not keep the run from finishing.

use agui_wire::Event;
use agui_wire::pipeline::Ending;
use agui_wire::server::Run;

use crate::support::*;

#[tokio::test]
async fn a_subagent_that_fails_closes_what_it_opened_and_nothing_else() {
    let played = within_run(|run: Run| async move {
        let (own, other) = (run.text().await?, run.subagent("other").await?);
        let failing = run.subagent("failing").await?;
        let half = failing.text().await?;
        half.push("Half").await?;
        let child = failing.subagent("child").await?;
        let (_step, _call) = (child.step("look").await?, child.tool_call("f").await?);
        failing.fail("lost", "No way").await?;
        assert!(half.push("more").await.is_err());
        own.end().await?;
        Ok(other.finish().await?)
    });
    let played = played.await;
    assert_eq!(played.ending, Ending::Success);
    played.thread.next_input("r2").unwrap();
    let ends = "TOOL_CALL_END TOOL_CALL_RESULT STEP_FINISHED TEXT_MESSAGE_END SUBAGENT_ERROR SUBAGENT_ERROR TEXT_MESSAGE_END SUBAGENT_FINISHED";
    assert!(
        inner_tags(&played.events).ends_with(ends),
        "{:?}",
        played.events
    );
}

#[tokio::test]
async fn dropped_handles_end_before_the_run_does() {
    let played = within_run(|run: Run| async move {
        // A retry opens the same step again.
        for _ in 0..2 {
            drop(run.step("try").await?);
        }
        drop(run.reasoning().await?);
        let helper = run.subagent("helper").await?;
        drop(helper.text().await?);
        helper.finish().await?;
        let lost = run.subagent("lost").await?;
        lost.send(&Event::tool_call_start("c", "f")).await?;
        Ok(())
    });
    let played = played.await;
    let expected = "STEP_STARTED STEP_FINISHED STEP_STARTED REASONING_START REASONING_MESSAGE_START \
        SUBAGENT_STARTED TEXT_MESSAGE_START TEXT_MESSAGE_END SUBAGENT_FINISHED SUBAGENT_STARTED TOOL_CALL_START \
        STEP_FINISHED REASONING_MESSAGE_END REASONING_END TOOL_CALL_END TOOL_CALL_RESULT SUBAGENT_ERROR";
    assert_eq!(
        (&*inner_tags(&played.events), played.ending),
        (expected, Ending::Success)
    );
}

#[tokio::test]
async fn a_dropped_handle_can_be_ended_by_hand_and_a_failed_run_ends_none() {
    let by_hand = within_run(|run: Run| async move {
        let id = run.text().await?.id().to_owned();
        run.send(&Event::text_message_content(&*id, "Hi")).await?;
        Ok(run.send(&Event::text_message_end(id)).await?)
    });
    assert_eq!(
        Vec::from_iter(by_hand.await.events.iter().map(Event::tag)),
        HELLO
    );

    let failed = within_run(|run: Run| async move {
        run.tool_call("delete").await?.push(r#"{"path":"/"#).await?;
        Err("the model went away".into())
    });
    assert_eq!(
        inner_tags(&failed.await.events),
        "TOOL_CALL_START TOOL_CALL_ARGS"
    );
}

/// The text of each result, in order.
fn results(events: &[Event<'_>]) -> Vec<String> {
    let results = events.iter().filter(|it| it.tag() == "TOOL_CALL_RESULT");
    let json = results.map(|it| serde_json::from_str::<serde_json::Value>(&it.to_json()).unwrap());
    json.map(|it| it["content"].as_str().unwrap().to_owned())
        .collect()
}

#[tokio::test]
async fn each_call_of_a_failed_subagent_gets_one_result() {
    let played = within_run(|run: Run| async move {
        let failing = run.subagent("failing").await?;
        let child = failing.subagent("child").await?;
        child.tool_call("left by a child").await?.end().await?;
        child.finish().await?;
        failing.tool_call("left").await?.end().await?;
        let late = failing.tool_call("late").await?.end().await?;
        failing.fail("lost", "No way").await?;
        run.tool_result(&late, "mine").await?;
        let dropped = run.subagent("dropped").await?;
        dropped.tool_call("left").await?.end().await?;
        let sound = run.subagent("sound").await?;
        sound.tool_call("for the front end").await?.end().await?;
        Ok(sound.finish().await?)
    });
    let played = played.await;
    let left = "The call was not completed.";
    assert_eq!(results(&played.events), ["mine", left, left, left]);
    let pending = played.thread.pending_tool_calls();
    let names = Vec::from_iter(pending.iter().map(|it| &*it.function.name));
    assert_eq!(names, ["for the front end"]);
    assert_eq!(played.warnings, []);
}

#[tokio::test]
async fn a_dropped_call_that_is_answered_gets_no_second_result() {
    let played = within_run(|run: Run| async move {
        let id = run.tool_call("f").await?.id().to_owned();
        run.tool_result(&id, "mine").await?;
        let id = run.tool_call("f").await?.id().to_owned();
        Ok(run
            .send(&Event::tool_call_result("t", &*id, "by hand"))
            .await?)
    });
    let events = played.await.events;
    assert_eq!(results(&events), ["mine", "by hand"]);
    assert!(inner_tags(&events).starts_with("TOOL_CALL_START TOOL_CALL_END TOOL_CALL_RESULT"));
}

#[tokio::test]
async fn an_interrupt_through_a_subagent_names_the_cure() {
    let played = within_run(|run: Run| async move {
        let asking = run.subagent("asking").await?;
        let question = agui_wire::event::Interrupt::new("i", "confirmation");
        let error = asking.interrupt(question).await.unwrap_err().to_string();
        assert!(error.contains("`Subagent::finish_with`"), "{error}");
        Ok(asking.finish().await?)
    });
    assert_eq!(played.await.ending, Ending::Success);
}
