//! Random sets of inputs, and where they are put.

use fastrand::Rng;

use crate::abi::layout::{self, Field, Layout};
use crate::ir::{Allocations, Builder, Function, Input, Type};

fn value(input: Input) -> u64 {
    match input {
        Input::Scalar(slot, _) => 0x0101_0101_0101_0101 * u64::from(slot),
        _ => u64::MAX,
    }
}

/// Packs the fields, and reads each back. Any that overlap would spoil each other.
fn check_round_trip(fields: &[Field]) {
    let mut words = vec![0; layout::bytes(fields) as usize / 4];
    layout::pack(fields.iter().copied(), &mut words, value);
    let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    for field in fields {
        let size = field.size() as usize;
        assert_eq!(field.offset % field.size(), 0, "{field:?} is not aligned");
        assert_eq!(bytes[field.offset as usize..][..size], value(field.input).to_le_bytes()[..size]);
    }
}

#[test]
fn every_input_gets_one_aligned_place_within_the_limit() {
    for seed in 0..2_000 {
        let rng = &mut Rng::with_seed(seed);
        let types = [Type::I32, Type::I64, Type::F32, Type::F64];
        let mut inputs: Vec<_> =
            (0..rng.u16(..60)).map(|slot| (Input::Scalar(slot, 0), types[rng.usize(..4)])).collect();
        inputs.push((Input::GroupOffset(0), Type::I64));
        let mut function = Function::default();
        Builder::rebuild(&mut function, |b, _| {
            for &(input, ty) in inputs.iter().chain(&inputs).chain(&[(Input::LocalSize(1), Type::I32)]) {
                b.input(input, ty);
            }
        });
        let limit = [128, 256][rng.usize(..2)];
        let layout = Layout::of(&function, &Allocations::default(), limit);

        let is_pushed = |input| layout.pushed.iter().any(|field| field.input == input);
        assert!(layout::bytes(&layout.pushed) <= limit && is_pushed(Input::GroupOffset(0)), "seed {seed}");
        let spills = inputs.iter().map(|input| input.1.bits() / 8).sum::<u32>() > limit;
        assert_eq!([is_pushed(Input::Spill), !layout.spilled.is_empty()], [spills; 2], "seed {seed}");
        for input in &inputs {
            assert_eq!(layout.fields().filter(|field| (field.input, field.ty) == *input).count(), 1, "seed {seed}");
        }
        assert_eq!(layout.specialised, [0, 1, 2].map(Input::LocalSize));
        check_round_trip(&layout.pushed);
        check_round_trip(&layout.spilled);
    }
}
