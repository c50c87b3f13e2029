//! Makes a record of each event.

use regex::Regex;
use rustc_hash::FxHashMap;

use super::body::Body;
use super::functions::Functions;
use super::heading::flag_bytes;
use super::layout::{
    ABI, COMM_SIZE, FIELDS_AT, FLAGS_AT, TEXT_AT, declaration, format_text, placed,
};
use super::values::{hex, key_of, longs, named, number, pairs, scaled};
use super::{MAX_FUNCTIONS, MAX_KINDS};
use crate::cores::forms::{Field, Kind};
use crate::import::{Error, within};
use crate::stream::{Catalog, EventFormat, Symbols};

/// What every record has, whatever its kind.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub pid: i32,
    pub flags: &'a str,
}

struct Recipe {
    fields: &'static [Field],
    forms: Vec<Regex>,
    unparsed: &'static str,
    /// The formats for a line whose fields cannot be read, for a usual one and for an unparsed one.
    ids: [Option<u16>; 3],
    system: String,
}

impl Recipe {
    fn new(body: &Body<'_>) -> Self {
        let known = crate::cores::tracepoint(&body.name);
        let forms = known.and_then(|known| known.form).unwrap_or_default().lines();
        let forms = forms.map(|form| Regex::new(form).expect("a valid form")).collect();
        let (system, fields) =
            known.map_or((body.system, &[][..]), |known| (known.system, known.fields));
        let unparsed = known.map_or("", |known| known.unparsed);
        Self { fields, forms, unparsed, ids: [None; 3], system: system.chars().take(64).collect() }
    }

    /// Each field's text, unless one that is needed is missing.
    fn split<'a>(&self, details: &'a str) -> Option<Vec<Option<&'a str>>> {
        if self.fields.is_empty() {
            return Some(Vec::new());
        }
        let is = |field: &Field, key: &str| key == field.name || key == field.label;
        let values: Vec<_> = match self.forms.iter().find_map(|form| form.captures(details)) {
            Some(groups) => {
                self.fields.iter().map(|field| Some(groups.name(field.name)?.as_str())).collect()
            }
            None => {
                let pairs = pairs(details, |key| self.fields.iter().any(|field| is(field, key)));
                let value = |field| pairs.iter().find(|pair| is(field, pair.0)).map(|pair| pair.1);
                self.fields.iter().map(value).collect()
            }
        };
        let is_whole = self
            .fields
            .iter()
            .zip(&values)
            .all(|(field, value)| field.is_optional || value.is_some());
        is_whole.then_some(values)
    }
}

#[derive(Default)]
pub struct Records {
    /// The latest record.
    pub bytes: Vec<u8>,
    recipes: FxHashMap<String, Recipe>,
    formats: usize,
    functions: Functions,
    /// How many timers' addresses the kernel has withheld.
    pub withheld: u64,
}

impl Records {
    /// Whether an event's text has all its fields. That of an unknown kind has.
    pub fn is_whole(&mut self, body: &Body<'_>) -> bool {
        recipe(&mut self.recipes, body).is_ok_and(|recipe| recipe.split(body.details).is_some())
    }

    /// Makes an event's record. Gives `false` if its fields cannot be read: it then has only text.
    pub fn make(
        &mut self,
        context: Context<'_>,
        body: &Body<'_>,
        frames: &[&str],
        catalog: &mut Catalog,
    ) -> Result<bool, Error> {
        let recipe = recipe(&mut self.recipes, body)?;
        let mut writer = Writer {
            bytes: &mut self.bytes,
            functions: &mut self.functions,
            symbols: &mut catalog.symbols,
            withheld: &mut self.withheld,
        };
        let has_fields = recipe.split(body.details).and_then(|values| {
            writer.start(context, recipe.fields);
            writer.fields(recipe.fields, &values, context, frames)
        });
        let fields = if has_fields.is_some() { recipe.fields } else { &[] };
        if has_fields.is_none() {
            writer.start(context, fields);
        }
        if fields.last().is_none_or(|last| last.kind != Kind::Stack) {
            writer.text(TEXT_AT, body.details);
        }
        within(self.functions.count(), MAX_FUNCTIONS, "functions")?;
        let unused = if body.is_unparsed { recipe.unparsed } else { "" };
        let variant = has_fields.map_or(0, |()| 1 + usize::from(!unused.is_empty()));
        let id = match &mut recipe.ids[variant] {
            Some(id) => *id,
            vacant => {
                self.formats = within(self.formats as u64 + 1, MAX_KINDS, "kinds of event")?;
                let text = format_text(&body.name, self.formats, fields, unused);
                let mut format =
                    EventFormat::parse(&recipe.system, &text, ABI).expect("a valid format");
                format.binding = format.binding.filter(|_| has_fields.is_some());
                catalog.formats.insert(format);
                *vacant.insert(self.formats as u16)
            }
        };
        self.bytes[..2].copy_from_slice(&id.to_le_bytes());
        Ok(has_fields.is_some())
    }
}

