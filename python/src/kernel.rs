//! A kernel's specialisations, one for each signature, device and set of captured values.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use lapilli_compiler::abi::schedule::Schedule;
use lapilli_compiler::abi::target::{Feature, Features, Target};
use lapilli_compiler::front::{Probes, Purpose};
use lapilli_compiler::ir::Input;
use lapilli_runtime::Device;
use parking_lot::Mutex;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use pyo3::{PyTraverseError, PyVisit};

use crate::arguments::Arguments;
use crate::check::is_checking_nan;
use crate::compiled::{Code, Compiled};
use crate::device::{measure_matrix_units, measured_target};
use crate::errors::{OrRaise, compiling};
use crate::grid::Grid;
use crate::launch;
use crate::reports::Caller;
use crate::specialisation::{Setting, Specialisation, TypingRequest};
use crate::trace::traced_in;
use crate::types::class_of;

/// The specialisations that one kernel keeps. The oldest is evicted first.
const KEPT_SPECIALISATIONS: usize = 32;

/// Where a kernel runs: a device and its index, or the simulator.
pub type Place<'a> = Option<(&'a Arc<Device>, usize)>;

pub fn simulator_target() -> Target {
    Target {
        name: "the simulator".to_owned(),
        features: Features::all(),
        push_constant_bytes: 256,
        shared_bytes: 1 << 20,
        max_group_items: 1024,
        max_group_size: [1024; 3],
        subgroup_size: 32,
        saturation: u64::MAX,
        matrix_units: Vec::new(),
        cpu: None,
        pipeline: Default::default(),
    }
}

#[pyclass(frozen, subclass, module = "lapilli._native")]
pub struct KernelBase {
    pub name: String,
    /// The number of parameters, or None with `*args`. A launch that passes exactly this many arguments passes no item.
    parameters: Option<usize>,
    /// Whether every launch must go through the package, which checks it against declared signatures.
    pub is_declared: bool,
    /// Whether `_shortcut` can turn the objects and constants among a launch's arguments into what the package would.
    pub has_shortcut: AtomicBool,
    /// Whether it is the package's own, and so runs even after an interrupt.
    #[pyo3(get)]
    pub is_essential: bool,
    /// Whether it measures the device, and so is compiled as if every measurement had gone well.
    is_probe: bool,
    specs: Mutex<Vec<Arc<Specialisation>>>,
    /// What the last launch ran, and what the last one ran that had the same argument types but other source or values.
    runs: Mutex<[Option<Compiled>; 2]>,
}

impl KernelBase {
    fn setting(&self, grid: &Grid, args: &Bound<PyTuple>, place: Place) -> Setting {
        let probes = match place {
            Some(_) if !self.is_essential => Probes { traced: traced_in(grid), checks_nan: is_checking_nan() },
            _ => Probes::default(),
        };
        let (device, takes_item) =
            (place.map_or(0, |place| place.0.id), grid.is_sycl && self.parameters != Some(args.len()));
        Setting { device, grid: grid.geometry.grid, takes_item, probes }
    }

    pub fn note_run(&self, compiled: Compiled) {
        let ([last, earlier], now) = (&mut *self.runs.lock(), compiled.typing);
        if let Some(before) =
            last.replace(compiled).filter(|before| before.typing != now && before.typing.family == now.family)
        {
            *earlier = Some(before);
        }
    }

    /// The specialisation that was compiled for these arguments and the current captured values, if there is one.
    pub fn find(
        &self,
        grid: &Grid,
        args: &Bound<PyTuple>,
        arguments: &Arguments,
        place: Place,
    ) -> PyResult<Option<Arc<Specialisation>>> {
        let setting = self.setting(grid, args, place);
        // A guard may run Python code, so the lock is not held over it.
        for skipped in 0.. {
            let candidate = self
                .specs
                .lock()
                .iter()
                .rev()
                .filter(|spec| spec.setting == setting && spec.key == arguments.key)
                .nth(skipped)
                .cloned();
            if candidate.as_ref().map_or(Ok(true), |spec| spec.matches(args.py(), arguments))? {
                return Ok(candidate);
            }
        }
        Ok(None)
    }

    fn target(&self, py: Python, grid: &Grid, place: Place) -> PyResult<Target> {
        let Some((device, index)) = place else { return Ok(simulator_target()) };
        if !self.is_probe {
            let mut target = measured_target(py, device, index)?.clone();
            if grid.is_of_tiles() {
                measure_matrix_units(py, &mut target, index)?;
            }
            return Ok(target);
        }
        let mut target = device.adapter().target.clone();
        Feature::measured().for_each(|feature| target.features.set(feature, true));
        Ok(target)
    }

