//! Parses arbitrary bytes as a client's choice of SASL protection, and maps its authorization id as a
//! principal. The client must not negotiate a level that was not offered, nor map to a user from
//! another realm.

#![no_main]

use std::sync::LazyLock;

use schedgate::testing::hadoop::{
    AuthToLocal,
    sasl::{Protection, ProtectionChoice},
};

const OFFERED_LEVELS: [Protection; 2] = [Protection::Integrity, Protection::Privacy];

static RULES: LazyLock<AuthToLocal> =
    LazyLock::new(|| AuthToLocal::parse("RULE:[2:$1@$0](rm@A)s/.*/yarn/ DEFAULT", "A").unwrap());

libfuzzer_sys::fuzz_target!(|message: &[u8]| {
    let Ok(choice) = ProtectionChoice::parse(message, &OFFERED_LEVELS) else {
        return;
    };
    assert!(OFFERED_LEVELS.contains(&choice.protection));
    assert!((1..1 << 16).contains(&choice.max_plaintext_bytes));

    let principal = String::from_utf8_lossy(&choice.authorization_id);
    if let Ok(user) = RULES.map_principal(&principal) {
        assert!(!user.contains(['/', '@']));
        assert!(user == principal || principal.ends_with("@A"));
    }
});
