//! Bundles and C arrays around the tflite reader's own sample.

use std::io::{Cursor, Write};

use bytes::Bytes;
use zip::CompressionMethod;

use super::*;
use crate::tflite::tests::{Item, external_model, file, number, sample, table, text};

fn open(bytes: impl Into<Bytes>) -> Result<Model> {
    crate::read("bundle", bytes.into(), &Job::default())
}

fn part_names(model: &Model) -> Vec<&str> {
    model.attachments.iter().map(|part| part.name.as_str()).collect()
}

/// A bundle of sections, each with its data type and its model's type.
fn litertlm(sections: &[(i64, &str, &[u8])]) -> Vec<u8> {
    const BLOCK: usize = 4096;
    let list = sections.iter().enumerate().map(|(index, (data_type, model_type, bytes))| {
        let item = table([(0, text("model_type")), (1, number(9)), (2, table([(0, text(model_type))]))]);
        let begin = (index + 1) * BLOCK;
        let end = begin + bytes.len();
        table([
            (0, Item::Tables(vec![item])),
            (1, number(begin as i64)),
            (2, number(end as i64)),
            (3, number(*data_type)),
        ])
    });
    let header = file(&table([(1, table([(0, Item::Tables(list.collect()))]))]));
    let header_end = (32 + header.len() as u64).to_le_bytes();
    let mut bundle = [&b"LITERTLM\x01\0\0\0"[..], &[0; 12], &header_end, &header].concat();
    for (index, (.., bytes)) in sections.iter().enumerate() {
        bundle.resize((index + 1) * BLOCK, 0);
        bundle.extend(*bytes);
    }
    bundle
}

fn task(members: &[(&str, &[u8])], method: CompressionMethod) -> Vec<u8> {
    let mut padded = Cursor::new(vec![0; 4]);
    padded.set_position(4);
    let mut archive = zip::ZipWriter::new(padded);
    for (name, bytes) in members {
        archive.start_file(*name, zip::write::SimpleFileOptions::default().compression_method(method)).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn each_model_of_a_litertlm_file_is_a_module_whose_weights_stay_in_place() {
    let embedder = external_model("tflite_weights", "unpacked");
    let bytes = Bytes::from(litertlm(&[
        (4, "", b"words"),
        (3, "tf_lite_embedder", &embedder),
        (7, "tf_lite_prefill_decode", &[9; 4]),
        (7, "tf_lite_embedder", &[1, 2, 3, 4]),
        (3, "tf_lite_prefill_decode", &sample()),
    ]));
    let model = open(bytes.clone()).unwrap();
    assert_eq!(model.diagnostics.total(), 0, "{:?}", model.diagnostics);
    let labels: Vec<_> = model.modules.iter().map(|module| &module.label).collect();
    assert_eq!(labels, ["tf_lite_prefill_decode.tflite", "tf_lite_embedder.tflite"]);
    assert_eq!(part_names(&model)[..2], ["tokenizer.spiece", "tf_lite_embedder.tflite"]);
    assert_eq!(model.signatures[0].outputs[0].1, model.graphs[0].outputs[0]);
    let weights = model.values.last().unwrap();
    assert_eq!(model[weights.graph].module, 1);
    let loaded = weights.stored().unwrap().load().unwrap();
    assert_eq!(loaded.bytes().unwrap()[..], [2, 3]);
    assert!(bytes.as_ptr_range().contains(&loaded.bytes().unwrap().as_ptr()));
}

#[test]
fn a_cut_bundle_keeps_its_whole_models_and_says_what_is_lost() {
    let whole = litertlm(&[(3, "first", &sample()), (3, "second", &sample())]);
    let model = open(whole[..8200].to_vec()).unwrap();
    assert_eq!((model.modules.len(), model.nodes.len()), (1, 3));
    assert!(model.diagnostics.iter().next().unwrap().message.starts_with("second.tflite lies at the bytes 8192 to"));
    for length in (8..4200).step_by(7) {
        assert!(open(whole[..length].to_vec()).map_or(true, |model| model.diagnostics.has_errors()), "{length}");
    }
}

#[test]
fn a_task_holds_models_and_other_tasks() {
    for method in [CompressionMethod::Stored, CompressionMethod::Deflated] {
        let inner = task(&[("hand.tflite", &sample())], method);
        let model = open(task(&[("labels.txt", b"cat"), ("inner.task", &inner), ("POSE", &sample())], method)).unwrap();
        assert_eq!(part_names(&model), ["labels.txt", "inner.task", "POSE", "inner.task/hand.tflite"]);
        let signatures: Vec<_> = model.signatures.iter().map(|signature| &signature.name).collect();
        assert_eq!(signatures, ["serve", "2:serve"]);
        let second = &model.signatures[1];
        assert_eq!(model[model[second.outputs[0].1].producer().unwrap()].graph, second.graph);
        assert_eq!(model.modules[1].main, Some(second.graph));
    }
    let error = open(task(&[("labels.txt", b"cat")], CompressionMethod::Stored)).err().unwrap();
    assert!(format!("{error:#}").contains("this is an archive"), "{error:#}");
}

fn listed(spell: fn(u8) -> String) -> String {
    sample().into_iter().map(spell).collect()
}

#[test]
fn a_c_array_opens_however_it_is_spelled() {
    let hexadecimal = listed(|byte| format!("0x{byte:02X}, "));
    let texts = [
        format!("unsigned char net[] = {{\r\n{hexadecimal}\r\n}};\r\nunsigned int net_len = 9;"),
        format!(
            "/* {{ 1, 2 }} */\n#include \"net.h\"\nconst int sizes[2] = {{1, 2}};\nalignas(16) const uint8_t net[] ALIGNED = {{ // \"\n{hexadecimal}}};"
        ),
        format!("const signed char net[9] = {{{}}};", listed(|byte| format!("{},", byte as i8))),
        format!("const char net[] =\n{};", listed(|byte| format!("\"\\x{byte:02x}\"\n"))),
        hexadecimal.clone(),
    ];
    for text in texts {
        let model = open(text.clone()).unwrap();
        assert_eq!((model.format, model.nodes.len(), model.diagnostics.total()), (Format::Tflite, 3, 0), "{text}");
        assert_eq!(model.attachments[0].bytes, sample());
        assert_eq!(part_names(&model), [if text == hexadecimal { "model" } else { "net" }]);
    }
    let model = open(format!("char net[] = {{\n{hexadecimal}\n0x100, 0 }};")).unwrap();
    let error = &model.diagnostics.iter().next().unwrap().message;
    assert_eq!(error, "the array net holds something that is not a byte on line 3");
}

#[test]
fn a_c_array_is_found_after_an_open_string_full_of_quotes() {
    let quotes = r#"\""#.repeat(400_000);
    let text = format!("\"{quotes}\nchar net[] = {{{}}};", listed(|byte| format!("{byte},")));
    assert_eq!(super::c_array::open(text.as_bytes()).unwrap().parts[0].bytes, sample());
}
