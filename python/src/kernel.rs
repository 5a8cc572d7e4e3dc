//! A kernel's typed forms, one for each signature, device and set of captured values.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use lapilli_compiler::front::{Purpose, Request};
use lapilli_compiler::host::{ArgumentType, Grid as GridKind, Handle};
use lapilli_compiler::target::{Feature, Features, Target};
use lapilli_compiler::type_kernel;
use lapilli_runtime::{Device, Program, Tag, on_compiler_stack};
use parking_lot::Mutex;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit};

use crate::arguments::{Arguments, Token, argument_type};
use crate::array::Array;
use crate::capture::Capture;
use crate::device::IS_GENERAL;
use crate::errors::OrRaise;
use crate::grid::Grid;
use crate::guards::{Guard, is_same};
use crate::reports::Caller;
use crate::{hook, launch, promotions};

/// The typed forms that one kernel keeps. The one that was made first goes first.
const KEPT_FORMS: usize = 32;

/// Where a kernel runs: a device and its index, or the simulator.
pub type Place<'a> = Option<(&'a Arc<Device>, usize)>;

pub struct Form {
    /// The device's id, the grid, and whether there is an item.
    setting: (u64, GridKind, bool),
    key: Vec<Token>,
    constants: Vec<Py<PyAny>>,
    guards: Vec<Guard>,
    /// The arrays that follow the arguments.
    pub captured: Vec<Py<Array>>,
    /// The objects that its faults may name, by handle.
    pub objects: Py<PyAny>,
    pub kernel: lapilli_runtime::Kernel,
    signature: String,
    /// The tag of the last launch, which the next from the same line can share.
    pub last_origin: Mutex<Option<Tag>>,
    /// What the simulator makes of it.
    simulation: OnceLock<Py<PyAny>>,
}

impl Form {
    fn suits(&self, py: Python, arguments: &Arguments) -> PyResult<bool> {
        let constants =
            arguments.constants.iter().zip(&self.constants).map(|(given, own)| is_same(given.bind(py), own.bind(py)));
        constants
            .chain(self.guards.iter().map(|guard| guard.holds(py)))
            .find(|holds| !matches!(holds, Ok(true)))
            .unwrap_or(Ok(true))
    }
}

pub fn simulator_target() -> Target {
    let mut features = Features::default();
    Feature::ALL.iter().for_each(|&feature| features.set(feature, true));
    let name = "the simulator".to_owned();
    Target {
        name,
        features,
        push_constant_bytes: 256,
        shared_bytes: 1 << 20,
        max_group_items: 1024,
        max_group_size: [1024; 3],
        subgroup_size: 32,
        saturation: u64::MAX,
    }
}

#[pyclass(frozen, subclass, module = "lapilli._native")]
pub struct KernelBase {
    pub name: String,
    /// How many arguments leave no parameter for the item. None if there is `*args`.
    parameters: Option<usize>,
    /// Whether every launch must go through the package, which checks it against declared signatures.
    pub is_declared: bool,
    /// Whether it is the package's own, and so runs even after an interrupt.
    #[pyo3(get)]
    pub is_essential: bool,
    /// Whether it measures the device, and so is compiled as if every measurement had gone well.
    is_probe: bool,
    forms: Mutex<Vec<Arc<Form>>>,
    pub last_run: Mutex<Option<Compiled>>,
}

impl KernelBase {
    fn takes_item(&self, grid: &Grid, args: &Bound<PyTuple>) -> bool {
        grid.is_sycl && self.parameters != Some(args.len())
    }

    /// The form that was compiled for these arguments and today's captured values, if there is one.
    pub fn find(
        &self,
        grid: &Grid,
        args: &Bound<PyTuple>,
        arguments: &Arguments,
        place: Place,
    ) -> PyResult<Option<Arc<Form>>> {
        let setting = (place.map_or(0, |place| place.0.id), grid.geometry.grid, self.takes_item(grid, args));
        // A guard may run Python code, so the lock is not held over it.
        for skipped in 0.. {
            let candidate = self
                .forms
                .lock()
                .iter()
                .rev()
                .filter(|form| form.setting == setting && form.key == arguments.key)
                .nth(skipped)
                .cloned();
            if candidate.as_ref().map_or(Ok(true), |form| form.suits(args.py(), arguments))? {
                return Ok(candidate);
            }
        }
        Ok(None)
    }

