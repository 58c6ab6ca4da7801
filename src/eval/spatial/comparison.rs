//! Two sets of positions against one truth.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::{Value, json};

use super::super::change::Change;
use super::super::findings::{Conclusion, Findings, Source, Unscored, merged};
use super::super::notes::distinct;
use super::assessment::Assessment;
use super::scenes::Scenes;
use super::{align, score};
use crate::Result;
use crate::io::bag::Bag;

/// The result of `compare --kind 3d`.
pub(crate) struct Comparison<'a> {
    pub(in crate::eval) sides: [Assessment<'a>; 2],
    pub(in crate::eval) change: Change,
    notes: Vec<String>,
}

impl<'a> Comparison<'a> {
    /// Scores both sides on the frames that both have. `with_tf` are bags whose transforms may be used.
    pub fn new(truth: &'a Scenes, found: [&'a Scenes; 2], with_tf: &[Bag]) -> Result<Self> {
        let aligned = [align::align([truth, found[0]], with_tf)?, align::align([truth, found[1]], with_tf)?];
        let keys: [BTreeSet<_>; 2] = aligned.each_ref().map(|(pairs, _)| pairs.iter().map(|pair| pair.key).collect());
        let [a, b] = aligned;
        let assess = |side: usize, (mut pairs, notes): (Vec<align::Pair<'_>>, _)| {
            pairs.retain(|pair| keys[1 - side].contains(&pair.key));
            Assessment::of([truth, found[side]], &pairs, notes)
        };
        let sides = [assess(0, a)?, assess(1, b)?];
        let change = Change::new(&sides.each_ref().map(Assessment::overview), score::weighted_ap);
        Ok(Self { notes: distinct(sides.iter().flat_map(Findings::notes)), sides, change })
    }
}

impl Findings for Comparison<'_> {
    fn json(&self) -> Value {
        let [a, b] = self.sides.each_ref().map(|side| json!({"name": side.sets[1].title, "scores": side.json()}));
        merged([
            self.change.json(),
            json!({"kind": "3d", "frames": self.sides[0].frames.len(), "a": a, "b": b, "notes": self.notes}),
        ])
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }

    fn unscored(&self) -> Unscored {
        self.sides[0].unscored()
    }

    fn conclusion(&self) -> Conclusion {
        let mut conclusion = self.change.conclusion();
        if let [Some(a), Some(b)] = self.sides.each_ref().map(Assessment::median_error) {
            conclusion.sentences.insert(1, format!("The median error of a position goes from {a:.2} to {b:.2} m."));
        }
        conclusion
    }

    fn sources(&self) -> Vec<Source<'_>> {
        let [[truth, a], [_, b]] = self.sides.each_ref().map(|side| side.sets);
        vec![a.as_source("A"), b.as_source("B"), truth.as_source("Truth")]
    }
}

impl fmt::Display for Comparison<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "A: {}\n\nB: {}\n\n{}", self.sides[0], self.sides[1], self.conclusion())
    }
}
