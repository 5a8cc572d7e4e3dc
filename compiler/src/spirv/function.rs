//! Writes one function's structured control flow as SPIR-V.
//!
//! Phis are demoted to variables, and so is any value that is used outside the selection or loop that defines it.
//! Drivers promote them back to registers.

use rspirv::spirv::{self, FunctionControl, LoopControl, SelectionControl, StorageClass, Word};

use super::module::Writer;
use super::structure::{Edge, Node, Test, structure};
use crate::error::Error;

use crate::llvm::listing::{End, Listed, Operand, Ty};

/// Takes the index of the function, and the number of places that call it.
pub fn write(
    module: &mut Writer,
    listed: &Listed,
    functions: &[Word],
    index: usize,
    calls: usize,
) -> Result<(), Error> {
    let is_kernel = index == 0;
    let structure = structure(&listed.blocks);
    let params: Vec<_> =
        listed.values[..listed.params].iter().filter(|_| !is_kernel).map(|value| module.ty(value.ty)).collect();
    let result = match listed.result {
        Some(ty) => module.ty(ty),
        None => module.b.type_void(),
    };
    let signature = module.b.type_function(result, params.clone());
    // A call costs far more than in CUDA, but lets the driver compile the function once.
    let control = if calls < 2 || module.unit.expands { FunctionControl::NONE } else { FunctionControl::DONT_INLINE };
    let unrolling = if is_kernel && module.unit.expands { LoopControl::NONE } else { LoopControl::DONT_UNROLL };
    module.b.begin_function(result, Some(functions[index]), control, signature)?;
    module.b.name(functions[index], &listed.name);
    let mut ids = params.into_iter().map(|ty| module.b.function_parameter(ty)).collect::<Result<Vec<_>, _>>()?;
    module.b.begin_block(None)?;

    let mut variable = |ty: Ty| {
        let initial = module.typed.target.is_old_lavapipe().then(|| module.constant(ty, &vec![0; ty.lanes as usize]));
        let ty = module.ty(ty);
        let pointer = module.pointer(StorageClass::Function, ty);
        module.b.variable(pointer, None, StorageClass::Function, initial)
    };
    let mut phis = vec![0; listed.values.len()];
    listed.blocks.iter().flat_map(|block| &block.phis).for_each(|phi| phis[phi.0] = variable(listed.values[phi.0].ty));
    let escaping = Escapes::find(listed, &structure.edges, &structure.nodes);
    let spill_slots =
        escaping.into_iter().zip(&listed.values).map(|(escapes, value)| escapes.then(|| variable(value.ty))).collect();
    let selector = if structure.edges.iter().any(|edge| edge.sets_selector) { variable(Ty::WORD) } else { 0 };
    if is_kernel {
        module.declare_allocations();
        ids = module.load_inputs()?;
    }
    ids.iter()
        .zip(&listed.values)
        .filter(|(_, value)| !value.name.is_empty())
        .for_each(|(&id, value)| module.b.name(id, &value.name));
    ids.resize(listed.values.len(), 0);

    let mut writer = FunctionWriter {
        module,
        listed,
        functions,
        edges: &structure.edges,
        ids,
        phis,
        spill_slots,
        selector,
        loops: Vec::new(),
        unrolling,
    };
    writer.sequence(&structure.nodes)?;
    if module.b.selected_block().is_some() {
        module.b.unreachable()?;
    }
    Ok(module.b.end_function()?)
}

/// The value that an edge passes to each phi of its target, leaving out undefined ones.
fn phi_inputs<'a>(listed: &'a Listed, edge: &'a Edge) -> impl Iterator<Item = (usize, &'a Operand)> {
    let inputs = listed.blocks[edge.to]
        .phis
        .iter()
        .filter_map(|(phi, incoming)| Some((*phi, &incoming.iter().find(|entry| entry.0 == edge.from)?.1)));
    inputs.filter(|input| !matches!(input.1, Operand::Undefined(_)))
}

fn final_operand(listed: &Listed, block: usize) -> Option<&Operand> {
    match &listed.blocks[block].end {
        End::Branch(operand, _) | End::Return(Some(operand)) => Some(operand),
        _ => None,
    }
}

