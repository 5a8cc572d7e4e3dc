//! One variant of a kernel, for inspection.

use std::sync::{Arc, Weak};

use lapilli_compiler::Variant;
use lapilli_compiler::inspect::{self, PassReport};
use lapilli_compiler::source::{Annotated, Line};
use lapilli_runtime::{Ready, compiler_thread};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::errors::compiling;
use crate::export::{Exported, export};
use crate::grid::Grid;
use crate::specialisation::{Specialisation, Typing};

/// The index of a function among `sources`, and a line of its file.
type Where = (u32, u32);

#[derive(Clone)]
pub enum Code {
    Runnable(Ready),
    /// A device function on its own, which has only LLVM IR.
    Helper(Arc<Variant>),
    /// What a GPU would get of a variant that runs on the CPU.
    Imagined(Arc<Variant>),
}

#[pyclass(frozen, module = "lapilli._native")]
#[derive(Clone)]
pub struct Compiled {
    pub code: Code,
    #[pyo3(get)]
    pub grid: Grid,
    #[pyo3(get)]
    pub typing: Typing,
    pub spec: Weak<Specialisation>,
}

/// One step from the typed kernel to its code. See [`PassReport`].
#[pyclass(frozen, get_all, module = "lapilli._native")]
pub struct Pass {
    name: String,
    language: &'static str,
    seconds: f64,
    text: String,
    missed: Vec<(Where, String)>,
}

/// A unified diff of two listings, in which renumbering is no change.
#[pyfunction]
pub fn diff(py: Python, old: &str, new: &str) -> Vec<String> {
    py.detach(|| inspect::diff(old, new))
}

fn place(line: Line) -> Where {
    (line.source, line.number)
}

impl Compiled {
    fn variant(&self) -> &Variant {
        match &self.code {
            Code::Runnable(ready) => &ready.program.variant,
            Code::Helper(variant) | Code::Imagined(variant) => variant,
        }
    }

    fn refuse_helper(&self, what: &str) -> PyResult<()> {
        match self.code {
            Code::Helper(_) => {
                Err(PyValueError::new_err(format!("a device function has {what} only as part of a kernel")))
            }
            _ => Ok(()),
        }
    }

    /// Runs a part of the compiler on this variant.
    fn derive<T: Send + 'static>(
        &self,
        py: Python,
        work: impl FnOnce(&Compiled) -> lapilli_runtime::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let own = self.clone();
        compiling(py, move || {
            let _no_exit = compiler_thread::delay_exit();
            work(&own)
        })
    }

    fn listing(
        &self,
        py: Python,
        list: impl Fn(&Variant) -> Result<Annotated, lapilli_compiler::Error> + Send + 'static,
    ) -> PyResult<Vec<(String, Option<Where>)>> {
        let rows = self.derive(py, move |own| Ok(list(own.variant())?))?;
        Ok(rows.into_iter().map(|(text, line)| (text, line.map(place))).collect())
    }
}

#[pymethods]
impl Compiled {
    /// The slots of the arrays that it may write.
    #[getter]
    fn written(&self) -> Vec<u16> {
        self.variant().typed.written.slots().collect()
    }

    /// The work-items along each axis that one invocation runs.
    #[getter]
    fn tile(&self) -> [u32; 3] {
        self.variant().tiling.tile
    }

    /// How many of its helpers did not have to be typed again.
    #[getter]
    fn reused_helpers(&self) -> usize {
        self.variant().typed.reused_helpers
    }

    /// Each variant that tuning has timed on launches like this one: its schedule, its seconds, and whether it won.
    #[getter]
    fn tuning(&self) -> Vec<(String, f64, bool)> {
        let Code::Runnable(ready) = &self.code else { return Vec::new() };
        ready.measured().into_iter().map(|row| (row.schedule.to_string(), row.seconds, row.is_chosen)).collect()
    }

    #[getter]
    fn schedule(&self) -> String {
        self.variant().schedule.to_string()
    }

    /// The name, file, first line and text of each function.
    #[getter]
    fn sources(&self) -> Vec<(&str, &str, u32, &str)> {
        self.variant()
            .typed
            .sources
            .iter()
            .map(|source| (&*source.function, &*source.file, source.first_line, &*source.text))
            .collect()
    }

