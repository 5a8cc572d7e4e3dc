//! Builds the loop nest over groups and subgroups, and computes each work-item's ids from its counters.
//!
//! ```text
//! for group { for phase { for z, y, x { resume; kernel up to its next barrier } } }
//! ```
//!
//! A kernel without barriers or yields has no loop over phases. After a phase in which some subgroups yielded, only those
//! are resumed, so the others keep waiting at their barrier.

use super::choice::Plan;
use super::frames::Frames;
use super::yields::has_yield;
use crate::abi::entry::{CLOSING, OPENING};
use crate::analysis::effects::has_loop;
use crate::ir::*;
use crate::passes::lower::is_stopped;
use crate::passes::privatise::{self, Privatised};

pub struct LoopNest {
    pub lanes: u32,
    pub shared: Value,
    pub private: Value,
    /// The subgroup's index if subgroups are suspended, since each subgroup then needs its own memory. Otherwise zero.
    pub frame: Value,
    frames: Value,
    first_group: [Value; 3],
    count: Value,
    /// The loop counters: one over groups, and one over subgroups for each axis of a group.
    group: Temp,
    counters: [Temp; 3],
    ndim: u8,
    is_packed: bool,
    is_full: bool,
    is_clipped: bool,
}

impl LoopNest {
    /// Gives the function the parameters of an [`crate::abi::entry::Entry`].
    pub fn new(function: &mut Function, plan: &Plan, ndim: u8, has_frames: bool) -> LoopNest {
        let mut b = Builder::new(std::mem::take(&mut function.ids));
        let mut named = |name: &str, ty| {
            let temp = b.temp(ty);
            b.name(temp.into(), &name.into());
            temp
        };
        let pointers = ["inputs", "shared", "private", "frames", "watcher"].map(|name| named(name, Type::Ptr));
        let [x, y, z, count, group, subgroup, row, plane, frame] =
            ["group.x", "group.y", "group.z", "groups", "group", "subgroup", "row", "plane", "frame"]
                .map(|name| named(name, Type::I64));
        (function.ids, function.params) = (b.ids, [&pointers[..], &[x, y, z, count]].concat());
        let [_, shared, private, frames, _] = pointers.map(Value::from);
        LoopNest {
            lanes: plan.lanes,
            shared,
            private,
            frame: if has_frames { frame.into() } else { Value::i64(0) },
            frames,
            first_group: [x, y, z].map(Value::from),
            count: count.into(),
            group,
            counters: [subgroup, row, plane],
            ndim,
            is_packed: plan.is_packed,
            is_full: plan.is_full,
            is_clipped: plan.is_clipped,
        }
    }

    pub fn lane(&self, b: &mut Builder) -> Value {
        if self.lanes == 1 { Value::i64(0) } else { b.work_id(Id::SubgroupLane, Type::I64) }
    }

    fn sizes(&self, b: &mut Builder) -> [Value; 3] {
        [0, 1, 2].map(|axis| {
            let size = if axis < self.ndim { b.input(Input::LocalSize(axis), Type::I32) } else { Value::i32(1) };
            b.convert(size, Sign::Unsigned, Type::I64)
        })
    }

    /// The number of work-items along each axis of the nest. Packed subgroups all lie along axis 0.
    fn extents(&self, b: &mut Builder) -> [Value; 3] {
        let sizes = self.sizes(b);
        let items = sizes.into_iter().fold(Value::i64(1), |items, size| b.mul(items, size));
        if self.is_packed { [items, Value::i64(1), Value::i64(1)] } else { sizes }
    }

    /// The extents, clipped at the edge of the grid.
    fn clipped_extents(&self, b: &mut Builder) -> [Value; 3] {
        let mut extents = self.extents(b);
        for (axis, extent) in (0..self.ndim).zip(&mut extents).filter(|_| self.is_clipped) {
            let (group, size) = (self.id(b, Id::Group(axis)), b.input(Input::GlobalSize(axis), Type::I64));
            let first = b.mul(group, *extent);
            let left = b.sub(size, first);
            *extent = b.min(*extent, left);
        }
        extents
    }

