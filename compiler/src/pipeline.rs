//! The named passes that take a typed kernel to the IR that LLVM gets, in order, for each kind of target.
//!
//! Verifying, printing and switching a pass off are done here, around the list, so a pass needs none of that.

use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use crate::abi::conditions::{ConditionBuilder, Node, tightest};
use crate::abi::grid::{Arrangement, Tiling};
use crate::abi::launch::Launch;
use crate::abi::schedule::Schedule;
use crate::abi::status::Site;
use crate::abi::watch::{Event, Watch};
use crate::analysis::remarks::{Remark, remarks};
use crate::analysis::{barriers, effects};
use crate::error::Error;
use crate::ir::verify::{self, Stage};
use crate::ir::{Allocations, Body, Function, Label, Op, Origins, any_op, print};
use crate::passes::precompute::HostProgram;
use crate::passes::privatise::Privatised;
use crate::passes::{self, checks, layout, lower};
use crate::source::Span;
use crate::typed::TypedKernel;
use crate::{cpu, gpu};

/// A kernel on its way through the passes, and what they have found out about it.
pub struct Compilation<'a> {
    pub typed: &'a TypedKernel,
    pub schedule: Schedule,
    pub function: Function,
    pub allocs: Allocations,
    pub conditions: ConditionBuilder<'a>,
    pub host_program: HostProgram,
    /// The loops that are known to end soon, and so need not poll the stop flag.
    short_loops: FxHashSet<Label>,
    /// An estimate of the operations that a work-item does.
    pub cost: Node,
    pub remarks: Vec<(Span, Remark)>,
    /// Whether no written array shares memory with another.
    pub disjoint: bool,
    pub constant: Origins,
    pub events: Vec<Event>,
    /// The kernel before any guard was added.
    fallback: Body,
    privatised: Vec<Privatised>,
    pub tiling: Tiling,
    pub sites: Vec<Site>,
    /// These two are set only for the CPU.
    pub plan: Option<cpu::Plan>,
    pub lowered: Option<cpu::Lowered>,
}

/// When a pass runs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// Always, since the result would be wrong without it.
    Required,
    /// Unless it is switched off by name.
    Optional,
    /// As `Optional`, but not under `debug=True`.
    Optimising,
    /// As `Optimising`, but not for the general variant, which should compile fast.
    Specialising,
    /// As `Specialising`, and only if the schedule is thorough.
    Thorough,
    /// Always. Afterwards the IR is in this stage.
    Lowering(Stage),
}
use Role::{Lowering, Optimising, Optional, Required, Specialising, Thorough};

