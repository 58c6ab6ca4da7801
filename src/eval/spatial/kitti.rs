//! KITTI's labels and results: a folder with a file for each frame, or one file of a tracking sequence.

use std::path::Path;

use super::scenes::{Scenes, Solid};
use crate::base::{files, limits};
use crate::io::bag;
use crate::{Error, Result};

/// The columns of an object, from its class to its rotation. A score may follow, and in a sequence the numbers of
/// its frame and its track come first.
const COLUMNS: usize = 15;
/// Where its height and the middle of its base are, counted from the column after the class.
const HEIGHT: usize = 7;
const LOCATION: usize = 10;
/// The location of an object that has only a 2D box.
const NOWHERE: f64 = -1000.0;

struct Line {
    /// Only in a sequence.
    frame: Option<i64>,
    /// `None` for a region that is not labelled.
    solid: Option<Solid>,
}

fn parse_line(line: &str) -> Result<Line, String> {
    let words: Vec<&str> = line.split_whitespace().collect();
    let (frame, class, numbers) = match (words.len().checked_sub(COLUMNS), &words[..]) {
        (Some(0 | 1), [class, numbers @ ..]) => (None, *class, numbers),
        (Some(2 | 3), [frame, _, class, numbers @ ..]) => {
            let number: u32 = frame.parse().map_err(|_| format!("`{frame:.32}` is not a frame's number"))?;
            limits::SEQUENCE_FRAMES.check(number).map_err(|error| error.to_string())?;
            (Some(number.into()), *class, numbers)
        }
        _ => {
            return Err(format!(
                "it has {} columns between spaces, and KITTI has 15 or 16, or 17 or 18 in a sequence\n  \
                 --kind 3d reads KITTI's labels, and bags with a Detection3DArray topic",
                words.len()
            ));
        }
    };
    let number = |word: &&str| word.parse().ok().filter(|value: &f64| value.is_finite());
    let numbers =
        numbers.iter().map(|word| number(word).ok_or_else(|| format!("`{word:.32}` is not a number")));
    let numbers: Vec<f64> = numbers.collect::<Result<_, _>>()?;
    if class.eq_ignore_ascii_case("DontCare") {
        return Ok(Line { frame, solid: None });
    }
    let [x, y, z] = [0, 1, 2].map(|axis| numbers[LOCATION + axis]);
    if z == NOWHERE {
        return Err("the object has a 2D box and no place in 3D".into());
    }
    let (score, centre) =
        (numbers.get(COLUMNS - 1).copied().unwrap_or(1.0), [x, y - numbers[HEIGHT] / 2.0, z].into());
    Ok(Line { frame, solid: Some(Solid { class: class.into(), score, centre }) })
}

/// Adds the lines of one file to `set`, and returns how many are `DontCare`. `own` is the number in the file's name.
fn parse(text: &str, own: i64, set: &mut Scenes) -> Result<usize> {
    let (mut regions, mut is_sequence) = (0, None);
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        let refuse = |problem: String| Error::Invalid(format!("line {number}: {problem}"));
        let Line { frame, solid } = parse_line(line).map_err(refuse)?;
        if *is_sequence.get_or_insert(frame.is_some()) != frame.is_some() {
            return Err(refuse("some lines begin with a frame's number, and others do not".into()));
        }
        regions += usize::from(solid.is_none());
        let solids = &mut set.scenes.entry(frame.unwrap_or(own)).or_default().solids;
        solids.extend(solid);
        limits::OBJECTS.check(solids.len())?;
    }
    // A sequence has no line for a frame with no objects.
    let frames = match (is_sequence, set.scenes.last_key_value()) {
        (Some(true), Some((&last, _))) => 0..=last,
        _ => own..=own,
    };
    for frame in frames {
        set.scenes.entry(frame).or_default();
    }
    Ok(regions)
}

/// The last number in a file's name.
pub(super) fn number_in(path: &Path) -> Option<i64> {
    path.file_stem()?
        .to_str()?
        .rsplit(|letter: char| !letter.is_ascii_digit())
        .find_map(|digits| digits.parse().ok())
}

pub(super) fn read(path: &Path) -> Result<Scenes> {
    let mut set = Scenes { title: path.display().to_string(), ..Scenes::default() };
    let mut paths = if path.is_dir() { bag::files_in(path)? } else { vec![path.to_owned()] };
    paths.retain(|file| file == path || bag::extension_is(file, &["txt"]));
    if paths.is_empty() {
        return Err(Error::file(path, "is not a bag, and holds no .txt files of KITTI's labels"));
    }
    let mut regions = 0;
    for file in &paths {
        let unnumbered = || Error::file(file, "has no frame's number in its name, as 000008.txt has");
        let own = number_in(file).or((file == path).then_some(0)).ok_or_else(unnumbered)?;
        let (text, before) = (files::read_text(file, limits::DATASET_BYTES)?, set.scenes.len());
        regions += parse(&text, own, &mut set).map_err(|error| error.in_file(file))?;
        if paths.len() > 1 && set.scenes.len() != before + 1 {
            let problem =
                "is a sequence, or has the number of another file\n  give a sequence's file by itself";
            return Err(Error::file(file, problem));
        }
    }
    if regions > 0 {
        set.notes.push(format!(
            "{} has {regions} DontCare regions, and what is found in them counts as false",
            set.title
        ));
    }
    Ok(set)
}

/// Reads `data` as a file of KITTI's labels.
#[cfg(fuzzing)]
pub(crate) fn fuzz_kitti(data: &[u8]) {
    let _ = parse(&files::decode_text(data), 0, &mut Scenes::default());
}
