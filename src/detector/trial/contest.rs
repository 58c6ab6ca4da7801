//! Tries every reading that is worth it, and takes the one that fits best.

use std::cmp::Reverse;

use super::fit::Fit;
use super::refusal::{self, Rejected};
use super::rows::Rows;
use super::samples::Sampler;
use super::{layouts, scores};
use crate::Error;
use crate::detector::backend::gpu::GpuOptions;
use crate::model::draft::{Draft, Interpretation, Verdict};
use crate::model::family::Family;
use crate::model::head::Head;
use crate::model::heads::{self, Evidence, Reading, Standing};
use crate::model::manifest::Manifest;
use crate::model::preprocess::Preprocess;

/// The overlap with the photo's person that shows a box to be the right size.
const OUTLINES: f32 = 0.75;
/// Of two readings that find the person, the one that overlaps it by this much less is wrong.
const CLEARLY_LESS: f32 = 0.12;

const SATURATED: &str = "most scores are 1 on the trial's photo, as in an untrained network, so the head is \
                         chosen by the outputs' shapes alone";

/// The families that a proposed layout may turn out to be, with the operators that a graph of that family has.
const FAMILIES: [(Family, &str); 14] = [
    (Family::Yolov8, ""),
    (Family::YoloxDecoded, "Exp"),
    (Family::Yolov5, ""),
    (Family::EndToEnd, ""),
    (Family::Deepstream, ""),
    (Family::YoloNas, ""),
    (Family::SsdDecoded, ""),
    (Family::Yolov7EndToEnd, ""),
    (Family::YoloxEndToEnd, ""),
    (Family::Ssd, ""),
    (Family::EfficientNms, ""),
    (Family::RtDetrUltralytics, "GridSample"),
    (Family::Detr, "Softmax"),
    (Family::DetrSigmoid, "Softmax"),
];

pub(super) enum Undecided {
    /// The model is refused, with what was seen.
    Refused(Error),
    CannotRun(Error),
}

struct Entrant {
    reading: Reading,
    head: Head,
    fit: Fit,
}

impl Entrant {
    /// Whether it has an objectness that the order of its rows does not confirm. A list is sorted by its true
    /// objectness, and a class that is taken for one can seem to find the photo.
    fn has_unsorted_objectness(&self) -> bool {
        self.has_objectness() && !self.fit.merit.is_sorted
    }

    fn has_objectness(&self) -> bool {
        self.head.parts[0].objectness.is_some()
    }

    /// Whether it fits so well that no other layout need be tried.
    fn is_settled(&self) -> bool {
        let merit = self.fit.merit;
        merit.finds_the_photo && merit.is_beyond_doubt && (merit.follows_a_grid || !self.has_unsorted_objectness())
    }

    /// Whether enough speaks for it. The less usual a layout is, the more the frames must show.
    fn is_shown(&self) -> bool {
        let merit = self.fit.merit;
        // Another unit, or sorted rows that still need NMS, are not what the family's own exporter writes.
        let is_altered = self.reading.keys.box_unit.is_some() || merit.is_sorted && self.head.needs_nms;
        match self.reading.standing {
            // No family's exporter leaves the boxes that it picks in no order, so only the frames can confirm them.
            _ if self.fit.is_unsorted_pick && !merit.finds_the_photo && !merit.begins_on_the_photo => false,
            Standing::Expected if !is_altered => true,
            Standing::Expected | Standing::Known => !merit.overshoots.0,
            Standing::Unknown => merit.finds_the_photo || merit.follows_a_grid,
        }
    }
}

struct Contest<'a> {
    draft: &'a Draft,
    evidence: &'a Evidence<'a>,
    sampler: Sampler<'a>,
    /// What holds for every reading.
    stated: Manifest,
    fitting: Vec<Entrant>,
    rejected: Vec<Rejected>,
    /// Why the expected reading does not suit the outputs' shapes.
    unbuilt: Option<Error>,
    /// The expected reading, if the frames drive the network so hard that its boxes show nothing.
    saturated: Option<Entrant>,
    tried: Vec<Head>,
    first_recipe: Option<Preprocess>,
}

