//! State that an agent sends, up to the bytes that its connection takes.

use std::future::pending;
use std::hint::black_box;

use agui_wire::Value;
use agui_wire::codec::Format;
use agui_wire::event::RunAgentInput;
use agui_wire::server::{Body, Options, Responder, Run, SendError};
use bytes::Bytes;
use http_body_util::BodyExt;
use tokio::runtime::{Builder, Runtime};

use super::shapes::{Series, Table, Typed, series, table};
use super::typed::{Snapshot, from_sse, to_sse};
use crate::row::{Rows, Sides, pass};

pub fn add(rows: &mut Rows<'_>) {
    let against = "`to_value` and `json_patch::diff`";
    let flip: fn(&mut Table) = |table| {
        let middle = table.rows.len() / 2;
        table.rows[middle].done ^= true;
    };
    for (name, len, sends) in [("5 rows", 5, 200), ("1,000 rows", 1_000, 2)] {
        let call = format!("`SharedState::send`, one field of {name}");
        rows.add(call, against, Some(1.5), || {
            patches(table(len, 1), sends, flip)
        });
    }
    let call = "`SharedState::send`, the first and last of 1,000 rows";
    rows.add(call, against, Some(1.5), || {
        patches(table(1_000, 1), 2, |table| {
            table.rows[0].done ^= true;
            table.rows[999].done ^= true;
        })
    });
    rows.add(
        "`SharedState::send`, one of 10,000 `f64`",
        against,
        Some(1.5),
        || {
            patches(series(10_000, |it| it), 2, |it: &mut Series<f64>| {
                it.values[7_000] *= -1.0
            })
        },
    );
    rows.add(
        "`SharedState::send`, one of 10,000 `f32`",
        against,
        Some(1.5),
        || {
            patches(series(10_000, |it| it as f32), 2, |it| {
                it.values[7_000] *= -1.0
            })
        },
    );
}

pub fn snapshots<'a, T: Typed>(state: T, copies: usize) -> Sides<'a> {
    let (mut connection, run) = Connection::open();
    assert!(from_sse::<T>(&connection.sent_by(run.state(&state))) == state);
    let theirs = pass((vec![Snapshot::of(state.clone()); copies], to_sse()));
    let ours = Box::new(move || {
        connection.read_during(async {
            for _ in 0..copies {
                run.state(black_box(&state)).await.unwrap();
            }
        });
    });
    Sides {
        items: copies,
        ours,
        theirs,
    }
}

/// The rival only finds the patch, while we also check and write its event.
fn patches<'a, T: Typed>(mut state: T, sends: usize, change: fn(&mut T)) -> Sides<'a> {
    let (mut connection, run) = Connection::open();
    let input = RunAgentInput::new("t", "r", []).with_state(Value::from_serde(&state).unwrap());
    let mut shared = run.shared_state::<T>(&input).unwrap();
    let mut sent = serde_json::to_value(&state).unwrap();
    let mut diff = move || {
        change(&mut state);
        let new = serde_json::to_value(&state).unwrap();
        let patch = json_patch::diff(&sent, &new);
        sent = new;
        patch
    };

    change(&mut shared);
    let sse = connection.sent_by(shared.send());
    let mut event: serde_json::Value = serde_json::from_slice(&sse[b"data: ".len()..]).unwrap();
    let patch: json_patch::Patch = serde_json::from_value(event["delta"].take()).unwrap();
    let paths =
        |patch: &json_patch::Patch| Vec::from_iter(patch.iter().map(|it| it.path().to_string()));
    assert_eq!(paths(&patch), paths(&diff()));

    let ours = Box::new(move || {
        connection.read_during(async {
            for _ in 0..sends {
                change(&mut shared);
                shared.send().await.unwrap();
            }
        });
    });
    let theirs = Box::new(move || (0..sends).for_each(|_| drop(black_box(diff()))));
    Sides {
        items: sends,
        ours,
        theirs,
    }
}

/// The reader of a response over SSE.
struct Connection {
    body: Body,
    runtime: Runtime,
}

impl Connection {
    /// Also gives the run, which has started.
    fn open() -> (Self, Run) {
        let runtime = Builder::new_current_thread().enable_time().build().unwrap();
        let agent = |_| pending::<Result<(), SendError>>();
        let responder = Responder::new(Format::Sse, &Options::default());
        let response = runtime.block_on(async { responder.run("t", "r", agent) });
        let run = response.extensions().get::<Run>().unwrap().clone();
        let body = response.into_body();
        let mut connection = Self { body, runtime };
        connection.sent_by(run.start());
        (connection, run)
    }

    fn sent_by(&mut self, send: impl Future<Output = Result<(), SendError>>) -> Bytes {
        let both = async { tokio::join!(send, self.body.frame()) };
        let (sent, frame) = self.runtime.block_on(both);
        sent.unwrap();
        frame.unwrap().unwrap().into_data().unwrap()
    }

    fn read_during(&mut self, agent: impl Future<Output = ()>) {
        let reader = async { while black_box(self.body.frame().await).is_some() {} };
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                () = agent => {}
                () = reader => panic!("the run has ended"),
            }
        });
    }
}