    /// Finds the specialisation for a launch, or makes it.
    pub fn specialisation(
        this: &Bound<KernelBase>,
        grid: &Grid,
        args: &Bound<PyTuple>,
        arguments: &Arguments,
        place: Place,
    ) -> PyResult<Arc<Specialisation>> {
        let (py, kernel) = (this.py(), this.get());
        if let Some(spec) = kernel.find(grid, args, arguments, place)? {
            return Ok(spec);
        }
        let purpose = if place.is_some() { Purpose::Launch } else { Purpose::Simulate };
        Ok(kernel.keep(py, KernelBase::request(this, grid, args, arguments, place, purpose)?.specialise()?))
    }

    fn keep(&self, py: Python, spec: Specialisation) -> Arc<Specialisation> {
        let (spec, mut specs) = (Arc::new(spec), self.specs.lock());
        let evicted = (specs.len() == KEPT_SPECIALISATIONS).then(|| specs.remove(0));
        specs.push(spec.clone());
        drop(specs);
        py.detach(|| drop(evicted));
        spec
    }

    pub fn request<'a, 'py>(
        this: &'a Bound<'py, KernelBase>,
        grid: &Grid,
        args: &'a Bound<'py, PyTuple>,
        arguments: &'a Arguments,
        place: Place,
        purpose: Purpose,
    ) -> PyResult<TypingRequest<'a, 'py>> {
        let (setting, target) = (this.get().setting(grid, args, place), this.get().target(this.py(), grid, place)?);
        Ok(TypingRequest {
            kernel: this.as_any(),
            args,
            arguments,
            setting,
            device_index: place.map(|place| place.1),
            target,
            purpose,
            staged: None,
        })
    }
}

#[pymethods]
impl KernelBase {
    #[new]
    #[pyo3(signature = (name, parameters, is_declared, is_essential, is_probe))]
    fn new(
        name: String,
        parameters: Option<usize>,
        is_declared: bool,
        is_essential: bool,
        is_probe: bool,
    ) -> KernelBase {
        KernelBase {
            name,
            parameters,
            is_declared,
            has_shortcut: AtomicBool::new(false),
            is_essential,
            is_probe,
            specs: Mutex::default(),
            runs: Mutex::default(),
        }
    }

    /// `kernel[groups, local_size]`, with a device or a stream as an optional third item.
    fn __getitem__(this: Bound<Self>, configuration: &Bound<PyAny>) -> PyResult<Launcher> {
        let Some(parts) = configuration.cast::<PyTuple>().ok().filter(|parts| (2..=3).contains(&parts.len())) else {
            let name = &this.get().name;
            return Err(PyTypeError::new_err(format!(
                "write `{name}[groups, local_size](...)`, or `call_kernel({name}, Range(n), ...)`"
            )));
        };
        let device = (parts.len() == 3).then(|| parts.get_item(2)).transpose()?.map(Bound::unbind);
        Ok(Launcher { grid: Grid::of_groups(&parts.get_item(0)?, &parts.get_item(1)?)?, kernel: this.unbind(), device })
    }

    /// Prepares a launch of this many groups, each of which works on tiles.
    #[pyo3(signature = (groups, device=None))]
    fn tiles(this: Bound<Self>, groups: &Bound<PyAny>, device: Option<Py<PyAny>>) -> PyResult<Launcher> {
        Ok(Launcher { grid: Grid::of_tiles(groups)?, kernel: this.unbind(), device })
    }

    /// Prepares a launch over exactly this extent, which is a size or a tuple of sizes.
    #[pyo3(signature = (extent, device=None, local_size=None, stream=None))]
    fn forall(
        this: Bound<Self>,
        extent: &Bound<PyAny>,
        device: Option<Py<PyAny>>,
        local_size: Option<&Bound<PyAny>>,
        stream: Option<Bound<PyAny>>,
    ) -> PyResult<Launcher> {
        let device = match (stream, device) {
            (Some(stream), Some(device)) => Some(stream.call_method1("_on", (device,))?.unbind()),
            (stream, device) => stream.map(Bound::unbind).or(device),
        };
        Ok(Launcher { grid: Grid::of_extent(extent, local_size)?, kernel: this.unbind(), device })
    }

    /// Compiles for a launch on a device without making it.
    fn _prepare(this: &Bound<Self>, grid: Grid, args: &Bound<PyTuple>, index: usize) -> PyResult<Compiled> {
        launch::prepare(this, &grid, args, index)
    }

    fn _run(
        this: &Bound<Self>,
        grid: Grid,
        args: &Bound<PyTuple>,
        index: usize,
        caller: Caller,
        restage: &Bound<PyAny>,
    ) -> PyResult<Compiled> {
        launch::staged(this, &grid, args, index, caller, restage)
    }

