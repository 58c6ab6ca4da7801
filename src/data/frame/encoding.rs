//! The pixel encodings that cameras send, and their ROS names.

use std::fmt;
use std::str::FromStr;

use crate::Error;

/// How the samples of an encoding are arranged. Positions count samples, not bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Arrangement {
    /// `channels` samples a pixel, with red, green and blue at the positions `rgb`.
    Packed { channels: usize, rgb: [usize; 3] },
    /// Four bytes for two pixels, with the first Y at `luma` (0 or 1), and U before V in the others.
    Yuv422 { luma: usize },
    /// A Y plane, then a plane of pairs with U at `u` (0 or 1), one for each `1 << shift` pixels each way.
    SemiPlanar { u: usize, shift: u32 },
    /// A Bayer mosaic whose first red sample is at column and row `red`.
    Bayer { red: [usize; 2] },
}

const RGB: Arrangement = Arrangement::Packed { channels: 3, rgb: [0, 1, 2] };
const BGR: Arrangement = Arrangement::Packed { channels: 3, rgb: [2, 1, 0] };
const RGBA: Arrangement = Arrangement::Packed { channels: 4, rgb: [0, 1, 2] };
const BGRA: Arrangement = Arrangement::Packed { channels: 4, rgb: [2, 1, 0] };
const MONO: Arrangement = Arrangement::Packed { channels: 1, rgb: [0, 0, 0] };
const RGGB: Arrangement = Arrangement::Bayer { red: [0, 0] };
const BGGR: Arrangement = Arrangement::Bayer { red: [1, 1] };
const GBRG: Arrangement = Arrangement::Bayer { red: [0, 1] };
const GRBG: Arrangement = Arrangement::Bayer { red: [1, 0] };

macro_rules! encodings {
    ($($variant:ident $name:literal $bytes:literal $arrangement:expr;)*) => {
        /// A pixel encoding. Parse one from the `encoding` field of a `sensor_msgs/Image`.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Encoding {$(
            #[doc = concat!("`", $name, "`")]
            $variant,
        )*}

        impl Encoding {
            /// Every encoding.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name that ROS gives it.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            pub(crate) fn sample_bytes(self) -> usize {
                match self { $(Self::$variant => $bytes),* }
            }

            pub(crate) fn arrangement(self) -> Arrangement {
                match self { $(Self::$variant => $arrangement),* }
            }
        }
    };
}

encodings! {
    Rgb8 "rgb8" 1 RGB;
    Bgr8 "bgr8" 1 BGR;
    Rgba8 "rgba8" 1 RGBA;
    Bgra8 "bgra8" 1 BGRA;
    Mono8 "mono8" 1 MONO;
    Rgb16 "rgb16" 2 RGB;
    Bgr16 "bgr16" 2 BGR;
    Rgba16 "rgba16" 2 RGBA;
    Bgra16 "bgra16" 2 BGRA;
    Mono16 "mono16" 2 MONO;
    Uyvy "uyvy" 1 Arrangement::Yuv422 { luma: 1 };
    Yuyv "yuyv" 1 Arrangement::Yuv422 { luma: 0 };
    Nv12 "nv12" 1 Arrangement::SemiPlanar { u: 0, shift: 1 };
    Nv21 "nv21" 1 Arrangement::SemiPlanar { u: 1, shift: 1 };
    Nv24 "nv24" 1 Arrangement::SemiPlanar { u: 0, shift: 0 };
    BayerRggb8 "bayer_rggb8" 1 RGGB;
    BayerBggr8 "bayer_bggr8" 1 BGGR;
    BayerGbrg8 "bayer_gbrg8" 1 GBRG;
    BayerGrbg8 "bayer_grbg8" 1 GRBG;
    BayerRggb16 "bayer_rggb16" 2 RGGB;
    BayerBggr16 "bayer_bggr16" 2 BGGR;
    BayerGbrg16 "bayer_gbrg16" 2 GBRG;
    BayerGrbg16 "bayer_grbg16" 2 GRBG;
}

impl Encoding {
    /// The bytes in a row of `width` pixels with no padding: the smallest stride.
    pub fn row_bytes(self, width: u32) -> usize {
        let width = width as usize;
        self.sample_bytes()
            * match self.arrangement() {
                Arrangement::Packed { channels, .. } => width * channels,
                Arrangement::Yuv422 { .. } => width.div_ceil(2) * 4,
                Arrangement::SemiPlanar { shift, .. } => width.next_multiple_of(1 << shift),
                Arrangement::Bayer { .. } => width,
            }
    }

    /// Whether the ROS encoding `name` holds distances instead of a picture.
    pub fn is_depth(name: &str) -> bool {
        ["16UC1", "32FC1"].iter().any(|depth| depth.eq_ignore_ascii_case(name))
    }
}

impl FromStr for Encoding {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        static SAID: std::sync::Once = std::sync::Once::new();
        let assume = |encoding: Self| {
            SAID.call_once(|| tracing::info!("`{name}` states no colours: reading it as {encoding}, as OpenCV does"));
            Ok(encoding)
        };
        let is = |other: &str| other.eq_ignore_ascii_case(name);
        match Self::ALL.iter().find(|encoding| is(encoding.name())) {
            Some(&encoding) => Ok(encoding),
            None if is("yuv422") => Ok(Self::Uyvy),
            None if is("yuv422_yuy2") => Ok(Self::Yuyv),
            None if is("8UC1") => assume(Self::Mono8),
            None if is("8UC3") => assume(Self::Bgr8),
            None if is("8UC4") => assume(Self::Bgra8),
            None if Self::is_depth(name) => {
                Err(Error::Frame(format!("the encoding `{name}` holds depth, not a picture")))
            }
            None => {
                let known: Vec<_> = Self::ALL.iter().map(|encoding| encoding.name()).collect();
                Err(Error::Frame(format!("unknown encoding `{name}`\n  known are {}", known.join(", "))))
            }
        }
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
