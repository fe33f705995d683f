#![no_main]

use sysknife_fuzz::{frames, run, sow};

libfuzzer_sys::fuzz_target!(init: sow(frames::seeds()), |data: &[u8]| run(frames::check, data));
