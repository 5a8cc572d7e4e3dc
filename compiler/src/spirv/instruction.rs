//! Translates LLVM instructions to SPIR-V, working around known driver bugs.

use super::module::Writer;
use crate::abi::target::Feature;
use crate::error::Error;
use crate::ir::{Allocation, Space};
use crate::llvm::listing::{Instruction, Kind, Operand, Ty};
use inkwell::llvm_sys::LLVMIntPredicate::{self, *};
use inkwell::llvm_sys::LLVMOpcode::{self, *};
use inkwell::llvm_sys::LLVMRealPredicate::{self, *};
use rspirv::dr::Operand as Arg;
use rspirv::spirv::{BuiltIn, Decoration, MemoryAccess, Op, Word};

impl Writer<'_> {
    /// Writes one instruction. `ty` is the type of its result, if it has one.
    pub fn instruction(
        &mut self,
        inst: &Instruction,
        operands: &[(Word, Ty)],
        ty: Ty,
        functions: &[Word],
    ) -> Result<Word, Error> {
        let ids: Vec<_> = operands.iter().map(|operand| operand.0).collect();
        match inst.kind {
            Kind::Load(alignment) => self.load(None, ty, ids[0], alignment),
            Kind::ConstantLoad(alignment) if !self.unit.declares_constant => self.load(None, ty, ids[0], alignment),
            Kind::ConstantLoad(alignment) => {
                let (pointer, ty) = (self.locate_constant(ty, ids[0])?, self.ty(ty));
                self.emit(
                    Op::Load,
                    Some(ty),
                    vec![Arg::IdRef(pointer), Arg::MemoryAccess(MemoryAccess::ALIGNED), Arg::LiteralBit32(alignment)],
                )
            }
            Kind::Store(alignment) => self.store(None, operands[0], ids[1], alignment),
            Kind::Call(callee) => self.op(Op::FunctionCall, ty, &[&[functions[callee]], &ids[..]].concat()),
            // Old lavapipe reads a private array's index late, when a phi's register may already hold its next value.
            // An opaque copy of the index gets a register of its own.
            Kind::Operation(ref op)
                if self.typed.target.is_old_lavapipe()
                    && op.access().is_some_and(|access| matches!(access.space, Space::Private(_)))
                    && matches!(inst.operands[0], Operand::Value(_)) =>
            {
                let index = (self.opaque(ids[0], operands[0].1)?, operands[0].1);
                self.operation(op, &[&[index], &operands[1..]].concat(), ty)
            }
            Kind::Operation(ref op) => self.operation(op, operands, ty),
            Kind::IntCompare(predicate) if operands[0].1 == Ty::BOOL => {
                let widening = if matches!(predicate, LLVMIntSGT | LLVMIntSGE | LLVMIntSLT | LLVMIntSLE) {
                    LLVMSExt
                } else {
                    LLVMZExt
                };
                let words = [self.cast(widening, operands[0], Ty::WORD)?, self.cast(widening, operands[1], Ty::WORD)?];
                self.op(integer_comparison(predicate), ty, &words)
            }
            Kind::IntCompare(predicate) => self.op(integer_comparison(predicate), ty, &ids),
            Kind::FloatCompare(predicate) => self.op(float_comparison(predicate)?, ty, &ids),
            Kind::Plain(opcode @ (LLVMExtractElement | LLVMInsertElement)) => {
                let Some(Operand::Const(_, lane)) = inst.operands.last() else {
                    return Err(Error::bug("a lane is not constant"));
                };
                let (op, values) = if opcode == LLVMExtractElement {
                    (Op::CompositeExtract, vec![ids[0]])
                } else {
                    (Op::CompositeInsert, vec![ids[1], ids[0]])
                };
                let ty = self.ty(ty);
                self.emit(
                    op,
                    Some(ty),
                    values.into_iter().map(Arg::IdRef).chain([Arg::LiteralBit32(lane[0] as u32)]).collect(),
                )
            }
            Kind::Plain(opcode @ (LLVMFSub | LLVMFDiv)) if inst.operands[0] == inst.operands[1] => {
                let twin = self.opaque_float(ids[1], ty)?;
                self.op(if opcode == LLVMFSub { Op::FSub } else { Op::FDiv }, ty, &[ids[0], twin])
                    .map(|id| self.no_contraction(id))
            }
            // NVIDIA's driver (580) can lose the borrow of a 64-bit difference when it finds an operand to be zero. That
            // has been seen only in code that we did not optimise first.
            Kind::Plain(LLVMSub) if ty == Ty::integer(64) && self.typed.options.debug => {
                let operands = [self.opaque(ids[0], ty)?, self.opaque(ids[1], ty)?];
                self.op(Op::ISub, ty, &operands)
            }
            // The same driver can take `x * x * x & 3` for `x & 3`, so it must not recognise a square.
            Kind::Plain(LLVMMul) if ty == Ty::integer(64) && inst.operands[0] == inst.operands[1] => {
                let twin = self.opaque(ids[1], ty)?;
                self.op(Op::IMul, ty, &[ids[0], twin])
            }
            // The LLVM inside old lavapipe miscompiles a bit select by a constant mask, so hide the pattern from it.
            Kind::Plain(opcode @ (LLVMAnd | LLVMOr | LLVMXor))
                if ty.bits >= 32
                    && self.typed.target.is_old_lavapipe()
                    && let Some(op) = arithmetic(opcode, ty) =>
            {
                let side = usize::from(!matches!(inst.operands[0], Operand::Const(..)));
                let operand = self.opaque(ids[side], ty)?;
                self.op(op, ty, &[ids[1 - side], operand])
            }
            Kind::Plain(opcode) => match arithmetic(opcode, ty) {
                Some(op) => self
                    .op(op, ty, &ids)
                    .map(|id| if ty.float && op != Op::Select { self.no_contraction(id) } else { id }),
                None => self.cast(opcode, operands[0], ty),
            },
        }
    }

    /// Makes a float opaque if the driver would otherwise apply inexact identities to it, such as `x - x = 0`.
    pub fn opaque_float(&mut self, value: Word, ty: Ty) -> Result<Word, Error> {
        if self.typed.target.has(Feature::ExactIdentities) { Ok(value) } else { self.opaque(value, ty) }
    }

    /// A copy of a value that the driver cannot see through.
    pub fn opaque(&mut self, value: Word, ty: Ty) -> Result<Word, Error> {
        let (never, other) = (self.opaque_false()?, self.constant(ty, &[1]));
        self.op(Op::Select, ty, &[never, other, value])
    }

    /// A condition that is always false, but that the driver cannot fold.
    pub fn opaque_false(&mut self) -> Result<Word, Error> {
        let (triple, word) = (Ty { lanes: 3, ..Ty::WORD }, self.ty(Ty::WORD));
        let variable = self.built_in(BuiltIn::NumWorkgroups, triple);
        let counts = self.op(Op::Load, triple, &[variable])?;
        let count = self.b.composite_extract(word, None, counts, [2])?;
        // Each test uses a different constant, derived from a fresh id. Otherwise the driver could infer the result of
        // one test from another.
        let operands = [count, self.word(u32::MAX - count)];
        self.op(Op::IEqual, Ty::BOOL, &operands)
    }

    pub fn no_contraction(&mut self, id: Word) -> Word {
        self.b.decorate(id, Decoration::NoContraction, []);
        id
    }

    pub fn cast(&mut self, opcode: LLVMOpcode, (value, from): (Word, Ty), to: Ty) -> Result<Word, Error> {
        let op = match opcode {
            LLVMZExt | LLVMSExt if from == Ty::BOOL => {
                let set = if opcode == LLVMZExt { 1 } else { u64::MAX >> (64 - to.bits) };
                let [set, clear] = [set, 0].map(|bits| self.constant(to, &[bits]));
                return self.op(Op::Select, to, &[value, set, clear]);
            }
            LLVMTrunc if to == Ty::BOOL => {
                let one = self.constant(from, &[1]);
                let bit = self.op(Op::BitwiseAnd, from, &[value, one])?;
                return self.op(Op::IEqual, to, &[bit, one]);
            }
            // Old lavapipe miscompiles a comparison of a sign-extended value with a constant, so extend by hand.
            LLVMSExt if (from, to.bits) == (Ty::WORD, 64) && self.typed.target.is_old_lavapipe() => {
                let shift = self.word(31);
                let sign = self.op(Op::ShiftRightArithmetic, from, &[value, shift])?;
                let halves = self.op(Op::CompositeConstruct, Ty { lanes: 2, ..from }, &[value, sign])?;
                return self.op(Op::Bitcast, to, &[halves]);
            }
            LLVMFreeze | LLVMPtrToInt | LLVMIntToPtr => Op::CopyObject,
            LLVMBitCast => Op::Bitcast,
            LLVMTrunc | LLVMZExt => Op::UConvert,
            LLVMSExt => Op::SConvert,
            LLVMFPTrunc | LLVMFPExt => Op::FConvert,
            LLVMFPToSI => Op::ConvertFToS,
            LLVMFPToUI => Op::ConvertFToU,
            LLVMSIToFP => Op::ConvertSToF,
            LLVMUIToFP => Op::ConvertUToF,
            other => return Err(Error::bug(format!("the writer lacks {other:?}"))),
        };
        let result = self.op(op, to, &[value])?;
        // The driver may know that an integer is zero where we do not, as with the local id in a group of one.
        if to.float && !from.float && to.lanes == 1 { self.opaque_float(result, to) } else { Ok(result) }
    }

    pub fn memory_operands(&self, alloc: Option<Allocation>, alignment: u32) -> Vec<Arg> {
        let mut flags = if alloc.is_none() { MemoryAccess::ALIGNED } else { MemoryAccess::NONE };
        if self.synchronises && self.has_memory_model() && alloc.is_none_or(|alloc| self.unit.allocs[alloc].shared) {
            flags |= MemoryAccess::NON_PRIVATE_POINTER;
        } else if self.synchronises && alloc.is_none() {
            flags |= MemoryAccess::VOLATILE;
        }
        [Arg::MemoryAccess(flags)].into_iter().chain(alloc.is_none().then_some(Arg::LiteralBit32(alignment))).collect()
    }

    pub fn load(&mut self, alloc: Option<Allocation>, ty: Ty, place: Word, alignment: u32) -> Result<Word, Error> {
        let (pointer, ty) = (self.locate(alloc, ty, place)?, self.ty(ty));
        self.emit(Op::Load, Some(ty), [vec![Arg::IdRef(pointer)], self.memory_operands(alloc, alignment)].concat())
    }

    pub fn store(
        &mut self,
        alloc: Option<Allocation>,
        (value, ty): (Word, Ty),
        place: Word,
        alignment: u32,
    ) -> Result<Word, Error> {
        let pointer = self.locate(alloc, ty, place)?;
        self.emit(
            Op::Store,
            None,
            [vec![Arg::IdRef(pointer), Arg::IdRef(value)], self.memory_operands(alloc, alignment)].concat(),
        )
    }
}

