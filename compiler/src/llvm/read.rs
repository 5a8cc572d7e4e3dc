//! Converts an LLVM module into a [`Listing`]. It uses LLVM's C API, because inkwell has few accessors for
//! instructions.

use inkwell::llvm_sys::core::*;
use inkwell::llvm_sys::prelude::{LLVMBasicBlockRef, LLVMTypeRef, LLVMValueRef};
use inkwell::llvm_sys::{LLVMOpcode, LLVMTypeKind};
use inkwell::module::Module;
use inkwell::values::AsValueRef;
use rustc_hash::{FxHashMap, FxHashSet};

use super::build::{INVARIANT, LINE, Operations};
use super::calls;
use super::listing::*;
use crate::source::Line;

/// Calls one of LLVM's accessors.
macro_rules! get {
    ($call:expr) => {
        // SAFETY: every handle comes from the verified module that `listing` borrows, which nothing modifies. Each
        // accessor is called only after the kind of its value has been checked.
        unsafe { $call }
    };
}

pub fn listing(module: &Module, operations: &Operations) -> Result<Listing, String> {
    let functions: Vec<_> = module
        .get_functions()
        .filter(|function| function.count_basic_blocks() > 0)
        .map(|function| function.as_value_ref())
        .collect();
    let [line_kind, invariant_kind] = [LINE, INVARIANT].map(|name| module.get_context().get_kind_id(name));
    let read = |&function: &LLVMValueRef| {
        Reader {
            functions: &functions,
            operations,
            line_kind,
            invariant_kind,
            values: FxHashMap::default(),
            blocks: FxHashMap::default(),
        }
        .function(function)
    };
    Ok(Listing { functions: functions.iter().map(read).collect::<Result<_, _>>()? })
}

struct Reader<'a> {
    functions: &'a [LLVMValueRef],
    operations: &'a Operations,
    line_kind: u32,
    invariant_kind: u32,
    values: FxHashMap<LLVMValueRef, usize>,
    blocks: FxHashMap<LLVMBasicBlockRef, usize>,
}

fn text(pointer: *const std::ffi::c_char, length: usize) -> String {
    if length == 0 {
        return String::new();
    }
    String::from_utf8_lossy(get!(std::slice::from_raw_parts(pointer.cast(), length))).into_owned()
}

fn name(value: LLVMValueRef) -> String {
    let mut length = 0;
    text(get!(LLVMGetValueName2(value, &mut length)), length)
}

fn ty(llvm: LLVMTypeRef) -> Option<Ty> {
    Some(match get!(LLVMGetTypeKind(llvm)) {
        LLVMTypeKind::LLVMIntegerTypeKind => Ty::integer(get!(LLVMGetIntTypeWidth(llvm))),
        LLVMTypeKind::LLVMPointerTypeKind => Ty::integer(64),
        LLVMTypeKind::LLVMFloatTypeKind => Ty { float: true, bits: 32, lanes: 1 },
        LLVMTypeKind::LLVMDoubleTypeKind => Ty { float: true, bits: 64, lanes: 1 },
        LLVMTypeKind::LLVMVectorTypeKind => {
            Ty { lanes: get!(LLVMGetVectorSize(llvm)), ..ty(get!(LLVMGetElementType(llvm)))? }
        }
        _ => return None,
    })
}

fn instructions(block: LLVMBasicBlockRef) -> impl Iterator<Item = LLVMValueRef> {
    let present = |value: LLVMValueRef| (!value.is_null()).then_some(value);
    std::iter::successors(present(get!(LLVMGetFirstInstruction(block))), move |&value| {
        present(get!(LLVMGetNextInstruction(value)))
    })
}

fn successors(block: LLVMBasicBlockRef) -> Vec<LLVMBasicBlockRef> {
    let end = get!(LLVMGetBasicBlockTerminator(block));
    (0..get!(LLVMGetNumSuccessors(end))).map(|index| get!(LLVMGetSuccessor(end, index))).collect()
}

fn post_order(block: LLVMBasicBlockRef, seen: &mut FxHashSet<LLVMBasicBlockRef>, order: &mut Vec<LLVMBasicBlockRef>) {
    if seen.insert(block) {
        successors(block).into_iter().rev().for_each(|next| post_order(next, seen, order));
        order.push(block);
    }
}

/// The bits of a scalar constant. An undefined value reads as zero.
fn bits(value: LLVMValueRef, ty: Ty) -> Option<u64> {
    if get!(LLVMIsUndef(value) != 0 || LLVMIsNull(value) != 0) {
        return Some(0);
    }
    let is_float = !get!(LLVMIsAConstantFP(value)).is_null();
    let integer = match is_float {
        true => get!(LLVMConstBitCast(value, LLVMIntTypeInContext(LLVMGetTypeContext(LLVMTypeOf(value)), ty.bits))),
        false => value,
    };
    (!get!(LLVMIsAConstantInt(integer)).is_null()).then(|| get!(LLVMConstIntGetZExtValue(integer)))
}

