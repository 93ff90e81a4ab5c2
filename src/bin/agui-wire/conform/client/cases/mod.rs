//! The responses that a client is given, and what it must make of each.
//!
//! [`super::notation`] describes how the stream of a case is written.

mod chunks;
mod events;
mod order;
mod processing;
mod thread;
mod transport;
mod violations;

use std::sync::LazyLock;

use agui_wire::codec::Format;

use super::rules::RUN_ERROR;
use super::script::Script;
use crate::conform::suite::Rule;

/// Sound cases that share one run, since to start a client costs far more than its events do. Any
/// of them can be left out, so only the first may start the run itself, and only the last end it.
type Group = Vec<Case>;

type Rewrite = fn(Format, &mut Vec<Vec<u8>>);

/// The plain run comes first, and then the cases that others build on.
static GROUPS: LazyLock<Vec<Group>> = LazyLock::new(|| {
    let areas = [
        transport::plain,
        events::groups,
        chunks::groups,
        transport::groups,
        processing::groups,
        order::groups,
        violations::groups,
        thread::groups,
    ];
    areas.into_iter().flat_map(|groups| groups()).collect()
});

pub struct Case {
    name: &'static str,
    /// What is special about its stream, to follow "the stream has".
    pub about: &'static str,
    pub stream: String,
    /// It is tried in the formats that it has a rule for.
    sse: Option<Rule>,
    frames: Option<Rule>,
    pub needs: Needs,
    /// The specification leaves the verdict open, so a failure only warns.
    pub is_advice: bool,
    /// Other cases use its events, and a client that fails it would fail them alike.
    pub is_basic: bool,
    /// Its stream is sent as it stands, with no run around it.
    pub is_bare: bool,
    /// Changes how the case's own events are written, each of which begins as one write.
    pub rewrite: Option<Rewrite>,
    /// Changes the whole response.
    pub finish: fn(&mut Script),
}

/// What a client must offer, beyond the format.
#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    Nothing,
    Protobuf,
    Gzip,
    /// A last line of output with its messages and state.
    Thread,
}

/// A case in one format.
#[derive(Clone, Copy)]
pub struct Check {
    pub case: &'static Case,
    pub format: Format,
    pub rule: Rule,
}

/// Every check, in groups that can share a run. The first of each format is its plain run.
pub fn all() -> Vec<Vec<Check>> {
    let in_format = |format| {
        GROUPS.iter().map(move |group| {
            let checks = group.iter().filter_map(|case| case.check(format));
            checks.collect::<Vec<_>>()
        })
    };
    let groups = in_format(Format::Sse).chain(in_format(Format::Frames));
    groups.filter(|group| !group.is_empty()).collect()
}

pub fn plain(format: Format) -> Check {
    GROUPS[0][0].check(format).expect("it has both formats")
}

/// The simplest run that fails, which shows how a client tells of that. It is no check of its own.
pub fn simplest_failure(format: Format) -> Check {
    static CASE: LazyLock<Case> = LazyLock::new(|| {
        let stream = "RUN_STARTED\nRUN_ERROR {\"message\":\"No tide table\"}";
        case("simplest-failure", RUN_ERROR, "RUN_ERROR", stream)
            .in_both()
            .bare()
    });
    CASE.check(format).expect("it has both formats")
}

impl Check {
    pub fn id(&self) -> String {
        match self.format {
            Format::Frames => format!("protobuf/{}", self.case.name),
            _ => format!("sse/{}", self.case.name),
        }
    }

    pub fn name(&self) -> &'static str {
        self.case.name
    }

    pub fn is_plain(&self) -> bool {
        std::ptr::eq(self.case, &GROUPS[0][0])
    }
}

/// A case in SSE alone, which is enough for what comes after decoding.
fn case(name: &'static str, rule: Rule, about: &'static str, stream: impl Into<String>) -> Case {
    Case {
        name,
        about,
        stream: stream.into(),
        sse: Some(rule),
        frames: None,
        needs: Needs::Nothing,
        is_advice: false,
        is_basic: false,
        is_bare: false,
        rewrite: None,
        finish: |_| {},
    }
}

/// Gives each case a run of its own.
fn alone(cases: impl IntoIterator<Item = Case>) -> Vec<Group> {
    cases.into_iter().map(|case| vec![case]).collect()
}

impl Case {
    pub fn has_fatal_event(&self) -> bool {
        self.stream
            .lines()
            .any(|it| it.trim_start().starts_with('!'))
    }

    fn check(&'static self, format: Format) -> Option<Check> {
        let rule = match format {
            Format::Frames => self.frames,
            _ => self.sse,
        };
        rule.map(|rule| Check {
            case: self,
            format,
            rule,
        })
    }

    fn in_both(mut self) -> Self {
        self.frames = self.sse;
        self
    }

    fn in_frames_under(mut self, rule: Rule) -> Self {
        self.frames = Some(rule);
        self
    }

    fn only_in_frames(mut self) -> Self {
        self.frames = self.sse.take();
        self
    }

    fn needs(mut self, needs: Needs) -> Self {
        self.needs = needs;
        self
    }

    fn advice(mut self) -> Self {
        self.is_advice = true;
        self
    }

    fn basic(mut self) -> Self {
        self.is_basic = true;
        self
    }

    fn bare(mut self) -> Self {
        self.is_bare = true;
        self
    }

    fn rewrite(mut self, rewrite: Rewrite) -> Self {
        self.rewrite = Some(rewrite);
        self
    }

    fn finish(mut self, finish: fn(&mut Script)) -> Self {
        self.finish = finish;
        self
    }
}
