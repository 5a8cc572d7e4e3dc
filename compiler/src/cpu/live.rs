//! Liveness analysis of variables, recorded wherever a work-item may wait: at barriers and yields, and where lanes reconverge.

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use crate::ir::*;

#[derive(Default)]
pub struct Liveness {
    vars: Vec<Var>,
    positions: FxHashMap<u32, usize>,
    after: FxHashMap<Label, FixedBitSet>,
    /// What is live at the start of the second arm and at the end of each `If`, keyed by the statement's address.
    branches: FxHashMap<*const Stmt, [FixedBitSet; 2]>,
    heads: FxHashMap<Label, FixedBitSet>,
    at_barriers: FixedBitSet,
    at_start: FixedBitSet,
    has_grown: bool,
}

/// Zeroes each variable that may be read before it is set, so that no value leaks from one subgroup to the next.
pub fn initialise(function: &mut Function) {
    let liveness = Liveness::of(&function.body);
    Builder::rebuild(function, |b, body| {
        liveness.members(&liveness.at_start).for_each(|var| b.set(var, Value::zero(var.ty)));
        b.body.extend(body);
    });
}

impl Liveness {
    pub fn of(body: &[Stmt]) -> Liveness {
        let mut found = Liveness { has_grown: true, ..Liveness::default() };
        walk_insts(body, &mut |inst| {
            if let Op::Get(var) = inst.op {
                found.positions.entry(var.id).or_insert_with(|| {
                    found.vars.push(var);
                    found.vars.len() - 1
                });
            }
        });
        while std::mem::take(&mut found.has_grown) {
            let mut live = FixedBitSet::with_capacity(found.vars.len());
            found.body(body, &mut live);
            found.at_start = live;
        }
        found
    }

    pub fn contains(&self, set: &FixedBitSet, var: Var) -> bool {
        self.positions.get(&var.id).is_some_and(|&position| set.contains(position))
    }

    fn members<'a>(&'a self, set: &'a FixedBitSet) -> impl Iterator<Item = Var> + 'a {
        set.ones().map(|position| self.vars[position])
    }

    pub fn at_barriers(&self) -> impl Iterator<Item = Var> {
        self.members(&self.at_barriers)
    }

    pub fn after(&self, label: Label) -> &FixedBitSet {
        &self.after[&label]
    }

    /// For each arm of an `If`, the variables that are live for the lanes which wait while that arm runs.
    pub fn beside_arms(&self, branch: &Stmt) -> &[FixedBitSet; 2] {
        &self.branches[&std::ptr::from_ref(branch)]
    }

    fn body(&mut self, body: &[Stmt], live: &mut FixedBitSet) {
        for stmt in body.iter().rev() {
            self.after.extend(stmt.label().map(|label| (label, live.clone())));
            match stmt {
                Stmt::Inst(inst) => match inst.op {
                    Op::Get(var) | Op::Set(var) if let Some(&position) = self.positions.get(&var.id) => {
                        live.set(position, matches!(inst.op, Op::Get(_)));
                    }
                    Op::Barrier(_) | Op::Yield => self.at_barriers.union_with(live),
                    _ => {}
                },
                Stmt::Exit(label) => live.clone_from(&self.after[label]),
                Stmt::If { then, otherwise, .. } => {
                    let (end, mut second) = (live.clone(), live.clone());
                    self.body(otherwise, &mut second);
                    self.body(then, live);
                    live.union_with(&second);
                    self.branches.insert(stmt, [second, end]);
                }
                Stmt::Block { body, .. } => self.body(body, live),
                Stmt::Loop { label, counter, body, .. } => {
                    if counter.is_none() {
                        live.clear();
                    }
                    self.heads.get(label).into_iter().for_each(|head| live.union_with(head));
                    let assumed = live.clone();
                    self.body(body, live);
                    live.union_with(&assumed);
                    self.has_grown |= *live != assumed;
                    self.heads.insert(*label, live.clone());
                }
            }
        }
    }
}
