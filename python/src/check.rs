//! Runs a launch under the race checker, and raises what it finds.

use std::sync::Arc;
use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::Relaxed;

use lapilli_compiler::Scratch;
use lapilli_compiler::abi::launch::Launch;
use lapilli_compiler::abi::watch::{Action, Watch};
use lapilli_compiler::ir::Space;
use lapilli_runtime::check::{Finding, Mirror, Party, Unset};
use lapilli_runtime::{Device, Dispatch, Ready, Tag, session};
use pyo3::prelude::*;

use crate::arguments::Arguments;
use crate::device::{self, finish};
use crate::errors::{OrRaise, exception, waiting};
use crate::grid::Grid;
use crate::launch::make_watched;
use crate::reports::{self, Origin};
use crate::specialisation::Specialisation;

/// How many `check` blocks are open, and how many of those look for NaN.
static CHECKS: AtomicIsize = AtomicIsize::new(0);
static NAN_CHECKS: AtomicIsize = AtomicIsize::new(0);

#[pyfunction]
pub fn is_checking() -> bool {
    CHECKS.load(Relaxed) > 0
}

pub fn is_checking_nan() -> bool {
    NAN_CHECKS.load(Relaxed) > 0
}

#[pyfunction]
pub fn count_checks(change: isize, nan: bool) {
    CHECKS.fetch_add(change, Relaxed);
    NAN_CHECKS.fetch_add(change * isize::from(nan), Relaxed);
}

/// Copies the arrays from their `home` device to the CPU, runs the launch there, and copies the results back.
pub fn run(
    py: Python,
    spec: &Arc<Specialisation>,
    home: &Arc<Device>,
    grid: &Grid,
    arguments: &Arguments,
    scratch: &mut Scratch,
    tag: &Tag,
) -> PyResult<()> {
    finish(py, home)?;
    let (arrays, mut launch) = (Vec::from_iter(arguments.memories()), arguments.launch.clone());
    let remote = arrays.iter().copied().filter(|_| home.has_queue());
    let cpu = device::device(py, session::cpu_index().or_raise(py)?)?;
    let mirror = waiting(py, |interrupt| Mirror::new(&cpu, remote, &mut launch, interrupt))?;
    let ready = make_watched(py, spec, home, grid, &mut launch, scratch, Watch::Races)?;
    let (unset, written) = (Unset::of(&arrays, &arguments.launch, &launch), spec.kernel.typed.written);
    // This stands if the launch is interrupted.
    arguments.mark_written(written);
    let finding = waiting(py, |interrupt| {
        let finding = cpu.check(&on_cpu(&ready, &launch, tag), &unset, scratch, interrupt)?;
        mirror.write_back(written, interrupt).map(|()| finding)
    })?;
    unset.store();
    // A race can cause a fault, and a fault leaves memory unset. Whichever is the cause is raised.
    match (finding, finish(py, &cpu)) {
        (Some(finding), faulted) if finding.rival.is_some() || faulted.is_ok() => {
            Err(error(py, &finding, spec, grid, tag)?)
        }
        (_, faulted) => faulted,
    }
}

/// A launch for a tool to watch.
pub fn on_cpu<'a>(ready: &'a Ready, launch: &'a Launch, tag: &'a Tag) -> Dispatch<'a> {
    let owner = reports::this_thread();
    Dispatch { ready, launch, group: None, trial: None, tag, owner, is_essential: false, next_chunk: 0 }
}

/// One of the accesses in a finding of the race checker.
#[pyclass(frozen, get_all, module = "lapilli._native")]
pub struct Access {
    work_item: String,
    /// Whether the launch is over tiles, where a whole group counts as one work-item.
    is_of_tiles: bool,
    /// This is None in a launch over a `Range`, which has no groups.
    group: Option<u64>,
    location: Option<String>,
    writes: bool,
    is_atomic: bool,
    is_update: bool,
}

fn error(py: Python, finding: &Finding, spec: &Specialisation, grid: &Grid, tag: &Tag) -> PyResult<PyErr> {
    let origin = Origin::of(tag)?;
    let describe = |party: &Party| {
        let Action::Access(_, touch, _) = party.event.action else { return None };
        Some(Access {
            work_item: grid.name_item(party.position),
            is_of_tiles: grid.is_of_tiles(),
            group: grid.has_groups().then_some(party.group),
            location: spec.kernel.typed.sources.locate(party.event.span).map(|location| location.to_string()),
            writes: touch.writes(),
            is_atomic: touch.is_atomic(),
            is_update: party.event.is_update,
        })
    };
    let memory = match finding.space {
        Space::Shared(_) => "shared",
        Space::Private(_) => "private",
        Space::Global(_) | Space::Status => "global",
    };
    let (access, rival) = (describe(&finding.access), finding.rival.as_ref().and_then(describe));
    let facts = (&finding.element, memory, access, rival, grid.spell(&origin.name), &origin.caller);
    Ok(exception(py, |all| &all.race_error, facts))
}
