//! From RE2's syntax to that of the `regex` crate.
//!
//! They look alike but differ in meaning: in RE2, `\d`, `\s`, `\w` and `\b` are ASCII only, classes do not nest or
//! intersect, and `\<` or a stray `{` is a literal. So every token is read and written out unambiguously.

use anyhow::{Context, Result, bail, ensure};

const MOST_REPETITIONS: u32 = 1000;

struct Translator<'a> {
    rest: &'a str,
    out: String,
}

pub fn translate(pattern: &str) -> Result<String> {
    let mut translator = Translator { rest: pattern, out: String::new() };
    let mut depth = 0usize;
    let mut after_repetition = false;
    while !translator.rest.is_empty() {
        let is_repetition = translator.repetition()?;
        ensure!(!(is_repetition && after_repetition), "a repetition is repeated");
        after_repetition = is_repetition;
        if !is_repetition {
            translator.atom(&mut depth)?;
        }
    }
    Ok(translator.out)
}

/// A count of repetitions, which RE2 does not take with a leading zero.
fn number(digits: &str) -> Option<u32> {
    if digits.len() > 1 && digits.starts_with('0') { None } else { digits.parse().ok() }
}

impl<'a> Translator<'a> {
    fn eat(&mut self, prefix: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(prefix) else { return false };
        self.rest = rest;
        true
    }

    fn next(&mut self) -> Result<char> {
        let next = self.rest.chars().next().context("it ends too early")?;
        self.rest = &self.rest[next.len_utf8()..];
        Ok(next)
    }

