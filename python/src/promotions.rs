//! Hands the compiler's record of joined types to the simulator, as nested tuples.

use lapilli_compiler::typed::{Place, Promoted, Promotion};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::types::class_of;

/// Each entry is a kind, a site, the turns to which it applies, a variable's name, and a type or further entries.
pub fn to_python<'py>(py: Python<'py>, promotions: &[Promotion]) -> PyResult<Bound<'py, PyAny>> {
    let entry = |promotion: &Promotion| {
        let (kind, name, detail) = match &promotion.place {
            Place::After(name, ty) => ("after", &**name, promoted(py, ty)?),
            Place::Turn(name, ty) => ("turn", &**name, promoted(py, ty)?),
            Place::Value(ty) => ("value", "", promoted(py, ty)?),
            Place::Return(ty) => ("return", "", promoted(py, ty)?),
            Place::Bound(..) => return Ok(None),
            Place::Call(inner) => ("call", "", to_python(py, inner)?),
        };
        let site = |site: [u32; 4]| (site[0], site[1], site[2], site[3]);
        let turns = PyTuple::new(py, promotion.turns.iter().map(|&(repeated, turn)| (site(repeated), turn)))?;
        (kind, site(promotion.site), turns, name, detail).into_bound_py_any(py).map(Some)
    };
    PyTuple::new(py, promotions.iter().map(entry).filter_map(Result::transpose).collect::<PyResult<Vec<_>>>()?)?
        .into_bound_py_any(py)
}

fn promoted<'py>(py: Python<'py>, ty: &Promoted) -> PyResult<Bound<'py, PyAny>> {
    match ty {
        Promoted::Unchanged => Ok(py.None().into_bound(py)),
        Promoted::Number(ty) => class_of(py, *ty),
        Promoted::Tuple(items) => {
            PyTuple::new(py, items.iter().map(|item| promoted(py, item)).collect::<PyResult<Vec<_>>>()?)?
                .into_bound_py_any(py)
        }
    }
}
