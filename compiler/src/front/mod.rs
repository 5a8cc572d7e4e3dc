//! The front end. It interprets a function abstractly over [`Val`]s, which infers its types and emits its IR in one walk.
//!
//! Each function is typed once for each structure of its arguments. Every refusal of the user's code comes from
//! here, except that of a feature which the device lacks: only the finished kernel shows what it really needs.

/// Declares an enum whose variants have names in Python, with `named` and `name` to convert between the two.
macro_rules! named_enum {
    ($(#[$doc:meta])* $enum:ident { $($variant:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $enum { $($variant),* }

        impl $enum {
            pub const NAMED: &[(&str, $enum)] = &[$(($name, $enum::$variant)),*];

            pub fn named(name: &str) -> Option<$enum> {
                Self::NAMED.iter().find(|entry| entry.0 == name).map(|entry| entry.1)
            }

            #[allow(dead_code, reason = "only some of these enums appear in messages")]
            pub fn name(self) -> &'static str {
                Self::NAMED[self as usize].0
            }
        }
    };
}

mod arithmetic;
mod array_expression;
mod atomic;
mod attribute;
mod bits;
mod builtin;
mod call;
mod constants;
mod convert;
mod cuda;
mod effects;
mod expression;
mod fields;
mod index;
mod integers;
mod intrinsic;
mod join;
mod loops;
mod math;
mod memory;
mod numpy;
mod overlap;
mod private;

mod python;
mod reduction;
mod reuse;
mod special;
mod statement;
mod structs;
mod subgroup;
mod text;
mod tiles;
mod trace;
mod ufunc;
mod value;
mod work_item;

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::abi::grid::Grid;
use crate::abi::launch::Launch;
use crate::abi::target::Target;
use crate::error::{Error, Refusal};
use crate::host::{ArgumentType, ArrayType, Environment, FunctionInfo, HostValue, Options, Role};
use crate::ir::dtype::{Element, Scalar};
use crate::ir::{
    Allocation, Allocations, Body, Builder, Handle, Ids, Input, Label, Message, Op, Origins, Space, Type, Value,
};
use crate::source::{Sources, Span};
use crate::syntax::{FunctionDef, Liveness, Param};
use crate::typed::{Annotation, Table, TypedKernel};
use crate::{analysis, limits, passes};
pub use reuse::forget_helpers;
use reuse::{Parsed, Tally};

pub use trace::Traced;
pub use ufunc::ufunc_names;

use call::{Instance, InstanceKey};
use effects::Effect;
use join::{Binding, Edge};
use loops::LoopTargets;
use value::{Enum, ItemKind, Number, Tag, Val, View};

/// What to compile.
pub struct Request<'a> {
    pub function: Handle,
    pub arguments: &'a [ArgumentType],
    pub grid: Grid,
    pub target: &'a Target,
    pub purpose: Purpose,
    pub probes: Probes,
    /// The arguments that have these types. Only the arrays' shapes are read, and only if the kernel needs them.
    pub launch: &'a Launch,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Launch,
    /// The simulator also allows calls of the debugger.
    Simulate,
    /// A device function on its own, to find its mistakes.
    CheckHelper,
}

/// What the inspection tools add to a kernel.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Probes {
    pub traced: Option<Traced>,
    /// Whether an operation faults if it makes a NaN or an infinity.
    pub checks_nan: bool,
}

/// Takes an axis and its extent, and says whether that extent becomes a compile-time constant.
type Fixes = fn(usize, i64) -> bool;

/// The choices of constant extents, in the order in which they are tried. Every constant extent makes the typed kernel
/// fit fewer launches, so the short inner axes of points and small matrices are tried first.
const FIXED_EXTENTS: [Fixes; 4] =
    [|_, _| false, |axis, extent| axis > 0 && extent <= 16, |axis, _| axis > 0, |_, _| true];

/// Types a kernel for one signature. An array expression can be stored only if its shape is constant, so a kernel that
/// needs to store one is typed again with some of this launch's extents as constants.
pub fn type_kernel(env: &mut dyn Environment, request: &Request) -> Result<TypedKernel, Error> {
    let mut learnt = Learnt::default();
    let mut typed = type_until_settled(env, request, &mut learnt)?;
    if std::mem::take(&mut learnt.tiles.has_units) {
        let target = Target { matrix_units: Vec::new(), ..request.target.clone() };
        let plain = type_until_settled(env, &Request { target: &target, ..*request }, &mut learnt)?;
        typed.without_units = Some(Box::new(plain));
    }
    Ok(typed)
}

