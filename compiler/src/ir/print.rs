//! Writes the IR as text, for people and for the tests of passes.
//!
//! ```text
//! %i = id.global.0 : i64          a temporary, under the user's name for it or a number
//! set $total, %3                  a variable
//! loop L0 %j < %n { ... }         a counted loop, and its label
//! ```
//!
//! Names are given in order of appearance, so the text does not change with the ids that passes happen to use.

use rustc_hash::FxHashMap;

use super::*;

/// The words of a value's debug form, as in `min.signed`.
pub fn words(value: &impl std::fmt::Debug) -> String {
    let text = format!("{value:?}").to_lowercase();
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(".")
}

/// `slot_names` are the names of the kernel's arguments.
pub fn input_name(input: Input, slot_names: &[String]) -> String {
    let slot = |slot: u16| slot_names.get(usize::from(slot)).map_or("", String::as_str);
    match input {
        Input::Address(index) | Input::Scalar(index, 0) => slot(index).to_owned(),
        Input::Scalar(index, _) => format!("{}.imag", slot(index)),
        Input::Extent(index, axis) | Input::LocalExtent(index, axis) => format!("{}.shape.{axis}", slot(index)),
        Input::Stride(index, axis) => format!("{}.stride.{axis}", slot(index)),
        other => words(&other),
    }
}

/// The name of an operation. Two that LLVM must keep apart have different names, given the same operand types.
pub fn mnemonic(op: &Op, allocs: &Allocations) -> String {
    let space = |space: Space| match space.alloc() {
        Some(alloc) => format!("{}.{}", allocs[alloc].name, alloc.0),
        None if space == Space::Status => "status".to_owned(),
        None => "global".to_owned(),
    };
    match op {
        Op::Math(math) => math.name().to_owned(),
        Op::Library(routine) => routine.function.name.split('.').next().unwrap_or_default().to_owned(),
        Op::Call(routine) => format!("call {}", routine.function.name),
        Op::Compare(how, Sign::Signed) => words(how),
        Op::Compare(how, Sign::Unsigned) => format!("u{}", words(how)),
        Op::Load(access) => format!("load.{}", space(access.space)),
        Op::LoadIf(access) => format!("load_if.{}", space(access.space)),
        Op::Run(_, run) => format!("run.{}.{}", words(&run.kind), run.elements),
        Op::Matrix(_, product) => {
            let [rows, columns, terms] = [0, 1, 2].map(|axis| product.shape[axis] * product.counts[axis]);
            format!("matrix.{}.{rows}x{columns}x{terms}", product.operand.name())
        }
        Op::Store(access) => format!("store.{}", space(access.space)),
        Op::Atomic(atomic, access, ordering) => {
            let order = [["relaxed", "release"], ["acquire", "acq_rel"]][usize::from(ordering.acquire)]
                [usize::from(ordering.release)];
            format!("atomic.{}.{}.{order}.{}", words(atomic), space(access.space), words(&ordering.scope))
        }
        Op::MayOverlap(a, b) => format!("may_overlap {:?} {:?}", Vec::from_iter(a.slots()), Vec::from_iter(b.slots())),
        Op::Check(message) | Op::Fault(message) => {
            let kind = if op.is_test() { "check" } else { "fault" };
            match message.exception {
                Some(Exception::Named(name)) => format!("{kind}.{name}"),
                _ => kind.to_owned(),
            }
        }
        Op::Print(_) => "print".to_owned(),
        _ => words(op),
    }
}

pub fn function(function: &Function, allocs: &Allocations, slot_names: &[String]) -> String {
    let (text, names, counts) = Default::default();
    let mut printer = Printer { function, allocs, slot_names, text, names, counts };
    let params: Vec<_> =
        function.params.iter().map(|param| format!("{} : {}", printer.name('%', param.id), param.ty.name())).collect();
    printer.nested(0, &format!("{}({})", function.name, params.join(", ")), &function.body);
    if !function.results.is_empty() {
        let results = printer.values(&function.results);
        printer.line(1, &format!("return {results}"));
    }
    printer.line(0, "}");
    printer.text
}

