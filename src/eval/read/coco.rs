//! COCO's annotation files and result lists, as labelling tools really write them.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::{self, DeserializeOwned, Deserializer, IgnoredAny, Visitor};
use serde_json::Value;

use super::super::classes::canonical;
use super::super::coco_ids::{CocoIds, Id};
use super::super::measure::{Kind, Measure};
use super::super::notes::listing;
use super::super::object::{Object, Rect};
use super::super::set::{BoxSet, Format, FrameBoxes, FrameIdentity};
use super::super::shape::mask::Filler;
use super::coco_shapes;
use super::text::bad_json;
use crate::model::labels;
use crate::{Error, Result};

/// A number that a tool may have written as `3`, `3.0`, `"3"` or `true`; or text.
#[derive(Debug, Clone)]
enum Scalar {
    Whole(i128),
    Real(f64),
    Text(String),
}

struct ScalarVisitor;

impl Visitor<'_> for ScalarVisitor {
    type Value = Scalar;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number or a string")
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Scalar, E> {
        Ok(Scalar::Whole(flag.into()))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Scalar, E> {
        Ok(Scalar::Whole(number.into()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Scalar, E> {
        Ok(Scalar::Whole(number.into()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Scalar, E> {
        Ok(Scalar::Real(number))
    }

    fn visit_str<E>(self, text: &str) -> Result<Scalar, E> {
        Ok(text.trim().parse().map_or_else(|_| Scalar::Text(text.into()), Scalar::Whole))
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match deserializer.deserialize_any(ScalarVisitor)? {
            Scalar::Whole(number) => Self::Whole(number),
            Scalar::Real(number) if number.fract() == 0.0 => Self::Whole(number as i128),
            Scalar::Real(number) => Self::Text(number.to_string()),
            Scalar::Text(text) => Self::Text(text),
        })
    }
}

#[derive(Clone, Copy)]
struct Number(f64);

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match deserializer.deserialize_any(ScalarVisitor)? {
            Scalar::Whole(number) => Ok(Self(number as f64)),
            Scalar::Real(number) => Ok(Self(number)),
            Scalar::Text(text) => (text.trim().parse().map(Self))
                .map_err(|_| de::Error::invalid_value(de::Unexpected::Str(&text), &"a number")),
        }
    }
}

#[derive(Deserialize)]
struct Dataset<S> {
    images: Vec<Picture>,
    categories: Vec<Category>,
    annotations: Vec<Annotation<S>>,
}

#[derive(Deserialize)]
struct Picture {
    id: Id,
    file_name: Option<String>,
    width: Option<Number>,
    height: Option<Number>,
}

#[derive(Deserialize)]
struct Category {
    id: Id,
    name: Option<Id>,
}

/// `S` holds the keys of a shape. Where boxes are scored, they are skipped unread.
#[derive(Deserialize)]
struct Annotation<S> {
    image_id: Id,
    category_id: Id,
    bbox: Option<[Number; 4]>,
    area: Option<Number>,
    iscrowd: Option<Number>,
    score: Option<Number>,
    segmentation: Option<S>,
    keypoints: Option<S>,
    poly: Option<S>,
    rbox: Option<S>,
}

/// The keys of a shape, as [`Annotation`] holds them.
trait ShapeKey: DeserializeOwned {
    fn json(&self) -> Option<&Value>;
}

impl ShapeKey for IgnoredAny {
    fn json(&self) -> Option<&Value> {
        None
    }
}

impl ShapeKey for Value {
    fn json(&self) -> Option<&Value> {
        Some(self)
    }
}

impl<S: ShapeKey> Annotation<S> {
    /// `size` is that of its picture.
    fn object(&self, class: usize, kind: Kind, size: Option<[u32; 2]>, filler: &mut Filler) -> Result<Object> {
        let keys = [&self.segmentation, &self.keypoints, &self.poly, &self.rbox];
        let [segmentation, keypoints, poly, rbox] = keys.map(|key| key.as_ref().and_then(S::json));
        let shape = match kind {
            Kind::Bbox => None,
            Kind::Segm => Some(coco_shapes::mask(segmentation, size, filler)?),
            Kind::Keypoints => Some(coco_shapes::pose(keypoints)?),
            Kind::Obb => Some(coco_shapes::oriented(poly, rbox, segmentation)?),
        };
        let stated = self.bbox.map(|numbers| Rect(numbers.map(|number| number.0)));
        let rect = stated.or_else(|| Some(Rect::from_corners(shape.as_ref()?.corners())));
        let rect = rect.ok_or_else(|| Error::Invalid("it has no `bbox`".into()))?;
        let object = Object::new(class, rect, self.score.map_or(1.0, |score| score.0));
        Ok(shape.into_iter().fold(object, Object::with_shape))
    }
}

impl CocoIds {
    /// Gives each annotation to its frame, and notes those whose ids stand for nothing.
    fn place<S: ShapeKey>(
        &self,
        set: &mut BoxSet,
        all: &[Annotation<S>],
        complete: impl Fn(&Annotation<S>, Object) -> Object,
    ) -> Result<()> {
        let mut filler = Filler::default();
        let (mut images, mut categories) = (BTreeSet::new(), BTreeSet::new());
        for (number, one) in (1..).zip(all) {
            match (self.images.get(&one.image_id), self.categories.get(&one.category_id)) {
                (Some(&place), Some(name)) => {
                    let (class, frame) = (set.class(name, None)?, &mut set.frames[place]);
                    let object = one.object(class, set.measure.kind, frame.size, &mut filler).map_err(|error| {
                        Error::Invalid(format!("object {number}, in {}: {error}", frame.identity.name()))
                    })?;
                    frame.objects.push(complete(one, object));
                }
                (None, _) => drop(images.insert(&one.image_id)),
                (_, None) => drop(categories.insert(&one.category_id)),
            }
        }
        for (what, unknown) in [("image", images), ("category", categories)] {
            let unknown: Vec<String> = unknown.iter().map(ToString::to_string).collect();
            if !unknown.is_empty() {
                let what = format!("boxes of {} are left out for {what} ids that the truth does not list", set.title);
                set.notes.push(listing(&what, &unknown));
            }
        }
        if !all.is_empty() && set.frames.iter().all(|frame| frame.objects.is_empty()) {
            return Err(Error::Invalid(format!("none of its boxes can be used\n  {}", set.notes.join("\n  "))));
        }
        Ok(())
    }
}

pub(super) fn dataset(path: &Path, text: &str, measure: &Measure) -> Result<BoxSet> {
    let read = if measure.kind == Kind::Bbox { dataset_of::<IgnoredAny> } else { dataset_of::<Value> };
    read(path, text, measure)
}

fn dataset_of<S: ShapeKey>(path: &Path, text: &str, measure: &Measure) -> Result<BoxSet> {
    let Dataset::<S> { mut images, categories, annotations } =
        serde_json::from_str(text).map_err(bad_json(text, "COCO JSON, nor the output of `detect`"))?;
    let (mut set, mut ids) = (BoxSet::new(path, Format::Coco, measure), CocoIds::default());
    set.classes_complete = true;
    let twice = |what, id| Error::Invalid(format!("the {what} id {id} is used twice"));
    for Category { id, name } in categories {
        let name = name.as_ref().unwrap_or(&id).to_string();
        set.class(&name, None)?;
        if ids.categories.insert(id.clone(), name.clone()).is_some_and(|other| other != name) {
            return Err(twice("category", id));
        }
    }
    // pycocotools breaks ties between scores in the order of the image ids.
    images.sort_by(|a, b| a.id.cmp(&b.id));
    let file = Arc::<Path>::from(path);
    for Picture { id, file_name, width, height } in images {
        let named = FrameIdentity::of_file(&file_name.unwrap_or_else(|| id.to_string()));
        let identity = FrameIdentity { listed: Some((file.clone(), set.frames.len())), ..named };
        let size = width.zip(height).map(|(width, height)| [width.0 as u32, height.0 as u32]);
        if ids.images.insert(id.clone(), set.frames.len()).is_some() {
            return Err(twice("image", id));
        }
        set.frames.push(FrameBoxes { size: size.filter(|size| !size.contains(&0)), ..FrameBoxes::new(identity) });
    }
    ids.place(&mut set, &annotations, |one, object| {
        let crowd = one.iscrowd.is_some_and(|flag| flag.0 != 0.0);
        Object { area: one.area.map_or(object.area, |area| area.0), crowd, ..object }
    })?;
    set.coco_ids = Some(ids);
    Ok(set)
}

/// The names of COCO's 80 ids, if the truth has just those classes and the results no other id.
fn cocos_own_categories<S>(results: &[Annotation<S>], truth: &BoxSet) -> Option<HashMap<Id, String>> {
    let by_id = (0..).map(Id::Whole).zip(labels::coco(91)?);
    let known: HashMap<_, _> = by_id.filter(|(_, name)| labels::COCO.contains(&name.as_str())).collect();
    let names: BTreeSet<_> = truth.classes.iter().map(|class| canonical(&class.name)).collect();
    let fits =
        names == labels::COCO.map(canonical).into() && results.iter().all(|one| known.contains_key(&one.category_id));
    fits.then_some(known)
}

pub(super) fn results(path: &Path, text: &str, truth: Option<&BoxSet>, measure: &Measure) -> Result<BoxSet> {
    let read = if measure.kind == Kind::Bbox { results_of::<IgnoredAny> } else { results_of::<Value> };
    read(path, text, truth, measure)
}

fn results_of<S: ShapeKey>(path: &Path, text: &str, truth: Option<&BoxSet>, measure: &Measure) -> Result<BoxSet> {
    let results: Vec<Annotation<S>> = serde_json::from_str(text).map_err(bad_json(text, "a list of COCO results"))?;
    if let Some(at) = results.iter().position(|one| one.score.is_none()) {
        return Err(Error::Invalid(format!("result {} of the list has no `score`", at + 1)));
    }
    let (mut set, mut own) = (BoxSet::new(path, Format::BareCocoResults, measure), CocoIds::default());
    let ids = if let Some((truth, ids)) = truth.and_then(|truth| Some((truth, truth.coco_ids.as_ref()?))) {
        (set.format, set.classes_complete) = (Format::Coco, true);
        let empty = |frame: &FrameBoxes| FrameBoxes { size: frame.size, ..FrameBoxes::new(frame.identity.clone()) };
        set.frames = truth.frames.iter().map(empty).collect();
        ids.categories.values().collect::<BTreeSet<_>>().iter().try_for_each(|name| set.class(name, None).map(drop))?;
        ids
    } else {
        if let Some(categories) = truth.and_then(|truth| cocos_own_categories(&results, truth)) {
            set.notes.push(format!("the category ids of {} are taken as COCO's own", set.title));
            own.categories = categories;
        }
        for one in &results {
            own.categories.entry(one.category_id.clone()).or_insert_with(|| format!("category {}", one.category_id));
            own.images.entry(one.image_id.clone()).or_insert_with(|| {
                set.frames.push(FrameBoxes::new(FrameIdentity::of_file(&one.image_id.to_string())));
                set.frames.len() - 1
            });
        }
        &own
    };
    ids.place(&mut set, &results, |_, object| object)?;
    Ok(set)
}
