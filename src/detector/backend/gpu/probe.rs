//! Looks at a user's engine before it is known how to read it.

use super::options::GpuOptions;
use crate::Result;
use crate::detector::backend::request::Refusal;
use crate::gpu::tensorrt::{Context, Engine, Stream, Tensor};
use crate::onnx::tensor::{Signature, TensorInfo};

pub(crate) struct EngineProbe {
    context: Context,
    engine: Engine,
    stream: Stream,
}

impl EngineProbe {
    pub fn new(options: &GpuOptions, plan: &[u8]) -> Result<Self> {
        let stream = options.stream().map_err(Refusal::into_error)?;
        let tensorrt = options.load_tensorrt().map_err(Refusal::into_error)?;
        let engine = options.cache().load_plan(&tensorrt, plan, stream.device())?;
        Ok(Self { context: engine.context(&stream)?, engine, stream })
    }

    /// Its inputs and outputs. An axis that varies, but for the batch, is at its optimum.
    pub fn signature(&mut self) -> Result<Signature> {
        let mut signature = Signature { inputs: self.engine.inputs().into(), outputs: self.engine.outputs().into() };
        for input in &signature.inputs {
            let [_, optimum, _] = self.engine.profiles()[0].range(&input.name).unwrap_or_default();
            self.context.set_shape(&input.name, optimum)?;
        }
        for tensor in signature.inputs.iter_mut().chain(&mut signature.outputs) {
            let shape = self.context.shape(&tensor.name)?;
            tensor.shape.iter_mut().zip(shape).skip(1).for_each(|(axis, length)| *axis = length);
        }
        Ok(signature)
    }

    /// The shape and the values of each of `outputs`, given the name, shape and values of each input.
    pub fn run(
        &mut self,
        inputs: &[(&str, Vec<i64>, Vec<f32>)],
        outputs: &[TensorInfo],
    ) -> Result<Vec<(Vec<i64>, Vec<f32>)>> {
        let mut given = Vec::new();
        for (name, shape, values) in inputs {
            for input in self.engine.inputs().iter().filter(|input| input.name == *name) {
                let mut tensor = Tensor::zeros(&self.stream, input.data_type, shape)?;
                tensor.write_bytes(&input.data_type.narrow(values))?;
                given.push((*name, tensor));
            }
        }
        let results = outputs.iter().map(|output| Tensor::zeros(&self.stream, output.data_type, &[0]));
        let mut results = results.collect::<Result<Vec<_>>>()?;
        let given: Vec<_> = given.iter().map(|(name, tensor)| (*name, tensor)).collect();
        let mut bound: Vec<_> = outputs.iter().map(|output| output.name.as_str()).zip(&mut results).collect();
        self.context.enqueue(&given, &mut bound)?;
        let read = |tensor: &Tensor| Ok((tensor.shape().to_vec(), tensor.data_type().widen(&tensor.to_bytes()?)));
        results.iter().map(read).collect()
    }
}
