//! Writes products on matrix units, with `SPV_KHR_cooperative_matrix`.
//!
//! A cooperative matrix exists only within one product. It is built from the registers that hold its elements, and taken
//! apart again. A driver keeps it in those same registers, so that costs nothing.

use rspirv::dr::Operand as Arg;
use rspirv::spirv::{Capability, CooperativeMatrixOperands, CooperativeMatrixUse as Use, FPEncoding, Op, Word};

use super::module::Writer;
use crate::error::Error;
use crate::ir::dtype::DType;
use crate::ir::{Allocation, Fragments, MatrixProduct, Scope, Type};
use crate::llvm::listing::Ty;

impl Writer<'_> {
    /// With operands, it makes the product. Without, it gives the next of its sums.
    pub fn matrix(&mut self, alloc: Allocation, product: &MatrixProduct, operands: &[Word]) -> Result<Word, Error> {
        let [right_place, left_place, registers @ ..] = operands else {
            return self.sums.pop_front().ok_or_else(|| Error::bug("a sum has been parted from its product"));
        };
        self.require(Capability::GroupNonUniform);
        self.require(Capability::CooperativeMatrixKHR);
        let MatrixProduct { operand, shape: [m, n, k], counts: [rows, columns, depth], .. } = *product;
        let is_integer = !operand.is_half();
        let (component, sum) =
            (self.component(operand), self.component(if is_integer { DType::I32 } else { DType::F32 }));
        let left_type = self.matrix_type(component, [m, k], Use::MatrixAKHR);
        let right_type = self.matrix_type(component, [k, n], Use::MatrixBKHR);
        let sum_type = self.matrix_type(sum, [m, n], Use::MatrixAccumulatorKHR);
        let each = m * n / self.typed.target.subgroup_size;
        let (starts, words) = registers.split_at((rows * columns * each) as usize);

        let mut sums = Vec::new();
        for start in starts.chunks(each as usize) {
            let signed = |&word: &Word| if is_integer { self.b.bitcast(sum, None, word) } else { Ok(word) };
            let elements = start.iter().map(signed).collect::<Result<Vec<_>, _>>()?;
            sums.push(self.matrix_of(sum_type, &elements)?);
        }
        let signs = CooperativeMatrixOperands::MATRIX_A_SIGNED_COMPONENTS_KHR
            | CooperativeMatrixOperands::MATRIX_B_SIGNED_COMPONENTS_KHR
            | CooperativeMatrixOperands::MATRIX_C_SIGNED_COMPONENTS_KHR
            | CooperativeMatrixOperands::MATRIX_RESULT_SIGNED_COMPONENTS_KHR;
        for term in 0..depth {
            let left = |row| match &product.left {
                Some(fragments) => self.fragment(alloc, left_type, *left_place, fragments, [row, term]),
                None => {
                    let count = words.len() / (rows * depth) as usize;
                    let elements = self.unpacked(&words[(row * depth + term) as usize * count..][..count], operand)?;
                    self.matrix_of(left_type, &elements)
                }
            };
            let lefts = (0..rows).map(left).collect::<Result<Vec<_>, _>>()?;
            for column in 0..columns {
                let right = self.fragment(alloc, right_type, *right_place, &product.right, [column, term])?;
                for (sum, &left) in sums[column as usize..].iter_mut().step_by(columns as usize).zip(&lefts) {
                    let factors = [left, right, *sum].map(Arg::IdRef).into_iter();
                    let operands = factors.chain(is_integer.then_some(Arg::CooperativeMatrixOperands(signs)));
                    *sum = self.emit(Op::CooperativeMatrixMulAddKHR, Some(sum_type), operands.collect())?;
                }
            }
        }
        self.sums.clear();
        for (matrix, index) in sums.into_iter().flat_map(|matrix| (0..each).map(move |index| (matrix, index))) {
            let element = self.b.composite_extract(sum, None, matrix, [index])?;
            let element = if is_integer { self.op(Op::Bitcast, Ty::WORD, &[element])? } else { element };
            self.sums.push_back(element);
        }
        Ok(0)
    }

    fn component(&mut self, dtype: DType) -> Word {
        match dtype {
            DType::F16 => {
                self.require(Capability::Float16);
                self.b.type_float(16, None)
            }
            DType::BF16 => {
                self.require(Capability::BFloat16TypeKHR);
                self.require(Capability::BFloat16CooperativeMatrixKHR);
                self.b.type_float(16, Some(FPEncoding::BFloat16KHR))
            }
            DType::I8 => {
                self.require(Capability::Int8);
                self.b.type_int(8, 1)
            }
            DType::I32 => self.b.type_int(32, 1),
            _ => self.ty(Type::F32.into()),
        }
    }

    fn matrix_type(&mut self, component: Word, [rows, columns]: [u32; 2], role: Use) -> Word {
        let (scope, [rows, columns, role]) =
            (self.scope(Scope::Subgroup), [rows, columns, role as u32].map(|own| self.word(own)));
        self.b.type_cooperative_matrix_khr(component, scope, rows, columns, role)
    }

    fn matrix_of(&mut self, ty: Word, elements: &[Word]) -> Result<Word, Error> {
        let filled = self.b.composite_construct(ty, None, [elements[0]])?;
        let insert = |matrix, (index, &element)| self.b.composite_insert(ty, None, element, matrix, [index]);
        Ok((1..).zip(&elements[1..]).try_fold(filled, insert)?)
    }

    fn unpacked(&mut self, words: &[Word], dtype: DType) -> Result<Vec<Word>, Error> {
        let (component, count, mut elements) = (self.component(dtype), 4 / dtype.size(), Vec::new());
        let vector = self.b.type_vector(component, count);
        for &word in words {
            let packed = self.b.bitcast(vector, None, word)?;
            for index in 0..count {
                elements.push(self.b.composite_extract(component, None, packed, [index])?);
            }
        }
        Ok(elements)
    }

    fn fragment(
        &mut self,
        alloc: Allocation,
        ty: Word,
        first: Word,
        own: &Fragments,
        at: [u32; 2],
    ) -> Result<Word, Error> {
        let (quad, offset) = (Ty { lanes: 4, ..Ty::WORD }, self.word(own.steps[0] * at[0] + own.steps[1] * at[1]));
        let place = self.op(Op::IAdd, Ty::WORD, &[first, offset])?;
        let operands = [
            self.locate(Some(alloc), quad, place)?,
            self.word(own.is_column_major.into()),
            self.word(own.stride / quad.lanes),
        ];
        let operands = operands.map(Arg::IdRef).into_iter().chain(self.memory_operands(Some(alloc), 0));
        self.emit(Op::CooperativeMatrixLoadKHR, Some(ty), operands.collect())
    }
}
