//! A program that joins its standard input and output to a socket, so that a test can be the
//! adapter. It is not a module: the tests compile it with rustc.

use std::io::{self, BufRead, BufReader};
use std::net::TcpStream;
use std::{env, process, thread};

fn main() -> io::Result<()> {
    let socket = TcpStream::connect(env::args().nth(1).expect("an address"))?;
    socket.set_nodelay(true)?;
    let mut requests = socket.try_clone()?;
    thread::spawn(move || {
        for line in io::stdin().lines().map_while(Result::ok) {
            let _ = io::Write::write_all(&mut requests, (line + "\n").as_bytes());
        }
        process::exit(0);
    });
    for line in BufReader::new(socket).lines() {
        println!("{}", line?);
    }
    eprintln!("the relay lost its socket");
    process::exit(3);
}
