//! A console on the virtual board that has no more than Yocto's default busybox.

use crate::board::{Board, path_from_script};

/// All that `deploy` and `nightly` may run. Each is in openembedded-core's busybox `defconfig`, or
/// in a fragment that its recipe always adds, from dunfell on.
const APPLETS: &str = "cat chmod dirname dmesg env grep gunzip insmod mkdir mv rm rmmod setsid sh \
    sha256sum sleep stty sync tail touch tr uname";

/// What to `--add` to the board. Its own busybox would run any applet, whatever the `PATH`.
pub fn busybox() -> String {
    let package = ["busybox-shared", "amd64", "busybox", "--", "*/bin/busybox"];
    format!("{}/bin/busybox:/opt/yocto/", path_from_script("debian-unpack", &package).display())
}

/// From now on, a login on the console finds only those applets and `rt-loop`.
pub fn confine_console(board: &Board) {
    board.sh(&format!(
        "cd /opt/yocto && for applet in {APPLETS}; do ln -s busybox $applet; done && \
         ln -s /usr/bin/rt-loop . && echo 'PATH=/opt/yocto exec /opt/yocto/sh' >/etc/profile"
    ));
    let mut login = dovetrace::link::Login::open(&board.console()).unwrap();
    let output = login.run("base64", std::time::Duration::from_secs(120)).unwrap();
    assert_eq!(output.status, 127, "{}", output.text);
}
