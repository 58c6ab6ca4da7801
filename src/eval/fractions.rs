//! Turns YOLO's labels, which are fractions of a picture, into pixels.

use super::alignment::Alignment;
use super::object::{Object, Rect};
use super::pictures::PictureSource;
use super::precision::ScoredFrame;
use super::shape::Shape;
use super::shape::mask::Filler;
use crate::{Error, Result};

/// Scales each frame's truth. A picture is read only if neither set knows its size.
pub(super) fn scale_to_pixels(
    aligned: &Alignment<'_>,
    scored: &mut [ScoredFrame],
    pictures: PictureSource<'_>,
) -> Result<()> {
    let mut sizes: Vec<_> = (0..scored.len()).map(|frame| aligned.size(frame)).collect();
    let unknown: Vec<usize> =
        (0..scored.len()).filter(|&at| sizes[at].is_none() && !scored[at].truth.is_empty()).collect();
    if !unknown.is_empty() {
        let wanted: Vec<_> = unknown.iter().map(|&frame| aligned.identities(frame)).collect();
        pictures.visit(&wanted, |at, picture| sizes[unknown[at]] = Some(picture.dimensions().into()));
    }
    let mut filler = Filler::default();
    for (at, (frame, size)) in scored.iter_mut().zip(sizes).enumerate() {
        for object in &mut frame.truth {
            let size = size.ok_or_else(|| {
                let name = aligned.best_known(at).identity.name();
                Error::Invalid(format!("YOLO's fractions need the size of {name}\n  give its picture or bag as INPUT"))
            })?;
            *object = in_pixels(object, size, &mut filler).map_err(|error| error.in_file(&aligned.sets[0].path))?;
        }
    }
    Ok(())
}

fn in_pixels(object: &Object, size: [u32; 2], filler: &mut Filler) -> Result<Object> {
    let scaled = |[x, y]: [f64; 2]| [x * f64::from(size[0]), y * f64::from(size[1])];
    let rect = Rect(std::array::from_fn(|at| object.rect.0[at] * f64::from(size[at % 2])));
    let boxed = Object::new(object.class, rect, object.score);
    Ok(match object.shape.as_deref() {
        Some(Shape::Outline(points)) => {
            boxed.with_shape(Shape::Mask(filler.fill(&[points.iter().copied().map(scaled).collect()], size)?))
        }
        Some(Shape::Pose(points)) => {
            let point = |&[x, y, visibility]: &[f64; 3]| [scaled([x, y])[0], scaled([x, y])[1], visibility];
            boxed.with_shape(Shape::Pose(points.iter().map(point).collect()))
        }
        Some(Shape::Quadrilateral(corners)) => boxed.with_shape(Shape::Quadrilateral(corners.map(scaled))),
        Some(Shape::Mask(_)) | None => boxed,
    })
}
