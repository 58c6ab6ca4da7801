// The library's version, and its log.
#include <atomic>

#include "support.h"

namespace {

struct Logger final : nvinfer1::ILogger {
    std::atomic<TdLog> sink{nullptr};

    void log(Severity severity, char const* message) noexcept override {
        if (TdLog const to = sink.load()) to(static_cast<int32_t>(severity), message);
    }
};

// Never destroyed: TensorRT may still log while the process exits.
Logger& the_logger() {
    static auto* const logger = new Logger;
    return *logger;
}

}  // namespace

nvinfer1::ILogger& td::logger() { return the_logger(); }

void td_open(TdLog log, TdLibrary* library) {
    the_logger().sink = log;
    *library = {{NV_TENSORRT_MAJOR, NV_TENSORRT_MINOR, NV_TENSORRT_PATCH, NV_TENSORRT_BUILD},
                {getInferLibMajorVersion(), getInferLibMinorVersion(), getInferLibPatchVersion(),
                 getInferLibBuildVersion()},
                TD_RTX == 1};
}
