//! The few calls of CUDA's driver that map our memory for other libraries, and copy to and from theirs.
//!
//! The driver is opened on first use. Every call is made in a GPU's primary context, which PyTorch and CuPy use too.

use std::ffi::{CStr, OsString, c_char, c_int, c_uint, c_void};
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd};
use std::ptr::{null, null_mut};
use std::sync::{LazyLock, OnceLock};

use libloading::Library;

use crate::{Error, Result, session};

/// A pointer to one of the driver's objects, which any thread may use.
type Handle = usize;

const LEGACY_STREAM: Handle = 0;
const OPAQUE_FD: c_uint = 1;
const DEDICATED: c_uint = 1;
const UNIFIED_MEMORY: c_uint = 4;
const DEVICE_ORDINAL: c_uint = 9;

/// `CUDA_EXTERNAL_MEMORY_HANDLE_DESC`
#[repr(C)]
#[derive(Default)]
struct ExternalMemory {
    kind: c_uint,
    /// A union of two pointers, and of the file descriptor that this begins with.
    handle: [u64; 2],
    size: u64,
    flags: c_uint,
    reserved: [c_uint; 16],
}

/// `CUDA_EXTERNAL_MEMORY_BUFFER_DESC`
#[repr(C)]
#[derive(Default)]
struct ExternalBuffer {
    offset: u64,
    size: u64,
    flags: c_uint,
    reserved: [c_uint; 16],
}

/// The source or the destination in a `CUDA_MEMCPY2D`.
#[repr(C)]
struct Side {
    origin: [usize; 2],
    kind: c_uint,
    host: *const c_void,
    address: u64,
    array: Handle,
    pitch: u64,
}

/// `CUDA_MEMCPY2D`
#[repr(C)]
struct RowCopy {
    from: Side,
    to: Side,
    width: u64,
    height: u64,
}

macro_rules! driver {
    ($($field:ident = $symbol:ident($($parameter:ty),*);)*) => {
        struct Driver { $($field: unsafe extern "C" fn($($parameter),*) -> c_int,)* }

        impl Driver {
            fn load() -> std::result::Result<Driver, libloading::Error> {
                // SAFETY: the library is CUDA's driver, whose functions have these types, and it is never unloaded.
                unsafe {
                    let library = Library::new(library_override().unwrap_or("libcuda.so.1".into()))?;
                    let library = &*Box::leak(Box::new(library));
                    Ok(Driver { $($field: *library.get(stringify!($symbol).as_bytes())?,)* })
                }
            }
        }
    };
}

driver! {
    init = cuInit(c_uint);
    error_text = cuGetErrorString(c_int, *mut *const c_char);
    count = cuDeviceGetCount(*mut c_int);
    device = cuDeviceGet(*mut c_int, c_int);
    name = cuDeviceGetName(*mut c_char, c_int, c_int);
    uuid = cuDeviceGetUuid(*mut [u8; 16], c_int);
    retain_context = cuDevicePrimaryCtxRetain(*mut Handle, c_int);
    push_context = cuCtxPushCurrent_v2(Handle);
    pop_context = cuCtxPopCurrent_v2(*mut Handle);
    synchronize = cuCtxSynchronize();
    attribute = cuPointerGetAttribute(*mut c_int, c_uint, u64);
    import = cuImportExternalMemory(*mut Handle, *const ExternalMemory);
    map = cuExternalMemoryGetMappedBuffer(*mut u64, Handle, *const ExternalBuffer);
    unmap = cuMemFree_v2(u64);
    release = cuDestroyExternalMemory(Handle);
    copy = cuMemcpyAsync(u64, u64, u64, Handle);
    copy_rows = cuMemcpy2DAsync_v2(*const RowCopy, Handle);
}

impl Driver {
    fn check(&self, status: c_int) -> Result<()> {
        let mut text = null();
        // SAFETY: on success, the driver gives a static string.
        let text = unsafe {
            match status {
                0 => return Ok(()),
                _ if (self.error_text)(status, &mut text) == 0 => CStr::from_ptr(text).to_string_lossy().into_owned(),
                _ => format!("error {status}"),
            }
        };
        Err(Error::Cuda(text))
    }
}

/// For tests: a library that stands in for the driver, with which any Vulkan device shares its memory.
pub(crate) fn library_override() -> Option<OsString> {
    std::env::var_os("LAPILLI_CUDA_LIBRARY")
}

pub struct Gpu {
    pub ordinal: c_int,
    pub name: String,
    pub(crate) uuid: [u8; 16],
    device: c_int,
    /// It is made only when it is needed, since that takes time and much memory.
    context: OnceLock<Handle>,
    driver: &'static Driver,
}

/// The GPUs that CUDA can see, by ordinal.
pub fn gpus() -> Result<&'static [Gpu]> {
    static GPUS: LazyLock<std::result::Result<Vec<Gpu>, String>> = LazyLock::new(|| {
        let driver = Driver::load().map_err(|error| error.to_string())?;
        enumerate(Box::leak(Box::new(driver))).map_err(|error| match error {
            Error::Cuda(text) => text,
            other => other.to_string(),
        })
    });
    session::not_forked()?;
    GPUS.as_deref().map_err(|text| Error::Cuda(text.clone()))
}

