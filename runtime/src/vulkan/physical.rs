//! Discovers the machine's Vulkan devices, with their features and limits.

use std::ffi::CStr;

use ash::vk;
use lapilli_compiler::abi::target::{Feature, Features, Target};

use super::validation;
use crate::adapter::{Adapter, Kind, listed, pipeline_options, setting, validates};

pub struct Physical {
    pub instance: ash::Instance,
    pub handle: vk::PhysicalDevice,
    pub queue_family: u32,
    pub pipeline_uuid: [u8; vk::UUID_SIZE],
    pub has_statistics: bool,
    pub timestamp_bits: u32,
    pub tick_nanoseconds: f32,
    pub max_groups: [u32; 3],
}

/// Returns the usable devices, or why there are none. The loader and the instance live as long as the process.
pub fn discover() -> Result<Vec<Adapter>, String> {
    // SAFETY: the library is the system's Vulkan loader, and it is never unloaded.
    let entry = unsafe { ash::Entry::load() }.map_err(|_| "the Vulkan loader, libvulkan.so.1, was not found")?;
    let entry = &*Box::leak(Box::new(entry));
    let instance = create_instance(entry).map_err(|error| match error {
        vk::Result::ERROR_INCOMPATIBLE_DRIVER => "the Vulkan loader found no driver".to_owned(),
        vk::Result::ERROR_LAYER_NOT_PRESENT => {
            "LAPILLI_VALIDATE asks for the validation layer, which is not installed".to_owned()
        }
        other => format!("Vulkan did not start ({other})"),
    })?;
    // SAFETY: the instance is valid.
    let found = unsafe { instance.enumerate_physical_devices() }.unwrap_or_default();
    let (mut adapters, mut problems) = (Vec::new(), Vec::new());
    for physical in found {
        examine(&instance, physical).map_or_else(|problem| problems.push(problem), |adapter| adapters.push(adapter));
    }
    match (adapters.len(), problems.len()) {
        (0, 0) => Err("the Vulkan drivers found no device".to_owned()),
        (0, _) => Err(problems.join("; ")),
        _ => Ok(adapters),
    }
}

fn create_instance(entry: &ash::Entry) -> Result<ash::Instance, vk::Result> {
    let application = vk::ApplicationInfo::default().application_name(c"lapilli").api_version(vk::API_VERSION_1_2);
    let (layers, extensions) = (
        [c"VK_LAYER_KHRONOS_validation".as_ptr()],
        [ash::ext::debug_utils::NAME.as_ptr(), ash::ext::validation_features::NAME.as_ptr()],
    );
    let checks = [vk::ValidationFeatureEnableEXT::SYNCHRONIZATION_VALIDATION];
    let mut features = vk::ValidationFeaturesEXT::default().enabled_validation_features(&checks);
    let mut info = vk::InstanceCreateInfo::default().application_info(&application);
    let has_layer = validates("layer");
    if has_layer {
        info = info.enabled_layer_names(&layers).enabled_extension_names(&extensions).push_next(&mut features);
    }
    // SAFETY: all that `info` points to outlives the call.
    let instance = unsafe { entry.create_instance(&info, None) }?;
    if has_layer {
        validation::listen(entry, &instance)?;
    }
    Ok(instance)
}

fn text(name: Result<&CStr, std::ffi::FromBytesUntilNulError>) -> String {
    name.unwrap_or_default().to_string_lossy().into_owned()
}

