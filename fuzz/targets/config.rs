#![no_main]

use sysknife_fuzz::{config, run, sow};

libfuzzer_sys::fuzz_target!(init: sow(config::seeds()), |data: &[u8]| run(config::check, data));
