//! Loads arbitrary bytes as a Hadoop configuration file, in any supported format.

#![no_main]

libfuzzer_sys::fuzz_target!(|content: &[u8]| schedgate_fuzz::check_config_file(content.to_vec()));
