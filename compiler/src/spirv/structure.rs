//! The structuriser: turns a reducible control-flow graph into the nested selections and loops that Vulkan requires.
//!
//! An edge is *pending* from when it is taken until its target is placed. A block is placed in the innermost sequence
//! where all its incoming edges are pending, so that paths reconverge as early as possible. If edges to other blocks
//! are pending there too, each edge stores its target in a *selector* variable, and the block is guarded by a test of
//! it. No block is duplicated.
//!
//! ```text
//! A: br B, C         A
//! B: br C, D         if a { B; selector = b ? C : D } else { selector = C }
//! C: br D       =>   if selector == C { C }
//! D:                 D
//! ```

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;

use crate::llvm::listing::{Block, End};

/// Drivers limit nesting, so selections that would be deeper than this are laid out in sequence instead.
const MAX_DEPTH: usize = 16;

pub enum Node {
    /// The instructions of a block.
    Code(usize),
    /// Takes the edge with this index, which sets its target's phis and perhaps the selector.
    Edge(usize),
    If(Test, [Vec<Node>; 2]),
    Loop(Vec<Node>),
    Break,
    Continue,
    /// The return that ends a block.
    Return(usize),
}

#[derive(Clone, Copy)]
pub enum Test {
    /// The branch condition of this block.
    Branch(usize),
    /// Whether the selector equals this block.
    Selected(usize),
}

pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub sets_selector: bool,
}

pub struct Structure {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
}

/// The pending edges, by target block.
type Pending = BTreeMap<usize, Vec<usize>>;

fn merge(into: &mut Pending, mut from: Pending) {
    if into.len() < from.len() {
        std::mem::swap(into, &mut from);
    }
    from.into_iter().for_each(|(target, edges)| into.entry(target).or_default().extend(edges));
}

/// The blocks must be in reverse post-order.
pub fn structure(blocks: &[Block]) -> Structure {
    let mut predecessors = vec![Vec::new(); blocks.len()];
    for (from, block) in blocks.iter().enumerate() {
        block.end.successors().iter().for_each(|&to| predecessors[to].push(from));
    }
    let loops = (0..blocks.len()).map(|header| natural_loop(header, &predecessors)).collect();
    let forward =
        predecessors.iter().enumerate().map(|(to, from)| from.iter().filter(|&&from| from < to).count()).collect();
    let mut builder = Builder { blocks, loops, forward, edges: Vec::new(), open: Vec::new() };
    let mut nodes = Vec::new();
    builder.sequence(Pending::from([(0, Vec::new())]), 0, &mut nodes);
    Structure { nodes, edges: builder.edges }
}

fn natural_loop(header: usize, predecessors: &[Vec<usize>]) -> Option<FixedBitSet> {
    let mut work: Vec<_> = predecessors[header].iter().copied().filter(|&from| from >= header).collect();
    let mut members = (!work.is_empty()).then(|| FixedBitSet::with_capacity(predecessors.len()))?;
    members.insert(header);
    while let Some(block) = work.pop() {
        if !members.put(block) {
            work.extend(&predecessors[block]);
        }
    }
    Some(members)
}

struct Builder<'a> {
    blocks: &'a [Block],
    /// For each block that is a loop header, the blocks of its loop.
    loops: Vec<Option<FixedBitSet>>,
    /// The number of forward edges into each block.
    forward: Vec<usize>,
    edges: Vec<Edge>,
    /// The enclosing loops, innermost last: each one's header and the edges that exit it.
    open: Vec<(usize, Pending)>,
}

impl Builder<'_> {
    /// Whether a jump to this block is a `continue` or a `break` of the innermost loop.
    fn ends_iteration(&self, target: usize) -> bool {
        self.open.last().is_some_and(|&(header, _)| {
            target == header || self.loops[header].as_ref().is_some_and(|members| !members[target])
        })
    }

    /// Places every block that is ready, and returns the edges that are still pending.
    fn sequence(&mut self, mut pending: Pending, depth: usize, out: &mut Vec<Node>) -> Pending {
        loop {
            let is_ready =
                |&(&target, edges): &(&usize, &Vec<usize>)| depth <= MAX_DEPTH && edges.len() == self.forward[target];
            let next = pending
                .keys()
                .find(|&&target| self.ends_iteration(target))
                .or_else(|| pending.iter().find(is_ready).map(|entry| entry.0));
            let Some((target, edges)) = next.copied().and_then(|target| pending.remove_entry(&target)) else {
                return pending;
            };
            if pending.is_empty() {
                pending = self.enter(target, edges, depth, out);
                continue;
            }
            edges.iter().chain(pending.values().flatten()).for_each(|&edge| self.edges[edge].sets_selector = true);
            let mut guarded = Vec::new();
            let more = self.enter(target, edges, depth + 1, &mut guarded);
            merge(&mut pending, self.sequence(more, depth + 1, &mut guarded));
            out.push(Node::If(Test::Selected(target), [guarded, Vec::new()]));
        }
    }

    fn enter(&mut self, target: usize, edges: Vec<usize>, depth: usize, out: &mut Vec<Node>) -> Pending {
        let ends_iteration = self.ends_iteration(target);
        match self.open.last_mut() {
            Some((header, _)) if *header == target => out.push(Node::Continue),
            Some((_, left)) if ends_iteration => {
                left.entry(target).or_default().extend(edges);
                out.push(Node::Break);
            }
            _ if self.loops[target].is_some() => {
                let (mut body, depth) = (Vec::new(), (depth + 1).min(MAX_DEPTH));
                self.open.push((target, Pending::new()));
                let pending = self.place(target, depth, &mut body);
                self.sequence(pending, depth, &mut body);
                out.push(Node::Loop(body));
                return self.open.pop().map(|open| open.1).unwrap_or_default();
            }
            _ => return self.place(target, depth, out),
        }
        Pending::new()
    }

    fn take(&mut self, from: usize, to: usize, out: &mut Vec<Node>) -> Pending {
        // Leaving the kernel from inside a loop needs no selector, and lets the other exits be plain breaks.
        if let Block { phis, instructions, end: End::Return(None) } = &self.blocks[to]
            && phis.is_empty()
            && instructions.is_empty()
        {
            out.push(Node::Return(to));
            return Pending::new();
        }
        out.push(Node::Edge(self.edges.len()));
        self.edges.push(Edge { from, to, sets_selector: false });
        Pending::from([(to, vec![self.edges.len() - 1])])
    }

    fn place(&mut self, block: usize, depth: usize, out: &mut Vec<Node>) -> Pending {
        out.push(Node::Code(block));
        let targets = match self.blocks[block].end {
            End::Branch(_, targets) => targets,
            End::Jump(target) => return self.take(block, target, out),
            End::Return(_) => {
                out.push(Node::Return(block));
                return Pending::new();
            }
        };
        let mut arms = [Vec::new(), Vec::new()];
        let [mut first, second] = [0, 1].map(|side| {
            let pending = self.take(block, targets[side], &mut arms[side]);
            self.sequence(pending, depth + 1, &mut arms[side])
        });
        // If one arm does not fall through, the other follows the selection instead of being nested in it.
        let rest = match (first.is_empty(), second.is_empty()) {
            (false, false) => Vec::new(),
            (true, true) => std::mem::take(
                &mut arms[usize::from(matches!(arms[0][..], [_, Node::Break]) || arms[0].len() < arms[1].len())],
            ),
            (first_ends, _) => std::mem::take(&mut arms[usize::from(first_ends)]),
        };
        out.push(Node::If(Test::Branch(block), arms));
        out.extend(rest);
        merge(&mut first, second);
        first
    }
}
