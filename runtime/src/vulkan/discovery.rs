//! Finds the machine's Vulkan drivers and their devices.
//!
//! Cloud machines and containers often have NVIDIA's driver but no loader, or a loader that cannot start that driver. So
//! if the loader shows no NVIDIA GPU, the driver is opened directly. Libraries and instances last as long as the process.

use std::ffi::CStr;

use ash::vk;
use libloading::Library;

use super::{physical, validation};
use crate::adapter::{Adapter, validates};

pub const NVIDIA: u32 = 0x10de;
/// Unlike `libGLX_nvidia.so.0`, which the driver's manifest names, this needs no library of a window system.
const NVIDIA_DRIVER: &str = "libEGL_nvidia.so.0";
/// The version of the interface between loader and driver in which the driver checks the API version no more.
const DRIVER_INTERFACE: u32 = 5;

/// What the search for GPUs met, from which the package explains why one is missing.
#[derive(Clone, Default)]
pub struct Findings {
    pub has_loader: bool,
    /// Why the loader, or NVIDIA's driver on its own, gave no instance.
    pub loader_problem: Option<String>,
    pub nvidia_problem: Option<String>,
    /// The PCI vendor of each device that a driver showed.
    pub vendors: Vec<u32>,
    /// The name of each of those that cannot run kernels, and what it lacks.
    pub refused: Vec<(String, &'static str)>,
}

pub fn discover() -> (Vec<Adapter>, Findings) {
    let (mut adapters, mut findings) = (Vec::new(), Findings::default());
    // SAFETY: the library is the system's Vulkan loader, and it is never unloaded.
    if let Ok(loader) = unsafe { ash::Entry::load() } {
        findings.has_loader = true;
        findings.loader_problem = add_devices(loader, validates("layer"), &mut adapters, &mut findings).err();
    }
    let has_chosen_drivers =
        ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"].iter().any(|name| std::env::var_os(name).is_some());
    if !findings.vendors.contains(&NVIDIA) && !has_chosen_drivers {
        let driver = open_nvidia_driver().map_err(|error| error.to_string());
        findings.nvidia_problem =
            driver.and_then(|driver| add_devices(driver, false, &mut adapters, &mut findings)).err();
    }
    (adapters, findings)
}

fn open_nvidia_driver() -> Result<ash::Entry, libloading::Error> {
    type Negotiate = unsafe extern "system" fn(*mut u32) -> vk::Result;
    // SAFETY: the library is a Vulkan driver, so these functions have the types that the loader's interface gives them. It
    // is never unloaded.
    unsafe {
        let driver = &*Box::leak(Box::new(Library::new(NVIDIA_DRIVER)?));
        // A driver that is too old for this version says so when an instance is made.
        _ = driver.get::<Negotiate>(b"vk_icdNegotiateLoaderICDInterfaceVersion")?(&mut { DRIVER_INTERFACE });
        let get_instance_proc_addr = *driver.get(b"vk_icdGetInstanceProcAddr")?;
        Ok(ash::Entry::from_static_fn(ash::StaticFn { get_instance_proc_addr }))
    }
}

fn add_devices(
    entry: ash::Entry,
    has_layer: bool,
    adapters: &mut Vec<Adapter>,
    findings: &mut Findings,
) -> Result<(), String> {
    let entry: &ash::Entry = Box::leak(Box::new(entry));
    let instance = create_instance(entry, has_layer).map_err(|error| match error {
        vk::Result::ERROR_INCOMPATIBLE_DRIVER => "no driver would start".to_owned(),
        vk::Result::ERROR_LAYER_NOT_PRESENT => {
            "LAPILLI_VALIDATE asks for the validation layer, which is not installed".to_owned()
        }
        other => format!("Vulkan did not start ({other:?})"),
    })?;
    // SAFETY: the instance is valid.
    for handle in unsafe { instance.enumerate_physical_devices() }.unwrap_or_default() {
        // SAFETY: this only reads from a device of this instance.
        let properties = unsafe { instance.get_physical_device_properties(handle) };
        findings.vendors.push(properties.vendor_id);
        match physical::examine(entry, &instance, handle, &properties) {
            Ok(adapter) => adapters.push(adapter),
            Err(lack) => findings.refused.push((physical::text(properties.device_name_as_c_str()), lack)),
        }
    }
    Ok(())
}

pub fn lists(extensions: &[vk::ExtensionProperties], name: &CStr) -> bool {
    extensions.iter().any(|extension| extension.extension_name_as_c_str() == Ok(name))
}

fn create_instance(entry: &ash::Entry, has_layer: bool) -> Result<ash::Instance, vk::Result> {
    let application = vk::ApplicationInfo::default().application_name(c"lapilli").api_version(vk::API_VERSION_1_2);
    let (layers, mut extensions) = ([c"VK_LAYER_KHRONOS_validation".as_ptr()], Vec::new());
    let checks = [vk::ValidationFeatureEnableEXT::SYNCHRONIZATION_VALIDATION];
    let mut features = vk::ValidationFeaturesEXT::default().enabled_validation_features(&checks);
    let mut info = vk::InstanceCreateInfo::default().application_info(&application);
    // A driver that translates to another API, as MoltenVK does, shows only to those who ask for such.
    // SAFETY: this only reads from the loader.
    if lists(&unsafe { entry.enumerate_instance_extension_properties(None) }?, ash::khr::portability_enumeration::NAME)
    {
        extensions.push(ash::khr::portability_enumeration::NAME.as_ptr());
        info = info.flags(vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR);
    }
    if has_layer {
        extensions.extend([ash::ext::debug_utils::NAME.as_ptr(), ash::ext::validation_features::NAME.as_ptr()]);
        info = info.enabled_layer_names(&layers).push_next(&mut features);
    }
    // SAFETY: all that `info` points to outlives the call.
    let instance = unsafe { entry.create_instance(&info.enabled_extension_names(&extensions), None) }?;
    if has_layer {
        validation::listen(entry, &instance)?;
    }
    Ok(instance)
}
