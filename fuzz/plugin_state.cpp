// Feeds libFuzzer's inputs to each plugin as its saved state. A state that loads must save as it was.
#include <NvInferRuntime.h>

#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

using namespace nvinfer1;

extern "C" IPluginCreatorInterface* const* getCreators(int32_t& count);

namespace {

void load_in_each_plugin(void const* state, size_t size) {
    PluginField const field{"state", state, PluginFieldType::kUNKNOWN, static_cast<int32_t>(size)};
    PluginFieldCollection const saved{1, &field};
    int32_t count = 0;
    auto const* const creators = getCreators(count);
    for (int32_t index = 0; index < count; ++index) {
        auto* const creator = static_cast<IPluginCreatorV3One*>(creators[index]);
        std::unique_ptr<IPluginV3> const plugin{creator->createPlugin("fuzz", &saved, TensorRTPhase::kRUNTIME)};
        if (!plugin) continue;
        std::unique_ptr<IPluginV3> const copy{plugin->clone()};
        auto* const runtime = static_cast<IPluginV3OneRuntime*>(copy->getCapabilityInterface(PluginCapabilityType::kRUNTIME));
        PluginField const& again = runtime->getFieldsToSerialize()->fields[0];
        if (again.length != field.length || std::memcmp(again.data, state, size) != 0) std::abort();
    }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(uint8_t const* data, size_t size) {
    load_in_each_plugin(data, size);
    if (size < 4) return 0;

    // Again with the closing checksum added, which mutation alone would never get right.
    std::vector<uint32_t> words(size / 4);
    std::memcpy(words.data(), data, words.size() * 4);
    uint32_t checksum = 2166136261U;
    for (uint32_t const word : words) checksum = (checksum ^ word) * 16777619U;
    words.push_back(checksum);
    load_in_each_plugin(words.data(), words.size() * 4);
    return 0;
}
