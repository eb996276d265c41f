from benchmarks.suites.onnx import resnet as resnet
