//! A specialisation is a kernel typed for one signature, one device and one set of captured values.
//!
//! The runtime compiles one or more variants of each, which differ in what they assume about shapes and alignment.

use std::hash::BuildHasher;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use lapilli_compiler::abi::grid::Grid as GridKind;
use lapilli_compiler::abi::launch::{Argument, Launch};
use lapilli_compiler::abi::target::Target;
use lapilli_compiler::front::{Probes, Purpose, Request};
use lapilli_compiler::host::{ArgumentType, ArrayType};
use lapilli_compiler::ir::Handle;
use lapilli_compiler::{TypedKernel, type_kernel};
use lapilli_runtime::{Effort, Tag};
use parking_lot::Mutex;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use rustc_hash::FxBuildHasher;

use crate::arguments::{Arguments, Token, argument_type};
use crate::array::Array;
use crate::callbacks::callbacks;
use crate::capture::Capture;
use crate::device::IS_GENERAL;
use crate::errors::{OrRaise, compiling};
use crate::guards::{Guard, Held, Read};
use crate::kernel::KernelBase;

/// What a specialisation depends on besides the arguments and the captured values.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Setting {
    /// The device's id, or 0 for the simulator.
    pub device: u64,
    pub grid: GridKind,
    /// Whether the kernel takes an item as its first parameter.
    pub takes_item: bool,
    pub probes: Probes,
}

/// Tells one specialisation from the others, so that tools can compare a kernel with what it was before an edit.
#[pyclass(frozen, get_all, module = "lapilli._native")]
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Typing {
    pub serial: u64,
    /// This is the same for the same argument types and setting, whatever the source and the captured values are.
    pub family: u64,
}

/// A captured value that each launch passes after the user's own arguments.
enum Hidden {
    Array(Held),
    /// The current value of the guard with this index.
    Number(usize),
}

/// Counts a specialisation's launches.
#[pyclass(frozen, module = "lapilli._native")]
#[derive(Default)]
pub struct Counter(pub AtomicU64);

#[pymethods]
impl Counter {
    #[getter]
    fn count(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

pub struct Specialisation {
    pub setting: Setting,
    pub key: Vec<Token>,
    pub typing: Typing,
    /// What it was typed for, from which it can be typed again.
    types: Vec<ArgumentType>,
    pub launch: Launch,
    constants: Vec<Held>,
    guards: Vec<Guard>,
    /// The indices of the guards whose values hold NumPy arrays.
    table_guards: Vec<usize>,
    /// Keeps all that was captured alive until the first launch, since a property may have made it just for us.
    until_launched: Mutex<Option<Py<PyAny>>>,
    hidden: Vec<Hidden>,
    /// The exception classes that it may raise, by handle.
    pub objects: Py<PyAny>,
    pub kernel: lapilli_runtime::Kernel,
    /// The kernel with the instrumentation for each kind of `Watch`.
    pub watched: [OnceLock<lapilli_runtime::Kernel>; 2],
    pub signature: String,
    /// Its entry in the package's log of compilations.
    pub entry: Py<PyAny>,
    pub launches: Py<Counter>,
    /// The tag of the last launch, which the next from the same line can share.
    pub last_origin: Mutex<Option<Tag>>,
    /// What the simulator makes of it.
    pub simulation: OnceLock<Py<PyAny>>,
}

/// A request for a new specialisation.
pub struct TypingRequest<'a, 'py> {
    pub kernel: &'a Bound<'py, PyAny>,
    pub args: &'a Bound<'py, PyTuple>,
    pub arguments: &'a Arguments,
    pub setting: Setting,
    pub device_index: Option<usize>,
    pub target: Target,
    pub purpose: Purpose,
    /// The captured NumPy arrays that are on the device already, by identity.
    pub staged: Option<&'a Bound<'py, PyAny>>,
}

pub struct Typed<'py> {
    pub typed: TypedKernel,
    pub capture: Bound<'py, PyAny>,
    pub types: Vec<ArgumentType>,
}

/// Types a kernel, with `object` to answer for Python. `types` gives those of the arguments.
fn type_for<'py>(
    object: Bound<'py, PyAny>,
    types: impl FnOnce(&Capture) -> PyResult<Vec<ArgumentType>>,
    (Setting { grid, probes, .. }, target, purpose, launch): (Setting, Target, Purpose, Launch),
) -> PyResult<Typed<'py>> {
    let (py, mut capture) = (object.py(), Capture { object: object.clone().unbind(), failure: None });
    let types = types(&capture)?;
    let arguments = types.clone();
    let (typed, capture) = compiling(py, move || {
        let request = Request {
            function: Handle(0),
            arguments: &arguments,
            grid,
            target: &target,
            purpose,
            probes,
            launch: &launch,
        };
        Ok((type_kernel(&mut capture, &request), capture))
    })?;
    capture.failure.map_or(Ok(()), Err)?;
    Ok(Typed { typed: typed.or_raise(py)?, capture: object, types })
}

