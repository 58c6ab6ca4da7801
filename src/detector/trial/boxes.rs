//! What must be true of a head's boxes. Each test gives a clause that says what is wrong.

use super::column::{Column, correlation, covariance, mean, share, slowness};
use super::frames;
use super::rows::{Rows, centre, extent};
use crate::base::statistics::percentile;
use crate::detector::reference::Candidate;
use crate::model::head::{Axes, Coding};

/// Boxes that all lie this near to the origin are not in pixels.
const CORNER: f32 = 4.0;
/// Fewer boxes than this say too little about their spread.
const ENOUGH: usize = 20;
const ENOUGH_FOR_A_GRID: usize = 200;
/// The correlation between two frames above which a row keeps its place, whatever the picture.
const KEEPS_ITS_PLACE: f32 = 0.8;

/// Why the boxes cannot be right.
pub(super) fn fault(rows: &Rows<'_>) -> Option<String> {
    let (part, size) = (rows.part(), rows.size.map(|side| side as f32));
    let name = part.boxes.output.to_lowercase();
    let says = |words: [&str; 2]| words.iter().any(|word| name.contains(word));
    if says(if part.coding.axes() == Axes::Xy { ["y1x1y2x2", "yxyx"] } else { ["x1y1x2y2", "xyxy"] }) {
        return Some(format!("the name `{}` gives x and y the other order", part.boxes.output));
    }
    let edges = Column::of(rows.all().flat_map(|row| row.bounds.0));
    if edges.most.max(-edges.least) <= CORNER && size[0].min(size[1]) > 2.0 * CORNER {
        return Some(format!("its boxes span only {edges} pixels"));
    }
    let either = |test: &dyn Fn(&Candidate, usize) -> bool| share(rows.all().map(|row| test(row, 0) || test(row, 1)));
    if either(&|row, axis| (centre(row, axis) / size[axis] - 0.5).abs() > 1.0) > 0.25 {
        return Some(format!("its boxes lie far outside the input, from {edges} pixels"));
    }
    if either(&|row, axis| extent(row, axis) < -0.01 * size[axis]) > 0.1 {
        return Some("many of its boxes have a negative width or height".into());
    }
    are_corners(rows).then(|| "what it takes for a size always exceeds the position, as a second corner does".into())
}

/// Why the many boxes of a real network, which looks at the whole input, cannot be in this unit.
pub(super) fn huddle(rows: &Rows<'_>) -> Option<String> {
    let edges = Column::of(rows.all().flat_map(|row| row.bounds.0));
    (rows.all().count() >= ENOUGH_FOR_A_GRID && edges.most < 0.4 * rows.size[0].min(rows.size[1]) as f32)
        .then(|| format!("its boxes span only {edges} pixels"))
}

/// Whether hardly a box reaches far over the input's edge, as those of a trained network do not.
pub(super) fn stay_inside(rows: &Rows<'_>) -> bool {
    let is_inside =
        |row: &Candidate| (0..4).all(|edge| (-0.1..1.1).contains(&(row.bounds.0[edge] / rows.size[edge % 2] as f32)));
    share(rows.all().map(is_inside)) > 0.97
}

fn are_corners(rows: &Rows<'_>) -> bool {
    let (Coding::Centre { scale, .. } | Coding::TopLeft { scale, .. }) = rows.part().coding else {
        return false;
    };
    let [x, y, width, height] =
        [0, 1, 2, 3].map(|field| rows.column(field, |part| Some(&part.boxes)).collect::<Vec<_>>());
    let exceeds = |size: &[f32], place: &[f32]| share(size.iter().zip(place).map(|(size, place)| size >= place)) > 0.97;
    let is_spread = covariance(&x, &x).sqrt() * scale[0] > 0.1 * rows.size[0] as f32;
    x.len() >= ENOUGH && is_spread && exceeds(&width, &x) && exceeds(&height, &y)
}

/// Whether each row's box lies at a cell of a grid that covers the input, or else why that is wrong.
/// `is_expected` says that the network is of a kind whose rows do.
pub(super) fn follow_a_grid(rows: &Rows<'_>, is_expected: bool) -> Result<bool, String> {
    let pairs = same_rows(rows);
    if pairs.len() < ENOUGH_FOR_A_GRID {
        return Ok(false);
    }
    if rows.part().coding.priors().is_some() {
        let field = |frame| rows.fields(frame, 2, |part| Some(&part.boxes)).filter_map(Iterator::last).collect();
        let [y, again]: [Vec<f32>; 2] = [frames::FILLED, frames::SEEDED].map(field);
        let is_decoded = y.len() == again.len() && correlation(&y, &again) > 0.95 && slowness(&y) > 0.8;
        return if is_decoded && is_expected { Err("its boxes are decoded already".into()) } else { Ok(true) };
    }
    let centres =
        |frame: usize| [0, 1].map(|axis| pairs.iter().map(|pair| centre(pair[frame], axis)).collect::<Vec<_>>());
    let ([x, y], [x_again, y_again]) = (centres(0), centres(1));
    let keep_their_places = correlation(&x, &x_again).min(correlation(&y, &y_again)) > KEEPS_ITS_PLACE;
    let (across, down) = (slowness(&x), slowness(&y));
    if !(keep_their_places && (is_expected || across.max(down) > 0.6)) || correlation(&x, &y).abs() > 0.6 {
        return if is_expected { Err("its centres do not follow the grid of cells".into()) } else { Ok(false) };
    }
    if across > down + 0.3 {
        return Err("its centres follow the grid with x and y exchanged".into());
    }
    let mut shifts = [0.0; 2];
    for (axis, mut centres) in [x, y].into_iter().enumerate() {
        let side = rows.size[axis] as f32;
        let extents: Vec<_> = pairs.iter().map(|pair| extent(pair[0], axis)).collect();
        if correlation(&centres, &extents).abs() > 0.5 {
            return Err("its boxes grow from one side of the input to the other".into());
        }
        shifts[axis] = (mean(&centres) - side / 2.0) / mean(&extents);
        let [low, high] = [2, 98].map(|percent| percentile(&mut centres, percent).unwrap_or(0.0));
        if !(0.7..1.2).contains(&((high - low) / side)) {
            return Err(format!("its centres span {low:.0} to {high:.0} of {side} pixels"));
        }
    }
    let is_half = |sign: f32| shifts.iter().all(|shift| (0.35..0.65).contains(&(shift * sign)));
    if is_half(1.0) || is_half(-1.0) {
        return Err("its centres lie half a box beside their cells".into());
    }
    Ok(true)
}

/// Each row that has a box both in the photo's frame and in the seeded one.
fn same_rows<'a>(rows: &'a Rows<'_>) -> Vec<[&'a Candidate; 2]> {
    let seeded = &rows.frames[frames::SEEDED];
    let with_partner =
        |own: &'a Candidate| Some([own, &seeded[seeded.binary_search_by_key(&own.row, |row| row.row).ok()?]]);
    rows.frames[frames::FILLED].iter().filter_map(with_partner).collect()
}
