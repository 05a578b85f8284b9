"""Real tools on top of the real drivers, set up as docs/clients.md says. `run` starts this."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest
from gangway import JAVA_OPTIONS, PASSWORD, USER, Driver, serve

HERE = Path(__file__).parent
DRIVERS = [Driver.of(jar) for jar in os.environ["DRIVERS"].splitlines()]
ORDERS = """\
id,customer,ratio,placed,shipped,paid
1,Ada,0.5,2023-12-31,2024-01-02 08:00:00,false
2,O'Neil,2.25,2024-03-10,2024-03-10 12:30:45,true
3,東京,,,,
"""

pytestmark = pytest.mark.parametrize("driver", DRIVERS, ids=lambda driver: driver.jar.stem)


@pytest.fixture(scope="module")
def port(tmp_path_factory: pytest.TempPathFactory) -> Iterator[int]:
    lake = tmp_path_factory.mktemp("lake")
    (lake / "orders.csv").write_text(ORDERS, encoding="utf-8")
    with serve({"lake": lake}) as server:
        yield server.port


def output(*command: object) -> list[str]:
    env = os.environ | {
        "JAVA_TOOL_OPTIONS": " ".join(JAVA_OPTIONS),
        "TZ": "UTC",
        "SPARK_LOCAL_IP": "127.0.0.1",
    }
    words = [str(word) for word in command]
    done = subprocess.run(
        words, env=env, stdout=subprocess.PIPE, text=True, check=True, timeout=600
    )
    return done.stdout.splitlines()


def test_sqlline(driver: Driver, port: int, tmp_path: Path) -> None:
    script = tmp_path / "script.sql"
    script.write_text("USE lake;\n!tables\n!columns orders\nSELECT * FROM orders WHERE id = 2;\n")
    lines = output(
        *(
            "java",
            f"-Duser.home={tmp_path}",
            "-cp",
            f"{os.environ['SQLLINE']}:{driver.jar}",
            "sqlline.SqlLine",
        ),
        *("-u", driver.url(port), "-n", USER, "-p", PASSWORD, "--isolation=TRANSACTION_NONE"),
        *("--outputformat=tsv", "--silent=true", f"--run={script}"),
    )
    rows = [line.replace('"', "").split("\t") for line in lines]
    listed = [row[3] for row in rows if row[1:3] == ["lake", "orders"]]
    assert listed == ["TABLE", *ORDERS.splitlines()[0].split(",")]
    assert rows[-1] == ["2", "O'Neil", "2.25", "2024-03-10", "2024-03-10 12:30:45.0", "true"]


def test_hikari(driver: Driver, port: int) -> None:
    path = f"{os.environ['POOL']}:{driver.jar}"
    assert output("java", "-ea", "-cp", path, "Pool", driver.url(port), USER, PASSWORD) == ["1200"]


def test_jaydebeapi(driver: Driver, port: int) -> None:
    tool = (sys.executable, HERE / "through_jaydebeapi.py", driver.jar, driver.class_name)
    assert output(
        *tool, driver.url(port), "USE lake", "SELECT * FROM orders WHERE id > 1 ORDER BY id"
    ) == [
        "[(True, 'Default schema changed to [lake]')]",
        """[(2, "O'Neil", 2.25, '2024-03-10', '2024-03-10 12:30:45', True), """
        "(3, '東京', None, None, None, None)]",
    ]


def test_spark(driver: Driver, port: int) -> None:
    tool = (sys.executable, HERE / "through_spark.py", driver.jar, driver.class_name)
    assert output(*tool, driver.url(port, quoting="DOUBLE_QUOTE")) == [
        "struct<id:bigint,customer:string,ratio:double,placed:date,shipped:timestamp,paid:boolean>",
        "3",
        "2 O'Neil 2.25 2024-03-10 2024-03-10 12:30:45 True",
        "2.75",
    ]