    fn target(&self, py: Python, place: Place) -> PyResult<Target> {
        let Some((device, index)) = place else { return Ok(simulator_target()) };
        let mut target = device.adapter().target.clone();
        if self.is_probe {
            Feature::measured().for_each(|feature| target.features.set(feature, true));
            return Ok(target);
        }
        if device.target().is_none() {
            let found: Vec<String> = hook(py, "_probe", "measure")?.call1((index,))?.extract()?;
            found.iter().filter_map(|name| Feature::named(name)).for_each(|feature| target.features.set(feature, true));
        }
        Ok(device.set_features(target.features).clone())
    }

    pub fn form(
        this: &Bound<KernelBase>,
        grid: &Grid,
        args: &Bound<PyTuple>,
        arguments: &Arguments,
        place: Place,
    ) -> PyResult<Arc<Form>> {
        let (py, kernel) = (this.py(), this.get());
        if let Some(form) = kernel.find(grid, args, arguments, place)? {
            return Ok(form);
        }
        let purpose = if place.is_some() { Purpose::Launch } else { Purpose::Simulate };
        let form = Arc::new(KernelBase::type_for(this, grid, args, arguments, place, purpose)?);
        let mut forms = kernel.forms.lock();
        let evicted = (forms.len() == KEPT_FORMS).then(|| forms.remove(0));
        forms.push(form.clone());
        drop(forms);
        py.detach(|| drop(evicted));
        Ok(form)
    }

    fn type_for(
        this: &Bound<KernelBase>,
        grid: &Grid,
        args: &Bound<PyTuple>,
        arguments: &Arguments,
        place: Place,
        purpose: Purpose,
    ) -> PyResult<Form> {
        let (py, kernel, kind) = (this.py(), this.get(), grid.geometry.grid);
        let target = kernel.target(py, place)?;
        let object = hook(py, "_capture", "Capture")?.call1((
            this,
            arguments.launch.arguments.len(),
            place.map(|place| place.1),
        ))?;
        let mut capture = Capture { object: object.clone().unbind(), failure: None };
        let takes_item = kernel.takes_item(grid, args);
        let item = takes_item.then_some(if let GridKind::Range(ndim) = kind {
            ArgumentType::Item(ndim)
        } else {
            ArgumentType::NdItem(kind.ndim())
        });
        let types = item
            .into_iter()
            .map(Ok)
            .chain(args.iter().map(|arg| argument_type(&arg, &capture)))
            .collect::<PyResult<Vec<_>>>()?;
        let request = Request { function: Handle(0), arguments: &types, grid: kind, target: &target, purpose };
        let typed = py.detach(|| on_compiler_stack(|| Ok(type_kernel(&mut capture, &request)?)));
        capture.failure.map_or(Ok(()), Err)?;
        let snapshot = hook(py, "_capture", "snapshot")?;
        Ok(Form {
            kernel: lapilli_runtime::Kernel::new(typed.or_raise(py)?, !IS_GENERAL.load(Relaxed)),
            setting: (place.map_or(0, |place| place.0.id), kind, takes_item),
            key: arguments.key.clone(),
            constants: arguments
                .constants
                .iter()
                .map(|constant| Ok(snapshot.call1((constant,))?.unbind()))
                .collect::<PyResult<_>>()?,
            guards: object.getattr("guards")?.try_iter()?.map(|guard| Guard::new(&guard?)).collect::<PyResult<_>>()?,
            captured: object.getattr("arrays")?.extract()?,
            objects: object.call_method0("exceptions")?.unbind(),
            signature: format!(
                "{}({})",
                kernel.name,
                types.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
            ),
            last_origin: Mutex::default(),
            simulation: OnceLock::new(),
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
            is_essential,
            is_probe,
            forms: Mutex::default(),
            last_run: Mutex::default(),
        }
    }

    /// `kernel[groups, local_size]`, with a device as an optional third item.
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

    /// Prepares a launch over exactly this extent, which is a size or a tuple of sizes.
    #[pyo3(signature = (extent, device=None, local_size=None))]
    fn forall(
        this: Bound<Self>,
        extent: &Bound<PyAny>,
        device: Option<Py<PyAny>>,
        local_size: Option<&Bound<PyAny>>,
    ) -> PyResult<Launcher> {
        Ok(Launcher { grid: Grid::of_extent(extent, local_size)?, kernel: this.unbind(), device })
    }

    /// Compiles for a launch on a device without making it.
    fn _prepare(this: &Bound<Self>, grid: Grid, args: &Bound<PyTuple>, index: usize) -> PyResult<Compiled> {
        launch::on_device(this, &grid, args, index, None)
    }

    fn _run(this: &Bound<Self>, grid: Grid, args: &Bound<PyTuple>, index: usize, caller: Caller) -> PyResult<Compiled> {
        launch::on_device(this, &grid, args, index, Some(caller))
    }

    /// Types the kernel for the simulator. Gives whether it takes an item, and what
    /// `prepare` has made of the places where its types join.
    fn _simulation<'py>(
        this: &Bound<'py, Self>,
        grid: Grid,
        args: &Bound<'py, PyTuple>,
        prepare: &Bound<'py, PyAny>,
    ) -> PyResult<(bool, Py<PyAny>)> {
        let (py, mut arguments) = (this.py(), Arguments::default());
        args.iter().try_for_each(|arg| arguments.add(&arg))?;
        grid.geometry.check(&simulator_target()).or_raise(py)?;
        let form = KernelBase::form(this, &grid, args, &arguments, None)?;
        let typed = &form.kernel.typed;
        if form.simulation.get().is_none() {
            form.simulation.set(prepare.call1((promotions::to_python(py, &typed.promotions)?,))?.unbind()).ok();
        }
        Ok((form.setting.2, form.simulation.get().map_or(py.None(), |made| made.clone_ref(py))))
    }

