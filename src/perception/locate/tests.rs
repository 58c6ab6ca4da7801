//! Positions against points that OpenCV projected, and the pairing of the three streams.

use nalgebra::{Matrix3, Vector3};
use proptest::prelude::*;

use super::*;
use crate::io::messages::{CameraInfo, Header, Image, PointCloud2, PointField, Time, encode};
use crate::perception::transforms::TransformTree;
use crate::{Detection, Mask, SourceBox};

const SIZE: (u32, u32) = (1280, 720);
const K: [f64; 9] = [600.0, 0.0, 650.0, 0.0, 590.0, 350.0, 0.0, 0.0, 1.0];
const POINTS: [[f64; 3]; 3] = [[-3.5, -1.8, 4.0], [9.0, 4.0, 11.0], [-20.0, 1.5, 40.0]];
type Pixels = [[f32; 2]; 3];
/// Each lens, and where `cv2.projectPoints` or `cv2.fisheye.projectPoints` puts [`POINTS`] through it.
const LENSES: [(&str, &[f64], Pixels); 3] = [
    ("plumb_bob", &[-0.28, 0.09, 0.001, -0.002, -0.012], [[226.218, 136.846], [1053.865, 527.397], [368.545, 370.883]]),
    (
        "rational_polynomial",
        &[0.55, -2.6, 0.0008, -0.0003, 1.5, 0.43, -2.42, 1.43],
        [[111.989, 78.465], [1156.281, 571.705], [343.74, 372.702]],
    ),
    ("equidistant", &[-0.04, 0.02, -0.01, 0.002], [[243.054, 144.201], [1043.576, 522.007], [374.089, 370.348]]),
];

fn pinhole() -> Calibration {
    Calibration::new(SIZE, K, Distortion::None)
}

fn around([x, y]: [f32; 2]) -> SourceBox {
    [x - 10.0, y - 20.0, x + 10.0, y + 20.0].into()
}

fn at_depth(camera: &Camera, bounds: SourceBox, metres: f64) -> Position {
    let pixel = (metres as f32).to_le_bytes();
    camera.locate_in_depth(&bounds, &DepthImage::new(&pixel, 1, 1, 4, DepthEncoding::Metres32).unwrap()).unwrap()
}

#[track_caller]
fn assert_near(got: impl Into<Vector3<f64>>, expected: [f64; 3]) {
    let (got, expected) = (got.into(), Vector3::from(expected));
    assert!((got - expected).norm() < 1e-3 * expected.norm(), "{got} is not {expected}");
}

#[test]
fn points_projected_by_opencv_come_back_in_both_modes() {
    for (model, d, pixels) in LENSES {
        let calibration = Calibration::new(SIZE, K, Distortion::from_ros(model, d).unwrap());
        let camera = Camera::new(&calibration, View::Raw, SIZE).unwrap();
        for (point, [x, y]) in POINTS.into_iter().zip(pixels) {
            assert_near(at_depth(&camera, around([x, y]), point[2]).centre, point);

            let pitch = 0.5f64;
            let down = Vector3::new(0.0, pitch.cos(), pitch.sin());
            let mounting = Mounting::new(down.dot(&Vector3::from(point)), pitch).unwrap();
            let standing = camera.locate_on_ground(&around([x, y - 20.0]), &mounting).unwrap();
            assert_near(Vector3::from(standing.centre) + down * standing.height / 2.0, point);
            assert!(Matrix3::from(standing.covariance).cholesky().is_some());
        }
    }
}

#[test]
fn an_upright_object_under_a_pitched_camera_has_its_true_size_and_centre() {
    // 1.8 m by 0.6 m, 6 m ahead of a camera that is 3 m up and looks down by 0.4 rad.
    let (sin, cos) = 0.4f64.sin_cos();
    let point = |rise: f64| [0.0, (3.0 - rise) * cos - 6.0 * sin, (3.0 - rise) * sin + 6.0 * cos];
    let row = |rise| (350.0 + 590.0 * point(rise)[1] / point(rise)[2]) as f32;
    let half = (600.0 * 0.3 / point(0.9)[2]) as f32;
    let camera = Camera::new(&pinhole(), View::Raw, SIZE).unwrap();
    let bounds = [650.0 - half, row(1.8), 650.0 + half, row(0.0)].into();
    let found = camera.locate_on_ground(&bounds, &Mounting::new(3.0, 0.4).unwrap()).unwrap();
    assert_near(found.centre, point(0.9));
    assert_near([found.width, found.height, 0.0], [0.6, 1.8, 0.0]);
}

