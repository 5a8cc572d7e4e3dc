//! Distributes a launch's groups among threads.
//!
//! If every group is short, each thread starts on its own share, which may still be in its cache from the last launch,
//! and the launching thread works too. Otherwise the launching thread only polls for interrupts, and groups are claimed
//! in order, so that a group which waits for an earlier one cannot deadlock.

use std::cell::Cell;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError, TryRecvError};
use std::time::{Duration, Instant};

use lapilli_compiler::abi::entry::{CLOSING, OPENING};
use lapilli_compiler::abi::launch::Launch;
use lapilli_compiler::{Loaded, Variant};
use rayon::ThreadPool;
use smallvec::SmallVec;

use crate::device::POLL_INTERVAL;
use crate::watch::Tool;

/// The least work that is worth waking a thread for. Costs here are in the compiler's estimated operations.
const MIN_SHARE: u64 = 1 << 21;
/// The most work that a thread claims at once, unless a single group is larger. It takes a few milliseconds at most.
const MAX_CLAIM: u64 = 1 << 25;
/// The factor by which watching slows an operation.
const WATCHED_COST: u64 = 8;
/// How long the launching thread spins for the workers, which usually finish sooner than it could wake from sleep.
const SPIN: Duration = Duration::from_micros(200);
/// The largest workspace, in cache lines, that a thread keeps for its next launch.
const KEPT_LINES: usize = 1 << 15;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line {
    _bytes: [u8; 64],
}

thread_local! {
    static WORKSPACE: Cell<Vec<Line>> = const { Cell::new(Vec::new()) };
}

pub struct Job<'a> {
    code: &'a Loaded,
    inputs: &'a [u64],
    workspace: [u64; 3],
    groups: [u64; 3],
    total: u64,
    group_cost: u64,
    is_short: bool,
    tool: Option<&'a dyn Tool>,
}

/// A range of groups. It is aligned to a cache line to avoid false sharing.
#[repr(align(64))]
struct Share {
    /// The first group that no thread has claimed.
    next: AtomicU64,
    end: u64,
}

impl<'a> Job<'a> {
    /// `code` and `inputs` must belong to `variant`, and `launch` must meet its conditions.
    pub fn new(
        code: &'a Loaded,
        inputs: &'a [u64],
        variant: &Variant,
        launch: &Launch,
        item_cost: u64,
        tool: Option<&'a dyn Tool>,
    ) -> Job<'a> {
        let items: u32 = launch.local.iter().product();
        let group_cost = item_cost.saturating_mul(u64::from(items) * tool.map_or(1, |_| WATCHED_COST));
        Job {
            code,
            inputs,
            workspace: variant.workspace(launch),
            groups: launch.groups,
            total: launch.groups.iter().product(),
            group_cost,
            is_short: !variant.is_polled && group_cost <= MAX_CLAIM,
            tool,
        }
    }

    /// Runs the launch, polling `should_stop`. When that returns true, it must have set the kernel's stop flag.
    pub fn run(&self, pool: &ThreadPool, should_stop: &mut dyn FnMut() -> bool) {
        let worth = if self.is_short { self.group_cost.saturating_mul(self.total) / MIN_SHARE } else { u64::MAX };
        // This ends long before the first poll would be due, so it need not read the clock.
        if worth == 0 {
            return self.work(&[Share { next: 0.into(), end: self.total }], 0, 1, &mut || ());
        }
        let most = if self.tool.is_some_and(Tool::needs_one_thread) { 1 } else { pool.current_num_threads() as u64 };
        let threads = worth.min(self.total).clamp(1, most);
        let count = if self.is_short && self.tool.is_none() { threads } else { 1 };
        let edge = |index: u64| (index * self.total.div_ceil(count)).min(self.total);
        let shares: SmallVec<[Share; 1]> =
            (0..count).map(|index| Share { next: edge(index).into(), end: edge(index + 1) }).collect();
        let shares = &shares[..];
        let (mut asked, mut is_stopped) = (Instant::now(), false);
        let mut poll_interrupt = || {
            if !is_stopped && asked.elapsed() >= POLL_INTERVAL {
                (is_stopped, asked) = (should_stop(), Instant::now());
                shares.iter().filter(|_| is_stopped).for_each(|share| share.next.store(share.end, Relaxed));
            }
        };
        if self.is_short && threads == 1 {
            return self.work(shares, 0, threads, &mut poll_interrupt);
        }
        pool.in_place_scope(|scope| {
            let (is_working, workers) = mpsc::channel::<()>();
            for held in std::iter::repeat_n(is_working, (threads - u64::from(self.is_short)) as usize) {
                scope.spawn(move |_| {
                    let own = 1 + rayon::current_thread_index().unwrap_or(0) % (shares.len() - 1).max(1);
                    self.work(shares, own, threads, &mut || ());
                    drop(held);
                });
            }
            if self.is_short {
                self.work(shares, 0, threads, &mut poll_interrupt);
                let spin_until = Instant::now() + SPIN;
                while workers.try_recv() == Err(TryRecvError::Empty) && Instant::now() < spin_until {
                    std::thread::yield_now();
                }
            }
            while workers.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                poll_interrupt();
            }
        });
    }

    /// Claims the next groups of a share. Claims shrink towards the end, so that the threads finish together.
    fn claim(&self, share: &Share, claimants: u64) -> Option<Range<u64>> {
        let [least, most] = [MIN_SHARE / 8, MAX_CLAIM].map(|cost| (cost / self.group_cost).max(1));
        let end = |first: u64| share.end.min(first + ((share.end - first) / (4 * claimants)).clamp(least, most));
        let first = share.next.fetch_update(Relaxed, Relaxed, |first| (first < share.end).then(|| end(first))).ok()?;
        Some(first..end(first))
    }

    fn work(&self, shares: &[Share], own: usize, threads: u64, between_claims: &mut dyn FnMut()) {
        let (mut lines, sizes) = (WORKSPACE.take(), self.workspace.map(|bytes| bytes as usize / size_of::<Line>()));
        lines.resize(lines.len().max(sizes.iter().sum()), Line { _bytes: [0; 64] });
        let start = lines.as_mut_ptr();
        let [shared, private, frames] = [0, sizes[0], sizes[0] + sizes[1]].map(|line| start.wrapping_add(line).cast());
        let [width, height, _] = self.groups;
        let inputs = self.inputs.as_ptr().cast();
        // SAFETY: the workspace areas have the sizes that the variant asked for, and only this thread uses them. The
        // launch meets the variant's conditions, so its checks keep it within its arrays, which the caller keeps alive.
        let call = |hook, x, row: u64, count| unsafe {
            (self.code.entry)(inputs, shared, private, frames, hook, x, row % height, row / height, count);
        };
        call(null_mut(), 0, 0, OPENING);
        let rotated = shares.iter().cycle().skip(own).take(shares.len());
        let claims = rotated.flat_map(|share| std::iter::from_fn(|| self.claim(share, threads / shares.len() as u64)));
        let claims = claims.inspect(|_| between_claims());
        match self.tool {
            Some(tool) => {
                tool.run_groups(&mut claims.flatten(), &|watcher, group| call(watcher, group % width, group / width, 1))
            }
            None => claims.for_each(|Range { start: mut group, end }| {
                while group < end {
                    let count = (end - group).min(width - group % width);
                    call(null_mut(), group % width, group / width, count as i64);
                    group += count;
                }
            }),
        }
        call(null_mut(), 0, 0, CLOSING);
        if lines.len() <= KEPT_LINES {
            WORKSPACE.set(lines);
        }
    }
}
