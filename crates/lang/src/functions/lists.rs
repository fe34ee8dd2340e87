//! Functions over lists and tuples.

use plumb_value::{Bound, Kind, Marks, Refinement, Type, Value, convert_operand, unify};
use rustc_hash::FxHashSet;

use super::args::{Args, is_untyped};
use super::declare::MarkRule::{ByBody, Outer};
use super::declare::{Function, any, function, list, number};
use super::error::{CallError, Result};
use super::graphemes;
use super::search::{self, Match};

pub(super) fn declare() -> Vec<Function> {
    let (strings, anything) = (|| Type::list(Type::String), || Type::list(Type::Dynamic));
    let of_any = |name| list(name, Type::Dynamic);
    vec![
        function(
            "chunklist",
            [of_any("list").marks(Outer), number("size").marks(Outer)],
            Type::list(anything()),
            chunklist,
        )
        .typed(|args| Ok(Type::list(args[0].ty().clone())))
        .reusable()
        .about("Cuts a list into lists of a given size."),
        function("compact", [list("list", Type::String)], strings(), compact)
            .reusable()
            .about("Drops the empty strings and the nulls from a list."),
        function("concat", [], Type::Dynamic, concat)
            .variadic(any("seqs").marks(Outer))
            .typed(concat_type)
            .joining()
            .reusable()
            .about("Joins lists end to end."),
        function("distinct", [of_any("list")], anything(), distinct)
            .typed(first_type)
            .reusable()
            .about("Keeps the first of each group of equal elements."),
        function(
            "element",
            [any("list").marks(Outer).picked(), number("index")],
            Type::Dynamic,
            element,
        )
        .typed(element_type)
        .maybe_null()
        .about("Takes one element of a list, wrapping around at its ends."),
        function("flatten", [any("list").marks(ByBody)], Type::Dynamic, flatten)
            .reusable()
            .about("Replaces each nested list by its elements, at any depth."),
        function("length", [any("value").or_unknown().marks(Outer)], Type::Number, length)
            .about("Counts the elements of a collection or the characters of a string."),
        function(
            "matchkeys",
            [of_any("values"), of_any("keys"), of_any("searchset")],
            anything(),
            matchkeys,
        )
        .typed(|args| key_type(args).and_then(|_| first_type(args)))
        .about("Keeps the values whose key, at the same position in a second list, is in a third."),
        function("reverse", [any("list").marks(Outer)], Type::Dynamic, reverse)
            .typed(reverse_type)
            .reusable()
            .about("Puts the elements of a list in the opposite order."),
        function(
            "slice",
            [any("list").marks(Outer), number("start_index"), number("end_index")],
            Type::Dynamic,
            slice,
        )
        .typed(slice_type)
        .about("Takes the elements from one index up to, but without, another."),
        function("sort", [list("list", Type::String).or_unknown()], strings(), sort)
            .reusable()
            .about("Orders a list of strings by their code points."),
    ]
}

fn first_type(args: &Args) -> Result<Type> {
    Ok(args[0].ty().clone())
}

/// The elements of an argument that must be a list or a tuple.
pub(super) fn ordered<'a>(args: &'a Args, position: usize) -> Result<&'a [Value]> {
    match args[position].kind() {
        Kind::List(items) | Kind::Tuple(items) => Ok(items),
        _ => Err(not_ordered(args, position)),
    }
}

pub(super) fn not_ordered(args: &Args, position: usize) -> CallError {
    match args[position].ty() {
        Type::Set(_) => CallError::at(
            position,
            "a list is required, and a set has no order: call tolist on it first",
        ),
        _ => args.wrong_type(position, "a list or a tuple"),
    }
}

/// A tuple if `model` is one, and otherwise a list of its element type.
fn like(model: &Value, items: impl Iterator<Item = Value>) -> Value {
    match model.kind() {
        Kind::Tuple(_) => Value::tuple(items),
        _ => Value::list(model.ty().element().cloned().unwrap_or(Type::Dynamic), items),
    }
}

/// Whether a known value has a known length. Unknowns in a set may turn out to be equal.
pub(super) fn has_known_length(value: &Value) -> bool {
    match value.kind() {
        Kind::Set(items) => items.len() < 2 || value.is_wholly_known(),
        _ => value.is_known(),
    }
}

fn chunklist(args: &Args) -> Result<Value> {
    let size = args.count(1)?;
    let chunks = args.items(0).chunks(if size == 0 { usize::MAX } else { size });
    Ok(Value::list(args[0].ty().clone(), chunks.map(|chunk| like(&args[0], chunk.iter().cloned()))))
}

