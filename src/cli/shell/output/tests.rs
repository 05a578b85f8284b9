use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, Float64Array, Int64Array, StringArray};
use serde_json::{Value, json};

use super::*;

const ESCAPES: &str = "\x1b[2J\u{9b}0m\x7f\u{202e}\r\t";

fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

fn texts(values: &[Option<&str>]) -> ArrayRef {
    Arc::new(StringArray::from(values.to_vec()))
}

fn style(format: Format) -> Style {
    Style {
        format,
        verbatim: false,
    }
}

fn print(style: Style, to_terminal: bool, batch: &RecordBatch) -> String {
    let mut printer = style.printer(batch.schema_ref(), to_terminal);
    let mut out = String::new();
    for row in 0..batch.num_rows() {
        printer.rows(&batch.slice(row, 1), &mut out).unwrap();
    }
    printer.finish(&mut out).unwrap();
    out
}

fn mixed() -> RecordBatch {
    batch([
        (
            "n",
            Arc::new(Int64Array::from(vec![Some(-1), None, Some(300)])),
        ),
        (
            "größe",
            texts(&[Some("東京🙂"), Some("a,\n\"b\""), Some("")]),
        ),
        ("z", texts(&[None, Some("x "), Some("")])),
    ])
}

#[test]
fn a_table_aligns_wide_characters_and_values_of_several_lines() {
    let expected = [
        "    n | größe  | z",
        "------+--------+------",
        "   -1 | 東京🙂 | NULL",
        " NULL | a,    +| x ",
        "      | \"b\"    |",
        "  300 |        |",
    ];
    let table = print(style(Format::Table), false, &mixed());
    assert_eq!(table.lines().collect::<Vec<_>>(), expected);
}

#[test]
fn csv_tells_null_from_empty_and_loses_no_row() {
    assert_eq!(
        print(style(Format::Csv), false, &mixed()),
        "n,größe,z\n-1,東京🙂,\n,\"a,\n\"\"b\"\"\",x \n300,\"\",\"\"\n"
    );
    let alone = batch([("c", texts(&[None]))]);
    assert_eq!(print(style(Format::Csv), false, &alone), "c\n\"\"\n");
}

#[test]
fn json_is_an_array_of_objects() {
    let printed: Value =
        serde_json::from_str(&print(style(Format::Json), false, &mixed())).unwrap();
    let expected = json!([
        {"n": -1, "größe": "東京🙂", "z": null},
        {"n": null, "größe": "a,\n\"b\"", "z": "x "},
        {"n": 300, "größe": "", "z": ""},
    ]);
    assert_eq!(printed, expected);
}

#[test]
fn an_empty_result_keeps_its_shape() {
    let empty = mixed().slice(0, 0);
    let printed = [Format::Table, Format::Csv, Format::Json]
        .map(|format| print(style(format), false, &empty));
    assert_eq!(
        printed,
        [" n | größe | z\n---+-------+---\n", "n,größe,z\n", "[]\n"]
    );
}

#[test]
fn numbers_are_written_without_javas_exponents() {
    let zero = Decimal128Array::from(vec![0])
        .with_precision_and_scale(12, 10)
        .unwrap();
    let numbers = batch([
        ("d", Arc::new(zero)),
        ("f", Arc::new(Float64Array::from(vec![-1.5e7]))),
    ]);
    assert_eq!(
        print(style(Format::Csv), false, &numbers),
        "d,f\n0.0000000000,-15000000.0\n"
    );
}

#[test]
fn no_format_lets_a_value_or_a_label_steer_the_terminal() {
    let hostile = batch([(ESCAPES, texts(&[Some(ESCAPES), Some(ESCAPES)]))]);
    for format in [Format::Table, Format::Csv, Format::Json] {
        let printed = print(style(format), true, &hostile);
        let spelt = r"\u001B[2J\u009B0m\u007F\u202E\r\t";
        assert!(printed.matches(spelt).count() >= 3, "{printed}");
        assert!(
            printed
                .chars()
                .all(|c| c == '\n' || (' '..='~').contains(&c)),
            "{printed:?}"
        );
    }
    let json: Value = serde_json::from_str(&print(style(Format::Json), true, &hostile)).unwrap();
    assert_eq!(json[0][ESCAPES], ESCAPES);
    assert_eq!(
        print(style(Format::Csv), false, &hostile)
            .matches(ESCAPES)
            .count(),
        3
    );
}

#[test]
fn csv_text_is_no_formula_unless_verbatim() {
    let values = ["=1+1", " @A1", "+a,b", "-2+3", "\t=1", "-2.5", "a=b"].map(Some);
    let formulas = batch([("=h", texts(&values))]);
    let guarded = "'=h\n'=1+1\n' @A1\n\"'+a,b\"\n'-2+3\n\"'\t=1\"\n-2.5\na=b\n";
    assert_eq!(print(style(Format::Csv), false, &formulas), guarded);
    let verbatim = Style {
        verbatim: true,
        ..style(Format::Csv)
    };
    assert_eq!(print(verbatim, false, &formulas), guarded.replace('\'', ""));
}

#[test]
fn a_long_result_is_written_before_it_ends() {
    let numbers = batch([("n", Arc::new(Int64Array::from_iter_values(0..2_000)))]);
    for format in [Format::Table, Format::Csv, Format::Json] {
        let mut out = String::new();
        let mut printer = style(format).printer(numbers.schema_ref(), false);
        printer.rows(&numbers, &mut out).unwrap();
        assert!(
            out.lines().count() >= 2_000 && out.ends_with('\n'),
            "{format:?}"
        );
    }
}

#[test]
fn one_huge_value_does_not_pad_the_other_rows() {
    let huge = "x".repeat(100_000);
    let column = texts(&[Some(&huge), Some("a"), Some("b")]);
    let table = print(
        style(Format::Table),
        false,
        &batch([("a", column), ("b", texts(&[None; 3]))]),
    );
    assert!(table.contains(&huge) && table.len() < huge.len() + 1_000);
}
