//! One variant of a kernel, for inspection.

use std::sync::Arc;

use lapilli_compiler::source::Line;
use lapilli_compiler::{Annotated, Variant};
use lapilli_runtime::{Ready, on_compiler_stack};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::errors::OrRaise;
use crate::grid::Grid;

/// The index of a function among `sources`, and a line of its file.
type Where = (u32, u32);

#[derive(Clone)]
pub enum Code {
    Runnable(Ready),
    /// A device function on its own, which has only LLVM IR.
    Helper(Arc<Variant>),
}

#[pyclass(frozen, module = "lapilli._native")]
#[derive(Clone)]
pub struct Compiled {
    pub code: Code,
    #[pyo3(get)]
    pub grid: Grid,
}

fn place(line: Line) -> Where {
    (line.source, line.number)
}

impl Compiled {
    fn variant(&self) -> &Variant {
        match &self.code {
            Code::Runnable(ready) => &ready.program.variant,
            Code::Helper(variant) => variant,
        }
    }

    fn ready(&self) -> PyResult<&Ready> {
        match &self.code {
            Code::Runnable(ready) => Ok(ready),
            Code::Helper(_) => {
                Err(pyo3::exceptions::PyValueError::new_err("a device function has SPIR-V only as part of a kernel"))
            }
        }
    }

    fn listing(
        &self,
        py: Python,
        list: impl Fn(&Variant) -> Result<Annotated, lapilli_compiler::Error> + Sync,
    ) -> PyResult<Vec<(String, Option<Where>)>> {
        let rows = py.detach(|| on_compiler_stack(|| Ok(list(self.variant())?))).or_raise(py)?;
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
        self.listing(py, |variant| variant.llvm_ir(optimised))
    }

    fn spirv_rows(&self, py: Python) -> PyResult<Vec<(String, Option<Where>)>> {
        self.ready().and_then(|_| self.listing(py, Variant::spirv_text))
    }

    fn spirv_binary<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(
            py,
            &self.ready()?.program.module.spirv.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>(),
        ))
    }

    fn statistics(&self, py: Python) -> PyResult<Vec<(String, String)>> {
        let ready = self.ready()?;
        py.detach(|| on_compiler_stack(|| ready.statistics())).or_raise(py)
    }
}