impl<'py> TypingRequest<'_, 'py> {
    /// Types the kernel, with the captured numbers of these names as inputs.
    fn type_with(&self, changing: &[Bound<'py, PyAny>]) -> PyResult<Typed<'py>> {
        let (launch, Setting { grid, takes_item, .. }) = (&self.arguments.launch, self.setting);
        let facts = (self.kernel, launch.arguments.len(), self.device_index, changing, self.staged);
        let item = takes_item.then_some(if let GridKind::Range(ndim) = grid {
            ArgumentType::Item(ndim)
        } else {
            ArgumentType::NdItem(grid.ndim())
        });
        type_for(
            callbacks()?.new_capture.bind(self.kernel.py()).call1(facts)?,
            |capture| {
                item.into_iter().map(Ok).chain(self.args.iter().map(|arg| argument_type(&arg, capture))).collect()
            },
            (self.setting, self.target.clone(), self.purpose, launch.clone()),
        )
    }

    fn effort(&self) -> PyResult<Effort> {
        Ok(match self.kernel.cast::<KernelBase>()?.get().is_essential {
            _ if IS_GENERAL.load(Relaxed) || self.setting.probes != Probes::default() => Effort::General,
            true => Effort::Thorough,
            false => Effort::Quick,
        })
    }

    /// Types the kernel, and turns what the compiler read from Python into guards.
    pub fn specialise(&self) -> PyResult<Specialisation> {
        static SERIAL: AtomicU64 = AtomicU64::new(1);
        let (py, start) = (self.kernel.py(), Instant::now());
        let mut typing = self.type_with(&[])?;
        let arguments = typing.types.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        let signature = format!("{}({arguments})", self.kernel.getattr("__name__")?);
        let launches = Py::new(py, Counter::default())?;
        let entry = callbacks()?.new_log_entry.bind(py).call1((
            &typing.capture,
            &signature,
            &launches,
            self.purpose == Purpose::Launch && self.setting.probes == Probes::default(),
            (
                &self.target.name,
                format!("{:?}", self.setting.grid),
                typing.typed.fixed_extents.iter().map(|extent| extent.1).collect::<Vec<_>>(),
            ),
        ))?;

        // A number that keeps changing becomes an input, unless the kernel's meaning depends on knowing it.
        let mut changing = Vec::new();
        for name in entry.getattr("changing_numbers")?.try_iter()? {
            changing.push(name?);
            match self.type_with(&changing) {
                Ok(other) if other.typed.means_the_same(&typing.typed) => typing = other,
                Err(error) if !error.is_instance(py, callbacks()?.compile_error.bind(py)) => return Err(error),
                _ => drop(changing.pop()),
            }
        }
        entry.call_method1("typed", (start.elapsed().as_secs_f64(), changing))?;

        let (Typed { typed, capture, types }, snapshot) = (typing, callbacks()?.snapshot.bind(py));
        let hidden = |item: Bound<PyAny>| match item.is_instance_of::<Array>() {
            false => item.extract().map(Hidden::Number),
            true if capture.call_method1("is_own", (&item,))?.is_truthy()? => {
                Ok(Hidden::Array(Held::Strong(item.unbind())))
            }
            true => Held::new(item, self.kernel).map(Hidden::Array),
        };
        Ok(Specialisation {
            kernel: lapilli_runtime::Kernel::new(typed, self.effort()?),
            watched: Default::default(),
            typing: Typing {
                serial: SERIAL.fetch_add(1, Relaxed),
                family: FxBuildHasher.hash_one((self.setting, &self.arguments.key)),
            },
            types,
            launch: self.arguments.launch.clone(),
            setting: self.setting,
            key: self.arguments.key.clone(),
            constants: self
                .arguments
                .constants
                .iter()
                .map(|constant| Held::new(snapshot.call1((constant,))?, self.kernel))
                .collect::<PyResult<_>>()?,
            guards: capture
                .getattr("reads")?
                .try_iter()?
                .map(|read| Guard::new(read?.cast::<Read>()?.get(), self.kernel))
                .collect::<PyResult<_>>()?,
            table_guards: capture.getattr("table_guards")?.extract()?,
            until_launched: Mutex::new((self.purpose == Purpose::Launch).then(|| capture.clone().unbind())),
            hidden: capture.getattr("hidden")?.try_iter()?.map(|item| hidden(item?)).collect::<PyResult<_>>()?,
            objects: capture.call_method0("exceptions")?.unbind(),
            signature,
            entry: entry.unbind(),
            launches,
            last_origin: Mutex::default(),
            simulation: OnceLock::new(),
        })
    }
}

impl Specialisation {
    /// Whether it is valid for these arguments and for the current captured values.
    pub fn matches(&self, py: Python, arguments: &Arguments) -> PyResult<bool> {
        let fixed = &self.kernel.typed.fixed_extents;
        if fixed.iter().any(|&(input, extent)| arguments.launch.input(input) != Some(extent as u64)) {
            return Ok(false);
        }
        let constants = arguments.constants.iter().zip(&self.constants).map(|(given, own)| own.is_same(given.bind(py)));
        constants
            .chain(self.guards.iter().map(|guard| guard.holds(py)))
            .find(|holds| !matches!(holds, Ok(true)))
            .unwrap_or(Ok(true))
    }

    /// Whether the helpers and captured values are still those that it was compiled with.
    pub fn is_current(&self, py: Python) -> PyResult<bool> {
        self.guards.iter().try_fold(true, |all, guard| Ok(all && guard.holds(py)?))
    }

    /// Types the kernel anew for the same arguments and another target. Captured numbers are constants in the result.
    pub fn typed_for<'py>(&self, kernel: &Bound<'py, PyAny>, target: Target) -> PyResult<Typed<'py>> {
        fn renew(
            ty: &ArgumentType,
            constants: &mut std::slice::Iter<Held>,
            capture: &Capture,
            py: Python,
        ) -> PyResult<ArgumentType> {
            let constant =
                matches!(ty, ArgumentType::Tuple(..) | ArgumentType::Static(_)).then(|| constants.next()).flatten();
            match (ty, constant.and_then(|held| held.get(py))) {
                (ArgumentType::Tuple(items, _), Some(class)) => {
                    let (class, items) =
                        (capture.tuple_class(&class)?, items.iter().map(|item| renew(item, constants, capture, py)));
                    Ok(ArgumentType::Tuple(items.collect::<PyResult<_>>()?, class))
                }
                (ArgumentType::Static(_), Some(value)) => argument_type(&value, capture),
                (ArgumentType::Static(_), None) => {
                    Err(PyRuntimeError::new_err("an argument of that launch has been deleted"))
                }
                // Any contiguous array of such elements must do.
                (ArgumentType::Array(array), _) => {
                    let alignment = 1 << (array.element.size() | u32::from(array.alignment)).trailing_zeros();
                    Ok(ArgumentType::Array(ArrayType { alignment, ..array.clone() }))
                }
                _ => Ok(ty.clone()),
            }
        }
        let (py, mut constants, nothing) = (kernel.py(), self.constants.iter(), None::<usize>);
        let facts = (kernel, self.launch.arguments.len(), nothing, PyTuple::empty(py), nothing);
        type_for(
            callbacks()?.new_capture.bind(py).call1(facts)?,
            |capture| self.types.iter().map(|ty| renew(ty, &mut constants, capture, py)).collect(),
            (Setting { probes: Probes::default(), ..self.setting }, target, Purpose::Launch, self.launch.clone()),
        )
    }

    /// Appends the captured values that are passed at run time.
    pub fn add_hidden(&self, py: Python, arguments: &mut Arguments) -> PyResult<()> {
        let _captured = self.until_launched.lock().take();
        for hidden in &self.hidden {
            match hidden {
                Hidden::Array(array) => {
                    let array = array
                        .get(py)
                        .ok_or_else(|| PyRuntimeError::new_err("a captured array was deleted during a launch"))?;
                    arguments.add_array(py, array.cast::<Array>()?.get());
                }
                Hidden::Number(guard) => {
                    arguments.launch.arguments.push(Argument::Number(self.guards[*guard].bits(py)?))
                }
            }
        }
        Ok(())
    }

    /// The current values of the captured variables that hold NumPy arrays.
    pub fn tables<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        self.table_guards.iter().filter_map(|&guard| self.guards[guard].current(py).transpose()).collect()
    }

    fn held(&self) -> impl Iterator<Item = &Held> {
        self.guards.iter().flat_map(Guard::held).chain(&self.constants)
    }

    /// Whether an object that it was compiled for has died, so that no launch can use it again.
    pub fn is_dead(&self, py: Python) -> bool {
        self.held().any(|held| held.get(py).is_none())
    }

    /// The Python objects through which it may be part of a cycle.
    pub fn objects(&self) -> impl Iterator<Item = &Py<PyAny>> {
        self.held().map(Held::reference).chain(self.simulation.get())
    }
}
