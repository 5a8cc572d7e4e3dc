//! Uniformity analysis: finds the values and the control flow that can differ between work-items that run together.
//!
//! Each value gets a mask of the reasons for which it may differ, such as the axes of the grid that it depends on.

use rustc_hash::FxHashMap;

use crate::ir::*;

pub struct Uniformity {
    masks: Vec<u8>,
    /// Why work-items may leave a block or a loop at different points.
    labels: FxHashMap<Label, u8>,
    /// Why the contents of an array may differ, for the arrays that are treated as variables.
    allocs: FxHashMap<Allocation, u8>,
}

/// A statement around the one being looked at.
struct Frame {
    label: Option<Label>,
    /// Why only some of the work-items that entered it are here.
    own: u8,
    /// The same, together with the frames around it.
    total: u8,
}

struct Walk<'a> {
    found: Uniformity,
    source: &'a dyn Fn(&Inst) -> u8,
    is_skipped: &'a dyn Fn(&Stmt) -> bool,
    /// Whether a block that some leave early counts as divergent from its start.
    splits_whole_blocks: bool,
    frames: Vec<Frame>,
    changed: bool,
}

impl Uniformity {
    /// `source` gives an instruction's own reasons to differ, and `is_skipped` the loops that some may not enter.
    pub fn of(function: &Function, source: &dyn Fn(&Inst) -> u8, is_skipped: &dyn Fn(&Stmt) -> bool) -> Uniformity {
        Walk::run(function, source, is_skipped, None)
    }

    /// For work-items that one invocation runs. Each has its own copy of `allocs`, so those are like variables, and a
    /// statement in which they may diverge is run whole for each.
    pub fn of_lanes(function: &Function, source: &dyn Fn(&Inst) -> u8, allocs: &[Allocation]) -> Uniformity {
        Walk::run(function, source, &|_| false, Some(allocs))
    }

    /// What depends on the work-item's position.
    pub fn of_ids(function: &Function) -> Uniformity {
        Uniformity::of(function, &|inst| matches!(inst.op, Op::Id(_)).into(), &|_| false)
    }

    /// What may differ within a group. Any value from memory or from other work-items counts as differing.
    pub fn in_group(function: &Function, is_skipped: &dyn Fn(&Stmt) -> bool) -> Uniformity {
        let differs = |inst: &Inst| match inst.op {
            Op::Id(id) => !matches!(id, Id::Group(_) | Id::SubgroupCount),
            Op::Opaque => false,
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
        self.control_mask(stmt) == 0
    }

    /// Why they may not.
    pub fn control_mask(&self, stmt: &Stmt) -> u8 {
        let exits = stmt.label().map_or(0, |label| self.label_mask(label));
        stmt.operands().iter().fold(exits, |mask, &operand| mask | self.mask(operand))
    }

    pub fn mask(&self, value: Value) -> u8 {
        value.temp().map_or(0, |temp| self.masks[temp.id as usize])
    }

    pub fn var_mask(&self, var: Var) -> u8 {
        self.masks[var.id as usize]
    }

    /// None if the array is not treated as a variable.
    pub fn alloc_mask(&self, alloc: Allocation) -> Option<u8> {
        self.allocs.get(&alloc).copied()
    }

    fn label_mask(&self, label: Label) -> u8 {
        self.labels.get(&label).copied().unwrap_or(0)
    }

    pub fn is_divergent(&self, label: Label) -> bool {
        self.label_mask(label) != 0
    }
}

/// Adds reasons to a mask, and returns whether any is new.
fn raise(mask: &mut u8, reasons: u8) -> bool {
    std::mem::replace(mask, *mask | reasons) != *mask
}

impl<'a> Walk<'a> {
    fn run(
        function: &Function,
        source: &'a dyn Fn(&Inst) -> u8,
        is_skipped: &'a dyn Fn(&Stmt) -> bool,
        own_allocs: Option<&[Allocation]>,
    ) -> Uniformity {
        let allocs = own_allocs.unwrap_or_default().iter().map(|&alloc| (alloc, 0)).collect();
        let found = Uniformity { masks: vec![0; function.ids.count as usize], labels: FxHashMap::default(), allocs };
        let splits_whole_blocks = own_allocs.is_some();
        let mut walk = Walk { found, source, is_skipped, splits_whole_blocks, frames: Vec::new(), changed: true };
        while std::mem::take(&mut walk.changed) {
            walk.body(&function.body);
        }
        walk.found
    }

    /// Why only some work-items may be at the current statement.
    fn control(&self) -> u8 {
        self.frames.last().map_or(0, |frame| frame.total)
    }

    fn within(&mut self, label: Option<Label>, own: u8, body: &[Stmt]) {
        self.frames.push(Frame { label, own, total: own | self.control() });
        self.body(body);
        self.frames.pop();
    }

    fn body(&mut self, body: &[Stmt]) {
        for stmt in body {
            let operands = stmt.operands().iter().fold(0, |mask, &operand| mask | self.found.mask(operand));
            match stmt {
                Stmt::Inst(inst) => self.inst(inst, operands),
                Stmt::If { .. } => stmt.bodies().for_each(|arm| self.within(None, operands, arm)),
                Stmt::Block { label, body } => {
                    let own = if self.splits_whole_blocks { self.found.label_mask(*label) } else { 0 };
                    self.within(Some(*label), own, body);
                }
                Stmt::Loop { label, body, .. } => {
                    raise(self.found.labels.entry(*label).or_default(), operands | u8::from((self.is_skipped)(stmt)));
                    self.within(Some(*label), self.found.label_mask(*label), body);
                }
                Stmt::Exit(label) => self.exit(*label),
            }
        }
    }

    fn inst(&mut self, inst: &Inst, operands: u8) {
        let (mut mask, control) = (operands | (self.source)(inst), self.control());
        match inst.op {
            Op::Set(var) => self.changed |= raise(&mut self.found.masks[var.id as usize], operands | control),
            Op::Get(var) => mask = self.found.var_mask(var),
            _ => {}
        }
        if let Some(contents) = inst.op.access().and_then(|access| self.found.allocs.get_mut(&access.space.alloc()?)) {
            self.changed |= inst.op.written().is_some() && raise(contents, mask | control);
            mask |= *contents;
        }
        inst.results.iter().for_each(|temp| self.found.masks[temp.id as usize] = mask);
    }

    fn exit(&mut self, label: Label) {
        let target = self.frames.iter().rposition(|frame| frame.label == Some(label)).unwrap_or(0);
        let reasons = self.frames[target..].iter().fold(0, |reasons, frame| reasons | frame.own);
        for frame in self.frames[target..].iter_mut().filter(|_| reasons != 0) {
            (frame.own, frame.total) = (frame.own | reasons, frame.total | reasons);
            if let Some(label) = frame.label {
                self.changed |= raise(self.found.labels.entry(label).or_default(), reasons);
            }
        }
    }
}
