#![no_main]

use sysknife_fuzz::{log, run, sow};

libfuzzer_sys::fuzz_target!(init: sow(log::seeds()), |data: &[u8]| run(log::check, data));
