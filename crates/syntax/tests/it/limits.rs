//! No input overflows the stack or panics.

use plumb_syntax::{MAX_DEPTH, Source};

use crate::{body, parse};

const NESTINGS: [(&str, &str); 12] = [
    ("(", ")"),
    ("[", "]"),
    ("{a = ", "}"),
    ("f(", ")"),
    ("!", ""),
    ("a ? b : ", ""),
    ("\"${", "}\""),
    ("a[", "]"),
    ("[for a in b : ", "]"),
    ("1 + (", ")"),
    ("(", " * 1 + 1 < 1 == 1 && 1 || 1)"),
    ("", "[*]"),
];

fn nested(open: &str, close: &str, levels: usize) -> String {
    format!("{}x{}", open.repeat(levels), close.repeat(levels))
}

#[test]
fn nesting_past_the_limit_is_refused() {
    let many = 20 * MAX_DEPTH;
    let mut texts = NESTINGS
        .map(|(open, close)| ("a.tf", format!("a = {}", nested(open, close, many))))
        .to_vec();
    texts.push(("a.tf", format!("a = \"{}\"", nested("%{ if a }", "%{ endif }", many))));
    texts.push(("a.tf", "b {\n".repeat(many) + &"}\n".repeat(many)));
    texts.push(("a.tf.json", "[".repeat(many)));
    for (name, text) in texts {
        let found: Vec<String> = parse(name, &text).1.into_iter().map(|it| it.summary).collect();
        assert_eq!(found, ["Nesting too deep"], "{}", &text[..30]);
    }
}

#[test]
fn nesting_far_beyond_real_use_is_accepted() {
    for (open, close) in NESTINGS {
        assert_eq!(
            body("a.tf", &format!("a = {}", nested(open, close, 32))).expressions().len(),
            1
        );
    }
}

#[test]
fn long_chains_are_not_nesting() {
    for link in [" + x", " && x", ".b", "[x]"] {
        let file = body("a.tf", &format!("a = x{}", link.repeat(20_000)));
        let expected = if link == ".b" { 1 } else { 20_001 };
        assert_eq!(file.expressions()[0].traversals().len(), expected);
    }
}

#[test]
fn random_token_soup_is_refused_or_formats_to_valid_text() {
    let words = [
        "a", "a = ", "b {\n", "}\n", "\n", " ", "\"", "${", "%{", "~}", "{", "}", "[", "]", "(",
        ")", "<<-E\n", "E\n", "1", ".", "*", "-", ",", "for ", " in ", "if ", "endif", ":", "?",
        "\\", "é", "#", "/*", "*/", "\r", "=",
    ];
    let mut random = fastrand::Rng::with_seed(2);
    let mut valid = 0;
    for _ in 0..20_000 {
        let soup: String = (0..random.usize(..9)).filter_map(|_| random.choice(words)).collect();
        parse("a.tf.json", &soup);
        if let Ok(formatted) = plumb_syntax::format(&Source::new("a.tf", format!("z = {soup}"))) {
            assert!(parse("a.tf", &formatted).1.is_empty(), "{soup:?}");
            valid += 1;
        }
    }
    assert!(valid > 100, "{valid}");
}

#[test]
fn a_number_out_of_range_names_the_limit() {
    for (name, text) in [("a.tf", "a = 1e39457"), ("a.tf.json", r#"{"a": 1e39457}"#)] {
        let mut diagnostics = plumb_syntax::Diagnostics::new();
        plumb_syntax::parse_file(&Source::new(name, text), &mut diagnostics);
        assert!(diagnostics.to_string().contains("1e39456"), "{diagnostics}");
    }
}
