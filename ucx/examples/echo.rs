//! A server that returns every tagged message in capitals, and a client that asks it to.
//!
//! ```sh
//! cargo run --example echo -- serve 127.0.0.1:13337 &
//! cargo run --example echo -- ask 127.0.0.1:13337 hello
//! ```

use std::error::Error;
use std::net::SocketAddr;
use std::sync::mpsc::channel;

use ucx::{Config, Context, Worker};

const QUESTION: u64 = 1;
const ANSWER: u64 = 2;
const EXACTLY: u64 = u64::MAX;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let worker = Context::new(Config::from_env()?)?.worker()?;
    match &Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["serve", address] => serve(&worker, address.parse()?),
        ["ask", address, text] => ask(&worker, address.parse()?, text),
        _ => Err("usage: echo serve ADDRESS:PORT, or echo ask ADDRESS:PORT TEXT".into()),
    }
}

/// Serves one client until it leaves, and sleeps while there is nothing to do.
fn serve(worker: &Worker, address: SocketAddr) -> Result<(), Box<dyn Error>> {
    let client = worker.listen(address)?.next_client().accept(worker)?;
    let (wake_up, (ended, has_ended)) = (worker.wake_up()?, channel());
    client.on_error(move |why| _ = ended.send(why));
    loop {
        if let Some(question) = worker.claim(QUESTION, EXACTLY)? {
            client.send_tagged(ANSWER, &question.into_vec()?.to_ascii_uppercase()).wait()?;
        } else if let Ok(why) = has_ended.try_recv() {
            return if why == ucx::Error::Closed { Ok(()) } else { Err(why.into()) };
        } else if !worker.progress() {
            wake_up.wait(None);
        }
    }
}

fn ask(worker: &Worker, address: SocketAddr, text: &str) -> Result<(), Box<dyn Error>> {
    let server = worker.dial(address)?;
    let mut answer = vec![0; text.len()];
    server.send_tagged(QUESTION, text).wait()?;
    worker.receive_tagged(ANSWER, EXACTLY, &mut answer).wait()?;
    println!("{}", String::from_utf8(answer)?);
    Ok(server.close()?)
}
