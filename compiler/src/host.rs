//! What the compiler asks of the program that embeds it, and what it is told about a launch.

use std::fmt;
use std::sync::Arc;

use crate::ir::Handle;
use crate::ir::dtype::{DType, Element, Scalar, array_name};
use crate::source::Source;

/// The Python side of a compilation. Every answer is a dependency of the kernel, which the host may record.
pub trait Environment {
    fn function(&mut self, function: Handle) -> Result<FunctionInfo, String>;
    /// A closure variable, global or builtin, as `function` sees it.
    fn global(&mut self, function: Handle, name: &str) -> Option<HostValue>;
    fn attribute(&mut self, object: Handle, name: &str) -> Option<HostValue>;
    /// What a class has under a name, for its instances. For `__init__`, that may be a [`HostValue::Constructor`].
    fn member(&mut self, class: Handle, name: &str) -> Option<HostValue>;
    /// Candidates for a misspelt global.
    fn global_names(&mut self, function: Handle) -> Vec<String>;
    /// Candidates for a misspelt attribute.
    fn attribute_names(&mut self, object: Handle) -> Vec<String>;
    /// A function of the library that is written in the kernel language.
    fn library(&mut self, name: &str) -> Option<Handle>;
    /// The size of the memory that `cuda.shared.array(0, dtype)` names.
    fn dynamic_shared_bytes(&mut self) -> u32;
    /// What Python makes of an expression in `function`, if it is integer arithmetic on constants.
    fn constant(&mut self, function: Handle, expression: &ConstantExpr) -> Option<HostValue>;
    /// Applies the function of this name in Python's `operator` module, or says why a kernel cannot.
    ///
    /// The name `number` gives the number that an object stands for, or `None` if it equals no number.
    fn operate(&mut self, operator: &str, operands: &[HostValue]) -> Result<HostValue, String>;
    /// Why Python would refuse to format a number of this type in this way.
    fn format_problem(&mut self, ty: Scalar, spec: &str) -> Option<String>;
}

