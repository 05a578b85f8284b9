//! A load generator, which is to Gangway what pgbench is to PostgreSQL.
//!
//! It uses only the standard library, so that `rustc` builds it in a second and
//! its own cost stays out of the figures. It receives batches whole and counts
//! their rows, and does not look into their columns.

mod soak;

use std::io::{self, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

const REQUEST: u64 = 0;
const RESPONSE: u64 = 1;

const HANDSHAKE: u64 = 0;
const ACK: u64 = 1;
const RUN_QUERY: u64 = 3;
const CANCEL_QUERY: u64 = 4;
const QUERY_DATA: u64 = 6;
const QUERY_RESULT: u64 = 10;
const CREATE_PREPARED_STATEMENT: u64 = 22;

const NEWEST_FORMAT: u64 = 4;

const COMPLETED: u64 = 2;
const CANCELED: u64 = 3;

const USAGE: &str = "load PORT USER PASSWORD [format NUMBER], then one of
  rate CONNECTIONS SECONDS SQL   prints statements a second
  lookup KEYS SECONDS SQL        the same, prepared, with its parameter from 0 to KEYS
  read ROUNDS SQL                prints the rows and the seconds of each round; SQL - is stdin
  loopback BYTES                 prints the seconds that they take through a bare socket
  stall ROWS SECONDS             stops reading for that long, then prints the rows
  soak CONNECTIONS SECONDS       prints the answers, cancels and kills of a mixed load
  cancel ROUNDS SQL              prints the seconds from each cancel to the query's end
  idle CONNECTIONS               prints a line once they are open, and holds them until stdin ends";

fn main() -> io::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let [port, user, password, ref work @ ..] = arguments[..] else {
        return Err(io::Error::other(USAGE));
    };
    let number = |text: &str| text.parse::<u64>().expect(USAGE);
    let (format, work) = match work {
        ["format", format, work @ ..] => (number(format), work),
        _ => (NEWEST_FORMAT, work),
    };
    let connect = || Connection::open(port, user, password, format);
    let connect_many = |count| {
        (0..number(count))
            .map(|_| connect())
            .collect::<io::Result<Vec<_>>>()
    };
    match *work {
        ["rate", connections, seconds, sql] => {
            let query = run_sql(sql);
            println!(
                "{}",
                rate(connect_many(connections)?, number(seconds), |_| query
                    .clone())?
            );
        }
        ["lookup", keys, seconds, sql] => {
            let mut connection = connect()?;
            let (run, keys) = (connection.prepare(sql)?, number(keys));
            let key = |turn: u64| Message::default().number(3, turn * 7919 % keys);
            let query = |turn| run.clone().bytes(1012, key(turn).0);
            println!("{}", rate(vec![connection], number(seconds), query)?);
        }
        ["read", rounds, sql] => {
            let sql = if sql == "-" {
                &io::read_to_string(io::stdin())?
            } else {
                sql
            };
            let mut connection = connect()?;
            for _ in 0..number(rounds) {
                let start = Instant::now();
                connection.request(RUN_QUERY, &run_sql(sql))?;
                let rows = connection.finish(COMPLETED)?;
                println!("{rows} {}", start.elapsed().as_secs_f64());
            }
        }
        ["cancel", rounds, sql] => {
            let mut connection = connect()?;
            for _ in 0..number(rounds) {
                let id = connection.call(RUN_QUERY, &run_sql(sql))?;
                thread::sleep(Duration::from_millis(20));
                let start = Instant::now();
                connection.request(CANCEL_QUERY, &id)?;
                connection.finish(CANCELED)?;
                println!("{}", start.elapsed().as_secs_f64());
                connection.await_replies()?;
            }
        }
        ["loopback", bytes] => println!("{}", loopback(number(bytes) as usize)?.as_secs_f64()),
        ["stall", rows, seconds] => soak::stall(connect()?, number(rows), number(seconds))?,
        ["soak", connections, seconds] => {
            let [answers, cancels, kills] =
                soak::soak(connect, number(connections), number(seconds));
            println!("{answers} {cancels} {kills}");
        }
        ["idle", connections] => {
            let _held = connect_many(connections)?;
            println!("open");
            io::copy(&mut io::stdin(), &mut io::sink())?;
        }
        _ => return Err(io::Error::other(USAGE)),
    }
    Ok(())
}

