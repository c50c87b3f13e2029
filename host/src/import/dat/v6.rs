//! Version 6: every part in a fixed order, and nothing compressed.

use super::contents::{Contents, Instance, chosen_clock, cpu_count};
use super::input::Input;
use super::options::{BUFFER, DONE};
use super::pages::Extent;
use super::{Error, MAX_RINGS, within};

/// `trace_clock` has about 70 bytes.
const MAX_CLOCK_TEXT: u64 = 1024;

pub fn read(input: &mut Input<'_>, contents: &mut Contents) -> Result<(), Error> {
    contents.read_headers(&mut input.file)?;
    contents.read_system("ftrace".into(), &mut input.file)?;
    contents.read_systems(&mut input.file)?;
    contents.kallsyms = input.file.sized::<4>()?;
    contents.printk_formats = input.file.text::<4>()?;
    contents.saved_cmdlines = input.file.text::<8>()?;
    let cpus = cpu_count(input.file.number::<4>()?)?;
    contents.options.cpus = cpus;
    for (offset, name) in instance(String::new(), cpus, input, contents)? {
        let result =
            input.seek(offset).and_then(|()| instance(name.clone(), cpus, input, contents));
        match result {
            Err(Error::CutShort) => {
                contents
                    .warnings
                    .push(format!("the file is cut short before the instance {name:?}"));
            }
            result => drop(result?),
        }
    }
    Ok(())
}

/// Reads where an instance's pages are, and gives the places and names of further instances.
fn instance(
    name: String,
    cpus: u32,
    input: &mut Input<'_>,
    contents: &mut Contents,
) -> Result<Vec<(u64, String)>, Error> {
    let (mut label, mut others) = (input.file.array::<10>()?, Vec::new());
    if label.starts_with(b"options") {
        others = options(input, contents)?;
        label = input.file.array()?;
    }
    if label.starts_with(b"latency") {
        let offset = input.position()?;
        contents.text = Some(Extent { offset, size: input.size - offset, ..Extent::default() });
        return Ok(others);
    } else if !label.starts_with(b"flyrecord") {
        return Err(Error::Damaged("the list of its CPUs is missing"));
    }
    let mut extents = Vec::new();
    for cpu in 0..cpus {
        let (offset, size) = (input.file.number::<8>()?, input.file.number::<8>()?);
        extents.push(Extent { cpu, offset, size, is_compressed: false, is_cut: false });
    }
    let clock = clock(input);
    contents.add_instance(Instance { name, clock, page_size: contents.page_size, extents })?;
    Ok(others)
}

fn options(input: &mut Input<'_>, contents: &mut Contents) -> Result<Vec<(u64, String)>, Error> {
    let mut instances = Vec::new();
    loop {
        let id = input.file.number::<2>()?;
        if id == DONE {
            return Ok(instances);
        }
        let bytes = input.file.sized::<4>()?;
        let mut option = input.reader(&bytes);
        if id == BUFFER {
            instances.push((option.number::<8>()?, option.word()?));
            within(instances.len() as u64, MAX_RINGS, "rings")?;
        }
        contents.options.add(id, option)?;
    }
}

/// The clock that follows the list of CPUs, in all but the oldest files.
fn clock(input: &mut Input<'_>) -> Option<String> {
    let size = input.file.number::<8>().ok().filter(|&size| size <= MAX_CLOCK_TEXT)?;
    let text = String::from_utf8(input.file.take(size).ok()?).ok()?;
    chosen_clock(&text).map(Into::into)
}
