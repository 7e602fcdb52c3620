//! The sections of a file, and the tables in them that operations refer to by index.

use std::sync::Arc;

use bytes::Bytes;

use super::input::Input;
use super::{LATEST_VERSION, MAGIC, since};
use crate::damage::{Damage, Read};
use crate::mlir::builder::{self, Kind};
use tensorscope_core::model::{Name, Operator};

// The ids of the sections.
const STRINGS: usize = 0;
const DIALECTS: usize = 1;
const ENTRIES: usize = 2;
const ENTRY_SIZES: usize = 3;
const OPERATIONS: usize = 4;
const RESOURCES: usize = 5;
const RESOURCE_SIZES: usize = 6;
const PROPERTIES: usize = 8;

const REQUIRED: [(usize, &str); 5] = [
    (STRINGS, "strings"),
    (DIALECTS, "dialects"),
    (ENTRIES, "attributes and types"),
    (ENTRY_SIZES, "sizes of attributes and types"),
    (OPERATIONS, "operations"),
];

/// The kind of a resource that holds bytes.
const BLOB: u8 = 0;
/// Names of dialects and operations are copied for each use, so a file must not make them as long as itself.
const LONGEST_NAME: usize = 1024;

#[derive(Default)]
pub struct Tables<'a> {
    pub file: Bytes,
    pub version: u64,
    pub producer: &'a [u8],
    strings: Vec<&'a [u8]>,
    dialects: Vec<Name>,
    pub operation_names: Vec<OperationName>,
    pub attributes: Vec<Entry<'a>>,
    pub types: Vec<Entry<'a>>,
    pub properties: Vec<Input<'a>>,
    /// The name of each resource, and its bytes unless the file leaves them out.
    pub resources: Vec<(&'a [u8], Option<&'a [u8]>)>,
    pub operations: Input<'a>,
    /// Damage that costs only the operations that need what was lost.
    pub losses: Vec<Damage>,
}

pub struct OperationName {
    pub operator: Arc<Operator>,
    pub kind: Kind,
    /// Whether the writer knew the operation. If not, its properties are one attribute.
    pub is_registered: bool,
}

/// An attribute or a type that is not yet decoded.
pub struct Entry<'a> {
    pub dialect: Name,
    /// Whether it is in its dialect's own encoding, rather than text.
    pub is_binary: bool,
    pub input: Input<'a>,
}

impl<'a> Tables<'a> {
    pub fn read(file: &'a Bytes) -> Read<Tables<'a>> {
        let mut tables = Tables { file: file.clone(), ..Tables::default() };
        let mut input = Input::new(file);
        tables.read_header(&mut input)?;
        let mut sections = [None; PROPERTIES + 1];
        let outcome = read_sections(&mut input, &mut sections);
        if let Some((_, name)) = REQUIRED.iter().find(|(id, _)| sections[*id].is_none()) {
            outcome?;
            return Err(input.damage(format!("the file ends without its {name}")));
        }
        tables.losses.extend(outcome.err());
        let sections = sections.map(Option::unwrap_or_default);
        tables.read_strings(sections[STRINGS])?;
        tables.read_dialects(sections[DIALECTS])?;
        tables.read_entries(sections[ENTRY_SIZES], sections[ENTRIES])?;
        let resources = tables.read_resources(sections[RESOURCE_SIZES], sections[RESOURCES]);
        let properties = tables.read_properties(sections[PROPERTIES]);
        tables.losses.extend(resources.err().into_iter().chain(properties.err()));
        tables.operations = sections[OPERATIONS];
        Ok(tables)
    }

    /// The string whose index comes next.
    pub fn string(&self, input: &mut Input) -> Read<&'a [u8]> {
        Ok(self.strings[input.index(self.strings.len(), "string")?])
    }

    fn read_header(&mut self, input: &mut Input<'a>) -> Read<()> {
        input.part(MAGIC.len() as u64)?;
        self.version = input.number()?;
        if self.version > LATEST_VERSION {
            let cause = format!("its version is {}, and the latest that is known is {LATEST_VERSION}", self.version);
            return Err(Damage::new(MAGIC.len(), cause));
        }
        let length = memchr::memchr(0, input.rest()).unwrap_or(input.rest().len());
        self.producer = input.part(length as u64)?.rest();
        input.byte().map(drop)
    }

