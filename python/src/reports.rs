//! Formats what kernels printed and raised, as Python would have.

use lapilli_compiler::dtype::Kind;
use lapilli_compiler::ir::{Conversion, Exception, Piece};
use lapilli_runtime::{Launched, Record, Reports};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::grid::Grid;
use crate::hook;
use crate::types::to_python;

/// The code object and line that made a launch.
pub type Caller = (Py<PyAny>, i32);

/// What a launch's reports need to know of where it came from.
pub struct Origin {
    pub name: String,
    pub is_sycl: bool,
    pub caller: Caller,
    /// The Python objects of the compilation, by handle.
    pub objects: Py<PyAny>,
}

pub fn origin(launch: &Launched) -> PyResult<(&Origin, Grid)> {
    let origin: &Origin = launch.tag.downcast_ref().ok_or_else(|| PyRuntimeError::new_err("a launch has no origin"))?;
    let geometry = lapilli_runtime::Geometry {
        grid: launch.program.variant.typed.grid,
        global: launch.global,
        local: Some(launch.local),
    };
    Ok((origin, Grid { geometry, is_sycl: origin.is_sycl }))
}

fn text(py: Python, record: &Record) -> PyResult<String> {
    let (mut text, mut values) = (String::new(), record.values.iter().copied());
    for piece in &record.site().message.pieces {
        match piece {
            Piece::Text(part) => text.push_str(part),
            Piece::Number { ty, conversion, spec } => {
                let re = values.next().unwrap_or(0);
                let number =
                    to_python(py, *ty, [re, if ty.kind() == Kind::Complex { values.next().unwrap_or(0) } else { 0 }])?;
                let converted = match conversion {
                    Conversion::Str => number.str()?.into_any(),
                    Conversion::Repr => number.repr()?.into_any(),
                    Conversion::Format => number,
                };
                text.push_str(converted.call_method1("__format__", (spec,))?.extract()?);
            }
        }
    }
    Ok(text)
}

fn fault<'py>(py: Python<'py>, record: &Record) -> PyResult<Bound<'py, PyAny>> {
    let (origin, grid) = origin(&record.launch)?;
    let class = match record.site().message.exception {
        Some(Exception::Host(handle)) => origin.objects.bind(py).get_item(handle.0)?,
        Some(Exception::Named("BarrierError")) => hook(py, "_errors", "BarrierError")?,
        Some(Exception::Named(name)) => py.import("builtins")?.getattr(name)?,
        None => return Err(PyRuntimeError::new_err("a print was reported as a fault")),
    };
    let location =
        record.launch.program.variant.typed.sources.locate(record.site().span).map(|location| location.to_string());
    hook(py, "_errors", "fault")?.call1((
        class,
        text(py, record)?,
        location,
        grid.describe(&origin.name, record.position),
        &origin.caller,
    ))
}

pub fn deliver(py: Python, reports: Reports) -> PyResult<()> {
    if reports.is_empty() {
        return Ok(());
    }
    let printed = reports.prints.iter().map(|print| text(py, print)).collect::<PyResult<String>>()?;
    let mut faults = reports.faults.iter().map(|record| fault(py, record)).collect::<PyResult<Vec<_>>>()?;
    if let Some(launch) = &reports.cut_short {
        let (origin, grid) = origin(launch)?;
        faults.push(hook(py, "_errors", "loops_cut_short")?.call1((
            &launch.program.variant.typed.target.name,
            grid.spell(&origin.name),
            &origin.caller,
        ))?);
    }
    let error =
        hook(py, "_errors", "deliver")?.call1((printed, reports.dropped_prints, faults, reports.unrecorded_faults))?;
    if error.is_none() { Ok(()) } else { Err(PyErr::from_value(error)) }
}
