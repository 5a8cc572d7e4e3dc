//! Reads a Vulkan device's features and limits, and opens it with those that kernels use.

use std::ffi::CStr;

use ash::vk;
use lapilli_compiler::abi::target::{Feature, Features, Target};
use lapilli_compiler::ir::dtype::DType;

use super::discovery::{NVIDIA, lists};
use super::matrix;
use crate::adapter::{Adapter, Kind, listed, pipeline_options, setting};
use crate::cuda;

/// The invocations that keep one of a GPU's cores busy.
const INVOCATIONS_PER_CORE: u64 = 512;

pub struct Physical {
    pub instance: ash::Instance,
    pub handle: vk::PhysicalDevice,
    pub queue_family: u32,
    pub uuid: [u8; vk::UUID_SIZE],
    pub pipeline_uuid: [u8; vk::UUID_SIZE],
    pub memory: vk::PhysicalDeviceMemoryProperties,
    /// NVIDIA's multiprocessors or AMD's compute units. Where a driver does not say, it is a low guess.
    pub cores: u64,
    pub timestamp_bits: u32,
    pub tick_nanoseconds: f32,
    pub max_groups: [u32; 3],
    /// The most bytes of one buffer.
    pub max_buffer: u64,
    pub has_statistics: bool,
    /// Whether a pipeline can ask for subgroups of the target's size, and for full ones.
    pub fixes_subgroup_size: bool,
    pub fills_subgroups: bool,
    /// Whether it has AMD's memory types that bypass the device's caches.
    pub has_uncached_memory: bool,
    /// Whether its memory is allocated so that CUDA can map it.
    pub shares_with_cuda: bool,
    is_portability_subset: bool,
}

pub fn text(name: Result<&CStr, std::ffi::FromBytesUntilNulError>) -> String {
    name.unwrap_or_default().to_string_lossy().into_owned()
}

/// The structures that a device fills in. One whose extension it lacks stays zero.
#[derive(Default)]
struct Queried<'a> {
    v11: vk::PhysicalDeviceVulkan11Properties<'a>,
    v12: vk::PhysicalDeviceVulkan12Properties<'a>,
    sizes: vk::PhysicalDeviceSubgroupSizeControlProperties<'a>,
    buffers: vk::PhysicalDeviceMaintenance4Properties<'a>,
    nvidia: vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV<'a>,
    amd: vk::PhysicalDeviceShaderCoreProperties2AMD<'a>,
    core_features: vk::PhysicalDeviceFeatures,
    v11_features: vk::PhysicalDeviceVulkan11Features<'a>,
    v12_features: vk::PhysicalDeviceVulkan12Features<'a>,
    atomics: vk::PhysicalDeviceShaderAtomicFloatFeaturesEXT<'a>,
    reconvergence: vk::PhysicalDeviceShaderMaximalReconvergenceFeaturesKHR<'a>,
    size_control: vk::PhysicalDeviceSubgroupSizeControlFeatures<'a>,
    coherence: vk::PhysicalDeviceCoherentMemoryFeaturesAMD<'a>,
    matrices: vk::PhysicalDeviceCooperativeMatrixFeaturesKHR<'a>,
}

/// Adds each structure to a chain if the device has its extension.
macro_rules! chained {
    ($chain:expr, $extensions:expr, $($name:path => $structure:expr,)*) => {{
        let mut chain = $chain;
        $(if lists($extensions, $name) { chain = chain.push_next(&mut $structure); })*
        chain
    }};
}

fn query(
    instance: &ash::Instance,
    handle: vk::PhysicalDevice,
    extensions: &[vk::ExtensionProperties],
) -> Queried<'static> {
    let mut all = Queried::default();
    let mut properties = chained!(
        vk::PhysicalDeviceProperties2::default().push_next(&mut all.v11).push_next(&mut all.v12),
        extensions,
        ash::ext::subgroup_size_control::NAME => all.sizes,
        ash::khr::maintenance4::NAME => all.buffers,
        ash::nv::shader_sm_builtins::NAME => all.nvidia,
        ash::amd::shader_core_properties2::NAME => all.amd,
    );
    let mut features = chained!(
        vk::PhysicalDeviceFeatures2::default().push_next(&mut all.v11_features).push_next(&mut all.v12_features),
        extensions,
        ash::ext::shader_atomic_float::NAME => all.atomics,
        ash::khr::shader_maximal_reconvergence::NAME => all.reconvergence,
        ash::ext::subgroup_size_control::NAME => all.size_control,
        ash::amd::device_coherent_memory::NAME => all.coherence,
        ash::khr::cooperative_matrix::NAME => all.matrices,
    );
    // SAFETY: these only read from a device of this instance, which has Vulkan 1.2 and knows every structure in the chains.
    unsafe {
        instance.get_physical_device_properties2(handle, &mut properties);
        instance.get_physical_device_features2(handle, &mut features);
    }
    all.core_features = features.features;
    all
}

