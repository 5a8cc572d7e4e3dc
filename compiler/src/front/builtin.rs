//! The functions that the compiler implements itself, because they have no source in the kernel language.
//!
//! The host identifies one by a qualified name, such as `math.sin`. [`Builtin::parse`] turns that into an enum when the
//! value is imported. After that the name serves only in messages, and to look up library code.

use super::atomic::AtomicOp;
use super::bits::BitFunction;
use super::call::Args;
use super::cuda::CudaFunction;
use super::intrinsic::Intrinsic;
use super::math::MathFunction;
use super::numpy::NumpyFunction;
use super::python::PythonFunction;
use super::subgroup::SubgroupFunction;
use super::tiles::TileFunction;
use super::ufunc::Ufunc;
use super::value::Val;
use super::work_item::ApiFunction;
use super::{Purpose, Res, Scope};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Builtin {
    Python(PythonFunction),
    Math(MathFunction),
    /// `math.isclose`, the one function of its module that takes keywords.
    IsClose,
    /// A function of `cmath`, which the library has under the prefix `complex_`.
    Cmath,
    /// `cmath.phase`.
    Phase,
    /// A function of the `operator` module, or `None` for one that kernels lack.
    Operator(Option<Ufunc>),
    Numpy(NumpyFunction),
    Api(ApiFunction),
    Bits(BitFunction),
    Cuda(CudaFunction),
    Subgroup(SubgroupFunction),
    Atomic(AtomicOp),
    Tile(TileFunction),
    Intrinsic(Intrinsic),
    Debugger,
    /// A function that kernels lack. Naming it is harmless, and calling it is refused.
    Unavailable,
}

impl Builtin {
    pub fn parse(qualified: &str) -> Builtin {
        let parsed = match qualified.rsplit_once('.').unwrap_or_default() {
            ("builtins", name) => PythonFunction::named(name).map(Builtin::Python),
            ("math", "isclose") => Some(Builtin::IsClose),
            ("math", name) => Some(Builtin::Math(MathFunction::named(name))),
            ("cmath", name) => Some(if name == "phase" { Builtin::Phase } else { Builtin::Cmath }),
            ("operator", name) => Some(Builtin::Operator(Ufunc::of_operator(name))),
            ("numpy", name) => NumpyFunction::named(name).map(Builtin::Numpy),
            ("lapilli.subgroup", name) => SubgroupFunction::named(name).map(Builtin::Subgroup),
            ("lapilli.tiles", name) => TileFunction::named(name).map(Builtin::Tile),
            ("lapilli.atomic", name) => AtomicOp::named(name).map(Builtin::Atomic),
            ("lapilli", name) if let Some(function) = BitFunction::named(name) => Some(Builtin::Bits(function)),
            _ if let Some(name) = qualified.strip_prefix("lapilli.cuda.") => {
                CudaFunction::named(name).map(Builtin::Cuda)
            }
            ("intrinsic", name) => Intrinsic::named(name).map(Builtin::Intrinsic),
            ("debugger", _) => Some(Builtin::Debugger),
            _ => qualified.strip_prefix("lapilli.").and_then(ApiFunction::named).map(Builtin::Api),
        };
        parsed.unwrap_or(Builtin::Unavailable)
    }
}

impl Scope<'_, '_> {
    pub(super) fn call_builtin(&mut self, builtin: Builtin, qualified: &str, args: Args) -> Res<Val> {
        use Builtin::*;
        let name = qualified.split_once('.').unwrap_or_default().1;
        if let Cuda(_) | Subgroup(_) = builtin {
            self.require_work_items(&format!("`{name}`"))?;
        }
        match builtin {
            Math(_) | Cmath | Phase | Operator(_) | Intrinsic(_) if !args.keywords.is_empty() => {
                self.refuse(format!("`{qualified}` takes no keyword arguments"))
            }
            Python(function) => self.python_function(function, args),
            Math(function) => self.math_function(function, name, &args.positional),
            IsClose => self.is_close(args),
            Cmath | Phase => self.cmath_function(builtin == Phase, name, args),
            Operator(operator) => match (operator, &args.positional[..]) {
                (Some(Ufunc::Unary(op)), [a]) => self.unary(op, a.clone()),
                (Some(Ufunc::Binary(op)), [a, b]) => self.binary(op, a.clone(), b.clone()),
                (Some(Ufunc::Compare(op)), [a, b]) => self.compare(op, a, b),
                _ => self.refuse(format!("`{qualified}` is not available in kernels with these arguments")),
            },
            Numpy(function) => self.numpy_function(function, name, args),
            Api(function) => self.api_function(function, name, args),
            Bits(function) => self.bit_function(function, args),
            Cuda(function) => self.cuda_function(function, name, args),
            Subgroup(function) => self.subgroup_function(function, name, args),
            Tile(function) => self.tile_function(function, name, args),
            Atomic(op) => self.atomic_function(op, name, args),
            Intrinsic(intrinsic) => self.intrinsic(intrinsic, name, &args.positional),
            Debugger if self.typer.purpose == Purpose::Simulate => Ok(Val::None),
            Debugger => self.refuse_with(
                "a debugger cannot stop a device",
                "Run the launch in the simulator: `%%simulate`, or `kernel_api.call_kernel`.",
            ),
            Unavailable => self.refuse_with(
                format!("`{}` is not available in kernels", qualified.replace("numpy.", "np.")),
                "Write it as a device function.",
            ),
        }
    }
}
