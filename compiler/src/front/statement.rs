//! Statements other than loops, and assignment to each kind of target.

use super::effects::{Effect, Owner};
use super::join::{Binding, JoinPoint};
use super::value::{IteratorKind, Lazy, LazyOp, Tag, Val};
use super::{Purpose, Res, Scope, Stop};
use crate::host::{HostValue, Role};
use crate::ir::{Message, Value};
use crate::syntax::{BinaryOp, Expr, ExprKind, Stmt, StmtKind, Symbol, Unsupported};
use crate::typed::Annotation;

/// Whether a target is a field of a struct, or an item of one that is no tuple.
fn is_of_struct(target: &Expr, base: &Val) -> bool {
    base.class().is_some() && (base.items().is_none() || matches!(target.kind, ExprKind::Attribute(..)))
}

impl Scope<'_, '_> {
    pub(super) fn block(&mut self, body: &[Stmt]) -> Res<()> {
        body.iter().try_for_each(|stmt| self.statement(stmt))
    }

    pub(super) fn unsupported<T>(&self, construct: &Unsupported) -> Res<T> {
        self.refuse_with(format!("{} is not supported in kernels", construct.what), construct.hint)
    }

    fn statement(&mut self, stmt: &Stmt) -> Res<()> {
        self.b.span = stmt.span;
        match &stmt.kind {
            StmtKind::Expr(Expr { kind: ExprKind::Literal(_), .. }) => {}
            StmtKind::Assign(..)
            | StmtKind::Augment(..)
            | StmtKind::If(..)
            | StmtKind::Loop(..)
            | StmtKind::Return(_) => {}
            _ => self.trace_line(None)?,
        }
        match &stmt.kind {
            StmtKind::Pass => Ok(()),
            StmtKind::Unsupported(construct) => self.unsupported(construct),
            StmtKind::Expr(expr) => self.eval(expr).map(drop),
            StmtKind::Assign(targets, value) => {
                let mut val = self.eval(value)?;
                // All of the right side is computed before any target changes.
                if !matches!(&targets[..], [Expr { kind: ExprKind::Subscript(..) | ExprKind::Attribute(..), .. }]) {
                    val = self.materialise_lazy(val)?;
                }
                if targets.len() > 1 {
                    val = val.owned_by(Owner::Unknown);
                }
                let mark = self.effects.len();
                targets.iter().try_for_each(|target| self.assign(target, val.clone(), mark))
            }
            StmtKind::Augment(target, op, value) => self.augment(target, *op, value),
            StmtKind::If(test, then, otherwise) => {
                let condition = self.condition(test)?;
                self.b.span = stmt.span;
                self.trace_line(Some(&Val::bool(condition)))?;
                let branch = |body| move |this: &mut Self| this.block(body).map(|()| Val::None);
                self.fork(condition, JoinPoint::After(stmt.span), branch(then), branch(otherwise)).map(drop)
            }
            StmtKind::Loop(head, body, otherwise) => self.loop_statement(stmt.span, head, body, otherwise),
            StmtKind::Break => self.leave_iteration(true),
            StmtKind::Continue => self.leave_iteration(false),
            StmtKind::Return(value) => {
                let val = value.as_ref().map_or(Ok(Val::None), |value| self.eval(value))?;
                self.b.span = stmt.span;
                self.trace_line(value.as_ref().map(|_| &val))?;
                self.return_value(val)
            }
            StmtKind::Assert(test, message) => self.assert(test, message.as_ref()),
            StmtKind::Raise(exception) => {
                let exception = self.eval(exception)?;
                self.b.span = stmt.span;
                self.raise(&exception)
            }
        }
    }

    pub(super) fn return_value(&mut self, val: Val) -> Res<()> {
        if self.id == 1 && self.typer.purpose != Purpose::CheckHelper && val != Val::None {
            let message = format!("a kernel returns nothing, but this returns {}", val.describe());
            return self.refuse_with(message, "Write the result to an array that is passed in.");
        }
        let val = self.materialise_lazy(val)?;
        let edge = self.edge(val);
        self.returns.push(edge);
        self.b.exit(self.exit);
        Err(Stop::Diverged)
    }

