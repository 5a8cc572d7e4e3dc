//! Optional validation of what is sent to the driver. `LAPILLI_VALIDATE` enables it: `spirv` runs `spirv-val` on each
//! module, and `layer` turns on Vulkan's validation layer.

use std::ffi::c_void;
use std::io::Write;
use std::process::{Command, Stdio};

use ash::vk;
use parking_lot::Mutex;

use crate::adapter::validates;
use crate::{Error, Result};

static MESSAGES: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub fn check_spirv(bytes: &[u8]) -> Result<()> {
    let run = || {
        let mut command = Command::new("spirv-val");
        let mut child =
            command.args(["--target-env", "vulkan1.2", "-"]).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        child.stdin.take().map(|mut input| input.write_all(bytes)).transpose()?;
        child.wait_with_output()
    };
    match validates("spirv").then(run) {
        Some(Err(error)) => Err(Error::Validation(format!("cannot run spirv-val: {error}"))),
        Some(Ok(output)) if !output.status.success() => {
            Err(Error::Validation(String::from_utf8_lossy(&output.stderr).into_owned()))
        }
        _ => Ok(()),
    }
}

/// Returns an error with the validation layer's messages since the last call, if there are any.
pub fn check_layer() -> Result<()> {
    let messages = std::mem::take(&mut *MESSAGES.lock());
    if messages.is_empty() { Ok(()) } else { Err(Error::Validation(messages.join("\n"))) }
}

pub fn listen(entry: &ash::Entry, instance: &ash::Instance) -> std::result::Result<(), vk::Result> {
    let info = vk::DebugUtilsMessengerCreateInfoEXT::default()
        .message_severity(vk::DebugUtilsMessageSeverityFlagsEXT::ERROR | vk::DebugUtilsMessageSeverityFlagsEXT::WARNING)
        .message_type(vk::DebugUtilsMessageTypeFlagsEXT::VALIDATION)
        .pfn_user_callback(Some(on_message));
    // SAFETY: the instance has the extension, and like the messenger it lasts as long as the process.
    unsafe { ash::ext::debug_utils::Instance::new(entry, instance).create_debug_utils_messenger(&info, None) }.map(drop)
}

/// # Safety
/// Only the validation layer may call this.
unsafe extern "system" fn on_message(
    _: vk::DebugUtilsMessageSeverityFlagsEXT,
    _: vk::DebugUtilsMessageTypeFlagsEXT,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT<'_>,
    _: *mut c_void,
) -> vk::Bool32 {
    // SAFETY: Vulkan passes valid callback data, whose message is a C string, for the length of the call.
    let message = unsafe { (*data).message_as_c_str() };
    MESSAGES.lock().push(message.unwrap_or_default().to_string_lossy().into_owned());
    vk::FALSE
}
