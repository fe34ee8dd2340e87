//! Reading msgpack.

use rmp::{Marker, decode as get};

use super::{REFINED_UNKNOWN, key};
use crate::MAX_DEPTH;
use crate::error::Error;
use crate::json::decode_type;
use crate::number::Number;
use crate::path::Step;
use crate::refinement::{Bound, Refinement};
use crate::text::Name;
use crate::types::{ObjectType, Type};
use crate::value::Value;

/// Decodes a value of type `ty`.
pub fn decode(bytes: &[u8], ty: &Type) -> Result<Value, Error> {
    Reader(bytes).value(ty, 0)
}

/// The bytes that are left.
struct Reader<'a>(&'a [u8]);

fn expected(what: &str) -> Error {
    Error::new(format!("{what} is required"))
}

fn truncated() -> Error {
    Error::new("the data ends too soon")
}

impl<'a> Reader<'a> {
    fn peek(&self) -> Result<Marker, Error> {
        self.0.first().map(|byte| Marker::from_u8(*byte)).ok_or_else(truncated)
    }

    fn take(&mut self, count: u32) -> Result<&'a [u8], Error> {
        self.0.split_off(..count as usize).ok_or_else(truncated)
    }

    fn value(&mut self, ty: &Type, depth: usize) -> Result<Value, Error> {
        use Marker::{Ext8, Ext16, Ext32, FixExt1, FixExt2, FixExt4, FixExt8, FixExt16};
        // A resource's blocks, and the wrappers that name a type, add levels around a value.
        if depth > 2 * MAX_DEPTH {
            return Err(Error::new(format!("values may nest at most {MAX_DEPTH} deep")));
        }
        match (self.peek()?, ty) {
            (Marker::Null, _) => self.take(1).map(|_| Value::null(ty.clone())),
            (FixExt1 | FixExt2 | FixExt4 | FixExt8 | FixExt16 | Ext8 | Ext16 | Ext32, _) => {
                self.unknown(ty)
            }
            (_, Type::Bool) => self.bool().map(Value::bool),
            (_, Type::Number) => self.number().map(Value::number),
            (_, Type::String) => self.text().map(Value::string),
            (_, Type::Dynamic) => {
                self.array_of(2)?;
                let ty = decode_type(self.bytes()?)?;
                self.value(&ty, depth + 1)
            }
            (_, Type::List(element) | Type::Set(element)) => {
                let length = get::read_array_len(&mut self.0).map_err(|_| expected("an array"))?;
                let types = std::iter::repeat_n(&**element, length as usize);
                Value::decoded_sequence(ty, self.items(types, depth)?)
            }
            (_, Type::Tuple(tuple)) => {
                self.array_of(tuple.len())?;
                self.items(tuple.iter(), depth).map(Value::tuple)
            }
            (_, Type::Map(element)) => {
                let entries = (0..self.map_length()?).map(|_| {
                    let key = Name::from(self.text()?);
                    let item = self.value(element, depth + 1);
                    Ok((key.clone(), item.map_err(|error| error.within(Step::Key(key)))?))
                });
                Value::decoded_map(ty, entries.collect::<Result<_, Error>>()?)
            }
            (_, Type::Object(object)) => Ok(Value::decoded_object(ty, self.attrs(object, depth)?)),
        }
    }

    fn items<'t>(
        &mut self,
        types: impl Iterator<Item = &'t Type>,
        depth: usize,
    ) -> Result<Vec<Value>, Error> {
        let item =
            |(i, ty)| self.value(ty, depth + 1).map_err(|error| error.within(Step::Index(i)));
        types.enumerate().map(item).collect()
    }

    fn attrs(&mut self, object: &ObjectType, depth: usize) -> Result<Vec<(Name, Value)>, Error> {
        let mut found = vec![None; object.len()];
        for position in 0..self.map_length()? as usize {
            let name = self.text()?;
            // They nearly always come in order.
            let index = match object.attrs().get(position) {
                Some((next, _)) if **next == *name => position,
                _ => (object.attrs().binary_search_by(|attr| (*attr.0).cmp(&name)))
                    .map_err(|_| Error::new(format!("the attribute {name:?} is not expected")))?,
            };
            let (name, ty) = &object.attrs()[index];
            let attr = self.value(ty, depth + 1);
            found[index] = Some(attr.map_err(|error| error.within(Step::Attr(name.clone())))?);
        }
        let attrs = object.iter().zip(found).map(|((name, _), attr)| {
            Ok((name.clone(), attr.ok_or_else(|| expected(&format!("the attribute {name:?}")))?))
        });
        attrs.collect()
    }

    fn array_of(&mut self, length: usize) -> Result<(), Error> {
        match get::read_array_len(&mut self.0) {
            Ok(found) if found as usize == length => Ok(()),
            _ => Err(expected(&format!("an array of length {length}"))),
        }
    }

    fn map_length(&mut self) -> Result<u32, Error> {
        get::read_map_len(&mut self.0).map_err(|_| expected("a map"))
    }

    fn bool(&mut self) -> Result<bool, Error> {
        get::read_bool(&mut self.0).map_err(|_| expected("a bool"))
    }

    fn integer<T: TryFrom<i128>>(&mut self) -> Result<T, Error> {
        let wide = get::read_int::<i128, _>(&mut self.0).ok();
        wide.and_then(|wide| wide.try_into().ok()).ok_or_else(|| expected("a number"))
    }

    fn bytes(&mut self) -> Result<&'a [u8], Error> {
        let length = match self.peek()? {
            Marker::Bin8 | Marker::Bin16 | Marker::Bin32 => get::read_bin_len(&mut self.0),
            _ => get::read_str_len(&mut self.0),
        };
        self.take(length.map_err(|_| expected("a string"))?)
    }

    /// Providers do put raw bytes in strings. The peers replace those when they write the state.
    fn text(&mut self) -> Result<std::borrow::Cow<'a, str>, Error> {
        self.bytes().map(String::from_utf8_lossy)
    }

    fn number(&mut self) -> Result<Number, Error> {
        let number = match self.peek()? {
            Marker::F32 => get::read_f32(&mut self.0).ok().and_then(|n| Number::from_f64(n.into())),
            Marker::F64 => get::read_f64(&mut self.0).ok().and_then(Number::from_f64),
            Marker::U64 => Some(self.integer::<u64>()?.into()),
            Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => {
                Number::parse(&self.text()?).ok()
            }
            _ => Some(self.integer::<i64>()?.into()),
        };
        number.ok_or_else(|| expected("a number"))
    }

    fn bound(&mut self) -> Result<Bound, Error> {
        self.array_of(2)?;
        Ok(Bound { value: self.number()?, inclusive: self.bool()? })
    }

    fn unknown(&mut self, ty: &Type) -> Result<Value, Error> {
        let header = get::read_ext_meta(&mut self.0).map_err(|_| truncated())?;
        let mut facts = Reader(self.take(header.size)?);
        let mut refinement = Refinement::NONE;
        if header.typeid == REFINED_UNKNOWN && header.size > 1 {
            for _ in 0..facts.map_length()? {
                match facts.integer()? {
                    key::NULLNESS if facts.bool()? => return Ok(Value::null(ty.clone())),
                    key::NULLNESS => refinement.not_null = true,
                    key::PREFIX => refinement.prefix = facts.text()?.into(),
                    key::MIN => refinement.min = Some(facts.bound()?),
                    key::MAX => refinement.max = Some(facts.bound()?),
                    key::MIN_LENGTH => refinement.min_length = facts.integer()?,
                    key::MAX_LENGTH => refinement.max_length = Some(facts.integer()?),
                    // A newer kind of fact. It is always safe to know less.
                    _ => break,
                }
            }
        }
        Ok(Value::refined(ty.clone(), refinement))
    }
}