    /// Types a device function on its own, to find its mistakes.
    fn _check_helper(this: &Bound<Self>, grid: Grid, args: &Bound<PyTuple>) -> PyResult<()> {
        let mut arguments = Arguments::default();
        args.iter().try_for_each(|arg| arguments.add(&arg))?;
        KernelBase::type_for(this, &grid, args, &arguments, None, Purpose::CheckHelper).map(drop)
    }

    #[getter]
    fn _last_run(&self) -> Option<Compiled> {
        self.last_run.lock().clone()
    }

    /// The argument types that the kernel has been typed for.
    #[getter]
    fn signatures(&self) -> Vec<String> {
        let mut signatures: Vec<_> = self.forms.lock().iter().map(|form| form.signature.clone()).collect();
        signatures.sort();
        signatures.dedup();
        signatures
    }

    // A kernel's guards hold its globals, which hold the kernel.
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        let Some(forms) = self.forms.try_lock() else { return Ok(()) };
        forms.iter().try_for_each(|form| {
            let guarded = form.guards.iter().flat_map(Guard::objects);
            guarded.chain(&form.constants).chain(form.simulation.get()).try_for_each(|object| visit.call(object))
        })
    }

    fn __clear__(&self) {
        let forms = std::mem::take(&mut *self.forms.lock());
        drop(forms);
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

/// One variant of a kernel.
#[pyclass(frozen, module = "lapilli._native")]
#[derive(Clone)]
pub struct Compiled {
    pub program: Arc<Program>,
    pub grid: Grid,
}

#[pymethods]
impl Compiled {
    #[getter]
    fn grid(&self) -> Grid {
        self.grid
    }

    /// The slots of the arrays that it may write.
    #[getter]
    fn written(&self) -> Vec<u16> {
        self.program.variant.typed.written.slots().collect()
    }

    /// The work-items along each axis that one invocation runs.
    #[getter]
    fn tile(&self) -> [u32; 3] {
        self.program.variant.tiling.tile
    }

    fn llvm_ir(&self, py: Python, optimised: bool) -> PyResult<String> {
        py.detach(|| on_compiler_stack(|| Ok(self.program.variant.llvm_ir(optimised)?))).or_raise(py)
    }

    fn spirv_text(&self, py: Python) -> PyResult<String> {
        self.program.variant.spirv_text().or_raise(py)
    }

    fn spirv_binary<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, &self.program.variant.spirv.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())
    }
}
