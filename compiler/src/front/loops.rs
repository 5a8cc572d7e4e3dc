//! Loops, and the things that can be iterated.

use super::join::{Binding, Edge, JoinPoint, Phi, varying};
use super::value::IteratorKind::{self, Enumerate, Flat, Reversed, Zip};
use super::value::{Number, Tag, Val};
use super::{Res, Scope, Stop};
use crate::ir::dtype::{Element, Scalar};
use crate::ir::{Label, Op, Sign, Stmt as IrStmt, Type, Value};
use crate::source::Span;
use crate::syntax::{LoopHead, Stmt, Symbol, SymbolSet};
use crate::typed::{Annotation, Promoted};

/// Where `break` and `continue` go in one loop, and the edges that have been made to each so far.
pub struct LoopTargets {
    on_break: Label,
    on_continue: Label,
    breaks: Vec<Edge>,
    continues: Vec<Edge>,
    /// What is being iterated, which stays in use whatever the body assigns.
    pub iterable: Val,
}

/// One loop of the source.
#[derive(Clone, Copy)]
struct Loop<'s> {
    span: Span,
    head: &'s LoopHead,
    body: &'s [Stmt],
    iterable: &'s Val,
    on_break: Label,
}

/// How often a loop's body is typed again before the search for a fixed point is given up.
const MAX_PASSES: usize = 100;

impl Scope<'_, '_> {
    pub(super) fn loop_statement(&mut self, span: Span, head: &LoopHead, body: &[Stmt], otherwise: &[Stmt]) -> Res<()> {
        let (iterable, count) = match head {
            LoopHead::While(_) => (Val::None, None),
            LoopHead::For { iterable, .. } => {
                let iterable = self.eval(iterable)?;
                let iterable = self.materialise_lazy(iterable)?;
                let count = self.length(&iterable)?;
                self.consume(&iterable)?;
                (iterable, Some(count))
            }
        };
        self.b.span = span;
        let first_id = self.b.ids.count;
        let source = Loop { span, head, body, iterable: &iterable, on_break: self.b.label() };
        let mut edges = Vec::new();
        let (block, end) = self.nested(|this| {
            match count.and_then(Value::known).filter(|_| iterable.any(&|part| part.items().is_some())) {
                Some(count) => this.unroll(source, count, &mut edges)?,
                None => this.rolled_loop(source, count, &mut edges)?,
            }
            this.block(otherwise)?;
            Ok(this.edge(Val::None))
        })?;
        self.b.body.push(IrStmt::Block { label: source.on_break, body: block });
        edges.extend(end);
        self.join(edges, first_id, JoinPoint::After(span)).map(drop)
    }

    /// Types `break` or `continue`.
    pub(super) fn leave_iteration(&mut self, is_break: bool) -> Res<()> {
        let edge = self.edge(Val::None);
        if let Some(targets) = self.loops.last_mut() {
            self.b.exit(if is_break { targets.on_break } else { targets.on_continue });
            if is_break { &mut targets.breaks } else { &mut targets.continues }.push(edge);
        }
        Err(Stop::Diverged)
    }

    /// Emits one copy of the body. Gives the edges that leave the loop, and then the back edges.
    fn iteration(&mut self, source: Loop, enter: impl FnOnce(&mut Self) -> Res<()>) -> Res<(Vec<Edge>, Vec<Edge>)> {
        let on_continue = self.b.label();
        let (on_break, iterable) = (source.on_break, source.iterable.clone());
        self.loops.push(LoopTargets { on_break, on_continue, breaks: Vec::new(), continues: Vec::new(), iterable });
        let (body, end) = self.nested(|this| {
            enter(this)?;
            this.block(source.body)?;
            Ok(this.edge(Val::None))
        })?;
        self.b.body.push(IrStmt::Block { label: on_continue, body });
        let (breaks, mut continues) =
            self.loops.pop().map(|targets| (targets.breaks, targets.continues)).unwrap_or_default();
        continues.extend(end);
        Ok((breaks, continues))
    }