/// What one attempt at typing passes on to the next.
#[derive(Default)]
struct Learnt {
    spoilt_operands: FxHashSet<Span>,
    fields: fields::Assigned,
    tiles: tiles::Plan,
}

fn type_until_settled(env: &mut dyn Environment, request: &Request, learnt: &mut Learnt) -> Result<TypedKernel, Error> {
    let mut first_refusal = None;
    for fixes in FIXED_EXTENTS {
        let attempt = loop {
            let known = learnt.spoilt_operands.len();
            let attempt = type_with_extents(env, request, fixes, learnt);
            if learnt.fields.settle() & learnt.tiles.settle() && learnt.spoilt_operands.len() == known {
                break attempt;
            }
        };
        match attempt {
            (Err(refusal), true) => first_refusal = first_refusal.or(Some(refusal)),
            (outcome, _) => return outcome,
        }
    }
    Err(first_refusal.unwrap_or_else(|| Error::bug("a kernel was never typed")))
}

/// One attempt at typing. The flag says whether more constant extents might avoid a refusal.
fn type_with_extents(
    env: &mut dyn Environment,
    request: &Request,
    fixes: Fixes,
    learnt: &mut Learnt,
) -> (Result<TypedKernel, Error>, bool) {
    let mut typer = Typer {
        env,
        target: request.target,
        grid: request.grid,
        purpose: request.purpose,
        probes: request.probes,
        launch: request.launch,
        fixes,
        fixed_extents: Vec::new(),
        needs_extents: false,
        needs_warps: false,
        dynamic_shared: None,
        spoilt_operands: &mut learnt.spoilt_operands,
        fields: &mut learnt.fields,
        tiles: &mut learnt.tiles,
        scratch: None,
        sources: Sources::default(),
        allocs: Allocations::default(),
        slot_names: Vec::new(),
        definitions: FxHashMap::default(),
        instances: FxHashMap::default(),
        sites: FxHashMap::default(),
        active: Vec::new(),
        scopes: 0,
        ordinals: FxHashMap::default(),
        tally: Tally::default(),
        tables: Vec::new(),

        operations: 0,
    };
    let outcome = match typer.kernel(request) {
        Ok(kernel) => Ok(kernel),
        // The CPU's subgroups can have any size.
        Err(_) if typer.needs_warps && request.target.cpu.is_some() => {
            let target = Target { subgroup_size: cuda::WARP, ..request.target.clone() };
            return type_with_extents(env, &Request { target: &target, ..*request }, fixes, learnt);
        }
        Err(Stop::Refused(refusal)) => Err(refusal.resolve(&typer.sources)),
        Err(Stop::Diverged) => Err(Error::bug("a path that ends escaped its function")),
    };
    (outcome, typer.needs_extents)
}

/// Why typing a piece of code gave no value.
enum Stop {
    Refused(Box<Refusal>),
    /// Control never gets past it.
    Diverged,
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Stop {
        Stop::Refused(Box::new(refusal))
    }
}

type Res<T> = Result<T, Stop>;

/// A parsed function.
struct Definition {
    handle: Handle,
    info: FunctionInfo,
    tree: Arc<FunctionDef>,
    liveness: Arc<Liveness>,
}

/// The state that all the functions of one kernel share while it is typed.
struct Typer<'a> {
    env: &'a mut dyn Environment,
    target: &'a Target,
    grid: Grid,
    purpose: Purpose,
    probes: Probes,
    launch: &'a Launch,
    fixes: Fixes,
    fixed_extents: Vec<(Input, i64)>,
    /// Whether an array expression was refused for having no constant shape.
    needs_extents: bool,
    /// Whether an operation on CUDA's warps was refused because the subgroups are narrower.
    needs_warps: bool,
    /// The element type and the allocation of CUDA's dynamic shared memory.
    dynamic_shared: Option<(Element, Allocation)>,
    /// The operands that must be stored, since something writes to their own operands before they are used.
    spoilt_operands: &'a mut FxHashSet<Span>,
    fields: &'a mut fields::Assigned,
    tiles: &'a mut tiles::Plan,
    /// The shared array through which tiles pass.
    scratch: Option<Allocation>,
    sources: Sources,
    allocs: Allocations,
    slot_names: Vec<String>,
    definitions: FxHashMap<Handle, Rc<Definition>>,
    instances: FxHashMap<InstanceKey, Arc<Instance>>,
    /// The allocation for each place in the source that makes an array. It is reused when a loop is typed again.
    sites: FxHashMap<private::Site, Allocation>,
    /// The calls being typed, outermost first.
    active: Vec<Handle>,
    scopes: u32,
    /// How many instances there are of each name.
    ordinals: FxHashMap<String, u32>,
    tally: Tally,
    tables: Vec<Table>,
    operations: usize,
}

