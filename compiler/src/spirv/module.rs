//! Writes a SPIR-V module's global declarations: capabilities, types, constants, inputs and shared memory.

use rspirv::dr::{self, Operand as Arg};
use rspirv::spirv::{self, BuiltIn, Capability, Decoration, ExecutionMode, StorageClass, Word};
use rustc_hash::FxHashMap;

use crate::abi::layout::Field;
use crate::abi::target::Feature;
use crate::analysis::effects::{has_barrier, used_allocations, written};
use crate::error::Error;
use crate::ir::{Allocation, Input, Inst, Op, Scope, Space, Stmt, Storage, Type, any_op, any_stmt, walk_insts};
use crate::llvm::Unit;
use crate::llvm::listing::Ty;
use crate::source::Line;
use crate::typed::TypedKernel;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Declaration {
    Type(Ty),
    Pointer(StorageClass, Word),
    Constant(Ty, Vec<u64>),
    ConstantBlock(Ty),
    BuiltIn(BuiltIn),
    File(u32),
}

pub struct Writer<'a> {
    pub b: dr::Builder,
    pub unit: &'a Unit,
    pub typed: &'a TypedKernel,
    pub glsl: Word,
    /// Whether work-items may pass data to each other through plain loads and stores.
    pub synchronises: bool,
    /// Whether a barrier can follow a write to global memory.
    pub barriers_order_global: bool,
    /// The sums of the last product on matrix units that have not yet been asked for.
    pub sums: std::collections::VecDeque<Word>,
    has_line: bool,
    declared: FxHashMap<Declaration, Word>,
    capabilities: Vec<Capability>,
    interface: Vec<Word>,
    specialised: Vec<Word>,
    /// The variable of each allocation, and whether it is an array of vectors of four cells.
    allocs: FxHashMap<Allocation, (Word, bool)>,
}

impl From<Type> for Ty {
    fn from(ty: Type) -> Ty {
        Ty { float: ty.is_float(), bits: ty.bits(), lanes: 1 }
    }
}

impl From<Storage> for Ty {
    fn from(storage: Storage) -> Ty {
        Ty { bits: 8 * storage.size(), ..storage.register().into() }
    }
}

fn writes_before_barrier(body: &[Stmt]) -> bool {
    let (mut has_written, mut found) = (false, false);
    walk_insts(body, &mut |inst| {
        has_written |= matches!(inst.op.written(), Some(Space::Global(_)));
        found |= has_written && matches!(inst.op, Op::Barrier(_));
    });
    found
        || any_stmt(
            body,
            &|stmt| matches!(stmt, Stmt::Loop { body, .. } if has_barrier(body) && written(body) != Default::default()),
        )
}

fn has_wide_access(body: &[Stmt], alloc: Allocation) -> bool {
    any_stmt(body, &|stmt| match stmt {
        Stmt::Inst(Inst {
            op: Op::Load(access) | Op::Store(access) | Op::Matrix(access, _), args, results, ..
        }) => access.space.alloc() == Some(alloc) && args.len() + results.len() > 2,
        _ => false,
    })
}

impl<'a> Writer<'a> {
    pub fn new(unit: &'a Unit, typed: &'a TypedKernel) -> Self {
        let mut b = dr::Builder::new();
        b.set_version(1, 5);
        let orders = |op: &Op| op.orders_memory() || matches!(op, Op::Atomic(.., ordering) if !ordering.is_relaxed());
        let mut writer = Writer {
            glsl: b.ext_inst_import("GLSL.std.450"),
            b,
            unit,
            typed,
            synchronises: any_op(&unit.function.body, orders),
            // A kernel over tiles asks for that where it needs it, by the barrier's scope.
            barriers_order_global: typed.tile_items.is_none() && writes_before_barrier(&unit.function.body),
            sums: Default::default(),
            has_line: false,
            declared: FxHashMap::default(),
            capabilities: vec![Capability::Shader, Capability::Int64, Capability::PhysicalStorageBufferAddresses],
            interface: Vec::new(),
            specialised: Vec::new(),
            allocs: FxHashMap::default(),
        };
        writer.declare_specialised();
        writer
    }

    pub fn has_memory_model(&self) -> bool {
        self.typed.target.has(Feature::MemoryModel)
    }

    pub fn require(&mut self, capability: Capability) {
        if !self.capabilities.contains(&capability) {
            self.capabilities.push(capability);
        }
    }

