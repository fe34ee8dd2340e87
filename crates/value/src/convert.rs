//! Converting a value to a type constraint.
//!
//! The types are checked first, so a conversion that could never work fails for a null, an
//! unknown and an empty collection too.

use std::slice::from_ref;

use crate::error::Error;
use crate::number::{Number, NumberError};
use crate::path::Step;
use crate::refinement::Refinement;
use crate::reuse::Reuse;
use crate::text::Name;
use crate::types::{ObjectType, Type};
use crate::unify::{members, unify};
use crate::value::{Kind, Value};

/// Converts a value, which keeps its marks. An optional attribute that is absent becomes null:
/// call [`apply_defaults`](crate::apply_defaults) first to give it its default.
pub fn convert(value: &Value, to: &Type) -> Result<Value, Error> {
    checked(value, to, Rules::Exact)
}

/// As [`convert`], for a function's argument or a conditional's result, with the peers' two lapses:
///
/// - A set with unknown elements becomes an unknown list of the set's own element type.
/// - A null stops being secret in a converted object or set, or in a list made of a collection.
pub fn convert_operand(value: &Value, to: &Type) -> Result<Value, Error> {
    checked(value, to, Rules::Operand)
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rules {
    Exact,
    Operand,
}

impl Rules {
    fn moved(self, part: Value) -> Value {
        if self == Rules::Operand { part.disclose_null() } else { part }
    }
}

fn checked(value: &Value, to: &Type, rules: Rules) -> Result<Value, Error> {
    if to.is_dynamic() || to.is_primitive() && value.ty() == to {
        return Ok(value.clone());
    }
    check(value.ty(), to)
        .and_then(|()| apply(value, to, rules))
        .map_err(|error| hide_secret_keys(error, value))
}

/// Whether some value of the first type converts to the second.
pub fn can_convert(from: &Type, to: &Type) -> bool {
    check(from, to).is_ok()
}

/// The keys of a secret map are secret too, so the error's path stops short of them.
fn hide_secret_keys(mut error: Error, value: &Value) -> Error {
    let mut holder = Some(value);
    let mut secret = false;
    let shown = error.path.steps().iter().position(|step| {
        secret |= holder.is_some_and(|holder| holder.is_sensitive() || holder.is_ephemeral());
        holder = holder.and_then(|holder| holder.child(step));
        secret && matches!(step, Step::Key(_))
    });
    error.path.0.truncate(shown.unwrap_or(usize::MAX));
    error
}

fn check(from: &Type, to: &Type) -> Result<(), Error> {
    thread_local!(static CHECKED: Reuse<Result<(), Error>> = Reuse::default());
    if from.depth() == 0 {
        return check_anew(from, to);
    }
    CHECKED.with(|checked| checked.get(&[], &[from.clone(), to.clone()], || check_anew(from, to)))
}

fn check_anew(from: &Type, to: &Type) -> Result<(), Error> {
    match (from, to) {
        _ if from == to => Ok(()),
        (_, Type::Dynamic)
        | (Type::Dynamic, _)
        | (Type::Number | Type::Bool, Type::String)
        | (Type::String, Type::Number | Type::Bool) => Ok(()),
        (Type::List(from) | Type::Set(from), Type::List(to) | Type::Set(to))
        | (Type::Map(from), Type::Map(to)) => check(from, to).map_err(|error| Error {
            path: Default::default(),
            message: format!("in each element, {error}"),
        }),
        (Type::Tuple(tuple), Type::List(_) | Type::Set(_)) => {
            let element = element_type(from, to)?;
            tuple.iter().enumerate().try_for_each(|(index, from)| {
                check(from, &element).map_err(|error| error.within(Step::Index(index)))
            })
        }
        (Type::Object(object), Type::Map(_)) => {
            let element = element_type(from, to)?;
            object.iter().try_for_each(|(key, from)| {
                check(from, &element).map_err(|error| error.within(Step::Key(key.clone())))
            })
        }
        (Type::Tuple(from), Type::Tuple(to)) if from.len() != to.len() => Err(Error::new(format!(
            "a tuple of length {} is required, not one of length {}",
            to.len(),
            from.len()
        ))),
        (Type::Tuple(from), Type::Tuple(to)) => {
            from.iter().zip(to.iter()).enumerate().try_for_each(|(index, (from, to))| {
                check(from, to).map_err(|error| error.within(Step::Index(index)))
            })
        }
        (Type::Object(from), Type::Object(to)) => {
            require_attributes(to, |name| from.get(name).is_some())?;
            to.iter().try_for_each(|(name, to)| {
                let checked = from.get(name).map_or(Ok(()), |from| check(from, to));
                checked.map_err(|error| error.within(Step::Attr(name.clone())))
            })
        }
        // Whether the map has a key for an optional attribute is up to the value.
        (Type::Map(from), Type::Object(to)) => {
            to.iter().filter(|(name, _)| !to.is_optional(name)).try_for_each(|(name, to)| {
                check(from, to).map_err(|error| error.within(Step::Attr(name.clone())))
            })
        }
        _ => Err(mismatch(from, to)),
    }
}

fn mismatch(from: &Type, to: &Type) -> Error {
    Error::new(format!("{} is required, not {}", to.with_article(), from.with_article()))
}

fn mixed_elements() -> Error {
    Error::new("all elements must have the same type")
}

fn require_attributes(object: &ObjectType, present: impl Fn(&str) -> bool) -> Result<(), Error> {
    let absent = object.iter().filter(|(name, _)| !present(name) && !object.is_optional(name));
    match &absent.map(|(name, _)| format!("{name:?}")).collect::<Vec<_>>()[..] {
        [] => Ok(()),
        [one] => Err(Error::new(format!("the attribute {one} is required"))),
        many => Err(Error::new(format!("the attributes {} are required", many.join(", ")))),
    }
}

/// The element type for converting `from` to the collection `to`, with a bare `any` settled.
fn element_type(from: &Type, to: &Type) -> Result<Type, Error> {
    if let Some(element) = to.element().filter(|element| !element.is_dynamic()) {
        return Ok(element.clone());
    }
    let members = members(from);
    if members.iter().all(Type::is_dynamic) {
        return Ok(Type::Dynamic);
    }
    let settled = |element: &Type| !element.is_dynamic() || to.is_mapping();
    unify(&members).filter(settled).ok_or_else(mixed_elements)
}

/// Converts a value whose type has passed `check`.
fn apply(value: &Value, to: &Type, rules: Rules) -> Result<Value, Error> {
    thread_local!(static APPLIED: [Reuse<Result<Value, Error>>; 2] = Default::default());
    if value.depth() == 0 {
        return apply_anew(value, to, rules);
    }
    let compute = || apply_anew(value, to, rules);
    APPLIED.with(|applied| applied[rules as usize].get(from_ref(value), from_ref(to), compute))
}

fn apply_anew(value: &Value, to: &Type, rules: Rules) -> Result<Value, Error> {
    let from = value.ty();
    if to.is_dynamic() || from == to {
        return Ok(value.clone());
    }
    let converted = match (value.kind(), to) {
        (Kind::Null, _) => Value::null(resolve(from, to)),
        (Kind::Unknown(refinement), _) => convert_unknown(from, refinement, resolve(from, to)),
        (Kind::Bool(value), Type::String) => Value::string(value.to_string()),
        (Kind::Number(number), Type::String) => Value::string(number.to_string()),
        (Kind::String(text), Type::Number) => Value::number(parse_number(text)?),
        (Kind::String("true" | "1"), Type::Bool) => Value::bool(true),
        (Kind::String("false" | "0"), Type::Bool) => Value::bool(false),
        (Kind::String(_), Type::Bool) => {
            return Err(Error::new(
                "a bool is required: only \"true\" and \"false\" convert to one",
            ));
        }
        // Which elements there are, and so their positions, is still open.
        (Kind::Set([_, _, ..]), Type::List(_)) if !value.is_wholly_known() => {
            Value::unknown(match (rules, from) {
                (Rules::Operand, Type::Set(element)) => Type::List(element.clone()),
                _ => resolve(from, to),
            })
        }
        (_, Type::List(_) | Type::Set(_) | Type::Map(_)) => to_collection(value, to, rules)?,
        (Kind::Tuple(_), Type::Tuple(_)) => value.try_map_children(|step, item| {
            apply(item, to.child(&step).unwrap_or(to), rules).map_err(|error| error.within(step))
        })?,
        (Kind::Object(_) | Kind::Map(_), Type::Object(object)) => to_object(value, object, rules)?,
        _ => return Err(mismatch(from, to)),
    };
    Ok(converted.with_marks(value.marks()))
}

fn parse_number(text: &str) -> Result<Number, Error> {
    Number::parse(text).map_err(|error| match error {
        NumberError::Range => Error::new(format!("the string holds a number, but {error}")),
        _ => Error::new("a number is required, and the string does not hold one"),
    })
}

fn to_collection(value: &Value, to: &Type, rules: Rules) -> Result<Value, Error> {
    let mut element = element_type(value.ty(), to)?;
    let mut items = value
        .children()
        .map(|(step, item)| {
            apply(item, &element, rules).map_err(|error| match step {
                Step::Attr(key) => error.within(Step::Key(key)),
                step => error.within(step),
            })
        })
        .collect::<Result<Vec<Value>, Error>>()?;
    if matches!(to, Type::Set(_)) || matches!(value.kind(), Kind::List(_) | Kind::Set(_)) {
        items = items.into_iter().map(|item| rules.moved(item)).collect();
    }
    // An `any` deeper in the element type may have been settled differently by each element.
    let wanted = element.without_optional();
    let astray =
        !value.is_wholly_known() && items.iter().any(|item| !item.ty().conforms_to(&wanted));
    if astray || element.has_dynamic() && !items.is_empty() {
        let reconciles = match to {
            Type::List(_) => matches!(value.kind(), Kind::Tuple(_)),
            Type::Map(_) => element.is_collection() || element.is_mapping(),
            _ => false,
        };
        if reconciles {
            (element, items) = unify_values(&items, rules)?;
        }
        if astray {
            element = Type::Dynamic;
        }
        require_one_type(&element, items.iter())?;
    }
    let ty = if to.element() == Some(&element) { to.clone() } else { to.with_element(element) };
    Ok(collect(&ty, value, items))
}

/// Converts values to their common type.
pub(crate) fn unify_values(items: &[Value], rules: Rules) -> Result<(Type, Vec<Value>), Error> {
    let types: Vec<Type> = items.iter().map(|item| item.ty().clone()).collect();
    let common = unify(&types).ok_or_else(mixed_elements)?;
    let items = items.iter().map(|item| apply(item, &common, rules)).collect::<Result<_, _>>()?;
    Ok((common, items))
}

/// A collection of the type `ty`. A map takes its keys from `keyed`.
pub(crate) fn collect(ty: &Type, keyed: &Value, items: Vec<Value>) -> Value {
    let keys = keyed.entries().unwrap_or_default().iter().map(|(key, _)| key.clone());
    match ty {
        Type::Map(_) => Value::map_of(ty, keys.zip(items)),
        _ => Value::sequence_of(ty, items),
    }
}

fn to_object(value: &Value, object: &ObjectType, rules: Rules) -> Result<Value, Error> {
    require_attributes(object, |name| value.attr(name).is_some())?;
    let attrs = object.iter().map(|(name, ty)| {
        let attr = match value.attr(name) {
            Some(attr) if value.ty().is_collection() => checked(attr, ty, rules),
            Some(attr) => apply(attr, ty, rules).map(|attr| rules.moved(attr)),
            None => Ok(Value::null(ty.clone())),
        };
        Ok((name.clone(), attr.map_err(|error| error.within(Step::Attr(name.clone())))?))
    });
    Ok(Value::object(attrs.collect::<Result<Vec<_>, Error>>()?))
}

/// `to`, with each `any` in it replaced by what `from` has in that place.
fn resolve(from: &Type, to: &Type) -> Type {
    let at = |step: Step, to: &Type| from.child(&step).map_or(to.clone(), |from| resolve(from, to));
    match to {
        _ if from.is_dynamic() || !to.has_dynamic() => to.clone(),
        Type::List(element) | Type::Set(element) | Type::Map(element) => {
            to.with_element(resolve(&unify(&members(from)).unwrap_or(Type::Dynamic), element))
        }
        Type::Tuple(tuple) => {
            Type::tuple(tuple.iter().enumerate().map(|(i, ty)| at(Step::Index(i), ty)))
        }
        Type::Object(object) => Type::object(
            object.iter().map(|(name, ty)| (name.clone(), at(Step::Attr(name.clone()), ty))),
        ),
        _ => from.clone(),
    }
}

/// Keeps what is known of the value's nullness and length.
fn convert_unknown(from: &Type, known: &Refinement, to: Type) -> Value {
    let (mut min_length, max_length) = match from {
        Type::Tuple(tuple) => (tuple.len(), Some(tuple.len())),
        Type::Object(object) => (object.len(), Some(object.len())),
        _ => (known.min_length, known.max_length),
    };
    if matches!(to, Type::Set(_)) {
        min_length = min_length.min(1);
    }
    let not_null = known.not_null;
    Value::refined(to, Refinement { not_null, min_length, max_length, ..Refinement::NONE })
}

/// Decoders build collections through these. Where the type has `Dynamic`, the input names the type
/// of each part, but not of an empty or null one, so the elements have to be reconciled.
impl Value {
    pub(crate) fn decoded_sequence(ty: &Type, items: Vec<Value>) -> Result<Value, Error> {
        Ok(Value::sequence_of(ty, reconcile(ty, items)?))
    }

    pub(crate) fn decoded_map(ty: &Type, entries: Vec<(Name, Value)>) -> Result<Value, Error> {
        let (keys, items): (Vec<Name>, Vec<Value>) = entries.into_iter().unzip();
        Ok(Value::map_of(ty, keys.into_iter().zip(reconcile(ty, items)?)))
    }
}

fn reconcile(collection: &Type, items: Vec<Value>) -> Result<Vec<Value>, Error> {
    let element = collection.element().unwrap_or(&Type::Dynamic);
    if require_one_type(element, items.iter()).is_ok() {
        return Ok(items);
    }
    let filled = |a: Type, b: &Type| resolve(b, &a);
    let common = items.iter().map(Value::ty).fold(element.clone(), filled);
    let fitted = |item: &Value| match common.conforms_to(item.ty()) {
        true => apply(item, &common, Rules::Exact),
        false => Err(mixed_elements()),
    };
    items.iter().map(fitted).collect()
}

fn require_one_type<'a>(
    element: &Type,
    items: impl Iterator<Item = &'a Value>,
) -> Result<(), Error> {
    let mut types = items.map(Value::ty).filter(|ty| !ty.is_dynamic());
    match element.has_dynamic() && types.next().is_some_and(|first| types.any(|ty| ty != first)) {
        true => Err(mixed_elements()),
        false => Ok(()),
    }
}