/// Keeps one statement in flight on each connection, with a thread for each core.
fn rate(
    mut connections: Vec<Connection>,
    seconds: u64,
    query: impl Fn(u64) -> Message + Sync,
) -> io::Result<f64> {
    let share = connections
        .len()
        .div_ceil(thread::available_parallelism()?.get());
    let start = Instant::now();
    let drive = |connections: &mut [Connection]| {
        let mut done = 0;
        while start.elapsed().as_secs() < seconds {
            for connection in &mut *connections {
                connection.request(RUN_QUERY, &query(done))?;
            }
            for connection in &mut *connections {
                assert_eq!(connection.finish(COMPLETED)?, 1, "rows");
                done += 1;
            }
        }
        Ok(done)
    };
    let done: io::Result<u64> = thread::scope(|scope| {
        let threads: Vec<_> = connections
            .chunks_mut(share)
            .map(|share| scope.spawn(|| drive(share)))
            .collect();
        threads
            .into_iter()
            .map(|thread| thread.join().expect("a thread failed"))
            .sum()
    });
    Ok(done? as f64 / start.elapsed().as_secs_f64())
}

/// Sends one megabyte again and again, from one thread to another.
fn loopback(bytes: usize) -> io::Result<Duration> {
    const PIECE: usize = 1 << 20;
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let mut sender = TcpStream::connect(listener.local_addr()?)?;
    let (mut receiver, start) = (listener.accept()?.0, Instant::now());
    let (sent, mut received) = (vec![1; PIECE], vec![0; PIECE]);
    thread::spawn(move || (0..bytes / PIECE).try_for_each(|_| sender.write_all(&sent)));
    (0..bytes / PIECE).try_for_each(|_| receiver.read_exact(&mut received))?;
    Ok(start.elapsed())
}

fn run_sql(sql: &str) -> Message {
    Message::default().number(1, 1).number(2, 1).bytes(3, sql)
}

struct Connection {
    input: BufReader<TcpStream>,
    /// Acks wait here until the next request or the next blocking read.
    output: Vec<u8>,
    frame: Vec<u8>,
    frame_length: usize,
    last_id: u64,
    unanswered: u64,
}

impl Connection {
    fn open(port: &str, user: &str, password: &str, format: u64) -> io::Result<Self> {
        let socket = TcpStream::connect(format!("127.0.0.1:{port}"))?;
        socket.set_nodelay(true)?;
        let mut connection = Self {
            input: BufReader::new(socket),
            output: Vec::new(),
            frame: Vec::new(),
            frame_length: 0,
            last_id: 0,
            unanswered: 0,
        };
        let new = Message::default;
        let password = new().bytes(1, "password").bytes(2, password);
        let hello = new()
            .number(3, 5)
            .bytes(4, new().bytes(1, user).0)
            .bytes(5, new().bytes(1, password.0).0)
            .bytes(
                8,
                new().bytes(1, "A load generator for Dremio's protocol").0,
            )
            .number(1000, 1)
            .number(1001, format);
        let reply = connection.call(HANDSHAKE, &hello)?;
        assert_eq!(field(&reply.0, 3).0, 1, "the login was refused");
        Ok(connection)
    }

    /// Returns the request that runs the statement, without its parameters.
    fn prepare(&mut self, sql: &str) -> io::Result<Message> {
        let reply = self.call(CREATE_PREPARED_STATEMENT, &Message::default().bytes(1, sql))?;
        let handle = field(field(&reply.0, 2).1, 2).1;
        Ok(Message::default()
            .number(1, 1)
            .number(2, 5)
            .bytes(5, handle))
    }