fn compact(args: &Args) -> Result<Value> {
    if !args.wholly_known() {
        return Ok(Value::unknown(Type::list(Type::String)));
    }
    let filled =
        args.items(0).iter().filter(|item| item.as_str().is_some_and(|text| !text.is_empty()));
    Ok(Value::list(Type::String, filled.cloned()))
}

/// The list type that all the arguments fit, if they are all lists.
fn common_list_type(args: &Args) -> Option<Type> {
    let list_type = |value: &Value| match value.kind() {
        Kind::Tuple(_) => None,
        _ => matches!(value.ty(), Type::List(_)).then(|| value.ty().clone()),
    };
    unify(&args.iter().map(list_type).collect::<Option<Vec<_>>>()?)
}

fn concat_type(args: &Args) -> Result<Type> {
    if let Some(ty) = common_list_type(args) {
        return Ok(ty);
    }
    let mut types = Vec::new();
    for (position, value) in args.iter().enumerate() {
        match (value.ty(), value.count()) {
            (Type::Tuple(elements), _) => types.extend(elements.iter().cloned()),
            (Type::List(element), Some(count)) => {
                types.extend(std::iter::repeat_n((**element).clone(), count))
            }
            (Type::List(_), None) => return Ok(Type::Dynamic),
            _ => return Err(not_ordered(args, position)),
        }
    }
    Ok(Type::tuple(types))
}

fn concat(args: &Args) -> Result<Value> {
    if args.is_empty() {
        return Err(CallError::new("at least one list is required"));
    }
    let mut items = Vec::new();
    let Some(ty) = common_list_type(args) else {
        for position in 0..args.len() {
            items.extend_from_slice(ordered(args, position)?);
        }
        return Ok(Value::tuple(items));
    };
    for (position, value) in args.iter().enumerate() {
        let converted = convert_operand(value, &ty)
            .map_err(|error| CallError::at(position, error.to_string()))?;
        if !converted.ty().conforms_to(&ty) {
            return Err(CallError::unsure_set(position, &ty));
        }
        items.extend(converted.parts().cloned());
    }
    Ok(Value::list(ty.element().cloned().unwrap_or(Type::Dynamic), items))
}

fn distinct(args: &Args) -> Result<Value> {
    if !args.wholly_known() {
        return first_type(args).map(Value::unknown);
    }
    let mut seen = FxHashSet::default();
    Ok(like(&args[0], args.items(0).iter().filter(|item| seen.insert(*item)).cloned()))
}

fn wrapped_index(args: &Args, length: usize) -> Result<usize> {
    let index = args.integer(1)?.checked_rem_euclid(length as i64);
    index.map(|index| index as usize).ok_or_else(|| CallError::at(0, "the list is empty"))
}

fn element_type(args: &Args) -> Result<Type> {
    match args[0].ty() {
        Type::List(element) => Ok((**element).clone()),
        Type::Tuple(_) if !args[1].is_known() => Ok(Type::Dynamic),
        Type::Tuple(types) => Ok(types[wrapped_index(args, types.len())?].clone()),
        _ => Err(not_ordered(args, 0)),
    }
}

fn element(args: &Args) -> Result<Value> {
    let items = ordered(args, 0)?;
    Ok(items[wrapped_index(args, items.len())?].clone())
}

fn flatten(args: &Args) -> Result<Value> {
    /// Returns whether the number of elements is known.
    fn gather(sequence: &Value, items: &mut Vec<Value>, marks: &mut Vec<Marks>) -> bool {
        marks.push(sequence.marks().clone());
        let mut known = has_known_length(sequence);
        for item in sequence.parts() {
            // The peers count a secret of unknown type as one element.
            let may_nest = is_untyped(item) && !item.is_sensitive() && !item.is_ephemeral();
            if item.elements().is_some()
                || (!item.is_known() && (may_nest || item.ty().is_sequence()))
            {
                known &= gather(item, items, marks);
            } else {
                items.push(item.clone());
            }
        }
        known
    }
    // The peers take a map for its values as long as one of them is unknown.
    if args[0].elements().is_none() && args.wholly_known() {
        return Err(args.wrong_type(0, "a list, a set or a tuple"));
    }
    let (mut items, mut marks) = (Vec::new(), Vec::new());
    let flat =
        if gather(&args[0], &mut items, &mut marks) { Value::tuple(items) } else { Value::DYNAMIC };
    Ok(flat.with_marks(&marks.into_iter().collect()))
}

