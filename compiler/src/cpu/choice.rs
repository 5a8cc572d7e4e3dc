//! Chooses between vectors and single work-items, and the shape of the groups where the user has named none.

use super::live::Liveness;
use super::shapes::{Shape, Shapes};
use crate::abi::conditions::ConditionBuilder;
use crate::abi::grid::{Grid, Tiling};
use crate::analysis::effects::{has_barrier, has_loop, observes_group};
use crate::error::Refusal;
use crate::ir::*;
use crate::typed::TypedKernel;

/// A mask must fit in one integer.
const MOST_LANES: u32 = 64;
/// Rows shorter than this leave too many lanes idle.
const LEAST_ROW: i64 = 4;
/// Accesses that only stream go fastest along whole rows.
const STREAMING_ROW: u32 = 256;
/// LLVM's time on masked code grows with the square of the places at which lanes may part.
const MOST_BRANCHES: usize = 128;
/// How much more the statements of a loop count than those around it.
const TURNS: f64 = 8.0;

pub struct Plan {
    pub lanes: u32,
    pub tiling: Tiling,
    /// Whether subgroups run on from one row of a group into the next, as they must where the kernel can see them.
    pub is_packed: bool,
    /// Whether every lane of every subgroup has a work-item.
    pub is_full: bool,
    /// Whether the loops stop at the end of the grid, so that the kernel need not look for it.
    pub is_clipped: bool,
    /// Whether it has so many branches that no more may be added, and that LLVM must not optimise it in vectors.
    pub has_many_branches: bool,
    shapes: Shapes,
}

impl Plan {
    /// Other work stays in 64 bits, so that an address is an exact linear function of the lane.
    pub fn gains_by_narrowing(&self, stmt: &Stmt) -> bool {
        let Stmt::Inst(inst) = stmt else { return false };
        let shapes = || inst.args.iter().map(|&arg| self.shapes.of_value(arg));
        shapes().any(|shape| shape != Shape::UNIFORM)
            && match inst.op {
                Op::Compare(..) => !shapes().any(Shape::is_vector),
                Op::Convert(_) | Op::Div(_) | Op::Mod(_) => true,
                _ => false,
            }
    }
}

pub fn plan(function: &Function, typed: &TypedKernel, conditions: &mut ConditionBuilder) -> Result<Plan, Refusal> {
    let cpu = typed.target.cpu.as_ref().ok_or_else(|| Refusal::new(typed.span, "this was not typed for the CPU"))?;
    let shapes = Shapes::of(function, &Liveness::of(&function.body), Shape::UNIFORM);
    let mut estimate = Estimate { shapes, lanes: cpu.lanes.into(), single: 0.0, vector: 0.0, scatters: false };
    estimate.body(&function.body, 1.0, 1.0);
    let has_subgroups = any_op(&function.body, |op| {
        matches!(op, Op::Subgroup(_) | Op::Id(Id::SubgroupLane | Id::Subgroup | Id::SubgroupCount))
    });
    let mut branches = 0;
    walk(&function.body, &mut |stmt| {
        let is_branch = matches!(stmt, Stmt::If { .. } | Stmt::Loop { .. } | Stmt::Inst(Inst { op: Op::Check(_), .. }));
        branches +=
            usize::from(is_branch && stmt.operands().iter().all(|&operand| !estimate.shapes.is_uniform(operand)));
    });
    let has_many_branches = branches > MOST_BRANCHES;
    let lanes = match has_subgroups {
        true => typed.target.subgroup_size,
        false if may_wait(&function.body) => 1,
        false if cpu.insists || !has_many_branches && estimate.favours_vectors() && has_long_rows(conditions) => {
            cpu.lanes
        }
        false => 1,
    };
    if lanes > MOST_LANES {
        return Err(Refusal::new(typed.span, format!("subgroups of {lanes} cannot run on the processor")));
    }
    let streams = !estimate.scatters && !has_loop(&function.body) && !observes_group(&function.body);
    let is_packed = has_subgroups && typed.grid.ndim() > 1;
    let is_clipped = !matches!(typed.grid, Grid::Groups(_)) && !is_packed && !has_barrier(&function.body);
    // A variant for each remainder of the grid's size would gain too little.
    let is_full = lanes == 1 || !is_clipped && conditions.want_multiple(Input::LocalSize(0), Type::I64, lanes.into());
    Ok(Plan {
        lanes,
        tiling: if streams { Tiling { row: STREAMING_ROW, ..Tiling::PLAIN } } else { Tiling::PLAIN },
        is_packed,
        is_full,
        is_clipped,
        has_many_branches,
        shapes: estimate.shapes,
    })
}

