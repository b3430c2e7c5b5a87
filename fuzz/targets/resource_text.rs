//! Parses arbitrary text as resources. Accepted resources must round-trip through formatting.

#![no_main]

use schedgate::testing::Resources;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(resources) = text.parse::<Resources>() {
        assert_eq!(resources.to_string().parse(), Ok(resources));
    }
});
