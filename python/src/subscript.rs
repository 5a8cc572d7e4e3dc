//! Indexes an array by integers, slices, None and `...`. The package has every other kind of key, and every error.

use lapilli_compiler::abi::launch::Extents;
use lapilli_compiler::limits;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PySlice, PyTuple};

use crate::array::Array;

/// What a key selects. It has at least one element.
pub struct Selected {
    /// In bytes, from the array's first element.
    pub offset: i64,
    pub shape: Extents,
    pub strides: Extents,
    /// Whether NumPy would give a number rather than a view.
    pub is_element: bool,
}

pub fn select(array: &Array, key: &Bound<PyAny>) -> Option<Selected> {
    match key.cast_exact::<PyTuple>() {
        Ok(parts) => select_by(array, parts.iter()),
        Err(_) => select_by(array, std::iter::once(key.clone())),
    }
}

fn select_by<'py>(array: &Array, parts: impl ExactSizeIterator<Item = Bound<'py, PyAny>>) -> Option<Selected> {
    let (extents, steps) = (&array.elements.shape, &array.elements.strides);
    if extents.is_empty() || extents.contains(&0) || parts.len() > 2 * limits::DIMENSIONS {
        return None;
    }
    let parts: smallvec::SmallVec<[_; 4]> = parts.collect();
    let (mut offset, mut shape, mut strides) = (0, Extents::new(), Extents::new());
    let (mut axis, mut has_ellipsis) = (0, false);
    for (position, part) in parts.iter().enumerate() {
        if part.is_exact_instance_of::<PyInt>() {
            let (index, extent) = (part.extract::<i64>().ok()?, *extents.get(axis)?);
            offset += (-extent..extent).contains(&index).then(|| index.rem_euclid(extent))? * steps[axis];
            axis += 1;
        } else if let Ok(slice) = part.cast::<PySlice>() {
            let chosen = slice.indices(*extents.get(axis)? as isize).ok().filter(|chosen| chosen.slicelength > 0)?;
            offset += chosen.start as i64 * steps[axis];
            shape.push(chosen.slicelength as i64);
            strides.push(
                (chosen.step.unsigned_abs() <= extents[axis] as usize).then(|| chosen.step as i64 * steps[axis])?,
            );
            axis += 1;
        } else if part.is_none() {
            shape.push(1);
            strides.push(0);
        } else if part.is(part.py().Ellipsis()) && !has_ellipsis {
            let later = parts[position + 1..].iter().filter(|part| !part.is_none()).count();
            let end = extents.len().checked_sub(later).filter(|&end| end >= axis)?;
            shape.extend_from_slice(&extents[axis..end]);
            strides.extend_from_slice(&steps[axis..end]);
            (axis, has_ellipsis) = (end, true);
        } else {
            return None;
        }
    }
    shape.extend_from_slice(&extents[axis..]);
    strides.extend_from_slice(&steps[axis..]);
    Some(Selected { offset, is_element: shape.is_empty() && !has_ellipsis, shape, strides })
}