    /// The lengths come in reverse order, and count the zero that ends each string.
    fn read_strings(&mut self, mut input: Input<'a>) -> Read<()> {
        for length in input.list(Input::number)?.into_iter().rev() {
            let string = input.part(length)?.rest();
            self.strings.push(string.strip_suffix(&[0]).ok_or_else(|| input.damage("a string has no end"))?);
        }
        input.expect_end()
    }

    /// The name whose index comes next, with a flag if the format's version has one there.
    fn name(&self, input: &mut Input, has_flag: bool) -> Read<(Name, bool)> {
        let (index, flag) = if has_flag { input.flagged()? } else { (input.number()?, false) };
        let name = self.strings[input.checked_index(index, self.strings.len(), "string")?];
        if name.len() > LONGEST_NAME {
            return Err(input.damage(format!("a name has {} bytes, and the limit is {LONGEST_NAME}", name.len())));
        }
        Ok((String::from_utf8_lossy(name).into(), flag))
    }

    fn dialect(&self, input: &mut Input) -> Read<Name> {
        Ok(self.dialects[input.index(self.dialects.len(), "dialect")?].clone())
    }

    fn read_dialects(&mut self, mut input: Input<'a>) -> Read<()> {
        for _ in 0..input.count()? {
            let (name, has_version) = self.name(&mut input, self.version >= since::DIALECT_VERSIONS)?;
            if has_version {
                input.section()?;
            }
            self.dialects.push(name);
        }
        if self.version >= since::OPERATION_COUNT {
            input.number()?;
        }
        while !input.is_empty() {
            let dialect = self.dialect(&mut input)?;
            for _ in 0..input.count()? {
                let (name, is_registered) = self.name(&mut input, self.version >= since::PROPERTIES)?;
                let spelling = if name.is_empty() { dialect.to_string() } else { format!("{dialect}.{name}") };
                let operator = builder::operator(&spelling);
                self.operation_names.push(OperationName { operator, kind: Kind::of(&spelling), is_registered });
            }
        }
        Ok(())
    }

    /// The attributes come first and then the types, each in groups of one dialect.
    fn read_entries(&mut self, mut sizes: Input<'a>, mut data: Input<'a>) -> Read<()> {
        let attribute_count = sizes.count()?;
        let type_count = sizes.count()?;
        let mut entries = Vec::new();
        while !sizes.is_empty() {
            let dialect = self.dialect(&mut sizes)?;
            for _ in 0..sizes.count()? {
                let (size, is_binary) = sizes.flagged()?;
                entries.push(Entry { dialect: dialect.clone(), is_binary, input: data.part(size)? });
            }
        }
        if entries.len() != attribute_count + type_count {
            let cause = format!("{attribute_count} attributes and {type_count} types have {} sizes", entries.len());
            return Err(sizes.damage(cause));
        }
        self.types = entries.split_off(attribute_count);
        self.attributes = entries;
        Ok(())
    }

    /// The groups of other tools come first. Attributes refer only to those of the dialects.
    fn read_resources(&mut self, mut sizes: Input<'a>, mut data: Input<'a>) -> Read<()> {
        if sizes.is_empty() {
            return Ok(());
        }
        let mut foreign_groups = sizes.count()?;
        while !sizes.is_empty() {
            let _owner = sizes.number()?;
            for _ in 0..sizes.count()? {
                let name = self.string(&mut sizes)?;
                let content = data.part(sizes.number()?)?;
                let has_bytes = sizes.byte()? == BLOB && !content.is_empty();
                if foreign_groups == 0 {
                    self.resources.push((name, if has_bytes { Some(resource_bytes(content)?) } else { None }));
                }
            }
            foreign_groups = foreign_groups.saturating_sub(1);
        }
        Ok(())
    }

    fn read_properties(&mut self, mut input: Input<'a>) -> Read<()> {
        if !input.is_empty() {
            self.properties = input.list(Input::blob)?;
        }
        Ok(())
    }
}

fn read_sections<'a>(input: &mut Input<'a>, sections: &mut [Option<Input<'a>>]) -> Read<()> {
    while !input.is_empty() {
        let start = *input;
        let (id, content) = input.section()?;
        match sections.get_mut(usize::from(id)) {
            Some(section @ None) => *section = Some(content),
            _ => return Err(start.damage(format!("section {id} is unknown, or comes twice"))),
        }
    }
    Ok(())
}

fn resource_bytes(mut input: Input<'_>) -> Read<&[u8]> {
    let alignment = input.number()?;
    let length = input.number()?;
    input.align(alignment)?;
    Ok(input.part(length)?.rest())
}
