//! The long runs: mixed load with cancels and kills, and a reader that stalls.
//! A wrong answer or a hang ends the process with a message.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use super::{
    CANCEL_QUERY, CANCELED, COMPLETED, Connection, Message, QUERY_DATA, QUERY_RESULT, RUN_QUERY,
    field, run_sql,
};

const GET_TABLES: u64 = 16;
const FAILED: u64 = 4;
const HANG: Duration = Duration::from_secs(120);
const MEAN_REST_MILLIS: u64 = 1000;
const LOOKUP: &str = "SELECT id FROM lake.small WHERE id = ?";

fn series(last: u64) -> String {
    format!("TABLE(generate_series(1, {last}))")
}

impl Connection {
    /// Reads the running query, whose one BIGINT column must count up from `next`.
    /// Returns the number after its last.
    fn count_up(&mut self, mut next: u64, mut after_batch: impl FnMut()) -> io::Result<u64> {
        loop {
            match self.receive()? {
                (QUERY_DATA, batch) => {
                    let rows = field(batch, 2).0 as usize;
                    let body = field(&self.frame[..self.frame_length], 3).1;
                    for value in body[rows.div_ceil(8)..].as_chunks().0 {
                        assert_eq!(u64::from_le_bytes(*value), next, "a wrong row");
                        next += 1;
                    }
                    after_batch();
                }
                (QUERY_RESULT, end) if field(end, 1).0 == COMPLETED => return Ok(next),
                (QUERY_RESULT, end) => return Err(io::Error::other(String::from_utf8_lossy(end))),
                _ => {}
            }
        }
    }

    fn expect(&mut self, query: &Message, first: u64, rows: u64) -> io::Result<()> {
        self.request(RUN_QUERY, query)?;
        assert_eq!(self.count_up(first, || {})?, first + rows, "too few rows");
        Ok(())
    }

    fn command(&mut self, sql: &str, state: u64) -> io::Result<()> {
        self.request(RUN_QUERY, &run_sql(sql))?;
        self.finish(state).map(drop)
    }
}

/// Stops after the first batch, and says so on stdout.
pub fn stall(mut connection: Connection, rows: u64, seconds: u64) -> io::Result<()> {
    let mut pause = Some(Duration::from_secs(seconds));
    connection.request(
        RUN_QUERY,
        &run_sql(&format!("SELECT * FROM {}", series(rows))),
    )?;
    let next = connection.count_up(1, || {
        if let Some(pause) = pause.take() {
            println!("stalled");
            thread::sleep(pause);
        }
    })?;
    println!("{}", next - 1);
    Ok(())
}

/// Returns how many steps ended in an answer, a cancel and a kill.
pub fn soak(
    connect: impl Fn() -> io::Result<Connection> + Sync,
    clients: u64,
    seconds: u64,
) -> [u64; 3] {
    let (end, counts) = (
        Instant::now() + Duration::from_secs(seconds),
        [0; 3].map(AtomicU64::new),
    );
    let client = |number: u64| -> io::Result<()> {
        let mut random = Random(number);
        while Instant::now() < end {
            let mut connection = connect()?;
            connection.input.get_ref().set_read_timeout(Some(HANG))?;
            let mut ending = Ending::Answer;
            while ending != Ending::Kill && Instant::now() < end {
                thread::sleep(Duration::from_millis(random.below(2 * MEAN_REST_MILLIS)));
                ending = step(&mut connection, &mut random, number)?;
                counts[ending as usize].fetch_add(1, Relaxed);
            }
        }
        Ok(())
    };
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        std::process::exit(1);
    }));
    thread::scope(|scope| {
        for number in 0..clients {
            scope.spawn(move || client(number).expect("a client failed"));
        }
    });
    counts.map(AtomicU64::into_inner)
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Answer,
    Cancel,
    Kill,
}

fn step(connection: &mut Connection, random: &mut Random, client: u64) -> io::Result<Ending> {
    let n = 1 + random.below(9999);
    let mut one = |sql: String, value| connection.expect(&run_sql(&sql), value, 1);
    let endless = match n % 2 {
        0 => format!("SELECT * FROM {}", series(1 << 40)),
        _ => format!("SELECT * FROM {} ORDER BY -value", series(1 << 40)),
    };
    match random.below(100) {
        0..30 => one("SELECT CAST(1 AS BIGINT)".to_owned(), 1)?,
        30..45 => one(LOOKUP.replace('?', &n.to_string()), n)?,
        45..50 => one(
            format!(
                "SELECT count(*) FROM lake.small a JOIN lake.small b USING (id) WHERE id < {n}"
            ),
            n,
        )?,
        50..53 => one(
            format!("SELECT count(DISTINCT id) FROM lake.large WHERE id < {n} * 20"),
            n * 20,
        )?,
        53..73 => {
            let run = connection.prepare(LOOKUP)?;
            connection.expect(&run.bytes(1012, Message::default().number(3, n).0), n, 1)?;
        }
        73..78 => connection.expect(
            &run_sql(&format!("SELECT * FROM {}", series(n * 50))),
            1,
            n * 50,
        )?,
        78..81 => connection.expect(
            &run_sql(&format!(
                "SELECT id FROM lake.large WHERE id < {n} * 9 ORDER BY 1"
            )),
            0,
            n * 9,
        )?,
        81..86 => assert_eq!(
            field(&connection.call(GET_TABLES, &Message::default())?.0, 1).0,
            1,
            "a listing failed"
        ),
        86..90 => connection.command(
            &format!("SELECT 1 / ({n} - value) FROM {}", series(n)),
            FAILED,
        )?,
        90..92 => {
            let (table, rows) = (
                format!("$scratch.t{client}"),
                format!("SELECT * FROM {}", series(n)),
            );
            connection.command(&format!("CREATE TABLE {table} AS {rows}"), COMPLETED)?;
            connection.command(&format!("INSERT INTO {table} {rows}"), COMPLETED)?;
            connection.expect(&run_sql(&format!("SELECT count(*) FROM {table}")), 2 * n, 1)?;
            connection.command(&format!("DROP TABLE {table}"), COMPLETED)?;
        }
        92..96 => {
            let id = connection.call(RUN_QUERY, &run_sql(&endless))?;
            thread::sleep(Duration::from_micros(n));
            connection.request(CANCEL_QUERY, &id)?;
            connection.finish(CANCELED)?;
            connection.await_replies()?;
            return Ok(Ending::Cancel);
        }
        _ => {
            connection.request(RUN_QUERY, &run_sql(&endless))?;
            thread::sleep(Duration::from_micros(n));
            return Ok(Ending::Kill);
        }
    }
    Ok(Ending::Answer)
}

/// SplitMix64.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) % bound
    }
}
