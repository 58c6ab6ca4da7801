//! A node that answers each `image` with an empty `detections` under its header, as quickly as r2r can.
//!
//! It is the baseline of `benches/ros_latency.py`: what ROS itself costs.

#[cfg(feature = "ros")]
fn main() -> r2r::Result<()> {
    use futures::{FutureExt, StreamExt};
    use r2r::sensor_msgs::msg::Image;
    use r2r::std_msgs::msg::Header;
    use r2r::vision_msgs::msg::Detection2DArray;
    use r2r::{QosProfile, WrappedTypesupport};

    let mut node = r2r::Node::create(r2r::Context::create()?, "echo", "")?;
    let answers = node.create_publisher("detections", QosProfile::default())?;
    let mut images = node.subscribe_native::<Image>("image", QosProfile::default())?;
    loop {
        node.spin_once(std::time::Duration::from_secs(1));
        while let Some(Some(image)) = images.next().now_or_never() {
            answers.publish(&Detection2DArray { header: Header::from_native(&image.header), detections: vec![] })?;
        }
    }
}

#[cfg(not(feature = "ros"))]
fn main() -> Result<(), &'static str> {
    Err("build this example with --features ros")
}