/// One function being typed.
struct Scope<'t, 'a> {
    typer: &'t mut Typer<'a>,
    def: Rc<Definition>,
    id: u32,
    options: Options,
    b: Builder,
    locals: Vec<Option<Binding>>,
    loops: Vec<LoopTargets>,

    exit: Label,
    returns: Vec<Edge>,
    /// The contents of each edge's fix-up block, which are known only once its join has been typed.
    patches: FxHashMap<Label, Body>,
    /// The type that each variable of a loop reached, by the loop's offset and the values that it started from. This
    /// avoids repeating the search for a fixed point whenever an enclosing loop is typed again.
    loop_types: FxHashMap<(u32, Vec<Val>), Vec<Option<Scalar>>>,
    /// Every effect so far, and its place.
    effects: Vec<(Effect, Span)>,
    allocation_count: u32,
    has_lazy_values: bool,
    annotations: Vec<(Span, Annotation)>,
}

impl<'a> Typer<'a> {
    fn definition(&mut self, handle: Handle, span: Span) -> Res<Rc<Definition>> {
        if let Some(definition) = self.definitions.get(&handle) {
            return Ok(definition.clone());
        }
        let info = self.env.function(handle).map_err(|message| Refusal::new(span, message))?;
        let index = if info.role == Role::Library { Span::NONE.source } else { self.sources.add(info.source.clone()) };
        let parsed = if info.role == Role::Helper {
            Parsed::of_helper(&info.source, index)
        } else {
            Parsed::of(&info.source, index)
        }?;
        let definition =
            Rc::new(Definition { handle, info, tree: parsed.tree.clone(), liveness: parsed.liveness.clone() });
        self.definitions.insert(handle, definition.clone());
        Ok(definition)
    }

    fn is_in_library(&self) -> bool {
        self.active.iter().any(|handle| self.definitions[handle].info.role == Role::Library)
    }

    /// Numbers the instances of the user's functions in a way that does not depend on what the process has cached.
    fn ordinal(&mut self, name: &str) -> u32 {
        let is_in_library = self.is_in_library();
        let count = self.ordinals.entry(name.to_owned()).or_default();
        *count += u32::from(!is_in_library);
        *count
    }

    fn scope<'t>(&'t mut self, def: Rc<Definition>, options: Options, ids: Ids) -> Scope<'t, 'a> {
        self.scopes += 1;
        let mut b = Builder::new(ids);
        b.span = def.tree.span;
        Scope {
            id: self.scopes,
            typer: self,
            locals: vec![None; def.tree.symbols.len()],
            def,
            options,
            exit: b.label(),
            b,
            loops: Vec::new(),
            returns: Vec::new(),
            patches: FxHashMap::default(),
            loop_types: FxHashMap::default(),
            effects: Vec::new(),
            allocation_count: 0,
            has_lazy_values: false,
            annotations: Vec::new(),
        }
    }

    fn kernel(&mut self, request: &Request) -> Res<TypedKernel> {
        let def = self.definition(request.function, Span::NONE)?;
        let options = Options::default().with(def.info.options);
        self.active.push(def.handle);
        let mut scope = self.scope(def.clone(), options, Ids::default());
        let name_at = |position| {
            def.tree.params.get(position).map_or("args", |param: &Param| &def.tree.symbols[param.symbol].name)
        };
        let (mut types, mut arguments) = (Vec::from_iter(request.arguments), Vec::new());
        // A method takes the item after its object.
        if let ([ArgumentType::Item(_) | ArgumentType::NdItem(_), ArgumentType::Tuple(..), ..], "self") =
            (request.arguments, name_at(0))
        {
            types.swap(0, 1);
        }
        for (position, ty) in types.into_iter().enumerate() {
            let name = name_at(position);
            arguments.push(scope.argument(ty, name)?);
        }
        let arguments = scope.match_arguments(&def, arguments, Vec::new())?;
        let returned = scope.run(arguments)?;
        let results = returned.as_ref().and_then(|val| {
            val.items().unwrap_or(std::slice::from_ref(val)).iter().map(|item| Some(item.as_number()?.ty)).collect()
        });
        for result in returned.iter().flat_map(Val::leaves) {
            scope.b.effect(Op::Keep, &[result]);
        }
        let annotations = std::mem::take(&mut scope.annotations).into();
        let mut function = scope.finish(Vec::new(), Vec::new());
        if analysis::effects::size(&function.body) > limits::OPERATIONS {
            return Err(too_large(def.tree.span));
        }
        passes::inline_calls(&mut function);
        let tile_items = matches!(request.grid, Grid::Tiles(_)).then(|| self.tiles.items(self.target));
        if let Some(traced) = self.probes.traced {
            trace::restrict(&mut function, traced, tile_items.is_some());
        }
        if tile_items.is_some() {
            tiles::once::act_once(&mut function, &mut self.allocs);
        }
        self.allocs.resolve(&mut function.body);
        let factors = self.tiles.factors(&function.body).filter(|_| !self.tally.reads_strides);
        Ok(TypedKernel {
            observes_group: tile_items.is_some() || analysis::effects::observes_group(&function.body),
            written: analysis::effects::written(&function.body),
            checks_every_index: !self.tally.has_unchecked_index,
            function,
            allocs: std::mem::take(&mut self.allocs),
            sources: std::mem::take(&mut self.sources),
            span: def.tree.span,
            grid: tile_items.map_or(request.grid, |_| Grid::Groups(request.grid.ndim())),
            tile_items,
            without_units: None,
            factors,
            options,
            target: request.target.clone(),
            slot_names: std::mem::take(&mut self.slot_names),
            annotations,
            results,
            fixed_extents: std::mem::take(&mut self.fixed_extents),
            constant_powers: self.tally.constant_powers,
            reused_helpers: self.tally.reused,
            tables: std::mem::take(&mut self.tables),
        })
    }
}

