//! Describes a device before it is opened, and reads the environment variables that configure devices.

use lapilli_compiler::abi::target::{PipelineOptions, Target};

use crate::vulkan::Physical;
use crate::{Error, cuda};

/// The kinds of device, most preferred first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Discrete,
    Integrated,
    /// The CPU, running native code without a driver.
    Cpu,
    /// A Vulkan driver that runs on the CPU.
    Software,
}

impl Kind {
    pub fn name(self) -> &'static str {
        ["discrete GPU", "integrated GPU", "CPU", "software"][self as usize]
    }
}

pub struct Adapter {
    pub kind: Kind,
    pub driver: String,
    /// For Vulkan, this lacks the features that are only known once the device has been probed.
    pub target: Target,
    pub memory_bytes: u64,
    pub(crate) vulkan: Option<Physical>,
}

impl Adapter {
    /// In hexadecimal. It is empty for the CPU.
    pub fn uuid(&self) -> String {
        self.vulkan.as_ref().map_or(String::new(), |physical| format!("{:032x}", u128::from_be_bytes(physical.uuid)))
    }

    /// CUDA's view of this device, if the two can share memory.
    pub fn in_cuda(&self) -> Option<&'static cuda::Gpu> {
        let physical = self.vulkan.as_ref().filter(|physical| physical.shares_with_cuda)?;
        cuda::gpus().ok()?.iter().find(|gpu| gpu.uuid == physical.uuid)
    }

    pub(crate) fn out_of_memory(&self, requested: u64, used: u64) -> Error {
        Error::OutOfMemory { device: self.target.name.clone(), requested, used, total: self.memory_bytes }
    }
}

/// Parses an environment variable. Returns `None` if it is unset or invalid.
pub(crate) fn setting<T: std::str::FromStr>(name: &str) -> Option<T> {
    std::env::var(name).ok()?.parse().ok()
}

/// The comma-separated names in an environment variable.
pub(crate) fn listed(variable: &str) -> Vec<String> {
    std::env::var(variable).unwrap_or_default().split(',').map(str::to_owned).collect()
}

/// Whether `LAPILLI_VALIDATE` asks for this check.
pub(crate) fn validates(check: &str) -> bool {
    listed("LAPILLI_VALIDATE").iter().any(|name| name == check)
}

pub(crate) fn pipeline_options() -> PipelineOptions {
    PipelineOptions { disabled: listed("LAPILLI_DISABLE"), verifies: validates("ir") }
}
