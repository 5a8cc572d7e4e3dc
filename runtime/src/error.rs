//! The runtime's errors, with the messages that users see.

use ash::vk;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot start the threads that run kernels: {0}")]
    Threads(#[from] rayon::ThreadPoolBuildError),
    #[error(
        "{0} was lost, and with it every array that it held. It is opened again on its next use: make the arrays anew."
    )]
    Lost(String),
    #[error("cannot allocate {requested} bytes on {device}: arrays hold {used} bytes of its {total}")]
    OutOfMemory { device: String, requested: u64, used: u64, total: u64 },
    #[error(
        "this process is a fork of one that had looked for devices, so it cannot use any. Start workers with \
         `multiprocessing.get_context(\"spawn\")`."
    )]
    Forked,
    #[error("checking this launch takes more than {0} bytes, which is half the free memory. Check a smaller one.")]
    TooLargeToCheck(u64),
    #[error("the Vulkan driver failed: {0}")]
    Driver(vk::Result),
    #[error("cannot allocate {requested} bytes on {device}: its driver allows at most {most} for one array")]
    TooLarge { device: String, requested: u64, most: u64 },
    #[error("CUDA failed: {0}")]
    Cuda(String),
    #[error("validation failed: {0}")]
    Validation(String),
    /// The launch is invalid, or exceeds the device's limits.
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
