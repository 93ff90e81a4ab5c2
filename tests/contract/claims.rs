//! The three invariants, on both stores.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use agui_wire::contract::{Decision, Proposal, Verdict, judge};
use agui_wire::event::{Interrupt, RunAgentInput, ToolMessage};
use agui_wire::resume::{ApprovalError, Approvals, Claim};
use tokio::sync::Barrier;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::stores::Stores;
use crate::verdicts::{ARGUMENTS, call, echo, resuming};

macro_rules! on_both_stores {
    ($($test:ident,)*) => {
        mod in_memory {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 4)]
            async fn $test() {
                super::$test(super::Stores::memory()).await;
            }
        )*}
        mod in_redis {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 4)]
            #[ignore = "needs redis-server"]
            async fn $test() {
                super::$test(super::Stores::redis().await).await;
            }
        )*}
    };
}
on_both_stores! {
    of_racing_resumes_one_counts,
    a_repeat_under_a_new_operation_id_gets_the_first_receipt,
    a_repeat_without_the_scope_neither_reads_the_result_nor_reopens,
    a_crash_needs_reconciliation_and_never_a_second_execution,
    a_repeated_tool_message_finds_its_claim,
    an_edit_ends_the_proposal_and_approves_nothing,
    an_answer_that_settles_nothing_leaves_it_open,
    a_missing_forged_or_expired_record_is_a_refusal,
    limits_refuse_and_retention_makes_room,
}

/// As another process would have them.
fn connect(stores: &Stores) -> Approvals {
    Approvals::new(stores.connect())
}

async fn propose(approvals: &Approvals) -> Proposal {
    let proposal = Proposal::new("t", &call(ARGUMENTS)).with_approver_scope("pay");
    approvals.propose(&proposal).await.unwrap();
    proposal
}

fn yes(proposal: &Proposal) -> Decision {
    Decision::approve(proposal.interrupt())
}

async fn claim(approvals: &Approvals, stored: &Proposal, decision: Decision) -> Claim {
    let stored = std::slice::from_ref(stored);
    let rulings = judge(
        stored,
        &resuming(decision),
        &["pay"],
        SystemTime::UNIX_EPOCH,
    );
    approvals.claim(&rulings[0]).await.unwrap()
}

async fn open(approvals: &Approvals) -> Vec<Proposal> {
    let input = RunAgentInput::new("t", "r", []);
    approvals.stored(&input).await.unwrap()
}

async fn of_racing_resumes_one_counts(stores: Stores) {
    const RIVALS: usize = 16;
    let processes = Vec::from_iter((0..4).map(|_| connect(&stores)));
    for round in 0..100 {
        let proposal = propose(&processes[0]).await;
        let (barrier, mut rivals) = (Arc::new(Barrier::new(RIVALS)), JoinSet::new());
        for rival in 0..RIVALS {
            let (approvals, barrier) = (processes[rival % 4].clone(), barrier.clone());
            let decision = match round % 2 == 1 && rival % 3 == 0 {
                true => Decision::reject(proposal.interrupt()),
                false => yes(&proposal),
            };
            let decision = decision.with_operation_id(rival.to_string());
            rivals.spawn(async move {
                let stored = approvals.stored(&resuming(decision.clone())).await.unwrap();
                barrier.wait().await;
                match claim(&approvals, &stored[0], decision).await {
                    Claim::Granted(permit) => permit.record("sent").await.unwrap(),
                    Claim::Closed => {}
                    Claim::Settled(it) | Claim::NeedsReconciliation(it) => {
                        return (false, it.audit().operation_id.clone().unwrap());
                    }
                    other => panic!("{other:?}"),
                }
                (true, rival.to_string())
            });
        }
        let outcomes = rivals.join_all().await;
        assert_eq!(outcomes.iter().filter(|(won, _)| *won).count(), 1);
        assert!(outcomes.iter().all(|(_, winner)| *winner == outcomes[0].1));
    }
    assert!(processes[1].unreconciled().await.unwrap().is_empty());
}

async fn a_repeat_under_a_new_operation_id_gets_the_first_receipt(stores: Stores) {
    let approvals = connect(&stores);
    let stored = [propose(&approvals).await];
    let proposal = &stored[0];
    let first = resuming(yes(proposal).with_operation_id("first"));
    let ruling = judge(&stored, &first, &["pay"], SystemTime::now()).remove(0);
    assert_eq!(open(&approvals).await, stored, "judging consumes nothing");
    let Ok(Claim::Granted(permit)) = approvals.claim(&ruling).await else {
        panic!()
    };
    permit.record("").await.unwrap();

    approvals.propose(proposal).await.unwrap();
    assert_eq!(open(&approvals).await, []);
    assert_eq!(approvals.stored(&first).await.unwrap(), stored);
    for id in ["first", "second"] {
        let again = claim(
            &connect(&stores),
            proposal,
            yes(proposal).with_operation_id(id),
        )
        .await;
        let Claim::Settled(receipt) = again else {
            panic!("{again:?}")
        };
        assert_eq!(receipt.result_event(), ruling.result_event(""));
    }
}

