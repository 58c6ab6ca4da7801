//! RViz's markers, and the mapping from tracked objects and a lidar's boxes to them.

use super::layout::{CompressedImage, Header, Pose, Vector3};
use super::objects::pose;
use super::schema::{Described, Field, Message, RosType, message, messages};
use crate::data::object::{Box3d, Cuboid, Object};

messages! {
    builtin_interfaces/Duration { sec: i32, nanosec: u32 }
    std_msgs/ColorRGBA { r: f32, g: f32, b: f32, a: f32 }
    visualization_msgs/UVCoordinate { u: f32, v: f32 }
    visualization_msgs/MeshFile { filename: String, data: Vec<u8> }
    visualization_msgs/Marker<'a> {
        header: Header,
        ns: String,
        id: i32,
        r#type: i32,
        action: i32,
        pose: Pose,
        scale: Vector3,
        color: ColorRGBA,
        lifetime: Duration,
        frame_locked: bool,
        points: Vec<Vector3> as "geometry_msgs/Point",
        colors: Vec<ColorRGBA>,
        texture_resource: String,
        #[serde(borrow)]
        texture: CompressedImage<'a>,
        uv_coordinates: Vec<UVCoordinate>,
        text: String,
        mesh_resource: String,
        mesh_file: MeshFile,
        mesh_use_embedded_materials: bool,
    }
    visualization_msgs/MarkerArray<'a> { #[serde(borrow)] markers: Vec<Marker<'a>> }
}

const ARROW: i32 = 0;
const CUBE: i32 = 1;
const TEXT_VIEW_FACING: i32 = 9;
const DELETE_ALL: i32 = 3;

/// In metres.
const TEXT_HEIGHT: f64 = 0.4;
const ARROW_SHAFT: f64 = 0.08;
/// Markers go after this many seconds, so that none stays when the cameras stop.
const LIFETIME: i32 = 1;

/// What one box shows: a number of its own, its colour, its label, and any velocity.
type Shown<'a> = (&'a Cuboid, u64, [u8; 3], String, Option<nalgebra::Vector3<f64>>);

/// Each object is in the colour of its id.
pub(crate) fn of_objects(header: &Header, objects: &[Object], colour: fn(u64) -> [u8; 3]) -> MarkerArray<'static> {
    markers(
        header,
        objects.iter().map(|Object { id, cuboid, velocity, .. }| {
            (
                cuboid,
                *id,
                colour(*id),
                format!("#{id} {} {:.1} m/s", cuboid.label.class, velocity.norm()),
                Some(*velocity),
            )
        }),
    )
}

/// Each of a lidar's boxes is in the colour of its class.
pub(crate) fn of_boxes(header: &Header, boxes: &[Box3d], colour: fn(u64) -> [u8; 3]) -> MarkerArray<'static> {
    markers(
        header,
        (0..).zip(boxes).map(|(id, Box3d { cuboid, velocity, .. })| {
            let text = format!("{} {:.2}", cuboid.label.class, cuboid.label.score);
            (cuboid, id, colour(cuboid.label.class_index.into()), text, velocity.map(|(velocity, _)| velocity))
        }),
    )
}

/// Clears the last markers. Each object then gets a box, a label, and an arrow to where it will be in a second.
fn markers<'a>(header: &Header, shown: impl Iterator<Item = Shown<'a>>) -> MarkerArray<'static> {
    let mut markers = vec![Marker { header: header.clone(), action: DELETE_ALL, ..Marker::default() }];
    for (cuboid, id, colour, text, velocity) in shown {
        let [r, g, b] = colour.map(|channel| f32::from(channel) / 255.0);
        let marker = |ns: &str, shape, a, scale: [f64; 3]| Marker {
            header: header.clone(),
            ns: ns.into(),
            id: id as i32,
            r#type: shape,
            pose: Pose { position: pose(cuboid).position, ..Pose::default() },
            scale: scale.into(),
            color: ColorRGBA { r, g, b, a },
            lifetime: Duration { sec: LIFETIME, nanosec: 0 },
            ..Marker::default()
        };
        let mut label = marker("ids", TEXT_VIEW_FACING, 1.0, [TEXT_HEIGHT; 3]);
        label.text = text;
        label.pose.position.z += cuboid.size[2] / 2.0 + TEXT_HEIGHT;
        markers.extend([Marker { pose: pose(cuboid), ..marker("boxes", CUBE, 0.5, cuboid.size) }, label]);
        markers.extend(velocity.map(|velocity| Marker {
            points: vec![Vector3::default(), velocity.into()],
            ..marker("velocities", ARROW, 1.0, [1.0, 2.5, 3.0].map(|times| times * ARROW_SHAFT))
        }));
    }
    MarkerArray { markers }
}
