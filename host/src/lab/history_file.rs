//! A file of the history: JSON with a version and, from version 2 on, a checksum.

use std::path::Path;

use anyhow::{Context, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::disk::{read_text, write_whole};

/// The newest layout that this program reads.
const SCHEMA: u64 = 2;
const CHECKSUM: &str = "sha256";
/// The longest file, in bytes. A run with as many threads as a watch can have is shorter.
const MAX_SIZE: u64 = 128 << 20;

#[derive(Serialize)]
struct Versioned<T> {
    schema: u64,
    #[serde(flatten)]
    content: T,
}

pub fn write(path: &Path, content: impl Serialize) -> anyhow::Result<()> {
    let mut file = serde_json::to_value(Versioned { schema: SCHEMA, content })?;
    file[CHECKSUM] = checksum(file.clone()).into();
    write_whole(path, &format!("{file:#}\n"))
}

pub fn read<T: DeserializeOwned>(path: &Path) -> anyhow::Result<T> {
    let read = || {
        let mut file: Map<String, Value> = serde_json::from_slice(&read_text(path, MAX_SIZE)?)?;
        let schema = file.get("schema").and_then(Value::as_u64).filter(|&schema| schema > 0);
        let schema = schema.context("it has no schema")?;
        ensure!(schema <= SCHEMA, "schema {schema} needs a newer dovetrace");
        let (stated, file) = (file.shift_remove(CHECKSUM), Value::Object(file));
        if schema > 1 || stated.is_some() {
            let is_whole = stated.is_some_and(|stated| stated == checksum(file.clone()));
            ensure!(is_whole, "its checksum is wrong: it was damaged or edited");
        }
        Ok(serde_json::from_value(file)?)
    };
    read().with_context(|| format!("the history file {}", path.display()))
}

/// Over compact JSON with sorted keys, so that git's line endings and a formatter do no harm.
fn checksum(mut file: Value) -> String {
    file.sort_all_objects();
    format!("{:x}", Sha256::digest(file.to_string()))
}
