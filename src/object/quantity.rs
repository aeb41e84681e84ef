//! Kubernetes' resource quantities, such as `2Gi`, `500m` and `1e3`. The API server compares these by their amount, so
//! the rules and the commands must too.

use super::Json;

/// How many decimal places of a quantity the API server stores.
const DECIMAL_PLACES: u32 = 9;

/// An amount in billionths, rounded away from zero as the API server does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(i128);

impl Quantity {
    /// Returns `None` if the text is not a quantity, or if the amount is too large to represent.
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let suffix = unsigned.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let number = unsigned.strip_suffix(suffix)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));

        // The amount in billionths is `digits` times ten to the power of `exponent`.
        let mut digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        let mut exponent = i64::from(DECIMAL_PLACES) - i64::try_from(fraction.len()).ok()?;
        match Suffix::parse(suffix)? {
            Suffix::PowerOf1024(power) => digits = digits.checked_mul(1024_u128.pow(power))?,
            Suffix::PowerOfTen(power) => exponent += i64::from(power),
        }

        let billionths = i128::try_from(times_power_of_ten(digits, exponent)?).ok()?;
        let sign = if text.starts_with('-') { -1 } else { 1 };
        Some(Self(sign * billionths))
    }

    /// Reads a JSON string or number.
    pub fn of(value: Json<'_>) -> Option<Self> {
        match value.as_str() {
            Some(string) => Self::parse(&string),
            None => Self::parse(value.text()),
        }
    }

    /// The amount in whole units, such as bytes. A negative amount gives 0.
    pub fn whole(self) -> u64 {
        let units = self.0.max(0) / 10_i128.pow(DECIMAL_PLACES);
        u64::try_from(units).unwrap_or(u64::MAX)
    }
}

/// What the suffix of a quantity multiplies its number by.
enum Suffix {
    PowerOf1024(u32),
    PowerOfTen(i32),
}

impl Suffix {
    fn parse(text: &str) -> Option<Self> {
        let suffix = match text {
            "Ki" => Self::PowerOf1024(1),
            "Mi" => Self::PowerOf1024(2),
            "Gi" => Self::PowerOf1024(3),
            "Ti" => Self::PowerOf1024(4),
            "Pi" => Self::PowerOf1024(5),
            "Ei" => Self::PowerOf1024(6),
            "n" => Self::PowerOfTen(-9),
            "u" => Self::PowerOfTen(-6),
            "m" => Self::PowerOfTen(-3),
            "" => Self::PowerOfTen(0),
            "k" => Self::PowerOfTen(3),
            "M" => Self::PowerOfTen(6),
            "G" => Self::PowerOfTen(9),
            "T" => Self::PowerOfTen(12),
            "P" => Self::PowerOfTen(15),
            "E" => Self::PowerOfTen(18),
            _ => {
                let exponent = text.strip_prefix(['e', 'E'])?;
                Self::PowerOfTen(exponent.parse().ok()?)
            }
        };
        Some(suffix)
    }
}

/// Multiplies `number` by ten to the power of `exponent`, rounding up. Returns `None` if the result overflows.
fn times_power_of_ten(number: u128, exponent: i64) -> Option<u128> {
    let magnitude = u32::try_from(exponent.unsigned_abs()).unwrap_or(u32::MAX);
    let power = 10_u128.checked_pow(magnitude);
    if exponent >= 0 {
        return number.checked_mul(power?);
    }
    // If the divisor overflows, the quotient is less than one. Dividing by `u128::MAX` rounds up to the same result.
    Some(number.div_ceil(power.unwrap_or(u128::MAX)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_amount_are_equal() {
        for (a, b) in [
            ("2Gi", "2147483648"),
            ("1.5Ki", "1536"),
            ("1000m", "1"),
            ("1E3", "1k"),
            ("1E", "1e18"),
            (".5", "500m"),
            ("+1.", "1"),
            ("0.1n", "1n"),
            ("1e-99", "1n"),
        ] {
            assert_eq!(
                Quantity::parse(a).unwrap(),
                Quantity::parse(b).unwrap(),
                "{a} and {b}"
            );
        }
        assert!(Quantity::parse("1G") < Quantity::parse("1Gi"));
        assert!(Quantity::parse("-2") < Quantity::parse("-1"));
    }

    #[test]
    fn refuses_other_text() {
        for text in [
            "",
            "Gi",
            "1K",
            "1.2.3",
            "1 Gi",
            "--1",
            "1e",
            "1e99",
            "1e2147483647",
            "é",
        ] {
            assert_eq!(Quantity::parse(text), None, "{text}");
        }
    }
}