    /// Returns the id of a declaration, creating it on first use.
    fn once(&mut self, declaration: Declaration, declare: impl FnOnce(&mut Self) -> Word) -> Word {
        if let Some(&id) = self.declared.get(&declaration) {
            return id;
        }
        let id = declare(self);
        *self.declared.entry(declaration).or_insert(id)
    }

    pub fn ty(&mut self, ty: Ty) -> Word {
        self.once(Declaration::Type(ty), |this| {
            if ty.lanes > 1 {
                let element = this.ty(Ty { lanes: 1, ..ty });
                return this.b.type_vector(element, ty.lanes);
            }
            let needed: &[_] = match (ty.float, ty.bits) {
                (true, 64) => &[Capability::Float64],
                (false, 8) => &[Capability::Int8, Capability::StorageBuffer8BitAccess],
                (false, 16) => &[Capability::Int16, Capability::StorageBuffer16BitAccess],
                _ => &[],
            };
            needed.iter().for_each(|&capability| this.require(capability));
            match ty {
                Ty::BOOL => this.b.type_bool(),
                Ty { float: true, .. } => this.b.type_float(ty.bits, None),
                _ => this.b.type_int(ty.bits, 0),
            }
        })
    }

    pub fn pointer(&mut self, class: StorageClass, pointee: Word) -> Word {
        self.once(Declaration::Pointer(class, pointee), |this| this.b.type_pointer(None, class, pointee))
    }

    pub fn constant(&mut self, ty: Ty, lanes: &[u64]) -> Word {
        self.once(Declaration::Constant(ty, lanes.to_vec()), |this| {
            let id = this.ty(ty);
            match (ty.bits, lanes) {
                (1, [0]) => this.b.constant_false(id),
                (1, _) => this.b.constant_true(id),
                (64, &[bits]) => this.b.constant_bit64(id, bits),
                (_, &[bits]) => this.b.constant_bit32(id, bits as u32),
                _ => {
                    let elements: Vec<_> =
                        lanes.iter().map(|&bits| this.constant(Ty { lanes: 1, ..ty }, &[bits])).collect();
                    this.b.constant_composite(id, elements)
                }
            }
        })
    }

    pub fn word(&mut self, value: u32) -> Word {
        self.constant(Ty::WORD, &[value.into()])
    }

    pub fn scope(&mut self, scope: Scope) -> Word {
        self.word(match scope {
            Scope::Subgroup => spirv::Scope::Subgroup,
            Scope::Group => spirv::Scope::Workgroup,
            Scope::Device if self.has_memory_model() => spirv::Scope::QueueFamily,
            Scope::Device => spirv::Scope::Device,
        } as u32)
    }

    /// Sets the source line of the instructions that follow. The column field carries the index of the source.
    pub fn note_line(&mut self, line: Option<Line>) -> Result<(), Error> {
        let Some(Line { source, number }) = line else {
            let has_line = std::mem::take(&mut self.has_line);
            return if has_line { self.effect(spirv::Op::NoLine, &[]) } else { Ok(()) };
        };
        let typed = self.typed;
        let name = typed.sources.iter().nth(source as usize).filter(|_| typed.options.debug).map(|source| &source.file);
        let file = name.map_or(0, |name| self.once(Declaration::File(source), |this| this.b.string(name)));
        self.has_line = true;
        self.emit(spirv::Op::Line, None, vec![Arg::IdRef(file), Arg::LiteralBit32(number), Arg::LiteralBit32(source)])
            .map(drop)
    }

    /// Appends an instruction to the current block, and returns its result id, or zero if it has none.
    pub fn emit(&mut self, op: spirv::Op, ty: Option<Word>, operands: Vec<Arg>) -> Result<Word, Error> {
        let id = ty.map(|_| self.b.id());
        self.b.insert_into_block(dr::InsertPoint::End, dr::Instruction::new(op, ty, id, operands))?;
        Ok(id.unwrap_or(0))
    }

    pub fn op(&mut self, op: spirv::Op, ty: Ty, operands: &[Word]) -> Result<Word, Error> {
        let ty = self.ty(ty);
        self.emit(op, Some(ty), operands.iter().copied().map(Arg::IdRef).collect())
    }

    pub fn effect(&mut self, op: spirv::Op, operands: &[Word]) -> Result<(), Error> {
        self.emit(op, None, operands.iter().copied().map(Arg::IdRef).collect()).map(drop)
    }

