//! Keeps helpers parsed and typed from one typing of a kernel to the next, so that an edit costs only what it touched.
//!
//! Typing is a function of a helper's source, its arguments, the target, and the host's answers about the names in it. So
//! an instance is kept with those questions. They are asked again, which also gives the host its dependencies, and if each
//! answer is the same, so is the instance. That is done for helpers that call no other and make no array.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::call::{Instance, InstanceKey};
use super::{Probes, Purpose, Res, Scope, Val};
use crate::abi::grid::Grid;
use crate::abi::target::Target;
use crate::error::Refusal;
use crate::host::{ConstantExpr, Environment, HostValue};
use crate::ir::Handle;
use crate::source::Source;
use crate::syntax::{self, FunctionDef, Liveness};

/// The entries of each cache, and how many of those may be versions of one function.
const KEPT: usize = 256;
const KEPT_VERSIONS: usize = 8;

/// Oldest first.
struct Cache<T>(Mutex<VecDeque<(Arc<Source>, Arc<T>)>>);

static PARSED: Cache<Parsed> = Cache(Mutex::new(VecDeque::new()));
static TYPED: Cache<Typed> = Cache(Mutex::new(VecDeque::new()));

impl<T> Cache<T> {
    /// The newest entry for this source that suits.
    fn find(&self, source: &Source, suits: impl Fn(&T) -> bool) -> Option<Arc<T>> {
        self.0.lock().iter().rev().find(|entry| *entry.0 == *source && suits(&entry.1)).map(|entry| entry.1.clone())
    }

    fn keep(&self, source: &Arc<Source>, entry: Arc<T>) {
        let mut entries = self.0.lock();
        let versions = Vec::from_iter((0..entries.len()).filter(|&index| entries[index].0.function == source.function));
        if versions.len() == KEPT_VERSIONS {
            entries.remove(versions[0]);
        } else if entries.len() == KEPT {
            entries.pop_front();
        }
        entries.push_back((source.clone(), entry));
    }
}

pub fn forget_helpers() {
    PARSED.0.lock().clear();
    TYPED.0.lock().clear();
}

pub(super) struct Parsed {
    pub tree: Arc<FunctionDef>,
    pub liveness: Arc<Liveness>,
}

impl Parsed {
    /// `index` is the source's among those of the kernel, which its spans hold.
    pub fn of(source: &Source, index: u32) -> Result<Arc<Parsed>, Refusal> {
        let tree = Arc::new(syntax::parse(source, index)?);
        Ok(Arc::new(Parsed { liveness: Arc::new(Liveness::of(&tree)), tree }))
    }

    pub fn of_helper(source: &Arc<Source>, index: u32) -> Result<Arc<Parsed>, Refusal> {
        if let Some(parsed) = PARSED.find(source, |parsed| parsed.tree.span.source == index) {
            return Ok(parsed);
        }
        Parsed::of(source, index).inspect(|parsed| PARSED.keep(source, parsed.clone()))
    }
}

pub(super) enum Question {
    Global(Handle, String),
    Attribute(Handle, String),
    Member(Handle, String),
    Constant(Handle, ConstantExpr),
    Operation(String, Vec<HostValue>),
}

/// An error says why an operation cannot be done.
pub(super) type Answer = Result<Option<HostValue>, String>;

impl Question {
    fn put_to(&self, env: &mut dyn Environment) -> Answer {
        match self {
            Question::Global(function, name) => Ok(env.global(*function, name)),
            Question::Attribute(object, name) => Ok(env.attribute(*object, name)),
            Question::Member(class, name) => Ok(env.member(*class, name)),
            Question::Constant(function, expression) => Ok(env.constant(*function, expression)),
            Question::Operation(operator, operands) => env.operate(operator, operands).map(Some),
        }
    }
}

/// What typing has done besides making IR.
#[derive(Default)]
pub(super) struct Tally {
    questions: Vec<(Question, Answer)>,
    /// Whether it called a helper, or took a slot of the launch.
    pub is_entangled: bool,
    pub has_unchecked_index: bool,
    pub reads_strides: bool,
    pub constant_powers: usize,
    pub reused: usize,
}

impl Tally {
    fn add_counts(&mut self, inner: &Tally) {
        self.has_unchecked_index |= inner.has_unchecked_index;
        self.reads_strides |= inner.reads_strides;
        self.constant_powers += inner.constant_powers;
        self.reused += inner.reused;
    }
}

struct Typed {
    key: InstanceKey,
    /// The source's index, and the routine's name.
    names: (u32, String),
    setting: (Target, Grid, Purpose),
    tally: Tally,
    instance: Arc<Instance>,
}

/// Whether a value refers to nothing that belongs to one typing.
pub(super) fn stands_alone(val: &Val, may_be_array: bool) -> bool {
    match val {
        Val::Number(_) | Val::None => true,
        Val::View(view) => may_be_array && view.space.alloc().is_none(),
        Val::Compound(_, parts) => parts.iter().all(|part| stands_alone(part, may_be_array)),
        _ => false,
    }
}

impl Scope<'_, '_> {
    pub(super) fn ask(&mut self, question: Question) -> Answer {
        let answer = question.put_to(self.typer.env);
        // The library's names never change.
        if !self.typer.is_in_library() {
            self.typer.tally.questions.push((question, answer.clone()));
        }
        answer
    }

    pub(super) fn attribute_of(&mut self, object: Handle, name: &str) -> Option<HostValue> {
        self.ask(Question::Attribute(object, name.to_owned())).ok()?
    }

    /// Finds a helper's instance from an earlier typing, or has `instantiate` make it.
    pub(super) fn reuse_or(
        &mut self,
        (source, index): (&Arc<Source>, u32),
        key: &InstanceKey,
        name: &str,
        instantiate: impl FnOnce(&mut Self) -> Res<Arc<Instance>>,
    ) -> Res<Arc<Instance>> {
        let typer = &mut *self.typer;
        let may_reuse = typer.probes == Probes::default()
            && typer.spoilt_operands.is_empty()
            && key.arguments.iter().all(|val| stands_alone(val, true));
        let suits = |typed: &Typed| {
            let (target, grid, purpose) = &typed.setting;
            (typed.names.0, &*typed.names.1, &typed.key) == (index, name, key)
                && (target, *grid, *purpose) == (typer.target, typer.grid, typer.purpose)
        };
        // Up to the first answer that differs, these are the questions that typing would ask.
        if let Some(typed) = TYPED.find(source, suits).filter(|_| may_reuse)
            && typed.tally.questions.iter().all(|(question, answer)| question.put_to(typer.env) == *answer)
        {
            typer.tally.add_counts(&typed.tally);
            typer.tally.reused += 1;
            return Ok(typed.instance.clone());
        }
        let (outer, needed_extents) = (std::mem::take(&mut typer.tally), std::mem::take(&mut typer.needs_extents));
        let made = instantiate(self);
        let typer = &mut *self.typer;
        let (tally, needs_extents) = (std::mem::replace(&mut typer.tally, outer), typer.needs_extents);
        typer.tally.add_counts(&tally);
        typer.needs_extents |= needed_extents;
        let instance = made?;
        if may_reuse && !tally.is_entangled && !needs_extents && instance.stands_alone() {
            let (names, setting) = ((index, name.to_owned()), (typer.target.clone(), typer.grid, typer.purpose));
            TYPED.keep(source, Arc::new(Typed { key: key.clone(), names, setting, tally, instance: instance.clone() }));
        }
        Ok(instance)
    }
}
