<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-tflite">
    <comment>TensorFlow Lite model</comment>
    <icon name="tensorscope"/>
    <magic priority="60">
      <match type="string" offset="4" value="TFL3"/>
    </magic>
    <glob pattern="*.tflite"/>
  </mime-type>
  <mime-type type="application/x-onnx">
    <comment>ONNX model</comment>
    <icon name="tensorscope"/>
    <glob pattern="*.onnx"/>
  </mime-type>
  <mime-type type="application/x-tensorflow-graphdef">
    <comment>TensorFlow graph</comment>
    <icon name="tensorscope"/>
    <glob pattern="saved_model.pb"/>
    <glob pattern="*.pb" weight="40"/>
  </mime-type>
  <mime-type type="text/x-tensorflow-graphdef">
    <comment>TensorFlow graph as text</comment>
    <sub-class-of type="text/plain"/>
    <glob pattern="*.pbtxt" weight="40"/>
  </mime-type>
  <mime-type type="text/x-mlir">
    <comment>MLIR module</comment>
    <sub-class-of type="text/plain"/>
    <glob pattern="*.mlir"/>
  </mime-type>
</mime-info>