    fn counter(&self, axis: usize) -> Value {
        let has_no_loop = axis > 0 && (self.is_packed || axis >= self.ndim.into());
        if has_no_loop { Value::i64(0) } else { self.counters[axis].into() }
    }

    /// The position in the nest of the work-item in this lane.
    fn position(&self, b: &mut Builder, lane: Value) -> [Value; 3] {
        let first = b.mul(self.counter(0), Value::i64(self.lanes.into()));
        [b.add(first, lane), self.counter(1), self.counter(2)]
    }

    fn subgroups_in(&self, b: &mut Builder, width: Value) -> Value {
        let beyond = b.add(width, Value::i64(i64::from(self.lanes) - 1));
        b.op(Op::Shr(Sign::Unsigned), &[beyond, Value::i64(self.lanes.ilog2().into())])
    }

    fn linear(&self, b: &mut Builder, lane: Value) -> Value {
        let (position, extents) = (self.position(b, lane), self.extents(b));
        ravel(b, position, extents)
    }

    fn id(&self, b: &mut Builder, id: Id) -> Value {
        let lane = self.lane(b);
        match id {
            Id::Repeat => Value::i64(0),
            Id::SubgroupLane => lane,
            Id::Subgroup => self.counter(0),
            Id::SubgroupCount => {
                let width = self.extents(b)[0];
                self.subgroups_in(b, width)
            }
            Id::LocalLinear => self.linear(b, lane),
            Id::Local(axis) if self.is_packed => {
                let (linear, sizes) = (self.linear(b, lane), self.sizes(b));
                // CPUs divide vectors one lane at a time, and 32-bit division is the fastest.
                let [mut rest, x, y, z] =
                    [linear, sizes[0], sizes[1], sizes[2]].map(|wide| b.convert(wide, Sign::Unsigned, Type::I32));
                let sizes = [x, y, z];
                sizes[..axis.into()].iter().for_each(|&size| rest = b.op(Op::Div(Sign::Unsigned), &[rest, size]));
                let own = b.op(Op::Mod(Sign::Unsigned), &[rest, sizes[usize::from(axis)]]);
                b.convert(own, Sign::Unsigned, Type::I64)
            }
            Id::Local(axis) => self.position(b, lane)[usize::from(axis)],
            Id::Group(0) | Id::DispatchGroup(0) => b.add(self.first_group[0], self.group.into()),
            Id::Group(axis) | Id::DispatchGroup(axis) => self.first_group[usize::from(axis)],
            Id::Global(axis) => {
                let (group, size) = (self.id(b, Id::Group(axis)), self.sizes(b)[usize::from(axis)]);
                let (first, local) = (b.mul(group, size), self.id(b, Id::Local(axis)));
                b.add(first, local)
            }
        }
    }

    /// Expresses every id in terms of the lane and the loop counters, and masks off the lanes past the end of a row.
    pub fn place_work_items(&self, function: &mut Function) {
        Builder::rebuild(function, |b, body| {
            let lane = self.lane(b);
            let [position, width] = [self.position(b, lane)[0], self.clipped_extents(b)[0]]
                .map(|wide| b.convert(wide, Sign::Unsigned, Type::I32));
            let exists = if self.is_full { Value::TRUE } else { b.lt(position, width) };
            b.when(exists, |b| {
                b.expand(body, &mut |b, mut inst| match inst.op {
                    Op::Id(id) => {
                        let wide = self.id(b, id);
                        let value = b.convert(wide, Sign::Unsigned, inst.results[0].ty);
                        b.define(inst.results[0], value);
                    }
                    Op::Watch(_) => {
                        inst.args.push(self.linear(b, Value::i64(0)));
                        b.push(inst);
                    }
                    _ => b.push(inst),
                });
            });
        });
    }

    /// Wraps the body in the loop nest. Privatised atomics are cleared on a thread's first call and flushed on its
    /// last.
    pub fn wrap_in_loops(&self, function: &mut Function, privatised: &[Privatised], frames: &Frames) {
        Builder::rebuild(function, |b, body| {
            if !privatised.is_empty() {
                let [opens, closes] = [OPENING, CLOSING].map(|count| b.eq(self.count, Value::i64(count)));
                b.when(opens, |b| privatise::clear(b, privatised));
                b.when(closes, |b| privatise::merge(b, privatised));
            }
            let all = b.label();
            b.block(all, |b| b.count(self.group, self.count, |b| self.phases(b, body, all, frames)));
        });
    }

