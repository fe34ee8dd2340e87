//! Work on large values is done once, and never for the wrong value.

use std::cell::Cell;

use crate::{Marks, Number, Reuse, Tag, Type, Value, convert, unify};

fn large() -> Value {
    Value::tuple((0..100).map(Value::from))
}

#[test]
fn only_repeated_large_inputs_are_kept() {
    let computations = |inputs: &dyn Fn() -> Value| {
        let (reuse, count) = (Reuse::default(), Cell::new(0));
        (0..10).for_each(|_| reuse.get(&[inputs()], &[], || count.set(count.get() + 1)));
        count.get()
    };
    let constant = large();
    assert_eq!(computations(&|| constant.clone()), 2);
    assert_eq!(computations(&large), 10);
    assert_eq!(computations(&|| Value::tuple([])), 10);
}

#[test]
fn equal_inputs_that_can_be_told_apart_share_no_result() {
    let (reuse, constant) = (Reuse::default(), large());
    let zero = Value::from(0);
    let twins = [
        zero.clone(),
        zero.clone().sensitive(),
        zero.clone().ephemeral(),
        zero.clone().with_marks(&Marks::tag(Tag(1))),
        Number::ZERO.negate().into(),
        Number::ZERO.with_precision(512).into(),
        Value::tuple([zero.clone()]),
        Value::tuple([zero.sensitive()]),
        Value::null(Type::String),
        Value::null(Type::Number),
    ];
    for (position, twin) in twins.iter().enumerate() {
        for _ in 0..3 {
            assert_eq!(reuse.get(&[constant.clone(), twin.clone()], &[], || position), position);
        }
    }
}

#[test]
fn a_large_constant_is_unified_and_converted_once_even_inside_a_fresh_value() {
    let constant = large();
    let converted = || {
        let holder = Value::object([("a", constant.clone())]);
        let other = Type::object([("a", Type::tuple([Type::String]))]);
        convert(&holder, &unify(&[holder.ty().clone(), other]).unwrap()).unwrap()
    };
    let [_, second, third] = [(); 3].map(|()| converted().attr("a").unwrap().clone());
    assert_eq!(second.ty(), &Type::list(Type::String));
    assert!(std::ptr::eq(second.elements().unwrap(), third.elements().unwrap()));
}

#[test]
fn a_value_takes_three_words() {
    assert_eq!(size_of::<Value>(), 3 * size_of::<usize>());
}