fn too_large(span: Span) -> Stop {
    let message = format!("this kernel grows past {} operations", limits::OPERATIONS);
    Refusal::new(span, message)
        .hint("Device functions are inlined and loops over tuples unrolled: use `range` loops.")
        .into()
}

impl Scope<'_, '_> {
    fn refusal(&self, message: impl Into<String>) -> Refusal {
        Refusal::new(self.b.span, message)
    }

    fn refuse<T>(&self, message: impl Into<String>) -> Res<T> {
        Err(self.refusal(message).into())
    }

    fn refuse_with<T>(&self, message: impl Into<String>, hint: impl Into<String>) -> Res<T> {
        Err(self.refusal(message).hint(hint).into())
    }

    /// Emits a run-time check that raises `exception` if an integer is zero.
    fn check_nonzero(&mut self, value: Value, exception: &'static str, message: &str) {
        let is_nonzero = self.b.ne(value, Value::zero(value.ty()));
        self.b.check(is_nonzero, Message::fault(exception, message), &[]);
    }

    /// Counts work towards the limit on a kernel's size, so that a runaway expansion ends quickly.
    fn count_operation(&mut self) -> Res<()> {
        self.typer.operations += 1;
        if self.typer.operations > 4 * limits::OPERATIONS || self.b.emitted > limits::OPERATIONS {
            Err(too_large(self.b.span))
        } else {
            Ok(())
        }
    }

    /// Collects the statements that `build` emits. Also gives its value, unless control never reaches their end.
    fn nested<T>(&mut self, build: impl FnOnce(&mut Self) -> Res<T>) -> Res<(Body, Option<T>)> {
        let outer = std::mem::take(&mut self.b.body);
        let span = self.b.span;
        let result = build(self);
        self.b.span = span;
        let body = std::mem::replace(&mut self.b.body, outer);
        match result {
            Ok(value) => Ok((body, Some(value))),
            Err(Stop::Diverged) => Ok((body, None)),
            Err(refused) => Err(refused),
        }
    }

    /// Records the name of the argument in a slot, and enforces the limit on slots.
    fn slot(&mut self, slot: usize, name: &str) -> Res<u16> {
        if slot >= limits::ARGUMENTS {
            let message = format!("a kernel takes at most {} arrays and numbers", limits::ARGUMENTS);
            return self.refuse_with(message, "Gather the numbers in an array.");
        }
        self.typer.tally.is_entangled = true;
        let names = &mut self.typer.slot_names;
        names.resize(names.len().max(slot + 1), String::new());
        names[slot] = name.to_owned();
        Ok(slot as u16)
    }

