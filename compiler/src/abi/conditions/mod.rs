//! Launch conditions: the facts about a launch on which a variant's code relies.
//!
//! A pass that would gain by some fact, such as `global_size <= a.shape[0]`, asks the [`ConditionBuilder`] whether it
//! holds for the *sample*, the launch being compiled for. If so, the pass may use it, and the fact is recorded. Before
//! each later launch the host evaluates the [`Conditions`], and picks another variant if one fails.

mod builder;

use rustc_hash::FxHashMap;

use super::launch::Launch;
pub(crate) use builder::{Binary, ConditionBuilder, Expr, Node};

/// How well a variant suits a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Wrong,
    /// It gives the right result, though a variant compiled for this launch would be faster.
    Right,
    Best,
}

#[derive(Debug)]
pub struct Conditions {
    exprs: Vec<Expr>,
    required: Vec<(Node, Node)>,
    preferred: Vec<(Node, Node)>,
    cost: Node,
}

impl Conditions {
    pub(crate) fn new(conditions: &ConditionBuilder, cost: Node) -> Conditions {
        let (mut exprs, mut kept) = (Vec::new(), FxHashMap::default());
        let mut keep = |node| copy(node, conditions, &mut exprs, &mut kept);
        let [required, preferred] = [&conditions.required, &conditions.preferred]
            .map(|pairs| tightest(conditions, pairs).into_iter().map(|(a, b)| (keep(a), keep(b))).collect());
        Conditions { cost: keep(cost), exprs, required, preferred }
    }

    /// Returns the fit, and an estimate of the operations that one work-item does before it ends or polls.
    pub fn evaluate(&self, launch: &Launch, values: &mut Vec<i64>) -> (Fit, u64) {
        values.clear();
        for expr in &self.exprs {
            let value = expr.evaluate(launch, |node| values[node.0 as usize]);
            values.push(value);
        }
        let hold = |pairs: &[(Node, Node)]| pairs.iter().all(|(a, b)| values[a.0 as usize] <= values[b.0 as usize]);
        let fit = match (hold(&self.required), hold(&self.preferred)) {
            (false, _) => Fit::Wrong,
            (true, false) => Fit::Right,
            (true, true) => Fit::Best,
        };
        (fit, values[self.cost.0 as usize].max(1) as u64)
    }
}

/// Drops repeats, and of the constant bounds on one side of a node, all but the tightest.
pub(crate) fn tightest(conditions: &ConditionBuilder, pairs: &[(Node, Node)]) -> Vec<(Node, Node)> {
    let key = |&(a, b): &(Node, Node)| match (conditions.expr(a), conditions.expr(b)) {
        (_, Expr::Const(most)) => ((Some(a), None), most),
        (Expr::Const(least), _) => ((None, Some(b)), !least),
        _ => ((Some(a), Some(b)), 0),
    };
    let mut pairs = pairs.to_vec();
    pairs.sort_unstable_by_key(key);
    pairs.dedup_by_key(|pair| key(pair).0);
    pairs
}

/// Appends the expressions that a node needs, operands first, so that one forward pass evaluates them all.
fn copy(node: Node, conditions: &ConditionBuilder, exprs: &mut Vec<Expr>, kept: &mut FxHashMap<Node, Node>) -> Node {
    if let Some(&copied) = kept.get(&node) {
        return copied;
    }
    let expr = match conditions.expr(node) {
        Expr::Binary(op, a, b) => Expr::Binary(op, copy(a, conditions, exprs, kept), copy(b, conditions, exprs, kept)),
        leaf => leaf,
    };
    exprs.push(expr);
    *kept.entry(node).or_insert(Node(exprs.len() as u32 - 1))
}
