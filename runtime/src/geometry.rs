//! Validates the shape of a launch, and chooses a group shape when the user gives none.

use lapilli_compiler::abi::grid::{Grid, Tiling};
use lapilli_compiler::abi::launch::Launch;
use lapilli_compiler::abi::target::Target;
use lapilli_compiler::limits;

use crate::{Error, Result};

/// The sizes that the user asked for. Axis 0 varies fastest, and an unused axis has size 1.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub grid: Grid,
    pub global: [u64; 3],
    pub local: Option<[u32; 3]>,
}

impl Geometry {
    pub fn is_empty(&self) -> bool {
        self.global.contains(&0)
    }

    pub fn check(&self, target: &Target) -> Result<()> {
        let total = self.global.iter().fold(1u64, |items, &size| items.saturating_mul(size));
        if total > limits::EXTENT {
            return Err(Error::BadLaunch(format!("a launch has at most 2**{} work-items", limits::EXTENT.ilog2())));
        }
        let Some(local) = self.local else { return Ok(()) };
        let items = local.iter().fold(1u64, |items, &size| items.saturating_mul(size.into()));
        if items > target.max_group_items.into() {
            let limit = target.max_group_items;
            return Err(Error::BadLaunch(format!(
                "a group of {items} work-items is too large: {} allows {limit}. Use a smaller local size.",
                target.name
            )));
        }
        match local.into_iter().zip(target.max_group_size).find(|(size, limit)| size > limit) {
            Some((size, limit)) => Err(Error::BadLaunch(format!(
                "a group cannot be {size} long on that axis: {} allows {limit}",
                target.name
            ))),
            None => Ok(()),
        }
    }

    /// Sets a launch's global size, group shape and group counts, where each invocation runs one tile of work-items.
    pub fn arrange(&self, launch: &mut Launch, tiling: Tiling, target: &Target) {
        let (invocations, given) = (tiling.invocations(self.global), self.local.filter(|_| tiling == Tiling::PLAIN));
        launch.global = self.global;
        launch.local = given.unwrap_or_else(|| tiling.group_for(self.global, self.grid.ndim(), target));
        launch.groups = std::array::from_fn(|axis| invocations[axis].div_ceil(launch.local[axis].into()));
    }
}

/// The group shape of a launch that specifies none.
pub fn default_group(geometry: &Geometry, target: &Target) -> [u32; 3] {
    Tiling::PLAIN.group_for(geometry.global, geometry.grid.ndim(), target)
}

#[cfg(test)]
mod tests;
