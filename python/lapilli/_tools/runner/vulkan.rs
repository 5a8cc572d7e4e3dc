//! Opens a Vulkan device, and runs the kernel's module on it.

use ash::vk;

use crate::description::Launch;
use crate::{EXTENT, Grid, KERNEL, Result};

const PUSH_CONSTANT_BYTES: u32 = 128;
/// With the length of the instruction in its upper half.
const OP_CAPABILITY: u32 = 2 << 16 | 17;
const GROUP_NON_UNIFORM: u32 = 61;

pub struct Gpu {
    /// Keeps the loader loaded.
    _entry: ash::Entry,
    instance: ash::Instance,
    device: ash::Device,
    family: u32,
    memory: vk::PhysicalDeviceMemoryProperties,
    pub(crate) limits: vk::PhysicalDeviceLimits,
    words: Vec<u32>,
    fixes_subgroup_size: bool,
}

/// Runs a closure when it is dropped.
struct Cleanup<'a>(Box<dyn Fn() + 'a>);

impl Drop for Cleanup<'_> {
    fn drop(&mut self) {
        self.0();
    }
}

pub(crate) struct Buffer<'a> {
    handle: vk::Buffer,
    pub address: u64,
    size: u64,
    /// Null unless the host can see it.
    mapping: *mut u8,
    _cleanups: [Cleanup<'a>; 2],
}

impl Buffer<'_> {
    pub fn bytes(&mut self) -> &mut [u8] {
        assert!(!self.mapping.is_null());
        // SAFETY: the memory is mapped for as long as the buffer lives, and `Gpu::run` waits for the device's work on it.
        unsafe { std::slice::from_raw_parts_mut(self.mapping, self.size as usize) }
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        // SAFETY: every other object borrows this one, and so has been destroyed.
        unsafe {
            self.device.destroy_device(None);
            self.instance.destroy_instance(None);
        }
    }
}

impl Gpu {
    /// Opens the device that the kernel was compiled for, or else the best one.
    pub fn open() -> Result<Gpu> {
        let words = ash::util::read_spv(&mut std::io::Cursor::new(KERNEL.spirv))?;
        // SAFETY: each handle comes from the instance that it is used with, and each structure outlives its call. Only
        // the features and extensions that the device reports are enabled.
        unsafe {
            let entry = ash::Entry::load().map_err(|error| format!("there is no Vulkan loader: {error}"))?;
            let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);
            let instance =
                entry.create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None)?;
            let name = |own: &vk::PhysicalDeviceProperties| {
                own.device_name_as_c_str().unwrap_or_default().to_string_lossy().into_owned()
            };
            let described = instance
                .enumerate_physical_devices()?
                .into_iter()
                .map(|own| (own, instance.get_physical_device_properties(own)));
            let (physical, properties) = described
                .filter(|(_, own)| own.api_version >= vk::API_VERSION_1_2)
                .min_by_key(|(_, own)| {
                    (
                        name(own) != KERNEL.device,
                        own.device_type != vk::PhysicalDeviceType::DISCRETE_GPU,
                        own.device_type == vk::PhysicalDeviceType::CPU,
                    )
                })
                .ok_or("there is no device with Vulkan 1.2")?;
            if name(&properties) != KERNEL.device {
                eprintln!(
                    "The kernel was compiled for {}. On {}, its floats may be less accurate.",
                    KERNEL.device,
                    name(&properties)
                );
            }
            let families = instance.get_physical_device_queue_family_properties(physical);
            let family = families
                .iter()
                .position(|own| own.queue_flags.contains(vk::QueueFlags::COMPUTE))
                .ok_or("the device cannot compute")? as u32;

