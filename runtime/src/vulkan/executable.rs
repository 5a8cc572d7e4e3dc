//! What a driver tells of the code that it made, through `VK_KHR_pipeline_executable_properties`.

use std::ffi::CStr;

use ash::khr::pipeline_executable_properties::Device as Extension;
use ash::vk;

use super::context::Context;
use crate::Result;

#[derive(Default)]
pub struct Executable {
    /// Each name and value, such as a count of registers.
    pub statistics: Vec<(String, String)>,
    /// The name and text of each of the driver's stages. The machine code, if there is any, comes last.
    pub listings: Vec<(String, String)>,
}

fn text<E>(name: std::result::Result<&CStr, E>) -> String {
    name.unwrap_or_default().to_string_lossy().into_owned()
}

fn statistic(statistic: &vk::PipelineExecutableStatisticKHR) -> (String, String) {
    use vk::PipelineExecutableStatisticFormatKHR as Format;
    let name = text(statistic.name_as_c_str());
    // SAFETY: the format says which member of the union was written.
    let value = unsafe {
        match statistic.format {
            Format::BOOL32 => (statistic.value.b32 == vk::TRUE).to_string(),
            Format::INT64 => statistic.value.i64.to_string(),
            // NVIDIA's driver leaves a stray bit in the upper half of this one.
            Format::UINT64 if name == "Local Memory Size" => (statistic.value.u64 as u32).to_string(),
            Format::UINT64 => statistic.value.u64.to_string(),
            _ => statistic.value.f64.to_string(),
        }
    };
    (name, value)
}

impl Executable {
    /// The pipeline must have been made with both of the extension's flags.
    pub(super) fn of(context: &Context, pipeline: vk::Pipeline) -> Result<Executable> {
        let extension = Extension::new(&context.physical.instance, &context.device);
        let first = vk::PipelineExecutableInfoKHR::default().pipeline(pipeline);
        // SAFETY: the extension is enabled, and the first executable is asked about only if there is one.
        let (statistics, mut stages) = unsafe {
            let all = extension.get_pipeline_executable_properties(&vk::PipelineInfoKHR::default().pipeline(pipeline));
            if context.check(all)?.is_empty() {
                return Ok(Executable::default());
            }
            (
                context.check(extension.get_pipeline_executable_statistics(&first))?,
                context.check(extension.get_pipeline_executable_internal_representations(&first))?,
            )
        };
        // That call gave the size of each listing. Another fills them in.
        let mut buffers: Vec<_> = stages.iter().map(|stage| vec![0u8; stage.data_size]).collect();
        stages.iter_mut().zip(&mut buffers).for_each(|(stage, buffer)| stage.p_data = buffer.as_mut_ptr().cast());
        let fill = extension.fp().get_pipeline_executable_internal_representations_khr;
        // SAFETY: the count is that of `stages`, and each of those points to a buffer of its `data_size`.
        let filled = unsafe { fill(extension.device(), &first, &mut (stages.len() as u32), stages.as_mut_ptr()) };
        context.check(filled.result())?;
        let texts = stages.iter().zip(&buffers).filter(|(stage, _)| stage.is_text == vk::TRUE);
        let listings =
            texts.map(|(stage, buffer)| (text(stage.name_as_c_str()), text(CStr::from_bytes_until_nul(buffer))));
        Ok(Executable { statistics: statistics.iter().map(statistic).collect(), listings: listings.collect() })
    }
}
