//! Reads faults and prints from the status block, and attributes each to its launch.

use std::any::Any;
use std::sync::Arc;

use lapilli_compiler::abi::status::{self, Site};
use lapilli_compiler::ir::Input;

use crate::Program;
use crate::control::{self, Control, Mapped};

/// The caller's data about a launch, returned with its faults.
pub type Tag = Arc<dyn Any + Send + Sync>;

/// Identifies the thread that made a launch, and that receives its faults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner(pub u64);

/// The most faults that one thread receives in full at one wait. Further ones are only counted.
const DESCRIBED_FAULTS: usize = 16;

#[derive(Clone)]
pub struct Launched {
    pub program: Arc<Program>,
    pub global: [u64; 3],
    pub local: [u32; 3],
    pub tag: Tag,
    pub owner: Owner,
    /// The timeline value at which its batch completes.
    pub(crate) time: u64,
}

/// What a profile times.
pub enum Activity {
    Launch(Launched),
    /// The kind of copy, and its size in bytes.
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

/// What launches have printed. Whichever thread waits next shows it.
#[derive(Default)]
pub struct Prints {
    pub records: Vec<Record>,
    pub dropped: u64,
    /// The steps of a trace, each with how often its work-item had made it before.
    pub steps: Vec<(Record, u32)>,
    pub has_dropped_steps: bool,
}

/// The failures of one thread's launches.
#[derive(Default)]
pub struct Failures {
    /// The first fault of each launch that had one, oldest first.
    pub faults: Vec<Record>,
    pub further_faults: u64,
    /// The first launch whose loops the driver cut short.
    pub cut_short: Option<Launched>,
}

/// What has been read from the status block but not yet delivered.
#[derive(Default)]
pub struct Reports {
    pub prints: Prints,
    pub failures: Vec<(Owner, Failures)>,
    /// The threads whose launches another thread's interrupt has stopped.
    pub interrupted: Vec<Owner>,
}

impl Reports {
    fn failures_of(&mut self, owner: Owner) -> &mut Failures {
        let index = self.failures.iter().position(|entry| entry.0 == owner).unwrap_or_else(|| {
            self.failures.push((owner, Failures::default()));
            self.failures.len() - 1
        });
        &mut self.failures[index].1
    }
}

/// Extends a launch's `known` inputs with the status block's address and the launch's serial number.
pub fn with_status(address: u64, serial: u32, known: &impl Fn(Input) -> Option<u64>) -> impl Fn(Input) -> u64 + Copy {
    move |input| match input {
        Input::Status => address,
        Input::Serial => serial.into(),
        other => known(other).unwrap_or(0),
    }
}

pub struct Status<M> {
    block: Control<M>,
    /// The launches since the last read that may have written to the block. Launch `n` here has serial number `n + 1`.
    launches: Vec<Launched>,
}

impl<M: Mapped> Status<M> {
    /// `buffer` must hold [`status::BYTES`] bytes.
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

    /// Registers a launch that may write to the block, and returns its serial number.
    pub fn expect(&mut self, launched: Launched) -> u32 {
        self.launches.push(launched);
        self.launches.len() as u32
    }

    /// Notes that the last launch goes on until a later time, and returns its serial number.
    pub fn prolong_last(&mut self, time: u64) -> u32 {
        self.launches.last_mut().into_iter().for_each(|launched| launched.time = time);
        self.launches.len() as u32
    }

    /// The counts of faults, printed bytes and dropped prints, the serial number of the launch that was cut short, and the
    /// bytes of steps.
    fn summary(&mut self) -> [u32; 5] {
        if self.launches.is_empty() {
            return [0; 5];
        }
        let [first, second, third] =
            [status::FAULT_COUNT, status::DROPPED, status::TRACED].map(|offset| self.block.read(offset));
        [first, first >> 32, second, second >> 32, third].map(|word| word as u32)
    }