    fn enter_for(&mut self, source: Loop, index: Value, mark: usize) -> Res<()> {
        let LoopHead::For { target, iterable } = source.head else { return Ok(()) };
        self.b.span = iterable.span;
        let iterable = self.require_fresh(source.iterable.clone(), mark)?;
        let item = self.item(&iterable, index)?;
        self.assign(target, item, self.effects.len())
    }

    /// Unrolls a loop over a tuple, since its items may have different types.
    fn unroll(&mut self, source: Loop, count: i64, breaks: &mut Vec<Edge>) -> Res<()> {
        let mark = self.effects.len();
        for index in 0..count {
            let first_id = self.b.ids.count;

            let (broken, continues) = self.iteration(source, |this| this.enter_for(source, Value::i64(index), mark))?;
            breaks.extend(broken);
            self.join(continues, first_id, JoinPoint::Header(source.span))?;
        }
        Ok(())
    }

    /// Emits a real loop. The body is typed again until the types of the loop-carried variables reach a fixed point.
    fn rolled_loop(&mut self, source: Loop, count: Option<Value>, breaks: &mut Vec<Edge>) -> Res<()> {
        let point = JoinPoint::Header(source.span);
        let (first_id, mark) = (self.b.ids.count, self.effects.len());
        let entry = self.edge(Val::None);
        let symbols = self.live_at(point);
        let key = (source.span.start, self.loop_inputs(source));
        let reached = |index: usize| self.loop_types.get(&key).and_then(|types| types[index]);
        let mut patterns: Vec<_> = symbols
            .iter()
            .enumerate()
            .map(|(index, &symbol)| self.initial_pattern(source.span, symbol, reached(index)))
            .collect();

        for _ in 0..MAX_PASSES {
            let (returns, annotations, allocations) =
                (self.returns.len(), self.annotations.len(), self.allocation_count);
            let (unions, emitted) = (self.typer.allocs.unions, self.b.emitted);
            let phis: Vec<_> = (symbols.iter().zip(&patterns))
                .map(|(&symbol, pattern)| Some((symbol, self.new_phi(pattern.clone()?, Some(symbol)))))
                .collect();
            let (label, counter) = (self.b.label(), count.map(|count| (self.b.temp(Type::I64), count)));
            let mut finished = None;
            let (body, edges) = self.nested(|this| {
                this.read_phis(&phis);
                this.iteration(source, |this| match counter {
                    Some((index, _)) => this.enter_for(source, index.into(), mark),
                    None => this.enter_while(source, label).map(|edge| finished = edge),
                })
            })?;
            let (broken, continues) = edges.unwrap_or_default();
            self.require_fresh(source.iterable.clone(), mark)?;

            let mut widened = patterns.clone();
            for (&symbol, pattern) in symbols.iter().zip(&mut widened) {
                for edge in &continues {
                    let next = edge.locals[symbol].as_ref().map(|binding| binding.pattern(first_id));
                    *pattern = self.merge(pattern.take(), next, Some(symbol), source.span)?;
                }
            }
            if widened != patterns || unions != self.typer.allocs.unions {
                (patterns, self.b.emitted) = (widened, emitted);
                self.returns.truncate(returns);
                // A join on the way to the fixed point has helped to decide it, so that record stays.
                let discarded = self.annotations.split_off(annotations);
                self.annotations.extend(discarded.into_iter().filter(|noted| matches!(noted.1, Annotation::Join(..))));

                self.allocation_count = allocations;
                continue;
            }

            for (symbol, phi) in phis.iter().flatten() {
                let edges = [&entry].into_iter().chain(&continues);
                let incoming: Vec<_> = edges.map(|edge| (edge, edge.locals[*symbol].as_ref())).collect();
                self.write_phi(phi, &incoming, point)?;
            }
            let types = patterns.iter().map(|pattern| Some(pattern.as_ref()?.val.as_number()?.ty));
            self.loop_types.insert(key, types.collect());
            self.b.repeat(label, counter, body);
            breaks.extend(broken);
            if counter.is_some() {
                self.read_phis(&phis);
                return Ok(());
            }
            return self.join(finished.into_iter().collect(), first_id, JoinPoint::Value(source.span)).map(drop);
        }
        self.refuse_with("the types in this loop never settle", "Give each variable one type before the loop.")
    }