/// Takes the name of a pass, the time that it took, and the kernel after it.
pub type Observer<'a> = &'a mut dyn FnMut(&'static str, Duration, &Compilation);

type Pass = (&'static str, Role, fn(&mut Compilation) -> Result<(), Error>);

/// An entry for a pass that cannot fail.
macro_rules! pass {
    ($name:literal, $role:expr, |$c:ident| $body:expr) => {
        ($name, $role, |$c| {
            $body;
            Ok(())
        })
    };
}

const SHARED: &[Pass] = &[
    pass!("drop-declarations", Required, |c| if c.watch() != Some(Watch::Races) {
        passes::instrument::drop_declarations(&mut c.function)
    }),
    pass!("expand-math", Required, |c| passes::expand_math(&mut c.function)),
    pass!("simplify", Required, |c| passes::simplify(&mut c.function)),
    pass!("narrow-floats", Optional, |c| passes::floats::narrow_floats(&mut c.function)),
    pass!("precompute", Optional, |c| c.precompute()),
    ("require-features", Required, |c| {
        passes::require::require(&c.function.body, &c.allocs, &c.typed.target)
            .map_err(|why| why.resolve(&c.typed.sources))
    }),
    pass!("fuse-products", Required, |c| passes::fuse_products(&mut c.function, &c.typed.target)),
    pass!("fix-inputs", Thorough, |c| passes::fix_inputs::fix_inputs(
        &mut c.function,
        &mut c.allocs,
        &mut c.conditions,
        c.typed,
        c.schedule.fixed
    )),
    pass!("unroll-fully", Thorough, |c| passes::unroll::unroll_fully(
        &mut c.function,
        c.schedule.unrolled_size as usize
    )),
    pass!("fold-tables", Specialising, |c| passes::tables::fold_tables(&mut c.function, &c.typed.tables)),
    pass!("promote-private", Thorough, |c| if c.watch() != Some(Watch::Races) {
        passes::promote::promote_private(&mut c.function, &c.allocs)
    }),
    pass!("bound-sums", Thorough, |c| if c.schedule.fixed != 0 {
        passes::sums::bound_sums(&mut c.function, &mut c.conditions, &c.typed.target)
    }),
    pass!("assume-contiguous", Specialising, |c| layout::assume_contiguous(&mut c.function, &mut c.conditions)),
    pass!("eliminate-checks", Optional, |c| (c.short_loops, c.cost) =
        checks::eliminate(&mut c.function, &mut c.conditions, &c.typed.target, c.schedule.is_thorough)),
    pass!("fold-active-lanes", Specialising, |c| passes::active_lanes::fold(
        &mut c.function,
        &mut c.conditions,
        c.typed
    )),
    pass!("expand-runs", Required, |c| passes::runs::expand_runs(&mut c.function, &mut c.conditions, &c.typed.target)),
    pass!("prefetch", Specialising, |c| if c.typed.target.cpu.is_none() {
        gpu::prefetch::prefetch(&mut c.function)
    }),
    pass!("lower-masks", Required, |c| if c.typed.tile_items.is_some() {
        passes::runs::lower_masks(&mut c.function, &c.typed.target)
    }),
    pass!("collect-remarks", Required, |c| c.remarks = remarks(&c.function, &c.short_loops, &c.typed.target)),
    pass!("assume-disjoint", Optional, |c| c.disjoint = layout::assume_disjoint(&c.function, &mut c.conditions)),
    pass!("instrument", Required, |c| if let Some(watch) = c.watch() {
        c.events = passes::instrument::instrument(&mut c.function, &c.typed.sources, watch)
    }),
];

const PRIVATISE: Pass = pass!("privatise-atomics", Thorough, |c| if c.schedule.privatises && c.watch().is_none() {
    c.privatised = passes::privatise::privatise(&mut c.function, &mut c.allocs, &mut c.conditions, &c.typed.target)
});

const GPU: &[Pass] = &[
    pass!("join-ids", Thorough, |c| gpu::ids::join_ids(&mut c.function, &mut c.conditions, c.typed.grid)),
    pass!("assume-constant", Thorough, |c| c.constant = layout::assume_constant(&c.function, &mut c.conditions)),
    pass!("add-polls", Required, |c| c.add_polls()),
    pass!("plan-tiling", Thorough, |c| c.tiling =
        gpu::plan::plan_tiling(&mut c.function, &c.allocs, &mut c.conditions, c.typed, &c.schedule)),
    pass!("guard-edges", Thorough, |c| if c.schedule.guards_edges {
        c.keep_fallback();
        gpu::guards::guard_edges(&mut c.function, &mut c.conditions, &c.typed.target, &c.tiling)
    }),
    pass!("guard-checks", Thorough, |c| if c.schedule.guards_checks {
        c.keep_fallback();
        gpu::guards::guard_checks(&mut c.function, &mut c.conditions, &c.tiling)
    }),
    pass!("guard-math", Thorough, |c| if c.schedule.guards_math {
        c.keep_fallback();
        gpu::guards::guard_math(&mut c.function, &c.tiling)
    }),
    // A repeated loop would make the variables around a barrier look as if lanes could disagree on them.
    pass!("speculate", Thorough, |c| if !matches!(
        c.tiling.arrangement,
        Arrangement::AcrossGroups | Arrangement::WithinGroup
    ) {
        c.keep_fallback();
        gpu::speculate::speculate(&mut c.function, c.typed.checks_every_index)
    }),
    pass!("coarsen", Required, |c| if c.tiling.items_each() > 1 {
        c.keep_fallback();
        gpu::coarsen::coarsen(
            &mut c.function,
            &mut c.allocs,
            &mut c.conditions,
            &c.tiling,
            &c.typed.target,
            c.schedule.guards_edges,
        )
    }),
    pass!("unroll", Thorough, |c| gpu::unroll::unroll(&mut c.function, &mut c.conditions, c.schedule.round)),
    pass!("split-addresses", Thorough, |c| gpu::addresses::split_constants(&mut c.function)),
    pass!("vectorise-accesses", Thorough, |c| gpu::vectorise::vectorise_accesses(
        &mut c.function,
        &mut c.conditions,
        &c.typed.target
    )),
    pass!("attach-fallback", Required, |c| gpu::fallback::attach_fallback(
        &mut c.function,
        std::mem::take(&mut c.fallback),
        &c.conditions,
        &c.tiling
    )),
    PRIVATISE,
    pass!("read-before-atomics", Thorough, |c| if c.schedule.reads_first {
        gpu::atomics::read_first(&mut c.function)
    }),
    pass!("step-pointers", Thorough, |c| gpu::pointers::step_pointers(&mut c.function)),
    pass!("narrow", Optimising, |c| passes::narrow::narrow(
        &mut c.function,
        &mut c.conditions,
        &c.typed.target,
        c.tiling,
        &|_| true
    )),
    pass!("anchor-exits", Required, |c| gpu::convergence::anchor_loop_exits(&mut c.function)),
    pass!("lower-atomics", Required, |c| lower::atomics::expand(&mut c.function, &mut c.allocs, &c.typed.target)),
    pass!("lower-control", Lowering(Stage::Control), |c| {
        let coverage = lower::Coverage::narrowest(c.tiling, c.typed.grid, &mut c.conditions);
        c.sites = lower::control(&mut c.function, &mut c.allocs, c.typed, Some(coverage), &c.privatised, false)
    }),
    pass!("lower-operations", Lowering(Stage::Machine), |c| lower::operations(&mut c.function, &c.typed.target)),
];

const CPU: &[Pass] = &[
    PRIVATISE,
    ("plan-lanes", Required, |c| {
        let plan = cpu::plan(&c.function, c.typed, &mut c.conditions).map_err(|why| why.resolve(&c.typed.sources))?;
        (c.tiling, c.plan) = (plan.tiling, Some(plan));
        Ok(())
    }),
    pass!("unwrap-indices", Optional, |c| if let Some(plan) = &c.plan {
        cpu::unwrap_indices(&mut c.function, plan)
    }),
    pass!("narrow", Optimising, |c| if let Some(plan) = c.plan.as_ref().filter(|plan| plan.lanes > 1) {
        passes::narrow::narrow(&mut c.function, &mut c.conditions, &c.typed.target, Tiling::PLAIN, &|stmt| {
            plan.gains_by_narrowing(stmt)
        })
    }),
    pass!("add-yields", Required, |c| cpu::add_yields(&mut c.function, &c.short_loops)),
    pass!("add-polls", Required, |c| passes::polls::add_polls(&mut c.function, &c.short_loops, true)),
    pass!("lower-atomics", Required, |c| lower::atomics::expand(&mut c.function, &mut c.allocs, &c.typed.target)),
    pass!("lower-control", Lowering(Stage::Control), |c| {
        let coverage = c.plan.as_ref().filter(|plan| !plan.is_clipped).map(|_| lower::Coverage::PLAIN);
        let is_vectorised = c.plan.as_ref().is_some_and(|plan| plan.lanes > 1);
        c.sites = lower::control(&mut c.function, &mut c.allocs, c.typed, coverage, &[], is_vectorised)
    }),
    pass!("vectorise-lanes", Lowering(Stage::Vector), |c| {
        c.lowered = c.plan.as_ref().map(|plan| cpu::kernel(&mut c.function, &c.allocs, c.typed, plan, &c.privatised))
    }),
];

/// The cost of a work-item when the pass that estimates it is switched off.
const UNKNOWN_COST: i64 = 1 << 16;

#[cfg(test)]
pub fn all_passes() -> impl Iterator<Item = &'static str> {
    [SHARED, GPU, CPU].into_iter().flatten().map(|pass| pass.0)
}

/// The names of the passes that can be switched off, for any target.
pub fn optional_passes() -> Vec<&'static str> {
    let optional = [SHARED, GPU, CPU].into_iter().flatten().filter(|pass| !matches!(pass.1, Required | Lowering(_)));
    let mut seen = FxHashSet::default();
    optional.map(|pass| pass.0).filter(|name| seen.insert(*name)).collect()
}

