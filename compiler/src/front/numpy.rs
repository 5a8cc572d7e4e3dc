//! NumPy's functions.

use super::call::Args;
use super::index::Window;
use super::private::constant_shape;
use super::reduction::Reduction;
use super::ufunc::{Nan, RINT, TRUNC, Ufunc};
use super::value::Val;
use super::{Res, Scope};
use crate::ir::Value;
use crate::ir::dtype::{DType, Element, Kind};

named_enum! {
    /// A function of NumPy that is neither element-wise nor a reduction.
    ArrayFunction {
        Empty = "empty", Zeros = "zeros", Ones = "ones", Full = "full",
        EmptyLike = "empty_like", ZerosLike = "zeros_like", OnesLike = "ones_like", FullLike = "full_like",
        Array = "array", Copy = "copy", Astype = "astype", Transpose = "transpose",
        Dot = "dot", Matmul = "matmul", Clip = "clip", Round = "round",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NumpyFunction {
    /// An element-wise operation, and its number of operands.
    Ufunc(Ufunc, usize),
    Reduce(Reduction),
    Array(ArrayFunction),
}

impl NumpyFunction {
    pub fn named(name: &str) -> Option<NumpyFunction> {
        let ufunc = Ufunc::of_numpy(name).map(|(ufunc, arity)| Self::Ufunc(ufunc, arity));
        ufunc.or(Reduction::named(name).map(Self::Reduce)).or(ArrayFunction::named(name).map(Self::Array))
    }
}

impl Scope<'_, '_> {
    pub(super) fn numpy_function(&mut self, function: NumpyFunction, name: &str, args: Args) -> Res<Val> {
        let shown = &format!("np.{name}");
        let is_of_tile = args.positional.first().is_some_and(Val::is_tile);
        match function {
            NumpyFunction::Array(
                own @ (ArrayFunction::Dot | ArrayFunction::Matmul | ArrayFunction::Clip | ArrayFunction::Round),
            ) => self.array_function(own, shown, args),
            NumpyFunction::Array(_) | NumpyFunction::Reduce(_) if is_of_tile => self.tile_method(function, shown, args),
            // The real and imaginary parts of an array are views.
            NumpyFunction::Ufunc(Ufunc::Real | Ufunc::Imag, _)
                if let ([array], []) = (&args.positional[..], &args.keywords[..])
                    && array.shape().is_some() =>
            {
                self.attribute(array, &name.into())
            }
            NumpyFunction::Ufunc(ufunc, arity) => self.ufunc_call(ufunc, arity, shown, args),
            NumpyFunction::Reduce(reduction) => {
                let [array, axis] = self.take(shown, args, ["a", "axis?"])?;
                self.reduce(reduction, array, &axis)
            }
            NumpyFunction::Array(function) => self.array_function(function, shown, args),
        }
    }

    fn array_function(&mut self, function: ArrayFunction, shown: &str, args: Args) -> Res<Val> {
        use ArrayFunction::*;
        let one_or_zero = Val::int(Value::i64(matches!(function, Ones | OnesLike).into()));
        let initial = (!matches!(function, Empty | EmptyLike)).then_some(one_or_zero);
        match function {
            Empty | Zeros | Ones => {
                let [shape, dtype] = self.take(shown, args, ["shape", "dtype?"])?;
                self.filled(&shape, &dtype, Element::Number(DType::F64), initial)
            }
            EmptyLike | ZerosLike | OnesLike => {
                let [like, dtype] = self.take(shown, args, ["a", "dtype?"])?;
                self.filled_like(&like, &dtype, initial)
            }
            Full => {
                let [shape, value, dtype] = self.take(shown, args, ["shape", "fill_value", "dtype?"])?;
                let element = Element::Number(self.read_type(&value)?.dtype);
                self.filled(&shape, &dtype, element, Some(value))
            }
            FullLike => {
                let [like, value, dtype] = self.take(shown, args, ["a", "fill_value", "dtype?"])?;
                self.filled_like(&like, &dtype, Some(value))
            }
            Array | Copy | Astype => {
                let [source, dtype] = self.take(shown, args, ["a", "dtype?"])?;
                let element = if dtype == Val::None { source.element() } else { Some(self.element_type(&dtype)?) };
                match element.map(|element| self.dtype_of(&element)).transpose()? {
                    Some(dtype) if source.shape().is_some() => self.astype(source, dtype),
                    dtype => self.array_of(&source, dtype),
                }
            }
            Dot | Matmul => {
                let [a, b] = self.take(shown, args, ["a", "b"])?;
                self.dot(a, b)
            }
            Transpose => {
                let [array, axes] = self.take(shown, args, ["a", "axes?"])?;
                self.transpose(&array, axes.items())
            }
            Clip => {
                let [value, low, high] = self.take(shown, args, ["a", "a_min?", "a_max?"])?;
                let bounds = [(Ufunc::Maximum(Nan::Wins), low), (Ufunc::Minimum(Nan::Wins), high)];
                let mut given = bounds.into_iter().filter(|(_, bound)| *bound != Val::None);
                given.try_fold(value, |value, (ufunc, bound)| self.ufunc(ufunc, vec![value, bound]))
            }
            Round => {
                let [value] = self.take(shown, args, ["a"])?;
                let is_integer = self.read_type(&value)?.kind() <= Kind::Integer;
                self.ufunc(if is_integer { Ufunc::Rounding(TRUNC) } else { Ufunc::Float(RINT) }, vec![value])
            }
        }
    }

    /// Calls a ufunc, whose result may go to an `out` array that is given by position or by keyword.
    fn ufunc_call(&mut self, ufunc: Ufunc, arity: usize, shown: &str, mut args: Args) -> Res<Val> {
        let out = match (args.keywords.pop(), args.positional.len().checked_sub(arity)) {
            (None, Some(0)) => None,
            (None, Some(1)) => args.positional.pop(),
            (Some((keyword, out)), Some(0)) if &*keyword == "out" && args.keywords.is_empty() => Some(out),
            _ => return self.refuse(format!("in a kernel, `{shown}` takes {arity} arguments and `out=`")),
        };
        let result = self.ufunc(ufunc, args.positional)?;
        match out {
            None => Ok(result),
            Some(Val::View(view)) => self.store(&view, result, "out").map(|()| Val::View(view)),
            Some(Val::Lazy(_)) => self.refuse_unstored("it is given as `out`"),
            Some(other) => self.refuse(format!("`out` must be an array, not {}", other.describe())),
        }
    }

    /// A new private array. `default` is its element type unless `dtype` is given.
    pub(super) fn filled(&mut self, shape: &Val, dtype: &Val, default: Element, value: Option<Val>) -> Res<Val> {
        let element = if *dtype == Val::None { default } else { self.element_type(dtype)? };
        let shape = self.shape_argument(shape)?;
        let array = self.allocate(false, &shape, element)?;
        if let Some(value) = value {
            self.check_fits(value.shape().unwrap_or_default(), &array.shape)?;
            self.fill(&array, &value)?;
        }
        Ok(array.into())
    }

    fn filled_like(&mut self, like: &Val, dtype: &Val, value: Option<Val>) -> Res<Val> {
        let Some((shape, element)) = like.shape().zip(like.element()) else {
            return self.refuse(format!("this needs an array, not {}", like.describe()));
        };
        self.typer.needs_extents |= constant_shape(shape).is_none();
        self.filled(&Val::tuple(shape.iter().copied().map(Val::int)), dtype, element, value)
    }

    pub(super) fn transpose(&mut self, array: &Val, axes: Option<&[Val]>) -> Res<Val> {
        let shape = array.shape().unwrap_or_default();
        let order: Vec<_> = match axes {
            Some(axes) => axes.iter().map(|axis| self.axis(axis, shape.len())).collect::<Res<_>>()?,
            None => (0..shape.len()).rev().collect(),
        };
        if order.len() != shape.len() || (0..shape.len()).any(|axis| !order.contains(&axis)) {
            return self.refuse("a transposition must name each axis once");
        }
        Ok(self.window(array, &Window::arranged(shape, order.into_iter().map(Some))))
    }
}