#[test]
fn ground_positions_grow_less_sure_with_range_and_end_at_the_horizon() {
    let (camera, mounting) = (Camera::new(&pinhole(), View::Raw, SIZE).unwrap(), Mounting::new(1.5, 0.0).unwrap());
    let ending_at = |bottom: f32| camera.locate_on_ground(&around([650.0, bottom - 20.0]), &mounting);
    let variance = |bottom| ending_at(bottom).unwrap().covariance[2][2];
    assert!(variance(400.0) > 100.0 * variance(700.0));
    assert!(variance(720.0) > 100.0 * variance(700.0), "the image's edge hides the foot");
    assert_eq!(ending_at(349.0), Err(Unlocated::AboveHorizon));
    assert!(Mounting::new(0.0, 0.0).unwrap_err().to_string().contains("camera_height"));
    assert!(Mounting::new(1.0, 15.0).unwrap_err().to_string().contains("radians"));
}

#[test]
fn binning_cropping_and_resizing_are_undone() {
    let (model, d, [_, [x, y], _]) = LENSES[0];
    let whole = Calibration::new(SIZE, K, Distortion::from_ros(model, d).unwrap());
    let cropped = Calibration { binning: (2, 4), roi: [400, 120, 800, 600], ..whole.clone() };
    for (calibration, size, pixel) in
        [(&cropped, (400, 150), [(x - 400.0) / 2.0, (y - 120.0) / 4.0]), (&whole, (640, 360), [x / 2.0, y / 2.0])]
    {
        let camera = Camera::new(calibration, View::Raw, size).unwrap();
        assert_near(at_depth(&camera, around(pixel), 11.0).centre, POINTS[1]);
    }
    let wrong = Camera::new(&whole, View::Raw, (640, 480)).unwrap_err();
    assert_eq!(wrong, Unlocated::ImageSize { image: (640, 480), calibrated: SIZE });
}

#[test]
fn a_rectified_image_uses_p_or_else_k_and_no_distortion() {
    let mut calibration = Calibration::new(SIZE, K, Distortion::PlumbBob([-0.3, 0.1, 0.0, 0.0, 0.0]));
    let found = |calibration: &Calibration| {
        at_depth(&Camera::new(calibration, View::Rectified, SIZE).unwrap(), around([950.0, 350.0]), 10.0)
    };
    assert_near(found(&calibration).centre, [5.0, 0.0, 10.0]);
    calibration.p = [500.0, 0.0, 600.0, -60.0, 0.0, 500.0, 300.0, 0.0, 0.0, 0.0, 1.0, 0.0];
    let Position { centre, width, height, .. } = found(&calibration);
    assert_near(centre, [7.12, 1.0, 10.0]);
    assert_near([width, height, 0.0], [0.4, 0.8, 0.0]);
}

#[test]
fn calibrations_that_cannot_be_used_say_why() {
    assert_eq!(
        Camera::new(&Calibration { k: [0.0; 9], ..pinhole() }, View::Raw, SIZE).unwrap_err(),
        Unlocated::Uncalibrated
    );
    for (model, d) in
        [("double_sphere", &[0.1][..]), ("equidistant", &[0.1; 5]), ("plumb_bob", &[f64::NAN]), ("", &[0.1])]
    {
        assert!(Distortion::from_ros(model, d).unwrap_err().to_string().contains(&format!("`{model}`")));
    }
    // r - 0.5 r³ peaks at 0.54, and has only false roots beyond.
    let folded = Calibration { distortion: Distortion::PlumbBob([-0.5, 0.0, 0.0, 0.0, 0.0]), ..pinhole() };
    assert_eq!(Camera::new(&folded, View::Raw, SIZE).unwrap().ray(1250.0, 350.0), Err(Unlocated::OutsideLens));
}

#[test]
fn holes_background_and_an_occluder_do_not_move_the_depth() {
    let camera = Camera::new(&pinhole(), View::Raw, SIZE).unwrap();
    let depth_of = |metres: &dyn Fn(usize, usize) -> f32| {
        let bytes: Vec<u8> = (0..640 * 360).flat_map(|at| metres(at % 640, at / 640).to_le_bytes()).collect();
        let image = DepthImage::new(&bytes, 640, 360, 2560, DepthEncoding::Metres32).unwrap();
        camera.locate_in_depth(&[400.0, 0.0, 800.0, 720.0].into(), &image).map(|found| found.centre[2].round())
    };
    let cluttered = |x: usize, y: usize| match (x, (x * 7 + y) % 10) {
        (_, hole @ 0..4) => [0.0, f32::NAN, f32::INFINITY, -1.0][hole],
        (295..305, _) => 1.0,
        (260..340, _) => 5.0,
        _ => 30.0,
    };
    assert_eq!(depth_of(&cluttered), Ok(5.0));
    assert_eq!(depth_of(&|x, y| if (x, y) == (251, 91) { 7.0 } else { 0.0 }), Ok(7.0));
    assert_eq!(depth_of(&|x, _| if x < 200 { 7.0 } else { 0.0 }), Err(Unlocated::NoValidDepth));
}

