//! A kernel typed for one signature, device and set of captured values.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use lapilli_compiler::front::{Purpose, Request};
use lapilli_compiler::host::{ArgumentType, Grid as GridKind, Handle};
use lapilli_compiler::launch::Argument;
use lapilli_compiler::target::Target;
use lapilli_compiler::{TypedKernel, type_kernel};
use lapilli_runtime::{Tag, on_compiler_stack};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::arguments::{Arguments, Token, argument_type};
use crate::array::Array;
use crate::capture::Capture;
use crate::device::IS_GENERAL;
use crate::errors::OrRaise;
use crate::guards::{Guard, is_same};
use crate::hook;

/// The device's id, the grid, and whether there is an item.
pub type Setting = (u64, GridKind, bool);

/// What a launch passes after the arguments.
enum Hidden {
    Array(Py<Array>),
    /// Today's value of the guard with this index.
    Number(usize),
}

/// Counts a form's launches.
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

pub struct Form {
    pub setting: Setting,
    pub key: Vec<Token>,
    constants: Vec<Py<PyAny>>,
    guards: Vec<Guard>,
    hidden: Vec<Hidden>,
    /// The objects that its faults may name, by handle.
    pub objects: Py<PyAny>,
    pub kernel: lapilli_runtime::Kernel,
    /// The same for the race checker.
    pub watched: OnceLock<lapilli_runtime::Kernel>,
    pub signature: String,
    /// Its line in the package's record of what was compiled.
    pub entry: Py<PyAny>,
    pub launches: Py<Counter>,
    /// The tag of the last launch, which the next from the same line can share.
    pub last_origin: Mutex<Option<Tag>>,
    /// What the simulator makes of it.
    pub simulation: OnceLock<Py<PyAny>>,
}

/// All that typing needs.
pub struct Order<'a, 'py> {
    pub kernel: &'a Bound<'py, PyAny>,
    pub args: &'a Bound<'py, PyTuple>,
    pub arguments: &'a Arguments,
    pub setting: Setting,
    pub device_index: Option<usize>,
    pub target: Target,
    pub purpose: Purpose,
}

struct Typing<'py> {
    typed: TypedKernel,
    capture: Bound<'py, PyAny>,
    types: Vec<ArgumentType>,
}

impl<'py> Order<'_, 'py> {
    /// Types the kernel, with the captured numbers of these names as inputs.
    fn type_with(&self, changing: &[Bound<'py, PyAny>]) -> PyResult<Typing<'py>> {
        let (py, (_, grid, takes_item)) = (self.kernel.py(), self.setting);
        let object = hook(py, "_capture", "Capture")?.call1((
            self.kernel,
            self.arguments.launch.arguments.len(),
            self.device_index,
            changing,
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
        let request =
            Request { function: Handle(0), arguments: &types, grid, target: &self.target, purpose: self.purpose };
        let typed = py.detach(|| on_compiler_stack(|| Ok(type_kernel(&mut capture, &request)?)));
        capture.failure.map_or(Ok(()), Err)?;
        Ok(Typing { typed: typed.or_raise(py)?, capture: object, types })
    }

    pub fn fulfil(&self) -> PyResult<Form> {
        let (py, start) = (self.kernel.py(), Instant::now());
        let mut typing = self.type_with(&[])?;
        let arguments = typing.types.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        let signature = format!("{}({arguments})", self.kernel.getattr("__name__")?);
        let launches = Py::new(py, Counter::default())?;
        let entry = hook(py, "_ledger", "Entry")?.call1((
            &typing.capture,
            &signature,
            &launches,
            self.purpose == Purpose::Launch,
        ))?;

        // A number that keeps changing becomes an input, unless the kernel's meaning depends on knowing it.
        let mut changing = Vec::new();
        for name in entry.getattr("restless")?.try_iter()? {
            changing.push(name?);
            match self.type_with(&changing) {
                Ok(other) if other.typed.means_the_same(&typing.typed) => typing = other,
                Err(error) if !error.is_instance(py, &hook(py, "_errors", "CompileError")?) => return Err(error),
                _ => drop(changing.pop()),
            }
        }
        entry.call_method1("typed", (start.elapsed().as_secs_f64(), changing))?;

        let (Typing { typed, capture, .. }, snapshot) = (typing, hook(py, "_values", "snapshot")?);
        let hidden = |item: Bound<PyAny>| match item.cast::<Array>() {
            Ok(array) => Ok(Hidden::Array(array.clone().unbind())),
            Err(_) => item.extract().map(Hidden::Number),
        };
        Ok(Form {
            kernel: lapilli_runtime::Kernel::new(typed, !IS_GENERAL.load(Relaxed)),
            watched: OnceLock::new(),
            setting: self.setting,
            key: self.arguments.key.clone(),
            constants: self
                .arguments
                .constants
                .iter()
                .map(|constant| Ok(snapshot.call1((constant,))?.unbind()))
                .collect::<PyResult<_>>()?,
            guards: capture.getattr("guards")?.try_iter()?.map(|guard| Guard::new(&guard?)).collect::<PyResult<_>>()?,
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

impl Form {
    pub fn suits(&self, py: Python, arguments: &Arguments) -> PyResult<bool> {
        let constants =
            arguments.constants.iter().zip(&self.constants).map(|(given, own)| is_same(given.bind(py), own.bind(py)));
        constants
            .chain(self.guards.iter().map(|guard| guard.holds(py)))
            .find(|holds| !matches!(holds, Ok(true)))
            .unwrap_or(Ok(true))
    }

    pub fn add_hidden(&self, py: Python, arguments: &mut Arguments) -> PyResult<()> {
        for hidden in &self.hidden {
            match hidden {
                Hidden::Array(array) => arguments.add_array(py, array.get()),
                Hidden::Number(guard) => {
                    arguments.launch.arguments.push(Argument::Number(self.guards[*guard].bits(py)?))
                }
            }
        }
        Ok(())
    }

    /// The Python objects through which it may be part of a cycle.
    pub fn objects(&self) -> impl Iterator<Item = &Py<PyAny>> {
        self.guards.iter().flat_map(Guard::objects).chain(&self.constants).chain(self.simulation.get())
    }
}
