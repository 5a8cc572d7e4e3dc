//! A device that has not been opened.

use lapilli_compiler::abi::target::{PipelineOptions, Target};

use crate::vulkan::Physical;

/// In order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Discrete,
    Integrated,
    /// The processor, with no driver in between.
    Cpu,
    /// A Vulkan driver that runs on the processor.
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
    /// For Vulkan, this lacks the features that must be measured.
    pub target: Target,
    pub memory_bytes: u64,
    pub(crate) vulkan: Option<Physical>,
}

/// A number from the environment.
pub(crate) fn setting<T: std::str::FromStr>(name: &str) -> Option<T> {
    std::env::var(name).ok()?.parse().ok()
}

/// The names in an environment variable, between commas.
pub(crate) fn listed(variable: &str) -> Vec<String> {
    std::env::var(variable).unwrap_or_default().split(',').map(str::to_owned).collect()
}

pub(crate) fn pipeline_options() -> PipelineOptions {
    PipelineOptions {
        disabled: listed("LAPILLI_DISABLE"),
        verifies: listed("LAPILLI_VALIDATE").contains(&"ir".to_owned()),
    }
}