    /// Gives the value as the variable now holds it.
    pub(super) fn bind(&mut self, symbol: Symbol, val: Val) -> Val {
        let val = val.owned_by(Owner::Variable(symbol));
        let name = self.def.tree.symbols[symbol].name.clone();
        match &val {
            Val::Number(number) => self.b.name(number.re, &name),
            Val::View(view) => {
                if let Some(alloc) = view.space.alloc().filter(|&alloc| self.typer.allocs[alloc].name.is_empty()) {
                    self.typer.allocs[alloc].name = name.to_string();
                }
            }
            _ => self.has_lazy_values |= val.is_lazy(),
        }
        if self.def.info.role != Role::Library {
            self.annotations.push((self.b.span, Annotation::Bound(name, val.describe())));
        }
        self.locals[symbol] = Some(Binding::of(val.clone()));
        val
    }

    /// Assigns a value that was computed when `self.effects` had `mark` entries.
    pub(super) fn assign(&mut self, target: &Expr, val: Val, mark: usize) -> Res<()> {
        match &target.kind {
            ExprKind::Name(symbol) => {
                let val = self.require_fresh(val, mark)?;
                let val = self.materialise_lazy(val)?;
                self.b.span = target.span;
                self.trace_assignment(&self.def.tree.symbols[*symbol].name.clone(), &val)?;
                self.bind(*symbol, val);
                Ok(())
            }
            ExprKind::Tuple(targets) => {
                self.b.span = target.span;
                let val = self.require_fresh(val, mark)?;
                let items = self.unpack(&val, targets)?;
                let mark = self.effects.len();
                targets.iter().zip(items).try_for_each(|(target, item)| self.assign(target, item, mark))
            }
            ExprKind::Starred(target) => self.assign(target, val, mark),
            _ => {
                let (base, key) = self.base_and_key(target)?;
                if is_of_struct(target, &base) {
                    return self
                        .require_fresh(val, mark)
                        .and_then(|val| self.assign_to_struct(target, &base, &key, val));
                }
                let (destination, _) = self.destination(target, &base, &key)?;
                let val = self.require_fresh(val, mark)?;
                self.store_to(target, &destination, val)
            }
        }
    }

    fn store_to(&mut self, target: &Expr, destination: &super::View, val: Val) -> Res<()> {
        self.store(destination, val.clone(), &self.array_name(target))?;
        self.trace_store(&self.source_text(target), destination, &val)
    }

    fn assign_to_struct(&mut self, target: &Expr, base: &Val, key: &Val, val: Val) -> Res<()> {
        match (&target.kind, base.class()) {
            (ExprKind::Attribute(_, name), _)
                if let Some(HostValue::Unbound { function, .. }) = self.member(base, &format!("{name}.setter")) =>
            {
                self.call_with(function, [base.clone(), val.clone()])?;
            }
            (ExprKind::Attribute(_, name), Some(class)) => {
                self.assign_field(base, class, name, val.clone(), &self.array_name(target))?
            }
            _ if self.special(base, "setitem", &[key, &val])?.is_some() => {}
            _ => return self.refuse(format!("{} has no `__setitem__`", base.describe())),
        }
        self.trace_assignment(&self.source_text(target), &val)
    }

    fn unpack(&mut self, val: &Val, targets: &[Expr]) -> Res<Vec<Val>> {
        let length = self.length(val)?;
        if let Some(star) = targets.iter().position(|target| matches!(target.kind, ExprKind::Starred(_))) {
            let mut items = self.expand(val)?;
            let Some(spare) = (items.len() + 1).checked_sub(targets.len()) else {
                return self.refuse(format!("cannot unpack {} values into {} targets", items.len(), targets.len() - 1));
            };
            let rest = Val::list(items.drain(star..star + spare));
            items.insert(star, rest);
            return Ok(items);
        }
        let matches = self.b.eq(length, Value::i64(targets.len() as i64));
        let template = format!("cannot unpack {{}} values into {} targets", targets.len());
        if let (Value::FALSE, Some(length)) = (matches, length.known()) {
            return self.refuse(template.replace("{}", &length.to_string()));
        }
        self.b.check(matches, Message::fault("ValueError", &template), &[length]);
        self.consume(val)?;
        (0..targets.len()).map(|index| self.item(val, Value::i64(index as i64))).collect()
    }

