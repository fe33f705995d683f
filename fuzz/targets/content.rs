#![no_main]

use sysknife_fuzz::{content, run, sow};

libfuzzer_sys::fuzz_target!(init: sow(content::seeds()), |data: &[u8]| run(content::check, data));