async fn a_repeat_without_the_scope_neither_reads_the_result_nor_reopens(stores: Stores) {
    let approvals = connect(&stores);
    let (paid, dropped) = (propose(&approvals).await, propose(&approvals).await);
    let resume = async |input: RunAgentInput<'_>, proposal, scopes: &[&str]| {
        let stored = std::slice::from_ref(proposal);
        let rulings = judge(stored, &input, scopes, SystemTime::now());
        approvals.claim(&rulings[0]).await.unwrap()
    };
    let cancel = |proposal: &Proposal| resuming(Decision::cancel(proposal.interrupt()));
    let is_kept_from_outsiders = async || {
        for input in [cancel(&paid), resuming(yes(&paid))] {
            let claim = resume(input, &paid, &[]).await;
            assert!(matches!(claim, Claim::Refused), "{claim:?}");
        }
    };
    let Claim::Granted(permit) = claim(&approvals, &paid, yes(&paid)).await else {
        panic!()
    };
    is_kept_from_outsiders().await;
    permit.record("secret").await.unwrap();
    is_kept_from_outsiders().await;

    let twice =
        RunAgentInput::new("t", "r", []).with_resume([yes(&paid).into(), yes(&paid).into()]);
    let claim = resume(twice, &paid, &["pay"]).await;
    assert!(matches!(claim, Claim::Settled(it) if it.result() == Some("secret")));

    // A cancel needs no scope, and so neither does its repeat.
    assert!(matches!(
        resume(cancel(&dropped), &dropped, &[]).await,
        Claim::Closed
    ));
    assert!(matches!(
        resume(cancel(&dropped), &dropped, &[]).await,
        Claim::Settled(_)
    ));
}

async fn a_crash_needs_reconciliation_and_never_a_second_execution(stores: Stores) {
    let proposal = propose(&connect(&stores)).await;
    let (doomed, asked) = (connect(&stores), proposal.clone());
    let (claimed, has_claimed) = tokio::sync::oneshot::channel();
    let executor = tokio::spawn(async move {
        let claim = claim(&doomed, &asked, yes(&asked)).await;
        claimed.send(matches!(claim, Claim::Granted(_))).unwrap();
        std::future::pending::<()>().await;
    });
    assert!(has_claimed.await.unwrap());
    executor.abort();

    let approvals = connect(&stores);
    let again = claim(&approvals, &proposal, yes(&proposal)).await;
    assert!(matches!(again, Claim::NeedsReconciliation(_)), "{again:?}");
    let listed = approvals.unreconciled().await.unwrap();
    assert_eq!((listed.len(), listed[0].proposal()), (1, &proposal));
    let stranger = approvals.clone().with_namespace("other");
    assert!(stranger.unreconciled().await.unwrap().is_empty());

    for _ in 0..2 {
        approvals.reconcile(&proposal, "it was sent").await.unwrap();
    }
    let contradiction = approvals.reconcile(&proposal, "it was not").await;
    assert!(matches!(contradiction, Err(ApprovalError::NoOpenClaim)));
    assert!(approvals.unreconciled().await.unwrap().is_empty());
    let again = claim(&approvals, &proposal, yes(&proposal)).await;
    assert!(matches!(again, Claim::Settled(it) if it.result() == Some("it was sent")));
}

async fn a_repeated_tool_message_finds_its_claim(stores: Stores) {
    let approvals = connect(&stores);
    let governed = propose(&approvals).await;
    drop(claim(&approvals, &governed, yes(&governed)).await);
    let interrupt = Interrupt::new("i", "confirmation").with_tool_call_id("c1");
    let proposal = Proposal::from_interrupt("t", interrupt);
    approvals.propose(&proposal).await.unwrap();
    let result = ToolMessage::new("m2", "true", "c1");
    let input = RunAgentInput::new("t", "r2", [echo(call(ARGUMENTS)), result.into()]);
    let mut later = input.clone();
    later
        .messages
        .push(agui_wire::event::AssistantMessage::new("m3").into());
    let resume = async |input: &RunAgentInput<'_>| {
        let stored = approvals.stored(input).await.unwrap();
        assert_eq!(stored, std::slice::from_ref(&proposal));
        let rulings = judge(&stored, input, &[], SystemTime::now());
        approvals.claim(&rulings[0]).await.unwrap()
    };

    assert!(matches!(resume(&input).await, Claim::Granted(_)));
    for input in [&input, &later] {
        assert!(matches!(resume(input).await, Claim::NeedsReconciliation(_)));
    }
    approvals.reconcile(&proposal, "sent").await.unwrap();
    assert!(matches!(resume(&input).await, Claim::Settled(_)));
    assert_eq!(approvals.stored(&later).await.unwrap(), []);
}

