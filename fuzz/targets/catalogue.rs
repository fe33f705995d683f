#![no_main]

use sysknife_fuzz::{catalogue, run, sow};

libfuzzer_sys::fuzz_target!(init: sow(catalogue::seeds()), |data: &[u8]| run(catalogue::check, data));
