//! What a device can do, as far as code generation cares.

/// The most bytes that one load or store on a GPU moves.
pub const WIDE_BYTES: i64 = 16;

macro_rules! features {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Feature { $($(#[$doc])* $variant,)* }

        impl Feature {
            pub const ALL: &[Feature] = &[$(Feature::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Feature::$variant => $name,)* }
            }
        }
    };
}

features! {
    Float64 = "float64",
    Storage8 = "8_bit_storage",
    Storage16 = "16_bit_storage",
    GlobalAtomic64 = "global_atomics_64",
    SharedAtomic64 = "shared_atomics_64",
    GlobalAtomicAddF32 = "global_atomic_add_float32",
    GlobalAtomicAddF64 = "global_atomic_add_float64",
    SharedAtomicAddF32 = "shared_atomic_add_float32",
    SharedAtomicAddF64 = "shared_atomic_add_float64",
    Subgroups = "subgroups",
    Subgroups64 = "subgroups_64",
    MemoryModel = "memory_model",
    /// The host's memory is as near to the device as any.
    UnifiedMemory = "unified_memory",
    /// The driver can be told to keep the lanes of a subgroup together exactly as the control flow is written.
    MaximalReconvergence = "maximal_reconvergence",
    /// The driver can be told to keep NaN, infinity and signed zero.
    SpecialValues32 = "special_values_float32",
    SpecialValues64 = "special_values_float64",
    /// The driver can be told to keep subnormal numbers.
    Subnormals32 = "subnormal_control_float32",
    Subnormals64 = "subnormal_control_float64",
    /// Vulkan promises none of the features from here on, so they are measured on the device.
    FusedFma32 = "fused_fma_float32",
    FusedFma64 = "fused_fma_float64",
    ExactDivide32 = "exact_divide_float32",
    ExactDivide64 = "exact_divide_float64",
    ExactSqrt32 = "exact_sqrt_float32",
    ExactSqrt64 = "exact_sqrt_float64",
    KeepsSubnormals32 = "keeps_subnormals_float32",
    KeepsSubnormals64 = "keeps_subnormals_float64",
    /// The `Fma` instruction keeps subnormal numbers too.
    SubnormalFma32 = "subnormal_fma_float32",
    SubnormalFma64 = "subnormal_fma_float64",
    /// The driver's `floor`, `ceil`, `trunc` and `rint` are right.
    ExactRounding32 = "exact_rounding_float32",
    ExactRounding64 = "exact_rounding_float64",
        /// The driver converts float16 exactly, and rounds to the nearest.
    ExactHalf = "exact_half",
    /// The driver does not take `x * 0`, `x - x` or `x / 0` for zero.
    ExactIdentities = "exact_identities",
    /// The driver runs a loop to its end, however long.
    LongLoops = "long_loops",
}

impl Feature {
    pub fn measured() -> impl Iterator<Item = Feature> {
        Feature::ALL[Feature::FusedFma32 as usize..].iter().copied()
    }

    pub fn named(name: &str) -> Option<Feature> {
        Feature::ALL.iter().copied().find(|feature| feature.name() == name)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Features(u64);

impl Features {
    pub fn all() -> Features {
        Features((1 << Feature::ALL.len()) - 1)
    }

    pub fn has(self, feature: Feature) -> bool {
        self.0 >> feature as u32 & 1 == 1
    }

    pub fn set(&mut self, feature: Feature, present: bool) {
        self.0 = self.0 & !(1 << feature as u32) | u64::from(present) << feature as u32;
    }

    pub fn iter(self) -> impl Iterator<Item = Feature> {
        Feature::ALL.iter().copied().filter(move |&feature| self.has(feature))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub name: String,
    pub features: Features,
    pub push_constant_bytes: u32,
    pub shared_bytes: u32,
    pub max_group_items: u32,
    pub max_group_size: [u32; 3],
    pub subgroup_size: u32,
    /// The invocations that keep the device busy. Work-items are coarsened only if this many remain.
    pub saturation: u64,
    pub matrix_units: Vec<super::matrix::MatrixUnit>,
    /// Set if the kernel is to run as machine code on the host, rather than as SPIR-V.
    pub cpu: Option<CpuTarget>,
    pub pipeline: PipelineOptions,
}

/// Aids to finding a fault of the compiler.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PipelineOptions {
    /// The names of the optional passes that are switched off.
    pub disabled: Vec<String>,
    /// Whether the IR is verified after each pass.
    pub verifies: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CpuTarget {
    /// These two are in LLVM's spelling.
    pub model: String,
    pub extensions: String,
    /// The work-items that share a vector.
    pub lanes: u32,
    /// Whether to use vectors even where one work-item at a time would be faster.
    pub insists: bool,
    /// The tool that is told of every access, if any.
    pub watch: Option<super::watch::Watch>,
}

impl CpuTarget {
    pub(crate) fn new(model: String, extensions: String) -> CpuTarget {
        let mut cpu = CpuTarget { model, extensions, lanes: 8, insists: false, watch: None };
        cpu.lanes = if cpu.has("avx512bw") { 16 } else { 8 };
        cpu
    }

    /// Lets one machine test the code that another would get.
    pub fn insist_on(&mut self, lanes: u32) {
        if lanes == 8 {
            *self = self.without_avx512();
        }
        (self.lanes, self.insists) = (lanes, true);
    }

    pub(crate) fn without_avx512(&self) -> CpuTarget {
        let extensions = self.extensions.replace("+avx512", "-avx512").replace("+avx10", "-avx10");
        CpuTarget { extensions, ..self.clone() }
    }

    fn has(&self, extension: &str) -> bool {
        self.extensions.split(',').any(|listed| listed.strip_prefix('+') == Some(extension))
    }

    pub fn has_fma(&self) -> bool {
        self.has("fma") || cfg!(target_arch = "aarch64")
    }
}

impl Target {
    pub fn has(&self, feature: Feature) -> bool {
        self.features.has(feature)
    }

    /// Only old versions of Mesa's software driver cut loops short, and they miscompile a few other forms as well.
    pub(crate) fn is_old_lavapipe(&self) -> bool {
        !self.has(Feature::LongLoops)
    }
}
