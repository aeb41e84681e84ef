//! Resolves the type of an unquoted YAML scalar, for the `yaml` module. kubectl reads YAML 1.1, in which `on` is true
//! and `0644` is 420.

use serde_json::Value;

pub fn resolve(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            Value::Bool(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            Value::Bool(false)
        }
        _ => parse_number(text).unwrap_or_else(|| Value::from(text)),
    }
}

fn parse_number(text: &str) -> Option<Value> {
    if !text.starts_with(|first: char| matches!(first, '0'..='9' | '+' | '-' | '.')) {
        return None;
    }
    let without_separators = text.replace('_', "");
    parse_integer(&without_separators).or_else(|| parse_float(&without_separators))
}

fn parse_integer(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    // `from_str_radix` would accept a second sign, as in `++1`.
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    if text.starts_with('-') {
        let negative = 0_i64.checked_sub_unsigned(magnitude)?;
        return Some(Value::from(negative));
    }
    Some(Value::from(magnitude))
}

fn parse_float(text: &str) -> Option<Value> {
    let number: f64 = text.parse().ok()?;
    if !number.is_finite() {
        return None;
    }
    // kubectl converts YAML to JSON, where `1.0` is written as `1` and so becomes an integer.
    match number.to_string().parse::<i64>() {
        Ok(whole) => Some(Value::from(whole)),
        Err(_) => Some(Value::from(number)),
    }
}
