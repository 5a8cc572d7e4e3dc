//! Writes the operations that appear as calls in LLVM IR: math, ids, shared and private arrays, atomics and barriers.

use inkwell::llvm_sys::LLVMOpcode::LLVMZExt;
use rspirv::dr::Operand as Arg;
use rspirv::spirv::{self, BuiltIn, GlslStd450Op as Glsl, GroupOperation, MemorySemantics, Word};

use super::module::Writer;
use crate::error::Error;
use crate::ir::{Access, Atomic, Combine, Id, Math, Op, Ordering, Scan, Scope, Sign, Space, Subgroup};
use crate::llvm::listing::Ty;

impl Writer<'_> {
    pub fn operation(&mut self, op: &Op, operands: &[(Word, Ty)], ty: Ty) -> Result<Word, Error> {
        let ids: Vec<_> = operands.iter().map(|operand| operand.0).collect();
        match *op {
            Op::Math(Math::BitCount) => self.op(spirv::Op::BitCount, ty, &ids),
            Op::Math(Math::BitReverse) => self.op(spirv::Op::BitReverse, ty, &ids),
            Op::Math(Math::MulAdd) => {
                let product = self.op(spirv::Op::FMul, ty, &ids[..2])?;
                self.op(spirv::Op::FAdd, ty, &[product, ids[2]])
            }
            Op::Math(Math::UnpackHalf) => {
                let (bits, float) = (self.op(spirv::Op::Bitcast, Ty::WORD, &ids)?, self.ty(ty));
                let pair = self.extended(Glsl::UnpackHalf2x16, Ty { lanes: 2, ..ty }, &[bits])?;
                Ok(self.b.composite_extract(float, None, pair, [0])?)
            }
            Op::Math(Math::PackHalf) => {
                let zero = self.constant(ty, &[0]);
                let pair = self.op(spirv::Op::CompositeConstruct, Ty { lanes: 2, ..ty }, &[ids[0], zero])?;
                let bits = self.extended(Glsl::PackHalf2x16, Ty::WORD, &[pair])?;
                // NVIDIA's driver takes packing and unpacking again for nothing, and so drops the rounding.
                let bits = self.opaque(bits, Ty::WORD)?;
                self.op(spirv::Op::Bitcast, ty, &[bits])
            }
            Op::Math(math) => self
                .extended(math_instruction(math)?, ty, &ids)
                .map(|id| if math == Math::Fma { self.no_contraction(id) } else { id }),
            Op::Min(sign) => self.extended(by_sign(sign, Glsl::SMin, Glsl::UMin), ty, &ids),
            Op::Max(sign) => self.extended(by_sign(sign, Glsl::SMax, Glsl::UMax), ty, &ids),
            Op::Id(id) => self.id(id),
            Op::Matrix(Access { space: Space::Shared(alloc), .. }, ref product) => self.matrix(alloc, product, &ids),
            Op::Store(access) if ids.len() > 2 => {
                let quad = Ty { lanes: 4, ..Ty::from(access.storage) };
                let value = self.op(spirv::Op::CompositeConstruct, quad, &ids[1..])?;
                self.store(access.space.alloc(), (value, quad), ids[0], 0)
            }
            Op::Load(access) => {
                let cell = Ty { lanes: ty.lanes, ..Ty::from(access.storage) };
                let value = self.load(access.space.alloc(), cell, ids[0], 0)?;
                if cell == ty { Ok(value) } else { self.cast(LLVMZExt, (value, cell), ty) }
            }
            Op::Store(access) => {
                let cell = Ty::from(access.storage);
                let value = if cell == operands[1].1 { ids[1] } else { self.op(spirv::Op::UConvert, cell, &ids[1..])? };
                self.store(access.space.alloc(), (value, cell), ids[0], 0)
            }
            Op::Atomic(atomic, access, ordering) => self.atomic(atomic, access, ordering, &ids),
            Op::Fence(ordering) => {
                let operands = [self.scope(ordering.scope), self.semantics(ordering, true)];
                self.effect(spirv::Op::MemoryBarrier, &operands).map(|()| 0)
            }
            // Old lavapipe does not wait at a barrier whose memory scope is wider than the group, so use a group
            // barrier between two fences.
            Op::Barrier(Scope::Device) if self.typed.target.is_old_lavapipe() => {
                let fence = Op::Fence(Ordering { acquire: true, release: true, scope: Scope::Device });
                [&fence, &Op::Barrier(Scope::Group), &fence]
                    .into_iter()
                    .try_fold(0, |_, op| self.operation(op, &[], ty))
            }
            Op::Barrier(scope) => {
                let semantics = self.semantics(
                    Ordering { acquire: true, release: true, scope },
                    self.barriers_order_global || scope == Scope::Device,
                );
                let operands = [self.scope(Scope::Group), self.scope(scope), semantics];
                self.effect(spirv::Op::ControlBarrier, &operands).map(|()| 0)
            }
            Op::Subgroup(subgroup) => self.subgroup(subgroup, ty, &ids),
            ref other => Err(Error::bug(format!("{other:?} was not lowered"))),
        }
    }

    fn extended(&mut self, instruction: Glsl, ty: Ty, operands: &[Word]) -> Result<Word, Error> {
        let ty = self.ty(ty);
        Ok(self.b.ext_inst(ty, None, self.glsl, instruction as u32, operands.iter().copied().map(Arg::IdRef))?)
    }

    fn id(&mut self, id: Id) -> Result<Word, Error> {
        let (built_in, axis) = match id {
            Id::Local(axis) => (BuiltIn::LocalInvocationId, Some(axis)),
            Id::DispatchGroup(axis) => (BuiltIn::WorkgroupId, Some(axis)),
            Id::LocalLinear => (BuiltIn::LocalInvocationIndex, None),
            Id::SubgroupLane => (BuiltIn::SubgroupLocalInvocationId, None),
            Id::Subgroup => (BuiltIn::SubgroupId, None),
            Id::SubgroupCount => (BuiltIn::NumSubgroups, None),
            Id::Global(_) | Id::Group(_) | Id::Repeat => return Err(Error::bug(format!("{id:?} was not lowered"))),
        };
        if axis.is_none() && id != Id::LocalLinear {
            self.require(spirv::Capability::GroupNonUniform);
        }
        let ty = Ty { lanes: if axis.is_some() { 3 } else { 1 }, ..Ty::WORD };
        let variable = self.built_in(built_in, ty);
        let (value, word) = (self.op(spirv::Op::Load, ty, &[variable])?, self.ty(Ty::WORD));
        Ok(axis.map_or(Ok(value), |axis| self.b.composite_extract(word, None, value, [axis.into()]))?)
    }

    fn semantics(&mut self, ordering: Ordering, orders_global: bool) -> Word {
        let mut semantics = match (ordering.acquire, ordering.release) {
            (false, false) => return self.word(0),
            (true, false) => MemorySemantics::ACQUIRE,
            (false, true) => MemorySemantics::RELEASE,
            (true, true) => MemorySemantics::ACQUIRE_RELEASE,
        } | MemorySemantics::WORKGROUP_MEMORY;
        semantics.set(MemorySemantics::UNIFORM_MEMORY, orders_global);
        semantics.set(MemorySemantics::MAKE_VISIBLE, ordering.acquire && self.has_memory_model());
        semantics.set(MemorySemantics::MAKE_AVAILABLE, ordering.release && self.has_memory_model());
        self.word(semantics.bits())
    }

    fn atomic(&mut self, atomic: Atomic, access: Access, ordering: Ordering, ids: &[Word]) -> Result<Word, Error> {
        use spirv::{Capability, Op::*};
        let ty = Ty::from(access.storage);
        match (ty.float, ty.bits) {
            (true, 32) => self.require(Capability::AtomicFloat32AddEXT),
            (true, _) => self.require(Capability::AtomicFloat64AddEXT),
            (false, 64) => self.require(Capability::Int64Atomics),
            _ => {}
        }
        let mut operands = vec![
            self.locate(access.space.alloc(), ty, ids[0])?,
            self.scope(ordering.scope),
            self.semantics(ordering, true),
        ];
        // The host changes the stop flag while the kernel runs.
        if access.space == Space::Status && atomic == Atomic::Load && self.has_memory_model() {
            operands[2] = self.word(MemorySemantics::VOLATILE.bits());
        }
        if atomic == Atomic::CompareExchange {
            operands.push(self.semantics(Ordering { release: false, ..ordering }, true));
        }
        operands.extend(ids[1..].iter().rev());
        let op = match atomic {
            Atomic::Store => return self.effect(AtomicStore, &operands).map(|()| 0),
            Atomic::Load => AtomicLoad,
            Atomic::Exchange => AtomicExchange,
            Atomic::CompareExchange => AtomicCompareExchange,
            Atomic::Add if ty.float => AtomicFAddEXT,
            Atomic::Add => AtomicIAdd,
            Atomic::Min(sign) => by_sign(sign, AtomicSMin, AtomicUMin),
            Atomic::Max(sign) => by_sign(sign, AtomicSMax, AtomicUMax),
            Atomic::And => AtomicAnd,
            Atomic::Or => AtomicOr,
            Atomic::Xor => AtomicXor,
        };
        self.op(op, ty, &operands)
    }

    fn subgroup_barrier(&mut self) -> Result<Word, Error> {
        self.require(spirv::Capability::GroupNonUniform);
        let ordering = Ordering { acquire: true, release: true, scope: Scope::Subgroup };
        let (scope, semantics) = (self.scope(Scope::Subgroup), self.semantics(ordering, true));
        // Lavapipe's lanes always run in step, and it may take any control barrier for one of the whole group.
        if self.typed.target.name.contains("llvmpipe") {
            return self.effect(spirv::Op::MemoryBarrier, &[scope, semantics]).map(|()| 0);
        }
        self.effect(spirv::Op::ControlBarrier, &[scope, scope, semantics]).map(|()| 0)
    }

    fn subgroup(&mut self, subgroup: Subgroup, ty: Ty, ids: &[Word]) -> Result<Word, Error> {
        use spirv::{Capability, Op::*};
        let mut operands = vec![Arg::IdScope(self.scope(Scope::Subgroup))];
        let (capability, op) = match subgroup {
            Subgroup::Barrier => return self.subgroup_barrier(),
            Subgroup::Elect => (Capability::GroupNonUniform, GroupNonUniformElect),
            Subgroup::Any => (Capability::GroupNonUniformVote, GroupNonUniformAny),
            Subgroup::All => (Capability::GroupNonUniformVote, GroupNonUniformAll),
            Subgroup::Ballot => (Capability::GroupNonUniformBallot, GroupNonUniformBallot),
            Subgroup::BroadcastFirst => (Capability::GroupNonUniformBallot, GroupNonUniformBroadcastFirst),
            Subgroup::Shuffle => (Capability::GroupNonUniformShuffle, GroupNonUniformShuffle),
            Subgroup::Combine(combine, scan) => {
                operands.push(Arg::GroupOperation(match scan {
                    Scan::Reduce => GroupOperation::Reduce,
                    Scan::Inclusive => GroupOperation::InclusiveScan,
                    Scan::Exclusive => GroupOperation::ExclusiveScan,
                }));
                let (integer, float) = match combine {
                    Combine::Sum => (GroupNonUniformIAdd, GroupNonUniformFAdd),
                    Combine::Product => (GroupNonUniformIMul, GroupNonUniformFMul),
                    Combine::Min(sign) => {
                        (by_sign(sign, GroupNonUniformSMin, GroupNonUniformUMin), GroupNonUniformFMin)
                    }
                    Combine::Max(sign) => {
                        (by_sign(sign, GroupNonUniformSMax, GroupNonUniformUMax), GroupNonUniformFMax)
                    }
                };
                (Capability::GroupNonUniformArithmetic, if ty.float { float } else { integer })
            }
        };
        self.require(capability);
        operands.extend(ids.iter().copied().map(Arg::IdRef));
        let ty = self.ty(ty);
        self.emit(op, Some(ty), operands)
    }
}

