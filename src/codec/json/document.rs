use super::build::{FromJson, from_open};
use super::{Print, Scan};
use crate::schema::Shape;
use crate::value::text::{Scanner, Scratch, print};
use crate::{Diagnostics, Error, Json, Limit, Limits};

/// A type of the protocol that is a JSON object: an event, a message, a run's input, and so on.
///
/// ```
/// use agui_wire::codec::Document;
/// use agui_wire::event::RunAgentInput;
///
/// let input = RunAgentInput::from_json(r#"{"threadId":"t","runId":"r","messages":[]}"#)?;
/// assert_eq!(input.run_id, "r");
/// # Ok::<(), agui_wire::Error>(())
/// ```
#[expect(private_bounds, reason = "they seal the trait")]
pub trait Document<'a>: Sealed + Print + Scan<'a> + FromJson {
    /// Reads JSON text within the default limits, borrowing the strings that it can.
    ///
    /// This is strict, like serde's `Deserialize`: whatever a stream reader would strip or change
    /// with a warning is an error. To be lenient, use [`Json::parse`] and [`from_open`](Self::from_open).
    fn from_json(text: &'a str) -> Result<Self, Error> {
        let limits = &Limits::DEFAULT;
        if text.len() > limits.max_event_size() {
            return Err(Error::limit(Limit::EventSize, limits));
        }
        let scanned = Scratch::shared(|scratch| {
            let mut scanner = Scanner::new(text, limits, None, scratch);
            Self::scan(&mut scanner).filter(|_| scanner.end().is_some())
        });
        match scanned {
            Some(document) => Ok(document),
            None => Diagnostics::strictly(|diagnostics| {
                Self::from_open(Json::parse(text, limits, diagnostics)?, limits, diagnostics)
            }),
        }
    }

    /// Enforces the schema on open JSON. Unknown material is stripped with a warning, and gives
    /// `None` if the document cannot do without it. A wrong value in a known member is an error.
    fn from_open(
        json: Json,
        limits: &Limits,
        diagnostics: &mut Diagnostics,
    ) -> Result<Option<Self>, Error> {
        from_open(json, Self::shape(), limits, diagnostics)
    }

    /// Appends compact JSON text, which is UTF-8 and has no line break.
    fn write_json(&self, out: &mut Vec<u8>) {
        self.print(out);
    }

    /// Compact JSON text.
    fn to_json(&self) -> String {
        print::to_string(|out| self.print(out))
    }

    /// The JSON form, as a tree.
    fn to_open(&self) -> Json {
        Json::parse(&self.to_json(), &Limits::UNBOUNDED, &mut Diagnostics::new())
            .expect("our own JSON is sound")
    }
}

pub(super) trait Sealed {
    fn shape() -> Shape;
}