    fn augment(&mut self, target: &Expr, op: BinaryOp, value: &Expr) -> Res<()> {
        let (span, mut holder) = (self.b.span, None);
        let (destination, current) = match &target.kind {
            ExprKind::Name(_) => match self.eval(target)? {
                boxed if boxed.boxed_number().is_some() => (None, self.unboxed(&boxed)?),
                Val::View(view) => (Some((*view).clone()), Val::View(view)),
                other => (None, other),
            },
            _ => match self.base_and_key(target)? {
                (base, key) if is_of_struct(target, &base) => {
                    let current = match &target.kind {
                        ExprKind::Attribute(_, name) => self.attribute(&base, name)?,
                        _ => self.subscript(&base, &key, &self.array_name(target))?,
                    };
                    // An array is updated where it is, so the field itself stays.
                    let view = if let Val::View(view) = &current { Some((**view).clone()) } else { None };
                    holder = Some((base, key));
                    (view, current)
                }
                (base, key) => match self.destination(target, &base, &key)? {
                    (view, true) => (Some(view.clone()), self.load(&view)?),
                    (view, false) => (Some(view.clone()), view.into()),
                },
            },
        };
        let mark = self.effects.len();
        let operand = self.eval(value)?;
        self.b.span = span;
        let current = self.require_fresh(current, mark)?;
        let result = self.in_place(op, current.clone(), operand)?;
        self.check_in_place(&current, &result)?;
        match (destination, &current) {
            (Some(view), _) => self.store_to(target, &view, result),
            (None, _) if let Some((base, key)) = holder => self.assign_to_struct(target, &base, &key, result),
            (None, Val::Lazy(lazy)) => {
                let updated = self.updated(lazy, result)?;
                self.assign(target, updated, self.effects.len())
            }
            (None, _) => self.assign(target, result, self.effects.len()),
        }
    }

    /// What an array expression becomes when it is updated in place. It keeps its shape and dtype.
    fn updated(&mut self, lazy: &Lazy, result: Val) -> Res<Val> {
        let shape = result.shape().unwrap_or_default();
        if shape.len() != lazy.shape.len() {
            let (own, other) = (lazy.shape.len(), shape.len());
            return self.refuse(format!("cannot update an array of {own} axes with one of {other}"));
        }
        self.check_fits(shape, &lazy.shape)?;
        self.note_effect(Effect::Update(lazy.owner));
        Ok(Lazy::fresh(LazyOp::Cast, lazy.dtype, lazy.shape.clone(), vec![result]).into())
    }

    /// Python updates an array or a list in place, so an array's kind of number cannot change.
    fn check_in_place(&self, current: &Val, result: &Val) -> Res<()> {
        if current.is_list() {
            return self.refuse_with(
                "a list cannot be changed in a kernel",
                "Use a tuple, or a private array such as `np.zeros(4)`.",
            );
        }
        if let (Some(before), Some(after)) = (current.element(), result.element())
            && self.dtype_of(&after)?.kind() > self.dtype_of(&before)?.kind()
        {
            let message = format!("cannot update {} in place with {after} values", current.describe());
            return self.refuse_with(message, "Assign instead, as in `a[:] = a * x`, which casts.");
        }
        Ok(())
    }

    /// Evaluates the parts of a target that is a subscript or an attribute.
    fn base_and_key(&mut self, target: &Expr) -> Res<(Val, Val)> {
        let parts = match &target.kind {
            ExprKind::Subscript(base, index) => (self.eval(base)?, self.eval(index)?),
            ExprKind::Attribute(base, name) => (self.eval(base)?, Val::Str(name.clone())),
            _ => return self.refuse("cannot assign to this"),
        };
        self.b.span = target.span;
        Ok(parts)
    }

    /// The memory that a subscript or attribute names, and whether it is a single element.
    fn destination(&mut self, target: &Expr, base: &Val, key: &Val) -> Res<(super::View, bool)> {
        match base {
            _ if base.items().is_none() && base.any(&|part| matches!(part, Val::Lazy(_))) => {
                self.refuse_unstored("a part of it is assigned here")
            }
            Val::View(_) | Val::Compound(Tag::Record | Tag::Iterator(IteratorKind::Flat, _), _) => {
                self.locate(base, key, &self.array_name(target))
            }
            Val::Compound(Tag::Tuple(_), _) => self.refuse_with(
                "a tuple or list cannot be changed in a kernel",
                "Use a private array, such as `np.zeros(4)`.",
            ),
            other if other.is_tile() => self.refuse_with("a tile never changes", "Make a new one, as with `np.where`."),
            other => self.refuse_with(
                format!("`{}` is {}, which has nothing to assign to", self.array_name(target), other.describe()),
                "Check the order of the arguments, and how many axes the array has.",
            ),
        }
    }

    /// What the user calls the array in `array[...]`, `array.field` or `array`.
    pub(super) fn array_name(&self, expr: &Expr) -> String {
        match &expr.kind {
            ExprKind::Subscript(base, _) | ExprKind::Attribute(base, _) => self.source_text(base),
            _ => self.source_text(expr),
        }
    }

    pub(super) fn source_text(&self, expr: &Expr) -> String {
        self.typer.sources.text(expr.span).replace("{}", "{ }")
    }
}