/// A queue without graphics leaves a desktop responsive, and AMD's and Intel's kernel drivers give its work longer before
/// they reset the GPU.
fn queue_family(families: &[vk::QueueFamilyProperties], vendor: u32) -> Option<usize> {
    let has = |family: &vk::QueueFamilyProperties, flag| family.queue_flags.contains(flag);
    let is_preferred =
        |family| vendor != NVIDIA && !has(family, vk::QueueFlags::GRAPHICS) && family.timestamp_valid_bits > 0;
    let able = families.iter().enumerate().filter(|family| has(family.1, vk::QueueFlags::COMPUTE));
    able.min_by_key(|family| !is_preferred(family.1)).map(|family| family.0)
}

/// Describes a device, or says what it lacks.
pub fn examine(
    entry: &ash::Entry,
    instance: &ash::Instance,
    handle: vk::PhysicalDevice,
    properties: &vk::PhysicalDeviceProperties,
) -> Result<Adapter, &'static str> {
    // SAFETY: these only read from a device of this instance.
    let (families, memory, extensions) = unsafe {
        (
            instance.get_physical_device_queue_family_properties(handle),
            instance.get_physical_device_memory_properties(handle),
            instance.enumerate_device_extension_properties(handle).unwrap_or_default(),
        )
    };
    let queue_family = queue_family(&families, properties.vendor_id).ok_or("a queue for compute")?;
    (properties.api_version >= vk::API_VERSION_1_2).then_some(()).ok_or("Vulkan 1.2")?;
    let (all, limits, disabled) = (query(instance, handle, &extensions), properties.limits, listed("LAPILLI_DISABLE"));
    for (needed, name) in [
        (all.v12_features.buffer_device_address, "buffer addresses"),
        (all.v12_features.timeline_semaphore, "timeline semaphores"),
        (all.core_features.shader_int64 & u32::from(!disabled.iter().any(|name| name == "int64")), "64-bit integers"),
    ] {
        (needed == vk::TRUE).then_some(()).ok_or(name)?;
    }
    let kind = match properties.device_type {
        vk::PhysicalDeviceType::CPU => Kind::Software,
        vk::PhysicalDeviceType::DISCRETE_GPU => Kind::Discrete,
        _ => Kind::Integrated,
    };
    let mut features = features(&all);
    features.set(Feature::UnifiedMemory, kind != Kind::Discrete);
    disabled.iter().filter_map(|name| Feature::named(name)).for_each(|feature| features.set(feature, false));
    let cores = match u64::from(all.nvidia.shader_sm_count.max(all.amd.active_compute_unit_count)) {
        0 if kind == Kind::Discrete => 16,
        0 => 4,
        reported => reported,
    };
    let saturation =
        if kind == Kind::Software { u64::MAX } else { (INVOCATIONS_PER_CORE << cores.ilog2()).max(1 << 13) };
    let heaps =
        memory.memory_heaps_as_slice().iter().filter(|heap| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));

    // Vulkan lets an allocation past its limit be tried. NVIDIA's driver states 4 GiB, and makes one of any size.
    let max_allocation = if properties.vendor_id == NVIDIA { u64::MAX } else { all.v11.max_memory_allocation_size };
    let buffer_limits = [max_allocation, all.buffers.max_buffer_size];
    let physical = Physical {
        instance: instance.clone(),
        handle,
        queue_family: queue_family as u32,
        uuid: all.v11.device_uuid,
        pipeline_uuid: properties.pipeline_cache_uuid,
        memory,
        cores,
        timestamp_bits: families[queue_family].timestamp_valid_bits,
        tick_nanoseconds: limits.timestamp_period,
        max_groups: limits.max_compute_work_group_count,
        max_buffer: buffer_limits.into_iter().filter(|&limit| limit > 0).min().unwrap_or(u64::MAX),
        has_statistics: lists(&extensions, ash::khr::pipeline_executable_properties::NAME),
        fixes_subgroup_size: fixes_subgroup_size(&all),
        fills_subgroups: all.size_control.compute_full_subgroups == vk::TRUE,
        has_uncached_memory: all.coherence.device_coherent_memory == vk::TRUE,
        shares_with_cuda: lists(&extensions, ash::khr::external_memory_fd::NAME)
            && (properties.vendor_id == NVIDIA || cuda::library_override().is_some())
            && !disabled.iter().any(|name| name == "cuda"),
        is_portability_subset: lists(&extensions, ash::khr::portability_subset::NAME),
    };
    let has_matrices = [all.matrices.cooperative_matrix, all.v12_features.shader_float16] == [vk::TRUE; 2]
        && [Feature::Subgroups, Feature::MemoryModel, Feature::Storage8]
            .into_iter()
            .all(|feature| features.has(feature))
        && !disabled.iter().any(|name| name == "matrix_units");
    let matrix_units =
        has_matrices.then(|| matrix::units((entry, instance), handle, &extensions, all.v11.subgroup_size));
    let fixed_items = all.v11.subgroup_size.saturating_mul(all.sizes.max_compute_workgroup_subgroups);
    Ok(Adapter {
        kind,
        driver: format!("{} {}", text(all.v12.driver_name_as_c_str()), text(all.v12.driver_info_as_c_str())),
        target: Target {
            name: text(properties.device_name_as_c_str()),
            features,
            push_constant_bytes: limits.max_push_constants_size.min(super::dispatch::PUSH_BYTES as u32),
            shared_bytes: limits.max_compute_shared_memory_size,
            max_group_items: limits.max_compute_work_group_invocations.min(if physical.fixes_subgroup_size {
                fixed_items
            } else {
                u32::MAX
            }),
            max_group_size: limits.max_compute_work_group_size,
            subgroup_size: all.v11.subgroup_size,
            saturation: setting("LAPILLI_SATURATION").unwrap_or(saturation),
            matrix_units: matrix_units.unwrap_or_default(),
            cpu: None,
            pipeline: pipeline_options(),
        },
        memory_bytes: heaps.map(|heap| heap.size).max().unwrap_or(0),
        vulkan: Some(physical),
    })
}