impl Reader<'_> {
    fn function(mut self, function: LLVMValueRef) -> Result<Listed, String> {
        let mut order = Vec::new();
        post_order(get!(LLVMGetEntryBasicBlock(function)), &mut FxHashSet::default(), &mut order);
        order.reverse();
        self.blocks.extend(order.iter().copied().zip(0..));
        let params = get!(LLVMCountParams(function));
        let mut values = Vec::new();
        for value in (0..params)
            .map(|index| get!(LLVMGetParam(function, index)))
            .chain(order.iter().flat_map(|&block| instructions(block)))
        {
            if let Some(ty) = ty(get!(LLVMTypeOf(value))) {
                self.values.insert(value, values.len());
                values.push(ValueInfo { ty, name: name(value) });
            }
        }
        let result = ty(get!(LLVMGetReturnType(LLVMGlobalGetValueType(function))));
        let blocks = order.iter().map(|&block| self.block(block, result)).collect::<Result<_, _>>()?;
        Ok(Listed { name: name(function), params: params as usize, values, result, blocks })
    }

    fn operand(&self, value: LLVMValueRef) -> Result<Operand, String> {
        if let Some(&index) = self.values.get(&value) {
            return Ok(Operand::Value(index));
        }
        let ty = ty(get!(LLVMTypeOf(value))).ok_or("an operand has a type that the writer lacks")?;
        if get!(LLVMIsUndef(value)) != 0 {
            return Ok(Operand::Undefined(ty));
        }
        let lane = |index| if ty.lanes == 1 { value } else { get!(LLVMGetAggregateElement(value, index)) };
        let lanes = (0..ty.lanes).map(lane).map(|lane| if lane.is_null() { None } else { bits(lane, ty) });
        Ok(Operand::Const(ty, lanes.collect::<Option<_>>().ok_or("a constant has a form that the writer lacks")?))
    }

    fn block(&self, block: LLVMBasicBlockRef, result: Option<Ty>) -> Result<Block, String> {
        let mut listed =
            Block { phis: Vec::new(), instructions: Vec::new(), end: End::Return(result.map(Operand::Undefined)) };
        for value in instructions(block) {
            match get!(LLVMGetInstructionOpcode(value)) {
                LLVMOpcode::LLVMPHI => {
                    let incoming = (0..get!(LLVMCountIncoming(value))).filter_map(|index| {
                        let from = *self.blocks.get(&get!(LLVMGetIncomingBlock(value, index)))?;
                        Some(self.operand(get!(LLVMGetIncomingValue(value, index))).map(|operand| (from, operand)))
                    });
                    listed.phis.push((self.values[&value], incoming.collect::<Result<_, _>>()?));
                }
                LLVMOpcode::LLVMBr => {
                    listed.end = match successors(block)[..] {
                        [a, b] => End::Branch(
                            self.operand(get!(LLVMGetCondition(value)))?,
                            [self.blocks[&a], self.blocks[&b]],
                        ),
                        ref only => End::Jump(self.blocks[&only[0]]),
                    };
                }
                LLVMOpcode::LLVMRet => {
                    listed.end = End::Return(result.map(|_| self.operand(get!(LLVMGetOperand(value, 0)))).transpose()?)
                }
                LLVMOpcode::LLVMUnreachable => {}
                opcode => listed.instructions.extend(self.instruction(value, opcode)?),
            }
        }
        Ok(listed)
    }

    fn instruction(&self, value: LLVMValueRef, opcode: LLVMOpcode) -> Result<Option<Instruction>, String> {
        let mut count = get!(LLVMGetNumOperands(value)) as u32;
        let kind = match opcode {
            LLVMOpcode::LLVMICmp => Kind::IntCompare(get!(LLVMGetICmpPredicate(value))),
            LLVMOpcode::LLVMFCmp => Kind::FloatCompare(get!(LLVMGetFCmpPredicate(value))),
            LLVMOpcode::LLVMLoad if !get!(LLVMGetMetadata(value, self.invariant_kind)).is_null() => {
                Kind::ConstantLoad(get!(LLVMGetAlignment(value)))
            }
            LLVMOpcode::LLVMLoad => Kind::Load(get!(LLVMGetAlignment(value))),
            LLVMOpcode::LLVMStore => Kind::Store(get!(LLVMGetAlignment(value))),
            LLVMOpcode::LLVMCall => {
                count -= 1;
                let callee = get!(LLVMGetCalledValue(value));
                let name = name(callee);
                match self.functions.iter().position(|&function| function == callee) {
                    Some(index) => Kind::Call(index),
                    None if name == "llvm.assume" => return Ok(None),
                    None => {
                        let op = self.operations.get(&name).cloned().or_else(|| calls::named(&name));
                        Kind::Operation(op.ok_or(format!("the writer lacks `{name}`"))?)
                    }
                }
            }
            other => Kind::Plain(other),
        };
        let operands =
            (0..count).map(|index| self.operand(get!(LLVMGetOperand(value, index)))).collect::<Result<_, _>>()?;
        Ok(Some(Instruction { kind, operands, result: self.values.get(&value).copied(), line: self.line(value) }))
    }

    fn line(&self, value: LLVMValueRef) -> Option<Line> {
        let node = Some(get!(LLVMGetMetadata(value, self.line_kind))).filter(|node| !node.is_null())?;
        let [source, number] = [0, 1].map(|index| bits(get!(LLVMGetOperand(node, index)), Ty::WORD));
        Some(Line { source: source? as u32, number: number? as u32 })
    }
}
