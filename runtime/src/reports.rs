//! The host's side of the status block: which launch each fault and print came from.

use std::any::Any;
use std::sync::Arc;

use lapilli_compiler::status::{self, Site};

use crate::Program;
use crate::control::{self, Control, Mapped};

/// Whatever the caller wants back with a launch's faults.
pub type Tag = Arc<dyn Any + Send + Sync>;

#[derive(Clone)]
pub struct Launched {
    pub program: Arc<Program>,
    pub global: [u64; 3],
    pub local: [u32; 3],
    pub tag: Tag,
    /// When its batch is done.
    pub(crate) time: u64,
}

/// What a profile times.
pub enum Activity {
    Launch(Launched),
    /// What kind of copy, and its bytes.
    Transfer(&'static str, u64),
}

/// A fault or a print.
pub struct Record {
    pub launch: Launched,
    serial: u32,
    site: usize,
    pub position: [u64; 3],
    /// The bits of each of the message's values.
    pub values: Vec<u64>,
}

impl Record {
    pub fn site(&self) -> &Site {
        &self.launch.program.variant.sites[self.site]
    }
}

#[derive(Default)]
pub struct Reports {
    pub prints: Vec<Record>,
    pub dropped_prints: u64,
    /// The first fault of each launch that had one, oldest first.
    pub faults: Vec<Record>,
    pub unrecorded_faults: u64,
    /// The first launch whose loops the driver cut short.
    pub cut_short: Option<Launched>,
}

impl Reports {
    pub fn is_empty(&self) -> bool {
        self.prints.is_empty() && self.dropped_prints == 0 && self.faults.is_empty() && self.cut_short.is_none()
    }

    pub(crate) fn take_prints(&mut self) -> Reports {
        let (prints, dropped_prints) = (std::mem::take(&mut self.prints), std::mem::take(&mut self.dropped_prints));
        Reports { prints, dropped_prints, ..Reports::default() }
    }
}

pub struct Status<M> {
    block: Control<M>,
    /// The launches since the last reading that may have written to the block. Serial numbers count from 1.
    launches: Vec<Launched>,
}

impl<M: Mapped> Status<M> {
    /// Takes [`status::BYTES`].
    pub fn new(buffer: M) -> Status<M> {
        let mut block = Control { buffer };
        (0..status::FAULTS).step_by(4).for_each(|offset| block.write(offset, 0));
        Status { block, launches: Vec::new() }
    }

    pub fn address(&self) -> u64 {
        self.block.buffer.address()
    }

    pub fn set_stop(&mut self, stop: bool) {
        self.block.write(status::STOP, stop.into());
        control::publish();
    }

    /// Gives the launch's serial number.
    pub fn expect(&mut self, launched: Launched) -> u32 {
        self.launches.push(launched);
        self.launches.len() as u32
    }

    /// The counts of faults, printed bytes and dropped prints, and the launch that was cut short.
    fn summary(&mut self) -> [u32; 4] {
        if self.launches.is_empty() {
            return [0; 4];
        }
        let [first, second] = [status::FAULT_COUNT, status::DROPPED].map(|offset| self.block.read(offset));
        [first, first >> 32, second, second >> 32].map(|word| word as u32)
    }

    pub fn is_quiet(&mut self) -> bool {
        self.summary() == [0; 4]
    }

    /// Reads and clears the block. No launch may be running.
    pub fn collect(&mut self, unread: &mut Reports) {
        let summary @ [faults, printed, dropped, cut_short] = self.summary();
        if summary != [0; 4] {
            // What goes wrong after a loop was cut short is not the user's mistake.
            let is_genuine = |fault: &Record| cut_short == 0 || fault.serial < cut_short;
            let offsets =
                (0..faults.min(status::FAULT_RECORDS)).map(|index| status::FAULTS + index * status::RECORD_BYTES);
            let recorded: Vec<_> = offsets.filter_map(|offset| self.record(offset)).filter(is_genuine).collect();
            unread.faults.extend(recorded);
            let surplus = unread.faults.drain(unread.faults.len().min(status::FAULT_RECORDS as usize)..).count();
            unread.unrecorded_faults += u64::from(faults.saturating_sub(status::FAULT_RECORDS)) + surplus as u64;
            unread.cut_short = unread.cut_short.take().or_else(|| self.launch(cut_short).cloned());
            unread.dropped_prints += u64::from(dropped);
            unread.prints.extend(self.prints(printed.min(status::PRINT_BYTES)));
            (status::LAST_FAULT..=status::CUT_SHORT).step_by(4).for_each(|offset| self.block.write(offset, 0));
        }
        self.launches.clear();
    }

    fn prints(&mut self, bytes: u32) -> Vec<Record> {
        let (mut prints, mut offset) = (Vec::new(), 0);
        while let Some(print) = (offset < bytes).then(|| self.record(status::PRINTS + offset)).flatten() {
            offset += 8 * (status::HEADER_WORDS + print.site().sent_words()) as u32;
            prints.push(print);
        }
        // Independent work-items have no order, so they are given the one that reads best.
        prints.sort_by_key(|print| {
            let [x, y, z] = print.position;
            (print.serial, (!print.launch.program.variant.is_cooperative).then_some([z, y, x]))
        });
        prints
    }

    fn launch(&self, serial: u32) -> Option<&Launched> {
        self.launches.get(serial.checked_sub(1)? as usize)
    }

    fn record(&mut self, offset: u32) -> Option<Record> {
        let header = self.block.read(offset);
        let (serial, site) = ((header >> 32) as u32, header as u32 as usize);
        let launch = self.launch(serial)?.clone();
        let mut offsets = (offset + 8..).step_by(8);
        let mut next = || offsets.next().map_or(0, |offset| self.block.read(offset));
        let position = [next(), next(), next()];
        let values = launch
            .program
            .variant
            .sites
            .get(site)?
            .constants
            .iter()
            .map(|constant| constant.unwrap_or_else(&mut next))
            .collect();
        Some(Record { launch, serial, site, position, values })
    }
}
