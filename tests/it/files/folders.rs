use std::fs::{self, File};
use std::time::Duration;

use super::Lake;
use super::parquet::{batch, longs};
use crate::harness::write_parquet;

#[tokio::test]
async fn a_folder_is_one_table_over_its_subfolders() {
    let lake = Lake::start().await;
    lake.write("t/top.csv", "a,b\n1,x\n");
    lake.write("t/eu/deep/one.csv", "b,A\ny,2\n");
    lake.write("t/us/two.csv", "c,a\ntrue,3.5\n");
    lake.write("t/us/header_only.csv", "a,b\n");
    for ignored in [
        "_SUCCESS",
        ".one.csv.crc",
        "_temporary/0/x.csv",
        ".hidden/x.csv",
        "README.md",
    ] {
        lake.write(&format!("t/{ignored}"), "a,b\n99,no\n");
    }
    let rows = lake
        .rows("SELECT a, b, c, dir0, dir1 FROM lake.t ORDER BY a")
        .await;
    assert_eq!(
        rows,
        [
            "1.0|x|NULL|NULL|NULL",
            "2.0|y|NULL|eu|deep",
            "3.5|NULL|true|us|NULL"
        ]
    );
    assert_eq!(lake.rows("SELECT a, dir0 FROM lake.t.eu").await, ["2|deep"]);
}

#[tokio::test]
async fn partitions_are_columns_that_keep_queries_from_other_files() {
    let lake = Lake::start().await;
    let folders = [
        "year=2023/city=S%C3%A3o Paulo",
        "year=2024/city=__HIVE_DEFAULT_PARTITION__",
        "year=2024/city=007",
    ];
    for (id, folder) in (1..).zip(folders) {
        write_parquet(
            &lake.path(&format!("t/{folder}/part-0.parquet")),
            &batch([("id", longs([id]))]),
        );
    }
    let rows = lake
        .rows("SELECT id, \"year\" + 1, city, dir0 FROM lake.t ORDER BY id")
        .await;
    assert_eq!(
        rows,
        [
            "1|2024|São Paulo|year=2023",
            "2|2025|NULL|year=2024",
            "3|2025|007|year=2024"
        ]
    );

    lake.write("t/year=2025/city=Oslo/part-0.parquet", "broken");
    let cases = [
        ("\"year\" < 2024", "1"),
        ("dir0 = 'year=2024'", "5"),
        ("city IS NULL", "2"),
        ("city LIKE 'x%'", "NULL"),
    ];
    for (filter, sum) in cases {
        assert_eq!(
            lake.rows(&format!("SELECT SUM(id) FROM lake.t WHERE {filter}"))
                .await,
            [sum],
            "{filter}"
        );
    }
    for sql in [
        "SELECT COUNT(*) FROM lake.t",
        "SELECT * FROM lake.t WHERE \"year\" = 2025",
    ] {
        lake.refuses(sql, &["lake/t/year=2025/city=Oslo/part-0.parquet"])
            .await;
    }
}

#[tokio::test]
async fn a_folder_whose_rows_would_be_wrong_is_refused() {
    let lake = Lake::start().await;
    let cases = [
        ("delta", "_delta_log/0.json", "Delta Lake"),
        ("iceberg", "metadata/v1.metadata.json", "Iceberg"),
        (
            "iceberg_hidden",
            "metadata/.v1.metadata.json.crc",
            "Iceberg",
        ),
        ("hudi", ".hoodie/hoodie.properties", "Hudi"),
        ("mixed", "more.csv", "differ in format"),
        ("foreign", "more.orc", "more.orc"),
    ];
    for (table, telltale, named) in cases {
        write_parquet(
            &lake.path(&format!("all/{table}/data/0.parquet")),
            &batch([("id", longs([1]))]),
        );
        lake.write(&format!("all/{table}/{telltale}"), "a\n1\n");
        lake.refuses(&format!("SELECT * FROM lake.\"all\".\"{table}\""), &[named])
            .await;
    }
    lake.refuses("SELECT * FROM lake.\"all\"", &["Delta Lake"])
        .await;
    lake.refuses("SELECT * FROM lake.\"all\".iceberg.data", &["Iceberg"])
        .await;
    let chosen = "SELECT id FROM TABLE(lake.\"all\".mixed(type => 'parquet'))";
    assert_eq!(lake.rows(chosen).await, ["1"]);
}

#[tokio::test]
async fn a_source_follows_its_path_to_a_new_folder() {
    let lake = Lake::start().await;
    for value in ["1", "2"] {
        lake.write("t.csv", format!("a\n{value}\n"));
        assert_eq!(lake.rows("SELECT a FROM lake.t").await, [value]);
        fs::rename(lake.server.path("lake"), lake.server.path(value)).unwrap();
        lake.refuses("SELECT a FROM lake.t", &["the folder of source lake"])
            .await;
    }
}

#[tokio::test]
async fn the_next_query_sees_every_change() {
    let lake = Lake::start().await;
    let sum = async |expected: i64| {
        // Nothing is cached until the clock of file times has moved on.
        for pause in [0, 30, 0, 0] {
            tokio::time::sleep(Duration::from_millis(pause)).await;
            assert_eq!(
                lake.rows("SELECT SUM(id) FROM lake.t").await,
                [expected.to_string()]
            );
        }
    };
    let write = |name: &str, id| match name.ends_with("csv") {
        true => lake.write(name, format!("id\n{id}\n0\n")),
        false => write_parquet(&lake.path(name), &batch([("id", longs([id, 0]))])),
    };
    for extension in ["csv", "parquet"] {
        let [first, second] = ["a", "sub/b"].map(|name| format!("t/{name}.{extension}"));
        write(&first, 1);
        sum(1).await;
        write(&second, 2);
        sum(3).await;
        // The same size and the same time, as `cp -p` can leave them.
        let modified = fs::metadata(lake.path(&first)).unwrap().modified().unwrap();
        write(&first, 5);
        File::open(lake.path(&first))
            .unwrap()
            .set_modified(modified)
            .unwrap();
        sum(7).await;
        fs::remove_file(lake.path(&second)).unwrap();
        sum(5).await;
        fs::remove_dir_all(lake.path("t")).unwrap();
        lake.refuses("SELECT * FROM lake.t", &["not found"]).await;
    }
}
