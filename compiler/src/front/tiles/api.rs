//! The functions of `lp.tiles`, and a tile's attributes, methods and subscripts.

use super::Form;
use super::layout::COLUMNS;
use crate::abi::grid::Grid;
use crate::front::attribute::{Method, array_method};
use crate::front::call::Args;
use crate::front::numpy::{ArrayFunction, NumpyFunction};
use crate::front::ufunc::Ufunc;
use crate::front::value::{Tag, Val};
use crate::front::{Res, Scope};
use crate::ir::dtype::{DType, Element, Kind};
use crate::ir::{Op, Value};
use crate::syntax::BinaryOp;

named_enum! {
    TileFunction {
        Load = "load", Store = "store", AtomicAdd = "atomic_add", Zeros = "zeros", Full = "full", Arange = "arange",
    }
}

const METHODS: [&str; 16] = [
    "astype",
    "copy",
    "dot",
    "clip",
    "round",
    "conj",
    "conjugate",
    "sum",
    "prod",
    "mean",
    "min",
    "max",
    "any",
    "all",
    "argmin",
    "argmax",
];

fn int(value: i64) -> Val {
    Val::int(Value::i64(value))
}

impl Scope<'_, '_> {
    /// Refuses what speaks of single work-items, which a kernel over tiles does not have.
    pub fn require_work_items(&self, what: &str) -> Res<()> {
        match self.typer.grid {
            Grid::Tiles(_) => self.refuse_with(
                format!("{what} is not available in a launch over tiles, where the compiler arranges the work-items"),
                "Use `lp.group_id` and tiles, or launch with `kernel[groups, local_size]`.",
            ),
            _ => Ok(()),
        }
    }

    fn dtype_or(&self, dtype: &Val, default: DType) -> Res<DType> {
        if *dtype == Val::None { Ok(default) } else { self.dtype_of(&self.element_type(dtype)?) }
    }

    fn uniform_tile(&mut self, shape: &[i64], value: &Val, dtype: DType) -> Res<Val> {
        let number = self.number_for(value, "the value of a tile's elements", dtype.kind())?;
        let number = self.cast_to(number, dtype)?;
        let number = self.cast(number, dtype.read())?;
        Ok(self.new_tile(shape, dtype)?.of([number.into()]))
    }

    pub fn tile_function(&mut self, function: TileFunction, name: &str, args: Args) -> Res<Val> {
        if !matches!(self.typer.grid, Grid::Tiles(_)) {
            let message = format!("`{name}` needs a launch over tiles");
            return self.refuse_with(message, "Launch with `kernel.tiles(groups)(...)`.");
        }
        self.typer.tally.is_entangled = true;
        match function {
            TileFunction::Load => self.load_tile(name, args),
            TileFunction::Store | TileFunction::AtomicAdd => self.store_tile(function, name, args).map(|()| Val::None),
            TileFunction::Zeros => {
                let [shape, dtype] = self.take(name, args, ["shape", "dtype?"])?;
                let shape = self.shape_argument(&shape)?;
                self.uniform_tile(&shape, &int(0), self.dtype_or(&dtype, DType::F64)?)
            }
            TileFunction::Full => {
                let [shape, value, dtype] = self.take(name, args, ["shape", "fill_value", "dtype?"])?;
                let (shape, natural) = (self.shape_argument(&shape)?, self.read_type(&value)?.dtype);
                self.uniform_tile(&shape, &value, self.dtype_or(&dtype, natural)?)
            }
            TileFunction::Arange => {
                let [start, stop, step, dtype] = self.take(name, args, ["start", "stop?", "step?", "dtype?"])?;
                let range = self.tile_range(start, stop, &step)?;
                self.cast_tile(&range, self.dtype_or(&dtype, DType::I64)?)
            }
        }
    }

    fn tile_range(&mut self, start: Val, stop: Val, step: &Val) -> Res<Val> {
        let (start, stop) = if stop == Val::None { (int(0), start) } else { (start, stop) };
        let step = if *step == Val::None { 1 } else { self.constant(step, "the step of a tile's range")? };
        let bounds = [self.integer(&start, "a bound")?, self.integer(&stop, "a bound")?, Value::i64(step)];
        let Some(length) = self.b.op(Op::RangeLength, &bounds).known().filter(|_| step != 0) else {
            return self.refuse_with(
                "a tile's range needs constant bounds, and a step that is not 0",
                "Add what varies afterwards, as in `start + lp.tiles.arange(64)`.",
            );
        };
        let indices = self.new_tile(&[length], DType::I64)?.with_form(Form::Indices(COLUMNS)).of([]);
        let scaled = self.binary(BinaryOp::Mul, indices, int(step))?;
        self.binary(BinaryOp::Add, scaled, Val::int(bounds[0]))
    }

