//! The detector on the CPU, with the generated model.

use super::*;
use crate::data::frame::DevicePixels;

fn on_cpu() -> Settings {
    Settings { backends: vec![Backend::Cpu], ..Settings::default() }
}

fn detector() -> Detector {
    Detector::new(sample::model().unwrap(), &on_cpu()).unwrap()
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn detections_are_in_the_source_s_pixels_and_best_first() {
    let found = detector().detect(&sample::picture().unwrap().frame()).unwrap();
    let corners: Vec<_> = found.iter().map(|found| found.bounds.corners()).collect();
    assert_eq!(corners, [[20.0, 40.0, 40.0, 60.0], [60.0, 0.0, 80.0, 20.0]]);
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn batch_keeps_the_class_names_that_it_was_submitted_with() {
    let (mut detector, picture) = (detector(), sample::picture().unwrap());
    let merged = Settings { class_map: vec!["red=square".into(), "green=square".into()], ..on_cpu() };
    detector.submit(&[picture.frame()]).unwrap();
    detector.configure(&merged).unwrap();
    detector.submit(&[picture.frame()]).unwrap();
    detector.configure(&on_cpu()).unwrap();
    for expected in [[(1, "green"), (0, "red")], [(0, "square"), (0, "square")]] {
        let mut found = Vec::new();
        detector.collect(&mut found).unwrap();
        let classes: Vec<_> = found[0].iter().map(|found| (found.class_index, &*found.class)).collect();
        assert_eq!(classes, expected);
    }
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn picture_on_another_gpu_is_refused_before_it_reaches_the_back_end() {
    struct OnSecondGpu;
    impl DevicePixels for OnSecondGpu {
        fn address(&self) -> u64 {
            0
        }
    }
    let mut detector = Detector { gpu: Some(0), ..detector() };
    let picture = Image::on_device(Box::new(OnSecondGpu), 1, 8, 8).unwrap();
    let error = detector.detect(&picture.frame()).unwrap_err();
    assert!(matches!(&error, Error::Frame(text) if text.contains("GPU 1") && text.contains("GPU 0")), "{error}");
    assert_eq!(detector.detect(&sample::picture().unwrap().frame()).unwrap().len(), 2);
}