fn has_long_rows(conditions: &mut ConditionBuilder) -> bool {
    let (width, least) = (conditions.input(Input::LocalSize(0), Type::I64), conditions.constant(LEAST_ROW));
    conditions.sample.is_none()
        || conditions.all(|conditions| {
            conditions.want_length(0, LEAST_ROW) && width.is_some_and(|width| conditions.want(least, width))
        })
}

/// Whether a work-item may spin until another has done something, which it never would in the same vector.
fn may_wait(body: &[Stmt]) -> bool {
    let used = used_values(body);
    let looks = |stmt: &Stmt| matches!(stmt, Stmt::Inst(Inst { op: Op::Atomic(..), results, .. }) if results.iter().any(|&old| used.contains(&old.into())));
    let leaves = |stmt: &Stmt| matches!(stmt, Stmt::Exit(_));
    any_stmt(body, &|stmt| matches!(stmt, Stmt::Loop { body, .. } if any_stmt(body, &looks) && any_stmt(body, &leaves)))
}

/// The time of one work-item on its own, and of a whole vector, in simple instructions.
struct Estimate {
    shapes: Shapes,
    lanes: f64,
    single: f64,
    vector: f64,
    scatters: bool,
}

impl Estimate {
    fn favours_vectors(&self) -> bool {
        self.vector < self.single * self.lanes
    }

    /// `waste` is how many more turns a vector takes than an average work-item does.
    fn body(&mut self, body: &[Stmt], weight: f64, waste: f64) {
        for stmt in body {
            let (single, vector) = match stmt {
                Stmt::Inst(inst) => self.inst(inst),
                Stmt::Loop { label, body, .. } => {
                    self.body(body, weight * TURNS, waste * if self.shapes.is_split(*label) { 2.0 } else { 1.0 });
                    continue;
                }
                _ => {
                    stmt.bodies().for_each(|body| self.body(body, weight, waste));
                    (1.0, 4.0)
                }
            };
            self.single += weight * single;
            self.vector += weight * waste * vector;
        }
    }

    fn inst(&mut self, inst: &Inst) -> (f64, f64) {
        let is_vector = inst.results.iter().any(|temp| self.shapes.of_id(temp.id).is_vector());
        match &inst.op {
            Op::Get(_) | Op::Set(_) | Op::Input(_) | Op::Id(_) | Op::Bitcast => (0.0, 0.0),
            Op::Atomic(..) => (4.0, 20.0 * self.lanes),
            Op::Load(access) | Op::Store(access) => {
                let adjacent = match access.space {
                    Space::Private(_) => 0,
                    Space::Shared(_) => 1,
                    _ => access.storage.size().into(),
                };
                let scatters =
                    self.shapes.of_value(inst.args[0]).stride().is_none_or(|step| step != 0 && step != adjacent);
                self.scatters |= scatters;
                (1.0, if scatters { 5.0 * self.lanes } else { 2.0 })
            }
            Op::Div(_) | Op::Mod(_) if inst.args[1].constant().is_none() => {
                (10.0, if is_vector { 14.0 * self.lanes } else { 10.0 })
            }
            Op::Call(routine) => (routine.size as f64 / 2.0, routine.size as f64),
            Op::Barrier(_) => (10.0, 10.0),
            _ => (1.0, if is_vector { 3.0 } else { 1.0 }),
        }
    }
}
