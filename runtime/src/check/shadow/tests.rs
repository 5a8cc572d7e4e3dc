//! Checks that a page finds a race exactly when comparing every pair of accesses does, although it keeps only a few.

use super::*;

const TOUCHES: [Touch; 5] = [Touch::Read, Touch::Write, Touch::AtomicRead, Touch::AtomicWrite, Touch::AtomicUpdate];

/// An explicit relation: bit `m` of entry `n` is set if the access with event `m` happens before that with event `n`.
struct Relation {
    before: Vec<u64>,
    has_releases: bool,
}

impl HappensBefore for Relation {
    fn happens_before(&self, earlier: AccessRecord, later: AccessRecord) -> bool {
        self.before[later.event()] >> earlier.event() & 1 == 1
    }

    fn two_records_suffice(&self) -> bool {
        !self.has_releases
    }

    fn spend(&self, _: usize) {}
}

fn conflict(a: Touch, b: Touch) -> bool {
    (a.writes() || b.writes()) && !(a.is_atomic() && b.is_atomic())
}

#[test]
fn a_record_keeps_its_fields_apart() {
    let (group, local, time, event) = ((1 << 48) - 1, 1023, (1 << 41) - 1, (1 << EVENT_BITS) - 1);
    for fields in [(group, 0, 0, 0), (0, local, 0, 0), (0, 0, time, 0), (0, 0, 0, event), (group, local, time, event)] {
        for touch in TOUCHES {
            let record = AccessRecord::new(fields.0, fields.1, fields.2, fields.3, touch);
            assert_eq!((record.group(), record.local(), record.time(), record.event()), fields);
            assert_eq!(record.in_lane(5).local(), fields.1 + 5);
        }
    }
}

#[test]
fn unordered_accesses_race_if_one_writes_and_not_both_are_atomic() {
    let unordered = Relation { before: vec![0; 2], has_releases: false };
    for (first, second) in TOUCHES.into_iter().flat_map(|first| TOUCHES.map(|second| (first, second))) {
        let races = |cell, since| {
            let mut page = Page::new(2);
            assert!(page.record(0, AccessRecord::new(0, 0, 1, 0, first), 0, &unordered).is_ok());
            page.record(cell, AccessRecord::new(0, 1, 2, 1, second), since, &unordered).is_err()
        };
        assert_eq!(races(0, 0), conflict(first, second), "{first:?} {second:?}");
        assert!(!races(1, 0), "the cells differ");
        assert!(!races(0, 2), "the first access is from an earlier group's memory");
    }
}

/// Interleaves random accesses to one cell from several groups until one races, and returns whether one did.
fn compare_with_all_pairs(seed: u64, has_releases: bool) -> bool {
    const ITEMS: usize = 3;
    let mut rng = fastrand::Rng::with_seed(seed);
    // Most accesses are of one kind, so that concurrent ones pile up before any conflicts with them.
    let (groups, common) = (rng.usize(1..=3), TOUCHES[rng.usize(..TOUCHES.len())]);
    let (mut page, mut relation) = (Page::new(1), Relation { before: Vec::new(), has_releases });
    let (mut known, mut touches) = (vec![[0u64; ITEMS]; groups], Vec::new());
    for event in 0..24 {
        let (group, item) = (rng.usize(..groups), rng.usize(..ITEMS));
        if rng.u32(..3) == 0 {
            let synchronised = &mut known[rng.usize(..groups)];
            *synchronised = [synchronised.iter().fold(0, |all, own| all | own); ITEMS];
        }
        for _ in 0..if has_releases { rng.u32(..4) } else { 0 } {
            known[group][item] |= known[rng.usize(..groups)][rng.usize(..ITEMS)];
        }
        let touch = if rng.u32(..6) == 0 { TOUCHES[rng.usize(..TOUCHES.len())] } else { common };
        let before = known[group][item];
        relation.before.push(before);
        let rivals: Vec<_> =
            (0..event).filter(|&old| conflict(touches[old], touch) && before >> old & 1 == 0).collect();
        let new = AccessRecord::new(group as u64, item, event as u64 + 1, event, touch);
        if let Err(rival) = page.record(0, new, 0, &relation) {
            assert!(rivals.contains(&rival.event()), "seed {seed}: a false race at access {event}");
            return true;
        }
        assert!(rivals.is_empty(), "seed {seed}: a missed race at access {event}");
        known[group][item] |= 1 << event;
        touches.push(touch);
    }
    false
}

#[test]
fn random_accesses_race_exactly_when_some_pair_does() {
    for has_releases in [false, true] {
        let races = (0..50_000).filter(|&seed| compare_with_all_pairs(seed, has_releases)).count();
        assert!((500..49_500).contains(&races), "both outcomes should be common, but {races} raced");
    }
}
