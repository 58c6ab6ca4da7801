// Loads engines, and runs their execution contexts.
#include "support.h"
#if TD_RTX
#include "kernel_cache.h"
#endif

using namespace nvinfer1;

// Each member needs the ones above it.
struct TdEngine {
    std::unique_ptr<IRuntime> runtime;
    std::shared_ptr<ICudaEngine> engine;
#if TD_RTX
    std::unique_ptr<td::KernelCache> kernels;
    std::unique_ptr<IRuntimeConfig> config;
#endif
};

struct TdContext {
    std::shared_ptr<ICudaEngine> engine;
    std::unique_ptr<IExecutionContext> context;
};

namespace {

// In TensorRT 8, no two contexts of an engine may use one profile, and each new one starts on the first. So
// where shapes are dynamic, each context beyond the first has a copy of the engine to itself.
std::shared_ptr<ICudaEngine> engine_for_new_context(TdEngine const& loaded) {
#if TD_TENSORRT_8
    ICudaEngine const& engine = *loaded.engine;
    for (int32_t index = 0; index < engine.getNbIOTensors() && loaded.engine.use_count() > 1; ++index) {
        Dims const shape = engine.getTensorShape(engine.getIOTensorName(index));
        if (std::count(shape.d, shape.d + shape.nbDims, -1) == 0) continue;
        auto const plan = td::own(engine.serialize());
        return td::own(loaded.runtime->deserializeCudaEngine(plan->data(), plan->size()));
    }
#endif
    return loaded.engine;
}

}  // namespace

TdEngine* td_engine_load(void const* plan, size_t size) {
    return td::guarded([&] {
        auto loaded = std::make_unique<TdEngine>();
        loaded->runtime = td::own(createInferRuntime(td::logger()));
        loaded->engine = td::own(loaded->runtime->deserializeCudaEngine(plan, size));
#if TD_RTX
        loaded->config = td::own(loaded->engine->createRuntimeConfig());
        loaded->kernels = td::KernelCache::open(*loaded->config, {static_cast<char const*>(plan), size});
        loaded->config->setExecutionContextAllocationStrategy(ExecutionContextAllocationStrategy::kUSER_MANAGED);
        // By default a slow kernel stands in while the right one compiles, and a CUDA graph would keep it.
        loaded->config->setDynamicShapesKernelSpecializationStrategy(DynamicShapesKernelSpecializationStrategy::kEAGER);
#endif
        return loaded.release();
    });
}

void td_engine_free(TdEngine* engine) {
#if TD_RTX
    auto kernels = std::move(engine->kernels);
    delete engine;
    td::KernelCache::exchange_spare(std::move(kernels));
#else
    delete engine;
#endif
}

bool td_engine_tensor(TdEngine* loaded, int32_t index, TdTensor* tensor) {
    ICudaEngine const& engine = *loaded->engine;
    if (index >= engine.getNbIOTensors()) return false;
    char const* const name = engine.getIOTensorName(index);
#if TD_TENSORRT_8
    TensorFormat const format = engine.getTensorFormat(name);
#else
    TensorFormat const format = engine.getTensorFormat(name, 0);
#endif
    *tensor = {name, static_cast<int32_t>(engine.getTensorDataType(name)),
               engine.getTensorIOMode(name) == TensorIOMode::kINPUT,
               format == TensorFormat::kLINEAR && engine.getTensorLocation(name) == TensorLocation::kDEVICE,
               td::to_shape(engine.getTensorShape(name))};
    return true;
}

int32_t td_engine_profiles(TdEngine* loaded) { return loaded->engine->getNbOptimizationProfiles(); }

void td_engine_range(TdEngine* loaded, TdRange* range) {
    for (int which = 0; which < 3; ++which) {
        range->shapes[which] = td::to_shape(loaded->engine->getProfileShape(range->input, range->profile, td::kSelectors[which]));
    }
}

int64_t td_engine_scratch(TdEngine* loaded) {
#if TD_TENSORRT_8
    return static_cast<int64_t>(loaded->engine->getDeviceMemorySize());
#else
    return loaded->engine->getDeviceMemorySizeV2();
#endif
}

#if TD_RTX
bool td_engine_load_kernels(TdEngine* loaded, void const* data, size_t size) {
    return loaded->kernels->load(*loaded->config, data, size);
}

bool td_engine_save_kernels(TdEngine* loaded, TdSink sink, void* user) {
    return td::guarded([&] {
        std::string const& saved = loaded->kernels->save();
        sink(user, saved.data(), saved.size());
        return true;
    });
}
#else
bool td_engine_load_kernels(TdEngine*, void const*, size_t) { return true; }

bool td_engine_save_kernels(TdEngine*, TdSink, void*) { return true; }
#endif

TdContext* td_context_new(TdEngine* loaded, int32_t profile, void* scratch, [[maybe_unused]] int64_t size, void* stream) {
    return td::guarded([&] {
        auto engine = engine_for_new_context(*loaded);
#if TD_RTX
        auto context = td::own(engine->createExecutionContext(loaded->config.get()));
#elif TD_TENSORRT_8
        auto context = td::own(engine->createExecutionContextWithoutDeviceMemory());
#else
        auto context = td::own(engine->createExecutionContext(ExecutionContextAllocationStrategy::kUSER_MANAGED));
#endif
        if (profile != 0) td::require(context->setOptimizationProfileAsync(profile, static_cast<cudaStream_t>(stream)));
#if TD_TENSORRT_8
        context->setDeviceMemory(scratch);
#else
        context->setDeviceMemoryV2(scratch, size);
#endif
        return new TdContext{std::move(engine), std::move(context)};
    });
}

void td_context_free(TdContext* context) { delete context; }

bool td_context_set_shape(TdContext* own, char const* input, TdShape const* shape) {
    return td::guarded([&] { return own->context->setInputShape(input, td::to_dims(*shape)); });
}

bool td_context_shape(TdContext* own, char const* tensor, TdShape* shape) {
    *shape = td::to_shape(own->context->getTensorShape(tensor));
    return shape->rank >= 0;
}

bool td_context_bind(TdContext* own, char const* tensor, void* address) {
    return own->context->setTensorAddress(tensor, address);
}

bool td_context_enqueue(TdContext* own, void* stream) {
    return own->context->enqueueV3(static_cast<cudaStream_t>(stream));
}