    fn global(&mut self, class: StorageClass, pointee: Word, name: &str) -> Word {
        let (pointer, id) = (self.pointer(class, pointee), self.b.id());
        let variable =
            dr::Instruction::new(spirv::Op::Variable, Some(pointer), Some(id), vec![Arg::StorageClass(class)]);
        self.b.module_mut().types_global_values.push(variable);
        self.b.name(id, name);
        self.interface.push(id);
        id
    }

    pub fn built_in(&mut self, built_in: BuiltIn, ty: Ty) -> Word {
        self.once(Declaration::BuiltIn(built_in), |this| {
            let ty = this.ty(ty);
            let variable = this.global(StorageClass::Input, ty, &format!("{built_in:?}"));
            this.b.decorate(variable, Decoration::BuiltIn, [Arg::BuiltIn(built_in)]);
            variable
        })
    }

    /// Declares the specialisation constants. The first three are the group size.
    fn declare_specialised(&mut self) {
        let word = self.ty(Ty::WORD);
        for index in 0..self.unit.layout.specialised.len() as u32 {
            let id = self.b.spec_constant_bit32(word, 1);
            self.b.decorate(id, Decoration::SpecId, [Arg::LiteralBit32(index)]);
            self.specialised.push(id);
        }
        let triple = self.ty(Ty { lanes: 3, ..Ty::WORD });
        let size = self.b.spec_constant_composite(triple, self.specialised[..3].to_vec());
        self.b.decorate(size, Decoration::BuiltIn, [Arg::BuiltIn(BuiltIn::WorkgroupSize)]);
    }

    /// Declares the kernel's shared and private arrays. The first block of the kernel must be the current one.
    pub fn declare_allocations(&mut self) {
        let Unit { function, allocs, layout, .. } = self.unit;
        for alloc in used_allocations(&function.body) {
            let has_quads = allocs[alloc].shared && has_wide_access(&function.body, alloc);
            let lanes = if has_quads { 4 } else { 1 };
            let cells = allocs.measure(Input::AllocationLength(alloc), |_| None).unwrap_or(0).max(1) as u32;
            let length = match layout.specialised.iter().position(|&input| input == Input::AllocationLength(alloc)) {
                Some(index) => self.specialised[index],
                None => self.word(cells.div_ceil(lanes)),
            };
            let cell = self.ty(Ty { lanes, ..allocs[alloc].cell.into() });
            let array = self.b.type_array(cell, length);
            let variable = if allocs[alloc].shared {
                self.global(StorageClass::Workgroup, array, &allocs[alloc].name)
            } else {
                let pointer = self.pointer(StorageClass::Function, array);
                self.b.variable(pointer, None, StorageClass::Function, None)
            };
            self.allocs.insert(alloc, (variable, has_quads));
        }
    }

    /// A pointer to the cell at index `place` of an allocation, or without an allocation, to the address `place`.
    pub fn locate(&mut self, alloc: Option<Allocation>, ty: Ty, place: Word) -> Result<Word, Error> {
        let (class, op, operands) = match alloc {
            Some(alloc) => {
                let (variable, has_quads) = self.allocs[&alloc];
                let mut operands = vec![variable, place];
                if has_quads {
                    let [two, three] = [2, 3].map(|value| self.word(value));
                    operands[1] = self.op(spirv::Op::ShiftRightLogical, Ty::WORD, &[place, two])?;
                    if ty.lanes == 1 {
                        operands.push(self.op(spirv::Op::BitwiseAnd, Ty::WORD, &[place, three])?);
                    }
                }
                let class =
                    if self.unit.allocs[alloc].shared { StorageClass::Workgroup } else { StorageClass::Function };
                (class, spirv::Op::AccessChain, operands)
            }
            None => (StorageClass::PhysicalStorageBuffer, spirv::Op::ConvertUToPtr, vec![place]),
        };
        let pointee = self.ty(ty);
        let pointer = self.pointer(class, pointee);
        self.emit(op, Some(pointer), operands.into_iter().map(Arg::IdRef).collect())
    }

    /// A pointer to an address that nothing writes. Only a member of a block can be declared so.
    pub fn locate_constant(&mut self, ty: Ty, place: Word) -> Result<Word, Error> {
        let block = self.once(Declaration::ConstantBlock(ty), |this| {
            let (member, block) = (this.ty(ty), this.b.id());
            this.b.type_struct_id(Some(block), [member]);
            this.b.decorate(block, Decoration::Block, []);
            this.b.member_decorate(block, 0, Decoration::Offset, [Arg::LiteralBit32(0)]);
            this.b.member_decorate(block, 0, Decoration::NonWritable, []);
            block
        });
        let [outer, inner] =
            [block, self.ty(ty)].map(|pointee| self.pointer(StorageClass::PhysicalStorageBuffer, pointee));
        let operands = [self.emit(spirv::Op::ConvertUToPtr, Some(outer), vec![Arg::IdRef(place)])?, self.word(0)];
        self.emit(spirv::Op::AccessChain, Some(inner), operands.map(Arg::IdRef).into())
    }

