//! Runs a launch under the race checker, and raises what it finds.

use std::sync::Arc;
use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::Relaxed;

use lapilli_compiler::Scratch;
use lapilli_compiler::abi::watch::Action;
use lapilli_compiler::ir::Space;
use lapilli_runtime::check::{Finding, Mirror, Party};
use lapilli_runtime::{Device, Dispatch, Tag, session};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::arguments::Arguments;
use crate::device::{self, finish};
use crate::errors::{OrRaise, waiting};
use crate::form::Form;
use crate::grid::Grid;
use crate::hook;
use crate::launch::make_ready;
use crate::reports::{self, Origin};

/// How many `check` blocks are open.
static CHECKS: AtomicIsize = AtomicIsize::new(0);

#[pyfunction]
pub fn is_checking() -> bool {
    CHECKS.load(Relaxed) > 0
}

#[pyfunction]
pub fn count_checks(change: isize) {
    CHECKS.fetch_add(change, Relaxed);
}

/// `home` holds the arrays.
pub fn run(
    py: Python,
    form: &Arc<Form>,
    home: &Arc<Device>,
    grid: &Grid,
    arguments: &mut Arguments,
    scratch: &mut Scratch,
    tag: &Tag,
) -> PyResult<()> {
    let cpu = device::device(py, session::cpu_index().or_raise(py)?)?;
    finish(py, home)?;
    let Arguments { launch, buffers, .. } = arguments;
    let arrays: Vec<_> = buffers.iter().map(|(slot, buffer)| (*slot, &buffer.get().memory)).collect();
    let mirror = waiting(py, |interrupt| Mirror::new(&cpu, arrays, launch, interrupt))?;
    let processor = cpu.clone();
    let ready = make_ready(
        py,
        form,
        move |form| form.watched.get_or_init(|| form.kernel.watched(&processor)),
        &cpu,
        grid,
        launch,
        scratch,
    )?;
    let dispatch =
        Dispatch { ready: &ready, launch, tag, owner: reports::this_thread(), is_essential: false, next_chunk: 0 };
    let finding = waiting(py, |interrupt| {
        let finding = cpu.check(&dispatch, scratch, interrupt)?;
        mirror.write_back(form.kernel.typed.written, interrupt).map(|()| finding)
    })?;
    // A race can cause a fault, and a fault leaves memory unset. Whichever is the cause is raised.
    match (finding, finish(py, &cpu)) {
        (Some(finding), faulted) if finding.rival.is_some() || faulted.is_ok() => {
            Err(PyErr::from_value(error(py, &finding, form, grid, tag)?))
        }
        (_, faulted) => faulted,
    }
}

fn error<'py>(py: Python<'py>, finding: &Finding, form: &Form, grid: &Grid, tag: &Tag) -> PyResult<Bound<'py, PyAny>> {
    let origin: &Origin = tag.downcast_ref().ok_or_else(|| PyRuntimeError::new_err("a launch has no origin"))?;
    let party = |party: &Party| {
        let Action::Access(_, touch, _) = party.event.action else { return Ok(py.None().into_bound(py)) };
        let location = form.kernel.typed.sources.locate(party.event.span).map(|location| location.to_string());
        let group = grid.has_groups().then_some(party.group);
        let facts =
            (grid.name_item(party.position), group, location, touch.writes(), touch.is_atomic(), party.event.is_update);
        hook(py, "_check", "Access")?.call1(facts)
    };
    let memory = match finding.space {
        Space::Shared(_) => "shared",
        Space::Private(_) => "private",
        Space::Global(_) | Space::Status => "global",
    };
    let (access, rival) = (party(&finding.access)?, finding.rival.as_ref().map(party).transpose()?);
    hook(py, "_check", "race_error")?.call1((
        &finding.element,
        memory,
        access,
        rival,
        grid.spell(&origin.name),
        &origin.caller,
    ))
}
