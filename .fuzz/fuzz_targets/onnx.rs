#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| tensorscope_fuzz::onnx(data));
