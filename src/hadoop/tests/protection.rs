//! The negotiation of a protection level.

use crate::hadoop::sasl::{
    Protection::{self, Authentication, Integrity, Privacy},
    ProtectionChoice, encode_protection_offer,
};

#[test]
fn offer_has_a_buffer_size_only_if_a_level_wraps() {
    assert_eq!(encode_protection_offer(&Protection::ALL), [7, 1, 0, 0]);
    assert_eq!(encode_protection_offer(&[Authentication]), [1, 0, 0, 0]);
}

#[test]
fn choice_must_be_exactly_one_offered_level() {
    let accepted_choices: Vec<_> = (0..=u8::MAX)
        .filter_map(|mask| {
            let choice = ProtectionChoice::parse(&[mask, 1, 0, 0], &[Integrity, Privacy]).ok()?;
            Some((mask, choice.protection))
        })
        .collect();
    assert_eq!(accepted_choices, [(2, Integrity), (4, Privacy)]);
}

#[test]
fn plaintext_size_follows_the_clients_buffer() {
    let cases: [(&[u8], _); 6] = [
        (&[4, 0xff, 0xff, 0xff], Some(65_408)),
        (&[4, 0, 4, 0], Some(896)),
        (&[4, 0, 3, 0xff], None),
        (&[1, 0, 0, 0], Some(0)),
        (&[1, 0, 0], None),
        (&[], None),
    ];
    for (message, expected) in cases {
        let choice = ProtectionChoice::parse(message, &Protection::ALL).ok();
        let size = choice.map(|choice| choice.max_plaintext_bytes);
        assert_eq!(size, expected, "{message:?}");
    }
}
