//! A number as decimal digits, which can be rounded at any place.

#[derive(Clone)]
pub(super) struct Digits {
    pub(super) negative: bool,
    /// ASCII digits, without zeros at either end.
    digits: Vec<u8>,
    /// How many places lie between the first digit and the decimal point.
    pub(super) point: i64,
    /// The double that these digits are the shortest spelling of.
    double: Option<f64>,
}

impl Digits {
    pub(super) fn of_decimal(unscaled: i128, scale: i32) -> Self {
        let digits = unscaled.unsigned_abs().to_string().into_bytes();
        let point = digits.len() as i64 - i64::from(scale);
        Self {
            negative: unscaled < 0,
            digits,
            point,
            double: None,
        }
        .trimmed()
    }

    /// `value` must be finite.
    pub(super) fn of_double(value: f64) -> Self {
        Self {
            double: Some(value),
            ..Self::scientific(format!("{value:e}"))
        }
    }

    fn scientific(mut spelling: String) -> Self {
        let mark = spelling.find('e').unwrap_or_default();
        let point = spelling[mark + 1..].parse::<i64>().unwrap_or_default() + 1;
        let negative = spelling.starts_with('-');
        spelling.truncate(mark);
        let mut digits = spelling.into_bytes();
        digits.retain(u8::is_ascii_digit);
        Self {
            negative,
            digits,
            point,
            double: None,
        }
        .trimmed()
    }

    fn trimmed(mut self) -> Self {
        while self.digits.pop_if(|last| *last == b'0').is_some() {}
        if self.digits.is_empty() {
            self.point = 0;
        }
        self
    }

    pub(super) fn len(&self) -> i64 {
        self.digits.len() as i64
    }

    /// The digit at `index` from the first, which is zero beyond either end.
    pub(super) fn at(&self, index: i64) -> char {
        let digit = usize::try_from(index)
            .ok()
            .and_then(|index| self.digits.get(index));
        digit.map_or('0', |&digit| digit.into())
    }

    /// Keeps the first `count` digits. An exact half goes to the even digit,
    /// or with `half_up` away from zero.
    pub(super) fn rounded(mut self, count: i64, half_up: bool) -> Self {
        if count >= self.len() {
            return self;
        }
        let is_half = self.at(count) == '5' && count + 1 == self.len();
        // What is spelt as a half may lie a little to either side of it.
        if let (true, Some(value)) = (is_half, self.double) {
            let exact = Self::scientific(format!("{value:.50e}"));
            // Java rounds the half of a whole double up, whatever it is asked.
            return exact.rounded(count, half_up || value.fract() == 0.0);
        }
        let is_odd = u32::from(self.at(count - 1)) % 2 == 1;
        let goes_up = self.at(count) >= '5' && (!is_half || half_up || is_odd);
        self.digits.truncate(usize::try_from(count).unwrap_or(0));
        if goes_up {
            while self.digits.pop_if(|last| *last == b'9').is_some() {}
            match self.digits.last_mut() {
                Some(last) => *last += 1,
                None => (self.digits, self.point) = (vec![b'1'], self.point + 1),
            }
        }
        self.trimmed()
    }
}
