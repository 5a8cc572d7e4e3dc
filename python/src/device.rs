//! The device session, as functions. Devices are named by index.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use lapilli_compiler::abi::matrix::TileLayout;
use lapilli_compiler::abi::target::{Feature, Target};
use lapilli_runtime::{Device, Error, Injection, Interrupt, cache, session};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};

use crate::callbacks::callbacks;
use crate::errors::{OrRaise, interruptibly, waiting};
use crate::reports;

/// Whether launches go to the simulator, wherever their arrays are.
pub static IS_SIMULATING: AtomicBool = AtomicBool::new(false);
/// Whether new kernels get only their general variant.
pub static IS_GENERAL: AtomicBool = AtomicBool::new(false);

pub fn device(py: Python, index: usize) -> PyResult<Arc<Device>> {
    session::opened(index).map_or_else(|| py.detach(|| session::device(index)), Ok).or_raise(py)
}

/// Runs work that allocates. If memory runs out, frees all that can be freed and tries once more.
pub fn with_memory<T: Send>(
    py: Python,
    device: &Device,
    mut work: impl FnMut(Interrupt) -> lapilli_runtime::Result<T> + Send,
) -> PyResult<T> {
    match interruptibly(py, &mut work)? {
        Err(Error::OutOfMemory { .. }) => {
            py.import("gc")?.call_method0("collect")?;
            waiting(py, |interrupt| device.release_memory(interrupt).and_then(|()| work(interrupt)))
        }
        other => other.or_raise(py),
    }
}

/// Waits for the device, and shows what was printed. Faults are kept for a wait that the user can see.
pub fn catch_up(py: Python, device: &Device) -> PyResult<()> {
    // A long run of short waits would otherwise never look at signals.
    if let Err(signal) = py.check_signals() {
        return stop(py, device).and(Err(signal));
    }
    waiting(py, |interrupt| device.drain(interrupt))?;
    reports::show_prints(py, device)
}

/// Waits for the device, shows what was printed, and raises the first fault.
pub fn finish(py: Python, device: &Device) -> PyResult<()> {
    waiting(py, |interrupt| device.drain(interrupt))?;
    reports::deliver(py, device)
}

/// Stops every thread's launches. The other threads are told at their next wait.
fn stop(py: Python, device: &Device) -> PyResult<()> {
    waiting(py, |interrupt| device.stop(interrupt))?;
    device.with_reports(reports::take_interrupt).map(drop).or_raise(py)
}

/// Waits only if so much work is queued that an interrupt could no longer cancel it soon.
pub fn keep_up(py: Python, device: &Device) -> PyResult<()> {
    if device.is_backed_up() { catch_up(py, device) } else { Ok(()) }
}

#[pyfunction]
pub fn describe_devices(py: Python<'_>) -> PyResult<Vec<Bound<'_, PyDict>>> {
    let adapters = py.detach(session::adapters).or_raise(py)?;
    let describe = |adapter: &lapilli_runtime::Adapter| {
        let (description, target) = (PyDict::new(py), &adapter.target);
        description.set_item("name", &target.name)?;
        description.set_item("kind", adapter.kind.name())?;
        description.set_item("driver", &adapter.driver)?;
        description.set_item("features", target.features.iter().map(Feature::name).collect::<Vec<_>>())?;
        description.set_item("uuid", adapter.uuid())?;
        description.set_item("memory_bytes", adapter.memory_bytes)?;
        description.set_item("local_memory_bytes", target.shared_bytes)?;
        description.set_item("max_group_items", target.max_group_items)?;
        description.set_item("subgroup_size", target.subgroup_size)?;
        let units = target.matrix_units.iter().map(|unit| (unit.operand.name(), <(_, _, _)>::from(unit.shape)));
        description.set_item("matrix_units", units.into_py_dict(py)?)?;
        Ok(description)
    };
    adapters.iter().map(describe).collect()
}

/// What the search for GPUs met.
#[pyclass(frozen, get_all, module = "lapilli._native")]
pub struct Findings {
    has_loader: bool,
    loader_problem: Option<String>,
    nvidia_problem: Option<String>,
    vendors: Vec<u32>,
    refused: Vec<(String, &'static str)>,
}

#[pyfunction]
pub fn findings(py: Python) -> PyResult<Findings> {
    let lapilli_runtime::Findings { has_loader, loader_problem, nvidia_problem, vendors, refused } =
        py.detach(session::findings).or_raise(py)?.clone();
    Ok(Findings { has_loader, loader_problem, nvidia_problem, vendors, refused })
}

#[pyfunction]
pub fn open_device(py: Python, index: usize) -> PyResult<()> {
    device(py, index).map(drop)
}

/// A device's target, with the features that its first use measures.
pub fn measured_target<'a>(py: Python, device: &'a Device, index: usize) -> PyResult<&'a Target> {
    let mut features = device.adapter().target.features;
    if device.target().is_none() {
        let found: Vec<String> = callbacks()?.measure_features.bind(py).call1((index,))?.extract()?;
        found.iter().filter_map(|name| Feature::named(name)).for_each(|feature| features.set(feature, true));
        // The mode is asked for only where it has been seen to work.
        features.set(
            Feature::Subnormals32,
            features.has(Feature::Subnormals32) && features.has(Feature::KeepsSubnormals32),
        );
    }
    Ok(device.set_features(features))
}

