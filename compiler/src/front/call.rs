//! Calls of Python functions: each is typed once for each structure of its arguments.

use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::builtin::Builtin;
use super::effects::{Effect, Owner};
use super::join::JoinPoint;
use super::value::{ItemKind, Number, Tag, Val};
use super::{Definition, Res, Scope, Stop, too_large};
use crate::abi::target::Features;
use crate::host::{ArgumentType, HostValue, Options, Role};
use crate::ir::dtype::{Element, Kind, Scalar};
use crate::ir::{self, Allocation, Function, Handle, Ids, Math, Op, Routine, Shared, Stmt, Temp, Value};
use crate::source::Span;
use crate::syntax::{Expr, ParamKind};
use crate::typed::{Annotation, Annotations};
use crate::{analysis, limits, passes};

/// A function that has been typed for one structure of arguments.
pub struct Instance {
    routine: Shared<Routine>,
    /// The returned value, whose leaves are the routine's parameters and results. It is `None` if the function never
    /// returns.
    result: Option<Val>,
    scope: u32,
    effects: Vec<Effect>,
    annotations: Annotations,
}

impl Instance {
    /// Whether it has no array of its own, and gives back none.
    pub(super) fn stands_alone(&self) -> bool {
        let mentions_allocation = |op: &Op| {
            matches!(op, Op::Declare(..) | Op::Input(ir::Input::AllocationLength(_)))
                || op.access().is_some_and(|access| access.space.alloc().is_some())
        };
        !ir::any_op(&self.routine.function.body, mentions_allocation)
            && self.result.iter().all(|result| super::reuse::stands_alone(result, false))
    }
}

/// Everything that typing a function depends on, and so the key under which its instance is cached.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct InstanceKey {
    function: Handle,
    pub(super) arguments: Vec<Val>,
    /// The class of each shared or private array among the arguments, which says whether two of them may overlap.
    classes: Vec<Allocation>,
    options: Options,
}

/// The arguments of a call.
#[derive(Default)]
pub struct Args {
    pub positional: Vec<Val>,
    pub keywords: Vec<(Arc<str>, Val)>,
    /// The source of the first argument, which is often an array that a message should name.
    pub first_text: String,
}

type LibraryKey = (String, Vec<Scalar>, Features);

/// The library never changes, so its functions are typed and optimised once in a process.
static LIBRARY: LazyLock<Mutex<FxHashMap<LibraryKey, Arc<Instance>>>> = LazyLock::new(Mutex::default);

/// Error-free transformations in the library need every rounding to happen where it is written.
const LIBRARY_OPTIONS: Options = Options {
    debug: false,
    inline_threshold: 3,
    boundscheck: true,
    fastmath: false,
    fma: false,
    error_model: crate::host::ErrorModel::Integers,
};

/// The size up to which a pure function is inlined, for each `inline_threshold`.
const INLINE_SIZES: [usize; 4] = [0, 12, 400, usize::MAX];

impl Scope<'_, '_> {
    pub(super) fn call_expression(
        &mut self,
        call: &Expr,
        callee: &Expr,
        args: &[Expr],
        keywords: &[(Arc<str>, Expr)],
    ) -> Res<Val> {
        let (function, mark) = (self.eval(callee)?, self.effects.len());
        if matches!(function, Val::Builtin(Builtin::Python(_) | Builtin::Math(_), _))
            && let Some(result) = self.constant_expression(call)?
        {
            return Ok(result);
        }
        let mut positional = self.operands(args.iter().chain(keywords.iter().map(|keyword| &keyword.1)), call.span)?;
        let function = self.require_fresh(function, mark)?;
        let named = positional.split_off(positional.len() - keywords.len());
        let keywords = keywords.iter().map(|keyword| keyword.0.clone()).zip(named).collect();
        let first_text = args.first().map_or_else(|| "array".to_owned(), |first| self.source_text(first));
        self.call(&function, Args { positional, keywords, first_text })
    }

