//! A variant on a device, with a pipeline for each group size and size of local memory that it has run with.

use std::sync::Arc;

use ash::vk;
use lapilli_compiler::Variant;
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::context::Context;
use crate::{Result, validation};

const KEPT_PIPELINES: usize = 32;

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

pub struct Program {
    pub variant: Variant,
    /// Whether it may write to the status block.
    pub(crate) reports: bool,
    pipelines: Mutex<Vec<Arc<Pipeline>>>,
}

impl Program {
    pub(crate) fn new(variant: Variant) -> Result<Program> {
        validation::check_spirv(&variant.spirv)?;
        let reports = variant.layout().fields().any(|field| field.input == lapilli_compiler::ir::Input::Serial);
        Ok(Program { variant, reports, pipelines: Mutex::default() })
    }

    pub(crate) fn pipeline(&self, constants: &[u32]) -> Option<Arc<Pipeline>> {
        self.pipelines.lock().iter().rev().find(|pipeline| pipeline.constants[..] == *constants).cloned()
    }

    pub(crate) fn build_pipeline(&self, context: &Arc<Context>, constants: Constants) -> Result<Arc<Pipeline>> {
        let entries: Vec<_> = (0..constants.len() as u32)
            .map(|id| vk::SpecializationMapEntry { constant_id: id, offset: 4 * id, size: 4 })
            .collect();
        let data: Vec<_> = constants.iter().flat_map(|constant| constant.to_ne_bytes()).collect();
        let specialisation = vk::SpecializationInfo::default().map_entries(&entries).data(&data);
        let device = &context.device;
        // SAFETY: the compiler writes valid SPIR-V for this device's features, the constants are within its limits,
        // and the module is needed only until the pipeline has been made.
        let made = unsafe {
            let module = context.check(
                device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(&self.variant.spirv), None),
            )?;
            let stage = vk::PipelineShaderStageCreateInfo::default()
                .stage(vk::ShaderStageFlags::COMPUTE)
                .module(module)
                .name(c"main");
            let info = vk::ComputePipelineCreateInfo::default()
                .stage(stage.specialization_info(&specialisation))
                .layout(context.layout);
            let made = device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None);
            device.destroy_shader_module(module, None);
            made
        };
        let handle = context.check(made.map_err(|failure| failure.1))?[0];
        let (pipeline, mut pipelines) =
            (Arc::new(Pipeline { handle, constants, context: context.clone() }), self.pipelines.lock());
        if pipelines.len() == KEPT_PIPELINES {
            pipelines.remove(0);
        }
        pipelines.push(pipeline.clone());
        Ok(pipeline)
    }
}
