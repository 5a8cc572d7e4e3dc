//! Checks the format of a cache entry.

use super::{decode, encode};

const KEY: [u8; 32] = [7; 32];

#[test]
fn contents_survive_a_round_trip() {
    for length in [0, 1, 31, 32, 33, 5000] {
        let contents: Vec<u8> = (0..=255).cycle().take(length).collect();
        assert_eq!(decode(&KEY, &encode(&KEY, &contents)), Some(&contents[..]));
    }
}

#[test]
fn an_entry_with_any_flipped_bit_is_a_miss() {
    let entry = encode(&KEY, b"object code");
    for bit in 0..8 * entry.len() {
        let mut damaged = entry.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert_eq!(decode(&KEY, &damaged), None, "bit {bit}");
    }
}

#[test]
fn a_truncated_or_extended_entry_is_a_miss() {
    let entry = encode(&KEY, b"object code");
    for length in 0..entry.len() {
        assert_eq!(decode(&KEY, &entry[..length]), None, "{length} bytes");
    }
    assert_eq!(decode(&KEY, &[&entry[..], &[0]].concat()), None);
}

#[test]
fn an_entry_of_another_key_is_a_miss() {
    assert_eq!(decode(&[8; 32], &encode(&KEY, b"object code")), None);
}
