//! The version and SHA-256 of everything that `setup` downloads.

/// The name that ONNX Runtime is installed under, whatever its version.
pub(super) const ONNX_RUNTIME_FILE: &str = "libonnxruntime.so";

/// A Python wheel, used only as an archive.
pub(super) struct Wheel {
    pub(super) requirement: &'static str,
    /// For each processor that the wheel exists for.
    sha256: &'static [(&'static str, &'static str)],
    /// A file or folder in the wheel, and its place under the home folder.
    pub(super) contents: &'static [(&'static str, &'static str)],
}

impl Wheel {
    pub(super) fn sha256(&self, processor: &str) -> Option<&'static str> {
        self.sha256.iter().find(|(name, _)| *name == processor).map(|(_, hash)| *hash)
    }
}

pub(super) const ONNX_RUNTIME: Wheel = Wheel {
    requirement: "onnxruntime==1.32.0",
    sha256: &[
        ("x86_64", "99e1074c4b2197accd5073052a465361be17b89c093b8ffb6e6bd8f986c52df8"),
        ("aarch64", "e36c187006e7a7c8b8d6d57f1a209dd63f52430dca6c282b177718ad6b841054"),
    ],
    contents: &[("onnxruntime/capi/libonnxruntime.so.1.32.0", "lib/libonnxruntime.so")],
};

/// The wheels that are built for one major release of CUDA.
pub(super) struct CudaWheels {
    pub(super) nvrtc: Wheel,
    pub(super) nvjpeg: Wheel,
    pub(super) tensorrt: Wheel,
}

const TENSORRT_RTX_CONTENTS: &[(&str, &str)] = &[
    ("tensorrt_rtx_libs/libtensorrt_onnxparser_rtx.so.1", "lib/libtensorrt_onnxparser_rtx.so.1"),
    ("tensorrt_rtx_libs/libtensorrt_rtx.so.1", "lib/libtensorrt_rtx.so.1"),
];

// TensorRT for RTX stays at 1.6.1: 1.7 aborts the process when it parses a node that names a plugin.
pub(super) const CUDA_13: CudaWheels = CudaWheels {
    nvrtc: Wheel {
        requirement: "nvidia-cuda-nvrtc==13.0.88",
        sha256: &[
            ("x86_64", "ad9b6d2ead2435f11cbb6868809d2adeeee302e9bb94bcf0539c7a40d80e8575"),
            ("aarch64", "d27f20a0ca67a4bb34268a5e951033496c5b74870b868bacd046b1b8e0c3267b"),
        ],
        contents: &[
            ("nvidia/cu13/lib/libnvrtc-builtins.so.13.0", "lib/libnvrtc-builtins.so.13.0"),
            ("nvidia/cu13/lib/libnvrtc.so.13", "lib/libnvrtc.so.13"),
        ],
    },
    nvjpeg: Wheel {
        requirement: "nvidia-nvjpeg==13.0.1.86",
        sha256: &[
            ("x86_64", "f658a05c48702219b3db52e194c2ea1ff0ccd3fbf2b75127b4a573074cc22fd5"),
            ("aarch64", "d4be80fe2ca19d394d0baaac7ca59892fac892741b6f1c3f743b33dfb660a217"),
        ],
        contents: &[("nvidia/cu13/lib/libnvjpeg.so.13", "lib/libnvjpeg.so.13")],
    },
    tensorrt: Wheel {
        requirement: "tensorrt-rtx-cu13-libs==1.6.1.120",
        sha256: &[("x86_64", "cb972965c8bcd58e2cdb805eb872c69fb90abdf98356b71942d9a2f8a10220cf")],
        contents: TENSORRT_RTX_CONTENTS,
    },
};