    /// Checks a launch for the simulator. Gives whether the kernel takes an item, the slot and axis of each extent that
    /// it is specialised for, the slots that it may write, and a list in which the simulator keeps its own typing for
    /// launches like this one.
    fn _simulation<'py>(
        this: &Bound<'py, Self>,
        grid: Grid,
        args: &Bound<'py, PyTuple>,
    ) -> PyResult<Bound<'py, PyTuple>> {
        let (py, mut arguments) = (this.py(), Arguments::default());
        args.iter().try_for_each(|arg| arguments.add(&arg))?;
        grid.geometry.check(&simulator_target()).or_raise(py)?;
        let spec = KernelBase::specialisation(this, &grid, args, &arguments, None)?;
        let extents = spec.kernel.typed.fixed_extents.iter().filter_map(|&(input, _)| match input {
            Input::Extent(slot, axis) | Input::LocalExtent(slot, axis) => Some((slot, axis)),
            _ => None,
        });
        // A specialisation may serve every value of a captured number that keeps changing. The simulator types each.
        let empty = PyList::empty(py).into_any().unbind();
        let has_changing_numbers = spec.entry.bind(py).getattr("changing_numbers")?.is_truthy()?;
        let cache = if has_changing_numbers { &empty } else { spec.simulation.get_or_init(|| empty) };
        (spec.setting.takes_item, extents.collect::<Vec<_>>(), Vec::from_iter(spec.kernel.typed.written.slots()), cache)
            .into_pyobject(py)
    }

    /// Compiles a device function on its own, to find its mistakes or to show it.
    fn _as_helper(this: &Bound<Self>, grid: Grid, args: &Bound<PyTuple>) -> PyResult<Compiled> {
        let (py, mut arguments) = (this.py(), Arguments::default());
        args.iter().try_for_each(|arg| arguments.add(&arg))?;
        let typed =
            KernelBase::request(this, &grid, args, &arguments, None, Purpose::CheckHelper)?.specialise()?.kernel.typed;
        let variant = compiling(py, move || Ok(lapilli_compiler::compile(&typed, None, Schedule::QUICK)?))?;
        Ok(Compiled {
            code: Code::Helper(Arc::new(variant)),
            grid,
            typing: Default::default(),
            spec: Default::default(),
        })
    }

    /// The types of the numbers that the function returns, if that is all it returns. It must never be launched.
    fn _result_types<'py>(
        this: &Bound<'py, Self>,
        grid: Grid,
        args: &Bound<'py, PyTuple>,
    ) -> PyResult<Option<Vec<Bound<'py, PyAny>>>> {
        let (py, kernel, mut arguments) = (this.py(), this.get(), Arguments::default());
        args.iter().try_for_each(|arg| arguments.add(&arg))?;
        let spec = match kernel.find(&grid, args, &arguments, None)? {
            Some(spec) => spec,
            None => kernel.keep(
                py,
                KernelBase::request(this, &grid, args, &arguments, None, Purpose::CheckHelper)?.specialise()?,
            ),
        };
        spec.kernel.typed.results.as_ref().map(|types| types.iter().map(|&ty| class_of(py, ty)).collect()).transpose()
    }

    #[getter]
    fn _last_run(&self) -> Option<Compiled> {
        self.runs.lock()[0].clone()
    }

    #[getter]
    fn _earlier_run(&self) -> Option<Compiled> {
        self.runs.lock()[1].clone()
    }

    /// The argument types that the kernel has been typed for.
    #[getter]
    fn signatures(&self) -> Vec<String> {
        let mut signatures: Vec<_> = self.specs.lock().iter().map(|spec| spec.signature.clone()).collect();
        signatures.sort();
        signatures.dedup();
        signatures
    }

    // A kernel's guards hold its globals, which hold the kernel.
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        let Some(specs) = self.specs.try_lock() else { return Ok(()) };
        specs.iter().flat_map(|spec| spec.objects()).try_for_each(|object| visit.call(object))
    }

    fn __clear__(&self) {
        self._forget();
    }

    /// Drops what was compiled for objects that no longer exist.
    fn _forget_dead(&self, py: Python) {
        let specs = self.specs.lock().clone();
        let dead: Vec<_> = specs.into_iter().filter(|spec| spec.is_dead(py)).collect();
        self.specs.lock().retain(|spec| !dead.iter().any(|other| Arc::ptr_eq(spec, other)));
    }

    fn _open_shortcut(&self) {
        self.has_shortcut.store(true, Relaxed);
    }

    /// Drops all that has been compiled.
    fn _forget(&self) {
        self.has_shortcut.store(false, Relaxed);
        let specs = std::mem::take(&mut *self.specs.lock());
        drop(specs);
    }
}

/// A kernel and its grid, waiting for arguments.
#[pyclass(frozen, module = "lapilli._native")]
pub struct Launcher {
    #[pyo3(get)]
    kernel: Py<KernelBase>,
    #[pyo3(get)]
    grid: Grid,
    device: Option<Py<PyAny>>,
}

#[pymethods]
impl Launcher {
    #[pyo3(signature = (*args, **keywords))]
    fn __call__(&self, args: &Bound<PyTuple>, keywords: Option<&Bound<PyDict>>) -> PyResult<()> {
        let py = args.py();
        launch::launch(
            self.kernel.bind(py),
            &self.grid,
            args,
            keywords,
            self.device.as_ref().map(|device| device.bind(py)),
        )
    }
}
