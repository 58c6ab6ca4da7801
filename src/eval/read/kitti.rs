//! KITTI's labels and results: a file for each frame, or one file of a tracking sequence.

use std::path::Path;

use super::super::measure::Measure;
use super::super::object::{Object, Rect};
use super::super::set::{BoxSet, Format, FrameBoxes, FrameIdentity};
use crate::base::limits;
use crate::{Error, Result};

/// The columns of an object, from its class to its rotation. A score may follow, and in a sequence the numbers of
/// its frame and its track come first.
const COLUMNS: usize = 15;
/// Where its box, its height and the middle of its base are, counted from the column after the class.
const BOX: usize = 3;
const HEIGHT: usize = 7;
const LOCATION: usize = 10;
/// The location of an object that has only a 2D box.
const NOWHERE: f64 = -1000.0;

pub(in crate::eval) struct Row<'a> {
    pub line: usize,
    /// Only in a sequence.
    pub frame: Option<u32>,
    /// `None` for a region that is not labelled.
    pub class: Option<&'a str>,
    rect: Rect,
    pub centre: Option<[f64; 3]>,
    pub score: f64,
}

fn row(line: usize, text: &str) -> Result<Row<'_>, String> {
    let words: Vec<&str> = text.split_whitespace().collect();
    let (frame, class, numbers) = match (words.len().checked_sub(COLUMNS), &words[..]) {
        (Some(0 | 1), [class, numbers @ ..]) => (None, *class, numbers),
        (Some(2 | 3), [frame, _, class, numbers @ ..]) => {
            let number: u32 = frame.parse().map_err(|_| format!("`{frame:.32}` is not a frame's number"))?;
            limits::SEQUENCE_FRAMES.check(number).map_err(|error| error.to_string())?;
            (Some(number), *class, numbers)
        }
        _ => {
            let count = words.len();
            return Err(format!(
                "it has {count} columns between spaces, and KITTI has 15 or 16, or 17 or 18 in a sequence"
            ));
        }
    };
    let number = |word: &&str| word.parse().ok().filter(|value: &f64| value.is_finite());
    let numbers = numbers.iter().map(|word| number(word).ok_or_else(|| format!("`{word:.32}` is not a number")));
    let numbers: Vec<f64> = numbers.collect::<Result<_, _>>()?;
    let [x, y, z] = std::array::from_fn(|axis| numbers[LOCATION + axis]);
    Ok(Row {
        line,
        frame,
        class: Some(class).filter(|class| !class.eq_ignore_ascii_case("DontCare")),
        rect: Rect::from_corners(std::array::from_fn(|edge| numbers[BOX + edge])),
        centre: (z != NOWHERE).then(|| [x, y - numbers[HEIGHT] / 2.0, z]),
        score: numbers.get(COLUMNS - 1).copied().unwrap_or(1.0),
    })
}

pub(in crate::eval) fn rows(text: &str) -> Result<Vec<Row<'_>>> {
    let mut rows = Vec::<Row<'_>>::new();
    for (line, text) in (1..).zip(text.lines()).filter(|(_, text)| !text.trim().is_empty()) {
        let refuse = |problem: String| Error::Invalid(format!("line {line}: {problem}"));
        let next = row(line, text).map_err(refuse)?;
        if rows.first().is_some_and(|first| first.frame.is_some() != next.frame.is_some()) {
            return Err(refuse("some lines begin with a frame's number, and others do not".into()));
        }
        rows.push(next);
    }
    Ok(rows)
}

/// Whether the first row is one of KITTI's, which alone of our formats has a word among its numbers.
pub(super) fn is_kitti(text: &str) -> bool {
    let first = text.trim_start().lines().next().and_then(|text| row(1, text).ok());
    first.is_some_and(|row| row.class.is_none_or(|class| class.parse::<f64>().is_err()))
}

/// Adds the 2D boxes of one file. A region that is not labelled waits in `regions`, with the place of its frame.
fn add(file: &Path, text: &str, is_alone: bool, set: &mut BoxSet, regions: &mut Vec<(usize, Rect)>) -> Result<()> {
    let (rows, first) = (rows(text)?, set.frames.len());
    match rows.iter().filter_map(|row| row.frame).max() {
        None => set.frames.push(FrameBoxes::new(FrameIdentity::of_label_file(file))),
        Some(last) if is_alone => set.frames.extend((0..=last.into()).map(FrameBoxes::numbered)),
        Some(_) => return Err(Error::Invalid("is a sequence\n  give a sequence's file by itself".into())),
    }
    for Row { frame, class, rect, score, .. } in rows {
        let frame = first + frame.unwrap_or(0) as usize;
        match class.map(|class| set.class(class, None)).transpose()? {
            Some(class) => set.frames[frame].objects.push(Object::new(class, rect, score)),
            None => regions.push((frame, rect)),
        }
    }
    Ok(())
}

/// `files` are each a path and its text. A `DontCare` region becomes a crowd of every class.
pub(super) fn read(path: &Path, files: &[(&Path, &str)], measure: &Measure) -> Result<BoxSet> {
    let (mut set, mut regions) = (BoxSet::of_boxes(path, Format::Kitti, measure)?, Vec::new());
    for (file, text) in files {
        add(file, text, files.len() == 1, &mut set, &mut regions).map_err(|error| error.in_file(file))?;
    }
    limits::KITTI_REGIONS.check(regions.len() * set.classes.len())?;
    for (frame, rect) in regions {
        let crowd = |class| Object { crowd: true, ..Object::new(class, rect, 1.0) };
        set.frames[frame].objects.extend((0..set.classes.len()).map(crowd));
    }
    Ok(set)
}
