"""Compiles standard input for a Jetson Orin with NVRTC 12.6, and prints the cubin's kernels."""

import ctypes
import re
import sys

nvrtc, program = ctypes.CDLL("libnvrtc.so.12"), ctypes.c_void_p()
major, minor, size = ctypes.c_int(), ctypes.c_int(), ctypes.c_size_t()
nvrtc.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
assert (major.value, minor.value) == (12, 6)
nvrtc.nvrtcCreateProgram(ctypes.byref(program), sys.stdin.buffer.read(), b"unit.cu", 0, None, None)
options = [b"--gpu-architecture=sm_87", b"--std=c++17", b"--fmad=false"]
failed = nvrtc.nvrtcCompileProgram(program, 3, (ctypes.c_char_p * 3)(*options))
what = "ProgramLog" if failed else "CUBIN"
getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
output = ctypes.create_string_buffer(size.value)
getattr(nvrtc, f"nvrtcGet{what}")(program, output)
assert not failed, output.value.decode()
print(*{name.decode() for name in re.findall(rb"\.text\.(\w+)", output.raw)})