fn enumerate(driver: &'static Driver) -> Result<Vec<Gpu>> {
    let mut count = 0;
    // SAFETY: the driver is initialised before it is used.
    unsafe { driver.check((driver.init)(0)).and_then(|()| driver.check((driver.count)(&mut count))) }?;
    let describe = |ordinal| {
        let (mut device, mut name, mut uuid) = (0, [0u8; 256], [0; 16]);
        // SAFETY: each pointer is to room for what the call writes.
        unsafe {
            driver.check((driver.device)(&mut device, ordinal))?;
            driver.check((driver.name)(name.as_mut_ptr().cast(), name.len() as c_int, device))?;
            driver.check((driver.uuid)(&mut uuid, device))?;
        }
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
        Ok(Gpu { ordinal, name, uuid, device, context: OnceLock::new(), driver })
    };
    (0..count).map(describe).collect()
}

/// The GPU whose memory has this address.
pub fn gpu_at(address: u64) -> Result<&'static Gpu> {
    let (gpus, mut ordinal) = (gpus()?, -1);
    if let Some(Gpu { driver, .. }) = gpus.first() {
        // SAFETY: the attribute is an integer, and the call accepts any address.
        driver.check(unsafe { (driver.attribute)(&mut ordinal, DEVICE_ORDINAL, address) })?;
    }
    gpus.get(ordinal as usize).ok_or_else(|| Error::Cuda(format!("no GPU has the address {address:#x}")))
}

/// Rows of bytes at an address in CUDA, and the distance from each to the next.
#[derive(Clone, Copy)]
pub struct Rows {
    pub address: u64,
    pub width: u64,
    pub height: u64,
    pub pitch: u64,
}

impl Gpu {
    fn in_context<T>(&self, work: impl FnOnce(&Driver) -> Result<T>) -> Result<T> {
        session::not_forked()?;
        let (driver, mut context) = (self.driver, self.context.get().copied().unwrap_or(0));
        // SAFETY: the context is never released, and the thread's own is put back afterwards.
        unsafe {
            if context == 0 {
                driver.check((driver.retain_context)(&mut context, self.device))?;
                self.context.get_or_init(|| context);
            }
            driver.check((driver.push_context)(context))?;
            let result = work(driver);
            driver.check((driver.pop_context)(null_mut())).and(result)
        }
    }

    /// Waits for the work in every stream of every library.
    pub(crate) fn synchronize(&self) -> Result<()> {
        // SAFETY: the context is current.
        self.in_context(|driver| driver.check(unsafe { (driver.synchronize)() }))
    }

    /// Copies after all earlier work in CUDA, and waits for that. `to` gives the size.
    ///
    /// # Safety
    /// Both must lie within memory that stays allocated during the call.
    pub(crate) unsafe fn copy(&self, to: Rows, from: Rows) -> Result<()> {
        let side = |Rows { address, pitch, .. }| Side {
            origin: [0; 2],
            kind: UNIFIED_MEMORY,
            host: null(),
            address,
            array: 0,
            pitch,
        };
        let rows = RowCopy { from: side(from), to: side(to), width: to.width, height: to.height };
        // SAFETY: the context is current, and the caller vouches for the memory.
        self.in_context(|driver| unsafe {
            driver.check((driver.synchronize)())?;
            driver.check(match to.height {
                1 => (driver.copy)(to.address, from.address, to.width, LEGACY_STREAM),
                _ => (driver.copy_rows)(&rows, LEGACY_STREAM),
            })?;
            driver.check((driver.synchronize)())
        })
    }

    /// Maps the whole of a dedicated allocation that Vulkan has exported.
    pub(crate) fn map(&'static self, file: OwnedFd, size: u64) -> Result<Mapping> {
        let memory = ExternalMemory {
            kind: OPAQUE_FD,
            handle: [file.as_raw_fd() as u64, 0],
            size,
            flags: DEDICATED,
            ..Default::default()
        };
        let mut mapping = Mapping { address: 0, imported: 0, gpu: self };
        // SAFETY: the context is current, and the file stands for an allocation of this size. CUDA owns it once imported.
        self.in_context(|driver| unsafe {
            driver.check((driver.import)(&mut mapping.imported, &memory))?;
            _ = file.into_raw_fd();
            let whole = ExternalBuffer { size, ..Default::default() };
            driver.check((driver.map)(&mut mapping.address, mapping.imported, &whole))
        })?;
        Ok(mapping)
    }
}

pub(crate) struct Mapping {
    pub address: u64,
    imported: Handle,
    gpu: &'static Gpu,
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // It fails only where CUDA has shut down or broken, and then nothing is left to free.
        // SAFETY: the context is current, and each object is freed once, if it was made.
        _ = self.gpu.in_context(|driver| unsafe {
            if self.address != 0 {
                driver.check((driver.unmap)(self.address))?;
            }
            if self.imported == 0 { Ok(()) } else { driver.check((driver.release)(self.imported)) }
        });
    }
}