fn length(args: &Args) -> Result<Value> {
    let value = &args[0];
    match value.kind() {
        Kind::String(text) => Ok(Value::number(graphemes::count(text))),
        Kind::Unknown(known) if *value.ty() == Type::String => {
            let min = Some(Bound::inclusive(graphemes::count(&known.prefix)));
            Ok(Value::refined(Type::Number, Refinement { min, ..Refinement::NONE }))
        }
        Kind::Unknown(_) if is_untyped(value) => Ok(Value::unknown(Type::Number)),
        Kind::Tuple(items) => Ok(Value::number(items.len())),
        Kind::Object(attrs) => Ok(Value::number(attrs.len())),
        _ if !value.ty().is_primitive() => Ok(value.length()),
        _ => Err(args.wrong_type(0, "a string or a collection")),
    }
}

fn key_type(args: &Args) -> Result<Type> {
    unify(&[args[1].ty().clone(), args[2].ty().clone()])
        .ok_or_else(|| CallError::at(1, "the keys and the search set must have the same type"))
}

fn matchkeys(args: &Args) -> Result<Value> {
    let ty = key_type(args)?;
    if args.items(0).len() != args.items(1).len() {
        return Err(CallError::at(1, "there must be as many keys as values"));
    }

    let converted = |position: usize| {
        convert_operand(&args[position], &ty)
            .map_err(|error| CallError::at(position, error.to_string()))
    };
    let (keys, wanted) = (converted(1)?, converted(2)?);
    if wanted.count() == Some(0) {
        return Ok(like(&args[0], std::iter::empty()));
    }
    if !args[0].is_wholly_known() || !keys.is_wholly_known() {
        return first_type(args).map(Value::unknown);
    }
    let mut kept = Vec::new();
    for (value, key) in args.items(0).iter().zip(keys.parts()) {
        match search::first_match(&wanted, key) {
            Some((_, Match::Sure)) => kept.push(value.clone()),
            // The peers give up with an empty list, not an unknown one.
            Some((_, Match::Possible)) => return Ok(like(&args[0], std::iter::empty())),
            None => {}
        }
    }
    Ok(like(&args[0], kept.into_iter()))
}

fn reverse_type(args: &Args) -> Result<Type> {
    match args[0].ty() {
        Type::Tuple(types) => Ok(Type::tuple(types.iter().rev().cloned())),
        Type::List(element) | Type::Set(element) => Ok(Type::List(element.clone())),
        _ => Err(not_ordered(args, 0)),
    }
}

fn reverse(args: &Args) -> Result<Value> {
    let items = args[0].elements().ok_or_else(|| not_ordered(args, 0))?;
    Ok(like(&args[0], items.iter().rev().cloned()))
}

/// Checks the indexes that are known, and returns their range if both are.
fn slice_range(args: &Args, length: Option<usize>) -> Result<Option<std::ops::Range<usize>>> {
    let index = |position: usize| match args[position]
        .is_known()
        .then(|| args.count(position))
        .transpose()?
    {
        Some(index) if length.is_some_and(|length| index > length) => {
            Err(CallError::at(position, "it is past the end of the list"))
        }
        index => Ok(index),
    };
    match index(1)?.zip(index(2)?) {
        Some((start, end)) if start > end => {
            Err(CallError::at(1, "it is greater than the end index"))
        }
        indexes => Ok(indexes.map(|(start, end)| start..end)),
    }
}

fn slice_type(args: &Args) -> Result<Type> {
    match args[0].ty() {
        Type::List(_) => slice_range(args, args[0].count()).and_then(|_| first_type(args)),
        Type::Tuple(types) => {
            let range = slice_range(args, Some(types.len()))?;
            Ok(range.map_or(Type::Dynamic, |range| Type::tuple(types[range].iter().cloned())))
        }
        _ => Err(not_ordered(args, 0)),
    }
}

fn slice(args: &Args) -> Result<Value> {
    let items = ordered(args, 0)?;
    let range = slice_range(args, Some(items.len()))?.unwrap_or_default();
    Ok(like(&args[0], items[range].iter().cloned()))
}

fn sort(args: &Args) -> Result<Value> {
    if !args[0].is_known() {
        return Ok(args[0].unmark());
    }
    let mut items = args.items(0).to_vec();
    if args.wholly_known() {
        args.texts(0)?;
        items.sort_by(|a, b| a.as_str().cmp(&b.as_str()));
    } else {
        items.fill(Value::unknown(Type::String));
    }
    Ok(Value::list(Type::String, items))
}