fn arithmetic(opcode: LLVMOpcode, ty: Ty) -> Option<Op> {
    Some(match opcode {
        LLVMAnd | LLVMMul if ty == Ty::BOOL => Op::LogicalAnd,
        LLVMOr if ty == Ty::BOOL => Op::LogicalOr,
        LLVMXor | LLVMAdd | LLVMSub if ty == Ty::BOOL => Op::LogicalNotEqual,
        // Every GEP that we emit has a single index, in bytes.
        LLVMAdd | LLVMGetElementPtr => Op::IAdd,
        LLVMSub => Op::ISub,
        LLVMMul => Op::IMul,
        LLVMUDiv => Op::UDiv,
        LLVMURem => Op::UMod,
        LLVMAnd => Op::BitwiseAnd,
        LLVMOr => Op::BitwiseOr,
        LLVMXor => Op::BitwiseXor,
        LLVMShl => Op::ShiftLeftLogical,
        LLVMLShr => Op::ShiftRightLogical,
        LLVMAShr => Op::ShiftRightArithmetic,
        LLVMFAdd => Op::FAdd,
        LLVMFSub => Op::FSub,
        LLVMFMul => Op::FMul,
        LLVMFDiv => Op::FDiv,
        LLVMFNeg => Op::FNegate,
        LLVMSelect => Op::Select,
        _ => return None,
    })
}

