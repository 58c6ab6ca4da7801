# An ONNX file that ends in raw Darknet heads, or in YoloLayerV3_TRT, with no cfg beside it.
version: 1
model: heads.onnx
head: darknet
anchors:  # one row for each output: width, height, ... in input pixels
  - [81, 82, 135, 169, 344, 319]
  - [23, 27, 37, 58, 81, 82]
scale_x_y: 1.05
labels: [gate, cone]
