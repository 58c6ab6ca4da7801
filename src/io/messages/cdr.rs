//! Messages to and from CDR, as DDS carries them and bags store them.

use byteorder::{BigEndian, LittleEndian};
use serde::Deserialize;

use super::Message;
use crate::base::limits;
use crate::{Error, Result};

/// The encapsulation that says plain CDR, little-endian, with no options.
const LITTLE_ENDIAN: [u8; 4] = [0, 1, 0, 0];

/// Reads a message, encapsulation included. Bytes after its last field are ignored, so decoding any
/// stamped message as a `Header` gives its header.
///
/// No length in the message is trusted: strings and pixels are found in `cdr` before anything is
/// allocated for them, and a list grows only by the elements that are really there.
pub(crate) fn decode<'a, M: Message + Deserialize<'a>>(cdr: &'a [u8]) -> Result<M> {
    limits::MESSAGE_BYTES.check(cdr.len())?;
    let refuse = |problem: &str| Error::Invalid(format!("a {} of {} bytes {problem}", M::TYPE, cdr.len()));
    let decoded = match cdr {
        [0, 0, _, _, body @ ..] => cdr_encoding::from_bytes::<M, BigEndian>(body),
        [0, 1, _, _, body @ ..] => cdr_encoding::from_bytes::<M, LittleEndian>(body),
        [high, low, _, _, ..] => {
            return Err(refuse(&format!("is not plain CDR: its encapsulation is {high:02x}{low:02x}")));
        }
        _ => Err(cdr_encoding::Error::Eof),
    };
    decoded.map(|(message, _)| message).map_err(|error| match error {
        cdr_encoding::Error::Eof => refuse("ends before its last field: it is cut off, or of another type"),
        error => refuse(&format!("is malformed: {error}")),
    })
}

/// Writes a message, encapsulation included.
pub(crate) fn encode<M: Message>(message: &M) -> Vec<u8> {
    let mut cdr = LITTLE_ENDIAN.to_vec();
    cdr_encoding::to_writer::<M, LittleEndian, _>(&mut cdr, message)
        .expect("a Vec takes any write, and each list in a layout knows its length");
    cdr
}

/// Reads `data` as each message that comes from outside, and touches the pixels of a picture.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz_cdr(data: &[u8]) {
    let _ = decode::<super::Image>(data).and_then(|image| image.frame()?.to_rgb());
    let _ = decode::<super::CompressedImage>(data).and_then(|image| image.picture());
    let _ = (decode::<super::FFMPEGPacket>(data), decode::<super::CompressedVideo>(data));
    let _ = decode::<super::CameraInfo>(data);
    let _ = decode::<super::Detection2DArray>(data);
    let _ = decode::<super::Detection3DArray>(data);
    let _ = decode::<super::LabelInfo>(data);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::{CameraInfo, Detection2DArray, Header, Image, Time};
    use super::*;

    /// A 2x1 `mono8` image as `rosbags` serialises it, in each byte order.
    const LITTLE: &[u8] = b"\0\x01\0\0\x05\0\0\0\x06\0\0\0\x04\0\0\0cam\0\x01\0\0\0\x02\0\0\0\x06\0\0\0mono8\0\0\0\x02\0\0\0\x02\0\0\0\x07\x09";
    const BIG: &[u8] = b"\0\0\0\0\0\0\0\x05\0\0\0\x06\0\0\0\x04cam\0\0\0\0\x01\0\0\0\x02\0\0\0\x06mono8\0\0\0\0\0\0\x02\0\0\0\x02\x07\x09";

    #[test]
    fn an_image_reads_alike_in_both_byte_orders_and_borrows_its_pixels() {
        for cdr in [LITTLE, BIG] {
            let image: Image = decode(cdr).unwrap();
            assert_eq!(image.header, Header { stamp: Time { sec: 5, nanosec: 6 }, frame_id: "cam".into() });
            assert_eq!((image.width, image.height, image.step, &*image.encoding), (2, 1, 2, "mono8"));
            assert!(std::ptr::eq(image.data, &cdr[cdr.len() - 2..]));
            assert_eq!(image.frame().unwrap().to_rgb().unwrap().as_raw(), &[7, 7, 7, 9, 9, 9]);
            assert_eq!(decode::<Header>(cdr).unwrap(), image.header);
            assert_eq!(encode(&image), LITTLE);
        }
    }

    #[test]
    fn every_truncation_is_an_error_that_names_the_type() {
        for length in 0..LITTLE.len() {
            let error = decode::<Image>(&LITTLE[..length]).err().unwrap().to_string();
            assert!(error.contains("sensor_msgs/msg/Image") && error.contains("cut off"), "{error}");
        }
    }

    #[test]
    fn another_encapsulation_is_refused_by_its_number() {
        let error = decode::<Header>(&[0, 7, 0, 0, 0, 0]).unwrap_err().to_string();
        assert!(error.contains("0007"), "{error}");
    }

    #[test]
    fn a_list_that_claims_four_billion_elements_is_refused() {
        let mut cdr = encode(&Detection2DArray::default());
        let count = cdr.len() - 4;
        cdr[count..].fill(0xff);
        assert!(decode::<Detection2DArray>(&cdr).unwrap_err().to_string().contains("cut off"));
    }

    #[test]
    fn stamps_keep_their_nanoseconds_on_both_sides_of_the_epoch() {
        assert_eq!(Time::from_ns(-1), Time { sec: -1, nanosec: 999_999_999 });
        for ns in [0, -1, 1_700_000_000_123_456_789] {
            assert_eq!(Time::from_ns(ns).ns(), ns);
        }
    }

    proptest! {
        #![proptest_config(crate::data::frame::testing::config(500))]

        #[test]
        fn a_damaged_message_never_panics(at: prop::sample::Index, byte: u8) {
            for mut cdr in [LITTLE.to_vec(), BIG.to_vec(), encode(&CameraInfo::default())] {
                *at.get_mut(&mut cdr) = byte;
                fuzz_cdr(&cdr);
            }
        }
    }
}
