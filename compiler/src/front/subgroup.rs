//! The functions of `lapilli.subgroup`: ids, votes, shuffles, reductions and scans.

use super::call::Args;
use super::effects::Effect;
use super::value::{Number, Val};
use super::{Res, Scope};
use crate::ir::dtype::{DType, Kind, Scalar};
use crate::ir::{Combine, Id, Math, Op, Scan, Sign, Subgroup, Type, Value};

named_enum! {
    SubgroupFunction {
        Size = "size", Lane = "lane", Index = "id", Count = "count", Elect = "elect", Barrier = "barrier",
        Any = "any", All = "all", Ballot = "ballot", BallotCount = "ballot_count", MatchAny = "match_any",
        BroadcastFirst = "broadcast_first", Broadcast = "broadcast",
        Shuffle = "shuffle", ShuffleXor = "shuffle_xor", ShuffleUp = "shuffle_up", ShuffleDown = "shuffle_down",
        Sum = "sum", InclusiveSum = "inclusive_sum", ExclusiveSum = "exclusive_sum",
        Prod = "prod", InclusiveProd = "inclusive_prod", ExclusiveProd = "exclusive_prod",
        Min = "min", InclusiveMin = "inclusive_min", ExclusiveMin = "exclusive_min",
        Max = "max", InclusiveMax = "inclusive_max", ExclusiveMax = "exclusive_max",
    }
}
use SubgroupFunction::*;

impl Scope<'_, '_> {
    pub(super) fn subgroup_function(&mut self, function: SubgroupFunction, name: &str, args: Args) -> Res<Val> {
        let size = Value::i64(self.typer.target.subgroup_size.into());
        let scan = match function {
            InclusiveSum | InclusiveProd | InclusiveMin | InclusiveMax => Scan::Inclusive,
            ExclusiveSum | ExclusiveProd | ExclusiveMin | ExclusiveMax => Scan::Exclusive,
            _ => Scan::Reduce,
        };
        match function {
            Size => self.take(name, args, []).map(|[]| Val::int(size)),
            Lane => self.take(name, args, []).map(|[]| Val::int(self.b.work_id(Id::SubgroupLane, Type::I64))),
            Index => self.take(name, args, []).map(|[]| Val::int(self.b.work_id(Id::Subgroup, Type::I64))),
            Count => self.take(name, args, []).map(|[]| Val::int(self.b.work_id(Id::SubgroupCount, Type::I64))),
            Elect => {
                let [] = self.take(name, args, [])?;
                Ok(Val::bool(self.b.typed(Op::Subgroup(Subgroup::Elect), &[], Type::Bool)))
            }
            Barrier => {
                let [] = self.take(name, args, [])?;
                self.b.effect(Op::Subgroup(Subgroup::Barrier), &[]);
                self.note_effect(Effect::Synchronisation);
                Ok(Val::None)
            }
            MatchAny => {
                let [value] = self.take(name, args, ["value"])?;
                let number = self.number(&value, "the value")?;
                let lanes = self.matching_lanes(number)?;
                Ok(Val::tuple(lanes.map(|word| Number::new(Scalar::of(DType::U32), word).into())))
            }
            Any | All | Ballot | BallotCount => {
                let [predicate] = self.take(name, args, ["predicate"])?;
                let predicate = self.truth(&predicate)?;
                if let Any | All = function {
                    let vote = if function == Any { Subgroup::Any } else { Subgroup::All };
                    return Ok(Val::bool(self.b.op(Op::Subgroup(vote), &[predicate])));
                }
                let words = self.b.multiple(Op::Subgroup(Subgroup::Ballot), &[predicate], &[Type::I32; 4]).into_iter();
                if function == Ballot {
                    return Ok(Val::tuple(words.map(|word| Number::new(Scalar::of(DType::U32), word).into())));
                }
                let count = words.fold(Value::i32(0), |count, word| {
                    let ones = self.b.math(Math::BitCount, &[word]);
                    self.b.add(count, ones)
                });
                Ok(Val::int(self.b.convert(count, Sign::Unsigned, Type::I64)))
            }
            BroadcastFirst => {
                let [value] = self.take(name, args, ["value"])?;
                self.exchange(Subgroup::BroadcastFirst, &value, &[])
            }
            Broadcast | Shuffle => self.shuffle(name, args, "lane", None),
            ShuffleXor => self.shuffle(name, args, "mask", Some(Op::Xor)),
            ShuffleUp => self.shuffle(name, args, "delta", Some(Op::Sub)),
            ShuffleDown => self.shuffle(name, args, "delta", Some(Op::Add)),
            Sum | InclusiveSum | ExclusiveSum => self.combine(name, args, scan, |_| Combine::Sum),
            Prod | InclusiveProd | ExclusiveProd => self.combine(name, args, scan, |_| Combine::Product),
            Min | InclusiveMin | ExclusiveMin => self.combine(name, args, scan, Combine::Min),
            Max | InclusiveMax | ExclusiveMax => self.combine(name, args, scan, Combine::Max),
        }
    }