fn integer_comparison(predicate: LLVMIntPredicate) -> Op {
    match predicate {
        LLVMIntEQ => Op::IEqual,
        LLVMIntNE => Op::INotEqual,
        LLVMIntUGT => Op::UGreaterThan,
        LLVMIntUGE => Op::UGreaterThanEqual,
        LLVMIntULT => Op::ULessThan,
        LLVMIntULE => Op::ULessThanEqual,
        LLVMIntSGT => Op::SGreaterThan,
        LLVMIntSGE => Op::SGreaterThanEqual,
        LLVMIntSLT => Op::SLessThan,
        LLVMIntSLE => Op::SLessThanEqual,
    }
}

fn float_comparison(predicate: LLVMRealPredicate) -> Result<Op, Error> {
    Ok(match predicate {
        LLVMRealOEQ => Op::FOrdEqual,
        LLVMRealOGT => Op::FOrdGreaterThan,
        LLVMRealOGE => Op::FOrdGreaterThanEqual,
        LLVMRealOLT => Op::FOrdLessThan,
        LLVMRealOLE => Op::FOrdLessThanEqual,
        LLVMRealONE => Op::FOrdNotEqual,
        LLVMRealUEQ => Op::FUnordEqual,
        LLVMRealUGT => Op::FUnordGreaterThan,
        LLVMRealUGE => Op::FUnordGreaterThanEqual,
        LLVMRealULT => Op::FUnordLessThan,
        LLVMRealULE => Op::FUnordLessThanEqual,
        LLVMRealUNE => Op::FUnordNotEqual,
        other => return Err(Error::bug(format!("the writer lacks {other:?}"))),
    })
}
