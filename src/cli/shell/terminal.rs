//! Keeps text from a file or a server from steering the terminal.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};

/// Control characters, and those that reorder or break the text around them.
fn steers(character: char) -> bool {
    let reorders = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    reorders || character.is_control() && character != '\n'
}

/// Spells out what would steer a terminal as JSON does, keeping line breaks.
pub(super) fn inert(text: &str) -> Cow<'_, str> {
    // Most text is printable ASCII, which a loop with no early exit finds fastest.
    let is_printable = text
        .bytes()
        .fold(true, |all, byte| all & matches!(byte, b' '..=b'~'));
    if is_printable || !text.contains(steers) {
        return text.into();
    }
    let mut spelt = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\t' => spelt.push_str("\\t"),
            '\r' => spelt.push_str("\\r"),
            _ if steers(character) => spelt += &format!("\\u{:04X}", u32::from(character)),
            _ => spelt.push(character),
        }
    }
    spelt.into()
}

/// Writes a line to stderr, where a failure leaves nobody to tell.
pub(super) fn report(message: impl Display) {
    let _ = writeln!(io::stderr(), "{}", inert(&message.to_string()));
}
