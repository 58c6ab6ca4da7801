// The plugin library's entry points, for each of the ways that TensorRT programs load plugins.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstring>

#include "plugin.h"

#define TD_EXPORT extern "C" __attribute__((visibility("default")))

using namespace nvinfer1;

namespace {

std::atomic<ILoggerFinder*> logger_finder{nullptr};

// Never destroyed, since a registry keeps pointers to them.
std::array<IPluginCreatorV3One*, 3> const& creators() {
    static std::array const all{td::yolo_creator(), td::yolo_v3_creator(), td::flatten_concat_creator()};
    return all;
}

bool registered(IPluginRegistry& registry, IPluginCreatorV3One const& creator) {
    int32_t count = 0;
    IPluginCreatorInterface* const* const all = registry.getAllCreators(&count);
    return std::count(all, all + count, &creator) != 0;
}

// The registry of the TensorRT that this process has loaded. TensorRT for RTX has no plugin layers.
IPluginRegistry* loaded_registry() {
    for (std::string const name : {"libnvinfer.so.", "libnvinfer_lean.so."}) {
        void* const library = dlopen((name + std::to_string(NV_TENSORRT_MAJOR)).c_str(), RTLD_NOW | RTLD_NOLOAD);
        auto* const get = library ? reinterpret_cast<IPluginRegistry* (*)()>(dlsym(library, "getPluginRegistry")) : nullptr;
        if (get) return get();
    }
    return nullptr;
}

}  // namespace

void td::report(char const* plugin, char const* problem) noexcept {
    char message[2048];
    std::snprintf(message, sizeof message, "%s: %s", plugin, problem);
    ILoggerFinder* const finder = logger_finder;
    if (ILogger* const logger = finder ? finder->findLogger() : nullptr) {
        logger->log(ILogger::Severity::kERROR, message);
    } else {
        std::fprintf(stderr, "%s\n", message);
    }
}

// Registers each creator that is not yet in `registry`, or, if that is null, in the loaded TensorRT's.
// It may be called any number of times. False if another library holds one of the names.
TD_EXPORT bool trt_detector_register_plugins(IPluginRegistry* registry) {
    registry = registry ? registry : loaded_registry();
    if (!registry) return false;
    bool all = true;
    for (IPluginCreatorV3One* const creator : creators()) {
        all &= registered(*registry, *creator) || registry->registerCreator(*creator, "");
    }
    return all;
}

// IPluginRegistry::loadLibrary calls these two.
TD_EXPORT void setLoggerFinder(ILoggerFinder* finder) { logger_finder = finder; }

TD_EXPORT IPluginCreatorInterface* const* getCreators(int32_t& count) {
    static std::array<IPluginCreatorInterface*, 3> const all{creators()[0], creators()[1], creators()[2]};
    // TensorRT refuses a library whose creators it already has, as it does from the moment this one is opened.
    Dl_info caller{};
    IPluginRegistry* const registry = loaded_registry();
    if (registry && dladdr(__builtin_return_address(0), &caller) && std::strstr(caller.dli_fname, "libnvinfer")) {
        for (IPluginCreatorV3One* const creator : creators()) {
            if (registered(*registry, *creator)) registry->deregisterCreator(*creator);
        }
    }
    count = all.size();
    return all.data();
}

// For programs that only open the library, as ctypes.CDLL does.
[[maybe_unused]] static bool const registered_at_load = trt_detector_register_plugins(nullptr);
