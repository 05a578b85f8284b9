use std::fmt::Write as _;
use std::io::Write as _;

use flate2::write::GzEncoder;

use super::Lake;
use crate::harness::Setup;

const CLEAN: [&str; 2] = [
    "1|Ana|1250.5|2024-01-31T00:00:00",
    "2|Bo, Jr|3.0|2024-02-01T00:00:00",
];

#[tokio::test]
async fn files_as_people_save_them_give_the_clean_result() {
    let lake = Lake::start().await;
    let plain = "id,name,total,day\n1,Ana,1250.5,2024-01-31\n2,\"Bo, Jr\",3,2024-02-01\n";
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(plain.as_bytes()).unwrap();
    let cases: [(&str, Vec<u8>); 13] = [
        ("plain.csv", plain.into()),
        (
            "windows.CSV",
            format!("\u{feff}{}", plain.replace('\n', "\r\n")).into(),
        ),
        ("old_mac.csv", plain.replace('\n', "\r").into()),
        ("unended.csv", plain.trim_end().into()),
        ("gaps.csv", plain.replace('\n', "\n\n,,,\n").into()),
        ("trailing.csv", plain.replace('\n', ",\n").into()),
        ("titled.csv", format!("Sales report\n\n{plain}").into()),
        (
            "spaced.csv",
            "id, name, total, day\n1, Ana, 1250.5, 2024-01-31\n2, \"Bo, Jr\", 3, 2024-02-01\n"
                .into(),
        ),
        (
            "german.csv",
            "sep=;\nid;name;total;day\n1;Ana;1.250,5;31.01.2024\n2;Bo, Jr;3;01.02.2024\n".into(),
        ),
        (
            "american.csv",
            "id,name,total,day\n1,Ana,\"1,250.50\",1/31/2024\n2,\"Bo, Jr\",3,2/1/2024\n".into(),
        ),
        (
            "tabs.tsv",
            "id\tname\ttotal\tday\n1\tAna\t1250.5\t2024-01-31\n2\tBo, Jr\t3\t2024-02-01\n".into(),
        ),
        ("packed.csv.gz", gzip.finish().unwrap()),
        (
            "packed.csv.zst",
            zstd::encode_all(plain.as_bytes(), 1).unwrap(),
        ),
    ];
    for (name, contents) in cases {
        lake.write(name, contents);
        let table = format!("lake.\"{name}\"");
        assert_eq!(
            lake.rows(&format!("SELECT * FROM {table}")).await,
            CLEAN,
            "{name}"
        );
        let columns = [
            "id BIGINT",
            "name CHARACTER VARYING",
            "total DOUBLE",
            "day DATE",
        ];
        assert_eq!(lake.columns(&table).await, columns, "{name}");
    }
}

#[tokio::test]
async fn a_file_that_cannot_be_read_is_named_with_its_line_and_cause() {
    let lake = Lake::start().await;
    let cases: [(&[u8], &[&str]); 7] = [
        (
            b"a,b\n1,2\n3,4,5\n",
            &["line 3", "has 2 field(s) and this row has 3"],
        ),
        (
            b"a,b\n1,2\n3\n",
            &["line 3", "has 2 field(s) and this row has 1"],
        ),
        (b"a,b\n1,\"open\n2,3\n", &["line 2", "never closes"]),
        (b"a,b\n1,2\n3,caf\xe9\n", &["line 3", "not UTF-8"]),
        (
            b"a,b\n1,01/02/2024\n",
            &["line 2", "'01/02/2024'", "date_order"],
        ),
        (b"a;b\n1;1.234\n", &["line 2", "'1.234'", "decimal_mark"]),
        (b"", &["empty"]),
    ];
    for (number, (contents, words)) in cases.into_iter().enumerate() {
        lake.write(&format!("t{number}.csv"), contents);
        let file = format!("lake/t{number}.csv");
        let words = [words, &["DATA_READ", &file]].concat();
        lake.refuses(&format!("SELECT * FROM lake.t{number}"), &words)
            .await;
    }
    lake.write("fake.csv.gz", "a,b\n1,2\n3,4\n5,6\n");
    lake.refuses(
        "SELECT * FROM lake.fake",
        &["lake/fake.csv.gz", "decompressed"],
    )
    .await;

    let settled = "SELECT b FROM TABLE(lake.t4(dateOrder => 'month_first'))";
    assert_eq!(lake.rows(settled).await, ["2024-01-02T00:00:00"]);
    let settled = "SELECT b FROM TABLE(lake.t5(decimalMark => 'comma'))";
    assert_eq!(lake.rows(settled).await, ["1234"]);
}

