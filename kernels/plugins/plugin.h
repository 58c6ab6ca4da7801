// Makes an IPluginV3 and its creator out of a layer. A layer has one output, and gives:
//
//   kName, kVersion, specs()      its identity and fields
//   a constructor from Fields     which throws if they do not fit together
//   kManyInputs                   whether it takes more than one input
//   output_type(input type)
//   output_shape(inputs, count, IExprBuilder&)
//   output_elements(inputs, count)    for one batch item; throws if the inputs do not fit the fields
//   run(descriptions, inputs, count, output, stream)
#pragma once

#include <NvInferRuntime.h>

#include <exception>
#include <stdexcept>
#include <string>
#include <utility>

#include "fields.h"

namespace td {

using namespace nvinfer1;

// To TensorRT's logger where one was handed over, else to stderr.
void report(char const* plugin, char const* problem) noexcept;

// The number of elements in one batch item.
inline int64_t item_elements(Dims const& dims) {
    constexpr int64_t kMost = INT32_MAX;
    int64_t elements = 1;
    for (int32_t axis = 1; axis < dims.nbDims; ++axis) {
        if (dims.d[axis] < 0 || dims.d[axis] > kMost || (elements *= dims.d[axis]) > kMost) {
            throw std::invalid_argument("a tensor has an unknown axis, or 2^31 elements or more");
        }
    }
    return elements;
}

// [batch, elements, 1, 1]
inline DimsExprs flat_shape(DimsExprs const& input, IDimensionExpr const* elements, IExprBuilder& builder) {
    return {4, {input.d[0], elements, builder.constant(1), builder.constant(1)}};
}

template <typename Layer, typename Result, typename Body>
Result attempt(Result on_failure, Body body) noexcept {
    try {
        return body();
    } catch (std::exception const& error) {
        report(Layer::kName, error.what());
        return on_failure;
    }
}

template <typename Layer>
class Plugin final : public IPluginV3, public IPluginV3OneCore, public IPluginV3OneBuild, public IPluginV3OneRuntime {
  public:
    explicit Plugin(Fields fields) : fields_(std::move(fields)), layer_(fields_), state_(fields_.save()) {}

    IPluginCapability* getCapabilityInterface(PluginCapabilityType type) noexcept override {
        if (type == PluginCapabilityType::kBUILD) return static_cast<IPluginV3OneBuild*>(this);
        if (type == PluginCapabilityType::kRUNTIME) return static_cast<IPluginV3OneRuntime*>(this);
        return static_cast<IPluginV3OneCore*>(this);
    }

    IPluginV3* clone() noexcept override {
        return attempt<Layer, IPluginV3*>(nullptr, [&] {
            auto* const copy = new Plugin(fields_);
            copy->input_count_ = input_count_;
            return copy;
        });
    }

    char const* getPluginName() const noexcept override { return Layer::kName; }
    char const* getPluginVersion() const noexcept override { return Layer::kVersion; }
    char const* getPluginNamespace() const noexcept override { return ""; }
    int32_t getNbOutputs() const noexcept override { return 1; }

    int32_t getOutputDataTypes(DataType* outputs, int32_t, DataType const* inputs, int32_t count) const noexcept override {
        return status([&] {
            check_count(count);
            outputs[0] = Layer::output_type(inputs[0]);
        });
    }

    int32_t getOutputShapes(DimsExprs const* inputs, int32_t count, DimsExprs const*, int32_t, DimsExprs* outputs, int32_t,
                            IExprBuilder& builder) noexcept override {
        return status([&] {
            check_count(count);
            outputs[0] = layer_.output_shape(inputs, count, builder);
        });
    }

    bool supportsFormatCombination(int32_t position, DynamicPluginTensorDesc const* all, int32_t count, int32_t) noexcept override {
        DataType const first = all[0].desc.type, wanted = position < count ? first : Layer::output_type(first);
        return is_float(first) && all[position].desc.type == wanted && all[position].desc.format == TensorFormat::kLINEAR;
    }

