//! Numbers: binary floating point in which the precision travels with the value, as in the peers.
//!
//! What is read from text has 512 bits, a machine integer 64, and a machine float 53. A result has
//! the larger precision of its operands, so `1 / 3` prints 155 digits and a ratio of lengths 20.

mod binary;
mod decimal;

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use dashu_base::BitTest;
use dashu_int::{IBig, UBig};
use serde::{Deserialize, Serialize};

use binary::Binary;
pub use decimal::Decimal;

const PARSED_PRECISION: u32 = 512;
/// Magnitudes stay between 2 to this power and its inverse, which keeps printing quick.
const MAX_EXPONENT: i64 = 1 << 17;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NumberError {
    #[error("it is not a decimal number")]
    Syntax,
    #[error("the result is undefined, as is that of 0 / 0 or of infinity minus infinity")]
    Undefined,
    #[error(
        "it is past plumb's limit: a number's magnitude must be between 1e-39456 and 1e39456, and its text at most 131072 digits"
    )]
    Range,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "Saved", try_from = "Saved")]
pub struct Number(Repr);

/// Each variant's last field is the precision in bits.
#[derive(Clone)]
enum Repr {
    /// Every whole number that fits both an `i64` and its precision, except negative zero.
    Small(i64, u32),
    Big(Arc<Binary>, u32),
    Infinite {
        negative: bool,
    },
}

impl Number {
    pub const ZERO: Number = Number(Repr::Small(0, 64));
    pub const INFINITY: Number = Number(Repr::Infinite { negative: false });
    pub const NEG_INFINITY: Number = Number(Repr::Infinite { negative: true });

    /// Reads what `tonumber` accepts: `-1.5`, `+.5e3`, `Inf`.
    pub fn parse(text: &str) -> Result<Number, NumberError> {
        let negative = text.starts_with('-');
        match (text.parse::<i64>(), text.strip_prefix(['+', '-']).unwrap_or(text)) {
            (Ok(small), _) if small != 0 || !negative => {
                Ok(Number(Repr::Small(small, PARSED_PRECISION)))
            }
            (_, "Inf" | "inf") => Ok(Number(Repr::Infinite { negative })),
            (_, unsigned) => Number::checked(decimal::parse(negative, unsigned)?, PARSED_PRECISION),
        }
    }

    /// `None` for a NaN.
    pub fn from_f64(value: f64) -> Option<Number> {
        let negative = value.is_sign_negative();
        if !value.is_finite() {
            return value.is_infinite().then_some(Number(Repr::Infinite { negative }));
        }
        let (biased, fraction) =
            ((value.to_bits() >> 52) & 0x7ff, value.to_bits() & ((1 << 52) - 1));
        let mantissa = if biased == 0 { fraction } else { fraction | 1 << 52 };
        let exponent = biased.max(1) as i64 - 1075;
        Some(Number::new(Binary::new(negative, mantissa.into(), exponent), 53))
    }

    /// The exact integer, with as much precision as it needs and at least 64 bits.
    pub fn from_integer(value: IBig) -> Result<Number, NumberError> {
        let negative = value < IBig::ZERO;
        let magnitude = value.into_parts().1;
        let precision = u32::try_from(magnitude.bit_len()).map_err(|_| NumberError::Range)?;
        Number::checked(Binary::new(negative, magnitude, 0), precision.max(64))
    }

    fn new(exact: Binary, precision: u32) -> Number {
        let value = exact.round(precision);
        let small = value.exponent >= 0
            && value.top() <= i64::from(precision.min(64))
            && !(value.is_zero() && value.negative);
        match small.then(|| i64::try_from(value.truncate())) {
            Some(Ok(small)) => Number(Repr::Small(small, precision)),
            _ => Number(Repr::Big(Arc::new(value), precision)),
        }
    }

    fn checked(exact: Binary, precision: u32) -> Result<Number, NumberError> {
        match exact.top().abs() <= MAX_EXPONENT {
            true => Ok(Number::new(exact, precision)),
            false => Err(NumberError::Range),
        }
    }

