//! Literals as JSON, Python and NumPy write them, read into JSON values.
//!
//! Tuples become lists, a float that JSON lacks becomes `"nan"`, `"inf"` or `"-inf"`, a string that is not UTF-8
//! becomes `{"base64": ...}`, and a complex number becomes `{"re": ..., "im": ...}`.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value, json};

use super::json::{BytesJson, FloatJson};
use super::text::quote_within;

const DEEPEST_NESTING: usize = 80;

/// Reads one value; several with no brackets around them make a list.
pub fn parse(text: &str) -> Result<Value> {
    let mut parser = Parser { rest: text };
    let parsed = parser.items(None, 0).and_then(|(items, has_comma)| {
        ensure!(!items.is_empty(), "there is no value");
        Ok(tuple(items, has_comma))
    });
    parsed.with_context(|| {
        let before = &text[..text.len() - parser.rest.len()];
        let column = before.chars().rev().take_while(|&character| character != '\n').count() + 1;
        format!("line {}, column {column}", before.matches('\n').count() + 1)
    })
}

/// As in Python, parentheses around one value with no comma only group.
fn tuple(mut items: Vec<Value>, has_comma: bool) -> Value {
    if items.len() == 1 && !has_comma { items.remove(0) } else { Value::Array(items) }
}

struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    fn peek(&mut self) -> Option<char> {
        self.rest = self.rest.trim_start();
        self.rest.chars().next()
    }

    fn eat(&mut self, wanted: char) -> bool {
        let found = self.peek() == Some(wanted);
        if found {
            self.rest = &self.rest[wanted.len_utf8()..];
        }
        found
    }

    /// The values up to `close` or the end of the text, set apart by commas or, as NumPy prints them, by spaces.
    fn items(&mut self, close: Option<char>, depth: usize) -> Result<(Vec<Value>, bool)> {
        let mut items = Vec::new();
        let mut has_comma = false;
        let mut has_gap = false;
        loop {
            match close {
                Some(close) if self.eat(close) => return Ok((items, has_comma)),
                Some(close) => ensure!(self.peek().is_some(), "the text ends before the closing {close}"),
                None if self.peek().is_none() => return Ok((items, has_comma)),
                None => {}
            }
            // Read as a list, the decimal commas of `1,5 2,5` would give four numbers.
            ensure!(!(has_comma && has_gap), "commas and spaces both set values apart; a decimal point is a dot");
            items.push(self.value(depth)?);
            if self.eat(',') { has_comma = true } else { has_gap = true }
        }
    }

    fn value(&mut self, depth: usize) -> Result<Value> {
        ensure!(depth < DEEPEST_NESTING, "the brackets nest more than {DEEPEST_NESTING} deep");
        if self.eat('[') {
            Ok(Value::Array(self.items(Some(']'), depth + 1)?.0))
        } else if self.eat('(') {
            let (items, has_comma) = self.items(Some(')'), depth + 1)?;
            let value = tuple(items, has_comma);
            // Spreadsheets write a negative number so, and Python a positive one.
            ensure!(!value.is_number(), "({value}) is ambiguous; write {value}, -{value} or [{value}]");
            Ok(value)
        } else if self.eat('{') {
            self.object(depth + 1)
        } else if starts_with_string(self.rest) {
            Ok(serde_json::to_value(BytesJson(&self.string()?))?)
        } else {
            self.word()
        }
    }

    fn object(&mut self, depth: usize) -> Result<Value> {
        let mut entries = Map::new();
        while !self.eat('}') {
            ensure!(starts_with_string(self.rest), "expected a quoted name or the closing }}");
            let key = String::from_utf8(self.string()?).context("a name is not UTF-8")?;
            ensure!(!entries.contains_key(&key), "{} is given twice", quote_within(key.as_bytes(), 60));
            ensure!(self.eat(':'), "expected a colon after the name");
            entries.insert(key, self.value(depth)?);
            self.eat(',');
        }
        Ok(Value::Object(entries))
    }

    fn word(&mut self) -> Result<Value> {
        let length = self.rest.find(|c: char| c.is_whitespace() || ",[](){}".contains(c)).unwrap_or(self.rest.len());
        let word = &self.rest[..length];
        let value = match word {
            "" if self.rest.is_empty() => bail!("the text ends where a value is expected"),
            "" => bail!("expected a value, found {}", quote_within(self.rest.as_bytes(), 20)),
            "true" | "True" => Value::Bool(true),
            "false" | "False" => Value::Bool(false),
            "null" | "None" => Value::Null,
            _ => number(word).with_context(|| {
                format!("{} is not a number; a string needs quotes", quote_within(word.as_bytes(), 40))
            })?,
        };
        self.rest = &self.rest[length..];
        Ok(value)
    }

    fn string(&mut self) -> Result<Vec<u8>> {
        self.rest = self.rest.trim_start_matches(['b', 'u']);
        let quote = self.next_in_string()?;
        let mut bytes = Vec::new();
        loop {
            let character = match self.next_in_string()? {
                character if character == quote => return Ok(bytes),
                '\\' => match self.next_in_string()? {
                    'x' => {
                        bytes.push(self.digits(2, 16)? as u8);
                        continue;
                    }
                    first @ '0'..='3' => {
                        let count = self.rest.bytes().take(2).take_while(|byte| (b'0'..=b'7').contains(byte)).count();
                        let low = if count > 0 { self.digits(count, 8)? } else { 0 };
                        bytes.push(((first as u32 - '0' as u32) << (3 * count) | low) as u8);
                        continue;
                    }
                    'u' => self.unicode_escape()?,
                    'U' => char::from_u32(self.digits(8, 16)?).context("the escape is not a character")?,
                    'n' => '\n',
                    'r' => '\r',
                    't' => '\t',
                    'b' => '\x08',
                    'f' => '\x0c',
                    plain @ ('\\' | '"' | '\'' | '/') => plain,
                    other => bail!("\\{} is not an escape; write a backslash as \\\\", other.escape_debug()),
                },
                character => character,
            };
            bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }

    fn next_in_string(&mut self) -> Result<char> {
        let mut characters = self.rest.chars();
        let next = characters.next().context("the string has no closing quote")?;
        self.rest = characters.as_str();
        Ok(next)
    }

    fn digits(&mut self, count: usize, radix: u32) -> Result<u32> {
        let code = self.rest.get(..count).and_then(|digits| u32::from_str_radix(digits, radix).ok());
        let code = code.with_context(|| format!("the escape needs {count} digits"))?;
        self.rest = &self.rest[count..];
        Ok(code)
    }

    /// `\u{1f600}` as previews write it, or `\ud83d\ude00` as JSON does.
    fn unicode_escape(&mut self) -> Result<char> {
        let character = if let Some((digits, rest)) = self.rest.strip_prefix('{').and_then(|rest| rest.split_once('}'))
        {
            self.rest = rest;
            u32::from_str_radix(digits, 16).ok().and_then(char::from_u32)
        } else {
            let mut units = vec![self.digits(4, 16)? as u16];
            if let (0xd800..=0xdbff, Some(rest)) = (units[0], self.rest.strip_prefix("\\u")) {
                self.rest = rest;
                units.push(self.digits(4, 16)? as u16);
            }
            char::decode_utf16(units).next().and_then(Result::ok)
        };
        character.context("the escape is not a character")
    }
}

