//! What the standard binding cannot carry, and what becomes of it.

use super::protobuf::{self, Gap};
use super::{Document, Item};
use crate::report::Path;
use crate::schema::descriptors::{self, Kind};
use crate::schema::{Shape, shapes, visit_records};
use crate::value::text::{Scanner, Scratch};
use crate::value::{Number, View, exact_double};
use crate::{Diagnostics, Error, Event, Excerpt, Json, Limits, WarningKind};

/// What a [`Writer`](super::Writer) of [`Format::Frames`](super::Format::Frames) does with what the
/// standard binding cannot carry: an integer that a double does not hold, or an unknown event,
/// member or value. No other format loses these.
///
/// ```
/// use agui_wire::codec::{Format, Loss, Writer};
/// use agui_wire::{Diagnostics, Event, Limits};
///
/// let event = Event::from_json(r#"{"type":"STATE_SNAPSHOT","snapshot":{"id":9007199254740993}}"#)?;
/// let (mut writer, diagnostics) = (Writer::new(Format::Frames, Limits::default()), &mut Diagnostics::new());
/// assert_eq!(writer.write(&event, diagnostics).unwrap_err().path(), "/snapshot/id");
///
/// writer.with_loss(Loss::Allow).write(&event, diagnostics)?;
/// assert_eq!(diagnostics.warnings()[0].path(), "/snapshot/id");
/// # Ok::<(), agui_wire::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Loss {
    /// Fails with [`ErrorKind::Unrepresentable`](crate::ErrorKind::Unrepresentable).
    #[default]
    Refuse,
    /// Strips unknown material with a warning, as a consumer would, and refuses to round.
    StripUnknown,
    /// Strips and rounds with a warning. The bytes are those of the official encoder.
    Allow,
}

impl Loss {
    /// Enforces the schema on an item that is not yet an event.
    pub(super) fn enforce<'a>(
        self,
        item: &Item<'a>,
        limits: &Limits,
        diagnostics: &mut Diagnostics,
    ) -> Result<Option<Event<'a>>, Error> {
        if self == Self::Refuse {
            // A refusal must leave no warning behind that says something was dropped.
            let mut trial = diagnostics.for_this_event();
            let event = item.clone().enforce(limits, &mut trial)?;
            trial.check_lossless()?;
            if trial.warnings().is_empty() {
                return Ok(event);
            }
        }
        item.clone().enforce(limits, diagnostics)
    }

    /// Makes an event fit for the wire that has long integers, or extra members in a patch.
    #[cold]
    pub(super) fn fit(
        self,
        event: &Event<'_>,
        diagnostics: &mut Diagnostics,
    ) -> Result<Event<'static>, Error> {
        let (mut json, position) = (event.to_open(), diagnostics.position());
        let mut fitter = Fitter {
            loss: self,
            diagnostics,
        };
        (fitter.strip_extra_members(&mut json))
            .and_then(|()| fitter.round(&mut json, &Path::Root))
            .map_err(|error| error.in_event(event.tag()).with_position(position))?;
        Diagnostics::strictly(|diagnostics| Event::from_open(json, &Limits::UNBOUNDED, diagnostics))
    }
}

impl Event<'_> {
    /// The path of the first integer beyond ±2^53, which a consumer in JavaScript may round.
    ///
    /// ```
    /// let event = agui_wire::Event::custom("order", u64::MAX);
    /// assert_eq!(event.find_long_integer().as_deref(), Some("/value"));
    /// ```
    pub fn find_long_integer(&self) -> Option<String> {
        fn find(view: View<'_>, path: &Path<'_>) -> Option<String> {
            match view {
                View::Integer(_) => Some(path.to_string()),
                View::Array(elements) => {
                    (elements.enumerate()).find_map(|(index, it)| find(it, &path.index(index)))
                }
                View::Object(mut entries) => entries.find_map(|(key, it)| find(it, &path.key(key))),
                _ => None,
            }
        }
        let json = (protobuf::gap(self) == Gap::Data).then(|| self.to_json())?;
        let mut scratch = Scratch::default();
        let whole = Scanner::new(&json, &Limits::UNBOUNDED, None, &mut scratch).value()?;
        find(whole.view(), &Path::Root)
    }
}

/// Makes a double of each long integer, and refuses one that this would change.
pub(crate) fn with_doubles(mut json: Json) -> Result<Json, Error> {
    let mut fitter = Fitter {
        loss: Loss::Refuse,
        diagnostics: &mut Diagnostics::new(),
    };
    fitter.round(&mut json, &Path::Root).map(|()| json)
}

struct Fitter<'d> {
    loss: Loss,
    diagnostics: &'d mut Diagnostics,
}

impl Fitter<'_> {
    fn lose(&mut self, kind: WarningKind, path: &Path<'_>) -> Result<(), Error> {
        match (self.loss, &kind) {
            (Loss::Allow, _) | (Loss::StripUnknown, WarningKind::NotCarried { .. }) => {
                self.diagnostics.warn(kind, path);
                Ok(())
            }
            _ => Err(Error::unrepresentable(kind, None).with_path(path)),
        }
    }

    /// All patch operations share one message, so a member that another operation has is carried.
    fn strip_extra_members(&mut self, event: &mut Json) -> Result<(), Error> {
        let has_field = |name: &str, value: &Json| {
            let mut fields = descriptors::JSON_PATCH_OPERATION.fields.iter();
            fields.any(|field| {
                field.name == name
                    && (matches!(field.kind, Kind::Value) || value.as_str().is_some())
            })
        };
        let (shape, mut result) = (Shape::Union(&shapes::EVENT), Ok(()));
        visit_records(event, shape, &Path::Root, &mut |record, object, path| {
            object.retain(|name, value| {
                let is_carried = record.member(name).is_some() || has_field(name, value);
                if !is_carried && !value.is_null() && result.is_ok() {
                    let member = Excerpt::new(name);
                    result = self.lose(WarningKind::NotCarried { member }, &path.key(name));
                }
                is_carried
            });
        });
        result
    }

    fn round(&mut self, json: &mut Json, path: &Path<'_>) -> Result<(), Error> {
        match json {
            Json::Array(array) => (array.iter_mut().enumerate())
                .try_for_each(|(index, element)| self.round(element, &path.index(index))),
            Json::Object(object) => {
                (object.iter_mut()).try_for_each(|(key, value)| self.round(value, &path.key(key)))
            }
            Json::Number(number) => {
                let Some(digits) = number.digits() else {
                    return Ok(());
                };
                let nearest = Number::from_f64(number.as_f64()).ok_or_else(|| {
                    Error::invalid_text("a number that fits a double", digits).with_path(path)
                })?;
                if exact_double(digits).is_none() {
                    self.lose(WarningKind::RoundedInteger, path)?;
                }
                *number = nearest;
                Ok(())
            }
            _ => Ok(()),
        }
    }
}