pub(super) fn decide(draft: &Draft, evidence: &Evidence<'_>, gpu: &GpuOptions) -> Result<Verdict, Undecided> {
    // What is wrong whatever the values are is said before anything runs.
    let stated = draft.stated().map(|stated| draft.interpret(&stated.keys, evidence).map(|own| (stated, own)));
    let stated = stated.transpose().map_err(Undecided::Refused)?;
    let by_shape = if stated.is_none() { heads::by_shape(evidence, &draft.manifest) } else { Ok(Vec::new()) };
    let by_shape = by_shape.map_err(Undecided::Refused)?;
    let mut contest = Contest {
        draft,
        evidence,
        sampler: Sampler::new(draft, evidence.size, gpu).map_err(Undecided::CannotRun)?,
        stated: draft.manifest.clone(),
        fitting: Vec::new(),
        rejected: Vec::new(),
        unbuilt: None,
        saturated: None,
        tried: Vec::new(),
        first_recipe: None,
    };
    if let Some((reading, interpretation)) = stated {
        return contest.examine(reading, &interpretation);
    }
    let Entrant { mut reading, fit, .. } = contest.run(by_shape)?;
    if let Some(Rejected { family, fault, .. }) = contest.rejected.iter().find(|own| own.was_expected)
        && (reading.standing != Standing::Expected || reading.keys.box_unit.is_some())
    {
        let instead = if reading.keys.head == Some(*family) { "otherwise".into() } else { format!("as {family}") };
        reading.why += &format!(", and {instead} {fault}");
    }
    Ok(Verdict { trial: Some(fit.describe()), photo_score: fit.photo_score, ..Verdict::of(reading) })
}

