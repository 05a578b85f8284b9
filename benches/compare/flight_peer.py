"""pyarrow's Flight server as a peer. It sends one Parquet file's rows, from memory."""

import sys

import pyarrow.parquet as pq
from pyarrow import flight


class OneTable(flight.FlightServerBase):  # type: ignore[misc]
    def __init__(self, file: str) -> None:
        super().__init__("grpc://127.0.0.1:0")
        self.table = pq.read_table(file)

    def do_get(self, context: object, ticket: object) -> object:
        return flight.RecordBatchStream(self.table)


if __name__ == "__main__":
    server = OneTable(sys.argv[1])
    print("ready", server.port, flush=True)
    server.serve()
