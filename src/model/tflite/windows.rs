//! The operators that move a window over a picture: convolutions, poolings and resizing.

use super::codes::Code::{DEPTHWISE_CONV_2D, PAD};
use super::converter::{Converter, invalid};
use super::schema::{Operator, Tensor};
use super::value::{PICTURE, Value, batch_shape};
use crate::Result;
use crate::base::limits;
use crate::onnx::builder::{Filters, Window};
use crate::onnx::proto::Attribute;

/// The height and width of a picture, and its channels.
fn sides(shape: &[i64]) -> Result<([i64; 2], i64)> {
    match *shape {
        [1, height @ 1..=i64::MAX, width @ 1..=i64::MAX, channels] => Ok(([height, width], channels)),
        _ => invalid(format!("it needs a picture of [1, height, width, channels], and has {shape:?}")),
    }
}

fn picture(source: Value, name: String, [height, width]: [i64; 2], channels: i64) -> Value {
    Value { name, shape: vec![1, height, width, channels], ..source }
}

/// The shape of a convolution's weights: outer channels, rows, columns and inner channels.
fn kernel_shape(kernel: &Tensor<'_>) -> Result<[i64; 4]> {
    match kernel.shape[..].try_into() {
        Ok(shape) if !kernel.shape.contains(&0) => Ok(shape),
        _ => invalid(format!("its weights have the shape {:?}", kernel.shape)),
    }
}

