//! Takes a launch from the Python call to the device's queue.
//!
//! A launch whose arrays are all on a device goes straight through, with no Python frame. Any other is handed to
//! the `launch` callback, which brings it back here with device arrays, or runs it in the simulator.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use lapilli_compiler::Scratch;
use lapilli_compiler::abi::launch::{Argument, Launch};
use lapilli_compiler::abi::watch::Watch;
use lapilli_compiler::front::{Probes, Purpose};
use lapilli_runtime::tuning::Routed;
use lapilli_runtime::{Device, Dispatch, Error, Geometry, Kernel, Ready, Tag, session};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{ffi, intern};

use crate::arguments::Arguments;
use crate::buffer::Buffer;
use crate::callbacks::callbacks;
use crate::check::{self, is_checking};
use crate::compiled::{Code, Compiled};
use crate::device::{IS_SIMULATING, catch_up, device, finish, with_memory};
use crate::errors::{OrRaise, compiling, exception, waiting};
use crate::exit::Inside;
use crate::grid::Grid;
use crate::kernel::KernelBase;
use crate::profile::{self, is_profiling};
use crate::repack;
use crate::replay::recorder;
use crate::reports::{self, Caller, Origin};
use crate::specialisation::{Specialisation, TypingRequest};

/// Buffers that are reused from one launch to the next, so that a warm launch does not allocate.
#[derive(Default)]
struct Workspace {
    arguments: Arguments,
    scratch: Scratch,
}

thread_local! {
    static WORKSPACE: Cell<Option<Box<Workspace>>> = const { Cell::new(None) };
}

/// Lends this thread's workspace, or a new one if a launch further up has that.
fn with_workspace<T>(work: impl FnOnce(&mut Workspace) -> T) -> T {
    let mut workspace = WORKSPACE.take().unwrap_or_default();
    let result = work(&mut workspace);
    workspace.arguments.clear();
    WORKSPACE.set(Some(workspace));
    result
}

fn with_arguments<T>(args: &Bound<PyTuple>, work: impl FnOnce(&mut Workspace) -> PyResult<T>) -> PyResult<T> {
    with_workspace(|workspace| {
        args.iter().try_for_each(|arg| workspace.arguments.add(&arg)).and_then(|()| work(workspace))
    })
}

/// Runs a kernel over a `Range` or an `NdRange`.
///
/// The item is passed first, unless the arguments alone fill every parameter. The launch is queued, and whatever
/// reads its results waits for it.
#[pyfunction]
#[pyo3(signature = (kernel, index_space, /, *args, **keywords))]
pub fn call_kernel(
    kernel: &Bound<PyAny>,
    index_space: &Bound<PyAny>,
    args: &Bound<PyTuple>,
    keywords: Option<&Bound<PyDict>>,
) -> PyResult<()> {
    match kernel.cast::<KernelBase>() {
        Ok(kernel) => launch(kernel, &Grid::of_range(index_space)?, args, keywords, None),
        // A kernel that is a method takes its object first.
        Err(_) if let Ok(bound) = kernel.getattr("_kernel_and_object") => {
            let (kernel, object): (Bound<KernelBase>, Bound<PyAny>) = bound.extract()?;
            let args = PyTuple::new(args.py(), Vec::from_iter([object].into_iter().chain(args)))?;
            launch(&kernel, &Grid::of_range(index_space)?, &args, keywords, None)
        }
        Err(_) => Err(exception(kernel.py(), |all| &all.not_a_kernel, (kernel,))),
    }
}

pub fn launch(
    kernel: &Bound<KernelBase>,
    grid: &Grid,
    args: &Bound<PyTuple>,
    keywords: Option<&Bound<PyDict>>,
    device: Option<&Bound<PyAny>>,
) -> PyResult<()> {
    let _inside = Inside::enter(kernel.py());
    let (own, is_plain) = (kernel.get(), keywords.is_none_or(|keywords| keywords.is_empty()) && device.is_none());
    if is_plain && (own.is_essential || !IS_SIMULATING.load(Relaxed)) {
        let direct = match own.has_shortcut.load(Relaxed) {
            true => kernel.call_method1(intern!(kernel.py(), "_shortcut"), (args,))?.cast_into().ok(),
            false => (!own.is_declared).then(|| args.clone()),
        };
        if let Some(args) = direct
            && with_arguments(&args, |workspace| launch_directly(kernel, grid, &args, workspace))?
        {
            return Ok(());
        }
    }
    let py = kernel.py();
    recorder::spoil();
    // The callback returns the user's error rather than raising it, so the traceback has none of the package's frames.
    let error = callbacks()?.launch.bind(py).call1((kernel, *grid, args, keywords, device, caller(py)))?;
    if error.is_none() { Ok(()) } else { Err(PyErr::from_value(error)) }
}

