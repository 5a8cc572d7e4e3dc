//! Compiles a kernel for a program that has no Lapilli, and describes what that program must pass to it.

use std::sync::Arc;

use lapilli_compiler::Variant;
use lapilli_compiler::abi::launch::{Argument, Launch};
use lapilli_compiler::abi::layout::Field;
use lapilli_compiler::abi::schedule::Schedule;
use lapilli_compiler::abi::status::{self, Site};
use lapilli_compiler::abi::target::Target;
use lapilli_compiler::host::ArgumentType;
use lapilli_compiler::ir::dtype::{DType, Element, Kind};
use lapilli_compiler::ir::{Exception, Input, Piece};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use serde_json::{Value, json};

use crate::device::{device, measured_target};
use crate::errors::compiling;
use crate::specialisation::{Specialisation, Typed};
use crate::types::dtype_of;

/// What every Vulkan device has.
const PUSH_CONSTANT_BYTES: u32 = 128;

#[pyclass(frozen, get_all, module = "lapilli._native")]
pub struct Exported {
    spirv: Py<PyBytes>,
    /// In JSON. `docs/inspection.md` describes it.
    description: String,
    /// The dtype of each argument's elements, by slot.
    dtypes: Vec<Py<PyAny>>,
    /// The arrays that the kernel has captured, which take the slots after those.
    captured: Py<PyAny>,
}

/// Compiles the general variant for the Vulkan device with this index.
pub fn export(kernel: &Bound<PyAny>, spec: &Specialisation, index: usize) -> PyResult<Exported> {
    let py = kernel.py();
    let mut target = Target {
        push_constant_bytes: PUSH_CONSTANT_BYTES,
        ..measured_target(py, &*device(py, index)?, index)?.clone()
    };
    // No host program will run.
    target.pipeline.disabled.push("precompute".to_owned());
    let Typed { typed, capture, types } = spec.typed_for(kernel, target)?;
    let (code, variant) = compiling(py, move || {
        let variant = lapilli_compiler::compile(&Arc::new(typed), None, Schedule::QUICK)?;
        Ok((variant.code()?, variant))
    })?;

    let (mut arguments, mut dtypes, typed) = (Vec::new(), Vec::new(), &variant.typed);
    for (slot, ty) in (0u16..).zip(by_slot(&types)) {
        let fixed = |axis| {
            let is_own = |input| input == Input::Extent(slot, axis) || input == Input::LocalExtent(slot, axis);
            typed.fixed_extents.iter().find(|extent| is_own(extent.0)).map(|extent| extent.1)
        };
        let (kind, element, ndim) = match ty {
            ArgumentType::Array(array) => ("array", array.element.clone(), array.ndim),
            ArgumentType::Local(element, ndim) => ("local", element.clone(), *ndim),
            ArgumentType::Number(ty) => ("number", Element::Number(ty.dtype), 0),
            _ => continue,
        };
        dtypes.push(dtype_of(py, &element)?.unbind());
        let (name, shape) = (&typed.slot_names[usize::from(slot)], Vec::from_iter((0..ndim).map(fixed)));
        arguments.push(json!({"name": name, "kind": kind, "shape": shape, "is_written": typed.written.contains(slot)}));
    }
    let (layout, exceptions) = (variant.layout(), capture.call_method0("exceptions")?);
    let fields = |fields: &[Field]| -> PyResult<Vec<Value>> {
        let describe = |field: &Field| {
            Ok(
                json!({"offset": field.offset, "bytes": field.size(), "value": value(&variant, &spec.launch, field.input)?}),
            )
        };
        fields.iter().map(describe).collect()
    };
    let description = json!({
        "device": typed.target.name,
        "subgroup_size": typed.target.subgroup_size,
        "tile_items": typed.tile_items,
        "arguments": arguments,
        "captured": typed.slot_names.get(dtypes.len()..).unwrap_or_default(),
        "written": Vec::from_iter(typed.written.slots()),
        "push_constants": fields(&layout.pushed)?,
        "spilled": fields(&layout.spilled)?,
        "specialisation_constants": layout.specialised.iter().map(|&input| value(&variant, &spec.launch, input)).collect::<PyResult<Vec<_>>>()?,
        "shared_bytes": linear(&spec.launch, |launch| variant.shared_bytes(launch)),
        "status": {
            "bytes": status::BYTES, "fault_count": status::FAULT_COUNT, "faults": status::FAULTS,
            "printed": status::PRINTED, "prints": status::PRINTS, "print_bytes": status::PRINT_BYTES,
            "dropped": status::DROPPED, "cut_short": status::CUT_SHORT,
        },
        "sites": variant.sites.iter().map(|own| site(&variant, own, &exceptions)).collect::<PyResult<Vec<_>>>()?,
    });
    let (spirv, captured) = (PyBytes::new(py, &code).unbind(), capture.getattr("hidden")?.unbind());
    Ok(Exported { spirv, description: description.to_string(), dtypes, captured })
}

