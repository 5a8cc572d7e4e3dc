//! Times launches and copies, and counts the costs of each kind of launch in a sampled run on the CPU.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use lapilli_compiler::abi::grid::Tiling;
use lapilli_compiler::abi::launch::Launch;
use lapilli_compiler::abi::watch::{Action, Event, Watch, Work};
use lapilli_compiler::ir::Space;
use lapilli_compiler::{Scratch, Variant};
use lapilli_runtime::check::Mirror;
use lapilli_runtime::costs::{Costs, Tally, USUAL_LANES};
use lapilli_runtime::{Activity, Device, Tag, session};
use parking_lot::Mutex;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

use crate::arguments::Arguments;
use crate::check::on_cpu;
use crate::compiled::{Code, Compiled};
use crate::device::{catch_up, device};
use crate::errors::{OrRaise, waiting};
use crate::grid::Grid;
use crate::launch::make_watched;
use crate::reports::{self, Origin};
use crate::specialisation::{Specialisation, Typing};

/// The most kinds of launch that one profile samples.
const SAMPLES: usize = 32;
/// Unless lines were asked for, a launch is not sampled if its arrays take more bytes than this, since they are copied.
const COPIED_BYTES: u64 = 4 << 30;

#[derive(Default)]
struct Profile {
    wants_lines: bool,
    rows: Vec<ProfileRow>,
    samples: Vec<Sample>,
}

static PROFILE: Mutex<Option<Profile>> = Mutex::new(None);
/// Spares a launch the lock.
static IS_PROFILING: AtomicBool = AtomicBool::new(false);

pub fn is_profiling() -> bool {
    IS_PROFILING.load(Relaxed)
}

/// One launch or copy that was profiled.
#[pyclass(frozen, get_all, module = "lapilli._native")]
pub struct ProfileRow {
    /// The launch as the user would write it, or the kind of copy.
    what: String,
    /// None for a copy.
    typing: Option<Typing>,
    bytes: u64,
    seconds: f64,
}

/// What one line or one access did in a sampled run. The fields of [`Tally`] and [`Work`] say what each counts.
#[pyclass(frozen, get_all, module = "lapilli._native")]
#[derive(Clone, Default)]
pub struct Count {
    line: (u32, u32),
    /// "work", "barrier", "read", "write" or "atomic".
    kind: &'static str,
    array: String,
    /// The bytes that an array in global memory holds. None for shared memory.
    array_bytes: Option<u64>,
    /// The bytes of each access.
    size: u32,
    requests: u64,
    lanes: u64,
    passes: u64,
    least_passes: u64,
    instructions: u32,
    flops: u32,
    doubles: u32,
    checks: u32,
}

#[pyclass(frozen, get_all, module = "lapilli._native")]
#[derive(Default)]
pub struct Sample {
    what: String,
    typing: Typing,
    /// The index of the device that ran the launch itself.
    device: usize,
    /// Why there are no counts, if there are none.
    problem: Option<String>,
    compiled: Option<Compiled>,
    counts: Vec<Count>,
    lanes: u32,
    groups: (u64, u64),
    was_cut_short: bool,
}

fn start_clocks(py: Python) -> PyResult<()> {
    session::open_devices().iter().try_for_each(|device| device.start_profile()).or_raise(py)
}

fn stop_clocks(py: Python) -> PyResult<Vec<ProfileRow>> {
    let mut rows = Vec::new();
    for device in session::open_devices() {
        for (activity, time) in waiting(py, |interrupt| device.finish_profile(interrupt))? {
            let (what, typing, bytes) = match activity {
                Activity::Transfer(kind, bytes) => (kind.to_owned(), None, bytes),
                Activity::Launch(launch) => {
                    let (origin, grid) = reports::origin(&launch)?;
                    (grid.spell(&origin.name), Some(origin.typing), 0)
                }
            };
            rows.push(ProfileRow { what, typing, bytes, seconds: time.as_secs_f64() });
        }
    }
    Ok(rows)
}

#[pyfunction]
pub fn start_profile(py: Python, wants_lines: bool, samples: bool) -> PyResult<()> {
    start_clocks(py)?;
    PROFILE.lock().get_or_insert_default().wants_lines |= wants_lines;
    IS_PROFILING.store(samples, Relaxed);
    Ok(())
}

#[pyfunction]
pub fn finish_profile(py: Python) -> PyResult<(Vec<ProfileRow>, Vec<Sample>)> {
    IS_PROFILING.store(false, Relaxed);
    let Profile { mut rows, samples, .. } = PROFILE.lock().take().unwrap_or_default();
    rows.extend(stop_clocks(py)?);
    Ok((rows, samples))
}

