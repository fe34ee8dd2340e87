//! The names and aliases of character sets, from IANA's registry.

use encoding_rs as web;

use super::Charset::{self, Ascii, Latin, Listed, Own, Utf16, Web};
use super::{code_pages as page, east_asian as asian, shifting};

pub(super) fn find(name: &str) -> Option<Charset> {
    let known = [
        (Web(web::UTF_8), "UTF-8 csUTF8"),
        (Web(web::UTF_16BE), "UTF-16BE csUTF16BE"),
        (Web(web::UTF_16LE), "UTF-16LE csUTF16LE"),
        (Utf16, "UTF-16 csUTF16"),
        (
            Ascii,
            "US-ASCII iso-ir-6 ANSI_X3.4-1968 ANSI_X3.4-1986 ISO_646.irv:1991 ISO646-US us IBM367 cp367 csASCII",
        ),
        (
            Latin(web::WINDOWS_1252),
            "ISO-8859-1 ISO_8859-1 ISO_8859-1:1987 iso-ir-100 latin1 l1 IBM819 CP819 csISOLatin1",
        ),
        (
            Web(web::ISO_8859_2),
            "ISO-8859-2 ISO_8859-2 ISO_8859-2:1987 iso-ir-101 latin2 l2 csISOLatin2",
        ),
        (
            Web(web::ISO_8859_3),
            "ISO-8859-3 ISO_8859-3 ISO_8859-3:1988 iso-ir-109 latin3 l3 csISOLatin3",
        ),
        (
            Web(web::ISO_8859_4),
            "ISO-8859-4 ISO_8859-4 ISO_8859-4:1988 iso-ir-110 latin4 l4 csISOLatin4",
        ),
        (
            Web(web::ISO_8859_5),
            "ISO-8859-5 ISO_8859-5 ISO_8859-5:1988 iso-ir-144 cyrillic csISOLatinCyrillic",
        ),
        (
            Web(web::ISO_8859_6),
            "ISO-8859-6 ISO_8859-6 ISO_8859-6:1987 iso-ir-127 ECMA-114 ASMO-708 arabic csISOLatinArabic",
        ),
        (
            Web(web::ISO_8859_6),
            "ISO-8859-6-E ISO_8859-6-E csISO88596E ISO-8859-6-I ISO_8859-6-I csISO88596I",
        ),
        (
            Web(web::ISO_8859_7),
            "ISO-8859-7 ISO_8859-7 ISO_8859-7:1987 iso-ir-126 ELOT_928 ECMA-118 greek greek8 csISOLatinGreek",
        ),
        (
            Web(web::ISO_8859_8),
            "ISO-8859-8 ISO_8859-8 ISO_8859-8:1988 iso-ir-138 hebrew csISOLatinHebrew",
        ),
        (
            Web(web::ISO_8859_8),
            "ISO-8859-8-E ISO_8859-8-E csISO88598E ISO-8859-8-I ISO_8859-8-I csISO88598I",
        ),
        (
            Latin(web::WINDOWS_1254),
            "ISO-8859-9 ISO_8859-9 ISO_8859-9:1989 iso-ir-148 latin5 l5 csISOLatin5",
        ),
        (Web(web::ISO_8859_10), "ISO-8859-10 ISO_8859-10:1992 iso-ir-157 latin6 l6 csISOLatin6"),
        (Web(web::ISO_8859_13), "ISO-8859-13 csISO885913"),
        (
            Web(web::ISO_8859_14),
            "ISO-8859-14 ISO_8859-14 ISO_8859-14:1998 iso-ir-199 latin8 l8 iso-celtic csISO885914",
        ),
        (Web(web::ISO_8859_15), "ISO-8859-15 ISO_8859-15 Latin-9 csISO885915"),
        (
            Web(web::ISO_8859_16),
            "ISO-8859-16 ISO_8859-16 ISO_8859-16:2001 iso-ir-226 latin10 l10 csISO885916",
        ),
        (Web(web::WINDOWS_874), "windows-874 cswindows874"),
        (Web(web::WINDOWS_1250), "windows-1250 cswindows1250"),
        (Web(web::WINDOWS_1251), "windows-1251 cswindows1251"),
        (Web(web::WINDOWS_1252), "windows-1252 cswindows1252"),
        (Web(web::WINDOWS_1253), "windows-1253 cswindows1253"),
        (Web(web::WINDOWS_1254), "windows-1254 cswindows1254"),
        (Web(web::WINDOWS_1255), "windows-1255 cswindows1255"),
        (Web(web::WINDOWS_1256), "windows-1256 cswindows1256"),
        (Web(web::WINDOWS_1257), "windows-1257 cswindows1257"),
        (Web(web::WINDOWS_1258), "windows-1258 cswindows1258"),
        (Web(web::KOI8_R), "KOI8-R csKOI8R"),
        (Web(web::KOI8_U), "KOI8-U csKOI8U"),
        (Web(web::MACINTOSH), "macintosh mac csMacintosh"),
        (Web(web::IBM866), "IBM866 cp866 866 csIBM866"),
        (Own(asian::encode_shift_jis, asian::decode_shift_jis), "Shift_JIS MS_Kanji csShiftJIS"),
        (
            Own(asian::encode_euc_jp, |bytes| Web(web::EUC_JP).decode(bytes)),
            "EUC-JP Extended_UNIX_Code_Packed_Format_for_Japanese csEUCPkdFmtJapanese",
        ),
        (
            Own(shifting::encode_iso_2022_jp, shifting::decode_iso_2022_jp),
            "ISO-2022-JP csISO2022JP",
        ),
        (Web(web::EUC_KR), "EUC-KR csEUCKR"),
        (Own(asian::encode_gbk, asian::decode_gbk), "GBK CP936 MS936 windows-936 csGBK"),
        (Own(asian::encode_gb18030, asian::decode_gb18030), "GB18030 csGB18030"),
        (Own(shifting::encode_hz, shifting::decode_hz), "HZ-GB-2312"),
        (Own(asian::encode_big5, |bytes| Web(web::BIG5).decode(bytes)), "Big5 csBig5"),
        (
            Listed(page::IBM037),
            "IBM037 cp037 ebcdic-cp-us ebcdic-cp-ca ebcdic-cp-wt ebcdic-cp-nl csIBM037",
        ),
        (Listed(page::IBM1047), "IBM1047 IBM-1047 csIBM1047"),
        (Listed(page::IBM01140), "IBM01140 CCSID01140 CP01140 ebcdic-us-37+euro csIBM01140"),
        (Listed(page::IBM437), "IBM437 cp437 437 csPC8CodePage437"),
        (Listed(page::IBM850), "IBM850 cp850 850 csPC850Multilingual"),
        (Listed(page::IBM852), "IBM852 cp852 852 csPCp852"),
        (Listed(page::IBM855), "IBM855 cp855 855 csIBM855"),
        (Listed(page::IBM00858), "IBM00858 CCSID00858 CP00858 PC-Multilingual-850+euro csIBM00858"),
        (Listed(page::IBM860), "IBM860 cp860 860 csIBM860"),
        (Listed(page::IBM862), "IBM862 cp862 862 csPC862LatinHebrew"),
        (Listed(page::IBM863), "IBM863 cp863 863 csIBM863"),
        (Listed(page::IBM865), "IBM865 cp865 865 csIBM865"),
    ];
    let is_named = |names: &str| names.split(' ').any(|own| own.eq_ignore_ascii_case(name));
    known.into_iter().find(|(_, names)| is_named(names)).map(|(charset, _)| charset)
}