fn recipe<'a>(
    recipes: &'a mut FxHashMap<String, Recipe>,
    body: &Body<'_>,
) -> Result<&'a mut Recipe, Error> {
    if !recipes.contains_key(&*body.name) {
        within(recipes.len() as u64 + 1, MAX_KINDS, "kinds of event")?;
        recipes.insert(body.name.to_string(), Recipe::new(body));
    }
    Ok(recipes.get_mut(&*body.name).expect("just inserted"))
}

struct Writer<'a> {
    bytes: &'a mut Vec<u8>,
    functions: &'a mut Functions,
    symbols: &'a mut Symbols,
    withheld: &'a mut u64,
}

impl Writer<'_> {
    fn start(&mut self, context: Context<'_>, fields: &[Field]) {
        let end =
            placed(fields).last().map_or(FIELDS_AT, |(field, at)| at + declaration(field.kind).2);
        self.bytes.clear();
        self.bytes.resize(end.next_multiple_of(8), 0);
        self.put(2, &flag_bytes(context.flags));
        self.put(4, &context.pid.to_le_bytes());
        self.put(FLAGS_AT, context.flags.as_bytes());
    }

    fn fields(
        &mut self,
        fields: &[Field],
        values: &[Option<&str>],
        context: Context<'_>,
        frames: &[&str],
    ) -> Option<()> {
        for ((field, at), &value) in placed(fields).zip(values) {
            match (field.kind, value) {
                (Kind::Stack, raw) => self.stack(fields[0].name, raw, frames)?,
                // Since Linux 6.14, a task that renames itself gives no pid.
                (_, None) if field.name == "pid" => self.put(at, &context.pid.to_le_bytes()),
                (Kind::Text, text) => self.text(at, text.unwrap_or_default()),
                (_, None) => {}
                (Kind::Comm, Some(name)) => {
                    self.put(at, &name.as_bytes()[..name.floor_char_boundary(COMM_SIZE - 1)])
                }
                // Until it has the entropy to hash pointers, the kernel prints them all alike. Each
                // gets an address of its own, so that no expiry is given another timer's date.
                (_, Some(text)) if field.name == "hrtimer" && text.contains("ptrval") => {
                    *self.withheld += 1;
                    self.put(at, &(*self.withheld << 6).to_le_bytes());
                }
                (Kind::Array(count), Some(text)) => {
                    let longs = longs(text, count)?.into_iter().take(count);
                    self.put(at, &longs.flat_map(u64::to_le_bytes).collect::<Vec<_>>());
                }
                (kind, Some(text)) => {
                    let number = self.number(kind, text)?;
                    self.put(at, &number.to_le_bytes()[..declaration(kind).2]);
                }
            }
        }
        Some(())
    }

    fn number(&mut self, kind: Kind, text: &str) -> Option<u64> {
        let (word, rest) = text.split_once(' ').unwrap_or((text, ""));
        let rest = rest.trim_start();
        match kind {
            Kind::Function => Some(self.functions.address(text, self.symbols)),
            Kind::Nanos if rest == "us" => number(word).map(|us| us.wrapping_mul(1000)),
            Kind::Micros => scaled(word, 3).or_else(|| number(word)?.checked_mul(1000)),
            Kind::Indent => number(word).or(Some(text.len() as u64 / 2)),
            // A value that a line break has split is not its first part.
            _ if rest.starts_with(|c: char| c.is_ascii_alphanumeric())
                && key_of(rest).is_none() =>
            {
                None
            }
            Kind::Hex => hex(word),
            Kind::Trap => number(word).or_else(|| hex(word)),
            Kind::Named(words) if !word.is_empty() => Some(named(word, words)),
            Kind::Names(table) => {
                let bits =
                    |name| number(name).or(table.iter().find(|row| row.0 == name).map(|row| row.1));
                word.split('|').try_fold(0, |all, name| Some(all | bits(name)?))
            }
            // The kernel prints both parts of a negative figure with a sign.
            Kind::Scaled(digits) if word.contains('.') => {
                let size = scaled(&word.replace('-', ""), digits)?;
                Some(if word.contains('-') { size.wrapping_neg() } else { size })
            }
            _ => number(word),
        }
    }

    fn stack(&mut self, first_field: &str, raw: Option<&str>, frames: &[&str]) -> Option<()> {
        let named = frames.iter().map(|frame| self.functions.address(frame, self.symbols));
        let addresses = raw.map_or_else(|| Some(named.collect()), |raw| longs(raw, 8))?;
        self.bytes.extend(addresses.iter().flat_map(|address| address.to_le_bytes()));
        if first_field == "size" {
            self.put(FIELDS_AT, &(addresses.len() as u32).to_le_bytes());
        }
        Some(())
    }

    fn text(&mut self, at: usize, text: &str) {
        let place = self.bytes.len() as u32 | ((text.len() as u32 + 1) << 16);
        self.put(at, &place.to_le_bytes());
        self.bytes.extend_from_slice(text.as_bytes());
        self.bytes.push(0);
    }

    fn put(&mut self, at: usize, bytes: &[u8]) {
        self.bytes[at..at + bytes.len()].copy_from_slice(bytes);
    }
}
