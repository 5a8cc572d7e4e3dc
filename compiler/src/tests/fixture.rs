//! Types a kernel from text, for targets that are the same on every machine.

use std::sync::Arc;

use crate::abi::grid::Grid;
use crate::abi::launch::{Argument, Extents, Launch, Strided};
use crate::abi::matrix::Holder::{Item, Register};
use crate::abi::matrix::{MatrixUnit, TileLayout};
use crate::abi::schedule::Schedule;
use crate::abi::target::{CpuTarget, Features, PipelineOptions, Target};
use crate::abi::watch::Watch;
use crate::front::{Purpose, Request, type_kernel};
use crate::host::{ArgumentType, ArrayType, ConstantExpr, Environment, FunctionInfo, HostValue, Role};
use crate::ir::Handle;
use crate::ir::dtype::{DType, Element, Scalar};
use crate::source::Source;
use crate::typed::TypedKernel;

/// It has the layouts of NVIDIA's.
fn matrix_unit() -> MatrixUnit {
    let (rows, columns) =
        (vec![Item(2), Item(3), Item(4), Register(1)], vec![Register(0), Item(0), Item(1), Register(2)]);
    let layout = Some(TileLayout([rows, columns]));
    MatrixUnit { operand: DType::F16, shape: [16; 3], sums: layout.clone(), left: layout }
}

/// `gpu` has every feature and a matrix unit, `plain-gpu` lacks float atomics, and `checker` and `counter` are the CPU
/// under the race checker and the profiler.
pub fn target(name: &str) -> Target {
    let mut features = Features::all();
    for feature in features.iter().filter(|feature| name == "plain-gpu" && feature.name().contains("atomic_add")) {
        features.set(feature, false);
    }
    let cpu = CpuTarget {
        watch: [("checker", Watch::Races), ("counter", Watch::Costs)].iter().find(|own| own.0 == name).map(|own| own.1),
        ..CpuTarget::new("haswell".into(), "+avx2,+fma".into())
    };
    Target {
        name: name.into(),
        features,
        push_constant_bytes: 128,
        shared_bytes: 48 << 10,
        max_group_items: 1024,
        max_group_size: [1024; 3],
        subgroup_size: 32,
        saturation: 1024,
        matrix_units: Vec::from_iter((name == "gpu").then(matrix_unit)),
        cpu: (!name.ends_with("gpu")).then_some(cpu),
        pipeline: PipelineOptions { disabled: Vec::new(), verifies: true },
    }
}

/// The thorough schedule that asks for nothing but these fields, as in `tile=[4,1,1] guards_edges=true`.
pub fn schedule(fields: &str) -> Schedule {
    let mut schedule = serde_json::to_value(Schedule { is_thorough: true, ..Schedule::QUICK }).unwrap();
    for (name, value) in fields.split_whitespace().map(|field| field.split_once('=').unwrap()) {
        *schedule.get_mut(name).unwrap() = serde_json::from_str(value).unwrap();
    }
    serde_json::from_value(schedule).unwrap()
}

/// Takes a line such as `gpu, 4096 in groups of 64: float32[64x64], 3` or `gpu, 8 tiles: int8[64]`, and a source.
pub fn kernel(launch: &str, source: &str) -> (TypedKernel, Launch) {
    let (head, arguments) = launch.split_once(": ").unwrap();
    let (name, size) = head.split_once(", ").unwrap();
    let is_of_tiles = size.ends_with(" tiles");
    let size = size.trim_end_matches(" tiles");
    let (items, group) = size.split_once(" in groups of ").map_or((size, None), |(items, group)| (items, Some(group)));
    let (items, local) = (extents(items), group.map_or(256, |group| group.parse().unwrap()));
    let global = std::array::from_fn(|axis| items.get(axis).map_or(1, |&extent| extent as u64));
    let (types, mut arguments): (Vec<_>, Vec<_>) = (1..).zip(arguments.split(", ")).map(argument).unzip();
    let table_slot = types.len() as u16;
    if source.contains("TABLE") {
        arguments.push(argument((u64::from(table_slot) + 1, TABLE_TYPE)).1);
    }
    let groups = [global[0].div_ceil(local), global[1], global[2]];
    let mut launch = Launch { arguments, global, local: [local as u32, 1, 1], groups };
    let grid = match group {
        _ if is_of_tiles => Grid::Tiles,
        Some(_) => Grid::Groups,
        None => Grid::Forall,
    }(items.len() as u8);
    let target = &target(name);
    let request = Request {
        function: Handle(0),
        arguments: &types,
        grid,
        target,
        purpose: Purpose::Launch,
        probes: Default::default(),
        launch: &launch,
    };
    let typed =
        type_kernel(&mut Host { functions: source.split("\n\n").collect(), modules: Vec::new(), table_slot }, &request)
            .unwrap();
    if let Some(items) = typed.tile_items {
        (launch.groups, launch.local[0], launch.global[0]) = (global, items, global[0] * u64::from(items));
    }
    (typed, launch)
}