    /// Takes one ballot for each bit. A loop over the distinct values would often be shorter, but Mesa 22 may not end it.
    fn matching_lanes(&mut self, number: Number) -> Res<[Value; 4]> {
        let ballot =
            |this: &mut Self, holds| this.b.multiple(Op::Subgroup(Subgroup::Ballot), &[holds], &[Type::I32; 4]);
        let bits = if number.ty.kind() == Kind::Bool { 1 } else { (8 * number.ty.dtype.size()).min(32) };
        let (active, used) = (ballot(self, Value::TRUE), self.typer.target.subgroup_size.div_ceil(32) as usize);
        let mut lanes = std::array::from_fn(|index| if index < used { active[index] } else { Value::i32(0) });
        for word in self.words_of(number)? {
            for bit in 0..bits {
                let own = self.b.and(word, Value::i32(1 << bit));
                let is_set = self.b.ne(own, Value::i32(0));
                let flip = self.b.select(is_set, Value::i32(0), Value::i32(-1));
                for (so_far, set) in lanes.iter_mut().zip(ballot(self, is_set)).take(used) {
                    let alike = self.b.op(Op::Xor, &[set, flip]);
                    *so_far = self.b.and(*so_far, alike);
                }
            }
        }
        Ok(lanes)
    }

    /// Reads a value from another lane, or from this one if that lane is absent or inactive. The second argument is
    /// the lane, unless `offset` gives an operation that combines it with this lane's index.
    fn shuffle(&mut self, name: &str, args: Args, parameter: &str, offset: Option<Op>) -> Res<Val> {
        let [value, amount] = self.take(name, args, ["value", parameter])?;
        let amount = self.integer(&amount, &format!("the {parameter}"))?;
        let own = self.b.work_id(Id::SubgroupLane, Type::I64);
        let lane = offset.map_or(amount, |op| self.b.op(op, &[own, amount]));
        let exists = self.b.below(lane, Value::i64(self.typer.target.subgroup_size.into()));
        let [lane, own] = [lane, own].map(|index| self.b.convert(index, Sign::Unsigned, Type::I32));
        let is_active = self.is_active_lane(lane);
        let has_value = self.b.and(exists, is_active);
        let lane = self.b.select(has_value, lane, own);
        self.exchange(Subgroup::Shuffle, &value, &[lane])
    }

    /// Whether a lane of the subgroup is running this operation too. Devices differ on what any other lane gives.
    fn is_active_lane(&mut self, lane: Value) -> Value {
        let words = self.b.multiple(Op::Subgroup(Subgroup::Ballot), &[Value::TRUE], &[Type::I32; 4]);
        let used = &words[..self.typer.target.subgroup_size.div_ceil(32).min(4) as usize];
        let word = (0..).zip(used).skip(1).fold(words[0], |word, (index, &later)| {
            let is_later = self.b.le(Value::i32(32 * index), lane);
            self.b.select(is_later, later, word)
        });
        // A signed shift of a mask that is known to be full folds away.
        let shifted = self.b.op(Op::Shr(Sign::Signed), &[word, lane]);
        let bit = self.b.and(shifted, Value::i32(1));
        self.b.ne(bit, Value::i32(0))
    }

    /// Takes a value from another lane, 32 bits at a time, which every device can do.
    pub(super) fn exchange(&mut self, op: Subgroup, value: &Val, lane: &[Value]) -> Res<Val> {
        let number = self.number(value, "the value")?;
        Ok(Val::from(number).map(&mut |part| {
            let pass = |this: &mut Self, word| this.b.op(Op::Subgroup(op), &[&[word], lane].concat());
            if part.ty().bits() < 64 {
                // Mesa 22 aborts on a broadcast of a float.
                let word = if part.ty().is_float() { self.b.bitcast(part, Type::I32) } else { part };
                let word = pass(self, word);
                return self.b.bitcast(word, part.ty());
            }
            let bits = self.b.bitcast(part, Type::I64);
            let high = self.b.op(Op::Shr(Sign::Unsigned), &[bits, Value::i64(32)]);
            let [low, high] = [bits, high].map(|half| {
                let word = self.b.convert(half, Sign::Unsigned, Type::I32);
                let word = pass(self, word);
                self.b.convert(word, Sign::Unsigned, Type::I64)
            });
            let high = self.b.shl(high, Value::i64(32));
            let bits = self.b.or(high, low);
            self.b.bitcast(bits, part.ty())
        }))
    }

    /// A reduction or a scan across the lanes.
    fn combine(&mut self, name: &str, args: Args, scan: Scan, combine: fn(Sign) -> Combine) -> Res<Val> {
        let [value] = self.take(name, args, ["value"])?;
        let number = self.number(&value, "the value")?;
        let number = if number.ty.kind() == Kind::Bool { self.cast(number, Scalar::INT)? } else { number };
        if number.ty.kind() == Kind::Complex || number.ty.dtype.size() < 4 {
            return self.refuse(format!("`{name}` needs a 32- or 64-bit integer or float, not {}", number.ty));
        }
        let op = Op::Subgroup(Subgroup::Combine(combine(number.ty.dtype.sign()), scan));
        Ok(Number::new(number.ty, self.b.op(op, &[number.re])).into())
    }
}