fn by_slot(types: &[ArgumentType]) -> Vec<&ArgumentType> {
    let mut found = Vec::new();
    for ty in types {
        match ty {
            ArgumentType::Tuple(items, _) => found.extend(by_slot(items)),
            ArgumentType::Array(_) | ArgumentType::Local(..) | ArgumentType::Number(_) => found.push(ty),
            _ => {}
        }
    }
    found
}

fn value(variant: &Variant, sample: &Launch, input: Input) -> PyResult<Value> {
    Ok(match input {
        Input::Scalar(slot, part) => json!(["Number", slot, part]),
        Input::Address(slot) => json!(["Address", slot]),
        Input::Extent(slot, axis) | Input::LocalExtent(slot, axis) => json!(["Extent", slot, axis]),
        Input::Stride(slot, axis) => json!(["Stride", slot, axis]),
        Input::GlobalSize(axis) => json!(["GlobalSize", axis]),
        Input::LocalSize(axis) => json!(["LocalSize", axis]),
        Input::GroupCount(axis) => json!(["GroupCount", axis]),
        Input::GroupOffset(axis) => json!(["GroupOffset", axis]),
        Input::Status => json!(["Status"]),
        Input::Spill => json!(["Spilled"]),
        Input::Serial => json!(["Constant", 1]),
        Input::Zero => json!(["Constant", 0]),
        Input::AllocationBase(_) | Input::AllocationLength(_) => {
            linear(sample, |launch| variant.direct_input(launch, input).unwrap_or(0))
        }
        Input::Computed(_) => return Err(PyRuntimeError::new_err("an exported kernel needs a host program")),
    })
}

/// Describes a quantity that is a constant plus a multiple of the elements of each `LocalAccessor`.
fn linear(sample: &Launch, quantity: impl Fn(&Launch) -> u64) -> Value {
    let locals = Vec::from_iter(
        (0..sample.arguments.len()).filter(|&slot| matches!(sample.arguments[slot], Argument::Local(_))),
    );
    let with_two_in = |longer| {
        let mut launch = sample.clone();
        locals.iter().for_each(|&slot| {
            launch.arguments[slot] = Argument::Local([1 + i64::from(Some(slot) == longer)][..].into())
        });
        quantity(&launch)
    };
    let terms = Vec::from_iter(locals.iter().map(|&slot| (slot, with_two_in(Some(slot)) - with_two_in(None))));
    json!(["Linear", with_two_in(None) - terms.iter().map(|term| term.1).sum::<u64>(), terms])
}

fn site(variant: &Variant, site: &Site, exceptions: &Bound<PyAny>) -> PyResult<Value> {
    let exception = match site.message.exception {
        Some(Exception::Named(name)) => Some(name.to_owned()),
        Some(Exception::Host(handle)) => Some(exceptions.get_item(handle.0)?.getattr("__name__")?.extract()?),
        None => None,
    };
    let mut constants = site.constants.iter();
    let pieces = site.message.pieces.iter().flat_map(|piece| {
        let mut number = |ty: DType| json!(["Number", ty.name(), constants.next()]);
        match piece {
            Piece::Text(text) => vec![json!(["Text", text])],
            Piece::Number { ty, .. } if ty.kind() == Kind::Complex => {
                vec![number(ty.dtype.real()), json!(["Text", " + "]), number(ty.dtype.real()), json!(["Text", "j"])]
            }
            Piece::Number { ty, .. } => vec![number(ty.dtype)],
            Piece::Step(_) | Piece::Start => Vec::new(),
        }
    });
    let location = variant.typed.sources.locate(site.span).map_or(String::new(), |location| location.to_string());
    Ok(json!({"exception": exception, "location": location, "pieces": pieces.collect::<Vec<_>>()}))
}