async fn an_edit_ends_the_proposal_and_approves_nothing(stores: Stores) {
    let approvals = connect(&stores);
    let first = propose(&approvals).await;
    let edit = Decision::edit(first.interrupt(), r#"{"euros":9}"#);
    assert!(matches!(
        claim(&approvals, &first, edit).await,
        Claim::Closed
    ));
    let late = claim(&approvals, &first, yes(&first)).await;
    assert!(matches!(late, Claim::Settled(it) if it.audit().verdict == Verdict::Edited));
    assert!(approvals.reconcile(&first, "sent").await.is_err());

    let second = Proposal::new("t", &call(r#"{"euros":9}"#));
    approvals.propose(&second).await.unwrap();
    assert!(matches!(
        claim(&approvals, &second, yes(&first)).await,
        Claim::StillOpen
    ));
    assert!(matches!(
        claim(&approvals, &second, yes(&second)).await,
        Claim::Granted(_)
    ));
}

async fn an_answer_that_settles_nothing_leaves_it_open(stores: Stores) {
    let approvals = connect(&stores);
    let stored = [propose(&approvals).await, propose(&approvals).await];
    let rulings = judge(&stored, &resuming(yes(&stored[0])), &[], SystemTime::now());
    for ruling in &rulings {
        assert!(matches!(
            approvals.claim(ruling).await,
            Ok(Claim::StillOpen)
        ));
    }
    assert_eq!(open(&approvals).await, stored);
}

async fn a_missing_forged_or_expired_record_is_a_refusal(stores: Stores) {
    let approvals = connect(&stores);
    let real = propose(&approvals).await;
    let unknown = Proposal::new("t", &call(ARGUMENTS));
    let forged = Proposal::from_interrupt("t", Interrupt::new(real.interrupt().id.clone(), "x"));
    assert!(matches!(
        approvals.propose(&forged).await,
        Err(ApprovalError::IdTaken)
    ));
    let late = Proposal::new("t", &call(ARGUMENTS)).with_expiry(SystemTime::now());
    approvals.propose(&late).await.unwrap();
    let brief = propose(&approvals.clone().with_retention(Duration::from_millis(5))).await;
    sleep(Duration::from_millis(20)).await;
    for proposal in [&unknown, &forged, &late, &brief] {
        assert!(matches!(
            claim(&approvals, proposal, yes(proposal)).await,
            Claim::Refused
        ));
    }
    let stranger = approvals.clone().with_namespace("other");
    assert!(matches!(
        claim(&stranger, &real, yes(&real)).await,
        Claim::Refused
    ));
    assert_eq!(open(&stranger).await, []);
    assert_eq!(open(&approvals).await, [real, late]);
}

async fn limits_refuse_and_retention_makes_room(stores: Stores) {
    let approvals = connect(&stores)
        .with_max_interrupts(1)
        .with_max_record_bytes(1000);
    let large = Proposal::new("t", &call(&"x".repeat(1000)));
    assert!(matches!(
        approvals.propose(&large).await,
        Err(ApprovalError::TooLarge { limit: 1000, .. })
    ));
    let no = |id: u32| Decision::cancel(&Interrupt::new(id.to_string(), "x")).into();
    let answering =
        |count| RunAgentInput::new("t", "r", []).with_resume(Vec::from_iter((0..count).map(no)));
    assert_eq!(approvals.stored(&answering(1000)).await.unwrap(), []);
    assert!(matches!(
        approvals.stored(&answering(1001)).await,
        Err(ApprovalError::TooManyAnswers { limit: 1000, .. })
    ));
    propose(&approvals.clone().with_retention(Duration::from_millis(5))).await;
    sleep(Duration::from_millis(20)).await;
    propose(&approvals).await;
    let extra = approvals
        .propose(&Proposal::new("u", &call(ARGUMENTS)))
        .await;
    assert!(matches!(extra, Err(ApprovalError::Full)));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_redis_that_is_down_newer_or_emptied_grants_nothing() {
    let stores = Stores::redis().await;
    let Stores::Redis(redis) = &stores else {
        unreachable!()
    };
    let approvals = connect(&stores);
    let stored = [propose(&approvals).await];
    let ruling = judge(
        &stored,
        &resuming(yes(&stored[0])),
        &["pay"],
        SystemTime::now(),
    )
    .remove(0);

    let keys: Vec<String> = redis.query(&["KEYS", "agui-wire:interrupt:*"]);
    redis.query::<()>(&["HSET", &keys[0], "version", "2"]);
    let error = approvals.claim(&ruling).await.unwrap_err();
    assert!(error.to_string().contains("format version"), "{error}");
    redis.kill();
    assert!(matches!(
        approvals.claim(&ruling).await,
        Err(ApprovalError::Store(_))
    ));
    assert!(redis.launch().await);
    assert!(matches!(approvals.claim(&ruling).await, Ok(Claim::Refused)));
}
