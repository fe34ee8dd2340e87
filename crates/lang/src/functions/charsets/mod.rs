//! `textencodebase64` and `textdecodebase64`, in the character sets that IANA names.

mod code_pages;
mod east_asian;
mod names;
mod shifting;

use encoding_rs::Encoding;
use plumb_value::{Type, Value};
use rustc_hash::FxHashMap;

use super::args::Args;
use super::declare::{Function, function, string};
use super::encoding::{base64_argument, to_base64};
use super::error::{CallError, Result};

pub(super) fn declare() -> Vec<Function> {
    vec![
        function(
            "textdecodebase64",
            [string("source"), string("encoding")],
            Type::String,
            textdecodebase64,
        )
        .about("Decodes Base64 into text in a given character set."),
        function(
            "textencodebase64",
            [string("string"), string("encoding")],
            Type::String,
            textencodebase64,
        )
        .about("Encodes a string in a given character set, and that as Base64."),
    ]
}

#[derive(Clone, Copy)]
enum Charset {
    Ascii,
    /// Big-endian with a byte order mark, or as the mark says.
    Utf16,
    /// As the web's Encoding Standard has it, but with no control characters in a single-byte set's gaps.
    Web(&'static Encoding),
    /// A Windows code page with control characters from 0x80 to 0x9F, which makes it an ISO set.
    Latin(&'static Encoding),
    /// The characters of the last bytes.
    Listed(&'static str),
    /// Where the peers depart from the Encoding Standard: how to encode, and how to decode.
    Own(fn(&str) -> Option<Vec<u8>>, fn(&[u8]) -> Option<String>),
}

impl Charset {
    /// The character of each byte, for a single-byte set.
    fn table(self) -> Option<Vec<Option<char>>> {
        let web = |encoding: &'static Encoding, byte: u8| {
            let decoded = encoding
                .decode_without_bom_handling_and_without_replacement(&[byte])?
                .chars()
                .next();
            decoded.filter(|c| !('\u{80}'..'\u{a0}').contains(c))
        };
        Some(match self {
            Charset::Ascii => (0..128u8).map(|byte| Some(byte.into())).collect(),
            Charset::Web(encoding) if encoding.is_single_byte() => {
                (0..=255).map(|byte| web(encoding, byte)).collect()
            }
            Charset::Latin(encoding) => (0..=255u8)
                .map(|byte| if byte < 0xa0 { Some(byte.into()) } else { web(encoding, byte) })
                .collect(),
            Charset::Listed(last) => {
                ('\0'..).take(256 - last.chars().count()).chain(last.chars()).map(Some).collect()
            }
            Charset::Utf16 | Charset::Web(_) | Charset::Own(..) => return None,
        })
    }

    fn encode(self, text: &str) -> Option<Vec<u8>> {
        if let Some(table) = self.table() {
            let bytes: FxHashMap<Option<char>, u8> = table.into_iter().zip(0..=255).collect();
            return text.chars().map(|c| bytes.get(&Some(c)).copied()).collect();
        }
        let units = text.encode_utf16();
        match self {
            Charset::Own(encode, _) => encode(text),
            Charset::Web(encoding) if encoding == encoding_rs::UTF_16LE => {
                Some(units.flat_map(u16::to_le_bytes).collect())
            }
            Charset::Web(encoding) if encoding == encoding_rs::UTF_16BE => {
                Some(units.flat_map(u16::to_be_bytes).collect())
            }
            Charset::Web(encoding) => {
                let (bytes, _, lossy) = encoding.encode(text);
                (!lossy).then(|| bytes.into_owned())
            }
            _ => Some(std::iter::once(0xfeff).chain(units).flat_map(u16::to_be_bytes).collect()),
        }
    }

    fn decode(self, bytes: &[u8]) -> Option<String> {
        if let Some(table) = self.table() {
            return bytes.iter().map(|byte| *table.get(usize::from(*byte))?).collect();
        }
        let (encoding, bytes) = match (self, bytes) {
            (Charset::Own(_, decode), _) => return decode(bytes),
            (Charset::Web(encoding), _) => (encoding, bytes),
            (_, [0xff, 0xfe, rest @ ..]) => (encoding_rs::UTF_16LE, rest),
            (_, [0xfe, 0xff, rest @ ..] | rest) => (encoding_rs::UTF_16BE, rest),
        };
        Some(encoding.decode_without_bom_handling(bytes).0.into_owned())
    }
}

fn charset(args: &Args) -> Result<Charset> {
    let unknown = || {
        CallError::at(1, "it is not the IANA name of a supported character set, such as UTF-16LE")
            .quoting(args.text(1))
    };
    names::find(args.text(1).trim()).ok_or_else(unknown)
}

fn textencodebase64(args: &Args) -> Result<Value> {
    let bytes = charset(args)?.encode(args.text(0));
    Ok(to_base64(
        &bytes
            .ok_or_else(|| CallError::at(0, "it has a character that the character set lacks"))?,
    )
    .into())
}

fn textdecodebase64(args: &Args) -> Result<Value> {
    let text = charset(args)?.decode(&base64_argument(args, 0)?);
    // The peers cannot tell a real replacement character from an error.
    text.filter(|text| !text.contains(char::REPLACEMENT_CHARACTER))
        .map(Value::from)
        .ok_or_else(|| CallError::at(0, "it has bytes that mean nothing in the character set"))
}
