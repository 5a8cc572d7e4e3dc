//! Thread coarsening: runs a tile of neighbouring work-items, called *lanes* here, in one invocation.
//!
//! ```text
//! x = load a[i]; store b[i], x   =>   x0 = load a[4i]; ... x3 = load a[4i+3]; store b[4i], x0; ... store b[4i+3], x3
//! ```
//!
//! If a kernel cannot observe its group, its work-items are unordered, so their statements may be interleaved. A value
//! that is the same for several lanes is computed once, which gives register tiling. Other instructions are put side by
//! side, so that `vectorise` can join their accesses. A statement in which lanes may diverge is copied whole for each.

use rustc_hash::FxHashSet;

use crate::abi::conditions::ConditionBuilder;
use crate::abi::grid::Tiling;
use crate::abi::target::{Target, WIDE_BYTES};
use crate::analysis::affine::{Affine, Step};
use crate::analysis::effects::{has_loop, size};
use crate::analysis::uniformity::Uniformity;
use crate::ir::*;
use crate::passes::simplify;

const LANES: u32 = 4;
/// The most operations in a coarsened kernel. Past that, arithmetic hides the latency of memory anyway.
const COARSENED_SIZE: usize = 1600;
/// The shortest axis that is coarsened, so that a subgroup still runs along it.
const LEAST_LENGTH: i64 = 32;
/// Lanes lie along an axis only if one access in this many is contiguous on it.
const LEAST_SHARE: usize = 8;

/// Coarsens the kernel if that is likely to be faster, and returns the tiling.
pub fn coarsen(
    function: &mut Function,
    conditions: &mut ConditionBuilder,
    target: &Target,
    short_loops: &mut FxHashSet<Label>,
) -> Tiling {
    if conditions.sample.is_none() || any_op(&function.body, |op| !can_interleave(op)) {
        return Tiling::PLAIN;
    }
    let (pattern, checkpoint) = (AccessPattern::of(function), conditions.checkpoint());

    let is_loop = has_loop(&function.body);
    let mut wanted = if is_loop { pattern.register_tile() } else { pattern.streaming_tile(conditions) };
    if is_loop && pattern.is_steered_by_data {
        // The last tile cannot overlap its neighbour, so only axes that hold whole tiles are used.
        for (axis, lanes) in (0..).zip(&mut wanted.tile).filter(|(_, lanes)| **lanes > 1) {
            if !conditions.want_multiple(Input::GlobalSize(axis), Type::I64, (*lanes).into()) {
                *lanes = 1;
            }
        }
    }
    let Some(tile) = affordable(wanted.tile, size(&function.body), conditions, target) else {
        conditions.drop_required_since(checkpoint);
        return Tiling::PLAIN;
    };
    let is_ragged = |conditions: &mut ConditionBuilder, axis: u8| {
        !conditions.want_multiple(Input::GlobalSize(axis), Type::I64, tile[usize::from(axis)].into())
    };
    let ragged: Vec<u8> = (0..3).filter(|&axis| is_ragged(conditions, axis)).collect();
    if !is_loop && !ragged.is_empty() {
        guard(function, &ragged);
    }
    let uniformity = dependence_on_axes(function, |axis| tile[usize::from(axis)] > 1);
    let [_, down_columns] = pattern.contiguous;
    Builder::rebuild(function, |b, body| {
        let lanes = lanes(b, tile, if is_loop { &ragged } else { &[] });
        let mut interleaver = Interleaver { uniformity, down_columns, lanes, short_loops };
        interleaver.assign_variables(b, &body);
        interleaver.body(b, &body);
    });
    simplify(function);
    Tiling { tile, ..wanted }
}

/// Whether an operation means the same when it is interleaved with those of other work-items, in other groups.
fn can_interleave(op: &Op) -> bool {
    match op {
        Op::Get(_) | Op::Set(_) | Op::Opaque => true,
        Op::Load(access) | Op::Store(access) => matches!(access.space, Space::Global(_)),
        Op::Id(id) => matches!(id, Id::Global(_)),
        Op::Input(Input::LocalSize(_) | Input::GroupCount(_)) => false,
        other => other.is_pure(),
    }
}

fn dependence_on_axes(function: &Function, is_coarsened: impl Fn(u8) -> bool) -> Uniformity {
    let axis =
        |inst: &Inst| if let Op::Id(Id::Global(axis)) = inst.op { u8::from(is_coarsened(axis)) << axis } else { 0 };
    Uniformity::of(function, &axis, &|_| false)
}