    fn argument(&mut self, ty: &ArgumentType, name: &str) -> Res<Val> {
        let next = self.typer.slot_names.len();
        Ok(match ty {
            ArgumentType::Item(_) => Val::Item(ItemKind::Item),
            ArgumentType::NdItem(_) => Val::Item(ItemKind::NdItem),
            ArgumentType::Number(ty) => {
                let slot = self.slot(next, name)?;
                Number::from_parts(*ty, |part, register| self.b.input(Input::Scalar(slot, part), register)).into()
            }
            ArgumentType::Array(ty) => {
                let slot = self.slot(next, name)?;
                let shape = (0..ty.ndim).map(|axis| self.extent_of(Input::Extent(slot, axis), axis)).collect();
                self.global_view(slot, ty, shape).into()
            }
            ArgumentType::Local(element, ndim) => {
                let slot = self.slot(next, name)?;
                self.local_accessor(slot, element, *ndim, name)?
            }
            ArgumentType::Tuple(items, class) => {
                let items = items.iter().enumerate().map(|(index, item)| match class.fields.get(index) {
                    Some(field) => self.argument(item, &format!("{name}.{field}")),
                    None => self.argument(item, &format!("{name}[{index}]")),
                });
                Val::instance(class.clone(), items.collect::<Res<Vec<_>>>()?)
            }
            ArgumentType::Static(value) => self.import(value.clone(), name)?,
        })
    }

    /// The extent of an argument along an axis: an input, or the launch's own as a constant.
    fn extent_of(&mut self, input: Input, axis: u8) -> Value {
        let extent = self.typer.launch.input(input).map(|extent| extent as i64);
        match extent.filter(|&extent| (self.typer.fixes)(axis.into(), extent)) {
            Some(extent) => {
                self.typer.fixed_extents.push((input, extent));
                Value::i64(extent)
            }
            None => self.b.input(input, Type::I64),
        }
    }

    fn global_view(&mut self, slot: u16, ty: &ArrayType, shape: Vec<Value>) -> View {
        View {
            element: ty.element.clone(),
            space: Space::Global(Origins::of(slot)),
            place: self.b.input(Input::Address(slot), Type::Ptr),
            shape,
            strides: (0..ty.ndim).map(|axis| self.b.input(Input::Stride(slot, axis), Type::I64)).collect(),
            writable: Value::bool(ty.writable),
            alignment: ty.alignment,
        }
    }

    /// Converts a Python object to the value that it has in a kernel.
    fn import(&mut self, value: HostValue, name: &str) -> Res<Val> {
        let mut all =
            |values: Vec<HostValue>| values.into_iter().map(|item| self.import(item, name)).collect::<Res<Vec<_>>>();
        Ok(match value {
            HostValue::None => Val::None,
            HostValue::Ellipsis => Val::Ellipsis,
            HostValue::Number(ty, bits) => Number::constant(ty, bits).into(),
            HostValue::Changing(slot, ty) => {
                let slot = self.slot(slot.into(), name)?;
                Number::from_parts(ty, |part, register| self.b.input(Input::Scalar(slot, part), register)).into()
            }
            HostValue::Str(text) => Val::Str(text.into()),
            HostValue::Huge(nearest) => Val::Huge(nearest.to_bits()),
            HostValue::Tuple(items, class) => Val::instance(class, all(items)?),
            HostValue::Unbound { .. } | HostValue::Constructor(..) => {
                return self.refuse(format!("`{name}` needs an instance"));
            }
            HostValue::Range(start, stop, step) => {
                Val::compound(Tag::Range, [start, stop, step].map(Value::i64).map(Val::int))
            }
            HostValue::Slice(parts) => Val::compound(Tag::Slice, all(parts.to_vec())?),
            HostValue::DType(element) => Val::DType(element),
            HostValue::ScalarType(dtype) => Val::ScalarType(dtype),
            HostValue::Function(handle) => Val::Function(handle),
            HostValue::Method(handle, receiver) => Val::compound(Tag::Bound(handle), all(vec![*receiver])?),
            HostValue::Builtin(name) => self.import_builtin(name)?,
            HostValue::Exception(handle) => Val::Exception(handle),
            HostValue::Member(class, member) => {
                Val::Member(Arc::new(Enum { class, members: vec![member] }), Value::i64(member.code))
            }
            HostValue::Array { slot, ty, shape, contents } => {
                let slot = self.slot(slot.into(), name)?;
                let mut view = self.global_view(slot, &ty, shape.into_iter().map(Value::i64).collect());
                if let Some((strides, bytes)) = contents {
                    view.strides = strides.into_iter().map(Value::i64).collect();
                    if self.typer.tables.iter().all(|table| table.slot != slot) {
                        self.typer.tables.push(Table { slot, bytes });
                    }
                }
                view.into()
            }
            HostValue::Object { handle, description } => Val::Object(handle, description.into()),
        })
    }
}
