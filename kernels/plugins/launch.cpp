// Compiles the plugins' kernels with NVRTC and launches them through the driver. Both are loaded at run
// time, so the library builds with a plain C++ compiler and loads where there is no GPU.
#include "launch.h"

#include <dlfcn.h>

#include <initializer_list>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>

asm(".pushsection .rodata\n"
    "td_kernel_source:\n"
    ".incbin \"numbers.cuh\"\n"
    ".incbin \"plugins/arguments.h\"\n"
    ".incbin \"plugins/layers.cu\"\n"
    ".byte 0\n"
    ".popsection");
extern "C" __attribute__((visibility("hidden"))) char const td_kernel_source[];

namespace {

// A C library whose functions return 0 for success.
class Library {
  public:
    // Takes one that the process has already loaded before any other.
    Library(std::initializer_list<char const*> names) {
        for (int const flags : {RTLD_NOW | RTLD_NOLOAD, RTLD_NOW}) {
            for (char const* const name : names) {
                if (!handle_) handle_ = dlopen(name, flags);
            }
        }
        if (!handle_) throw std::runtime_error(std::string("cannot load ") + *names.begin());
    }

    template <typename... Arguments>
    int status(char const* name, Arguments... arguments) const {
        auto* const function = reinterpret_cast<int (*)(Arguments...)>(dlsym(handle_, name));
        if (!function) throw std::runtime_error(std::string(name) + " is missing: CUDA 12 or later is needed");
        return function(arguments...);
    }

    template <typename... Arguments>
    void call(char const* name, Arguments... arguments) const {
        if (int const code = status(name, arguments...)) {
            throw std::runtime_error(std::string(name) + " failed with error " + std::to_string(code));
        }
    }

  private:
    void* handle_ = nullptr;
};

Library const& driver() {
    static Library const library{"libcuda.so.1"};
    return library;
}

// The compute capability of the current context's GPU, as 87 for 8.7.
int architecture() {
    constexpr int kMajor = 75, kMinor = 76;  // CUdevice_attribute
    int device = 0, major = 0, minor = 0;
    driver().call("cuCtxGetDevice", &device);
    driver().call("cuDeviceGetAttribute", &major, kMajor, device);
    driver().call("cuDeviceGetAttribute", &minor, kMinor, device);
    return major * 10 + minor;
}

std::string compile(int architecture) {
    static Library const nvrtc{"libnvrtc.so.13", "libnvrtc.so.12"};
    std::string const target = "--gpu-architecture=sm_" + std::to_string(architecture);
    char const* const options[] = {target.c_str(), "--std=c++17"};
    void* program = nullptr;
    nvrtc.call("nvrtcCreateProgram", &program, td_kernel_source, "layers.cu", 0, nullptr, nullptr);
    bool const failed = nvrtc.status("nvrtcCompileProgram", program, 2, options) != 0;
    size_t size = 0;
    nvrtc.call(failed ? "nvrtcGetProgramLogSize" : "nvrtcGetCUBINSize", program, &size);
    std::string result(size, '\0');
    nvrtc.call(failed ? "nvrtcGetProgramLog" : "nvrtcGetCUBIN", program, result.data());
    nvrtc.call("nvrtcDestroyProgram", &program);
    if (failed) throw std::runtime_error("NVRTC cannot compile the kernels: " + result);
    return result;
}

// A CUkernel, which serves every context.
void* find_kernel(char const* name) {
    struct Loaded {
        std::string cubin;
        void* library = nullptr;
    };
    static std::mutex mutex;
    static std::map<int, Loaded> by_architecture;
    int const wanted = architecture();
    std::lock_guard<std::mutex> const lock(mutex);
    Loaded& loaded = by_architecture[wanted];
    if (!loaded.library) {
        loaded.cubin = compile(wanted);
        driver().call("cuLibraryLoadData", &loaded.library, loaded.cubin.data(), nullptr, nullptr, 0U, nullptr, nullptr, 0U);
    }
    void* kernel = nullptr;
    driver().call("cuLibraryGetKernel", &kernel, loaded.library, name);
    return kernel;
}

}  // namespace

void td::launch(char const* kernel, void const* arguments, int64_t threads, int64_t batch, void* stream) {
    constexpr unsigned kBlock = 128;
    if (threads == 0 || batch == 0) return;
    auto const blocks = static_cast<unsigned>((threads + kBlock - 1) / kBlock);
    driver().call("cuLaunchKernel", find_kernel(kernel), blocks, static_cast<unsigned>(batch), 1U, kBlock, 1U, 1U, 0U,
                  stream, &arguments, nullptr);
}
