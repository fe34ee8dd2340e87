//! Functions over sets.

use plumb_value::{Refinement, Type, Value, convert_operand, unify};

use super::args::{Args, is_untyped};
use super::declare::MarkRule::ByBody;
use super::declare::{Function, Param, any, function};
use super::error::{CallError, Result};
use super::limits::{check_elements, check_parts};
use super::lists::has_known_length;
use super::search;

/// The peers promise nothing about the length of a product that might be longer than this.
const MAX_PROMISED_LENGTH: usize = 2048;
const NOTHING_IN_COMMON: &str = "the sets' elements must have a type in common";

pub(super) fn declare() -> Vec<Function> {
    let set = |name| Param::new(name, Type::set(Type::Dynamic));
    let of_sets = |name, body| {
        function(name, [set("first_set")], Type::set(Type::Dynamic), body)
            .variadic(set("other_sets"))
            .typed(common_type)
    };
    vec![
        of_sets("setintersection", |args| filter_first(args, true))
            .reusable()
            .about("Keeps the elements that all the sets have."),
        of_sets("setunion", setunion).reusable().about("Gathers the elements of all the sets."),
        function("setproduct", [], Type::Dynamic, setproduct)
            .variadic(any("sets").or_typed_unknown().marks(ByBody))
            .reusable()
            .about("Makes every combination of one element from each list or set."),
        function("setsubtract", [set("a"), set("b")], Type::set(Type::Dynamic), |args| {
            filter_first(args, false)
        })
        .typed(common_type)
        .reusable()
        .about("Keeps the elements of one set that another lacks."),
    ]
}

fn common_element(args: &Args) -> Result<Type> {
    // `[]` has no element type, and must not take the others' away.
    let typed = args
        .iter()
        .filter(|set| set.count() != Some(0) || set.ty().element() != Some(&Type::Dynamic));
    let types: Vec<Type> = typed.filter_map(|set| set.ty().element().cloned()).collect();
    if types.is_empty() {
        return Ok(Type::Dynamic);
    }
    unify(&types).ok_or_else(|| CallError::new(NOTHING_IN_COMMON))
}

fn common_type(args: &Args) -> Result<Type> {
    common_element(args).map(Type::set)
}

fn converted(args: &Args, element: &Type) -> Result<Vec<Value>> {
    let ty = Type::set(element.clone());
    let sets = args.iter().enumerate();
    sets.map(|(position, set)| {
        convert_operand(set, &ty).map_err(|error| CallError::at(position, error.to_string()))
    })
    .collect()
}

/// Sets of collections keep their types beside a set of nulls, and the peers cannot mix them.
fn require_alike(sets: &[Value]) -> Result<()> {
    match sets.windows(2).all(|pair| pair[0].ty() == pair[1].ty()) {
        true => Ok(()),
        false => Err(CallError::new(NOTHING_IN_COMMON)),
    }
}

fn setunion(args: &Args) -> Result<Value> {
    check_parts(args)?;
    let element = common_element(args)?;
    let sets = converted(args, &element)?;
    require_alike(&sets)?;
    Ok(Value::set(element, sets.iter().flat_map(Value::parts).cloned()))
}

/// The elements of the first set that all the others have, or that none of them has.
fn filter_first(args: &Args, shared: bool) -> Result<Value> {
    let element = common_element(args)?;
    let sets = converted(args, &element)?;
    if !args.wholly_known() {
        return Ok(Value::unknown(Type::set(element)));
    }
    require_alike(&sets)?;
    // Going through the smallest set is enough to find what all have.
    let smallest = sets.iter().filter(|_| shared).min_by_key(|set| set.count());
    let source = smallest.unwrap_or(&sets[0]);
    let others = || sets.iter().filter(|set| !std::ptr::eq(*set, source));
    let kept =
        source.parts().filter(|item| others().all(|set| search::holds(set, item) == Some(shared)));
    Ok(Value::set(element, kept.cloned()))
}

fn factor_type(args: &Args, position: usize) -> Result<Type> {
    match args[position].ty() {
        Type::List(element) | Type::Set(element) => Ok((**element).clone()),
        Type::Tuple(types) if types.is_empty() => Ok(Type::Dynamic),
        Type::Tuple(types) => unify(types)
            .ok_or_else(|| CallError::at(position, "its elements must have a type in common")),
        _ => Err(args.wrong_type(position, "a list or a set")),
    }
}

/// The fewest and the most elements that a sequence can turn out to have.
fn length_bounds(value: &Value) -> (usize, usize) {
    match (value.ty(), value.range()) {
        (Type::Tuple(types), _) => (types.len(), types.len()),
        (_, range) => (range.min_length, range.max_length.unwrap_or(usize::MAX)),
    }
}

fn unknown_product(args: &Args, ty: Type) -> Value {
    let has_unsure_set = args.iter().any(|factor| factor.is_known() && !has_known_length(factor));
    let (mut least, mut most) = (1, 1usize);
    for (fewest, greatest) in args.iter().map(length_bounds) {
        (least, most) = (least.min(fewest), most.saturating_mul(greatest));
        if has_unsure_set || greatest > MAX_PROMISED_LENGTH / 2 || most > MAX_PROMISED_LENGTH {
            return Value::unknown(ty);
        }
    }
    Value::refined(ty, Refinement::length_between(least, Some(most)))
}

fn setproduct(args: &Args) -> Result<Value> {
    if args.iter().any(is_untyped) {
        return Ok(Value::DYNAMIC);
    }
    Ok(product(args)?.with_marks(&args.iter().map(Value::marks).collect()))
}

fn product(args: &Args) -> Result<Value> {
    if args.len() < 2 {
        return Err(CallError::new("at least two lists or sets are required"));
    }
    let types =
        (0..args.len()).map(|position| factor_type(args, position)).collect::<Result<Vec<_>>>()?;
    let row_type = Type::tuple(types.iter().cloned());
    let is_set = args.iter().any(|factor| matches!(factor.ty(), Type::Set(_)));
    if !args.iter().all(has_known_length) {
        return Ok(unknown_product(
            args,
            if is_set { Type::set(row_type) } else { Type::list(row_type) },
        ));
    }
    let total =
        args.iter().fold(1usize, |total, factor| total.saturating_mul(factor.count().unwrap_or(0)));
    check_elements(total.saturating_mul(args.len()))?;
    let mut factors = Vec::new();
    for (position, ty) in types.iter().enumerate().filter(|_| total > 0) {
        let items = args[position].parts().map(|item| convert_operand(item, ty));
        let items = items.collect::<Result<Vec<_>, _>>();
        let items = items.map_err(|error| CallError::at(position, error.to_string()))?;
        // Where `ty` is not settled, each element has settled it in its own way.
        if items.windows(2).any(|pair| pair[0].ty() != pair[1].ty()) {
            return Err(CallError::at(position, "its elements must have a type in common"));
        }
        factors.push(items);
    }
    let rows = (0..total).map(|row| {
        let mut stride = total;
        Value::tuple(factors.iter().map(|items| {
            stride /= items.len();
            items[row / stride % items.len()].clone()
        }))
    });
    Ok(if is_set { Value::set(row_type, rows) } else { Value::list(row_type, rows) })
}