    pub fn tile_attribute(&mut self, base: &Val, name: &str) -> Res<Val> {
        let (tile, val) = self.tile_operand(base)?;
        Ok(match name {
            "shape" => Val::tuple(tile.shape().iter().copied().map(int)),
            "ndim" => int(tile.ndim as i64),
            "size" => int(tile.shape().iter().product()),
            "dtype" => Val::DType(Element::Number(tile.dtype)),
            "itemsize" => int(tile.dtype.size().into()),
            "T" if tile.ndim == 1 => val,
            "T" => val.turned(2),
            "real" if tile.dtype.kind() != Kind::Complex => val,
            "imag" if tile.dtype.kind() != Kind::Complex => self.uniform_tile(tile.shape(), &int(0), tile.dtype)?,
            "real" | "imag" => self.ufunc(if name == "real" { Ufunc::Real } else { Ufunc::Imag }, vec![val])?,
            "transpose" => {
                let method = Method::Numpy(NumpyFunction::Array(ArrayFunction::Transpose));
                Val::compound(Tag::Method(method, "transpose"), [val])
            }
            _ if let Some((name, method)) = METHODS.into_iter().find(|own| *own == name).and_then(array_method) => {
                Val::compound(Tag::Method(method, name), [val])
            }
            _ => return Err(self.refusal(format!("a tile has no attribute `{name}`")).suggest(name, METHODS).into()),
        })
    }

    /// Calls a function of NumPy that is not element-wise, with a tile as its first argument.
    pub fn tile_method(&mut self, function: NumpyFunction, shown: &str, args: Args) -> Res<Val> {
        use ArrayFunction::*;
        match function {
            NumpyFunction::Reduce(reduction) => self.reduce_tile(reduction, shown, args),
            NumpyFunction::Array(Copy | Astype) => match self.take(shown, args, ["a", "dtype?"])? {
                [val, Val::None] => Ok(val),
                [val, dtype] => self.cast_tile(&val, self.dtype_or(&dtype, DType::F64)?),
            },
            NumpyFunction::Array(Transpose) => {
                self.take(shown, args, ["a"]).and_then(|[a]| self.tile_attribute(&a, "T"))
            }
            NumpyFunction::Array(like @ (ZerosLike | OnesLike | FullLike)) => {
                let [val, value, dtype] = match like {
                    FullLike => self.take(shown, args, ["a", "fill_value", "dtype?"])?,
                    _ => self
                        .take(shown, args, ["a", "dtype?"])
                        .map(|[val, dtype]| [val, int((like == OnesLike).into()), dtype])?,
                };
                let (tile, _) = self.tile_operand(&val)?;
                self.uniform_tile(tile.shape(), &value, self.dtype_or(&dtype, tile.dtype)?)
            }
            _ => self.refuse("this function does not take a tile"),
        }
    }

    /// A subscript can only give a vector a second axis.
    pub fn tile_subscript(&mut self, base: &Val, key: &Val) -> Res<Val> {
        let (tile, val) = self.tile_operand(base)?;
        let is_whole = |key: &Val| match key {
            Val::Compound(Tag::Slice, parts) => parts.iter().all(|part| *part == Val::None),
            other => *other == Val::Ellipsis,
        };
        match (tile.ndim, key.items().unwrap_or(std::slice::from_ref(key))) {
            (1, [Val::None]) => Ok(val.with_ndim(2)),
            (1, [Val::None, whole]) if is_whole(whole) => Ok(val.with_ndim(2)),
            (1, [whole, Val::None]) if is_whole(whole) => Ok(val.turned(2)),
            (ndim, keys) if keys.len() <= ndim && keys.iter().all(is_whole) => Ok(val),
            _ => self.refuse_with(
                "a tile can only be indexed to add an axis, as in `t[:, None]`",
                "Load the part that you need, or pick it out with `np.where` and a sum.",
            ),
        }
    }
}
