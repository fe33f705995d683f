#![no_main]

use sysknife_fuzz::{run, shell, sow};

libfuzzer_sys::fuzz_target!(init: sow(shell::seeds()), |data: &[u8]| run(shell::check, data));
