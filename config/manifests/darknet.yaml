# A Darknet cfg whose weights and class names are under other names.
version: 1
model: yolov4-tiny-custom.cfg
weights: backup/run3_best.weights
labels: obj.names
input:
  size: [640, 384]  # in place of the cfg's own
