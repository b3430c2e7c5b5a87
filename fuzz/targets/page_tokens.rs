//! An accepted page token must re-encode to the same text, and every key must round-trip through a token.

#![no_main]

use schedgate::testing::Page;

libfuzzer_sys::fuzz_target!(|text: &str| {
    check_token_round_trip(text);
    check_key_round_trip(text);
});

fn check_token_round_trip(token: &str) {
    if let Ok(page) = Page::new("jobs", 0, token) {
        assert_eq!(
            page.start_after()
                .map(|key| page.encode_token(key))
                .unwrap_or_default(),
            token
        );
        // This may fail, but must not panic.
        page.parse_numeric_key().ok();
    }
}

fn check_key_round_trip(key: &str) {
    let first_page = Page::new("jobs", 0, "").unwrap();
    let token = first_page.encode_token(key);

    let next_page = Page::new("jobs", 0, &token).unwrap();
    assert_eq!(next_page.start_after(), Some(key));
}
