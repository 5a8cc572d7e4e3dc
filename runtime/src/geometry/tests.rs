//! Checks the limits of a launch, and that the chosen groups fit the device and cover the grid.

use super::*;

fn target(max_group_items: u32, max_group_size: [u32; 3]) -> Target {
    Target { max_group_items, max_group_size, ..crate::cpu::adapter().target }
}

fn gpu() -> Target {
    target(1024, [1024, 1024, 64])
}

fn grid(sizes: &[u64]) -> Geometry {
    let global = std::array::from_fn(|axis| sizes.get(axis).copied().unwrap_or(1));
    Geometry { grid: Grid::Range(sizes.len() as u8), global, local: None }
}

fn groups_of(local: [u32; 3]) -> Geometry {
    Geometry { grid: Grid::Groups(3), global: local.map(|size| 2 * u64::from(size)), local: Some(local) }
}

fn arranged(geometry: Geometry, tiling: Tiling, target: &Target) -> Launch {
    let mut launch = Launch::default();
    geometry.arrange(&mut launch, tiling, target);
    launch
}

fn refusal(geometry: Geometry) -> String {
    geometry.check(&gpu()).expect_err("the launch is too large").to_string()
}

#[test]
fn a_launch_has_a_limited_number_of_work_items() {
    assert!(grid(&[1 << 24, 1 << 24]).check(&gpu()).is_ok());
    for sizes in [[limits::EXTENT + 1, 1, 1], [1 << 24, 1 << 24, 2], [1 << 32, 1 << 32, 1], [u64::MAX; 3]] {
        assert_eq!(refusal(grid(&sizes)), "a launch has at most 2**48 work-items");
    }
}

#[test]
fn an_empty_launch_is_valid_however_long_its_other_axes_are() {
    for axis in 0..3 {
        let mut geometry = grid(&[u64::MAX; 3]);
        geometry.global[axis] = 0;
        assert!(geometry.is_empty() && geometry.check(&gpu()).is_ok());
    }
}

#[test]
fn a_group_must_fit_the_device() {
    assert!([[1024, 1, 1], [4, 4, 64]].into_iter().all(|local| groups_of(local).check(&gpu()).is_ok()));
    assert!(refusal(groups_of([32, 33, 1])).starts_with("a group of 1056 work-items is too large"));
    assert!(refusal(groups_of([1, 1, 65])).starts_with("a group cannot be 65 long"));
    assert!(refusal(Geometry { local: Some([1 << 31, 1 << 31, 4]), ..grid(&[1]) }).contains("too large"));
}

#[test]
fn the_default_group_is_square_unless_an_axis_is_short() {
    let group = |sizes: &[u64]| default_group(&grid(sizes), &gpu());
    assert_eq!(group(&[5]), [256, 1, 1]);
    assert_eq!(group(&[1000, 1000]), [16, 16, 1]);
    assert_eq!(group(&[3, 1000]), [4, 64, 1]);
    assert_eq!(group(&[1000, 2]), [128, 2, 1]);
    assert_eq!(group(&[1, 1, 1000]), [1, 1, 64]);
}

#[test]
fn the_users_group_is_kept_unless_the_variant_has_a_tiling() {
    let launch = arranged(groups_of([3, 5, 7]), Tiling::PLAIN, &gpu());
    assert_eq!((launch.local, launch.groups), ([3, 5, 7], [2, 2, 2]));
    let geometry = Geometry { local: Some([32, 1, 1]), ..grid(&[4096]) };
    let launch = arranged(geometry, Tiling { tile: [4, 1, 1], ..Tiling::PLAIN }, &gpu());
    assert_eq!((launch.local, launch.groups), ([256, 1, 1], [4, 1, 1]));
}

#[test]
fn chosen_groups_fit_the_device_and_cover_the_grid_with_none_to_spare() {
    let mut rng = fastrand::Rng::with_seed(0);
    // The second has the smallest limits that Vulkan allows.
    let targets = [gpu(), target(128, [128, 128, 64]), target(192, [192, 192, 64]), target(128, [1024; 3])];
    for case in 0..100_000 {
        let (target, ndim) = (&targets[case % targets.len()], rng.usize(1..=3));
        let bits = [(); 3].map(|()| rng.u32(0..16));
        let geometry = grid(&bits.map(|bits| rng.u64(1..=1 << bits))[..ndim]);
        let tile = std::array::from_fn(|axis| if axis < ndim { 1 << rng.u32(0..4) } else { 1 });
        let launch = arranged(
            geometry,
            Tiling { tile, row: 1 << rng.u32(1..=8), items: 1 << rng.u32(5..=10), ..Tiling::PLAIN },
            target,
        );
        assert_eq!(launch.global, geometry.global);
        assert!(Geometry { local: Some(launch.local), ..geometry }.check(target).is_ok(), "{launch:?}");
        for (axis, tile) in tile.into_iter().enumerate() {
            let (items, groups) = (u64::from(launch.local[axis] * tile), launch.groups[axis]);
            assert!(((groups - 1) * items + 1..=groups * items).contains(&launch.global[axis]), "{launch:?}");
            assert!(axis < ndim || launch.local[axis] == 1, "{launch:?}");
        }
    }
}