    pub(super) fn call(&mut self, callee: &Val, mut args: Args) -> Res<Val> {
        match callee {
            Val::Function(handle) => self.call_function(*handle, args),
            Val::Compound(Tag::Bound(handle), receiver) => {
                args.positional.insert(0, receiver[0].clone());
                self.call_function(*handle, args)
            }
            Val::Builtin(_, name) if let Some(result) = self.class_function(name, &args)? => Ok(result),
            Val::Object(class, _) if let Some(made) = self.construct(*class, &args)? => Ok(made),
            Val::Compound(Tag::Replace, original) => self.replace(&original[0], args),
            Val::Compound(..) if let Some(HostValue::Unbound { function, .. }) = self.member(callee, "__call__") => {
                self.call(&Val::compound(Tag::Bound(function), [callee.clone()]), args)
            }
            Val::Builtin(builtin, name) => self.call_builtin(*builtin, name, args),
            Val::Compound(Tag::Method(method, name), receiver) => self.call_method(&receiver[0], *method, name, args),
            Val::Exception(class) => Ok(Val::compound(Tag::Raised(*class), args.positional)),
            Val::ScalarType(dtype) | Val::DType(Element::Number(dtype)) => {
                let [value] = self.take(dtype.name(), args, ["value"])?;
                self.astype(value, *dtype)
            }
            Val::Object(_, description) if &**description == "`super`" => {
                self.refuse_with("`super` cannot be called in a kernel", "Name the class, as in `Base.method(self)`.")
            }
            Val::Object(_, description) => self.refuse_with(
                format!("{description} cannot be called in a kernel"),
                "A kernel can call Python functions, `math`, NumPy's ufuncs and reductions, and the kernel API. \
                 Compute anything else outside it, and use the result.",
            ),
            Val::View(_) => self.refuse_with("an array cannot be called", "Index it with square brackets."),
            other => self.refuse(format!("{} cannot be called", other.describe())),
        }
    }

    /// Matches arguments to a builtin's parameters. A name that ends in `?` is optional, and `None` if it is absent.
    pub(super) fn take<const N: usize>(&self, function: &str, args: Args, names: [&str; N]) -> Res<[Val; N]> {
        let plain = names.map(|name| name.trim_end_matches('?'));
        let signature = || format!("It takes ({}).", plain.join(", "));
        if args.positional.len() > N {
            return self.refuse_with(format!("too many arguments for `{function}`"), signature());
        }
        let mut given = args.positional.into_iter();
        let mut values: [Option<Val>; N] = std::array::from_fn(|_| given.next());
        for (name, val) in args.keywords {
            match plain.iter().position(|&other| other == &*name) {
                Some(index) if values[index].is_none() => values[index] = Some(val),
                _ => return self.refuse_with(format!("`{function}` cannot take `{name}=` here"), signature()),
            }
        }
        if let Some(index) = (0..N).find(|&index| values[index].is_none() && !names[index].ends_with('?')) {
            return self.refuse_with(format!("`{function}` is missing its argument `{}`", names[index]), signature());
        }
        Ok(values.map(|value| value.unwrap_or(Val::None)))
    }

    /// Binds arguments to a Python function's parameters by Python's rules, and gives one value for each parameter.
    pub(super) fn match_arguments(
        &mut self,
        def: &Definition,
        positional: Vec<Val>,
        keywords: Vec<(Arc<str>, Val)>,
    ) -> Res<Vec<Val>> {
        let (function, params) = (&def.info.source.function, &def.tree.params);
        let names: Vec<_> = params.iter().map(|param| &*def.tree.symbols[param.symbol].name).collect();
        let passed = positional.iter().map(Val::describe).collect::<Vec<_>>().join(", ");
        let mut hint = format!("It takes ({}), and was given ({passed}).", names.join(", "));
        let has_item = matches!(positional.first(), Some(Val::Item(_)));
        if self.typer.active.len() == 1
            && def.handle == self.def.handle
            && !has_item
            && positional.len() + 1 == names.len()
        {
            hint += " If the first is the item, launch it with `call_kernel`: `forall` and `[...]` pass none.";
        }
        let mut given = positional.into_iter();
        let mut values: Vec<_> = (params.iter())
            .map(|param| match param.kind {
                ParamKind::PositionalOnly | ParamKind::Ordinary => given.next(),
                ParamKind::Rest => Some(Val::tuple(given.by_ref())),
                ParamKind::KeywordOnly => None,
            })
            .collect();
        if given.len() > 0 {
            return self.refuse_with(format!("too many arguments for `{function}`"), hint);
        }
        for (name, val) in keywords {
            let index = names.iter().position(|&other| other == &*name);
            match index.filter(|&index| params[index].kind != ParamKind::PositionalOnly) {
                Some(index) if values[index].is_none() => values[index] = Some(val),
                Some(_) => return self.refuse_with(format!("`{function}` is given `{name}` twice"), hint),
                None => {
                    let refusal = self.refusal(format!("`{function}` has no parameter `{name}`"));
                    return Err(refusal.hint(hint).suggest(&name, names).into());
                }
            }
        }
        (values.into_iter().zip(names))
            .map(|(value, name)| match (value, def.info.defaults.iter().find(|default| default.0 == name)) {
                (Some(val), _) => Ok(val),
                (None, Some((_, default))) => self.import(default.clone(), name),
                (None, None) => self.refuse_with(format!("`{function}` is missing its argument `{name}`"), &hint),
            })
            .collect()
    }

