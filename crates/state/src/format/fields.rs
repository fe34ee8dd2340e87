//! JSON objects that mix known keys, raw text and unknown keys, which serde's derives cannot do.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::FormatError;
use crate::json::{Extra, Json};

/// A string that is copied only if it has escapes.
#[derive(Clone, Deserialize, PartialEq, Eq, Hash)]
pub(crate) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// Declares a struct of optional keys whose `Deserialize` collects all other keys in `extra`.
macro_rules! stored {
    ($(#[$doc:meta])* $vis:vis struct $name:ident<$a:lifetime> { $($key:literal => $field:ident: $ty:ty,)* }) => {
        $(#[$doc])*
        #[derive(Default)]
        $vis struct $name<$a> {
            $(pub $field: Option<$ty>,)*
            pub extra: crate::json::Extra,
        }

        impl<$a, 'de: $a> serde::Deserialize<'de> for $name<$a> {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                struct Keys<$a>($name<$a>);

                impl<$a, 'de: $a> serde::de::Visitor<'de> for Keys<$a> {
                    type Value = $name<$a>;

                    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                        f.write_str("an object")
                    }

                    fn visit_map<M: serde::de::MapAccess<'de>>(mut self, mut map: M) -> Result<Self::Value, M::Error> {
                        while let Some(key) = map.next_key::<super::fields::Text<'de>>()? {
                            match &*key.0 {
                                $($key => self.0.$field = map.next_value()?,)*
                                _ => {
                                    let raw: &serde_json::value::RawValue = map.next_value()?;
                                    self.0.extra.insert(key.0.into_owned(), crate::json::Json::new(raw.get()));
                                }
                            }
                        }
                        Ok(self.0)
                    }
                }

                deserializer.deserialize_map(Keys(Self::default()))
            }
        }
    };
}
pub(super) use stored;

/// Writes one object, without white space.
pub(crate) struct Fields<'a> {
    out: &'a mut Vec<u8>,
    empty: bool,
}

const PIECE_BYTES: usize = 64 << 10;

type Written = Result<(), FormatError>;

impl Fields<'_> {
    pub fn object(out: &mut Vec<u8>, fill: impl FnOnce(&mut Fields<'_>) -> Written) -> Written {
        out.push(b'{');
        fill(&mut Fields { out, empty: true })?;
        out.push(b'}');
        Ok(())
    }

    /// Writes an array with one object for each item.
    pub fn objects<T>(
        out: &mut Vec<u8>,
        items: impl IntoIterator<Item = T>,
        mut fill: impl FnMut(&mut Fields<'_>, T) -> Written,
    ) -> Written {
        out.push(b'[');
        for (position, item) in items.into_iter().enumerate() {
            if position > 0 {
                out.push(b',');
            }
            Self::object(out, |fields| fill(fields, item))?;
        }
        out.push(b']');
        Ok(())
    }

    /// Writes a key, and leaves its value to the caller.
    pub fn key(&mut self, key: &str) -> Result<&mut Vec<u8>, FormatError> {
        if !std::mem::take(&mut self.empty) {
            self.out.push(b',');
        }
        serde_json::to_writer(&mut *self.out, key)?;
        self.out.push(b':');
        Ok(self.out)
    }

    pub fn value(&mut self, key: &str, value: &(impl Serialize + ?Sized)) -> Written {
        Ok(serde_json::to_writer(self.key(key)?, value)?)
    }

    pub fn value_if(
        &mut self,
        wanted: bool,
        key: &str,
        value: &(impl Serialize + ?Sized),
    ) -> Written {
        if wanted { self.value(key, value) } else { Ok(()) }
    }

    pub fn raw(&mut self, key: &str, json: &Json) -> Written {
        self.key(key)?.extend_from_slice(json.as_bytes());
        Ok(())
    }

    /// Hands over and forgets all that was written so far, once there is enough of it.
    pub fn drain(&mut self, sink: &mut dyn FnMut(&[u8])) {
        if self.out.len() >= PIECE_BYTES {
            sink(self.out);
            self.out.clear();
        }
    }

    pub fn extra(&mut self, extra: &Extra) -> Written {
        extra.iter().try_for_each(|(key, json)| self.raw(key, json))
    }
}
