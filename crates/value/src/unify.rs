//! Unification: the one type to which several types can all be converted.

use crate::convert::can_convert;
use crate::reuse::Reuse;
use crate::types::Type;

/// The common type of a conditional's arms, or of the elements of a `list(any)`.
///
/// It is `Dynamic` when an untyped value stands beside collections, as nothing can be settled yet.
pub fn unify(types: &[Type]) -> Option<Type> {
    thread_local!(static UNIFIED: Reuse<Option<Type>> = Reuse::default());
    UNIFIED.with(|unified| unified.get(&[], types, || common_type(types)))
}

fn common_type(types: &[Type]) -> Option<Type> {
    let first = types.first()?;
    if types.iter().all(|ty| ty == first) {
        return Some(first.clone());
    }
    let untyped = types.iter().any(Type::is_dynamic);
    let any = |test: fn(&Type) -> bool| types.iter().any(test);
    let only = |test: fn(&Type) -> bool| types.iter().all(|ty| ty.is_dynamic() || test(ty));
    let model = types.iter().find(|ty| !ty.is_dynamic())?;
    let alike = |ty: &Type| std::mem::discriminant(ty) == std::mem::discriminant(model);

    if !model.is_primitive() && types.iter().all(|ty| ty.is_dynamic() || alike(ty)) {
        return if untyped { Some(Type::Dynamic) } else { unify_alike(model, types) };
    }
    let collection = if only(Type::is_mapping) {
        unify_with_collections(types, Type::map)
    } else if only(|ty| matches!(ty, Type::List(_) | Type::Tuple(_))) {
        unify_with_collections(types, Type::list)
    } else if any(|ty| matches!(ty, Type::Object(_))) && any(|ty| matches!(ty, Type::Tuple(_))) {
        return None;
    } else {
        None
    };
    collection.or_else(|| most_general(types))
}

/// The types that a type is directly made of.
pub(crate) fn members(ty: &Type) -> Vec<Type> {
    match ty {
        Type::Tuple(tuple) => tuple.to_vec(),
        Type::Object(object) => object.iter().map(|(_, ty)| ty.clone()).collect(),
        _ => ty.element().cloned().into_iter().collect(),
    }
}

fn accepting(target: Type, types: &[Type]) -> Option<Type> {
    types.iter().all(|ty| can_convert(ty, &target)).then_some(target)
}

/// A collection whose element type suits every member of every type.
fn pool(types: &[Type], collection: impl Fn(Type) -> Type) -> Option<Type> {
    let all: Vec<Type> = types.iter().flat_map(members).collect();
    accepting(collection(unify(&all)?), types)
}

/// Unifies types that are all lists, all sets, all maps, all tuples or all objects.
fn unify_alike(model: &Type, types: &[Type]) -> Option<Type> {
    let same_shape = |ty: &Type| match (model, ty) {
        (Type::Tuple(a), Type::Tuple(b)) => a.len() == b.len(),
        (Type::Object(a), Type::Object(b)) => a.iter().map(|a| &a.0).eq(b.iter().map(|b| &b.0)),
        _ => false,
    };
    if types.iter().all(same_shape) {
        let rows: Vec<Vec<Type>> = types.iter().map(members).collect();
        let column = |at: usize| unify(&rows.iter().map(|row| row[at].clone()).collect::<Vec<_>>());
        let columns = (0..rows[0].len()).map(column).collect::<Option<Vec<Type>>>()?;
        let memberwise = match model {
            Type::Object(object) => Type::object(object.iter().map(|a| a.0.clone()).zip(columns)),
            _ => Type::tuple(columns),
        };
        if let Some(unified) = accepting(memberwise, types) {
            return Some(unified);
        }
    }
    pool(types, |element| match model {
        Type::Tuple(_) => Type::list(element),
        Type::Object(_) => Type::map(element),
        _ => model.with_element(element),
    })
}

/// Unifies tuples with lists, or objects with maps, by first pooling the tuples or objects.
fn unify_with_collections(types: &[Type], collection: fn(Type) -> Type) -> Option<Type> {
    let (structures, mut others): (Vec<Type>, Vec<Type>) =
        types.iter().cloned().partition(|ty| matches!(ty, Type::Tuple(_) | Type::Object(_)));
    others.push(pool(&structures, collection)?);
    unify(&others).filter(Type::is_collection)
}

/// The most preferred of the types to which all the others convert.
fn most_general(types: &[Type]) -> Option<Type> {
    let mut best: Option<&Type> = None;
    for (index, ty) in types.iter().enumerate() {
        let repeated = index > 0 && types[index - 1] == *ty;
        if !repeated
            && best.is_none_or(|best| is_preferred(ty, best))
            && types.iter().all(|other| can_convert(other, ty))
        {
            best = Some(ty);
        }
    }
    best.cloned()
}

/// Whether `a` is a better common type than `b`, as the one that loses less.
fn is_preferred(a: &Type, b: &Type) -> bool {
    let memberwise = || {
        let (ours, theirs) = (members(a), members(b));
        let pairs = || ours.iter().zip(&theirs);
        ours.len() == theirs.len()
            && pairs().any(|(a, b)| is_preferred(a, b))
            && !pairs().any(|(a, b)| is_preferred(b, a))
    };
    match (a, b) {
        (Type::Dynamic, _) => false,
        (_, Type::Dynamic)
        | (Type::String, Type::Number | Type::Bool)
        | (Type::List(_), Type::Tuple(_) | Type::Set(_))
        | (Type::Tuple(_), Type::Set(_))
        | (Type::Map(_), Type::Object(_)) => true,
        _ => std::mem::discriminant(a) == std::mem::discriminant(b) && memberwise(),
    }
}