impl Converter<'_> {
    /// The picture at `place` of `list` with its channels first, its height and width, and its channels.
    fn read_picture(&mut self, list: &[i64], place: usize) -> Result<(Value, [i64; 2], i64)> {
        let value = self.read(list, place)?;
        let (size, channels) = sides(&value.shape)?;
        Ok((value.arranged(&mut self.graph, &PICTURE), size, channels))
    }

    fn bias(&self, operator: &Operator<'_>, place: usize, filters: i64) -> Result<Vec<f32>> {
        if operator.inputs.get(place).is_none_or(|&index| index < 0) {
            return Ok(vec![0.0; filters as usize]);
        }
        match self.constant(&operator.inputs, place)?.floats()? {
            bias if bias.len() == filters as usize => Ok(bias),
            bias => invalid(format!("it has {filters} filters and {} biases", bias.len())),
        }
    }

    /// A `PAD` around the picture that `operator` reads, with its top, left, bottom and right. Converters write
    /// one wherever PyTorch pads otherwise than TensorFlow, and ONNX's convolution does it for nothing.
    fn padding_before(&self, operator: &Operator<'_>) -> Option<(Vec<i64>, [i64; 4])> {
        let pad = self.before(operator, PAD).filter(|pad| pad.inputs.len() == 2)?;
        let [0, 0, top, bottom, left, right, 0, 0] = self.numbers(pad, 1, 8).ok()?[..] else { return None };
        Some((pad.inputs.clone(), [top, left, bottom, right]))
    }

    pub(super) fn convolution(&mut self, operator: &Operator<'_>) -> Result<Value> {
        let depthwise = operator.code == Some(DEPTHWISE_CONV_2D);
        let (source, around) = self.padding_before(operator).unwrap_or((operator.inputs.clone(), [0; 4]));
        let (x, size, channels) = self.read_picture(&source, 0)?;
        let kernel = self.constant(&operator.inputs, 1)?;
        let [outer, rows, columns, inner] = kernel_shape(kernel)?;
        // From `[outer, rows, columns, inner]` to `[outer, inner, rows, columns]`; a depthwise `outer` is 1.
        let (stored, cells, depth) = (kernel.floats()?, (rows * columns) as usize, inner as usize);
        let weights =
            (0..stored.len()).map(|at| stored[at - at % (cells * depth) + at % cells * depth + at / cells % depth]);
        let (filters, reads) = if depthwise { (inner, 1) } else { (outer, inner) };
        let groups = channels / reads;
        if channels % reads != 0 || filters % groups != 0 || (depthwise && outer != 1) {
            return invalid(format!("its weights {:?} do not fit {channels} channels", kernel.shape));
        }
        let place = if depthwise { 5 } else { 4 };
        let dilation = [operator.option::<i32>(place + 1, 1)?, operator.option::<i32>(place, 1)?];
        let padded = [0, 1].map(|axis| size[axis] + around[axis] + around[axis + 2]);
        let mut window = window(operator, padded, [rows, columns], dilation)?;
        window.pads.iter_mut().zip(around).for_each(|(own, more)| *own += more);
        let weights = Filters { weights: weights.collect(), bias: self.bias(operator, 2, filters)?, groups };
        let name = self.graph.conv(&x.name, weights, &window);
        Ok(picture(x, name, window.positions(size), filters))
    }

    pub(super) fn transposed_convolution(&mut self, operator: &Operator<'_>) -> Result<Value> {
        let (x, size, channels) = self.read_picture(&operator.inputs, 2)?;
        let (wanted, _) = sides(&self.network.tensor(&operator.outputs, 0)?.shape)?;
        let kernel = self.constant(&operator.inputs, 1)?;
        let [filters, rows, columns, inner] = kernel_shape(kernel)?;
        // The window is that of the convolution which this one reverses.
        let window = window(operator, wanted, [rows, columns], [1; 2])?;
        if inner != channels || window.positions(wanted) != size {
            return invalid(format!("its weights {:?} do not take {:?} to {wanted:?}", kernel.shape, x.shape));
        }
        let unreached = [0, 1].map(|axis| {
            let padding = window.pads[axis] + window.pads[axis + 2];
            wanted[axis] + padding - (size[axis] - 1) * window.stride[axis] - window.kernel[axis]
        });
        let (stored, depth) = (kernel.floats()?, inner as usize);
        let each = stored.len() / depth;
        let weights = (0..stored.len()).map(|at| stored[at % each * depth + at / each]).collect();
        let (weights, bias) =
            (self.graph.floats(&[inner, filters, rows, columns], weights), self.bias(operator, 3, filters)?);
        let lists = [("strides", &window.stride[..]), ("pads", &window.pads), ("output_padding", &unreached)];
        let (bias, lists) =
            (self.graph.floats(&[filters], bias), lists.map(|(key, list)| Attribute::int_list(key, list)));
        let name = self.graph.node("ConvTranspose", &[&x.name, &weights, &bias], lists.into());
        Ok(picture(x, name, wanted, filters))
    }

    pub(super) fn pooling(&mut self, operator: &Operator<'_>, op: &str) -> Result<Value> {
        let (x, size, channels) = self.read_picture(&operator.inputs, 0)?;
        let kernel = [operator.option::<i32>(4, 0)?, operator.option::<i32>(3, 0)?];
        let window = window(operator, size, kernel, [1; 2])?;
        let name = self.graph.pool(op, &x.name, &window);
        Ok(picture(x, name, window.positions(size), channels))
    }

    /// Repeats each pixel of the picture at the start of `list`.
    pub(super) fn upsample(&mut self, list: &[i64], factor: [i64; 2]) -> Result<Value> {
        let (x, [rows, columns], channels) = self.read_picture(list, 0)?;
        let name = self.graph.upsample(&x.name, factor);
        Ok(picture(x, name, [rows * factor[0], columns * factor[1]], channels))
    }

    pub(super) fn resize_nearest(&mut self, operator: &Operator<'_>) -> Result<Value> {
        let (wanted @ [height, width], _) = sides(&self.network.tensor(&operator.outputs, 0)?.shape)?;
        let (x, [rows, columns], channels) = self.read_picture(&operator.inputs, 0)?;
        let (aligned, half) = (operator.flag(0)?, i64::from(operator.flag(1)?));
        if !aligned && height % rows + width % columns == 0 {
            let name = self.graph.upsample(&x.name, [height / rows, width / columns]);
            return Ok(picture(x, name, wanted, channels));
        }
        // Gathering gives TFLite's own choice of pixels at any ratio, such as 3 to 5.
        limits::INPUT_SIDE.check(height.max(width))?;
        self.reserve(8 * (height + width) as usize)?;
        let mut name = x.name.clone();
        for (axis, before, after) in [(2, rows, height), (3, columns, width)] {
            let pick = |at: i64| match aligned {
                true => ((2 * at + half) * (before - 1) + after - 1) / (2 * (after - 1)).max(1),
                false => (2 * at + half) * before / (2 * after),
            };
            let picks = self.graph.ints(&(0..after).map(|at| pick(at).min(before - 1)).collect::<Vec<_>>());
            name = self.graph.node("Gather", &[&name, &picks], vec![Attribute::int("axis", axis)]);
        }
        Ok(picture(x, name, wanted, channels))
    }

    pub(super) fn resize_bilinear(&mut self, operator: &Operator<'_>) -> Result<Value> {
        let (wanted @ [height, width], _) = sides(&self.network.tensor(&operator.outputs, 0)?.shape)?;
        let (x, _, channels) = self.read_picture(&operator.inputs, 0)?;
        // The first two places of these options are no longer in use.
        let sampling = match (operator.flag(2)?, operator.flag(3)?) {
            (true, _) => "align_corners",
            (_, true) => "half_pixel",
            _ => "asymmetric",
        };
        let modes =
            vec![Attribute::text("mode", "linear"), Attribute::text("coordinate_transformation_mode", sampling)];
        let x = x.for_each_frame(&mut self.graph);
        let sizes = batch_shape(&mut self.graph, &[channels, height, width]);
        let name = self.graph.node("Resize", &[&x.name, "", "", &sizes], modes);
        Ok(picture(x, name, wanted, channels))
    }
}

/// Convolutions and poolings begin their options alike. SAME padding puts the extra at the bottom and the right.
fn window(operator: &Operator<'_>, size: [i64; 2], kernel: [i64; 2], dilation: [i64; 2]) -> Result<Window> {
    let stride = [operator.option::<i32>(2, 0)?, operator.option::<i32>(1, 0)?];
    let mut window = Window { kernel, stride, dilation, pads: [0; 4] };
    if [kernel, stride, dilation].as_flattened().iter().any(|&value| value < 1) {
        return invalid(format!("it cannot move a window of {kernel:?} by {stride:?} over {size:?}"));
    }
    if operator.option::<i8>(0, 0)? == 0 {
        for (axis, side) in size.into_iter().enumerate() {
            let total = ((side - 1) / stride[axis] * stride[axis] + window.reach(axis) - side).max(0);
            (window.pads[axis], window.pads[axis + 2]) = (total / 2, total - total / 2);
        }
    }
    Ok(window)
}
