"""Prints what Spark's JDBC reader makes of `lake.orders`. A process can start only one JVM."""

import sys

from gangway import PASSWORD, USER
from pyspark.sql import SparkSession


def main(jar: str, class_name: str, url: str) -> None:
    spark = (
        SparkSession.builder.master("local[2]")
        .config("spark.jars", jar)
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .getOrCreate()
    )
    login = {"driver": class_name, "user": USER, "password": PASSWORD}
    orders = spark.read.jdbc(
        url,
        "lake.orders",
        column="id",
        lowerBound=1,
        upperBound=4,
        numPartitions=3,
        properties=login,
    )
    print(orders.schema.simpleString())
    print(orders.count())
    recent = orders.where("placed > DATE '2024-01-01' AND customer LIKE 'O%'").where(
        "shipped < TIMESTAMP '2025-01-01 00:00:00'"
    )
    print(*recent.first())
    total = (
        spark.read.format("jdbc")
        .options(url=url, **login)
        .option("query", "SELECT SUM(ratio) AS total FROM lake.orders")
    )
    print(total.load().first().total)


if __name__ == "__main__":
    main(*sys.argv[1:])
