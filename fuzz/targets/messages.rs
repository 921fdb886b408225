#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| _ = git_handoff_fuzz::messages(bytes));