    /// The text before `end`, which is passed too.
    fn until(&mut self, end: char) -> Result<&'a str> {
        let (inside, rest) = self.rest.split_once(end).with_context(|| format!("a {end} is missing"))?;
        self.rest = rest;
        Ok(inside)
    }

    fn literal(&mut self, character: char) {
        self.out += &format!(r"\x{{{:x}}}", u32::from(character));
    }

    /// Copies `*`, `+`, `?` or `{n,m}`, with the `?` that makes it lazy, if one comes next.
    fn repetition(&mut self) -> Result<bool> {
        let length = match self.rest.as_bytes()[0] {
            b'*' | b'+' | b'?' => 1,
            b'{' => {
                let length = self.rest[1..].bytes().take_while(|byte| byte.is_ascii_digit() || *byte == b',').count();
                let bounds = &self.rest[1..1 + length];

                let counts = match bounds.split_once(',') {
                    Some((least, most)) if !most.is_empty() => number(least).zip(number(most)),
                    _ => number(bounds.strip_suffix(',').unwrap_or(bounds)).map(|count| (count, count)),
                };
                let Some((least, most)) = counts else { return Ok(false) };
                if !self.rest[1 + length..].starts_with('}') {
                    return Ok(false);
                }
                ensure!(least <= most && most <= MOST_REPETITIONS, "{{{bounds}}} is no valid repetition");
                length + 2
            }
            _ => return Ok(false),
        };
        let (copied, rest) = self.rest.split_at(length + usize::from(self.rest[length..].starts_with('?')));
        self.out += copied;
        self.rest = rest;
        Ok(true)
    }

    fn atom(&mut self, depth: &mut usize) -> Result<()> {
        match self.next()? {
            '(' => *depth += usize::from(self.group()?),
            ')' => {
                *depth = depth.checked_sub(1).context("a ) closes no group")?;
                self.out.push(')');
            }
            '[' => self.class()?,
            '\\' => self.escape()?,
            special @ ('.' | '|' | '^' | '$') => self.out.push(special),
            other => self.literal(other),
        }
        Ok(())
    }

    /// Reads what follows a `(`. Gives whether it opens a group, rather than only setting flags.
    fn group(&mut self) -> Result<bool> {
        if self.eat("?P<") || self.eat("?<") {
            let name = self.until('>')?;
            ensure!(
                !name.is_empty() && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_'),
                "a group's name is not valid"
            );
        } else if self.eat("?") {
            let (flags, rest) =
                self.rest.split_at(self.rest.bytes().take_while(|flag| b"imsU-".contains(flag)).count());
            self.rest = rest;
            let end = self.next()?;
            ensure!(matches!(end, ':' | ')'), "(?{flags}{end} is not supported");
            if !flags.is_empty() || end == ':' {
                self.out += &format!("(?{flags}{end}");
            }
            return Ok(end == ':');
        }
        self.out.push('(');
        Ok(true)
    }

    /// Reads what follows a backslash outside a class.
    fn escape(&mut self) -> Result<()> {
        let anchors = [("A", r"\A"), ("z", r"\z"), ("b", r"(?-u:\b)"), ("B", r"(?-u:\B)"), ("C", "(?s-u:.)")];
        if let Some((_, translated)) = anchors.into_iter().find(|(letter, _)| self.eat(letter)) {
            self.out += translated;
        } else if self.eat("Q") {
            let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            for character in quoted.chars() {
                self.literal(character);
            }
            self.rest = rest;
        } else if !self.named_class()? {
            let character = self.escaped_character()?;
            self.literal(character);
        }
        Ok(())
    }

    /// Reads `d`, `S`, `pL`, `P{Greek}` and their like after a backslash, if one comes next.
    fn named_class(&mut self) -> Result<bool> {
        let Some(letter) = self.rest.chars().next().filter(|letter| "dswpDSWP".contains(*letter)) else {
            return Ok(false);
        };
        self.next()?;
        let mut negated = letter.is_ascii_uppercase();
        let members = match letter.to_ascii_lowercase() {
            'd' => "0-9".to_owned(),
            's' => r"\t\n\f\r\x20".to_owned(),
            'w' => "0-9A-Za-z_".to_owned(),
            _ => {
                let name = if self.eat("{") { self.until('}')?.to_owned() } else { self.next()?.to_string() };
                negated ^= name.starts_with('^');
                match name.strip_prefix('^').unwrap_or(&name) {
                    "Any" => r"\p{Any}".to_owned(),
                    // RE2 leaves out the code points that are not assigned.
                    "C" => r"\p{Cc}\p{Cf}\p{Co}".to_owned(),
                    category if category.len() <= 2 && category != "Yi" => format!(r"\p{{gc={category}}}"),
                    script => format!(r"\p{{sc={script}}}"),
                }
            }
        };
        self.out += &format!("[{}{members}]", if negated { "^" } else { "" });
        Ok(true)
    }

    fn escaped_character(&mut self) -> Result<char> {
        let octal_digits = self.rest.bytes().take(3).take_while(|digit| matches!(digit, b'0'..=b'7')).count();
        let (digits, radix) = if octal_digits > 1 || self.rest.starts_with('0') {
            let (digits, rest) = self.rest.split_at(octal_digits);
            self.rest = rest;
            (digits.to_owned(), 8)
        } else if self.eat("x{") {
            (self.until('}')?.to_owned(), 16)
        } else if self.eat("x") {
            (String::from_iter([self.next()?, self.next()?]), 16)
        } else {
            return Ok(match self.next()? {
                'a' => '\x07',
                'f' => '\x0c',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'v' => '\x0b',
                other if other.is_ascii() && !other.is_ascii_alphanumeric() => other,
                other => bail!("\\{other} is not a valid escape"),
            });
        };
        u32::from_str_radix(&digits, radix)
            .ok()
            .and_then(char::from_u32)
            .with_context(|| format!("{digits:?} is no character code"))
    }

    /// Reads what follows a `[`.
    fn class(&mut self) -> Result<()> {
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.out += opening;
        // A `]` that comes first is a member.
        let mut is_first = true;
        while std::mem::take(&mut is_first) || !self.eat("]") {
            if let Some(name) = self.posix_name()? {
                self.out += &format!("[:{name}:]");
                continue;
            }
            let escaped = self.eat("\\");
            if escaped && self.named_class()? {
                continue;
            }
            let first = if escaped { self.escaped_character()? } else { self.next()? };
            self.literal(first);
            if !self.rest.starts_with("-]") && self.eat("-") {
                let last = if self.eat("\\") { self.escaped_character()? } else { self.next()? };
                self.out.push('-');
                self.literal(last);
            }
        }
        self.out.push(']');
        Ok(())
    }

    /// Reads `[:alpha:]`, if such a name comes next.
    fn posix_name(&mut self) -> Result<Option<&'a str>> {
        const NAMES: &str = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";
        let Some((name, rest)) = self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]")) else {
            return Ok(None);
        };
        ensure!(
            NAMES.split(' ').any(|known| known == name.strip_prefix('^').unwrap_or(name)),
            "there is no class [:{name}:]"
        );
        self.rest = rest;
        Ok(Some(name))
    }
}
