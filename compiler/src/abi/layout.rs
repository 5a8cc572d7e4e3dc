//! Where a variant's inputs go: push constants, a buffer for those that do not fit, and specialisation constants.

use crate::ir::{Allocations, Function, Input, Op, Type, walk_insts};

#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub input: Input,
    pub ty: Type,
    pub offset: u32,
}

impl Field {
    pub fn size(&self) -> u32 {
        self.ty.bits().max(32) / 8
    }
}

#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub pushed: Vec<Field>,
    /// These lie at the address in [`Input::Spill`].
    pub spilled: Vec<Field>,
    /// By specialisation id, each of 32 bits. The first three are the group's size.
    pub specialised: Vec<Input>,
}

impl Layout {
    pub(crate) fn of(function: &Function, allocs: &Allocations, push_limit: u32) -> Layout {
        let mut layout = Layout { specialised: (0..3).map(Input::LocalSize).collect(), ..Layout::default() };
        let mut fields: Vec<Field> = Vec::new();
        walk_insts(&function.body, &mut |inst| {
            let length = inst.op.access().and_then(|access| access.space.alloc()).map(Input::AllocationLength);
            let input = match inst.op {
                Op::Input(input) => input,
                _ if let Some(length) = length.filter(|&length| allocs.measure(length, |_| None).is_none()) => length,
                _ => return,
            };
            if !input.is_specialised() {
                let ty = inst.results[0].ty;
                if !fields.iter().any(|field| (field.input, field.ty) == (input, ty)) {
                    fields.push(Field { input, ty, offset: 0 });
                }
            } else if !layout.specialised.contains(&input) {
                layout.specialised.push(input);
            }
        });
        if fields.iter().map(Field::size).sum::<u32>() > push_limit {
            fields.insert(0, Field { input: Input::Spill, ty: Type::Ptr, offset: 0 });
            // What differs between the dispatches of one launch must be pushed.
            fields.sort_by_key(|field| !matches!(field.input, Input::Spill | Input::GroupOffset(_)));
            let ends =
                fields.iter().scan(0, |end, field| Some(std::mem::replace(end, *end + field.size()) + field.size()));
            let fitting = ends.take_while(|&end| end <= push_limit).count();
            layout.spilled = packed(fields.split_off(fitting));
        }
        layout.pushed = packed(fields);
        layout
    }

    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        self.pushed.iter().chain(&self.spilled)
    }

    /// The CPU takes one block of any size: the pushed inputs, and then the specialised ones.
    pub fn flat(&self) -> impl Iterator<Item = Field> {
        let words = self.specialised.iter().zip((bytes(&self.pushed)..).step_by(4));
        self.pushed.iter().copied().chain(words.map(|(&input, offset)| Field { input, ty: Type::I32, offset }))
    }
}

/// Wide fields go first, so that none needs padding.
fn packed(mut fields: Vec<Field>) -> Vec<Field> {
    fields.sort_by_key(|field| std::cmp::Reverse(field.size()));
    for index in 1..fields.len() {
        fields[index].offset = bytes(&fields[..index]);
    }
    fields
}

pub fn bytes(fields: &[Field]) -> u32 {
    fields.last().map_or(0, |last| last.offset + last.size())
}

pub fn pack(fields: impl Iterator<Item = Field>, words: &mut [u32], value: impl Fn(Input) -> u64) {
    for field in fields {
        let (bits, index) = (value(field.input), field.offset as usize / 4);
        words[index] = bits as u32;
        if field.size() == 8 {
            words[index + 1] = (bits >> 32) as u32;
        }
    }
}
