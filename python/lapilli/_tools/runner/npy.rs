//! Arrays, and NumPy's `.npy` files.

use crate::Result;

#[derive(Clone)]
pub struct Array {
    /// As in the header of an `.npy` file, such as `'<f4'` with its quotes.
    pub dtype: String,
    pub shape: Vec<u64>,
    /// Whether the first axis is the fastest.
    pub is_fortran: bool,
    pub data: Vec<u8>,
}

const MAGIC: &[u8] = b"\x93NUMPY";

impl Array {
    pub fn from_npy(file: &[u8]) -> Result<Array> {
        let parse = || {
            let (header, data) = match *file.strip_prefix(MAGIC)? {
                [1, _, a, b, ref rest @ ..] => rest.split_at_checked(u16::from_le_bytes([a, b]).into())?,
                [2 | 3, _, a, b, c, d, ref rest @ ..] => {
                    rest.split_at_checked(u32::from_le_bytes([a, b, c, d]) as usize)?
                }
                _ => return None,
            };
            // Before version 3, the header is in Latin-1.
            let header: String = match file[MAGIC.len()] {
                3 => String::from_utf8_lossy(header).into_owned(),
                _ => header.iter().map(|&byte| char::from(byte)).collect(),
            };
            let (dtype, rest) = header.strip_prefix("{'descr': ")?.rsplit_once(", 'fortran_order': ")?;
            let (order, rest) = rest.split_once(", 'shape': (")?;
            let extents = rest.split_once(')')?.0.split(',').map(str::trim).filter(|extent| !extent.is_empty());
            let shape = extents.map(|extent| extent.parse().ok()).collect::<Option<_>>()?;
            Some(Array { dtype: dtype.to_owned(), shape, is_fortran: order == "True", data: data.to_vec() })
        };
        Ok(parse().ok_or("this is not an .npy file as NumPy writes them")?)
    }

    pub fn to_npy(&self) -> Vec<u8> {
        let shape: String = self.shape.iter().map(|extent| format!("{extent},")).collect();
        let order = if self.is_fortran { "True" } else { "False" };
        let header = format!("{{'descr': {}, 'fortran_order': {order}, 'shape': ({shape}), }}", self.dtype);
        let padding = (header.len() + 13).next_multiple_of(64) - header.len() - 13;
        let (header, version) = (format!("{header}{:padding$}\n", ""), if header.is_ascii() { 2 } else { 3 });
        [MAGIC, &[version, 0], &(header.len() as u32).to_le_bytes(), header.as_bytes(), &self.data].concat()
    }

    /// In elements.
    pub fn stride(&self, axis: usize) -> u64 {
        let faster = if self.is_fortran { &self.shape[..axis] } else { &self.shape[axis + 1..] };
        faster.iter().fold(1, |stride, &extent| stride.wrapping_mul(extent))
    }
}
