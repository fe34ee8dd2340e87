//! The trees of expressions and the text of templates.

use plumb_syntax::ExprKind;

use crate::sketch::sketch;
use crate::{body, expr};

#[track_caller]
fn check(text: &str, tree: &str) {
    assert_eq!(sketch(&expr(text)), tree, "{text}");
}

#[test]
fn operators_group_by_precedence_and_chain_flat() {
    check("1 - 2 + 3 * 4 % 5", "(1 - 2 + (3 * 4 % 5))");
    check("a || b && c == d < e + f", "(a || (b && (c == (d < (e + f)))))");
    check("a * b + c > d", "(((a * b) + c) > d)");
    check("!a.b && -c[0] < 1", "(Not(a.b) && (Negate(c[0]) < 1))");
    check("a ? b : c ? d : e", "Conditional(a, b, Conditional(c, d, e))");
    check("a-1 -1", "(a-1 - 1)");
}

#[test]
fn static_steps_belong_to_the_variable() {
    check("a.b[\"c\"].0[i].d", "<a.b[\"c\"][0]>[i].d");
    check("f(a, b...).c", "<f(a, b...)>.c");
    check("provider::x::y()", "provider::x::y()");
}

#[test]
fn the_two_splats_reach_differently() {
    check("a[*].b[0].c[*].d", "<a>*(.b[0].c*(.d))");
    check("a.*.b.0[1].c", "<a>*(.b[0])[1].c");
}

#[test]
fn object_keys_are_bare_unless_in_parentheses() {
    check(
        "{a = 1, (b) : 2\n null = 3\n c.d = 4}",
        "Object(key:a, 1, Parens(b), 2, key:null, 3, key:c.d, 4)",
    );
}

#[test]
fn the_null_provider_can_be_named() {
    assert_eq!(expr("null.other").as_traversal().unwrap().to_string(), "null.other");
    check("{ null.a = null.b }", "Object(key:null.a, <null>.b)");
    assert!(expr("a[b].c").as_traversal().is_err());
}

#[test]
fn the_type_given_to_convert_holds_no_references_or_calls() {
    let parsed = expr("convert(f(a), list(string))");
    assert_eq!(parsed.traversals().iter().map(|it| &*it.root).collect::<Vec<_>>(), ["a"]);
    assert_eq!(parsed.calls().iter().map(|it| &*it.name).collect::<Vec<_>>(), ["convert", "f"]);
}

#[test]
fn quoted_strings_decode_escapes() {
    check(r#""a\tb\"\\\u00e9\U0001F680""#, "\"a\\tb\\\"\\\\é🚀\"");
    check(r#""$${a} %%{b} $ $$ $a \u0024{a} $$${1}""#, r#""${a} %{b} $ $$ $a ${a} $${1}""#);
}

#[test]
fn only_a_lone_interpolation_keeps_its_type() {
    check(r#""${~ a ~}""#, "Interpolation(a)");
    check(r#"" ${~ a ~} ""#, r#"Template("", a, "")"#);
    check(r#""%{ if a }${b}%{ endif }""#, r#"Template(Conditional(a, Template(b), ""))"#);
    check(r#""%{ for k, v in a }${v},%{ endfor }""#, r#"Template(Join(For(a, Template(v, ","))))"#);
}

#[test]
fn heredocs_keep_their_line_endings_and_backslashes() {
    check("<<E\r\na\\n\r\nE2\r\n  E\r\n", r#""a\\n\r\nE2\r\n""#);
    check("<<E\nE", r#""""#);
}

#[test]
fn indented_heredocs_lose_their_smallest_margin() {
    check("<<-E\n    a\n\n  \n       \n      b\n  E\n", r#""a\n\n  \n       \n  b\n""#);
    check("<<-E\n    a\n${b}\n    E\n", r#"Template("    a\n", b, "\n")"#);
    check("<<-E\n    a\n  ${b} c\n    E\n", r#"Template("  a\n", b, " c\n")"#);
}

#[test]
fn strip_markers_stop_at_the_end_of_a_line() {
    check("<<E\n${a ~}  \n\n  b\n\n${~ c}\nE\n", r#"Template(a, "\n  b\n", c, "\n")"#);
    check("<<-E\n  x\n  ${a ~}\n    y\n  E\n", r#"Template("x\n", a, "    y\n")"#);
}

#[test]
fn a_strip_marker_spares_one_space_after_a_sigil() {
    check("<<E\n9% \n${~ a}\nE\n", r#"Template("9% ", a, "\n")"#);
    check("<<E\r\nx$\r\n${~ a}\r\nE\r\n", r#"Template("x$\r", a, "\r\n")"#);
    check("<<E\r\n$$\r\n${~ a}\r\nE\r\n", r#"Template("$$", a, "\r\n")"#);
    check("<<E\n9%  \n${~ a}\nE\n", r#"Template("9%", a, "\n")"#);
}

#[test]
fn an_accent_on_the_margin_goes_with_it() {
    check("<<-E\n  \u{301}a\nE\n", r#""a\n""#);
}

#[test]
fn a_json_string_loses_its_byte_order_mark_only_as_a_template() {
    let file = body("a.tf.json", r#"{"a": "\ufeffx"}"#);
    let string = file.expressions()[0];
    let ExprKind::JsonString { template: Ok(template), .. } = string.kind() else {
        panic!("a template")
    };
    assert_eq!(template.as_literal_str(), Some("x"));
    assert_eq!(string.verbatim().as_literal_str(), Some("\u{feff}x"));
}

#[test]
fn a_template_file_is_plain_text_after_a_lone_carriage_return() {
    let template =
        plumb_syntax::parse_template(&plumb_syntax::Source::new("t", "${a}\r\n${b}\r${c}"))
            .unwrap();
    assert_eq!(sketch(&template), r#"Template(a, "\r\n", b, "\r${c}")"#);
}

#[test]
fn free_variables_leave_out_those_that_a_for_binds() {
    let parsed = expr(
        "[for k, v in v.all : { (k) = v.a[var.i], b = \"%{ for w in v }${w}${z}%{ endfor }\" } if k]",
    );
    let found: Vec<String> = parsed.traversals().iter().map(ToString::to_string).collect();
    assert_eq!(found, ["v.all", "var.i", "z"]);
}

#[test]
fn json_strings_are_templates_references_or_plain_text() {
    let file =
        body("a.tf.json", r#"{"a": {"${k}": "${x.y}"}, "b": "x.y[0]", "c": "\ud83d\ude80\ud83d"}"#);
    let [a, b, c] = file.expressions()[..] else { panic!("three properties") };
    assert_eq!(a.traversals().iter().map(|it| it.span.text()).collect::<Vec<_>>(), ["k", "x.y"]);
    assert_eq!(sketch(&a.verbatim()), r#"Object("${k}", "${x.y}")"#);
    assert_eq!(b.as_traversal().unwrap().to_string(), "x.y[0]");
    assert_eq!(c.as_literal_str(), Some("🚀\u{fffd}"));
    assert!(expr("\"x.y\"").as_traversal().is_err());
}

#[test]
fn quoting_reads_back_as_the_same_text() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let text: String = (0..6)
            .filter_map(|_| {
                random.choice("$%{}~\\\"\n\u{7}\u{a0}\u{e0001}é a".chars().collect::<Vec<_>>())
            })
            .collect();
        assert_eq!(expr(&plumb_syntax::quote(&text)).as_literal_str(), Some(text.as_str()));
    }
}
