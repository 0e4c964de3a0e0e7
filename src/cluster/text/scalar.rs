//! What a YAML scalar means to kubectl: YAML 1.1 without base-60 numbers, and with dates left as text.

use serde_json::Value;

#[derive(Clone)]
pub enum Scalar {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String),
}

impl Scalar {
    /// The meaning of a scalar without quotes or a tag.
    pub fn plain(text: &str) -> Self {
        match text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
                Self::Bool(true)
            }
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
                Self::Bool(false)
            }
            ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Self::Float(f64::INFINITY),
            "-.inf" | "-.Inf" | "-.INF" => Self::Float(f64::NEG_INFINITY),
            ".nan" | ".NaN" | ".NAN" => Self::Float(f64::NAN),
            _ => numeric(text).unwrap_or_else(|| Self::Text(text.to_owned())),
        }
    }

    /// The meaning of a scalar tagged `!!name`. `None` if it is not what the tag says.
    pub fn tagged(name: &str, text: &str) -> Option<Self> {
        match (name, Self::plain(text)) {
            ("null", scalar @ Self::Null)
            | ("bool", scalar @ Self::Bool(_))
            | ("int", scalar @ Self::Integer(_))
            | ("float", scalar @ (Self::Integer(_) | Self::Float(_))) => Some(scalar),
            ("null" | "bool" | "int" | "float", _) => None,
            ("binary", _) => Some(Self::Text(String::from_utf8_lossy(&super::base64(text)?).into_owned())),
            _ => Some(Self::Text(text.to_owned())),
        }
    }

    /// `None` for the floats that JSON lacks.
    pub fn into_value(self) -> Option<Value> {
        match self {
            Self::Null => Some(Value::Null),
            Self::Bool(value) => Some(Value::from(value)),
            Self::Integer(value) => Some(Value::from(value)),
            Self::Float(value) => value.is_finite().then(|| number(value)),
            Self::Text(value) => Some(Value::from(value)),
        }
    }

    /// The scalar as the key of a JSON object. `None` for null.
    pub fn into_key(self) -> Option<String> {
        match self {
            Self::Null => None,
            Self::Bool(value) => Some(value.to_string()),
            Self::Integer(value) => Some(value.to_string()),
            Self::Float(value) => Some(float_key(value)),
            Self::Text(value) => Some(value),
        }
    }
}

/// Go writes a whole float without a fraction, which is why `replicas: 2.0` works with kubectl.
pub fn number(float: f64) -> Value {
    float.to_string().parse::<i64>().map_or_else(|_| Value::from(float), Value::from)
}

fn numeric(text: &str) -> Option<Scalar> {
    let groups_digits = |(at, _): (usize, &str)| {
        let digit = |index: usize| text.as_bytes().get(index).is_some_and(u8::is_ascii_digit);
        digit(at.saturating_sub(1)) && digit(at + 1)
    };
    match text.chars().next()? {
        '0'..='9' | '+' | '-' => {}
        '.' if text.match_indices('_').all(groups_digits) => {}
        _ => return None,
    }
    let text = text.replace('_', "");
    match integer(&text) {
        Some(whole) => i64::try_from(whole).map(Scalar::Integer).ok().or_else(|| float(&whole.to_string())),
        None => float(&text),
    }
}

/// An integer of at most 64 bits, in Go's notation.
fn integer(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok()?);
    Some(if text.starts_with('-') { -magnitude } else { magnitude })
}

/// What overflows stays text, and so do the words `inf` and `nan`, which Rust would parse.
fn float(text: &str) -> Option<Scalar> {
    text.parse::<f64>().ok().filter(|value| value.is_finite()).map(Scalar::Float)
}

/// kubectl writes a float key in Go's `%g` format, at single precision.
fn float_key(value: f64) -> String {
    let single = value.to_string().parse::<f32>().unwrap_or(f32::NAN);
    let scientific = format!("{single:e}");
    let Some((digits, exponent)) = scientific.split_once('e') else {
        return scientific.to_lowercase().replace("inf", ".inf").replace("nan", ".nan");
    };
    match exponent.parse::<i32>() {
        Ok(exponent) if !(-4..6).contains(&exponent) => format!("{digits}e{exponent:+03}"),
        _ => single.to_string(),
    }
}
