//! Sets, marks, paths, refinements and equality.

use super::{plain, ty};
use crate::{Marks, Path, Refinement, Tag, Type, Value, convert, go_quote, json};

fn set_order(text: &str) -> String {
    json::encode_plain(&convert(&plain(text), &Type::set(Type::Dynamic)).unwrap()).unwrap()
}

#[test]
fn sets_are_in_the_order_of_the_peers() {
    assert_eq!(set_order(r#"["b", null, "B", "a", "b"]"#), r#"["B","a","b",null]"#);
    assert_eq!(set_order("[10, 9, -1.5, 9.0]"), "[-1.5,9,10]");
    assert_eq!(set_order("[[9], [10], [9]]"), "[[10],[9]]");
    assert_eq!(set_order(r#"[["a"], ["a b"]]"#), r#"[["a b"],["a"]]"#);
    // These are alike to ten digits, so they stay in the order given.
    assert_eq!(set_order("[[123456789013], [123456789012]]"), "[[123456789013],[123456789012]]");
}

#[test]
fn unknown_elements_are_never_duplicates() {
    let unknown = Value::unknown(Type::String);
    let set = Value::set(Type::String, [unknown.clone(), "a".into(), unknown]);
    assert_eq!(set.count(), Some(3));
    assert_eq!(format!("{:?}", set.length()), "unknown(number, not null, >= 1, <= 3)");
}

#[test]
fn a_set_takes_over_the_marks_of_its_elements() {
    let set = Value::set(Type::Dynamic, [Value::tuple([Value::from("a").sensitive()])]);
    assert_eq!(set.sensitive_paths(), [Path::root()]);
}

#[test]
fn strings_and_keys_are_normalized() {
    assert_eq!(Value::string("e\u{301}").as_str(), Some("é"));
    let object = Value::object([("e\u{301}", Value::from(1)), ("é", 2.into())]);
    assert_eq!((object.count(), object.attr("e\u{301}")), (Some(1), Some(&2.into())));
}

#[test]
fn marks_come_off_and_go_back_by_path() {
    let marked = [
        (Path::root().attr("a").index(1), Marks::SENSITIVE),
        (Path::root().attr("b"), Marks::tag(Tag(7))),
    ];
    let value = plain(r#"{"a": [1, 2], "b": {"c": 3}}"#).mark_paths(&marked);
    assert!(value.holds_sensitive() && !value.is_sensitive());
    assert_eq!(value.at(&Path::root().attr("b").key("c")).unwrap().marks().tags(), [Tag(7)]);
    let (bare, paths) = (value.unmark_deep(), value.marked_paths());
    assert!(!bare.has_marks());
    assert_eq!(paths, marked);
}

#[test]
fn tags_unite_in_order() {
    let of = |tags: &[u32]| Marks::from_tags(tags.iter().copied().map(Tag));
    assert_eq!(of(&[3, 1]).union(&of(&[2, 3])), of(&[1, 2, 3]));
    let all: Marks = [of(&[5]), Marks::EPHEMERAL, of(&[4, 5])].into_iter().collect();
    assert_eq!(all, of(&[4, 5]).union(&Marks::EPHEMERAL));
}

#[test]
fn debug_output_hides_secrets() {
    let value = Value::tuple([Value::from("a").sensitive(), Value::from("b").ephemeral()]);
    assert_eq!(format!("{value:?}"), "[(sensitive), (ephemeral)]");
}

#[test]
fn a_prefix_leaves_out_what_could_combine() {
    assert_eq!(Refinement::starting_with("abc").prefix, "ab");
    assert_eq!(Refinement::starting_with("web-").prefix, "web-");
}

#[test]
fn a_list_of_known_length_is_a_list_of_unknowns() {
    let list = Value::refined(ty(r#"["list","string"]"#), Refinement::length_between(2, Some(2)));
    assert_eq!(list.count(), Some(2));
    assert_eq!(json::encode_plain(&list.unknown_as_null()).unwrap(), "[null,null]");
}

#[test]
fn equality_uses_what_is_known() {
    let arn = Value::refined(Type::String, Refinement::starting_with("arn:"));
    assert_eq!(arn.known_equal(&"other".into()), Some(false));
    assert_eq!(arn.known_equal(&"arn:x".into()), None);
    assert_eq!(arn.known_equal(&Value::NULL), Some(false));
    assert_eq!(Value::null(Type::String).known_equal(&Value::null(Type::Bool)), Some(true));
}

#[test]
fn quoting_follows_go() {
    assert_eq!(
        go_quote("é\u{301}\"\x07\x7f\u{a0}\u{200d}😀"),
        "\"é\u{301}\\\"\\a\\x7f\\u00a0\\u200d😀\""
    );
}
