#![no_main]

use sysknife_fuzz::{relay, run, sow};

libfuzzer_sys::fuzz_target!(init: sow(relay::seeds()), |data: &[u8]| run(relay::check, data));
