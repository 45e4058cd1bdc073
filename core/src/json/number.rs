//! Exact readings of numbers.

/// The value of a valid JSON number if it is whole and fits. No float is involved, so no digit is lost.
pub(super) fn whole(number: &str) -> Option<i128> {
    if let Ok(plain) = number.parse() {
        return Some(plain);
    }
    let unsigned = number.trim_start_matches('-');
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (integer, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = || integer.bytes().chain(fraction.bytes());

    let zeros = digits().rev().take_while(|&digit| digit == b'0').count();
    let significant = integer.len() + fraction.len() - zeros;
    if significant == 0 {
        return Some(0);
    }
    let scale = exponent.parse::<i64>().ok()?.checked_add(zeros as i64 - fraction.len() as i64)?;
    let sign = if number.starts_with('-') { -1 } else { 1 };
    digits()
        .take(significant)
        .try_fold(0i128, |value, digit| value.checked_mul(10)?.checked_add(sign * i128::from(digit - b'0')))?
        .checked_mul(10i128.checked_pow(u32::try_from(scale).ok()?)?)
}

#[cfg(test)]
mod tests {
    use super::whole;

    #[test]
    fn whole_numbers_are_read_exactly_in_any_spelling() {
        let cases = [
            ("12", Some(12)),
            ("12.0", Some(12)),
            ("-1.20e1", Some(-12)),
            ("1200e-2", Some(12)),
            ("1E+3", Some(1000)),
            ("-0.0e99999999999999999999", Some(0)),
            ("9007199254740993.0", Some(9_007_199_254_740_993)),
            ("1.5", None),
            ("1.0000000000000000000001", None),
            ("1e39", None),
            ("1e-9223372036854775808", None),
        ];
        for (text, value) in cases {
            assert_eq!(whole(text), value, "{text}");
        }
    }
}