            let offered = instance.enumerate_device_extension_properties(physical)?;
            let optional = [
                ash::ext::shader_atomic_float::NAME,
                ash::khr::shader_maximal_reconvergence::NAME,
                ash::ext::subgroup_size_control::NAME,
            ];
            let has = optional.map(|name| offered.iter().any(|own| own.extension_name_as_c_str() == Ok(name)));
            let (mut v11, mut v12) =
                (vk::PhysicalDeviceVulkan11Features::default(), vk::PhysicalDeviceVulkan12Features::default());
            let mut atomics = vk::PhysicalDeviceShaderAtomicFloatFeaturesEXT::default();
            let mut reconvergence = vk::PhysicalDeviceShaderMaximalReconvergenceFeaturesKHR::default();
            let mut control = vk::PhysicalDeviceSubgroupSizeControlFeatures::default();
            let (mut subgroups, mut sizes) = (
                vk::PhysicalDeviceVulkan11Properties::default(),
                vk::PhysicalDeviceSubgroupSizeControlProperties::default(),
            );
            let mut features = vk::PhysicalDeviceFeatures2::default().push_next(&mut v11).push_next(&mut v12);
            let mut more = vk::PhysicalDeviceProperties2::default().push_next(&mut subgroups);
            if has[0] {
                features = features.push_next(&mut atomics);
            }
            if has[1] {
                features = features.push_next(&mut reconvergence);
            }
            if has[2] {
                (features, more) = (features.push_next(&mut control), more.push_next(&mut sizes));
            }
            instance.get_physical_device_features2(physical, &mut features);
            instance.get_physical_device_properties2(physical, &mut more);
            // The kernel has its own checks.
            features.features.robust_buffer_access = vk::FALSE;
            let core = features.features;
            let extensions = Vec::from_iter(optional.iter().zip(has).filter(|own| own.1).map(|own| own.0.as_ptr()));
            let queues = [vk::DeviceQueueCreateInfo::default().queue_family_index(family).queue_priorities(&[1.0])];
            let info = vk::DeviceCreateInfo::default()
                .queue_create_infos(&queues)
                .enabled_extension_names(&extensions)
                .push_next(&mut features);
            let device = instance.create_device(physical, &info, None)?;

