//! Resource quantities, such as `2Gi`, `500m` and `1e3`.

/// A quantity in billionths, rounded away from zero as the API server does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(i128);

impl Quantity {
    /// `None` for text that is no quantity, and for amounts too large to hold.
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let number_end = unsigned
            .find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(number_end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = [whole, fraction].concat().parse().ok()?;

        let (binary, decimal) = exponents(suffix)?;
        let scaled = digits.checked_mul(1024_u128.pow(binary))?;
        let shift = i64::from(decimal) + 9 - i64::try_from(fraction.len()).ok()?;
        let power = u32::try_from(shift.unsigned_abs())
            .ok()
            .and_then(|exponent| 10_u128.checked_pow(exponent));
        let billionths = match power {
            _ if shift >= 0 => scaled.checked_mul(power?)?,
            Some(power) => scaled.div_ceil(power),
            None => scaled.min(1),
        };
        let billionths = i128::try_from(billionths).ok()?;
        Some(Self(if text.starts_with('-') {
            -billionths
        } else {
            billionths
        }))
    }

    /// In whole units, such as bytes.
    pub fn whole(self) -> u64 {
        u64::try_from(self.0.max(0) / 1_000_000_000).unwrap_or(u64::MAX)
    }

    /// From a JSON string or number.
    pub fn of(value: super::Json<'_>) -> Option<Self> {
        Self::parse(&value.as_str().unwrap_or(value.text().into()))
    }
}

/// The powers of 1024 and of ten that a suffix stands for.
fn exponents(suffix: &str) -> Option<(u32, i32)> {
    let binary = (1..)
        .zip(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"])
        .find(|(_, name)| *name == suffix);
    let decimal = (-3..)
        .zip(["n", "u", "m", "", "k", "M", "G", "T", "P", "E"])
        .find(|(_, name)| *name == suffix);
    match (binary, decimal) {
        (Some((power, _)), _) => Some((power, 0)),
        (_, Some((thousands, _))) => Some((0, thousands * 3)),
        _ => Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_amount_are_equal() {
        let same = [
            ("2Gi", "2147483648"),
            ("1.5Ki", "1536"),
            ("1000m", "1"),
            ("1E3", "1k"),
            ("1E", "1e18"),
        ];
        for (a, b) in same.into_iter().chain([
            (".5", "500m"),
            ("+1.", "1"),
            ("0.1n", "1n"),
            ("1e-99", "1n"),
        ]) {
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