fn has_one_subgroup_size(all: &Queried) -> bool {
    all.sizes.min_subgroup_size == all.sizes.max_subgroup_size
}

/// Unless it is told a size, Intel's compiler may choose narrower subgroups than the device reports.
fn fixes_subgroup_size(all: &Queried) -> bool {
    !has_one_subgroup_size(all)
        && all.size_control.subgroup_size_control == vk::TRUE
        && all.sizes.required_subgroup_size_stages.contains(vk::ShaderStageFlags::COMPUTE)
}

fn features(all: &Queried) -> Features {
    let Queried {
        core_features: core, v11_features: v11, v12_features: v12, v12: floats, atomics, reconvergence, ..
    } = all;
    use vk::SubgroupFeatureFlags as Subgroup;
    let operations = Subgroup::BASIC | Subgroup::VOTE | Subgroup::BALLOT | Subgroup::SHUFFLE | Subgroup::ARITHMETIC;
    let has_subgroups = all.v11.subgroup_supported_operations.contains(operations)
        && (has_one_subgroup_size(all) || fixes_subgroup_size(all));
    // Unless denormal modes are independent, one can be requested only if both float widths support it.
    let independent = u32::from(floats.denorm_behavior_independence != vk::ShaderFloatControlsIndependence::NONE);
    // NVIDIA's driver preserves float32 denormals without advertising it. The probe confirms that before it is used.
    let is_nvidia = u32::from(floats.driver_id == vk::DriverId::NVIDIA_PROPRIETARY);
    let (single, double) = (floats.shader_denorm_preserve_float32 | is_nvidia, floats.shader_denorm_preserve_float64);
    let mut features = Features::default();
    for (feature, present) in [
        (Feature::Float64, core.shader_float64),
        (Feature::Storage8, v12.storage_buffer8_bit_access & v12.shader_int8),
        (Feature::Storage16, v11.storage_buffer16_bit_access & core.shader_int16),
        (Feature::GlobalAtomic64, v12.shader_buffer_int64_atomics),
        (Feature::SharedAtomic64, v12.shader_shared_int64_atomics),
        (Feature::GlobalAtomicAddF32, atomics.shader_buffer_float32_atomic_add),
        (Feature::GlobalAtomicAddF64, atomics.shader_buffer_float64_atomic_add),
        (Feature::SharedAtomicAddF32, atomics.shader_shared_float32_atomic_add),
        (Feature::SharedAtomicAddF64, atomics.shader_shared_float64_atomic_add),
        (Feature::Subgroups, has_subgroups.into()),
        (Feature::Subgroups64, v12.shader_subgroup_extended_types),
        (Feature::MemoryModel, v12.vulkan_memory_model),
        (Feature::MaximalReconvergence, reconvergence.shader_maximal_reconvergence),
        (Feature::SpecialValues32, floats.shader_signed_zero_inf_nan_preserve_float32),
        (Feature::SpecialValues64, floats.shader_signed_zero_inf_nan_preserve_float64),
        (Feature::Subnormals32, single & (independent | double | is_nvidia)),
        (Feature::Subnormals64, double & (independent | single)),
    ] {
        features.set(feature, present == vk::TRUE);
    }
    features
}

