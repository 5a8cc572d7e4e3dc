//! Finds a variant's code by its fingerprint: in memory, then on disk, and otherwise by compiling it. Kernels that
//! lower to the same IR share their code.

use std::collections::VecDeque;
use std::sync::Arc;

use lapilli_compiler::{Fingerprint, Loaded, Variant};
use parking_lot::Mutex;

pub use crate::disk::{folder, usage};
use crate::vulkan::{Spirv, check_spirv};
use crate::{Result, disk};

const KEPT_MODULES: usize = 128;

/// Most recently used first.
static MODULES: Mutex<VecDeque<(Fingerprint, Arc<Module>)>> = Mutex::new(VecDeque::new());

pub(crate) enum Module {
    Spirv(Spirv),
    Native(Loaded),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provenance {
    Memory,
    Disk,
    Compiled,
}

pub(crate) fn module(variant: &Variant) -> Result<(Arc<Module>, Provenance)> {
    let key = variant.fingerprint();
    let (module, provenance) =
        take(&key).map_or_else(|| make(variant, key), |module| Ok((module, Provenance::Memory)))?;
    let mut modules = MODULES.lock();
    modules.truncate(KEPT_MODULES - 1);
    modules.push_front((key, module.clone()));
    Ok((module, provenance))
}

fn make(variant: &Variant, key: Fingerprint) -> Result<(Arc<Module>, Provenance)> {
    let stored = disk::load(&key);
    let provenance = if stored.is_some() { Provenance::Disk } else { Provenance::Compiled };
    let code = stored.map_or_else(|| variant.code(), Ok)?;
    let module = if variant.typed.target.cpu.is_some() {
        // SAFETY: the code was compiled from this variant, now or under the same fingerprint, which covers the CPU
        // model. `disk::load` checks the file's owner and checksum.
        Module::Native(unsafe { Loaded::new(&code) }?)
    } else {
        check_spirv(&code)?;
        Module::Spirv(Spirv::new(key, bytemuck::pod_collect_to_vec(&code)))
    };
    if provenance == Provenance::Compiled {
        disk::store(&key, &code);
    }
    Ok((Arc::new(module), provenance))
}

fn take(key: &Fingerprint) -> Option<Arc<Module>> {
    let mut modules = MODULES.lock();
    let index = modules.iter().position(|entry| entry.0 == *key)?;
    modules.remove(index).map(|entry| entry.1)
}

pub fn clear() {
    lapilli_compiler::front::forget_helpers();
    MODULES.lock().clear();
    disk::prune(0);
}