    /// Types the function's body, and gives what it returns, if it does.
    pub(super) fn run(&mut self, arguments: Vec<Val>) -> Res<Option<Val>> {
        let def = self.def.clone();
        let first_id = self.b.ids.count;
        let (body, _) = self.nested(|this| {
            for (param, val) in def.tree.params.iter().zip(arguments) {
                let val = this.materialise_lazy(val)?;
                if this.id > 1 && val.shape().is_none() && !matches!(val, Val::Item(_)) {
                    this.trace_assignment(&def.tree.symbols[param.symbol].name, &val)?;
                }
                this.bind(param.symbol, val);
            }
            this.block(&def.tree.body)?;
            this.b.span = def.tree.span;
            this.return_value(Val::None)
        })?;
        self.b.body.push(Stmt::Block { label: self.exit, body });
        let returns = std::mem::take(&mut self.returns);
        match self.join(returns, first_id, JoinPoint::Return) {
            Ok(val) => Ok(Some(val)),
            Err(Stop::Diverged) => Ok(None),
            Err(refused) => Err(refused),
        }
    }

    /// Fills in the fix-up blocks of all edges, and gives the finished function.
    pub(super) fn finish(mut self, params: Vec<Temp>, results: Vec<Value>) -> Function {
        ir::walk_mut(&mut self.b.body, &mut |stmt| {
            if let Stmt::Block { label, body } = stmt
                && let Some(patch) = self.patches.remove(label)
            {
                *body = patch;
            }
        });
        let name = self.def.info.source.function.clone();
        let mut function = Function { name, params, body: self.b.body, results, ids: self.b.ids };
        if self.typer.probes.checks_nan && !self.typer.is_in_library() {
            passes::finite::check_finite(&mut function);
        }
        function
    }

    fn call_function(&mut self, handle: Handle, args: Args) -> Res<Val> {
        let span = self.b.span;
        let def = self.typer.definition(handle, span)?;
        let name = &def.info.source.function;
        if def.info.role == Role::Kernel {
            let message = format!("`{name}` is a kernel, which only the host can launch");
            return self.refuse_with(message, "To call it from a kernel, declare it with `@device_func`.");
        }
        if self.typer.active.contains(&handle) && def.info.role != Role::Library {
            let message = format!("`{name}` calls itself, and a device has no stack for recursion");
            return self.refuse_with(message, "Write it as a loop, with a private array as the stack if it needs one.");
        }
        if self.typer.active.len() > limits::CALL_DEPTH {
            return self.refuse(format!("calls are nested more than {} deep", limits::CALL_DEPTH));
        }
        let arguments = self.match_arguments(&def, args.positional, args.keywords)?;
        let arguments = self.conform(&def, arguments)?;
        let options = match self.options.with(def.info.options) {
            // The library's instances have no names of their own, so they must all be inlined.
            options if def.info.role == Role::Library => Options { debug: false, inline_threshold: 3, ..options },
            options => options,
        };

        // Constants stay in the key, since they may decide a type or a dead branch.
        let mut passed: Vec<Value> = Vec::new();
        let mut parameter = |value: Value| {
            if value.constant().is_some() {
                return value;
            }
            let id = passed.iter().position(|&other| other == value).unwrap_or_else(|| {
                passed.push(value);
                passed.len() - 1
            });
            Temp { id: id as u32, ty: value.ty() }.into()
        };
        let owners: Vec<_> = arguments.iter().flat_map(Val::owners).collect();
        let from_outside = |owner| if owner == Owner::Nobody { owner } else { Owner::Caller };
        let arguments: Vec<_> =
            arguments.iter().map(|val| val.map(&mut parameter).with_owners(&from_outside)).collect();
        let mut views = Vec::new();
        arguments.iter().for_each(|val| val.views(&mut views));
        let classes = views.iter().filter_map(|view| Some(self.typer.allocs.class(view.space.alloc()?))).collect();
        self.typer.tally.is_entangled |= !self.typer.is_in_library();
        let key = InstanceKey { function: handle, arguments, classes, options };
        let instance = match self.typer.instances.get(&key) {
            Some(instance) => instance.clone(),
            None => {
                let threshold = if options.debug { 0 } else { options.inline_threshold.min(3) };
                let outline = (format!("{name}.{}", self.typer.ordinal(name)), INLINE_SIZES[usize::from(threshold)]);
                let (source, routine) = ((&def.info.source, def.tree.span.source), outline.0.clone());
                let instantiate =
                    |this: &mut Self| this.instantiate(&def, key.arguments.clone(), &passed, options, outline);
                let instance = match def.info.role {
                    Role::Library => instantiate(self),
                    _ => self.reuse_or(source, &key, &routine, instantiate),
                }?;
                self.typer.instances.insert(key, instance.clone());
                instance
            }
        };
        self.annotations.push((span, Annotation::Call(instance.annotations.clone())));
        for &effect in &instance.effects {
            match effect {
                Effect::Update(_) => owners.iter().for_each(|&owner| self.note_effect(Effect::Update(owner))),
                other => self.note_effect(other),
            }
        }
        let result = self.emit_call(&instance, &passed, false)?;
        // A lone array that the callee made is new to the caller. Any other may have a second name.
        let is_alone = matches!(result, Val::Lazy(_));
        let result = result.with_owners(&|owner| match owner {
            Owner::Nobody => owner,
            Owner::Variable(_) if is_alone => Owner::Nobody,
            _ => Owner::Unknown,
        });
        self.copy_returned_arrays(&result, instance.scope, &mut Vec::new())
    }

