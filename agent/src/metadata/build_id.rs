//! Which build of a program or library a process has mapped.

use crate::system::file::Folder;

/// `NT_GNU_BUILD_ID`.
const BUILD_ID: u32 = 3;
/// Room for a hash of 512 bits.
const MAX_LENGTH: usize = 64;

/// The GNU build id of the file that a process has mapped at these addresses, even if that has been
/// replaced since. Linkers put the note in the first page, where core dumps have it too.
pub fn of_mapping(process: i32, start: u64, end: u64, page: &mut [u8]) -> Option<&[u8]> {
    let path = format_args!("/proc/{process}/map_files/{start:x}-{end:x}");
    find(Folder::CURRENT.read(path, page).ok()?)
}

fn find(page: &[u8]) -> Option<&[u8]> {
    let words = page.as_chunks::<4>().0;
    let at = words.windows(4).position(|note| {
        note[3] == *b"GNU\0" && [note[0], note[2]] == [4, BUILD_ID].map(u32::to_ne_bytes)
    })?;
    let length = u32::from_ne_bytes(words[at + 1]) as usize;
    page[4 * (at + 4)..].get(..length).filter(|_| length <= MAX_LENGTH)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_build_id_is_found_among_other_notes_unless_it_is_cut_short() {
        let note = |kind: u32, bytes: &[u8; 8]| {
            [[4, 8, kind].map(u32::to_ne_bytes).as_flattened(), b"GNU\0", bytes].concat()
        };
        let page = [note(5, b"property"), note(BUILD_ID, b"build id")].concat();
        assert_eq!(find(&page), Some(&b"build id"[..]));
        assert_eq!(find(&page[..page.len() - 1]), None);
    }
}
