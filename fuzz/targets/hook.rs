#![no_main]

use sysknife_fuzz::{hook, run, sow};

libfuzzer_sys::fuzz_target!(init: sow(hook::seeds()), |data: &[u8]| run(hook::check, data));