    /// Types a function whose arguments refer to `passed` by position. `outline` gives the routine's name, and the size
    /// above which it is outlined rather than inlined.
    fn instantiate(
        &mut self,
        def: &Rc<Definition>,
        arguments: Vec<Val>,
        passed: &[Value],
        options: Options,
        outline: (String, usize),
    ) -> Res<Arc<Instance>> {
        let span = self.b.span;
        let params: Vec<_> =
            passed.iter().enumerate().map(|(id, value)| Temp { id: id as u32, ty: value.ty() }).collect();
        self.typer.active.push(def.handle);
        let mut scope = self.typer.scope(def.clone(), options, Ids { count: params.len() as u32, ..Ids::default() });
        let result = scope.run(arguments).map_err(|mut stop| {
            if let Stop::Refused(refusal) = &mut stop {
                if refusal.span.source == Span::NONE.source {
                    refusal.span = span;
                } else {
                    refusal.callers.push(span);
                }
            }
            stop
        })?;
        let is_result = |leaf: &Value| leaf.temp().is_some_and(|temp| temp.id as usize >= params.len());
        let results: Vec<_> = result.iter().flat_map(Val::leaves).filter(is_result).collect();
        let mut effects: Vec<_> =
            scope.effects.iter().map(|noted| noted.0).filter(|effect| effect.reaches_caller()).collect();
        effects.dedup();
        let (id, annotations) = (scope.id, std::mem::take(&mut scope.annotations).into());
        let mut function = scope.finish(params, results);
        self.typer.active.pop();

        let size = analysis::effects::size(&function.body);
        if size > limits::OPERATIONS {
            return Err(too_large(span));
        }
        let pure = analysis::effects::is_pure(&function.body, def.info.role == Role::Library);
        let flops = if def.info.role == Role::Library { 1 } else { analysis::effects::flops(&function.body) };
        let mut outlined = pure && function.results.len() == 1;
        if outlined && size > outline.1 {
            // An outlined routine goes straight to LLVM, without the passes of the pipeline.
            passes::inline_calls(&mut function);
            passes::expand_math(&mut function);
        }
        let size = analysis::effects::size(&function.body);
        outlined &= size > outline.1;
        let meaning = [Math::Divide, Math::Sqrt]
            .into_iter()
            .find(|math| def.info.role == Role::Library && math.name() == function.name);
        function.name = outline.0;
        let meaning = meaning.filter(|_| outlined).map(Op::Math);
        if outlined {
            passes::floats::narrow_floats(&mut function);
            passes::fuse_products(&mut function, self.typer.target);
        }
        let is_exact = meaning.is_some() || !ir::any_op(&function.body, analysis::effects::is_approximate);
        let fast_path = outlined.then(|| passes::fast_path::path(&function)).flatten();
        let routine = Routine { function, pure, size, flops, outlined, meaning, is_exact, fast_path };
        Ok(Arc::new(Instance { routine: Shared(Arc::new(routine)), result, scope: id, effects, annotations }))
    }

