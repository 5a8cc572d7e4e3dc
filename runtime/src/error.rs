use ash::vk;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "no Vulkan device can be used: {0}.\nInstall your GPU's Vulkan driver and the loader (on Debian, `apt install \
         libvulkan1 mesa-vulkan-drivers`, which also runs without a GPU), or set LAPILLI_DEVICE=sim for the simulator."
    )]
    NoDevice(String),
    #[error(
        "{0} was lost, and with it every array that it held. It is opened again on its next use: make the arrays anew."
    )]
    Lost(String),
    #[error("cannot allocate {requested} bytes on {device}: arrays hold {used} bytes of its {total}")]
    OutOfMemory { device: String, requested: u64, used: u64, total: u64 },
    #[error(
        "this process is a fork of one that had opened Vulkan, so it cannot use a device. Start workers with \
         `multiprocessing.get_context(\"spawn\")`."
    )]
    Forked,
    #[error("the Vulkan driver failed: {0}")]
    Driver(vk::Result),
    #[error("validation failed: {0}")]
    Validation(String),
    /// The launch asks for more than the device has, or for nonsense.
    #[error("{0}")]
    BadLaunch(String),
    #[error("interrupted")]
    Interrupted,
    #[error("the compiler failed")]
    Compiler(lapilli_compiler::Error),
}

impl From<lapilli_compiler::Error> for Error {
    fn from(error: lapilli_compiler::Error) -> Error {
        Error::Compiler(error)
    }
}
