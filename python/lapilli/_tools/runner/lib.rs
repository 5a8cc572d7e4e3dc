//! Runs one exported kernel: `launch(&Gpu::open()?, grid, &mut arguments)`.

pub mod description;
#[rustfmt::skip]
mod generated;
mod npy;
mod reports;
mod vulkan;

use description::{Field, Kind, Parameter, Value};
pub use generated::KERNEL;
pub use npy::Array;
pub use vulkan::Gpu;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Every array starts at a multiple of this.
const ALIGNMENT: u64 = 256;
/// The most elements along an axis, and work-items in a launch.
const EXTENT: u64 = 1 << 48;

pub enum Argument {
    Array(Array),
    /// The bits of the real and imaginary parts. An integer of under 32 bits is extended to 32.
    Number([u64; 2]),
    /// The shape of a `LocalAccessor`.
    Local(Vec<u64>),
}

/// Work-items along each axis, in all and in a group. Axis 0 is the fastest, and an unused axis has 1.
#[derive(Clone, Copy)]
pub struct Grid {
    pub global: [u64; 3],
    pub local: [u32; 3],
}

impl Argument {
    fn shape(&self) -> &[u64] {
        match self {
            Argument::Array(array) => &array.shape,
            Argument::Local(shape) => shape,
            Argument::Number(_) => &[],
        }
    }

    fn elements(&self) -> u64 {
        self.shape().iter().fold(1, |count, &extent| count.saturating_mul(extent))
    }

    fn data(&self) -> &[u8] {
        if let Argument::Array(array) = self { &array.data } else { &[] }
    }

    /// The kernel's own checks keep it within its arrays only if they are what it takes them for.
    fn check(&self, parameter: &Parameter) -> Result<()> {
        let Parameter { name, kind, dtype, itemsize, shape, .. } = *parameter;
        let problem = match (self, kind) {
            (Argument::Array(array), Kind::Array) if array.dtype != dtype => {
                format!("has the dtype {}, and must have {dtype}", array.dtype)
            }
            (Argument::Array(array), Kind::Array)
                if array.data.len() as u64 != self.elements().saturating_mul(itemsize) =>
            {
                "does not have as many bytes as its shape needs".to_owned()
            }
            (Argument::Array(_), Kind::Array)
            | (Argument::Local(_), Kind::Local)
            | (Argument::Number(_), Kind::Number) => {
                let suits =
                    |(&own, fixed): (&u64, &Option<u64>)| own <= EXTENT && fixed.is_none_or(|fixed| own == fixed);
                if self.shape().len() == shape.len() && self.shape().iter().zip(shape).all(suits) {
                    return Ok(());
                }
                let wanted: Vec<_> =
                    shape.iter().map(|fixed| fixed.map_or("any".to_owned(), |fixed| fixed.to_string())).collect();
                format!("has the shape {:?}, and must have [{}]", self.shape(), wanted.join(", "))
            }
            _ => "is of the wrong kind".to_owned(),
        };
        Err(format!("`{name}` {problem}").into())
    }
}

fn packed(fields: &[Field], value: impl Fn(Value) -> u64) -> Vec<u8> {
    let mut bytes = vec![0; fields.iter().map(|field| field.offset + field.bytes).max().unwrap_or(0)];
    for field in fields {
        bytes[field.offset..][..field.bytes].copy_from_slice(&value(field.value).to_le_bytes()[..field.bytes]);
    }
    bytes
}

/// Runs the kernel, and copies what it wrote back into the arrays. A fault is an error.
pub fn launch(gpu: &Gpu, grid: Grid, arguments: &mut [Argument]) -> Result<()> {
    if arguments.len() != KERNEL.parameters.len() {
        return Err(format!("`{}` takes {} arguments", KERNEL.name, KERNEL.parameters.len()).into());
    }
    let captured = KERNEL.captured.iter().map(|own| Array::from_npy(own.1).map(Argument::Array));
    let captured = captured.collect::<Result<Vec<_>>>()?;
    let parameters = Vec::from_iter(KERNEL.parameters.iter().chain(KERNEL.captured.iter().map(|own| &own.0)));
    let slots = Vec::from_iter(arguments.iter().chain(&captured));
    slots.iter().zip(&parameters).try_for_each(|(argument, parameter)| argument.check(parameter))?;
    let groups = gpu.groups_of(grid)?;
    if groups.contains(&0) {
        return Ok(());
    }

    // One buffer holds every array, and then the spilled inputs.
    let mut offsets = vec![0];
    slots.iter().for_each(|own| {
        offsets.push((offsets[offsets.len() - 1] + own.data().len() as u64).next_multiple_of(ALIGNMENT))
    });
    let spilled_at = offsets[slots.len()];
    let bytes = spilled_at + packed(KERNEL.spilled, |_| 0).len() as u64 + ALIGNMENT;
    let (mut host, device, mut status) =
        (gpu.buffer(bytes, true)?, gpu.buffer(bytes, false)?, gpu.buffer(KERNEL.status.bytes as u64, true)?);
    let (base, status_address) = (device.address, status.address);
    let value = |value, first: [u64; 3]| match value {
        Value::Constant(bits) => bits,
        Value::Number(slot, part) => {
            if let Argument::Number(bits) = slots[slot] {
                bits[part]
            } else {
                0
            }
        }
        Value::Address(slot) => base + offsets[slot],
        Value::Extent(slot, axis) => slots[slot].shape()[axis],
        Value::Stride(slot, axis) => match slots[slot] {
            Argument::Array(array) => array.stride(axis).wrapping_mul(parameters[slot].itemsize),
            _ => 0,
        },
        Value::GlobalSize(axis) => grid.global[axis],
        Value::LocalSize(axis) => grid.local[axis].into(),
        Value::GroupCount(axis) => groups[axis],
        Value::GroupOffset(axis) => first[axis],
        Value::Status => status_address,
        Value::Spilled => base + spilled_at,
        Value::Linear(constant, terms) => terms.iter().fold(constant, |total, &(slot, factor)| {
            total.saturating_add(factor.saturating_mul(slots[slot].elements().max(1)))
        }),
    };
    if value(KERNEL.shared_bytes, [0; 3]) > gpu.limits.max_compute_shared_memory_size.into() {
        return Err("this launch needs more local memory than the device has".into());
    }
    let spilled = packed(KERNEL.spilled, |own| value(own, [0; 3]));
    for (data, &offset) in slots.iter().map(|own| own.data()).chain([&spilled[..]]).zip(&offsets) {
        host.bytes()[offset as usize..][..data.len()].copy_from_slice(data);
    }
    status.bytes().fill(0);

    let constants = Vec::from_iter(KERNEL.specialisation_constants.iter().map(|&own| value(own, [0; 3]) as u32));
    gpu.run(&constants, groups, |first| packed(KERNEL.push_constants, |own| value(own, first)), &host, &device)?;
    for ((argument, parameter), offset) in arguments.iter_mut().zip(parameters).zip(offsets) {
        if let (Argument::Array(Array { data, .. }), true) = (argument, parameter.is_written) {
            let length = data.len();
            data.copy_from_slice(&host.bytes()[offset as usize..][..length]);
        }
    }
    reports::deliver(status.bytes())
}