fn header(ms: i64) -> Header {
    Header { stamp: Time::from_ns(ms * 1_000_000), frame_id: "camera".into() }
}

/// A locator that is fed frames tagged with their stamps, and depth images that hold their own stamps.
struct Streams(Locator<i64>, TransformTree);

/// Each frame's stamp, and that of the depth image that it got.
type Pairs = Vec<(i64, Result<i64, Unlocated>)>;

fn pairs(done: Vec<Located<i64>>) -> Pairs {
    let partner = |one: &Located<i64>| match one.placed().as_deref() {
        Some([(_, position)]) => Ok((position.centre[2] * 1000.0).round() as i64),
        _ => Err(one.problems().next().unwrap().clone()),
    };
    done.iter().map(|one| (one.tag, partner(one))).collect()
}

impl Streams {
    fn new(method: Method) -> Self {
        Self(Locator::new(Placing::plain(method), View::Raw), TransformTree::default())
    }

    fn calibrated() -> Self {
        let mut streams = Self::new(Method::Depth);
        streams.info(0);
        streams
    }

    fn info(&mut self, ms: i64) -> Pairs {
        pairs(self.0.camera_info(&CameraInfo { header: header(ms), k: K, ..CameraInfo::default() }, &self.1))
    }

    fn frame(&mut self, ms: i64) -> Pairs {
        let found = Detection::new(0, "person", 0.9, around([650.0, 625.0]));
        pairs(self.0.detections(
            Unplaced {
                tag: ms,
                header: header(ms),
                region: crate::data::crop::Crop::whole(SIZE.into()),
                detections: vec![found],
                ranges: None,
            },
            &mut self.1,
        ))
    }

    fn depth_as(&mut self, ms: i64, encoding: &str) -> Pairs {
        let (encoding, data) = (encoding.into(), &(ms as u16).to_be_bytes());
        pairs(self.0.depth(
            &Image { header: header(ms), height: 1, width: 1, encoding, is_bigendian: 1, step: 2, data },
            &self.1,
        ))
    }

    fn depth(&mut self, ms: i64) -> Pairs {
        self.depth_as(ms, "16UC1")
    }
}

#[test]
fn a_mask_decides_which_returns_count() {
    // A fence at 5 m fills the box, and what the mask shows through it is at 9 m.
    let is_object = |x: u32, y: u32| x % 40 < 10 && y % 40 < 20;
    let pixels = (500..800).step_by(2).flat_map(|x| (200..500).step_by(2).map(move |y| (x, y)));
    let point = |(x, y): (u32, u32)| {
        let depth = if is_object(x, y) { 9.0 } else { 5.0 };
        [(x as f32 + 0.5 - 650.0) / 600.0 * depth, (y as f32 + 0.5 - 350.0) / 590.0 * depth, depth]
    };
    let (points, bounds): (Vec<_>, SourceBox) = (pixels.map(point).collect(), [500.0, 200.0, 800.0, 500.0].into());
    let plain = Detection::new(0, "gate", 0.9, bounds);
    let masked = Detection { mask: Some(Mask::from_fn([1280, 720], &bounds, is_object)), ..plain.clone() };
    let sweep = Sweep::new(&points, [[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0]]);
    let camera = Camera::new(&pinhole(), View::Raw, SIZE).unwrap();
    let found = camera.locate_in_sweep(&[plain, masked], &sweep, &Default::default());
    assert_eq!(found.into_iter().map(|one| one.unwrap().centre[2].round()).collect::<Vec<_>>(), [5.0, 9.0]);
}

#[test]
fn rays_land_where_opencv_projects_them_also_in_a_cropped_and_binned_image() {
    for (model, d, pixels) in LENSES {
        let whole = Calibration::new(SIZE, K, Distortion::from_ros(model, d).unwrap());
        let cropped = Calibration { binning: (2, 4), roi: [100, 40, 1100, 600], ..whole };
        let camera = Camera::new(&cropped, View::Raw, (550, 150)).unwrap();
        for (point, [x, y]) in POINTS.into_iter().map(Vector3::from).zip(pixels) {
            let [across, down] = camera.projection()(point.cast());
            assert!((across - (x - 100.0) / 2.0).hypot(down - (y - 40.0) / 4.0) < 0.01, "{model}");
            assert!(point.normalize().z > camera.widest_cosine(), "{model}");
        }
    }
}

