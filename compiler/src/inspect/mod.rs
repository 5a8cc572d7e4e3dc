//! A variant's stages as text, with the line of source behind each line.

mod diff;
mod missed;

use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::abi::layout::Field;
use crate::abi::schedule::Schedule;
use crate::abi::target::{Feature, Target};
use crate::error::Error;
use crate::ir::print::input_name;
use crate::llvm::{self, LINE};
use crate::search::Choices;
use crate::source::{Annotated, Line};
use crate::typed::{Annotation, TypedKernel, walk_annotations};
use crate::variant::{Variant, compile};
use crate::{pipeline, spirv};
pub use diff::diff;

/// What a GPU is taken to have where there is none: the least that current ones offer.
const PUSH_CONSTANT_BYTES: u32 = 128;
const SATURATION: u64 = 1 << 16;

/// One step from the typed kernel to its code.
pub struct PassReport {
    pub name: String,
    /// What it gives: "Lapilli IR", "LLVM IR", "SPIR-V" or "machine code".
    pub language: &'static str,
    pub time: Duration,
    /// The kernel after it.
    pub text: String,
    /// Where it did not apply, and why.
    pub missed: Vec<(Line, String)>,
}

impl Variant {
    /// For a variant that runs on the CPU, the one that a GPU with the same features would get.
    pub fn on_gpu(&self) -> Result<Option<Variant>, Error> {
        if self.unit.cpu.is_none() {
            return Ok(None);
        }
        let mut typed = TypedKernel::clone(&self.typed);
        typed.target =
            Target { cpu: None, push_constant_bytes: PUSH_CONSTANT_BYTES, saturation: SATURATION, ..typed.target };
        // It is too new for many assemblers.
        typed.target.features.set(Feature::MaximalReconvergence, false);
        let guess = |sample| Choices::of(&typed, sample, 0).map(|choices| choices.proposals()[0]);
        let schedule = self.sample.as_ref().map_or(Ok(Schedule::QUICK), guess)?;
        compile(&Arc::new(typed), self.sample.as_ref(), schedule).map(Some)
    }

    /// Compiles the variant again, and reports on each pass: ours, LLVM's, and the one that writes the code.
    pub fn passes(&self) -> Result<Vec<PassReport>, Error> {
        let mut reports = Vec::new();
        pipeline::run(&self.typed, self.sample.as_ref(), self.schedule, &mut |name, time, compilation| {
            let mut missed = Vec::new();
            for (span, reason) in missed::after(name, compilation) {
                let entry = self.typed.sources.line(span).map(|line| (line, reason));
                missed.extend(entry.filter(|entry| !missed.contains(entry)));
            }
            let (name, text) = (name.to_owned(), compilation.text());
            reports.push(PassReport { name, language: "Lapilli IR", time, text, missed });
        })?;
        let mut report = |name: &str, language, time, text| {
            reports.push(PassReport { name: name.to_owned(), language, time, text, missed: Vec::new() })
        };
        let last =
            llvm::each_pass(&self.unit, &self.typed, &mut |name, time, text| report(name, "LLVM IR", time, text))?;
        match last {
            llvm::Last::Assembly(time, text) => report("emit-code", "machine code", time, text),
            llvm::Last::Listing(listing) => {
                let start = Instant::now();
                spirv::write(&listing, &self.unit, &self.typed)?;
                let (time, rows) = (start.elapsed(), spirv::disassemble(&listing, &self.unit, &self.typed)?);
                report("write-spirv", "SPIR-V", time, rows.into_iter().map(|row| row.0 + "\n").collect());
            }
        }
        Ok(reports)
    }

    /// The machine code of a variant that runs on the CPU.
    pub fn assembly(&self) -> Result<String, Error> {
        llvm::assembly(&self.unit, &self.typed)
    }

    /// The LLVM module that the code comes from, or that module before optimisation.
    pub fn llvm_ir(&self, optimised: bool) -> Result<Annotated, Error> {
        let text = llvm::text(&self.unit, &self.typed, optimised)?;
        // Each node reads `!7 = !{i32 0, i32 12}`.
        let node = |row: &str| {
            let (name, fields) = row.split_once(" = !{i32 ")?;
            let (source, line) = fields.strip_suffix('}')?.split_once(", i32 ")?;
            Some((name.to_owned(), Line { source: source.parse().ok()?, number: line.parse().ok()? }))
        };
        let lines: FxHashMap<_, _> = text.lines().filter_map(node).collect();
        let annotate = |row: &str| match row.rsplit_once(&format!(", !{LINE} ")) {
            Some((code, node)) => (code.to_owned(), lines.get(node).copied()),
            None => (row.to_owned(), None),
        };
        Ok(text.trim_end().lines().filter(|row| node(row).is_none()).map(annotate).collect())
    }

    pub fn spirv_text(&self) -> Result<Annotated, Error> {
        spirv::disassemble(&llvm::listing(&self.unit, &self.typed, true)?, &self.unit, &self.typed)
    }

    /// Each input's name and type, and where it goes.
    pub fn inputs_text(&self) -> Vec<[String; 3]> {
        let name = |input| input_name(input, &self.typed.slot_names);
        let field = |field: &Field, place: &str| {
            [name(field.input), field.ty.name().to_owned(), format!("{place} {}", field.offset)]
        };
        let layout = self.layout();
        if self.unit.cpu.is_some() {
            return layout.flat().map(|own| field(&own, "inputs at byte")).collect();
        }
        let pushed = layout.pushed.iter().map(|pushed| field(pushed, "push constant at byte"));
        let spilled = layout.spilled.iter().map(|spilled| field(spilled, "buffer at byte"));
        let specialised = (0..)
            .zip(&layout.specialised)
            .map(|(id, &input)| [name(input), "i32".to_owned(), format!("specialisation constant {id}")]);
        pushed.chain(spilled).chain(specialised).collect()
    }

    pub fn notes(&self) -> Vec<(Line, String)> {
        let coarsened = (self.tiling.items_each() > 1).then(|| (self.typed.span, self.tiling.to_string()));
        let vectors = self.unit.cpu.as_ref().map(|lowered| match lowered.lanes.count {
            1 => (self.typed.span, "work-items run one at a time, since vectors do not suit this kernel".to_owned()),
            lanes => (self.typed.span, format!("{lanes} work-items run in each vector")),
        });
        let notes = coarsened
            .into_iter()
            .chain(vectors)
            .chain(self.remarks.iter().map(|(span, note)| (*span, note.text().to_owned())));
        notes.filter_map(|(span, text)| Some((self.typed.sources.line(span)?, text))).collect()
    }

    /// The name and type of each variable, at each line that assigns it.
    pub fn variables(&self) -> Vec<(Line, String, String)> {
        let mut found = Vec::new();
        walk_annotations(&self.typed.annotations, &mut |span, annotation| {
            if let (Annotation::Bound(name, ty), Some(line)) = (annotation, self.typed.sources.line(span)) {
                found.push((line, name.to_string(), ty.clone()));
            }
        });
        found
    }
}
