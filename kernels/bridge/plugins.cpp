// Loads plugin libraries, and runs an IPluginV3 outside any engine.
#include <dlfcn.h>

#include <cstring>
#include <vector>

#include "support.h"

using namespace nvinfer1;

struct TdPlugin {
    std::unique_ptr<IPluginV3> plugin;
    IPluginV3OneRuntime* runtime;
    std::vector<PluginTensorDesc> descriptions;
    std::vector<void const*> addresses;
};

namespace {

struct Finder final : ILoggerFinder {
    ILogger* findLogger() override { return &td::logger(); }
};

template <typename Function>
Function* symbol(void* library, char const* name) {
    return reinterpret_cast<Function*>(dlsym(library, name));
}

// The IPluginV3 creators that a library lists. Older libraries list none, and register as they load.
std::vector<IPluginCreatorV3One*> creators(void* library) {
    std::vector<IPluginCreatorV3One*> found;
    auto* const list = symbol<IPluginCreatorInterface* const*(int32_t&)>(library, "getCreators");
    int32_t count = 0;
    IPluginCreatorInterface* const* const all = list ? list(count) : nullptr;
    for (int32_t index = 0; index < count; ++index) {
        if (std::strcmp(all[index]->getInterfaceInfo().kind, "PLUGIN CREATOR_V3ONE") == 0) {
            found.push_back(static_cast<IPluginCreatorV3One*>(all[index]));
        }
    }
    return found;
}

// Of two creators with one name and version, the first stays.
void register_creators([[maybe_unused]] void* library) {
#if !TD_RTX
    IPluginRegistry& registry = *td::require(getPluginRegistry());
    for (IPluginCreatorV3One* const creator : creators(library)) {
        char const* const space = creator->getPluginNamespace();
        if (!registry.getCreator(creator->getPluginName(), creator->getPluginVersion(), space)) {
            td::require(registry.registerCreator(*creator, space));
        }
    }
#endif
}

// TensorRT's own plugins, such as EfficientNMS_TRT, where they are installed.
bool load_standard_plugins() {
    std::string const name = "libnvinfer_plugin.so." + std::to_string(NV_TENSORRT_MAJOR);
    void* const library = TD_RTX ? nullptr : dlopen(name.c_str(), RTLD_NOW);
    auto* const start = library ? symbol<bool(void*, char const*)>(library, "initLibNvInferPlugins") : nullptr;
    return start && start(&td::logger(), "");
}

PluginTensorDesc describe(TdBinding const& binding) {
    return {td::to_dims(binding.shape), static_cast<DataType>(binding.type), TensorFormat::kLINEAR, 1.0F};
}

}  // namespace

void* td_plugins_load(char const* path) {
    return td::guarded([&] {
        [[maybe_unused]] static bool const standard = load_standard_plugins();
        static auto* const finder = new Finder;
        void* const library = dlopen(path, RTLD_NOW);
        if (!library) throw std::runtime_error(dlerror());
        if (auto* const set = symbol<void(ILoggerFinder*)>(library, "setLoggerFinder")) set(finder);
        register_creators(library);
        return library;
    });
}

TdPlugin* td_plugin_new(void* library, char const* name, char const* version, TdField const* fields, int32_t count) {
    return td::guarded([&] {
        std::vector<PluginField> given;
        for (auto const* field = fields; field != fields + count; ++field) {
            given.emplace_back(field->name, field->data, static_cast<PluginFieldType>(field->type), field->length);
        }
        PluginFieldCollection const collection{count, given.data()};
        for (IPluginCreatorV3One* const creator : creators(library)) {
            if (std::strcmp(creator->getPluginName(), name) || std::strcmp(creator->getPluginVersion(), version)) continue;
            auto plugin = td::own(creator->createPlugin(name, &collection, TensorRTPhase::kBUILD));
            auto* const runtime = td::require(plugin->getCapabilityInterface(PluginCapabilityType::kRUNTIME));
            return new TdPlugin{std::move(plugin), static_cast<IPluginV3OneRuntime*>(runtime), {}, {}};
        }
        throw std::runtime_error(std::string("the library has no plugin ") + name + " of version " + version);
    });
}

void td_plugin_free(TdPlugin* plugin) { delete plugin; }

bool td_plugin_enqueue(TdPlugin* own, TdBinding const* inputs, int32_t count, TdBinding const* output, void* stream) {
    return td::guarded([&] {
        own->descriptions.resize(count);
        own->addresses.resize(count);
        std::transform(inputs, inputs + count, own->descriptions.begin(), describe);
        std::transform(inputs, inputs + count, own->addresses.begin(), [](auto const& input) { return input.address; });
        PluginTensorDesc const out = describe(*output);
        return own->runtime->onShapeChange(own->descriptions.data(), count, &out, 1) == 0 &&
               own->runtime->enqueue(own->descriptions.data(), &out, own->addresses.data(), &output->address, nullptr,
                                     static_cast<cudaStream_t>(stream)) == 0;
    });
}
