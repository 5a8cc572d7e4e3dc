//! Python's protocols on structs: operators, built-in functions and class tests, by way of their special methods.

use super::builtin::Builtin;
use super::call::Args;
use super::constants::export;
use super::reuse::Question;
use super::value::{Tag, Val};
use super::{Res, Scope};
use crate::host::HostValue;
use crate::ir::Value;
use crate::ir::dtype::Scalar;
use crate::syntax::{BinaryOp, CompareOp};

/// The built-in functions that only call a special method of their first argument.
const FORWARDED: [&str; 6] = ["abs", "len", "int", "float", "complex", "round"];

impl Scope<'_, '_> {
    /// Calls a special method, given without its underscores. None if there is none, or it returns `NotImplemented`.
    pub(super) fn special(&mut self, receiver: &Val, name: &str, others: &[&Val]) -> Res<Option<Val>> {
        let Some(member) = receiver.class().cloned().and_then(|_| self.member(receiver, &format!("__{name}__"))) else {
            return Ok(None);
        };
        let result = match (member, others) {
            (HostValue::Unbound { function, is_property: false }, _) => {
                self.call_with(function, [receiver].into_iter().chain(others.iter().copied()).cloned())?
            }
            // A dataclass compares these fields with those of another of its class.
            (HostValue::Tuple(names, _), [other]) if let Some(op) = comparison(name) => {
                if other.class().map(|class| class.handle) != receiver.class().map(|class| class.handle) {
                    return Ok(None);
                }
                let names = || {
                    names.iter().filter_map(|name| {
                        if let HostValue::Str(name) = name { Some(name.as_str().into()) } else { None }
                    })
                };
                let (own, others) = (self.fields_of(receiver, names())?, self.fields_of(other, names())?);
                Val::bool(self.compare_in_order(op, &own, &others)?)
            }
            _ => {
                return self.refuse(format!(
                    "`__{name}__` of {} is not a function that a kernel can call",
                    receiver.describe()
                ));
            }
        };
        Ok(Some(result)
            .filter(|result| !matches!(result, Val::Builtin(_, name) if &**name == "builtins.NotImplemented")))
    }

    /// Tries the left operand's method and then the right's reflected one, or a subclass's first.
    fn either_side(&mut self, names: [&str; 2], left: &Val, right: &Val) -> Res<Option<Val>> {
        let classes = [left, right].map(|val| val.class().and_then(|class| class.handle));
        let mut sides = [(left, names[0], right), (right, names[1], left)];
        let reflected = format!("__{}__", names[1]);
        if let [Some(own), Some(other)] = classes
            && own != other
            && self.is_subclass(object(other), object(own))?
            && self.member(left, &reflected) != self.member(right, &reflected)
        {
            sides.reverse();
        }
        for (receiver, name, other) in sides {
            if let Some(result) = self.special(receiver, name, &[other])? {
                return Ok(Some(result));
            }
        }
        // A tuple's own meaning is lost once its class has replaced it.
        if self.member(left, &format!("__{}__", names[0])).is_some() && !matches!(names[0], "eq" | "ne") {
            return self.refuse(format!(
                "`__{}__` of {} does not take {}",
                names[0],
                left.describe(),
                right.describe()
            ));
        }
        Ok(None)
    }

    pub(super) fn special_binary(&mut self, op: BinaryOp, left: &Val, right: &Val) -> Res<Option<Val>> {
        let name = op.function().trim_end_matches('_');
        self.either_side([name, &format!("r{name}")], left, right)
    }

    /// `left op= right`, for any value that is not updated in memory.
    pub(super) fn in_place(&mut self, op: BinaryOp, left: Val, right: Val) -> Res<Val> {
        if left.is_tile() {
            return self.update_tile(op, left, right);
        }
        let updated = self.special(&left, &format!("i{}", op.function().trim_end_matches('_')), &[&right])?;
        updated.map_or_else(|| self.binary(op, left, right), Ok)
    }

    pub(super) fn special_comparison(&mut self, op: CompareOp, left: &Val, right: &Val) -> Res<Option<Val>> {
        use CompareOp::*;
        let mirrored = match op {
            Lt => Gt,
            Le => Ge,
            Gt => Lt,
            Ge => Le,
            same => same,
        };
        let Some(names) = op.function().zip(mirrored.function()) else { return Ok(None) };
        // A tuple has every comparison, so only a subclass on the right can come before it.
        let own = format!("__{}__", names.0);
        if left.items().is_some() && right.items().is_some() && self.member(left, &own).is_none() {
            let classes = [self.class_of(right)?, self.class_of(left)?];
            let is_derived = classes[0] != classes[1] && self.is_subclass(classes[0].clone(), classes[1].clone())?;
            return if is_derived { self.special(right, names.1, &[left]) } else { Ok(None) };
        }
        match self.either_side(names.into(), left, right)? {
            None if op == Ne
                && left.items().is_none()
                && let Some(equal) = self.either_side(["eq"; 2], left, right)? =>
            {
                let equal = self.truth(&equal)?;
                Ok(Some(Val::bool(self.b.not(equal))))
            }
            found => Ok(found),
        }
    }