/// Finds the values that are used after the sequence that defines them has ended.
struct Escapes<'a> {
    listed: &'a Listed,
    edges: &'a [Edge],
    in_scope: Vec<bool>,
    escapes: Vec<bool>,
}

impl Escapes<'_> {
    fn find(listed: &Listed, edges: &[Edge], nodes: &[Node]) -> Vec<bool> {
        let in_scope = (0..listed.values.len()).map(|value| value < listed.params).collect();
        let mut search = Escapes { listed, edges, in_scope, escapes: vec![false; listed.values.len()] };
        search.sequence(nodes);
        search.escapes
    }

    fn note<'o>(&mut self, operands: impl IntoIterator<Item = &'o Operand>) {
        for operand in operands {
            if let Operand::Value(value) = *operand {
                self.escapes[value] |= !self.in_scope[value];
            }
        }
    }

    fn sequence(&mut self, nodes: &[Node]) {
        let (listed, mut defined) = (self.listed, Vec::new());
        for node in nodes {
            if let Node::Return(block) | Node::If(Test::Branch(block), _) = *node {
                self.note(final_operand(listed, block));
            }
            match node {
                Node::Code(block) => {
                    let (block, start) = (&listed.blocks[*block], defined.len());
                    defined.extend(block.phis.iter().map(|phi| phi.0));
                    defined.extend(block.instructions.iter().filter_map(|inst| inst.result));
                    defined[start..].iter().for_each(|&value| self.in_scope[value] = true);
                    self.note(block.instructions.iter().flat_map(|inst| &inst.operands));
                }
                Node::Edge(edge) => self.note(phi_inputs(listed, &self.edges[*edge]).map(|input| input.1)),
                Node::If(_, arms) => arms.iter().for_each(|arm| self.sequence(arm)),
                Node::Loop(body) => self.sequence(body),
                _ => {}
            }
        }
        defined.into_iter().for_each(|value| self.in_scope[value] = false);
    }
}

struct FunctionWriter<'m, 'a> {
    module: &'m mut Writer<'a>,
    listed: &'m Listed,
    functions: &'m [Word],
    edges: &'m [Edge],
    ids: Vec<Word>,
    /// The variable through which each phi gets its value.
    phis: Vec<Word>,
    /// The variable that holds each value which escapes its selection or loop.
    spill_slots: Vec<Option<Word>>,
    selector: Word,
    /// The merge block and the continue target of each open loop.
    loops: Vec<(Word, Word)>,
    unrolling: LoopControl,
}

impl FunctionWriter<'_, '_> {
    fn operand(&mut self, operand: &Operand) -> Result<(Word, Ty), Error> {
        Ok(match *operand {
            Operand::Const(ty, ref lanes) => {
                let constant = self.module.constant(ty, lanes);
                let is_zero = ty.float && matches!(lanes[..], [bits] if bits == 0 || bits == 1 << (ty.bits - 1));
                (if is_zero { self.module.opaque_float(constant, ty)? } else { constant }, ty)
            }
            Operand::Undefined(ty) => (self.module.constant(ty, &vec![0; ty.lanes as usize]), ty),
            Operand::Value(value) => {
                let ty = self.listed.values[value].ty;
                let reload = |slot| self.module.op(spirv::Op::Load, ty, &[slot]);
                (self.spill_slots[value].map_or(Ok(self.ids[value]), reload)?, ty)
            }
        })
    }

    fn final_value(&mut self, block: usize) -> Result<Option<Word>, Error> {
        final_operand(self.listed, block).map(|operand| Ok(self.operand(operand)?.0)).transpose()
    }

    fn define(&mut self, value: usize, id: Word) -> Result<(), Error> {
        self.ids[value] = id;
        if !self.listed.values[value].name.is_empty() {
            self.module.b.name(id, &self.listed.values[value].name);
        }
        self.spill_slots[value].into_iter().try_for_each(|slot| self.module.effect(spirv::Op::Store, &[slot, id]))
    }

    /// Jumps to `target`, unless the current block already has a terminator, and begins `next`.
    fn jump(&mut self, target: Word, next: Word) -> Result<(), Error> {
        if self.module.b.selected_block().is_some() {
            self.module.b.branch(target)?;
        }
        Ok(self.module.b.begin_block(Some(next)).map(drop)?)
    }