    fn call(&mut self, call: u64, body: &Message) -> io::Result<Message> {
        self.request(call, body)?;
        Ok(Message(self.receive()?.1.to_vec()))
    }

    fn request(&mut self, call: u64, body: &Message) -> io::Result<()> {
        self.last_id += 1;
        self.unanswered += 1;
        self.queue(REQUEST, self.last_id, call, body);
        self.flush()
    }

    /// Reads a query to its end, and returns the number of its rows.
    fn finish(&mut self, state: u64) -> io::Result<u64> {
        let mut rows = 0;
        loop {
            match self.receive()? {
                (QUERY_DATA, batch) => rows += field(batch, 2).0,
                (QUERY_RESULT, end) if field(end, 1).0 == state => return Ok(rows),
                (QUERY_RESULT, end) => return Err(io::Error::other(String::from_utf8_lossy(end))),
                _ => {}
            }
        }
    }

    /// A cancel's own ack may come after its query's end.
    fn await_replies(&mut self) -> io::Result<()> {
        while self.unanswered > 0 {
            self.receive()?;
        }
        Ok(())
    }

    /// Returns the next frame's type and protobuf body.
    fn receive(&mut self) -> io::Result<(u64, &[u8])> {
        if self.input.buffer().is_empty() {
            self.flush()?;
        }
        let length = varint(&mut self.input)? as usize;
        self.frame_length = length;
        self.frame.resize(self.frame.len().max(length), 0);
        self.input.read_exact(&mut self.frame[..length])?;
        let header = field(&self.frame[..length], 1).1;
        let [mode, id, call] = [1, 2, 3].map(|number| field(header, number).0);
        match mode {
            REQUEST => self.queue(RESPONSE, id, ACK, &Message::default().number(1, 1)),
            _ => self.unanswered -= 1,
        }
        Ok((call, field(&self.frame[..length], 2).1))
    }

    fn queue(&mut self, mode: u64, id: u64, call: u64, body: &Message) {
        let header = Message::default()
            .number(1, mode)
            .number(2, id)
            .number(3, call);
        let frame = Message::default().bytes(1, header.0).bytes(2, &body.0);
        self.output
            .extend(Message::default().varint(frame.0.len() as u64).0);
        self.output.extend(frame.0);
    }

    fn flush(&mut self) -> io::Result<()> {
        self.input.get_ref().write_all(&self.output)?;
        self.output.clear();
        Ok(())
    }
}

/// An encoded protobuf message. `proto/` gives its field numbers their names.
#[derive(Clone, Default)]
struct Message(Vec<u8>);

impl Message {
    fn number(self, field: u64, value: u64) -> Self {
        self.varint(field << 3).varint(value)
    }

    fn bytes(self, field: u64, value: impl AsRef<[u8]>) -> Self {
        let value = value.as_ref();
        let mut message = self.varint(field << 3 | 2).varint(value.len() as u64);
        message.0.extend(value);
        message
    }

    fn varint(mut self, mut value: u64) -> Self {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
        self
    }
}

/// A field of a message that has only numbers and bytes, as whichever it is.
fn field(mut message: &[u8], wanted: u64) -> (u64, &[u8]) {
    while let (Ok(tag), Ok(value)) = (varint(&mut message), varint(&mut message)) {
        let length = if tag & 7 == 2 { value as usize } else { 0 };
        let (bytes, rest) = message.split_at(length);
        if tag >> 3 == wanted {
            return (value, bytes);
        }
        message = rest;
    }
    (0, &[])
}

fn varint(input: &mut impl Read) -> io::Result<u64> {
    let (mut value, mut shift, mut byte) = (0, 0, [0x80]);
    while byte[0] >= 0x80 {
        input.read_exact(&mut byte)?;
        value |= u64::from(byte[0] & 0x7f) << shift;
        shift += 7;
    }
    Ok(value)
}
