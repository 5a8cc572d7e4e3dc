//! Uniformity analysis: finds the values and the control flow that can differ between work-items that run together.
//!
//! Each value gets a mask of the reasons for which it may differ, such as the axes of the grid that it depends on.

use rustc_hash::FxHashSet;

use crate::ir::*;

pub const EVERY_REASON: u8 = u8::MAX;

pub struct Uniformity {
    masks: Vec<u8>,
    /// The blocks and loops that work-items may leave at different points.
    divergent: FxHashSet<Label>,
}

/// A statement around the one being looked at, and whether only some of the work-items that entered it are here.
struct Frame {
    label: Option<Label>,
    divergent: bool,
}

struct Walk<'a> {
    found: Uniformity,
    source: &'a dyn Fn(&Inst) -> u8,
    is_skipped: &'a dyn Fn(&Stmt) -> bool,
    frames: Vec<Frame>,
    divergent_frames: usize,
    changed: bool,
}

impl Uniformity {
    /// `source` gives an instruction's own reasons to differ, and `is_skipped` the loops that some may not enter.
    pub fn of(function: &Function, source: &dyn Fn(&Inst) -> u8, is_skipped: &dyn Fn(&Stmt) -> bool) -> Uniformity {
        let found = Uniformity { masks: vec![0; function.ids.count as usize], divergent: FxHashSet::default() };
        let mut walk = Walk { found, source, is_skipped, frames: Vec::new(), divergent_frames: 0, changed: true };
        while std::mem::take(&mut walk.changed) {
            walk.body(&function.body);
        }
        walk.found
    }

    /// What may differ within a group. Any value from memory or from other work-items counts as differing.
    pub fn in_group(function: &Function, is_skipped: &dyn Fn(&Stmt) -> bool) -> Uniformity {
        let differs = |inst: &Inst| match inst.op {
            Op::Id(id) => !matches!(id, Id::Group(_) | Id::SubgroupCount),
            ref op => !op.is_pure(),
        };
        Uniformity::of(function, &|inst| differs(inst).into(), is_skipped)
    }

    /// What depends on a value that was loaded from memory.
    pub fn of_loads(function: &Function) -> Uniformity {
        Uniformity::of(function, &|inst| matches!(inst.op, Op::Load(_)).into(), &|_| false)
    }

    /// Whether the work-items that enter a statement all take the same path through it.
    pub fn is_uniform(&self, stmt: &Stmt) -> bool {
        stmt.operands().iter().all(|&operand| self.mask(operand) == 0)
            && stmt.label().is_none_or(|label| !self.is_divergent(label))
    }

    pub fn mask(&self, value: Value) -> u8 {
        value.temp().map_or(0, |temp| self.masks[temp.id as usize])
    }

    pub fn var_mask(&self, var: Var) -> u8 {
        self.masks[var.id as usize]
    }

    pub fn is_divergent(&self, label: Label) -> bool {
        self.divergent.contains(&label)
    }
}

impl Walk<'_> {
    fn within(&mut self, label: Option<Label>, divergent: bool, body: &[Stmt]) {
        self.frames.push(Frame { label, divergent });
        self.divergent_frames += usize::from(divergent);
        self.body(body);
        self.divergent_frames -= usize::from(self.frames.pop().is_some_and(|frame| frame.divergent));
    }

    fn body(&mut self, body: &[Stmt]) {
        for stmt in body {
            let operands = stmt.operands().iter().fold(0, |mask, &operand| mask | self.found.mask(operand));
            match stmt {
                Stmt::Inst(inst) => self.inst(inst, operands),
                Stmt::If { .. } => stmt.bodies().for_each(|arm| self.within(None, operands != 0, arm)),
                Stmt::Block { label, body } => self.within(Some(*label), false, body),
                Stmt::Loop { label, body, .. } => {
                    if operands != 0 || (self.is_skipped)(stmt) {
                        self.found.divergent.insert(*label);
                    }
                    self.within(Some(*label), self.found.is_divergent(*label), body);
                }
                Stmt::Exit(label) => self.exit(*label),
            }
        }
    }

    fn inst(&mut self, inst: &Inst, operands: u8) {
        let mask = match inst.op {
            Op::Set(var) => {
                let mask = self.found.var_mask(var) | if self.divergent_frames > 0 { EVERY_REASON } else { operands };
                self.changed |= std::mem::replace(&mut self.found.masks[var.id as usize], mask) != mask;
                return;
            }
            Op::Get(var) => self.found.var_mask(var),
            _ => operands | (self.source)(inst),
        };
        inst.results.iter().for_each(|temp| self.found.masks[temp.id as usize] = mask);
    }

    fn exit(&mut self, label: Label) {
        let target = self.frames.iter().rposition(|frame| frame.label == Some(label)).unwrap_or(0);
        if self.frames[target..].iter().any(|frame| frame.divergent) {
            for frame in &mut self.frames[target..] {
                self.divergent_frames += usize::from(!std::mem::replace(&mut frame.divergent, true));
                self.changed |= frame.label.is_some_and(|label| self.found.divergent.insert(label));
            }
        }
    }
}