/// The largest part of a tile that keeps the code small and the device busy.
fn affordable(mut tile: [u32; 3], size: usize, conditions: &mut ConditionBuilder, target: &Target) -> Option<[u32; 3]> {
    for (axis, lanes) in (0..).zip(&mut tile) {
        if *lanes > 1 && !conditions.want_length(axis, LEAST_LENGTH.min(target.saturation.max(LANES.into()) as i64)) {
            *lanes = 1;
        }
    }
    loop {
        let lanes: u32 = tile.iter().product();
        if lanes == 1 {
            return None;
        }
        if size * lanes as usize <= COARSENED_SIZE
            && conditions.want_items(target.saturation.saturating_mul(lanes.into()))
        {
            return Some(tile);
        }
        *tile.iter_mut().max()? /= 2;
    }
}

/// How a kernel's accesses depend on the position of the work-item.
struct AccessPattern {
    /// For axes 0 and 1, the addresses that move by one element with each step along the axis.
    contiguous: [FxHashSet<Value>; 2],
    /// Each access, with the axes that its address depends on and whether a loop that all lanes share holds it.
    accesses: Vec<(Inst, u8, bool)>,
    /// The axes that the kernel reads its position on.
    axes: u8,
    /// Whether an address depends on a value from memory.
    gathers: bool,
    /// Whether a value from memory decides if a load runs, or how long a loop does.
    is_steered_by_data: bool,
}

impl AccessPattern {
    fn of(function: &Function) -> AccessPattern {
        let uniformity = dependence_on_axes(function, |_| true);
        let mut pattern = AccessPattern {
            contiguous: Default::default(),
            accesses: Vec::new(),
            axes: 0,
            gathers: false,
            is_steered_by_data: false,
        };
        pattern.visit(&function.body, &uniformity, false, true);
        pattern.contiguous = [0, 1].map(|axis| {
            let mut affine = Affine::along(axis, function, &uniformity);
            let is_contiguous = |inst: &&Inst| {
                affine.step(inst.args[0]) == inst.op.access().map(|access| Step::Constant(access.storage.size().into()))
            };
            pattern.accesses.iter().map(|entry| &entry.0).filter(is_contiguous).map(|inst| inst.args[0]).collect()
        });
        let loaded = Uniformity::of_loads(function);
        pattern.gathers = pattern.accesses.iter().any(|(inst, ..)| loaded.mask(inst.args[0]) != 0);
        pattern.is_steered_by_data = any_stmt(&function.body, &|stmt| {
            let loads = |body: &Body| has_loop(body) || any_op(body, |op| matches!(op, Op::Load(_)));
            !loaded.is_uniform(stmt) && (matches!(stmt, Stmt::Loop { .. }) || stmt.bodies().any(loads))
        });
        pattern
    }

    fn visit(&mut self, body: &[Stmt], uniformity: &Uniformity, in_loop: bool, is_shared: bool) {
        for stmt in body {
            match stmt {
                Stmt::Inst(Inst { op: Op::Id(Id::Global(axis)), .. }) => self.axes |= 1 << axis,
                Stmt::Inst(inst) if inst.op.access().is_some() => {
                    self.accesses.push((inst.clone(), uniformity.mask(inst.args[0]), in_loop && is_shared))
                }
                _ => {
                    let is_shared = is_shared && stmt.label().is_none_or(|label| !uniformity.is_divergent(label));
                    let in_loop = in_loop || matches!(stmt, Stmt::Loop { .. });
                    stmt.bodies().for_each(|body| self.visit(body, uniformity, in_loop, is_shared));
                }
            }
        }
    }

    /// Coarsens each axis along which neighbouring work-items load the same address in a loop.
    fn register_tile(&self) -> Tiling {
        let is_repeated = |axis: usize| {
            let shares = |(inst, mask, in_loop): &(Inst, u8, bool)| {
                *in_loop && matches!(inst.op, Op::Load(_)) && mask >> axis & 1 == 0
            };
            axis < 2 && self.axes >> axis & 1 == 1 && self.accesses.iter().any(shares)
        };
        // A lane that repeats another's work reads what that one writes, so no address may depend on what it reads.
        Tiling {
            tile: std::array::from_fn(|axis| if is_repeated(axis) && !self.gathers { LANES } else { 1 }),
            ..Tiling::PLAIN
        }
    }