struct Printer<'a> {
    function: &'a Function,
    allocs: &'a Allocations,
    slot_names: &'a [String],
    text: String,
    names: FxHashMap<u32, String>,
    /// How many ids have been given each name.
    counts: FxHashMap<String, u32>,
}

impl Printer<'_> {
    fn name(&mut self, sigil: char, id: u32) -> String {
        let own = self.function.ids.names.get(&id).map_or("", |name| name);
        let fresh = || {
            let count = self.counts.entry(format!("{sigil}{own}")).or_default();
            match (own, std::mem::replace(count, *count + 1)) {
                ("", earlier) => format!("{sigil}{earlier}"),
                (_, 0) => format!("{sigil}{own}"),
                (_, earlier) => format!("{sigil}{own}.{earlier}"),
            }
        };
        self.names.entry(id).or_insert_with(fresh).clone()
    }

    fn values(&mut self, values: &[Value]) -> String {
        let text = |&value: &Value| match value {
            Value::Temp(temp) => self.name('%', temp.id),
            Value::Const(Const { ty: Type::Bool, bits }) => (bits == 1).to_string(),
            Value::Const(Const { ty: Type::F32, bits }) => format!("{:?}", f32::from_bits(bits as u32)),
            Value::Const(Const { ty: Type::F64, bits }) => format!("{:?}", f64::from_bits(bits)),
            Value::Const(constant) => constant.signed().to_string(),
        };
        values.iter().map(text).collect::<Vec<_>>().join(", ")
    }

    fn line(&mut self, depth: usize, line: &str) {
        self.text.extend([&"  ".repeat(depth), line.trim_end(), "\n"]);
    }

    /// Writes a header and a body, but not the closing brace.
    fn nested(&mut self, depth: usize, header: &str, body: &[Stmt]) {
        self.line(depth, &format!("{header} {{"));
        body.iter().for_each(|stmt| self.stmt(depth + 1, stmt));
    }

    fn stmt(&mut self, depth: usize, stmt: &Stmt) {
        let operands = self.values(stmt.operands());
        let label = stmt.label().map(|label| self.name('L', label.0)).unwrap_or_default();
        match stmt {
            Stmt::Inst(inst) => return self.inst(depth, inst, &operands),
            Stmt::Exit(target) => {
                let line = format!("exit {}", self.name('L', target.0));
                return self.line(depth, &line);
            }
            Stmt::If { then, otherwise, .. } if then.is_empty() => {
                self.nested(depth, &format!("unless {operands}"), otherwise)
            }
            Stmt::If { then, otherwise, .. } => {
                self.nested(depth, &format!("if {operands}"), then);
                if !otherwise.is_empty() {
                    self.nested(depth, "} else", otherwise);
                }
            }
            Stmt::Block { body, .. } => self.nested(depth, &format!("block {label}"), body),
            Stmt::Loop { counter, body, .. } => {
                let bound = counter.map(|(temp, _)| format!(" {} < {operands}", self.name('%', temp.id)));
                self.nested(depth, &format!("loop {label}{}", bound.unwrap_or_default()), body);
            }
        }
        self.line(depth, "}");
    }

    fn inst(&mut self, depth: usize, inst: &Inst, operands: &str) {
        let operation = match inst.op {
            Op::Input(input) => format!("input {}", input_name(input, self.slot_names)),
            Op::Get(var) => format!("get {}", self.name('$', var.id)),
            Op::Set(var) => format!("set {}, {operands}", self.name('$', var.id)),
            ref op => format!("{} {operands}", mnemonic(op, self.allocs)),
        };
        let results = self.values(&inst.results.iter().map(|&temp| temp.into()).collect::<Values>());
        match inst.results.first() {
            Some(first) => self.line(depth, &format!("{results} = {} : {}", operation.trim_end(), first.ty.name())),
            None => self.line(depth, &operation),
        }
    }
}
