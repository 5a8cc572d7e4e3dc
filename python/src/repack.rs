//! Decides when a product over tiles should run on a copy of a factor, in which every row is dense and aligned.
//!
//! Many groups load each part of a factor. If its rows are strided or out of line, one copy costs less than all their
//! narrow loads.

use lapilli_compiler::abi::launch::Strided;
use lapilli_compiler::abi::target::WIDE_BYTES;
use lapilli_compiler::typed::TypedKernel;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::arguments::Arguments;
use crate::callbacks::callbacks;
use crate::grid::Grid;

/// How many times each element must be loaded for a copy to pay.
const LEAST_LOADS: u128 = 8;
/// The most that the copying kernel takes.
const MOST_AXES: usize = 4;

fn suits_wide_loads(array: &Strided) -> bool {
    let Some((&last, others)) = array.strides.split_last() else { return true };
    let is_aligned = |bytes: i64| bytes % WIDE_BYTES == 0;
    let has_aligned_rows = others.iter().zip(&array.shape).all(|(&stride, &extent)| extent == 1 || is_aligned(stride));
    last == i64::from(array.itemsize) && is_aligned(array.address as i64) && has_aligned_rows
}

/// The arguments with such copies in them, if there should be any.
pub fn repacked<'py>(
    typed: &TypedKernel,
    grid: &Grid,
    args: &Bound<'py, PyTuple>,
    arguments: &Arguments,
) -> PyResult<Option<Bound<'py, PyTuple>>> {
    let Some(factors) = typed.factors.as_ref().filter(|_| typed.target.cpu.is_none()) else { return Ok(None) };
    let product = |extents: &mut dyn Iterator<Item = u128>| extents.fold(1, u128::saturating_mul);
    let groups = product(&mut grid.geometry.global.into_iter().map(u128::from));
    let pays = |array: &Strided| {
        let [.., rows, columns] = array.shape[..] else { return false };
        // Each group is taken to load one strip, as wide as its product, along the longer axis.
        let loads = groups.saturating_mul(u128::from(factors.side) * rows.max(columns) as u128);
        let elements = product(&mut array.shape.iter().map(|&extent| extent as u128));
        let is_broadcast = array.strides.iter().zip(&array.shape).any(|(&stride, &extent)| stride == 0 && extent > 1);
        // Short rows would grow much when padded.
        let is_large =
            elements >= typed.target.saturation.into() && columns * i64::from(array.itemsize) >= 4 * WIDE_BYTES;
        is_large && loads / LEAST_LOADS >= elements && !is_broadcast && array.shape.len() <= MOST_AXES
    };
    let launch = &arguments.launch;
    let is_wanted = |&&slot: &&u16| {
        launch.array(slot).is_some_and(|array| !suits_wide_loads(array) && pays(array))
            && !typed.written.slots().any(|written| launch.overlap(slot, written))
    };
    let slots = Vec::from_iter(factors.slots.iter().filter(is_wanted));
    if slots.is_empty() {
        return Ok(None);
    }
    Ok(Some(callbacks()?.repack.bind(args.py()).call1((args, slots))?.cast_into()?))
}
