//! Collects the steps of the work-item that is being traced.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use lapilli_compiler::front::Traced;
use lapilli_compiler::ir::Piece;
use lapilli_compiler::limits::TRACED_REPEATS;
use lapilli_runtime::Record;
use parking_lot::Mutex;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::check::is_checking;
use crate::grid::Grid;
use crate::reports;

/// The most steps in one trace, over all its launches.
const KEPT_STEPS: usize = 100_000;

#[derive(Default)]
struct Trace {
    /// As the kernel counts it.
    item: Vec<u64>,
    steps: Vec<(Record, u32)>,
    has_dropped_steps: bool,
}

static TRACE: Mutex<Option<Trace>> = Mutex::new(None);
/// Spares a launch the lock.
static IS_TRACING: AtomicBool = AtomicBool::new(false);

#[pyfunction]
pub fn is_tracing() -> bool {
    IS_TRACING.load(Relaxed)
}

/// The work-item to trace in a launch, if it has that one.
pub fn traced_in(grid: &Grid) -> Option<Traced> {
    let position = is_tracing().then(|| grid.position_of(&TRACE.lock().as_ref()?.item))??;
    Some(Traced { position, shows_elements: !is_checking() })
}

pub fn add_steps(mut steps: Vec<(Record, u32)>, were_more: bool) {
    if let Some(trace) = TRACE.lock().as_mut() {
        let kept = steps.len().min(KEPT_STEPS - trace.steps.len());
        trace.has_dropped_steps |= were_more || kept < steps.len();
        trace.steps.extend(steps.drain(..kept));
    }
}

#[pyfunction]
pub fn start_trace(item: Vec<u64>) -> PyResult<()> {
    if IS_TRACING.swap(true, Relaxed) {
        return Err(PyRuntimeError::new_err("a work-item is being traced already"));
    }
    *TRACE.lock() = Some(Trace { item, ..Trace::default() });
    Ok(())
}

#[pyclass(frozen, get_all, module = "lapilli._native")]
pub struct TraceRow {
    /// The function, the number and the text of the line. At the start of a launch it is None, and `text` spells that.
    place: Option<(String, u32, String)>,
    name: Option<String>,
    /// The value as text, and the numbers in it.
    text: String,
    numbers: Vec<Py<PyAny>>,
    /// Whether it stands for the later repeats of a step, which were left out.
    is_cut: bool,
}

fn row(py: Python, item: &[u64], (step, repeats): &(Record, u32)) -> PyResult<TraceRow> {
    let location = step.launch.program.variant.typed.sources.locate(step.site().span);
    let (mut text, numbers) = reports::filled(py, step)?;
    if location.is_none() {
        let (origin, grid) = reports::origin(&step.launch)?;
        text = grid.describe(&origin.name, grid.position_of(item).unwrap_or_default());
    }
    Ok(TraceRow {
        place: location.map(|location| (location.function.clone(), location.line, location.text())),
        name: if let Some(Piece::Step(name)) = step.site().message.pieces.first() { name.clone() } else { None },
        text,
        numbers: numbers.into_iter().map(Bound::unbind).collect(),
        is_cut: *repeats == TRACED_REPEATS,
    })
}

/// Gives the steps that have been delivered, and whether there were more.
#[pyfunction]
pub fn finish_trace(py: Python) -> PyResult<(Vec<TraceRow>, bool)> {
    let trace = TRACE.lock().take().unwrap_or_default();
    IS_TRACING.store(false, Relaxed);
    Ok((trace.steps.iter().map(|step| row(py, &trace.item, step)).collect::<PyResult<_>>()?, trace.has_dropped_steps))
}