    int32_t configurePlugin(DynamicPluginTensorDesc const*, int32_t count, DynamicPluginTensorDesc const*, int32_t) noexcept override {
        return status([&] { input_count_ = check_count(count); });
    }

    int32_t onShapeChange(PluginTensorDesc const* inputs, int32_t count, PluginTensorDesc const* output, int32_t) noexcept override {
        return status([&] {
            check_tensors(inputs, check_count(count), *output);
            input_count_ = count;
        });
    }

    int32_t enqueue(PluginTensorDesc const* descriptions, PluginTensorDesc const* output, void const* const* inputs,
                    void* const* outputs, void*, cudaStream_t stream) noexcept override {
        return status([&] {
            check_tensors(descriptions, input_count_, *output);
            layer_.run(descriptions, inputs, input_count_, outputs[0], stream);
        });
    }

    IPluginV3* attachToContext(IPluginResourceContext*) noexcept override { return clone(); }

    PluginFieldCollection const* getFieldsToSerialize() noexcept override {
        state_field_ = {Fields::kState, state_.data(), PluginFieldType::kUNKNOWN, static_cast<int32_t>(state_.size() * 4)};
        saved_ = {1, &state_field_};
        return &saved_;
    }

  private:
    template <typename Body>
    static int32_t status(Body body) noexcept {
        return attempt<Layer>(-1, [&] { return body(), 0; });
    }

    static bool is_float(DataType type) { return type == DataType::kFLOAT || type == DataType::kHALF; }

    static int32_t check_count(int32_t count) {
        if (count < 1 || (count > 1 && !Layer::kManyInputs)) {
            throw std::invalid_argument("it cannot take " + std::to_string(count) + " inputs");
        }
        return count;
    }

    void check_tensors(PluginTensorDesc const* inputs, int32_t count, PluginTensorDesc const& output) const {
        for (auto const* input = inputs; input != inputs + count; ++input) {
            if (!is_float(input->type) || input->type != inputs->type) {
                throw std::invalid_argument("the inputs must be all fp32 or all fp16");
            }
            if (input->dims.nbDims < 2 || input->dims.d[0] != output.dims.d[0]) {
                throw std::invalid_argument("the inputs and the output must have the same batch, and further axes");
            }
        }
        if (output.type != Layer::output_type(inputs->type) || item_elements(output.dims) != layer_.output_elements(inputs, count)) {
            throw std::invalid_argument("the output's type or size does not fit the inputs");
        }
    }

    Fields fields_;
    Layer layer_;
    int32_t input_count_ = 1;
    std::vector<uint32_t> state_;
    PluginField state_field_;
    PluginFieldCollection saved_{};
};

template <typename Layer>
class Creator final : public IPluginCreatorV3One {
  public:
    Creator() {
        for (FieldSpec const& spec : specs_) {
            advertised_.emplace_back(spec.name, nullptr, spec.whole ? PluginFieldType::kINT32 : PluginFieldType::kFLOAT32, spec.max_length);
        }
        collection_ = {static_cast<int32_t>(advertised_.size()), advertised_.data()};
    }

    IPluginV3* createPlugin(char const*, PluginFieldCollection const* given, TensorRTPhase phase) noexcept override {
        return attempt<Layer, IPluginV3*>(nullptr, [&] {
            return new Plugin<Layer>(phase == TensorRTPhase::kRUNTIME ? Fields::load(specs_, given) : Fields::read(specs_, given));
        });
    }

    PluginFieldCollection const* getFieldNames() noexcept override { return &collection_; }
    char const* getPluginName() const noexcept override { return Layer::kName; }
    char const* getPluginVersion() const noexcept override { return Layer::kVersion; }
    char const* getPluginNamespace() const noexcept override { return ""; }

  private:
    FieldSpecs specs_ = Layer::specs();
    std::vector<PluginField> advertised_;
    PluginFieldCollection collection_{};
};

// Each returns a new creator.
IPluginCreatorV3One* yolo_creator();
IPluginCreatorV3One* yolo_v3_creator();
IPluginCreatorV3One* flatten_concat_creator();

}  // namespace td
