//! The places in 3D that KITTI's labels and results give.

use std::path::Path;

use super::super::read::kitti;
use super::scenes::{Scenes, Solid};
use crate::base::{files, limits};
use crate::io::bag;
use crate::{Error, Result};

/// Adds the lines of one file to `set`, and returns how many are `DontCare`. `own` is the number in the file's name.
fn parse(text: &str, own: i64, set: &mut Scenes) -> Result<usize> {
    let advice = "--kind 3d reads KITTI's labels, and bags with a Detection3DArray topic";
    let rows = kitti::rows(text).map_err(|error| Error::Invalid(format!("{error}\n  {advice}")))?;
    for &kitti::Row { line, frame, class, centre, score, .. } in &rows {
        let solids = &mut set.scenes.entry(frame.map_or(own, i64::from)).or_default().solids;
        let Some(class) = class else { continue };
        let nowhere = || Error::Invalid(format!("line {line}: the object has a 2D box and no place in 3D"));
        solids.push(Solid { class: class.into(), score, centre: centre.ok_or_else(nowhere)?.into() });
        limits::OBJECTS.check(solids.len())?;
    }
    // A sequence has no line for a frame with no objects.
    let frames = match (rows.first().and_then(|row| row.frame), set.scenes.last_key_value()) {
        (Some(_), Some((&last, _))) => 0..=last,
        _ => own..=own,
    };
    for frame in frames {
        set.scenes.entry(frame).or_default();
    }
    Ok(rows.iter().filter(|row| row.class.is_none()).count())
}

/// The last number in a file's name.
pub(super) fn number_in(path: &Path) -> Option<i64> {
    path.file_stem()?.to_str()?.rsplit(|letter: char| !letter.is_ascii_digit()).find_map(|digits| digits.parse().ok())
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
        let bytes = files::read(file, limits::DATASET_BYTES)?;
        if file == path {
            set.provenance.add_file(file, &bytes);
        }
        let (text, before) = (files::text_of(file, &bytes), set.scenes.len());
        regions += parse(&text, own, &mut set).map_err(|error| error.in_file(file))?;
        if paths.len() > 1 && set.scenes.len() != before + 1 {
            let problem = "is a sequence, or has the number of another file\n  give a sequence's file by itself";
            return Err(Error::file(file, problem));
        }
    }
    if regions > 0 {
        set.notes
            .push(format!("{} has {regions} DontCare regions, and what is found in them counts as false", set.title));
    }
    Ok(set)
}

/// Reads `data` as a file of KITTI's labels.
#[cfg(fuzzing)]
pub(crate) fn fuzz_kitti(data: &[u8]) {
    let _ = parse(&files::decode_text(data), 0, &mut Scenes::default());
}
