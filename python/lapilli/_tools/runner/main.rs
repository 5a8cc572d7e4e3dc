//! Runs the kernel on `.npy` files. `README.md` describes the command line.

use std::path::Path;
use std::process::ExitCode;

use kernel::description::{Kind, Launch, Parameter};
use kernel::{Argument, Array, Gpu, Grid, KERNEL, Result, launch};

/// The shape of a group, for each number of axes, where the command line gives none.
const GROUPS: [[u32; 3]; 3] = [[128, 1, 1], [16, 8, 1], [8, 4, 4]];

fn sizes(text: &str) -> Result<Vec<u64>> {
    text.split(',').map(|size| size.trim().parse().map_err(|_| format!("`{text}` is not a size").into())).collect()
}

/// The sizes with the fastest axis first.
fn axes(text: &str) -> Result<[u64; 3]> {
    let mut sizes = sizes(text)?;
    if sizes.len() != KERNEL.axes {
        return Err(format!("`{text}` must have {} numbers", KERNEL.axes).into());
    }
    if matches!(KERNEL.launch, Launch::Range | Launch::NdRange) {
        sizes.reverse();
    }
    Ok([0, 1, 2].map(|axis| sizes.get(axis).copied().unwrap_or(1)))
}

fn grid(words: &[String]) -> Result<Grid> {
    let first = axes(&words[0])?;
    if let Launch::Tiles(items) = KERNEL.launch {
        return Ok(Grid { global: [first[0].saturating_mul(items.into()), first[1], first[2]], local: [items, 1, 1] });
    }
    let Some(local) = words.get(1) else { return Ok(Grid { global: first, local: GROUPS[KERNEL.axes - 1] }) };
    let local = axes(local)?;
    let global =
        [0, 1, 2].map(|axis| first[axis].saturating_mul(if KERNEL.launch == Launch::Groups { local[axis] } else { 1 }));
    Ok(Grid { global, local: local.map(|size| size.try_into().unwrap_or(u32::MAX)) })
}

/// The bits of a real number of a dtype such as `f4`.
fn bits(dtype: &str, text: &str) -> Result<u64> {
    Ok(match dtype {
        "b1" => text.to_lowercase().parse::<bool>()?.into(),
        "i1" => text.parse::<i8>()? as u64,
        "i2" => text.parse::<i16>()? as u64,
        "i4" => text.parse::<i32>()? as u64,
        "i8" => text.parse::<i64>()? as u64,
        "u1" => text.parse::<u8>()?.into(),
        "u2" => text.parse::<u16>()?.into(),
        "u4" => text.parse::<u32>()?.into(),
        "u8" => text.parse()?,
        "f8" | "c16" => text.parse::<f64>()?.to_bits(),
        _ => text.parse::<f32>()?.to_bits().into(),
    })
}

fn argument(parameter: &Parameter, text: &str) -> Result<Argument> {
    let dtype = parameter.dtype.trim_matches(['\'', '<', '|']);
    Ok(match (parameter.kind, text.split_once(',')) {
        (Kind::Array, _) => Argument::Array(Array::from_npy(&std::fs::read(text)?)?),
        (Kind::Local, _) => Argument::Local(sizes(text)?),
        (Kind::Number, Some((re, im))) if dtype.starts_with('c') => {
            Argument::Number([bits(dtype, re)?, bits(dtype, im)?])
        }
        (Kind::Number, _) => Argument::Number([bits(dtype, text)?, 0]),
    })
}

fn run() -> Result<()> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let count = if matches!(KERNEL.launch, Launch::NdRange | Launch::Groups) { 2 } else { 1 };
    if words.len() != count + KERNEL.parameters.len() {
        return Err(format!("`{}` takes {}", KERNEL.name, KERNEL.usage).into());
    }
    let (grid, given) = (grid(&words[..count])?, KERNEL.parameters.iter().zip(&words[count..]));
    let read = |(parameter, text): (&Parameter, &String)| {
        argument(parameter, text).map_err(|error| format!("{text}, for `{}`: {error}", parameter.name).into())
    };
    let mut arguments = given.clone().map(read).collect::<Result<Vec<_>>>()?;
    let written = Vec::from_iter(given.clone().filter(|own| own.0.is_written).map(|own| own.1));
    if let Some(path) = (1..written.len())
        .map(|index| written[index])
        .find(|path| written.iter().filter(|other| other == &path).count() > 1)
    {
        return Err(format!("{path} is given for two arrays that the kernel writes").into());
    }
    launch(&Gpu::open()?, grid, &mut arguments)?;
    for ((parameter, path), argument) in given.zip(arguments) {
        if let (Argument::Array(array), true) = (argument, parameter.is_written) {
            std::fs::write(Path::new(path).with_extension("out.npy"), array.to_npy())?;
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