    /// Emits a call, or evaluates it now if every argument is constant.
    fn emit_call(&mut self, instance: &Instance, passed: &[Value], is_library: bool) -> Res<Val> {
        let constants = passed.iter().map(|value| value.constant()).collect::<Option<Vec<_>>>();
        let mut results = match constants.and_then(|constants| ir::evaluate_call(&instance.routine, &constants)) {
            Some(results) => results.into_iter().map(Value::Const).collect(),
            None => {
                let types: Vec<_> = instance.routine.function.results.iter().map(|result| result.ty()).collect();
                // Library code uses plain calls, so that one round of expansion leaves no math function behind.
                let is_math = is_library && instance.routine.pure && self.def.info.role != Role::Library;
                let op = if is_math { Op::Library } else { Op::Call };
                self.b.multiple(op(instance.routine.clone()), passed, &types)
            }
        }
        .into_iter();

        let result = instance.result.as_ref().ok_or(Stop::Diverged)?;
        Ok(result.map(&mut |leaf| match leaf.temp() {
            Some(temp) => passed.get(temp.id as usize).copied().or_else(|| results.next()).unwrap_or(leaf),
            None => leaf,
        }))
    }

    /// Calls a function of the math library, which is written in the kernel language.
    pub(super) fn library(&mut self, name: &str, args: &[Number]) -> Res<Val> {
        let args: Vec<_> = args.iter().map(|arg| arg.strong()).collect();
        let passed: Vec<_> = args.iter().flat_map(|&arg| Val::from(arg).leaves()).collect();
        let key = (name.to_owned(), args.iter().map(|arg| arg.ty).collect(), self.typer.target.features);
        let cached = LIBRARY.lock().get(&key).cloned();
        if let Some(instance) = cached {
            return self.emit_call(&instance, &passed, true);
        }
        let Some(handle) = self.typer.env.library(name) else {
            return self.refuse(format!("`{name}` is not available for {}", args[0].ty));
        };
        let def = self.typer.definition(handle, self.b.span)?;
        let mut ids = 0..;
        let mut parameter = |_, ty| Temp { id: ids.next().unwrap_or(0), ty }.into();
        let arguments = args.iter().map(|arg| Number::from_parts(arg.ty, &mut parameter).into()).collect();
        let outline = (format!("{name}.{}", args[0].ty.dtype.name()), INLINE_SIZES[1]);
        let instance = self.instantiate(&def, arguments, &passed, LIBRARY_OPTIONS, outline)?;
        // Another thread may have got there first, and one name must mean one routine.
        let instance = LIBRARY.lock().entry(key).or_insert(instance).clone();
        self.emit_call(&instance, &passed, true)
    }

    pub(super) fn library_number(&mut self, name: &str, args: &[Number]) -> Res<Number> {
        let result = self.library(name, args)?;
        self.number(&result, "the result")
    }

    /// Casts the arguments to the first declared signature that takes them, preferring one that needs no cast.
    fn conform(&mut self, def: &Definition, arguments: Vec<Val>) -> Res<Vec<Val>> {
        let signatures = &def.info.signatures;
        let find = |exact| {
            signatures.iter().find(|types| {
                types.len() == arguments.len() && types.iter().zip(&arguments).all(|(ty, val)| accepts(ty, val, exact))
            })
        };
        let Some(types) = find(true).or_else(|| find(false)) else {
            if signatures.is_empty() {
                return Ok(arguments);
            }
            let listed = |names: Vec<String>| format!("({})", names.join(", "));
            let declared: Vec<_> =
                signatures.iter().map(|types| listed(types.iter().map(ToString::to_string).collect())).collect();
            let given = listed(arguments.iter().map(Val::describe).collect());
            let message = format!("`{}` does not take {given}", def.info.source.function);
            return self.refuse_with(message, format!("It was declared for {}.", declared.join(" and ")));
        };
        (types.iter().zip(arguments))
            .map(|(ty, val)| match (ty, val.as_number()) {
                (ArgumentType::Number(ty), Some(number)) => Ok(self.cast(number, *ty)?.into()),
                _ => Ok(val),
            })
            .collect()
    }
}

fn accepts(declared: &ArgumentType, val: &Val, exact: bool) -> bool {
    match (declared, val) {
        (ArgumentType::Item(_), Val::Item(ItemKind::Item)) | (ArgumentType::NdItem(_), Val::Item(ItemKind::NdItem)) => {
            true
        }
        (ArgumentType::Array(ty), Val::View(view)) => {
            ty.element == view.element && usize::from(ty.ndim) == view.shape.len()
        }
        (ArgumentType::Number(ty), Val::Number(number)) if exact || ty.dtype == number.ty.dtype => {
            ty.dtype == number.ty.dtype
        }
        // Every signed element reads as int64, so any integer may go to a narrower one.
        (ArgumentType::Number(ty), Val::Number(number)) => {
            ty.kind() == Kind::Integer && number.ty.kind() == Kind::Integer
                || number.ty.python && number.ty.kind() <= ty.kind()
        }
        _ => false,
    }
}
