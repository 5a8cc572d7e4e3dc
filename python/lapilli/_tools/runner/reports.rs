//! Reads what a kernel printed, and its first fault.

use crate::description::{Launch, Piece, Site};
use crate::{KERNEL, Result};

fn word(block: &[u8], offset: usize) -> u64 {
    block[offset..offset + 8].iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

fn count(block: &[u8], offset: usize) -> usize {
    word(block, offset) as u32 as usize
}

/// A record's site, its work-item, its text, and the offset after it.
fn record(block: &[u8], start: usize) -> (&'static Site, [u64; 3], String, usize) {
    let (site, mut offset, mut text) = (&KERNEL.sites[count(block, start)], start + 32, String::new());
    for piece in site.pieces {
        text += &match *piece {
            Piece::Text(text) => text.to_owned(),
            Piece::Number(dtype, constant) => {
                let bits = constant.unwrap_or_else(|| word(block, offset));
                offset += if constant.is_none() { 8 } else { 0 };
                match dtype {
                    "bool" => ["False", "True"][bits as usize & 1].to_owned(),
                    "float64" => format!("{:?}", f64::from_bits(bits)),
                    "float32" | "float16" => format!("{:?}", f32::from_bits(bits as u32)),
                    "int64" => (bits as i64).to_string(),
                    "int32" | "int16" | "int8" => (bits as i32).to_string(),
                    _ => bits.to_string(),
                }
            }
        };
    }
    (site, [8, 16, 24].map(|field| word(block, start + field)), text, offset)
}

/// Shows the prints in a status block, and returns its fault as an error.
pub fn deliver(block: &[u8]) -> Result<()> {
    let (status, mut prints) = (&KERNEL.status, Vec::new());
    let mut offset = status.prints;
    while offset - status.prints < count(block, status.printed).min(status.print_bytes) {
        let (_, [x, y, z], text, next) = record(block, offset);
        prints.push(([z, y, x], text));
        offset = next;
    }
    prints.sort_by_key(|print| print.0);
    prints.iter().for_each(|print| print!("{}", print.1));
    if count(block, status.dropped) > 0 {
        eprintln!("{} more prints did not fit in the device's buffer", count(block, status.dropped));
    }
    if count(block, status.cut_short) > 0 {
        return Err("DeviceError: the driver left this kernel's loops early, so its results are wrong".into());
    }
    if count(block, status.fault_count) == 0 {
        return Ok(());
    }
    let (site, position, text, _) = record(block, status.faults);
    let mut item: Vec<_> = position[..KERNEL.axes].iter().map(u64::to_string).collect();
    if matches!(KERNEL.launch, Launch::Range | Launch::NdRange) {
        item.reverse();
    }
    let mut what = "work-item";
    if let Launch::Tiles(items) = KERNEL.launch {
        (what, item[0]) = ("group", (position[0] / u64::from(items)).to_string());
    }
    let (exception, item) = (site.exception.unwrap_or_default(), item.join(", "));
    Err(format!("{exception}: {text}\n{}\n  in {what} {item} of {}", site.location, KERNEL.name).into())
}
