//! Compiles `proto/` into prost types, and into the tables of fields that guide the text parser.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

use protox::prost_reflect::prost_types::field_descriptor_proto::{Label, Type};
use protox::prost_reflect::prost_types::{FieldDescriptorProto, FileDescriptorSet};

const FOLDER: &str = "../../proto";
const SCHEMAS: [&str; 4] = ["tensor.proto", "graph.proto", "saved_model.proto", "example.proto"];
/// It is read only in its binary form, so it needs no tables.
const ONNX: &str = "onnx.proto";

/// These are read field by field, so that damage costs only a part of them. They need no prost type.
const WALKED: [&str; 6] = ["SavedModel", "MetaGraphDef", "GraphDef", "NodeDef", "FunctionDefLibrary", "FunctionDef"];

const UNREAD: &str = "Unread";

fn main() -> Result<(), Box<dyn Error>> {
    for schema in SCHEMAS {
        println!("cargo::rerun-if-changed={FOLDER}/{schema}");
    }
    let mut descriptors = protox::compile(SCHEMAS, [FOLDER])?;
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("schema.rs"), tables(&descriptors)?)?;

    for file in &mut descriptors.file {
        file.source_code_info = None;
        file.message_type.retain(|message| message.name() != UNREAD && !WALKED.contains(&message.name()));
        for message in &mut file.message_type {
            message.field.retain(|field| type_name(field) != UNREAD);
        }
    }
    prost_build::Config::new().bytes(["."]).boxed(".tensorflow.AttrValue.value.tensor").compile_fds(descriptors)?;

    println!("cargo::rerun-if-changed={FOLDER}/{ONNX}");
    prost_build::Config::new().bytes(["."]).compile_fds(protox::compile([ONNX], [FOLDER])?)?;
    Ok(())
}

fn type_name(field: &FieldDescriptorProto) -> &str {
    field.type_name().trim_start_matches(".tensorflow.")
}

/// `NODE_DEF` for `NodeDef`.
fn static_name(message: &str) -> String {
    let mut name = String::new();
    for letter in message.chars() {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_uppercase());
    }
    name
}

fn tables(descriptors: &FileDescriptorSet) -> Result<String, Box<dyn Error>> {
    let mut code = String::new();
    let mut all = String::new();
    for message in descriptors.file.iter().flat_map(|file| &file.message_type) {
        let table = static_name(message.name());
        writeln!(code, "pub static {table}: Message = Message {{ name: {:?}, fields: &[", message.name())?;
        for field in &message.field {
            let kind = match field.r#type() {
                Type::Message if type_name(field) == UNREAD => UNREAD.to_owned(),
                Type::Message => format!("Message(&{})", static_name(type_name(field))),
                Type::Enum => type_name(field).to_owned(),
                Type::String => "Bytes".to_owned(),
                scalar => format!("{scalar:?}"),
            };
            let name = field.name();
            let number = field.number();
            let repeated = field.label() == Label::Repeated;
            writeln!(code, "Field {{ name: {name:?}, number: {number}, kind: Kind::{kind}, repeated: {repeated} }},")?;
        }
        writeln!(code, "] }};")?;
        write!(all, "&{table}, ")?;
    }
    writeln!(code, "static MESSAGES: &[&Message] = &[{all}];")?;
    Ok(code)
}
