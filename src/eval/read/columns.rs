//! Rows of numbers in text, and the MOT challenge's columns.

use std::path::Path;

use super::super::measure::Measure;
use super::super::object::{Object, Rect};
use super::super::set::{BoxSet, Format, FrameBoxes};
use crate::{Error, Result};

const MOT_COLUMNS: &str = "frame, id, left, top, width, height";
/// Every frame up to the last takes memory, whether it has a row or not.
const LAST_FRAME: u64 = 1_000_000;

/// A line's number, its text, and each field if it is a finite number.
pub(super) type Row<'a> = (usize, &'a str, Vec<Option<f64>>);

/// The lines that are not blank or comments. Semicolons, tabs, commas or spaces separate the numbers.
/// Where commas are not the separator, a comma inside a number is its decimal point.
pub(super) fn rows(text: &str) -> impl Iterator<Item = Row<'_>> {
    (1..).zip(text.lines()).filter_map(|(number, line)| {
        let data = line.split('#').next().unwrap_or_default().trim();
        let spaced = data.split_whitespace().count() > 4 && !data.contains(", ");
        let separator = [';', '\t'].into_iter().find(|&mark| data.contains(mark));
        let fields: Vec<&str> = match separator {
            Some(';') => data.split(';').collect(),
            _ if (separator.is_some() && !data.contains(",\t")) || spaced || !data.contains(',') => {
                data.split_whitespace().collect()
            }
            _ => data.split(',').collect(),
        };
        let mut fields: Vec<&str> = fields.iter().map(|field| field.trim().trim_matches('"').trim()).collect();
        while fields.pop_if(|field| field.is_empty()).is_some() {}
        let value = |field: &&str| field.replace(',', ".").parse().ok().filter(|value: &f64| value.is_finite());
        (!fields.is_empty()).then(|| (number, line, fields.iter().map(value).collect()))
    })
}

pub(super) fn whole(value: f64) -> Option<u64> {
    (value >= 0.0 && value.fract() == 0.0).then_some(value as u64)
}

pub(super) fn bad_row(number: usize, line: &str, problem: &str) -> Error {
    let line: String = line.chars().take(60).map(|letter| if letter.is_control() { ' ' } else { letter }).collect();
    Error::Invalid(format!("line {number}, `{}`, {problem}", line.trim()))
}

/// Which columns of a row hold what.
struct MotColumns {
    /// The frame, the id, and the box's four numbers.
    places: [usize; 6],
    /// Whether the box ends in its right and bottom edges, not in its width and height.
    corners: bool,
    score: Option<usize>,
}

impl MotColumns {
    const STANDARD: Self = Self { places: [0, 1, 2, 3, 4, 5], corners: false, score: Some(6) };

    /// The layout that a row of column names states, if it names all that is needed.
    fn named(line: &str) -> Option<Self> {
        let separator = [';', '\t', ','].into_iter().find(|&mark| line.contains(mark)).unwrap_or(' ');
        let plain = |name: &str| name.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "");
        let names: Vec<String> = line.split(separator).map(plain).collect();
        let find = |known: &[&str]| known.iter().find_map(|name| names.iter().position(|own| own == name));
        let size = find(&["bbwidth", "width", "w"]).zip(find(&["bbheight", "height", "h"]));
        let end = size.or(find(&["right", "x2", "xmax"]).zip(find(&["bottom", "y2", "ymax"])))?;
        let places = [
            find(&["frame", "frameid", "framenumber"])?,
            find(&["id", "trackid", "track", "objectid"])?,
            find(&["bbleft", "left", "x1", "xmin", "x"])?,
            find(&["bbtop", "top", "y1", "ymin", "y"])?,
            end.0,
            end.1,
        ];
        Some(Self { places, corners: size.is_none(), score: find(&["conf", "confidence", "score"]) })
    }

    /// A row's frame, and its box as one of `class`. Trackers that have no score write -1.
    fn read(&self, values: &[Option<f64>], class: usize) -> Result<(f64, Object), String> {
        let number = |place: usize| {
            values
                .get(place)
                .copied()
                .flatten()
                .ok_or_else(|| format!("has no number in column {}\n  MOT columns are {MOT_COLUMNS}", place + 1))
        };
        let mut numbers = [0.0; 6];
        for (value, place) in numbers.iter_mut().zip(self.places) {
            *value = number(place)?;
        }
        let [frame, id, edges @ ..] = numbers;
        let rect = if self.corners { Rect::from_corners(edges) } else { Rect(edges) };
        let score = self.score.filter(|place| *place < values.len()).map(number).transpose()?;
        let object = Object::new(class, rect, score.filter(|score| *score != -1.0).unwrap_or(1.0));
        Ok((frame, Object { track: whole(id), ..object }))
    }
}