    #[getter]
    fn inputs(&self) -> Vec<[String; 3]> {
        self.variant().inputs_text()
    }

    #[getter]
    fn notes(&self) -> Vec<(Where, String)> {
        self.variant().notes().into_iter().map(|(line, text)| (place(line), text)).collect()
    }

    #[getter]
    fn variables(&self) -> Vec<(Where, String, String)> {
        self.variant().variables().into_iter().map(|(line, name, ty)| (place(line), name, ty)).collect()
    }

    fn llvm_rows(&self, py: Python, optimised: bool) -> PyResult<Vec<(String, Option<Where>)>> {
        self.listing(py, move |variant| variant.llvm_ir(optimised))
    }

    fn passes(&self, py: Python) -> PyResult<Vec<Pass>> {
        self.refuse_helper("passes")?;
        let convert = |PassReport { name, language, time, text, missed }| {
            let missed = missed.into_iter().map(|(line, reason)| (place(line), reason)).collect();
            Pass { name, language, seconds: time.as_secs_f64(), text, missed }
        };
        Ok(self.derive(py, |own| Ok(own.variant().passes()?))?.into_iter().map(convert).collect())
    }

    /// Whether the same launch would now be compiled anew, as after an edit to a helper.
    #[getter]
    fn is_stale(&self, py: Python) -> PyResult<bool> {
        self.spec.upgrade().map_or(Ok(!matches!(self.code, Code::Helper(_))), |spec| Ok(!spec.is_current(py)?))
    }

    #[getter]
    fn device_name(&self) -> &str {
        &self.variant().typed.target.name
    }

    /// None if the kernel no longer has the specialisation that this came from.
    fn exported(&self, kernel: &Bound<PyAny>, index: usize) -> PyResult<Option<Exported>> {
        self.spec.upgrade().map(|spec| export(kernel, &spec, index)).transpose()
    }

    /// The passes that `LAPILLI_DISABLE` can switch off, in the order in which they run.
    #[staticmethod]
    fn optional_passes() -> Vec<&'static str> {
        lapilli_compiler::optional_passes()
    }

    #[getter]
    fn uses_matrix_units(&self) -> bool {
        self.spec.upgrade().is_some_and(|spec| spec.kernel.typed.without_units.is_some())
    }

    /// Whether it is machine code for the CPU.
    #[getter]
    fn is_native(&self) -> bool {
        self.variant().typed.target.cpu.is_some()
    }

    /// The variant that has SPIR-V: this one, or else what a GPU would get.
    fn on_gpu(&self, py: Python) -> PyResult<Compiled> {
        self.refuse_helper("SPIR-V")?;
        let imagined = self.derive(py, |own| Ok(own.variant().on_gpu()?))?;
        Ok(Compiled {
            code: imagined.map_or(self.code.clone(), |variant| Code::Imagined(Arc::new(variant))),
            ..self.clone()
        })
    }

    fn spirv_rows(&self, py: Python) -> PyResult<Vec<(String, Option<Where>)>> {
        self.on_gpu(py)?.listing(py, Variant::spirv_text)
    }

    fn spirv_binary<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let own = self.on_gpu(py)?;
        let bytes = match &own.code {
            Code::Runnable(ready) if let Some(words) = ready.program.spirv() => {
                words.iter().flat_map(|word| word.to_ne_bytes()).collect()
            }
            _ => own.derive(py, |own| Ok(own.variant().code()?))?,
        };
        Ok(PyBytes::new(py, &bytes))
    }

    /// The driver's statistics, and the name and text of each listing that it offers. The machine code comes last.
    fn executable(&self, py: Python) -> PyResult<[Vec<(String, String)>; 2]> {
        self.refuse_helper("machine code")?;
        self.derive(py, |own| match &own.code {
            Code::Runnable(_) if own.is_native() => {
                Ok([Vec::new(), vec![("Assembly".to_owned(), own.variant().assembly()?)]])
            }
            Code::Runnable(ready) => ready.executable().map(|found| [found.statistics, found.listings]),
            _ => Ok(Default::default()),
        })
    }
}
