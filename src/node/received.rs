//! Messages in the buffers that the middleware filled, so that their pixels are never copied again.

use r2r::sensor_msgs::msg::{CameraInfo, CompressedImage, Image, PointCloud2, PointField};
use r2r::{NativeMsg, WrappedTypesupport, std_msgs};

use crate::data::cloud::Cloud;
use crate::io::messages::{self, Header, Message, Time};
use crate::io::picture::{CompressedMessage, RawMessage};
use crate::{Frame, Result};

/// A type of message that the node subscribes to.
pub(super) trait Subscribed: WrappedTypesupport + 'static {
    const TYPE: &'static str;

    fn header(native: &Self::CStruct) -> &<std_msgs::msg::Header as WrappedTypesupport>::CStruct;
}

macro_rules! subscribed {
    ($($message:ident),*) => {$(
        impl Subscribed for $message {
            const TYPE: &'static str = <messages::$message as Message>::TYPE;

            fn header(native: &Self::CStruct) -> &<std_msgs::msg::Header as WrappedTypesupport>::CStruct {
                &native.header
            }
        }
    )*};
}

subscribed!(Image, CompressedImage, CameraInfo, PointCloud2);

/// A message as rcl delivered it.
pub(super) struct Received<T: Subscribed>(pub NativeMsg<T>);

// SAFETY: these messages have no fixed size, so they are never loaned: each is plain heap memory that
// any thread may free.
unsafe impl<T: Subscribed> Send for Received<T> {}
// SAFETY: nothing changes a message once it is taken.
unsafe impl<T: Subscribed> Sync for Received<T> {}

impl<T: Subscribed> Received<T> {
    pub fn stamp(&self) -> Time {
        let stamp = &T::header(&self.0).stamp;
        Time { sec: stamp.sec, nanosec: stamp.nanosec }
    }

    pub fn header(&self) -> Header {
        Header { stamp: self.stamp(), frame_id: T::header(&self.0).frame_id.to_str().into() }
    }

    /// # Safety
    /// `data` and `size` must be those of one of this message's sequences.
    unsafe fn items<Item>(&self, data: *const Item, size: usize) -> &[Item] {
        // SAFETY: the message owns the sequence, whose pointer is null only when it is empty.
        if data.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(data, size) } }
    }
}

impl Received<Image> {
    pub fn view(&self) -> messages::Image<'_> {
        let native = &self.0;
        messages::Image {
            header: self.header(),
            height: native.height,
            width: native.width,
            encoding: native.encoding.to_str().into(),
            is_bigendian: native.is_bigendian,
            step: native.step,
            // SAFETY: it is this message's sequence.
            data: unsafe { self.items(native.data.data, native.data.size) },
        }
    }
}

impl Received<CompressedImage> {
    pub fn view(&self) -> messages::CompressedImage<'_> {
        let native = &self.0;
        // SAFETY: it is this message's sequence.
        let data = unsafe { self.items(native.data.data, native.data.size) };
        messages::CompressedImage { header: self.header(), format: native.format.to_str().into(), data }
    }
}

impl Received<PointCloud2> {
    pub fn view(&self) -> messages::PointCloud2<'_> {
        let native = &self.0;
        // SAFETY: it is this message's sequence.
        let fields = unsafe { self.items(native.fields.data, native.fields.size) };
        let field =
            |PointField { name, offset, datatype, count }| messages::PointField { name, offset, datatype, count };
        messages::PointCloud2 {
            header: self.header(),
            height: native.height,
            width: native.width,
            fields: fields.iter().map(PointField::from_native).map(field).collect(),
            is_bigendian: native.is_bigendian,
            point_step: native.point_step,
            row_step: native.row_step,
            data: self.as_ref(),
            is_dense: native.is_dense,
        }
    }

    pub fn into_cloud(self) -> Result<Cloud> {
        let layout = self.view().whole_layout()?;
        Cloud::new(self, layout)
    }
}

impl AsRef<[u8]> for Received<PointCloud2> {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: it is this message's sequence.
        unsafe { self.items(self.0.data.data, self.0.data.size) }
    }
}

impl Received<CameraInfo> {
    pub fn to_message(&self) -> Result<messages::CameraInfo> {
        let bytes = CameraInfo::from_native(&self.0).to_serialized_bytes();
        messages::decode(&bytes.map_err(super::ros::failed("read a CameraInfo"))?)
    }
}

impl RawMessage for Received<Image> {
    fn frame(&self) -> Result<Frame<'_>> {
        self.view().frame()
    }
}

impl CompressedMessage for Received<CompressedImage> {
    fn bytes(&self) -> Result<&[u8]> {
        self.view().picture()
    }
}