/// The fast path. Returns false, having done nothing, if the launch needs the package's help.
fn launch_directly(
    kernel: &Bound<KernelBase>,
    grid: &Grid,
    args: &Bound<PyTuple>,
    workspace: &mut Workspace,
) -> PyResult<bool> {
    let arguments = &workspace.arguments;
    let Some((_, buffer)) = arguments.buffers.first().filter(|_| !arguments.has_host_array) else { return Ok(false) };
    let (device, index) = (buffer.get().device().clone(), buffer.get().index);
    // A constant may be a NumPy array, unless the package has already passed one like it.
    let spec = match kernel.get().find(grid, args, arguments, Some((&device, index)))? {
        Some(spec) => spec,
        None if arguments.constants.is_empty() => {
            KernelBase::specialisation(kernel, grid, args, arguments, Some((&device, index)))?
        }
        None => return Ok(false),
    };
    let tag = origin(kernel, grid, &spec, caller(kernel.py()));
    run_repacked(kernel, grid, args, &spec, &device, workspace, &tag).map(|_| true)
}

/// As [`run`], but on copies of the arrays that are worth [repacking](repack).
fn run_repacked(
    kernel: &Bound<KernelBase>,
    grid: &Grid,
    args: &Bound<PyTuple>,
    spec: &Arc<Specialisation>,
    device: &Arc<Device>,
    workspace: &mut Workspace,
    tag: &Tag,
) -> PyResult<Compiled> {
    let launch = |workspace: &mut Workspace| run(kernel, grid, spec, device, workspace, Some(tag));
    // The checker must see the user's own arrays.
    match if is_checking() { None } else { repack::repacked(&spec.kernel.typed, grid, args, &workspace.arguments)? } {
        Some(args) => with_arguments(&args, launch),
        None => launch(workspace),
    }
}

/// Makes an earlier launch again. Each of its arrays is given anew, as a slot, a buffer and an offset.
pub fn repeat<'a, 'py: 'a>(
    kernel: &Bound<KernelBase>,
    grid: &Grid,
    spec: &Arc<Specialisation>,
    device: &Arc<Device>,
    tag: &Tag,
    arguments: &[Argument],
    arrays: impl Iterator<Item = (u16, (&'a Bound<'py, Buffer>, u64))>,
) -> PyResult<()> {
    with_workspace(|workspace| {
        let own = &mut workspace.arguments;
        own.launch.arguments.extend_from_slice(arguments);
        for (slot, (buffer, offset)) in arrays {
            if let Argument::Array(elements) = &mut own.launch.arguments[usize::from(slot)] {
                elements.address = buffer.get().memory.address() + offset;
            }
            own.buffers.push((slot, buffer.clone().unbind()));
        }
        run(kernel, grid, spec, device, workspace, Some(tag)).map(drop)
    })
}

/// Compiles for a launch without making it.
pub fn prepare(kernel: &Bound<KernelBase>, grid: &Grid, args: &Bound<PyTuple>, index: usize) -> PyResult<Compiled> {
    let device = device(kernel.py(), index)?;
    with_arguments(args, |workspace| {
        let spec = KernelBase::specialisation(kernel, grid, args, &workspace.arguments, Some((&device, index)))?;
        run(kernel, grid, &spec, &device, workspace, None)
    })
}

