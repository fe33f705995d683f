//! A hook starts before each of an agent's calls, and loading the program is most of its time.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed=layout.ld");
    let variable = |name| env::var(name).unwrap_or_default();
    if variable("CARGO_CFG_TARGET_ENV") == "gnu" {
        // The unwinder of libgcc_s, linked in. Whole, because it comes before the code that needs it.
        println!("cargo::rustc-link-lib=static:+whole-archive,-bundle=gcc_eh");
    }
    // The code that a hook or a proxy runs, side by side, so that fewer pages are mapped. mold and gold cannot read this.
    let chooses_linker = env::var_os("RUSTC_LINKER").is_some()
        || ["fuse-ld", "ld-path", "linker"]
            .iter()
            .any(|it| variable("CARGO_ENCODED_RUSTFLAGS").contains(it));
    if variable("PROFILE") == "release"
        && variable("TARGET") == "x86_64-unknown-linux-gnu"
        && !chooses_linker
    {
        println!(
            "cargo::rustc-link-arg-bins=-T{}/layout.ld",
            variable("CARGO_MANIFEST_DIR")
        );
    }
}