/// An expression that has no local variable in it.
pub enum ConstantExpr {
    /// In decimal digits, since it may have any size.
    Integer(String),
    Value(HostValue),
    Name(Arc<str>),
    Attribute(Box<ConstantExpr>, Arc<str>),
    /// A function of Python's `operator` module and its operands; or `call`, with the callee first; or `tuple`.
    Operation(&'static str, Vec<ConstantExpr>),
}

/// The class of a tuple, a list or another value with fields. The default is a plain tuple.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct TupleClass {
    pub kind: ClassKind,
    /// These three are set for a class of the user's.
    pub handle: Option<Handle>,
    pub name: String,
    pub fields: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ClassKind {
    /// A tuple, which may be a named one.
    #[default]
    Tuple,
    List,
    Frozen,
    /// A dataclass or another object whose fields can be assigned.
    Mutable,
}

impl TupleClass {
    pub fn is_list(&self) -> bool {
        self.kind == ClassKind::List
    }
}

/// How a named tuple or a dataclass gets one of its fields.
#[derive(Clone, Debug, PartialEq)]
pub struct FieldInit {
    pub is_positional: bool,
    pub is_keyword: bool,
    pub default: Option<HostValue>,
    /// Whether the default is a function that makes the value.
    pub is_factory: bool,
}

pub struct FunctionInfo {
    pub source: Arc<Source>,
    pub defaults: Vec<(String, HostValue)>,
    pub options: OptionChanges,
    pub role: Role,
    /// The argument types that the function accepts; empty if it takes any.
    pub signatures: Vec<Vec<ArgumentType>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Declared with `@kernel`, so only for launching.
    Kernel,
    Helper,
    Library,
}

/// A value that is known when the kernel is compiled.
#[derive(Clone, Debug, PartialEq)]
pub enum HostValue {
    None,
    Ellipsis,
    /// The bits of the real and imaginary parts, in the type's register.
    Number(Scalar, [u64; 2]),
    /// A captured number that keeps changing, which each launch passes in this slot.
    Changing(u16, Scalar),
    Str(String),
    /// An integer that needs more than 64 bits, as the nearest float.
    Huge(f64),
    Tuple(Vec<HostValue>, Arc<TupleClass>),
    Range(i64, i64, i64),
    Slice(Box<[HostValue; 3]>),
    DType(Element),
    /// One of NumPy's scalar types, such as `np.float32`.
    ScalarType(DType),
    Function(Handle),
    Method(Handle, Box<HostValue>),
    /// A function in a class, which takes the instance first. A property is called as soon as it is read.
    Unbound {
        function: Handle,
        is_property: bool,
    },
    /// The `__init__` that Python wrote for a named tuple or a dataclass.
    Constructor(Arc<TupleClass>, Vec<FieldInit>),
    /// A function that the compiler knows by its qualified name, such as `math.sin`.
    Builtin(String),
    Exception(Handle),
    Member(EnumClass, Member),
    /// A captured array, which each launch passes after the arguments.
    Array {
        slot: u16,
        ty: ArrayType,
        shape: Vec<i64>,
        /// Its strides and its bytes, if it is a small copy that nothing can change.
        contents: Option<(Vec<i64>, Arc<[u8]>)>,
    },
    /// Anything else, such as a module. Only its attributes are of use.
    Object {
        handle: Handle,
        description: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct EnumClass {
    pub handle: Handle,
    pub name: String,
    /// Whether each member is an integer, which serves as one in arithmetic with numbers.
    pub is_integer: bool,
}

/// A member of an enum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Member {
    /// What stands for it on the device: its value if it is an integer, and otherwise its handle.
    pub code: i64,
    pub handle: Handle,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ArrayType {
    pub element: Element,
    pub ndim: u8,
    pub writable: bool,
    /// The alignment of every element, at most that of its type.
    pub alignment: u8,
}

/// The type of one kernel argument. Numbers and arrays take a slot each, in order.
#[derive(Clone, Debug, PartialEq)]
pub enum ArgumentType {
    Item(u8),
    NdItem(u8),
    Number(Scalar),
    Array(ArrayType),
    /// A `LocalAccessor`.
    Local(Element, u8),
    Tuple(Vec<ArgumentType>, Arc<TupleClass>),
    Static(HostValue),
}

impl fmt::Display for ArgumentType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            ArgumentType::Item(ndim) => write!(f, "Item({ndim})"),
            ArgumentType::NdItem(ndim) => write!(f, "NdItem({ndim})"),
            ArgumentType::Number(ty) => ty.fmt(f),
            ArgumentType::Array(ty) => f.write_str(&array_name(&ty.element, ty.ndim.into())),
            ArgumentType::Local(element, ndim) => write!(f, "local {}", array_name(element, (*ndim).into())),
            ArgumentType::Tuple(items, class) => {
                write!(f, "{}({})", class.name, items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
            }
            ArgumentType::Static(_) => f.write_str("constant"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Options {
    pub debug: bool,
    pub inline_threshold: u8,
    pub boundscheck: bool,
    pub fastmath: bool,
    pub fma: bool,
    pub error_model: ErrorModel,
}

/// Which divisions by zero are faults.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ErrorModel {
    /// Only those of integers.
    Integers,
    /// Also those of floats and complex numbers, unless they are in an array expression or a ufunc.
    Python,
    /// None. Integers give zero.
    NumPy,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            debug: false,
            inline_threshold: 2,
            boundscheck: true,
            fastmath: false,
            fma: true,
            error_model: ErrorModel::Integers,
        }
    }
}

/// The options that a decorator gave. A device function takes the rest from its caller.
#[derive(Clone, Copy, Debug, Default)]
pub struct OptionChanges {
    pub debug: Option<bool>,
    pub inline_threshold: Option<u8>,
    pub boundscheck: Option<bool>,
    pub fastmath: Option<bool>,
    pub fma: Option<bool>,
    pub error_model: Option<ErrorModel>,
}

impl Options {
    pub fn with(self, changes: OptionChanges) -> Options {
        Options {
            debug: changes.debug.unwrap_or(self.debug),
            inline_threshold: changes.inline_threshold.unwrap_or(self.inline_threshold),
            boundscheck: changes.boundscheck.unwrap_or(self.boundscheck),
            fastmath: changes.fastmath.unwrap_or(self.fastmath),
            fma: changes.fma.unwrap_or(self.fma),
            error_model: changes.error_model.unwrap_or(self.error_model),
        }
    }
}
