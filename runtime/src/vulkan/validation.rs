//! Optional checks of what goes to the driver. `LAPILLI_VALIDATE` lists them: `spirv` and `layer`.

use std::ffi::c_void;
use std::io::Write;
use std::process::{Command, Stdio};

use ash::vk;
use parking_lot::Mutex;

use crate::{Error, Result};

static COMPLAINTS: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub fn is_wanted(check: &str) -> bool {
    std::env::var("LAPILLI_VALIDATE").is_ok_and(|checks| checks.split(',').any(|wanted| wanted == check))
}

pub fn check_spirv(bytes: &[u8]) -> Result<()> {
    let run = || {
        let mut command = Command::new("spirv-val");
        let mut child =
            command.args(["--target-env", "vulkan1.2", "-"]).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        child.stdin.take().map(|mut input| input.write_all(bytes)).transpose()?;
        child.wait_with_output()
    };
    match is_wanted("spirv").then(run) {
        Some(Err(error)) => Err(Error::Validation(format!("cannot run spirv-val: {error}"))),
        Some(Ok(output)) if !output.status.success() => {
            Err(Error::Validation(String::from_utf8_lossy(&output.stderr).into_owned()))
        }
        _ => Ok(()),
    }
}

/// Fails with whatever the validation layer has said since the last call.
pub fn check_layer() -> Result<()> {
    let complaints = std::mem::take(&mut *COMPLAINTS.lock());
    if complaints.is_empty() { Ok(()) } else { Err(Error::Validation(complaints.join("\n"))) }
}

pub fn listen(entry: &ash::Entry, instance: &ash::Instance) -> std::result::Result<(), vk::Result> {
    let info = vk::DebugUtilsMessengerCreateInfoEXT::default()
        .message_severity(vk::DebugUtilsMessageSeverityFlagsEXT::ERROR | vk::DebugUtilsMessageSeverityFlagsEXT::WARNING)
        .message_type(vk::DebugUtilsMessageTypeFlagsEXT::VALIDATION)
        .pfn_user_callback(Some(complain));
    // SAFETY: the instance has the extension, and like the messenger it lasts as long as the process.
    unsafe { ash::ext::debug_utils::Instance::new(entry, instance).create_debug_utils_messenger(&info, None) }.map(drop)
}

unsafe extern "system" fn complain(
    _: vk::DebugUtilsMessageSeverityFlagsEXT,
    _: vk::DebugUtilsMessageTypeFlagsEXT,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT<'_>,
    _: *mut c_void,
) -> vk::Bool32 {
    // SAFETY: Vulkan passes valid callback data, whose message is a C string, for the length of the call.
    let message = unsafe { (*data).message_as_c_str() };
    COMPLAINTS.lock().push(message.unwrap_or_default().to_string_lossy().into_owned());
    vk::FALSE
}
