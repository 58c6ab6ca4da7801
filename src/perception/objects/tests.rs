//! People whose paths are known, as cameras at the origin would see them.

use nalgebra::{Isometry3, Matrix3, Vector3};

use super::*;
use crate::Detection;
use crate::data::object::Motion;
use crate::perception::locate::Position;

const MS: i64 = 1_000_000;

fn sighting(class: &str, [x, y]: [f64; 2]) -> Sighting {
    let camera = Isometry3::face_towards(&[0.0; 3].into(), &[1.0, 0.0, 0.0].into(), &-Vector3::z());
    let covariance = (Matrix3::identity() * 0.0025).into();
    let position = Position { centre: [-y, 0.0, x], width: 0.6, height: 1.7, covariance };
    let found = Detection::new(class.len() as u32, class, 0.9, [100.0, 100.0, 120.0, 160.0].into());
    Sighting::Side(Side::new(&found, &position, crate::data::crop::Crop::whole([640, 480]), &camera))
}

/// Someone who crosses at 1.5 m/s.
fn walker(ms: i64) -> Sighting {
    sighting("person", [20.0, 0.0015 * ms as f64])
}

fn ids(objects: &Objects) -> Vec<u64> {
    objects.list().iter().map(|object| object.id).collect()
}

/// The list after a second of the walker on sensor 0.
fn walked() -> Objects {
    let mut objects = Objects::new(ClassSizes::default());
    for ms in (0..=1000).step_by(100) {
        assert_eq!(objects.update(0, ms * MS, &[walker(ms)]), Ok(ms * MS));
    }
    objects
}

#[test]
fn a_hidden_object_coasts_then_leaves_the_list_and_at_last_loses_its_id() {
    for (back_ms, id) in [(2900, 1), (3100, 2)] {
        let mut objects = walked();
        objects.update(0, 1900 * MS, &[]).unwrap();
        assert!((objects.list()[0].cuboid.centre.y - 2.85).abs() < 0.1);
        objects.update(0, 2100 * MS, &[]).unwrap();
        assert!(objects.list().is_empty());
        objects.update(0, back_ms * MS, &[walker(back_ms)]).unwrap();
        assert_eq!(ids(&objects), [id]);
    }
}

#[test]
fn what_was_seen_once_outlasts_another_sensors_frame_and_not_its_own() {
    let mut objects = walked();
    objects.update(1, 1010 * MS, &[sighting("dog", [5.0, 0.0])]).unwrap();
    objects.update(0, 1100 * MS, &[walker(1100)]).unwrap();
    assert_eq!(ids(&objects), [1, 2]);
    objects.update(1, 1110 * MS, &[]).unwrap();
    assert_eq!(ids(&objects), [1]);
}

#[test]
fn a_sensor_that_lags_neither_doubles_an_object_nor_holds_it_back() {
    let mut objects = walked();
    for ms in (1100..3000).step_by(100) {
        objects.update(0, ms * MS, &[walker(ms)]).unwrap();
        assert_eq!(objects.update(1, (ms - 450) * MS, &[walker(ms - 450)]), Ok(ms * MS));
        let [Object { cuboid, velocity, motion, .. }] = &objects.list()[..] else { panic!("{:?}", ids(&objects)) };
        assert!((cuboid.centre.y - 0.0015 * ms as f64).abs() < 0.06 && (velocity.y - 1.5).abs() < 0.05);
        assert!(*motion == Motion::Moving && (cuboid.yaw - std::f64::consts::FRAC_PI_2).abs() < 0.05);
    }
}

#[test]
fn two_tracks_of_one_object_become_one_and_neighbours_stay_two() {
    let mut objects = Objects::new(ClassSizes::default());
    for ms in (0..4000).step_by(100) {
        let beside = || sighting("person", [20.0, 0.7]);
        let error = (2.0 - ms as f64 / 1000.0).max(0.0);
        objects.update(0, ms * MS, &[sighting("person", [20.0, 0.0]), beside()]).unwrap();
        objects.update(1, ms * MS, &[sighting("person", [20.0 + error, 0.0]), beside()]).unwrap();
        assert!(ms > 0 || ids(&objects) == [1, 2, 3]);
    }
    assert_eq!(ids(&objects), [1, 2]);
}

#[test]
fn an_object_that_changes_its_motion_keeps_its_id_and_gets_its_new_velocity() {
    type Path = fn(f64) -> f64;
    let paths: [(&str, Path); 4] = [
        ("person", |time| 1.5 * (3.0 - (time - 3.0).abs())),
        ("person", |time| 3.0 * (time - 3.0).max(0.0)),
        ("car", |time| 35.0 * time),
        // It brakes at 8 m/s², and stands from 3 s on.
        ("car", |time| 16.0 * time.min(3.0) - 4.0 * (time.clamp(1.0, 3.0) - 1.0).powi(2)),
    ];
    for (number, (class, path)) in paths.into_iter().enumerate() {
        let mut objects = Objects::new(ClassSizes::default());
        for ms in (0..=5000).step_by(100) {
            objects.update(0, ms * MS, &[sighting(class, [20.0 + path(ms as f64 / 1000.0), 0.0])]).unwrap();
            assert_eq!(ids(&objects), [1], "path {number} at {ms} ms");
        }
        let error = objects.list()[0].velocity.x - (path(6.0) - path(5.0));
        assert!(error.abs() < 0.2, "path {number}: {error}");
    }
}

#[test]
fn a_class_that_wavers_keeps_its_id_and_stays_still() {
    let mut objects = Objects::new(ClassSizes::default());
    for frame in 0..30 {
        let class = if frame % 4 == 3 || frame > 15 { "truck" } else { "car" };
        objects.update(0, frame * 100 * MS, &[sighting(class, [20.0, 0.0])]).unwrap();
        assert!(ids(&objects) == [1] && objects.list()[0].velocity.norm() < 1e-6);
    }
    let Object { cuboid, motion, .. } = &objects.list()[0];
    assert_eq!((&*cuboid.label.class, cuboid.size, *motion), ("truck", [6.5, 2.3, 2.8], Motion::Still));
}

#[test]
fn stamps_that_jump_back_stand_still_or_lag_far_behind_leave_no_stale_object() {
    let mut objects = walked();
    assert_eq!(objects.update(0, 1000 * MS, &[]), Err(Unlocated::TimeStandsStill));
    assert_eq!(objects.update(0, 0, &[walker(1000)]), Ok(0));
    assert_eq!(ids(&objects), [2]);

    objects.update(1, 3_600_000 * MS, &[]).unwrap();
    assert_eq!(objects.update(0, 100 * MS, &[]), Err(Unlocated::BehindOthers));
    assert_eq!(objects.update(0, 1100 * MS, &[]), Ok(1100 * MS));
}

#[test]
fn the_list_is_bounded() {
    let crowd: Vec<_> = (0..1001).map(|at| sighting("person", [20.0, f64::from(at)])).collect();
    let mut objects = Objects::new(ClassSizes::default());
    assert_eq!(objects.update(0, 0, &crowd), Err(Unlocated::TooManyObjects));
    assert_eq!(objects.list().len(), 1000);
}
