//! The multi-byte character sets of China and Japan.
//!
//! The tables are those of the web's Encoding Standard, read through its decoders. The peers follow
//! an older edition of it, and their encoders simply turn the tables around.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use encoding_rs::{BIG5, EUC_JP, Encoding, GB18030, SHIFT_JIS};

const PRIVATE_USE: RangeInclusive<char> = '\u{e000}'..='\u{f8ff}';
/// How many four-byte sequences of GB 18030 stand for characters below U+10000.
const GB_QUADS: u32 = 39_420;

type Table = BTreeMap<char, Vec<u8>>;

fn only_char(encoding: &'static Encoding, bytes: &[u8]) -> Option<char> {
    encoding.decode_without_bom_handling_and_without_replacement(bytes)?.parse().ok()
}

pub(super) fn shift_jis_char(bytes: &[u8]) -> Option<char> {
    only_char(SHIFT_JIS, bytes).filter(|c| !PRIVATE_USE.contains(c))
}

pub(super) fn euc_jp_char(bytes: &[u8]) -> Option<char> {
    only_char(EUC_JP, bytes)
}

/// The peers lack the pairs that GB 18030 added in 2005 and 2022.
pub(super) fn gb_char(bytes: &[u8]) -> Option<char> {
    let added = |c: &char| {
        matches!(c, '\u{1e3f}' | '\u{9fb4}'..='\u{9fbb}' | '\u{fe10}'..='\u{fe19}')
            || PRIVATE_USE.contains(c)
    };
    match bytes {
        [0x81, 0x35, 0xf4, 0x37] => Some('\u{1e3f}'),
        _ => only_char(GB18030, bytes).filter(|c| bytes.len() != 2 || !added(c)),
    }
}

fn pairs() -> impl DoubleEndedIterator<Item = Vec<u8>> {
    (0x8100..=u16::MAX).map(|pair| pair.to_be_bytes().to_vec())
}

/// Of two sequences for one character, the later stays.
fn table(sequences: impl Iterator<Item = Vec<u8>>, read: fn(&[u8]) -> Option<char>) -> Table {
    sequences.filter_map(|bytes| Some((read(&bytes)?, bytes))).collect()
}

fn encode(text: &str, bytes_of: impl Fn(char) -> Option<Vec<u8>>) -> Option<Vec<u8>> {
    let each = text.chars().map(|c| if c.is_ascii() { Some(vec![c as u8]) } else { bytes_of(c) });
    each.collect::<Option<Vec<_>>>().map(|all| all.concat())
}

pub(super) fn encode_shift_jis(text: &str) -> Option<Vec<u8>> {
    static TABLE: LazyLock<Table> = LazyLock::new(|| {
        table(pairs().rev().chain((0xa1..=0xdf).map(|byte| vec![byte])), shift_jis_char)
    });
    encode(text, |c| TABLE.get(&c).cloned())
}

pub(super) fn decode_shift_jis(bytes: &[u8]) -> Option<String> {
    let text = SHIFT_JIS.decode_without_bom_handling_and_without_replacement(bytes)?;
    (!text.contains(|c| PRIVATE_USE.contains(&c))).then(|| text.into_owned())
}

pub(super) fn euc_jp_bytes(c: char) -> Option<&'static [u8]> {
    static TABLE: LazyLock<Table> = LazyLock::new(|| {
        let supplementary = pairs().map(|pair| [&[0x8f], &pair[..]].concat());
        table(pairs().chain(supplementary).rev(), euc_jp_char)
    });
    TABLE.get(&c).map(Vec::as_slice)
}

pub(super) fn encode_euc_jp(text: &str) -> Option<Vec<u8>> {
    encode(text, |c| euc_jp_bytes(c).map(Vec::from))
}

pub(super) fn encode_big5(text: &str) -> Option<Vec<u8>> {
    static TABLE: LazyLock<Table> =
        LazyLock::new(|| table(pairs(), |bytes| only_char(BIG5, bytes)));
    encode(text, |c| TABLE.get(&c).cloned())
}

pub(super) fn gb_pair(c: char) -> Option<&'static [u8]> {
    static TABLE: LazyLock<Table> = LazyLock::new(|| table(pairs().rev(), gb_char));
    TABLE.get(&c).map(Vec::as_slice)
}

pub(super) fn encode_gbk(text: &str) -> Option<Vec<u8>> {
    encode(text, |c| if c == '€' { Some(vec![0x80]) } else { gb_pair(c).map(Vec::from) })
}

fn gb_quad(position: u32) -> Vec<u8> {
    let digits = [position / 12_600, position / 1260 % 10, position / 10 % 126, position % 10];
    digits.into_iter().zip([0x81, b'0', 0x81, b'0']).map(|(n, zero)| zero + n as u8).collect()
}

pub(super) fn encode_gb18030(text: &str) -> Option<Vec<u8>> {
    static POSITIONS: LazyLock<BTreeMap<char, u32>> = LazyLock::new(|| {
        (0..GB_QUADS)
            .filter_map(|position| Some((gb_char(&gb_quad(position))?, position)))
            .collect()
    });
    encode(text, |c| {
        if c > '\u{ffff}' {
            return Some(GB18030.encode(&c.to_string()).0.into_owned());
        }
        // For a character whose pair they lack, the peers count on from the one before.
        gb_pair(c).map(Vec::from).or_else(|| {
            let (before, position) = POSITIONS.range(..=c).next_back()?;
            Some(gb_quad(position + u32::from(c) - u32::from(*before)))
        })
    })
}

pub(super) fn decode_gbk(bytes: &[u8]) -> Option<String> {
    decode_gb(bytes, 2)
}

pub(super) fn decode_gb18030(bytes: &[u8]) -> Option<String> {
    decode_gb(bytes, 4)
}

fn decode_gb(mut bytes: &[u8], longest: usize) -> Option<String> {
    let mut text = String::new();
    loop {
        let length = match bytes {
            [] => return Some(text),
            [..=0x80, ..] => 1,
            [_, b'0'..=b'9', ..] => longest,
            _ => 2,
        };
        text.push(gb_char(bytes.split_off(..length)?)?);
    }
}