    /// Coarsens each axis along which accesses are contiguous and can be vectorised.
    fn streaming_tile(&self, conditions: &mut ConditionBuilder) -> Tiling {
        let contiguous = self.contiguous.each_ref().map(|addresses| {
            let along = self.accesses.iter().map(|entry| &entry.0).filter(|inst| addresses.contains(&inst.args[0]));
            let along: Vec<_> = along.filter_map(|inst| inst.op.access()).collect();
            // A stray access among many does not justify spreading the others apart.
            if along.len() * LEAST_SHARE < self.accesses.len() { Vec::new() } else { along }
        });
        let [across, down] = contiguous.each_ref().map(|accesses| {
            let narrowest = accesses.iter().map(|access| access.storage.size()).min();
            narrowest
                .filter(|_| accesses.iter().all(|access| is_aligned(conditions, access.space)))
                .map_or(1, |size| (WIDE_BYTES as u32 / size).min(LANES))
        });
        match (across, down) {
            // Some accesses run down columns and cannot be vectorised. Narrow groups make those coalesce, while each
            // pair of invocations still uses a whole 32-byte sector of the accesses along rows.
            (_, 1) if !contiguous[1].is_empty() => Tiling { tile: [LANES, 1, 1], row: 2 },
            // Rows that cannot be read wide are read several at a time, which keeps as many loads in flight.
            (1, 1) if self.axes & 0b10 != 0 && !contiguous[0].is_empty() => Tiling { tile: [1, LANES, 1], row: 64 },
            (_, 1) => Tiling { tile: [across, 1, 1], row: 32 },
            _ => Tiling { tile: [across, down, 1], row: 8 },
        }
    }
}

/// Whether every row of these arrays starts on a boundary for wide accesses.
fn is_aligned(conditions: &mut ConditionBuilder, space: Space) -> bool {
    let (Space::Global(origins), Some(sample)) = (space, conditions.sample) else { return false };
    origins.slots().all(|slot| {
        let strides = sample
            .array(slot)
            .into_iter()
            .flat_map(|array| (0..).zip(&array.strides).filter(|&(_, &stride)| stride != i64::from(array.itemsize)));
        let mut inputs = strides.map(|(axis, _)| Input::Stride(slot, axis)).chain([Input::Address(slot)]);
        inputs.all(|input| conditions.want_multiple(input, Type::I64, WIDE_BYTES))
    })
}

/// Makes the lanes past the end of the grid do nothing.
fn guard(function: &mut Function, axes: &[u8]) {
    Builder::rebuild(function, |b, body| {
        let inside = axes.iter().fold(Value::TRUE, |inside, &axis| {
            let (position, size) =
                (b.work_id(Id::Global(axis), Type::I64), b.input(Input::GlobalSize(axis), Type::I64));
            let before_end = b.lt(position, size);
            b.and(inside, before_end)
        });
        b.branch(inside, body, Vec::new());
    });
    simplify(function);
}

struct Lane {
    offsets: [u32; 3],
    position: [Value; 3],
    /// False if another invocation has this work-item.
    active: Value,
    names: Renaming,
}

/// Axis 0 runs fastest. On the `overlapping` axes, the last tile is moved back to lie within the grid. A lane that then
/// repeats another invocation's work-item does all of its work but the stores. It may read what that invocation has
/// written, so data must steer none of its addresses, loads or loops.
fn lanes(b: &mut Builder, tile: [u32; 3], overlapping: &[u8]) -> Vec<Lane> {
    let mut lanes =
        vec![Lane { offsets: [0; 3], position: [Value::i64(0); 3], active: Value::TRUE, names: Renaming::default() }];
    for (axis, length) in (0..3u8).zip(tile) {
        let invocation = b.work_id(Id::Global(axis), Type::I64);
        let own = b.mul(invocation, Value::i64(length.into()));
        let mut first = own;
        if overlapping.contains(&axis) {
            let size = b.input(Input::GlobalSize(axis), Type::I64);
            let last = b.sub(size, Value::i64(length.into()));
            first = b.min(own, last);
        }
        let mut longer = Vec::new();
        for offset in 0..length {
            let position = b.add(first, Value::i64(offset.into()));
            let is_own = if first == own { Value::TRUE } else { b.le(own, position) };
            for lane in &lanes {
                let mut next = Lane { active: b.and(lane.active, is_own), names: Renaming::default(), ..*lane };
                (next.offsets[usize::from(axis)], next.position[usize::from(axis)]) = (offset, position);
                longer.push(next);
            }
        }
        lanes = longer;
    }
    lanes
}

struct Interleaver<'a> {
    short_loops: &'a mut FxHashSet<Label>,
    uniformity: Uniformity,
    /// The addresses that are contiguous along axis 1.
    down_columns: FxHashSet<Value>,
    lanes: Vec<Lane>,
}