    /// `None` for an infinity.
    fn binary(&self) -> Option<Cow<'_, Binary>> {
        match &self.0 {
            Repr::Small(n, _) => Some(Cow::Owned(Binary::new(*n < 0, n.unsigned_abs().into(), 0))),
            Repr::Big(value, _) => Some(Cow::Borrowed(value)),
            Repr::Infinite { .. } => None,
        }
    }

    /// The precision in bits.
    pub fn precision(&self) -> u32 {
        match self.0 {
            Repr::Small(_, precision) | Repr::Big(_, precision) => precision,
            Repr::Infinite { .. } => 53,
        }
    }

    /// The nearest number that has this precision.
    pub fn with_precision(&self, precision: u32) -> Number {
        let rounded = |value: Cow<Binary>| Number::new(value.into_owned(), precision.max(1));
        self.binary().map_or_else(|| self.clone(), rounded)
    }

    pub fn is_infinite(&self) -> bool {
        matches!(self.0, Repr::Infinite { .. })
    }

    pub fn is_zero(&self) -> bool {
        match &self.0 {
            Repr::Small(value, _) => *value == 0,
            Repr::Big(value, _) => value.is_zero(),
            Repr::Infinite { .. } => false,
        }
    }

    pub fn is_integer(&self) -> bool {
        match &self.0 {
            Repr::Small(..) => true,
            Repr::Big(value, _) => value.exponent >= 0,
            Repr::Infinite { .. } => false,
        }
    }

    /// Whether it prints with a minus sign, as negative zero does.
    pub fn is_sign_negative(&self) -> bool {
        match &self.0 {
            Repr::Small(value, _) => *value < 0,
            Repr::Big(value, _) => value.negative,
            Repr::Infinite { negative } => *negative,
        }
    }

    /// Whether it is less than zero.
    pub fn is_negative(&self) -> bool {
        self.is_sign_negative() && !self.is_zero()
    }

    /// `None` unless it is a whole number that fits.
    pub fn to_i64(&self) -> Option<i64> {
        match &self.0 {
            Repr::Small(value, _) => Some(*value),
            _ => self.to_integer()?.try_into().ok(),
        }
    }

    /// `None` unless it is a whole number that fits.
    pub fn to_usize(&self) -> Option<usize> {
        self.to_i64()?.try_into().ok()
    }

    /// `None` unless it is a whole number.
    pub fn to_integer(&self) -> Option<IBig> {
        self.is_integer().then(|| self.truncate())?
    }

    /// The whole part, rounded toward zero. `None` for an infinity.
    pub fn truncate(&self) -> Option<IBig> {
        Some(self.binary()?.truncate())
    }

    /// The nearest `f64`.
    pub fn to_f64(&self) -> f64 {
        let magnitude = match (&self.0, self.exact_decimal()) {
            (Repr::Small(value, _), _) => return *value as f64,
            (_, Some(exact)) => format!("0.{}0e{}", exact.digits, exact.point).parse().ok(),
            (_, None) => None,
        };
        magnitude.unwrap_or(f64::INFINITY) * if self.is_sign_negative() { -1.0 } else { 1.0 }
    }

    /// Every decimal digit of the magnitude. `None` for an infinity.
    pub fn exact_decimal(&self) -> Option<Decimal> {
        Some(Decimal::exact(&*self.binary()?))
    }

    /// The fewest digits of the magnitude that read back as this number. `None` for an infinity.
    pub fn shortest_decimal(&self) -> Option<Decimal> {
        Some(Decimal::shortest(&*self.binary()?, self.precision()))
    }

    #[must_use]
    pub fn negate(&self) -> Number {
        let negative = !self.is_sign_negative();
        match self.binary() {
            Some(value) => Number::new(Binary { negative, ..value.into_owned() }, self.precision()),
            None => Number(Repr::Infinite { negative }),
        }
    }

    #[must_use]
    pub fn abs(&self) -> Number {
        if self.is_sign_negative() { self.negate() } else { self.clone() }
    }

    fn joint_precision(&self, other: &Number) -> u32 {
        self.precision().max(other.precision())
    }

    /// The machine's answer, where it is exact.
    fn small(&self, other: &Number, operation: fn(i64, i64) -> Option<i64>) -> Option<Number> {
        let precision = self.joint_precision(other);
        match (&self.0, &other.0) {
            (Repr::Small(a, _), Repr::Small(b, _)) if precision >= 64 => {
                Some(Number(Repr::Small(operation(*a, *b)?, precision)))
            }
            _ => None,
        }
    }

    pub fn add(&self, other: &Number) -> Result<Number, NumberError> {
        if let Some(sum) = self.small(other, i64::checked_add) {
            return Ok(sum);
        }
        match (self.binary(), other.binary()) {
            (Some(a), Some(b)) => Number::checked(a.add(&b), self.joint_precision(other)),
            (None, None) if self != other => Err(NumberError::Undefined),
            (None, _) => Ok(self.clone()),
            (_, None) => Ok(other.clone()),
        }
    }

    pub fn sub(&self, other: &Number) -> Result<Number, NumberError> {
        self.small(other, i64::checked_sub).map_or_else(|| self.add(&other.negate()), Ok)
    }

    /// The precision grows to hold the exact product, up to 512 bits.
    pub fn mul(&self, other: &Number) -> Result<Number, NumberError> {
        // A zero may need a sign, which the machine's integers lack.
        if let Some(product) = self.small(other, |a, b| a.checked_mul(b).filter(|n| *n != 0)) {
            return Ok(product);
        }
        match (self.binary(), other.binary()) {
            (Some(a), Some(b)) => {
                let product = a.mul(&b).round(PARSED_PRECISION);
                let precision = self.joint_precision(other).max(product.bits());
                Number::checked(product, precision)
            }
            _ if self.is_zero() || other.is_zero() => Err(NumberError::Undefined),
            _ => Ok(Number(Repr::Infinite { negative: self.signs_differ(other) })),
        }
    }

    fn signs_differ(&self, other: &Number) -> bool {
        self.is_sign_negative() != other.is_sign_negative()
    }

    /// Dividing anything but zero by zero gives an infinity.
    pub fn div(&self, other: &Number) -> Result<Number, NumberError> {
        let (negative, precision) = (self.signs_differ(other), self.joint_precision(other));
        match (self.binary(), other.binary()) {
            (Some(a), Some(b)) if !b.is_zero() => Number::checked(a.div(&b, precision), precision),
            (Some(_), None) => Ok(Number::new(Binary::new(negative, UBig::ZERO, 0), precision)),
            (None, None) => Err(NumberError::Undefined),
            _ if self.is_zero() => Err(NumberError::Undefined),
            _ => Ok(Number(Repr::Infinite { negative })),
        }
    }

    /// The remainder has the sign and the precision of the dividend; `x % 0` is `x`.
    pub fn rem(&self, other: &Number) -> Result<Number, NumberError> {
        if other.is_zero() {
            return Ok(self.clone());
        }
        let (a, b) = self.binary().zip(other.binary()).ok_or(NumberError::Undefined)?;
        let precision = self.precision();
        let times = a.div(&b, self.joint_precision(other)).truncate();
        let times = Binary::new(times < IBig::ZERO, times.into_parts().1, 0).round(precision);
        let mut taken = b.mul(&times).round(precision);
        taken.negative = !taken.negative;
        Number::checked(a.add(&taken), precision)
    }

    /// Compares exact values. Unlike `==`, it tells apart two precisions' nearest numbers to 0.1.
    pub fn compare(&self, other: &Number) -> Ordering {
        if let (Repr::Small(a, _), Repr::Small(b, _)) = (&self.0, &other.0) {
            return a.cmp(b);
        }
        let side = |number: &Number| match number.0 {
            Repr::Infinite { negative } => 1 - 2 * i8::from(negative),
            _ => 0,
        };
        match (self.binary(), other.binary()) {
            (Some(a), Some(b)) => a.compare(&b),
            _ => side(self).cmp(&side(other)),
        }
    }
}

