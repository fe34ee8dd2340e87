//! The seven-bit character sets, which shift in and out of ASCII: HZ (RFC 1843) and ISO-2022-JP
//! (RFC 1468), with the peers' liberties.

use super::east_asian::{euc_jp_bytes, euc_jp_char, gb_char, gb_pair, shift_jis_char};

const ESCAPE: u8 = 0x1b;
const ASCII: &[u8] = b"\x1b(B";
const KATAKANA: &[u8] = b"\x1b(I";
const KANJI: &[u8] = b"\x1b$B";
const RARE_KANJI: &[u8] = b"\x1b$(D";
/// Each escape sequence, and the mode that it starts.
const SHIFTS: [(&[u8], &[u8]); 6] = [
    (ASCII, ASCII),
    (b"\x1b(J", ASCII),
    (KATAKANA, KATAKANA),
    (KANJI, KANJI),
    (b"\x1b$@", KANJI),
    (RARE_KANJI, RARE_KANJI),
];

/// The peers do not shift back at the end of the text, nor for a tilde.
pub(super) fn encode_hz(text: &str) -> Option<Vec<u8>> {
    let (mut bytes, mut shifted) = (Vec::new(), false);
    for c in text.chars() {
        if c != '~' && shifted == c.is_ascii() {
            shifted = !shifted;
            bytes.extend(if shifted { b"~{" } else { b"~}" });
        }
        match c {
            '~' => bytes.extend(b"~~"),
            '\0'..='\x7f' => bytes.push(c as u8),
            _ => match gb_pair(c)? {
                [row @ 0xa1..=0xff, cell @ 0xa1..=0xff] => bytes.extend([row - 0x80, cell - 0x80]),
                _ => return None,
            },
        }
    }
    Some(bytes)
}

pub(super) fn decode_hz(mut bytes: &[u8]) -> Option<String> {
    let (mut text, mut shifted) = (String::new(), false);
    while let Some(&first) = bytes.split_off_first() {
        match first {
            0x80.. => return None,
            b'~' => match bytes.split_off_first()? {
                b'{' => shifted = true,
                b'}' => shifted = false,
                b'~' => text.push('~'),
                b'\n' => {}
                _ => return None,
            },
            _ if shifted => match [first, *bytes.split_off_first()?] {
                [row @ 0x21..0x7e, cell @ 0x21..0x7f] => {
                    text.push(gb_char(&[row + 0x80, cell + 0x80])?);
                }
                _ => return None,
            },
            _ => text.push(first.into()),
        }
    }
    Some(text)
}

pub(super) fn encode_iso_2022_jp(text: &str) -> Option<Vec<u8>> {
    let (mut bytes, mut mode) = (Vec::new(), ASCII);
    for c in text.chars() {
        let ascii = [c as u8];
        let (wanted, own) = match if c.is_ascii() { &ascii } else { euc_jp_bytes(c)? } {
            own @ [_] => (ASCII, own),
            [0x8e, own @ ..] => (KATAKANA, own),
            own @ [_, _] => (KANJI, own),
            _ => return None,
        };
        if std::mem::replace(&mut mode, wanted) != wanted {
            bytes.extend(wanted);
        }
        bytes.extend(own.iter().map(|byte| byte & 0x7f));
    }
    if mode != ASCII {
        bytes.extend(ASCII);
    }
    Some(bytes)
}

pub(super) fn decode_iso_2022_jp(mut bytes: &[u8]) -> Option<String> {
    let (mut text, mut mode) = (String::new(), ASCII);
    loop {
        if let Some((escape, next)) = SHIFTS.iter().find(|(escape, _)| bytes.starts_with(escape)) {
            (bytes, mode) = (&bytes[escape.len()..], next);
            continue;
        }
        let Some(&first) = bytes.split_off_first() else { return Some(text) };
        text.push(match (first, mode) {
            (ESCAPE | 0x80.., _) => return None,
            (_, ASCII) => first.into(),
            (_, KATAKANA) => euc_jp_char(&[0x8e, first + 0x80])?,
            (b'\n', _) => {
                mode = ASCII;
                '\n'
            }
            _ => kanji([first, *bytes.split_off_first()?], mode == RARE_KANJI)?,
        });
    }
}

/// The peers let a cell past the end of its row run on into the next rows.
fn kanji(pair: [u8; 2], rare: bool) -> Option<char> {
    let [row, cell] = pair.map(|byte| u32::from(byte.wrapping_sub(0x21)));
    let position = row * 94 + cell;
    let bytes = |a: u32, b: u32| Some([u8::try_from(a).ok()?, u8::try_from(b).ok()?]);
    if rare {
        let [row, cell] = bytes(position / 94 + 0xa1, position % 94 + 0xa1)?;
        return euc_jp_char(&[0x8f, row, cell]);
    }
    let (lead, trail) = (position / 188, position % 188);
    let lead = lead + if lead < 0x1f { 0x81 } else { 0xc1 };
    shift_jis_char(&bytes(lead, trail + if trail < 0x3f { 0x40 } else { 0x41 })?)
}
