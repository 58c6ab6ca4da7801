//! The fuzz entries, on seeded damage to small valid files.

use proptest::prelude::*;
use proptest::sample::Index;

use super::*;
use crate::onnx::builder::{Builder, Filters, INPUT, Window};

const CFG: &str = "[net]\nwidth=8\nheight=8\n[conv]\nfilters=8\nsize=3\npad=1\nbatch_normalize=1\n[route]\nlayers=-1\n\
                   groups=2\n[shortcut]\nfrom=-2\n[reorg]\nstride=2\n[max]\nsize=2\n[upsample]\n[conv]\nfilters=6\n\
                   [yolo]\nclasses=1\nmask=0\nanchors=2,3\n";
const MANIFEST: &str = "model: a\nhead: darknet\nanchors: [[1, 2, 3, 4]]\ninput: {pad: 1, std: 2}\nlabels: {0: a}\n";
/// The least that is taken for a decoder of boxes: an `Exp` of an `Unpack`.
const GRAPHDEF: &[u8] = b"\n\x0e\n\x01a\x12\x06Unpack\x1a\x01b\n\x0d\n\x01b\x12\x03Exp\x1a\x03a:2";

fn onnx() -> Vec<u8> {
    let mut graph = Builder::new("seed", [3, 64, 64]);
    let filters = Filters { weights: vec![0.5; 18], bias: vec![0.0; 6], groups: 1 };
    let grid = graph.conv(INPUT, filters, &Window::square(1, 1, 0));
    let pooled = graph.pool("MaxPool", &grid, &Window::square(2, 2, 0));
    let table = graph.reshape(&pooled, &[6, 1024]);
    graph.output(&table, "output");
    graph.finish().unwrap().to_bytes()
}

proptest! {
    #![proptest_config(crate::data::frame::testing::config(300))]

    #[test]
    fn no_reader_panics_on_a_damaged_file(changes in prop::collection::vec(any::<(Index, u8)>(), 1..4)) {
        let damaged = |seed: &[u8]| {
            let mut bytes = seed.to_vec();
            changes.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
            bytes
        };
        fuzz_cfg(&damaged(CFG.as_bytes()));
        fuzz_weights(&damaged(&[0; 16 + 4 * 115]));
        fuzz_manifest(&damaged(MANIFEST.as_bytes()));
        fuzz_labels(&damaged(b"item { id: 1 name: 'gate' }\nitem { id: 2 name: 'cone' }"));
        fuzz_onnx(&damaged(&onnx()));
        fuzz_graphdef(&damaged(GRAPHDEF));
        fuzz_tflite(&damaged(b"\x0c\0\0\0TFL3\x04\0\x04\0\x04\0\0\0"));
    }
}
