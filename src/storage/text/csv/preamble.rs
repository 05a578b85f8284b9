//! Finds a file's delimiter and its header row, from its first lines.

use super::options::{CsvOptions, Header};
use super::syntax::{Syntax, cut_line};
use crate::error::Result;
use crate::storage::text::input::Input;
use crate::storage::text::shape::{Shape, Spelling};

const DELIMITERS: [u8; 4] = *b",;\t|";
const SAMPLE_RECORDS: usize = 50;

/// The first records of a file, as one delimiter would cut them.
struct Sample {
    syntax: Syntax,
    records: Vec<Vec<String>>,
    /// The header's position in `records`.
    header: usize,
}

/// Moves `input` past whatever comes before the header or the first row.
pub(super) fn skip(input: &mut Input, options: &CsvOptions) -> Result<Syntax> {
    let mut lines = options.skip_lines.unwrap_or(0);
    while lines > 0 && input.take(cut_line)? {
        lines -= 1;
    }
    let mut syntax = Syntax {
        delimiter: options.delimiter.unwrap_or(options.usual_delimiter),
        quote: options.quote,
        escape: options.escape,
        comment: options.comment,
        is_spaced: false,
    };
    if !options.infer {
        return Ok(syntax);
    }
    let mut is_settled = options.delimiter.is_some();
    // Excel's way of naming the delimiter.
    if let [b's', b'e', b'p', b'=', named, b'\r' | b'\n', ..] = *input.ahead().0.as_bytes() {
        input.take(cut_line)?;
        syntax.delimiter = options.delimiter.unwrap_or(named);
        is_settled = true;
    }
    let finds_title = options.skip_lines.is_none() && options.header == Header::FirstRow;
    let sample = |delimiter| {
        Sample::take(
            input,
            Syntax {
                delimiter,
                ..syntax
            },
            finds_title,
        )
    };
    let others = DELIMITERS.into_iter().filter(|_| !is_settled).map(sample);
    let better = |best: Sample, other: Sample| match other.score() > best.score() {
        true => other,
        false => best,
    };
    let best = others.fold(sample(syntax.delimiter), better);
    let mut fields = Vec::new();
    for _ in 0..best.header {
        input.take(|text, at_end| best.syntax.cut(text, at_end, &mut fields))?;
    }
    if finds_title && best.has_second_header() {
        input.take(cut_line)?;
        return Err(input.error(
            "this row leaves columns unnamed, and the next looks like the header. \
             Say how many lines precede the header, as in TABLE(name(skipLines => 1))",
        ));
    }
    Ok(best.syntax)
}

impl Sample {
    fn take(input: &Input, syntax: Syntax, finds_title: bool) -> Self {
        let sample = Self::cut(input, syntax, finds_title);
        let is_spaced = matches!(sample.rows().next(),
            Some([_, rest @ ..]) if !rest.is_empty() && rest.iter().all(|it| it.starts_with(' ')));
        match is_spaced {
            true => Self::cut(
                input,
                Syntax {
                    is_spaced,
                    ..syntax
                },
                finds_title,
            ),
            false => sample,
        }
    }

    fn cut(input: &Input, syntax: Syntax, finds_title: bool) -> Self {
        let (mut text, at_end) = input.ahead();
        let (mut records, mut fields) = (Vec::new(), Vec::new());
        while records.len() < SAMPLE_RECORDS
            && !text.is_empty()
            && let Ok(Some(length)) = syntax.cut(text, at_end, &mut fields)
        {
            let values = fields.iter().map(|it| syntax.value(text, it).into_owned());
            records.push(values.collect::<Vec<_>>());
            text = &text[length..];
        }
        let first = records.iter().take_while(|it| filled(it) == 0).count();
        let title = title_length(&records[first..]).filter(|_| finds_title);
        Self {
            syntax,
            header: first + title.unwrap_or(0),
            records,
        }
    }

    /// The header and the rows beneath it.
    fn rows(&self) -> impl Iterator<Item = &[String]> {
        let records = self.records[self.header..].iter().map(Vec::as_slice);
        records.filter(|record| filled(record) > 0)
    }

    /// The right delimiter splits the header, and the rows alike. One that
    /// splits only the rows still beats none, so that the misfit is reported.
    fn score(&self) -> (bool, usize, usize) {
        let widths: Vec<_> = self.rows().map(<[_]>::len).collect();
        match widths[..] {
            [header, ..] if header >= 2 => (
                true,
                widths.iter().filter(|it| **it == header).count(),
                header,
            ),
            [.., before, last]
                if last >= 3 && before == last && self.splits_all_but_top(&widths) =>
            {
                (false, 1, last)
            }
            _ => (false, 0, 0),
        }
    }

    fn splits_all_but_top(&self, widths: &[usize]) -> bool {
        let mut split = widths.iter().skip_while(|width| **width == 1);
        split.all(|width| Some(width) == widths.last())
    }

    fn has_second_header(&self) -> bool {
        let mut rows = self.rows();
        let (Some(header), Some(next)) = (rows.next(), rows.next()) else {
            return false;
        };
        // A first column without a name is how data frames write their index.
        let mut pairs = header.iter().zip(next).skip(1);
        is_all_names(next) && pairs.any(|(name, below)| is_blank(name) && !is_blank(below))
    }
}

fn is_blank(value: &str) -> bool {
    value.trim_ascii().is_empty()
}

fn filled(record: &[String]) -> usize {
    record.iter().filter(|value| !is_blank(value)).count()
}

fn is_all_names(record: &[String]) -> bool {
    record[..filled(record)].iter().all(|value| {
        let mut shape = Shape::Unknown;
        shape.observe(value, Spelling::default());
        matches!(shape, Shape::Text)
    })
}

/// A title is a few short rows and an empty one, above a wider row of names.
/// Anything less certain could be data, and is not skipped.
fn title_length(records: &[Vec<String>]) -> Option<usize> {
    let mut widest = filled(records.first()?);
    for (position, pair) in records.windows(2).enumerate() {
        let width = filled(&pair[1]);
        if filled(&pair[0]) == 0 && width > widest && is_all_names(&pair[1]) {
            // A header can leave its first column unnamed, but a title ends short.
            let is_short = |row: &Vec<String>| row.get(width - 1).is_none_or(|it| is_blank(it));
            return (widest <= 2 && records[..position].iter().all(is_short))
                .then_some(position + 1);
        }
        widest = widest.max(width);
    }
    None
}
