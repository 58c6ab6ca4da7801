# An ONNX file with its head, input and classes spelt out. Only `model` is required.
# Paths are relative to this file.
version: 1
model: gates.onnx
head: yolox
input:
  size: [640, 384]  # width, height
  resize: letterbox_top_left
  pad: 114
  order: bgr
  # The network reads (pixel - mean) / std, for pixels of 0 to 255.
  mean: [0, 0, 0]
  std: [1, 1, 1]
labels: [gate, cone]
