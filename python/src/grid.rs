//! The index spaces that users write, and the `Grid` to which each of them is converted for a launch.

use lapilli_compiler::abi::grid::Grid as Kind;
use lapilli_runtime::Geometry;
use pyo3::exceptions::{PyIndexError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use smallvec::SmallVec;

type Sizes = SmallVec<[u64; 3]>;

fn size(value: &Bound<PyAny>, what: &str) -> PyResult<u64> {
    value.extract().map_err(|_| match value.hasattr("__index__") {
        Ok(true) => PyValueError::new_err(format!("{what} must be from 0 to 2**48, not {value}")),
        _ => PyTypeError::new_err(format!(
            "{what} must be an integer, not {value:?}. `n // size` rounds down, and `(n + size - 1) // size` up."
        )),
    })
}

/// One size, or a sequence of one to three.
fn sizes(value: &Bound<PyAny>, what: &str) -> PyResult<Sizes> {
    if let Ok(range) = value.cast::<Range>() {
        return Ok(range.get().0.clone());
    }
    if !value.is_instance_of::<PyTuple>() && !value.is_instance_of::<PyList>() {
        return Ok([size(value, what)?][..].into());
    }
    match value.len()? {
        length @ 1..=3 => (0..length).map(|index| size(&value.get_item(index)?, what)).collect(),
        length => Err(PyTypeError::new_err(format!("a launch has one to three dimensions, not {length}"))),
    }
}

fn spelled(sizes: &[u64]) -> String {
    sizes.iter().map(u64::to_string).collect::<Vec<_>>().join(", ")
}

fn padded(sizes: impl IntoIterator<Item = u64>) -> [u64; 3] {
    let mut sizes = sizes.into_iter();
    std::array::from_fn(|_| sizes.next().unwrap_or(1))
}

fn group(sizes: impl IntoIterator<Item = u64>) -> PyResult<[u32; 3]> {
    let sizes = padded(sizes);
    if sizes.contains(&0) {
        return Err(PyValueError::new_err("a local size must be at least 1"));
    }
    Ok(sizes.map(|size| size.min(u32::MAX.into()) as u32))
}

/// Range(d0[, d1[, d2]]): exactly these work-items. The last dimension is the fastest.
#[pyclass(frozen, eq, hash, sequence, module = "lapilli")]
#[derive(Clone, PartialEq, Hash)]
pub struct Range(Sizes);

#[pymethods]
impl Range {
    #[new]
    #[pyo3(signature = (*dimensions))]
    fn new(dimensions: &Bound<PyTuple>) -> PyResult<Range> {
        if dimensions.len() == 1 && dimensions.get_item(0)?.is_instance_of::<PyTuple>() {
            return Err(PyTypeError::new_err(
                "`Range` takes one size for each dimension, not a tuple. Write `Range(*shape)`.",
            ));
        }
        sizes(dimensions, "a size of a `Range`").map(Range)
    }

    fn get(&self, dimension: isize) -> PyResult<u64> {
        let index = if dimension < 0 { self.0.len().wrapping_add_signed(dimension) } else { dimension as usize };
        self.0
            .get(index)
            .copied()
            .ok_or_else(|| PyIndexError::new_err(format!("{} has no dimension {dimension}", self.__repr__())))
    }

    fn size(&self) -> u128 {
        self.0.iter().fold(1, |size, &extent| size.saturating_mul(extent.into()))
    }

    #[getter]
    fn ndim(&self) -> usize {
        self.0.len()
    }

    /// The size of the first dimension. The next two are -1 if there is no such dimension.
    #[getter]
    fn dim0(&self) -> i128 {
        self.0[0].into()
    }

    #[getter]
    fn dim1(&self) -> i128 {
        self.0.get(1).map_or(-1, |&size| size.into())
    }

    #[getter]
    fn dim2(&self) -> i128 {
        self.0.get(2).map_or(-1, |&size| size.into())
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn __getitem__(&self, dimension: isize) -> PyResult<u64> {
        self.get(dimension)
    }

    fn __repr__(&self) -> String {
        format!("Range({})", spelled(&self.0))
    }
}

/// NdRange(global_size, local_size): work-items in groups. The local size must divide the global one.
#[pyclass(frozen, eq, hash, module = "lapilli")]
#[derive(PartialEq, Hash)]
pub struct NdRange {
    #[pyo3(get)]
    global_range: Range,
    #[pyo3(get)]
    local_range: Range,
}

#[pymethods]
impl NdRange {
    #[new]
    fn new(global_size: &Bound<PyAny>, local_size: &Bound<PyAny>) -> PyResult<NdRange> {
        let (global, local) = (sizes(global_size, "a global size")?, sizes(local_size, "a local size")?);
        let both = || format!("the global size ({}) and the local size ({})", spelled(&global), spelled(&local));
        group(local.iter().copied())?;
        if global.len() != local.len() {
            return Err(PyValueError::new_err(format!("{} must have the same number of dimensions", both())));
        }
        if global.iter().zip(&local).any(|(global, local)| global % local != 0) {
            let advice =
                "The global size counts work-items: round it up to whole groups, and guard the kernel's accesses.";
            return Err(PyValueError::new_err(format!("{} do not divide evenly. {advice}", both())));
        }
        Ok(NdRange { global_range: Range(global), local_range: Range(local) })
    }

    fn get_global_range(&self) -> Range {
        self.global_range.clone()
    }

    fn get_local_range(&self) -> Range {
        self.local_range.clone()
    }

    fn __repr__(&self) -> String {
        format!("NdRange({}, {})", self.global_range.__repr__(), self.local_range.__repr__())
    }
}

/// A launch's work-items, in either spelling. Axis 0 is the fastest.
#[pyclass(frozen, from_py_object, module = "lapilli._native")]
#[derive(Clone, Copy)]
pub struct Grid {
    pub geometry: Geometry,
    /// Whether it came from `call_kernel`, whose kernels may take an item.
    #[pyo3(get)]
    pub is_sycl: bool,
}

impl Grid {
    /// `kernel[groups, local_size]`.
    pub fn of_groups(groups: &Bound<PyAny>, local: &Bound<PyAny>) -> PyResult<Grid> {
        let (groups, local) = (sizes(groups, "a number of groups")?, sizes(local, "a local size")?);
        let ndim = groups.len().max(local.len()) as u8;
        let (groups, local) = (padded(groups), group(local)?);
        let global = std::array::from_fn(|axis| groups[axis].saturating_mul(local[axis].into()));
        Ok(Grid { geometry: Geometry { grid: Kind::Groups(ndim), global, local: Some(local) }, is_sycl: false })
    }

    /// `kernel.tiles(groups)`. Until the kernel is typed, a group counts as one work-item.
    pub fn of_tiles(groups: &Bound<PyAny>) -> PyResult<Grid> {
        let groups = sizes(groups, "a number of groups")?;
        let geometry = Geometry { grid: Kind::Tiles(groups.len() as u8), global: padded(groups), local: Some([1; 3]) };
        Ok(Grid { geometry, is_sycl: false })
    }

    /// The same groups, with the number of work-items that a kernel over tiles was given.
    pub fn with_items(mut self, items: Option<u32>) -> Grid {
        if let Some(items) = items {
            let groups = self.geometry.global[0] / self.items_of_a_tile();
            (self.geometry.global[0], self.geometry.local) = (groups.saturating_mul(items.into()), Some([items, 1, 1]));
        }
        self
    }

    /// How many work-items count as one, since they run one group of a launch over tiles.
    fn items_of_a_tile(&self) -> u64 {
        self.geometry.local.filter(|_| self.is_of_tiles()).map_or(1, |local| local[0].into())
    }

    pub fn is_of_tiles(&self) -> bool {
        matches!(self.geometry.grid, Kind::Tiles(_))
    }

    pub fn of_extent(extent: &Bound<PyAny>, local: Option<&Bound<PyAny>>) -> PyResult<Grid> {
        let (extent, local) =
            (sizes(extent, "an extent")?, local.map(|local| sizes(local, "a local size")).transpose()?);
        let ndim = extent.len().max(local.as_ref().map_or(0, SmallVec::len)) as u8;
        Ok(Grid {
            geometry: Geometry {
                grid: Kind::Forall(ndim),
                global: padded(extent),
                local: local.map(group).transpose()?,
            },
            is_sycl: false,
        })
    }

    /// A position on each axis, as the kernel counts it.
    pub fn name_item(&self, position: [u64; 3]) -> String {
        let mut position = position[..usize::from(self.ndim())].to_vec();
        position[0] /= self.items_of_a_tile();
        if self.is_sycl {
            position.reverse();
        }
        if position.len() == 1 { spelled(&position) } else { format!("({})", spelled(&position)) }
    }

    /// The inverse of [`Grid::name_item`]. None if the launch has no such work-item.
    pub fn position_of(&self, item: &[u64]) -> Option<[u64; 3]> {
        let mut position = [0; 3];
        let own = (item.len() == usize::from(self.ndim())).then(|| &mut position[..item.len()])?;
        own.copy_from_slice(item);
        if self.is_sycl {
            own.reverse();
        }
        position[0] *= self.items_of_a_tile();
        (0..3).all(|axis| position[axis] < self.geometry.global[axis]).then_some(position)
    }

    /// The launch as the user would write it.
    pub fn spell(&self, kernel: &str) -> String {
        let Geometry { grid, global, local } = self.geometry;
        let (ndim, local) = (usize::from(grid.ndim()), local.unwrap_or([1; 3]).map(u64::from));
        let reversed = |sizes: [u64; 3]| spelled(&sizes[..ndim].iter().rev().copied().collect::<Vec<_>>());
        let tuple =
            |sizes: [u64; 3]| if ndim == 1 { sizes[0].to_string() } else { format!("({})", spelled(&sizes[..ndim])) };
        match grid {
            Kind::Range(_) => format!("{kernel} over Range({})", reversed(global)),
            Kind::Groups(_) if self.is_sycl => {
                format!("{kernel} over NdRange(Range({}), Range({}))", reversed(global), reversed(local))
            }
            Kind::Groups(_) => {
                format!("{kernel}[{}, {}]", tuple(std::array::from_fn(|axis| global[axis] / local[axis])), tuple(local))
            }
            Kind::Tiles(_) => {
                format!("{kernel}.tiles({})", tuple(std::array::from_fn(|axis| global[axis] / local[axis])))
            }
            Kind::Forall(_) => format!("{kernel}.forall({})", tuple(global)),
        }
    }
}

#[pymethods]
impl Grid {
    #[new]
    pub fn of_range(range: &Bound<PyAny>) -> PyResult<Grid> {
        let axes = |range: &Range| padded(range.0.iter().rev().copied());
        let geometry = if let Ok(range) = range.cast::<Range>() {
            Geometry { grid: Kind::Range(range.get().0.len() as u8), global: axes(range.get()), local: None }
        } else if let Ok(range) = range.cast::<NdRange>() {
            let NdRange { global_range, local_range } = range.get();
            Geometry {
                grid: Kind::Groups(global_range.0.len() as u8),
                global: axes(global_range),
                local: Some(group(axes(local_range))?),
            }
        } else {
            let message =
                format!("a launch needs a `Range` or an `NdRange` after the kernel, not {}", range.get_type().name()?);
            return Err(PyTypeError::new_err(format!("{message}. Write `call_kernel(kernel, Range(n), ...)`.")));
        };
        Ok(Grid { geometry, is_sycl: true })
    }

    #[getter]
    fn ndim(&self) -> u8 {
        self.geometry.grid.ndim()
    }

    #[getter]
    pub fn has_groups(&self) -> bool {
        !matches!(self.geometry.grid, Kind::Range(_))
    }

    /// Which spelling of a launch it came from.
    #[getter]
    fn kind(&self) -> &'static str {
        match self.geometry.grid {
            Kind::Range(_) => "Range",
            Kind::Groups(_) if self.is_sycl => "NdRange",
            Kind::Groups(_) => "Groups",
            Kind::Forall(_) => "Forall",
            Kind::Tiles(_) => "Tiles",
        }
    }

    #[getter]
    fn global_size(&self) -> [u64; 3] {
        self.geometry.global
    }

    /// The group that the simulator uses. Over a `Range` it is a row, so that work-items run in order.
    #[getter]
    fn local_size(&self) -> [u32; 3] {
        if !self.has_groups() {
            return [256, 1, 1];
        }
        self.geometry
            .local
            .unwrap_or_else(|| lapilli_runtime::default_group(&self.geometry, &crate::kernel::simulator_target()))
    }

    /// Names a work-item of this launch, given its position on each axis.
    pub fn describe(&self, kernel: &str, position: [u64; 3]) -> String {
        let what = if self.is_of_tiles() { "group" } else { "work-item" };
        format!("{what} {} of {}", self.name_item(position), self.spell(kernel))
    }
}