    pub fn is_quiet(&mut self) -> bool {
        self.summary() == [0; 5]
    }

    /// Reads and clears the block. No launch may be running.
    pub fn collect(&mut self, unread: &mut Reports) {
        let summary @ [faults, printed, dropped, cut_short, traced] = self.summary();
        if summary != [0; 5] {
            // Faults after the driver cut a loop short may be caused by that, so they are not reported.
            let last_genuine = if cut_short == 0 { u32::MAX } else { cut_short - 1 };
            for offset in
                (0..faults.min(status::FAULT_RECORDS)).map(|index| status::FAULTS + index * status::RECORD_BYTES)
            {
                let serial = (self.block.read(offset) >> 32) as u32;
                let Some(launch) = self.launch(serial).filter(|_| serial <= last_genuine) else { continue };
                let failures = unread.failures_of(launch.owner);
                if failures.faults.len() < DESCRIBED_FAULTS {
                    failures.faults.extend(self.record(offset));
                } else {
                    failures.further_faults += 1;
                }
            }
            if let Some(launch) = self.launch(cut_short) {
                unread.failures_of(launch.owner).cut_short.get_or_insert_with(|| launch.clone());
            }
            unread.prints.dropped += u64::from(dropped);
            unread.prints.records.extend(self.prints(printed.min(status::PRINT_BYTES)));
            unread.prints.steps.extend(self.steps(traced.min(status::STEP_BYTES)));
            unread.prints.has_dropped_steps |= traced > status::STEP_BYTES;
            (status::LAST_FAULT..=status::TRACED).step_by(4).for_each(|offset| self.block.write(offset, 0));
        }
        self.launches.clear();
    }

    fn prints(&mut self, bytes: u32) -> Vec<Record> {
        let (mut prints, mut offset) = (Vec::new(), 0);
        while let Some(print) = (offset < bytes).then(|| self.record(status::PRINTS + offset)).flatten() {
            offset += 8 * (status::HEADER_WORDS + print.site().sent_words()) as u32;
            prints.push(print);
        }
        // Independent work-items print in no particular order, so sort their output by position.
        prints.sort_by_key(|print| {
            let [x, y, z] = print.position;
            (print.serial, (!print.launch.program.variant.is_cooperative).then_some([z, y, x]))
        });
        prints
    }

    fn steps(&mut self, bytes: u32) -> Vec<(Record, u32)> {
        let (mut steps, mut offset) = (Vec::new(), status::STEPS);
        while offset < status::STEPS + bytes {
            let header = self.block.read(offset);
            let repeats = header as u32 >> status::STEP_COUNT_SHIFT;
            let identity = header ^ u64::from(repeats) << status::STEP_COUNT_SHIFT;
            let Some(step) = self.record_from(identity, [0; 3], offset + 8) else { break };
            offset += 8 * (1 + step.site().sent_words()) as u32;
            steps.push((step, repeats));
        }
        steps
    }

    fn launch(&self, serial: u32) -> Option<&Launched> {
        self.launches.get(serial.checked_sub(1)? as usize)
    }

    fn record(&mut self, offset: u32) -> Option<Record> {
        let [identity, position @ ..] = [0, 8, 16, 24].map(|field| self.block.read(offset + field));
        self.record_from(identity, position, offset + 8 * status::HEADER_WORDS as u32)
    }

    /// `offset` is that of the values.
    fn record_from(&mut self, identity: u64, position: [u64; 3], offset: u32) -> Option<Record> {
        let (serial, site) = ((identity >> 32) as u32, identity as u32 as usize);
        let launch = self.launch(serial)?.clone();
        let mut offsets = (offset..).step_by(8);
        let mut next = || offsets.next().map_or(0, |offset| self.block.read(offset));
        let constants = &launch.program.variant.sites.get(site)?.constants;
        let values = constants.iter().map(|constant| constant.unwrap_or_else(&mut next)).collect();
        Some(Record { launch, serial, site, position, values })
    }
}
