//! Finds which frames of two sets are the same. A frame that matches two frames of the other set is left out.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::Hash;

use super::set::{FrameIdentity, MessageStream, undecorated};
use crate::io::media::transport_base;

/// A stamp after this (2001) is from a wall clock, so it identifies its recording even if the bag was renamed.
const WALL_CLOCK_NS: i64 = 1_000_000_000 * 1_000_000_000;

/// The outcome: for each frame on the left, its partner on the right.
pub(super) struct Pairing<'a> {
    sides: [&'a [&'a FrameIdentity]; 2],
    pub partner: Vec<Option<usize>>,
    pub taken: Vec<bool>,
    /// The streams that were paired though their names differ.
    pub notes: Vec<String>,
}

/// Pairs by the surest evidence first: the place in a COCO file or an input, the file name, then the stamp.
pub(super) fn pair<'a>(left: &'a [&'a FrameIdentity], right: &'a [&'a FrameIdentity]) -> Pairing<'a> {
    let (partner, taken) = (vec![None; left.len()], vec![false; right.len()]);
    let mut pairing = Pairing { sides: [left, right], partner, taken, notes: Vec::new() };
    let named = |frame: &&'a FrameIdentity| !frame.stem.is_empty();
    pairing.by(|frame| frame.listed.as_ref());
    pairing.by(|frame| frame.key.as_ref());
    for depth in [usize::MAX, 2, 1, 0] {
        let folders = move |frame: &'a FrameIdentity| frame.folder.rsplit('/').take(depth).collect::<Vec<_>>();
        pairing.by(|frame| Some(frame).filter(named).map(|frame| (folders(frame), &frame.stem, &frame.extension)));
        pairing.by(|frame| Some(frame).filter(named).map(|frame| (folders(frame), &frame.stem)));
    }
    pairing.by(|frame| Some(frame).filter(named).map(|frame| normalised_stem(&frame.stem)));
    pairing.by_stamp();
    // MOT columns have nothing but numbers.
    if [left, right].iter().any(|side| side.iter().all(|frame| frame.stem.is_empty() && frame.stamp.is_none())) {
        pairing.by(|frame| frame.number);
    }
    pairing
}

/// A stem in lower case and without a labelling tool's additions. A number loses its leading zeros.
fn normalised_stem(stem: &str) -> String {
    let stem = undecorated(stem);
    stem.parse::<u128>().map_or_else(|_| stem.to_lowercase(), |number| number.to_string())
}

/// The evidence that two streams are of one camera, the strongest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Similarity {
    /// How many parts their topics have in common, and how many of those come first in both.
    shared_parts: usize,
    leading_parts: usize,
    same_topic: bool,
    same_frame_id: bool,
    same_bag: bool,
}

fn parts(topic: &str) -> impl Iterator<Item = &str> {
    transport_base(topic).trim_start_matches('/').split('/')
}

/// `None` if two streams that share `stamp` cannot be of one camera.
fn similarity(a: &MessageStream, b: &MessageStream, stamp: i64) -> Option<Similarity> {
    let same_topic = parts(&a.topic).eq(parts(&b.topic));
    if a.of_images && b.of_images && !(same_topic && (a.bag == b.bag || stamp >= WALL_CLOCK_NS)) {
        return None;
    }
    Some(Similarity {
        shared_parts: parts(&a.topic).filter(|part| parts(&b.topic).any(|other| other == *part)).count(),
        leading_parts: parts(&a.topic).zip(parts(&b.topic)).take_while(|(a, b)| a == b).count(),
        same_topic: a.topic == b.topic,
        same_frame_id: !a.frame_id.is_empty() && a.frame_id == b.frame_id,
        same_bag: a.bag == b.bag,
    })
}

impl<'a> Pairing<'a> {
    pub fn pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        self.partner.iter().enumerate().filter_map(|(left, right)| Some((left, (*right)?)))
    }

    fn join(&mut self, left: usize, right: usize) -> bool {
        let free = self.partner[left].is_none() && !self.taken[right];
        if free {
            (self.partner[left], self.taken[right]) = (Some(right), true);
        }
        free
    }

    fn is_complete(&self) -> bool {
        self.partner.iter().all(Option::is_some) || self.taken.iter().all(|taken| *taken)
    }

    /// Pairs frames by equal keys. A key that occurs twice on a side, even on a paired frame, pairs nothing.
    fn by<K: Hash + Eq>(&mut self, key: impl Fn(&'a FrameIdentity) -> Option<K>) {
        if self.is_complete() {
            return;
        }
        let [left, right] = self.sides.map(|side| {
            let mut owners = HashMap::new();
            for (at, key) in side.iter().enumerate().filter_map(|(at, frame)| Some((at, key(frame)?))) {
                owners.entry(key).and_modify(|owner| *owner = None).or_insert(Some(at));
            }
            owners
        });
        for (key, owner) in left {
            if let (Some(left), Some(&Some(right))) = (owner, right.get(&key)) {
                self.join(left, right);
            }
        }
    }

    /// Cameras that fire together share their stamps, so a stream pairs only with those most like it.
    fn by_stamp(&mut self) {
        if self.is_complete() {
            return;
        }
        let mut at_stamp: BTreeMap<i64, [HashMap<&MessageStream, Vec<usize>>; 2]> = BTreeMap::new();
        for (side, frames) in self.sides.into_iter().enumerate() {
            for (at, (stream, stamp)) in
                frames.iter().enumerate().filter_map(|(at, frame)| Some((at, frame.stamp.as_ref()?)))
            {
                at_stamp.entry(*stamp).or_default()[side].entry(stream).or_default().push(at);
            }
        }
        let meetings = |stamp: i64| {
            let [left, right] = &at_stamp[&stamp];
            let all = left.keys().flat_map(move |a| right.keys().map(move |b| (*a, *b)));
            all.filter_map(move |(a, b)| Some((a, b, similarity(a, b, stamp)?)))
        };
        let mut best = HashMap::new();
        for (a, b, similarity) in at_stamp.keys().flat_map(|stamp| meetings(*stamp)) {
            for stream in [(0, a), (1, b)] {
                best.entry(stream).and_modify(|best| *best = similarity.max(*best)).or_insert(similarity);
            }
        }
        let mut renamed = HashSet::new();
        for (stamp, [left, right]) in &at_stamp {
            let likeliest: Vec<_> = meetings(*stamp)
                .filter(|&(a, b, similarity)| best[&(0, a)] == similarity && best[&(1, b)] == similarity)
                .collect();
            for &(a, b, _) in &likeliest {
                let rivals = likeliest.iter().filter(|other| other.0 == a || other.1 == b).count();
                // A repeated stamp pairs in order, if both sides repeat it as often.
                if rivals == 1 && left[a].len() == right[b].len() {
                    let joined =
                        left[a].iter().zip(&right[b]).filter(|(left, right)| self.join(**left, **right)).count();
                    if joined > 0 && (a.topic != b.topic || (a.bag != b.bag && a.of_images && b.of_images)) {
                        renamed.insert((a, b));
                    }
                }
            }
        }
        let note = |(a, b): (&MessageStream, &MessageStream)| {
            format!("{} of {} is paired by stamp with {} of {}", a.topic, a.source, b.topic, b.source)
        };
        self.notes.extend(renamed.into_iter().map(note).collect::<BTreeSet<_>>());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::io::media::FrameKey;

    const NOW: i64 = 1_700_000_000_000_000_000;

    fn partners(left: &[FrameIdentity], right: &[FrameIdentity]) -> Vec<Option<usize>> {
        pair(&left.iter().collect::<Vec<_>>(), &right.iter().collect::<Vec<_>>()).partner
    }

    fn files<const N: usize>(paths: [&str; N]) -> [FrameIdentity; N] {
        paths.map(FrameIdentity::of_file)
    }

    fn image(bag: &str, topic: &str, stamp: i64) -> FrameIdentity {
        FrameIdentity::of_key(&FrameKey {
            source: bag.into(),
            frame: 0,
            topic: Some(topic.into()),
            stamp_ns: Some(stamp),
        })
    }

    fn boxes(topic: &str, stamp: i64) -> FrameIdentity {
        let stream = MessageStream { of_images: false, ..MessageStream::of_images("labels".into(), topic.into()) };
        FrameIdentity { stamp: Some((stream, stamp)), ..FrameIdentity::default() }
    }

    #[test]
    fn files_pair_by_name_whatever_a_labelling_tool_did_to_it() {
        let truth = files(["C:\\x\\A.JPG", "b_png.rf.12ab.jpg", "1a2b3c4d-c.jpg", "139", "v1.2", "20240101-e.jpg"]);
        let found = files(["d/a.jpg", "d/b.png", "d/c.jpg", "d/000139.jpg", "d/v1.2.png", "d/e.jpg"]);
        assert_eq!(partners(&truth, &found), [Some(0), Some(1), Some(2), Some(3), Some(4), None]);
    }

    #[test]
    fn one_name_in_two_folders_pairs_by_the_folder_or_not_at_all() {
        let found = files(["/d/front/1.jpg", "/d/rear/1.jpg"]);
        assert_eq!(partners(&files(["rear/1.jpg", "side/1.jpg"]), &found), [Some(1), None]);
        assert_eq!(partners(&files(["1.jpg"]), &found), [None]);
    }

    #[test]
    fn cameras_with_the_same_stamps_pair_by_namespace_or_not_at_all() {
        let images =
            [image("a.mcap", "/front/image", 1), image("a.mcap", "/rear/image", 1), image("a.mcap", "/rear/image", 2)];
        assert_eq!(partners(&[boxes("/front/truth", 1), boxes("/front/truth", 2)], &images), [Some(0), None]);
        assert_eq!(partners(&[boxes("/truth", 1)], &images), [None]);
        assert_eq!(partners(&[boxes("/truth", 1)], &images[..1]), [Some(0)]);
    }

    #[test]
    fn a_saved_frame_finds_a_renamed_bag_only_by_a_wall_clock_stamp_on_its_topic() {
        let saved = |stamp: i64| files([&format!("old__front-image__{stamp}.jpg")]);
        assert_eq!(partners(&saved(NOW), &[image("new.mcap", "/front/image/compressed", NOW)]), [Some(0)]);
        assert_eq!(partners(&saved(NOW), &[image("old.mcap", "/rear/image", NOW)]), [None]);
        assert_eq!(partners(&saved(5), &[image("new.mcap", "/front/image", 5)]), [None]);
        assert_eq!(
            partners(&saved(5), &[image("new.mcap", "/front/image", 5), image("old.mcap", "/front/image", 5)]),
            [Some(1)]
        );
    }
}
