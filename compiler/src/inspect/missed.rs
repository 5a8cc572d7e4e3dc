//! Says where an optimisation did not apply, and why, by looking at what its pass left behind.

use crate::analysis::effects::{self, has_loop, used_allocations, usual_size};
use crate::analysis::remarks::Remark;
use crate::gpu;
use crate::ir::*;
use crate::passes::{privatise, promote};
use crate::pipeline::Compilation;
use crate::source::Span;

type Missed = Vec<(Span, String)>;

/// What the pass of this name, which has just run, could not do.
pub fn after(pass: &str, c: &Compilation) -> Missed {
    let remarks = |wanted: &[Remark]| -> Missed {
        let chosen = c.remarks.iter().filter(|remark| wanted.contains(&remark.1));
        chosen.map(|(span, remark)| (*span, remark.text().to_owned())).collect()
    };
    match pass {
        "unroll-fully" => loops(c),
        "promote-private" => private_arrays(c),
        "collect-remarks" => remarks(&[Remark::CheckOfData, Remark::CheckOfLaunch, Remark::Polled, Remark::Double]),
        "plan-tiling" => tiling(c),
        "vectorise-accesses" => remarks(&[Remark::Uncoalesced]),
        "privatise-atomics" => atomics(c),
        "plan-lanes" => {
            let reason = c.plan.as_ref().and_then(|plan| plan.scalar_because);
            Vec::from_iter(reason.map(|reason| (c.typed.span, format!("not vectorised, since {reason}"))))
        }
        _ => Vec::new(),
    }
}

fn loops(c: &Compilation) -> Missed {
    let (mut missed, limit) = (Vec::new(), c.schedule.unrolled_size);
    walk(&c.function.body, &mut |stmt| {
        let Stmt::Loop { counter, body, span, .. } = stmt else { return };
        let reason = match counter.map(|(_, count)| count.known()) {
            None => "constants do not decide when it ends".to_owned(),
            Some(None) => "its length is not a constant".to_owned(),
            Some(Some(_)) if has_loop(body) => "it holds a loop that stays".to_owned(),
            Some(Some(count)) if (count as usize).saturating_mul(usual_size(body) + 1) > limit as usize => {
                format!("{count} iterations would come to more than {limit} operations")
            }
            Some(Some(_)) => {
                "it leaves early around an atomic or a subgroup operation, or too much was unrolled before it"
                    .to_owned()
            }
        };
        missed.push((*span, format!("not unrolled fully, since {reason}")));
    });
    missed
}

fn private_arrays(c: &Compilation) -> Missed {
    let private = used_allocations(&c.function.body).into_iter().filter(|&alloc| !c.allocs[alloc].shared);
    let reason = |alloc| {
        let reason = promote::promotable_cells(&c.function.body, &c.allocs, alloc).err()?;
        Some((c.allocs[alloc].span, format!("this array is not kept in registers, since {reason}")))
    };
    private.filter_map(reason).collect()
}

fn tiling(c: &Compilation) -> Missed {
    let (span, reason) = match gpu::plan::obstacle(&c.function.body) {
        _ if c.tiling.items_each() > 1 => return Vec::new(),
        Some(obstacle) => obstacle,
        None if c.schedule.tile == [1; 3] && c.schedule.repeats == 1 => {
            (c.typed.span, "this variant's schedule asks for that")
        }
        None if effects::has_barrier(&c.function.body) => {
            (c.typed.span, "the launch is small, its shared arrays are large, or work-items may differ on a barrier")
        }
        None => (c.typed.span, "the launch is small, or the kernel or its private arrays are large"),
    };
    vec![(span, format!("each invocation runs one work-item, since {reason}"))]
}

fn atomics(c: &Compilation) -> Missed {
    let (body, mut missed) = (&c.function.body, Vec::new());
    let (used, candidates, is_ordered) =
        (used_values(body), privatise::candidates(body), any_op(body, privatise::is_ordered));
    walk_insts(body, &mut |inst| {
        let Op::Atomic(atomic, Access { space: Space::Global(origins), storage }, _) = inst.op else { return };
        let reason = match () {
            _ if atomic.combination(storage).is_none() => return,
            _ if inst.results.iter().any(|&old| used.contains(&old.into())) => "its old value is used",
            _ if is_ordered => "the kernel has barriers, fences or shared memory",
            _ if candidates.iter().all(|own| Origins::of(own.0) != origins) => {
                "the kernel uses the array in another way too"
            }
            _ if !c.schedule.privatises => "this variant's schedule does not ask for that",
            _ => "the array is large or overlaps another, the launch is small, or the device lacks this atomic there",
        };
        missed.push((inst.span, format!("this atomic is not combined in shared memory first, since {reason}")));
    });
    missed
}
