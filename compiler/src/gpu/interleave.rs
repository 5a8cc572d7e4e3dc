//! Writes the statements of several lanes side by side.
//!
//! A value that is the same for several lanes is computed once, which gives register tiling. Where lanes may diverge, they
//! are split into *classes* that cannot, and each class gets a copy of the statement.

use crate::analysis::effects::{size, used_allocations};
use crate::analysis::uniformity::Uniformity;
use crate::ir::*;

pub struct Lane {
    pub offsets: [u32; 3],
    /// False if the lane only repeats another invocation's work-item, and so must leave global memory alone.
    pub is_active: Value,
    pub names: Renaming,
}

pub struct Interleaver<'a> {
    pub lanes: Vec<Lane>,
    pub uniformity: Uniformity,
    /// The results of atomics that something reads.
    pub used: &'a rustc_hash::FxHashSet<Value>,
    /// Whether lanes are likely to agree on a condition.
    pub mostly_agree: &'a dyn Fn(Value) -> bool,
    /// The operations that may still be copied for when they do. Without a limit, a chain of `elif` would grow as its square.
    pub spare_size: usize,
}

impl Interleaver<'_> {
    /// Appends the lanes' copies of a body.
    pub fn run(mut self, b: &mut Builder, body: &[Stmt], allocs: &mut Allocations) {
        let all = Vec::from_iter(0..self.lanes.len());
        for var in assigned(body) {
            for class in self.classes(&all, self.uniformity.var_mask(var)) {
                let copy = b.var(var.ty);
                b.ids.names.extend(b.ids.names.get(&var.id).cloned().map(|name| (copy.id, name)));
                class.iter().for_each(|&lane| self.lanes[lane].names.vars.extend([(var.id, copy)]));
            }
        }
        for alloc in used_allocations(body) {
            for class in self.classes(&all, self.uniformity.alloc_mask(alloc).unwrap_or(0)).into_iter().skip(1) {
                let copy = allocs.duplicate(alloc).map(|copy| (alloc, copy));
                class.iter().for_each(|&lane| self.lanes[lane].names.allocs.extend(copy));
            }
        }
        self.body(b, body, &all);
    }

    /// Groups the lanes that lie at the same offsets on the axes in a mask.
    fn classes(&self, lanes: &[usize], mask: u8) -> Vec<Vec<usize>> {
        let key = |lane: usize| [0, 1, 2].map(|axis| self.lanes[lane].offsets[axis] * u32::from(mask >> axis & 1));
        let mut classes: Vec<Vec<usize>> = Vec::new();
        for &lane in lanes {
            match classes.iter_mut().find(|class| key(class[0]) == key(lane)) {
                Some(class) => class.push(lane),
                None => classes.push(vec![lane]),
            }
        }
        classes
    }

    fn values(&self, lanes: &[usize], value: Value) -> Vec<Value> {
        let classes = self.classes(lanes, self.uniformity.mask(value));
        classes.iter().map(|class| self.lanes[class[0]].names.value(value)).collect()
    }

    fn nested(&mut self, b: &mut Builder, body: &[Stmt], lanes: &[usize]) -> Body {
        b.nested(|b| self.body(b, body, lanes))
    }

    fn body(&mut self, b: &mut Builder, body: &[Stmt], lanes: &[usize]) {
        for stmt in body {
            if let Stmt::Inst(inst) = stmt {
                b.span = inst.span;
                self.inst(b, inst, lanes);
                continue;
            }
            let classes = self.classes(lanes, self.uniformity.control_mask(stmt));
            let apart = b.nested(|b| classes.iter().for_each(|class| self.compound(b, stmt, class)));
            match self.likely_arm(stmt).filter(|likely| classes.len() > 1 && size(likely.2) <= self.spare_size) {
                Some((condition, holds, arm)) => {
                    self.spare_size -= size(arm);
                    let own: Vec<_> = self.values(lanes, condition);
                    let own: Vec<_> = own.into_iter().map(|own| if holds { own } else { b.not(own) }).collect();
                    let (agree, together) = (b.all(own), self.nested(b, arm, lanes));
                    b.branch(agree, together, apart);
                }
                None => b.body.extend(apart),
            }
        }
    }

    /// The arm of a branch that is worth a further copy for when all lanes take it.
    fn likely_arm<'s>(&self, stmt: &'s Stmt) -> Option<(Value, bool, &'s [Stmt])> {
        let Stmt::If { condition, then, otherwise, .. } = stmt else { return None };
        let holds = size(then) >= size(otherwise);
        let arm = if holds { then } else { otherwise };
        // With two copies, a subgroup operation would see only the invocations that took the same one.
        let sees_others = any_op(std::slice::from_ref(stmt), |op| matches!(op, Op::Subgroup(_)));
        let is_worthwhile = any_op(arm, |op| op.access().is_some_and(|access| access.space.alloc().is_none()));
        (is_worthwhile && !sees_others && (self.mostly_agree)(*condition)).then_some((*condition, holds, arm))
    }

    /// Takes lanes that cannot diverge in this statement.
    fn compound(&mut self, b: &mut Builder, stmt: &Stmt, lanes: &[usize]) {
        let (first, label) = (lanes[0], b.label());
        if let Some(original) = stmt.label() {
            lanes.iter().for_each(|&lane| self.lanes[lane].names.labels.extend([(original, label)]));
        }
        let copy = match *stmt {
            Stmt::If { condition, ref then, ref otherwise, span } => Stmt::If {
                condition: self.lanes[first].names.value(condition),
                then: self.nested(b, then, lanes),
                otherwise: self.nested(b, otherwise, lanes),
                span,
            },
            Stmt::Block { ref body, .. } => Stmt::Block { label, body: self.nested(b, body, lanes) },
            Stmt::Loop { counter, ref body, span, .. } => {
                let counter = counter.map(|(temp, count)| {
                    let copy = self.lanes[first].names.define(b, temp);
                    self.share(lanes, &[temp]);
                    (copy, self.lanes[first].names.value(count))
                });
                Stmt::Loop { label, counter, body: self.nested(b, body, lanes), span }
            }
            Stmt::Exit(target) => Stmt::Exit(self.lanes[first].names.labels[&target]),
            Stmt::Inst(ref inst) => return self.inst(b, inst, lanes),
        };
        b.body.push(copy);
    }

    /// Gives every lane of a class the first one's values of these temporaries.
    fn share(&mut self, class: &[usize], temps: &[Temp]) {
        for &temp in temps {
            let value = self.lanes[class[0]].names.value(temp.into());
            class[1..].iter().for_each(|&lane| self.lanes[lane].names.values.extend([(temp.id, value)]));
        }
    }

    fn inst(&mut self, b: &mut Builder, inst: &Inst, lanes: &[usize]) {
        const EVERY_AXIS: u8 = 0b111;
        let own_array = inst.op.access().and_then(|access| self.uniformity.alloc_mask(access.space.alloc()?));
        let mask = match inst.op {
            Op::Guard => {
                let all = b.all(self.values(lanes, inst.args[0]));
                return b.guard(all);
            }
            Op::Store(_) | Op::Atomic(..) if own_array.is_none() => return self.write(b, inst, lanes),
            Op::Store(_) | Op::Atomic(..) if inst.op.written().is_some() => own_array.unwrap_or(EVERY_AXIS),
            Op::Set(var) => self.uniformity.var_mask(var),
            Op::Barrier(_) | Op::Poll | Op::Spend => 0,
            _ => inst.results.first().map_or(EVERY_AXIS, |&result| self.uniformity.mask(result.into())),
        };
        for class in self.classes(lanes, mask) {
            self.lanes[class[0]].names.copy_inst(b, inst);
            self.share(&class, &inst.results);
        }
    }

    /// A store or an atomic on memory that the lanes share.
    fn write(&mut self, b: &mut Builder, inst: &Inst, lanes: &[usize]) {
        if let Op::Atomic(atomic, access, _) = inst.op {
            let is_unread = !inst.results.iter().any(|&old| self.used.contains(&old.into()));
            let all_active = lanes.iter().all(|&lane| self.lanes[lane].is_active == Value::TRUE);
            let is_conditional = atomic == Atomic::Add && inst.args.len() > 2;
            let is_sum = atomic == Atomic::Add && access.storage.register().is_integer();
            if let Some(combine) =
                atomic.combination(access.storage).filter(|_| is_conditional || all_active && (is_unread || is_sum))
            {
                let classes = self.classes(lanes, self.uniformity.mask(inst.args[0]));
                return classes.iter().for_each(|class| self.update_together(b, inst, class, &combine));
            }
        }
        for &lane in lanes {
            let Lane { is_active, names, .. } = &mut self.lanes[lane];
            match *is_active {
                Value::TRUE => names.copy_inst(b, inst),
                _ => b.when(*is_active, |b| names.copy_inst(b, inst)),
            }
        }
    }

    /// Makes one atomic for lanes that update the same element. Each gets the old value that it would have seen in turn.
    fn update_together(&mut self, b: &mut Builder, inst: &Inst, lanes: &[usize], combine: &Op) {
        let (ty, condition) = (inst.args[1].ty(), inst.args.get(2));
        let (mut total, mut earlier) = (None, Vec::new());
        for &lane in lanes {
            let Lane { names, is_active, .. } = &self.lanes[lane];
            let takes_part = condition.map_or(Value::TRUE, |&condition| b.and(names.value(condition), *is_active));
            let own = b.select(takes_part, names.value(inst.args[1]), Value::zero(ty));
            earlier.push(total);
            total = Some(total.map_or(own, |total| b.op(combine.clone(), &[total, own])));
        }
        let (place, total, old) =
            (self.lanes[lanes[0]].names.value(inst.args[0]), total.unwrap_or(Value::zero(ty)), b.temp(ty));
        let update = Inst { args: [place, total][..].into(), results: [old].into(), ..inst.clone() };
        match condition {
            // The address need not be valid unless some lane takes part. Drivers merge the atomics of a whole subgroup.
            Some(_) => {
                let takes_part = b.ne(total, Value::zero(ty));
                let is_needed = b.op(Op::Subgroup(Subgroup::Any), &[takes_part]);
                super::predicate::when(b, is_needed, Stmt::Inst(update), |b, stmt| b.body.push(stmt));
            }
            None => b.push(update),
        }
        for (&lane, earlier) in lanes.iter().zip(earlier) {
            let seen = earlier.map_or(old.into(), |earlier| b.op(combine.clone(), &[old.into(), earlier]));
            self.lanes[lane].names.values.insert(inst.results[0].id, seen);
        }
    }
}
