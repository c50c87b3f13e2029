//! Threads' names and processes, and the processes' mappings.

use dovetrace_shared::track::Name;
use dovetrace_shared::wire::Message;
use dovetrace_shared::wire::tagged::Addendum;

use super::build_id;
use super::files::send_lines;
use crate::link::{Channel, Closed};
use crate::recording::Keys;
use crate::system::file::Folder;
use crate::system::text::leading_number;
use crate::tracefs::Tracefs;

/// A living thread's process.
fn process_of(pid: i32) -> Option<i32> {
    let mut status = [0; 256];
    let status = Folder::CURRENT.read(format_args!("/proc/{pid}/status"), &mut status).ok()?;
    let mut lines = status.split(|&byte| byte == b'\n');
    Some(leading_number(lines.find_map(|line| line.strip_prefix(b"Tgid:\t"))?, 10).0 as i32)
}

/// Whether a thread has a real-time policy. A core gives its threads one in Linux too.
fn is_real_time(pid: i32) -> bool {
    // SAFETY: this only asks for a number.
    let policy = unsafe { libc::syscall(libc::SYS_sched_getscheduler, pid) } as libc::c_int;
    matches!(
        policy & !libc::SCHED_RESET_ON_FORK,
        libc::SCHED_FIFO | libc::SCHED_RR | libc::SCHED_DEADLINE
    )
}

/// Sends each thread: from `/proc` while it lives, and else from `saved_cmdlines`.
pub fn send_tasks(
    channel: &mut Channel<'_>,
    tracefs: &Tracefs<'_>,
    pids: &Keys,
) -> Result<(), Closed> {
    let (mut gone, mut real_time) = (Keys::new(), Keys::new());
    for &key in pids.iter().filter(|&&key| key != 0) {
        let (pid, mut name) = (key as i32, [0; Name::MAX_LEN]);
        let process = tracefs.live.then(|| process_of(pid)).flatten();
        let name = process
            .and_then(|_| Folder::CURRENT.read(format_args!("/proc/{pid}/comm"), &mut name).ok());
        if let Some(name) = name {
            let name = Name::new(name.strip_suffix(b"\n").unwrap_or(name));
            channel.send(&Message::Task { pid, process, name })?;
            let _ = is_real_time(pid).then(|| real_time.push(key));
        } else {
            let _ = gone.push(key);
        }
    }
    send_mappings(channel, tracefs, &real_time)?;
    if gone.is_empty() {
        return Ok(());
    }
    send_lines(&tracefs.root, format_args!("saved_cmdlines"), &mut |line| match leading_number(
        line, 10,
    ) {
        (pid, [b' ', name @ ..]) if gone.contains(&pid) => {
            channel.send(&Message::Task { pid: pid as i32, process: None, name: Name::new(name) })
        }
        _ => Ok(()),
    })
}

/// Sends the files that these threads' processes have mapped for execution. A key's low half is
/// the thread's id.
pub fn send_mappings(
    channel: &mut Channel<'_>,
    tracefs: &Tracefs<'_>,
    keys: &Keys,
) -> Result<(), Closed> {
    let mut done = Keys::new();
    for pid in keys.iter().filter(|_| tracefs.live).map(|&key| key as i32) {
        let Some(process) = process_of(pid) else { continue };
        channel.send(&Message::Task { pid, process: Some(process), name: Name::default() })?;
        if done.contains(&(process as u64)) {
            continue;
        }
        let _ = done.push(process as u64);
        send_lines(&Folder::CURRENT, format_args!("/proc/{pid}/maps"), &mut |line| {
            mapping(process, line).map_or(Ok(()), |message| send_mapping(channel, &message))
        })?;
    }
    Ok(())
}

/// Sends a mapping with its file's build id, if it has one. Devices are not opened, as that can
/// have side effects.
fn send_mapping(channel: &mut Channel<'_>, mapping: &Message<'_>) -> Result<(), Closed> {
    let (mut page, mut body) = ([0; 4096], [0; 1024]);
    if let Message::Mapping { process, start, end, path, .. } = *mapping
        && !path.starts_with(b"/dev/")
        && let Some(id) = build_id::of_mapping(process, start, end, &mut page)
        && let Ok(length) = Addendum::BuildId(id).write_after(mapping, &mut body)
    {
        return channel.make_room().map(|()| channel.put_encoded(&body[..length]));
    }
    channel.send(mapping)
}

/// Reads a line of `maps`, if it is of a file mapped for execution.
fn mapping(process: i32, line: &[u8]) -> Option<Message<'_>> {
    let (start, [b'-', rest @ ..]) = leading_number(line, 16) else { return None };
    let (end, [b' ', _, _, b'x', _, b' ', rest @ ..]) = leading_number(rest, 16) else {
        return None;
    };
    let (offset, rest) = leading_number(rest, 16);
    let path = &rest[rest.iter().position(|&byte| byte == b'/' || byte == b'[')?..];
    Some(Message::Mapping { process, start, end, offset, path })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_named_executable_mappings_count() {
        let found = mapping(7, b"55d0-55f0 r-xp 00002000 08:01 131   /opt/my servo");
        let path = b"/opt/my servo";
        assert_eq!(
            found,
            Some(Message::Mapping { process: 7, start: 0x55d0, end: 0x55f0, offset: 0x2000, path })
        );
        assert_eq!(mapping(7, b"55f0-5600 rw-p 00004000 08:01 131   /opt/servo"), None);
        assert_eq!(mapping(7, b"7f00-7f10 rwxp 00000000 00:00 0 "), None);
    }
}