    /// All that the typing of a loop depends on: the types and the constants in the values that it reads.
    fn loop_inputs(&self, source: Loop) -> Vec<Val> {
        let read = self.def.liveness.mentioned.get(&source.span.start).into_iter().flat_map(SymbolSet::ones);
        let vals = read.map(|symbol| self.locals[symbol].as_ref().map_or(&Val::None, |binding| &binding.val));
        let without_temps = |val: &Val| val.map(&mut |value| value.temp().map_or(value, |temp| varying(temp.ty)));
        vals.chain([source.iterable]).map(without_temps).collect()
    }

    /// Where the search for a fixed point starts. Assuming that a number assigned in the loop varies saves one pass.
    fn initial_pattern(&self, span: Span, symbol: Symbol, reached: Option<Scalar>) -> Option<Binding> {
        let mut binding = self.locals[symbol].clone()?;
        if let Val::Number(number) = binding.val
            && self.def.liveness.assigned.get(&span.start).is_some_and(|assigned| assigned.contains(symbol))
        {
            binding.val = Number::from_parts(reached.unwrap_or(number.ty), |_, register| varying(register)).into();
        }
        Some(binding)
    }

    fn read_phis(&mut self, phis: &[Option<(Symbol, Phi)>]) {
        self.locals.fill(None);
        for (symbol, phi) in phis.iter().flatten() {
            self.locals[*symbol] = Some(self.read_phi(phi));
        }
    }

    /// Emits the test of a `while` loop, and gives the edge that leaves when it fails.
    fn enter_while(&mut self, source: Loop, label: Label) -> Res<Option<Edge>> {
        let LoopHead::While(test) = source.head else { return Ok(None) };
        let condition = self.condition(test)?;
        self.trace_line(Some(&Val::bool(condition)))?;
        if condition == Value::TRUE {
            return Ok(None);
        }
        let (leave, edge) = self.nested(|this| {
            let edge = this.edge(Val::None);
            this.b.exit(label);
            Ok(edge)
        })?;
        self.b.branch(condition, Vec::new(), leave);
        Ok(edge)
    }

    /// A loop of the compiler's own, whose body changes none of the user's variables.
    pub(super) fn counted_loop(&mut self, count: Value, build: impl FnOnce(&mut Self, Value) -> Res<()>) -> Res<()> {
        let (label, counter) = (self.b.label(), self.b.temp(Type::I64));
        let (body, _) = self.nested(|this| build(this, counter.into()))?;
        self.b.repeat(label, Some((counter, count)), body);
        Ok(())
    }

    /// Runs `build` for each index of a shape, in row-major order. `outer` starts each index.
    pub(super) fn each_index(
        &mut self,
        shape: &[Value],
        outer: &[Value],
        build: &mut dyn FnMut(&mut Self, &[Value]) -> Res<()>,
    ) -> Res<()> {
        let Some((&extent, inner)) = shape.split_first() else { return build(self, outer) };
        self.counted_loop(extent, |this, index| this.each_index(inner, &[outer, &[index]].concat(), build))
    }

    pub(super) fn product(&mut self, shape: &[Value]) -> Value {
        shape.iter().fold(Value::i64(1), |product, &extent| self.b.mul(product, extent))
    }

    pub(super) fn iterator(&self, kind: IteratorKind, parts: impl IntoIterator<Item = Val>) -> Val {
        Val::compound(Tag::Iterator(kind, self.b.span), parts)
    }

    pub(super) fn length(&mut self, val: &Val) -> Res<Value> {
        if let Some(&[extent, ..]) = val.shape() {
            return Ok(extent);
        }
        match val {
            Val::Compound(Tag::Tuple(_), items) => Ok(Value::i64(items.len() as i64)),
            Val::Compound(Tag::Record, parts) if let Some(Element::Record(record)) = parts[0].element() => {
                Ok(Value::i64(record.fields.len() as i64))
            }
            Val::Compound(Tag::Range, _) => Ok(self.b.op(Op::RangeLength, &val.leaves())),
            Val::Compound(Tag::Iterator(Enumerate | Reversed, _), parts) => self.length(&parts[0]),
            Val::Compound(Tag::Iterator(Flat, _), parts) => Ok(self.product(parts[0].shape().unwrap_or_default())),
            Val::Compound(Tag::Iterator(Zip, _), parts) => {
                let lengths = parts.iter().map(|part| self.length(part)).collect::<Res<Vec<_>>>()?;
                Ok(lengths.into_iter().reduce(|a, b| self.b.min(a, b)).unwrap_or(Value::i64(0)))
            }
            Val::Number(_) => {
                self.refuse_with(format!("{} is not a sequence", val.describe()), "To count, use `range(...)`.")
            }
            _ => self.refuse(format!("{} is not a sequence", val.describe())),
        }
    }