            // A module's capabilities come straight after its header.
            let needs =
                Vec::from_iter(words[5..].chunks(2).take_while(|own| own[0] == OP_CAPABILITY).map(|own| own[1]));
            let needs_reconvergence = KERNEL.spirv.windows(21).any(|own| own == b"maximal_reconvergence");
            let (memory, limits) = (instance.get_physical_device_memory_properties(physical), properties.limits);
            let fixes_subgroup_size =
                needs.contains(&GROUP_NON_UNIFORM) && sizes.min_subgroup_size != sizes.max_subgroup_size;
            let gpu = Gpu { _entry: entry, instance, device, family, memory, limits, words, fixes_subgroup_size };
            let capabilities = [
                (10, core.shader_float64, "float64"),
                (11, core.shader_int64, "64-bit integers"),
                (12, v12.shader_buffer_int64_atomics, "64-bit atomics"),
                (4433, v11.storage_buffer16_bit_access & core.shader_int16, "16-bit storage"),
                (4448, v12.storage_buffer8_bit_access & v12.shader_int8, "8-bit storage"),
                (5345, v12.vulkan_memory_model, "the Vulkan memory model"),
                (5347, v12.buffer_device_address, "buffer addresses"),
                (6033, atomics.shader_buffer_float32_atomic_add, "float32 atomics"),
                (6034, atomics.shader_buffer_float64_atomic_add, "float64 atomics"),
                (
                    GROUP_NON_UNIFORM,
                    u32::from(subgroups.subgroup_size == KERNEL.subgroup_size),
                    "subgroups of the same size",
                ),
            ];
            let lacking = capabilities.iter().find(|own| needs.contains(&own.0) && own.1 == vk::FALSE).map(|own| own.2);
            match lacking.or((needs_reconvergence && !has[1]).then_some("maximal reconvergence")) {
                Some(what) => {
                    Err(format!("{} lacks {what}. Export the kernel on this machine.", name(&properties)).into())
                }
                None => Ok(gpu),
            }
        }
    }

    /// The groups along each axis, if the device can run this grid.
    pub(crate) fn groups_of(&self, Grid { global, local }: Grid) -> Result<[u64; 3]> {
        let (most, items) = (
            self.limits.max_compute_work_group_invocations,
            local.iter().fold(1u32, |items, &size| items.saturating_mul(size)),
        );
        if !(1..=most).contains(&items)
            || (0..3).any(|axis| local[axis] > self.limits.max_compute_work_group_size[axis])
        {
            return Err(format!("the device cannot run groups of {local:?}").into());
        }
        if global.iter().fold(1u64, |all, &size| all.saturating_mul(size)) > EXTENT
            || (KERNEL.axes..3).any(|axis| (global[axis], local[axis]) != (1, 1))
        {
            return Err(format!("a launch has {} axes, and at most 2**48 work-items", KERNEL.axes).into());
        }
        if matches!(KERNEL.launch, Launch::Tiles(items) if local != [items, 1, 1]) {
            return Err("a kernel over tiles needs the local size that `KERNEL.launch` gives".into());
        }
        let is_whole = (0..3).all(|axis| global[axis].is_multiple_of(local[axis].into()));
        if !is_whole && !matches!(KERNEL.launch, Launch::Range | Launch::Forall) {
            return Err("the local size must divide the global size".into());
        }
        Ok([0, 1, 2].map(|axis| global[axis].div_ceil(local[axis].into())))
    }

    pub(crate) fn buffer(&self, size: u64, is_on_host: bool) -> Result<Buffer<'_>> {
        use vk::{BufferUsageFlags as Usage, MemoryPropertyFlags as Memory};
        let usage = Usage::SHADER_DEVICE_ADDRESS | Usage::STORAGE_BUFFER | Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        let wanted = if is_on_host { Memory::HOST_VISIBLE | Memory::HOST_COHERENT } else { Memory::DEVICE_LOCAL };
        let (device, kinds) = (&self.device, self.memory.memory_types_as_slice());
        // SAFETY: the memory is of a type and a size that the buffer asked for, and each object is destroyed once, when
        // no work is running.
        unsafe {
            let handle = device.create_buffer(&vk::BufferCreateInfo::default().size(size).usage(usage), None)?;
            let destroy = Cleanup(Box::new(move || device.destroy_buffer(handle, None)));
            let needs = device.get_buffer_memory_requirements(handle);
            let suiting = (0..kinds.len())
                .filter(|&kind| needs.memory_type_bits >> kind & 1 == 1 && kinds[kind].property_flags.contains(wanted));
            let kind = suiting
                .min_by_key(|&kind| kinds[kind].property_flags.contains(Memory::HOST_CACHED) != is_on_host)
                .ok_or("the device has no suitable memory")?;
            let mut flags = vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
            let info = vk::MemoryAllocateInfo::default()
                .allocation_size(needs.size)
                .memory_type_index(kind as u32)
                .push_next(&mut flags);
            let memory = device.allocate_memory(&info, None)?;
            let free = Cleanup(Box::new(move || device.free_memory(memory, None)));
            device.bind_buffer_memory(handle, memory, 0)?;
            let address = device.get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(handle));
            let mapping = if is_on_host {
                device.map_memory(memory, 0, size, Default::default())?.cast()
            } else {
                std::ptr::null_mut()
            };
            Ok(Buffer { handle, address, size, mapping, _cleanups: [destroy, free] })
        }
    }

    /// Copies `host` to `own`, runs the groups, and copies back. `pushed` gives the inputs for a dispatch's first group.
    pub(crate) fn run(
        &self,
        constants: &[u32],
        groups: [u64; 3],
        pushed: impl Fn([u64; 3]) -> Vec<u8>,
        host: &Buffer,
        own: &Buffer,
    ) -> Result<()> {
        use vk::{AccessFlags as Access, PipelineStageFlags as Stage};
        let (device, compute) = (&self.device, vk::ShaderStageFlags::COMPUTE);
        let entries = Vec::from_iter((0..constants.len() as u32).map(|id| vk::SpecializationMapEntry {
            constant_id: id,
            offset: 4 * id,
            size: 4,
        }));
        let data = Vec::from_iter(constants.iter().flat_map(|constant| constant.to_ne_bytes()));
        let specialisation = vk::SpecializationInfo::default().map_entries(&entries).data(&data);
        let mut size = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default()
            .required_subgroup_size(KERNEL.subgroup_size);
        let ranges = [vk::PushConstantRange::default().stage_flags(compute).size(PUSH_CONSTANT_BYTES)];
        let barrier = [vk::MemoryBarrier::default()
            .src_access_mask(Access::MEMORY_WRITE)
            .dst_access_mask(Access::MEMORY_READ | Access::MEMORY_WRITE | Access::HOST_READ)];
        let (whole, steps) =
            ([vk::BufferCopy::default().size(own.size)], self.limits.max_compute_work_group_count.map(u64::from));
        // SAFETY: `open` checked the module's capabilities, and the caller checked the grid and the arguments, so the
        // kernel's own checks keep it within the buffer. Nothing is destroyed until the queue is idle.
        unsafe {
            let module = device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(&self.words), None)?;
            let _module = Cleanup(Box::new(|| device.destroy_shader_module(module, None)));
            let layout = device
                .create_pipeline_layout(&vk::PipelineLayoutCreateInfo::default().push_constant_ranges(&ranges), None)?;
            let _layout = Cleanup(Box::new(|| device.destroy_pipeline_layout(layout, None)));
            let mut stage = vk::PipelineShaderStageCreateInfo::default()
                .stage(compute)
                .module(module)
                .name(c"main")
                .specialization_info(&specialisation);
            if self.fixes_subgroup_size {
                stage = stage.push_next(&mut size);
            }
            let info = vk::ComputePipelineCreateInfo::default().stage(stage).layout(layout);
            let pipeline = device
                .create_compute_pipelines(vk::PipelineCache::null(), &[info], None)
                .map_err(|failure| failure.1)?[0];
            let _pipeline = Cleanup(Box::new(|| device.destroy_pipeline(pipeline, None)));
            let pool = device
                .create_command_pool(&vk::CommandPoolCreateInfo::default().queue_family_index(self.family), None)?;
            let _pool = Cleanup(Box::new(|| device.destroy_command_pool(pool, None)));
            let commands = device.allocate_command_buffers(
                &vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1),
            )?[0];
            let wait = || {
                device.cmd_pipeline_barrier(
                    commands,
                    Stage::ALL_COMMANDS,
                    Stage::ALL_COMMANDS | Stage::HOST,
                    Default::default(),
                    &barrier,
                    &[],
                    &[],
                )
            };

            device.begin_command_buffer(commands, &Default::default())?;
            device.cmd_copy_buffer(commands, host.handle, own.handle, &whole);
            wait();
            device.cmd_bind_pipeline(commands, vk::PipelineBindPoint::COMPUTE, pipeline);
            let starts = |axis: usize| (0..groups[axis]).step_by(steps[axis] as usize);
            for first in starts(2).flat_map(|z| starts(1).flat_map(move |y| starts(0).map(move |x| [x, y, z]))) {
                let ([x, y, z], inputs) =
                    ([0, 1, 2].map(|axis| steps[axis].min(groups[axis] - first[axis]) as u32), pushed(first));
                if !inputs.is_empty() {
                    device.cmd_push_constants(commands, layout, compute, 0, &inputs);
                }
                device.cmd_dispatch(commands, x, y, z);
            }
            wait();
            device.cmd_copy_buffer(commands, own.handle, host.handle, &whole);
            wait();
            device.end_command_buffer(commands)?;
            let queue = device.get_device_queue(self.family, 0);
            device.queue_submit(queue, &[vk::SubmitInfo::default().command_buffers(&[commands])], vk::Fence::null())?;
            Ok(device.queue_wait_idle(queue)?)
        }
    }
}
