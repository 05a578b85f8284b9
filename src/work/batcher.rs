//! Merges and cuts the engine's batches to about 1 MB on the wire. A fast stream
//! of small batches makes both JDBC drivers throw, and large ones exhaust them.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;

use crate::error::Result;
use crate::types;

const TARGET_BYTES: usize = 1 << 20;

pub(super) struct Batcher {
    client_schema: SchemaRef,
    max_rows: usize,
    /// Engine batches with their sizes. Only a single row can be a large one.
    pieces: VecDeque<(RecordBatch, usize)>,
    bytes: usize,
    rows: usize,
}

impl Batcher {
    pub fn new(client_schema: SchemaRef, max_rows: usize) -> Self {
        Self {
            client_schema,
            max_rows,
            pieces: VecDeque::new(),
            bytes: 0,
            rows: 0,
        }
    }

    pub fn push(&mut self, batch: RecordBatch) {
        let (rows, bytes) = (batch.num_rows(), types::wire_size(&batch));
        if rows > 1 && (bytes > TARGET_BYTES / 2 || rows > self.max_rows) {
            self.push(batch.slice(0, rows / 2));
            self.push(batch.slice(rows / 2, rows - rows / 2));
        } else if rows > 0 {
            self.pieces.push_back((batch, bytes));
            self.bytes += bytes;
            self.rows += rows;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// Whether rows would be left after a full batch. So some are always kept
    /// for the last batch, which goes out with the outcome.
    pub fn overflows(&self) -> bool {
        let last = self.pieces.back().map_or(0, |(_, bytes)| *bytes);
        self.bytes - last >= TARGET_BYTES || self.rows > self.max_rows
    }

    /// The next batch, in the client's types.
    pub fn pop(&mut self) -> Result<RecordBatch> {
        let (mut parts, mut bytes, mut rows) = (Vec::new(), 0, 0);
        while let Some((piece, size)) = self.pieces.pop_front_if(|(piece, _)| {
            bytes < TARGET_BYTES && rows + piece.num_rows() <= self.max_rows
        }) {
            bytes += size;
            rows += piece.num_rows();
            parts.push(types::to_client(&piece, &self.client_schema)?);
        }
        self.bytes -= bytes;
        self.rows -= rows;
        Ok(concat_batches(&self.client_schema, &parts)?)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{AsArray, StringArray};

    use super::*;

    /// The length of each value in each batch that comes out.
    fn rebatch(input: &[Vec<usize>], max_rows: usize) -> Vec<Vec<usize>> {
        let batch_of = |lengths: &[usize]| {
            let values = StringArray::from_iter_values(lengths.iter().map(|&n| "x".repeat(n)));
            RecordBatch::try_from_iter_with_nullable([("s", Arc::new(values) as _, true)]).unwrap()
        };
        let mut batcher = Batcher::new(batch_of(&[]).schema(), max_rows);
        let mut output = Vec::new();
        for lengths in input {
            batcher.push(batch_of(lengths));
            while batcher.overflows() {
                output.push(batcher.pop().unwrap());
            }
        }
        output.push(batcher.pop().unwrap());
        assert!(batcher.is_empty());
        let lengths = |batch: &RecordBatch| {
            batch
                .column(0)
                .as_string::<i32>()
                .offsets()
                .lengths()
                .collect()
        };
        let output: Vec<Vec<usize>> = output.iter().map(lengths).collect();
        assert_eq!(output.concat(), input.concat());
        output
    }

    #[test]
    fn small_batches_are_merged_and_large_ones_cut() {
        for input in [vec![vec![996; 10]; 600], vec![vec![996; 6000]]] {
            let output = rebatch(&input, usize::MAX);
            let (last, full) = output.split_last().unwrap();
            assert!(full.iter().all(|batch| (1040..1580).contains(&batch.len())));
            assert!((1..1580).contains(&last.len()));
        }
    }

    #[test]
    fn a_huge_row_drags_few_others_along() {
        let lengths = [vec![1000; 3000], vec![5 << 20], vec![1000; 3000]].concat();
        let output = rebatch(&[lengths], usize::MAX);
        assert!(output.iter().all(|batch| batch.len() < 1580));
    }

    #[test]
    fn the_row_limit_holds() {
        let output = rebatch(&[vec![1; 1000], vec![], vec![1; 70]], 100);
        assert!(output.iter().all(|batch| (1..=100).contains(&batch.len())));
    }
}