/// Makes a launch whose NumPy arguments the package has put on the device.
///
/// If the kernel captures NumPy arrays, `restage` is given them and the slots that are written. It answers with None, or
/// with new arguments and the captured arrays that share memory with them. The kernel is then typed for this launch alone.
pub fn staged(
    kernel: &Bound<KernelBase>,
    grid: &Grid,
    args: &Bound<PyTuple>,
    index: usize,
    caller: Caller,
    restage: &Bound<PyAny>,
) -> PyResult<Compiled> {
    let (py, device) = (kernel.py(), device(kernel.py(), index)?);
    let place = Some((&device, index));
    with_arguments(args, |workspace| {
        let spec = KernelBase::specialisation(kernel, grid, args, &workspace.arguments, place)?;
        let (tables, written) = (spec.tables(py)?, Vec::from_iter(spec.kernel.typed.written.slots()));
        let restaged: Option<(Bound<PyTuple>, Bound<PyAny>)> =
            if tables.is_empty() { None } else { restage.call1((tables, written))?.extract()? };
        let launch = |args: &Bound<PyTuple>, spec: &Arc<Specialisation>, workspace: &mut Workspace| {
            run_repacked(kernel, grid, args, spec, &device, workspace, &origin(kernel, grid, spec, caller))
        };
        let Some((args, staged)) = restaged else { return launch(args, &spec, workspace) };
        with_arguments(&args, |workspace| {
            let request = KernelBase::request(kernel, grid, &args, &workspace.arguments, place, Purpose::Launch)?;
            let spec = Arc::new(TypingRequest { staged: Some(&staged), ..request }.specialise()?);
            launch(&args, &spec, workspace)
        })
    })
}

/// Compiles a variant if none fits, and queues the launch. With no `tag`, it only compiles.
fn run(
    kernel: &Bound<KernelBase>,
    grid: &Grid,
    spec: &Arc<Specialisation>,
    device: &Arc<Device>,
    workspace: &mut Workspace,
    tag: Option<&Tag>,
) -> PyResult<Compiled> {
    recorder::note(|recording| recording.launch(kernel, grid, spec, tag?, &workspace.arguments));
    let (py, kernel, Workspace { arguments, scratch }) = (kernel.py(), kernel.get(), workspace);
    let grid = &grid.with_items(spec.kernel.typed.tile_items);
    spec.add_hidden(py, arguments)?;
    arguments.check_devices(py, device)?;
    grid.geometry.check(&device.adapter().target).or_raise(py)?;
    let compiled = |ready: &Ready| Compiled {
        code: Code::Runnable(ready.clone()),
        grid: *grid,
        typing: spec.typing,
        spec: Arc::downgrade(spec),
    };
    let (probes, is_empty) = (spec.setting.probes, grid.geometry.is_empty());
    // The tests for NaN may need features that the device lacks.
    let ready = match probes.checks_nan {
        true => make_watched(py, spec, device, grid, &mut arguments.launch, scratch, Watch::Races)?,
        false => make_ready(py, spec, |spec| &spec.kernel, device, grid, (&mut arguments.launch, scratch), None)?,
    };
    let Some(tag) = tag else { return Ok(compiled(&ready)) };
    let is_checked = is_checking() && !kernel.is_essential;
    if is_profiling() && !kernel.is_essential && !is_checked && !is_empty && probes == Probes::default() {
        profile::sample(py, spec, device, grid, arguments, tag)?;
    }
    let Routed { ready, trial, is_far_ahead } =
        spec.kernel.route(device, ready, &grid.geometry, &mut arguments.launch, scratch);
    let compiled = compiled(&ready);
    if probes == Probes::default() {
        kernel.note_run(compiled.clone());
    }
    spec.launches.get().0.fetch_add(1, Relaxed);
    if is_empty {
        return Ok(compiled);
    }
    if is_checked || probes.checks_nan {
        return check::run(py, spec, device, grid, arguments, scratch, tag).map(|()| compiled);
    }
    arguments.mark_written(spec.kernel.typed.written);
    for (_, memory, bytes) in arguments.viewable() {
        // Memory that is lent waits for CUDA.
        if memory.is_lent() { py.detach(|| memory.before_work(bytes)) } else { memory.before_work(bytes) }
            .or_raise(py)?;
    }
    let launch = &arguments.launch;
    let mut dispatch = Dispatch {
        ready: &ready,
        launch,
        group: grid.geometry.local,
        trial,
        tag,
        owner: reports::this_thread(),
        is_essential: kernel.is_essential,
        next_chunk: 0,
    };
    if device.has_queue() {
        enqueue(py, device, &mut dispatch, scratch)?;
        if is_far_ahead {
            waiting(py, |interrupt| device.let_catch_up(interrupt))?;
        }
    } else {
        waiting(py, |interrupt| device.run(&dispatch, scratch, interrupt))?;
        reports::show_prints(py, device)?;
    }
    let mut written = arguments.viewable().filter(|entry| spec.kernel.typed.written.contains(entry.0));
    written.try_for_each(|(_, memory, bytes)| memory.after_writing(bytes)).or_raise(py)?;
    if arguments.viewable().any(|entry| entry.1.is_viewed()) {
        finish(py, device)?;
    }
    Ok(compiled)
}