    fn phases(&self, b: &mut Builder, body: Body, all: Label, frames: &Frames) {
        let Value::Temp(frame) = self.frame else {
            return self.each_subgroup(b, has_loop(&body), all, |b, _| b.body.extend(body));
        };
        let (phase, [phases, suspend]) = (b.temp(Type::I64), [b.label(), b.label()]);
        let yielded = has_yield(&body).then(|| b.named_var("yielded", Type::Bool));
        yielded.into_iter().for_each(|yielded| b.set(yielded, Value::FALSE));
        let one = b.nested(|b| {
            let is_start = b.eq(phase.into(), Value::i64(0));
            let retry = yielded.map(|yielded| (yielded, b.get(yielded)));
            yielded.into_iter().for_each(|yielded| b.set(yielded, Value::FALSE));
            self.each_subgroup(b, has_loop(&body), all, |b, counts| {
                let index = ravel(b, [0, 1, 2].map(|axis| self.counter(axis)), counts);
                b.define(frame, index);
                let resume = |b: &mut Builder| {
                    b.block(suspend, |b| {
                        b.effect(Op::Resume(suspend), &[index, is_start]);
                        b.body.extend(body);
                    })
                };
                let Some((yielded, is_retry)) = retry else { return resume(b) };
                let (is_new_phase, has_yielded) = (b.not(is_retry), self.has_yielded(b, index, frames));
                let runs = b.or(is_new_phase, has_yielded);
                b.when(runs, resume);
                let (earlier, own) = (b.get(yielded), self.has_yielded(b, index, frames));
                let any = b.or(earlier, own);
                b.set(yielded, any);
            });
            // Every subgroup passes the same barriers, so unless one has yielded, all have finished once the first has.
            let next = resume_point(b, self.frames);
            let mut is_done = b.eq(next, Value::i32(Frames::DONE as i32));
            if let Some(yielded) = yielded {
                let any = b.get(yielded);
                is_done = b.select(any, Value::FALSE, is_done);
            }
            b.when(is_done, |b| b.exit(phases));
        });
        b.repeat(phases, Some((phase, Value::i64(i64::MAX))), one);
    }

    /// Whether the subgroup with this index is suspended at a yield.
    fn has_yielded(&self, b: &mut Builder, index: Value, frames: &Frames) -> Value {
        let offset = b.mul(index, Value::i64(frames.bytes as i64));
        let frame = b.add(self.frames, offset);
        let point = resume_point(b, frame);
        b.le(Value::i32(Frames::YIELDED as i32), point)
    }

    /// Emits the loops over one group's subgroups. With `is_slow`, each subgroup polls the stop flag, because a loop
    /// that is short for one work-item can add up to a long time for a group.
    fn each_subgroup(&self, b: &mut Builder, is_slow: bool, all: Label, build: impl FnOnce(&mut Builder, [Value; 3])) {
        let [width, rows, planes] = self.clipped_extents(b);
        let counts = [self.subgroups_in(b, width), rows, planes];
        let mut body = b.nested(|b| {
            if is_slow {
                let stopped = is_stopped(b);
                b.when(stopped, |b| b.exit(all));
            }
            build(b, counts);
        });
        for (axis, count) in counts.into_iter().enumerate() {
            if let Value::Temp(counter) = self.counter(axis) {
                body = b.nested(|b| b.count(counter, count, |b| b.body.extend(body)));
            }
        }
        b.body.extend(body);
    }
}

fn resume_point(b: &mut Builder, frame: Value) -> Value {
    b.typed(Op::Load(Access { space: Space::Status, storage: Storage::I32 }), &[frame], Type::I32)
}

/// The linear index of a position, with axis 0 varying fastest.
fn ravel(b: &mut Builder, position: [Value; 3], extents: [Value; 3]) -> Value {
    position.into_iter().zip(extents).rev().fold(Value::i64(0), |outer, (index, extent)| {
        let start = b.mul(outer, extent);
        b.add(start, index)
    })
}