    /// Loads the kernel's inputs, in the order of its parameters.
    pub fn load_inputs(&mut self) -> Result<Vec<Word>, Error> {
        let layout = &self.unit.layout;
        let mut values = self.load_pushed(&layout.pushed)?;
        let spill = layout.pushed.iter().position(|field| field.input == Input::Spill).map(|index| values[index]);
        for (field, spill) in layout.spilled.iter().zip(spill.into_iter().cycle()) {
            let offset = self.constant(Ty::integer(64), &[field.offset.into()]);
            let address = self.op(spirv::Op::IAdd, Ty::integer(64), &[spill, offset])?;
            values.push(self.load(None, field.ty.into(), address, field.size())?);
        }
        Ok([values, self.specialised.clone()].concat())
    }

    fn load_pushed(&mut self, fields: &[Field]) -> Result<Vec<Word>, Error> {
        if fields.is_empty() {
            return Ok(Vec::new());
        }
        let types: Vec<_> = fields.iter().map(|field| self.ty(field.ty.into())).collect();
        let block = self.b.id();
        self.b.type_struct_id(Some(block), types.clone());
        self.b.decorate(block, Decoration::Block, []);
        let variable = self.global(StorageClass::PushConstant, block, "inputs");
        let load = |(index, (field, ty)): (u32, (&Field, Word))| {
            self.b.member_decorate(block, index, Decoration::Offset, [Arg::LiteralBit32(field.offset)]);
            let (pointer, member) = (self.pointer(StorageClass::PushConstant, ty), self.word(index));
            let place = self.b.access_chain(pointer, None, variable, [member])?;
            self.op(spirv::Op::Load, field.ty.into(), &[place])
        };
        (0..).zip(fields.iter().zip(types)).map(load).collect()
    }

    pub fn finish(mut self, entry: Word) -> dr::Module {
        self.b.entry_point(spirv::ExecutionModel::GLCompute, entry, "main", &self.interface);
        self.b.execution_mode(entry, ExecutionMode::LocalSize, [1, 1, 1]);
        if self.typed.target.has(Feature::MaximalReconvergence)
            && any_op(&self.unit.function.body, |op| matches!(op, Op::Subgroup(_)))
        {
            self.b.extension("SPV_KHR_maximal_reconvergence");
            self.b.execution_mode(entry, ExecutionMode::MaximallyReconvergesKHR, []);
        }
        let controls = [
            (
                Capability::SignedZeroInfNanPreserve,
                ExecutionMode::SignedZeroInfNanPreserve,
                [Feature::SpecialValues32, Feature::SpecialValues64],
            ),
            (Capability::DenormPreserve, ExecutionMode::DenormPreserve, [Feature::Subnormals32, Feature::Subnormals64]),
        ];
        for (capability, mode, features) in controls {
            for (bits, feature) in [32, 64].into_iter().zip(features) {
                if self.typed.target.has(feature)
                    && self.declared.contains_key(&Declaration::Type(Ty { float: true, bits, lanes: 1 }))
                {
                    self.require(capability);
                    self.b.execution_mode(entry, mode, [bits]);
                }
            }
        }
        let model = if self.has_memory_model() { spirv::MemoryModel::Vulkan } else { spirv::MemoryModel::GLSL450 };
        if self.has_memory_model() {
            self.require(Capability::VulkanMemoryModel);
        }
        self.b.memory_model(spirv::AddressingModel::PhysicalStorageBuffer64, model);
        if self
            .capabilities
            .iter()
            .any(|capability| matches!(capability, Capability::AtomicFloat32AddEXT | Capability::AtomicFloat64AddEXT))
        {
            self.b.extension("SPV_EXT_shader_atomic_float_add");
        }
        for (capability, extension) in [
            (Capability::CooperativeMatrixKHR, "SPV_KHR_cooperative_matrix"),
            (Capability::BFloat16TypeKHR, "SPV_KHR_bfloat16"),
        ] {
            if self.capabilities.contains(&capability) {
                self.b.extension(extension);
            }
        }
        self.capabilities.iter().for_each(|&capability| self.b.capability(capability));
        self.b.module()
    }
}
