//! Two engines in a row on one stream, with nothing copied to the host between them.
//!
//! The networks have the shape of a pillar encoder and its head. `networks.py` makes them, with seeded
//! weights, and some inputs. Each output is written beside its input, as little-endian floats.
//!
//! usage: two_engines FOLDER INPUT...

use std::{env, error::Error, fs, path::PathBuf, process::ExitCode};

use trt_detector::tensorrt::{BuildOptions, EngineCache, Onnx, Precision, Profile, Stream, Tensor, TensorRt};

const OUTPUTS: [&str; 6] = ["heatmap", "offset", "height", "size", "rotation", "velocity"];

fn run() -> Result<(), Box<dyn Error>> {
    let mut arguments = env::args_os().skip(1).map(PathBuf::from);
    let folder = arguments.next().ok_or("usage: two_engines FOLDER INPUT...")?;
    let (tensorrt, stream, cache) = (TensorRt::load()?, Stream::new(0)?, EngineCache::default());
    let open = |file: &str, profile| {
        let options = BuildOptions::new().precision(Precision::Fp16).profile(profile);
        cache.load_or_build(&tensorrt, &Onnx::open(folder.join(file))?, &options, &stream)?.context(&stream)
    };
    let profile = Profile::new().input("pillars", &[1, 32, 9], &[2000, 32, 9], &[4096, 32, 9]);
    let mut encoder = open("encoder.onnx", profile)?;
    let profile = Profile::new().input("features", &[1, 1, 32], &[2000, 1, 32], &[4096, 1, 32]);
    let mut head = open("head.onnx", profile.input("cells", &[1], &[2000], &[4096]))?;

    let floats = || Tensor::empty::<f32>(&stream);
    let (mut pillars, mut features, mut cells) = (floats()?, floats()?, Tensor::empty::<i32>(&stream)?);
    let mut maps = OUTPUTS.iter().map(|_| floats()).collect::<Result<Vec<_>, _>>()?;
    for input in arguments {
        let read = |extension| fs::read(input.with_extension(extension));
        let places: Vec<i32> = bytemuck::pod_collect_to_vec(&read("cells")?);
        let count = places.len() as i64;
        cells.upload(&[count], &places)?;
        pillars.upload::<f32>(&[count, 32, 9], &bytemuck::pod_collect_to_vec(&read("pillars")?))?;

        encoder.enqueue(&[("pillars", &pillars)], &mut [("features", &mut features)])?;
        let mut outputs: Vec<_> = OUTPUTS.into_iter().zip(&mut maps).collect();
        head.enqueue(&[("features", &features), ("cells", &cells)], &mut outputs)?;

        for (name, map) in outputs {
            fs::write(input.with_extension(name), bytemuck::cast_slice(&map.to_vec::<f32>()?))?;
            println!("{}: {name} {:?}", input.display(), map.shape());
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