impl Contest<'_> {
    fn fit(&mut self, own: &Interpretation) -> Result<Result<Fit, String>, Undecided> {
        self.first_recipe.get_or_insert_with(|| own.recipe.clone());
        let samples = self.sampler.samples(&own.recipe).map_err(Undecided::CannotRun)?;
        Ok(Fit::of(&own.head, samples, self.evidence))
    }

    fn is_saturated(&mut self, own: &Interpretation) -> Result<bool, Undecided> {
        let samples = self.sampler.samples(&own.recipe).map_err(Undecided::CannotRun)?;
        Ok(Rows::read(&own.head, samples, self.evidence.size).is_ok_and(|rows| scores::are_saturated(&rows)))
    }

    /// A stated head is obeyed. It gets a warning if it does not fit, or if another clearly fits better.
    fn examine(mut self, reading: Reading, stated: &Interpretation) -> Result<Verdict, Undecided> {
        let fit = self.fit(stated)?;
        let mut verdict = Verdict { trial: fit.as_ref().ok().map(Fit::describe), ..Verdict::of(reading) };
        let own = fit.clone().unwrap_or_default();
        verdict.photo_score = own.photo_score;
        if own.person >= OUTLINES && own.merit.is_beyond_doubt {
            return Ok(verdict);
        }
        self.stated = Manifest { input: self.stated.input.clone(), ..Manifest::default() };
        let by_shape = heads::by_shape(self.evidence, &self.stated);
        let better = by_shape.ok().and_then(|readings| self.run(readings).ok());
        let better = better.filter(|better| better.head != stated.head && better.fit.merit.has_boxes);
        let is_clearly_better = |better: &Entrant| better.fit.person >= OUTLINES.max(own.person + CLEARLY_LESS);
        let fault = fit.err().or_else(|| {
            better
                .as_ref()
                .is_some_and(is_clearly_better)
                .then(|| "its boxes miss the person in the trial's photo".into())
        });
        let keys = better.as_ref().map(|better| &better.reading.keys);
        verdict.warning = fault.map(|fault| refusal::misfit(&self.draft.manifest, &fault, keys));
        Ok(verdict)
    }

    fn run(&mut self, by_shape: Vec<Reading>) -> Result<Entrant, Undecided> {
        // A proposed layout has only boxes, and would take a mask's weights or keypoints for scores.
        let has_more_than_boxes = by_shape.iter().any(|reading| reading.keys.task.is_some());
        by_shape.into_iter().try_for_each(|reading| self.enter(reading))?;
        let recipe = self.first_recipe.clone().map_or_else(|| self.draft.usual_recipe(), Ok);
        let recipe = recipe.map_err(Undecided::Refused)?;
        if !has_more_than_boxes && !self.fitting.iter().any(Entrant::is_settled) {
            let samples = self.sampler.samples(&recipe).map_err(Undecided::CannotRun)?;
            for layout in layouts::propose(samples, self.evidence) {
                self.enter(self.named(layout))?;
            }
        }
        let mut best = self.best();
        best.extend(self.saturated.take().filter(|_| best.is_empty()));
        Err(Undecided::Refused(match &best[..] {
            [only] if only.is_shown() => return Ok(best.remove(0)),
            [] => match self.unbuilt.take() {
                Some(error) => error,
                None => {
                    let samples = self.sampler.samples(&recipe).map_err(Undecided::CannotRun)?;
                    refusal::none_fits(self.evidence, &self.rejected, &layouts::describe(samples, self.evidence))
                }
            },
            _ => refusal::several_fit(self.evidence, &best.iter().map(|own| &own.reading.keys).collect::<Vec<_>>()),
        }))
    }

    fn interpret(&self, keys: &Manifest) -> crate::Result<Interpretation> {
        self.draft.interpret_alone(self.stated.clone().or(keys.clone()), self.evidence)
    }

    fn enter(&mut self, reading: Reading) -> Result<(), Undecided> {
        let own = match self.interpret(&reading.keys) {
            Ok(own) if self.tried.contains(&own.head) => return Ok(()),
            Ok(own) => own,
            Err(error) => {
                self.unbuilt = self.unbuilt.take().or((reading.standing == Standing::Expected).then_some(error));
                return Ok(());
            }
        };
        let fit = self.fit(&own)?;
        tracing::debug!("tried {}: {fit:?}", refusal::one_line(&reading.keys));
        if fit.is_err() && reading.standing == Standing::Expected && self.is_saturated(&own)? {
            let reading = Reading { assumption: Some(SATURATED.into()), ..reading.clone() };
            self.saturated.get_or_insert(Entrant { reading, head: own.head.clone(), fit: Fit::default() });
        }
        match (fit, reading.keys.head) {
            (Ok(fit), _) => self.fitting.push(Entrant { reading, head: own.head.clone(), fit }),
            (Err(fault), Some(family)) if reading.standing != Standing::Unknown => {
                self.rejected.push(Rejected { family, fault, was_expected: reading.standing == Standing::Expected });
            }
            _ => {}
        }
        self.tried.push(own.head);
        Ok(())
    }

    /// The family that has this very `layout`, with the fewest keys, or else the layout itself.
    fn named(&self, layout: Manifest) -> Reading {
        let why = "the values of its outputs show that layout";
        let head = self.interpret(&layout).map(|own| own.head).ok();
        let has = |operators: &str| {
            operators.is_empty() || self.evidence.flow.as_ref().is_some_and(|flow| flow.contains(operators))
        };
        for (family, _) in FAMILIES.into_iter().filter(|(_, operators)| has(operators)) {
            let keys = [None, layout.box_unit].map(|box_unit| Manifest {
                head: Some(family),
                box_unit,
                ..Manifest::default()
            });
            let mut same = keys.into_iter().filter(|keys| self.interpret(keys).is_ok_and(|own| Some(own.head) == head));
            if let Some(keys) = same.next() {
                let unit = keys.box_unit.map_or(String::new(), |unit| format!(" in {unit}"));
                // The unit is nothing that shapes could have shown.
                let was_expected = self.rejected.iter().any(|own| own.was_expected && own.family == family);
                let standing = if was_expected { Standing::Expected } else { Standing::Known };
                return Reading { keys, ..Reading::new(family, format!("{why}{unit}"), standing) };
            }
        }
        let why = format!(
            "the values of its outputs show the layout {}",
            refusal::one_line(&Manifest { head: None, ..layout.clone() })
        );
        Reading { keys: layout, ..Reading::new(Family::Plain, why, Standing::Unknown) }
    }

    /// The fitting readings that no other is to be preferred to.
    fn best(&mut self) -> Vec<Entrant> {
        let mut left = std::mem::take(&mut self.fitting);
        if left.iter().any(|own| own.has_objectness() && own.fit.merit.is_sorted) {
            left.retain(|own| !own.has_unsorted_objectness());
        }
        keep_the_highest(&mut left, |own| own.fit.merit);
        let person = left.iter().map(|own| own.fit.person).fold(0.0, f32::max);
        left.retain(|own| person < OUTLINES || own.fit.person > person - CLEARLY_LESS);
        keep_the_highest(&mut left, |own| {
            let has_the_labels = self.evidence.named.is_none_or(|count| [0, count].contains(&own.head.classes));
            // NMS is left out wherever the trial's boxes did not need it.
            let could_do_without = own.head.needs_nms && own.fit.merit.finds_the_photo;
            (
                own.reading.standing == Standing::Expected,
                has_the_labels,
                Reverse(could_do_without),
                Reverse(own.reading.standing),
            )
        });
        left
    }
}

fn keep_the_highest<K: Ord>(entrants: &mut Vec<Entrant>, key: impl Fn(&Entrant) -> K) {
    let highest = entrants.iter().map(&key).max();
    entrants.retain(|own| Some(key(own)) == highest);
}