/// Runs the target's passes for launches like `sample`, or without one, for every launch. `observe` sees the kernel
/// as it was typed, and then after each pass.
pub fn run<'a>(
    typed: &'a TypedKernel,
    sample: Option<&'a Launch>,
    schedule: Schedule,
    observe: Observer,
) -> Result<Compilation<'a>, Error> {
    let own = if typed.target.cpu.is_some() { CPU } else { GPU };
    run_passes(Compilation::new(typed, sample, schedule), own, observe)
}

/// The kernel as the passes that depend on its tiling will find it.
pub fn before_scheduling<'a>(
    typed: &'a TypedKernel,
    sample: &'a Launch,
    schedule: Schedule,
) -> Result<Compilation<'a>, Error> {
    let own = GPU.split(|pass| pass.0 == "plan-tiling").next().unwrap_or_default();
    run_passes(Compilation::new(typed, Some(sample), schedule), own, &mut |_, _, _| {})
}

fn run_passes<'a>(mut compilation: Compilation<'a>, own: &[Pass], observe: Observer) -> Result<Compilation<'a>, Error> {
    let Compilation { typed, schedule, .. } = compilation;
    let (options, is_specialised) = (&typed.target.pipeline, compilation.conditions.sample.is_some());
    let runs = |&&(name, role, _): &&Pass| match role {
        Required | Lowering(_) => true,
        _ if options.disabled.iter().any(|disabled| disabled == name) => false,
        Optional => true,
        Optimising => !typed.options.debug,
        Specialising => is_specialised,
        Thorough => schedule.is_thorough,
    };
    let (start, mut stage): (Pass, _) = (("typing", Required, |_| Ok(())), Stage::Typed);
    for &(name, role, pass) in [&start].into_iter().chain(SHARED).chain(own).filter(runs) {
        let start = Instant::now();
        pass(&mut compilation)?;
        let elapsed = start.elapsed();
        if let Lowering(next) = role {
            stage = next;
        }
        if options.verifies {
            compilation.verify(stage).map_err(|problem| Error::Bug {
                message: format!("after `{name}`, {problem}"),
                ir: compilation.text(),
            })?;
        }
        observe(name, elapsed, &compilation);
    }
    Ok(compilation)
}

