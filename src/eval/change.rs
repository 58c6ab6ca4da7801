//! What changes from detector A to detector B on the same truth, and whether that is more than chance.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::bootstrap::{self, Interval, WeightedAp};
use super::figures::measured;
use super::findings::{CLASSES_NAMED, Conclusion, Counts, Overview, merged};
use super::table::{BLANK, Table, figure};

/// A class with fewer objects gets no interval and is ranked last: its AP jumps with every object.
pub(super) const FEW_OBJECTS: usize = 10;
/// With fewer frames, a bootstrap's interval is too narrow.
const FEW_FRAMES: usize = 30;

struct ClassChange {
    name: String,
    ap: [f64; 2],
    counts: [Counts; 2],
    interval: Option<Interval>,
    json: Value,
}

impl ClassChange {
    fn objects(&self) -> usize {
        self.counts[0].objects()
    }

    fn change(&self) -> f64 {
        self.ap[1] - self.ap[0]
    }
}

pub(super) struct Change {
    frames: usize,
    is_recording: bool,
    ap: [Option<f64>; 2],
    counts: [Counts; 2],
    interval: Option<Interval>,
    /// From the greatest loss to the greatest gain, each weighted by its objects. Those with few objects follow.
    classes: Vec<ClassChange>,
    json: Value,
}

/// `b` less `a` for each figure that both objects have, under its name with `_change`. Lists are left out.
pub(super) fn differences(a: &Value, b: &Value) -> Value {
    let difference = |(name, one): (&String, &Value)| match (one, b.get(name)?) {
        (Value::Object(_), other) => {
            let inner = differences(one, other);
            (inner != json!({})).then(|| (name.clone(), inner))
        }
        (Value::Number(_), other) | (Value::Null, other @ Value::Number(_)) => {
            Some((format!("{name}_change"), json!(measured(name, other).zip(measured(name, one)).map(|(b, a)| b - a))))
        }
        _ => None,
    };
    a.as_object().into_iter().flatten().filter_map(difference).collect::<Map<_, _>>().into()
}

fn span(interval: Interval) -> String {
    format!("{:+.3} to {:+.3}", interval.low, interval.high)
}

impl Change {
    /// Both sides were scored on the same frames, in the same order.
    pub fn new(sides: &[Overview<'_>; 2], weighted_ap: WeightedAp) -> Self {
        let [a, b] = sides;
        let in_b: HashMap<&str, usize> = b.classes.iter().map(|class| class.name).zip(0..).collect();
        let pairs = a.classes.iter().enumerate().filter_map(|(at, class)| Some([at, *in_b.get(class.name)?]));
        let (many, few): (Vec<_>, Vec<_>) = pairs.partition(|pair| a.classes[pair[0]].counts.objects() >= FEW_OBJECTS);
        let ranked = sides.each_ref().map(|side| side.classes.iter().map(|class| class.ranked).collect());
        let (interval, of_many) = bootstrap::intervals(a.frames, &ranked, &many, weighted_ap);

        let figures: [HashMap<_, _>; 2] = sides.each_ref().map(|side| {
            let listed = side.json["classes"].as_array().into_iter().flatten();
            listed.filter_map(|class| Some((class["name"].as_str()?, class))).collect()
        });
        let class = |(pair, interval): ([usize; 2], Option<Interval>)| {
            let both = [&a.classes[pair[0]], &b.classes[pair[1]]];
            let (name, counts) = (both[0].name, both.map(|class| class.counts));
            let own = json!({"name": name, "objects": counts[0].objects(), "AP_change_interval": interval});
            let changes = figures[0].get(name).zip(figures[1].get(name)).map(|(a, b)| differences(a, b));
            let json = merged(changes.into_iter().chain([own]));
            ClassChange { name: name.into(), ap: both.map(|class| class.ap), counts, interval, json }
        };
        let mut classes: Vec<_> =
            many.into_iter().zip(of_many).chain(few.into_iter().map(|pair| (pair, None))).map(class).collect();
        let weight = |class: &ClassChange| class.change() * class.objects() as f64;
        classes.sort_by(|x, y| {
            (x.objects() < FEW_OBJECTS).cmp(&(y.objects() < FEW_OBJECTS)).then(weight(x).total_cmp(&weight(y)))
        });
        let own = json!({"AP_change_interval": interval, "classes": classes.iter().map(|class| &class.json).collect::<Vec<_>>()});
        let (json, counts) = (merged([differences(&a.json, &b.json), own]), sides.each_ref().map(Overview::counts));
        Self {
            frames: a.frames,
            is_recording: a.is_recording || b.is_recording,
            ap: [a.ap, b.ap],
            counts,
            interval,
            classes,
            json,
        }
    }

    pub fn json(&self) -> Value {
        self.json.clone()
    }

    pub fn class_table(&self) -> Table {
        table_of("class", self.classes.iter())
    }

    pub fn conclusion(&self) -> Conclusion {
        let [Some(a), Some(b)] = self.ap else {
            return Conclusion { headline: "There is no AP to compare".into(), sentences: Vec::new(), classes: None };
        };
        let headline = match self.interval {
            Some(Interval { high, .. }) if high < 0.0 => "B is worse than A",
            Some(Interval { low, .. }) if low > 0.0 => "B is better than A",
            _ if a == b => "B has the AP of A",
            Some(_) => "The change in AP may be chance",
            None => "One frame cannot show whether the change is real",
        };
        let doubt = match (self.frames < FEW_FRAMES, self.is_recording) {
            (true, _) => ", which are too few to trust it",
            (_, true) => " of a recording. It is too narrow if neighbouring frames show the same objects",
            _ => "",
        };
        let interval = self
            .interval
            .map(|interval| format!(" Its 95% interval is {}, from {} frames{doubt}.", span(interval), self.frames));
        let [before, after] = self.counts;
        let is_worse = |class: &&ClassChange| class.interval.is_some_and(|interval| interval.high < 0.0);
        let worse = self.classes.iter().filter(is_worse);
        let sentences = vec![
            format!("AP goes from {a:.3} to {b:.3}, a change of {:+.3}.{}", b - a, interval.unwrap_or_default()),
            format!(
                "Of {} objects, A finds {} with {} false alarms, and B {} with {}.",
                before.objects(),
                before.found,
                before.false_alarms,
                after.found,
                after.false_alarms
            ),
            match worse.clone().count() {
                0 => format!("No class with {FEW_OBJECTS} or more objects is worse beyond chance."),
                1 => "One class is worse beyond chance.".into(),
                count => format!("{count} classes are worse beyond chance."),
            },
        ];
        let classes = Some(table_of("got worse", worse.take(CLASSES_NAMED))).filter(|table| !table.rows.is_empty());
        Conclusion { headline: headline.into(), sentences, classes }
    }
}

fn table_of<'a>(title: &str, classes: impl Iterator<Item = &'a ClassChange>) -> Table {
    let row = |class: &ClassChange| {
        let interval = class.interval.map_or(BLANK.into(), span);
        let changes = [format!("{:+.3}", class.change()), interval];
        let found = class.counts.map(|counts| counts.found.to_string());
        [[class.name.clone(), class.objects().to_string()], class.ap.map(figure), changes, found].concat()
    };
    Table::new(1, &[title, "objects", "AP A", "AP B", "B - A", "95% interval", "found A", "found B"], classes.map(row))
}
