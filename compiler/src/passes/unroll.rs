//! Full unrolling: replaces a loop by its iterations, if constants decide how many there are at most.
//!
//! ```text
//! loop k < 3 { load t + k }                       =>   load t; load t + 1; load t + 2
//! s = 4; loop { unless s > 0 { exit }; f s; s /= 2 }   =>   f 4; f 2; f 1
//! ```
//!
//! Each iteration is simplified as it is copied, with what the earlier ones left known. So a `while` loop needs no
//! analysis of its own, and an inner loop's bounds may depend on an outer one's counter.

use super::simplify::Simplifier;
use crate::analysis::effects::{falls_through, has_loop, usual_size};
use crate::ir::*;

/// The most iterations of a loop without a counter, whose end shows only when it is reached.
const UNCOUNTED_ITERATIONS: i64 = 64;
/// How many times the limit on one loop may be copied in all, failed attempts included.
const EFFORT: usize = 16;

pub(super) struct Unrolling {
    /// The most operations that one loop may become.
    limit: usize,
    /// The operations that may still be copied.
    effort: usize,
}

pub fn unroll_fully(function: &mut Function, limit: usize) {
    if limit > 0 && has_loop(&function.body) {
        let mut simplifier = Simplifier::default();
        simplifier.unrolling = Some(Unrolling { limit, effort: EFFORT * limit });
        simplifier.run(function);
    }
}

impl Simplifier {
    /// Appends the iterations of a loop, or returns false and appends nothing.
    pub(super) fn unroll(
        &mut self,
        b: &mut Builder,
        label: Label,
        counter: Option<(Temp, Value)>,
        body: &[Stmt],
    ) -> bool {
        if self.unrolling.is_none() || counter.is_some_and(|(_, count)| count.known().is_none()) {
            return false;
        }
        let mut unrolled = None;
        self.tentatively(|this| {
            let outer = std::mem::take(&mut b.body);
            let has_ended = this.iterations(b, counter, body).is_some();
            let mut iterations = std::mem::replace(&mut b.body, outer);
            iterations.pop_if(|last| matches!(last, Stmt::Exit(target) if *target == label));
            let has_exits = any_stmt(&iterations, &|stmt| matches!(stmt, Stmt::Exit(target) if *target == label));
            // Only in a loop does `convergence` keep the code before an exit where it is.
            let needs_loop = any_stmt(&iterations, &|stmt| matches!(stmt, Stmt::Exit(_)))
                && any_op(&iterations, |op| matches!(op, Op::Subgroup(_) | Op::Atomic(..)));
            unrolled = (has_ended && !needs_loop).then_some((iterations, has_exits));
            matches!(unrolled, Some((_, false)))
        });
        match unrolled {
            Some((body, true)) => {
                self.forget_assigned(&body);
                b.body.push(Stmt::Block { label, body });
            }
            Some((body, false)) => b.body.extend(body),
            None => return false,
        }
        true
    }

    /// Appends iterations until the loop ends. Gives up if they grow too large, or if the end is not drawing nearer.
    fn iterations(&mut self, b: &mut Builder, counter: Option<(Temp, Value)>, body: &[Stmt]) -> Option<()> {
        let (count, vars) = (counter.and_then(|(_, count)| count.known()), assigned(body));
        let constants = |this: &Self| -> Vec<_> { vars.iter().map(|&var| this.variable(var)?.constant()).collect() };
        let (mut size, copied) = (0, usual_size(body) + 1);
        for iteration in 0..count.unwrap_or(UNCOUNTED_ITERATIONS) {
            let unrolling = self.unrolling.as_mut()?;
            unrolling.effort = unrolling.effort.checked_sub(copied)?;
            let (limit, start, before) = (unrolling.limit, b.body.len(), constants(self));
            let mut renaming = Renaming::default();
            renaming.values.extend(counter.map(|(temp, _)| (temp.id, Value::integer(temp.ty, iteration))));
            let copy = b.nested(|b| renaming.copy(b, body));
            self.body(b, copy);
            let own = usual_size(&b.body[start..]) + 1;
            size += own;
            let expected =
                count.map_or(size, |count| own.saturating_mul(count as usize - iteration as usize - 1) / 2 + size);
            (expected <= limit && !has_loop(&b.body[start..])).then_some(())?;
            if !falls_through(&b.body) {
                return Some(());
            }
            let has_stepped = |(old, new): (&Option<Const>, Option<Const>)| old.zip(new).is_some_and(|(a, b)| a != b);
            (count.is_some() || before.iter().zip(constants(self)).any(has_stepped)).then_some(())?;
        }
        count.map(drop)
    }
}