impl Physical {
    /// Makes a logical device with the target's features.
    pub fn open(&self, target: &Target) -> Result<ash::Device, vk::Result> {
        let has = |feature| target.has(feature);
        let core = vk::PhysicalDeviceFeatures::default()
            .shader_int64(true)
            .shader_float64(has(Feature::Float64))
            .shader_int16(has(Feature::Storage16));
        let mut v11 =
            vk::PhysicalDeviceVulkan11Features::default().storage_buffer16_bit_access(has(Feature::Storage16));
        let mut v12 = vk::PhysicalDeviceVulkan12Features::default()
            .buffer_device_address(true)
            .timeline_semaphore(true)
            .storage_buffer8_bit_access(has(Feature::Storage8))
            .shader_int8(has(Feature::Storage8))
            .shader_float16(!target.matrix_units.is_empty())
            .shader_buffer_int64_atomics(has(Feature::GlobalAtomic64))
            .shader_shared_int64_atomics(has(Feature::SharedAtomic64))
            .shader_subgroup_extended_types(has(Feature::Subgroups64))
            .vulkan_memory_model(has(Feature::MemoryModel));
        let adds = [
            Feature::GlobalAtomicAddF32,
            Feature::GlobalAtomicAddF64,
            Feature::SharedAtomicAddF32,
            Feature::SharedAtomicAddF64,
        ]
        .map(has);
        let mut atomics = vk::PhysicalDeviceShaderAtomicFloatFeaturesEXT::default()
            .shader_buffer_float32_atomic_add(adds[0])
            .shader_buffer_float64_atomic_add(adds[1])
            .shader_shared_float32_atomic_add(adds[2])
            .shader_shared_float64_atomic_add(adds[3]);
        let queues =
            [vk::DeviceQueueCreateInfo::default().queue_family_index(self.queue_family).queue_priorities(&[1.0])];
        let mut statistics =
            vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR::default().pipeline_executable_info(true);
        let mut reconvergence =
            vk::PhysicalDeviceShaderMaximalReconvergenceFeaturesKHR::default().shader_maximal_reconvergence(true);
        let mut sizes = vk::PhysicalDeviceSubgroupSizeControlFeatures::default()
            .subgroup_size_control(self.fixes_subgroup_size)
            .compute_full_subgroups(self.fills_subgroups);
        let mut coherence = vk::PhysicalDeviceCoherentMemoryFeaturesAMD::default().device_coherent_memory(true);
        let mut matrices = vk::PhysicalDeviceCooperativeMatrixFeaturesKHR::default().cooperative_matrix(true);
        let mut bfloat16 = matrix::Bfloat16Features::for_matrices();
        let mut extensions = Vec::new();
        let mut info = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_features(&core)
            .push_next(&mut v11)
            .push_next(&mut v12);
        if adds.contains(&true) {
            extensions.push(ash::ext::shader_atomic_float::NAME.as_ptr());
            info = info.push_next(&mut atomics);
        }
        if has(Feature::MaximalReconvergence) {
            extensions.push(ash::khr::shader_maximal_reconvergence::NAME.as_ptr());
            info = info.push_next(&mut reconvergence);
        }
        if self.has_statistics {
            extensions.push(ash::khr::pipeline_executable_properties::NAME.as_ptr());
            info = info.push_next(&mut statistics);
        }
        if self.fixes_subgroup_size || self.fills_subgroups {
            extensions.push(ash::ext::subgroup_size_control::NAME.as_ptr());
            info = info.push_next(&mut sizes);
        }
        if self.has_uncached_memory {
            extensions.push(ash::amd::device_coherent_memory::NAME.as_ptr());
            info = info.push_next(&mut coherence);
        }
        if !target.matrix_units.is_empty() {
            extensions.push(ash::khr::cooperative_matrix::NAME.as_ptr());
            info = info.push_next(&mut matrices);
        }
        if target.matrix_units.iter().any(|unit| unit.operand == DType::BF16) {
            extensions.push(matrix::BFLOAT16_EXTENSION.as_ptr());
            info = info.push_next(&mut bfloat16);
        }
        extensions.extend(self.shares_with_cuda.then_some(ash::khr::external_memory_fd::NAME.as_ptr()));
        extensions.extend(self.is_portability_subset.then_some(ash::khr::portability_subset::NAME.as_ptr()));
        let info = info.enabled_extension_names(&extensions);
        // SAFETY: the device reported each feature that is enabled, and all that `info` points to outlives the call.
        unsafe { self.instance.create_device(self.handle, &info, None) }
    }
}
