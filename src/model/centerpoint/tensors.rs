//! The shapes that the parameter files call for, and the check of the networks' tensors against them.

use std::path::PathBuf;

use super::parameters::Parameters;
use super::{Decoding, Grid, PILLAR_POINTS};
use crate::onnx::Graph;
use crate::onnx::tensor::{DataType, TensorInfo};
use crate::{Error, Result};

/// The head's outputs after the heat map, by their position: Autoware's name for each, and its channels.
pub(crate) const MAPS: [(&str, usize); 5] = [("reg", 2), ("height", 1), ("dim", 3), ("rot", 2), ("vel", 2)];

/// One tensor, and for each axis its length and what calls for that.
pub(crate) struct Expected {
    pub name: String,
    file: PathBuf,
    axes: Vec<(usize, String)>,
}

impl Expected {
    pub fn shape(&self) -> Vec<i64> {
        self.axes.iter().map(|(length, _)| *length as i64).collect()
    }

    /// A negative length is one that is not known yet, and an empty shape has only such.
    pub fn check(&self, found: &[i64]) -> Result<()> {
        let differs = |((length, _), found): &(&(usize, String), &i64)| **found >= 0 && **found != *length as i64;
        let reason = match self.axes.iter().zip(found).find(differs) {
            _ if !found.is_empty() && found.len() != self.axes.len() => "CenterPoint",
            Some(((_, reason), _)) => reason,
            None => return Ok(()),
        };
        let (name, shape) = (&self.name, self.shape());
        Err(Error::file(&self.file, format!("`{name}` has the shape {found:?}, but {reason} calls for {shape:?}")))
    }
}

pub(crate) struct Shapes {
    /// The encoder's input and output.
    pub features: Expected,
    pub encoded: Expected,
    /// The head's input, and its outputs: the heat map, and then each of [`MAPS`].
    pub canvas: Expected,
    pub maps: Vec<Expected>,
}

/// The tensors of a network, which must be so many, and of floats.
fn of_floats<const N: usize>(tensors: Vec<TensorInfo>, role: &str, file: &PathBuf) -> Result<[TensorInfo; N]> {
    if let Some(other) = tensors.iter().find(|one| !matches!(one.data_type, DataType::F32 | DataType::F16)) {
        return Err(Error::file(file, format!("`{}` holds {}, not floats", other.name, other.data_type)));
    }
    let names = tensors.iter().map(|one| one.name.as_str()).collect::<Vec<_>>().join(", ");
    tensors
        .try_into()
        .map_err(|_| Error::file(file, format!("its {role} are [{names}], and CenterPoint has {N} there")))
}

impl Shapes {
    /// Fixes the inputs' open axes, all but the encoder's first, and checks every tensor as far as its shape is known.
    pub(super) fn settle(
        [encoder, head]: [&mut Graph; 2],
        [encoder_file, head_file]: &[PathBuf; 2],
        stated: &Parameters,
        grid: &Grid,
        decoding: &Decoding,
    ) -> Result<Self> {
        let expect = |tensor: &TensorInfo, file: &PathBuf, axes| {
            let expected = Expected { name: tensor.name.clone(), file: file.clone(), axes };
            expected.check(&tensor.shape).map(|()| expected)
        };
        let by = |length: u32, name: &str| (length as usize, stated.describe(name));
        let always = |length: usize| (length, "CenterPoint".to_owned());
        let (pillars, ranges) = (by(grid.max_pillars, "max_voxel_size"), stated.describe("point_cloud_range"));

        let [input] = of_floats(encoder.inputs()?, "inputs", encoder_file)?;
        let axes = vec![pillars.clone(), always(PILLAR_POINTS), by(grid.features, "encoder_in_feature_size")];
        let features = expect(&input, encoder_file, axes)?;
        encoder.fix_input(&input.name, &features.shape());
        let mut whole = encoder.with_input_shape(&features.name, &features.shape());
        whole.settle().map_err(|error| error.in_file(encoder_file))?;
        let [output] = of_floats(whole.signature()?.outputs, "outputs", encoder_file)?;
        let [input] = of_floats(head.inputs()?, "inputs", head_file)?;
        let channels = [output.shape.get(2), input.shape.get(1)].into_iter().flatten().find(|&&length| length > 0);
        let channels = (channels.map_or(32, |&length| length as usize), format!("the encoder's `{}`", output.name));
        let encoded = expect(&output, encoder_file, vec![pillars, always(1), channels.clone()])?;

        let side = |cells: u32| (cells as usize, format!("{} with {ranges}", stated.describe("voxel_size")));
        let canvas = expect(&input, head_file, vec![always(1), channels, side(grid.cells[1]), side(grid.cells[0])])?;
        *head = head.with_input_shape(&canvas.name, &canvas.shape());
        head.settle().map_err(|error| error.in_file(head_file))?;
        let outputs: [_; 1 + MAPS.len()] = of_floats(head.signature()?.outputs, "outputs", head_file)?;
        let is_doubled = outputs[1].shape.get(1) == Some(&(2 * MAPS[0].1 as i64));
        if is_doubled && !decoding.has_variance {
            // Autoware ships its sigma model so.
            let (name, unused) = (&outputs[1].name, stated.describe("has_variance"));
            tracing::warn!("`{name}` has channels for variances, which {unused} leaves unused");
        }
        let times = if is_doubled || decoding.has_variance { 2 } else { 1 };
        let channels = MAPS.map(|(_, channels)| by(times * channels as u32, "has_variance"));
        let [columns, rows] = grid.map_cells().map(|cells| by(cells, "downsample_factor"));
        let all = [by(decoding.yaw_norms.len() as u32, "class_names")].into_iter().chain(channels);
        let map =
            |(output, channels)| expect(output, head_file, vec![always(1), channels, rows.clone(), columns.clone()]);
        Ok(Self { features, encoded, canvas, maps: outputs.iter().zip(all).map(map).collect::<Result<_>>()? })
    }
}