fn by_sign<T>(sign: Sign, signed: T, unsigned: T) -> T {
    if sign == Sign::Signed { signed } else { unsigned }
}

fn math_instruction(math: Math) -> Result<Glsl, Error> {
    Ok(match math {
        Math::Abs => Glsl::FAbs,
        Math::Sqrt => Glsl::Sqrt,
        Math::InverseSqrt => Glsl::InverseSqrt,
        Math::Fma => Glsl::Fma,
        Math::Floor => Glsl::Floor,
        Math::Ceil => Glsl::Ceil,
        Math::Trunc => Glsl::Trunc,
        Math::RoundEven => Glsl::RoundEven,
        Math::Sin => Glsl::Sin,
        Math::Cos => Glsl::Cos,
        Math::Tan => Glsl::Tan,
        Math::Asin => Glsl::Asin,
        Math::Acos => Glsl::Acos,
        Math::Atan => Glsl::Atan,
        Math::Atan2 => Glsl::Atan2,
        Math::Exp => Glsl::Exp,
        Math::Exp2 => Glsl::Exp2,
        Math::Log => Glsl::Log,
        Math::Log2 => Glsl::Log2,
        Math::Pow => Glsl::Pow,
        Math::HighestBit => Glsl::FindUMsb,
        Math::Negate
        | Math::Divide
        | Math::MulAdd
        | Math::BitCount
        | Math::BitReverse
        | Math::UnpackHalf
        | Math::PackHalf => {
            return Err(Error::bug(format!("{math:?} is no extended instruction")));
        }
    })
}