    /// The item of a sequence at an index that is known to be within it.
    pub(super) fn item(&mut self, val: &Val, index: Value) -> Res<Val> {
        let parts = val.parts();
        match val {
            Val::Compound(Tag::Tuple(_), _) => self.pick(parts, index),
            Val::Compound(Tag::Record, _) => self.record_item(val, index),
            Val::Compound(Tag::Range, _) => {
                Ok(Val::int(self.b.op(Op::RangeItem, &[&val.leaves()[..], &[index]].concat())))
            }
            Val::Compound(Tag::Iterator(Enumerate, _), _) => {
                let first = self.integer(&parts[1], "the start of `enumerate`")?;
                Ok(Val::tuple([Val::int(self.b.add(first, index)), self.item(&parts[0], index)?]))
            }
            Val::Compound(Tag::Iterator(Zip, _), _) => {
                Ok(Val::tuple(parts.iter().map(|part| self.item(part, index)).collect::<Res<Vec<_>>>()?))
            }
            Val::Compound(Tag::Iterator(Reversed, _), _) => {
                let length = self.length(&parts[0])?;
                let last = self.b.sub(length, Value::i64(1));
                let index = self.b.sub(last, index);
                self.item(&parts[0], index)
            }
            Val::Compound(Tag::Iterator(Flat, _), _) => {
                let indices = self.unravel(parts[0].shape().unwrap_or_default(), index);
                self.element(&parts[0], &indices)
            }
            _ => self.row(val, index),
        }
    }

    /// Turns a row-major position into an index for each axis.
    pub(super) fn unravel(&mut self, shape: &[Value], mut index: Value) -> Vec<Value> {
        let mut indices = vec![index; shape.len()];
        for axis in (1..shape.len()).rev() {
            indices[axis] = self.b.op(Op::Mod(Sign::Unsigned), &[index, shape[axis]]);
            index = self.b.op(Op::Div(Sign::Unsigned), &[index, shape[axis]]);
            indices[0] = index;
        }
        indices
    }

    /// One of several values, by an index that is known to be within them.
    pub(super) fn pick(&mut self, items: &[Val], index: Value) -> Res<Val> {
        if let Some(item) = index.known().and_then(|index| items.get(index as usize)) {
            return Ok(item.clone());
        }
        let Some((last, rest)) = items.split_last() else { return Err(Stop::Diverged) };
        // Each item is converted straight to the final type, since a narrower one on the way would round it twice.
        let common = rest.iter().try_fold(last.clone(), |common, item| self.unify(item, &common));
        let converted = |this: &mut Self, item: &Val| match &common {
            Some(common) if Promoted::of(item) != Promoted::of(common) => {
                this.annotations.push((this.b.span, Annotation::Join(Promoted::of(common), items.len())));
                this.coerce(item, common)
            }
            _ => Ok(item.clone()),
        };
        rest.iter().enumerate().try_fold(converted(self, last)?, |chosen, (position, item)| {
            let (is_this, item) = (self.b.eq(index, Value::i64(position as i64)), converted(self, item)?);
            self.choose(is_this, item, chosen)
        })
    }

    /// All the items of a sequence whose length is constant.
    pub(super) fn expand(&mut self, val: &Val) -> Res<Vec<Val>> {
        let Some(length) = self.length(val)?.known() else {
            self.typer.needs_extents |= val.shape().is_some();
            let message = format!("the length of this {} is not known when the kernel is compiled", val.describe());
            return self.refuse_with(message, "Loop over it, or index it.");
        };
        self.consume(val)?;
        (0..length).map(|index| self.count_operation().and_then(|()| self.item(val, Value::i64(index)))).collect()
    }
}