/// Whole numbers are equal by value, and fractions when they print alike.
impl PartialEq for Number {
    fn eq(&self, other: &Number) -> bool {
        if self.is_integer() || other.is_integer() || self.precision() == other.precision() {
            return self.compare(other).is_eq();
        }
        !self.signs_differ(other) && self.shortest_decimal() == other.shortest_decimal()
    }
}

impl Eq for Number {}

impl Hash for Number {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.to_integer() {
            Some(whole) => whole.hash(state),
            None => self.to_string().hash(state),
        }
    }
}

impl From<i64> for Number {
    fn from(value: i64) -> Number {
        Number(Repr::Small(value, 64))
    }
}

impl From<i32> for Number {
    fn from(value: i32) -> Number {
        i64::from(value).into()
    }
}

impl From<u64> for Number {
    fn from(value: u64) -> Number {
        let big = |_| Number::new(Binary::new(false, value.into(), 0), 64);
        i64::try_from(value).map_or_else(big, Number::from)
    }
}

impl From<usize> for Number {
    fn from(value: usize) -> Number {
        (value as u64).into()
    }
}

/// The shortest digits that read back, never with an exponent.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Repr::Small(value, _) = self.0 {
            return write!(f, "{value}");
        }
        match (self.shortest_decimal(), self.is_sign_negative()) {
            (Some(decimal), true) => write!(f, "-{decimal}"),
            (Some(decimal), false) => write!(f, "{decimal}"),
            (None, true) => f.write_str("-Inf"),
            (None, false) => f.write_str("+Inf"),
        }
    }
}

impl fmt::Debug for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The form in a saved plan, which keeps every bit and the precision.
#[derive(Serialize, Deserialize)]
enum Saved {
    Finite { negative: bool, mantissa: Vec<u8>, exponent: i32, precision: u32 },
    Infinite { negative: bool },
}

impl From<Number> for Saved {
    fn from(number: Number) -> Saved {
        let (negative, precision) = (number.is_sign_negative(), number.precision());
        number.binary().map_or(Saved::Infinite { negative }, |value| Saved::Finite {
            negative,
            mantissa: value.mantissa.to_le_bytes().into(),
            exponent: value.exponent as i32,
            precision,
        })
    }
}

impl TryFrom<Saved> for Number {
    type Error = NumberError;

    fn try_from(saved: Saved) -> Result<Number, NumberError> {
        match saved {
            Saved::Infinite { negative } => Ok(Number(Repr::Infinite { negative })),
            Saved::Finite { precision, .. } if !(1..=MAX_EXPONENT).contains(&precision.into()) => {
                Err(NumberError::Range)
            }
            Saved::Finite { negative, mantissa, exponent, precision } => {
                let exact = Binary::new(negative, UBig::from_le_bytes(&mantissa), exponent.into());
                Number::checked(exact, precision)
            }
        }
    }
}