    /// Compares two rows of values as tuples compare: the first pair that differs decides.
    pub(super) fn compare_in_order(&mut self, op: CompareOp, left: &[Val], right: &[Val]) -> Res<Value> {
        let if_equal = Value::bool(matches!(op, CompareOp::Eq | CompareOp::Le | CompareOp::Ge));
        left.iter().zip(right).rev().try_fold(if_equal, |rest, (a, b)| {
            let [equal, holds] =
                [CompareOp::Eq, op].map(|op| self.compare(op, a, b).and_then(|result| self.truth(&result)));
            Ok(self.b.select(equal?, rest, holds?))
        })
    }

    /// The built-in functions that look at a value's class. None for any other.
    pub(super) fn class_function(&mut self, qualified: &str, args: &Args) -> Res<Option<Val>> {
        let name = qualified.strip_prefix("builtins.").unwrap_or(qualified);
        Ok(Some(match (name, &args.positional[..]) {
            ("dataclasses.replace", [original, rest @ ..]) => self.replace(
                original,
                Args { positional: rest.to_vec(), keywords: args.keywords.clone(), ..Args::default() },
            )?,
            _ if !args.keywords.is_empty() => return Ok(None),
            ("type", [val]) => self.class_of(val).and_then(|class| self.import(class, name))?,
            ("isinstance", [val, classes]) => {
                let Some(classes) = export_classes(classes) else {
                    return self
                        .refuse(format!("`isinstance` needs a class or a tuple of them, not {}", classes.describe()));
                };
                let class = self.class_of(val)?;
                Val::bool(Value::bool(self.is_subclass(class, classes)?))
            }
            (_, [first, rest @ ..]) if FORWARDED.contains(&name) => {
                return self.special(first, name, &Vec::from_iter(rest));
            }
            _ => return Ok(None),
        }))
    }

    fn class_of(&mut self, val: &Val) -> Res<HostValue> {
        let named = |name: &str| HostValue::Builtin(format!("builtins.{name}"));
        let class = match val {
            _ if let Some(class) = val.class().and_then(|class| class.handle) => object(class),
            Val::Number(number) if number.ty.python => named(&Scalar::to_string(&number.ty)),
            Val::Number(number) => HostValue::ScalarType(number.ty.dtype),
            Val::Member(kind, _) => object(kind.class.handle),
            Val::Compound(Tag::Tuple(class), _) if !class.is_list() => named("tuple"),
            _ if val.is_array() => return self.ask_host("array_class", Vec::new()),
            _ if let Some(known) = export(val) => return self.ask_host("type", vec![known]),
            _ => return self.refuse(format!("a kernel cannot tell the class of {}", val.describe())),
        };
        Ok(class)
    }

    fn is_subclass(&mut self, class: HostValue, classes: HostValue) -> Res<bool> {
        Ok(self.ask_host("issubclass", vec![class, classes])? == HostValue::Number(Scalar::BOOL, [1, 0]))
    }

    fn ask_host(&mut self, operation: &str, operands: Vec<HostValue>) -> Res<HostValue> {
        let answer = self.ask(Question::Operation(operation.to_owned(), operands));
        Ok(answer.map_err(|problem| self.refusal(problem))?.unwrap_or(HostValue::None))
    }
}

fn object(handle: crate::ir::Handle) -> HostValue {
    HostValue::Object { handle, description: "this class".to_owned() }
}

fn comparison(name: &str) -> Option<CompareOp> {
    use CompareOp::*;
    [Eq, Lt, Le, Gt, Ge].into_iter().find(|op| op.function() == Some(name))
}

fn export_classes(val: &Val) -> Option<HostValue> {
    match val {
        Val::Builtin(Builtin::Python(_), name) => Some(HostValue::Builtin(name.to_string())),
        Val::Compound(Tag::Tuple(class), items) => {
            Some(HostValue::Tuple(items.iter().map(export_classes).collect::<Option<_>>()?, class.clone()))
        }
        other => export(other),
    }
}