    fn sequence(&mut self, nodes: &[Node]) -> Result<(), Error> {
        for node in nodes {
            let (merge, continue_target) = self.loops.last().copied().unwrap_or_default();
            match node {
                Node::Code(block) => self.code(*block)?,
                Node::Edge(edge) => self.edge(&self.edges[*edge])?,
                Node::If(test, arms) => self.selection(*test, arms)?,
                Node::Loop(body) => self.repeat(body)?,
                Node::Break => self.module.b.branch(merge)?,
                Node::Continue => self.module.b.branch(continue_target)?,
                Node::Return(block) => match self.final_value(*block)? {
                    Some(value) => self.module.b.ret_value(value)?,
                    None => self.module.b.ret()?,
                },
            }
        }
        Ok(())
    }

    fn code(&mut self, block: usize) -> Result<(), Error> {
        let block = &self.listed.blocks[block];
        for &(phi, _) in &block.phis {
            let id = self.module.op(spirv::Op::Load, self.listed.values[phi].ty, &[self.phis[phi]])?;
            self.define(phi, id)?;
        }
        for inst in &block.instructions {
            self.module.note_line(inst.line)?;
            let operands = inst.operands.iter().map(|operand| self.operand(operand)).collect::<Result<Vec<_>, _>>()?;
            let ty = inst.result.map_or(Ty::BOOL, |value| self.listed.values[value].ty);
            let id = self.module.instruction(inst, &operands, ty, self.functions)?;
            inst.result.into_iter().try_for_each(|value| self.define(value, id))?;
        }
        self.module.note_line(None)?;
        Ok(())
    }

    fn edge(&mut self, edge: &Edge) -> Result<(), Error> {
        for (phi, operand) in phi_inputs(self.listed, edge) {
            let value = self.operand(operand)?.0;
            self.module.effect(spirv::Op::Store, &[self.phis[phi], value])?;
        }
        if edge.sets_selector {
            let target = self.module.word(edge.to as u32);
            self.module.effect(spirv::Op::Store, &[self.selector, target])?;
        }
        Ok(())
    }

    fn selection(&mut self, test: Test, arms: &[Vec<Node>; 2]) -> Result<(), Error> {
        let condition = match test {
            Test::Branch(block) => self.final_value(block)?.unwrap_or(0),
            Test::Selected(block) => {
                let (selected, target) =
                    (self.module.op(spirv::Op::Load, Ty::WORD, &[self.selector])?, self.module.word(block as u32));
                self.module.op(spirv::Op::IEqual, Ty::BOOL, &[selected, target])?
            }
        };
        let [first, second, merge] = [(); 3].map(|()| self.module.b.id());
        let second = if arms[1].is_empty() { merge } else { second };
        self.module.b.selection_merge(merge, SelectionControl::NONE)?;
        self.module.b.branch_conditional(condition, first, second, [])?;
        for (label, arm) in [first, second].into_iter().zip(arms).filter(|&(label, _)| label != merge) {
            self.jump(merge, label)?;
            self.sequence(arm)?;
        }
        self.jump(merge, merge)
    }

    fn repeat(&mut self, body: &[Node]) -> Result<(), Error> {
        let [header, start, continue_target, merge] = [(); 4].map(|()| self.module.b.id());
        self.jump(header, header)?;
        self.module.b.loop_merge(merge, continue_target, self.unrolling, [])?;
        self.jump(start, start)?;
        // On old lavapipe, a lane that has left a loop sees values from later iterations unless they leave through a
        // phi. A second exit, which is never taken, makes the driver create those phis.
        if self.module.typed.target.is_old_lavapipe() {
            let (never, [leave, stay]) = (self.module.opaque_false()?, [(); 2].map(|()| self.module.b.id()));
            self.module.b.selection_merge(stay, SelectionControl::NONE)?;
            self.module.b.branch_conditional(never, leave, stay, [])?;
            self.jump(leave, leave)?;
            self.jump(merge, stay)?;
        }
        self.loops.push((merge, continue_target));
        self.sequence(body)?;
        self.loops.pop();
        self.jump(continue_target, continue_target)?;
        self.jump(header, merge)
    }
}
