//! Formats what kernels printed and raised, as Python would have.

use lapilli_compiler::ir::dtype::Kind;
use lapilli_compiler::ir::{Conversion, Exception, Piece};
use lapilli_runtime::{Device, Failures, Launched, Owner, Prints, Record, Reports, Tag};
use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError};
use pyo3::prelude::*;

use crate::callbacks::callbacks;
use crate::errors::OrRaise;
use crate::grid::Grid;
use crate::specialisation::Typing;
use crate::types::to_python;

/// The code object and line that made a launch.
pub type Caller = (Py<PyAny>, i32);

/// Where a launch came from. The runtime keeps it as the launch's tag, so that a later fault can name the launch.
pub struct Origin {
    pub name: String,
    pub is_sycl: bool,
    pub caller: Caller,
    pub typing: Typing,
    /// The exception classes that the kernel may raise, by handle.
    pub objects: Py<PyAny>,
}

impl Origin {
    pub fn of(tag: &Tag) -> PyResult<&Origin> {
        tag.downcast_ref().ok_or_else(|| PyRuntimeError::new_err("a launch has no origin"))
    }
}

pub fn origin(launch: &Launched) -> PyResult<(&Origin, Grid)> {
    let origin = Origin::of(&launch.tag)?;
    let typed = &launch.program.variant.typed;
    let geometry = lapilli_runtime::Geometry {
        grid: typed.tile_items.map_or(typed.grid, |_| lapilli_compiler::abi::grid::Grid::Tiles(typed.grid.ndim())),
        global: launch.global,
        local: Some(launch.local),
    };
    Ok((origin, Grid { geometry, is_sycl: origin.is_sycl }))
}

/// A record's message as text, and the numbers in it.
pub fn filled<'py>(py: Python<'py>, record: &Record) -> PyResult<(String, Vec<Bound<'py, PyAny>>)> {
    let (mut text, mut numbers, mut values) = (String::new(), Vec::new(), record.values.iter().copied());
    for piece in &record.site().message.pieces {
        match piece {
            Piece::Text(part) => text.push_str(part),
            Piece::Step(_) | Piece::Start => {}
            Piece::Number { ty, conversion, spec } => {
                let re = values.next().unwrap_or(0);
                let number =
                    to_python(py, *ty, [re, if ty.kind() == Kind::Complex { values.next().unwrap_or(0) } else { 0 }])?;
                let converted = match conversion {
                    Conversion::Str => number.str()?.into_any(),
                    Conversion::Repr => number.repr()?.into_any(),
                    Conversion::Format => number.clone(),
                };
                text.push_str(converted.call_method1("__format__", (spec,))?.extract()?);
                numbers.push(number);
            }
        }
    }
    Ok((text, numbers))
}

fn fault<'py>(py: Python<'py>, record: &Record) -> PyResult<Bound<'py, PyAny>> {
    let (origin, grid) = origin(&record.launch)?;
    let class = match record.site().message.exception {
        Some(Exception::Host(handle)) => origin.objects.bind(py).get_item(handle.0)?,
        Some(Exception::Named("BarrierError")) => callbacks()?.barrier_error.bind(py).clone(),
        Some(Exception::Named(name)) => py.import("builtins")?.getattr(name)?,
        None => return Err(PyRuntimeError::new_err("a print was reported as a fault")),
    };
    let location =
        record.launch.program.variant.typed.sources.locate(record.site().span).map(|location| location.to_string());
    callbacks()?.fault.bind(py).call1((
        class,
        filled(py, record)?.0,
        location,
        grid.describe(&origin.name, record.position),
        &origin.caller,
    ))
}

/// The calling thread, by the number that `threading.get_ident` gives.
pub fn this_thread() -> Owner {
    // SAFETY: `pthread_self` has no preconditions.
    Owner(unsafe { libc::pthread_self() } as u64)
}

/// Forgets that an interrupt stopped this thread's launches, and says whether one did.
pub fn take_interrupt(reports: &mut Reports) -> bool {
    let (own, before) = (this_thread(), reports.interrupted.len());
    reports.interrupted.retain(|&owner| owner != own);
    reports.interrupted.len() < before
}

/// Shows what has been printed, and raises `KeyboardInterrupt` if another thread has stopped this one's launches.
pub fn show_prints(py: Python, device: &Device) -> PyResult<()> {
    let (prints, was_interrupted) =
        device.with_reports(|reports| (std::mem::take(&mut reports.prints), take_interrupt(reports))).or_raise(py)?;
    let Prints { records, dropped, steps, has_dropped_steps } = prints;
    if !steps.is_empty() {
        crate::trace::add_steps(steps, has_dropped_steps);
    }
    if !records.is_empty() || dropped > 0 {
        let printed = records.iter().map(|print| Ok(filled(py, print)?.0)).collect::<PyResult<String>>()?;
        callbacks()?.show_prints.bind(py).call1((printed, dropped))?;
    }
    if was_interrupted {
        Err(PyKeyboardInterrupt::new_err("this thread's launches were stopped by an interrupt"))
    } else {
        Ok(())
    }
}

/// As [`show_prints`]. Also raises the faults of this thread's launches, and of those that no other thread will wait for.
pub fn deliver(py: Python, device: &Device) -> PyResult<()> {
    show_prints(py, device)?;
    let owners = |reports: &mut Reports| {
        reports.failures.iter().map(|entry| entry.0).chain(reports.interrupted.iter().copied()).collect::<Vec<_>>()
    };
    let mut claimed = Vec::new();
    for owner in device.with_reports(owners).or_raise(py)? {
        if owner == this_thread() || callbacks()?.has_no_next_wait.bind(py).call1((owner.0,))?.is_truthy()? {
            claimed.push(owner);
        }
    }
    if claimed.is_empty() {
        return Ok(());
    }
    let take = |reports: &mut Reports| {
        reports.interrupted.retain(|owner| !claimed.contains(owner));
        reports.failures.extract_if(.., |entry| claimed.contains(&entry.0)).collect::<Vec<_>>()
    };
    let (mut errors, mut further) = (Vec::new(), 0);
    for (_, failures) in device.with_reports(take).or_raise(py)? {
        errors.extend(exceptions(py, &failures)?);
        further += failures.further_faults;
    }
    if errors.is_empty() {
        Ok(())
    } else {
        Err(PyErr::from_value(callbacks()?.first_fault.bind(py).call1((errors, further))?))
    }
}

fn exceptions<'py>(py: Python<'py>, failures: &Failures) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let mut errors = failures.faults.iter().map(|record| fault(py, record)).collect::<PyResult<Vec<_>>>()?;
    if let Some(launch) = &failures.cut_short {
        let (origin, grid) = origin(launch)?;
        let device = &launch.program.variant.typed.target.name;
        errors.push(callbacks()?.loops_cut_short.bind(py).call1((device, grid.spell(&origin.name), &origin.caller))?);
    }
    Ok(errors)
}
