//! NumPy's functions, and the methods of arrays.

use super::call::Args;
use super::index::Window;
use super::private::constant_shape;
use super::reduction::REDUCTIONS;
use super::value::{Number, Val};
use super::{Res, Scope, ufunc};
use crate::ir::Value;
use crate::ir::dtype::{DType, Element};

pub const ARRAY_METHODS: [&str; 8] = ["dot", "astype", "copy", "fill", "transpose", "clip", "conj", "conjugate"];

impl Scope<'_, '_> {
    pub(super) fn numpy_function(&mut self, name: &str, args: Args) -> Res<Val> {
        let shown = &format!("np.{name}");
        match name {
            _ if REDUCTIONS.contains(&name) => {
                let [array, axis] = self.take(shown, args, ["a", "axis?"])?;
                self.reduce(name, array, &axis)
            }
            "dot" | "matmul" => {
                let [a, b] = self.take(shown, args, ["a", "b"])?;
                self.dot(a, b)
            }
            "zeros" | "ones" | "empty" => {
                let [shape, dtype] = self.take(shown, args, ["shape", "dtype?"])?;
                self.filled(&shape, &dtype, Element::Number(DType::F64), initial_value(name))
            }
            "full" => {
                let [shape, value, dtype] = self.take(shown, args, ["shape", "fill_value", "dtype?"])?;
                let element = Element::Number(self.read_type(&value)?.dtype);
                self.filled(&shape, &dtype, element, Some(value))
            }
            "zeros_like" | "ones_like" | "empty_like" => {
                let [like, dtype] = self.take(shown, args, ["a", "dtype?"])?;
                self.filled_like(&like, &dtype, initial_value(name))
            }
            "full_like" => {
                let [like, value, dtype] = self.take(shown, args, ["a", "fill_value", "dtype?"])?;
                self.filled_like(&like, &dtype, Some(value))
            }
            "array" | "copy" | "astype" => {
                let [source, dtype] = self.take(shown, args, ["a", "dtype?"])?;
                let element = if dtype == Val::None { source.element() } else { Some(self.element_type(&dtype)?) };
                match element.map(|element| self.dtype_of(&element)).transpose()? {
                    Some(dtype) if source.shape().is_some() => self.astype(source, dtype),
                    dtype => self.array_of(&source, dtype),
                }
            }
            "transpose" => {
                let [array, axes] = self.take(shown, args, ["a", "axes?"])?;
                self.transpose(&array, axes.items())
            }
            "clip" => {
                let [mut value, low, high] = self.take(shown, args, ["a", "a_min?", "a_max?"])?;
                for (name, bound) in
                    [("maximum", low), ("minimum", high)].into_iter().filter(|(_, bound)| *bound != Val::None)
                {
                    value = self.ufunc(name, vec![value, bound])?;
                }
                Ok(value)
            }
            "real" | "imag"
                if let [array] = &args.positional[..]
                    && array.shape().is_some()
                    && args.keywords.is_empty() =>
            {
                self.attribute(array, &name.into())
            }
            "round" => {
                let [value] = self.take(shown, args, ["a"])?;
                let is_whole = self.read_type(&value)?.kind() <= crate::ir::dtype::Kind::Integer;
                self.ufunc(if is_whole { "trunc" } else { "rint" }, vec![value])
            }
            _ => self.ufunc_call(name, args),
        }
    }

    fn ufunc_call(&mut self, name: &str, mut args: Args) -> Res<Val> {
        let Some(arity) = ufunc::arity(name) else {
            return self
                .refuse_with(format!("`np.{name}` is not available in kernels"), "Write it as a device function.");
        };
        let out = match (args.keywords.pop(), args.positional.len().checked_sub(arity)) {
            (None, Some(0)) => None,
            (None, Some(1)) => args.positional.pop(),
            (Some((keyword, out)), Some(0)) if &*keyword == "out" && args.keywords.is_empty() => Some(out),
            _ => return self.refuse(format!("in a kernel, `np.{name}` takes {arity} arguments and `out=`")),
        };
        let result = self.ufunc(name, args.positional)?;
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

    pub(super) fn array_method(&mut self, array: &Val, name: &str, mut args: Args) -> Res<Val> {
        match (name, array) {
            ("fill", Val::View(view)) => {
                let [value] = self.take(name, args, ["value"])?;
                let value = self.number(&value, "the value")?;
                self.store(view, value.into(), "the array").map(|()| Val::None)
            }
            ("fill", _) => self.refuse_unstored("it is filled here"),
            ("transpose", _) => {
                let axes = args.positional.first().and_then(Val::items).unwrap_or(&args.positional);
                self.transpose(array, Some(axes).filter(|axes| !axes.is_empty()))
            }
            _ => {
                args.positional.insert(0, array.clone());
                self.numpy_function(if name == "conj" { "conjugate" } else { name }, args)
            }
        }
    }
}

fn initial_value(constructor: &str) -> Option<Val> {
    let value = ["zeros", "ones"].iter().position(|prefix| constructor.starts_with(prefix))?;
    Some(Number::int(Value::i64(value as i64)).into())
}
