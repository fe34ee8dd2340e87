//! Doing once what is asked again and again of one large value or type.
//!
//! Each instance of a block or a module may convert, unify or search the same large constant.
//! Large inputs are recognized by identity, so a lookup takes no walk over them.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU32, Ordering};

use crate::types::Type;
use crate::value::Value;

/// Work on less than this, by [`Value::size`], is about as quick as looking it up.
const LARGE: usize = 1024;
/// What each of the types that make up a type counts for.
const TYPE_SIZE: usize = 16;
/// A full table is emptied, which bounds its memory at no cost to a hit.
const MAX_SEEN: usize = 4096;
const MAX_KEPT: usize = 256;
/// The size that the results kept may have together, once there are more than a few.
const MAX_KEPT_SIZE: usize = 64 << 20;
const FEW: usize = 8;

/// A number drawn when first asked for. Unlike an address, it is not soon used again.
#[derive(Default)]
pub(crate) struct Serial(AtomicU32);

impl Serial {
    fn get(&self) -> u32 {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        if self.0.load(Ordering::Relaxed) == 0 {
            self.0.store(NEXT.fetch_add(1, Ordering::Relaxed), Ordering::Relaxed);
        }
        self.0.load(Ordering::Relaxed)
    }
}

/// It is no part of what its holder means.
impl PartialEq for Serial {
    fn eq(&self, _: &Serial) -> bool {
        true
    }
}

impl Eq for Serial {}

/// The results of one pure operation, to be declared in a `thread_local!`. A result is kept only
/// when its inputs come a second time, so that those used once are not kept alive.
pub struct Reuse<T>(RefCell<Table<T>>);

struct Table<T> {
    seen: HashSet<u64>,
    kept: HashMap<u64, Kept<T>>,
    kept_size: usize,
}

struct Kept<T> {
    values: Vec<Value>,
    types: Vec<Type>,
    result: T,
}

impl<T> Default for Reuse<T> {
    fn default() -> Reuse<T> {
        Reuse(RefCell::new(Table { seen: HashSet::new(), kept: HashMap::new(), kept_size: 0 }))
    }
}

impl<T: Clone> Reuse<T> {
    /// The result of `compute`, which must depend on nothing but `values` and `types`.
    pub fn get(&self, values: &[Value], types: &[Type], mut compute: impl FnMut() -> T) -> T {
        self.if_repeated(values, types, &mut compute).unwrap_or_else(compute)
    }

    /// As [`Reuse::get`], but computes nothing if the inputs are small or come for the first time.
    pub fn if_repeated(
        &self,
        values: &[Value],
        types: &[Type],
        compute: impl FnOnce() -> T,
    ) -> Option<T> {
        let sizes = values.iter().map(Value::size).chain(types.iter().map(type_size));
        let size = sizes.max().filter(|size| *size >= LARGE)?;
        let mut hasher = DefaultHasher::new();
        values.iter().for_each(|value| hash_value(value, &mut hasher));
        types.iter().for_each(|ty| hash_type(ty, &mut hasher));
        let key = hasher.finish();
        {
            let mut table = self.0.borrow_mut();
            if let Some(kept) = table.kept.get(&key)
                && kept.types == types
                && kept.values.len() == values.len()
                && kept.values.iter().zip(values).all(|(a, b)| interchangeable(a, b))
            {
                return Some(kept.result.clone());
            }
            if table.seen.len() == MAX_SEEN {
                table.seen.clear();
            }
            if table.seen.insert(key) {
                return None;
            }
        }
        // It may come back here for the parts of its inputs.
        let result = compute();
        let mut table = self.0.borrow_mut();
        let count = table.kept.len();
        if count == MAX_KEPT || count > FEW && table.kept_size > MAX_KEPT_SIZE {
            table.kept.clear();
            table.kept_size = 0;
        }
        table.kept_size = table.kept_size.saturating_add(size);
        let (values, types) = (values.to_vec(), types.to_vec());
        table.kept.insert(key, Kept { values, types, result: result.clone() });
        Some(result)
    }
}

impl Value {
    /// Whether work on it is worth a [`Reuse`].
    pub fn is_large(&self) -> bool {
        self.size() >= LARGE
    }
}

fn type_size(ty: &Type) -> usize {
    ty.size().saturating_mul(TYPE_SIZE)
}

fn hash_value(value: &Value, hasher: &mut DefaultHasher) {
    let tags = value.marks().tags();
    (value.is_sensitive(), tags.len(), tags.first(), tags.last()).hash(hasher);
    match (value.serial(), value.as_str()) {
        (Some(serial), _) if value.is_large() => serial.get().hash(hasher),
        (_, Some(text)) => {
            let bytes = text.as_bytes();
            let ends = bytes.len().min(LARGE / 2);
            (bytes.len(), &bytes[..ends], &bytes[bytes.len() - ends..]).hash(hasher);
        }
        _ => value.hash(hasher),
    }
}

fn hash_type(ty: &Type, hasher: &mut DefaultHasher) {
    std::mem::discriminant(ty).hash(hasher);
    let large = type_size(ty) >= LARGE;
    match ty {
        Type::Tuple(tuple) if large => tuple.serial.get().hash(hasher),
        Type::Object(object) if large => object.serial.get().hash(hasher),
        Type::Tuple(tuple) => tuple.iter().for_each(|ty| hash_type(ty, hasher)),
        Type::Object(object) => object.iter().for_each(|(name, ty)| {
            name.hash(hasher);
            hash_type(ty, hasher);
        }),
        _ => ty.element().into_iter().for_each(|ty| hash_type(ty, hasher)),
    }
}

/// Whether no computation can tell the two apart. `==` overlooks marks and a number's precision.
fn interchangeable(a: &Value, b: &Value) -> bool {
    if a.marks() != b.marks() {
        return false;
    }
    match (a.serial().zip(b.serial()), a.as_number().zip(b.as_number())) {
        (Some((a, b)), _) if std::ptr::eq(a, b) => true,
        (Some(_), _) => {
            !a.is_large() && a == b && a.parts().zip(b.parts()).all(|(a, b)| interchangeable(a, b))
        }
        (_, Some((a, b))) => {
            a == b && (a.precision(), a.is_sign_negative()) == (b.precision(), b.is_sign_negative())
        }
        _ => a == b,
    }
}
