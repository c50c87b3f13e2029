//! Sets the link up for defmt, here rather than in a Cargo config so that `cargo install` works.

use std::env;

fn main() {
    let folder = env::var("CARGO_MANIFEST_DIR").expect("Cargo sets this");
    let features = env::var("CARGO_CFG_TARGET_FEATURE").unwrap_or_default();
    println!("cargo:rerun-if-changed=log-table.ld");
    println!("cargo:rustc-env=DEFMT_LOG=info");
    println!("cargo:rustc-link-arg=-Wl,-T,{folder}/log-table.ld");
    println!("cargo:rustc-link-arg=-Wl,--build-id=sha1");
    // A log message's id is the address of its symbol, which the loader must not move.
    println!("cargo:rustc-link-arg=-no-pie");
    if features.split(',').any(|feature| feature == "crt-static") {
        println!("cargo:rustc-link-arg=-static");
    } else if env::var("PROFILE").is_ok_and(|profile| profile == "release") {
        println!("cargo:rerun-if-changed=no-unwinding.ld");
        println!("cargo:rustc-link-arg=-Wl,-T,{folder}/no-unwinding.ld,--no-eh-frame-hdr");
    }
}
