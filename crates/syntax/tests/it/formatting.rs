//! Formatting. The expected files are what the peers write.

use plumb_syntax::Source;

fn format(text: &str) -> String {
    plumb_syntax::format(&Source::new("a.tf", text)).unwrap()
}

#[test]
fn line_endings_are_kept() {
    assert_eq!(format("a=1 # c\r\nbcd  =2\r\n"), "a   = 1 # c\r\nbcd = 2\r\n");
}

#[test]
fn every_rule_gives_the_peers_bytes() {
    assert_eq!(format(include_str!("formatting/untidy.hcl")), include_str!("formatting/tidy.hcl"));
}

#[test]
fn steps_are_not_joined_into_a_number() {
    assert_eq!(format("a = [b.0 .1, b.0 .e2, b.0 .end]\n"), "a = [b.0. 1, b.0. e2, b.0.end]\n");
}

#[test]
fn text_with_errors_is_not_formatted() {
    assert!(plumb_syntax::format(&Source::new("a.tf", "a = [")).is_err());
}
