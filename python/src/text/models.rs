//! Writes a pydantic model as pydantic would, but straight from its attributes.
//!
//! `_models.py` makes a plan for each class. Whatever the plan does not cover is left to pydantic:
//! one field or one nested model where that gives the same text, and otherwise the whole model.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString, PyType};

use super::{Fault, Place, Printed, Printer, each_member, strings};

/// Classes can be made at run time, and the cache keeps them alive, so it is emptied at this size.
const MAX_PLANS: usize = 1024;

#[pyclass(frozen)]
pub(super) struct Plan(Layout);

/// The attributes of `_models.Plan`.
#[derive(FromPyObject)]
struct Layout {
    fields: Option<Vec<Field>>,
    extra: Field,
    dump_model: Py<PyAny>,
    dump_value: Py<PyAny>,
}

/// The attributes of `_models.Field`.
#[derive(FromPyObject)]
pub(super) struct Field {
    name: Py<PyString>,
    key: String,
    omits_none: bool,
    models: Vec<Py<PyType>>,
}

/// The plan for a class, if it is a pydantic model.
#[inline]
pub(super) fn plan_of<'py>(class: &Bound<'py, PyType>) -> PyResult<Option<Bound<'py, Plan>>> {
    static PLANS: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    let py = class.py();
    let plans = PLANS.get_or_init(py, || PyDict::new(py).unbind()).bind(py);
    if let Some(plan) = plans.get_item(class)? {
        return Ok(plan.cast_into_exact().ok());
    }
    let layout = (py.import("agui_wire._models")?).call_method1("plan", (class,))?;
    let layout: Option<Layout> = layout.extract()?;
    let plan = layout.map(|it| Bound::new(py, Plan(it))).transpose()?;
    if plans.len() >= MAX_PLANS {
        plans.clear();
    }
    plans.set_item(class, &plan)?;
    Ok(plan)
}

/// Visits the members that the JSON of a model has. `None` if it is no model with a plan for those.
#[inline]
pub(crate) fn each_model_member<'py>(
    model: &Bound<'py, PyAny>,
    mut visit: impl FnMut(&str, &Bound<'py, PyAny>) -> Option<()>,
) -> Option<()> {
    let plan = plan_of(&model.get_type()).ok()??;
    plan.get().0.fields.as_ref()?;
    let visited = (plan.get().0).each_member(model, |key, value, _| {
        visit(key, value).ok_or_else(unplanned)
    });
    visited.ok()
}

#[cold]
fn unplanned() -> Box<Fault> {
    Fault::new("the plan does not cover this model")
}

impl Layout {
    #[inline]
    fn each_member<'py>(
        &self,
        model: &Bound<'py, PyAny>,
        mut visit: impl FnMut(&str, &Bound<'py, PyAny>, &Field) -> Printed,
    ) -> Printed {
        let mut visit = |key: &str, value: &Bound<'py, PyAny>, field: &Field| match field.omits_none
            && value.is_none()
        {
            true => Ok(()),
            false => visit(key, value, field),
        };
        let mut fields = self.fields.as_ref().ok_or_else(unplanned)?.iter();
        let declared = model.getattr(intern!(model.py(), "__dict__"))?;
        each_member(
            declared.cast().map_err(|_| unplanned())?,
            |name, value| match fields.next() {
                Some(it) if name.is(&it.name) || name.eq(&it.name)? => visit(&it.key, value, it),
                _ => Err(unplanned()),
            },
        )?;
        let extra = model.getattr(intern!(model.py(), "__pydantic_extra__"))?;
        extra.cast_exact().map_or(Ok(()), |extra| {
            each_member(extra, |key, value| {
                visit(key.extract()?, value, &self.extra)
            })
        })
    }
}

impl Printer {
    pub(super) fn model(
        &mut self,
        model: &Bound<'_, PyAny>,
        Plan(layout): &Plan,
        place: Place<'_>,
    ) -> Printed {
        let class = model.get_type();
        match place.field {
            None if layout.fields.is_none() => {
                self.splice(&layout.dump_model.bind(model.py()).call1((model,))?)
            }
            None => self.or_dump(&layout.dump_model, model, |printer| {
                printer.attributes(model, layout, place.depth)
            }),
            Some(field) if field.models.iter().any(|declared| class.is(declared)) => {
                self.attributes(model, layout, place.depth)
            }
            Some(field) => self.as_declared(model, field),
        }
    }

    /// pydantic writes an instance of a subclass as the class that the field declares.
    #[cold]
    fn as_declared(&mut self, model: &Bound<'_, PyAny>, field: &Field) -> Printed {
        let classes = field.models.iter().map(|class| class.bind(model.py()));
        let mut bases = classes.filter(|class| model.is_instance(class).unwrap_or(false));
        let (Some(declared), None) = (bases.next(), bases.next()) else {
            return Err(unplanned());
        };
        let plan = plan_of(declared)?.filter(|plan| plan.get().0.fields.is_some());
        let plan = plan.ok_or_else(unplanned)?;
        self.splice(&plan.get().0.dump_model.bind(model.py()).call1((model,))?)
    }

    fn attributes(&mut self, model: &Bound<'_, PyAny>, layout: &Layout, depth: usize) -> Printed {
        self.0.push('{');
        layout.each_member(model, |key, value, field| {
            strings::quote(&mut self.0, key);
            self.0.push(':');
            (self.member(value, field, layout, depth)).map_err(|fault| fault.inside(key))
        })?;
        self.close('}')
    }

    #[inline]
    fn member(
        &mut self,
        value: &Bound<'_, PyAny>,
        field: &Field,
        layout: &Layout,
        depth: usize,
    ) -> Printed {
        let place = Place {
            depth,
            field: Some(field),
        };
        let start = self.0.len();
        match field.models.is_empty() {
            true => self.or_dump(&layout.dump_value, value, |it| it.value(value, place))?,
            false => self.value(value, place)?,
        }
        // pydantic makes a null of NaN, which the SDK then leaves out.
        if field.omits_none && &self.0[start..] == "null" {
            return Err(unplanned());
        }
        self.separate()
    }

    /// Has pydantic write a value that `print` cannot. If that fails too, `print` has found the path.
    #[inline]
    fn or_dump(
        &mut self,
        dump: &Py<PyAny>,
        value: &Bound<'_, PyAny>,
        print: impl FnOnce(&mut Self) -> Printed,
    ) -> Printed {
        let start = self.0.len();
        match print(self) {
            Err(fault) if !fault.is_final => {
                self.0.truncate(start);
                let json = dump.bind(value.py()).call1((value,)).map_err(|cause| {
                    let mut failure = Box::<Fault>::from(cause);
                    failure.path = fault.path;
                    failure
                })?;
                self.splice(&json)
            }
            printed => printed,
        }
    }
}
