//! Finds the matrix units that a Vulkan device reports.

use std::ffi::{CStr, c_void};

use ash::vk;
use lapilli_compiler::abi::matrix::MatrixUnit;
use lapilli_compiler::ir::dtype::DType;

use super::discovery::lists;

/// `VK_KHR_shader_bfloat16` is newer than our bindings.
pub const BFLOAT16_EXTENSION: &CStr = c"VK_KHR_shader_bfloat16";
const BFLOAT16: vk::ComponentTypeKHR = vk::ComponentTypeKHR::from_raw(1_000_141_000);
/// Fragments start on multiples of this many bytes in shared memory.
const FRAGMENT_ALIGNMENT: u32 = 16;

/// `VkPhysicalDeviceShaderBfloat16FeaturesKHR`.
#[repr(C)]
pub struct Bfloat16Features {
    s_type: vk::StructureType,
    p_next: *mut c_void,
    has_type: vk::Bool32,
    has_dot_product: vk::Bool32,
    has_cooperative_matrix: vk::Bool32,
}

// SAFETY: it has the layout of a structure that the extension adds to this chain.
unsafe impl vk::ExtendsDeviceCreateInfo for Bfloat16Features {}

impl Bfloat16Features {
    pub fn for_matrices() -> Bfloat16Features {
        Bfloat16Features {
            s_type: vk::StructureType::from_raw(1_000_141_000),
            p_next: std::ptr::null_mut(),
            has_type: vk::TRUE,
            has_dot_product: vk::FALSE,
            has_cooperative_matrix: vk::TRUE,
        }
    }
}

/// The largest unit for each type of operand. The device must have `VK_KHR_cooperative_matrix`.
pub fn units(
    (entry, instance): (&ash::Entry, &ash::Instance),
    handle: vk::PhysicalDevice,
    extensions: &[vk::ExtensionProperties],
    lanes: u32,
) -> Vec<MatrixUnit> {
    use vk::ComponentTypeKHR as Component;
    let functions = ash::khr::cooperative_matrix::Instance::new(entry, instance);
    // SAFETY: this only reads from a device of this instance, which has the extension.
    let reported = unsafe { functions.get_physical_device_cooperative_matrix_properties(handle) }.unwrap_or_default();
    let kinds = [
        (DType::F16, Component::FLOAT16, Component::FLOAT32),
        (DType::BF16, BFLOAT16, Component::FLOAT32),
        (DType::I8, Component::SINT8, Component::SINT32),
    ];
    let largest = |(operand, factor, sum): (DType, Component, Component)| {
        let suits = |own: &&vk::CooperativeMatrixPropertiesKHR| {
            [own.a_type, own.b_type, own.c_type, own.result_type] == [factor, factor, sum, sum]
                && own.scope == vk::ScopeKHR::SUBGROUP
                && own.saturating_accumulation == vk::FALSE
                && (operand != DType::BF16 || lists(extensions, BFLOAT16_EXTENSION))
        };
        let is_regular = |&[m, n, k]: &[u32; 3]| {
            let is_aligned = |extent: u32| extent.is_power_of_two() && extent * operand.size() >= FRAGMENT_ALIGNMENT;
            [m, n, k].into_iter().all(is_aligned) && m * n >= lanes
        };
        let shapes = reported.iter().filter(suits).map(|own| [own.m_size, own.n_size, own.k_size]).filter(is_regular);
        let shape = shapes.max_by_key(|shape| shape.iter().product::<u32>())?;
        Some(MatrixUnit { operand, shape, sums: None, left: None })
    };
    kinds.into_iter().filter_map(largest).collect()
}