/// Counts the costs of a launch that is about to be made, unless one like it has been counted.
pub fn sample(
    py: Python,
    spec: &Arc<Specialisation>,
    home: &Arc<Device>,
    grid: &Grid,
    arguments: &Arguments,
    tag: &Tag,
) -> PyResult<()> {
    let (what, typing) = (grid.spell(&Origin::of(tag)?.name), spec.typing);
    let is_new =
        |profile: &Profile| profile.samples.iter().all(|sample| sample.typing != typing || sample.what != what);
    let wanted = PROFILE
        .lock()
        .as_ref()
        .filter(|profile| profile.samples.len() < SAMPLES && is_new(profile))
        .map(|profile| profile.wants_lines);
    let Some((wants_lines, (_, buffer))) = wanted.zip(arguments.buffers.first()) else { return Ok(()) };
    let spans = arguments.buffers.iter().filter_map(|entry| Some(arguments.launch.array(entry.0)?.span()));
    let refused = |problem: &str| Sample { problem: Some(problem.to_owned()), ..Sample::default() };
    // The copies are not the user's, so the clocks stop for them.
    let earlier = stop_clocks(py)?;
    let counted = if !spec.kernel.typed.checks_every_index {
        Ok(refused("a kernel with `boundscheck=False` is not safe to run on the CPU"))
    } else if !wants_lines && spans.map(|span| span.end - span.start).sum::<u64>() > COPIED_BYTES {
        Ok(refused("its arrays are large, and `--lines` would copy them to the host"))
    } else {
        count(py, spec, home, grid, arguments, tag)
    };
    start_clocks(py)?;
    let counted = match counted {
        Err(error) if error.is_instance_of::<PyException>(py) => Ok(refused(&error.value(py).to_string())),
        other => other,
    };
    let mut profile = PROFILE.lock();
    let Some(profile) = profile.as_mut() else { return counted.map(drop) };
    profile.rows.extend(earlier);
    counted.map(|counted| profile.samples.push(Sample { what, typing, device: buffer.get().index, ..counted }))
}

fn count(
    py: Python,
    spec: &Arc<Specialisation>,
    home: &Arc<Device>,
    grid: &Grid,
    arguments: &Arguments,
    tag: &Tag,
) -> PyResult<Sample> {
    catch_up(py, home)?;
    let (typed, mut grid, mut launch) = (&spec.kernel.typed, *grid, arguments.launch.clone());
    if !typed.observes_group {
        // A subgroup then lies along one row, as it does in the shapes that tuning prefers.
        let rows = Tiling { row: USUAL_LANES, ..Tiling::PLAIN }.group_for(
            grid.geometry.global,
            typed.grid.ndim(),
            &typed.target,
        );
        grid.geometry.local.get_or_insert(rows);
    }
    let (cpu, scratch) = (device(py, session::cpu_index().or_raise(py)?)?, &mut Scratch::default());
    let written = Vec::from_iter(arguments.memories().filter(|array| typed.written.contains(array.0)));
    let is_copied = |memory| home.has_queue() || written.iter().any(|array| Arc::ptr_eq(array.1, memory));
    let copied = Vec::from_iter(arguments.memories().filter(|array| is_copied(array.1)));
    let _copies = waiting(py, |interrupt| Mirror::new(&cpu, copied.into_iter(), &mut launch, interrupt))?;
    let ready = make_watched(py, spec, home, &grid, &mut launch, scratch, Watch::Costs)?;
    let Costs { tallies, groups, was_cut_short } =
        waiting(py, |interrupt| cpu.count_costs(&on_cpu(&ready, &launch, tag), scratch, interrupt))?;
    let variant = &ready.program.variant;
    let counts = variant.events.iter().enumerate().filter_map(|(index, event)| {
        let told_by = if let Action::Work(work) = event.action { work.told_by } else { index };
        describe(variant, &launch, event, tallies[told_by])
    });
    Ok(Sample {
        counts: counts.collect(),
        lanes: variant.lanes().unwrap_or(1),
        compiled: Some(Compiled {
            code: Code::Runnable(ready.clone()),
            grid,
            typing: spec.typing,
            spec: Arc::downgrade(spec),
        }),
        groups,
        was_cut_short,
        ..Sample::default()
    })
}

fn describe(variant: &Variant, launch: &Launch, event: &Event, tally: Tally) -> Option<Count> {
    let (line, Tally { requests, lanes, passes, least_passes }) = (variant.typed.sources.line(event.span)?, tally);
    let count = Count { line: (line.source, line.number), requests, lanes, passes, least_passes, ..Count::default() };
    Some(match event.action {
        _ if requests == 0 => return None,
        Action::Work(Work { instructions, flops, doubles, checks, .. }) => {
            Count { kind: "work", instructions, flops, doubles, checks, ..count }
        }
        Action::Barrier(_) => Count { kind: "barrier", ..count },
        Action::Access(access, touch, _) => {
            let (array, array_bytes) = match access.space {
                Space::Global(origins) => {
                    let held = |slot| {
                        let (array, span) = launch.array(slot).map(|array| (array, array.span()))?;
                        let elements =
                            array.shape.iter().fold(1u64, |size, &extent| size.saturating_mul(extent as u64));
                        Some(elements.saturating_mul(array.itemsize.into()).min(span.end - span.start))
                    };
                    let names: Vec<_> =
                        origins.slots().map(|slot| &*variant.typed.slot_names[usize::from(slot)]).collect();
                    (names.join(" or "), Some(origins.slots().filter_map(held).sum()))
                }
                other => (variant.allocation_name(other.alloc()?).to_owned(), None),
            };
            let kind = if !touch.writes() {
                "read"
            } else if touch.is_atomic() {
                "atomic"
            } else {
                "write"
            };
            Count { kind, array, array_bytes, size: access.storage.size(), ..count }
        }
        Action::Fence(_) | Action::SubgroupBarrier | Action::Declare(..) => return None,
    })
}
