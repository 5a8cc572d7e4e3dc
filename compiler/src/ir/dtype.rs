//! The types that users see, and NumPy 2's promotion with the language's differences.

use std::fmt;
use std::sync::Arc;

use crate::ir::{Sign, Storage, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Bool,
    Integer,
    Float,
    Complex,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DType {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    BF16,
    F32,
    F64,
    C64,
    C128,
}

const DTYPES: [(DType, &str, u32); 15] = [
    (DType::Bool, "bool", 1),
    (DType::I8, "int8", 1),
    (DType::I16, "int16", 2),
    (DType::I32, "int32", 4),
    (DType::I64, "int64", 8),
    (DType::U8, "uint8", 1),
    (DType::U16, "uint16", 2),
    (DType::U32, "uint32", 4),
    (DType::U64, "uint64", 8),
    (DType::F16, "float16", 2),
    (DType::BF16, "bfloat16", 2),
    (DType::F32, "float32", 4),
    (DType::F64, "float64", 8),
    (DType::C64, "complex64", 8),
    (DType::C128, "complex128", 16),
];

impl DType {
    pub fn named(name: &str) -> Option<DType> {
        DTYPES.iter().find(|entry| entry.1 == name).map(|entry| entry.0)
    }

    pub fn name(self) -> &'static str {
        DTYPES[self as usize].1
    }

    /// The Python package that defines its scalar type.
    pub fn package(self) -> &'static str {
        if self == DType::BF16 { "ml_dtypes" } else { "numpy" }
    }

    pub fn size(self) -> u32 {
        DTYPES[self as usize].2
    }

    pub fn kind(self) -> Kind {
        match self {
            DType::Bool => Kind::Bool,
            DType::F16 | DType::BF16 | DType::F32 | DType::F64 => Kind::Float,
            DType::C64 | DType::C128 => Kind::Complex,
            _ => Kind::Integer,
        }
    }

    /// Whether it is a 16-bit float. Those are for storage, and no value has their type.
    pub fn is_half(self) -> bool {
        matches!(self, DType::F16 | DType::BF16)
    }

    pub fn sign(self) -> Sign {
        match self {
            DType::Bool | DType::U8 | DType::U16 | DType::U32 | DType::U64 => Sign::Unsigned,
            _ => Sign::Signed,
        }
    }

    /// The type of each half of a complex number; any other type itself.
    pub fn real(self) -> DType {
        match self {
            DType::C64 => DType::F32,
            DType::C128 => DType::F64,
            other => other,
        }
    }

    pub fn complex(self) -> DType {
        if matches!(self.real(), DType::F16 | DType::BF16 | DType::F32) { DType::C64 } else { DType::C128 }
    }

    /// The register that holds a value, or each half of one. Small integers are kept extended to 32 bits.
    pub fn register(self) -> Type {
        match self.real() {
            DType::Bool => Type::Bool,
            DType::I64 | DType::U64 => Type::I64,
            DType::F16 | DType::BF16 | DType::F32 => Type::F32,
            DType::F64 => Type::F64,
            _ => Type::I32,
        }
    }

    pub fn storage(self) -> Storage {
        match self.real() {
            DType::F32 => Storage::F32,
            DType::F64 => Storage::F64,
            other => Storage::integer(other.size()),
        }
    }

    /// The least and greatest value of an integer type.
    pub fn bounds(self) -> (i128, i128) {
        let bits = self.size() * 8;
        match self.sign() {
            Sign::Signed => (-(1 << (bits - 1)), (1 << (bits - 1)) - 1),
            Sign::Unsigned => (0, (1 << bits) - 1),
        }
    }

    /// The type that reading an array element gives.
    pub fn read(self) -> Scalar {
        match self {
            DType::I8 | DType::I16 | DType::I32 => Scalar::of(DType::I64),
            DType::U8 | DType::U16 => Scalar::INT,
            other => Scalar::of(other),
        }
    }
}

