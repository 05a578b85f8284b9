"""Prints the rows of some queries through JayDeBeApi. A process can start only one JVM."""

import sys

import jaydebeapi
from gangway import PASSWORD, USER


def main(jar: str, class_name: str, url: str, *statements: str) -> None:
    with jaydebeapi.connect(class_name, url, [USER, PASSWORD], jar) as connection:
        cursor = connection.cursor()
        for sql in statements:
            cursor.execute(sql)
            print(cursor.fetchall())


if __name__ == "__main__":
    main(*sys.argv[1:])
