//! A SPIR-V module and its pipelines: one for each device, group size and local memory size that it has run with.

use std::sync::Arc;

use ash::vk;
use lapilli_compiler::Fingerprint;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::context::Context;
use super::executable::Executable;
use crate::{Result, disk};

const KEPT_PIPELINES: usize = 32;
const HEADER_WORDS: usize = 5;
/// With the length of the instruction in its upper half.
const OP_CAPABILITY: u32 = 2 << 16 | 17;
const GROUP_NON_UNIFORM: u32 = 61;

/// The value of each specialisation constant.
pub type Constants = SmallVec<[u32; 8]>;

pub struct Pipeline {
    pub handle: vk::Pipeline,
    constants: Constants,
    context: Arc<Context>,
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        if crate::session::not_forked().is_ok() {
            self.context.retire(self.handle);
        }
    }
}

pub struct Spirv {
    key: Fingerprint,
    pub words: Vec<u32>,
    pipelines: Mutex<Vec<Arc<Pipeline>>>,
}

impl Spirv {
    pub(crate) fn new(key: Fingerprint, words: Vec<u32>) -> Spirv {
        Spirv { key, words, pipelines: Mutex::default() }
    }

    /// Whether it declares the capability `GroupNonUniform`. Capabilities come straight after the header.
    fn has_subgroups(&self) -> bool {
        let instructions = self.words[HEADER_WORDS..].chunks_exact(2);
        instructions.take_while(|words| words[0] == OP_CAPABILITY).any(|words| words[1] == GROUP_NON_UNIFORM)
    }

    pub(crate) fn pipeline(&self, context: &Arc<Context>, constants: &[u32]) -> Option<Arc<Pipeline>> {
        let suits =
            |pipeline: &&Arc<Pipeline>| pipeline.constants[..] == *constants && Arc::ptr_eq(&pipeline.context, context);
        self.pipelines.lock().iter().rev().find(suits).cloned()
    }

    /// Creates a pipeline. The driver's pipeline cache is saved to disk, so that a later process skips that
    /// compilation.
    pub(crate) fn build_pipeline(&self, context: &Arc<Context>, constants: Constants) -> Result<Arc<Pipeline>> {
        let key = blake3::keyed_hash(
            &self.key,
            &[&context.physical.pipeline_uuid, bytemuck::cast_slice(&constants)].concat(),
        )
        .into();
        let (stored, device) = (disk::load(&key), &context.device);
        let info = vk::PipelineCacheCreateInfo::default().initial_data(stored.as_deref().unwrap_or_default());
        // SAFETY: the data came from a driver with the same cache UUID, and nothing else uses the cache object.
        let (made, data) = unsafe {
            let cache = context.check(device.create_pipeline_cache(&info, None))?;
            let made = self.create(context, constants, cache, vk::PipelineCreateFlags::empty());
            let data = stored.is_none().then(|| device.get_pipeline_cache_data(cache).ok()).flatten();
            device.destroy_pipeline_cache(cache, None);
            (made, data)
        };
        let pipeline = Arc::new(made?);
        data.into_iter().for_each(|data| disk::store(&key, &data));
        let mut pipelines = self.pipelines.lock();
        pipelines.retain(|pipeline| !pipeline.context.is_lost());
        if pipelines.len() == KEPT_PIPELINES {
            pipelines.remove(0);
        }
        pipelines.push(pipeline.clone());
        Ok(pipeline)
    }

    fn create(
        &self,
        context: &Arc<Context>,
        constants: Constants,
        cache: vk::PipelineCache,
        flags: vk::PipelineCreateFlags,
    ) -> Result<Pipeline> {
        let entries: Vec<_> = (0..constants.len() as u32)
            .map(|id| vk::SpecializationMapEntry { constant_id: id, offset: 4 * id, size: 4 })
            .collect();
        let specialisation =
            vk::SpecializationInfo::default().map_entries(&entries).data(bytemuck::cast_slice(&constants));
        let (device, physical, lanes) = (&context.device, context.physical, context.adapter.target.subgroup_size);
        let (has_subgroups, mut size) = (
            self.has_subgroups(),
            vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default().required_subgroup_size(lanes),
        );
        let mut stage = vk::PipelineShaderStageCreateInfo::default().stage(vk::ShaderStageFlags::COMPUTE).name(c"main");
        if has_subgroups && physical.fixes_subgroup_size {
            stage = stage.push_next(&mut size);
        }
        // The first constant is the length of a group's rows.
        if has_subgroups && physical.fills_subgroups && constants[0].is_multiple_of(lanes) {
            stage = stage.flags(vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS);
        }
        // SAFETY: the compiler writes valid SPIR-V for this device's features, the constants are within its limits,
        // and the module is needed only until the pipeline has been made.
        let made = unsafe {
            let module = context
                .check(device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(&self.words), None))?;
            let info = vk::ComputePipelineCreateInfo::default()
                .flags(flags)
                .stage(stage.module(module).specialization_info(&specialisation))
                .layout(context.layout);
            let made = device.create_compute_pipelines(cache, &[info], None);
            device.destroy_shader_module(module, None);
            made
        };
        Ok(Pipeline {
            handle: context.check(made.map_err(|failure| failure.1))?[0],
            constants,
            context: context.clone(),
        })
    }

    pub(crate) fn describe(&self, pipeline: &Pipeline) -> Result<Executable> {
        let context = &pipeline.context;
        context.usable()?;
        if !context.physical.has_statistics {
            return Ok(Executable::default());
        }
        // Capturing may change how a pipeline is compiled, so capture from a copy.
        use vk::PipelineCreateFlags as Flags;
        let flags = Flags::CAPTURE_STATISTICS_KHR | Flags::CAPTURE_INTERNAL_REPRESENTATIONS_KHR;
        let copy = self.create(context, pipeline.constants.clone(), vk::PipelineCache::null(), flags)?;
        Executable::of(context, copy.handle)
    }
}
