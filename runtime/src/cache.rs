//! SPIR-V modules by fingerprint: in memory, on disk, or made now. Kernels that come to the same code share one.

use std::collections::VecDeque;
use std::sync::Arc;

use lapilli_compiler::{Fingerprint, Variant};
use parking_lot::Mutex;

pub use crate::disk::{folder, usage};
use crate::pipeline::Module;
use crate::{Result, disk, validation};

const KEPT_MODULES: usize = 128;

/// Most recently used first.
static MODULES: Mutex<VecDeque<Arc<Module>>> = Mutex::new(VecDeque::new());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provenance {
    Memory,
    Disk,
    Compiled,
}

pub(crate) fn module(variant: &Variant) -> Result<(Arc<Module>, Provenance)> {
    let key = variant.fingerprint();
    let (module, provenance) = match take(&key) {
        Some(module) => (module, Provenance::Memory),
        None => {
            let stored = disk::load(&key).map(|bytes| bytemuck::pod_collect_to_vec(&bytes));
            let provenance = if stored.is_some() { Provenance::Disk } else { Provenance::Compiled };
            let spirv = stored.map_or_else(|| variant.spirv(), Ok)?;
            validation::check_spirv(&spirv)?;
            if provenance == Provenance::Compiled {
                disk::store(&key, bytemuck::cast_slice(&spirv));
            }
            (Arc::new(Module::new(key, spirv)), provenance)
        }
    };
    let mut modules = MODULES.lock();
    modules.truncate(KEPT_MODULES - 1);
    modules.push_front(module.clone());
    Ok((module, provenance))
}

fn take(key: &Fingerprint) -> Option<Arc<Module>> {
    let mut modules = MODULES.lock();
    let index = modules.iter().position(|module| module.key == *key)?;
    modules.remove(index)
}

pub fn clear() {
    MODULES.lock().clear();
    disk::prune(0);
}