/// The type of a number: one of NumPy's, or Python's own, which yields to the NumPy type it meets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scalar {
    pub dtype: DType,
    pub python: bool,
}

impl Scalar {
    pub const BOOL: Scalar = Scalar { dtype: DType::Bool, python: true };
    pub const INT: Scalar = Scalar { dtype: DType::I64, python: true };
    pub const FLOAT: Scalar = Scalar { dtype: DType::F64, python: true };
    pub const COMPLEX: Scalar = Scalar { dtype: DType::C128, python: true };

    /// NumPy's scalar of a dtype, or float32 for a 16-bit float.
    pub fn of(dtype: DType) -> Scalar {
        Scalar { dtype: if dtype.is_half() { DType::F32 } else { dtype }, python: false }
    }

    pub fn kind(self) -> Kind {
        self.dtype.kind()
    }

    pub fn real(self) -> Scalar {
        Scalar { dtype: self.dtype.real(), ..self }
    }

    /// The type in which two numbers meet. A signed integer and a `uint64` have none.
    pub fn promote(self, other: Scalar) -> Option<Scalar> {
        let (low, high) = if self.kind() <= other.kind() { (self, other) } else { (other, self) };
        if low.python && high.python {
            return Some(high);
        }
        let dtype = match (low.kind(), high.kind()) {
            _ if low.python => high.dtype,
            (a, b) if a == b && high.python => low.dtype,
            (Kind::Integer, Kind::Integer) => return promote_integers(low.dtype, high.dtype).map(Scalar::of),
            (Kind::Bool | Kind::Integer, _) => high.dtype,
            (_, kind) => {
                let wider = if high.python || low.dtype.real() == DType::F64 { low } else { high };
                if kind == Kind::Complex { wider.dtype.complex() } else { wider.dtype }
            }
        };
        Some(Scalar::of(dtype))
    }
}

fn promote_integers(a: DType, b: DType) -> Option<DType> {
    let holds =
        |wide: DType, narrow: DType| wide.bounds().0 <= narrow.bounds().0 && wide.bounds().1 >= narrow.bounds().1;
    [a, b, DType::I16, DType::I32, DType::I64].into_iter().find(|&wide| holds(wide, a) && holds(wide, b))
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match (self.python, self.kind()) {
            (true, Kind::Bool) => "bool",
            (true, Kind::Integer) => "int",
            (true, Kind::Float) => "float",
            (true, Kind::Complex) => "complex",
            (false, Kind::Bool) => "np.bool",
            (false, _) => self.dtype.name(),
        })
    }
}

/// What an array holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    Number(DType),
    Record(Arc<Record>),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Record {
    pub size: u32,
    pub fields: Vec<Field>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Field {
    pub name: String,
    pub offset: u32,
    pub element: Element,
    /// The extents of a field that is itself an array.
    pub shape: Vec<i64>,
}

impl Element {
    pub fn size(&self) -> u32 {
        match self {
            Element::Number(dtype) => dtype.size(),
            Element::Record(record) => record.size,
        }
    }

    /// The alignment past which no access gains anything.
    pub fn alignment(&self) -> u32 {
        match self {
            Element::Number(dtype) => dtype.real().size(),
            Element::Record(record) => record.fields.iter().map(|field| field.element.alignment()).max().unwrap_or(1),
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Element::Number(dtype) => f.write_str(dtype.name()),
            Element::Record(record) => {
                let names: Vec<_> = record.fields.iter().map(|field| field.name.as_str()).collect();
                write!(f, "record({})", names.join(", "))
            }
        }
    }
}

/// Spells an array type, as in `float32[:, :]`.
pub fn array_name(element: &impl fmt::Display, ndim: usize) -> String {
    format!("{element}[{}]", if ndim == 0 { "()".to_owned() } else { vec![":"; ndim].join(", ") })
}
