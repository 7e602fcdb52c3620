//! LiteRT-LM's bundle: a header, which is a flatbuffer that lists the sections, and then the sections.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use rustc_hash::FxHashSet;
use smol_str::format_smolstr;

use super::Bundle;
use crate::Container;
use crate::damage::{Damage, Read};
use crate::flatbuffer::{Buffer, Table};
use tensorscope_core::model::{Attachment, Attr, Attrs, Diagnostic, Name};

const MAGIC: &[u8] = b"LITERTLM";
const KNOWN_MAJOR_VERSION: u32 = 1;
// Where the version lies, where the header's end is stored, and where the header begins.
const VERSION_AT: usize = 8;
const HEADER_END_AT: usize = 24;
const HEADER_START: u64 = 32;
const MOST_SECTIONS: usize = 1024;

// The slots of the header. Each holds a table whose only field is a list.
const SYSTEM: usize = 0;
const SECTIONS: usize = 1;

// The slots of a section.
const ITEMS: usize = 0;
const BEGIN: usize = 1;
const END: usize = 2;
const DATA_TYPE: usize = 3;

// The slots of an item. Its value is a union of tables with one field each.
const KEY: usize = 0;
const VALUE_TYPE: usize = 1;
const VALUE: usize = 2;

// The data types that are more than a part to list.
const MODEL: u8 = 3;
const WEIGHTS: u8 = 7;

/// The model that generates text. The others embed tokens, pictures or sound for it.
const MAIN_MODEL_TYPE: &str = "tf_lite_prefill_decode";
/// The group of external buffers by which a model means its own section of weights.
const WEIGHTS_GROUP: &str = "tflite_weights";

struct Section {
    part: Attachment,
    data_type: u8,
    /// What a model is for. Its weights have the same.
    model_type: String,
}

pub fn looks_like(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

pub fn open(bytes: &Bytes) -> Result<Bundle> {
    const BROKEN: &str = "the header of the LiteRT-LM bundle is cut short or damaged";
    let file = Buffer::new(bytes.clone());
    let [major, minor, patch] = file.number::<[u32; 3]>(VERSION_AT).context(BROKEN)?;
    ensure!(major == KNOWN_MAJOR_VERSION, "version {major}.{minor}.{patch} of the LiteRT-LM format is not known");
    let mut bundle = Bundle::default();
    bundle.metadata.push("litertlm_version", Attr::string(&format!("{major}.{minor}.{patch}")));
    let sections = read_header(&file, &mut bundle).context(BROKEN)?;

    let mut models: Vec<&Section> = sections.iter().filter(|section| section.data_type == MODEL).collect();
    models.sort_by_key(|model| !model.model_type.eq_ignore_ascii_case(MAIN_MODEL_TYPE));
    bundle.models = models.into_iter().map(|model| (model.part.clone(), weights_for(model, &sections))).collect();
    bundle.parts = sections.into_iter().map(|section| section.part).collect();
    Ok(bundle)
}

fn read_header(file: &Buffer, bundle: &mut Bundle) -> Read<Vec<Section>> {
    let header_end = file.number::<u64>(HEADER_END_AT)?;
    // The bytes before the header stay in its buffer, so that a position in a message is the file's own.
    let header = Buffer::new(file.slice(0, header_end)?);
    let root = header.table(header.follow(HEADER_START as usize)?)?;
    if let Some(system) = root.table(SYSTEM)? {
        for (key, attr) in items(system)?.iter() {
            bundle.metadata.push(key.clone(), attr.clone());
        }
    }
    let Some(list) = root.table(SECTIONS)? else { return Ok(Vec::new()) };
    let tables = list.tables(0)?;
    if tables.count > MOST_SECTIONS {
        return Err(Damage::new(
            list.position,
            format!("it lists {} sections, and the limit is {MOST_SECTIONS}", tables.count),
        ));
    }
    let mut sections = Vec::new();
    let mut names = FxHashSet::default();
    for (index, table) in tables.iter().enumerate() {
        let table = table?;
        let data_type = table.number::<u8>(DATA_TYPE)?;
        let model_type = items(table)?.get("model_type").and_then(Attr::as_str).unwrap_or_default().to_owned();
        let mut name = part_name(data_type, &model_type);
        if !names.insert(name.clone()) {
            name = format_smolstr!("{index}_{name}");
        }
        let length = file.bytes().len() as u64;
        let begin = table.number::<u64>(BEGIN)?;
        let end = table.number::<u64>(END)?;
        if end > length || begin > end {
            let message = format!("{name} lies at the bytes {begin} to {end}, but the file has {length}");
            bundle.losses.push(Diagnostic::error(message).at(table.position));
        }
        let end = end.min(length);
        let bytes = file.bytes().slice(begin.min(end) as usize..end as usize);
        sections.push(Section { part: Attachment { name, bytes }, data_type, model_type });
    }
    Ok(sections)
}

fn part_name(data_type: u8, model_type: &str) -> Name {
    let stem = if model_type.is_empty() { "model" } else { model_type };
    match data_type {
        MODEL => format_smolstr!("{stem}.tflite"),
        WEIGHTS => format_smolstr!("{stem}.weights"),
        4 => "tokenizer.spiece".into(),
        5 => "llm_metadata.pb".into(),
        6 => "tokenizer.json.zlib".into(),
        8 => "embedding_metadata.pb".into(),
        9 => "executor_metadata.pb".into(),
        10 => "tts_metadata.pb".into(),
        11 => "asr_metadata.pb".into(),
        _ => "data.bin".into(),
    }
}

/// The keys and values that the system's table or a section holds.
fn items(owner: Table) -> Read<Attrs> {
    let mut attrs = Attrs::default();
    for item in owner.tables(ITEMS)?.iter() {
        let item = item?;
        let Some(value) = item.table(VALUE)? else { continue };
        let attr = match item.number::<u8>(VALUE_TYPE)? {
            1 => Attr::Int(value.number::<u8>(0)?.into()),
            2 => Attr::Int(value.number::<i8>(0)?.into()),
            3 => Attr::Int(value.number::<u16>(0)?.into()),
            4 => Attr::Int(value.number::<i16>(0)?.into()),
            5 => Attr::Int(value.number::<u32>(0)?.into()),
            6 => Attr::Int(value.number::<i32>(0)?.into()),
            7 => Attr::Float(value.number(0)?),
            8 => Attr::Bool(value.flag(0)?),
            9 => Attr::string(&value.string(0)?),
            10 | 11 => Attr::Int(value.number(0)?),
            12 => Attr::Double(value.number(0)?),
            _ => continue,
        };
        attrs.push(item.string(KEY)?, attr);
    }
    Ok(attrs)
}

/// The sections of weights, under the names of the groups by which `model` can refer to them.
fn weights_for(model: &Section, sections: &[Section]) -> Container {
    let mut groups = Vec::new();
    for weights in sections.iter().filter(|section| section.data_type == WEIGHTS) {
        let bytes = &weights.part.bytes;
        groups
            .push(Attachment { name: format_smolstr!("{WEIGHTS_GROUP}:{}", weights.model_type), bytes: bytes.clone() });
        if weights.model_type == model.model_type {
            groups.push(Attachment { name: WEIGHTS_GROUP.into(), bytes: bytes.clone() });
        }
    }
    Container::of_parts(groups.into())
}
