//! Tells the user's own code from the libraries that it calls.

use crate::analysis::timing::names::is_among;
use crate::analysis::timing::programs::{Located, Place};

/// The languages' and the cores' libraries, wherever they are installed.
const RUNTIME_FILES: [&str; 25] = [
    "[*]",
    "ld-*.so*",
    "ld.so*",
    "libc.so*",
    "libc-*.so",
    "libuClibc*",
    "libm.so*",
    "libm-*.so",
    "librt.so*",
    "librt-*.so",
    "libpthread*",
    "libgcc_s.so*",
    "libstdc++.so*",
    "libc++*",
    "libstd-*.so",
    "libcobalt.so*",
    "libmodechk.so*",
    "libcopperplate.so*",
    "libalchemy.so*",
    "libpsos.so*",
    "libvxworks.so*",
    "libtrank.so*",
    "libsmokey.so*",
    "libanalogy.so*",
    "libevl.so*",
];

/// Where a distribution installs libraries.
const SYSTEM_LIBRARIES: [&str; 2] = ["/lib*/*.so*", "/usr/lib*/*.so*"];

/// The sources of those libraries, whose code can be inlined or linked into the user's files.
const RUNTIME_SOURCES: [&str; 15] = [
    "*/usr/include/*",
    "*/include/bits/*",
    "*/include/c++/*",
    "*/lib/gcc/*",
    "*/libstdc++-v3/*",
    "*/glibc/*",
    "*/glibc-2.*",
    "*/sysdeps/*",
    "*/musl-1.*",
    "*/xenomai*/lib/*",
    "*/xenomai*/include/*",
    "*/libevl*/lib/*",
    "/rustc/*",
    "*/rustlib/src/*",
    "*/.cargo/registry/*",
];

/// Whether a frame, or a function inlined into it, is known to be the user's.
pub fn is_own(frame: &Located<'_>, place: Option<&Place>) -> bool {
    let image = &frame.image;
    let is_installed = frame.mapping.is_some_and(|it| is_among(&SYSTEM_LIBRARIES, &it.path));
    let is_own_file = frame.file_name().is_some_and(|name| !is_among(&RUNTIME_FILES, &name))
        && (image.is_named || !is_installed);
    is_own_file
        && match place.and_then(|place| place.line.as_ref()) {
            Some((source, _)) => !is_among(&RUNTIME_SOURCES, source),
            // The libraries that a static program has linked in come without lines.
            None => !image.files.iter().any(|elf| elf.is_static),
        }
}