impl<'a> Compilation<'a> {
    fn new(typed: &'a TypedKernel, sample: Option<&'a Launch>, schedule: Schedule) -> Self {
        let mut conditions = ConditionBuilder::new(sample.filter(|_| !typed.options.debug));
        // The front end has already scheduled a kernel over tiles.
        let schedule =
            if conditions.sample.is_some() && typed.tile_items.is_none() { schedule } else { Schedule::QUICK };
        Compilation {
            typed,
            function: typed.function.clone(),
            allocs: typed.allocs.clone(),
            cost: conditions.constant(UNKNOWN_COST),
            conditions,
            host_program: HostProgram::default(),
            short_loops: FxHashSet::default(),
            remarks: Vec::new(),
            disjoint: false,
            constant: Origins::default(),
            events: Vec::new(),
            schedule,
            fallback: Vec::new(),
            privatised: Vec::new(),
            tiling: Tiling::PLAIN,
            sites: Vec::new(),
            plan: None,
            lowered: None,
        }
    }

    /// The IR as it is now, and then as comments, what the passes have decided and what they assume of the launch.
    pub fn text(&self) -> String {
        let names = &self.typed.slot_names;
        let constant: Vec<_> = self.constant.slots().map(|slot| names[usize::from(slot)].as_str()).collect();
        let required = tightest(&self.conditions, &self.conditions.required).into_iter();
        let comments =
            [
                (self.tiling.items_each() > 1).then(|| self.tiling.to_string()),
                self.plan.as_ref().map(|plan| format!("{} lanes", plan.lanes)),
                (!constant.is_empty()).then(|| format!("nothing writes {}", constant.join(", "))),
                self.disjoint.then(|| "written arrays are disjoint".to_owned()),
            ]
            .into_iter()
            .flatten()
            .chain(self.remarks.iter().map(|remark| format!("remark: {}", remark.1.text())))
            .chain(required.map(|(a, b)| {
                format!("assumes {} <= {}", self.conditions.text(a, names), self.conditions.text(b, names))
            }));
        comments
            .fold(print::function(&self.function, &self.allocs, names), |text, comment| text + "; " + &comment + "\n")
    }

    fn verify(&self, stage: Stage) -> Result<(), String> {
        verify::function(&self.function, stage)?;
        // The guard against that driver's padding lanes puts the whole kernel under a condition on the work-item.
        let promises_barriers =
            matches!(stage, Stage::Control | Stage::Machine) && !self.typed.target.is_old_lavapipe();
        if promises_barriers && effects::has_barrier(&self.function.body) && !barriers::are_uniform(&self.function) {
            return Err("only part of a group may reach a barrier".to_owned());
        }
        Ok(())
    }

    /// The tool that the kernel is being compiled for, if any.
    fn watch(&self) -> Option<Watch> {
        self.typed.target.cpu.as_ref()?.watch
    }

    fn precompute(&mut self) {
        // A device function on its own is shown as a kernel would run it, on values that the host does not have.
        if !any_op(&self.function.body, |op| *op == Op::Keep) {
            self.host_program = passes::precompute::precompute(&mut self.function);
        }
    }

    /// Call this before adding a guard.
    fn keep_fallback(&mut self) {
        if self.fallback.is_empty() {
            self.fallback = self.function.body.clone();
        }
    }

    fn add_polls(&mut self) {
        passes::polls::add_polls(&mut self.function, &self.short_loops, self.schedule.is_thorough);
        if !self.typed.options.debug {
            passes::simplify(&mut self.function);
        }
    }
}