/// Finds out which lane holds which element in each matrix unit. The package remembers the answers.
pub fn measure_matrix_units(py: Python, target: &mut Target, index: usize) -> PyResult<()> {
    for (number, unit) in target.matrix_units.iter_mut().enumerate() {
        let [m, n, k] = unit.shape;
        let facts = (index, number, unit.operand.name(), m, n, k);
        let [sums, left]: [Vec<Vec<[i64; 2]>>; 2] =
            callbacks()?.measure_matrix_unit.bind(py).call1(facts)?.extract()?;
        (unit.sums, unit.left) = (TileLayout::fitted(&sums, [m, n]), TileLayout::fitted(&left, [m, k]));
    }
    Ok(())
}

#[pyfunction]
pub fn measure_device(py: Python, index: usize) -> PyResult<Vec<&'static str>> {
    Ok(measured_target(py, &*device(py, index)?, index)?.features.iter().map(Feature::name).collect())
}

/// The bytes that arrays hold, and those kept for reuse.
#[pyfunction]
pub fn memory_usage(py: Python, index: usize) -> PyResult<(u64, u64)> {
    Ok(device(py, index)?.memory_usage())
}

/// For tests: how many batches of work a device has had.
#[pyfunction]
pub fn submissions(py: Python, index: usize) -> PyResult<u64> {
    Ok(device(py, index)?.submissions())
}

/// Waits for every launch, shows what they printed, and raises the first fault.
#[pyfunction]
pub fn synchronize(py: Python) -> PyResult<()> {
    session::open_devices().iter().try_for_each(|device| finish(py, device))
}

/// Ends the running kernels, and drops the queued ones.
#[pyfunction]
pub fn interrupt(py: Python) -> PyResult<()> {
    session::open_devices().iter().try_for_each(|device| stop(py, device))
}

/// For tests: simulates the loss of a device, or with a count, that many failed allocations.
#[pyfunction]
#[pyo3(signature = (index, failing_allocations=None))]
pub fn inject(py: Python, index: usize, failing_allocations: Option<u32>) -> PyResult<()> {
    device(py, index)?.inject(failing_allocations.map_or(Injection::DeviceLost, Injection::OutOfMemory));
    Ok(())
}

#[pyfunction]
pub fn is_simulating() -> bool {
    IS_SIMULATING.load(Relaxed)
}

/// Returns the previous setting.
#[pyfunction]
pub fn set_simulating(is_simulating: bool) -> bool {
    IS_SIMULATING.swap(is_simulating, Relaxed)
}

/// Returns the previous setting.
#[pyfunction]
pub fn disable_specialisation(is_disabled: bool) -> bool {
    IS_GENERAL.swap(is_disabled, Relaxed)
}

/// The disk cache's folder, entries and bytes.
#[pyfunction]
pub fn cache_usage() -> (Option<PathBuf>, usize, u64) {
    let (entries, bytes) = cache::usage();
    (cache::folder(), entries, bytes)
}

#[pyfunction]
pub fn clear_cache(py: Python) {
    py.detach(cache::clear);
}

/// A number that changes for as long as launches are being tuned.
#[pyfunction]
pub fn tuning_activity() -> u64 {
    lapilli_runtime::tuning::activity()
}
