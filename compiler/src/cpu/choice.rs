//! Decides whether a kernel runs vectorised or one work-item at a time, using a cost model. It also chooses the group
//! shape when the user gives none.

use super::live::Liveness;
use super::shapes::{Shape, Shapes};
use super::yields::may_spin;
use crate::abi::conditions::ConditionBuilder;
use crate::abi::grid::{Grid, Tiling};
use crate::abi::watch::Watch;
use crate::analysis::effects::{has_barrier, has_loop, observes_group};
use crate::error::Refusal;
use crate::ir::*;
use crate::typed::TypedKernel;

/// A mask must fit in a 64-bit integer.
const MAX_LANES: u32 = 64;
/// Rows shorter than this leave too many lanes idle.
const MIN_ROW: i64 = 4;
/// The group width for streaming kernels, which run fastest along whole rows.
const STREAMING_ROW: u32 = 256;
/// LLVM's compile time for masked code is quadratic in the number of divergent branches.
const MAX_BRANCHES: usize = 128;
/// The number of iterations that the cost model assumes for a loop.
const LOOP_WEIGHT: f64 = 8.0;

/// How a kernel's work-items map to lanes and loops.
pub struct Plan {
    pub lanes: u32,
    /// Why there is only one lane.
    pub scalar_because: Option<&'static str>,
    pub tiling: Tiling,
    /// Whether a subgroup continues from one row of its group into the next. Kernels that use subgroups require this.
    pub is_packed: bool,
    /// Whether the code is for the profiler's short run, whose lanes must be those of a GPU.
    pub stands_for_gpu: bool,
    /// Whether every lane of every subgroup has a work-item.
    pub is_full: bool,
    /// Whether the loop nest stops at the edge of the grid, so that the kernel needs no test for it.
    pub is_clipped: bool,
    /// Whether the kernel exceeds [`MAX_BRANCHES`]. Passes then add no branches, and vector code is not optimised.
    pub has_many_branches: bool,
    shapes: Shapes,
}

impl Plan {
    /// Whether a statement is faster in 32 bits. The rest stay in 64 bits, so that addresses remain exact linear
    /// functions of the lane.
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
    let mut estimate = CostModel { shapes, lanes: cpu.lanes.into(), scalar: 0.0, vector: 0.0, scatters: false };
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
    let has_many_branches = branches > MAX_BRANCHES;
    let scalar_because = match () {
        _ if has_subgroups => None,
        // Two lanes of one vector would deadlock if one waited for the other.
        _ if may_spin(&function.body) => Some("a loop may wait on an atomic for another work-item"),
        _ if cpu.insists => None,
        _ if has_many_branches => Some("it has too many branches on which work-items may differ"),
        _ if !estimate.favours_vectors() => {
            Some("its scattered accesses, atomics or divisions would be slower in vectors")
        }
        _ if !has_long_rows(conditions) => Some("the rows of the launch or of its groups are too short"),
        _ => None,
    };
    let lanes = if has_subgroups { typed.target.subgroup_size } else { scalar_because.map_or(cpu.lanes, |_| 1) };
    if lanes > MAX_LANES {
        return Err(Refusal::new(typed.span, format!("subgroups of {lanes} cannot run on the CPU")));
    }
    let stands_for_gpu = cpu.watch == Some(Watch::Costs);
    let streams = !stands_for_gpu && !estimate.scatters && !has_loop(&function.body) && !observes_group(&function.body);
    let is_packed = (has_subgroups || stands_for_gpu) && typed.grid.ndim() > 1;
    let is_clipped = !matches!(typed.grid, Grid::Groups(_)) && !is_packed && !has_barrier(&function.body);
    // A clipped row may end in a partial subgroup. Specialising on the grid size modulo the lanes would gain too
    // little.
    let is_full = lanes == 1 || !is_clipped && conditions.want_multiple(Input::LocalSize(0), Type::I64, lanes.into());
    Ok(Plan {
        lanes,
        scalar_because,
        tiling: if streams && !matches!(typed.grid, Grid::Groups(_)) {
            Tiling { row: STREAMING_ROW, ..Tiling::PLAIN }
        } else {
            Tiling::PLAIN
        },
        is_packed,
        stands_for_gpu,
        is_full,
        is_clipped,
        has_many_branches,
        shapes: estimate.shapes,
    })
}

fn has_long_rows(conditions: &mut ConditionBuilder) -> bool {
    let (width, least) = (conditions.input(Input::LocalSize(0), Type::I64), conditions.constant(MIN_ROW));
    conditions.sample.is_none()
        || conditions.all(|conditions| {
            conditions.want_length(0, MIN_ROW) && width.is_some_and(|width| conditions.want(least, width))
        })
}

/// Estimates the cost of one scalar work-item and of one whole vector, in units of a simple instruction.
struct CostModel {
    shapes: Shapes,
    lanes: f64,
    scalar: f64,
    vector: f64,
    scatters: bool,
}

impl CostModel {
    fn favours_vectors(&self) -> bool {
        self.vector < self.scalar * self.lanes
    }

    /// `weight` is how often the body runs. `waste` is the factor by which divergence makes a vector run more
    /// iterations than the average work-item.
    fn body(&mut self, body: &[Stmt], weight: f64, waste: f64) {
        for stmt in body {
            let (scalar, vector) = match stmt {
                Stmt::Inst(inst) => self.inst(inst),
                Stmt::Loop { label, body, .. } => {
                    self.body(body, weight * LOOP_WEIGHT, waste * if self.shapes.is_split(*label) { 2.0 } else { 1.0 });
                    continue;
                }
                _ => {
                    stmt.bodies().for_each(|body| self.body(body, weight, waste));
                    (1.0, 4.0)
                }
            };
            self.scalar += weight * scalar;
            self.vector += weight * waste * vector;
        }
    }

    /// Returns the scalar cost and the vector cost.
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