/// Whether `text` begins with a quote, or with Python's `b` or `u` and a quote.
pub fn starts_with_string(text: &str) -> bool {
    text.strip_prefix(['b', 'u']).unwrap_or(text).starts_with(['"', '\''])
}

fn number(word: &str) -> Option<Value> {
    // Python 2 ends a long integer with L, and NumPy files from then still do.
    let whole = word.strip_suffix('L').unwrap_or(word);
    if word != "-0"
        && let Some(integer) = whole.parse().ok().and_then(serde_json::Number::from_i128)
    {
        return Some(Value::Number(integer));
    }
    if let Ok(real) = word.parse::<f64>() {
        return serde_json::to_value(FloatJson(real)).ok();
    }
    let parts = word.strip_suffix('j')?;
    // The sign of an exponent does not begin the imaginary part.
    let mut signs = parts.rmatch_indices(['+', '-']).map(|(at, _)| at);
    let split = signs.find(|&at| at > 0 && !parts[..at].ends_with(['e', 'E'])).map(|at| parts.split_at(at));
    let (re, im) = split.unwrap_or(("0", parts));
    Some(json!({"re": FloatJson(re.parse::<f64>().ok()?), "im": FloatJson(im.parse::<f64>().ok()?)}))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::text::quote;

    #[test]
    fn json_python_and_numpy_spellings_are_read() {
        let cases = [
            ("[[1, 2], [3, 4],]", json!([[1, 2], [3, 4]])),
            ("[[1. 2.]\n [.5 -1e3]]", json!([[1.0, 2.0], [0.5, -1000.0]])),
            ("1,2", json!([1, 2])),
            ("((3L,), ())", json!([[3], []])),
            ("[True, false, NaN, -Infinity]", json!([true, false, "nan", "-inf"])),
            ("18446744073709551615", json!(u64::MAX)),
            ("[(1e-3-2j), 3j]", json!([{"re": 0.001, "im": -2.0}, {"re": 0.0, "im": 3.0}])),
            (r#"{'a': b'\377\0', "b": "\ud83d\ude00\/"}"#, json!({"a": {"base64": "/wA="}, "b": "😀/"})),
        ];
        for (text, expected) in cases {
            assert_eq!(parse(text).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn errors_give_the_place_and_the_cause() {
        let cases = [
            ("", "line 1, column 1: there is no value"),
            ("[1,\n 2", "line 2, column 3: the text ends before the closing ]"),
            ("[1,,2]", "line 1, column 4: expected a value, found \",2]\""),
            ("(3.25)", "line 1, column 7: (3.25) is ambiguous; write 3.25, -3.25 or [3.25]"),
            ("1,5 2,5", "line 1, column 5: commas and spaces both set values apart; a decimal point is a dot"),
            ("[red]", "line 1, column 2: \"red\" is not a number; a string needs quotes"),
            ("{'a': 1, 'a': 2}", "line 1, column 13: \"a\" is given twice"),
            (&"[".repeat(100_000), "line 1, column 81: the brackets nest more than 80 deep"),
        ];
        for (text, expected) in cases {
            assert_eq!(format!("{:#}", parse(text).unwrap_err()), expected);
        }
    }

    #[test]
    fn any_quoted_string_reads_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut bytes: Vec<u8> = (0..random.usize(0..6)).map(|_| random.u8(..)).collect();
            bytes.extend(String::from_iter([random.char(..'\u{3000}'), random.char(..)]).bytes());
            assert_eq!(parse(&quote(&bytes)).unwrap(), serde_json::to_value(BytesJson(&bytes)).unwrap());
        }
    }
}