fn extents(text: &str) -> Extents {
    text.split('x').map(|extent| extent.parse().unwrap()).collect()
}

/// A number, or an array that is `strided`, `misaligned` or `overlapping` the first, if that word follows it.
fn argument((position, text): (u64, &str)) -> (ArgumentType, Argument) {
    let Some((dtype, rest)) = text.split_once('[') else {
        let (ty, bits) = match text.parse::<i64>() {
            Ok(integer) => (Scalar::INT, integer as u64),
            Err(_) => (Scalar::FLOAT, text.parse::<f64>().unwrap().to_bits()),
        };
        return (ArgumentType::Number(ty), Argument::Number([bits, 0]));
    };
    let (dtype, (shape, layout)) = (DType::named(dtype).unwrap(), rest.split_once(']').unwrap());
    let (shape, itemsize) = (extents(shape), dtype.size());
    let (address, step) = match layout.trim() {
        "" => (position << 32, 1),
        "strided" => (position << 32, 2),
        "misaligned" => ((position << 32) + u64::from(itemsize), 1),
        "overlapping" => (1 << 32, 1),
        other => panic!("`{other}` is not a layout"),
    };
    let strides = (1..=shape.len()).map(|axis| step * i64::from(itemsize) * shape[axis..].iter().product::<i64>());
    let ty = ArrayType {
        element: Element::Number(dtype),
        ndim: shape.len() as u8,
        writable: true,
        alignment: itemsize as u8,
    };
    (ArgumentType::Array(ty), Argument::Array(Strided { address, itemsize, strides: strides.collect(), shape }))
}

const MODULES: &[&str] =
    &["math", "lapilli", "lapilli.atomic", "lapilli.subgroup", "lapilli.shared", "lapilli.local", "lapilli.tiles"];

const TABLE: [u8; 4] = [2, 0, 3, 1];
const TABLE_TYPE: &str = "uint8[4]";

/// Stands in for Python. It knows `lp`, `math`, the names of dtypes, the builtins, and the captured array `TABLE`.
///
/// A library function is typed once for each process, so two cases must not define the same one differently.
struct Host<'a> {
    /// The source of the kernel, and then that of each library function that it needs.
    functions: Vec<&'a str>,
    /// The qualified name behind each handle of a module.
    modules: Vec<String>,
    table_slot: u16,
}

impl Host<'_> {
    fn value(&mut self, name: String) -> HostValue {
        if !MODULES.contains(&&*name) {
            return HostValue::Builtin(name);
        }
        self.modules.push(name.clone());
        HostValue::Object { handle: Handle(self.modules.len() as u32), description: name }
    }
}

impl Environment for Host<'_> {
    fn member(&mut self, _: Handle, _: &str) -> Option<HostValue> {
        None
    }

    fn function(&mut self, handle: Handle) -> Result<FunctionInfo, String> {
        let (function, file, text) = ("kernel".into(), "test".into(), self.functions[handle.0 as usize].into());
        let source = Arc::new(Source { function, file, first_line: 1, text, lambda: None });
        let (defaults, options, signatures) = Default::default();
        let role = if handle.0 == 0 { Role::Kernel } else { Role::Library };
        Ok(FunctionInfo { source, defaults, options, role, signatures })
    }

    fn global(&mut self, _: Handle, name: &str) -> Option<HostValue> {
        let qualified = match name {
            "lp" => "lapilli".into(),
            "math" => name.into(),
            "likely" => "intrinsic.likely".into(),
            "TABLE" => {
                let (ArgumentType::Array(ty), _) = argument((0, TABLE_TYPE)) else { unreachable!() };
                let (shape, contents) = (vec![TABLE.len() as i64], Some((vec![1], TABLE.into())));
                return Some(HostValue::Array { slot: self.table_slot, ty, shape, contents });
            }
            _ => format!("builtins.{name}"),
        };
        Some(DType::named(name).map_or_else(|| self.value(qualified), HostValue::ScalarType))
    }

    fn attribute(&mut self, object: Handle, name: &str) -> Option<HostValue> {
        Some(self.value(format!("{}.{name}", self.modules[object.0 as usize - 1])))
    }

    fn global_names(&mut self, _: Handle) -> Vec<String> {
        Vec::new()
    }

    fn attribute_names(&mut self, _: Handle) -> Vec<String> {
        Vec::new()
    }

    fn dynamic_shared_bytes(&mut self) -> u32 {
        0
    }

    fn library(&mut self, name: &str) -> Option<Handle> {
        let index = self.functions.iter().position(|text| text.starts_with(&format!("def {name}(")))?;
        Some(Handle(index as u32))
    }

    fn constant(&mut self, _: Handle, _: &ConstantExpr) -> Option<HostValue> {
        None
    }

    fn operate(&mut self, operator: &str, _: &[HostValue]) -> Result<HostValue, String> {
        Err(format!("`{operator}` needs Python"))
    }

    fn format_problem(&mut self, _: Scalar, _: &str) -> Option<String> {
        None
    }
}