#[test]
fn depth_may_come_early_or_late() {
    let mut streams = Streams::calibrated();
    assert_eq!([streams.depth(100), streams.depth(110)], [[], []]);
    assert_eq!([streams.frame(100), streams.frame(110)], [[(100, Ok(100))], [(110, Ok(110))]]);
    assert_eq!([streams.frame(120), streams.frame(130)], [[], []]);
    assert_eq!(streams.0.waiting_for(&streams.1), Some(Unlocated::NoDepthImage));
    assert_eq!([streams.depth(120), streams.depth(130)], [[(120, Ok(120))], [(130, Ok(130))]]);
    assert_eq!(streams.0.waiting_for(&streams.1), None);
}

#[test]
fn a_camera_that_is_not_synchronised_gets_the_nearest_depth_within_the_tolerance() {
    let mut streams = Streams::calibrated();
    streams.depth(95);
    assert_eq!(streams.frame(100), [(100, Ok(95))]);
    streams.depth(180);
    assert_eq!(streams.frame(200), []);
    assert_eq!(streams.depth(222), [(200, Ok(180))]);
    assert_eq!([streams.frame(300), streams.frame(400), streams.depth(330)], [[], [], []]);
    assert_eq!(streams.depth(403), [(300, Err(Unlocated::NoDepthImage)), (400, Ok(403))]);
}

#[test]
fn pairing_goes_on_when_a_bag_loops() {
    let mut streams = Streams::calibrated();
    assert_eq!([streams.depth(5000), streams.frame(5100)], [[], []]);
    assert_eq!(streams.frame(100), [(5100, Err(Unlocated::NoDepthImage))]);
    assert_eq!(streams.depth(100), [(100, Ok(100))]);
}

#[test]
fn with_no_depth_the_backlog_is_bounded_and_every_frame_comes_out_once() {
    let mut streams = Streams::calibrated();
    let mut done: Pairs = (0..200).flat_map(|frame| streams.frame(frame * 100)).collect();
    assert_eq!(done.len(), 200 - 64);
    done.extend(pairs(streams.0.finish(&streams.1)));
    assert_eq!(done, (0..200).map(|frame| (frame * 100, Err(Unlocated::NoDepthImage))).collect::<Pairs>());
}

#[test]
fn a_frame_waits_for_its_own_camera_info_but_not_for_a_later_one() {
    let mut streams = Streams::new(Method::Ground(Mounting::new(2.0, 0.0).ok()));
    assert_eq!([streams.frame(100), streams.frame(200)], [[], []]);
    assert_eq!(streams.0.waiting_for(&streams.1), Some(Unlocated::NoCameraInfo));
    assert_eq!(streams.info(200), [(100, Err(Unlocated::NoCameraInfo)), (200, Ok(4000))]);
    assert_eq!(streams.frame(300), [(300, Ok(4000))]);
}

#[test]
fn a_bad_depth_image_is_the_reason_of_its_frame_alone() {
    let mut streams = Streams::calibrated();
    for (ms, encoding, cause) in [(100, "rgb8", "`rgb8`"), (200, "32FC1", "step of 2 bytes")] {
        streams.frame(ms);
        assert!(streams.depth_as(ms, encoding)[0].1.clone().unwrap_err().to_string().contains(cause));
    }
    streams.frame(300);
    assert_eq!(streams.depth(300), [(300, Ok(300))]);
    let short = DepthImage::new(&[0; 7], 2, 2, 4, DepthEncoding::Millimetres16).unwrap_err();
    assert!(short.to_string().contains("has 7 bytes, and needs 8"));
}

proptest! {
    #![proptest_config(crate::data::frame::testing::config(500))]

    #[test]
    fn a_damaged_calibration_depth_image_or_cloud_gives_a_finite_position_or_none(at: prop::sample::Index, byte: u8) {
        let (distortion_model, d) = (LENSES[1].0.into(), LENSES[1].1.into());
        let p = [500.0, 0.0, 600.0, -60.0, 0.0, 500.0, 300.0, 0.0, 0.0, 0.0, 1.0, 0.0];
        let info = CameraInfo { k: K, p, distortion_model, d, ..CameraInfo::default() };
        let (encoding, data) = ("32FC1".into(), &[0x40; 16]);
        let depth = Image { header: header(0), height: 2, width: 2, encoding, is_bigendian: 0, step: 8, data };
        let fields = ["x", "y", "z"].map(|name| (name, PointField::FLOAT32));
        let cloud = PointCloud2::packed(&header(0), &fields, (2, 2), bytemuck::cast_slice(&[[0.5f32, 0.1, 6.0]; 4]));
        for mut cdr in [encode(&info), encode(&depth), encode(&cloud)] {
            *at.get_mut(&mut cdr) = byte;
            locator::fuzz_positions(&cdr);
        }
    }
}
