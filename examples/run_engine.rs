//! Runs any network that takes a list of floats `x` and gives one `y`, through the TensorRT wrapper.
//!
//! usage: run_engine NETWORK.onnx NUMBER...

use std::{env, error::Error, process::ExitCode};

use trt_detector::tensorrt::{BuildOptions, EngineCache, Onnx, Precision, Profile, Stream, Tensor, TensorRt};

fn run() -> Result<(), Box<dyn Error>> {
    let mut arguments = env::args().skip(1);
    let onnx = Onnx::open(arguments.next().ok_or("usage: run_engine NETWORK.onnx NUMBER...")?)?;
    let numbers = arguments.map(|word| word.parse()).collect::<Result<Vec<f32>, _>>()?;

    let (tensorrt, stream) = (TensorRt::load()?, Stream::new(0)?);
    let lengths = Profile::new().input("x", &[1], &[100], &[1000]);
    let options = BuildOptions::new().precision(Precision::Fp16).profile(lengths);
    let engine = EngineCache::default().load_or_build(&tensorrt, &onnx, &options, &stream)?;

    let x = Tensor::from_slice(&stream, &[numbers.len() as i64], &numbers)?;
    let mut y = Tensor::empty::<f32>(&stream)?;
    engine.context(&stream)?.enqueue(&[("x", &x)], &mut [("y", &mut y)])?;
    println!("{:?}", y.to_vec::<f32>()?);
    Ok(())
}

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
