//! Lays a trace.dat out as the tracefs that it came from, for the agent to replay.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Component, Path};

use dovetrace_shared::kernel::Format;

use super::contents::Contents;
use super::pages::{Pages, Step};
use super::{Error, MAX_PAGE_MEMORY, Source};

/// Writes formats, names, symbols and each CPU's raw pages into `folder`. Of several instances,
/// it takes the first that has events.
pub fn unpack(source: &mut dyn Source, folder: &Path) -> Result<(), Error> {
    let (contents, mut input) = Contents::read(source)?;
    let instance = *contents.used_instances().first().ok_or(Error::Empty)?;
    let layout = contents.layout(Some(instance))?;
    let create = |name: &str| {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder)).and_then(|()| File::create(path))
    };
    let write = |name: &str, bytes: &[u8]| create(name)?.write_all(bytes);
    write("events/header_page", contents.header_page.as_bytes())?;
    write("events/header_event", contents.header_event.as_bytes())?;
    write("kallsyms", &contents.kallsyms)?;
    write("printk_formats", contents.printk_formats.as_bytes())?;
    write("saved_cmdlines", contents.saved_cmdlines.as_bytes())?;
    if let Some(clock) = contents.clock_name(Some(instance)) {
        write("trace_clock", format!("[{clock}]\n").as_bytes())?;
    }
    for (system, formats) in &contents.systems {
        for text in formats {
            let Ok(Format { name, .. }) = Format::parse(text, layout.abi) else { continue };
            write(&format!("events/{}/{}/format", plain(system)?, plain(name)?), text.as_bytes())?;
        }
    }
    for cpu in 0..contents.options.cpus {
        create(&format!("per_cpu/cpu{cpu}/trace_pipe_raw"))?;
        if let Some(stats) = contents.stats(instance, cpu) {
            write(&format!("per_cpu/cpu{cpu}/stats"), stats.as_bytes())?;
        }
    }
    for &extent in &instance.extents {
        let mut pipe =
            BufWriter::new(create(&format!("per_cpu/cpu{}/trace_pipe_raw", extent.cpu))?);
        let mut pages = Pages::new(extent, layout, MAX_PAGE_MEMORY);
        loop {
            match pages.step(&mut input)? {
                Step::Page(place) => pipe.write_all(&pages.bytes[place])?,
                Step::Damage | Step::Cut => return Err(Error::Damaged("some pages are missing")),
                Step::End => break pipe.flush()?,
            }
        }
    }
    Ok(())
}

/// A name from the file must not lead out of the folder.
fn plain(name: &str) -> Result<&str, Error> {
    let parts: Vec<_> = Path::new(name).components().collect();
    let is_plain = matches!(parts[..], [Component::Normal(_)]);
    is_plain.then_some(name).ok_or(Error::Damaged("an event's name is a path"))
}