/// Frames count from 1 to the last that has a row.
pub(super) fn mot(path: &Path, text: &str) -> Result<BoxSet> {
    let mut set = BoxSet::new(path, Format::Mot, &Measure::default());
    let class = set.class("object", None)?;
    // A title or the columns' names may come first.
    let is_heading = |(_, line, values): &Row<'_>| {
        values.contains(&None) && !line.trim_start_matches([' ', '"']).starts_with(|first: char| first.is_ascii_digit())
    };
    let mut layout = MotColumns::STANDARD;
    for (number, line, _) in rows(text).take_while(is_heading) {
        if line.starts_with('{') || line.starts_with("[{") || line.trim() == "[" {
            return Err(bad_row(number, line, "starts JSON, but other text comes before it"));
        }
        layout = MotColumns::named(line).unwrap_or(layout);
    }
    let (mut rows, mut columns) = (rows(text).skip_while(is_heading).peekable(), 0);
    while let Some((number, line, values)) = rows.next() {
        if rows.peek().is_none() && !text.ends_with('\n') && values.len() < columns {
            return Err(bad_row(number, line, "is shorter than the row before: the file is cut off"));
        }
        columns = values.len();
        let (frame, object) = layout.read(&values, class).map_err(|problem| {
            let is_yolo = columns == 5 && values[1..].iter().all(|value| value.is_some_and(|value| value <= 1.0));
            let hint = if is_yolo { "\n  if this is a YOLO file, give its folder" } else { "" };
            bad_row(number, line, &(problem + hint))
        })?;
        let Some(frame @ 1..) = whole(frame) else {
            return Err(bad_row(number, line, "has no frame number: MOT counts frames from 1"));
        };
        if frame > LAST_FRAME {
            return Err(bad_row(number, line, &format!("has a frame number over the limit of {LAST_FRAME}")));
        }
        set.frames.extend((set.frames.len() as u64..frame).map(FrameBoxes::numbered));
        set.frames[frame as usize - 1].objects.push(object);
    }
    if set.frames.is_empty() {
        return Err(Error::Invalid(format!("is not JSON, and has no row in MOT columns: {MOT_COLUMNS}")));
    }
    Ok(set)
}

/// In truth, a confidence of 0 marks a row that is not to be scored.
pub(super) fn drop_ignored(truth: &mut BoxSet) {
    let ignored: usize =
        truth.frames.iter_mut().map(|frame| frame.objects.extract_if(.., |object| object.score == 0.0).count()).sum();
    if ignored > 0 {
        truth.notes.push(format!("{ignored} rows of the truth have a confidence of 0, and are left out"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_reads_alike_however_it_is_parted() {
        for line in [
            "1,2,3.5,4,5",
            "1, 2, 3.5, 4, 5,",
            "1;2;3,5;4;5;;",
            "1\t2\t3,5\t4\t5",
            " 1 2  3.5 4 5 # x",
            "\"1\",\"2\",3.5,4,5",
        ] {
            let text = format!("\n# note\n,,,\n{line}\n");
            assert_eq!(rows(&text).collect::<Vec<_>>(), [(4, line, [1.0, 2.0, 3.5, 4.0, 5.0].map(Some).into())]);
        }
    }

    #[test]
    fn rows_that_cannot_be_mot_are_refused_with_their_line() {
        for (row, cause) in [
            ("0,1,1,1,1,1", "from 1"),
            ("1,1,1,,1,1,1", "column 4"),
            ("1,1,1,1,nan,1", "column 5"),
            ("99999999999,1,1,1,1,1", "over the limit"),
        ] {
            let error = mot(Path::new("gt.txt"), &format!("frame,id,x,y,w,h\n{row}\n")).unwrap_err().to_string();
            assert!(error.contains("line 2") && error.contains(cause), "{error}");
        }
    }
}