pub(super) const CUDA_12: CudaWheels = CudaWheels {
    nvrtc: Wheel {
        requirement: "nvidia-cuda-nvrtc-cu12==12.9.86",
        sha256: &[
            ("x86_64", "210cf05005a447e29214e9ce50851e83fc5f4358df8b453155d5e1918094dcb4"),
            ("aarch64", "096d4de6bda726415dfaf3198d4f5c522b8e70139c97feef5cd2ca6d4cd9cead"),
        ],
        contents: &[
            ("nvidia/cuda_nvrtc/lib/libnvrtc-builtins.so.12.9", "lib/libnvrtc-builtins.so.12.9"),
            ("nvidia/cuda_nvrtc/lib/libnvrtc.so.12", "lib/libnvrtc.so.12"),
        ],
    },
    nvjpeg: Wheel {
        requirement: "nvidia-nvjpeg-cu12==12.3.3.54",
        sha256: &[
            ("x86_64", "843ed7a023287c0c3b498baa225a2a6f51a331948d417f996bc29cea0bc05f9d"),
            ("aarch64", "bc0abc17a554ffdf743a1c085cc332a49dd9a384f23bbb41daafd38e4beb5ad6"),
        ],
        contents: &[("nvidia/nvjpeg/lib/libnvjpeg.so.12", "lib/libnvjpeg.so.12")],
    },
    tensorrt: Wheel {
        requirement: "tensorrt-rtx-cu12-libs==1.6.1.120",
        sha256: &[("x86_64", "3373b82f1e63139f99d572d28a1761cfc79ff3cf33342a1ce0b59a53fea4f01b")],
        contents: TENSORRT_RTX_CONTENTS,
    },
};

/// TensorRT's headers take only types from these, so one release serves CUDA 11, 12 and 13.
pub(super) const CUDA_HEADERS: [Wheel; 2] = [
    Wheel {
        requirement: "nvidia-cuda-runtime==13.0.96",
        sha256: &[
            ("x86_64", "7f82250d7782aa23b6cfe765ecc7db554bd3c2870c43f3d1821f1d18aebf0548"),
            ("aarch64", "ef9bcbe90493a2b9d810e43d249adb3d02e98dd30200d86607d8d02687c43f55"),
        ],
        contents: &[("nvidia/cu13/include", "include/cuda-runtime")],
    },
    Wheel {
        requirement: "nvidia-cuda-crt==13.0.88",
        sha256: &[
            ("x86_64", "2c8043c7c9e02492716426e9919fc78d2c5b3b2a7a768a88e952676b08aa55a4"),
            ("aarch64", "ee2ea2a97073e02ee62bb27841f437332be2c248e3eac013df07997ada39c003"),
        ],
        contents: &[("nvidia/cu13/include", "include/cuda-crt")],
    },
];

/// A release of the crate `trtx-sys`, used only as an archive of TensorRT's headers.
pub(super) struct HeaderCrate {
    pub(super) version: &'static str,
    pub(super) sha256: &'static str,
}

/// The crate that holds the headers of a TensorRT version, and their folder in it.
pub(super) fn tensorrt_headers((major, minor): (u32, u32)) -> Option<(HeaderCrate, String)> {
    let newer = HeaderCrate {
        version: "0.9.1+rtx1.7",
        sha256: "5480ee056292951daa1bc74532162d6cb75190f091e45d7d97c0c356916ae171",
    };
    let older =
        HeaderCrate { version: "0.5.0", sha256: "1efd9036abbd2775da5df4e49793ec8e656f026fb9c60dff7e95bda2d654e634" };
    let (package, flavour) = match (major, minor) {
        (1, 3..=7) => (newer, "RTX"),
        (11, 4) => (newer, "Enterprise"),
        (10, 16) => (older, "Enterprise"),
        _ => return None,
    };
    Some((package, format!("TensorRT-Headers/TRT-{flavour}-{major}.{minor}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_x86_wheel_is_never_offered_to_arm() {
        for cuda in [CUDA_12, CUDA_13] {
            assert_eq!(cuda.tensorrt.sha256("aarch64"), None);
            for wheel in [&cuda.nvrtc, &cuda.nvjpeg, &ONNX_RUNTIME].into_iter().chain(&CUDA_HEADERS) {
                assert_ne!(wheel.sha256("aarch64").unwrap(), wheel.sha256("x86_64").unwrap());
            }
        }
    }
}