/// As [`make_ready`], for a tool that watches the launch on the CPU.
pub fn make_watched(
    py: Python,
    spec: &Arc<Specialisation>,
    home: &Arc<Device>,
    grid: &Grid,
    launch: &mut Launch,
    scratch: &mut Scratch,
    watch: Watch,
) -> PyResult<Ready> {
    let cpu = device(py, session::cpu_index().or_raise(py)?)?;
    let (home, own) = (home.clone(), cpu.clone());
    make_ready(
        py,
        spec,
        move |spec| spec.watched[watch as usize].get_or_init(|| spec.kernel.watched(&home, &own, watch)),
        &cpu,
        grid,
        (launch, scratch),
        Some(watch),
    )
}

/// Finds or compiles the code for a launch, and sets the launch's sizes.
fn make_ready(
    py: Python,
    spec: &Arc<Specialisation>,
    kernel: impl Fn(&Specialisation) -> &Kernel + Send + 'static,
    device: &Arc<Device>,
    grid: &Grid,
    (launch, scratch): (&mut Launch, &mut Scratch),
    watch: Option<Watch>,
) -> PyResult<Ready> {
    // An empty launch is compiled as one of a single work-item, so that its mistakes show too.
    let geometry = Geometry { global: grid.geometry.global.map(|size| size.max(1)), ..grid.geometry };
    if let Some(ready) = kernel(spec).find(device, &geometry, launch, scratch) {
        return Ok(ready);
    }
    let (own, device, mut sized) = (spec.clone(), device.clone(), launch.clone());
    let ((ready, effort), sized) = compiling(py, move || {
        Ok((kernel(&own).build(&device, &geometry, &mut sized, &mut Scratch::default())?, sized))
    })?;
    *launch = sized;
    if watch != Some(Watch::Costs) {
        let seconds = [effort.analysis, effort.code, effort.driver].map(|time| time.as_secs_f64());
        let provenance = effort.provenance.map(|provenance| format!("{provenance:?}").to_lowercase());
        let variant = &ready.program.variant;
        spec.entry.call_method1(py, "built", (provenance, seconds, watch.is_some(), variant.schedule.is_thorough))?;
    }
    Ok(ready)
}

fn enqueue(py: Python, device: &Device, dispatch: &mut Dispatch, scratch: &mut Scratch) -> PyResult<()> {
    loop {
        let is_done = match device.dispatch(dispatch, scratch) {
            Err(Error::OutOfMemory { .. }) => with_memory(py, device, |_| device.dispatch(dispatch, scratch))?,
            other => other.or_raise(py)?,
        };
        if is_done {
            return Ok(());
        }
        catch_up(py, device)?;
    }
}

fn caller(py: Python) -> Caller {
    // SAFETY: the GIL is held. The frame is borrowed and checked for null, and its code is a new reference.
    unsafe {
        let frame = ffi::PyEval_GetFrame();
        if frame.is_null() {
            return (py.None(), 0);
        }
        (Bound::from_owned_ptr(py, ffi::PyFrame_GetCode(frame).cast()).unbind(), ffi::PyFrame_GetLineNumber(frame))
    }
}

/// The tag of a launch. Repeated launches from one line share a tag, which saves an allocation.
fn origin(kernel: &Bound<KernelBase>, grid: &Grid, spec: &Specialisation, caller: Caller) -> Tag {
    let is_current = |origin: &Origin| {
        origin.caller.0.is(&caller.0) && origin.caller.1 == caller.1 && origin.is_sycl == grid.is_sycl
    };
    let last = spec.last_origin.lock().take();
    let tag = last.filter(|tag| tag.downcast_ref().is_some_and(is_current));
    let tag = tag.unwrap_or_else(|| {
        Arc::new(Origin {
            name: kernel.get().name.clone(),
            is_sycl: grid.is_sycl,
            caller,
            typing: spec.typing,
            objects: spec.objects.clone_ref(kernel.py()),
        })
    });
    *spec.last_origin.lock() = Some(tag.clone());
    tag
}
