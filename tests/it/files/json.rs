use itertools::Itertools;

use super::Lake;
use crate::harness::Setup;

#[tokio::test]
async fn rows_come_as_lines_or_as_one_array() {
    let lake = Lake::start().await;
    let objects = [
        r#"{"id": 1, "tags": ["a", "b"], "at": {"x": 1.5}}"#,
        r#"{"at": null, "ID": 2, "tags": []}"#,
    ];
    lake.write("lines.jsonl", objects.join("\n"));
    lake.write(
        "windows.json",
        format!("\u{feff}{}\r\n\r\n", objects.join("\r\n")),
    );
    lake.write("array.json", format!("[\n  {}\n]\n", objects.join(",\n  ")));
    lake.write(
        "packed.json.zst",
        zstd::encode_all(objects.join("\n").as_bytes(), 1).unwrap(),
    );
    for table in ["lines", "windows", "array", "packed"] {
        let rows = lake.rows(&format!("SELECT * FROM lake.\"{table}\"")).await;
        assert_eq!(rows, ["1|[a, b]|{x: 1.5}", "2|[]|NULL"], "{table}");
    }
}

#[tokio::test]
async fn types_come_from_the_whole_file() {
    let lake = Lake::start().await;
    let last = r#"{"n": 1.9, "mixed": {"a": [1]}, "big": 12345678901234567890, "late": true}"#;
    lake.write(
        "t.json",
        "{\"n\": 1, \"mixed\": 1, \"big\": 1}\n".repeat(20_000) + last,
    );
    let rows = lake.rows("SELECT * FROM lake.t WHERE late").await;
    assert_eq!(rows, [r#"1.9|{"a": [1]}|12345678901234567890|true"#]);
}

#[tokio::test]
async fn a_large_array_is_read_on_several_threads() {
    let lake = Lake::start_with(Setup::new().env("GANGWAY_QUERY__THREADS", "5")).await;
    let padding = "},{".repeat(40);
    let objects = (1..=80_000).map(|id| format!(r#"{{"id": {id}, "note": "{padding}"}}"#));
    lake.write("t.json", format!("[{}]", objects.format(",")));
    let sql = "SELECT COUNT(note), SUM(id) FROM lake.t";
    assert!(lake.rows(&format!("EXPLAIN PLAN FOR {sql}")).await[0].contains("5 groups"));
    assert_eq!(lake.rows(sql).await, ["80000|3200040000"]);
}

#[tokio::test]
async fn a_file_that_cannot_be_read_is_named_with_its_line_and_cause() {
    let lake = Lake::start().await;
    let deep = format!("{{\"a\": {}", "[".repeat(10_000));
    let cases = [
        ("{\"a\": 1}\n{\"a\": 1,}\n", "line 2", "a quoted key"),
        ("{\"a\": 1}\n{\"a\": 2", "line 2", "ends in the middle"),
        ("[{\"a\": 1},\n{\"a\": 2}", "line 2", "ends"),
        ("{\"a\": 1}\n7\n", "line 2", "an object for each row"),
        (&deep, "line 1", "nest more than 64"),
    ];
    for (number, (contents, line, cause)) in cases.into_iter().enumerate() {
        let file = format!("t{number}.json");
        lake.write(&file, contents);
        lake.refuses(
            &format!("SELECT * FROM lake.t{number}"),
            &[&file, line, cause],
        )
        .await;
    }
}
