//! A specialisation is a kernel typed for one signature, one device and one set of captured values.
//!
//! The runtime compiles one or more variants of each, which differ in what they assume about shapes and alignment.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use lapilli_compiler::abi::grid::Grid as GridKind;
use lapilli_compiler::abi::launch::Argument;
use lapilli_compiler::abi::target::Target;
use lapilli_compiler::front::{Purpose, Request};
use lapilli_compiler::host::ArgumentType;
use lapilli_compiler::ir::Handle;
use lapilli_compiler::{TypedKernel, type_kernel};
use lapilli_runtime::{Effort, Tag};
use parking_lot::Mutex;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::arguments::{Arguments, Token, argument_type};
use crate::array::Array;
use crate::callbacks::callbacks;
use crate::capture::Capture;
use crate::device::IS_GENERAL;
use crate::errors::{OrRaise, compiling};
use crate::guards::{Guard, Held, Read};
use crate::kernel::KernelBase;

/// The device's id, the kind of grid, and whether the kernel takes an item as its first parameter.
pub type Setting = (u64, GridKind, bool);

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
    /// The kernel with the race checker's instrumentation.
    pub watched: OnceLock<lapilli_runtime::Kernel>,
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

struct Typing<'py> {
    typed: TypedKernel,
    capture: Bound<'py, PyAny>,
    types: Vec<ArgumentType>,
}

impl<'py> TypingRequest<'_, 'py> {
    /// Types the kernel, with the captured numbers of these names as inputs.
    fn type_with(&self, changing: &[Bound<'py, PyAny>]) -> PyResult<Typing<'py>> {
        let (py, (_, grid, takes_item)) = (self.kernel.py(), self.setting);
        let object = callbacks()?.new_capture.bind(py).call1((
            self.kernel,
            self.arguments.launch.arguments.len(),
            self.device_index,
            changing,
            self.staged,
        ))?;
        let mut capture = Capture { object: object.clone().unbind(), failure: None };
        let item = takes_item.then_some(if let GridKind::Range(ndim) = grid {
            ArgumentType::Item(ndim)
        } else {
            ArgumentType::NdItem(grid.ndim())
        });
        let types = item
            .into_iter()
            .map(Ok)
            .chain(self.args.iter().map(|arg| argument_type(&arg, &capture)))
            .collect::<PyResult<Vec<_>>>()?;
        let (arguments, target, purpose, launch) =
            (types.clone(), self.target.clone(), self.purpose, self.arguments.launch.clone());
        let (typed, capture) = compiling(py, move || {
            let request =
                Request { function: Handle(0), arguments: &arguments, grid, target: &target, purpose, launch: &launch };
            Ok((type_kernel(&mut capture, &request), capture))
        })?;
        capture.failure.map_or(Ok(()), Err)?;
        Ok(Typing { typed: typed.or_raise(py)?, capture: object, types })
    }

    fn effort(&self) -> PyResult<Effort> {
        Ok(match self.kernel.cast::<KernelBase>()?.get().is_essential {
            _ if IS_GENERAL.load(Relaxed) => Effort::General,
            true => Effort::Thorough,
            false => Effort::Quick,
        })
    }

    /// Types the kernel, and turns what the compiler read from Python into guards.
    pub fn specialise(&self) -> PyResult<Specialisation> {
        let (py, start) = (self.kernel.py(), Instant::now());
        let mut typing = self.type_with(&[])?;
        let arguments = typing.types.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        let signature = format!("{}({arguments})", self.kernel.getattr("__name__")?);
        let launches = Py::new(py, Counter::default())?;
        let entry = callbacks()?.new_log_entry.bind(py).call1((
            &typing.capture,
            &signature,
            &launches,
            self.purpose == Purpose::Launch,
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

        let (Typing { typed, capture, .. }, snapshot) = (typing, callbacks()?.snapshot.bind(py));
        let hidden = |item: Bound<PyAny>| match item.is_instance_of::<Array>() {
            false => item.extract().map(Hidden::Number),
            true if capture.call_method1("is_own", (&item,))?.is_truthy()? => {
                Ok(Hidden::Array(Held::Strong(item.unbind())))
            }
            true => Held::new(item, self.kernel).map(Hidden::Array),
        };
        Ok(Specialisation {
            kernel: lapilli_runtime::Kernel::new(typed, self.effort()?),
            watched: OnceLock::new(),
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