fn examine(instance: &ash::Instance, physical: vk::PhysicalDevice) -> Result<Adapter, String> {
    // SAFETY: these only read from a device of this instance.
    let (properties, families, memory) = unsafe {
        let properties = instance.get_physical_device_properties(physical);
        (
            properties,
            instance.get_physical_device_queue_family_properties(physical),
            instance.get_physical_device_memory_properties(physical),
        )
    };
    let name = text(properties.device_name_as_c_str());
    let queue_family = families.iter().position(|family| family.queue_flags.contains(vk::QueueFlags::COMPUTE));
    let Some(queue_family) = queue_family.filter(|_| properties.api_version >= vk::API_VERSION_1_2) else {
        return Err(format!("{name} lacks Vulkan 1.2 compute"));
    };
    let (mut v11, mut v12) =
        (vk::PhysicalDeviceVulkan11Properties::default(), vk::PhysicalDeviceVulkan12Properties::default());
    // SAFETY: the device has Vulkan 1.2, so it supports both structures.
    unsafe {
        instance.get_physical_device_properties2(
            physical,
            &mut vk::PhysicalDeviceProperties2::default().push_next(&mut v11).push_next(&mut v12),
        )
    };
    let mut features =
        features(instance, physical, &v11, &v12).ok_or(format!("{name} lacks buffer addresses or 64-bit integers"))?;
    let kind = match properties.device_type {
        vk::PhysicalDeviceType::CPU => Kind::Software,
        vk::PhysicalDeviceType::DISCRETE_GPU => Kind::Discrete,
        _ => Kind::Integrated,
    };
    features.set(Feature::UnifiedMemory, kind != Kind::Discrete);
    for disabled in listed("LAPILLI_DISABLE").iter().filter_map(|name| Feature::named(name)) {
        features.set(disabled, false);
    }
    let saturation = match kind {
        Kind::Discrete => 1 << 16,
        Kind::Integrated => 1 << 13,
        Kind::Cpu | Kind::Software => u64::MAX,
    };
    let limits = properties.limits;
    let heaps =
        memory.memory_heaps_as_slice().iter().filter(|heap| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
    let vulkan = Some(Physical {
        instance: instance.clone(),
        handle: physical,
        queue_family: queue_family as u32,
        pipeline_uuid: properties.pipeline_cache_uuid,
        has_statistics: has_extension(instance, physical, ash::khr::pipeline_executable_properties::NAME),
        timestamp_bits: families[queue_family].timestamp_valid_bits,
        tick_nanoseconds: limits.timestamp_period,
        max_groups: limits.max_compute_work_group_count,
    });
    Ok(Adapter {
        kind,
        driver: format!("{} {}", text(v12.driver_name_as_c_str()), text(v12.driver_info_as_c_str())),
        target: Target {
            name,
            features,
            push_constant_bytes: limits.max_push_constants_size.min(super::dispatch::PUSH_BYTES as u32),
            shared_bytes: limits.max_compute_shared_memory_size,
            max_group_items: limits.max_compute_work_group_invocations,
            max_group_size: limits.max_compute_work_group_size,
            subgroup_size: v11.subgroup_size,
            saturation: setting("LAPILLI_SATURATION").unwrap_or(saturation),
            cpu: None,
            pipeline: pipeline_options(),
        },
        memory_bytes: heaps.map(|heap| heap.size).max().unwrap_or(0),
        vulkan,
    })
}

fn has_extension(instance: &ash::Instance, physical: vk::PhysicalDevice, name: &CStr) -> bool {
    // SAFETY: this only reads from a device of this instance.
    let extensions = unsafe { instance.enumerate_device_extension_properties(physical) }.unwrap_or_default();
    extensions.iter().any(|extension| extension.extension_name_as_c_str() == Ok(name))
}

/// Queries the device's features. Returns `None` if it lacks one that every kernel needs.
fn features(
    instance: &ash::Instance,
    physical: vk::PhysicalDevice,
    subgroups: &vk::PhysicalDeviceVulkan11Properties,
    floats: &vk::PhysicalDeviceVulkan12Properties,
) -> Option<Features> {
    let (mut v11, mut v12) =
        (vk::PhysicalDeviceVulkan11Features::default(), vk::PhysicalDeviceVulkan12Features::default());
    let mut atomics = vk::PhysicalDeviceShaderAtomicFloatFeaturesEXT::default();
    let mut all = vk::PhysicalDeviceFeatures2::default().push_next(&mut v11).push_next(&mut v12);
    if has_extension(instance, physical, ash::ext::shader_atomic_float::NAME) {
        all = all.push_next(&mut atomics);
    }
    let mut reconvergence = vk::PhysicalDeviceShaderMaximalReconvergenceFeaturesKHR::default();
    if has_extension(instance, physical, ash::khr::shader_maximal_reconvergence::NAME) {
        all = all.push_next(&mut reconvergence);
    }
    // SAFETY: this only reads from a device of this instance, which knows every structure in the chain.
    unsafe { instance.get_physical_device_features2(physical, &mut all) };
    let core = all.features;
    use vk::SubgroupFeatureFlags as Subgroup;
    let operations = Subgroup::BASIC | Subgroup::VOTE | Subgroup::BALLOT | Subgroup::SHUFFLE | Subgroup::ARITHMETIC;
    let has_subgroups = subgroups.subgroup_supported_operations.contains(operations);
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
    (v12.buffer_device_address & v12.timeline_semaphore & core.shader_int64 == vk::TRUE).then_some(features)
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
        let info = info.enabled_extension_names(&extensions);
        // SAFETY: the device reported each feature that is enabled, and all that `info` points to outlives the call.
        unsafe { self.instance.create_device(self.handle, &info, None) }
    }
}