impl Interleaver<'_> {
    /// The first lane that agrees with this one on the axes in a mask.
    fn leader(&self, lane: usize, mask: u8) -> usize {
        let agrees = |other: &Lane| {
            (0..3).all(|axis| mask >> axis & 1 == 0 || other.offsets[axis] == self.lanes[lane].offsets[axis])
        };
        self.lanes.iter().position(agrees).unwrap_or(lane)
    }

    /// Gives each lane its variables, and its position wherever the kernel asks for it.
    fn assign_variables(&mut self, b: &mut Builder, body: &[Stmt]) {
        for var in assigned(body) {
            let copies: Vec<_> = self.lanes.iter().map(|_| b.var(var.ty)).collect();
            for lane in 0..self.lanes.len() {
                let copy = copies[self.leader(lane, self.uniformity.var_mask(var))];
                self.lanes[lane].names.vars.insert(var.id, copy);
                b.ids.names.extend(b.ids.names.get(&var.id).cloned().map(|name| (copy.id, name)));
            }
        }
        walk_insts(body, &mut |inst| {
            if let Op::Id(Id::Global(axis)) = inst.op {
                for lane in &mut self.lanes {
                    lane.names.values.insert(inst.results[0].id, lane.position[usize::from(axis)]);
                }
            }
        });
    }

    fn nested(&mut self, b: &mut Builder, body: &[Stmt]) -> Body {
        b.nested(|b| self.body(b, body))
    }

    fn body(&mut self, b: &mut Builder, body: &[Stmt]) {
        for stmt in body {
            let shared = |this: &Self, value| this.lanes[0].names.value(value);
            let shared_stmt = match *stmt {
                Stmt::Inst(ref inst) => {
                    self.inst(b, inst);
                    continue;
                }
                Stmt::If { condition, .. } if self.uniformity.mask(condition) != 0 => {
                    self.branch(b, stmt);
                    continue;
                }
                _ if stmt.label().is_some_and(|label| self.uniformity.is_divergent(label)) => {
                    self.serialise(b, stmt);
                    continue;
                }
                Stmt::If { condition, ref then, ref otherwise, span } => Stmt::If {
                    condition: shared(self, condition),
                    then: self.nested(b, then),
                    otherwise: self.nested(b, otherwise),
                    span,
                },
                Stmt::Block { label, ref body } => Stmt::Block { label, body: self.nested(b, body) },
                Stmt::Loop { label, counter, ref body, span } => {
                    let counter = counter.map(|(temp, count)| (temp, shared(self, count)));
                    Stmt::Loop { label, counter, body: self.nested(b, body), span }
                }
                Stmt::Exit(label) => Stmt::Exit(label),
            };
            b.body.push(shared_stmt);
        }
    }

    fn inst(&mut self, b: &mut Builder, inst: &Inst) {
        let mask = match inst.op {
            Op::Id(_) => return,
            Op::Store(_) => return self.store(b, inst),
            Op::Set(var) => self.uniformity.var_mask(var),
            _ => self.uniformity.mask(inst.results[0].into()),
        };
        for lane in 0..self.lanes.len() {
            match (self.leader(lane, mask), inst.results.first()) {
                (leader, _) if leader == lane => self.lanes[lane].names.copy_inst(b, inst),
                (leader, Some(&result)) => {
                    let value = self.lanes[leader].names.value(result.into());
                    self.lanes[lane].names.values.insert(result.id, value);
                }
                _ => {}
            }
        }
    }

    /// Stores to neighbouring elements are put next to each other.
    fn store(&mut self, b: &mut Builder, inst: &Inst) {
        let mut lanes: Vec<_> = self.lanes.iter_mut().collect();
        if self.down_columns.contains(&inst.args[0]) {
            lanes.sort_by_key(|lane| lane.offsets);
        }
        for lane in lanes {
            b.when(lane.active, |b| lane.names.copy_inst(b, inst));
        }
    }

    /// Lanes mostly agree at a guard, so the larger arm gets an interleaved copy for that case.
    fn branch(&mut self, b: &mut Builder, stmt: &Stmt) {
        let Stmt::If { condition, then, otherwise, span } = stmt else { return };
        let holds = size(then) >= size(otherwise);
        let likely = if holds { then } else { otherwise };
        if !any_op(likely, |op| matches!(op, Op::Load(_))) {
            return self.serialise(b, stmt);
        }
        b.span = *span;
        let agree = self.lanes.iter().fold(Value::TRUE, |agree, lane| {
            let own = lane.names.value(*condition);
            let own = if holds { own } else { b.not(own) };
            b.and(agree, own)
        });
        let together = self.nested(b, likely);
        let apart = b.nested(|b| self.serialise(b, stmt));
        b.branch(agree, together, apart);
    }

    /// Copies a statement whole for each lane.
    fn serialise(&mut self, b: &mut Builder, stmt: &Stmt) {
        let mut without_ids = vec![stmt.clone()];
        walk_mut(&mut without_ids, &mut |stmt| {
            stmt.bodies_mut()
                .for_each(|body| body.retain(|inner| !matches!(inner, Stmt::Inst(Inst { op: Op::Id(_), .. }))));
        });
        for lane in &self.lanes {
            let mut names = lane.names.clone();
            let copy = b.nested(|b| names.copy(b, &without_ids));
            b.expand(copy, &mut |b, inst| match inst.op {
                Op::Store(_) => b.when(lane.active, |b| b.push(inst)),
                _ => b.push(inst),
            });
            names.labels.retain(|original, _| self.short_loops.contains(original));
            self.short_loops.extend(names.labels.values());
        }
    }
}
