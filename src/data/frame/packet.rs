//! Recognises a packet of H.264 or H.265 video in Annex B's form, in which each unit follows the bytes 0, 0, 1.

const START_CODE: [u8; 3] = [0, 0, 1];

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub(crate) enum VideoCodec {
    #[strum(to_string = "H.264")]
    H264,
    #[strum(to_string = "H.265")]
    H265,
}

/// The place of each unit's start code, and the unit's first byte, which holds its type.
fn units(packet: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    packet.windows(4).enumerate().filter(|(_, bytes)| bytes[..3] == START_CODE).map(|(at, bytes)| (at, bytes[3]))
}

impl VideoCodec {
    /// `None` for bytes that are no such packet. H.264's pictures begin with an odd byte, and no unit of H.265 does.
    pub fn of(packet: &[u8]) -> Option<Self> {
        let is_video = matches!(packet, [0, 0, 1, _, ..] | [0, 0, 0, 1, _, ..]);
        is_video.then(|| if units(packet).any(|(_, first)| first % 2 == 1) { Self::H264 } else { Self::H265 })
    }

    fn unit_type(self, first: u8) -> u8 {
        if self == Self::H264 { first & 0x1f } else { first >> 1 }
    }

    /// Whether `packet` has the stream's parameters, with which a decoder can begin.
    pub fn opens_a_stream(self, packet: &[u8]) -> bool {
        let first_parameter_set = if self == Self::H264 { 7 } else { 32 };
        units(packet).any(|(_, first)| self.unit_type(first) == first_parameter_set)
    }

    /// Where the picture in `packet` begins, if it has one.
    pub fn picture_start(self, packet: &[u8]) -> Option<usize> {
        let slices = if self == Self::H264 { 1..=5 } else { 0..=31 };
        units(packet).find(|&(_, first)| slices.contains(&self.unit_type(first))).map(|(at, _)| at)
    }

    /// A unit of "unregistered user data" with this `uuid`, which decoders hand on with the picture that follows it.
    /// `uuid` must hold no zero, which would have to be escaped.
    pub fn user_data(self, uuid: &[u8; 16]) -> Vec<u8> {
        let header: &[u8] = if self == Self::H264 { &[6] } else { &[39 << 1, 1] };
        // The payload's type and length, and then one byte of data and the closing bit.
        [&START_CODE, header, &[5, 17], uuid, &[b'.', 0x80]].concat()
    }
}