#[tokio::test]
async fn no_value_is_changed_to_fit_its_column() {
    let lake = Lake::start().await;
    let head = "code,late,wide,note\n".to_owned() + &"1,1,1,x\n".repeat(50_000);
    lake.write("t.csv", head + "007,n/a,9223372036854775808,\"\"\n8,2,,\n");
    let last = lake
        .rows("SELECT * FROM lake.t WHERE code <> '1' ORDER BY code")
        .await;
    assert_eq!(last, ["007|n/a|9223372036854775808|", "8|2|NULL|NULL"]);
}

#[tokio::test]
async fn an_accountants_negatives_are_numbers_only_among_numbers() {
    let lake = Lake::start().await;
    lake.write(
        "t.csv",
        "amount,clause,note\n(7.25),(1.2),(1)\n1.50-,(1.3),2\n−1,,3\n",
    );
    assert_eq!(
        lake.rows("SELECT * FROM lake.t").await,
        ["-7.25|(1.2)|(1)", "-1.5|(1.3)|2", "-1.0|NULL|3"]
    );
}

#[tokio::test]
async fn a_header_above_an_empty_line_is_no_title() {
    let lake = Lake::start().await;
    lake.write("t.csv", ",city\r\r\nAna,Oslo\r\r\n");
    assert_eq!(lake.rows("SELECT A, city FROM lake.t").await, ["Ana|Oslo"]);
}

#[tokio::test]
async fn a_large_file_is_split_only_between_records() {
    let lake = Lake::start_with(Setup::new().env("GANGWAY_QUERY__THREADS", "7")).await;
    let mut text = String::from("id,note\n");
    for id in 1..=120_000 {
        writeln!(text, "{id},\"{}\"", "7,looks like a row\n".repeat(5)).unwrap();
    }
    lake.write("t.csv", text);
    let sql = "SELECT COUNT(note), SUM(id), MIN(LENGTH(note)) FROM lake.t";
    assert!(lake.rows(&format!("EXPLAIN PLAN FOR {sql}")).await[0].contains("7 groups"));
    assert_eq!(lake.rows(sql).await, ["120000|7200060000|95"]);
}

#[tokio::test]
async fn a_source_can_read_text_as_dremio_does() {
    let lake = Lake::start_with(Setup::new().env("GANGWAY_SOURCES__LAKE__CSV", "dremio")).await;
    lake.write("a.csv", "id,name\n# a comment\n007,\n");
    lake.write("b.csvh", "id,name\n007,\n");
    assert_eq!(
        lake.rows("SELECT columns[0], columns[1] FROM lake.a").await,
        ["id|name", "007|"]
    );
    assert_eq!(lake.rows("SELECT id, name FROM lake.b").await, ["007|"]);
}

#[tokio::test]
async fn table_options_say_how_to_read_a_file() {
    let lake = Lake::start().await;
    lake.write("t.txt", "id;name\n1;'a;b'\n");
    let from =
        |options| format!("TABLE(lake.\"t.txt\"(fieldDelimiter => ';', quote => '''', {options}))");
    let cases = [
        (
            "type => 'text', extractHeader => true",
            "id || '!', name",
            "1!|a;b",
        ),
        (
            "type => 'text', extractHeader => true, skipFirstLine => true",
            "id, name",
            "1|a;b",
        ),
        ("type => 'text', skipFirstLine => true", "columns[1]", "a;b"),
        (
            "type => 'text', skipLines => 1, autoGenerateColumnNames => true",
            "A, B",
            "1|a;b",
        ),
        ("type => 'csv'", "TYPEOF(id)", "BIGINT"),
    ];
    for (options, columns, row) in cases {
        assert_eq!(
            lake.rows(&format!("SELECT {columns} FROM {}", from(options)))
                .await,
            [row],
            "{options}"
        );
    }
    let mistakes = [
        ("type => 'excel'", "must be 'csv'"),
        ("type => 'json'", "only to delimited text"),
        (
            "type => 'text', extractHeadr => true",
            "Did you mean extractHeader?",
        ),
        ("type => 'text', comment => '//'", "one ASCII character"),
        ("type => 'csv', dateOrder => 'odd'", "day_first"),
    ];
    for (options, complaint) in mistakes {
        lake.refuses(&format!("SELECT * FROM {}", from(options)), &[complaint])
            .await;
    }
    lake.refuses("SELECT * FROM lake.\"t.txt\"", &["type => 'csv'"])
        .await;
}
