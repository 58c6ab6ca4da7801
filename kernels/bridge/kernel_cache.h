// The kernels that TensorRT for RTX has compiled for one engine.
//
// Each time it reads or writes such a cache, it loads CUDA modules that it never unloads. So the cache of the engine
// that was freed last is kept, and serves that engine if it is loaded again, as it is when a managed node is configured.
#pragma once

#include <dlfcn.h>

#include <mutex>
#include <string>
#include <string_view>

#include "support.h"

namespace td {

class KernelCache {
  public:
    static std::unique_ptr<KernelCache> open(nvinfer1::IRuntimeConfig& config, std::string_view plan) {
        Key const key{std::hash<std::string_view>()(plan), current_context()};
        auto kernels = exchange_spare(nullptr);
        if (!kernels || kernels->key_ != key) {
            kernels = std::make_unique<KernelCache>();
            kernels->key_ = key;
            kernels->cache_ = own(config.createRuntimeCache());
        }
        require(config.setRuntimeCache(*kernels->cache_));
        return kernels;
    }

    // Keeps `kernels` for the next `open`, and gives those that were kept before.
    static std::unique_ptr<KernelCache> exchange_spare(std::unique_ptr<KernelCache> kernels) {
        // Never destroyed: TensorRT may be gone before this while the process exits.
        static auto* const spare = new std::unique_ptr<KernelCache>;
        static std::mutex mutex;
        std::lock_guard<std::mutex> const lock(mutex);
        if (kernels) kernels->is_reused_ = !kernels->saved_.empty();
        spare->swap(kernels);
        return kernels;
    }

    bool load(nvinfer1::IRuntimeConfig& config, void const* data, size_t size) {
        return is_reused_ || (cache_->deserialize(data, size) && config.setRuntimeCache(*cache_));
    }

    // A cache that is used again gives what it gave before.
    std::string const& save() {
        if (!is_reused_) {
            auto const bytes = own(cache_->serialize());
            saved_.assign(static_cast<char const*>(bytes->data()), bytes->size());
        }
        return saved_;
    }

  private:
    // The plan's hash, and the CUDA context that the modules are in.
    using Key = std::pair<size_t, void*>;

    static void* current_context() {
        static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
        void* context = nullptr;
        if (driver) reinterpret_cast<int (*)(void**)>(require(dlsym(driver, "cuCtxGetCurrent")))(&context);
        return context;
    }

    Key key_;
    std::unique_ptr<nvinfer1::IRuntimeCache> cache_;
    std::string saved_;
    bool is_reused_ = false;
};

}  // namespace td
