//! A tiny generated detector and a picture for it, whose result is known. It proves that a back end runs.

use crate::base::files;
use crate::onnx::builder::{Builder, Filters, INPUT, Window};
use crate::{Detection, Detector, Encoding, Error, Image, Model, Result, Settings};

/// The network looks at a grid of this many cells each way. Each cell is one row of its output.
const CELLS: usize = 4;
/// The side of a cell in the network's input, and in the picture, which therefore has to be resized.
const NETWORK_CELL: usize = 8;
const PICTURE_CELL: usize = 20;

const MANIFEST: &str = "model: cells.onnx\nhead: yolov8\nlabels: [red, green]\n";

/// A cell of the picture that is filled with the colour of a class. The rest is black.
struct Square {
    row: usize,
    class: usize,
    brightness: u8,
}

/// Brightest first, as a detector reports them.
const SQUARES: [Square; 2] =
    [Square { row: 9, class: 1, brightness: 255 }, Square { row: 3, class: 0, brightness: 153 }];

/// The column and the line of the cell that is `row` of the output.
fn cell(row: usize) -> [usize; 2] {
    [row % CELLS, row / CELLS]
}

/// A model that gives each cell's box, with the cell's mean red and green as its two scores.
pub(super) fn model() -> Result<Model> {
    let (side, area, rows) = ((CELLS * NETWORK_CELL) as i64, NETWORK_CELL * NETWORK_CELL, CELLS * CELLS);
    let mut graph = Builder::new("cells", [3, side, side]);
    // Of the six filters, the four for the box are zero.
    let mut weights = vec![0.0; 6 * 3 * area];
    for class in 0..2 {
        weights[((4 + class) * 3 + class) * area..][..area].fill(1.0 / area as f32);
    }
    let window = Window::square(NETWORK_CELL as i64, NETWORK_CELL as i64, 0);
    let means = graph.conv(INPUT, Filters { weights, bias: vec![0.0; 6], groups: 1 }, &window);
    let scores = graph.reshape(&means, &[6, rows as i64]);

    let in_cells = |field: usize, row: usize| match field {
        0 | 1 => cell(row)[field] as f32 + 0.5,
        2 | 3 => 1.0,
        _ => 0.0,
    };
    let boxes = (0..6 * rows).map(|at| in_cells(at / rows, at % rows) * NETWORK_CELL as f32);
    let boxes = graph.floats(&[1, 6, rows as i64], boxes.collect());
    let table = graph.op("Add", &[&scores, &boxes]);
    graph.output(&table, "output");

    let folder = tempfile::tempdir().map_err(Error::io("make a folder in", std::env::temp_dir()))?;
    files::write_atomically(&folder.path().join("cells.onnx"), &[&graph.finish()?.to_bytes()])?;
    files::write_atomically(&folder.path().join("cells.yaml"), &[MANIFEST.as_bytes()])?;
    Model::open(folder.path().join("cells.yaml"))
}

pub(super) fn picture() -> Result<Image> {
    let side = CELLS * PICTURE_CELL;
    let pixel = |at: usize| {
        let (own, mut rgb) = ([at % side / PICTURE_CELL, at / side / PICTURE_CELL], [0; 3]);
        if let Some(square) = SQUARES.iter().find(|square| cell(square.row) == own) {
            rgb[square.class] = square.brightness;
        }
        rgb
    };
    Image::new((0..side * side).flat_map(pixel).collect(), side as u32, side as u32, side * 3, Encoding::Rgb8)
}

/// Whether `found` is just what the picture holds, up to rounding in fp16.
fn shows_the_squares(found: &[Detection]) -> bool {
    let shows = |(found, square): (&Detection, &Square)| {
        let [x, y] = cell(square.row);
        let corners = [x, y, x + 1, y + 1].map(|edge| (edge * PICTURE_CELL) as f32);
        found.class_index as usize == square.class
            && (found.score - f32::from(square.brightness) / 255.0).abs() < 0.03
            && found.bounds.iou(&corners.into()) > 0.95
    };
    found.len() == SQUARES.len() && found.iter().zip(&SQUARES).all(shows)
}

/// Detects in the picture with these settings, checks the result, and says what ran.
pub(crate) fn prove(settings: &Settings) -> Result<String> {
    let mut detector = Detector::new(model()?, settings)?;
    let found = detector.detect(&picture()?.frame())?;
    if !shows_the_squares(&found) {
        return Err(Error::Invalid(format!(
            "{} gives a wrong result for a picture of a green and a red square: {found:?}",
            detector.description()
        )));
    }
    Ok(detector.description())
}

#[cfg(test)]
mod needs_tensorrt {
    use super::*;

    #[test]
    #[ignore = "needs TensorRT for RTX, or a GPU"]
    fn model_builds() {
        let folder = tempfile::tempdir().unwrap();
        let settings = Settings { engine_cache: Some(folder.path().into()), ..Settings::default() };
        let cached = crate::detector::backend::gpu::build(&model().unwrap(), &settings, &|_| ()).unwrap();
        assert!(cached.path.unwrap().is_file());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_two_squares_are_the_right_result() {
        let at = |class, score, corners: [f32; 4]| Detection::new(class, "", score, corners.into());
        let (green, red) = (at(1, 1.0, [20.0, 40.0, 40.0, 60.0]), [60.0, 0.0, 80.0, 20.0]);
        assert!(shows_the_squares(&[green.clone(), at(0, 0.6, red)]));
        assert!(!shows_the_squares(std::slice::from_ref(&green)));
        for wrong in [at(1, 0.6, red), at(0, 0.7, red), at(0, 0.6, [0.0; 4])] {
            assert!(!shows_the_squares(&[green.clone(), wrong]));
        }
    }
}
