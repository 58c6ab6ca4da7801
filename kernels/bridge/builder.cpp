// Parses ONNX and builds a plan.
#include <NvOnnxParser.h>

#include <map>
#include <mutex>

#include "support.h"

using namespace nvinfer1;

namespace {

class Monitor final : public IProgressMonitor {
  public:
    explicit Monitor(TdBuild const& build) : build_(build) {}

    void phaseStart(char const* phase, char const*, int32_t steps) noexcept override { report(phase, 0, &steps); }

    bool stepComplete(char const* phase, int32_t step) noexcept override {
        report(phase, step + 1, nullptr);
        return true;
    }

    void phaseFinish(char const*) noexcept override {}

  private:
    void report(char const* phase, int32_t step, int32_t const* steps) noexcept {
        td::guarded([&] {
            std::lock_guard<std::mutex> const lock(mutex_);
            if (steps) steps_[phase] = *steps;
            build_.progress(build_.progress_user, phase, step, steps_[phase]);
            return true;
        });
    }

    TdBuild const& build_;
    std::mutex mutex_;
    std::map<std::string, int32_t> steps_;
};

// The parser also logs each error, at great length. Only its own list names the operator.
struct ParserLogger final : ILogger {
    void log(Severity severity, char const* message) noexcept override {
        td::logger().log(severity <= Severity::kERROR ? Severity::kINFO : severity, message);
    }
};

void parse(nvonnxparser::IParser& parser, TdBuild const& build) {
    if (parser.parse(build.onnx, build.onnx_size)) return;
    std::map<std::string, bool> reported;
    for (int index = 0; index < parser.getNbErrors(); ++index) {
        auto const& error = *parser.getError(index);
        std::string const op = error.nodeOperator() ? error.nodeOperator() : "";
        if (!reported.emplace(op, true).second) continue;
        std::string const node = error.nodeName() ? error.nodeName() : "";
        std::string const where = op.empty() ? "" : "operator " + op + " (node `" + node + "`): ";
        td::log_error((where + error.desc()).c_str());
    }
    throw td::Logged{};
}

void add_profiles(IBuilder& builder, IBuilderConfig& config, TdBuild const& build) {
    for (int32_t index = 0; index < build.profile_count; ++index) {
        IOptimizationProfile* const profile = td::require(builder.createOptimizationProfile());
        for (auto const* range = build.ranges; range != build.ranges + build.range_count; ++range) {
            for (int which = 0; which < 3 && range->profile == index; ++which) {
                td::require(profile->setDimensions(range->input, td::kSelectors[which], td::to_dims(range->shapes[which])));
            }
        }
        td::require(config.addOptimizationProfile(profile) >= 0);
    }
}

// TensorRT 10 must be asked for a strongly typed network. The later flavours have no other kind.
NetworkDefinitionCreationFlags strongly_typed() {
#if TD_RTX || NV_TENSORRT_MAJOR >= 11
    return 0;
#else
    return 1U << static_cast<uint32_t>(NetworkDefinitionCreationFlag::kSTRONGLY_TYPED);
#endif
}

}  // namespace

bool td_build(TdBuild const* build, TdSink sink, void* user) {
    return td::guarded([&] {
        static auto* const parser_logger = new ParserLogger;
        Monitor monitor(*build);
        auto const builder = td::own(createInferBuilder(td::logger()));
        auto const network = td::own(builder->createNetworkV2(strongly_typed()));
        auto const parser = td::own(nvonnxparser::createParser(*network, *parser_logger));
        parse(*parser, *build);

        auto const config = td::own(builder->createBuilderConfig());
        config->setProgressMonitor(&monitor);
        if (build->workspace != 0) config->setMemoryPoolLimit(MemoryPoolType::kWORKSPACE, build->workspace);
        if (build->exact_fp32) config->clearFlag(BuilderFlag::kTF32);
#if TD_RTX
        if (build->for_this_gpu) {
            td::require(config->setNbComputeCapabilities(1) && config->setComputeCapability(ComputeCapability::kCURRENT, 0));
        }
#endif
        add_profiles(*builder, *config, *build);
        auto const plan = td::own(builder->buildSerializedNetwork(*network, *config));
        sink(user, plan->data(), plan->size());
        return true;
    });
}
